"""Hard limits on memory and processes, where a cgroup v2 has been delegated to this user."""

import os
import time
from contextlib import suppress
from pathlib import Path

_ROOT = Path("/sys/fs/cgroup")
_CONTROLLERS = {"memory", "pids"}


def delegated() -> Path | None:
    """`REMIT_CGROUP`, or else the parent of this process's cgroup if systemd has handed that over."""
    with suppress(OSError, StopIteration):
        if named := os.environ.get("REMIT_CGROUP"):
            folder = Path(named)
        else:
            lines = Path("/proc/self/cgroup").read_text().splitlines()
            folder = (_ROOT / next(line[4:] for line in lines if line.startswith("0::/"))).parent
            if folder.stat().st_uid == 0:  # Root could write anywhere, which is not the same as being invited to.
                os.getxattr(folder, "user.delegate")
        if os.access(folder, os.W_OK) and set((folder / "cgroup.controllers").read_text().split()) >= _CONTROLLERS:
            if not set((folder / "cgroup.subtree_control").read_text().split()) >= _CONTROLLERS:
                (folder / "cgroup.subtree_control").write_text("+memory +pids")
            return folder
    return None


class Cgroup:
    def __init__(self, parent: Path, name: str) -> None:
        self._folder = parent / f"remit-{name}"

    def create(self, memory_bytes: int, processes: int) -> None:
        self._folder.mkdir()
        (self._folder / "memory.max").write_text(str(memory_bytes))
        (self._folder / "pids.max").write_text(str(processes))
        with suppress(OSError):  # A kernel without swap has no such file.
            (self._folder / "memory.swap.max").write_text("0")

    def around(self, command: list[str]) -> list[str]:
        """Joins before the command starts, so that nothing can fork its way out first."""
        return ["/bin/sh", "-c", 'echo $$ >"$0" && exec "$@"', str(self._folder / "cgroup.procs"), *command]

    def remove(self) -> None:
        with suppress(OSError):
            (self._folder / "cgroup.kill").write_text("1")
        for _ in range(20):
            with suppress(OSError):
                self._folder.rmdir()
            if not self._folder.exists():
                return
            time.sleep(0.01)
