"""Evidence that the tests sign themselves, under roots of their own, for the cases that no real sample shows."""

import hashlib
import os
import struct
import threading
import uuid
from datetime import UTC, datetime, timedelta

import cbor2
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature
from cryptography.hazmat.primitives.hashes import SHA384
from cryptography.hazmat.primitives.serialization import Encoding
from support import journal

import remit
from remit.attest import Evidence, sources, verify
from remit.testing import ScriptedModel

NONCE, IMAGE = b"n" * 32, b"i" * 48


class Maker:
    def __init__(self, middle_is_a_ca=True):
        self.key, self.chain, issuer = None, [], "root"
        for name, is_a_ca in (("root", True), ("middle", middle_is_a_ca), ("chip", False)):
            key, now = ec.generate_private_key(ec.SECP384R1()), datetime.now(UTC)
            names = [x509.Name.from_rfc4514_string(f"CN={each}") for each in (issuer, name)]
            made = x509.CertificateBuilder(*names, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
            made = made.add_extension(x509.BasicConstraints(is_a_ca, None), critical=True)
            for number in (1, 2, 3, 8):
                oid = x509.ObjectIdentifier(f"1.3.6.1.4.1.3704.1.3.{number}")
                made = made.add_extension(x509.UnrecognizedExtension(oid, bytes([2, 1, number])), critical=False)
            self.chain.insert(0, made.sign(self.key or key, SHA384()).public_bytes(Encoding.DER))
            self.key, issuer = key, name
        self.roots = [hashlib.sha256(self.chain[-1]).hexdigest()]

    def sign(self, message, size, order):
        return b"".join(
            n.to_bytes(size, order) for n in decode_dss_signature(self.key.sign(message, ec.ECDSA(SHA384())))
        )

    def snp(self, data=NONCE, debug=False):
        body = struct.pack("<IIQ64x64s48s480x", 2, 0, 1 << 17 | debug << 19, data, IMAGE)
        report = (body + self.sign(body, 72, "little")).ljust(0x4A0, b"\0")
        return Evidence(kind="sev-snp", report=report, certificates=self.chain)

    def nitro(self, debug=False):
        chain = {"certificate": self.chain[0], "cabundle": self.chain[:0:-1]}
        payload = cbor2.dumps({"pcrs": {0: bytes(48) if debug else IMAGE, 3: IMAGE}, "nonce": NONCE} | chain)
        protected = cbor2.dumps({1: -35})
        signature = self.sign(cbor2.dumps(["Signature1", protected, b"", payload]), 48, "big")
        return Evidence(kind="nitro", report=cbor2.dumps([protected, {}, payload, signature]))


@pytest.mark.parametrize(("kind", "register"), [("snp", "measurement"), ("nitro", "pcr3")])
def test_each_check_refuses_on_its_own(kind, register):
    maker, weak = Maker(), Maker(middle_is_a_ca=False)
    good = getattr(maker, kind)()

    def problem(evidence=good, **changed):
        wanted = {"nonce": NONCE, "measurements": {register: [IMAGE.hex()]}, "roots": maker.roots}
        return verify(Evidence.model_validate_json(evidence.model_dump_json()), **wanted | changed).problem

    assert problem() is None
    assert "signature is wrong" in problem(good.model_copy(update={"report": good.report.replace(IMAGE, b"j" * 48)}))
    assert "pinned" in problem(roots=()) and "pinned" in problem(getattr(Maker(), kind)())
    assert "may not issue" in problem(getattr(weak, kind)(), roots=weak.roots)
    assert "valid only" in problem(now=datetime.now(UTC) + timedelta(2))
    assert "another nonce" in problem(nonce=b"m" * 32)
    assert "another nonce or key" in problem(good.model_copy(update={"key": "someone's key"}))
    assert "not allowed" in problem(measurements={register: ["00"]}) and "any program" in problem(measurements={})
    assert "debugging" in problem(debugged := getattr(maker, kind)(debug=True))
    assert problem(debugged, allow_debug=True) is None


def test_a_chain_cannot_borrow_a_pinned_root():
    maker, other = Maker(), Maker()
    forged = other.snp().model_copy(update={"certificates": (*other.chain[:2], maker.chain[2])})
    verdict = verify(forged, nonce=NONCE, measurements={"measurement": [IMAGE.hex()]}, roots=maker.roots)
    assert "wrong signature" in verdict.problem


@pytest.mark.parametrize("kind", ["tdx", "sev-snp", "nitro", "tpm"])
@pytest.mark.parametrize("report", [b"", b"\xff" * 1184, b"\x81" * 60_000])
def test_nonsense_is_refused_and_raises_nothing(kind, report):
    assert not verify(Evidence(kind=kind, report=report, collateral="{}"), nonce=NONCE, measurements={"a": ["b"]})


def test_a_confidential_profile_does_not_run_without_evidence():
    model = ScriptedModel("Hello.")
    run = remit.Agent({"confidential": {}}, model=model).run("Go.")
    assert (run.failure.boundary, model.requests, run.summary()["attestation"]["accepted"]) == (
        "attestation",
        [],
        False,
    )
    with pytest.raises(remit.UsageError, match=r"confidential\.sealed"):
        remit.Agent({"confidential": {"sealed": True}}, model=model).run("Go.")


@pytest.mark.parametrize(("tee", "status"), [("any", "completed"), ("tdx", "failed")])
def test_evidence_through_an_imitation_of_the_kernels_tsm_folder(home, tmp_path, monkeypatch, tee, status):
    maker, folder = Maker(), tmp_path / "report"
    folder.mkdir()
    (folder / "provider").write_text("sev_guest\n")
    guids = ["63da758d-e664-4564-adc5-f4b93be8accd", "4ab7b379-bbac-4fe4-a02f-05aef327c782"]
    table, body = b"", b""
    for guid, der in zip([*guids, "c0b406a4-a803-4952-9743-3fb6014cd0ae"], maker.chain, strict=True):
        table, body = table + struct.pack("<16sII", uuid.UUID(guid).bytes, 96 + len(body), len(der)), body + der
    (folder / "auxblob").write_bytes(table + bytes(24) + body)
    os.mkfifo(folder / "outblob")

    def kernel():
        with open(folder / "outblob", "wb") as answer:
            answer.write(maker.snp((folder / "inblob").read_bytes()).report)

    threading.Thread(target=kernel, daemon=True).start()
    monkeypatch.setattr(sources, "_new_request", lambda: folder)
    home.mkdir()
    (home / "config.toml").write_text('[attestation]\nsource = "tsm"')
    accepted = {"roots": maker.roots, "measurements": {"measurement": [IMAGE.hex()], "tcb": ["1.2.3.8"]}}
    profile = {"confidential": {"tee": tee}, "extensions": {"remit": {"attestation": accepted}}}
    run = remit.Agent(profile, model=ScriptedModel("Hello.")).run("Go.")
    assert (run.status, journal().state(run.id).attestation.kind) == (status, "sev-snp")
