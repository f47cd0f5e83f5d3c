"""The agent's own model requests, held to the profile's budget. Remit cannot cap a reply, so one may overshoot."""

from decimal import Decimal

from remit.core.errors import RunError
from remit.core.event_fields import Usage
from remit.core.money import Price
from remit.core.state import RunState
from remit.home.home import Home
from remit.models.catalog import look_up
from remit.profiles.format import Budget
from remit.runtime.budget import check_budget
from remit.runtime.spending import out_of_money

UNNAMED = "unknown"  # Recorded for a model that does not tell its name.
_VENDORS = {"claude": "anthropic", "gemini": "google", "gpt": "openai", "o1": "openai", "o3": "openai", "o4": "openai"}


def check_may_ask(state: RunState, budget: Budget) -> None:
    check_budget(state, budget)
    if budget.usd is not None and state.budgeted_usd >= Decimal(budget.usd) and state.budgeted_usd:
        raise out_of_money(state, Decimal(budget.usd), "nothing is left")


def route_of(model: str, vendor: str | None) -> str:
    vendor = vendor or _VENDORS.get(model.partition("-")[0])
    return f"{vendor}/{model}" if vendor else model


def priced(home: Home, route: str, usage: Usage) -> Usage:
    price = _price(home, route)
    return usage if price is None else usage.model_copy(update={"cost_usd": price.cost(usage)})


def unknown_price(route: str) -> RunError:
    budget = "The run, or one that it runs inside, has a dollar budget"
    if route.rpartition("/")[2] == UNNAMED:
        cause = "its agent's model does not tell its name, so it has no known price"
        step = "Give the model object a `model` attribute with its name, or use budget.tokens in place of budget.usd."
        return RunError("budget", "unknown_price", f"{budget}, and {cause}. {step}")
    table = f'[models."{route}"] price = {{input = 1.25, output = 10}}'
    step = f"Give its dollars per million tokens in config.toml, as in {table}, or remove budget.usd."
    return RunError("budget", "unknown_price", f"{budget}, and the model {route} has no known price. {step}")


def _price(home: Home, route: str) -> Price | None:
    if (own := home.settings.models.get(route)) is not None and own.price is not None:
        return own.price.price()
    vendor, _, model = route.partition("/")
    return look_up(model, "", vendor, home.path / "listings.json").price if model else None
