"""A guarded turn whose agent runs inside a `read` that times out."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context

import pytest
from support import allowing, journal

import remit
from remit.testing import ScriptedModel, call


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """So that no turn lets go merely because its agent is quiet."""
    monkeypatch.setattr("remit.engines.guard.engine.QUIET_SECONDS", 600)


def run_with(delegate, *replies, tools=()):
    tool = remit.tool(delegate, name="delegate", effect="read", trusted=True)
    model = ScriptedModel(call("delegate"), *replies, "Done.")
    return remit.Agent(allowing(budget={"seconds": 20}), tools=[tool, *tools], model=model).run("Go.")


def inner():
    return journal().state(journal().runs.newest(1, kind="guard")[0].id)


async def left_open(guard, *tools):
    """As under a framework, none of whose hooks tells that its agent was cancelled."""
    return await guard.turn("Work.", tools=tools, thread="inner").__aenter__()


def cut_off_in_a_tool(effect):
    async def delegate():
        async def work():
            limit.reschedule(0)
            await asyncio.Event().wait()

        async with asyncio.timeout(None) as limit:
            turn = await left_open(remit.Guard(allowing("work"), tools={"work": {"effect": effect}}), work)
            await turn.acall("1", "work", {})

    return delegate


@pytest.mark.parametrize(("effect", "status"), [("read", "failed"), ("write", "in_doubt")])
def test_it_is_cancelled_when_its_parent_ends(effect, status):
    helper = remit.Agent(model=ScriptedModel("Yes.")).as_tool(name="helper")  # It starts once the turn has let go.
    run = run_with(cut_off_in_a_tool(effect), call("helper", prompt="Well?"), tools=[helper])
    assert (run.status, run.calls[1].result) == ("completed", "Yes.")
    assert (inner().status, [each.status for each in inner().calls.values()]) == ("cancelled", [status])


def test_its_parent_can_be_erased():
    remit.Runtime().erase((run := run_with(cut_off_in_a_tool("read"))).id)
    assert journal().runs.find(run.id).erased


def test_one_that_still_runs_in_a_thread_is_stopped_at_its_next_step():
    paid, began, go_on, stopped = [], threading.Event(), threading.Event(), []

    def pay(to: str):
        paid.append(to)
        began.set()
        go_on.wait()

    def work():
        with pytest.raises(remit.RunError), remit.Guard(allowing("pay")).turn("Pay.", tools=[pay]) as turn:
            turn.call("1", "pay", {"to": "ACME"})
            turn.call("2", "pay", {"to": "BETA"})

    async def delegate():
        stopped.append(ThreadPoolExecutor(1).submit(copy_context().run, work))
        await asyncio.to_thread(began.wait)
        raise TimeoutError

    run_with(delegate)
    go_on.set()
    stopped[0].result(20)
    assert (inner().status, [each.status for each in inner().calls.values()]) == ("cancelled", ["in_doubt"])
    assert paid == ["ACME"]


@pytest.mark.parametrize("state", ["asked", "approved", "in doubt"])
def test_one_that_has_paused_for_a_person_outlasts_its_parent(state):
    def pay():
        raise ConnectionError

    async def delegate():
        turn = await left_open(remit.Guard(allowing("pay") if state == "in doubt" else None), pay)
        with suppress(remit.WaitingError):
            await turn.acall("1", "pay", {})
        if state == "approved":
            remit.Runtime().approvals()[0].approve()
        raise TimeoutError

    assert (run_with(delegate).status, inner().ended) == ("completed", None)


def test_one_that_its_framework_paused_in_a_call_that_returned_outlasts_its_parent():
    async def delegate():
        await left_open(remit.Guard())

    assert (run_with(delegate).status, inner().ended) == ("completed", None)
