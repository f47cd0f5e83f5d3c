"""Intel TDX quotes. dcap-qvl checks the signatures, the revocation lists and the dates, up to Intel's root."""

from collections.abc import Collection
from datetime import datetime

from remit.attest.evidence import Claims, Evidence
from remit.core.errors import needs_extra

_REGISTERS = {"mrtd": "mr_td", "mrconfigid": "mr_config_id"} | {f"rtmr{n}": f"rt_mr{n}" for n in range(4)}


def claims(evidence: Evidence, roots: Collection[str], now: datetime) -> Claims:
    with needs_extra("attest", "Checking TDX evidence"):
        import dcap_qvl
    if evidence.collateral is None:
        raise ValueError("it comes without Intel's collateral")
    quote = dcap_qvl.parse_quote(evidence.report)
    if not quote.is_tdx():
        raise ValueError("it is not a TDX quote")
    collateral = dcap_qvl.QuoteCollateralV3.from_json(evidence.collateral)
    status = dcap_qvl.verify(evidence.report, collateral, int(now.timestamp())).status
    measurements = {name: getattr(quote.report, field).hex() for name, field in _REGISTERS.items()}
    return Claims(quote.report.report_data, measurements, bool(quote.report.td_attributes[0] & 1), status)
