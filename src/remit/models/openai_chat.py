"""OpenAI Chat Completions, and the many servers that speak nearly that."""

import json
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from remit.core.events import Usage
from remit.core.messages import Message, Progress, Proposal, Reply, Request
from remit.core.tool import ToolSpec
from remit.models.errors import AttemptError
from remit.models.http import DONE, Endpoint, Transport


class OpenAIChat:
    """One attempt for each `complete`. The router does the retrying."""

    window = None
    vision = False

    def __init__(self, route: str, model: str, endpoint: Endpoint, options: dict[str, Any] | None = None) -> None:
        self.route = route
        self._fixed = {"model": model, "stream": True, "stream_options": {"include_usage": True}, **(options or {})}
        self._transport = Transport(endpoint)

    def describe(self) -> list[dict[str, str]]:
        return [{"route": self.route, "host": self._transport.endpoint.host}]

    async def prepare(self) -> None:
        pass

    async def complete(self, request: Request, progress: Progress) -> Reply:
        reply = _ReplyBuilder(progress)
        async with aclosing(self._transport.frames(self._body(request))) as frames:
            async for frame in frames:
                try:
                    reply.take(frame)
                except (AttributeError, TypeError, ValueError) as error:
                    raise AttemptError("bad_reply", f"{self.route} sent a malformed reply: {frame!r:.200}") from error
        return reply.build(self.route)

    async def aclose(self) -> None:
        await self._transport.aclose()

    def _body(self, request: Request) -> bytes:
        fields = dict(self._fixed)
        if request.tools:
            fields["tools"] = [_encode_tool(tool) for tool in request.tools]
        elif request.output_schema is not None:  # Many servers refuse a schema together with tools.
            schema = {"name": "output", "schema": request.output_schema}
            fields["response_format"] = {"type": "json_schema", "json_schema": schema}
        if request.max_tokens is not None:
            fields["max_completion_tokens"] = request.max_tokens
        messages = b",".join([message.encoded.get("chat") or _encode(message) for message in request.messages])
        return b'%b,"messages":[%b]}' % (json.dumps(fields)[:-1].encode(), messages)


def _encode_tool(tool: ToolSpec) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
    return {"type": "function", "function": function}


def _encode(message: Message) -> bytes:
    wire: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.answers is not None:
        wire["tool_call_id"] = message.answers
    if message.calls:
        wire["content"] = message.text or None
        wire["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.tool, "arguments": call.arguments}}
            for call in message.calls
        ]
    message.encoded["chat"] = json.dumps(wire).encode()
    return message.encoded["chat"]


@dataclass
class _PartialCall:
    id: str | None
    index: int | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)


class _ReplyBuilder:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._text: list[str] = []
        self._calls: list[_PartialCall] = []
        self._finish: str | None = None
        self._refused = self._done = False
        self._model = ""
        self._usage = Usage()

    def take(self, frame: dict[str, Any]) -> None:
        self._done |= frame is DONE
        self._model = str(frame.get("model") or self._model)
        if usage := frame.get("usage"):
            tokens = (usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0)
            self._usage = Usage(input_tokens=tokens[0], output_tokens=tokens[1])
        for choice in (frame.get("choices") or [])[:1]:
            delta = choice.get("delta") or choice.get("message") or {}
            self._finish = choice.get("finish_reason") or self._finish
            self._refused |= bool(delta.get("refusal"))
            if text := delta.get("content") or delta.get("refusal"):
                self._text.append("" + text)
                self._progress.text(text)
            for piece in delta.get("tool_calls") or []:
                self._take_call(piece, whole="message" in choice)

    def _take_call(self, piece: dict[str, Any], *, whole: bool) -> None:
        # Servers omit or repeat ids and indexes, so a piece continues a call only if neither one differs.
        id, index, function = piece.get("id") or None, piece.get("index"), piece.get("function") or {}
        fitting = (call for call in reversed(self._calls) if id in (None, call.id) and index in (None, call.index))
        call = None if whole else next(fitting, None)
        if call is None:
            self._calls.append(call := _PartialCall(id, index))
        call.name = call.name or str(function.get("name") or "")
        arguments = function.get("arguments") or ""
        call.arguments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))

    def build(self, route: str) -> Reply:
        if self._finish is None and not (self._done and (self._text or self._calls)):
            raise AttemptError("broken_stream", f"The reply from {route} ended before it was complete.")
        cut_off = self._finish == "length"
        calls = [Proposal(call.name, "".join(call.arguments) or ("" if cut_off else "{}")) for call in self._calls]
        refused = self._refused or self._finish == "content_filter"
        return Reply(
            text="".join(self._text),
            calls=tuple(calls),
            finish="refused" if refused else "length" if cut_off else "done",
            route=route,
            model=self._model,
            usage=self._usage,
        )
