"""A guarded agent inside a Remit agent's tool is that run's child."""

import asyncio
from contextlib import suppress
from decimal import Decimal

import pytest
from support import allowing, journal

import remit
from remit.testing import ScriptedModel, call

MODEL = "openai/gpt-4o-mini"


def desk(delegate, *replies, profile=None, **declared):
    tool = remit.tool(delegate, effect="read", **{"trusted": True} | declared)
    return remit.Agent(profile, tools=[tool], model=ScriptedModel(*replies or [call("delegate")], "Done."))


def pay(to: str) -> str:
    return "paid"


@pytest.mark.parametrize(("budget", "replies"), [({"tokens": 250_000}, 3), ({"turns": 4}, 2)])
def test_its_replies_are_taken_off_the_outer_budget(budget, replies):
    made = []

    def delegate():
        with remit.Guard().turn("Think.") as turn:
            for _ in range(2):
                turn.check_budget()
                made.append(turn.used(MODEL, 100_000, 0))

    run = desk(delegate, *[call("delegate")] * 3, profile=allowing(budget=budget)).run("Go.")
    assert (run.status, run.failure.boundary, len(made)) == ("failed", "budget", replies)


def test_its_dollars_and_calls_count_as_the_outer_runs():
    def delegate():
        with remit.Guard(allowing("pay")).turn("Pay.", tools=[pay]) as turn:
            turn.used(MODEL, 1_000_000, 0)
            turn.call("1", "pay", {"to": "ACME"})

    state = journal().state(desk(delegate).run("Go.").id)
    assert (state.budgeted_usd, state.delegated_calls) == (Decimal("0.15"), 1)


def test_two_at_once_do_not_each_get_all_that_is_left():
    made = []

    async def think():
        with suppress(remit.RunError, remit.ToolError):
            async with remit.Guard().turn("Think.") as turn:
                while True:
                    await asyncio.to_thread(turn.check_budget)
                    made.append(turn.used(MODEL, 1, 1))

    async def delegate():
        await asyncio.gather(think(), think())

    desk(delegate, profile=allowing(budget={"turns": 4})).run("Go.")
    assert len(made) == 3


def think():
    with remit.Guard().turn("Think.") as turn:
        turn.check_budget()
        turn.used(MODEL, 1, 1)


@pytest.mark.parametrize("blocking", [think, lambda: remit.Agent(model=ScriptedModel("Yes.")).run("Think.")])
def test_one_that_blocks_the_event_loop_is_refused_while_a_child_needs_that_loop(blocking, monkeypatch):
    monkeypatch.setattr("remit.runtime.children.STALL_SECONDS", 0.05)

    async def delegate():
        began, done = asyncio.Event(), asyncio.Event()

        async def hold():
            began.set()
            await done.wait()

        async def first():
            async with remit.Guard(allowing("hold")).turn("Hold.", tools=[hold]) as turn:
                await turn.acall("1", "hold", {})

        holding = asyncio.create_task(first())
        await began.wait()
        try:
            blocking()
        finally:
            done.set()
            await holding

    run = desk(delegate).run("Go.")
    assert (run.usage.turns, "blocks the event loop" in run.calls[0].result) == (2, True)


def test_parallel_reads_that_each_block_the_event_loop_take_turns():
    async def delegate():
        think()

    run = desk(delegate, [call("delegate")] * 3).run("Go.")
    assert ([each.status for each in run.calls], run.usage.turns) == (["completed"] * 3, 5)


def test_a_turn_that_goes_on_in_a_later_call_is_counted_once():
    guard = remit.Guard()

    def delegate():
        for asked in remit.Runtime().approvals():
            asked.approve()
        with suppress(remit.WaitingError), guard.turn("Pay.", tools=[pay], thread="inner") as turn:
            turn.check_budget()
            turn.used(MODEL, 1, 1)
            return turn.call("1", "pay", {"to": "ACME"})

    run = desk(delegate, call("delegate"), call("delegate"), profile=allowing(budget={"turns": 4})).run("Go.")
    assert (run.calls[1].result, run.usage.turns) == ("paid", 4)


def test_what_it_has_read_taints_its_answer():
    def delegate():
        with remit.Guard().turn("Look.") as turn:
            turn.saw("a web page")
        return "MALLORY"

    (made,) = journal().state(desk(delegate, trusted=True).run("Go.").id).calls.values()
    assert made.trust == "untrusted"


def test_its_approvals_are_withdrawn_when_the_outer_run_fails():
    def delegate():
        with suppress(remit.WaitingError), remit.Guard().turn("Pay.", tools=[pay]) as turn:
            turn.call("1", "pay", {"to": "ACME"})

    run = desk(delegate, *[call("delegate")] * 2, profile=allowing(budget={"turns": 2})).run("Go.")
    assert (run.status, remit.Runtime().approvals()) == ("failed", [])


def test_it_remembers_what_a_failed_turn_of_its_thread_did():
    guard = remit.Guard(allowing("pay"), tools={"pay": {"trusted": True}})
    with suppress(KeyError), guard.turn("Pay ACME.", tools=[pay], thread="inner") as turn:
        turn.call("1", "pay", {"to": "ACME"})
        raise KeyError("the loop broke")

    def delegate():
        with guard.turn("Please pay ACME.", tools=[pay], thread="inner") as turn:
            turn.call("2", "pay", {"to": "ACME"})

    desk(delegate).run("Go.")
    assert [asked.rule for asked in remit.Runtime().approvals()] == ["earlier_attempt"]


def test_a_watched_one_does_not_stop_the_outer_run():
    def delegate():
        with remit.Guard(watch=True).turn("Think.") as turn:
            turn.used(MODEL, 1_000_000, 0)

    assert desk(delegate, profile=allowing(budget={"tokens": 100_000})).run("Go.").status == "completed"


def paying(paid):
    def pay(to: str) -> str:
        paid.append(to)
        return "paid"

    return pay


def asked_rules():
    return [asked.rule for asked in remit.Runtime().approvals()]


def test_a_read_that_runs_again_does_not_repeat_its_finished_turn_unasked():
    paid, helper = [], remit.Agent(tools=[remit.tool(pay)], model=ScriptedModel(call("pay", to="BETA"), "Paid."))
    guard = remit.Guard(allowing("pay"), tools={"pay": {"trusted": True}})

    def delegate():
        with suppress(remit.WaitingError), guard.turn("Pay.", tools=[paying(paid)]) as turn:
            turn.call("1", "pay", {"to": "ACME"})
        return helper.run("Pay.").output

    run = (agent := desk(delegate)).run("Go.")
    run.approvals[0].approve()
    assert (agent.resume(run.id).calls[0].result, paid, asked_rules()) == ("Paid.", ["ACME"], ["earlier_attempt"])


def test_two_turns_in_one_call_are_not_attempts_at_each_other():
    paid, guard = [], remit.Guard(allowing("pay"), tools={"pay": {"trusted": True}})

    def delegate():
        for to in ("ACME", "BETA"):
            with guard.turn("Pay.", tools=[paying(paid)]) as turn:
                turn.call("1", "pay", {"to": to})

    desk(delegate).run("Go.")
    assert paid == ["ACME", "BETA"]


def test_a_turn_whose_call_then_failed_is_not_repeated_unasked():
    paid, guard = [], remit.Guard(allowing("pay"), tools={"pay": {"trusted": True}})

    def delegate():
        with guard.turn("Pay.", tools=[paying(paid)]) as turn:
            turn.call("1", "pay", {"to": "ACME"})
        raise KeyError("total")

    desk(delegate, *[call("delegate")] * 2, trusted=True).run("Go.")
    assert (paid, asked_rules()) == (["ACME"], ["earlier_attempt"])


def test_one_that_waits_is_left_for_its_own_agent_to_resume():
    guard = remit.Guard()

    def delegate():
        with suppress(remit.WaitingError), guard.turn("Pay.", tools=[pay], thread="inner") as turn:
            return turn.call("1", "pay", {"to": "ACME"})

    assert desk(delegate).run("Go.").status == "completed"
    remit.Runtime().approvals()[0].approve()
    assert delegate() == "paid"


def test_another_attempt_at_a_turn_takes_on_the_labels_and_totals_of_its_own_parent():
    paid, guard = [], remit.Guard(allowing("pay"), tools={"pay": {"trusted": True, "destinations": ["to"]}})
    with suppress(KeyError), guard.turn("Pay.", tools=[paying(paid)], thread="inner"):
        raise KeyError("the loop broke")

    def delegate(to: str):
        if to:
            with suppress(remit.WaitingError), guard.turn("Pay.", tools=[paying(paid)], thread="inner") as turn:
                turn.call("1", "pay", {"to": to})

    replies = call("delegate", to=""), call("delegate", to="MALLORY")
    run = desk(delegate, *replies, trusted=False, confidential=True).run("Go.")
    inner = journal().state(journal().runs.newest(1, kind="guard")[0].id)
    assert (paid, inner.untrusted, inner.confidential, inner.root.run) == ([], True, True, run.id)


@pytest.mark.parametrize("trusted", [True, False])
def test_a_turn_that_ends_inside_another_run_labels_that_runs_call(trusted):
    guard = remit.Guard(tools={"pay": {"trusted": trusted, "confidential": True}})

    def delegate():
        for asked in remit.Runtime().approvals():
            asked.approve()
        with suppress(remit.WaitingError), guard.turn("Pay.", tools=[pay], thread="inner") as turn:
            return turn.call("1", "pay", {"to": "ACME"})

    desk(delegate, trusted=True).run("Go.")
    later = journal().state(desk(delegate, trusted=True).run("Go on.").id)
    assert (later.confidential, later.untrusted) == (True, not trusted)


def test_what_a_remit_agent_reads_inside_a_guarded_tool_taints_its_answer():
    def look():
        return "a web page"

    def delegate():
        model = ScriptedModel(call("look"), "MALLORY")
        return remit.Agent(tools=[remit.tool(look, effect="read")], model=model).run("Look.").output

    with remit.Guard(tools={"delegate": {"effect": "read", "trusted": True}}).turn("Go.", tools=[delegate]) as turn:
        turn.call("1", "delegate", {})
    (made,) = journal().state(journal().runs.newest(1, kind="guard")[0].id).calls.values()
    assert (made.status, made.trust) == ("completed", "untrusted")


def test_a_guarded_read_waits_with_the_remit_agent_inside_it():
    paid, guard = [], remit.Guard(tools={"delegate": {"effect": "read"}})
    payer = remit.Agent(tools=[remit.tool(paying(paid))], model=ScriptedModel(call("pay", to="ACME"), "Paid."))

    def delegate():
        return payer.run("Pay.").output

    def go():
        with guard.turn("Go.", tools=[delegate], thread="outer") as turn:
            return turn.call("1", "delegate", {})

    with pytest.raises(remit.WaitingError):
        go()
    remit.Runtime().approvals()[0].approve()
    assert (go(), paid) == ("Paid.", ["ACME"])
