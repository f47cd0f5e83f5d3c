"""Starts the guest where there is no bubblewrap: `supervisor.py RULES PROGRAM...`.

The child restricts itself with Landlock and seccomp. The parent stays outside. It ends every process that the child
leaves behind, and makes the few calls that Landlock cannot judge. It never lets a checked call continue: it acts
itself, on its own copy of the arguments, so nothing can change between the check and the use.
Like the guest, it imports only what loads quickly.
"""

from __future__ import annotations

import _socket as socket
import _thread
import ctypes
import errno
import fcntl
import marshal
import os
import struct
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any
else:
    import _signal as signal

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 36, 38
_PIDFD_OPEN, _PIDFD_GETFD = 434, 438  # Not every build of Python has `os.pidfd_open`.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_RECEIVE, _ANSWER, _STILL_WAITING = 0xC0502100, 0xC0182101, 0x40082102
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW = -100, 0x100
_READ = 0b1101  # Execute, read a file, read a folder.
_FILE_RIGHTS = 0b1100_0000_0000_0111  # The only rights that a rule on a file may hold.
_libc = ctypes.CDLL(None, use_errno=True)


def _call(function: str, *arguments: object) -> int:
    wide = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    result = int(getattr(_libc, function)(*wide))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}{arguments[:1]}: {os.strerror(ctypes.get_errno())}")
    return result


def _confine(rules: dict[str, Any]) -> int:
    """Returns the descriptor on which supervised calls arrive."""
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    everything = (1 << (16 if rules["abi"] >= 5 else 15)) - 1
    attributes = struct.pack("QQQ", everything, 0, 0b11 if rules["abi"] >= 6 else 0)  # From 6, signals stay inside.
    ruleset = _call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for paths, rights in ((rules["readable"], _READ), (rules["writable"] + rules["devices"], everything)):
        for path in filter(os.path.exists, paths):
            allowed = rights if os.path.isdir(path) else rights & _FILE_RIGHTS
            _call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, os.open(path, os.O_PATH)), 0)
    _call("syscall", _RESTRICT_SELF, ruleset, 0)
    steps = rules["filter"]
    code = ctypes.create_string_buffer(steps)
    return _call("syscall", rules["seccomp"], 1, 8, struct.pack("HP", len(steps) // 8, ctypes.addressof(code)))


class _Caller:
    """A thread in the sandbox that waits in a supervised call."""

    def __init__(self, listener: int, ticket: int, thread: int, rules: dict[str, Any]) -> None:
        self._listener, self._ticket, self._rules = listener, ticket, rules
        self._proc = f"/proc/{thread}"
        self.held: list[int] = []

    def perform(self, name: str, arguments: list[int]) -> None:
        if name == "connect":
            return self._connect(*arguments[:2])
        if name in ("fchmod", "fchown"):
            arguments.insert(1, 0)
        elif name in ("chmod", "chown", "lchown"):
            arguments.insert(0, _AT_FDCWD)
        folder, path, value = arguments[:3]
        flags = {"fchmodat2": arguments[3], "utimensat": arguments[3], "fchownat": arguments[4]}.get(name, 0)
        target = self._own_file(folder, path, follow=name != "lchown" and not flags & _AT_SYMLINK_NOFOLLOW)
        if "chmod" in name:
            os.chmod(target, value & 0o1777)
        elif name == "utimensat":
            _call("utimensat", _AT_FDCWD, target.encode(), self._read(value, 32).ljust(32) if value else None, 0)
        return None  # One user owns every file here, so a change of owner succeeds and changes nothing.

    def _connect(self, descriptor: int, address: int) -> None:
        proxy = struct.pack("H", socket.AF_INET) + struct.pack("!H4B", self._rules["proxy"], 127, 0, 0, 1)
        if self._read(address, 8) != proxy:
            raise OSError(errno.ENETUNREACH, "only the proxy can be reached")
        with open(f"{self._proc}/status", "rb") as status:
            process = self._hold(_call("syscall", _PIDFD_OPEN, int(status.read().split(b"\nTgid:")[1].split()[0]), 0))
        _call("connect", self._hold(_call("syscall", _PIDFD_GETFD, process, descriptor, 0)), proxy + bytes(8), 16)

    def _own_file(self, folder: int, address: int, *, follow: bool) -> str:
        path = os.fsdecode(self._read(address, 4096).partition(b"\0")[0]) if address else ""
        start = "cwd" if ctypes.c_int(folder).value == _AT_FDCWD else f"fd/{ctypes.c_int(folder).value}"
        if path.startswith("/proc/self/"):
            path = self._proc + path.removeprefix("/proc/self")
        whole = os.path.join(self._proc, start, path) if path else f"{self._proc}/{start}"
        pinned = f"/proc/self/fd/{self._hold(os.open(whole, os.O_PATH | (0 if follow or not path else os.O_NOFOLLOW)))}"
        if not f"{os.readlink(pinned)}/".startswith(tuple(f"{root}/" for root in self._rules["writable"])):
            raise OSError(errno.EPERM, "outside the workspace")
        return pinned

    def _read(self, address: int, size: int) -> bytes:
        return os.pread(self._hold(os.open(f"{self._proc}/mem", os.O_RDONLY)), size, address)

    def _hold(self, descriptor: int) -> int:
        self.held.append(descriptor)
        fcntl.ioctl(self._listener, _STILL_WAITING, struct.pack("Q", self._ticket))  # Or its id may have been reused.
        return descriptor


def _answer_calls(listener: int, rules: dict[str, Any]) -> None:
    while True:
        notice = ctypes.create_string_buffer(80)
        if _libc.ioctl(listener, ctypes.c_ulong(_RECEIVE), notice) < 0:
            continue
        ticket, thread, _, number, _, _, *arguments = struct.unpack("QIIiIQ6q", notice.raw)
        caller, failure = _Caller(listener, ticket, thread, rules), 0
        try:
            caller.perform(rules["calls"][number], arguments)
        except Exception as error:
            failure = getattr(error, "errno", None) or errno.EINVAL
        for descriptor in caller.held:
            os.close(descriptor)
        _libc.ioctl(listener, ctypes.c_ulong(_ANSWER), struct.pack("QqiI", ticket, 0, -failure, 0))


def _kill(child: int) -> None:
    """When the host dies the guest also ends by itself, and may be gone by now. Its processes must still be ended."""
    try:  # noqa: SIM105
        os.kill(child, signal.SIGKILL)
    except ProcessLookupError:
        pass


def _end_descendants() -> None:
    """Orphans become this process's children, so killing children until none is left gets them all."""
    while True:
        for name in filter(str.isdigit, os.listdir("/proc")):
            try:
                with open(f"/proc/{name}/stat", "rb") as stat:
                    if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                        os.kill(int(name), signal.SIGKILL)
            except (OSError, IndexError):
                continue
        try:
            os.wait()
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return


def main(rules: dict[str, Any] | None, program: list[str]) -> None:
    linux = sys.platform == "linux"
    if rules is not None:
        _call("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))  # Root keeps its uid and loses its powers.
    if linux:
        _call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    here, there = socket.socketpair()
    child = os.fork()
    if child == 0:
        if rules is not None:
            there.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", _confine(rules)))])
        os.execv(program[0], program)
    there.close()
    signal.signal(signal.SIGTERM, lambda *_: _kill(child))
    if linux:
        _call("prctl", _PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)
    for _, _, sent in here.recvmsg(1, 64)[1]:
        assert rules is not None
        _thread.start_new_thread(_answer_calls, (struct.unpack("i", sent)[0], rules))
    while os.wait()[0] != child:
        pass
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if linux:
        _end_descendants()
    os._exit(0)


if __name__ == "__main__":
    main(marshal.loads(bytes.fromhex(sys.argv[1])), sys.argv[2:])
