"""Finished effects are remembered."""

import asyncio
import itertools
from unittest import mock

import pytest
from support import allowing, journal

import remit
from remit.journal.erasure import Erasure
from remit.runtime.retries import queue_retry
from remit.testing import ScriptedModel, call

PAY = call("pay", to="acme", cents=5)
DELEGATE = call("task", subagent="payer", prompt="Pay acme.")
OUTAGE = remit.RunError("model", "unavailable", "The provider is down.")
WITH_PAYER = allowing("pay") | {"subagents": {"payer": {"description": "Pays.", "prompt": "Pay."}}}


def test_a_failed_subagents_payment_is_told_to_its_parent(ledger):
    ledger.agent(DELEGATE, PAY, OUTAGE, "Done.", profile=WITH_PAYER).run("Go.")
    assert '"to": "acme"' in ledger.told()[0]


@pytest.mark.parametrize("again", [[DELEGATE, PAY], [call("pay", to="ACME", cents=6)]])
def test_a_failed_subagents_payment_is_not_repeated_unasked(ledger, again):
    run = ledger.agent(DELEGATE, PAY, OUTAGE, *again, profile=WITH_PAYER).run("Pay acme.")
    assert (run.approvals[0].rule, ledger.paid) == ("earlier_attempt", [("acme", 5)])


def test_a_retry_asks_before_it_repeats_a_payment_and_shows_the_first(ledger):
    agent = ledger.agent(PAY, OUTAGE, PAY, profile=allowing("pay"))
    failed = agent.run("Go.")
    assert failed.calls[0].id in agent.retry(failed.id).approvals[0].reason
    assert ledger.paid == [("acme", 5)]


def test_a_retry_pays_someone_else_unasked(ledger):
    agent = ledger.agent(PAY, OUTAGE, call("pay", to="beta", cents=5), "Done.", profile=allowing("pay"))
    assert agent.retry(agent.run("Go.").id).status == "completed"


@pytest.fixture
def drifting(ledger):
    """A workflow whose payment differs at each try, and which fails afterwards."""
    amounts = itertools.count(1)

    @remit.workflow(profile=allowing("pay"), tools=[ledger.pay], model=ScriptedModel())
    async def settle(flow, note):
        await flow.step("pay", ledger.pay, to="acme", cents=next(amounts))
        raise RuntimeError("The mail server is down.")

    return settle


def test_a_workflows_retry_asks_when_a_finished_write_has_other_arguments(drifting, ledger):
    again = drifting.retry(drifting.run(note="").id)
    assert (again.approvals[0].rule, ledger.paid) == ("earlier_attempt", [("acme", 1)])


def test_an_attempt_is_not_erased_before_its_retry_which_holds_its_input(ledger):
    @remit.workflow(profile=allowing("pay"), tools=[ledger.pay], model=ScriptedModel())
    async def settle(flow, note):
        await flow.step("pay", ledger.pay, to="acme", cents=1)
        raise RuntimeError("The mail server is down.")

    first = settle.run(note="private")
    second = settle.retry(first.id)
    with pytest.raises(remit.ConflictError, match=f"Erase {second.id} first"):
        remit.Runtime().erase(first.id)
    settle.retry(second.id)
    assert ledger.paid == [("acme", 1)]


def test_an_erased_attempt_cannot_be_retried(drifting):
    remit.Runtime().erase((failed := drifting.run(note="")).id)
    with pytest.raises(remit.RemitError, match="erased"):
        drifting.retry(failed.id)


def test_the_turn_after_an_erased_attempt_still_asks(ledger):
    agent = ledger.agent(PAY, OUTAGE, PAY, profile=allowing("pay"))
    remit.Runtime().erase((failed := agent.run("Go.")).id)
    assert agent.run("Try again.", thread=failed.thread).approvals[0].rule == "earlier_attempt"


def test_a_queued_retry_remembers_an_attempt_that_was_erased_meanwhile(ledger):
    agent = ledger.agent(PAY, OUTAGE, OUTAGE, PAY, "Done.", profile=allowing("pay"))
    first = agent.run("Go.")
    second = agent.run("Try again.", thread=first.thread)
    remit.Runtime().erase(first.id)
    again = agent.resume(asyncio.run(queue_retry(journal(), second.id, None, None)))
    assert (ledger.paid, again.approvals[0].rule) == ([("acme", 5)], "earlier_attempt")


def test_an_erased_retry_leaves_what_its_subagent_did(ledger):
    agent = ledger.agent(OUTAGE, DELEGATE, PAY, "Paid.", OUTAGE, PAY, "Done.", profile=WITH_PAYER)
    first = agent.run("Pay acme.")
    remit.Runtime().erase(agent.retry(first.id).id)
    again = agent.run("Pay acme.", thread=first.thread)
    assert (ledger.paid, again.approvals[0].rule) == ([("acme", 5)], "earlier_attempt")


def test_an_erasure_that_was_cut_short_leaves_what_the_subagent_did(ledger, monkeypatch):
    agent = ledger.agent(DELEGATE, PAY, "Paid.", OUTAGE, PAY, "Done.", profile=WITH_PAYER)
    failed = agent.run("Pay acme.")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="disk"):
        patch.setattr(Erasure, "drop_blobs", mock.Mock(side_effect=OSError("The disk has failed.")))
        remit.Runtime().erase(failed.id)
    again = agent.run("Pay acme.", thread=failed.thread)
    assert (ledger.paid, again.approvals[0].rule) == ([("acme", 5)], "earlier_attempt")


def test_an_erased_attempt_leaves_what_it_was_only_told_of(ledger):
    steps = [{"id": "a", "prompt": "Pay.", "optional": True}, {"id": "b", "prompt": "Make sure.", "needs": ["a"]}]
    model = ScriptedModel(PAY, OUTAGE, OUTAGE)
    remit.Mission({"profile": allowing("pay"), "steps": steps}, tools=[ledger.pay], model=model).run()
    (told,) = journal().runs.newest(1, kind="agent")
    remit.Runtime().erase(told.related)
    again = ledger.agent(PAY, "Done.", profile=allowing("pay")).run("Try again.", thread=told.thread)
    assert (ledger.paid, again.approvals[0].rule) == ([("acme", 5)], "earlier_attempt")


def test_an_erased_attempt_whose_write_was_refused_leaves_nothing():
    @remit.tool
    def post() -> str:
        raise remit.ToolError("Closed.")

    model = ScriptedModel(call("post"), OUTAGE, call("post"), "Done.")
    agent = remit.Agent(allowing("post"), tools=[post], model=model)
    remit.Runtime().erase((failed := agent.run("Go.")).id)
    assert agent.run("Try again.", thread=failed.thread).status == "completed"


@pytest.mark.parametrize("erased", [False, True])
def test_a_child_that_goes_on_with_a_thread_asks_after_its_failed_turn(ledger, erased):
    payer = ledger.agent(PAY, OUTAGE, PAY, "Done.", profile=allowing("pay"))

    @remit.tool(effect="read", trusted=True)
    def ask_payer() -> str:
        return payer.run("Pay.", thread="payer").status

    desk = remit.Agent(tools=[ask_payer], model=ScriptedModel(*[call("ask_payer"), "Done."] * 2))
    first = desk.run("Go.")
    if erased:
        remit.Runtime().erase(first.id)
    again = desk.run("Go.")
    assert (ledger.paid, again.approvals[0].rule) == ([("acme", 5)], "earlier_attempt")


def test_a_parent_is_told_what_its_failed_childs_own_subagent_did(ledger):
    child = ledger.agent(DELEGATE, PAY, "Paid.", OUTAGE, profile=WITH_PAYER).as_tool(name="clerk")
    ledger.agent(call("clerk", prompt="Pay acme."), "Done.", tools=[child]).run("Pay acme.")
    assert '"to": "acme"' in ledger.told()[0]


def test_a_missions_step_is_told_of_a_failed_steps_payment_and_asks(ledger):
    steps = [{"id": "a", "prompt": "Pay.", "optional": True}, {"id": "b", "prompt": "Make sure.", "needs": ["a"]}]
    model = ScriptedModel(PAY, OUTAGE, PAY)
    mission = remit.Mission({"profile": allowing("pay"), "steps": steps}, tools=[ledger.pay], model=model).run()
    assert (mission["waits"][0]["rule"], ledger.paid) == ("earlier_attempt", [("acme", 5)])
    assert '"to": "acme"' in model.requests[-1].messages[0].text
