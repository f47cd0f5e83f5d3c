"""A restriction under a misspelt name would leave its tool allowed."""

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
    ],
)
def test_a_shared_profile_may_name_another_agents_tool(key, name):
    assert statuses(run_under(beside_a_wildcard(key), name)) == ["completed"]


def test_a_tool_with_an_entry_of_its_own_is_another_tool():
    profile = {"permissions": {"*": "allow", "send_emails": "deny", "send_email": "allow"}}
    assert statuses(run_under(profile)) == ["completed"]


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
