"""The seccomp filters, as classic BPF for x86-64 and arm64."""

import platform
import struct

_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
# Each call has its number on x86-64 and on arm64.
_Calls = dict[str, tuple[int, int | None]]

# No namespace separates these from the host.
_ALWAYS_REFUSED: _Calls = {
    "io_uring_setup": (425, 425), "bpf": (321, 280), "perf_event_open": (298, 241), "keyctl": (250, 219),
    "add_key": (248, 217), "request_key": (249, 218), "userfaultfd": (323, 282),
}  # fmt: skip
# Landlock governs neither sockets of every kind, nor IPC, nor a file's metadata.
_LANDLOCK_REFUSES: _Calls = {
    "bind": (49, 200), "listen": (50, 201), "ptrace": (101, 117), "unshare": (272, 97), "setns": (308, 268),
    "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195), "msgget": (68, 186), "msgsnd": (69, 189),
    "msgrcv": (70, 188), "msgctl": (71, 187), "semget": (64, 190), "semop": (65, 193), "semctl": (66, 191),
    "semtimedop": (220, 192), "mq_open": (240, 180), "mq_unlink": (241, 181), "utime": (132, None),
    "utimes": (235, None), "futimesat": (261, None), "file_setattr": (469, 469),
}  # fmt: skip
_ATTRIBUTES: _Calls = {
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7), "setxattrat": (463, 463),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16), "removexattrat": (466, 466),
}  # fmt: skip
# The supervisor makes these calls on the sandbox's behalf, once it has checked their target.
_SUPERVISED: _Calls = {
    "connect": (42, 203), "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "chown": (92, None), "lchown": (94, None), "fchown": (93, 55), "fchownat": (260, 54), "utimensat": (280, 88),
}  # fmt: skip
_INSPECTED: _Calls = {
    "socket": (41, 198), "socketpair": (53, 199), "sendto": (44, 206), "sendmsg": (46, 211), "sendmmsg": (307, 269),
    "prlimit": (302, 261), "seccomp": (317, 277),
}  # fmt: skip

_Step = tuple[int, int, int, int]
_LOAD, _EQUAL, _AT_LEAST, _AND, _GIVE = 0x20, 0x15, 0x35, 0x54, 0x06
_ALLOW, _NOTIFY = (_GIVE, 0, 0, 0x7FFF0000), (_GIVE, 0, 0, 0x7FC00000)
_REFUSE, _UNSUPPORTED = (_GIVE, 0, 0, 0x00050001), (_GIVE, 0, 0, 0x0005005F)
_UNIX, _INET, _INET6, _NETLINK = 1, 2, 10, 16
_STREAM, _SEQPACKET, _FAST_OPEN = 1, 5, 0x20000000


def supported() -> bool:
    return platform.machine() in _MACHINES


def namespace_filter() -> bytes:
    """For a sandbox with a network of its own, where only families such as vsock could lead out."""
    rules = _each(_ALWAYS_REFUSED, _REFUSE) | {"socket": [*_require(0, _UNIX, _INET, _INET6, _NETLINK), _ALLOW]}
    return _assemble(rules)


def landlock_filter() -> bytes:
    """Leaves unconnected TCP sockets, which only the supervisor can connect, and connected pairs."""
    rules = _each(_ALWAYS_REFUSED | _LANDLOCK_REFUSES, _REFUSE) | _each(_ATTRIBUTES, _UNSUPPORTED)
    rules |= _each(_SUPERVISED, _NOTIFY)
    rules["socket"] = [*_require(0, _INET), *_require(1, _STREAM, mask=0xF), *_require(2, 0, 6), _ALLOW]
    rules["socketpair"] = [*_require(0, _UNIX), *_require(1, _STREAM, _SEQPACKET, mask=0xF), _ALLOW]
    rules["prlimit"] = [*_require(0, 0), _ALLOW]
    for name, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):  # Fast Open connects without `connect`.
        rules[name] = [*_require(flags, 0, mask=_FAST_OPEN), _ALLOW]
    return _assemble(rules)


def supervised_calls() -> dict[int, str]:
    return {number: name for name in _SUPERVISED if (number := call_number(name)) is not None}


def call_number(name: str) -> int | None:
    calls = _ALWAYS_REFUSED | _LANDLOCK_REFUSES | _ATTRIBUTES | _SUPERVISED | _INSPECTED
    return calls[name][_MACHINES[platform.machine()][0]]


def _each(calls: _Calls, verdict: _Step) -> dict[str, list[_Step]]:
    return {name: [verdict] for name in calls}


def _require(argument: int, *values: int, mask: int = 0xFFFFFFFF) -> list[_Step]:
    tests = [(_EQUAL, len(values) - place, 0, value) for place, value in enumerate(values)]
    return [(_LOAD, 0, 0, 16 + 8 * argument), (_AND, 0, 0, mask), *tests, _REFUSE]


def _assemble(rules: dict[str, list[_Step]]) -> bytes:
    native = [(_LOAD, 0, 0, 4), (_EQUAL, 1, 0, _MACHINES[platform.machine()][1]), _REFUSE]
    program = [*native, (_LOAD, 0, 0, 0), (_AT_LEAST, 0, 1, 2**30), _REFUSE]
    for name, steps in rules.items():
        if (number := call_number(name)) is not None:
            program += [(_EQUAL, 0, len(steps), number), *steps]
    return b"".join(struct.pack("HBBI", *step) for step in [*program, _ALLOW])
