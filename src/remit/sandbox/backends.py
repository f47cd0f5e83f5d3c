"""The ways to isolate a command, strongest first, and which of them works on this machine."""

import ctypes
import marshal
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from remit.core.errors import RunError, UsageError
from remit.sandbox import seccomp

PYTHON = os.path.realpath(sys.executable)
STANDALONE = Path(__file__).with_name("standalone")

AGENT_HOME = "/home/agent"

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_SETTINGS = (
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/fonts", "/etc/os-release", "/etc/mime.types"),
    *("/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/pki/tls/certs", "/etc/pki/ca-trust"),
    *("/etc/ca-certificates", "/etc/debian_version"),
)
_DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")
_PROCESSOR = ("/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/cpu")
_MACOS = ("/System/Library", "/System/Cryptexes", "/Library/Developer", "/private/etc/ssl", "/private/var/db/dyld")


@dataclass(frozen=True)
class Layout:
    workspace: Path
    scratch: Path  # The sandbox sees only its `tmp`.
    mounts: Sequence[str] = ()
    proxy_port: int = 0
    agent_home: Path | None = None

    @property
    def temporary(self) -> Path:
        return self.scratch / "tmp"


def readable_paths(mounts: Sequence[str]) -> list[str]:
    # The guest runs on this Python, which need not be under /usr.
    return list(dict.fromkeys([*_SYSTEM, *_SETTINGS, os.path.realpath(sys.base_prefix), PYTHON, *mounts]))


class Backend(Protocol):
    name: str
    # Whether it has its own mounts, processes and loopback, with the workspace at /workspace.
    namespaced: bool

    def obstacle(self) -> str | None:
        """Why it cannot be used here, if it cannot."""

    def command(self, layout: Layout, program: list[str]) -> list[str]:
        """Runs `program` confined. Once its direct child is killed, it ends every other process and exits."""


class Bubblewrap:
    name, namespaced = "bubblewrap", True

    def obstacle(self) -> str | None:
        if shutil.which("bwrap") is None:
            return "bwrap is not installed"
        command = [*self._isolation(), *self._binds(()), "/bin/true"]
        tried = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        return None if tried.returncode == 0 else tried.stderr.strip() or "bwrap failed"

    def command(self, layout: Layout, program: list[str]) -> list[str]:
        command = [*self._isolation(), "--bind", str(layout.temporary), "/tmp", *self._binds(layout.mounts)]
        if layout.agent_home is not None:
            command += ["--bind", str(layout.agent_home), AGENT_HOME]
        settings = {
            "passwd": f"sandbox:x:{os.getuid()}:{os.getgid()}::/tmp:/bin/sh\n",
            "group": f"sandbox:x:{os.getgid()}:\n",
            "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
        }
        for name, text in settings.items():
            (layout.scratch / name).write_text(text)
            command += ["--ro-bind", str(layout.scratch / name), f"/etc/{name}"]
        command += ["--bind", str(layout.workspace), "/workspace", "--chdir", "/workspace", "--remount-ro", "/"]
        if not seccomp.supported():
            return [*command, *program]
        (rules := layout.scratch / "seccomp").write_bytes(seccomp.namespace_filter())
        return ["/bin/sh", "-c", 'exec "$@" 3<"$0"', str(rules), *command, "--seccomp", "3", *program]

    def _isolation(self) -> list[str]:
        command = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--unshare-user", "--disable-userns"]
        command += ["--die-with-parent", "--new-session", "--cap-drop", "ALL", "--hostname", "sandbox"]
        command += ["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]
        return [*command, "--size", str(2**28), "--tmpfs", "/dev/shm", "--remount-ro", "/dev"]

    def _binds(self, mounts: Sequence[str]) -> list[str]:
        binds = []
        for path in filter(os.path.exists, readable_paths(mounts)):
            linked = path in _SYSTEM and os.path.islink(path)
            binds += ["--symlink", os.readlink(path), path] if linked else ["--ro-bind", path, path]
        return binds


class Landlock:
    name, namespaced = "landlock", False

    def obstacle(self) -> str | None:
        # Before version 3, Landlock lets a process truncate any file that it can read.
        return None if landlock_abi() >= 3 else "it needs Linux 6.2 or later on x86-64 or arm64, with Landlock enabled"

    def command(self, layout: Layout, program: list[str]) -> list[str]:
        rules = {
            "abi": landlock_abi(),
            "readable": [*readable_paths(layout.mounts), *_PROCESSOR],
            "writable": [str(layout.workspace), str(layout.temporary)],
            "devices": list(_DEVICES),
            "proxy": layout.proxy_port,
            "seccomp": seccomp.call_number("seccomp"),
            "filter": seccomp.landlock_filter(),
            "calls": seccomp.supervised_calls(),
        }
        return _supervised(rules, program)


class Seatbelt:
    name, namespaced = "seatbelt", False

    def obstacle(self) -> str | None:
        return None if sys.platform == "darwin" and os.path.exists("/usr/bin/sandbox-exec") else "it needs macOS"

    def command(self, layout: Layout, program: list[str]) -> list[str]:
        """Paths go in as parameters, so that no name can be read as a rule."""
        readable = [os.path.realpath(path) for path in (*readable_paths(layout.mounts), *_MACOS)]
        grants = [("file-read* file-map-executable", path) for path in readable]
        grants += [("file*", str(path)) for path in (layout.workspace, layout.temporary)]
        grants += [("file-read* file-write-data", path) for path in (*_DEVICES, "/dev/fd")]
        rules = [
            "(version 1) (deny default) (allow process-fork process-exec sysctl-read file-read-metadata)",
            '(allow signal process-info* (target same-sandbox)) (allow file-read-data (literal "/"))',
            f'(allow network-outbound (remote tcp "localhost:{layout.proxy_port}"))',
            *(f'(allow {rights} (subpath (param "P{number}")))' for number, (rights, _) in enumerate(grants)),
        ]
        parameters = [f"-DP{number}={path}" for number, (_, path) in enumerate(grants)]
        return _supervised(None, ["/usr/bin/sandbox-exec", "-p", "\n".join(rules), *parameters, *program])


class Unconfined:
    name, namespaced = "none", False

    def obstacle(self) -> str | None:
        return None

    def command(self, layout: Layout, program: list[str]) -> list[str]:
        return _supervised(None, program)


BACKENDS: dict[str, Backend] = {each.name: each for each in (Bubblewrap(), Landlock(), Seatbelt(), Unconfined())}


def choose_backend(wanted: str) -> Backend:
    if wanted not in ("auto", *BACKENDS):
        raise UsageError(f"There is no sandbox named {wanted!r}. Use one of: auto, {', '.join(BACKENDS)}.")
    native = ("seatbelt",) if sys.platform == "darwin" else ("bubblewrap", "landlock")
    candidates = native if wanted == "auto" else (wanted,)
    if working := next((name for name in candidates if name == "none" or obstacle(name) is None), None):
        return BACKENDS[working]
    causes = "; ".join(f"{name}: {obstacle(name)}" for name in candidates)
    step = "Install bubblewrap (apt install bubblewrap), or pass --sandbox none to run commands unconfined."
    raise RunError("provisioning", "no_sandbox", f"No sandbox works here ({causes}). {step}")


@cache
def obstacle(backend: str) -> str | None:
    return BACKENDS[backend].obstacle()


def landlock_abi() -> int:
    """The kernel's Landlock version, or 0 where it cannot be used."""
    if sys.platform != "linux" or not seccomp.supported():
        return 0
    return max(0, int(ctypes.CDLL(None).syscall(444, None, 0, 1)))


def _supervised(rules: dict[str, Any] | None, program: list[str]) -> list[str]:
    return [PYTHON, "-I", "-S", str(STANDALONE / "supervisor.py"), marshal.dumps(rules).hex(), *program]
