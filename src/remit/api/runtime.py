"""`remit.Runtime`: one home, and the runs in it."""

import inspect
import logging
import os
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypedDict, Unpack

from remit.api.run import Approval, Run
from remit.core.notices import Notice
from remit.core.threads import run_blocking
from remit.core.times import When
from remit.home.home import Home, StrPath, default_home
from remit.home.names import DEFAULT_TENANT
from remit.runtime import runs
from remit.runtime.decisions import person
from remit.runtime.erase import erase
from remit.runtime.erase_user import Erasure, erase_user
from remit.runtime.search import Filters, find_calls, find_runs
from remit.runtime.summary import APPROVAL_KINDS, pending_waits, summary_of


class SearchFilters(TypedDict, total=False):
    tenant: str | None
    user: str | None
    status: str | None
    since: When | None
    until: When | None
    tool: str | None
    destination: str | None
    text: str | None
    metadata: Mapping[str, Any] | None


class Runtime:
    """Where runs are kept. Without one, an agent uses `REMIT_HOME` or the user's data folder.

    `notify` is called with a `Notice` when a run or a decision that uses this runtime asks, decides or ends.
    """

    def __init__(
        self,
        home: StrPath | None = None,
        *,
        database: str | None = None,
        keys: StrPath | None = None,
        notify: Callable[[Notice], object] | None = None,
    ) -> None:
        self._home = Home(home, database, keys)
        self._home.journal.listener = notify and partial(_tell, notify)

    def get(self, run_id: str, *, tenant: str | None = None) -> Run:
        """With `tenant`, another tenant's run is not found."""
        summary = summary_of(self._home.journal, run_id, tenant)
        return Run(self._home.journal, summary, summary["output"])

    def runs(self, *, limit: int = 50, before: str | None = None, **filters: Unpack[SearchFilters]) -> list[Run]:
        """The runs that pass every filter, newest first. `before` is the id of the last run of the page before."""
        return [self.get(row.id) for row in find_runs(self._home.journal, Filters(**filters), limit, before)]

    def calls(
        self, *, limit: int = 50, before: str | None = None, **filters: Unpack[SearchFilters]
    ) -> list[dict[str, Any]]:
        """The calls of every run and child, with who decided each. `before` is the last call's `cursor`.

        A call's `made_by` is the run that made it. Its `run` is the root run, which differs for a child's call.
        """
        return find_calls(self._home.journal, Filters(**filters), limit, before)

    def approvals(self, *, tenant: str | None = None) -> list[Approval]:
        """The pending approvals and sign-offs of every run, oldest first."""
        journal = self._home.journal
        waits = pending_waits(journal, tenant)
        return [Approval(**wait, _journal=journal) for wait in waits if wait["kind"] in APPROVAL_KINDS]

    def cancel(self, run_id: str, *, by: str | None = None) -> Run:
        run_blocking(runs.cancel(self._home, run_id, person(by)))
        return self.get(run_id)

    def export(self, run_id: str, path: StrPath) -> None:
        """Write the run's bundle, as far as its latest seal."""
        from remit.journal.bundle import export_bundle

        export_bundle(self._home.journal, run_id, Path(path))

    def erase(self, run_id: str, *, by: str | None = None) -> Run:
        """Remove the content of a run that has ended, with its children and its thread's workspace, for good."""
        erase(self._home, run_id, person(by))
        return self.get(run_id)

    def erase_user(self, user: str, *, tenant: str = DEFAULT_TENANT, by: str | None = None) -> Erasure:
        """Erase a user's runs, files and name. The result has the runs that were `erased`, and what `remains`."""
        return erase_user(self._home, tenant, user, person(by))


def _tell(notify: Callable[[Notice], object], notice: Notice) -> None:
    """The event is on the disk by now, so an error here must not look like the run's."""
    try:
        if inspect.iscoroutine(told := notify(notice)):
            run_blocking(told)
    except Exception:
        logging.getLogger("remit").exception("The notify callback failed on %s of %s", notice.type, notice.run)


def default_runtime() -> Runtime:
    return _runtime_at(default_home(), os.environ.get("REMIT_DATABASE_URL"), os.getpid())


@lru_cache(maxsize=8)  # a test suite with a home for each test must not keep them all open
def _runtime_at(home: Path, database: str | None, process: int) -> Runtime:
    """Keyed by process too, because a forked worker must not share its parent's connections."""
    return Runtime(home, database=database)


def home_of(runtime: Runtime | None) -> Home:
    return (runtime or default_runtime())._home
