"""Evidence as it is sent and stored, and what a valid piece of it claims."""

import hashlib
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Kind = Literal["tdx", "sev-snp", "nitro", "tpm"]


class Evidence(BaseModel):
    """`model_dump_json` and `model_validate_json` write and read it, with bytes as base64."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_bytes="base64", val_json_bytes="base64")

    version: Literal[1] = 1
    kind: Kind
    report: bytes = Field(max_length=2**16)  # The quote, report or document, as the hardware made it.
    certificates: tuple[bytes, ...] = Field(default=(), max_length=8)  # DER, from the signer up to the root.
    collateral: str | None = Field(default=None, max_length=2**20)  # TDX: Intel's lists, as dcap-qvl's JSON.
    signature: bytes | None = None  # TPM: a TPMT_SIGNATURE.
    signer: bytes | None = None  # TPM: the attestation key in DER, if it has no certificate.
    pcrs: bytes | None = None  # TPM: the quoted registers' values, in order.
    key: str | None = None  # The public key, in PEM, that the report binds together with the nonce.


@dataclass(frozen=True)
class Claims:
    """What a report says, once its signature and chain have been checked."""

    data: bytes
    measurements: dict[str, str]
    debug: bool
    tcb_status: str | None = None


def binding(nonce: bytes, key: str) -> bytes:
    return hashlib.sha256(b"remit attestation 1\n" + hashlib.sha256(nonce).digest() + key.encode()).digest()
