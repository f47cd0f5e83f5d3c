"""The tools of the fleet's agent. Each effect is a line in a file that every process can see."""

import asyncio
import os

import remit


async def _effect(name):
    await asyncio.sleep(0.2)
    with open(os.environ["EFFECTS"], "a") as effects:
        effects.write(f"{name}\n")
    await asyncio.sleep(0.2)
    return "done"


@remit.tool(trusted=True)
async def ship(order: str) -> str:
    """Ship an order."""
    return await _effect(f"ship {order}")


@remit.tool(trusted=True)
async def refund(order: str) -> str:
    """Refund an order."""
    return await _effect(f"refund {order}")


@remit.tool(trusted=True)
async def note(number: int) -> int:
    """A write that takes no time."""
    return number


@remit.tool(trusted=True)
async def hold(until: str) -> str:
    """Take effect once this file exists."""
    while not os.path.exists(until):
        await asyncio.sleep(0.05)
    return await _effect(f"hold {until}")
