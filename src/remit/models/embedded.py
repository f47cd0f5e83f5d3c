"""The embedded model: llama.cpp in this process, behind a loopback port that only this process has a key for."""

import os
import secrets
import threading
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import psutil

from remit.core.errors import RunError, needs_extra
from remit.core.messages import Progress, Reply, Request
from remit.core.threads import in_thread
from remit.models import actions
from remit.models.config import ModelSettings, PriceSettings
from remit.models.download import fetch
from remit.models.endpoint import Endpoint
from remit.models.errors import Blame, Tally
from remit.models.provider import HttpProvider

DEFAULT = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
CONTEXT_TOKENS = 8192
_MAX_TOKENS = 1024

_engines: dict[tuple[Path, int], tuple[Any, Endpoint]] = {}
_loading = threading.Lock()


class EmbeddedModel:
    host = "embedded"
    vision = False

    def __init__(self, name: str, settings: ModelSettings) -> None:
        self._name = name
        self.route = f"local/{self._name}"
        self.window = settings.window or CONTEXT_TOKENS
        price = settings.price or PriceSettings(input=Decimal(0), output=Decimal(0))
        self.price = price.price()
        self._settings = ModelSettings(window=self.window, price=price, options={"temperature": 0} | settings.options)
        self._chat: HttpProvider | None = None

    async def prepare(self) -> None:
        with needs_extra("local", "The embedded model"):
            import xllamacpp  # noqa: F401
        await in_thread(fetch, self._name)

    async def attempt(self, request: Request, progress: Progress, tally: Tally) -> Reply:
        if self._chat is None:
            endpoint = await in_thread(lambda: _engine(fetch(self._name), self.window))
            self._chat = HttpProvider(self.route, "embedded", endpoint, self._settings)
        # llama.cpp would read `<|im_end|>` in a file or a page as the end of that message.
        messages = [replace(m, text=m.text.replace("<|", "< |")) for m in request.messages]
        request = Request(messages, request.tools, request.output_schema, request.max_tokens or _MAX_TOKENS)
        try:
            if not request.tools:
                return replace(await self._chat.attempt(request, progress, tally), model=self._name)
            constrained = await self._chat.attempt(actions.constrain(request), actions.answer_only(progress), tally)
            return replace(actions.interpret(constrained), model=self._name)
        finally:
            tally.model = self._name

    async def aclose(self) -> None:
        if self._chat is not None:
            await self._chat.aclose()


def _engine(file: Path, window: int) -> Endpoint:
    with _loading:
        if (file, window) not in _engines:
            _engines[file, window] = _load(file, window)
        return _engines[file, window][1]


def _load(file: Path, window: int) -> tuple[Any, Endpoint]:
    import xllamacpp

    with file.open("rb") as opened:
        if opened.read(4) != b"GGUF":
            raise RunError("provisioning", "bad_model", f"{file} is not a GGUF file. Download the model again.")
    key = secrets.token_hex(16)
    params = xllamacpp.CommonParams()
    params.model.path = str(file)
    params.n_ctx = window
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _threads()
    params.api_keys, params.ui = [key], False
    params.warmup, params.cache_ram_mib, params.verbosity = False, 512, -1
    try:
        server = xllamacpp.Server(params)
    except RuntimeError as error:
        message = f"llama.cpp cannot load {file} ({error}). Check the free memory, or download the model again."
        raise RunError("provisioning", "bad_model", message) from error
    url = f"{server.listening_address}/v1/chat/completions"
    blame = Blame("The embedded model", "--model", "--model")
    return server, Endpoint("chat", url, {"Authorization": f"Bearer {key}"}, blame, idle_seconds=900)


def _threads() -> int:
    """llama.cpp's threads spin, so one too many makes it tens of times slower. Only idle cores are used."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cores = psutil.cpu_count() or 1
    idle = round(cores * (1 - psutil.cpu_percent(interval=0.2) / 100))
    return max(1, min(allowed, idle, max(2, psutil.cpu_count(logical=False) or cores)))
