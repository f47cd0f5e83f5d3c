"""The agent's side of a guard: it finds the turn that a hook belongs to, and runs a tool when the gate says so."""

import asyncio
import logging
import os
import threading
import weakref
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from remit.core.errors import ConflictError, OutcomeUnknownError, ToolError, UsageError
from remit.core.tool import Parsed
from remit.engines.guard.handover import Go, PausedError, Proposal, Step, Told, WaitingError, walk_away
from remit.engines.guard.opening import Opening
from remit.engines.guard.parent import parent_of
from remit.engines.guard.rules import Rules
from remit.engines.guard.session import Session
from remit.gate.execute import AbandonedError
from remit.home.home import Home
from remit.home.names import DEFAULT_TENANT, local_user
from remit.runtime.children import CALLER, Caller

T = TypeVar("T")
Pauses = tuple[type[BaseException], ...]

_MAX_SESSIONS = 4096
_log = logging.getLogger("remit")


@dataclass(slots=True)
class Scope:
    """The code that runs inside a turn that its owner opened, or inside a guarded call."""

    session: Session
    caller: Caller | None
    call: str | None = None
    waits: dict[str, WaitingError] = field(default_factory=dict)  # Of the calls inside it, by the framework's id.


scope: ContextVar[Scope | None] = ContextVar("scope", default=None)


def current_scope() -> Scope | None:
    """A Remit agent in between ends it, or the agents in its tools would get past its rules."""
    return inside if (inside := scope.get()) is not None and inside.caller is CALLER.get() else None


@contextmanager
def inside_call(session: Session, go: Go) -> Iterator[Scope]:
    outer = CALLER.set(go.caller if session.enforced else CALLER.get())
    token = scope.set(inner := Scope(session, CALLER.get(), go.call))
    try:
        yield inner
    finally:
        scope.reset(token)
        CALLER.reset(outer)


class Turns:
    """A guard's sessions, by thread."""

    def __init__(self, rules: Rules, home: Callable[[], Home]) -> None:
        self.rules, self._home = rules, home
        self._sessions: dict[tuple[int, str, str, str], Session] = {}
        self._owned: dict[tuple[int, str], Session] = {}
        self._lock = threading.Lock()

    def enclosing(self) -> Session | None:
        """An agent that is run inside a turn takes part in it, and its prompt is nobody's words."""
        if (inside := current_scope()) is None:
            return None
        if inside.session.rules is not self.rules and not self.rules.watch:
            raise UsageError("This agent runs inside a turn of another Guard. Give both the same Guard.")
        return inside.session

    def begin(self, thread: str, words: str | None, owner: object = None, **opening: Any) -> Session:
        """A fresh attempt, whose model may know nothing of any before it.

        `owner` is an object that lasts for one run of the framework's. It tells apart two that overlap in a thread.
        """
        return self._own(owner, self._session(thread, fresh=True, words=words, **opening))

    def join(self, thread: str, user: str | None = None, tenant: str | None = None, owner: object = None) -> Session:
        known = self.enclosing() or self._owned.get((id(owner), thread))
        return known or self._own(owner, self._session(thread, fresh=False, user=user, tenant=tenant))

    def _own(self, owner: object, session: Session) -> Session:
        if owner is not None and not self.rules.watch:
            if (key := (id(owner), session.thread)) not in self._owned:
                weakref.finalize(owner, self._owned.pop, key, None)
            self._owned[key] = session
            if len(self._owned) > _MAX_SESSIONS:  # A session's error can keep its owner alive.
                self._owned.pop(next(iter(self._owned.copy())), None)
        return session

    def _session(
        self, thread: str, *, fresh: bool, user: str | None = None, tenant: str | None = None, **more: Any
    ) -> Session:
        parent = None
        if (caller := CALLER.get()) is not None:  # Inside a tool of Remit's own, a model may have written the prompt.
            started, parent = caller.children.log.state.started, parent_of(caller, watch=self.rules.watch)
            tenant, user = started.tenant, started.user
        who = DEFAULT_TENANT if tenant is None else tenant, local_user() if user is None else user, thread
        key = (os.getpid(), *who)  # A session's thread does not survive a fork.
        with self._lock:
            known = self._sessions.get(key)
            if known is not None and fresh and known.is_in_a_call and not self.rules.watch:
                raise ConflictError(f"Thread {thread} is busy with {known.run}. Let its call finish first.")
            session = self._sessions.pop(key, None)
            if session is None or ((fresh or parent not in (None, session.parent)) and not session.is_in_a_call):
                session = Session(self.rules, self._home, Opening(*who, parent=parent, **more), known)
            self._sessions[key] = session
            if len(self._sessions) > _MAX_SESSIONS:
                del self._sessions[next(iter(self._sessions))]
        return session


def wait(session: Session, answer: Future[T]) -> T | None:
    with suppress(RuntimeError):
        asyncio.get_running_loop()
        session.blocking.add(answer)
    try:
        with _unless_watching(session):
            return answer.result()
    finally:
        session.blocking.discard(answer)
    return None


async def await_(session: Session, answer: Future[T]) -> T | None:
    with _unless_watching(session):
        return await asyncio.wrap_future(answer)
    return None


def propose(session: Session, proposal: Proposal) -> Future[Step]:
    inside = current_scope()
    return session.call(proposal, inside.call if inside else None)


class GatedCall:
    """Runs a tool as often as the gate says, which is once or never unless it is idempotent.

    `invoke` is given the canonical call, or None if a watched agent's call is to run just as it came. The result is
    the tool's own, or what the model is `Told`. `pauses` are the exceptions with which the framework pauses, and
    `recorded` takes from a result what the model will read.
    """

    def __init__(
        self, session: Session, proposal: Proposal, pauses: Pauses = (), recorded: Callable[[Any], Any] | None = None
    ) -> None:
        self._session, self._proposal, self._pauses, self._recorded = session, proposal, pauses, recorded
        self._scope = current_scope()
        if self._scope is not None:
            self._scope.waits.pop(proposal.id, None)
        self._ran = False
        self._error: BaseException | None = None
        self.result: Any = None
        self.paused_inside = False  # A call of its subagent waits.
        self.held_by_gate = False

    def run(self, invoke: Callable[[Parsed | None], Any]) -> Any:
        step = self._next(propose(self._session, self._proposal))
        while isinstance(step, Go):
            with self._running(step) as parsed:
                self.result = invoke(parsed)
            step = self._next(step.next)
        if not (self._ran or self._session.enforced):
            wait(self._session, self._ungated())
            with self._noting_errors():
                self.result = invoke(None)
        return self._outcome(step)

    async def arun(self, invoke: Callable[[Parsed | None], Awaitable[Any]], first: Future[Step] | None = None) -> Any:
        step = await self._anext(first or propose(self._session, self._proposal))
        while isinstance(step, Go):
            with self._running(step) as parsed:
                self.result = await invoke(parsed)
            step = await self._anext(step.next)
        if not (self._ran or self._session.enforced):
            await await_(self._session, self._ungated())
            with self._noting_errors():
                self.result = await invoke(None)
        return self._outcome(step)

    def raised(self, error: Exception) -> bool:
        """Whether that is the tool's own exception, and not Remit's."""
        return error is self._error

    def _next(self, answer: Future[Step]) -> Step | None:
        with _or_walk_away(answer):
            return self._once_if_watching(wait(self._session, answer))

    async def _anext(self, answer: Future[Step]) -> Step | None:
        with _or_walk_away(answer):
            return self._once_if_watching(await await_(self._session, answer))

    def _once_if_watching(self, step: Step | None) -> Step | None:
        if isinstance(step, Go) and self._ran and not self._session.enforced:
            step.raised(OutcomeUnknownError("a watched call is never sent again"))
            return None
        return step

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._error = error

    @contextmanager
    def _running(self, go: Go) -> Iterator[Parsed | None]:
        self._ran, self._error, self.held_by_gate = True, None, go.held_by_gate
        try:
            with inside_call(self._session, go) as inner, self._noting_errors():
                yield go.parsed if self._session.enforced else None
        except BaseException:  # Its thread or its request may still be under way.
            self._session.is_cut_off = True
            walk_away(go.raised(AbandonedError("its agent was cancelled")))
            raise
        if inner.waits:
            self._pause_around(go, next(iter(inner.waits.values())))
        elif isinstance(self._error, self._pauses):
            go.raised(PausedError())
        elif isinstance(self._error, Exception):
            go.raised(self._error)
        else:
            go.returned(self._recorded(self.result) if self._recorded else self.result)

    def _pause_around(self, go: Go, waiting: WaitingError) -> None:
        """The tool will start again. Unless it only reads, nobody knows what it did before its subagent paused."""
        self.paused_inside = True
        if not isinstance(self._error, self._pauses):
            self._error = waiting
        if self._scope is not None:
            self._scope.waits[self._proposal.id] = waiting
        only_reads = self._session.rules.declarations.spec(self._proposal.tool).effect == "read"
        step = 'a tool that only runs an agent should have the effect "read"'
        go.raised(PausedError() if only_reads else OutcomeUnknownError(f"its subagent paused midway; {step}"))

    def _outcome(self, step: Step | None) -> Any:
        error = self._error
        if not self._session.enforced or self.paused_inside or isinstance(error, self._pauses):
            if error is not None:
                raise error
            return self.result
        if isinstance(step, WaitingError):
            if self._scope is not None:
                self._scope.waits[self._proposal.id] = step
            raise step from error
        assert isinstance(step, Told)
        if error is not None and step.failed and not isinstance(error, ToolError):
            raise error  # The framework has its own way with a tool that failed.
        return self.result if step.as_proposed and error is None else step

    def _ungated(self) -> Future[None]:
        reason = "The gate could not start this call, and a watched agent is never stopped."
        return self._session.ungated(self._proposal.tool.name, self._proposal.arguments, reason)


@contextmanager
def _or_walk_away(answer: Future[Step]) -> Iterator[None]:
    try:
        yield
    except BaseException:
        walk_away(answer)
        raise


@contextmanager
def _unless_watching(session: Session) -> Iterator[None]:
    """No fault of Remit's, or of its journal, stops an agent that is only watched."""
    try:
        yield
    except Exception as error:
        if session.enforced:
            raise
        _log.warning("Watching thread %s failed, and its agent goes on: %s", session.thread, error)
