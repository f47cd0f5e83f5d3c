"""Writes a workspace's changes to the user's folder."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from remit.core.errors import ConflictError, UsageError
from remit.core.ids import new_id
from remit.sandbox.changes import Change
from remit.sandbox.trees import FOLDER, Entry, copy_hashing, open_inside
from remit.sandbox.workspace import Workspace


def apply_changes(workspace: Workspace, changes: list[Change], *, allow_risky: bool) -> None:
    """Nothing is written unless every change can be. Each file is replaced whole, so a repeat finishes the job."""
    if any(change.target is None for change in changes):
        raise UsageError("These files came from git, and have no folder here. Name a checkout with --to.")
    if refused := [f"{change.path!r}: {change.refusal}" for change in changes if change.refusal]:
        raise ConflictError("\n  ".join(["Nothing was applied. Settle these, or name the other paths:", *refused]))
    if not allow_risky and (risky := [f"{change.path!r}: {change.warning}" for change in changes if change.warning]):
        step = "Nothing was applied. Read these, then pass --allow-risky, or name the other paths:"
        raise ConflictError("\n  ".join([step, *risky]))
    baseline = workspace.baseline()
    try:
        for change in sorted(changes, key=lambda change: change.kind != "deleted"):
            assert change.target is not None
            if Path(os.path.realpath(change.target.parent)) != change.target.parent:
                raise ConflictError(f"{change.target.parent} has become a link. Look at it, and apply again.")
            if change._entry is None:
                change.target.unlink(missing_ok=True)
                baseline.tree.pop(change.path, None)
                _prune(workspace, Path(change.path), change.target)
            else:
                _write(workspace, change.path, change._entry, change.target)
                baseline.tree |= {str(parent): FOLDER for parent in Path(change.path).parents[:-1]}
                baseline.tree[change.path] = change._entry
            baseline.prepared.pop(change.path, None)
    except OSError as error:
        raise UsageError(f"Cannot write {error.filename}: {error.strerror}. Fix that, and apply again.") from None
    finally:
        baseline.save(workspace.baseline_file)


def _prune(workspace: Workspace, path: Path, target: Path) -> None:
    """Remove the folders that a deletion emptied, if the workspace no longer has them either."""
    for inside, outside in zip(path.parents[:-1], target.parents, strict=False):
        if not (workspace.files / inside).is_dir():
            with suppress(OSError):
                outside.rmdir()


def _write(workspace: Workspace, path: str, entry: Entry, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(new_id(".remit"))
    try:
        if entry[0] == "link":
            temporary.symlink_to(entry[1])
        else:
            with open_inside(workspace.files, path) as new, temporary.open("xb") as copy:
                if copy_hashing(new, copy) != entry[1]:
                    raise ConflictError(f"{path!r} changed while it was being applied. Review it again.")
                copy.flush()
                os.fsync(copy.fileno())
            plain = target.is_file() and not target.is_symlink()
            mode = stat.S_IMODE((target if plain else temporary).stat().st_mode) & 0o666
            temporary.chmod(mode | (mode & 0o444) >> 2 if entry[0] == "exec" else mode)
        if target.is_dir() and not target.is_symlink():
            for folder, _, _ in os.walk(target, topdown=False):
                os.rmdir(folder)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
