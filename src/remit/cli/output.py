"""Printing. Whatever came from a model, a tool or a file is shown as plain text, with nothing hidden in it."""

import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, TextIO

from remit.core.text import visible

if TYPE_CHECKING:
    from rich.console import Console

_STATUSES = {
    "green": "completed approved answered accepted reconciled done ok allow",
    "yellow": "waiting pending in_doubt interrupted review degraded cooling ask untrusted",
    "red": "failed denied invalid rejected unreadable missing failing unusable deny",
}
STATUS_STYLES = {status: style for style, statuses in _STATUSES.items() for status in statuses.split()}


def write(text: str, stream: TextIO | None = None) -> None:
    """Prints text as it is, by default on stdout."""
    stream = stream or sys.stdout
    try:
        print(text, end="", file=stream, flush=True)
    except BrokenPipeError:  # A reader such as `head` has seen enough. That must not fail the command.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def print_json(value: Any) -> None:
    write(json.dumps(value, indent=2) + "\n")


def say(text: str = "", style: str | None = None, *, progress: bool = False, end: str = "\n") -> None:
    """Progress goes to stderr, and results to stdout."""
    stream = sys.stderr if progress else sys.stdout
    if style and stream.isatty():
        console(progress).print(visible(text), style=style, end=end, soft_wrap=True)
    else:
        write(visible(text) + end, stream)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], right: Sequence[str] = ()) -> None:
    """`right` names the columns of numbers. The last column wraps; the others stay whole, to be copied."""
    from rich.table import Column, Table
    from rich.text import Text

    columns = [
        Column(name, justify="right" if name in right else "left", no_wrap=name != headings[-1], overflow="fold")
        for name in headings
    ]
    table = Table(*columns, box=None, pad_edge=False, header_style="dim")
    for row in rows:
        table.add_row(*(Text(visible(cell), STATUS_STYLES.get(cell, "")) for cell in row))
    with (terminal := console(False)).capture() as drawn:
        terminal.print(table)
    write(re.sub(" +$", "", drawn.get(), flags=re.MULTILINE))  # Padding would wrap in a pager.


def one_line(value: Any, width: int = 100) -> str:
    text = " ".join((value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).split())
    return text if len(text) <= width else f"{text[: width - 1]}…"


@cache
def console(progress: bool) -> "Console":
    from rich.console import Console

    stream = sys.stderr if progress else sys.stdout
    return Console(stderr=progress, markup=False, highlight=False, emoji=False, width=None if stream.isatty() else 200)
