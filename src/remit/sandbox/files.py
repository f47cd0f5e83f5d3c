"""Writes Remit's own records about workspaces, and removes folders."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from remit.core.errors import StorageError

FORMAT_VERSION = 1


def write_record(path: Path, fields: dict[str, Any]) -> None:
    write_whole(path, json.dumps({"version": FORMAT_VERSION, **fields}).encode())


def read_record(path: Path) -> dict[str, Any]:
    try:
        return parse_record(path.read_bytes())
    except (OSError, ValueError) as error:
        raise StorageError(f"{path} cannot be read: {error}. Restore it from a backup.") from None


def parse_record(data: bytes) -> dict[str, Any]:
    fields: dict[str, Any] = json.loads(data)
    if fields.pop("version", None) != FORMAT_VERSION:
        raise ValueError("it was written by a later Remit")
    return fields


def write_whole(path: Path, data: bytes, *, sync: bool = True) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".part-")
    with os.fdopen(descriptor, "wb") as file:
        file.write(data)
        if sync:
            file.flush()
            os.fsync(descriptor)
    os.replace(temporary, path)


def remove_tree(path: Path) -> None:
    """Remove a file or folder, even if a command took away the permissions to, or nested it very deeply."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):
        subprocess.run(["chmod", "-R", "u+rwX", path.absolute()], capture_output=True)
        removal = subprocess.run(["rm", "-rf", path.absolute()], capture_output=True, text=True, errors="replace")
        if removal.returncode:
            raise StorageError(f"Cannot remove {path}: {removal.stderr.strip()[:200]}. Remove it by hand.") from None
