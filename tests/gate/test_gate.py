import pytest
from support import allowing, statuses

import remit
from remit.core.messages import Proposal
from remit.testing import call

PAY = call("pay", to="a", cents=5)


@pytest.mark.parametrize(
    ("proposal", "told"),
    [
        (call("refund"), "no tool named"),
        (call("bash", command="ls"), "no tool named"),
        (call("pay", to="a"), "cents"),
        (call("pay", to="a", cents=5, memo="x"), "memo"),
        (Proposal("pay", '{"to": "a", "cents": 5'), "not a valid JSON"),
        (Proposal("pay", '{"to": "a", "to": "b", "cents": 5}'), "twice"),
        (Proposal("pay", "[]"), "one object"),
    ],
)
def test_an_invalid_call_goes_back_to_the_model(ledger, proposal, told):
    run = ledger.agent(proposal, "Sorry.", profile=allowing("pay")).run("Go.")
    assert (run.status, statuses(run), ledger.paid) == ("completed", ["invalid"], [])
    assert told in ledger.told()[0]


@pytest.mark.parametrize(
    ("profile", "status"),
    [
        ({}, "pending"),
        ({"permissions": {"PAY": "allow"}}, "completed"),
        ({"permissions": {"*": "deny", "pay": "allow"}}, "completed"),
        ({"permissions": {"*": "allow", "pa*": "ask"}}, "pending"),
        ({"permissions": {"p*": "allow", "*y": "deny"}}, "denied"),
        ({"permissions": {"pay": "allow", "Pay": "ask"}}, "pending"),
        ({"permissions": {"pay": "allow"}, "tools": {"Pay": False}}, "denied"),
    ],
)
def test_permissions(ledger, profile, status):
    run = ledger.agent(PAY, "Done.", profile=profile).run("Go.")
    assert (statuses(run), len(ledger.paid)) == ([status], status == "completed")


@pytest.mark.parametrize(
    ("policy", "status"),
    [
        ("", "denied"),
        ('permit(principal == User::"ana", action == Action::"PAY", resource == Profile::"default");', "completed"),
        ('permit(principal == User::"bo", action, resource);', "denied"),
        ('@ask("why") forbid(principal, action, resource);', "denied"),
        ('permit(principal, action, resource); @ask("why") forbid(principal, action, resource);', "pending"),
        ('permit(principal, action, resource) when { context.effect == "write" && !context.untrusted };', "completed"),
    ],
)
def test_policies(ledger, policy, status):
    run = ledger.agent(PAY, "Done.", profile=allowing("pay"), policy=policy).run("Go.", user="ana")
    assert statuses(run) == [status]


@pytest.mark.parametrize(
    ("amount", "status"), [(9, "completed"), (9.5, "completed"), (10.5, "denied"), (10.00001, "denied")]
)
def test_a_number_is_a_decimal_and_one_that_cedar_cannot_hold_denies(ledger, amount, status):
    @remit.tool(effect="read")
    def quote(amount: float, note: str | None = None) -> str:
        return "ok"

    policy = """permit(principal, action, resource);
    forbid(principal, action == Action::"quote", resource) when { context.args.amount.greaterThan(decimal("10.0")) };"""
    run = ledger.agent(call("quote", amount=amount, note=None), "Done.", tools=[quote], policy=policy).run("Go.")
    assert statuses(run) == [status]


@pytest.mark.parametrize(
    ("policy", "message"),
    [("permit(", "not valid Cedar"), ('forbid(principal, action == Action::"pya", resource);', "pya")],
)
def test_a_bad_policy_starts_no_run(ledger, policy, message):
    with pytest.raises(remit.UsageError, match=message):
        ledger.agent(policy=policy).run("Go.")


def test_an_approval_counts_once_and_only_for_its_own_call(ledger):
    agent = ledger.agent(PAY, PAY, "Done.")
    first = agent.run("Go.")
    first.approvals[0].approve(by="ana")
    assert ledger.paid == []
    with pytest.raises(remit.ConflictError, match="approved by ana"):
        first.approvals[0].approve()
    second = agent.resume(first.id)
    assert (statuses(second), ledger.paid) == (["completed", "pending"], [("a", 5)])
    assert [approval.id for approval in remit.Runtime().approvals()] == [second.approvals[0].id]


def test_a_failing_tool_is_a_result_and_not_the_end(ledger):
    @remit.tool(effect="read")
    def broken() -> str:
        raise SystemExit(3)

    run = ledger.agent(call("broken"), "It broke.", tools=[broken]).run("Go.")
    assert (run.output, statuses(run)) == ("It broke.", ["failed"])


def test_the_tool_call_budget_holds_within_one_turn(ledger):
    agent = ledger.agent([PAY, call("pay", to="b", cents=1)], "Done.", profile=allowing("pay", budget={"toolCalls": 1}))
    assert (statuses(agent.run("Go.")), ledger.paid) == (["completed", "denied"], [("a", 5)])


def test_a_large_result_goes_to_a_blob_with_a_marked_excerpt(ledger):
    @remit.tool(effect="read")
    def dump() -> str:
        return "start " + "x" * 500_000 + " end"

    ledger.agent(call("dump"), "Done.", tools=[dump]).run("Go.")
    (told,) = ledger.told()
    assert len(told) < 33_000 and all(part in told for part in ("start", "characters left out", " end"))
