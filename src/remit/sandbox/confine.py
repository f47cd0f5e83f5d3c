"""Starts the guest where there is no bubblewrap: `confine.py RULES_JSON PROGRAM...`. Standard library only.

The child restricts itself with Landlock and seccomp. The parent stays outside, to end every process that the
child leaves behind.
"""

import ctypes
import json
import os
import platform
import signal
import struct
import sys
from contextlib import suppress
from pathlib import Path

_PR_SET_SECCOMP, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 22, 36, 38
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_READ = 0b1101  # Execute, read a file, read a folder.
_FILE_RIGHTS = 0b1100_0000_0000_0111  # The only rights that a rule on a file may hold.
_RIGHTS_BY_ABI = {1: 13, 2: 14, 3: 15, 4: 15}

# Landlock governs neither sockets of every kind nor a file's metadata, so these calls fail with EPERM.
# Each has its number on x86-64 and on arm64.
_REFUSED = {
    "socket": (41, 198), "io_uring_setup": (425, 425), "ptrace": (101, 117), "unshare": (272, 97),
    "setns": (308, 268), "bpf": (321, 280), "perf_event_open": (298, 241), "keyctl": (250, 219),
    "add_key": (248, 217), "request_key": (249, 218), "shmget": (29, 194), "shmat": (30, 196),
    "msgget": (68, 186), "semget": (64, 190), "truncate": (76, 45), "chmod": (90, None), "fchmod": (91, 52),
    "fchmodat": (268, 53), "fchmodat2": (452, 452), "chown": (92, None), "lchown": (94, None), "fchown": (93, 55),
    "fchownat": (260, 54), "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7),
    "setxattrat": (463, 463), "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "removexattrat": (466, 466),
}  # fmt: skip
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}


def landlock_abi() -> int:
    """The kernel's Landlock version, or 0 where this file cannot confine anything."""
    if sys.platform != "linux" or platform.machine() not in _MACHINES:
        return 0
    return max(0, int(ctypes.CDLL(None).syscall(_CREATE_RULESET, None, 0, 1)))


def _call(function: str, *arguments: object) -> int:
    wide = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    result = int(getattr(ctypes.CDLL(None, use_errno=True), function)(*wide))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}{arguments[:1]}: {os.strerror(ctypes.get_errno())}")
    return result


def _restrict_files(readable: list[str], writable: list[str]) -> None:
    abi = landlock_abi()
    everything = (1 << _RIGHTS_BY_ABI.get(abi, 16)) - 1
    attributes = struct.pack("QQQ", everything, 0, 0b11 if abi >= 6 else 0)  # From 6, signals stay inside too.
    ruleset = _call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for paths, rights in ((readable, _READ), (writable, everything)):
        for path in filter(os.path.exists, paths):
            allowed = rights if os.path.isdir(path) else rights & _FILE_RIGHTS
            _call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, os.open(path, os.O_PATH)), 0)
    _call("syscall", _RESTRICT_SELF, ruleset, 0)


def _restrict_calls() -> None:
    column, architecture = _MACHINES[platform.machine()]
    load, equal, at_least, give = 0x20, 0x15, 0x35, 0x06
    refuse, allow = (give, 0, 0, 0x00050001), (give, 0, 0, 0x7FFF0000)
    program = [(load, 0, 0, 4), (equal, 1, 0, architecture), refuse, (load, 0, 0, 0), (at_least, 0, 1, 2**30), refuse]
    for numbers in _REFUSED.values():
        if (number := numbers[column]) is not None:
            program += [(equal, 0, 1, number), refuse]
    program.append(allow)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    _call("prctl", _PR_SET_SECCOMP, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0)


def _confine(readable: list[str], writable: list[str]) -> None:
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _restrict_files(readable, writable)
    _call("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))  # Root keeps its uid and loses its powers.
    _restrict_calls()


def _end_descendants() -> None:
    """Orphans become this process's children, so killing children until none is left gets them all."""
    with suppress(ChildProcessError):
        while True:
            for stat in Path("/proc").glob("[0-9]*/stat"):
                with suppress(OSError, IndexError):
                    if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                        os.kill(int(stat.parent.name), signal.SIGKILL)
            os.wait()


def main(rules: dict[str, list[str]] | None, program: list[str]) -> None:
    if sys.platform == "linux":
        _call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    child = os.fork()
    if child == 0:
        if rules is not None:
            _confine(rules["readable"], rules["writable"])
        os.execv(program[0], program)
    signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGKILL))
    os.waitpid(child, 0)
    _end_descendants()


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), sys.argv[2:])
