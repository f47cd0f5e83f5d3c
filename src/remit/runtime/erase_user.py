"""Erases all that a tenant holds of one user, and lists what remains."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from remit.core.errors import ConflictError
from remit.core.events import EVENT_TYPES
from remit.core.ids import new_id
from remit.core.text import counted
from remit.core.tool import leaves
from remit.home.home import Home
from remit.home.names import check_name
from remit.journal.chain import decode
from remit.journal.users import names
from remit.runtime.erase import erase_unscrubbed, finish_erasures
from remit.tools.accounts import vault_of
from remit.workspaces.lifecycle import delete
from remit.workspaces.registry import list_boxes
from remit.workspaces.snapshots import delete_snapshot, list_snapshots

_EVERY_RUN = 2**31 - 1


@dataclass(frozen=True)
class Erasure:
    """`remains` says, for each run, table or other spelling that still holds the user's name, why it does."""

    erased: list[str]
    remains: dict[str, str]


def erase_user(home: Home, tenant: str, user: str, by: str) -> Erasure:
    """Safe to repeat, once what stood in the way has ended."""
    journal, alias, remains = home.journal, new_id("erased"), dict[str, str]()
    own = journal.runs.newest(_EVERY_RUN, tenant=check_name(tenant, "tenant"), user=check_name(user, "user"))
    for row in own:  # Newest first, so a retry goes before its first attempt. A child goes with its parent.
        try:
            erase_unscrubbed(home, row.id, by)
        except ConflictError as error:
            remains[row.id] = str(error)
    erased = [row.id for row in own if journal.runs.find(row.id).erased]
    remains = {run: why for run, why in remains.items() if run not in erased} | dict(
        _erase_sandboxes(home, tenant, user)
    )
    journal.users.forget(tenant, user, alias)
    journal.people.forget(tenant, user, alias)
    journal.secrets.delete_all(vault_of(tenant, user))
    finish_erasures(home)
    remains = dict(_mentions(home, tenant, user)) | remains
    for column, rows in journal.users.tables_naming(tenant, user):
        remains[f"table {column}"] = f"The name is in {counted(rows, 'row')}."
    for spelling in journal.users.spellings_left(tenant, user):
        if spelling != user:
            command = shlex.join(["remit", "erase", "--user", spelling, "--tenant", tenant])
            remains[f"user {spelling}"] = f"This spelling was not erased. If it is the same person: {command}"
    return Erasure(erased, remains)


def is_unfinished(home: Home, tenant: str, user: str) -> bool:
    """Whether a run or a sandbox is still the user's own. A mention in someone else's run does not count."""
    has_sandbox = any(box.record.owner == user for box in list_boxes(home, tenant, deleted=True))
    return has_sandbox or bool(home.journal.users.spellings_left(tenant, user))


def _erase_sandboxes(home: Home, tenant: str, user: str) -> Iterator[tuple[str, str]]:
    for box in (each for each in list_boxes(home, tenant, deleted=True) if each.record.owner == user):
        try:
            delete(box, discard=True)
        except ConflictError as error:
            yield box.id, str(error)
            continue
        for snapshot in list_snapshots(home, tenant):
            if snapshot.sandbox == box.id:
                delete_snapshot(home, tenant, snapshot.id)
        box.record.owner = box.record.name = box.record.profile = None
        box.note("erased")


def _mentions(home: Home, tenant: str, user: str) -> Iterator[tuple[str, str]]:
    """A hash covers each event, so one cannot be changed. Only its whole run can be erased."""
    mention = user, list(EVENT_TYPES)
    for row in home.journal.search.candidates({"tenant": tenant}, metadata={}, mentions=[mention], active=(None, None)):
        events = (decode(link).event for link in home.journal.links(row.id) if link.body is not None)
        if types := {
            each.type for each in events if any(names(user, text) for text in leaves(each.model_dump(mode="json")))
        }:
            whose = "It is erased, and" if row.erased else f"It is {row.user}'s run, and"
            yield row.id, f"{whose} the name stands in its {', '.join(sorted(types))}."
