"""A restriction under a misspelt name would leave its tool allowed."""

import json
import re

import pytest
from support import statuses

import remit
from remit.testing import ScriptedModel, call


def run_under(profile, name="send_email", effect="write"):
    def tool() -> None: ...

    model = ScriptedModel(call(name), "Done.")
    return remit.Agent(profile, tools=[remit.tool(tool, name=name, effect=effect)], model=model).run("Go.")


def beside_a_wildcard(key, entry="deny"):
    return {"permissions": {"*": "allow", key: entry}}


@pytest.mark.parametrize(
    "key", ["send_emial", "send_mail", "send_emails", "send_emsil", "sendEmail", "send-email", "sned_*", "*_emial"]
)
def test_a_near_miss_of_an_allowed_tool_is_refused(key):
    with pytest.raises(remit.UsageError, match="did you mean send_email"):
        run_under(beside_a_wildcard(key))


@pytest.mark.parametrize(
    "profile",
    [
        beside_a_wildcard("send_emial", "ask"),
        beside_a_wildcard("send_emial", {"*@example.com": "deny"}),
        {"permissions": {"send_*": "allow"}, "tools": {"send_emial": False}},
        {"permissions": {"send_email": "allow"}, "subagents": {"reader": {"permissions": {"send_emial": "deny"}}}},
    ],
)
def test_so_is_any_other_restriction(profile):
    with pytest.raises(remit.UsageError, match="send_emial matches no tool"):
        run_under(profile)


def test_so_is_a_near_miss_of_a_read_that_is_allowed_by_default():
    with pytest.raises(remit.UsageError, match="did you mean salaries"):
        run_under({"permissions": {"salarys": "ask", "salaires": "deny"}}, "salaries", "read")


def test_so_is_a_name_without_its_servers_prefix():
    with pytest.raises(remit.UsageError, match="did you mean crm__send_email"):
        run_under(beside_a_wildcard("send_email"), "crm__send_email")


@pytest.mark.parametrize(
    ("key", "name"),
    [
        ("refund", "send_email"),
        ("mcp__tracker__delete_*", "send_email"),
        ("delete_user", "create_user"),
        ("set_user", "get_user"),
        ("set_*", "get_user"),
        ("pay_v1", "pay_v2"),
        ("del*", "deploy"),
        ("bash", "bath"),
        ("mcp__*", "send_email"),
        ("mcp__*__*", "crm__send_email"),
        ("mcp__git__*", "git_status"),
        ("mcp__files__search", "search"),
        ("mcp__bank", "mcp__banking__pay"),
        ("github__search", "docs__search"),
        ("pay_v[12]", "refund"),
    ],
)
def test_a_shared_profile_may_name_another_agents_tool(key, name):
    assert statuses(run_under(beside_a_wildcard(key), name)) == ["completed"]


def test_a_tool_with_an_entry_of_its_own_is_another_tool():
    profile = {"permissions": {"*": "allow", "send_emails": "deny", "send_email": "allow"}}
    assert statuses(run_under(profile)) == ["completed"]


def test_so_is_one_with_a_switch_beside_the_other():
    profile = {"tools": {"list_user": True, "list_users": False}}
    assert statuses(run_under(profile, "list_user", "read")) == ["completed"]


def test_a_switch_does_not_excuse_a_misspelt_permission():
    with pytest.raises(remit.UsageError, match="did you mean send_email"):
        run_under({"tools": {"send_email": True}, **beside_a_wildcard("send_emial", "ask")})


@pytest.mark.parametrize(
    ("key", "name", "meant"),
    [
        ("mcp__bank", "mcp__bank__pay", "mcp__bank__*"),
        ("bank", "mcp__bank__pay", "mcp__bank__*"),
        ("mcp__bank", "bank__pay", "bank__*"),
        ("mcp__bank__pay", "bank__pay", "bank__pay"),
        ("mcp__my-bank__*", "my-bank__pay", "my-bank__*"),
        ("bank_pay", "mcp__bank__pay", "mcp__bank__pay"),
        ("delete_*", "mcp__crm__delete_user", "mcp__crm__delete_user"),
    ],
)
def test_another_spelling_of_a_servers_tools_is_refused(key, name, meant):
    with pytest.raises(remit.UsageError, match=re.escape(f"did you mean {meant}?")):
        run_under(beside_a_wildcard(key), name)


def test_a_near_miss_in_a_mode_is_reported_at_its_place():
    profile = {"modes": {"safe": beside_a_wildcard("send_emial")}, "extensions": {"remit": {"mode": "safe"}}}
    with pytest.raises(remit.UsageError, match=r"modes\.safe\.permissions\.send_emial"):
        run_under(profile)


@pytest.mark.parametrize(
    ("profile", "advice"),
    [
        (beside_a_wildcard("Bash(rm:*)"), '"bash": {"rm *": "deny"}'),
        (beside_a_wildcard("Read(.env)", "ask"), '"read": {"*/.env": "ask", ".env": "ask"}'),
        (beside_a_wildcard("refund(*)"), '"refund": "deny"'),
        (beside_a_wildcard("refund, pay"), '"refund": "deny", "pay": "deny"'),
        ({"tools": {"refund|pay": False}}, '"refund": "deny", "pay": "deny"'),
        ({"subagents": {"reader": beside_a_wildcard("Bash(rm:*)")}}, "subagents.reader.permissions.Bash"),
        (beside_a_wildcard("rm -rf *"), "Give each tool its own entry"),
        (beside_a_wildcard("Bash(rm"), "Give each tool its own entry"),
    ],
)
def test_a_restriction_that_is_no_name_is_refused_with_its_spelling(profile, advice):
    with pytest.raises(remit.UsageError, match=re.escape(advice)):
        run_under(profile)


def test_such_a_restriction_is_not_shown_as_if_it_held(shell):
    shown = shell.json("profile", "show", shell.file("p.json", json.dumps(beside_a_wildcard("Bash(rm:*)", "ask"))))
    (sentence,) = [each for each in shown["authority"] if "Bash(rm:*)" in each]
    assert sentence.startswith("A new run is refused")


def test_a_run_that_began_with_such_a_restriction_resumes(monkeypatch):
    @remit.tool
    def pay() -> None: ...

    def agent():
        return remit.Agent({"permissions": {"Bash(rm:*)": "deny"}}, tools=[pay], model=model)

    model = ScriptedModel(call("pay"), "Done.")
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("remit.gate.authority.misspellings", lambda *_: iter(()))
        run = agent().run("Go.")
    run.approvals[0].approve()
    assert statuses(agent().resume(run.id)) == ["completed"]


def test_a_guard_may_restrict_a_tool_with_an_unusual_name():
    def search() -> None: ...

    search.__name__ = "web:search"
    with remit.Guard(beside_a_wildcard("web:search")).turn("Go.", tools=[search]) as turn:
        assert "withdraws web:search" in turn.call("1", "web:search", {})


def test_a_tool_that_asks_anyway_is_left_to_its_approver():
    assert statuses(run_under({"permissions": {"send_emails": "deny"}})) == ["pending"]


def test_a_guard_refuses_a_near_miss_and_one_that_only_watches_does_not():
    def send_email() -> str:
        return "sent"

    def send(**options):
        with remit.Guard(beside_a_wildcard("send_emial"), **options).turn("Go.", tools=[send_email]) as turn:
            return turn.call("1", "send_email", {})

    with pytest.raises(remit.UsageError, match="did you mean send_email"):
        send()
    assert send(watch=True) == "sent"


def test_validating_a_profile_finds_a_restriction_that_can_name_no_tool(shell):
    file = shell.file("p.json", '{"permissions": {"*": "allow", "Bash(rm:*)": "deny"}}')
    assert '"bash": {"rm *": "deny"}' in shell.json("profile", "validate", file, exit=1)["mistakes"][0]
