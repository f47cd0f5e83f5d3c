"""A person decides what they saw."""

import pytest
from playwright.sync_api import expect
from support import allowing, asking, eventually

import remit
from remit.review.workflow import review_documents
from remit.testing import ScriptedModel, call

pytestmark = pytest.mark.browser


@pytest.fixture
def two_waiting(console, ledger):
    tab = console(ledger.agent(*(call("pay", to=to, cents=1250) for to in ("acme", "eve")), "Paid.", "Paid."))
    tab.waits = [tab.client().say("Pay this week's invoices.")["approvals"][0] for _ in range(2)]
    tab.visit("/console/approvals", "bo", "approver")
    expect(tab.button("Approve")).to_have_count(2)
    return tab


def in_doubt(console, ledger):
    @remit.tool(trusted=True)
    def wire(to: str) -> str:
        ledger.paid.append(to)
        if len(ledger.paid) == 1:
            raise TimeoutError
        return "sent"

    tab = console(ledger.agent(call("wire", to="acme"), "Sent.", tools=[wire], profile=allowing("wire")))
    return tab, tab.client().say("Wire it.")


def test_two_quick_clicks_approve_one_card_and_nothing_moves(two_waiting):
    tab = two_waiting
    tab.sees("Pay this week's invoices.")
    first, second = (each.bounding_box() for each in tab.button("Approve").all())
    for _ in range(2):
        tab.page.mouse.click(first["x"] + 9, first["y"] + 9)
        tab.sees("You approved this.")
    assert (tab.button("Approve").bounding_box(), len(remit.Runtime().approvals())) == (second, 1)
    tab.looks_right("approved")


def test_a_card_decided_elsewhere_keeps_its_place_and_its_text_and_says_who(two_waiting):
    tab = two_waiting
    tab.button("Reject").first.click()
    tab.page.get_by_label("Reason").fill("Wrong acc")
    below = tab.button("Approve").bounding_box()
    wait = tab.waits[0]["id"]
    tab.client("cy", "approver").ok("POST", f"/v1/approvals/{wait}", {"decision": "reject", "reason": "Paid in May."})
    expect(tab.page.get_by_role("status")).to_have_text("Rejected by cy.“Paid in May.”")
    expect(tab.page.get_by_label("Reason")).to_have_value("Wrong acc")
    assert tab.button("Approve").bounding_box() == below


def test_an_approval_whose_answer_is_lost_still_shows_its_outcome(two_waiting):
    two_waiting.lose_next_answer("**/v1/approvals/*")
    two_waiting.button("Approve").first.click()
    two_waiting.sees("You approved this.")


def test_a_call_is_edited_by_form_and_null_approves_nothing(two_waiting, ledger):
    tab = two_waiting
    tab.button("Edit").first.click()
    tab.button("Edit as JSON").click()
    tab.page.get_by_label("Arguments as JSON").fill("null")
    tab.button("Approve the edit").click()
    expect(tab.page.get_by_role("alert")).to_contain_text("Write the values by name")
    assert len(remit.Runtime().approvals()) == 2
    tab.button("Cancel").click()
    tab.button("Edit").first.click()
    tab.page.get_by_label("Cents").fill("$1,000")
    tab.looks_right("editing")
    tab.button("Approve the edit").click()
    tab.sees("You approved your edit.")
    tab.sees("Now cents 100000")
    expect(tab.page.locator(".settled")).to_be_focused()
    tab.page.keyboard.type("ja")
    eventually(lambda: sorted(ledger.paid) == [("acme", 100_000), ("eve", 1250)])


def test_the_history_is_searched_and_leads_to_each_decision(two_waiting):
    tab, cy = two_waiting, two_waiting.client("cy", "approver")
    for wait, decision in zip(tab.waits, ("approve", "reject"), strict=True):
        cy.ok("POST", f"/v1/approvals/{wait['id']}", {"decision": decision})
    tab.page.get_by_role("link", name="Decided").click()
    expect(tab.page.locator("tbody tr")).to_have_count(2)
    tab.looks_right("decided")
    tab.page.get_by_role("searchbox").fill("eve")
    expect(tab.page.locator("tbody tr")).to_have_count(1)
    tab.page.reload()
    tab.page.locator("tbody a").click()
    tab.sees("Rejected by cy.")


def test_one_approval_says_who_has_signed_who_must_and_by_when(console, ledger):
    profile = asking('@roles("controller") @quorum("2") @reject_after("2d")')
    tab = console(ledger.agent(call("pay", to="acme", cents=500), "Paid.", profile=profile))
    wait = tab.client().say("Pay acme.")["approvals"][0]["id"]
    tab.visit(f"/console/approval?id={wait}", "bo", "approver", certifications=("controller",))
    tab.sees("Rejected unless it is approved by")
    cy = tab.client("cy", "approver", certifications=("controller",))
    cy.ok("POST", f"/v1/approvals/{wait}", {"decision": "approve"})
    tab.sees("Approved by cy. Needs 1 more person (controller).")
    tab.looks_right("approval")
    tab.button("Approve").click()
    expect(tab.page.get_by_role("status")).to_have_text("Approved by cy and bo.completed")


def test_a_retrys_call_shows_the_request_and_the_earlier_attempt(console, ledger):
    replies = (
        call("pay", to="acme", cents=500),
        remit.RunError("model", "bad_request", "No."),
        call("pay", to="acme", cents=501),
    )
    tab = console(ledger.agent(*replies, profile=allowing("pay")))
    ana = tab.client()
    ana.settled(ana.ok("POST", f"/v1/runs/{ana.say('Pay acme once.')['id']}/retry"))
    tab.visit("/console/approvals").sees("Pay acme once.")
    expect(tab.page.get_by_role("note")).to_contain_text("completed pay: to acme, cents 500")
    tab.looks_right("earlier-attempt")


def test_a_call_in_doubt_runs_again_after_asking_and_each_attempt_keeps_its_own_result(console, ledger):
    tab, run = in_doubt(console, ledger)
    tab.visit(f"/console/runs?run={run['id']}").button("It did not: run it again").click()
    tab.looks_right("doubt")
    tab.button("Run it again").click()
    tab.sees("Sent.")
    tab.sees("You said that it did not happen.")
    expect(tab.page.get_by_label("Detail")).to_contain_text("This attempt gave no result.")
    expect(tab.page.get_by_label("Detail")).not_to_contain_text("sent")


def test_a_doubt_of_a_cancelled_run_does_not_offer_to_run_it_again(console, ledger):
    tab, run = in_doubt(console, ledger)
    tab.visit("/console/approvals").button("It did not: run it again").wait_for()
    tab.client().ok("POST", f"/v1/runs/{run['id']}/cancel")
    tab.button("It did not happen").click()
    tab.sees("nothing runs unless the run is retried")
    tab.button("Record it").click()
    tab.sees("You said that it did not happen.")
    assert ledger.paid == ["acme"]


def test_a_reviews_sign_off_leads_to_the_review_and_shows_no_hashes(console, ledger, tmp_path):
    (receipt := tmp_path / "receipt.txt").write_text("Receipt\nTea  $3.50\nTotal  $3.50\n")
    review = review_documents.using(model=ScriptedModel())
    run = review.run(inputs=receipt, user="ana", tenant="one", metadata={"name": "Okafor 2025"})
    tab = console(ledger.agent()).visit("/console/approvals")
    expect(tab.page.get_by_role("link", name="Open the review")).to_have_attribute(
        "href", f"/console/review?run={run.id}"
    )
    tab.sees("Okafor 2025")
    for noise in ("null", "sha256"):
        expect(tab.page.locator(".wait")).not_to_contain_text(noise)


def test_rules_that_overlap_do_not_add_up_and_a_missing_role_is_told_beforehand(console, ledger):
    profile = asking('@roles("controller")', '@quorum("2")')
    tab = console(ledger.agent(call("pay", to="acme", cents=500), profile=profile))
    wait = tab.client().say("Pay acme.")["approvals"][0]["id"]
    tab.visit("/console/approvals", "bo", "approver")
    needs = tab.page.get_by_text("Needs 1 more")
    expect(needs).to_have_text("Needs 1 more person (controller), and at least 2 more in all.")
    tab.client("cy", "approver").ok("POST", f"/v1/approvals/{wait}", {"decision": "approve"})
    expect(needs).to_have_text("Approved by cy. Needs 1 more person (controller).")
    tab.client("di", "approver").ok("POST", f"/v1/approvals/{wait}", {"decision": "approve"})
    expect(needs).to_have_text("Approved by cy, di. Needs 1 more person (controller). You have no such role.")


def test_a_long_call_and_long_names_push_no_column_out_of_sight(console, ledger):
    tab = console(ledger.agent(call("pay", to="International Holdings " * 8, cents=500), "No."))
    wait = tab.client("maria.fernandez@payables.example.com").say("Pay.")["approvals"][0]["id"]
    tab.client("controller@example.com", "approver").ok("POST", f"/v1/approvals/{wait}", {"decision": "reject"})
    tab.visit("/console/approvals?status=decided")
    expect(tab.page.locator("tbody td").last).to_be_in_viewport(ratio=1)


def test_a_question_about_a_card_goes_when_someone_else_decides_it(console, ledger):
    tab, run = in_doubt(console, ledger)
    tab.visit("/console/approvals").button("It did not: run it again").click()
    expect(tab.page.get_by_role("alertdialog")).to_be_visible()
    cy = tab.client("cy", "approver")
    (doubt,) = cy.ok("GET", "/v1/approvals")
    cy.ok("POST", f"/v1/runs/{run['id']}/calls/{doubt['call']}/resolution", {"done": True})
    expect(tab.page.locator(".settled")).to_be_visible()
    expect(tab.page.get_by_role("alertdialog")).to_have_count(0)


@pytest.mark.parametrize("held", [False, True])
def test_one_enter_too_many_on_edit_approves_nothing(two_waiting, held):
    page, cents = two_waiting.page, two_waiting.page.get_by_label("Cents")
    page.clock.install(time=0)
    page.clock.pause_at(60_000)
    two_waiting.button("Edit").first.focus()
    (page.keyboard.down if held else page.keyboard.press)("Enter")
    expect(page.get_by_label("To", exact=True).or_(cents).and_(page.locator(":focus"))).to_be_visible()
    if held:
        page.clock.run_for(1000)
    page.keyboard.press("Enter")
    cents.fill("99")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("You approved your edit.")


def test_no_argument_keeps_the_cards_from_being_shown(console, ledger):
    @remit.tool
    def book(entry: dict) -> str:
        return "booked"

    tab = console(ledger.agent(call("book", entry={"cents": {"toString": 1}}), tools=[book]))
    tab.client().say("Book it.")
    expect(tab.visit("/console/approvals").page.locator(".wait")).to_contain_text("toString")
