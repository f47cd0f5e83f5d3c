"""File contents by digest, shared by a tenant's snapshots and cached set-ups."""

import io
import json
import os
import tempfile
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import IO

from remit.core.errors import StorageError
from remit.sandbox.files import FORMAT_VERSION, parse_record, remove_tree
from remit.sandbox.trees import FOLDER, Entry, Tree, copy_hashing

_SYNCED_ONE_BY_ONE = 200


class Objects:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self._prefix = f"{folder}/"
        self._new: dict[str, str] = {}

    @cached_property
    def _stored(self) -> set[str]:
        return set(os.listdir(self.folder))

    def has(self, digest: str) -> bool:
        return digest in self._new or digest in self._stored

    def put(self, file: IO[bytes]) -> str:
        """The object takes its name only in `flush`, once it is on disk."""
        descriptor, temporary = tempfile.mkstemp(dir=self.folder, prefix=".part-")
        with os.fdopen(descriptor, "wb") as copy:
            digest = copy_hashing(file, copy)
        if self.has(digest):
            os.unlink(temporary)
        else:
            self._new[digest] = temporary
        return digest

    def put_tree(self, tree: Mapping[str, Entry | None]) -> str:
        listing = json.dumps({"version": FORMAT_VERSION, "entries": tree}, sort_keys=True, separators=(",", ":"))
        return self.put(io.BytesIO(listing.encode()))

    def flush(self) -> None:
        if len(self._new) > _SYNCED_ONE_BY_ONE:
            os.sync()
        else:
            _sync(*self._new.values())
        for digest, temporary in self._new.items():
            os.replace(temporary, self._prefix + digest)
        self._stored.update(self._new)
        self._new.clear()
        _sync(self._prefix)

    def read(self, digest: str) -> bytes:
        self._copy(digest, whole := io.BytesIO())
        return whole.getvalue()

    def read_tree(self, digest: str) -> dict[str, Entry | None]:
        return {path: entry and tuple(entry) for path, entry in parse_record(self.read(digest))["entries"].items()}

    def write_out(self, tree: Mapping[str, Entry | None], folder: Path) -> None:
        """Put these entries in a folder that no sandbox is using. None removes one."""
        for path, entry in sorted(tree.items()):
            target = folder / path
            if any((folder / parent).is_symlink() for parent in Path(path).parents):
                continue
            if os.path.lexists(target):
                remove_tree(target)
            if entry is not None:
                target.parent.mkdir(parents=True, exist_ok=True)
                self._write_entry(entry, target)

    def keep_only(self, wanted: Iterable[str]) -> None:
        for name in set(os.listdir(self.folder)).difference(wanted):
            os.unlink(self._prefix + name)

    def _write_entry(self, entry: Entry, target: Path) -> None:
        if entry == FOLDER:
            target.mkdir()
        elif entry[0] == "link":
            target.symlink_to(entry[1])
        else:
            with target.open("xb") as file:
                self._copy(entry[1], file)
            target.chmod(0o755 if entry[0] == "exec" else 0o644)

    def _copy(self, digest: str, target: IO[bytes]) -> None:
        try:
            with open(self._prefix + digest, "rb") as file:
                if copy_hashing(file, target) == digest:
                    return
        except FileNotFoundError:
            pass
        raise StorageError(f"{self._prefix}{digest} is missing or altered. Restore it from a backup.")


def difference(before: Tree, after: Tree) -> dict[str, Entry | None]:
    return {path: after.get(path) for path in before.keys() | after.keys() if before.get(path) != after.get(path)}


def _sync(*paths: str) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
