"""The file tools. They run inside the sandbox, and not on the host, so that no link or race can lead them outside."""

import codecs
import os
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

MAX_FILE_BYTES = 256 * 2**20
MAX_MATCHES = 500


def download(path: str) -> bytes:
    return _bytes_of(path)


def upload(path: str, data: bytes) -> None:
    _put(path, data)


def set_mode(path: str, mode: int) -> None:
    Path(path).chmod(mode)


def digest_of(root: str, paths: list[str]) -> str:
    """Of every file at or under these paths."""
    places = [Path(root, path) for path in paths]
    found = [each for place in places for each in (place, *place.rglob("*")) if each.is_symlink() or each.is_file()]
    return digest_of_texts(
        {os.path.relpath(p, root): "" if p.is_symlink() else p.read_bytes().decode(errors="replace") for p in found}
    )


def digest_of_texts(files: dict[str, str]) -> str:
    import hashlib

    return hashlib.sha256(ascii(sorted(files.items())).encode()).hexdigest()


def replace_all(root: str, paths: list[str], files: dict[str, str]) -> None:
    import shutil

    for place in (Path(root, path) for path in paths):
        shutil.rmtree(place) if place.is_dir() and not place.is_symlink() else place.unlink(missing_ok=True)
    for path, text in files.items():
        _put(os.path.join(root, path), text.encode())


def read(path: str, offset: int = 1, limit: int = 2000) -> str:
    lines = _text_of(path)[0].splitlines(keepends=True)
    left = len(lines) - (offset - 1 + limit)
    more = f"[{left} more lines; read on from offset {offset + limit}]" if left > 0 else ""
    return "".join(lines[offset - 1 : offset - 1 + limit]) + more


def write(path: str, content: str) -> str:
    _put(path, content.encode())
    return f"Wrote {path}."


def edit(path: str, old: str, new: str, all: bool = False) -> str:
    text, encoding = _text_of(path)
    if "\r\n" in text and "\r" not in old:
        old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
    if text.count(old) != 1 and not (all and old in text):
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


OPERATIONS: dict[str, Any] = {
    f.__name__: f for f in (download, upload, set_mode, digest_of, replace_all, read, write, edit, glob, grep)
}
