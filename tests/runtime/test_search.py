import csv
import datetime
import io
import zipfile

import pytest
from support import allowing, on_either_database

import remit
from remit.review.workflow import review_documents
from remit.testing import ScriptedModel, call

IBAN = "DE89 3704 0044 0532 0130 00"


@pytest.fixture
def books(ledger):
    """Ana pays through a child, with Omar's approval. Bob adds, and then fails."""
    payer = ledger.agent(call("pay", to=IBAN, cents=5), "Paid.").as_tool(name="payer")
    desk = remit.Agent(allowing("payer"), tools=[payer], model=ScriptedModel(call("payer", prompt="Pay."), "Done."))
    paid = desk.run("Settle Müller's invoice, 100% of it.", user="ana", tenant="co", metadata={"invoice": 17})
    paid.approvals[0].approve(by="omar")
    desk.resume(paid.id)
    added = ledger.agent(call("add", a=1, b=2), RuntimeError("down")).run("Add up.", user="bob", tenant="co")
    return {"paid": paid.id, "added": added.id}


@on_either_database
def test_each_filter_finds_its_runs(books):
    tomorrow = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=1)
    cases = [
        ({"user": "bob"}, ["added"]),
        ({"status": "failed"}, ["added"]),
        ({"metadata": {"invoice": "17"}}, ["paid"]),
        ({"metadata": {"invoice": "1"}}, []),
        ({"tool": "PAY"}, ["paid"]),
        ({"destination": IBAN.replace(" ", "").lower()}, ["paid"]),
        ({"destination": "3704"}, []),
        ({"text": "MÜLLER'S"}, ["paid"]),
        ({"text": "100%"}, ["paid"]),
        ({"text": "a_d"}, []),
        ({"text": "supplier"}, []),  # It is only in a tool's description.
        ({"tool": "add", "since": "1h", "until": tomorrow.date()}, ["added"]),
        ({"since": tomorrow}, []),
        ({"until": "2020-01-01"}, []),
        ({"tenant": "other"}, []),
    ]
    found = [(filters, [run.id for run in remit.Runtime().runs(**filters)]) for filters, _ in cases]
    assert found == [(filters, [books[name] for name in names]) for filters, names in cases]


def test_pages_of_runs_and_calls_leave_nothing_out(books):
    def paged(find, cursor):
        found = find(limit=1)
        while page := find(limit=1, before=cursor(found[-1])):
            found += page
        return list(map(cursor, found))

    runtime = remit.Runtime()
    assert paged(runtime.runs, lambda run: run.id) == [run.id for run in runtime.runs()]
    assert paged(runtime.calls, lambda each: each["cursor"]) == [each["cursor"] for each in runtime.calls()]


def test_one_command_says_who_paid_a_vendor_and_who_approved(books, shell):
    printed = shell("calls", "--destination", IBAN, "--since", "7d", "--csv").stdout
    (row,) = csv.DictReader(io.StringIO(printed))
    assert (row["user"], row["decided_by"], row["status"], row["run"]) == ("ana", "omar", "completed", books["paid"])


def test_a_cell_is_never_a_formula(ledger, shell):
    ledger.agent(call("pay", to="=1+1", cents=1)).run("Pay.")
    assert next(csv.DictReader(io.StringIO(shell("calls", "--csv").stdout)))["destinations"] == "'=1+1"


def test_a_listing_that_stops_short_says_so(books, shell):
    assert f"--before {books['added']}" in shell("runs", "--limit", 1).stderr


def test_an_erased_run_is_not_found_by_what_it_held(books):
    remit.Runtime().erase(books["paid"])
    assert remit.Runtime().runs(metadata={"invoice": 17}) == remit.Runtime().calls(tool="pay") == []


@pytest.mark.parametrize("flag", [("--since", "last tuesday"), ("--status", "done"), ("--metadata", "invoice")])
def test_a_filter_that_cannot_be_read_is_refused(shell, flag):
    assert flag[1] in shell("runs", *flag, exit=2).stderr


def test_the_csv_says_which_runs_are_erased(shell):
    agent = remit.Agent(model=ScriptedModel("One.", "Two."))
    remit.Runtime().erase(agent.run("Go.").id)
    agent.run("Go.")
    assert [row["erased"] for row in csv.DictReader(io.StringIO(shell("runs", "--csv").stdout))] == ["false", "true"]


def test_a_review_is_listed_by_its_name(shell, tmp_path):
    (receipt := tmp_path / "receipt.txt").write_text("Receipt\nTea  $3.50\nTotal  $3.50\n")
    review_documents.using(model=ScriptedModel()).run(inputs=receipt, metadata={"name": "Okafor"})
    assert "Okafor" in shell("runs").stdout
    assert [row["title"] for row in csv.DictReader(io.StringIO(shell("runs", "--csv").stdout))] == ["Okafor"]
    assert [run["title"] for run in shell.json("runs")] == ["Okafor"]


@pytest.mark.parametrize("command", ["runs", "calls"])
def test_a_listing_has_one_format(shell, command):
    done = shell(command, "--csv", "--json", exit=2)
    assert "--csv or --json" in done.stdout + done.stderr


def test_trace_opens_a_bundle_and_says_whether_it_verifies(books, shell, tmp_path, monkeypatch):
    remit.Runtime().export(books["added"], tmp_path / "run.zip")
    assert "verifies" in shell("trace", "run.zip").stderr
    monkeypatch.setenv("REMIT_HOME", str(tmp_path / "auditor"))
    done = shell("trace", "run.zip")
    assert "Not verified" in done.stderr and books["added"] in done.stdout


def test_trace_refuses_a_bundle_that_was_altered(books, shell, tmp_path):
    remit.Runtime().export(books["added"], tmp_path / "run.zip")
    with zipfile.ZipFile(tmp_path / "run.zip") as good, zipfile.ZipFile(tmp_path / "bad.zip", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, good.read(name).replace(b"Add up.", b"Add on."))
    assert "altered" in shell("trace", "bad.zip", exit=2).stderr
