"""A profile's authority in plain words."""

from collections.abc import Iterable, Iterator

from remit.profiles.format import AgentProfile, Grants, RemitFields, TaggedValue
from remit.profiles.misspellings import malformed, restrictions
from remit.profiles.permissions import WORKSPACE_TOOLS, grants, ranked_permissions, withdrawn_by
from remit.profiles.profile import Profile, fields_of, in_mode
from remit.profiles.variables import secrets_in

_VERBS = {"allow": "may use", "ask": "must ask a person to use", "deny": "may not use"}
_WEB_TOOLS = ("webfetch", "websearch", "browser_*")


def authority_in_words(profile: Profile, *, resolved: bool = False) -> list[str]:
    """A `resolved` profile has an entry for each tool that it gets, so no caller can add any."""
    fields = fields_of(profile)
    own = fields.extensions.remit
    tools = () if resolved and not fields.permissions else _tools(fields)
    return [*tools, *_reach(fields), *_others(profile), *_checks(own), _budget(own)]


def outside_needs(profile: Profile) -> list[str]:
    """The fields through which it could get secrets or the network, or run commands that no model proposed."""
    fields = fields_of(profile)
    own, modes = fields.extensions.remit, [fields_of(in_mode(profile, name)) for name in fields.modes]
    models = [fields.model.default, *(each.model for each in (*fields.modes.values(), *fields.subagents.values()))]
    asked = {
        "network": own.network.allow or own.network.download,
        "secrets": own.workspace.secrets or fields.proxy_secrets or own.subscription,
        "web tools": any(_reaches_the_web(each) for each in (fields, *modes)),
        "its choice of model": any(model not in (None, "local") for model in models) or fields.resources.agents,
        "mcp": fields.mcp,
        "connections": fields.connections,
        "hooks": fields.hooks,
        "resources from GitHub": any(ref.kind == "github" for _, ref in fields.resources.refs()),
    }
    return [name for name, value in asked.items() if value]


def _reaches_the_web(fields: AgentProfile) -> bool:
    """A pattern may match any of the browser's tools, so each one that grants counts."""
    keys = [key.lower() for key in (*fields.tools, *fields.permissions)]
    suspects = [key for key in keys if key.startswith("browser_") or set(key) & set("*?[")]
    return any(grants(fields, name) for name in (*_WEB_TOOLS, *suspects))


def _tools(fields: Grants) -> Iterator[str]:
    mistakes = {key: mistake for kind, key in restrictions(fields) if (mistake := malformed(fields, kind, key))}
    yield from (f"A new run is refused, because {mistake}" for mistake in mistakes.values())
    named = {name.lower(): name for name in (*fields.tools, *fields.permissions) if name not in mistakes}
    named |= {name: name for name in WORKSPACE_TOOLS if name in named or grants(fields, name)}
    groups: dict[str, list[str]] = {verb: [] for verb in _VERBS.values()}
    nested, default = [], []
    for name in named.values():
        keys, shown = ranked_permissions(fields, name), "any other tool" if name == "*" else name
        entry = "deny" if withdrawn_by(fields, name) else fields.permissions[keys[0]] if keys else None
        if isinstance(entry, dict):
            rules = ", ".join(f"{'all else' if key == '*' else repr(key)}: {value}" for key, value in entry.items())
            nested.append(f"Its use of {shown} depends on the call ({rules}).")
        elif entry is None:
            default.append(shown)
        else:
            groups[_VERBS[entry]].append(shown)
    if default:
        yield f"It has {_listed(default)}, and asks a person before any effect outside its sandbox."
    for verb, names in groups.items():
        if names:
            yield f"It {verb} {_listed(sorted(names, key='any other tool'.__eq__))}{' unasked' * (verb == 'may use')}."
    yield from nested
    if not named and not mistakes:
        yield (
            f"It names no tools. In a terminal, a sandbox's session or a harness it has {_listed([*WORKSPACE_TOOLS])}, "
            "unless its caller passes tools. Elsewhere, as in a served chat, it has only those that its caller passes."
        )


def _reach(fields: AgentProfile) -> Iterator[str]:
    own = fields.extensions.remit
    if own.network.allow:
        yield f"It may send anything to {_listed(own.network.allow)}."
    if own.network.download:
        yield f"It may download from {_listed(own.network.download)}."
    if not own.network.allow and not own.network.download:
        yield "Its sandbox has no network."
    if own.workspace.secrets:
        yield f"Its commands can read the secrets {_listed(own.workspace.secrets)}."
    if own.subscription:
        yield f"It signs in to its model with the secret {own.subscription}."
    if fields.model.default:
        yield f"Unless the caller chooses another model, all that it reads goes to {fields.model.default}."
    if fields.harness not in (None, "native"):
        yield f"It runs on {fields.harness}."
    for name, server in fields.mcp.items():
        if server.enabled:
            start = server.url or server.command or ""
            given = _with_secrets(
                [start, server.cwd or "", *server.args, *server.env.values(), *server.headers.values()]
            )
            place = " ".join([start, *(each if isinstance(each, str) else each.value or "…" for each in server.args)])
            yield f"It uses the MCP server {name} ({place}){given}."
    for connection in fields.connections:
        yield f"It uses the connection {connection.connection_id} for {_listed(connection.capabilities)}."
    for event, hooks in fields.hooks.items():
        for hook in hooks:
            yield f"At {event} it runs {hook.command!r}{_with_secrets(hook.env.values())}."
    if fields.resources.knowledge:
        yield f"It reads the knowledge in {_listed([each.source_id for each in fields.resources.knowledge])}."
    if sources := sorted({str(ref.repository) for _, ref in fields.resources.refs() if ref.kind == "github"}):
        yield f"It takes instructions or files from {_listed(sources)} on GitHub."


def _others(profile: Profile) -> Iterator[str]:
    fields = fields_of(profile)
    if names := [*fields.subagents, *(str(ref.name or ref.path) for ref in fields.resources.agents)]:
        yield f"It may hand work to {_listed(names)}, within its own authority and budget."
    for name, subagent in fields.subagents.items():
        if subagent.model:
            yield f"What {name} reads goes to {subagent.model}."
    usual = {*_tools(fields), *_reach(fields)}
    for name in fields.modes:
        changed = fields_of(in_mode(profile, name))
        if said := [sentence for sentence in (*_tools(changed), *_reach(changed)) if sentence not in usual]:
            yield f"In the mode {name}: {' '.join(said)}"
    for name, limit in fields.extensions.remit.limits.items():
        if limit.tools or limit.permissions:
            yield f"It is also held to {name}: {' '.join(_tools(limit))}"


def _checks(own: RemitFields) -> Iterator[str]:
    if own.policy is not None:
        yield "Every call must also pass its Cedar policy."
    if own.provenance.mode == "off":
        yield "Untrusted content can steer its allowed writes: the provenance guard is off."
    elif own.provenance.exempt:
        yield f"The provenance guard does not check {_listed(own.provenance.exempt)}."
    if own.provenance.mode == "strict":
        yield "Once it has read untrusted content, every write asks a person."
    for name, declared in own.tools.items():
        if said := declared.model_dump_json(exclude_none=True, exclude={"digest", "timeout_seconds"}).strip("{}"):
            yield f"Its author vouches for {name}: {said.replace(chr(34), '')}."
    if own.budget.actions is not None:
        yield f"After {own.budget.actions:,} outside actions, each further one asks."
    if own.plan:
        yield "It changes nothing until a person approves its plan."
    if own.stop.review:
        yield "Its answer waits for a person's sign-off."
    if own.approvals.roles:
        yield f"An approver needs the role {' or '.join(own.approvals.roles)}."
    if own.approvals.separate_approver:
        yield "Neither its user nor whoever edits a call can approve it."
    if own.memory.scope == "tenant":
        yield "What it remembers is shared with the whole tenant."


def _budget(own: RemitFields) -> str:
    budget = own.budget
    limits = [f"{budget.turns:,} turns", f"{budget.seconds:,g} seconds"]
    limits += [] if budget.tool_calls is None else [f"{budget.tool_calls:,} tool calls"]
    limits += [] if budget.tokens is None else [f"{budget.tokens:,} tokens"]
    limits += [] if budget.usd is None else [f"${budget.usd}"]
    return f"It stops at {_listed(limits, 'or')}{', with no limit in dollars' * (budget.usd is None)}."


def _with_secrets(values: Iterable[TaggedValue | str]) -> str:
    named = (secrets_in(value) if isinstance(value, str) else [value.key] for value in values)
    secrets = list(dict.fromkeys(name for each in named for name in each if name))
    return f", with the secrets {_listed(secrets)}" if secrets else ""


def _listed(names: list[str], word: str = "and") -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} {word} {names[-1]}"
