"""Starting a document review from a folder, and reading and correcting any review's packet."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from remit.api.runnable import setup_of
from remit.app.titles import is_review
from remit.core.canonical import parse_object
from remit.core.errors import ConflictError, NotFoundError, RemitError, UsageError, needs_extra
from remit.core.messages import Model
from remit.core.state import RunState
from remit.home.home import Home
from remit.journal.journal import Journal
from remit.profiles.profile import amended, read_text_file
from remit.review.corrections import checked
from remit.review.crosschecks import Expected, currency_named
from remit.review.documents import Document
from remit.review.kinds import load_kinds
from remit.review.limits import MAX_FILES
from remit.review.packet import FILES
from remit.review.workflow import budget_for, review_documents
from remit.runtime.program import Setup
from remit.runtime.start import Order


class FolderReview(NamedTuple):
    order: Order
    files: int  # The most that it may have to read.
    replaces: RunState | None  # The review whose packet is in the folder.


def require_documents_extra() -> None:
    with needs_extra("documents", "Reviewing documents"):
        for module in ("babel", "jinja2", "pycountry", "pypdfium2"):
            import_module(module)


def review_setup(files: int, model: str | Model | None, sandbox: str) -> Setup:
    setup = setup_of(review_documents.using(model=model, sandbox=sandbox))
    return replace(setup, amended=amended(setup.profile, budget=budget_for(files)))


def order_review(
    home: Home,
    paths: list[Path],
    out: Path,
    year: int | None,
    expect: list[str] | None,
    types: Path | None,
    add: bool,
    currency: str | None,
) -> FolderReview:
    _check_writable(out := out.absolute())
    if not (files := most_files(paths)) and all(path.is_dir() for path in paths):
        raise UsageError(f"There are no files in {paths[0]}. Check the path.")
    earlier = _earlier_review(home, out)
    if add and earlier is None:
        raise UsageError(f"{out} holds no packet of this home's to add to. Leave out --add, and pass every document.")
    kept = earlier.started.input if add and earlier else {}
    arguments = _settings(year, expect, types, kept)
    arguments["currency"] = currency_named(currency) if currency else kept.get("currency")
    arguments |= {"out": str(out), "earlier": earlier and packet_digest(earlier), "add": add, "skip": _own(paths, out)}
    return FolderReview(Order(arguments, inputs=paths), files, earlier)


def latest_packet(journal: Journal, state: RunState) -> Any:
    digest = packet_digest(state)
    return None if digest is None else json.loads(journal.blobs.get(state.started.tenant, digest))


def correction(journal: Journal, state: RunState, request: dict[str, str]) -> tuple[str, dict[str, Any]]:
    """A correction is an edit of the pending sign-off. Returns that wait, and the edit."""
    if not is_review(state.started):
        raise NotFoundError(f"{state.id} is not a review. `remit runs` lists the runs.")
    wait = next((wait.opened for wait in state.open_waits.values() if wait.opened.kind == "sign_off"), None)
    if wait is None:
        step = f"remit resume {state.id}" if state.ended is None else "remit review, with the same --out"
        raise ConflictError(f"{state.id} is {state.status}, and does not wait for sign-off. First run: {step}")
    subject = state.calls[wait.call].arguments
    if subject["folder"] is not None:
        _check_writable(Path(subject["folder"]))
    documents = [Document(**each) for each in latest_packet(journal, state)["documents"]]
    checked(request, documents, load_kinds(state.started.input.get("types")), "")
    return wait.wait, subject | {"correction": request}


def _settings(year: int | None, expect: list[str] | None, types: Path | None, kept: dict[str, Any]) -> dict[str, Any]:
    """Checked now, so that a slip costs no reading."""

    added = parse_object(read_text_file(types, "types file"), str(types)) if types else kept.get("types")
    kinds, expected = load_kinds(added), expect or kept.get("expect", [])
    for text in expected:
        Expected.parse(text, kinds)
    if lost := set(load_kinds(kept.get("types"))) - set(kinds):
        raise UsageError(f"The packet uses the type {min(lost)}. Keep it in {types}, or leave out --add.")
    return {"year": year or kept.get("year"), "expect": expected, "types": added}


def _check_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UsageError(f"Cannot write the packet to {folder}: {nearest} is not a writable folder. Change --out.")


def _earlier_review(home: Home, out: Path) -> RunState | None:
    """The file only names the run. What is reused comes from the journal, so editing the file changes nothing."""
    with suppress(OSError, ValueError, LookupError, TypeError, RemitError):
        state = home.journal.state(str(json.loads((out / "packet.json").read_bytes())["run"]))
        if is_review(state.started) and state.started.input.get("out") == str(out):
            return state if packet_digest(state) else None
    return None


def packet_digest(state: RunState) -> str | None:
    return next((artifact.blob for artifact in reversed(state.artifacts) if artifact.name == "packet.json"), None)


def _own(paths: list[Path], out: Path) -> list[str]:
    """The packet's own files, as the review would see them if DIR lies among the documents."""

    holders = [path for path in paths if out.resolve().is_relative_to(path.resolve())]
    folders = [Path(os.path.abspath(path)).name / out.resolve().relative_to(path.resolve()) for path in holders]
    return [str(folder / name) for folder in folders for name in FILES]


def most_files(paths: list[Path]) -> int:
    """Zips are opened only in the sandbox, so one counts as the most that it may hold."""

    count = 0
    for path in paths:
        for file in (file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]:
            with suppress(OSError):
                if file.is_file():
                    with file.open("rb") as opened:
                        count += MAX_FILES if opened.read(2) == b"PK" else 1
            if count >= MAX_FILES:
                return MAX_FILES
    return count
