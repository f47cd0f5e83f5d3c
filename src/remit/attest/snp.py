"""AMD SEV-SNP reports, laid out as in the SEV-SNP firmware ABI."""

import struct
from collections.abc import Collection
from datetime import datetime
from uuid import UUID

from cryptography import x509

from remit.attest.chains import check_p384, checked_signer
from remit.attest.evidence import Claims, Evidence

AMD_ROOTS = (
    "69d063b45344d26a2e94e1f4210de49ef555308287d4c174445c95639a540bcd",  # Milan
    "4c6598d19c18719c5dfd4a7d335f674e5bfe1d8f800cea2cf270c10d103db2f1",  # Genoa
    "1f084161a44bb6d93778a904877d4819cafa5d05ef4193b2ded9dd9c73dd3f6a",  # Turin
)
_SIZE, _SIGNED, _SCALAR = 0x4A0, 0x2A0, 72
_DEBUG_BIT = 1 << 19
# The boot loader's, the secure OS's, the firmware's and the microcode's security versions.
_VERSIONS = [x509.ObjectIdentifier(f"1.3.6.1.4.1.3704.1.3.{number}") for number in (1, 2, 3, 8)]
_VCEK_ASK_ARK = [
    UUID("63da758d-e664-4564-adc5-f4b93be8accd"),
    UUID("4ab7b379-bbac-4fe4-a02f-05aef327c782"),
    UUID("c0b406a4-a803-4952-9743-3fb6014cd0ae"),
]


def claims(evidence: Evidence, roots: Collection[str], now: datetime) -> Claims:
    report = evidence.report
    if len(report) != _SIZE or any(report[_SIGNED + 2 * _SCALAR :]):
        raise ValueError("it is not an SEV-SNP report")
    signer = checked_signer(evidence.certificates, roots or AMD_ROOTS, now)
    r, s = (int.from_bytes(report[at : at + _SCALAR], "little") for at in (_SIGNED, _SIGNED + _SCALAR))
    check_p384(signer, r, s, report[:_SIGNED])
    (policy,), (level,) = struct.unpack_from("<Q", report, 0x08), struct.unpack_from("<I", report, 0x30)
    # From the certificate, since firmware that is out of date could write any version into its report.
    versions = (signer.extensions.get_extension_for_oid(oid).value.public_bytes()[2:] for oid in _VERSIONS)
    measurements = {
        "measurement": report[0x90:0xC0].hex(),
        "host_data": report[0xC0:0xE0].hex(),
        "policy": f"{policy:x}",
        "vmpl": str(level),
        "tcb": ".".join(str(int.from_bytes(each)) for each in versions),
    }
    return Claims(report[0x50:0x90], measurements, bool(policy & _DEBUG_BIT))


def chain_in(table: bytes) -> tuple[bytes, ...]:
    """The chain in the certificate table that a host may give with a report. Empty unless it is whole."""
    found = {}
    for at in range(0, len(table) - 23, 24):
        guid, offset, length = struct.unpack_from("<16sII", table, at)
        if not length:
            break
        found[UUID(bytes=guid)] = table[offset : offset + length]
    return tuple(found[guid] for guid in _VCEK_ASK_ARK) if found.keys() >= set(_VCEK_ASK_ARK) else ()
