import pytest
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from playwright.sync_api import expect
from serving import Client, running, token_for
from support import allowing

import remit
from remit.testing import ScriptedModel, call


@pytest.mark.browser
def test_the_run_page_shows_what_the_agents_browser_saw(console):
    shop = FastAPI()
    shop.get("/")(lambda: HTMLResponse("<h1>Paper, 500 sheets</h1><button>Order</button>"))
    with running(shop) as url:
        profile = allowing("browser_navigate", network={"allow": [url.removeprefix("http://")]})
        tab = console(remit.Agent(profile, model=ScriptedModel(call("browser_navigate", url=url), "Seen."))).sign_in()
        with Client(tab.url, token_for()) as client:
            run = client.say()
    tab.page.goto(f"/console/runs?run={run['id']}")
    expect(tab.page.get_by_label("Detail").get_by_role("img")).to_have_js_property("naturalWidth", 1280)
    tab.looks_right("browser-evidence")
