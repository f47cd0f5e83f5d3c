"""Tells a call that is proposed again from a new one, though the framework may have lost its id."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from remit.core.canonical import digest_bytes
from remit.core.state import Call, RunState
from remit.core.tool import OUTSIDE_EFFECTS
from remit.gate.validate import same

_INSIDE, _FORGOTTEN = "inside", "forgotten"


def step_of(framework_id: str, tool: str, arguments: bytes) -> str:
    """Some models give every call one id, so an id alone names nothing."""
    return f"{framework_id[:200]} {digest_bytes(tool.encode() + arguments)[-12:]}"


def origin(state: RunState, step: str, inside: str | None, forgotten: Iterable[Call]) -> dict[str, object]:
    """For a new call. A step that runs again, as one that failed may, gets a number."""
    names = (f"{step}#{number}" if number else step for number in count())
    free = next(name for name in names if name not in state.step_calls and name not in state.replays)
    writes = [call.id for call in forgotten if call.final.started and call.final.started.effect in OUTSIDE_EFFECTS]
    return {"step": free, "opaque": {name: each for name, each in ((_INSIDE, inside), (_FORGOTTEN, writes)) if each}}


class Recall:
    """A call is forgotten if this process has no sign that the model knows how it ended.

    Its `runs` are the turn's earlier attempts, and then the run itself.
    """

    def __init__(self) -> None:
        self._met: set[str] = set()
        self._forgotten: set[str] = set()

    def meet(self, runs: Iterable[RunState]) -> None:
        new = {call.id for run in runs for call in run.calls.values() if call.edit_of is None} - self._met
        self._met |= new
        self._forgotten |= new

    def know(self, call: str) -> None:
        self._met.add(call)
        self._forgotten.discard(call)

    def forget(self, call: str) -> None:
        self._forgotten.add(call)

    def forget_inside(self, call: str, state: RunState) -> None:
        """A subagent that starts again may start from nothing."""
        for each in state.calls.values():
            if each.proposed.opaque.get(_INSIDE) == call:
                self.forget(each.id)
                self.forget_inside(each.id, state)

    def forgotten(self, runs: Sequence[RunState]) -> list[Call]:
        if not self._forgotten:
            return []
        return [call for run in runs for call in run.calls.values() if call.id in self._forgotten]

    def by_step(self, step: str, runs: Sequence[RunState]) -> Call | None:
        """An id that comes back shows that the conversation was kept as far as that call."""
        for run in reversed(runs):
            if found := list(_attempts_at(step, run, runs)):
                self.meet(runs[runs.index(run) :])
                self._know_before(found[-1], runs)
                return found[-1]
        return None

    def know_answered(self, ids: Iterable[str], runs: Sequence[RunState]) -> None:
        answered = set(ids)
        for run in runs:
            steps = {step: call.id for step, call in run.step_calls.items()} | run.replays
            self._know_whole({call for step, call in steps.items() if step.rpartition(" ")[0] in answered}, runs)

    def by_arguments(self, tool: str, arguments: dict[str, object], runs: Sequence[RunState]) -> Call | None:
        """A forgotten call that is just this one. What only read, or did nothing, may as well run again."""
        for call in self.forgotten(runs):
            if call.tool == tool and same(call.proposed.arguments, arguments):
                final = call.final
                acted = final.status == "completed" and final.started and final.started.effect in OUTSIDE_EFFECTS
                if acted or final.status == "in_doubt" or final.id in runs[-1].open_calls:
                    return call
        return None

    def _know_before(self, call: Call, runs: Sequence[RunState]) -> None:
        """Except for the writes that were forgotten already when it was made."""
        before = set()
        for each in (each for run in runs for each in run.calls.values()):
            if each is call:
                break
            if each.proposed.opaque.get(_INSIDE) == call.proposed.opaque.get(_INSIDE):
                before.add(each.id)
        still_forgotten = self._forgotten.intersection(call.proposed.opaque.get(_FORGOTTEN, ()))
        self._know_whole(before, runs)
        self._forgotten |= still_forgotten

    def _know_whole(self, calls: set[str], runs: Sequence[RunState]) -> None:
        """With their subagents' calls. Of a call that was cut off, a framework may have made up any result."""
        for run in runs:
            doubted = {wait.opened.call for wait in run.waits.values() if wait.opened.kind == "doubt"}
            for call in run.calls.values():
                if call.id in calls or call.proposed.opaque.get(_INSIDE) in calls:
                    if call.final.id in doubted or call.final.reconciled or call.final.id in run.open_calls:
                        calls.discard(call.id)
                    else:
                        calls.add(call.id)
        self._forgotten -= calls


def _attempts_at(step: str, run: RunState, runs: Sequence[RunState]) -> Iterator[Call]:
    for name in (f"{step}#{number}" if number else step for number in count()):
        if name in run.step_calls:
            yield run.step_calls[name]
        elif name in run.replays:
            yield from (each.calls[run.replays[name]] for each in runs if run.replays[name] in each.calls)
        else:
            return
