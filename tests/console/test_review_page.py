import re

import pytest
from playwright.sync_api import expect
from review.paper import bill, form_1099, pdf, text, w2

import remit
from remit.testing import ScriptedModel

pytestmark = pytest.mark.browser

WAGES = {"w2.pdf": pdf(w2())}
IN_QUESTION = WAGES | {
    "bank.pdf": pdf(form_1099("INT", {"1 Interest income": "100.00", "4 Federal income tax withheld": "10.00"})),
    "union.pdf": pdf(
        form_1099("INT", {"1 Interest income": "1,2O4.18", "4 Federal income tax withheld": "2.00"}, "Example Union")
    ),
}
NO_CURRENCY = {
    f"bill-{n}.pdf": pdf(bill(f"Paper|{n}0.00", f"Subtotal|{n}0.00", f"Total|{n}0.00", title=f"Invoice {n}"))
    for n in (1, 2)
}


def choose(tab, files):
    chosen = [{"name": name, "mimeType": "application/pdf", "buffer": data} for name, data in files.items()]
    tab.page.locator("input[type=file]").first.set_input_files(chosen)


@pytest.fixture
def intake(console):
    tab = console(remit.Agent(model=ScriptedModel(*["{}"] * 8))).sign_in()
    tab.page.goto("/console/review")
    tab.field = lambda label: tab.page.get_by_label(label, exact=True)
    tab.totals = tab.page.get_by_label("Totals")

    def start(files=None):
        if files:
            choose(tab, files)
        tab.field("Name").fill("Sam Sample 2025")
        tab.button("Start review").click()
        expect(tab.button("Sign off")).to_be_visible(timeout=240_000)
        expect(tab.page.get_by_text("draft", exact=True)).to_be_visible(timeout=60_000)
        return tab

    tab.start = start
    return tab


def test_a_question_leads_to_its_field_and_its_answer_loses_nothing_else(intake):
    intake.looks_right("review-empty")
    tab = intake.start(IN_QUESTION)
    page, card = tab.page, tab.page.locator("[data-document='union.pdf']")
    expect(tab.totals).to_contain_text("incomplete It lacks union.pdf")
    expect(card.locator(".badge")).to_have_text("partly counted")
    tab.field("Wages of w2.pdf").fill("51,000")
    page.get_by_role("link", name="Interest of union.pdf").click()
    expect(tab.field("Interest of union.pdf")).to_be_focused()
    expect(page.get_by_role("img", name="Where interest is on the page")).to_be_visible()
    tab.looks_right("review")

    page.keyboard.type("€50\n")
    tab.sees("names a currency, and union.pdf is in USD")
    tab.field("Interest of union.pdf").fill("$1,204.18")
    card.hover()
    place = card.bounding_box()["y"]
    page.keyboard.press("Enter")
    expect(tab.totals).to_contain_text("1,304.18 USD")
    expect(tab.field("Interest of union.pdf")).to_have_value("1204.18")
    expect(card.locator(".badge")).to_have_text("accepted")
    assert card.bounding_box()["y"] == pytest.approx(place, abs=2)
    expect(tab.field("Wages of w2.pdf")).to_have_value("51,000")


def test_an_unclear_tick_is_answered_beside_its_page(intake):
    between = [text(36, 250, "Statutory employee"), text(132, 250, "X"), text(150, 250, "Retirement plan")]
    tab = intake.start({"w2.pdf": pdf([w2(), *between])})
    tab.page.get_by_role("link", name="Retirement plan of w2.pdf").click()
    expect(tab.page.get_by_role("img", name="Where retirement plan is on the page")).to_be_visible()
    tab.field("Retirement plan of w2.pdf").select_option("Ticked")
    tab.button("Confirm Retirement plan of w2.pdf").click()
    tab.sees("Open questions (1)")
    tab.looks_right("review-tick")
    expect(tab.field("Retirement plan of w2.pdf")).to_have_value("yes")


def test_adding_a_box_empties_its_form_unless_the_next_is_being_typed(intake):
    tab, held = intake.start(WAGES), []
    box, amount = tab.field("Box"), tab.field("Amount")
    tab.page.get_by_text("Add a box that was not read").click()
    box.select_option("allocated_tips")
    amount.fill("10")
    tab.button("Add").click()
    expect(tab.field("Allocated tips of w2.pdf")).to_have_value("10.00")
    expect(amount).to_have_value("")

    tab.page.route("**/corrections", lambda route: held.append(route))
    box.select_option("social_security_tips")
    amount.fill("20")
    with tab.page.expect_request("**/corrections"):
        tab.button("Add").click()
    box.select_option("nonqualified_plans")
    amount.fill("30")
    held[0].continue_()
    expect(tab.button("Add")).to_be_enabled()
    tab.button("Sign off").click()
    expect(tab.page.get_by_role("alertdialog")).to_contain_text("Nonqualified plans of w2.pdf: you typed 30")


def test_signing_warns_of_what_is_open_and_a_signed_review_is_no_draft(intake):
    tab = intake.start(IN_QUESTION)
    tab.field("Wages of w2.pdf").fill("51,000")
    tab.button("Sign off").click()
    dialog = tab.page.get_by_role("alertdialog")
    expect(dialog).to_contain_text(re.compile("you typed 51,000, and the packet has 50000.00.*1 question still open"))
    tab.looks_right("review-signing")
    tab.button("Sign off anyway").click()
    tab.sees("Signed off by ana")
    expect(tab.page.get_by_text(re.compile("draft", re.IGNORECASE))).to_have_count(0)
    expect(tab.field("Wages of w2.pdf")).to_have_value("50000.00")
    with tab.page.expect_download() as download:
        tab.page.get_by_role("link", name="Signed packet").click()
    assert "Signed off by" in download.value.path().read_text()
    tab.looks_right("review-signed")


def test_the_keyboard_goes_through_the_questions_and_one_answer_settles_several_documents(intake):
    tab = intake.start(NO_CURRENCY | {"union.pdf": IN_QUESTION["union.pdf"]})
    tab.sees("One answer settles it and 1 other document")
    tab.page.keyboard.press("j")
    tab.page.keyboard.type("eur\n")
    expect(tab.field("Interest of union.pdf")).to_be_focused()
    tab.page.keyboard.type("1204.18\n")
    tab.sees("No open questions")
    expect(tab.totals).to_contain_text("30.00 EUR")


def test_a_review_is_sent_back_gets_a_late_document_and_is_found_by_name(intake):
    intake.field("Currency, if a bill shows none").fill("eur")
    tab = intake.start(WAGES)
    tab.field("Wages of w2.pdf").fill("51000")
    tab.page.keyboard.press("Enter")
    tab.sees("Entered by ana")
    tab.page.get_by_text("Add a box that was not read").click()
    tab.field("Box").select_option("state_tax_withheld")
    tab.field("State").fill("oh")
    tab.field("Amount").fill("12.50")
    tab.button("Add").click()
    expect(tab.totals).to_contain_text("12.50 USD")
    expect(tab.field("Amount")).to_have_value("")
    tab.button("Send back").click()
    tab.page.keyboard.type("A bill is missing\n")
    tab.sees(re.compile("Sent back by ana.*A bill is missing"))
    first = tab.page.url
    tab.button("Add documents").click()
    choose(tab, NO_CURRENCY)
    tab.button("Add to the review").click()
    expect(tab.totals).to_contain_text("30.00 EUR", timeout=240_000)
    expect(tab.totals).to_contain_text("51,000.00 USD")
    tab.page.goto(first)
    tab.sees("Documents were added since")
    tab.page.goto("/console/review?text=sample")
    expect(tab.page.get_by_role("link", name="Sam Sample 2025")).to_have_count(1)
    tab.looks_right("reviews")


def test_a_dropped_folder_may_hold_two_files_of_one_name_and_a_page_with_no_value_is_shown(intake, tmp_path):
    letter = pdf([text(48, 400 - 20 * n, "Dear Sam, here are the papers that you asked us for.") for n in range(3)])
    for folder, data in (("job", WAGES["w2.pdf"]), ("mail", letter)):
        (tmp_path / "client" / folder).mkdir(parents=True)
        (tmp_path / "client" / folder / "scan.pdf").write_bytes(data)
    zone, devtools = intake.page.locator(".drop").bounding_box(), intake.page.context.new_cdp_session(intake.page)
    dragged = {"items": [], "files": [str(tmp_path / "client")], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        devtools.send(
            "Input.dispatchDragEvent", {"type": step, "x": zone["x"] + 20, "y": zone["y"] + 20, "data": dragged}
        )
    intake.sees("2 files chosen")
    tab = intake.start()
    expect(tab.page.locator(".document strong")).to_have_text(["job - scan.pdf", "mail - scan.pdf"])
    tab.page.set_viewport_size({"width": 390, "height": 750})
    tab.button("See the page").last.click()
    expect(tab.page.get_by_alt_text("Page 1 of mail - scan.pdf")).to_be_visible()
    tab.looks_right("review-page")


def test_the_history_and_the_run_speak_of_a_review_by_its_name_and_in_its_words(intake):
    tab = intake.start(WAGES)
    tab.field("Wages of w2.pdf").fill("51,000")
    tab.page.keyboard.press("Enter")
    expect(tab.totals).to_contain_text("51,000.00")
    tab.page.goto("/console/approvals?status=decided")
    expect(tab.page.locator("tbody tr")).to_contain_text(re.compile(r"Sam Sample 2025 Wages of w2.pdf: 51.*corrected"))
    tab.page.goto("/console/runs")
    tab.page.get_by_role("link", name="Sam Sample 2025").click()
    expect(tab.page.get_by_label("Decisions")).to_contain_text("corrected")
    expect(tab.page.get_by_label("Outcome")).not_to_contain_text("null", use_inner_text=True)
