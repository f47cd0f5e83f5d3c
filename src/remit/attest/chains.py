"""Certificate chains up to a pinned root."""

import hashlib
import warnings
from collections.abc import Collection, Sequence
from datetime import datetime
from itertools import pairwise

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature
from cryptography.hazmat.primitives.hashes import SHA384
from cryptography.utils import CryptographyDeprecationWarning


def checked_signer(chain: Sequence[bytes], roots: Collection[str], now: datetime) -> x509.Certificate:
    """`chain` runs from the signer to the root, and `roots` are SHA-256 fingerprints."""
    if len(chain) < 2:
        raise ValueError("it has no certificate chain")
    require_pinned(chain[-1], roots, "root certificate")
    with warnings.catch_warnings():  # AMD gives its certificates the serial number 0.
        warnings.simplefilter("ignore", CryptographyDeprecationWarning)
        certificates = [x509.load_der_x509_certificate(each) for each in chain]
    for below, (certificate, issuer) in enumerate(pairwise(certificates)):
        limits = issuer.extensions.get_extension_for_class(x509.BasicConstraints).value
        if not limits.ca or (limits.path_length is not None and limits.path_length < below):
            raise ValueError("a certificate in its chain may not issue the next")
        try:
            certificate.verify_directly_issued_by(issuer)
        except InvalidSignature:
            raise ValueError("a certificate in its chain has a wrong signature") from None
    for certificate in certificates:
        if not (start := certificate.not_valid_before_utc) <= now <= (end := certificate.not_valid_after_utc):
            raise ValueError(f"a certificate is valid only from {start:%F %R} to {end:%F %R} UTC")
    return certificates[0]


def require_pinned(der: bytes, roots: Collection[str], what: str) -> None:
    if (fingerprint := hashlib.sha256(der).hexdigest()) not in roots:
        raise ValueError(f"its {what} ({fingerprint}) is not among the pinned roots")


def check_p384(signer: x509.Certificate, r: int, s: int, message: bytes) -> None:
    key = signer.public_key()
    if not isinstance(key, ec.EllipticCurvePublicKey) or not isinstance(key.curve, ec.SECP384R1):
        raise ValueError("its signer's key is not P-384")
    key.verify(encode_dss_signature(r, s), message, ec.ECDSA(SHA384()))
