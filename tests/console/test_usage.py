import re

import pytest
from playwright.sync_api import expect
from serving import Client, token_for
from support import says

import remit

pytestmark = pytest.mark.browser


def test_usage_names_a_tokens_owner_and_says_that_a_reached_cap_refuses_runs(console, server, home):
    home.mkdir()
    (home / "config.toml").write_text('[models."openai/m"]\nprice = {input = 0, output = 1000000}')
    server.replies = [says("Hi.")]
    page = (tab := console(remit.Agent(model="openai/m")).sign_in()).page
    with Client(tab.url, token_for("bo")) as bo:
        bo.say()
    page.goto("/console/usage")
    page.get_by_label("Group by").select_option("token")
    expect(page.get_by_role("cell", name="bo …")).to_be_visible()

    def cap(typed):
        page.get_by_label("Monthly cap").fill(typed)
        page.keyboard.press("Enter")

    tab.button("Change the cap").click()
    cap("2,50")
    tab.sees("could mean two amounts")
    cap("$1,000")
    expect(page.get_by_role("img", name=re.compile(r"\$3.00 spent .* of \$1,000.00"))).to_be_visible()
    expect(page.get_by_text("are refused")).to_have_count(0)
    tab.button("Change the cap").click()
    cap("$3")
    tab.sees("Runs that could pass the cap are refused")
    tab.looks_right("usage")


def test_going_back_shows_the_grouping_before(console, ledger):
    page = console(ledger.agent()).visit("/console/usage").page
    with page.expect_event("load"):
        page.get_by_label("Group by").select_option("model")
    expect(page.get_by_label("Group by")).to_have_value("model")
    page.go_back()
    expect(page.get_by_label("Group by")).to_have_value("user")
