"""One event loop in a thread that never ends, for sandboxes that outlive the call which started them."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")
_loops: dict[int, asyncio.AbstractEventLoop] = {}  # By process, because a thread does not survive a fork.
_starting = threading.Lock()


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    with _starting:
        if (loop := _loops.get(os.getpid())) is None:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="remit-sandboxes", daemon=True).start()
    return asyncio.run_coroutine_threadsafe(work, loop)


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    future = submit(work)
    try:
        return future.result()
    except KeyboardInterrupt:
        future.cancel()
        raise
