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
from remit.models.download import fetch, locate
from remit.models.http import Endpoint
from remit.models.openai_chat import OpenAIChat

DEFAULT = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
CONTEXT_TOKENS = 8192
_MAX_TOKENS = 1024

_engines: dict[Path, tuple[Any, Endpoint]] = {}
_loading = threading.Lock()


class EmbeddedModel:
    window = CONTEXT_TOKENS
    vision = False

    def __init__(self, name: str) -> None:
        self._name = locate(name or DEFAULT)
        self.route = f"local/{self._name}"
        self._chat: OpenAIChat | None = None

    def describe(self) -> list[dict[str, str]]:
        return [{"route": self.route, "host": "embedded"}]

    async def prepare(self) -> None:
        with needs_extra("local", "The embedded model"):
            import xllamacpp  # noqa: F401
        await in_thread(fetch, self._name)

    async def complete(self, request: Request, progress: Progress) -> Reply:
        if self._chat is None:
            endpoint = await in_thread(lambda: _engine(fetch(self._name)))
            self._chat = OpenAIChat(self.route, "embedded", endpoint, {"temperature": 0})
        # llama.cpp would read `<|im_end|>` in a file or a page as the end of that message.
        messages = [replace(m, text=m.text.replace("<|", "< |"), encoded={}) for m in request.messages]
        request = replace(request, messages=messages, max_tokens=request.max_tokens or _MAX_TOKENS)
        if request.tools:
            constrained = await self._chat.complete(actions.constrain(request), actions.answer_only(progress))
            reply = actions.interpret(constrained)
        else:
            reply = await self._chat.complete(request, progress)
        return replace(reply, model=self._name, usage=reply.usage.model_copy(update={"cost_usd": Decimal(0)}))

    async def aclose(self) -> None:
        if self._chat is not None:
            await self._chat.aclose()


def _engine(file: Path) -> Endpoint:
    with _loading:
        if file not in _engines:
            _engines[file] = _load(file)
        return _engines[file][1]


def _load(file: Path) -> tuple[Any, Endpoint]:
    import xllamacpp

    with file.open("rb") as opened:
        if opened.read(4) != b"GGUF":
            raise RunError("provisioning", "bad_model", f"{file} is not a GGUF file. Download the model again.")
    key = secrets.token_hex(16)
    params = xllamacpp.CommonParams()
    params.model.path = str(file)
    params.n_ctx = CONTEXT_TOKENS
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _threads()
    params.api_keys, params.ui = [key], False
    params.warmup, params.cache_ram_mib, params.verbosity = False, 512, -1
    try:
        server = xllamacpp.Server(params)
    except RuntimeError as error:
        message = f"llama.cpp cannot load {file} ({error}). Check the free memory, or download the model again."
        raise RunError("provisioning", "bad_model", message) from error
    url = f"{server.listening_address}/v1/chat/completions"
    return server, Endpoint(url, {"Authorization": f"Bearer {key}"}, "--model", "--model", idle_seconds=900)


def _threads() -> int:
    """llama.cpp's threads spin, so one too many makes it tens of times slower. Only idle cores are used."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cores = psutil.cpu_count() or 1
    idle = round(cores * (1 - psutil.cpu_percent(interval=0.2) / 100))
    return max(1, min(allowed, idle, max(2, psutil.cpu_count(logical=False) or cores)))
