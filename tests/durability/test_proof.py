import json
import resource
import subprocess
import sys
import zipfile

import jwt
import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from securesystemslib.dsse import Envelope
from securesystemslib.signer import SSlibKey
from support import allowing, journal

import remit
from remit.gate import gate
from remit.gate.verdict import Verdict
from remit.testing import call


@remit.tool(effect="read", trusted=True)
async def report(context: remit.Context) -> str:
    return await context.save_artifact("report.txt", b"the report")


@pytest.fixture
def run(ledger):
    agent = ledger.agent(call("report"), call("pay", to="a", cents=5), "Paid.", tools=[report])
    waiting = agent.run("Pay a.")
    waiting.approvals[0].approve(by="ana")
    return agent.resume(waiting.id)


@pytest.fixture
def members(run, tmp_path):
    remit.Runtime().export(run.id, tmp_path / "run.zip")
    with zipfile.ZipFile(tmp_path / "run.zip") as bundle:
        return {name: bundle.read(name) for name in bundle.namelist()}


def pack(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as bundle:
        for name, data in members.items():
            bundle.writestr(name, data)
    return path


def test_other_libraries_accept_the_seal_and_the_intents(members, shell):
    envelope = Envelope.from_dict(json.loads(members["seal.json"]))
    key = SSlibKey.from_crypto(load_pem_public_key(shell("key").stdout.encode()), keyid=next(iter(envelope.signatures)))
    envelope.verify([key], 1)
    events = [json.loads(line) for line in members["events.jsonl"].splitlines()]
    intent = [event["body"]["intent"] for event in events if event["header"]["type"] == "call.started"][-1]
    public = journal().keys.public_keys("intent")[jwt.get_unverified_header(intent)["kid"]]
    claims = jwt.decode(intent, public, ["EdDSA"], audience="remit:tool:pay", leeway=3600)
    assert (claims["decision"], claims["approval"][:4]) == ("ask", "apr_")


def test_the_first_bad_event_is_named(members, tmp_path):
    lines = members["events.jsonl"].splitlines(True)
    approval = next(number for number, line in enumerate(lines) if b'"by":"ana"' in line)

    def first_bad(line):
        altered = b"".join([*lines[:approval], line, *lines[approval + 1 :]])
        return remit.verify(pack(tmp_path / "new.zip", members | {"events.jsonl": altered})).event

    assert first_bad(lines[approval]) is None
    assert first_bad(lines[approval].replace(b'"ana"', b'"bob"')) == approval + 1
    assert first_bad(lines[approval].partition(b',"salt"')[0] + b',"salt":null,"body":null}\n') == approval + 1
    assert first_bad(b"") == approval + 1


@pytest.mark.parametrize("name", ["profile.json", "blob", "seal.json", "../outside", "blobs/" + "0" * 64])
def test_any_other_change_fails(members, tmp_path, name):
    name = next(found for found in members if found.startswith("blobs/")) if name == "blob" else name
    assert not remit.verify(pack(tmp_path / "new.zip", members | {name: b'{"name": "other"}'}))


def test_a_sealed_run_fails_if_a_call_that_needed_approval_had_none(ledger, monkeypatch):
    sign = gate.sign
    monkeypatch.setattr(
        gate, "sign", lambda state, call, spec, _, *rest: sign(state, call, spec, Verdict("ask", "r"), *rest)
    )
    run = ledger.agent(call("pay", to="a", cents=5), "Paid.", profile=allowing("pay")).run("Go.")
    assert "no approval" in remit.verify(run.id).problem


def test_the_live_journal_is_checked_too(run):
    assert remit.verify(run.id).calls == 2
    journal().database.write(lambda db: db.exec_driver_sql("UPDATE events SET at = at + 1 WHERE seq = 3"))
    assert remit.verify(run.id).event == 3


def test_runs_verify_across_a_rotation(ledger, run, shell):
    agent = ledger.agent(call("add", a=1, b=1), call("pay", to="b", cents=1), "Paid.")
    spanning, old_key = agent.run("Go."), shell("key").stdout
    new_key = shell("key", "--rotate").stdout
    spanning.approvals[0].approve()
    agent.resume(spanning.id)
    assert remit.verify(run.id) and remit.verify(run.id, key=old_key) and not remit.verify(run.id, key=new_key)
    assert remit.verify(spanning.id, key=new_key)
    assert remit.verify(run.id, key=shell("key", "--all").stdout)


def test_an_artifact_leads_to_its_call_inputs_profile_and_route(run, shell):
    (artifact,) = [span["facts"] for span in shell.json("trace", run.id)["spans"] if span["kind"] == "artifact"]
    expected = {"call": run.calls[0].id, "profile": run.summary()["effective_profile"], "route": "scripted"}
    assert expected.items() <= artifact.items() and artifact["input_digest"].startswith("sha256:")


def test_hostile_bundles_are_refused_under_a_memory_cap(members, tmp_path):
    whole = (tmp_path / "run.zip").read_bytes()
    (tmp_path / "cut.zip").write_bytes(whole[: len(whole) // 2])
    for name, megabytes in (("long-line.zip", 300), ("oversized.zip", 513)):
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bundle:
            bundle.writestr("seal.json", members["seal.json"])
            with bundle.open("events.jsonl", "w") as events:
                for _ in range(megabytes):
                    events.write(bytes(2**20))
    hostile = ["cut.zip", "long-line.zip", "oversized.zip", pack(tmp_path / "up.zip", members | {"../x": b""})]
    program = "import remit, sys; print([remit.verify(path).valid for path in sys.argv[1:]])"
    done = subprocess.run(
        [sys.executable, "-c", program, "run.zip", *hostile],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (280 * 2**20, 280 * 2**20)),
    )
    assert done.stdout == "[True, False, False, False, False]\n", done.stderr


def test_no_flipped_byte_crashes_the_verifier_or_changes_what_it_vouches_for(run, members, tmp_path):
    whole, good = (tmp_path / "run.zip").read_bytes(), remit.verify(run.id)
    for place in [*range(0, len(whole), 61), *range(len(whole) - 320, len(whole))]:
        (tmp_path / "new.zip").write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        found = remit.verify(tmp_path / "new.zip")
        assert not found or found == good
