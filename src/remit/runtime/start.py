"""Records a new run. It is durable, with its inputs in place, before anyone is told its id."""

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any

from remit.core.canonical import canonical, digest_bytes
from remit.core.errors import UsageError
from remit.core.event_fields import (
    Account,
    Attachment,
    EarlierEffect,
    EarlierMessage,
    JobCall,
    Relation,
    RepositoryNote,
    parent_in,
)
from remit.core.events import RunStarted
from remit.core.ids import new_id
from remit.core.results import jsonable
from remit.core.state import RunState
from remit.core.threads import context_in_thread, in_thread
from remit.home.home import StrPath
from remit.home.names import DEFAULT_TENANT, check_name, local_user
from remit.journal.append import check_thread_is_free
from remit.journal.log import RunLog
from remit.runtime.attachments import File, among_inputs, stored
from remit.runtime.notes import new_notes
from remit.runtime.program import RunConfig
from remit.runtime.retries import remembered_effects
from remit.workspaces.inputs import staged_inputs
from remit.workspaces.registry import workspace_for

MAX_PROMPT_CHARS = 4 * 2**20


@dataclass(frozen=True)
class Order:
    """Who wants what."""

    input: Any
    user: str | None = None
    tenant: str | None = None
    thread: str | None = None
    inputs: Sequence[StrPath] = ()
    relation: Relation | None = None
    retry_of: str | None = None
    attributes: Mapping[str, Any] | None = None
    account: Account | None = None
    idempotency_key: str | None = None
    fingerprint: str | None = None
    labels_from: Sequence[str] = ()  # Unrelated runs whose trust labels this one takes on.
    words: str | None = None  # The part of the input that a person wrote.
    untrusted: bool = False  # The rest of the input came from a stranger.
    confidential: bool = False
    job: JobCall | None = None
    earlier_effects: Sequence[EarlierEffect] = ()
    # Only as the thread's first turn, so that the thread's name keeps the order from repeating.
    first_turn: bool = False
    id: str | None = None  # The run's, where the caller has to know it beforehand.
    start_key: str | None = None
    attachments: Sequence[File] = ()
    history: Sequence[EarlierMessage] = ()
    handoff: bool = False
    simulated: bool = False
    sampling: Mapping[str, Any] = field(default_factory=dict)
    metadata: Mapping[str, str] = field(default_factory=dict)


async def start_run(config: RunConfig, order: Order, *, queued: bool = False) -> RunLog:
    home, journal, profile, program = config.home, config.home.journal, config.setup.profile, config.setup.program
    # Only None takes the default: an empty name is more likely a caller's bug than a wish to share.
    tenant = check_name(DEFAULT_TENANT if order.tenant is None else order.tenant, "tenant")
    user = check_name(local_user() if order.user is None else order.user, "user")
    thread = check_name(new_id("thr") if order.thread is None else order.thread, "thread")
    if program.traits.input == "prompt" and order.retry_of is None:
        _check_prompt(order.input, may_be_empty=bool(order.attachments))
    if config.harness is not None and (order.attachments or order.history or order.sampling or order.handoff):
        step = "Pass files in inputs=, or use Remit's own loop."
        raise UsageError(f"A harness takes no pictures, history, sampling settings or handoff with its prompt. {step}")
    turn = 1
    if order.thread is not None and not order.first_turn and (known := journal.threads.find(tenant, thread)):
        check_thread_is_free(thread, user, known.user, known.active_run)
        turn = known.turns + 1
    earlier = journal.turns_before(tenant, thread, turn)
    ancestors = [journal.state(run) for run in _ancestors_of(order)]
    ancestor = ancestors[-1] if ancestors else None
    earlier += [*ancestors, *map(journal.state, order.labels_from)]
    confidential = order.confidential or any(state.confidential for state in earlier)
    account = order.account or (ancestor.started.account if ancestor else None)
    is_subagent = order.relation is not None and order.relation.type == "subagent_of"
    effective = config.effective()
    _check_subscription(effective, earlier)
    if home.journal.masker(tenant, refresh=True).finds((written := canonical(effective)).decode()):
        raise UsageError("The profile or a tool's definition holds a secret, and would be recorded. Take it out.")
    run, workspace = order.id or new_id("run"), workspace_for(home, tenant, thread, effective)
    as_project = program.traits.input == "prompt"
    async with AsyncExitStack() as stack:
        staging = staged_inputs(home, tenant, run, order.inputs, workspace, as_project=as_project)
        inputs, inbox = await stack.enter_async_context(context_in_thread(staging)) if order.inputs else ([], None)
        await config.prepare(tenant)
        shown: tuple[Attachment, ...] = ()
        if order.attachments or (order.inputs and as_project and config.harness is None):
            files = [*order.attachments, *await in_thread(among_inputs, order.inputs)]
            shown = await stack.enter_async_context(context_in_thread(stored(journal, tenant, run, files)))
        notes: tuple[RepositoryNote, ...] = ()
        top = workspace.files if "sandbox_id" in effective else None
        if as_project and order.retry_of is None and (top or order.inputs):
            seen = journal.turns_before(tenant, thread, turn)
            notes = await in_thread(new_notes, config.authority, top, order.inputs, seen)
        remembered, kept = remembered_effects(journal, tenant, thread, turn)
        started = RunStarted(
            tenant=tenant,
            user=user,
            thread=thread,
            turn=turn,
            relation=order.relation,
            retry_of=order.retry_of,
            root=ancestor.root if ancestor else None,
            attributes=ancestor.started.attributes if ancestor else jsonable(order.attributes or {}),
            kind=program.kind,
            traits=program.traits,
            queued=queued,
            account=account,
            idempotency_key=order.idempotency_key,
            fingerprint=order.fingerprint,
            input=jsonable(order.input),
            words=order.words,
            attachments=shown,
            history=tuple(order.history),
            notes=notes,
            handoff=order.handoff,
            start_key=order.start_key,
            sampling=dict(order.sampling),
            metadata=dict(order.metadata),
            job=order.job,
            inputs=tuple(inputs),
            inbox=inbox,
            profile=profile.to_dict(),
            profile_digest=profile.digest,
            effective=effective,
            effective_digest=digest_bytes(written),
            launch=config.launch(),
            earlier_effects=tuple(dict.fromkeys([*order.earlier_effects, *remembered])),
            simulated=order.simulated or bool(is_subagent and ancestor and ancestor.started.simulated),
            restored=any(state.restored for state in ancestors),
            untrusted=bool(order.untrusted or shown or order.history or notes or any(s.untrusted for s in earlier)),
            confidential=confidential or bool(notes and workspace.mark.exists()),
        )
        return await RunLog.create(journal, run, started, kept)


def _ancestors_of(order: Order) -> list[str]:
    """Its input was written under their labels. A retried child's parent may not be the last attempt's."""
    if order.retry_of and order.relation is not None and order.relation.type == "child_of":
        return [order.retry_of, order.relation.run]
    return [run] if (run := order.retry_of or parent_in(order.relation)) else []


def _check_subscription(effective: dict[str, Any], earlier: Sequence[RunState]) -> None:
    """A later turn, a retry and a subagent all inherit the token, and may name another model."""

    def use_of(run: dict[str, Any]) -> tuple[str | None, set[tuple[str, str]]]:
        secret = run["profile"].get("extensions", {}).get("remit", {}).get("subscription")
        return secret, {(each["route"].partition("/")[0], each["host"]) for each in run["models"] if secret}

    secret, providers = use_of(effective)
    for used, before in (use_of(state.effective) for state in earlier if secret):
        if used == secret and before != providers:
            raise UsageError(
                f"The subscription {secret} is with {' at '.join(min(before))}, and its token goes nowhere else. "
                "Choose a model there, or start a new thread."
            )


def _check_prompt(prompt: object, *, may_be_empty: bool) -> None:
    if not isinstance(prompt, str) or not (may_be_empty or prompt.strip()):
        raise UsageError("The prompt is empty, or is not text. Say what the agent should do.")
    if len(prompt) > MAX_PROMPT_CHARS:
        raise UsageError(f"The prompt is longer than {MAX_PROMPT_CHARS:,} characters. Pass the text as an input file.")
