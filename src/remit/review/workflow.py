"""From a pile of documents to a packet that waits for a person's sign-off."""

from pathlib import Path
from typing import Any

import remit
from remit.review import steps
from remit.review.documents import Document, Line
from remit.review.examine import Examiner
from remit.review.packet import VERSION, questions_about

_TOO_FEW_LINES = 3


@remit.workflow(
    profile=Path(__file__).with_name("profile.json"),
    tools=[steps.intake, steps.read_document, steps.calculate, steps.write_packet, steps.clean_up],
    mounts=steps.MOUNTS,
)
async def review_documents(flow: remit.Flow, out: str) -> dict[str, Any]:
    documents = [Document(**entry) for entry in await flow.step("intake", steps.intake)]
    first_with: dict[str, str] = {}
    for document in documents:
        if (original := first_with.setdefault(document.sha256, document.file)) != document.file:
            document.status, document.problem = "duplicate", f"it is a copy of {original}, and counts once"
        else:
            await _examine(flow, document)
    found = [document.model_dump(mode="json") for document in documents]
    calculation = await flow.step("calculate", steps.calculate, documents=found)
    packet = {
        "version": VERSION,
        "run": flow.run,
        "documents": found,
        "totals": calculation.pop("totals"),
        "questions": questions_about(documents),
        "calculation": calculation,
    }
    digests = await flow.step("write the packet", steps.write_packet, folder=out, packet=packet)
    await flow.step("clean up", steps.clean_up)
    signed = await flow.sign_off("sign-off", {"folder": out, **digests})
    return {"folder": out, "files": digests, "signed_off_by": signed.by}


async def _examine(flow: remit.Flow, document: Document) -> None:
    try:
        lines = await flow.step(f"read {document.file}", steps.read_document, file=document.file)
    except remit.StepError as error:
        document.status, document.problem = "unreadable", f"it cannot be read ({error.detail.rstrip('.')})"
        return
    if len(lines) < _TOO_FEW_LINES:
        document.status, document.problem = "unreadable", "no text can be made out, so ask for a clearer copy"
    else:
        await Examiner(flow, document, [Line(**line) for line in lines]).examine()
