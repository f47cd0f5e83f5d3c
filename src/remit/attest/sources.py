"""Asks this machine for evidence: the kernel's TSM interface, or a TPM through tpm2-tools."""

import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from remit.attest.evidence import Evidence
from remit.attest.snp import chain_in

TSM = "/sys/kernel/config/tsm/report"
_PROVIDERS = {"tdx_guest": "tdx", "sev_guest": "sev-snp"}
_TPM_SECONDS = 30
_tpm = threading.Lock()


def from_tsm(data: bytes, certificates: str | None, collateral: str | None) -> Evidence:
    folder = _new_request()
    try:
        provider = (folder / "provider").read_text().strip()
        if provider not in _PROVIDERS:
            raise OSError(f"the TSM provider {provider} is not supported")
        (folder / "inblob").write_bytes(data.ljust(64, b"\0"))
        found: dict[str, Any] = {"kind": _PROVIDERS[provider], "report": (folder / "outblob").read_bytes()}
        if provider == "sev_guest":
            found["certificates"] = _chain(certificates) or chain_in((folder / "auxblob").read_bytes())
        elif collateral is not None:
            found["collateral"] = Path(collateral).read_text()
        return Evidence(**found)
    finally:
        with suppress(OSError):
            folder.rmdir()


def from_tpm(data: bytes, tcti: str, key: str, pcrs: list[int], certificates: str | None) -> Evidence:
    with _tpm, tempfile.TemporaryDirectory(prefix="remit-") as folder:

        def run(tool: str, *arguments: str) -> None:
            command = [tool, f"--tcti={tcti}", "-c", key, *arguments]
            try:
                done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=_TPM_SECONDS)
            except FileNotFoundError:
                raise OSError(f"{tool} is missing, so install tpm2-tools") from None
            except subprocess.TimeoutExpired:
                raise OSError("the TPM does not answer") from None
            if done.returncode:
                raise OSError(f"{tool} failed: {' '.join(done.stderr.split())[-300:]}")

        quoted = ["-l", f"sha256:{','.join(map(str, sorted(set(pcrs))))}", "-g", "sha256", "-q", data.hex()]
        run("tpm2_quote", *quoted, "-m", "report", "-s", "signature", "-o", "pcrs", "-F", "values")
        run("tpm2_readpublic", "-f", "der", "-o", "signer")
        found: dict[str, Any] = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
        return Evidence(kind="tpm", certificates=_chain(certificates), **found)


def _new_request() -> Path:
    """The kernel fills a new folder with files. Each request has its own, so nobody else writes to it."""
    return Path(tempfile.mkdtemp(prefix="remit-", dir=TSM))


def _chain(path: str | None) -> tuple[bytes, ...]:
    found = x509.load_pem_x509_certificates(Path(path).read_bytes()) if path else []
    return tuple(each.public_bytes(Encoding.DER) for each in found)
