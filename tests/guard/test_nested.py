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
    tool = remit.tool(delegate, effect="read", **declared)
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


def test_one_that_blocks_the_event_loop_does_not_wait_for_a_child_on_that_loop():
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
        with remit.Guard().turn("Think.") as turn:
            turn.used(MODEL, 1, 1)
        done.set()
        await holding

    assert desk(delegate).run("Go.").usage.turns == 3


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
