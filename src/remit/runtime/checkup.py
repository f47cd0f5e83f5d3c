"""Tries each part that a run needs."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from remit.core.errors import RemitError, ToolError
from remit.core.threads import run_blocking
from remit.profiles.profile import Profile
from remit.runtime.home import Home
from remit.runtime.setup import default_route
from remit.sandbox.backends import choose_backend, obstacle
from remit.sandbox.session import Sandbox

_EXTRAS = {"local": ["xllamacpp", "gguf", "huggingface_hub"], "documents": ["pypdfium2", "rapidocr", "jinja2"]}


@dataclass(frozen=True)
class Finding:
    part: str
    status: Literal["ok", "failed", "missing"]
    detail: str


def check_machine() -> list[Finding]:
    checks = {"journal": _journal, "keys": _keys, "sandbox": _sandbox, "model": _model}
    return [*(_attempt(part, check) for part, check in checks.items()), *map(_extra, _EXTRAS)]


def _attempt(part: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(part, "ok", check())
    except RemitError as error:
        return Finding(part, "failed", str(error))


def _journal() -> str:
    database = Home().journal.database
    database.write(lambda connection: None)
    return str(database.url)


def _keys() -> str:
    keys = Home().journal.keys
    return f"seal {keys.signing_key('seal').id}, intent {keys.signing_key('intent').id}"


def _sandbox() -> str:
    backend = choose_backend("auto")
    with tempfile.TemporaryDirectory() as folder:
        run_blocking(_run_a_command(backend, Path(folder)))
    return backend if backend == "bubblewrap" else f"{backend}, the weaker tier (bubblewrap: {obstacle('bubblewrap')})"


async def _run_a_command(backend: str, folder: Path) -> None:
    sandbox = await Sandbox.start(backend, folder)
    try:
        if (done := await sandbox.exec(["bash", "-c", "true"])).status:
            raise ToolError(f"A command failed under {backend}: {done.stderr}")
    finally:
        await sandbox.close()


def _model() -> str:
    home = Home()
    routes = home.routes.open(default_route(home, Profile({}))).describe()
    return ", ".join(f"{entry['route']} ({entry['host']})" for entry in routes) + "; configured, not contacted"


def _extra(name: str) -> Finding:
    if all(find_spec(module) for module in _EXTRAS[name]):
        return Finding(f"extra: {name}", "ok", "installed")
    return Finding(f"extra: {name}", "missing", f'In the Remit checkout, run: pip install ".[{name}]"')
