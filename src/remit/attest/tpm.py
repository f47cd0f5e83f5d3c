"""TPM 2.0 quotes over SHA-256 registers, laid out as in part 2 of the TPM library specification."""

import hashlib
from collections.abc import Collection
from datetime import datetime

from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_der_public_key

from remit.attest.chains import checked_signer, require_pinned
from remit.attest.evidence import Claims, Evidence

_A_QUOTE = bytes.fromhex("ff5443478018")
_SHA256, _RSASSA, _ECDSA = 0x0B, 0x14, 0x18
_CLOCK_AND_FIRMWARE = 25


def claims(evidence: Evidence, roots: Collection[str], now: datetime) -> Claims:
    """No maker's root vouches for an attestation key, so the key or its issuer has to be pinned."""
    if evidence.certificates:
        key: object = checked_signer(evidence.certificates, roots, now).public_key()
    else:
        require_pinned(evidence.signer or b"", roots, "attestation key")
        key = load_der_public_key(evidence.signer or b"")
    _check_signature(key, _Reader(evidence.signature or b""), evidence.report)
    quote = _Reader(evidence.report)
    if quote.take(len(_A_QUOTE)) != _A_QUOTE:
        raise ValueError("it is not a TPM quote")
    _, data, _ = quote.sized(), quote.sized(), quote.take(_CLOCK_AND_FIRMWARE)
    if (quote.number(4), quote.number(2)) != (1, _SHA256):
        raise ValueError("it does not quote the SHA-256 registers alone")
    chosen = int.from_bytes(quote.take(quote.number(1)), "little")
    numbers, values = [n for n in range(chosen.bit_length()) if chosen >> n & 1], evidence.pcrs or b""
    if len(values) != 32 * len(numbers) or hashlib.sha256(values).digest() != quote.sized():
        raise ValueError("its registers' values are not the ones that were quoted")
    return Claims(data, {f"pcr{n}": values[32 * at : 32 * at + 32].hex() for at, n in enumerate(numbers)}, False)


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._rest = data

    def take(self, size: int) -> bytes:
        if len(self._rest) < size:
            raise ValueError("it is cut short")
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size))

    def sized(self) -> bytes:
        return self.take(self.number(2))


def _check_signature(key: object, signature: _Reader, message: bytes) -> None:
    scheme = (signature.number(2), signature.number(2))
    if scheme == (_ECDSA, _SHA256) and isinstance(key, ec.EllipticCurvePublicKey):
        r, s = int.from_bytes(signature.sized()), int.from_bytes(signature.sized())
        key.verify(encode_dss_signature(r, s), message, ec.ECDSA(SHA256()))
    elif scheme == (_RSASSA, _SHA256) and isinstance(key, rsa.RSAPublicKey):
        key.verify(signature.sized(), message, padding.PKCS1v15(), SHA256())
    else:
        raise ValueError("its signature is neither ECDSA nor RSASSA over SHA-256")
