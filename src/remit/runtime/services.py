"""What a run's tools may use, made when first needed and closed with the driver."""

import asyncio
import inspect
from typing import Any

from remit.core.canonical import clean_text
from remit.core.events import ArtifactStored, SandboxOpened
from remit.journal.log import RunLog
from remit.runtime.home import Home
from remit.runtime.setup import Setup
from remit.sandbox.backends import choose_backend
from remit.sandbox.session import Sandbox
from remit.tools.context import Context


class Services:
    def __init__(self, home: Home, setup: Setup, log: RunLog) -> None:
        self._home = home
        self._setup = setup
        self.log = log
        self._deps: list[Any] = []
        self._sandbox: Sandbox | None = None
        self._making = asyncio.Lock()

    async def deps(self, context: Context) -> Any:
        factory = self._setup.deps
        if factory is None:
            return None
        async with self._making:
            if not self._deps:
                made = factory(context) if _takes_an_argument(factory) else factory()
                self._deps.append(await made if inspect.isawaitable(made) else made)
        return self._deps[0]

    async def sandbox(self) -> Sandbox:
        async with self._making:
            if self._sandbox is None or not self._sandbox.alive:
                await self.close()
                run, backend = self.log.state.started, choose_backend(self._setup.sandbox)
                folder = self._home.workspace(run.tenant, run.thread)
                self._sandbox = await Sandbox.start(backend, folder, self._setup.mounts)
                self.log.stage(SandboxOpened(backend=backend))
            return self._sandbox

    async def save_artifact(self, call: str, name: str, data: bytes) -> str:
        blob = self.log.put_blob(data)
        self.log.stage(ArtifactStored(name=clean_text(name), blob=blob, size=len(data), call=call))
        return blob

    async def load_artifact(self, digest: str) -> bytes:
        return self.log.journal.blobs.get(self.log.state.started.tenant, digest)

    async def close(self) -> None:
        sandbox, self._sandbox = self._sandbox, None
        if sandbox is not None:
            await sandbox.close()


def _takes_an_argument(factory: Any) -> bool:
    try:
        inspect.signature(factory).bind()
    except TypeError:
        return True
    except ValueError:  # A built-in such as `dict` has no signature.
        pass
    return False
