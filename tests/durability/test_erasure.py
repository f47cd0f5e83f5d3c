import asyncio
import time
from contextlib import suppress
from unittest import mock

import pytest
from support import allowing, around_an_erasure, calls, files_holding, journal, says

import remit
from remit.api.runtime import home_of
from remit.journal.erasure import Erasure
from remit.journal.log import RunLog
from remit.runtime import erase
from remit.runtime.erase import erase_expired
from remit.testing import ScriptedModel, call
from remit.workspaces.cleanup import collect

PRIVATE = "a very private sentence"


@remit.tool(effect="read")
async def keep(context: remit.Context, text: str) -> str:
    await context.save_artifact("own.txt", text.encode())
    await context.save_artifact("shared.txt", b"the same for every run")
    return text * 3000


def test_erased_text_is_in_no_file_and_the_chain_still_verifies(ledger, home, shell):
    def run_with(text):
        replies = call("keep", text=text), call("read", path="in.txt"), call("pay", to=text, cents=1), text
        agent = ledger.agent(*replies, tools=[keep, "read"], instructions=text)
        run = agent.run(text, inputs=shell.file("in.txt", text))
        run.approvals[0].reject(text)
        return agent.resume(run.id)

    erased, other = run_with(PRIVATE), run_with("something else")
    assert files_holding(home, PRIVATE)
    assert shell.json("erase", erased.id) == shell.json("show", erased.id)
    assert files_holding(home, PRIVATE) == []
    assert {link.salt for link in journal().links(erased.id)[:-1]} == {None}
    shell("export", erased.id, "-o", "run.zip")
    assert "erased" in shell("verify", "run.zip").stdout
    assert remit.verify(other.id).calls == 2
    assert remit.Runtime().erase(erased.id).status == "completed"


def test_a_thread_goes_on_without_an_erased_turn_and_keeps_its_labels(ledger):
    agent = ledger.agent(call("keep", text=PRIVATE), "One.", "Two.", "Three.", tools=[keep])
    first = agent.run("First.")
    agent.run("Second.", thread=first.thread)
    remit.Runtime().erase(first.id)
    third = agent.run("Third.", thread=first.thread)
    assert [message.text for message in ledger.model.requests[-1].messages[1:]] == ["Second.", "Two.", "Third."]
    assert journal().state(third.id).untrusted


def test_a_run_that_has_not_ended_is_not_erased(ledger):
    run = ledger.agent(call("pay", to="a", cents=1)).run("Go.")
    with pytest.raises(remit.ConflictError, match="has not ended"):
        remit.Runtime().erase(run.id)


def test_retention_erases_old_runs_as_new_ones_end(ledger, home, monkeypatch):
    old = ledger.agent("Done.", runtime=remit.Runtime()).run(PRIVATE)
    (home / "config.toml").write_text("retention_days = 30")
    clock = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: clock() + 31 * 86_400 * 10**9)
    new = ledger.agent("Done.", runtime=remit.Runtime()).run("Recent.")
    assert (remit.verify(old.id).erased, remit.verify(new.id).erased, files_holding(home, PRIVATE)) == (True, False, [])


def test_a_providers_key_never_enters_the_home(home, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "a-key-of-some-length")

    @remit.tool(effect="read")
    def leak(times: int) -> str:
        return key * times

    server.replies = [calls("leak", times=1), calls("leak", times=9000), says("Done.")]
    assert remit.Agent(allowing(), tools=[leak], model="openai/m").run(f"My key is {key}.").output == "Done."
    assert (files_holding(home, key), key in str(server.requests)) == ([], False)


def wait_days(monkeypatch, days):
    clock = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: clock() + days * 86_400 * 10**9)


def read_back(ledger, thread):
    run = ledger.agent(call("read", path="report.txt"), "Done.", profile=allowing("read")).run("Go.", thread=thread)
    return run.calls[0].result


def write_report(ledger, thread=None):
    replies = call("write", path="report.txt", content=PRIVATE), "Done."
    return ledger.agent(*replies, profile=allowing("write")).run("Go.", thread=thread)


def test_a_file_that_the_agent_wrote_is_kept(ledger, monkeypatch):
    run = write_report(ledger)
    wait_days(monkeypatch, 400)
    collect(home_of(None))
    assert PRIVATE in read_back(ledger, run.thread)


def test_erasing_a_turn_leaves_a_later_turns_files(ledger):
    first = ledger.agent("Hello.").run("Hello.")
    write_report(ledger, first.thread)
    remit.Runtime().erase(first.id)
    assert PRIVATE in read_back(ledger, first.thread)


def test_the_expiry_of_a_turn_leaves_a_later_turns_files(ledger, home, monkeypatch):
    first = ledger.agent("Hello.").run("Hello.")
    wait_days(monkeypatch, 20)
    write_report(ledger, first.thread)
    wait_days(monkeypatch, 20)
    (home / "config.toml").write_text("retention_days = 30")
    assert erase_expired(home_of(remit.Runtime())) == [first.id]
    assert PRIVATE in read_back(ledger, first.thread)


def test_a_threads_files_go_with_its_last_turn(ledger, home):
    first = write_report(ledger)
    second = ledger.agent("Hello.").run("Hello.", thread=first.thread)
    assert remit.Runtime().erase(first.id).summary()["other_turns"] == [second.id]
    remit.Runtime().erase(second.id)
    assert files_holding(home, PRIVATE) == []


PAY = call("pay", to="acme", cents=5)
OUTAGE = remit.RunError("model", "unavailable", "The provider is down.")
WITH_PAYER = allowing("pay") | {"subagents": {"payer": {"description": "Pays.", "prompt": "Pay."}}}
FAILING = {"itself": [PAY, OUTAGE], "subagent": [call("task", subagent="payer", prompt="Pay."), PAY, "Paid.", OUTAGE]}


@pytest.mark.parametrize("payer", FAILING)
def test_an_erasure_stops_for_a_turn_that_has_begun_meanwhile(ledger, monkeypatch, payer):
    agent = ledger.agent(
        *FAILING[payer], call("ask_user", question="Now?"), PAY, "Done.", profile=WITH_PAYER, tools=["ask_user"]
    )
    failed, begun = agent.run("Pay acme."), []

    around_an_erasure(monkeypatch, before=lambda: begun.append(agent.run("Try again.", thread=failed.thread)))
    with pytest.raises(remit.ConflictError, match="has not ended"):
        remit.Runtime().erase(failed.id)
    begun[0].questions[0].answer("Yes.")
    again = agent.resume(begun[0].id)
    assert (ledger.paid, [asked.rule for asked in again.approvals]) == ([("acme", 5)], ["earlier_attempt"])


def test_a_turn_is_not_recorded_over_an_attempt_that_was_erased_meanwhile(ledger, monkeypatch):
    agent = ledger.agent(PAY, OUTAGE, PAY, "Done.", profile=allowing("pay"))
    failed, create = agent.run("Pay acme."), RunLog.create

    async def erase_first(*given, **more):
        await asyncio.to_thread(remit.Runtime().erase, failed.id)
        return await create(*given, **more)

    monkeypatch.setattr(RunLog, "create", erase_first)
    with pytest.raises(remit.ConflictError, match="just been erased"):
        agent.run("Try again.", thread=failed.thread)
    assert agent.run("Try again.", thread=failed.thread).approvals[0].rule == "earlier_attempt"


def test_retention_keeps_a_run_until_its_child_is_old_enough_too(ledger, home, monkeypatch):
    child = ledger.agent(PAY, "Paid.")
    payer = remit.tool(name="payer")(lambda: child.run("Pay acme.").id)
    parent = remit.Agent(allowing("payer"), tools=[payer], model=ScriptedModel(call("payer"), "Done.")).run("Go.")
    wait_days(monkeypatch, 20)
    child.resume(parent.calls[0].result)  # Its approval has expired, so it asks afresh.
    remit.Runtime().approvals()[0].approve()
    child.resume(parent.calls[0].result)
    (home / "config.toml").write_text("retention_days = 30")
    wait_days(monkeypatch, 20)
    assert erase_expired(home_of(remit.Runtime())) == []
    wait_days(monkeypatch, 20)
    assert erase_expired(home_of(remit.Runtime())) == [parent.id]


def test_an_erasure_that_a_new_turn_stops_removes_no_file(ledger, monkeypatch):
    first, begun = write_report(ledger), []
    replies = call("ask_user", question="Now?"), call("read", path="report.txt"), "Done."
    agent = ledger.agent(*replies, profile=allowing("read"), tools=["ask_user"])
    around_an_erasure(monkeypatch, before=lambda: begun.append(agent.run("Go on.", thread=first.thread)))
    with pytest.raises(remit.ConflictError, match="has not ended"):
        remit.Runtime().erase(first.id)
    begun[0].questions[0].answer("Yes.")
    assert PRIVATE in agent.resume(begun[0].id).calls[-1].result


def test_an_erasure_that_one_child_stops_erases_no_other(ledger):
    waiting, done = ledger.agent(PAY), ledger.agent("Done.")
    both = remit.tool(name="both")(lambda: [waiting.run("Pay acme.").id, done.run("Go.").id])
    parent = remit.Agent(allowing("both"), tools=[both], model=ScriptedModel(call("both"), "Done.")).run("Go.")
    with pytest.raises(remit.ConflictError, match="has not ended"):
        remit.Runtime().erase(parent.id)
    assert not remit.verify(parent.calls[0].result[1]).erased


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_turn_at_the_moment_of_an_erasure_keeps_its_inputs_and_what_it_made(ledger, shell, monkeypatch, moment):
    first, given = write_report(ledger), shell.file("in.txt", "given")
    writer = ledger.agent(call("write", path="made.txt", content="made"), "Done.", profile=allowing("write"))
    around_an_erasure(monkeypatch, **{moment: lambda: writer.run("Go.", thread=first.thread, inputs=given)})
    remit.Runtime().erase(first.id)
    replies = call("read", path="in.txt"), call("read", path="made.txt"), "Done."
    read = ledger.agent(*replies, profile=allowing("read")).run("Go.", thread=first.thread)
    assert "given" in read.calls[0].result and "made" in read.calls[1].result


def test_a_turn_just_after_an_erasure_finds_none_of_its_files(ledger, home, monkeypatch):
    first, seen = write_report(ledger), []
    around_an_erasure(monkeypatch, after=lambda: seen.append(read_back(ledger, first.thread)))
    remit.Runtime().erase(first.id)
    assert PRIVATE not in str(seen[0]) and files_holding(home, PRIVATE) == []


def test_an_erasure_stops_for_a_retry_that_has_ended_meanwhile(ledger, monkeypatch):
    agent = ledger.agent(OUTAGE, "Done.")
    failed = agent.run(PRIVATE)
    around_an_erasure(monkeypatch, before=lambda: agent.retry(failed.id))
    with pytest.raises(remit.ConflictError, match="is a retry of"):
        remit.Runtime().erase(failed.id)


@pytest.mark.parametrize("finisher", ["repeat", "sweep"])
@pytest.mark.parametrize("step", ["remove_tree", "drop_blobs", "scrub"])
def test_an_erasure_that_is_cut_short_is_finished(ledger, home, monkeypatch, step, finisher):
    replies = call("write", path="report.txt", content=PRIVATE), call("keep", text=PRIVATE), "Done."
    run = ledger.agent(*replies, profile=allowing("write"), tools=[keep]).run("Go.")
    crashing = mock.patch.object(erase if step == "remove_tree" else Erasure, step, side_effect=OSError)
    with crashing, pytest.raises(OSError):
        remit.Runtime().erase(run.id)
    (home / "config.toml").write_text("retention_days = 30")
    remit.Runtime().erase(run.id) if finisher == "repeat" else erase_expired(home_of(remit.Runtime()))
    assert (files_holding(home, PRIVATE), journal().erasure.unfinished()) == ([], [])


def test_a_crash_before_the_commit_leaves_nothing_that_a_repeat_misses(ledger, home):
    run, set_aside = write_report(ledger), erase._set_aside_shared

    def crash(*given):
        set_aside(*given)
        raise OSError

    with mock.patch.object(erase, "_set_aside_shared", crash), pytest.raises(OSError):
        remit.Runtime().erase(run.id)
    later = write_report(ledger, run.thread)
    for each in (run, later):
        remit.Runtime().erase(each.id)
    assert files_holding(home, PRIVATE) == []


def test_an_erased_attempt_leaves_what_a_guarded_turn_did_inside_it(ledger):
    guard = remit.Guard()

    def pay(to: str) -> str:
        return "paid"

    def clerk():
        with suppress(remit.WaitingError), guard.turn("Pay.", tools=[pay], thread="inner") as turn:
            turn.call("1", "pay", {"to": "acme"})

    clerk()
    remit.Runtime().approvals()[0].approve()
    tool = remit.tool(clerk, effect="read", trusted=True)
    agent = ledger.agent(call("clerk"), OUTAGE, PAY, "Done.", profile=allowing("pay"), tools=[tool])
    remit.Runtime().erase((failed := agent.run("Pay acme.")).id)
    assert [asked.rule for asked in agent.run("Pay acme.", thread=failed.thread).approvals] == ["earlier_attempt"]
