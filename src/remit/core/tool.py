"""What the gate knows of a tool, wherever it came from."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal

from remit.core.canonical import digest

Effect = Literal["read", "workspace", "write", "destructive"]
OUTSIDE_EFFECTS = frozenset({"write", "destructive"})


@dataclass(frozen=True)
class ToolSpec:
    """A tool's definition. Approvals and intents are bound to its digest."""

    name: str
    description: str
    schema: dict[str, Any]
    effect: Effect = "write"
    idempotent: bool = False
    trusted: bool = False
    confidential: bool = False
    destinations: tuple[str, ...] = ()
    timeout: float | None = None
    cost_usd: str | None = None  # For each start, as a decimal.
    # Set on Remit's own tools that do nothing except wait for a person.
    waits_for: Literal["question", "sign_off"] | None = None

    def definition(self) -> dict[str, Any]:
        """Unset fields are left out, so that a field added later changes no stored digest."""
        fields = asdict(self) | {"destinations": list(self.destinations)}
        return {name: value for name, value in fields.items() if value}

    @cached_property
    def digest(self) -> str:
        return digest(self.definition())


@dataclass(frozen=True)
class Invocation:
    """What the executor tells a tool about the call that it is running."""

    tenant: str
    user: str
    thread: str
    run: str
    call: str
    idempotency_key: str
    intent: str
    decided_by: str | None
    note: str | None
    # The run's own objects, such as its sandbox. The gate passes them on and never looks inside.
    services: Any = field(repr=False)


@dataclass(frozen=True)
class Reconciled:
    """A `reconcile` function's finding about a call in doubt."""

    happened: bool
    result: Any = None


@dataclass(frozen=True)
class Tool:
    spec: ToolSpec
    invoke: Callable[[dict[str, Any], Invocation], Awaitable[Any]]
    reconcile: Callable[[dict[str, Any], Invocation], Awaitable[Reconciled | None]] | None = None
