"""Evidence from real hardware. docs/attestation.md says where each file comes from."""

import os
import ssl
import subprocess
import sys
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import cbor2
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from support import ROOT

from remit.attest import Evidence, verify

pytestmark = pytest.mark.attest
FOLDER = os.environ.get("REMIT_ATTESTATION_SAMPLES")


def dcap_samples():
    """dcap-qvl's source package holds the TDX sample. pip unpacks it, then stops for want of a Rust builder."""
    folder = ROOT / f".venv-dcap-samples-{version('dcap-qvl')}"
    if not any(folder.glob("*/*/sample/tdx_quote")):
        folder.mkdir(exist_ok=True)
        flags = ["--no-deps", "--no-binary=dcap-qvl", "--no-build-isolation", "--no-clean", "--dest", folder]
        command = [sys.executable, "-m", "pip", "download", *flags, f"dcap-qvl=={version('dcap-qvl')}"]
        done = subprocess.run(command, env=os.environ | {"TMPDIR": str(folder)}, capture_output=True, text=True)
        assert any(folder.glob("*/*/sample/tdx_quote")), done.stderr
    return next(folder.glob("*/*/sample"))


def tdx(folder):
    quote, collateral = (folder / "tdx_quote").read_bytes(), (folder / "tdx_quote_collateral.json").read_text()
    wanted = {"nonce": quote[568:632], "measurements": {"mrtd": [quote[184:232].hex()]}}
    return Evidence(kind="tdx", report=quote, collateral=collateral), wanted, datetime(2025, 6, 20, tzinfo=UTC)


def snp(folder):
    report = (folder / "attestation.bin").read_bytes()
    issuers = x509.load_pem_x509_certificates((folder / "ask_ark_milan.pem").read_bytes())
    chain = [(folder / "vcek.testcer").read_bytes(), *(each.public_bytes(Encoding.DER) for each in issuers)]
    measurements = {"measurement": [report[0x90:0xC0].hex()], "tcb": ["2.0.5.68"]}
    wanted = {"nonce": bytes([1, 2, 3, 4, 5]).ljust(64, b"\0"), "measurements": measurements, "allow_debug": True}
    return Evidence(kind="sev-snp", report=report, certificates=chain), wanted, datetime(2025, 1, 1, tzinfo=UTC)


def nitro(folder):
    report = (folder / "valid-attestation-doc-bytes").read_bytes()
    document = cbor2.loads(cbor2.loads(report)[2])
    assert document["cabundle"][0] == ssl.PEM_cert_to_DER_cert((folder / "nitro.pem").read_text())
    wanted = {"nonce": document["nonce"], "measurements": {"pcr0": [document["pcrs"][0].hex()]}}
    return Evidence(kind="nitro", report=report), wanted, datetime(2022, 10, 13, 9, tzinfo=UTC)


def check(evidence, wanted, then):
    assert (verdict := verify(evidence, **wanted, now=then)), verdict.problem
    at = evidence.report.index(bytes.fromhex(next(iter(wanted["measurements"].values()))[0]))
    altered = evidence.report[:at] + bytes([evidence.report[at] ^ 1]) + evidence.report[at + 1 :]
    assert "signature" in verify(evidence.model_copy(update={"report": altered}), **wanted, now=then).problem
    stale = verify(evidence, **wanted, now=then.replace(year=2031)).problem
    assert "valid only" in stale or "expired" in stale.lower()
    assert "another nonce" in verify(evidence, **wanted | {"nonce": b"x" * 64}, now=then).problem


def test_the_tdx_sample_in_dcap_qvls_source_package():
    evidence, wanted, then = tdx(dcap_samples())
    check(evidence, wanted, then)
    assert "status is UpToDate" in verify(evidence, **wanted, now=then, tcb_statuses=["OutOfDate"]).problem


@pytest.mark.skipif(not FOLDER, reason="set REMIT_ATTESTATION_SAMPLES to the folder of the vendors' samples")
@pytest.mark.parametrize("read", [tdx, snp, nitro])
def test_a_vendors_sample_verifies_unless_altered_stale_or_for_another_nonce(read):
    evidence, wanted, then = read(Path(FOLDER))
    check(evidence, wanted, then)
    if read is snp:
        assert "debugging" in verify(evidence, **wanted | {"allow_debug": False}, now=then).problem
