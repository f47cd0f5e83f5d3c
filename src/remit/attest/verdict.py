"""The checks that all kinds of evidence share."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from cryptography.exceptions import InvalidSignature

from remit.attest import nitro, snp, tdx, tpm
from remit.attest.evidence import Claims, Evidence, binding
from remit.core.errors import UsageError

MIN_NONCE_BYTES = 16
_READERS = {"tdx": tdx.claims, "sev-snp": snp.claims, "nitro": nitro.claims, "tpm": tpm.claims}


@dataclass(frozen=True)
class Verdict:
    """True only if every check passed. `measurements` is filled in once the signature and the chain hold."""

    accepted: bool
    kind: str
    problem: str | None = None
    measurements: dict[str, str] = field(default_factory=dict)
    key: str | None = None  # The signing key that accepted evidence vouches for.

    def __bool__(self) -> bool:
        return self.accepted


def verify(
    evidence: Evidence,
    *,
    nonce: bytes,
    measurements: Mapping[str, Collection[str]],
    roots: Collection[str] = (),
    allow_debug: bool = False,
    tcb_statuses: Collection[str] = ("UpToDate",),
    now: datetime | None = None,
) -> Verdict:
    """Each name in `measurements` must have one of its values. `roots` take the place of AMD's and AWS's."""
    if len(nonce) < MIN_NONCE_BYTES:
        raise UsageError(f"A nonce needs {MIN_NONCE_BYTES} bytes or more. Make a random one for each check.")
    try:
        claims = _READERS[evidence.kind](evidence, _lowered(roots), (now or datetime.now(UTC)).astimezone(UTC))
    except UsageError:
        raise
    except InvalidSignature:
        return Verdict(False, evidence.kind, "its signature is wrong")
    except Exception as error:  # Whatever a parser makes of bad bytes, they are not accepted.
        said = " ".join(str(error).split())[:300]
        return Verdict(False, evidence.kind, said if type(error) is ValueError else f"it cannot be read ({said})")
    problems = [*_wrong_measurements(claims, measurements)]
    wanted = nonce if evidence.key is None else binding(nonce, evidence.key)
    if claims.data != (wanted.ljust(64, b"\0") if evidence.kind in ("tdx", "sev-snp") else wanted):
        problems.append("it was made for another nonce" + " or key" * (evidence.key is not None))
    if claims.debug and not allow_debug:
        problems.append("the machine allows debugging")
    if claims.tcb_status is not None and claims.tcb_status.lower() not in _lowered(tcb_statuses):
        problems.append(f"the platform's status is {claims.tcb_status}")
    problem = "; ".join(problems) or None
    return Verdict(not problem, evidence.kind, problem, claims.measurements, None if problem else evidence.key)


def _wrong_measurements(claims: Claims, allowed: Mapping[str, Collection[str]]) -> Iterator[str]:
    if not allowed:
        yield "no measurement is allowed, so any program would pass"
    for name, values in allowed.items():
        if claims.measurements.get(name) not in _lowered(values):
            yield f"its {name} is {claims.measurements.get(name, 'missing')}, which is not allowed"


def _lowered(values: Collection[str]) -> set[str]:
    return {value.lower() for value in ([values] if isinstance(values, str) else values)}
