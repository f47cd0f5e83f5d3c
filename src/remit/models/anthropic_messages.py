"""Anthropic Messages."""

import json
import re
from collections.abc import Callable, Sequence
from itertools import groupby

from remit.core.messages import DEFAULT_OUTPUT_TOKENS, Message, Request
from remit.core.tool import ToolSpec, wire_name
from remit.models.anthropic_schema import enforceable
from remit.models.dialect import Dialect, Json, PartialCall, Reader, base64_of, in_order, with_schema_in_words
from remit.models.frames import DONE, Frame
from remit.models.usage import messages_usage

_CACHE = {"type": "ephemeral"}
_MIN_THINKING_TOKENS = 1024
_THINKING_TOKENS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 24000, "max": 24000}
# Claude before 4.6 takes a number of thinking tokens instead of an effort, and before 4.5 takes no output schema.
_BEFORE_EFFORT = re.compile(r"claude-(3|\w+-4-([015]\b|\d{8}))")
_BEFORE_SCHEMAS = re.compile(r"claude-(3|\w+-4-([01]\b|\d{8}))")
_STREAMED = {"thinking_delta": "thinking", "signature_delta": "signature", "text_delta": "text"}
_CUT_OFF = ("max_tokens", "model_context_window_exceeded")


class MessagesReader(Reader):
    def __init__(self, route: str, on_text: Callable[[str], None]) -> None:
        super().__init__(route, on_text)
        self._blocks: list[Json] = []
        self._at: dict[object, tuple[Json, PartialCall | None]] = {}
        self._usage: Json = {}
        self._streamed: set[int] = set()
        self.usage_is_final = False

    def take(self, frame: Frame) -> None:
        kind = frame.get("type")
        if frame is DONE or kind == "message_stop":
            self.done = True
        elif kind == "content_block_delta":
            self._extend(*self._at[frame.get("index")], frame["delta"])
        elif kind == "content_block_start":
            self._at[frame.get("index")] = self._begin(frame["content_block"])
        elif kind == "message_delta":
            self._update(frame["delta"].get("stop_reason"), frame.get("usage"))
        elif kind in ("message_start", "message"):
            message = frame.get("message", frame)
            self.model = str(message.get("model") or "")
            for block in message.get("content") or ():
                self._begin(block)
            self._update(message.get("stop_reason"), message.get("usage"))

    def opaque(self) -> Json:
        if not any(block["type"] in ("thinking", "redacted_thinking") for block in self._blocks):
            return {}
        return {"content": [block for block in self._blocks if block["type"] != "text" or block["text"].strip()]}

    def _begin(self, given: Json) -> tuple[Json, PartialCall | None]:
        block, call = dict(given), None
        if given["type"] == "tool_use":
            whole = [self.count(json.dumps(given["input"]))] if given.get("input") else []
            block, call = {"type": "tool_use"}, PartialCall(self.count(given["name"]), whole)
            self.calls.append(call)
        elif given["type"] == "text":
            block = {"type": "text", "text": given.get("text") or ""}
            self.say(block["text"])
        self._blocks.append(block)
        return block, call

    def _extend(self, block: Json, call: PartialCall | None, delta: Json) -> None:
        if call is not None and (piece := delta.get("partial_json")):
            if id(call) not in self._streamed:  # The pieces replace whatever the block began with.
                self._streamed.add(id(call))
                call.arguments.clear()
            call.arguments.append(self.count(piece))
        elif name := _STREAMED.get(delta["type"]):
            block[name] = (block.get(name) or "") + delta[name]
            if name == "text":
                self.say(delta[name])
            elif name == "thinking":
                self.count(delta[name])

    def _update(self, reason: str | None, usage: Json | None) -> None:
        if usage:  # The counts are cumulative, and a later frame may leave some out.
            self._usage |= {name: value for name, value in usage.items() if value}
            self.usage = messages_usage(self._usage)
            self.usage_is_final = reason is not None
        if reason is not None:
            self.finish = "refused" if reason == "refusal" else "length" if reason in _CUT_OFF else "done"


class Messages(Dialect):
    reader = MessagesReader

    def body(self, request: Request) -> bytes:
        messages, limit = request.messages, request.max_tokens or DEFAULT_OUTPUT_TOKENS
        fields: Json = {"max_tokens": limit} | self._thinking(request, limit)
        if request.output_schema is not None:
            if not _BEFORE_SCHEMAS.search(self.model) and (schema := enforceable(request.output_schema)):
                fields.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": schema}
            if request.output_schema != fields.get("output_config", {}).get("format", {}).get("schema"):
                messages = with_schema_in_words(request)
        if system := "\n\n".join([message.text for message in messages if message.role == "system"]):
            fields["system"] = [{"type": "text", "text": system, "cache_control": _CACHE}]
        if request.tools:  # A conversation that will go on. Caching a single question would only cost more.
            fields["cache_control"] = _CACHE
        blocks = [pair for pair in zip(messages, self.encoded(messages), strict=True) if pair[1]]
        turns = [
            b'{"role":"%b","content":[%b]}' % (b"assistant" if spoke else b"user", b",".join([b for _, b in group]))
            for spoke, group in groupby(blocks, lambda pair: pair[0].role == "assistant")
        ]
        return self.assemble(fields, request.tools, b"messages", turns)

    def wire_tool(self, tool: ToolSpec) -> Json:
        return {"name": wire_name(tool.name), "description": tool.description, "input_schema": tool.schema}

    def wire_message(self, message: Message) -> list[Json]:
        if message.role == "system":
            return []
        if message.role == "tool":
            return [{"type": "tool_result", "tool_use_id": message.answers, "content": message.text}]
        blocks: list[Json] = [
            {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": base64_of(image)}}
            for image in message.images
        ]
        if message.text.strip():  # The API refuses a blank block.
            blocks.append({"type": "text", "text": message.text})
        calls = [
            {
                "type": "tool_use",
                "id": call.id,
                "name": wire_name(call.tool) or "unnamed",
                "input": json.loads(call.arguments),
            }
            for call in message.calls
        ]
        return in_order(self.own(message.opaque).get("content", blocks), "tool_use", calls)

    def _thinking(self, request: Request, limit: int) -> Json:
        effort, tokens = request.effort, request.reasoning_tokens
        if effort is None and tokens is None:
            return {}
        if effort == "none":
            return {"thinking": {"type": "disabled"}}
        if effort is not None and not _BEFORE_EFFORT.search(self.model):
            level = "low" if effort == "minimal" else effort
            return {"thinking": {"type": "adaptive"}, "output_config": {"effort": level}}
        tokens = min(tokens or _THINKING_TOKENS[effort or "medium"], limit - 1 if tokens else limit * 3 // 4)
        if tokens < _MIN_THINKING_TOKENS or self._began_without_thinking(request.messages):
            return {}
        return {"thinking": {"type": "enabled", "budget_tokens": tokens}}

    def _began_without_thinking(self, messages: Sequence[Message]) -> bool:
        """Fixed thinking cannot join a round of calls that another model began."""
        first = None
        for message in reversed(messages):
            if message.role == "user":
                break
            first = message if message.role == "assistant" else first
        return first is not None and not self.own(first.opaque)
