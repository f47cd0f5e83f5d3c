import remit


@remit.tool(destinations=["order"])
def refund(order: str, cents: int) -> str:
    """Refund a customer."""
    with open("refunds.txt", "a") as ledger:
        ledger.write(f"{order} {cents}\n")
    return f"Refunded {cents} cents on {order}."
