"""A run is held to the profile that it started under, and to that of whoever resumes it."""

import pytest
from support import allowing, calls, forbidding, says, statuses

import remit
from remit.testing import ScriptedModel, call

ASK = call("ask_user", question="Go on?")
PAY = call("pay", to="eve", cents=5)
NOT_EVE = forbidding("pay", 'context.args.to == "eve"')


@pytest.mark.parametrize(
    ("started", "resumed", "status"),
    [
        (allowing("pay"), NOT_EVE, "denied"),
        (allowing("pay"), {"permissions": {"pay": "deny"}}, "denied"),
        (allowing("pay"), None, "pending"),
        (NOT_EVE, allowing("pay"), "denied"),
        (None, allowing("pay"), "pending"),
    ],
)
def test_the_stricter_of_the_two_profiles_decides_a_new_call(ledger, started, resumed, status):
    run = ledger.agent(ASK, profile=started).run("Go.")
    run.questions[0].answer("Yes.")
    run = ledger.agent(PAY, "Done.", profile=resumed).resume(run.id)
    assert (statuses(run)[-1], ledger.paid) == (status, [])


def test_a_new_rule_denies_a_call_that_was_approved_before_it(ledger):
    run = ledger.agent(PAY).run("Go.")
    run.approvals[0].approve()
    run = ledger.agent("Done.", profile=NOT_EVE).resume(run.id)
    assert (statuses(run), ledger.paid, bool(remit.verify(run.id))) == (["denied"], [], True)


def test_a_missions_steps_are_held_to_the_plan_of_the_program_that_resumes_it(ledger):
    def mission(profile):
        plan = {"profile": profile, "steps": [{"id": "pay", "prompt": "Pay.", "approval": True}]}
        return remit.Mission(plan, tools=[ledger.pay], model=ScriptedModel(PAY, "Done."))

    waiting = mission(allowing("pay")).run()
    remit.Runtime().approvals()[0].approve()
    assert (mission(NOT_EVE).resume(waiting["id"])["status"], ledger.paid) == ("completed", [])


def test_the_command_reads_a_runs_profile_file_again(shell, server):
    server.replies = [calls("bash", command="echo hi"), says("Done.")]
    profile = shell.file("p.json", {"permissions": {"bash": "ask"}})
    run = shell.json("run", "Go.", "--profile", profile, "--model", "openai/m", exit=3)
    shell.file("p.json", {"permissions": {"bash": "deny"}})
    assert [each["status"] for each in shell.json("approve", run["approvals"][0]["id"])["calls"]] == ["denied"]


@pytest.mark.parametrize("now", [{"permissions": {"pay": "deny"}}, {"tools": {"pay": False}}])
@pytest.mark.parametrize("has_started", [False, True])
def test_a_subagent_is_held_to_what_the_resumer_says_of_it(ledger, now, has_started):
    def team(**helper):
        return allowing("pay") | {"subagents": {"helper": {"description": "Helps.", **helper}}}

    task = call("task", subagent="helper", prompt="Pay.")
    run = ledger.agent(*[task] * has_started, ASK, profile=team()).run("Go.")
    run.questions[0].answer("Yes.")
    run = ledger.agent(*[task] * (not has_started), PAY, "Done.", "Done.", profile=team(**now)).resume(run.id)
    assert (run.status, ledger.paid) == ("completed", [])
    assert statuses(remit.Runtime().get(run.summary()["subagents"][0]["id"]))[-1] == "denied"
