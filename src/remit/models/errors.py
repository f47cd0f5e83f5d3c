"""How one attempt at a model can fail, and what a server's complaint means."""

import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from remit.core.canonical import clean_text
from remit.core.errors import RunError
from remit.core.events import Usage

MAX_RETRY_AFTER_SECONDS = 3600

_TOO_LONG = re.compile(
    r"context.(length|size|window|limit)|(prompt|input) is too long|maximum (prompt|model) length"
    r"|exceeds the maximum number of tokens|request_too_large",
    re.IGNORECASE,
)
_BAD_KEY = re.compile(r"authentication_error|permission_error|invalid_api_key|api.key.(not.valid|invalid)", re.I)
_NO_CREDIT = re.compile(r"insufficient_quota|billing_error|credit balance is too low", re.IGNORECASE)
_BAD_REQUEST = re.compile(r'"(invalid_request_error|not_found_error|invalid_prompt|invalid_image\w*)"')


class AttemptError(RunError):
    """`retry` says whether the same route is worth asking again. Another route always is."""

    def __init__(self, code: str, message: str, *, retry: bool = True, retry_after: float | None = None) -> None:
        super().__init__("model", code, message)
        self.retry = retry
        self.retry_after = retry_after


class ReportedError(Exception):
    """An error that a server put inside a reply."""

    def __init__(self, error: Any) -> None:
        self.body = error if isinstance(error, str) else json.dumps(error)


@dataclass
class Tally:
    """What an attempt has used. The provider fills it in however the attempt ends, even by cancellation."""

    model: str = ""
    usage: Usage | None = None


@dataclass(frozen=True)
class Blame:
    """The server, and the settings to name when something is wrong."""

    host: str
    url_setting: str
    key_setting: str

    def complaint(self, status: int, body: str, headers: Mapping[str, str]) -> AttemptError:
        """The status is 200 for an error inside a reply."""
        said = f"{self.host} {'reported an error' if status == 200 else f'answered {status}'}: {_error_text(body)}"
        if status in (401, 403) or _BAD_KEY.search(body):
            return AttemptError("authentication", f"{said} Check {self.key_setting}.", retry=False)
        if status == 402 or _NO_CREDIT.search(body):
            return AttemptError("no_credit", f"{said} Add credit, or use another model.", retry=False)
        if status == 413 or (status != 429 and _TOO_LONG.search(body)):
            return AttemptError("context_length", said, retry=False)
        if status == 429 or (status == 200 and "rate_limit" in body):
            return AttemptError("rate_limited", said, retry_after=retry_after(headers))
        if status in (408, 409) or status >= 500 or (status == 200 and not _BAD_REQUEST.search(body)):
            return AttemptError("server_error", said, retry_after=retry_after(headers))
        return AttemptError("bad_request", f"{said} Check the model's name and {self.url_setting}.", retry=False)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """`Retry-After` is seconds or a date. OpenAI and Anthropic also send milliseconds."""
    headers = {name.lower(): value for name, value in headers.items()}
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", written := headers.get(name, "").strip()):
            return min(float(written) * unit, MAX_RETRY_AFTER_SECONDS)
    try:
        seconds = parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time()
    except (ValueError, OverflowError):
        return None
    return min(max(seconds, 0), MAX_RETRY_AFTER_SECONDS)


def _error_text(body: str) -> str:
    try:
        error = json.loads(body)
        error = error[0] if isinstance(error, list) else error  # Gemini wraps its errors in a list.
        error = error.get("error", error)
        body = str(error["message"] if isinstance(error, dict) else error)
    except (ValueError, LookupError, AttributeError, RecursionError):
        pass
    return (clean_text(" ".join(body.split())[:500]).rstrip(".") or "no reason given") + "."
