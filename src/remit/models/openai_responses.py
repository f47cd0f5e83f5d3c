"""OpenAI Responses. The provider stores nothing: reasoning travels in the history, encrypted."""

from collections.abc import Callable

from remit.core.messages import Message, Request
from remit.core.tool import ToolSpec, wire_name
from remit.models.dialect import Dialect, Json, PartialCall, Reader, data_url, in_order, with_schema_in_words
from remit.models.errors import ReportedError
from remit.models.frames import DONE, Frame
from remit.models.usage import responses_usage

_MIN_OUTPUT_TOKENS = 16
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class ResponsesReader(Reader):
    """Deltas are only shown. The reply is built from whole items, so a lost delta cannot change a call."""

    def __init__(self, route: str, on_text: Callable[[str], None]) -> None:
        super().__init__(route, on_text)
        self._items: list[Json] = []
        self._layout: list[Json] = []

    def take(self, frame: Frame) -> None:
        kind = frame.get("type") or ""
        if frame is DONE:
            self.done = True
        elif kind in ("response.output_text.delta", "response.refusal.delta"):
            self.say(frame["delta"])
        elif kind.endswith(".delta"):
            self.count(frame.get("delta") or "")
        elif kind == "response.output_item.done":
            self._items.append(frame["item"])
        elif kind == "response.created":
            self.model = str(frame["response"].get("model") or "")
        elif kind in _ENDINGS:
            self._conclude({"status": kind.removeprefix("response.")} | frame["response"])
        elif "output" in frame:
            self._conclude(frame)

    def opaque(self) -> Json:
        needed = any(item["type"] == "reasoning" or item.get("phase") for item in self._layout)
        return {"output": self._layout} if needed else {}

    def _conclude(self, response: Json) -> None:
        self.model = str(response.get("model") or self.model)
        if response.get("usage"):
            self.usage = responses_usage(response["usage"])
        status = response.get("status") or "completed"
        if status not in ("completed", "incomplete"):
            raise ReportedError(response.get("error") or f"the response is {status}")
        parts = [part for item in response.get("output") or self._items for part in self._take_item(item)]
        if text := "".join(part.get("text") or part.get("refusal") or "" for part in parts):
            if self.text:
                self.text = [text]
            else:
                self.say(text)
        filtered = (response.get("incomplete_details") or {}).get("reason") == "content_filter"
        refused = filtered or any(part.get("type") == "refusal" for part in parts)
        self.finish = "refused" if refused else "length" if status == "incomplete" else "done"
        self.done = True

    def _take_item(self, item: Json) -> list[Json]:
        if item["type"] == "function_call":
            self.calls.append(PartialCall("" + item["name"], ["" + (item.get("arguments") or "")]))
            self._layout.append({name: item[name] for name in ("type", "id") if item.get(name)})
        elif item["type"] in ("reasoning", "message"):
            self._layout.append(item)
        return list(item["content"]) if item["type"] == "message" else []


class Responses(Dialect):
    reader = ResponsesReader

    def body(self, request: Request) -> bytes:
        fields: Json = {"store": False, "include": ["reasoning.encrypted_content"]}
        messages, schema = request.messages, request.output_schema
        if schema is not None and schema.get("type") == "object":
            fields["text"] = {"format": {"type": "json_schema", "name": "output", "schema": schema, "strict": False}}
        elif schema is not None:
            messages = with_schema_in_words(request)
        if request.max_tokens is not None:
            fields["max_output_tokens"] = max(request.max_tokens, _MIN_OUTPUT_TOKENS)
        if request.effort is not None:
            fields["reasoning"] = {"effort": request.effort}
        return self.assemble(fields, request.tools, b"input", self.encoded(messages))

    def wire_tool(self, tool: ToolSpec) -> Json:
        # Strict mode would make every optional parameter required. The gate validates in any case.
        described = {"name": wire_name(tool.name), "description": tool.description, "parameters": tool.schema}
        return {"type": "function", "strict": False} | described

    def wire_message(self, message: Message) -> list[Json]:
        if message.role == "tool":
            return [{"type": "function_call_output", "call_id": message.answers, "output": message.text}]
        if message.images:
            images = [{"type": "input_image", "image_url": data_url(i), "detail": "auto"} for i in message.images]
            return [{"role": message.role, "content": [*images, {"type": "input_text", "text": message.text}]}]
        calls = [
            {"type": "function_call", "call_id": call.id, "name": wire_name(call.tool), "arguments": call.arguments}
            for call in message.calls
        ]
        said = [{"type": "message", "role": message.role, "content": message.text}] if message.text else []
        items = in_order(self.own(message.opaque).get("output", said), "function_call", calls)
        while items and items[-1]["type"] == "reasoning":  # The API refuses reasoning that led to nothing.
            items.pop()
        return items
