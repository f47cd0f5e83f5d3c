"""With a bucket, a thread's workspace lives there, and a machine has a copy only while it works on it."""

from contextlib import suppress

from remit.core.errors import ConflictError
from remit.core.events import WorkspaceSaved
from remit.home.home import Home
from remit.journal.listings import owner_of
from remit.sandbox.files import parse_record
from remit.sandbox.workspace import Workspace
from remit.workspaces.listings import contents, pack, unpack


class WorkspaceSync:
    def __init__(self, home: Home, tenant: str, workspace: Workspace) -> None:
        self._home = home
        self._tenant = tenant
        self._workspace = workspace
        self.name = f"workspace {workspace.files.name}"
        self._marker = workspace.state / "carried"  # The listing that this copy comes from.

    @classmethod
    def of(cls, home: Home, tenant: str, workspace: Workspace) -> "WorkspaceSync | None":
        """A named sandbox stays on its machine."""
        travels = home.journal.blobs.shared and workspace.files.is_relative_to(home.path / "workspaces")
        return cls(home, tenant, workspace) if travels else None

    def fetch(self) -> None:
        """Make this machine's copy the one that the journal last recorded."""
        latest = self._home.journal.listings.find(self._tenant, self.name)
        workspace = self._workspace
        if latest != self._copy_of() and not workspace.in_use:
            with workspace.alone():
                self._marker.write_text("partial")
                if latest is None:
                    workspace.remove()
                else:
                    unpack(self._home, self._tenant, latest, workspace.files, workspace.baseline_file)
                    self._marker.write_text(latest)

    def send(self, *, whole: bool = False) -> WorkspaceSaved | None:
        """It counts once the event is committed, so a driver that has been replaced changes nothing."""
        workspace, owner = self._workspace, owner_of(self._tenant, self.name)
        earlier = None if whole else self._copy_of()
        if not workspace.files.exists():
            return None
        tree = workspace.scan()
        digest = pack(self._home, self._tenant, owner, workspace.files, tree, workspace.baseline_file, earlier)
        if digest == earlier:
            return None
        self._marker.write_text(digest)
        return WorkspaceSaved(name=self.name, listing=digest)

    def saved_files(self) -> dict[str, str]:
        """The blob of each file that the journal last recorded, by its path."""
        latest = self._home.journal.listings.find(self._tenant, self.name)
        entries = parse_record(self._home.journal.blobs.get(self._tenant, latest))["entries"] if latest else {}
        return {path: f"sha256:{digest}" for path, entry in entries.items() for digest in contents([entry])}

    def leave(self) -> None:
        """No copy stays where an erasure would not reach it."""
        if self._workspace.state.exists():
            with suppress(ConflictError), self._workspace.alone():
                self._marker.write_text("partial")
                self._workspace.remove()

    def drop(self) -> None:
        self._home.journal.listings.drop(self._tenant, self.name)

    def _copy_of(self) -> str | None:
        return self._marker.read_text() if self._marker.exists() else None


def remove_workspace(home: Home, tenant: str, workspace: Workspace) -> None:
    if sync := WorkspaceSync.of(home, tenant, workspace):
        sync.drop()
    workspace.remove()
