"""One model at one provider. It makes single attempts, and prices them; the router does the retrying."""

from collections.abc import Awaitable
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from remit.core.events import Usage
from remit.core.messages import BYTES_PER_TOKEN, Progress, Reply, Request
from remit.core.money import Price
from remit.core.tool import wire_name
from remit.models import catalog
from remit.models.config import ModelSettings
from remit.models.dialect import Dialect, Reader
from remit.models.endpoint import Endpoint
from remit.models.errors import AttemptError, Tally
from remit.models.saved_listings import Listing

if TYPE_CHECKING:
    from remit.models.http import Exchange, Transport

_DIALECTS = {
    "chat": ("openai_chat", "Chat"),
    "responses": ("openai_responses", "Responses"),
    "messages": ("anthropic_messages", "Messages"),
}
# No real window is smaller, so a lower count is a server that does not count, and not one that cut the prompt.
_SMALLEST_WINDOW = 1000


class Provider(Protocol):
    @property
    def route(self) -> str: ...

    @property
    def host(self) -> str: ...

    @property
    def window(self) -> int | None: ...

    @property
    def vision(self) -> bool: ...

    @property
    def price(self) -> Price | None: ...

    async def prepare(self) -> None: ...

    async def attempt(self, request: Request, progress: Progress, tally: Tally) -> Reply:
        """Raises AttemptError."""

    async def aclose(self) -> None: ...


class HttpProvider:
    def __init__(
        self, route: str, model: str, endpoint: Endpoint, settings: ModelSettings, listings: Path | None = None
    ) -> None:
        self.route = route
        self.host = endpoint.blame.host
        self.vision = catalog.sees_images(model) if settings.vision is None else settings.vision
        self._model = model
        self._endpoint = endpoint
        self._settings = settings
        self._listings = listings
        self._own_price = settings.price.price() if settings.price else None
        module, name = _DIALECTS[endpoint.api]
        dialect: type[Dialect] = getattr(import_module(f"remit.models.{module}"), name)
        self._dialect = dialect(route, model, self.host, settings.options)
        self._transport: Transport | None = None

    @property
    def window(self) -> int | None:
        return self._settings.window or self._listing().window

    @property
    def price(self) -> Price | None:
        return self._own_price or self._listing().price

    async def prepare(self) -> None:
        pass

    async def attempt(self, request: Request, progress: Progress, tally: Tally) -> Reply:
        from remit.models.http import Exchange, Transport

        if (window := self._settings.window) and request.fewest_tokens > window:
            message = f"The prompt does not fit the {window:,} tokens of {self.route}. Use a larger model."
            raise AttemptError("context_length", message, retry=False)
        self._transport = self._transport or Transport(self._endpoint)
        reader, exchange = self._dialect.reader(self.route, progress.text), Exchange()
        try:
            await self._post(self._transport, request, reader, exchange)
        finally:
            tally.model = reader.model
            if exchange.billable:
                tally.usage = self._priced(request, reader)
        assert tally.usage is not None
        reply = reader.reply(tally.usage)
        self._check_whole_prompt_was_read(request, reader.usage)
        return _under_own_names(reply, request)

    async def aclose(self) -> None:
        if self._transport is not None:
            await self._transport.aclose()

    def _post(self, transport: "Transport", request: Request, reader: Reader, exchange: "Exchange") -> Awaitable[None]:
        return transport.post(self._dialect.body(request), reader, exchange)

    def _listing(self) -> Listing:
        return catalog.look_up(self._model, self._endpoint.url, self._endpoint.vendor, self._listings)

    def _priced(self, request: Request, reader: Reader) -> Usage:
        """A stream that broke or gave no counts is still charged, by an estimate."""
        usage = reader.usage or Usage()
        if not (usage.input_tokens and reader.usage_is_final and reader.finish):
            output = max(usage.output_tokens, -(-reader.written // BYTES_PER_TOKEN))
            counts = {"input_tokens": usage.input_tokens or request.likely_tokens, "output_tokens": output}
            usage = usage.model_copy(update=counts | {"estimated": True})
        price = self.price
        return usage if price is None else usage.model_copy(update={"cost_usd": price.cost(usage)})

    def _check_whole_prompt_was_read(self, request: Request, usage: Usage | None) -> None:
        """Some servers drop part of a long prompt and answer anyway, perhaps without its instructions."""
        read = usage.input_tokens if usage else 0
        if self._endpoint.detect_truncation and read >= _SMALLEST_WINDOW and read < request.fewest_tokens:
            cause = f"{self.host} read only {read:,} tokens of a prompt that has at least {request.fewest_tokens:,}."
            step = f'Raise the server\'s context size, or set models."{self.route}".window in config.toml.'
            raise AttemptError("context_length", f"{cause} {step}", retry=False)


def _under_own_names(reply: Reply, request: Request) -> Reply:
    renamed = {wire: tool.name for tool in request.tools if (wire := wire_name(tool.name)) != tool.name}
    if not renamed:
        return reply
    return replace(reply, calls=tuple(replace(call, tool=renamed.get(call.tool, call.tool)) for call in reply.calls))
