"""What a release promised still holds: its public names work, and what it stored opens."""

import json
import shutil

import pytest
import surface
from release import RELEASED, SECRET, clerk
from support import statuses

import remit
from remit.api.runtime import home_of
from remit.testing import call


@pytest.fixture(params=sorted(RELEASED.iterdir()), ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def facts(release, home, monkeypatch):
    shutil.unpack_archive(release / "home.zip", home)
    monkeypatch.setenv("LOGNAME", "ana")
    return json.loads((release / "facts.json").read_text())


def within(now, then):
    """A later release may add fields."""
    if isinstance(then, dict):
        return all(name in now and within(now[name], value) for name, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(within, now, then))
    return now == then


def test_no_public_name_flag_route_or_field_has_broken(release):
    assert list(surface.breaks(json.loads((release / "surface.json").read_text()), surface.snapshot())) == []


def test_a_break_is_noticed():
    promised = {"remit.gone": {"takes": [], "needs": []}, "remit.verify": {"takes": ["key as #1"], "needs": []}}
    assert list(surface.breaks(promised, surface.snapshot())) == [
        "remit.gone is gone",
        "remit.verify no longer takes key as #1",
        "remit.verify now needs target",
    ]


def test_its_bundle_verifies(release):
    assert remit.verify(release / "bundle.zip", key=release / "key.pem")


def test_its_runs_read_the_same_and_verify(facts):
    for then in facts["runs"].values():
        assert within(remit.Runtime().get(then["id"]).summary(), then)
        assert remit.verify(then["id"])


def test_its_waiting_runs_go_on(facts, ledger):
    runs = {name: remit.Runtime().get(then["id"]) for name, then in facts["runs"].items()}
    runs["waiting"].approvals[0].approve()
    runs["asking"].questions[0].answer("Acme.")
    runs["in doubt"].calls[0].resolve(done=True)
    for name in ("waiting", "asking", "in doubt"):
        assert clerk(ledger, "Done.").resume(runs[name].id).output == "Done."
    assert ledger.paid == [("acme", 5)]


def test_its_totals_still_count(facts, ledger):
    agent = clerk(ledger, call("pay", to="acme", cents=600), "That is too much.")
    assert statuses(agent.run("Again.", user="ana", thread=facts["runs"]["completed"]["thread"])) == ["denied"]


def test_the_rest_of_its_home_opens(facts, shell):
    assert remit.Sandbox.fork("closing").download("ledger.txt") == b"acme 600\n"
    assert remit.Sandbox.get("books").download("ledger.txt") == b"acme 600\n"
    assert home_of(None).secrets.find("default", "BANK") == SECRET
    assert shell.json("profile", "show", "clerk")["digest"] == facts["runs"]["completed"]["profile"]
    assert shell.json("mission", "show", facts["mission"])["name"] == "month-end"
    assert [token["id"] for token in shell.json("token", "list")] == [facts["token"]]
