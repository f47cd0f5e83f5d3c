import remit


@remit.tool(trusted=True)
def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b
