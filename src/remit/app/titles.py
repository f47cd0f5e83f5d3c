"""What a person would call a run."""

from remit.core.events import RunStarted
from remit.journal.journal import ErasedError, Journal
from remit.runtime.summary import title_of

_MAX_CHARS = 80
_REVIEW = "remit.review.workflow:review_documents"  # As runs record it. Importing it would slow every listing.


def is_review(started: RunStarted) -> bool:
    return started.launch.workflow == _REVIEW


def review_name(started: RunStarted) -> str:
    files = [each.name for each in started.inputs] or ["Review"]
    return started.metadata.get("name") or files[0] + (f" and {len(files) - 1} more" if len(files) > 1 else "")


def title(journal: Journal, run: str) -> str | None:
    """A review goes by its name, and a prompt by what a person wrote, without the data that was added to it."""
    try:
        started = journal.started(run)
    except ErasedError:
        return None
    if is_review(started):
        return review_name(started)
    if started.words and started.traits.input == "prompt":
        return " ".join(started.words.split())[:_MAX_CHARS]
    return title_of(journal, run)
