"""Standing policies, and halts."""

import pytest
from support import allowing, journal, on_either_database, statuses

import remit
from remit.core.ids import now_ms
from remit.testing import call

PAY = call("pay", to="a", cents=900)
NO_PAYING = '@id("stop") forbid(principal, action == Action::"pay", resource);'


@pytest.fixture
def stand(shell):
    return lambda text, *more, **options: shell("policy", "set", shell.file("p.cedar", text), *more, **options)


def paying(ledger, *replies, **options):
    return ledger.agent(*(replies or [PAY]), "Done.", profile=allowing("pay"), **options)


@on_either_database
def test_the_homes_policy_binds_every_tenant_and_a_tenants_only_its_own(ledger, stand, shell):
    stand(NO_PAYING, "--tenant", "co")
    assert [statuses(paying(ledger).run("Go.", tenant=each)) for each in ("co", "other")] == [["denied"], ["completed"]]
    stand(NO_PAYING)
    stand("permit(principal, action, resource);", "--tenant", "co")
    assert statuses(paying(ledger).run("Go.", tenant="co")) == ["denied"]
    shell("policy", "unset")
    assert statuses(paying(ledger).run("Go.", tenant="co")) == ["completed"]


def test_it_cannot_widen_a_profile(ledger, stand):
    stand("permit(principal, action, resource);")
    assert ledger.agent(PAY).run("Go.").status == "waiting"


def test_it_binds_a_run_that_is_under_way(ledger):
    @remit.tool(effect="read", trusted=True)
    def meanwhile() -> None:
        journal().directives.change("default", "policy", NO_PAYING, "bo")

    run = paying(ledger, PAY, call("meanwhile"), call("pay", to="b", cents=1), tools=[meanwhile]).run("Go.")
    assert statuses(run) == ["completed", "completed", "denied"]


def test_an_approval_that_predates_it_must_meet_it(ledger, stand):
    agent = ledger.agent(PAY, "Done.")
    (run := agent.run("Go.")).approvals[0].approve(by="bo")
    stand(f'@ask @roles("cfo") {NO_PAYING}')
    (again,) = agent.resume(run.id).approvals
    assert (again.needs[0]["roles"], ledger.paid) == (["cfo"], [])


@pytest.mark.parametrize("cap", ["cents > 1000", 'cents.greaterThan(decimal("1000.0"))'])
def test_it_may_count_a_tool_that_the_run_does_not_have(ledger, stand, cap):
    stand(f"forbid(principal, action, resource) when {{ context.history.tenant_day.refund.sum.{cap} }};")
    assert statuses(paying(ledger).run("Go.")) == ["completed"]


def test_a_decision_records_its_version_and_replays_under_it(ledger, stand, shell):
    stand("permit(principal, action, resource);", "--tenant", "co")
    stand(NO_PAYING, "--tenant", "co")
    run = paying(ledger).run("Go.", tenant="co")
    shell("policy", "unset", "--tenant", "co")
    (decided,) = shell.json("policy", "explain", run.id)
    assert (decided["standing"], decided["checks"]["standing"]["rule"]) == ({"tenant": 2}, "tenant_policy.stop")
    assert [each["in_force"] for each in shell.json("policy", "show", "--tenant", "co")] == [False] * 3
    assert remit.verify(run.id)


@pytest.mark.parametrize(
    "text",
    ["", "forbid(", "forbid(principal, action, resource) when { context.history.tenant_days.pay.count > 1 };"],
)
def test_a_broken_policy_changes_nothing(stand, shell, text):
    stand(NO_PAYING)
    stand(text, exit=2)
    assert shell("policy", "show").stdout.strip() == NO_PAYING


@on_either_database
def test_a_halt_holds_writes_until_it_is_lifted(ledger, shell):
    shell("halt", "--tenant", "co", "--reason", "Fraud check", "--by", "bo")
    agent = paying(ledger, call("add", a=1, b=1), PAY)
    run = agent.resume(agent.run("Go.", tenant="co").id)
    assert (run.status, statuses(run), run.approvals, ledger.paid) == ("waiting", ["completed", "pending"], [], [])
    assert (
        "bo has halted outside effects: Fraud check"
        in shell("show", run.id).stdout + run.summary()["holds"][0]["reason"]
    )
    assert shell.json("halt", "--tenant", "co", "--lift")["released"] == [run.id]
    assert (agent.resume(run.id).status, len(ledger.paid)) == ("completed", 1)
    assert remit.verify(run.id)


def test_a_halt_spares_other_tenants(ledger, shell):
    shell("halt", "--tenant", "co")
    assert paying(ledger).run("Go.", tenant="other").status == "completed"


def test_nobody_can_approve_past_a_halt_and_an_approval_outlasts_it(ledger, shell):
    agent = ledger.agent(PAY, "Done.")
    (run := agent.run("Go.")).approvals[0].approve()
    shell("halt")
    (hold,) = agent.resume(run.id).summary()["holds"]
    assert "not for anyone to decide" in shell("approve", hold["id"], exit=2).stderr
    assert shell.json("halt", "--tenant", "default", "--lift")["halted"]
    shell("halt", "--lift")
    assert agent.resume(run.id).status == "completed"


def test_a_lift_that_was_cut_off_leaves_a_timer(ledger, shell):
    shell("halt")
    paying(ledger).run("Go.")
    assert journal().timers.due(now_ms()) == []
    journal().directives.change("", "halt", None, "bo")
    assert [timer.type for timer in journal().timers.due(now_ms())] == ["wait"]


def test_the_operator_is_told_what_a_tenants_admins_can_undo(shell):
    for command in (["halt"], ["policy", "set", shell.file("stop.cedar", NO_PAYING)]):
        assert "admins can" in shell(*command, "--tenant", "acme").stdout
        assert "admins can" not in shell(*command).stdout


def test_a_slip_in_the_tenants_name_is_pointed_out(shell, tmp_path):
    (policy := tmp_path / "standing.cedar").write_text("forbid(principal, action, resource);")
    assert "Check its spelling" in shell("policy", "set", policy, "--tenant", "acne").stderr
    assert "no halt to lift" in shell("halt", "--lift", "--tenant", "acne").stdout


@pytest.mark.parametrize("condition", ['context.args.cents == "900"', "[7, 8].contains(context.args.to)"])
def test_a_rule_that_compares_different_types_denies(ledger, stand, condition):
    stand(f'forbid(principal, action == Action::"pay", resource) when {{ {condition} }};')
    run = paying(ledger).run("Go.")
    assert (statuses(run), "not compatible" in ledger.told()[0]) == (["denied"], True)


@pytest.mark.parametrize(
    "rule",
    [
        'forbid(principal, action == Action::"wire", resource) when { context.args.to == 7 };',
        'forbid(principal, action == Action::"add", resource) when { context.args.a == "7" };',
        'forbid(principal, action, resource) when { action == Action::"wire" && context.args.to == 7 };',
        'forbid(principal, action, resource) when { action == Action::"add" && context.args.to == 7 };',
        'forbid(principal, action in [Action::"wire"], resource) when { context.args.to == 7 };',
        "forbid(principal, action, resource) when { context.args has account && context.args.account == 7 };",
    ],
)
def test_a_rule_about_another_tools_types_denies_nothing(ledger, stand, rule):
    stand(rule)
    assert statuses(paying(ledger).run("Go.")) == ["completed"]
