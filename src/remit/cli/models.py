"""`remit models`."""

from typing import Any

from remit.cli.options import Json
from remit.cli.output import print_json, print_table


def models(as_json: Json = False) -> None:
    """List the model routes, with their prices and how they last did."""
    from remit.models.listing import list_routes
    from remit.profiles.profile import Profile
    from remit.runtime.home import Home
    from remit.runtime.setup import default_route

    home = Home()
    routes = list_routes(home.routes, default_route(home, Profile({})))
    if as_json:
        print_json(routes)
    else:
        print_table(["route", "health", "window", "$/M in, out", "detail"], map(_row, routes), right=["window"])


def _row(entry: dict[str, Any]) -> list[str]:
    price = "{input}, {output}".format(**entry["price"]) if entry["price"] else "unknown" if entry["host"] else ""
    about = [entry["default"] and "default", " → ".join(entry["models"] or ()), entry["host"], entry["detail"]]
    window = f"{entry['window']:,}" if entry["window"] else ""
    return [entry["route"], entry["health"], window, price, "; ".join(filter(None, about))]
