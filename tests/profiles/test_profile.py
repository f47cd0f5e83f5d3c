import json

import pytest

import remit
from remit.testing import ScriptedModel


def test_the_digest_ignores_layout_and_fills_in_no_defaults(tmp_path):
    path = tmp_path / "p.json"
    path.write_text(json.dumps({"tools": {"read": True}, "name": "é"}, indent=4), encoding="utf-16", newline="\r\n")
    digest = remit.Profile.load(path).digest
    assert digest == remit.Profile({"name": "é", "tools": {"read": True}}).digest
    assert digest != remit.Profile({"name": "é", "tools": {"read": True}, "tags": []}).digest


def test_every_mistake_is_named_by_its_path():
    document = {
        "nmae": "x",
        "permissions": {"a": "yes", "b": {"c": 1}},
        "extensions": {"remit": {"budget": {"turns": "3"}}},
    }
    with pytest.raises(remit.UsageError) as raised:
        remit.Profile(document)
    paths = {mistake.partition(":")[0] for mistake in raised.value.mistakes}
    assert paths == {"nmae", "permissions.a", "permissions.b.c", "extensions.remit.budget.turns"}
    assert "did you mean name?" in str(raised.value)


def test_a_field_that_would_have_no_effect_is_refused():
    with pytest.raises(remit.UsageError, match="confidential"):
        remit.Agent({"confidential": {"sealed": True}}, model=ScriptedModel()).run("Go.")
