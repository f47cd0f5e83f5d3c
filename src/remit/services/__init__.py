"""Jobs that other programs call, for free or for pay. `remit serve --service FILE.py` hosts them."""

from typing import TYPE_CHECKING, Any

from remit.services.blueprint import Asset, Blueprint, Cron, Job, Payments, Service, Webhook
from remit.services.buying import buyer_tools

__all__ = ["Asset", "Blueprint", "Cron", "Job", "Payments", "Service", "Webhook", "buyer_tools", "document_review"]

if TYPE_CHECKING:
    from remit.services.reviewing import document_review
else:

    def __getattr__(name: str) -> Any:
        if name != "document_review":
            raise AttributeError(f"module 'remit.services' has no attribute {name!r}")
        from remit.services.reviewing import document_review

        return document_review
