"""The parts that every screen is built from, in a real page."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser

PAYMENT = {
    "type": "object",
    "required": ["cents", "to", "lines"],
    "properties": {
        "cents": {"type": "integer"},
        "to": {"$ref": "#/$defs/Payee"},
        "due": {"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]},
        "speed": {"enum": ["slow", "fast"], "default": "slow"},
        "lines": {"type": "array", "items": {"type": "number"}},
    },
    "$defs": {"Payee": {"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}}}},
}


@pytest.fixture
def tab(console, ledger):
    tab = console(ledger.agent()).sign_in()
    tab.page.goto("/console/runs")
    tab.sees("No runs yet")
    tab.page.evaluate("""async () => {
        for (const name of ["dom", "updates", "actions", "forms", "numbers", "problems", "api"])
            Object.assign(window, await import(`/console/static/${name}.js`));
        window.area = h("div.sheet.stack");
        fill(document.querySelector("main"), area);
    }""")
    return tab


def test_a_patch_keeps_typed_text_focus_and_open_rows(tab):
    tab.page.evaluate("""() => { window.draw = (ids, n) => void patch(area, h("div", ids.map((id) => keyed(id, n, () =>
        h("details", h("summary", id), `version ${n}`, h("input", { "aria-label": `Note ${id}` }))))));
        draw(["a", "b"], 1) }""")
    tab.page.get_by_text("b", exact=True).click()
    tab.page.get_by_label("Note b").fill("half a thou")
    tab.page.evaluate("draw(['c', 'b'], 2)")
    tab.page.keyboard.type("ght")
    expect(tab.page.get_by_label("Note b")).to_have_value("half a thought")
    expect(tab.page.get_by_label("Note c")).to_be_hidden()


def test_numbers_are_read_as_typed_and_never_guessed(tab):
    expected = {
        ("$1,000", "amount"): "1000",
        ("1,234,567.50", "amount"): "1234567.50",
        ("-.5", "amount"): "-0.5",
        ("$1,000", "cents"): "100000",
        ("$10.5", "amountCents"): "1050",
        ("1000", "cents"): "1000",
        ("10.50", "cents"): None,
        ("1,5", "amount"): None,
        ("1.000", "amount"): None,
        ("1.000,50", "amount"): None,
        ("€50", "monthly_usd"): None,
        ("$50", "amount_eur"): None,
        ("1e3", "amount"): None,
    }
    read = "(all) => all.map((each) => { try { return decimal(...each) } catch { return null } })"
    assert dict(zip(expected, tab.page.evaluate(read, [list(each) for each in expected]), strict=True)) == expected


def test_a_form_gives_the_value_that_its_schema_describes(tab):
    tab.page.evaluate("(schema) => { window.form = schemaForm(schema); fill(area, form.node) }", PAYMENT)
    tab.page.get_by_label("Cents").fill("$1,000")
    tab.sees("100000 cents, which is 1,000.00")
    tab.page.get_by_label("Name").fill("Acme")
    tab.button("Add to lines").click()
    tab.page.keyboard.type("2.5")
    tab.looks_right("form")
    tab.button("Edit as JSON").click()
    tab.button("Edit as a form").click()
    assert tab.page.evaluate("form.read()") == {"cents": 100000, "to": {"name": "Acme"}, "lines": [2.5]}


def test_a_form_that_nobody_changed_gives_back_exactly_what_it_got(tab):
    given = '{"id":12345678901234567891,"text":"a\\r\\nb","none":null,"blank":"","deep":[{"on":false}]}'
    assert tab.page.evaluate("(text) => JSON.stringify(schemaForm(null, parsed(text)).read())", given) == given


def test_an_argument_may_be_named_constructor(tab):
    read = "schemaForm({type: 'object', properties: {constructor: {type: 'string'}}}, {constructor: 'Acme'}).read()"
    assert tab.page.evaluate(f"JSON.stringify({read})") == '{"constructor":"Acme"}'


def test_nearly_all_and_nearly_none_are_not_rounded_to_all_and_none(tab):
    assert tab.page.evaluate("[0, 1 / 300, 0.5, 299 / 300, 1].map(percent)") == ["0%", "1%", "50%", "99%", "100%"]


def test_problems_reach_people_in_plain_words(tab):
    expected = {
        "body.monthly_usd: String should match pattern '^[0-9]+$'; body.name: Field required": (
            "Monthly usd is not written in a form that can be read. Name is needed."
        ),
        "The API refused the query: no such column.": "The API refused the query: no such column.",
        "It may still act. Pass --force to go on.": "It may still act.",
        "Start one with POST /v1/threads.": "That is not here. It may have been deleted.",
    }
    assert tab.page.evaluate("(all) => all.map((each) => plain(each, 404))", list(expected)) == [*expected.values()]


def test_a_request_keeps_its_key_until_it_is_answered(tab):
    keys = []

    def lose_the_first(route):
        keys.append(route.request.headers["idempotency-key"])
        route.abort() if len(keys) == 1 else route.continue_()

    tab.page.route("**/v1/threads", lose_the_first)
    tab.page.evaluate("""async () => {
        const api = new Api();
        for (const _ of [1, 2, 3]) await api.post("/v1/threads").catch(() => {});
    }""")
    assert keys[0] == keys[1] != keys[2]


def test_a_session_that_ends_leads_to_sign_in_and_remembers_the_page(tab):
    tab.page.context.clear_cookies()
    tab.page.wait_for_url("**/console/sign-in?next=%2Fconsole%2Fruns")
