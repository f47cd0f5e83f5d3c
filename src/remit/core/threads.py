"""Crossing between blocking code and the event loop."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


async def in_thread(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Like `asyncio.to_thread`, but a call that never returns cannot keep the process from exiting."""
    return await asyncio.wrap_future(_start(lambda: function(*args, **kwargs)))


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Run to completion, also where an event loop is already running, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _run_beside_loop(work)
    return asyncio.run(work)


def _run_beside_loop(work: Coroutine[Any, Any, T]) -> T:
    running: Future[asyncio.Task[T]] = Future()

    async def main() -> T:
        running.set_result(task := asyncio.create_task(work))
        return await task

    done = _start(lambda: asyncio.run(main()))
    try:
        return done.result()
    except KeyboardInterrupt:
        task = running.result()
        task.get_loop().call_soon_threadsafe(task.cancel)
        done.exception()
        raise


def _start(function: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def main() -> None:
        try:
            future.set_result(function())
        except (SystemExit, StopIteration) as error:  # Neither can be raised into a task.
            future.set_exception(RuntimeError(f"it raised {error!r}"))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(main,), daemon=True).start()
    return future
