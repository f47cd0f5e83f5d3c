"""AWS Nitro Enclaves attestation documents: COSE_Sign1 around a CBOR map."""

from collections.abc import Collection
from datetime import datetime

from remit.attest.chains import check_p384, checked_signer
from remit.attest.evidence import Claims, Evidence
from remit.core.errors import needs_extra

AWS_ROOTS = ("641a0321a3e244efe456463195d606317ed7cdcc3c1756e09893f3c68f79bb5b",)
_ES384 = {1: -35}


def claims(evidence: Evidence, roots: Collection[str], now: datetime) -> Claims:
    with needs_extra("attest", "Checking Nitro evidence"):
        import cbor2
    message = cbor2.loads(evidence.report)
    protected, _, payload, signature = message.value if isinstance(message, cbor2.CBORTag) else message
    if cbor2.loads(protected) != _ES384 or len(signature) != 96:
        raise ValueError("it is not signed with ES384")
    document = cbor2.loads(payload)
    signer = checked_signer([document["certificate"], *reversed(document["cabundle"])], roots or AWS_ROOTS, now)
    signed = cbor2.dumps(["Signature1", protected, b"", payload])
    check_p384(signer, int.from_bytes(signature[:48]), int.from_bytes(signature[48:]), signed)
    pcrs = document["pcrs"]
    # An enclave in debug mode reports zeros for its image.
    return Claims(document.get("nonce") or b"", {f"pcr{n}": v.hex() for n, v in pcrs.items()}, not any(pcrs[0]))
