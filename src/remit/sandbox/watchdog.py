"""Measures a sandbox from the host, for the limits that the kernel does not hold."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from remit.sandbox.limits import Limits
from remit.sandbox.processes import descendants

INTERVAL_SECONDS = 0.2


class Watchdog:
    def __init__(self, root: psutil.Process, folders: Sequence[Path], limits: Limits) -> None:
        self._root = root
        self._folders = folders
        self._limits = limits
        self._disk_bytes: int | None = None
        self._next_walk = 0.0

    def exceeded(self) -> str | None:
        processes = descendants(self._root)
        threads = resident = 0
        for process in processes:
            with suppress(psutil.Error):
                threads += process.num_threads()
                resident += process.memory_info().rss
        if threads > self._limits.processes:
            return "processes"
        allowed = self._limits.memory_mb * 2**20
        if resident > allowed and sum(map(_share_of_memory, processes)) > allowed:
            return "memory"
        return "disk" if self._disk_is_overflowing() else None

    def _disk_is_overflowing(self) -> bool:
        """Only growth counts, so that a command can still run to free some space."""
        if (began := time.monotonic()) < self._next_walk:
            return False
        before, self._disk_bytes = self._disk_bytes, _disk_usage(self._folders)
        self._next_walk = began + 10 * (time.monotonic() - began)  # A large tree takes a tenth of a core at most.
        if before is None or self._disk_bytes <= max(before, self._limits.disk_mb * 2**20):
            return False
        self._disk_bytes = None  # What the stopped commands still write is not the next one's growth.
        return True


def _share_of_memory(process: psutil.Process) -> int:
    """Resident size counts a shared page once for each process. This does not, but is slower to read."""
    with suppress(psutil.Error, AttributeError):
        return process.memory_full_info().pss
    with suppress(psutil.Error):
        return process.memory_info().rss
    return 0


def _disk_usage(folders: Sequence[Path]) -> int:
    total, waiting = 0, list(map(str, folders))
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                with suppress(OSError):
                    status = entry.stat(follow_symlinks=False)
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)
                    total += status.st_blocks * 512 // (max(status.st_nlink, 1) if entry.is_file() else 1)
    return total
