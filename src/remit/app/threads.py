"""A user's conversations: finding, reading, naming and deleting them, and the files that they hold."""

from pathlib import PurePosixPath
from typing import Any

from remit.app.app import App
from remit.app.identity import Identity
from remit.core import events as ev
from remit.core.canonical import clean_text
from remit.core.errors import ConflictError, NotFoundError
from remit.core.event_fields import DELEGATED
from remit.core.ids import iso_time
from remit.core.results import as_text
from remit.core.state import Call, RunState
from remit.gate.attempts import effects_of
from remit.journal.journal import Journal
from remit.journal.repository import Row
from remit.profiles.profile import Profile, fields_of
from remit.runtime.erase import erase_unscrubbed, finish_erasures
from remit.runtime.search import Filters, find_runs
from remit.runtime.summary import current_summary, title_of
from remit.workspaces import downloads

MAX_MATCHING_TURNS = 500


def find(app: App, who: Identity, thread: str) -> Row:
    row = app.journal.threads.labelled(who.tenant, thread)
    if row is None or row.user != who.user or row.deleted_after == row.turns:
        raise NotFoundError(f"There is no conversation {thread}. It may have been deleted. Start a new one.")
    return row


def search(app: App, who: Identity, limit: int, before: str | None, text: str | None) -> list[dict[str, Any]]:
    """Newest first. `text` is looked for in the titles, and in what the turns asked, did and answered."""
    journal, kind = app.journal, app.setup.program.kind
    turns = find_runs(journal, Filters(who.tenant, who.user, text=text, kind=kind), MAX_MATCHING_TURNS) if text else []
    rows = journal.threads.begun_by(who.tenant, who.user, kind, limit, before, text, {row.thread for row in turns})
    return [_about(journal, row) for row in rows]


def read(app: App, who: Identity, thread: str) -> dict[str, Any]:
    row, journal = find(app, who, thread), app.journal
    states = _turns(journal, row)
    turns = [current_summary(journal, each) | {"seq": each.seq, "messages": _messages(each)} for each in states]
    asked = [each for each in states if each.started.parent is None and each.started.retry_of is None]
    pending = journal.followups.pending(who.tenant, thread)
    return _about(journal, row) | {
        "runs": turns,
        "choices": _choices(asked[-1].started) if asked else None,
        "followups": [{"id": each.id, "title": each.title, "due": iso_time(each.due)} for each in pending],
        "on_record": any(_is_on_record(journal, each) for each in states),
    }


def rename(app: App, who: Identity, thread: str, title: str) -> dict[str, Any]:
    """With an empty title, it goes by its first words again."""
    find(app, who, thread)
    title = app.journal.masker(who.tenant, refresh=True).mask(" ".join(clean_text(title).replace("\0", "").split()))
    app.journal.threads.label(who.tenant, thread, title=title or None)
    return _about(app.journal, find(app, who, thread))


def delete(app: App, who: Identity, thread: str) -> dict[str, bool]:
    """Erases its turns and files, unless someone has to answer for them. Then it only leaves the user's list."""
    journal = app.journal
    row = journal.threads.labelled(who.tenant, thread)
    if row is None or row.user != who.user or row.deleted_after != row.turns:  # Deleting it again is no error.
        row = find(app, who, thread)
    if row.active_run is not None:
        raise ConflictError("This conversation has a turn that has not ended. Stop it, and then delete it.")
    states = _turns(journal, row)
    if any(each.started.kind != app.setup.program.kind or each.started.related("step_of") for each in states):
        raise ConflictError("This is other work than a conversation, so only its operator can erase it.")
    journal.followups.cancel(who.tenant, thread)
    kept = any(_is_on_record(journal, each) for each in states)
    if states and not kept:
        for state in reversed(states):
            erase_unscrubbed(app.home, state.id, who.user)
        finish_erasures(app.home)
    journal.threads.label(who.tenant, thread, title=None, deleted_after=row.turns)
    return {"erased": not kept}


def cancel_followup(app: App, who: Identity, thread: str, followup: str) -> None:
    find(app, who, thread)
    app.journal.followups.cancel(who.tenant, thread, followup)


def files(app: App, who: Identity, thread: str) -> list[str]:
    placed = _placed_by_profiles(app, who, thread)
    return [path for path in downloads.list_files(app.home, who.tenant, thread) if path not in placed]


def file(app: App, who: Identity, thread: str, path: str) -> bytes:
    if path in _placed_by_profiles(app, who, thread):
        raise NotFoundError(f"{path} belongs to the agent's profile, and is not one of this conversation's files.")
    return downloads.read_file(app.home, who.tenant, thread, path)


def _placed_by_profiles(app: App, who: Identity, thread: str) -> set[str]:
    """Like its prompt, a profile's own files are not a client's business."""
    profiles = [Profile(each.effective["profile"]) for each in _turns(app.journal, find(app, who, thread))]
    placed = (fields_of(profile).resources.files or () for profile in (app.setup.amended, *profiles))
    return {str(PurePosixPath(each.path)) for listed in placed for each in listed}


def _turns(journal: Journal, row: Row) -> list[RunState]:
    return journal.turns_before(row.tenant, row.id, row.turns + 1)


def _is_on_record(journal: Journal, state: RunState) -> bool:
    """Whether it acted outside, was refused something or asked an approver. No user may erase the evidence of that."""
    judged = any(wait.opened.kind not in ("question", "plan") for wait in state.waits.values())
    if judged or effects_of([state]) or any(call.status == "denied" for call in state.calls.values()):
        return True
    owned = [row.id for row in journal.runs.related_to(state.id, *DELEGATED, "part_of") if not row.erased]
    return any(_is_on_record(journal, each) for each in journal.states(owned))


def _about(journal: Journal, row: Row) -> dict[str, Any]:
    title = row.title or title_of(journal, next(iter(journal.threads.turns_kept(row.tenant, row.id)), None))
    facts = {"id": row.id, "title": title, "created_at": iso_time(row.created_at)}
    return facts | {"turns": row.turns, "active_run": row.active_run}


def _messages(state: RunState) -> list[dict[str, Any]]:
    started = state.started
    found: list[dict[str, Any]] = []
    if started.input is not None:
        role = "user" if started.parent is None else "reminder"
        found.append({"role": role, "text": as_text(started.input), "files": [each.name for each in started.inputs]})
    for turn in state.turns:
        found.append({"role": "assistant", "text": turn.reply.text, "calls": [_call(call) for call in turn.calls]})
    if state.ended and state.ended.unfinished:
        found.append({"role": "assistant", "text": state.ended.unfinished, "calls": []})
    return found


def _call(proposed: Call) -> dict[str, Any]:
    call = proposed.final
    facts = {"id": call.id, "tool": call.tool, "arguments": call.arguments, "status": call.status}
    pictures = [{"name": each.name, "digest": each.blob, "media_type": each.media_type} for each in call.attachments]
    return facts | {"result": call.result, "rule": call.rule, "edited": call is not proposed, "attachments": pictures}


def _choices(started: ev.RunStarted) -> dict[str, Any]:
    """What a turn was sent with, so that the next can be sent with the same."""
    fields = fields_of(Profile(started.effective["profile"]))
    effort = fields.model.reasoning_effort and fields.model.reasoning_effort.replace("ultracode", "max")
    chosen = {"profile": Profile(started.profile).name, "model": started.launch.model, "harness": fields.harness}
    return chosen | {"effort": effort, "plan": fields.extensions.remit.plan}
