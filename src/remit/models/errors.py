"""How one attempt at a model can fail."""

from remit.core.errors import RunError


class AttemptError(RunError):
    def __init__(self, code: str, message: str, *, retry: bool = True, retry_after: float | None = None) -> None:
        super().__init__("model", code, message)
        self.retry = retry
        self.retry_after = retry_after
