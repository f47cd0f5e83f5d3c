"""The command server inside a sandbox: one JSON request a line on stdin, one reply a line on stdout.

It runs on its own with nothing but the standard library. The file tools are here, and not on the host, so that
no link or race can lead them outside.
"""

import base64
import codecs
import json
import os
import re
import selectors
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

MAX_OUTPUT_BYTES = 2**20
MAX_FILE_BYTES = 64 * 2**20
MAX_MATCHES = 500


def execute(argv: list[str], timeout: float) -> dict[str, Any]:
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, start_new_session=True) as child:
        try:
            stdout, stderr, timed_out = _collect(child, time.monotonic() + timeout)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
    status = child.returncode if child.returncode >= 0 else 128 - child.returncode
    return {"status": status, "stdout": stdout, "stderr": stderr, "timed_out": timed_out}


def _collect(child: "subprocess.Popen[bytes]", deadline: float) -> tuple[str, str, bool]:
    outputs = bytearray(), bytearray()
    with selectors.DefaultSelector() as selector:
        for stream, kept in zip((child.stdout, child.stderr), outputs, strict=True):
            assert stream is not None
            selector.register(stream, selectors.EVENT_READ, kept)
        while selector.get_map() and time.monotonic() < deadline:
            ready = selector.select(0.1)
            if not ready and child.poll() is not None:  # Only a background process still holds the pipes.
                break
            for key, _ in ready:
                piece = os.read(key.fd, 65536)
                key.data.extend(piece[: MAX_OUTPUT_BYTES + 1 - len(key.data)])
                if not piece:
                    selector.unregister(key.fileobj)
    with suppress(subprocess.TimeoutExpired):
        child.wait(max(0, deadline - time.monotonic()))
    stdout, stderr = (
        kept[:MAX_OUTPUT_BYTES].decode(errors="replace") + "\n[output cut off]" * (len(kept) > MAX_OUTPUT_BYTES)
        for kept in outputs
    )
    return stdout, stderr, child.returncode is None


def download(path: str) -> str:
    return base64.b64encode(_bytes_of(path)).decode()


def upload(path: str, data: str) -> None:
    _put(path, base64.b64decode(data))


def read(path: str, offset: int = 1, limit: int = 2000) -> str:
    lines = _text_of(path)[0].splitlines(keepends=True)
    left = len(lines) - (offset - 1 + limit)
    more = f"[{left} more lines; read on from offset {offset + limit}]" if left > 0 else ""
    return "".join(lines[offset - 1 : offset - 1 + limit]) + more


def write(path: str, content: str) -> str:
    _put(path, content.encode())
    return f"Wrote {path}."


def edit(path: str, old: str, new: str) -> str:
    text, encoding = _text_of(path)
    if "\r\n" in text and "\r" not in old:
        old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
    if text.count(old) != 1:
        raise ValueError(f"the old text must appear exactly once in {path}, and it appears {text.count(old)} times")
    _put(path, text.replace(old, new).encode(encoding))
    return f"Edited {path}."


def glob(pattern: str) -> str:
    return _listing(sorted(str(path) for path in Path().glob(pattern)))


def grep(pattern: str, path: str = ".") -> str:
    wanted = re.compile(pattern)
    Path(path).stat()
    found: list[str] = []
    for file in sorted(Path(path).rglob("*")) if Path(path).is_dir() else [Path(path)]:
        if ".git" not in file.parts and len(found) <= MAX_MATCHES:
            with suppress(OSError, ValueError):
                lines = enumerate(_text_of(str(file))[0].splitlines(), 1)
                found += (f"{file}:{number}:{line[:500]}" for number, line in lines if wanted.search(line))
    return _listing(found)


def _listing(lines: list[str]) -> str:
    more = f"\n[only the first {MAX_MATCHES} matches are shown]" * (len(lines) > MAX_MATCHES)
    return "\n".join(islice(lines, MAX_MATCHES)) + more or "No matches."


def _bytes_of(path: str) -> bytes:
    if Path(path).stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MiB")
    if not Path(path).is_file():
        raise ValueError(f"{path} is not a file")
    return Path(path).read_bytes()


def _text_of(path: str) -> tuple[str, str]:
    data = _bytes_of(path)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16"), "utf-16"
    if b"\0" in data:
        raise ValueError(f"{path} is not a text file")
    for encoding in ("utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8", "cp1252"):
        with suppress(UnicodeDecodeError):
            return data.decode(encoding), encoding
    return data.decode("latin-1"), "latin-1"


def _put(path: str, data: bytes) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data)


OPERATIONS: dict[str, Any] = {f.__name__: f for f in (execute, download, upload, read, write, edit, glob, grep)}
_replying = threading.Lock()


def answer(request: dict[str, Any]) -> None:
    try:
        reply = {"value": OPERATIONS[request["operation"]](**request["arguments"])}
    except OSError as error:
        reply = {"error": f"{error.filename or request['operation']}: {error.strerror}"}
    except Exception as error:
        reply = {"error": str(error)}
    with _replying:
        print(json.dumps({"id": request["id"], **reply}), flush=True)


if __name__ == "__main__":
    print("ready", flush=True)
    for line in sys.stdin:
        threading.Thread(target=answer, args=(json.loads(line),), daemon=True).start()
    os._exit(0)
