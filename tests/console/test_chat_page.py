import io
from datetime import UTC, datetime, timedelta

import pytest
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from PIL import Image
from playwright.sync_api import expect
from serving import Client, Halting, running, token_for
from support import allowing

import remit
from remit.server import SideChannel, application
from remit.testing import ScriptedModel, call

pytestmark = pytest.mark.browser

WRITER = {"permissions": {"read": "allow", "write": "allow", "bash": "allow"}}
REPLY = """## Totals

So 2*3*4 is _24_, as [the note [1]](https://example.com/a_(b)) says:
| Item | USD |
|---|--:|
| Paper \\| toner | 45.00 |

---

1. Run this:
   ```sh
   wc -l *.csv
   ```
2. Check the ~~old~~ **new** `sum`.
   - And file it.

> Nothing else is due."""


def attach(tab, name, data=b"a"):
    tab.page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "text/plain", "buffer": data})
    expect(tab.button(f"Remove {name}")).to_be_visible()


def png():
    Image.new("RGB", (240, 120), "teal").save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_a_reload_in_mid_stream_loses_nothing_and_stop_keeps_the_reply_so_far(console):
    tab = console(remit.Agent(model=(model := Halting()))).sign_in("member")
    tab.say("Go.")
    tab.sees("First half,")
    tab.page.reload()
    tab.sees("First half,")
    model.go.set()
    tab.sees("Inspect this run")
    expect(tab.page.get_by_text("First half,")).to_have_text("First half, second half.")
    model.go.clear()
    tab.say("Again.")
    expect(tab.page.get_by_text("First half,")).to_have_count(2)
    tab.button("Stop").click()
    tab.sees("Stopped.")
    tab.page.reload()
    expect(tab.page.get_by_text("First half,")).to_have_text(["First half, second half.", "First half,"])


def test_a_form_and_a_plan_are_answered_inline(console, ledger):
    fields = [{"name": "year", "type": "number"}, {"name": "joint", "type": "boolean"}]
    replies = (
        call("ask_form", question="Which return?", fields=fields),
        call("submit_plan", title="File", plan="1. Add\n2. Check"),
    )
    tab = console(ledger.agent(*replies, "Filed.")).sign_in("member")
    tab.page.get_by_label("Plan first").check()
    tab.say("File it.")
    tab.page.get_by_label("year").fill("2025")
    tab.button("Answer").click()
    tab.sees("Revision 1")
    tab.looks_right("plan")
    tab.button("Approve").click()
    tab.sees("Filed.")
    tab.page.reload()
    expect(tab.page.locator(".user").last).to_have_text("Year2025JointNo")
    assert ledger.told()[0] == '{"year": 2025, "joint": false}'


def test_a_decided_call_keeps_its_place_and_a_failed_turn_is_tried_again(console, ledger):
    outage = remit.RunError("model", "unavailable", "The model is down.")
    tab = console(ledger.agent(call("pay", to="dana", cents=5), outage, "Paid.")).sign_in()
    tab.say("Pay dana 5.")
    tab.button("Approve").click()
    tab.sees("This turn failed.")
    tab.sees("You approved this")
    tab.looks_right("chat-failed")
    tab.button("Try again").click()
    tab.sees("Paid.")
    assert ledger.paid == [("dana", 5)]


def test_markdown_is_drawn_as_it_was_meant(console):
    tab = console(remit.Agent(model=ScriptedModel(REPLY))).sign_in()
    tab.say("Add it up.")
    expect(tab.page.get_by_role("cell", name="Paper | toner")).to_be_visible()
    tab.sees("So 2*3*4 is 24, as the note [1] says:")
    expect(tab.page.locator("li pre")).to_have_text("wc -l *.csv")
    tab.sees("Inspect this run")
    tab.looks_right("chat-markdown")


def test_a_reload_keeps_the_draft_its_files_and_its_choices(console):
    tab = console(remit.Agent(WRITER, model=(model := ScriptedModel("One.", "Two.", "Three.")))).sign_in()
    page = tab.page
    page.get_by_label("Profile", exact=True).select_option("assistant")
    page.get_by_label("Effort").select_option("low")
    attach(tab, "notes.txt")
    page.get_by_label("Message").fill("Read it.")
    page.reload()
    expect(page.get_by_label("Message")).to_have_value("Read it.")
    tab.button("Send").click()
    tab.sees("Attached: notes.txt")
    tab.sees("Inspect this run")
    page.evaluate("sessionStorage.clear()")  # As in another tab.
    page.reload()
    expect(page.get_by_label("Effort")).to_have_value("low")
    tab.say("Go on.")
    tab.sees("Two.")
    page.get_by_label("Plan first").check()
    page.reload()
    expect(page.get_by_label("Plan first")).to_be_checked()
    first, second = ({tool.name for tool in request.tools} for request in model.requests)
    assert first == second and not second & {"write", "bash"}


def test_what_is_typed_during_a_send_stays(console):
    tab = console(remit.Agent(model=ScriptedModel("One."))).sign_in()
    held = []
    tab.page.route("**/turns", lambda route: held.append(route))
    with tab.page.expect_request("**/turns"):
        tab.say("First.")
    tab.page.keyboard.type(" And more")
    held[0].continue_()
    tab.sees("One.")
    expect(tab.page.get_by_label("Message")).to_have_value("And more")


def test_a_failed_upload_stops_the_turn_though_a_later_one_gets_through(console):
    tab = console(remit.Agent(model=ScriptedModel("One."))).sign_in()
    held = []
    tab.page.route("**/uploads?name=first.txt", lambda route: held.append(route))
    chooser = tab.page.locator("input[type=file]")
    with tab.page.expect_request("**/uploads?name=first.txt"):
        for name in ("first.txt", "second.txt"):
            chooser.set_input_files({"name": name, "mimeType": "text/plain", "buffer": b"a"})
    tab.say("Compare them.")
    expect(tab.button("Send")).to_be_disabled()
    held[0].abort()
    expect(tab.button("Remove second.txt")).to_be_visible()
    tab.sees("first.txt was not attached.")
    expect(tab.page.get_by_label("Message")).to_have_value("Compare them.")


def test_a_long_number_in_an_answer_is_never_rounded(console, ledger):
    asked = call("ask_form", question="Which?", fields=[{"name": "account", "type": "number"}])
    tab = console(ledger.agent(asked, "Filed.")).sign_in()
    tab.say("File it.")
    tab.page.get_by_label("account").fill("12345678901234567891")
    tab.button("Answer").click()
    expect(tab.page.locator(".user").last).to_have_text("Account12345678901234567891")


def test_renaming_a_chat_starts_from_its_name_as_it_was_written(console):
    tab = console(remit.Agent(model=ScriptedModel("One."))).sign_in()
    tab.say("Tax \u2764\ufe0f")
    tab.sees("Inspect this run")
    tab.button("Rename").click()
    expect(tab.page.get_by_label("Name of this chat")).to_have_value("Tax \u2764\ufe0f")


def test_enter_takes_the_suggested_file(console):
    tab = console(remit.Agent(model=ScriptedModel())).sign_in()
    attach(tab, "invoice-1.txt")
    attach(tab, "invoice-2.txt")
    tab.page.get_by_label("Message").fill("Pay @inv")
    for key in ("ArrowDown", "Enter"):
        tab.page.keyboard.press(key)
    expect(tab.page.get_by_label("Message")).to_have_value("Pay invoice-2.txt ")


def test_threads_are_paged_searched_renamed_and_deleted(console):
    tab = console(remit.Agent(model=ScriptedModel(*(f"Answer {n}." for n in range(52))))).sign_in()
    with Client(tab.url, token_for()) as client:
        for number in range(52):
            client.say(f"Question {number}?")
    page, items = tab.page, tab.page.locator(".threads a")
    page.reload()
    tab.button("Next page").click()
    items.get_by_text("Question 0?").click()
    page.reload()
    expect(items).to_have_text(["Question 1?", "Question 0?"])
    tab.sees("Answer 0.")
    tab.button("Rename").click()
    page.keyboard.type("Year end\n")
    page.get_by_label("Search chats").fill("year")
    expect(items).to_have_text(["Year end"])
    tab.button("Delete").click()
    tab.sees("erased for good")
    tab.looks_right("chat-delete")
    tab.button("Delete chat").click()
    tab.sees("What should the agent do?")
    expect(items).to_have_count(0)


def test_pictures_are_shown_files_are_downloaded_and_a_follow_up_is_cancelled(console):
    due = (datetime.now(UTC) + timedelta(days=3)).isoformat()
    work = call("bash", command="cp photo.png chart.png; echo 1,2 > sums.csv")
    model = ScriptedModel([work, call("schedule_followup", title="Chase the invoice", due=due)], "Here you are.")
    model.vision = True
    tab = console(remit.Agent(WRITER, model=model)).sign_in()
    attach(tab, "photo.png", png())
    tab.say("Chart this.")
    for name in ("photo.png", "chart.png"):
        expect(tab.page.get_by_alt_text(name)).to_have_js_property("naturalWidth", 240)
    with tab.page.expect_download() as download:
        tab.button("Download sums.csv").click()
    assert (download.value.suggested_filename, download.value.path().read_text()) == ("sums.csv", "1,2\n")
    tab.looks_right("chat-files")
    tab.button("Cancel the follow-up Chase the invoice").click()
    expect(tab.page.locator(".followup")).to_have_count(0)


def test_on_a_phone_the_conversation_has_most_of_the_screen(console):
    tab = console(remit.Agent(model=ScriptedModel("Hello."))).sign_in()
    tab.page.set_viewport_size({"width": 390, "height": 750})
    tab.say("Hi.")
    tab.sees("Inspect this run")
    assert tab.page.get_by_role("log").bounding_box()["height"] > 0.6 * 750
    tab.button("Options").click()
    tab.page.get_by_label("Plan first").check()
    tab.button("Chats").click()
    tab.page.get_by_role("link", name="New chat").click()
    tab.sees("What should the agent do?")


@pytest.fixture
def embedded(console, home):
    """A product's page on another origin, whose element has no token yet."""
    product, pages = FastAPI(), {}
    product.get("/")(lambda: HTMLResponse(pages["/"]))
    gauge = {"type": "object", "properties": {"percent": {"type": "number"}}}
    model = ScriptedModel(
        "One.", "Two.", call("render_ui", title="Budget", view=[{"type": "gauge", "percent": 40}]), "Shown."
    )
    with running(product) as origin:
        home.mkdir()
        (home / "config.toml").write_text(f'[server]\ncors_origins = ["{origin}"]')
        agent = remit.Agent({"permissions": {"render_ui": "allow"}}, model=model)
        with running(application(agent, side_channel=SideChannel(components={"gauge": gauge}))) as api:
            pages["/"] = f"""<remit-chat id="chat" api="{api}"></remit-chat><div id="elsewhere"></div>
                <script>chat.renderers = {{gauge: ({{percent}}) => new Text(`${{percent}}% is spent`)}}</script>
                <script type="module" src="{api}/console/static/remit-chat.js"></script>"""
            tab = console(origin)
            with Client(api, token_for()) as client:
                tab.threads = [client.say(words)["thread"] for words in ("First?", "Second?")]
            tab.sign_in = lambda user="ana": tab.page.evaluate("token => (chat.token = token)", token_for(user))
            tab.show = lambda n: tab.page.evaluate("id => chat.setAttribute('thread', id)", tab.threads[n])
            tab.page.goto("/")
            tab.sees("not signed in")
            yield tab


def test_the_element_takes_a_late_token_and_draws_a_products_own_component(embedded):
    embedded.sign_in()
    embedded.say("How much?")
    embedded.sees("40% is spent")


def test_the_element_shows_one_thread_at_a_time_and_can_be_moved(embedded):
    page = embedded.page
    embedded.sign_in()
    embedded.show(0)
    embedded.sees("One.")
    embedded.show(1)
    expect(page.locator(".markdown")).to_have_text(["Two."])
    page.get_by_label("Message").fill("How much?")
    page.evaluate("elsewhere.append(chat)")
    embedded.button("Send").click()
    expect(page.locator(".markdown")).to_have_text(["Two.", "Shown."])
    embedded.sign_in("bo")
    expect(page.locator(".markdown")).to_have_count(0)


def test_the_element_recovers_from_a_failed_first_request(embedded):
    embedded.page.route("**/v1/choices", lambda route: route.abort())
    embedded.sign_in()
    embedded.sees("cannot be reached")
    embedded.page.unroute("**/v1/choices")
    embedded.sees("What should the agent do?")


def test_a_question_is_markdown_and_a_failure_names_no_command(console, ledger):
    failure = remit.RunError("model", "bad_request", "It answered 400. `remit models check ROUTE` shows why.")
    tab = console(ledger.agent(call("ask_user", question="Which **account**?"), failure, profile=allowing("ask_user")))
    tab.sign_in().say("Pay.")
    expect(tab.page.locator(".wait .markdown strong")).to_have_text("account")
    tab.page.get_by_label("Your answer").fill("The second.")
    tab.button("Answer").click()
    expect(tab.page.get_by_text("This turn failed.")).to_have_text("This turn failed. It answered 400.")
