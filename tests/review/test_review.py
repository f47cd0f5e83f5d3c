import csv
import hashlib
import json
import shutil

import pytest
from support import ROOT

from remit.review.workflow import review_documents
from remit.testing import ScriptedModel

EXAMPLES = ROOT / "examples/documents"


def review(tmp_path, *names, replies=()):
    workflow = review_documents.using(model=ScriptedModel(*replies))
    run = workflow.run(inputs=[EXAMPLES / name for name in names], out=str(tmp_path / "out"))
    return workflow, run, json.loads((tmp_path / "out/packet.json").read_text())


def totals(packet):
    return {total["name"]: total["value"] for total in packet["totals"]}


def test_only_accepted_values_are_added_up_and_the_sign_off_binds_the_packet(tmp_path, home):
    names = (
        "w2-orchard.pdf",
        "w2-bakery-scan.jpg",
        "1099-int-bank.pdf",
        "1099-int-credit-union.pdf",
        "receipt-smudged.jpg",
    )
    workflow, run, packet = review(tmp_path, *names)
    assert totals(packet) == {"wages": "60730.50", "federal_tax_withheld": "6788.44", "interest": "412.37"}
    assert [question["file"] for question in packet["questions"]] == list(names[3:])
    digest = hashlib.sha256((tmp_path / "out/packet.json").read_bytes()).hexdigest()
    assert run.approvals[0].arguments["packet.json"] == f"sha256:{digest}"
    assert [path for path in (home / "workspaces").rglob("*") if path.is_file()] == []
    run.approvals[0].approve(by="ana")
    assert workflow.resume(run.id).output["signed_off_by"] == "ana"


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        (['{"type": "invoice"}', '{"total": "740.00"}'], {"invoice_total": "740.00"}),
        (['{"type": "invoice"}', '{"total": "600.00"}'], {}),
        (['{"type": "invoice"}', '{"total": "0.00"}'], {}),
        (['{"type": "receipt"}', '{"total": "740.00"}'], {}),
        ([TimeoutError()], {}),
    ],
)
def test_the_model_is_believed_only_where_the_page_agrees(tmp_path, replies, expected):
    _, _, packet = review(tmp_path, "letter-from-designer.pdf", replies=replies)
    assert (totals(packet), bool(packet["questions"])) == (expected, not expected)


def test_a_file_name_stays_text(tmp_path):
    name = shutil.copy(EXAMPLES / "invoice-printer.pdf", tmp_path / "=1+1 <b>.pdf")
    review(tmp_path, name)
    assert "1 <b>" not in (tmp_path / "out/packet.html").read_text()
    (row,) = csv.DictReader((tmp_path / "out/fields.csv").read_text("utf-8-sig").splitlines())
    assert (row["file"], row["value"]) == ("'=1+1 <b>.pdf", "355.50")


@pytest.mark.model
def test_the_command_reviews_the_examples_on_a_real_model(shell):
    shown = shell("review", EXAMPLES, "--out", "out", "--model", "local/HuggingFaceTB/SmolLM2-360M-Instruct").stdout
    packet = json.loads((shell.folder / "out/packet.json").read_text())
    assert "60,730.50" in shown and len(packet["documents"]) == 12
    assert sum(bool(document["model_replies"]) for document in packet["documents"]) == 3
    assert shell.json("approve", shown.split("remit approve ")[1].strip())["status"] == "completed"
