"""The hash chain. A header holds no content, only a salted commitment to its body."""

import hashlib
import os
from typing import NamedTuple

from pydantic import ValidationError

from remit.core.errors import StorageError
from remit.core.events import EVENT_TYPES, Event, Record

VERSION = 1
GENESIS = bytes(32)


class Link(NamedTuple):
    """An event as it is stored."""

    seq: int
    version: int
    type: str
    at: int
    commitment: bytes
    hash: bytes
    salt: bytes | None
    body: bytes | None


def header(run: str, seq: int, version: int, type: str, at: int, commitment: bytes, previous: bytes) -> bytes:
    """The hashed bytes. Ids and types are plain ASCII, so this is also the header's RFC 8785 form."""
    return (
        f'{{"at":{at},"commitment":"{commitment.hex()}","previous":"{previous.hex()}",'
        f'"run":"{run}","seq":{seq},"type":"{type}","version":{version}}}'
    ).encode()


def commit_to(salt: bytes, body: bytes) -> bytes:
    return hashlib.sha256(salt + body).digest()


def encode(event: Event) -> bytes:
    return type(event).__pydantic_serializer__.to_json(event, exclude_defaults=True)


def link(run: str, record: Record, body: bytes, previous: bytes) -> Link:
    (seq, at, event), salt = record, os.urandom(16)
    kind, commitment = type(event).type, commit_to(salt, body)
    hashed = hashlib.sha256(header(run, seq, VERSION, kind, at, commitment, previous)).digest()
    return Link(seq, VERSION, kind, at, commitment, hashed, salt, body)


def decode(stored: Link) -> Record:
    if stored.version > VERSION or stored.type not in EVENT_TYPES:
        raise StorageError(f"Event {stored.seq} ({stored.type}) was written by a newer Remit. Upgrade Remit.")
    try:
        return Record(stored.seq, stored.at, EVENT_TYPES[stored.type].model_validate_json(stored.body or b""))
    except ValidationError as error:
        raise StorageError(
            f"Event {stored.seq} ({stored.type}) is damaged, or was written by a newer Remit. "
            "Run `remit verify` on the run."
        ) from error
