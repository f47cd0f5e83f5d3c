"""A person decides what they saw."""

import pytest
from playwright.sync_api import expect
from support import allowing, journal

import remit
from remit.home.catalog import Catalog
from remit.testing import call

pytestmark = pytest.mark.browser


def test_a_reload_keeps_the_profile_and_plan_mode(console, ledger):
    Catalog(journal(), "one", "ana").add(remit.Profile({"name": "reader"}))
    tab = console(ledger.agent("Read.")).sign_in()
    profile, plan = tab.page.get_by_label("Profile", exact=True), tab.page.get_by_label("Plan first")
    profile.select_option("reader")
    plan.check()
    for then in (lambda: None, lambda: (tab.say("Go."), tab.sees("Inspect this run"))):
        then()
        tab.page.reload()
        expect(profile).to_have_value("reader")
        expect(plan).to_be_checked()


def test_each_answer_stands_over_the_effects_in_the_journal(console, ledger):
    replies = "I have paid acme.", call("pay", to="acme", cents=500), "Now I have."
    tab = console(ledger.agent(*replies, profile=allowing("pay"))).sign_in()
    tab.say("Pay acme.")
    tab.sees("No outside effects.")
    tab.button("Send").wait_for()
    tab.say("You have not.")
    expect(tab.page.get_by_label("Outside effects").last).to_contain_text('"to":"acme"')
    tab.looks_right("effects")


def test_an_effect_that_is_cut_short_says_so(console, ledger):
    tab = console(ledger.agent(call("pay", to="x" * 400, cents=500), "Paid.", profile=allowing("pay"))).sign_in()
    tab.say("Pay.")
    expect(tab.page.get_by_label("Outside effects")).to_contain_text("xx…")
