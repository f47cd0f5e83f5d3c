"""The model of a run that asks none."""

from remit.core.errors import RunError
from remit.core.messages import Progress, Reply, Request
from remit.core.money import Price


class NoModel:
    route = "none"
    window: int | None = None
    vision = False

    @property
    def prices(self) -> dict[str, Price | None]:
        return {}

    def describe(self) -> list[dict[str, str]]:
        return []

    async def prepare(self) -> None:
        pass

    async def complete(self, request: Request, progress: Progress) -> Reply:
        raise RunError("model", "no_model", "This run has no model.")

    async def aclose(self) -> None:
        pass
