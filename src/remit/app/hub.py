"""Drives runs in the background, and lets any number of readers follow them without holding them up."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from remit.core import events as ev
from remit.core.errors import ConflictError
from remit.core.state import RunState
from remit.journal.journal import Journal
from remit.runtime.runs import Observer

Work = Callable[[Observer], Awaitable[RunState]]

_POLL_SECONDS = 0.25  # For a run that another process is driving.
_QUIET_SECONDS = 15
_log = logging.getLogger("remit")


@dataclass
class _Feed:
    """What only the driver's process knows: that something was committed, and the reply so far."""

    seq: int = 0
    text: list[str] = field(default_factory=list)
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    def wake(self) -> None:
        changed, self.changed = self.changed, asyncio.Event()
        changed.set()


class Hub:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._feeds: dict[str, _Feed] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self.listeners: list[Callable[[str, ev.Record], None]] = []

    @property
    def driving(self) -> set[str]:
        return set(self._feeds)

    async def launch(self, work: Work) -> str:
        """Returns the run's id once its first new event is durable. The run goes on whatever the caller does."""
        acknowledged: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        task = asyncio.create_task(self._drive(work, acknowledged))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return await asyncio.shield(acknowledged)

    async def follow(self, run: str, after: int = 0) -> AsyncIterator[ev.Record | str | None]:
        """Events after `after`, and provisional text, until the run has ended or waits. None is a sign of life."""
        reply: list[str] | None = None
        sent, quiet = 0, 0.0
        while True:
            feed = self._feeds.get(run)
            changed = feed.changed if feed else asyncio.Event()
            if feed is None or feed.seq > after:
                row = self._journal.run(run)
                for record in self._journal.records(run, after) if row.head_seq > after else ():
                    after, quiet = record.seq, 0
                    yield record
                if row.status != "running":
                    return
            if feed is not None and feed.seq <= after:
                if reply is not feed.text:
                    reply, sent = feed.text, 0
                if len(reply) > sent:  # A slow reader gets more at once.
                    text, sent = "".join(reply[sent:]), len(reply)
                    yield text
            patience = _QUIET_SECONDS if feed else _POLL_SECONDS
            try:
                async with asyncio.timeout(patience):
                    await changed.wait()
            except TimeoutError:
                if (quiet := quiet + patience) >= _QUIET_SECONDS:
                    quiet = 0
                    yield None

    async def at_rest(self, run: str) -> RunState:
        async for _ in self.follow(run, self._journal.run(run).head_seq):
            pass
        return self._journal.state(run)

    async def aclose(self) -> None:
        """Interrupt every run. The next server resumes them."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _drive(self, work: Work, acknowledged: asyncio.Future[str]) -> None:
        feed, known = _Feed(), set[str]()

        def on_record(run: str, record: ev.Record) -> None:
            known.add(run)
            self._feeds[run], feed.seq = feed, record.seq
            if isinstance(record.event, ev.ModelRequested | ev.ModelReplied | ev.ModelFailed):
                feed.text = []
            feed.wake()
            if not acknowledged.done():
                acknowledged.set_result(run)
            for listener in self.listeners:
                listener(run, record)

        def on_text(run: str, text: str) -> None:
            feed.text.append(text)
            feed.wake()

        try:
            state = await work(Observer(on_record, on_text))
            with suppress(asyncio.InvalidStateError):
                acknowledged.set_result(state.id)
        except Exception as error:
            if not acknowledged.done():
                acknowledged.set_exception(error)
            elif not isinstance(error, ConflictError):
                _log.exception("%s stopped, and will be resumed", acknowledged.result())
        finally:
            acknowledged.cancel()
            for run in known:
                if self._feeds.get(run) is feed:
                    del self._feeds[run]
            feed.wake()
