"""Retries a model within one budget of attempts and time, and reports each attempt that fails."""

import asyncio
import time

from remit.core.errors import RunError
from remit.core.events import ModelFailed
from remit.core.messages import Model, Progress, Reply, Request
from remit.models.errors import AttemptError

ATTEMPTS = 3
RETRY_SECONDS = 30.0
FIRST_DELAY_SECONDS = 0.5


class Router:
    def __init__(self, model: Model) -> None:
        self._model = model
        self.route, self.window, self.vision = model.route, model.window, model.vision

    def describe(self) -> list[dict[str, str]]:
        return self._model.describe()

    async def prepare(self) -> None:
        await self._model.prepare()

    async def complete(self, request: Request, progress: Progress) -> Reply:
        deadline = time.monotonic() + RETRY_SECONDS
        attempt = 0
        while True:
            began = time.monotonic()
            try:
                return await self._model.complete(request, progress)
            except AttemptError as error:
                latency = round((time.monotonic() - began) * 1000)
                progress.failed(ModelFailed(route=self.route, code=error.code, message=str(error), latency_ms=latency))
                delay = FIRST_DELAY_SECONDS * 2**attempt if error.retry_after is None else error.retry_after
                attempt += 1
                if not error.retry or attempt == ATTEMPTS or time.monotonic() + delay > deadline:
                    raise RunError("model", error.code, str(error)) from error
            await asyncio.sleep(delay)

    async def aclose(self) -> None:
        await self._model.aclose()
