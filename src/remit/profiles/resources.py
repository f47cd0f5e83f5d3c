"""What a profile's `resources` hold: skills, subagents, commands, instructions and files."""

import re
from functools import reduce
from operator import getitem
from pathlib import PurePosixPath
from typing import Any

from pydantic import ValidationError

from remit.core.canonical import digest_bytes
from remit.core.errors import UsageError
from remit.profiles.format import AgentProfile, Ref, Subagent
from remit.profiles.markdown import Skill, read_skill, split_front_matter
from remit.profiles.mistakes import ProfileError
from remit.profiles.profile import MAX_FILE_BYTES, Profile, decode_text, fields_of

MAX_FETCHED_BYTES = 4 * MAX_FILE_BYTES
UNFETCHED = "remit.unfetched"  # In `metadata`: the resources that `failOnError: false` let a run go without.
_AGENT_KEYS = {"name", "description", "tools", "disallowedTools", "model", "maxTurns", "color"}


def pinned(profile: Profile) -> Profile:
    """With the text of each resource on GitHub written in, so that a run's effective digest covers it."""
    resources = fields_of(profile).resources
    remote = [(place, ref) for place, ref in resources.refs() if ref.kind == "github"]
    if not remote:
        return profile
    document, room = profile.to_dict(), MAX_FETCHED_BYTES
    for place, ref in reversed(remote):  # So that taking one out moves none that is still to come.
        where = ".".join(map(str, ("resources", *place)))
        try:
            data = _fetch(ref, is_skill=place[0] == "skills")
        except UsageError as error:
            if resources.fail_on_error:
                raise UsageError(f"{where}: {error}") from None
            document.setdefault("metadata", {}).setdefault(UNFETCHED, []).append(where)
            entry = place[:2]
            del reduce(getitem, entry[:-1], document["resources"])[entry[-1]]
            continue
        try:
            if (room := room - len(data)) < 0:
                raise ValueError(f"the resources come to more than {MAX_FETCHED_BYTES // 2**20} MiB; list fewer")
            ref.check(data)
        except ValueError as error:
            raise ProfileError("The profile", [f"{where}: {error}"]) from None
        text = decode_text(data, where)
        inline = {"kind": "inline", "name": _name_of(ref), "content": text, "sha256": digest_bytes(text.encode())}
        reduce(getitem, place[:-1], document["resources"])[place[-1]] = inline
    return Profile(document)


def skills_of(fields: AgentProfile) -> list[Skill]:
    return [read_skill(ref.name, ref.content) for ref in fields.resources.skills if ref.content is not None]


def instructions_of(fields: AgentProfile) -> list[str]:
    given = fields.resources.instructions
    text = given.content if isinstance(given, Ref) else given
    return [*fields.prompt.instructions, *([text] if text else [])]


def subagents_of(fields: AgentProfile) -> dict[str, Subagent]:
    found = {}
    for number, ref in enumerate(fields.resources.agents):
        if ref.content is not None:
            try:
                name, subagent = _read_agent(ref, ref.content)
                if name in found or name in fields.subagents:
                    raise ValueError(f"two subagents are named {name}; rename one")
            except ValueError as error:
                raise ProfileError("The profile", [f"resources.agents.{number}: {error}"]) from None
            found[name] = subagent
    return fields.subagents | found


def commands_of(fields: AgentProfile) -> dict[str, str]:
    found = {}
    for number, ref in enumerate(fields.resources.commands):
        try:
            if ref.content is not None:
                found[_name_of(ref)] = split_front_matter(ref.content)[1]
        except ValueError as error:
            raise ProfileError("The profile", [f"resources.commands.{number}: {error}"]) from None
    return found


def expanded(fields: AgentProfile, prompt: str) -> str:
    """`/name words` stands for that command's text, with the words in place of `$ARGUMENTS`."""
    called = re.fullmatch(r"/(\S+)\s*(.*)", prompt.strip(), re.DOTALL) if fields.resources.commands else None
    if called is None or (text := commands_of(fields).get(called[1])) is None:
        return prompt
    return text.replace("$ARGUMENTS", called[2]) if "$ARGUMENTS" in text else f"{text}\n\n{called[2]}".strip()


def _read_agent(ref: Ref, text: str) -> tuple[str, Subagent]:
    front, body = split_front_matter(text)
    if unknown := front.keys() - _AGENT_KEYS:
        raise ValueError(f"Remit does not act on {min(unknown)!r:.80} in its front matter; write it under `subagents`")
    tools = dict.fromkeys(_names(front.get("tools")), True) | dict.fromkeys(_names(front.get("disallowedTools")), False)
    given: dict[str, Any] = {"description": front.get("description"), "prompt": body, "tools": tools}
    given["model"] = None if front.get("model") == "inherit" else front.get("model")
    try:
        name = front.get("name", _name_of(ref))
        if not isinstance(name, str) or not re.fullmatch(r"[\w.-]{1,64}", name):
            raise ValueError("its name should be up to 64 letters, digits and dashes")
        steps = front.get("maxTurns")
        return name, Subagent.model_validate(given | {"maxSteps": int(steps) if isinstance(steps, str) else steps})
    except ValidationError as error:
        raise ValueError(f"in its front matter, {error.errors()[0]['loc'][0]} is not valid") from None


def _names(listed: object) -> list[str]:
    names = re.findall(r"[^,\s]+", listed) if isinstance(listed, str) else listed or []
    if not isinstance(names, list) or not all(isinstance(n, str) and re.fullmatch(r"[\w.*-]+", n) for n in names):
        raise ValueError("its tools should be plain names, with commas between them")
    return names


def _name_of(ref: Ref) -> str:
    path = PurePosixPath(ref.path or "")
    return (ref.name or (path.parent.name if path.name == "SKILL.md" else path.name)).removesuffix(".md")


def _fetch(ref: Ref, *, is_skill: bool) -> bytes:
    from remit.profiles.fetch import fetch, github_url

    if ref.repository is None or ref.path is None:
        raise UsageError('It names no repository. Add "repository": "owner/name".')
    path = f"{ref.path.rstrip('/')}/SKILL.md" if is_skill and not ref.path.endswith(".md") else ref.path
    return fetch(github_url(ref.repository, path, ref.ref))
