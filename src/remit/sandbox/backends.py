"""The ways to isolate a command, strongest first, and which of them works on this machine."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from remit.core.errors import RunError, UsageError

BACKENDS = ("bubblewrap", "landlock")
PYTHON = os.path.realpath(sys.executable)

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_SETTINGS = ("/etc/alternatives", "/etc/ld.so.cache", "/etc/ssl/certs", "/etc/localtime", "/etc/fonts")
_DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")
_PROCESSOR = ("/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/cpu")


@dataclass(frozen=True)
class Layout:
    workspace: Path
    scratch: Path
    mounts: Sequence[str] = ()

    @property
    def readable(self) -> list[str]:
        # The guest runs on this Python, which need not be under /usr.
        return list(dict.fromkeys([*_SYSTEM, *_SETTINGS, os.path.realpath(sys.base_prefix), PYTHON, *self.mounts]))


def choose_backend(wanted: str) -> str:
    if wanted == "none":
        return wanted
    if wanted not in ("auto", *BACKENDS):
        raise UsageError(f"There is no sandbox named {wanted!r}. Use auto, {', '.join(BACKENDS)} or none.")
    candidates = BACKENDS if wanted == "auto" else (wanted,)
    if working := next((name for name in candidates if obstacle(name) is None), None):
        return working
    causes = "; ".join(f"{name}: {obstacle(name)}" for name in candidates)
    step = "Install bubblewrap (apt install bubblewrap), or pass --sandbox none to run commands unconfined."
    raise RunError("provisioning", "no_sandbox", f"No sandbox works here ({causes}). {step}")


@cache
def obstacle(backend: str) -> str | None:
    """Why this backend cannot be used here, if it cannot."""
    if backend == "landlock":
        from remit.sandbox.confine import landlock_abi

        return None if landlock_abi() else "it needs Linux 5.13 or later on x86-64 or arm64, with Landlock enabled"
    if shutil.which("bwrap") is None:
        return "bwrap is not installed"
    tried = subprocess.run([*_bubblewrap(Layout(Path(), Path()).readable), "/bin/true"], capture_output=True, text=True)
    return None if tried.returncode == 0 else tried.stderr.strip() or "bwrap failed"


def launch_command(backend: str, layout: Layout, program: list[str]) -> tuple[list[str], dict[str, str]]:
    """The command that runs `program` in the workspace, and its whole environment."""
    environment = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
    if backend == "bubblewrap":
        folders = ["--bind", str(layout.workspace), "/workspace", "--chdir", "/workspace", "--remount-ro", "/"]
        return [*_bubblewrap(layout.readable), *folders, *program], environment | {"HOME": "/tmp"}
    rules = {
        "readable": [*layout.readable, *_PROCESSOR],
        "writable": [str(layout.workspace), str(layout.scratch), *_DEVICES],
    }
    confine = [PYTHON, "-I", "-S", str(Path(__file__).with_name("confine.py"))]
    scratch = {"HOME": str(layout.scratch), "TMPDIR": str(layout.scratch)}
    return [*confine, json.dumps(rules if backend == "landlock" else None), *program], environment | scratch


def _bubblewrap(readable: list[str]) -> list[str]:
    command = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--unshare-user", "--disable-userns"]
    command += ["--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    command += ["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]
    command += ["--size", str(2**26), "--tmpfs", "/dev/shm", "--remount-ro", "/dev"]
    command += ["--size", str(2**29), "--tmpfs", "/tmp"]
    for path in filter(os.path.exists, readable):
        linked = path in _SYSTEM and os.path.islink(path)
        command += ["--symlink", os.readlink(path), path] if linked else ["--ro-bind", path, path]
    return command
