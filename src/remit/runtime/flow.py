"""Workflows: a Python function whose named steps are journaled. It runs from the top at every resume."""

import asyncio
import copy
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

from remit.core.canonical import digest
from remit.core.errors import Boundary, ConflictError, RunError, StorageError, UsageError
from remit.core.events import ModelGaveUp, ModelReplied, RunEnded
from remit.core.messages import Image, Message, Request
from remit.core.results import as_text, describe_error, jsonable
from remit.core.state import Call, RunState
from remit.gate.gate import Gate
from remit.gate.record import whole_result
from remit.gate.validate import Validator
from remit.journal.log import RunLog
from remit.runtime.asking import ask_model, parse_answer
from remit.runtime.setup import Plan
from remit.runtime.transcript import fence, system_message
from remit.tools.functions import FunctionTool
from remit.tools.people import ASK_USER, SIGN_OFF

# How long no step may be active, while one waits for a person, before the function counts as blocked.
_SETTLE_SECONDS = 0.02


class StepError(RunError):
    """A step was refused or failed. A workflow may catch this and go on; on resume it is raised again."""

    def __init__(self, step: str, boundary: Boundary, code: str, message: str) -> None:
        super().__init__(boundary, code, f"Step {step!r} did not complete ({code}): {message}")
        self.detail = message


@dataclass(frozen=True)
class ModelAnswer:
    value: Any  # The parsed JSON if a schema was given, and otherwise the text.
    raw: str
    route: str


@dataclass(frozen=True)
class SignOff:
    by: str
    subject: dict[str, Any]  # As signed, so with any edit that the person made.


class Flow:
    """A workflow's first argument. Every step has a name that is unique in the run."""

    def __init__(self, log: RunLog, plan: Plan, gate: Gate, attempts: Sequence[RunState], steps: "_Steps") -> None:
        self._log = log
        self._plan = plan
        self._gate = gate
        self._attempts = attempts
        self._steps = steps

    @property
    def run(self) -> str:
        return self._log.run

    @property
    def inputs(self) -> list[str]:
        """The names of the run's inputs, in the sandbox's top folder."""
        first = self._attempts[0] if self._attempts else self._log.state
        return [entry.name for entry in first.started.inputs]

    @property
    def vision(self) -> bool:
        """Whether the run's model takes images."""
        return self._plan.model.vision

    async def step(self, name: str, tool: "FunctionTool[..., Any] | str", /, **arguments: Any) -> Any:
        """Call a tool through the gate, and return its result as JSON."""
        call = await self._call(name, tool if isinstance(tool, str) else tool.name, arguments)
        return copy.deepcopy(whole_result(self._log, call))

    async def ask_user(self, name: str, question: str) -> str:
        return str(await self.step(name, ASK_USER.spec.name, question=question))

    async def sign_off(self, name: str, subject: Mapping[str, Any]) -> SignOff:
        """Wait for a person to approve exactly this. A rejection raises StepError."""
        call = await self._call(name, SIGN_OFF.spec.name, subject)
        assert call.consent is not None and call.consent.closed is not None
        return SignOff(call.consent.closed.by, copy.deepcopy(call.arguments))

    async def ask_model(
        self,
        name: str,
        prompt: str,
        *,
        data: str | None = None,
        schema: dict[str, Any] | None = None,
        examples: Sequence[tuple[str, str]] = (),
        images: Sequence[Image] = (),
        max_tokens: int | None = None,
    ) -> ModelAnswer:
        """Ask one question, with no tools. `data` and `images` are untrusted; `examples` pair data with answers."""
        validator = None if schema is None else Validator(schema, f"step {name!r}")
        messages = [system_message(self._plan.authority, None)]
        for shown, answer in examples:
            messages += [_question(prompt, shown), Message("assistant", answer, "control")]
        request = Request([*messages, _question(prompt, data, tuple(images))], (), schema, max_tokens, step=name)
        pictures = [hashlib.sha256(image.data).hexdigest() for image in images]
        with self._steps.active(name):
            reply = await self._reply(name, request, digest(jsonable([prompt, data, schema, *pictures])))
        if isinstance(reply, ModelGaveUp):
            raise StepError(name, "model", reply.code, reply.message)
        try:
            value = reply.text if validator is None else parse_answer(reply.text, validator)
        except ValueError as error:
            raise StepError(name, "model", "bad_answer", f"the answer does not fit the schema: {error}") from None
        return ModelAnswer(value, reply.text, reply.route)

    async def _reply(self, name: str, request: Request, question: str) -> ModelReplied | ModelGaveUp:
        for attempt in reversed(self._attempts):
            reply = attempt.step_replies.get(name)
            if isinstance(reply, ModelReplied) and reply.question == question:
                return reply
        if name not in self._log.state.step_replies:
            try:
                await ask_model(self._log, self._plan, request, lambda text: None, name, question)
            except RunError as error:
                if error.boundary != "model":
                    raise
            await self._log.commit()
        reply = self._log.state.step_replies[name]
        if isinstance(reply, ModelReplied) and reply.question != question:
            _diverged(name)
        return reply

    async def _call(self, name: str, tool: str, arguments: Mapping[str, Any]) -> Call:
        wanted = (self._plan.authority.canonical_name(tool), jsonable(arguments))
        with self._steps.active(name):
            call = self._finished_before(name, wanted) or await self._settled(name, *wanted)
        if call.status in ("pending", "in_doubt"):
            await self._steps.block()
        if call.status != "completed":
            boundary: Boundary = "policy" if call.status in ("denied", "rejected") else "tool"
            raise StepError(name, boundary, call.status, as_text(call.result))
        return call

    def _finished_before(self, name: str, wanted: tuple[str, Any]) -> Call | None:
        for attempt in reversed(self._attempts):
            call = attempt.step_calls.get(name)
            if call and call.final.status == "completed" and (call.tool, call.arguments) == wanted:
                return call.final
        return None

    async def _settled(self, name: str, tool: str, arguments: Any) -> Call:
        log = self._log
        if name not in log.state.step_calls:
            self._gate.propose(tool, json.dumps(arguments), step=name)
        call = log.state.step_calls[name]
        if call.proposed.unparsed is None and (call.tool, call.arguments) != (tool, log.journal.masker.mask(arguments)):
            _diverged(name)
        while True:
            await self._gate.settle([call.id])
            await log.commit()
            final = log.state.step_calls[name].final
            if final.id not in log.state.open_calls or log.state.wait_on(final):
                return final


class _Steps:
    """Knows when a workflow can do nothing more until a person decides."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._active = 0
        self.changed = asyncio.Event()
        self.waiting = False

    @contextmanager
    def active(self, name: str) -> Iterator[None]:
        if name in self._names:
            raise UsageError(f"Two steps are named {name!r}. Give each step its own name.")
        self._names.add(name)
        self._active += 1
        try:
            yield
        finally:
            self._active -= 1
            self.changed.set()

    async def block(self) -> None:
        self.waiting = True
        await asyncio.Future()

    async def until_idle(self, done: Callable[[], bool]) -> None:
        while True:
            self.changed.clear()
            if self._active or not (self.waiting or done()):
                await self.changed.wait()
                continue
            if not done():
                await asyncio.sleep(_SETTLE_SECONDS)
            if not self._active and not self.changed.is_set():
                return


class WorkflowRunner:
    def __init__(self, log: RunLog, plan: Plan, gate: Gate, earlier: Sequence[RunState]) -> None:
        self._log = log
        self._plan = plan
        self._gate = gate
        self._attempts = _earlier_attempts(log.state, earlier)

    async def advance(self) -> RunEnded | None:
        """Go on until the function returns, or (None) has to wait for a person."""
        steps = _Steps()
        task = asyncio.create_task(self._call(Flow(self._log, self._plan, self._gate, self._attempts, steps)))
        task.add_done_callback(lambda _: steps.changed.set())
        try:
            # Steps that are under way finish even if a sibling has failed, or they would end in doubt.
            await steps.until_idle(task.done)
        finally:
            finished = task.done()
            task.cancel()
            await asyncio.wait([task])
        if not finished:
            return None
        output = task.result()
        return None if self._log.state.open_waits else RunEnded(status="completed", output=output)

    async def _call(self, flow: Flow) -> Any:
        function = self._plan.setup.workflow
        assert function is not None
        try:
            return jsonable(await function(flow, **copy.deepcopy(self._log.state.started.input)))
        except Exception as raised:
            error = raised
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            if isinstance(error, RunError | StorageError | ConflictError):
                raise error from None
            raise RunError("tool", "workflow_error", f"The workflow raised {describe_error(error)}") from error


def _earlier_attempts(state: RunState, earlier: Sequence[RunState]) -> list[RunState]:
    by_id = {run.id: run for run in earlier}
    attempts: list[RunState] = []
    while state.started.retry_of in by_id:
        attempts.insert(0, state := by_id[state.started.retry_of])
    return attempts


def _question(prompt: str, data: str | None, images: tuple[Image, ...] = ()) -> Message:
    if data is None:
        return Message("user", jsonable(prompt), "untrusted" if images else "control", images=images)
    return Message("user", jsonable(f"{fence(data)}\n{prompt}"), "untrusted", images=images)


def _diverged(step: str) -> NoReturn:
    message = f"Step {step!r} now asks for something other than what the journal holds. "
    raise RunError("tool", "workflow_changed", message + "Move clocks, random values and I/O into steps.")
