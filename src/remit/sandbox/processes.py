"""Finds and ends a sandbox's processes from the host. Only descendants of the sandbox are ever signalled."""

from contextlib import suppress
from pathlib import Path

import psutil


def descendants(process: psutil.Process) -> list[psutil.Process]:
    try:
        return process.children(recursive=True)
    except psutil.Error:
        return []


def kill_all(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def end_worker(root: psutil.Process, inner_pid: int) -> None:
    """End a worker and all that it started. A stopped worker reaps nothing, so no new process can go unseen."""
    for worker in descendants(root):
        with suppress(psutil.Error, OSError):
            if _inner_pid(worker.pid) == inner_pid:
                worker.suspend()
                ended: set[psutil.Process] = set()
                while new := set(descendants(worker)) - ended:
                    kill_all(list(new))
                    ended |= new
                worker.kill()
                return


def _inner_pid(pid: int) -> int:
    """The id by which a process knows itself, which differs inside a namespace."""
    if not psutil.LINUX:
        return pid
    _, found, rest = Path(f"/proc/{pid}/status").read_bytes().partition(b"\nNSpid:")
    return int(rest.partition(b"\n")[0].split()[-1]) if found else pid
