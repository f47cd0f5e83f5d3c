"""What the three APIs have in common: writing a request once, and reading a reply frame by frame."""

import base64
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic_core import PydanticSerializationError, to_json

from remit.core.events import Usage
from remit.core.messages import Image, Message, Proposal, Reply, Request
from remit.core.tool import ToolSpec
from remit.models.errors import AttemptError
from remit.models.frames import Frame

Json = dict[str, Any]


@dataclass
class PartialCall:
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    opaque: Json = field(default_factory=dict)


class Reader(ABC):
    """Builds one reply from its frames."""

    def __init__(self, route: str, on_text: Callable[[str], None]) -> None:
        self.route = route
        self.model = ""
        self.usage: Usage | None = None
        self.usage_is_final = True
        self.done = False  # The server has said that nothing more will come.
        self.finish: Literal["done", "length", "refused"] | None = None
        self.text: list[str] = []
        self.calls: list[PartialCall] = []
        self.written = 0  # Characters of text, arguments and reasoning, to estimate from if no usage comes.
        self._on_text = on_text

    @property
    def has_begun(self) -> bool:
        return self.written > 0 or self.usage is not None

    def read(self, frames: Iterable[Frame]) -> None:
        for frame in frames:
            try:
                self.take(frame)
            except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
                raise AttemptError("bad_reply", f"{self.route} sent a malformed reply ({error!r:.200}).") from error
            if self.done:
                return

    @abstractmethod
    def take(self, frame: Frame) -> None: ...

    @abstractmethod
    def opaque(self) -> Json:
        """What the provider wants to see again in the next request."""

    def say(self, text: object) -> None:
        if text:
            self.text.append(self.count(text))
            self._on_text(self.text[-1])

    def count(self, text: object) -> str:
        if not isinstance(text, str):
            raise TypeError(f"expected text, and got {type(text).__name__}")
        self.written += len(text)
        return text

    def reply(self, usage: Usage) -> Reply:
        if self.finish is None:
            raise AttemptError("broken_stream", f"The reply from {self.route} ended before it was complete.")
        # No arguments mean `{}` only after a clean finish. A reply that was filtered proposes nothing.
        empty = "{}" if self.finish == "done" else ""
        calls = [
            Proposal(call.name, "".join(call.arguments).strip() or empty, opaque=self._tagged(call.opaque))
            for call in (self.calls if self.finish != "refused" else ())
        ]
        opaque = self._tagged(self.opaque())
        return Reply("".join(self.text), tuple(calls), self.finish, self.route, self.model, usage, opaque)

    def _tagged(self, fields: Json) -> Json:
        return {"origin": self.route, "fields": fields} if fields else {}


class Dialect(ABC):
    """Writes requests for one model."""

    reader: type[Reader]

    def __init__(self, route: str, model: str, host: str, options: Json) -> None:
        self.route = route
        self.model = model
        self.host = host
        self._options = options
        self._tools: tuple[list[ToolSpec], bytes] = ([], b"")
        self._history: list[Message] = []
        self._items: list[bytes] = []

    @abstractmethod
    def body(self, request: Request) -> bytes: ...

    @abstractmethod
    def wire_message(self, message: Message) -> list[Json]: ...

    @abstractmethod
    def wire_tool(self, tool: ToolSpec) -> Json: ...

    def encoded(self, messages: Sequence[Message]) -> list[bytes]:
        """Each message's items, without the brackets around them. A history that only grew is not encoded again."""
        known = len(self._history)
        if list(messages[:known]) != self._history:
            self._history, self._items, known = [], [], 0
        added = messages[known:]
        self._items += [dump(self.wire_message(message))[1:-1] for message in added]
        self._history += added
        return self._items

    def assemble(self, fields: Json, tools: Sequence[ToolSpec], name: bytes, items: Iterable[bytes]) -> bytes:
        if self._tools[0] != list(tools):
            encoded = b',"tools":' + dump([self.wire_tool(tool) for tool in tools]) if tools else b""
            self._tools = (list(tools), encoded)
        head = dump(self._options | {"model": self.model, "stream": True} | fields)[:-1]
        return b'%b%b,"%b":[%b]}' % (head, self._tools[1], name, b",".join(filter(None, items)))

    def own(self, opaque: Json) -> Json:
        """Opaque fields go back only to the route that wrote them. Any other would refuse them."""
        return dict(opaque["fields"]) if opaque.get("origin") == self.route else {}


def dump(value: Any) -> bytes:
    try:
        return to_json(value)
    except PydanticSerializationError:  # Half of a surrogate pair can only be sent escaped.
        return json.dumps(value).encode()


def base64_of(image: Image) -> str:
    return base64.b64encode(image.data).decode()


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{base64_of(image)}"


def with_schema_in_words(request: Request) -> Sequence[Message]:
    """For a schema that the API cannot enforce. The answer is validated either way."""
    first, *rest = request.messages
    schema = json.dumps(request.output_schema)
    if schema in first.text:
        return request.messages
    return [Message(first.role, f"{first.text}\n\nAnswer only with JSON that fits: {schema}", first.trust), *rest]


def in_order(layout: Sequence[Json], kind: str, calls: Sequence[Json]) -> list[Json]:
    """Put the calls, under Remit's ids, in the places that they had among the reasoning and the text."""
    left = list(calls)
    placed = [item | left.pop(0) if item["type"] == kind else item for item in layout if item["type"] != kind or left]
    return placed + left
