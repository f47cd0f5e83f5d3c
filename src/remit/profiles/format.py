"""The fields of an AgentProfile. Unknown keys are mistakes, except inside open maps."""

import re
from typing import Annotated, Any, Literal, Self

from pathspec import GitIgnoreSpec
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator
from pydantic.alias_generators import to_camel

from remit.core.network import HostRule

Permission = Literal["allow", "ask", "deny"]
Permissions = dict[str, Permission | dict[str, Permission]]
OpenMap = dict[str, Any]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, alias_generator=to_camel, defer_build=True)


class Prompt(Section):
    system_prompt: str | None = None
    append_system_prompt: str | None = None
    instructions: list[str] = []


class ModelHints(Section):
    default: str | None = None
    small: str | None = None
    provider: str | None = None
    metadata: OpenMap = {}
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "ultracode"] | None = None
    max_visible_output_tokens: PositiveInt | None = None
    max_reasoning_tokens: PositiveInt | None = None
    max_total_output_tokens: PositiveInt | None = None


class Resources(Section):
    files: list[OpenMap] = []
    skills: list[OpenMap] = []
    tools: list[OpenMap] = []
    agents: list[OpenMap] = []
    commands: list[OpenMap] = []
    knowledge: list[OpenMap] = []
    instructions: str | OpenMap | None = None
    fail_on_error: bool | None = None


class TaggedValue(Section):
    """Text that is either written out, or the name of a secret."""

    kind: Literal["public", "secret-ref"]
    value: str | None = None
    key: str | None = None
    format: Literal["raw", "bearer"] | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.value is not None, self.key is not None) != (self.kind == "public", self.kind == "secret-ref"):
            raise ValueError("a public value has `value`, and a secret-ref has `key`")
        return self


_CREDENTIAL = re.compile(r"(^|[_-])(authorization|cookie|password|secret|token|api_?-?key)$", re.IGNORECASE)


def _no_open_credentials(values: dict[str, TaggedValue]) -> dict[str, TaggedValue]:
    for name, value in values.items():
        if value.kind == "public" and _CREDENTIAL.search(name):
            raise ValueError(f'{name} looks like a credential; write {{"kind": "secret-ref", "key": NAME}}')
    return values


TaggedValues = Annotated[dict[str, TaggedValue], AfterValidator(_no_open_credentials)]


class McpServer(Section):
    enabled: bool = True
    transport: Literal["stdio", "http", "sse"] | None = None
    command: str | None = None
    args: list[TaggedValue] = []
    env: TaggedValues = {}
    cwd: str | None = None
    url: Annotated[str, Field(pattern=r"^https?://[^/@\s]+(/\S*)?$")] | None = None
    headers: TaggedValues = {}
    metadata: OpenMap = {}

    @model_validator(mode="after")
    def _local_or_remote(self) -> Self:
        local = self.command or self.args or self.env or self.cwd or self.transport == "stdio"
        remote = self.url or self.headers or self.transport in ("http", "sse")
        if self.enabled and ((local and remote) or not (self.command or self.url)):
            raise ValueError("a server has either `command` (with args, env, cwd) or `url` (with headers)")
        return self


class ConnectionGrant(Section):
    connection_id: str
    capabilities: Annotated[list[str], Field(min_length=1)]
    alias: str | None = None


class ToolDeclaration(Section):
    """What the profile's author vouches for about a tool from an MCP server or a connection."""

    effect: Literal["read", "write", "destructive"] | None = None
    destinations: list[str] | None = None
    idempotent: bool | None = None
    trusted: bool | None = None
    confidential: bool | None = None
    timeout_seconds: Annotated[float, Field(gt=0, le=86400)] | None = None
    digest: Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")] | None = None


class Budget(Section):
    turns: PositiveInt = 50
    seconds: PositiveFloat = 1800
    usd: Annotated[str, Field(pattern=r"^\d+(\.\d+)?$")] | None = None
    tokens: PositiveInt | None = None
    tool_calls: Annotated[int, Field(ge=0)] | None = None
    consecutive_errors: PositiveInt = 3
    identical_turns: Annotated[int, Field(ge=2)] = 3


def _host(text: str) -> str:
    HostRule.parse(text)
    return text


def _pattern(text: str) -> str:
    GitIgnoreSpec.from_lines([text])
    return text


class Network(Section):
    allow: list[Annotated[str, AfterValidator(_host)]] = []
    download: list[Annotated[str, AfterValidator(_host)]] = []


class Workspace(Section):
    cpu_seconds: Annotated[int, Field(ge=1, le=2**31)] | None = None
    memory_mb: Annotated[int, Field(ge=32, le=2**31)] | None = None
    disk_mb: Annotated[int, Field(ge=1, le=2**31)] | None = None
    processes: Annotated[int, Field(ge=8, le=2**22)] | None = None
    output_kb: Annotated[int, Field(ge=1, le=2**16)] | None = None
    hard: list[Literal["cpu", "memory", "disk", "processes", "output"]] = []
    secrets: list[str] = []
    keep: list[Annotated[str, AfterValidator(_pattern)]] = []
    retain_seconds: Annotated[int, Field(ge=0)] | None = None


class Provenance(Section):
    mode: Literal["traced", "strict", "off"] = "traced"
    exempt: list[str] = []


class Approvals(Section):
    expiry_seconds: Annotated[float, Field(gt=0, le=10 * 365 * 86400)] = 14 * 86400
    roles: list[str] = []
    separate_approver: bool = False


class Memory(Section):
    scope: Literal["user", "tenant"] = "user"
    days: Annotated[float, Field(gt=0, le=36500)] = 90


class Stop(Section):
    review: bool = False


class RemitFields(Section):
    budget: Budget = Field(default_factory=Budget)
    network: Network = Field(default_factory=Network)
    workspace: Workspace = Field(default_factory=Workspace)
    tools: dict[str, ToolDeclaration] = {}
    policy: str | None = None
    provenance: Provenance = Field(default_factory=Provenance)
    approvals: Approvals = Field(default_factory=Approvals)
    memory: Memory = Field(default_factory=Memory)
    plan: bool = False
    output: OpenMap | None = None
    stop: Stop = Field(default_factory=Stop)


class Extensions(Section):
    model_config = ConfigDict(extra="allow")
    remit: RemitFields = Field(default_factory=RemitFields)


class AgentProfile(Section):
    name: str | None = None
    description: str | None = None
    version: str | None = None
    tags: list[str] = []
    prompt: Prompt = Field(default_factory=Prompt)
    model: ModelHints = Field(default_factory=ModelHints)
    harness: str | None = None
    tools: dict[str, bool] = {}
    permissions: Permissions = {}
    mcp: dict[str, McpServer] = {}
    connections: list[ConnectionGrant] = []
    subagents: dict[str, OpenMap] = {}
    modes: dict[str, OpenMap] = {}
    resources: Resources = Field(default_factory=Resources)
    hooks: dict[str, list[OpenMap]] = {}
    confidential: OpenMap | None = None
    seats: list[OpenMap] = []
    proxy_secrets: list[OpenMap] = []
    metadata: OpenMap = {}
    extensions: Extensions = Field(default_factory=Extensions)
