"""The facts that a run records.

Bodies are stored without their default values, so a default must never change.
"""

from decimal import Decimal
from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import Field, model_validator

from remit.core import upgrades
from remit.core.errors import Boundary
from remit.core.event_fields import (
    Account,
    Attachment,
    EarlierEffect,
    EarlierMessage,
    Failure,
    Frozen,
    Identification,
    Input,
    JobCall,
    Launch,
    Relation,
    RelationType,
    RepositoryNote,
    Requirement,
    Root,
    StandingPolicy,
    Traits,
    Usage,
    Usd,
    Visit,
    parent_in,
)
from remit.core.tool import Effect
from remit.core.trust import Trust

WaitKind = Literal["approval", "question", "doubt", "sign_off", "plan", "subagent", "halt", "account"]
# What has timed out is rejected. What has expired is asked afresh.
Outcome = Literal["approved", "edited", "rejected", "answered", "done", "not_done", "timed_out", "expired", "withdrawn"]


EVENT_TYPES: dict[str, type["Event"]] = {}


class Event(Frozen):
    type: ClassVar[str]
    # A tentative event is a choice made on what the driver had seen. If someone else appended first, it is
    # dropped and the choice is made again. Any other event reports what has happened, and is always kept.
    tentative: ClassVar[bool] = False

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        EVENT_TYPES[cls.type] = cls

    def blobs(self) -> tuple[str, ...]:
        """The digests of the blobs that this event refers to."""
        blob = self.__dict__.get("blob")  # A missing attribute is slow to look up on a model.
        return (blob,) if blob else ()


class RunStarted(Event):
    """The request, and the profile that the run is held to."""

    type = "run.started"
    tenant: str
    user: str
    thread: str
    turn: int = 1  # Its place in the thread.
    relation: Relation | None = None
    retry_of: str | None = None
    root: Root | None = None
    account: Account | None = None
    job: JobCall | None = None
    idempotency_key: str | None = None  # Whoever asks again with it gets this run: a caller, a call or a follow-up.
    fingerprint: str | None = None  # A digest of what was asked, by which the same request is recognized.
    attributes: dict[str, Any] = Field(default_factory=dict)  # What the caller says of the user, for the policy.
    kind: str = "agent"  # The name of its program in the registry.
    traits: Traits = Traits()
    queued: bool = False  # It was only recorded, for a driver to take up.
    input: Any = None  # An agent's prompt, or a workflow's arguments.
    words: str | None = None  # The part of the input that a person wrote, where that is not all of it or none.
    attachments: tuple[Attachment, ...] = ()
    history: tuple[EarlierMessage, ...] = ()
    notes: tuple[RepositoryNote, ...] = ()
    handoff: bool = False  # It takes over its parent's conversation.
    start_key: str | None = None  # A digest of the caller's `key`, of which a tenant has one run.
    sampling: dict[str, Any] = Field(default_factory=dict)
    metadata: dict[str, str] = Field(default_factory=dict)  # The caller's own labels, to find it by.
    inputs: tuple[Input, ...] = ()
    inbox: str | None = None  # With a bucket: the listing of the inputs, for whichever machine drives the run.
    profile: dict[str, Any]
    profile_digest: str
    effective: dict[str, Any]
    effective_digest: str
    launch: Launch
    # Labels inherited from earlier turns. They are copied here so that erasing a turn cannot lift them.
    untrusted: bool = False
    confidential: bool = False
    earlier_effects: tuple[EarlierEffect, ...] = ()
    simulated: bool = False  # An evaluation's writes go nowhere, so they share no totals with real ones.
    restored: bool = False  # Its parent was, so a run just like this one may have been lost.

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, body: Any) -> Any:
        return upgrades.run_started(body) if isinstance(body, dict) else body

    @property
    def parent(self) -> str | None:
        return parent_in(self.relation)

    @property
    def profile_label(self) -> str:
        label = "@".join(filter(None, [self.profile.get("name") or "default", self.profile.get("version")]))
        return label.replace("\0", "")[:200]

    @property
    def subagent_of(self) -> str | None:
        return self.related("subagent_of")

    @property
    def caller(self) -> str | None:
        """The run whose call started this one, as a subagent or as a child."""
        return self.subagent_of or self.related("child_of")

    def blobs(self) -> tuple[str, ...]:
        return tuple(each.blob for each in self.attachments)

    def related(self, how: RelationType) -> str | None:
        return self.relation.run if self.relation and self.relation.type == how else None


class RunResumed(Event):
    """A driver took the run up. The effective profile and the visit are given only if they have changed."""

    type = "run.resumed"
    effective: dict[str, Any] | None = None
    effective_digest: str | None = None
    visit: Visit | None = None


class RunPaused(Event):
    """The run can do no more until one of its waits is closed."""

    type = "run.paused"
    tentative = True


class RunSuspended(Event):
    """The machine slept, or its clock was set forward. That time was not the run's."""

    type = "run.suspended"
    ms: int


class CancelRequested(Event):
    """Someone asked for the run to stop."""

    type = "run.cancel_requested"
    tentative = True
    by: str


class RunRestored(Event):
    """The journal was restored from a backup, so the run may have done things that it does not show."""

    type = "run.restored"
    by: str


class MissionHeld(Event):
    """A person paused the mission, or let it go on."""

    type = "mission.held"
    tentative = True
    held: bool
    by: str


class RunEnded(Event):
    """The run's outcome."""

    type = "run.ended"
    tentative = True
    status: Literal["completed", "failed", "cancelled"]
    output: Any = None
    failure: Failure | None = None
    unfinished: str = ""  # What the model had written of the reply that a cancellation cut off.


class RunErased(Event):
    """The run's content was removed."""

    type = "run.erased"
    by: str


class ModelRequested(Event):
    """A request is about to go to the model."""

    type = "model.requested"
    tentative = True
    route: str
    step: str | None = None
    reserved_usd: Usd = Decimal(0)
    untrusted: bool = False  # A workflow shows it data or pictures.


class ModelFailed(Event):
    """One attempt that failed. Another may follow."""

    type = "model.failed"
    route: str
    code: str
    message: str
    latency_ms: int = 0
    model: str = ""
    usage: Usage | None = None  # None if the server refused it, so that it cost nothing.


class ModelGaveUp(Event):
    """Every attempt failed."""

    type = "model.gave_up"
    code: str
    message: str
    step: str | None = None


class ModelReplied(Event):
    """The model's reply, and what it used."""

    type = "model.replied"
    text: str = ""
    finish: Literal["done", "length", "refused"] = "done"
    route: str
    model: str = ""
    usage: Usage = Usage()
    latency_ms: int = 0
    opaque: dict[str, Any] = Field(default_factory=dict)
    step: str | None = None
    question: str | None = None  # The digest of what a workflow step asked.


class AnswerRefused(Event):
    """The model's answer cannot be the run's output. It is told why, and tries again."""

    type = "model.answer_refused"
    tentative = True
    message: str


class CallProposed(Event):
    """A call as it was proposed, before any check."""

    type = "call.proposed"
    call: str
    tool: str
    arguments: dict[str, Any] = Field(default_factory=dict)
    unparsed: str | None = None  # The arguments as written, when they are not an I-JSON object.
    step: str | None = None  # Set when a workflow or Remit proposed it, and not the model.
    replaces: str | None = None  # The call that a person edited into this one.
    opaque: dict[str, Any] = Field(default_factory=dict)


class CallParsed(Event):
    """The canonical arguments, where the tool's types make them differ from the proposal. Only these count."""

    type = "call.parsed"
    tentative = True
    call: str
    arguments: dict[str, Any]


class StandingChanged(Event):
    """The standing policies that bind the decisions from here on."""

    type = "policy.standing_changed"
    tentative = True
    policies: tuple[StandingPolicy, ...]


class CallRefused(Event):
    """The call will not run."""

    type = "call.refused"
    tentative = True
    call: str
    status: Literal["invalid", "denied", "rejected"]
    rule: str
    message: str
    standing: dict[str, int] = Field(default_factory=dict)  # The version of each standing policy.


class CallStarted(Event):
    """The intent is issued and spent by this one event, before anything runs."""

    type = "call.started"
    tentative = True
    call: str
    intent: str
    key: str
    rule: str
    effect: Effect
    idempotent: bool = False
    driver: str
    cost_usd: Usd | None = None
    amounts: dict[str, Decimal] = Field(default_factory=dict)  # What it adds to the sums of `context.history`.
    destinations: tuple[str, ...] = ()  # The digests of those whose sums it adds to.
    requirements: tuple[Requirement, ...] = ()  # What its approval had to meet, by the rules of this moment.
    standing: dict[str, int] = Field(default_factory=dict)


class CallReported(Event):
    """What the caller says came of a call that it was given to carry out, such as in its web page."""

    type = "call.reported"
    tentative = True
    call: str
    result: str
    failed: bool = False


class CallFinished(Event):
    """The call's result."""

    type = "call.finished"
    call: str
    status: Literal["completed", "failed"]
    result: Any = None
    blob: str | None = None  # The whole of a large result; `result` is then an excerpt.
    trust: Trust
    confidential: bool = False
    boundary: Boundary = "tool"  # Where it failed, if it did.
    reconciled: bool = False  # The call was in doubt, and its tool found that it had happened.


class CallInterrupted(Event):
    """A call stopped with no result. It is in doubt, or is safe to run again."""

    type = "call.interrupted"
    call: str
    status: Literal["pending", "in_doubt"]
    cause: str
    returned: bool = False  # Its tool's code has stopped, so its process will do no more.


class WaitOpened(Event):
    """A call waits for a person, a child run, an account or the end of a halt."""

    type = "wait.opened"
    tentative = True
    wait: str
    kind: WaitKind
    call: str
    rule: str
    reason: str
    definition: str | None = None  # The digest of the tool's definition as the person is asked about it.
    expires_at: int | None = None
    preview: str | None = None
    untrusted: tuple[str, ...] = ()  # The arguments that hold a value from untrusted text.
    role: str | None = None  # Whoever approves must hold this.
    editors: tuple[str, ...] = ()  # They have proposed the call, so they are no separate approvers.
    requirements: tuple[Requirement, ...] = ()
    since: int | None = None  # When the call was first asked about, if its deadlines count from before this.
    standing: dict[str, int] = Field(default_factory=dict)
    subagent: str | None = None  # The child run that this call waits for, and what that one waits for in turn.
    pending: tuple[dict[str, Any], ...] = ()


class ApprovalGiven(Event):
    """One person has approved, and the rules want more. The last approval closes the wait instead."""

    type = "wait.approval_given"
    tentative = True
    wait: str
    by: str
    roles: tuple[str, ...] = ()
    identified: Identification | None = None


class DeadlinePassed(Event):
    """It is time to remind the approvers, or to ask another role."""

    type = "wait.deadline_passed"
    tentative = True
    wait: str
    step: Literal["remind", "escalate"]


class WaitClosed(Event):
    """How a wait ended, and who ended it."""

    type = "wait.closed"
    tentative = True
    wait: str
    outcome: Outcome
    by: str
    note: str | None = None  # A reason, or an answer.
    roles: tuple[str, ...] = ()
    for_run: bool = False  # The same rule does not ask about this tool again in this run.
    identified: Identification | None = None


class SubagentReported(Event):
    """All that a child run has used and seen so far. It counts against its parent."""

    type = "subagent.reported"
    run: str
    call: str
    status: str
    turns: int = 0
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    spent_usd: Usd = Decimal(0)
    cost_usd: Usd | None = Decimal(0)
    untrusted: bool = False
    confidential: bool = False
    effects: tuple[dict[str, Any], ...] = ()
    earlier_effects: tuple[dict[str, Any], ...] = ()  # A guarded turn's, from before it went on in this run.


class HookCalled(Event):
    """Recorded before a hook runs, and again with its exit status."""

    type = "hook.called"
    hook: str
    occasion: str
    status: int | None = None
    objected: bool = False


class HarnessStarted(Event):
    """Each time that a harness's program is started."""

    type = "harness.started"
    harness: str
    version: str
    session: str
    model: str
    files: str  # The digest of the profile in the harness's own form.
    rewritten: bool  # False if those files were already in place.
    own_tools: tuple[str, ...] = ()  # The harness carries these out, once the gate allows a call.
    receipt: tuple[dict[str, str], ...] = ()


class HarnessActed(Event):
    """By the harness's own account, it did this without asking. Only the sandbox contained it."""

    type = "harness.contained"
    tool: str
    arguments: str
    result: str
    failed: bool = False


class ModelReported(Event):
    """By a guarded agent's own account, its model used this."""

    type = "model.reported"
    route: str
    usage: Usage
    reply: str | None = None  # The provider's id for it, where it could be reported twice.


class CallReplayed(Event):
    """A guarded agent proposed this call again, as this step. It may be of an earlier attempt."""

    type = "call.replayed"
    call: str
    step: str


class CallUngated(Event):
    """A guarded agent did or read this out of the gate's reach."""

    type = "call.ungated"
    tool: str
    arguments: str = ""
    reason: str
    confidential: bool = False


class CallUnenforced(Event):
    """What would have happened, had the run not been only watched."""

    type = "call.unenforced"
    tentative = True
    tool: str
    call: str | None = None
    decision: Literal["ask", "deny", "replay"]
    rule: str
    reason: str


class MemoryStored(Event):
    """The agent kept a note for later runs."""

    type = "memory.stored"
    memory: str
    call: str
    text: str
    scope: Literal["user", "tenant"]
    trust: Trust
    confidential: bool = False
    expires_at: int


class KnowledgeOpened(Event):
    """The run reads this generation of the source, whatever is added later."""

    type = "knowledge.opened"
    source: str
    generation: str


class KnowledgeCited(Event):
    """A quotation was found in its source."""

    type = "knowledge.cited"
    call: str
    source: str
    generation: str
    file: str
    blob: str  # The file's text.
    start: int  # Where the quote begins in it, in characters.
    quote: str
    proof: tuple[str, ...] = ()  # That the generation holds the file.


class FollowupScheduled(Event):
    """Another turn is due later."""

    type = "followup.scheduled"
    followup: str
    thread: str
    title: str
    due: int


class ContextShortened(Event):
    """From here on the model sees at most this much of the history."""

    type = "context.shortened"
    limit_chars: int
    messages_before: int
    messages_after: int


class ArtifactStored(Event):
    """The run kept a file."""

    type = "artifact.stored"
    name: str
    blob: str
    size: int
    call: str | None = None
    shown: Attachment | None = None  # It is part of its call's result, for the model to look at.


class AttachmentRead(Event):
    """What a model, with vision or without, is shown of a picture or a PDF."""

    type = "attachment.read"
    source: str
    vision: bool
    text: str = ""
    pictures: tuple[str, ...] = ()
    first_page: int = 1
    last_page: int = 1
    pages: int = 1
    problem: str | None = None

    def blobs(self) -> tuple[str, ...]:
        return (self.source, *self.pictures)


class AttestationChecked(Event):
    """A verdict on the machine. It says nothing of whether the run's result is right."""

    type = "attestation.checked"
    accepted: bool
    kind: str
    nonce: str
    problem: str | None = None
    measurements: dict[str, str] = Field(default_factory=dict)
    blob: str | None = None  # The evidence.


class SandboxOpened(Event):
    """The isolation under which the run's commands execute."""

    type = "sandbox.opened"
    backend: str
    limits: dict[str, Any] = Field(default_factory=dict)  # Each one's value, and whether it is hard or soft.
    secrets: tuple[str, ...] = ()


class CommandRan(Event):
    """A command ended in the sandbox."""

    type = "sandbox.command"
    argv: tuple[str, ...]
    folder: str = "."
    status: int
    stdout: str = ""
    stderr: str = ""
    stopped_by: str | None = None  # The timeout, a limit or the caller.
    duration_ms: int = 0


class HostRequested(Event):
    """A request reached the proxy. Unless it was refused, it is sent on once this is durable."""

    type = "network.requested"
    method: str
    host: str
    port: int
    path: str = ""
    addresses: tuple[str, ...] = ()
    refusal: str | None = None


class WorkspaceSaved(Event):
    """The workspace is in the bucket, as of the results before this."""

    type = "workspace.saved"
    name: str
    listing: str


class WorkspaceKept(Event):
    """The workspace holds changes to the user's files, so it stays until they are applied or discarded."""

    type = "workspace.kept"
    changes: int


class WorkspaceCleaned(Event):
    """The workspace's files were deleted."""

    type = "workspace.cleaned"
    reason: Literal["ended", "idle", "discarded"]


class Record(NamedTuple):
    """An event in its place in a run."""

    seq: int
    at: int
    event: Event
