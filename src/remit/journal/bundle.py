"""A bundle is a zip of a run's events, profile, blobs and seal. Reading one trusts nothing about its size."""

import hashlib
import io
import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from remit.core.canonical import canonical
from remit.core.errors import ConflictError, UsageError
from remit.core.events import RunStarted
from remit.journal import chain
from remit.journal.chain import Link
from remit.journal.files import atomic_file
from remit.journal.journal import Journal

MAX_MEMBERS = 50_000
MAX_TOTAL_BYTES = 2 * 2**30
MAX_EVENT_BYTES = 64 * 2**20
MAX_MEMBER_BYTES = {"events.jsonl": 512 * 2**20, "profile.json": 16 * 2**20, "seal.json": 2**20}
_MAX_DIRECTORY_BYTES = 8 * 2**20
_BLOB = re.compile(r"blobs/[0-9a-f]{64}")
_LINE = re.compile(rb'\{"header":(\{[^{}]{1,600}\}),"salt":(?:null|"([0-9a-f]{32})"),"body":(.*)\}\n?', re.DOTALL)


def export_bundle(journal: Journal, run: str, path: Path) -> int:
    """Write the run as far as its latest seal, and return the number of events."""
    row, seal = journal.runs.find(run), journal.seals.latest(run)
    if seal is None:
        raise ConflictError(f"{run} has not yet waited or ended, so it has no seal. Resume or cancel it first.")
    links = journal.links(run)[: seal.seq]
    events = [chain.decode(link).event for link in links if link.body is not None]
    try:
        with atomic_file(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as bundle:
            bundle.writestr("seal.json", seal.envelope)
            bundle.writestr("events.jsonl", b"".join(_lines(run, links)))
            if events and isinstance(events[0], RunStarted):
                bundle.writestr("profile.json", canonical(events[0].profile))
            for digest in sorted({digest for event in events for digest in event.blobs()}):
                bundle.writestr(_blob_name(digest), journal.blobs.get(row.tenant, digest))
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None
    return len(links)


def _lines(run: str, links: list[Link]) -> Iterator[bytes]:
    previous = chain.GENESIS
    for link in links:
        header = chain.header(run, link.seq, link.version, link.type, link.at, link.commitment, previous)
        salt = b"null" if link.salt is None else b'"%b"' % link.salt.hex().encode()
        yield b'{"header":%b,"salt":%b,"body":%b}\n' % (header, salt, link.body or b"null")
        previous = link.hash


def _blob_name(digest: str) -> str:
    return f"blobs/{digest.removeprefix('sha256:')}"


class _BoundedFile(io.FileIO):
    """`zipfile` reads the whole directory in one call, at whatever size the file claims for it."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > _MAX_DIRECTORY_BYTES:
            raise ValueError("its list of files is too long")
        return super().read(size)


class Bundle:
    """Every method raises ValueError for a bundle that is damaged. Nothing is ever unpacked to disk."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        members = [member for member in archive.infolist() if member.filename != "blobs/"]
        self.names = {member.filename for member in members}
        if len(members) > MAX_MEMBERS or sum(member.file_size for member in members) > MAX_TOTAL_BYTES:
            raise ValueError(f"it holds more than {MAX_MEMBERS:,} files or {MAX_TOTAL_BYTES // 2**30} GiB")
        if len(self.names) != len(members):
            raise ValueError("it holds two files of one name")
        for member in members:
            name = member.filename
            if name not in MAX_MEMBER_BYTES and not _BLOB.fullmatch(name):
                raise ValueError(f"it holds {name[:80]!r}, which no bundle does")
            if member.file_size > MAX_MEMBER_BYTES.get(name, MAX_TOTAL_BYTES):
                raise ValueError(f"its {name} is larger than {MAX_MEMBER_BYTES[name] // 2**20} MiB")
            # Only these two are unpacked in bounded pieces.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or member.flag_bits & 1:
                raise ValueError(f"its {name} is encrypted, or compressed with something other than deflate")

    def seal(self) -> bytes:
        return self._read("seal.json")

    def run(self) -> str:
        """By its first header's own word."""
        with self._open("events.jsonl") as file:
            if named := re.search(rb'"run":"(\w{1,64})"', file.read(700)):
                return named[1].decode()
        raise ValueError("line 1 of events.jsonl is not an event")

    def profile(self) -> bytes:
        return self._read("profile.json")

    def links(self) -> Iterator[Link]:
        """Each link's hash is that of its header as written, so a header that differs in any way breaks the chain."""
        with self._open("events.jsonl") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_EVENT_BYTES), b""), 1):
                try:
                    yield _parse_line(line)
                except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
                    raise ValueError(f"line {number} of events.jsonl is not an event") from None

    def blob_digest(self, digest: str) -> str:
        with self._open(_blob_name(digest)) as file:
            found = hashlib.sha256()
            while piece := file.read(2**20):
                found.update(piece)
        return f"sha256:{found.hexdigest()}"

    def text(self, digest: str) -> str:
        with self._open(_blob_name(digest)) as file:
            return file.read(MAX_EVENT_BYTES).decode()

    def surplus(self, blobs: set[str], *, erased: bool) -> set[str]:
        """Files that the seal does not cover."""
        covered = {"events.jsonl", "seal.json", *map(_blob_name, blobs)}
        return self.names - (covered if erased else covered | {"profile.json"})

    def _read(self, name: str) -> bytes:
        with self._open(name) as file:
            return b"".join(iter(lambda: file.read(2**20), b""))

    @contextmanager
    def _open(self, name: str) -> Iterator[IO[bytes]]:
        if name not in self.names:
            raise ValueError(f"{name} is missing")
        with _zip_errors(), self._archive.open(name) as file:
            yield file


@contextmanager
def open_bundle(path: str | os.PathLike[str]) -> Iterator[Bundle]:
    try:
        file = _BoundedFile(path)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Give a bundle's path, or a run's id.") from None
    with file:
        with _zip_errors():
            archive = zipfile.ZipFile(file)
        yield Bundle(archive)


@contextmanager
def _zip_errors() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, OverflowError) as error:
        raise ValueError(f"it is not a whole zip file ({error})") from None


def _parse_line(line: bytes) -> Link:
    parts = _LINE.fullmatch(line)
    if parts is None:
        raise ValueError
    header, salt, body = parts.groups()
    fields = json.loads(header)
    if not (all(type(fields[name]) is int for name in ("seq", "version", "at")) and fields["type"].isascii()):
        raise ValueError
    return Link(
        fields["seq"],
        fields["version"],
        fields["type"],
        fields["at"],
        bytes.fromhex(fields["commitment"]),
        hashlib.sha256(header).digest(),
        bytes.fromhex(salt.decode()) if salt else None,
        None if body == b"null" else body,
    )
