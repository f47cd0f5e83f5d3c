"""The model of a run on a harness: one that speaks its API, behind the meter."""

from remit.core.errors import UsageError
from remit.core.messages import Model
from remit.models.relay import Relay
from remit.models.router import Router
from remit.runtime.harnesses.harness import Harness
from remit.runtime.home import Home

_EXAMPLES = {"messages": "anthropic/<model>", "responses": "openai/<model>", "chat": "openai/<model>"}


def relayed_model(home: Home, harness: type[Harness], model: str | Model, *, subscribed: bool) -> Router:
    hosted = isinstance(model, str) and model.partition("/")[0] != "local"
    router = home.routes.open(str(model), relay=harness.apis, keyless=subscribed) if hosted else None
    apis = {each.api if isinstance(each, Relay) else None for each in router.providers} if router else {None}
    if router is None or len(apis) > 1 or not apis <= set(harness.apis):
        route, examples = (
            getattr(model, "route", model),
            " or ".join(dict.fromkeys(map(_EXAMPLES.__getitem__, harness.apis))),
        )
        raise UsageError(f"{harness.name} cannot speak to the model {route}. Choose a route such as {examples}.")
    return router


def relay_of(model: Model) -> Relay:
    assert isinstance(model, Router) and isinstance(model.providers[0], Relay)
    return model.providers[0]


def sign_in(home: Home, tenant: str, model: Model, secret: str) -> None:
    assert isinstance(model, Router)
    if len(model.providers) > 1:
        raise UsageError(f"A subscription is with one provider, and {model.route} has several. Name one model.")
    token = home.secrets.values(tenant, [secret])[secret]
    if not (token.isascii() and token.isprintable()):
        raise UsageError(f"The secret {secret} holds a character that no token has. Set it again.")
    relay_of(model).sign_in(token)
