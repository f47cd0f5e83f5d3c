"""The values that events hold. As in an event, a default here must never change."""

from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer

from remit.core.errors import Boundary

# Never in exponent form, however small.
Usd = Annotated[Decimal, PlainSerializer(lambda amount: f"{amount:f}", str, when_used="json")]
# `part_of` is for work that is done in another run's name: a call to its side channel, or a command in its workspace.
# `child_of` is for an agent or a workflow that was run from inside another's tool.
RelationType = Literal["subagent_of", "child_of", "step_of", "part_of", "case_of", "follow_up_to"]
DELEGATED: tuple[RelationType, ...] = ("subagent_of", "child_of")
# A follow-up is a turn in its own right.
OWNED: tuple[RelationType, ...] = (*DELEGATED, "step_of", "part_of", "case_of")


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Usage(Frozen):
    input_tokens: int = 0  # With those read from or written to a cache.
    output_tokens: int = 0  # With reasoning.
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0  # The part of the writes that is kept for an hour.
    reasoning_tokens: int = 0
    estimated: bool = False  # The server gave no final counts.
    cost_usd: Usd | None = None


class Failure(Frozen):
    boundary: Boundary
    code: str
    message: str


class Input(Frozen):
    """A file or folder that was copied into the workspace."""

    name: str
    source: str
    digest: str
    size: int


class Attachment(Frozen):
    """A picture or a PDF for the model to look at."""

    name: str
    media_type: str
    blob: str
    first_page: int = 1


class EarlierMessage(Frozen):
    """Part of a conversation that was held elsewhere."""

    role: str
    text: str


class RepositoryNote(Frozen):
    """What a repository says to agents, in a file such as AGENTS.md."""

    path: str
    text: str


class Traits(Frozen):
    """All that the journal, the gate and the views know of a kind of run. Its program declares them."""

    input: Literal["prompt", "arguments", "data"] = "prompt"  # Only the first two can be the user's words.
    retryable: bool = True
    own_effects: bool = True  # Its outside calls are its own or its subagents', and not those of other runs.
    attended: bool = False  # Its caller has the conversation, and waits for it in the process that started it.
    sleeps: bool = False  # It may pause with nobody to wait for, until the journal marks it as due.
    title_field: str | None = None  # The field of its input that names it in a list.
    enforced: bool = True  # Otherwise the gate records its verdicts, and stops nothing.


class Relation(Frozen):
    type: RelationType
    run: str


class EarlierEffect(Frozen):
    """What a failed attempt has done, where the new run cannot read that attempt's own record."""

    tool: str
    description: str


class Requirement(Frozen):
    """Who must approve under one rule that asks. Its times count from the first request."""

    rule: str
    roles: tuple[str, ...] = ()  # Any one of them.
    quorum: int = 1
    remind_ms: int | None = None
    escalate_ms: int | None = None
    escalate_to: str | None = None  # From then on, this role may stand in for the rule's own.
    reject_ms: int | None = None


class Identification(Frozen):
    """How Remit knew who was deciding."""

    # `local` is the word of code or a command with access to the home, and `host` that of the app that mounts Remit.
    method: Literal["local", "host", "link", "token", "oidc", "slack"]
    subject: str | None = None  # The login, the token's id, or the person's id at the provider.
    issued_by: tuple[str, ...] = ()  # The admins who have held the token.


class StandingPolicy(Frozen):
    scope: Literal["home", "tenant"]
    version: int
    text: str


class Root(Frozen):
    """The run that a subagent or a retry descends from. Their calls count toward its history."""

    run: str
    thread: str


class Visit(Frozen):
    """The call inside which a guarded turn goes on, if there is one, and the trust labels that it takes from there."""

    run: str | None = None
    call: str | None = None
    root: Root | None = None  # That run's, or else its host's, unless it is the turn's own.
    untrusted: bool = False
    confidential: bool = False


class Account(Frozen):
    """Marks a run that a server took. It is charged to its tenant, and to this token's budget."""

    token: str | None = None
    agent: str | None = None  # The name of the served profile, so that a server with another leaves the run alone.


class JobCall(Frozen):
    """Marks a run as an attempt at a service's job. Its thread is the call."""

    service: str
    job: str
    blueprint: str
    version: str
    trigger: str
    payment: str | None = None


class Launch(Frozen):
    """What another process needs in order to go on with the run."""

    model: str
    sandbox: str = "auto"
    tools_file: str | None = None
    workflow: str | None = None
    # Read again at each resume, for rules that have been added since.
    profile_file: str | None = None
    policy_file: str | None = None
    # By tool, where its function is defined. That tells apart two agents whose profiles have no name.
    tool_origins: dict[str, str] = Field(default_factory=dict)
    # False when tools or the model exist only in the program that started the run.
    portable: bool = True
    # What the caller gave this one run, in place of its agent's own.
    own_model: Literal["route", "object"] | None = None
    own_deps: bool = False


def parent_in(relation: Relation | None) -> str | None:
    """The run that started this one, and whose labels, account and history it takes on. A case takes on nothing."""
    return relation.run if relation and relation.type != "case_of" else None
