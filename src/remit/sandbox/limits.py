"""What a sandbox may use, and how firmly this machine can hold it to that."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from remit.core.errors import RunError
from remit.core.limits import DEFAULT_LIMITS
from remit.sandbox import cgroups
from remit.sandbox.backends import Backend

Strength = Literal["hard", "soft", "unenforced"]


@dataclass(frozen=True)
class Limits:
    cpu_seconds: int = DEFAULT_LIMITS["cpu_seconds"]  # For each process.
    memory_mb: int = DEFAULT_LIMITS["memory_mb"]
    processes: int = DEFAULT_LIMITS["processes"]  # Threads count too, as they do for the kernel.
    disk_mb: int = DEFAULT_LIMITS["disk_mb"]
    output_kb: int = DEFAULT_LIMITS["output_kb"]  # For each stream of each command.
    hard: Sequence[str] = ()  # The limits for which a watchdog is not enough.

    def rlimits(self, backend: Backend) -> dict[str, int]:
        limits = {"RLIMIT_CPU": self.cpu_seconds, "RLIMIT_FSIZE": self.disk_mb * 2**20}
        return limits | ({"RLIMIT_NPROC": self.processes} if _counts_own_processes(backend) else {})

    def report(self, backend: Backend) -> dict[str, Any]:
        values = {"cpu": self.cpu_seconds, "memory": self.memory_mb, "processes": self.processes}
        values |= {"disk": self.disk_mb, "output": self.output_kb}
        return {name: {"value": values.get(name), "strength": how} for name, how in strengths(backend).items()}


def strengths(backend: Backend) -> dict[str, Strength]:
    """The kernel refuses what passes a hard limit. A watchdog notices what passes a soft one, a little late."""
    confined = backend.name != "none"
    grouped = confined and cgroups.delegated() is not None
    return {
        "cpu": "hard" if confined else "soft",
        "memory": "hard" if grouped else "soft",
        "processes": "hard" if grouped or _counts_own_processes(backend) else "soft",
        "disk": "soft",
        "output": "hard",
        "network": "hard" if confined else "unenforced",
    }


def check_enforceable(backend: Backend, hard: Sequence[str]) -> None:
    found = strengths(backend)
    if weak := [f"{name} ({found[name]})" for name in hard if found[name] != "hard"]:
        problem = f"The profile needs limits that {backend.name} cannot make hard on this machine: {', '.join(weak)}."
        raise RunError("provisioning", "limit_unenforceable", f"{problem} `remit doctor` says how to raise the tier.")


def _counts_own_processes(backend: Backend) -> bool:
    """RLIMIT_NPROC never binds root, and counts all of a user's processes unless Linux 5.14 gives them a namespace."""
    if not backend.namespaced or os.getuid() == 0:
        return False
    major, minor, *_ = os.uname().release.replace("-", ".").split(".")
    return (int(major), int(minor)) >= (5, 14)
