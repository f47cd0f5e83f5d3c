"""The provenance guard. It clears what it can trace to a trusted source, and never looks for attack wording."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any

from remit.core.schemas import destination_values
from remit.core.state import Call, RunState
from remit.core.tool import OUTSIDE_EFFECTS, ToolSpec, leaves
from remit.gate.mentions import appears_whole, links_in, normal
from remit.gate.record import EXCERPT_GAP
from remit.gate.verdict import Verdict
from remit.profiles.format import Provenance

_SHORTEST_ECHO = 3
_MAX_CHECKED = 200


def guard(call: Call, spec: ToolSpec, runs: Sequence[RunState], settings: Provenance) -> Verdict | None:
    """`runs` are the thread's, ending with the one that proposes the call."""
    state = runs[-1]
    labelled = state.untrusted or state.confidential
    if settings.mode == "off" or not labelled or not (spec.effect in OUTSIDE_EFFECTS or spec.destinations):
        return None
    if spec.effect == "destructive" and state.untrusted:
        return _ask("destructive", f"{spec.name} is hard to undo.")
    if spec.effect != "destructive" and any(fnmatchcase(spec.name.lower(), each.lower()) for each in settings.exempt):
        return None
    if settings.mode == "strict" and state.untrusted:
        return _ask("strict", "The profile then asks about every write.")
    if state.confidential:
        reason = "Confidential output is in the context, and this call could carry it out."
        return Verdict("ask", "provenance.confidential", reason)
    destinations = destination_values(spec, call.arguments)
    if not destinations:
        return _ask("no_destination", f"{spec.name} names no destination that could be traced.")
    links = [("a link", link) for text in leaves(call.arguments, keys=True) for link in links_in(text)]
    wanted = list(dict.fromkeys([*destinations, *links]))
    if len(wanted) > _MAX_CHECKED:
        return _ask("untraced", f"The call has more than {_MAX_CHECKED} destinations and links.")
    unknown = [f"{value!r} ({name}) {_origin(value, runs)}." for name, value in wanted if not is_known(value, runs)]
    return _ask("untraced", " ".join(unknown)) if unknown else None


def untrusted_arguments(call: Call, runs: Sequence[RunState]) -> tuple[str, ...]:
    """For the person who is asked: the arguments with a value, or a link, that only untrusted output holds."""

    def is_untrusted(argument: Any) -> bool:
        values = (
            value
            for text in leaves(argument, keys=True)
            for value in (text, *links_in(text))
            if len(value) >= _SHORTEST_ECHO
        )
        echoed = (each for each in islice(values, _MAX_CHECKED) if _source(each, runs) or _sent_in(each, runs))
        return any(not is_known(value, runs) for value in echoed)

    return tuple(name for name, argument in call.arguments.items() if runs[-1].untrusted and is_untrusted(argument))


def is_known(value: str, runs: Sequence[RunState]) -> bool:
    """Whether the user wrote it, or a trusted tool gave it without first being handed it."""
    wanted = normal(value)
    if not wanted:
        return False
    said = list(user_words(runs))
    if any(appears_whole(wanted, text) for text in said) or wanted in map(normal, _workflow_arguments(runs)):
        return True
    vouched_for = [*said, *_workflow_arguments(runs)]
    for state in runs:
        for call in state.calls.values():
            if call.started is None:
                continue
            given = [text.lower() for text in leaves(call.proposed.arguments)]
            # From here on any tool may only be handing back what the model put in, such as a note that it saved.
            handed = leaves([*call.proposed.arguments.values(), *call.arguments.values()], keys=True)
            if any(wanted in text.lower() for text in handed):
                return False
            if call.status == "completed" and _gives(call, state, wanted):
                parts = [text for text in given if len(text) >= _SHORTEST_ECHO and text in wanted]
                if all(any(appears_whole(part, text) for text in vouched_for) for part in parts):
                    return True
            if call.status == "completed" and call.trust == "trusted" and not given:
                vouched_for += leaves(call.result, keys=True)
    return False


def user_words(runs: Sequence[RunState]) -> Iterator[str]:
    showed_data = any(state.showed_data for state in runs)
    for state in runs:
        if showed_data and state.started.traits.input == "arguments":
            pass  # Any text among its arguments may be the very document that was shown.
        elif state.started.words is not None:
            yield state.started.words
        # A model wrote a subagent's prompt, and the arguments of a call from another agent.
        elif state.started.parent is None and state.started.traits.input != "data":
            yield from leaves(state.started.input, keys=True)
        for wait in state.waits.values():
            if wait.closed is not None and wait.closed.outcome == "answered":
                yield wait.closed.note or ""


def _workflow_arguments(runs: Sequence[RunState]) -> Iterator[str]:
    """Each is its caller's choice as a whole, unless the caller is a stranger."""
    for started in (state.started for state in runs):
        if started.traits.input == "arguments" and (started.words is None or not started.untrusted):
            yield from leaves(list(started.input.values()), keys=True)


def _gives(call: Call, state: RunState, wanted: str) -> bool:
    if call.trust in ("trusted", "user"):
        # A digit in place of an excerpt's gap keeps what was cut there from looking whole.
        result = call.result if call.blob is None else EXCERPT_GAP.sub("0", call.result)
        return any(appears_whole(wanted, text) for text in leaves(result, keys=True))
    fields = state.effective["tools"].get(call.tool, {}).get("vouches", ())
    return any(normal(text) == wanted for text in _values_of(fields, call.result, "*" in fields))


def _values_of(fields: Sequence[str], value: Any, inside: bool) -> Iterator[str]:
    if inside:
        yield from leaves(value)
    elif isinstance(value, dict | list) and fields:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _values_of(fields, item, key in fields)


def _source(value: str, runs: Sequence[RunState]) -> Call | None:
    wanted = normal(value)
    untrusted = (call for state in runs for call in state.calls.values() if call.trust == "untrusted")
    return next(
        (call for call in untrusted if any(wanted in text.lower() for text in leaves(call.result, keys=True))), None
    )


def _sent_in(value: str, runs: Sequence[RunState]) -> bool:
    """Whether it is in what a stranger sent to start a run, such as an email."""
    sent = (state.started.input for state in runs if state.started.untrusted and state.started.words)
    return any(normal(value) in text.lower() for each in sent for text in leaves(each))


def _origin(value: str, runs: Sequence[RunState]) -> str:
    if call := _source(value, runs):
        return f"came from the untrusted output of {call.tool} ({call.id})"
    return "is not in the user's words or in trusted output"


def _ask(rule: str, reason: str) -> Verdict:
    return Verdict("ask", f"provenance.{rule}", f"Untrusted content is in the context. {reason}")
