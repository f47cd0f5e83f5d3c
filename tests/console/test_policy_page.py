import pytest
from playwright.sync_api import expect
from serving import Client, token_for
from support import allowing, journal

from remit.runtime import directives
from remit.testing import call

pytestmark = pytest.mark.browser

CEILING = '@id("ceiling") forbid(principal, action == Action::"pay", resource) when { context.args.cents > 100 };'
THEIRS = 'forbid(principal, action == Action::"add", resource);'


def texts():
    return [each["text"] for each in directives.versions(journal(), "one", "policy")]


def replay_and_save(tab):
    tab.button("Replay").click()
    expect(tab.page.get_by_label("Replay")).to_be_visible()
    tab.button("Save").click()
    tab.page.get_by_role("alertdialog").get_by_role("button", name="Save").click()


def test_a_policy_is_saved_only_after_its_replay(console, ledger):
    script = (call("pay", to="acme", cents=50), call("pay", to="acme", cents=500), "Done.")
    page = (tab := console(ledger.agent(*script, profile=allowing("pay"))).sign_in()).page
    with Client(tab.url, token_for("bo")) as bo:
        bo.say("Pay acme.")
    page.goto("/console/policy")
    page.get_by_label("Rules").fill(CEILING)
    tab.button("Save").click()
    tab.sees("Replay this draft first")
    page.reload()
    expect(page.get_by_label("Rules")).to_have_value(CEILING)
    assert texts() == []
    replay_and_save(tab)
    tab.sees("Version 1 is in force.")
    expect(page.get_by_label("Replay")).to_contain_text("changed 1 of 2 decisions")
    tab.looks_right("policy")
    assert texts() == [CEILING]


def test_two_admins_lose_neither_policy(console, ledger):
    page = (tab := console(ledger.agent()).sign_in()).page
    page.goto("/console/policy")
    page.get_by_label("Rules").fill(CEILING)
    directives.set_policy(journal(), "one", THEIRS, "bo")
    replay_and_save(tab)
    tab.sees("was changed while you looked at it")
    tab.sees("bo has saved version 1")
    expect(page.get_by_label("Rules")).to_have_value(CEILING)
    tab.errors.clear()  # The browser logs the 409.
    tab.looks_right("policy-conflict")
    tab.button("Go on with my draft").click()
    page.get_by_label("Rules").fill(f"{THEIRS}\n{CEILING}")
    replay_and_save(tab)
    tab.sees("Version 2 is in force.")
    assert texts() == [THEIRS, f"{THEIRS}\n{CEILING}"]


def test_an_earlier_version_replaces_a_draft_only_when_told_to(console, ledger):
    directives.set_policy(journal(), "one", THEIRS, "bo")
    page = (tab := console(ledger.agent()).visit("/console/policy")).page
    page.get_by_label("Rules").fill(CEILING)
    page.locator("summary", has_text="Version 1").click()
    for answer, left in (("Go back", CEILING), ("Replace", THEIRS)):
        tab.button("Put this in the editor").click()
        page.get_by_role("alertdialog").get_by_role("button", name=answer).click()
        expect(page.locator("dialog")).to_have_count(0)
        expect(page.get_by_label("Rules")).to_have_value(left)


def test_pasted_curly_quotes_are_found_by_their_line(console, ledger):
    tab = console(ledger.agent()).visit("/console/policy")
    tab.page.get_by_label("Rules").fill('@ask("a “big” one")\nforbid(principal, action == Action::“pay”, resource);')
    tab.button("Replay").click()
    tab.sees("Line 2 has curly quotes.")
