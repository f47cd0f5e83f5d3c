"""What goes to a model and what comes back, in no provider's dialect."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from remit.core.events import ModelFailed, Usage
from remit.core.tool import ToolSpec
from remit.core.trust import Trust


@dataclass(frozen=True)
class Proposal:
    """A call as the model wrote it. `arguments` is unparsed text; `id` is Remit's, once it has minted one."""

    tool: str
    arguments: str
    id: str = ""
    opaque: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Image:
    """A picture for a model to look at: PNG, JPEG, GIF or WebP."""

    media_type: str
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    text: str
    trust: Trust
    calls: tuple[Proposal, ...] = ()
    answers: str | None = None  # The id of the call whose result this is.
    opaque: dict[str, Any] = field(default_factory=dict)
    images: tuple[Image, ...] = ()  # Only in a user's message.
    # Each dialect keeps its encoding here, so that a long history is not encoded again at every step.
    encoded: dict[str, bytes] = field(default_factory=dict, compare=False, repr=False)


@dataclass(frozen=True)
class Request:
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    output_schema: dict[str, Any] | None = None
    max_tokens: int | None = None


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: tuple[Proposal, ...] = ()
    finish: Literal["done", "length", "refused"] = "done"
    route: str = ""
    model: str = ""
    usage: Usage = field(default_factory=Usage)
    opaque: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Progress:
    """Where a model reports while it works: provisional text, and attempts that failed."""

    text: Callable[[str], None] = lambda text: None
    failed: Callable[[ModelFailed], None] = lambda attempt: None


class Model(Protocol):
    @property
    def route(self) -> str: ...

    @property
    def window(self) -> int | None:
        """How many tokens its context holds, if that is known."""

    @property
    def vision(self) -> bool:
        """Whether it is known to take images."""

    def describe(self) -> list[dict[str, str]]:
        """Each route that may answer, with its host. This enters the effective profile."""

    async def prepare(self) -> None:
        """Do the slow or fallible set-up, such as a download, before a run is recorded."""

    async def complete(self, request: Request, progress: Progress) -> Reply:
        """Raises RunError at the `model` boundary once it gives up."""

    async def aclose(self) -> None:
        """Drop connections. The model may be used again afterwards."""
