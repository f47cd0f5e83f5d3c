"""`remit attest`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from remit.cli.options import Json
from remit.cli.output import print_json, print_table, say, write
from remit.cli.profiles import load_profile
from remit.core.errors import UsageError


def attest(
    nonce: Annotated[str, Option(metavar="HEX", help="16 random bytes or more, chosen by whoever checks.")],
    file: Annotated[Path | None, Argument(metavar="[FILE]", help="Evidence to check.")] = None,
    profile: Annotated[str | None, Option(metavar="REF", help="Its extensions.remit.attestation is accepted.")] = None,
    as_json: Json = False,
) -> None:
    """Check a file of evidence. With no file, print this machine's."""
    from dataclasses import asdict

    from pydantic import ValidationError

    from remit.attest import Evidence
    from remit.home.home import Home
    from remit.profiles.profile import read_text_file, remit_fields
    from remit.runtime.attestation import evidence_for, judge, parse_nonce

    if file is None:
        write(evidence_for(Home(), parse_nonce(nonce)).model_dump_json() + "\n")
        return
    try:
        evidence = Evidence.model_validate_json(read_text_file(file, "evidence"))
    except ValidationError:
        raise UsageError(f"{file} is not evidence in Remit's format. `remit attest --nonce HEX` writes that.") from None
    verdict = judge(evidence, parse_nonce(nonce), remit_fields(load_profile(profile)).attestation)
    if as_json:
        print_json(asdict(verdict))
    else:
        if verdict.measurements:
            print_table(["measurement", "value"], verdict.measurements.items())
        say(f"Accepted as {verdict.kind}." if verdict else f"Not accepted: {verdict.problem}.", progress=True)
        say(verdict.key or "", end="")
    raise typer.Exit(0 if verdict else 1)
