"""Copies inputs into a workspace, and removes workspaces. Neither follows a link."""

import hashlib
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from remit.core.canonical import clean_text, digest
from remit.core.errors import UsageError
from remit.core.events import Input

MAX_INPUT_BYTES = 2 * 2**30
MAX_INPUT_FILES = 100_000


def copy_inputs(paths: Sequence[str | os.PathLike[str]], folder: Path, *, skip: Path) -> list[Input]:
    """Copy each path into a folder that no sandbox has had. `skip` is Remit's home, which is never copied."""
    sources: dict[str, Path] = {}
    for given in paths:
        name = Path(os.path.abspath(given)).name
        if not os.path.exists(given):
            raise UsageError(f"There is no file or folder at {given}. Check the path.")
        if not name or sources.setdefault(name, Path(given).resolve()) != Path(given).resolve():
            raise UsageError(f"Two inputs are named {name!r}. Rename one, or pass the folders that hold them.")
    try:
        listings = {name: list(_limited(source, _walk(source, skip.resolve()))) for name, source in sources.items()}
        return [_copy(sources[name], entries, folder / name) for name, entries in listings.items()]
    except OSError as error:
        raise UsageError(f"Cannot copy {error.filename}: {error.strerror}. Fix that, or leave it out.") from None


def _walk(path: Path, skip: Path) -> Iterator[tuple[Path, os.stat_result]]:
    status = path.lstat()
    if stat.S_ISREG(status.st_mode):
        yield path, status
    elif stat.S_ISDIR(status.st_mode) and path != skip:
        yield path, status
        for child in sorted(path.iterdir()):
            yield from _walk(child, skip)


def _limited(source: Path, entries: Iterator[tuple[Path, os.stat_result]]) -> Iterator[tuple[Path, os.stat_result]]:
    size = count = 0
    for count, (path, status) in enumerate(entries, 1):
        size += status.st_size
        if size > MAX_INPUT_BYTES or count > MAX_INPUT_FILES:
            raise UsageError(f"{source} holds more than 2 GiB or {MAX_INPUT_FILES:,} files. Pass a part of it.")
        yield path, status
    if not count:
        raise UsageError(f"{source} is not an ordinary file or folder, or is Remit's home. Leave it out.")


def _copy(source: Path, entries: list[tuple[Path, os.stat_result]], target: Path) -> Input:
    hashes, size = {}, 0
    for path, status in entries:
        copy = target / path.relative_to(source)
        if stat.S_ISDIR(status.st_mode):
            copy.mkdir()
            continue
        with open(os.open(path, os.O_RDONLY | getattr(os, "O_NOFOLLOW", 0)), "rb") as old, copy.open("w+b") as new:
            shutil.copyfileobj(old, new)
            size += new.tell()
            new.seek(0)
            hashes[clean_text(path.relative_to(source).as_posix())] = hashlib.file_digest(new, "sha256").hexdigest()
        copy.chmod(0o755 if status.st_mode & 0o100 else 0o644)
    whole = f"sha256:{hashes['.']}" if "." in hashes else digest(hashes)
    return Input(name=clean_text(target.name), source=clean_text(str(source)), digest=whole, size=size)


def remove_tree(path: Path) -> None:
    """Remove a file or folder, even if a command took away the permissions to."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    path.chmod(0o700)
    for parent, folders, _ in os.walk(path):
        for folder in (Path(parent, name) for name in folders):
            if not folder.is_symlink():
                folder.chmod(0o700)
    shutil.rmtree(path)
