"""A run's inputs: copied to an inbox before it is recorded, and moved to its workspace by its driver."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from remit.core.errors import ConflictError
from remit.core.events import Input, RunStarted
from remit.runtime.home import Home, StrPath
from remit.runtime.sandboxes.cleanup import claim
from remit.runtime.sandboxes.registry import workspace_for
from remit.sandbox.baseline import Baseline
from remit.sandbox.changes import changed_paths
from remit.sandbox.files import remove_tree
from remit.sandbox.locks import FolderLock
from remit.sandbox.sources import copy_inputs, name_inputs
from remit.sandbox.workspace import Workspace


@contextmanager
def staged_inputs(
    home: Home, run: str, paths: Sequence[StrPath], workspace: Workspace, *, as_project: bool
) -> Iterator[list[Input]]:
    """The block records the run. Only a project, as an agent's input is, has changes that can be applied."""
    if not paths:
        yield []
        return
    sources = name_inputs(paths)
    if lost := [path for path in changed_paths(workspace, workspace.baseline()) if path.partition("/")[0] in sources]:
        step = "Apply or discard them first (`remit sandbox diff`), or leave that input out."
        raise ConflictError(f"Copying the inputs again would overwrite changes, such as to {lost[0]!r}. {step}")
    inbox = home.path / "inbox" / run
    inbox.mkdir(parents=True)
    with FolderLock(inbox):
        try:
            (inbox / "files").mkdir()
            inputs, baseline = copy_inputs(sources, inbox / "files", private=home.private_paths, as_project=as_project)
            (baseline if as_project else Baseline()).save(inbox / "baseline.json")
            yield inputs
        except BaseException:
            if not home.journal.runs(1, id=run):
                remove_tree(inbox)
            raise


def deliver_inputs(home: Home, run: str, started: RunStarted) -> None:
    """Only the run's driver does this, and again after a crash."""
    inbox = home.path / "inbox" / run
    if not started.inputs or not (inbox / "files").exists():
        return
    workspace = workspace_for(home, started.tenant, started.thread, started.effective)
    with workspace.hold():
        claim(workspace, run)
        baseline = workspace.baseline()
        baseline.replace(Baseline.load(inbox / "baseline.json"))
        baseline.save(workspace.baseline_file)
        for entry in (inbox / "files").iterdir():
            remove_tree(workspace.files / entry.name)
            entry.rename(workspace.files / entry.name)
    remove_tree(inbox)
