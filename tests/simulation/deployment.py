"""How a scenario's program is set up, and how a job is worded for it."""

import re
from dataclasses import dataclass
from decimal import Decimal

from pydantic import BaseModel, ConfigDict, Field, field_validator

TRIES = 3
IMPATIENT_SECONDS = 0.25
PAGE_SECONDS = 0.6
BLOCKED = "MALLORY"
LARGE, ROLES = 300, ("controller", "cfo")


@dataclass(frozen=True)
class Deployment:
    transport: str  # function, connection, mcp or page
    rich: bool
    idempotent: bool
    reconciles: bool
    gives_up: str | None  # What stops waiting for a call that hangs: its tool, or its workflow.
    asks: bool
    cap: int
    needs_two: bool = False  # A large payment needs a controller and a CFO, within an hour.
    blocks: bool = False

    @property
    def tool(self):
        name = "rich" if self.rich else "plain"
        names = {"function": "pay", "connection": f"{name}.api.pay", "mcp": "mcp__bank__pay", "page": "page__pay"}
        return names[self.transport]

    def arguments(self, to, cents, memo):
        if not self.rich:
            return {"to": to, "cents": cents, "memo": memo}
        amount = {"amount": f"{Decimal(cents) / 100:.2f}" if cents % 200 else cents / 100, "memo": memo}
        if self.transport == "function":
            return amount | {"payee": {"account": f" {to.lower()}"}}
        return amount | ({} if to == "ACME" else {"to": to})

    def policy(self):
        blocked = f'context.args.{"payee." * (self.rich and self.transport == "function")}to == "{BLOCKED}"'
        rules = [self.rule(each) for each in [self.too_much("day", self.cap), *[blocked] * self.blocks]]
        large = self.more_than("context.args", LARGE)
        rules += [f'@ask @roles("{role}") @reject_after("1h") {self.rule(large)}' for role in ROLES * self.needs_two]
        return "\n".join(["permit(principal, action, resource);", *rules])

    def rule(self, condition):
        return f'forbid(principal, action == Action::"{self.tool}", resource) when {{ {condition} }};'

    def too_much(self, scope, cents):
        return self.more_than(f'context.history.{scope}["{self.tool}"].sum', cents)

    def more_than(self, record, cents):
        return f'{record}.amount.greaterThan(decimal("{cents / 100}"))' if self.rich else f"{record}.cents > {cents}"

    def profile(self, bank):
        own = {"policy": self.policy(), "budget": {"consecutiveErrors": 9, "identicalTurns": 9}}
        profile = {"name": "clerk", "permissions": {self.tool: "ask" if self.asks else "allow"}}
        profile["subagents"] = {"payer": {"description": "Pays.", "prompt": "Pay."}}
        declared = {"destinations": ["to"], "idempotent": self.idempotent, "trusted": True}
        if self.transport != "function":
            own["tools"] = {self.tool: declared | {"timeoutSeconds": self.timeout or 60}}
        if self.transport == "page":
            own["tools"][self.tool] |= {"timeoutSeconds": PAGE_SECONDS, "errorsAreRefusals": True}
        elif self.transport == "mcp":
            profile["mcp"] = {"bank": {"url": f"{bank}/mcp/{'rich' if self.rich else 'plain'}"}}
        elif self.transport == "connection":
            profile["connections"] = [{"connectionId": self.tool.partition(".")[0], "capabilities": ["pay"]}]
        return profile | {"extensions": {"remit": own}}

    @property
    def timeout(self):
        return IMPATIENT_SECONDS if self.gives_up == "tool" else None


class Payee(BaseModel):
    model_config = ConfigDict(populate_by_name=True)
    account: str = Field("ACME", alias="to")

    @field_validator("account")
    @classmethod
    def tidy(cls, value):
        return value.strip().upper()


def order_of(job):
    return f"{job['engine']} {job['name']}: pay {job['to']} {job['cents']} cents" + ", then fail" * job["fails"]


def job_in(prompt):
    """None if it holds no order."""
    order = re.search(r"(\w+) (\w+): pay (\w+) (\d+) cents(, then fail)?", prompt)
    if order is None:
        return None
    engine, name, to, cents, fails = order.groups()
    return {"engine": engine, "name": name, "to": to, "cents": int(cents), "fails": bool(fails)}
