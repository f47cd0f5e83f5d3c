"""Approvals, plans, questions and calls in doubt."""

from typing import Any, Literal

from fastapi import APIRouter

from remit.app import inbox
from remit.app.identity import Identity
from remit.app.service import Service
from remit.server.access import Access
from remit.server.routes.chat import Body


class Decision(Body):
    decision: Literal["approve", "reject"]
    reason: str | None = None
    edit: dict[str, Any] | None = None
    for_run: bool = False


class Answer(Body):
    answer: str | dict[str, Any]


class Resolution(Body):
    done: bool
    force: bool = False


def add_routes(router: APIRouter, service: Service, access: Access) -> None:
    approver = access.needs("approvals", "approver")

    @router.get("/v1/approvals")
    async def approvals(who: Identity = approver) -> Any:
        """Everything in the tenant that waits for a person, oldest first."""
        return inbox.pending(service, who)

    @router.post("/v1/approvals/{approval}")
    async def decide(approval: str, body: Decision, who: Identity = access.needs(None)) -> Any:
        """Needs the approver role, except for the plan of one's own run. The run then goes on."""
        if body.decision == "approve":
            return service.summary(await inbox.approve(service, who, approval, body.edit, body.for_run))
        return service.summary(await inbox.reject(service, who, approval, body.reason))

    @router.post("/v1/questions/{question}")
    async def answer(question: str, body: Answer, who: Identity = access.needs("chat")) -> Any:
        return service.summary(await inbox.answer(service, who, question, body.answer))

    @router.post("/v1/runs/{run}/calls/{call}/resolution")
    async def resolve(run: str, call: str, body: Resolution, who: Identity = approver) -> Any:
        return service.summary(await inbox.resolve(service, who, run, call, body.done, body.force))
