"""A guarded turn that paused for a person, and goes on inside a tool of a run that it did not begin in."""

import asyncio
from contextlib import contextmanager, suppress
from decimal import Decimal

import pytest
from support import allowing, forbidding, journal

import remit
from remit.testing import ScriptedModel, call

MODEL = "openai/gpt-4o-mini"


def desk(delegate, *replies, profile=None, **declared):
    tool = remit.tool(delegate, name="delegate", effect="read", **{"trusted": True} | declared)
    return remit.Agent(profile, tools=[tool], model=ScriptedModel(*replies or [call("delegate")], "Done."))


class Clerk:
    def __init__(self, **declared):
        self.guard, self.paid = remit.Guard(tools={"pay": {"trusted": True} | declared}), []

    def pay(self, to: str) -> str:
        self.paid.append(to)
        return "paid"

    def turn(self):
        return self.guard.turn("Pay.", tools=[self.pay], thread="inner")

    def pause(self):
        with suppress(remit.WaitingError), self.turn() as turn:
            for _ in range(3):
                turn.used(MODEL, 1_000_000, 0)
            turn.call("1", "pay", {"to": "ACME"})
        self.run = turn.run
        remit.Runtime().approvals()[0].approve()

    @contextmanager
    def resumed(self):
        with self.turn() as turn:
            turn.call("1", "pay", {"to": "ACME"})
            turn.used(MODEL, 1_000_000, 0)
            yield turn

    def finish(self):
        with self.resumed():
            pass


def delegated(run):
    state = journal().state(run.id)
    return state.replies - len(state.turns), state.input_tokens // 1_000_000, state.delegated_calls, state.delegated_usd


ONE_REPLY_AND_CALL = (1, 1, 1, Decimal("0.15"))


@pytest.fixture
def clerk():
    (clerk := Clerk()).pause()
    return clerk


def test_a_chats_next_turn_pays_for_what_it_resumes():
    clerk = Clerk()
    first = desk(clerk.pause).run("Go.", thread="chat")
    second = desk(clerk.finish).run("Go on.", thread="chat")
    assert (delegated(first), delegated(second)) == ((3, 3, 0, Decimal("0.45")), ONE_REPLY_AND_CALL)
    assert [effect["tool"] for effect in second.summary()["effects"]] == ["pay"]


def test_it_gets_what_its_host_has_left_and_leaves_it_nothing(clerk):
    made = []

    def delegate():
        with clerk.resumed() as turn:
            while True:
                turn.check_budget()
                made.append(turn.used(MODEL, 1, 1))

    run = desk(delegate, profile=allowing(budget={"turns": 4})).run("Go.")
    assert (len(made), run.status, run.usage.turns) == (2, "failed", 4)


def test_a_sibling_gets_only_what_it_has_left(clerk):
    def delegate():
        clerk.finish()
        with remit.Guard().turn("Think.") as turn:
            turn.used(MODEL, 1, 1)

    assert "no turns left" in desk(delegate, profile=allowing(budget={"turns": 2})).run("Go.").calls[0].result


@pytest.mark.parametrize("error", [KeyError, TimeoutError])
def test_its_spending_and_labels_reach_a_host_whose_tool_fails(error):
    (clerk := Clerk(trusted=False, confidential=True)).pause()

    def delegate():
        clerk.finish()
        raise error

    state = journal().state((run := desk(delegate).run("Go.")).id)
    assert (delegated(run), state.untrusted, state.confidential) == (ONE_REPLY_AND_CALL, True, True)


def test_a_host_that_was_cut_off_counts_what_was_spent_inside_it_and_no_more(clerk):
    async def cut_off():
        spent = asyncio.Event()

        def wait_again():
            with suppress(remit.WaitingError), clerk.resumed() as turn:
                turn.call("2", "pay", {"to": "BETA"})

        async def delegate():
            await asyncio.to_thread(wait_again)
            spent.set()
            await asyncio.Event().wait()

        driving = asyncio.create_task(desk(delegate).arun("Go."))
        await spent.wait()
        driving.cancel()
        await asyncio.wait([driving])

    async def delegate():
        pass

    asyncio.run(cut_off())
    remit.Runtime().approvals()[0].approve()
    with clerk.resumed() as turn:
        turn.call("2", "pay", {"to": "BETA"})
    agent = remit.Agent(tools=[remit.tool(delegate, effect="read", trusted=True)], model=ScriptedModel("", "Done."))
    assert delegated(agent.resume(journal().runs.newest(1, kind="agent")[0].id)) == ONE_REPLY_AND_CALL


def test_it_counts_once_where_its_host_is_a_child_of_its_parent():
    clerk = Clerk()

    def delegate():
        clerk.pause()
        desk(clerk.finish).run("Go on.")

    assert delegated(desk(delegate).run("Go.")) == (6, 4, 2, Decimal("0.60"))


def test_its_host_outlasts_its_erasure(clerk):
    def delegate():
        clerk.finish()

    def erase():
        remit.Runtime().erase(clerk.run)

    tools = [remit.tool(each, effect="read") for each in (delegate, erase)]
    run = remit.Agent(tools=tools, model=ScriptedModel(call("delegate"), call("erase"), "Done.")).run("Go.")
    assert (run.calls[1].status, run.status, delegated(run)) == ("completed", "completed", ONE_REPLY_AND_CALL)


def test_what_it_did_for_a_call_that_then_failed_is_not_repeated_unasked(clerk):
    def delegate():
        clerk.finish()
        raise KeyError("total")

    def again():
        with suppress(remit.WaitingError), remit.Guard(allowing("pay")).turn("Pay.", tools=[clerk.pay]) as turn:
            turn.call("1", "pay", {"to": "ACME"})

    tools = [remit.tool(each, effect="read", trusted=True) for each in (delegate, again)]
    remit.Agent(tools=tools, model=ScriptedModel(call("delegate"), call("again"), "Done.")).run("Go.")
    assert (clerk.paid, [each.rule for each in remit.Runtime().approvals()]) == (["ACME"], ["earlier_attempt"])


def test_its_host_does_not_repeat_unasked_what_it_did_for_a_call_that_then_failed(clerk):
    def finish():
        clerk.finish()
        raise KeyError("total")

    tools = [remit.tool(finish, effect="read", trusted=True), remit.tool(clerk.pay, trusted=True)]
    model = ScriptedModel(call("finish"), call("pay", to="ACME"), "Done.")
    run = remit.Agent(allowing("pay"), tools=tools, model=model).run("Go.")
    assert (clerk.paid, [each.rule for each in run.approvals]) == (["ACME"], ["earlier_attempt"])


@pytest.mark.parametrize("erased", [False, True])
def test_what_it_did_before_it_paused_is_not_repeated_unasked_after_its_host_fails(erased):
    (clerk := Clerk()).pause()
    with suppress(remit.WaitingError), clerk.resumed() as turn:
        turn.call("2", "pay", {"to": "BETA"})
    remit.Runtime().approvals()[0].reject()

    def give_up():
        with clerk.turn() as turn:
            turn.call("2", "pay", {"to": "BETA"})

    failed = desk(give_up, call("delegate"), remit.RunError("model", "down", "503")).run("Go.", thread="chat")
    if erased:
        remit.Runtime().erase(failed.id)
    run = paying_desk(clerk, allowing("pay"), call("pay", to="ACME")).run("Again.", thread="chat")
    assert (clerk.paid, [each.rule for each in run.approvals]) == (["ACME"], ["earlier_attempt"])


def test_the_retry_of_its_host_is_told_what_it_did_and_asks_before_a_repeat(clerk):
    failed = paying_desk(clerk, allowing("pay", budget={"turns": 3}), call("finish"), call("pay", to="BETA")).run("Go.")
    tools = [remit.tool(clerk.finish, effect="read", trusted=True), remit.tool(clerk.pay, trusted=True)]
    again = remit.Agent(allowing("pay"), tools=tools, model=(model := ScriptedModel(call("pay", to="ACME"))))
    run = again.retry(failed.id)
    assert (clerk.paid, [each.rule for each in run.approvals]) == (["ACME", "BETA"], ["earlier_attempt"])
    assert "ACME" in model.requests[0].messages[0].text


@pytest.mark.parametrize("label", [{}, {"trusted": False}, {"confidential": True}])
@pytest.mark.parametrize("source", ["an earlier call", "the tool"])
def test_it_takes_on_its_hosts_labels(clerk, label, source):
    def look():
        return "a page"

    def delegate():
        with suppress(remit.WaitingError):
            clerk.finish()

    labels = (label, {}) if source == "an earlier call" else ({}, label)
    declared = zip((look, delegate), labels, strict=True)
    tools = [remit.tool(each, effect="read", **{"trusted": True} | given) for each, given in declared]
    remit.Agent(tools=tools, model=ScriptedModel(call("look"), call("delegate"), "Done.")).run("Go.")
    state = journal().state(clerk.run)
    assert (state.untrusted, state.confidential) == ("trusted" in label, "confidential" in label)


def test_it_takes_on_the_labels_of_an_earlier_child_of_the_same_call(clerk):
    def delegate():
        with remit.Guard().turn("Look.") as turn:
            turn.saw("a private page", confidential=True)
        with suppress(remit.WaitingError):
            clerk.finish()

    desk(delegate).run("Go.")
    state = journal().state(clerk.run)
    assert (state.untrusted, state.confidential) == (True, True)


@pytest.mark.parametrize("trusted", [True, False])
def test_an_approved_call_is_not_asked_about_again_in_the_chats_next_turn(trusted):
    clerk = Clerk(destinations=["to"])
    desk(clerk.pause, trusted=trusted).run("Pay ACME.", thread="chat")
    desk(clerk.finish, trusted=trusted).run("Go on.", thread="chat")
    assert clerk.paid == ["ACME"]


def paying_desk(clerk, profile, *replies):
    tools = [remit.tool(clerk.finish, effect="read", trusted=True), remit.tool(clerk.pay, trusted=True)]
    return remit.Agent(profile, tools=tools, model=ScriptedModel(*replies, "Done."))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("cap", ["run", "thread", "day"])
def test_it_and_its_host_cannot_pass_a_cap_together(clerk, cap, order):
    profile = forbidding("pay", f"context.history.{cap}.pay.count > 1")
    paying_desk(clerk, profile, *[call("finish"), call("pay", to="BETA")][::order]).run("Go.")
    assert len(clerk.paid) == 1


def test_its_writes_are_among_its_hosts_actions(clerk):
    run = paying_desk(clerk, allowing("pay", budget={"actions": 1}), call("finish"), call("pay", to="BETA")).run("Go.")
    assert [each.rule for each in run.approvals] == ["budget.actions"]


@pytest.mark.parametrize("roll_up_from", [1, 16])
@pytest.mark.parametrize("cap", ["run", "thread", "day"])
def test_its_call_is_totalled_once(cap, roll_up_from, monkeypatch):
    monkeypatch.setattr("remit.journal.tallies._ROLL_UP_FROM", roll_up_from)
    desk((clerk := Clerk()).pause).run("Go.", thread="chat")
    replies = call("finish"), *(call("pay", to=to) for to in "BCD")
    paying_desk(clerk, forbidding("pay", f"context.history.{cap}.pay.count > 3"), *replies).run("Go.", thread="chat")
    assert clerk.paid == ["ACME", "B", "C"]


@pytest.mark.parametrize("depth", ["child", "guarded grandchild"])
@pytest.mark.parametrize("order", [1, -1])
def test_an_agent_inside_its_tool_and_its_host_cannot_pass_a_cap_together(order, depth):
    paid, guard = [], remit.Guard(tools={"settle": {"trusted": True}})

    def pay(to: str):
        paid.append(to)

    def guarded():
        with remit.Guard(allowing("pay")).turn("Pay.", tools=[pay]) as turn:
            turn.call("1", "pay", {"to": "ACME"})

    def settle():
        model = ScriptedModel(call("pay", to="ACME"), "Paid.")
        payer = remit.Agent(allowing("pay"), tools=[remit.tool(pay)], model=model)
        (payer if depth == "child" else desk(guarded)).run("Pay.")

    def finish():
        with suppress(remit.WaitingError), guard.turn("Settle.", tools=[settle], thread="inner") as turn:
            turn.call("1", "settle", {})

    finish()
    remit.Runtime().approvals()[0].approve()
    tools = [remit.tool(finish, effect="read", trusted=True), remit.tool(pay, trusted=True)]
    model = ScriptedModel(*[call("finish"), call("pay", to="BETA")][::order], "Done.")
    run = remit.Agent(forbidding("pay", "context.history.run.pay.count > 1"), tools=tools, model=model).run("Go.")
    assert (paid, run.status) == (["ACME", "BETA"][::order][:1], "completed")
