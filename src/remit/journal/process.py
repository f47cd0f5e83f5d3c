"""Names a process so that another one can tell whether it is still there."""

import os
import socket
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path


def this_process() -> str:
    return _name(os.getpid())


def is_dead(process: str) -> bool:
    """True only when that is certain, which it never is for a process on another machine."""
    import psutil

    machine, pid, born = process.rsplit("/", 2)
    if machine != _machine():
        return False
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE or _birth(int(pid)) != born
    except (psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
        return True
    except (psutil.AccessDenied, PermissionError):
        return False


def describe_process(process: str) -> str:
    machine, pid, _ = process.rsplit("/", 2)
    return f"process {pid} on {machine.partition('+')[0]}"


@cache
def _name(pid: int) -> str:
    return f"{_machine()}/{pid}/{_birth(pid)}"


@cache
def _machine() -> str:
    # Containers may share a host name, and still not see each other's processes.
    with suppress(OSError):
        return f"{socket.gethostname()}+{os.stat('/proc/self/ns/pid').st_ino}"
    return socket.gethostname()


def _birth(pid: int) -> str:
    """Tells a process from a later one with the same id."""
    if sys.platform == "linux":  # Ticks since boot, which unlike psutil's figure do not move when the clock is set.
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19].decode()
    import psutil

    return f"{psutil.Process(pid).create_time():.2f}"
