import zipfile

import pytest
from serving import Client, running, token_for
from support import eventually

import remit
from remit.attest import Evidence, verify
from remit.services import Blueprint, Job, Service
from remit.testing import call

pytestmark = pytest.mark.attest
NONCE = "0123456789abcdef" * 4


def confidential(tpm):
    wanted = {"tee": "tpm", "attestationNonce": "order-17"}
    return {"confidential": wanted, "extensions": {"remit": {"attestation": tpm.accepted}}}


@pytest.mark.parametrize("tpm", [("ecc", "ecdsa"), ("rsa", "rsassa")], indirect=True)
def test_a_live_quote_binds_the_nonce_and_the_seal_key(tpm, shell):
    file = shell.file("evidence.json", shell("attest", "--nonce", NONCE).stdout)
    profile = shell.file("profile.json", confidential(tpm))
    assert (
        shell.json("attest", file, "--nonce", NONCE, "--profile", profile)["key"].strip() == shell("key").stdout.strip()
    )
    good = Evidence.model_validate_json(file.read_text())

    def problem(nonce=NONCE, roots=tpm.accepted["roots"], **changed):
        evidence = good.model_copy(update=changed)
        return verify(evidence, nonce=bytes.fromhex(nonce), **tpm.accepted | {"roots": roots}).problem

    assert problem() is None
    assert "another nonce" in problem(nonce=NONCE[::-1]) and "another nonce" in problem(key="another key")
    assert "signature is wrong" in problem(report=good.report[:-1] + bytes([good.report[-1] ^ 1]))
    assert "not the ones that were quoted" in problem(pcrs=b"\1" + good.pcrs[1:])
    assert "pinned" in problem(roots=[])


def test_a_confidential_run_is_attested_at_its_start_and_at_every_resume(tpm, ledger, tmp_path):
    agent = ledger.agent("Hello.", call("pay", to="a", cents=1), profile=confidential(tpm))
    done, waiting = agent.run("Go."), agent.run("Pay.")
    recorded = done.summary()["attestation"]
    assert (done.output, recorded["accepted"], bytes.fromhex(recorded["nonce"])[16:]) == ("Hello.", True, b"order-17")

    remit.Runtime().export(done.id, bundle := tmp_path / "run.zip")
    with zipfile.ZipFile(bundle) as files:
        (blob,) = (name for name in files.namelist() if name.startswith("blobs/"))
        evidence = Evidence.model_validate_json(files.read(blob))
    verdict = verify(evidence, nonce=bytes.fromhex(recorded["nonce"]), **tpm.accepted)
    assert remit.verify(bundle, key=verdict.key) and verdict.key

    tpm.run("tpm2_pcrextend", f"7:sha256={'cd' * 32}")  # The machine now runs something else.
    waiting.approvals[0].approve()
    failed = agent.resume(waiting.id)
    assert (failed.failure.boundary, ledger.paid) == ("attestation", []) and "pcr7" in failed.failure.message


def test_a_service_offers_evidence_for_the_key_that_seals_its_bundles(tpm, ledger, tmp_path):
    job = Job("greet", ledger.agent("Hello.", profile=confidential(tpm)), description="Greet.")
    app = remit.server.application(
        ledger.agent(), services=[Service("shop", Blueprint("shop", "1", [job]), tenant="one")]
    )
    with running(app) as url, Client(url) as stranger, Client(url, token_for()) as ana:
        assert stranger.get("/services/shop/attestation?nonce=00").status_code == 400
        evidence = Evidence.model_validate_json(stranger.get(f"/services/shop/attestation?nonce={NONCE}").text)
        path = f"/v1/job-calls/{ana.ok('POST', '/v1/services/shop/jobs/greet')['id']}"
        eventually(lambda: ana.get(f"{path}/result").is_success)
        assert ana.ok("GET", f"{path}/result")["attestation"]["accepted"]
        (tmp_path / "call.zip").write_bytes(ana.get(f"{path}/bundle").content)
    key = verify(evidence, nonce=bytes.fromhex(NONCE), **tpm.accepted).key
    assert key and remit.verify(tmp_path / "call.zip", key=key)
