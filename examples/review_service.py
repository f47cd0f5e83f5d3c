"""Document review as a service: remit serve --service examples/review_service.py

Anyone with a token may call it. With PAY_TO, X402_FACILITATOR and RPC_URL set, anyone else may buy a review for test
USDC on Base Sepolia.
"""

import os

from remit.services import Asset, Payments, Service, document_review

payments = None
if "PAY_TO" in os.environ:
    payments = Payments(
        prices={"review": "0.50"},
        asset=Asset("eip155:84532", "0x036CbD53842c5426634e7929541eC2318f3dCF7e", "USDC", "2"),
        pay_to=os.environ["PAY_TO"],
        facilitator=os.environ["X402_FACILITATOR"],
        rpc=os.environ["RPC_URL"],
        on_failure="retry",
    )

reviews = Service("reviews", document_review, payments=payments, concurrency=1)
