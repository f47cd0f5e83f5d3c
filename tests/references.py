"""Writes docs/reference from the code. `make docs` runs it, and a test fails while a page is out of date."""

from itertools import groupby
from operator import itemgetter

import surface
from support import ROOT

FOLDER = ROOT / "docs/reference"
NOTICE = "`make docs` writes this page from the code."


def one_line(text):
    return " ".join(text.split())


def table(head, rows):
    lines = [head, ["---"] * len(head), *([one_line(cell).replace("|", "\\|") for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def python():
    yield f"# Python reference\n\n{NOTICE} These are all the public names: any other may change."
    for module, entries in surface.python_modules().items():
        yield f"## `{module}`"
        names = [entry.name.removeprefix(f"{module}.").partition(".")[0] for entry in entries]
        for name, group in groupby(zip(names, entries, strict=True), itemgetter(0)):
            first, *members = (entry for _, entry in group)
            yield f"### `{name}`"
            yield first.usage and f"`{first.usage}`"
            yield first.about
            if attributes := [each.name.rpartition(".")[2] for each in members if not each.usage and not each.about]:
                yield f"Attributes: {', '.join(f'`{each}`' for each in attributes)}."
            yield "\n".join(
                f"- `{(each.usage or each.name).replace(f'{first.name}.', '', 1)}` {one_line(each.about)}".rstrip()
                for each in members
                if each.usage or each.about
            )


def commands():
    yield f"# Command reference\n\n{NOTICE} [Commands](../commands.md) covers the output and the exit status."
    yield "A command marked *JSON* takes `--json`, and then prints one JSON value on stdout."
    for entry in list(surface.commands())[1:]:
        names = [each.name for each in entry.parameters]
        yield f"{'#' * len(entry.name.split())} `{entry.usage}`"
        yield one_line(entry.about) + " *JSON*" * ("--json" in names)
        yield "\n".join(
            f"- `{each.name}`{' (required)' * each.required} {one_line(each.about)}".rstrip()
            for each in entry.parameters
            if each.name != "--json" and (each.about or each.position is None)
        )


def routes():
    def takes(entry):
        return ", ".join(f"**`{each.name}`**" if each.required else f"`{each.name}`" for each in entry.parameters)

    yield f"# HTTP reference\n\n{NOTICE} `/openapi.json` has the types, and [Server](../server.md) the rules."
    yield "Required parameters are bold."
    yield table(["Route", "Takes", "Notes"], ([f"`{each.name}`", takes(each), each.about] for each in surface.routes()))


def profile():
    yield f"# Profile reference\n\n{NOTICE} [Profiles](../profiles.md) explains the fields."
    yield "Editors can use [the JSON Schema](../agent-profile.schema.json). A `*` stands for a name that you choose."
    yield table(["Field", "Type"], ([f"`{each.name}`", each.usage] for each in surface.profile_fields()))


def pages():
    writers = (python, commands, routes, profile)
    return {FOLDER / f"{write.__name__}.md": "\n\n".join(filter(None, write())) + "\n" for write in writers}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text)
