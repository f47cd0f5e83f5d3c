"""A mistake in a policy is named early, with its rule and the next step."""

import re

import pytest

import remit
from remit.testing import ScriptedModel, call

PERMIT = "permit(principal, action, resource);"
TOOLS = "import remit\n\n@remit.tool\ndef pay(cents: int) -> None: ...\n"


def cap(condition):
    return f'@id("cap") forbid(principal, action == Action::"pay", resource) when {{ {condition} }};'


def pay_under(condition):
    @remit.tool
    def pay(rate: float = 1.0, cents: int | None = None) -> None: ...

    model = ScriptedModel(call("pay"), "Done.")
    remit.Agent({"permissions": {"pay": "allow"}}, tools=[pay], policy=PERMIT + cap(condition), model=model).run("Go.")
    return str(model.requests[-1].messages[-1])


@pytest.mark.parametrize(
    ("literal", "advice"),
    [
        ('decimal("100")', 'decimal("100.0")'),
        ("decimal(100)", 'decimal("100.0")'),
        ('datetime("1 March")', 'datetime("2031-03-01")'),
        ('duration("2 days")', 'duration("1d12h")'),
        ('ip("nowhere")', 'ip("192.0.2.1")'),
    ],
)
def test_a_standing_policy_with_an_invalid_literal_is_refused(shell, literal, advice):
    said = shell("policy", "set", shell.file("p.cedar", cap(f"[{literal}].contains(context.args.x)")), exit=2).stderr
    assert f"policy.cap: {literal} is not valid" in said
    assert advice in said
    assert shell.json("policy", "show") == []


def test_one_with_valid_literals_is_set_and_points_to_the_check(shell):
    rule = cap('context.args.x == decimal("100.0") && datetime(context.args.due) > context.now.offset(duration("1d"))')
    assert "remit policy check" in shell("policy", "set", shell.file("p.cedar", rule)).stdout


@pytest.mark.parametrize("permit", ["", PERMIT])
def test_the_check_notes_a_policy_with_no_permit(shell, permit):
    file = shell.file("p.cedar", permit + cap("true"))
    said = shell("policy", "check", file, "--tools", shell.file("tools.py", TOOLS)).stdout
    assert ("only as a standing policy" in said) == (not permit)


def test_the_check_asks_for_the_tools_that_it_lacks(shell):
    assert "--tools" in shell("policy", "check", shell.file("p.cedar", cap("true")), exit=1).stdout


@pytest.mark.parametrize(
    ("condition", "step"),
    [
        ("context.args.rate > 100", '.greaterThan(decimal("100.0"))'),
        ("context.args.cents > 100", "`context.args has cents &&`"),
    ],
)
def test_a_mistake_at_load_has_a_next_step(condition, step):
    with pytest.raises(remit.UsageError, match=re.escape(step)):
        pay_under(condition)


def test_the_model_is_told_which_amount_a_rule_needs():
    assert "The rule policy.cap needs a value for cents" in pay_under("context.history.day.pay.sum.cents > 100")


def test_any_other_failure_names_its_rule():
    assert "The rule policy.cap cannot be evaluated" in pay_under("principal.limit > 100")
