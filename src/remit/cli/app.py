"""The table of commands."""

import copy
from collections.abc import Callable
from itertools import chain
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from remit.cli import (
    attest,
    chat,
    decisions,
    doctor,
    evals,
    init,
    inspection,
    knowledge,
    memory,
    migrate,
    missions,
    models,
    people,
    policy,
    profiles,
    record,
    review,
    running,
    sandboxes,
    search,
    secrets,
    services,
    serving,
    tools,
    watching,
)
from remit.cli.output import say

_SECTIONS: dict[str, list[Callable[..., None] | typer.Typer]] = {
    "Get started": [init.init, doctor.doctor, models.app],
    "Run agents": [running.run, chat.chat, running.resume, running.retry, running.cancel, missions.app],
    "Decide": [decisions.approvals, decisions.approve, decisions.reject, decisions.answer, decisions.resolve],
    "Set the rules": [profiles.app, policy.app, policy.halt, watching.watch, evals.app],
    "Give agents what they need": [tools.app, knowledge.app, memory.app, sandboxes.app, secrets.app],
    "See what happened": [search.runs, search.calls, inspection.show, inspection.trace],
    "Prove or erase it": [record.export, record.verify, record.key, attest.attest, record.erase],
    "Review documents": [review.review, review.correct],
    "Serve": [serving.serve, serving.worker, tools.mcp, services.app],
    "Administer": [serving.tokens, people.users, people.notify, migrate.migrate, migrate.restored],
}


def _name_of(command: Callable[..., None] | typer.Typer) -> str:
    return str(command.info.name) if isinstance(command, typer.Typer) else command.__name__


class _Sections(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, commands in _SECTIONS.items():
            names = [name for name in map(_name_of, commands) if name in self.commands]
            with formatter.section(title):
                formatter.write_dl([(f"{name:9}", self.commands[name].get_short_help_str(100)) for name in names])


app = typer.Typer(
    help="Run AI agents that have real side effects. Exit status: 0 done, 1 failed, 2 bad input, 3 waiting.",
    cls=_Sections,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in chain.from_iterable(_SECTIONS.values()):
    if isinstance(command, typer.Typer):
        app.add_typer(command, name=_name_of(command))
    else:
        app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"remit {version('remit')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def app_for(name: str) -> typer.Typer:
    """Typer builds every command before it runs one, which takes a tenth of a second. So it is given only this one."""
    commands = [each for each in app.registered_commands if each.callback and each.callback.__name__ == name]
    groups = [each for each in app.registered_groups if each.name == name]
    if not commands and not groups:
        return app
    only = copy.copy(app)
    only.registered_commands, only.registered_groups = commands, groups
    return only
