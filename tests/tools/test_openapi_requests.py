"""Requests in the shapes that Stripe's, GitHub's and Twilio's documents ask for."""

import json
from base64 import b64encode
from urllib.parse import unquote, unquote_plus

import pytest
from support import statuses

import remit
from remit.api.runtime import home_of
from remit.core.errors import ToolError
from remit.testing import ScriptedModel, call
from remit.tools.connections.openapi import FORM, define
from remit.tools.connections.requests import request_for

TEXT, DEEP = {"type": "string"}, {"style": "deepObject", "explode": True}
TEXTS = {"type": "array", "items": TEXT}


def fields(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def body(schema, kind=FORM, **encoding):
    return {"requestBody": {"content": {kind: {"schema": schema, "encoding": encoding}}}}


def in_path(name, **more):
    return {"name": name, "in": "path", "schema": {}} | more


def request(operation, path="/x", method="post", others=(), **arguments):
    document = {"paths": {path: {method: operation}} | {other: {method: {}} for other in others}}
    return request_for("", define(document, "op", method, path, ""), arguments)


def test_a_deep_form_numbers_its_lists():
    lines = {"type": "array", "items": fields(price=TEXT, quantity={"type": "integer"}, rates=TEXTS)}
    operation = body(
        fields(lines=lines, expand=TEXTS, taxes=TEXTS, notes={}), lines=DEEP, expand=DEEP, taxes=DEEP, notes=DEEP
    )
    given = [{"price": "a", "quantity": 2.0}, {"price": "b", "rates": ["r"], "gift": True}]
    sent = request(operation, lines=given, expand=["c"], taxes=[], notes={}).body.decode()
    assert unquote_plus(sent).split("&") == [
        *("lines[0][price]=a", "lines[0][quantity]=2", "lines[1][price]=b", "lines[1][rates][0]=r"),
        *("lines[1][gift]=true", "expand[0]=c", "taxes="),
    ]


def test_a_form_with_no_styles_repeats_lists_and_writes_shapeless_objects_as_json():
    operation = body(fields(Url=TEXTS, Values={"type": "object"}, Rules={"type": "array", "items": {}}))
    sent = request(operation, Url=["a", "b"], Values={"1": "x"}, Rules=[{"a": 1}, {"b": 2}]).body.decode()
    assert unquote_plus(sent) == 'Url=a&Url=b&Values={"1":"x"}&Rules={"a":1}&Rules={"b":2}'


def test_a_get_has_deep_filters_and_no_empty_form():
    filters = [{"name": name, "in": "query", "schema": {}} | DEEP for name in ("created", "expand")]
    filters.append({"name": "where", "in": "query", "content": {"application/json": {"schema": {}}}})
    operation = body(fields()) | {"parameters": filters}
    sent = request(operation, method="get", created={"gte": 5}, expand=["a"], where={"b": [1]})
    assert (unquote(sent.url), sent.headers) == ('/x?created[gte]=5&expand[0]=a&where={"b":[1]}', {})
    assert (
        "body" not in define({"paths": {"/x": {"get": operation}}}, "op", "get", "/x", "")["inputSchema"]["properties"]
    )


@pytest.mark.parametrize(
    ("style", "explode", "written"),
    [
        ("simple", False, ["5", "3,4", "r,a,n,b"]),
        ("simple", True, ["5", "3,4", "r=a,n=b"]),
        ("label", False, [".5", ".3,4", ".r,a,n,b"]),
        ("label", True, [".5", ".3.4", ".r=a.n=b"]),
        ("matrix", False, [";id=5", ";id=3,4", ";id=r,a,n,b"]),
        ("matrix", True, [";id=5", ";id=3;id=4", ";r=a;n=b"]),
    ],
)
def test_path_styles(style, explode, written):
    operation = {"parameters": [in_path("id", style=style, explode=explode)]}
    assert [request(operation, "/{id}", id=value).url[1:] for value in (5, [3, 4], {"r": "a", "n": "b"})] == written


def branch_url(branch, method="get", path="/{repo}/branches/{branch}"):
    operation = {"parameters": [in_path("repo"), in_path("branch", **{"x-multi-segment": True})]}
    others = {"/{repo}/branches", "/{repo}/branches/{name}", "/{repo}/branches/{name}/protection"}
    return request(operation, path, method, others - {path.replace("{branch}", "{name}")}, repo="r", branch=branch).url


def test_a_parameter_of_several_segments_keeps_its_slashes():
    assert (branch_url("feature/a b#"), branch_url("protection")) == (
        "/r/branches/feature/a%20b%23",
        "/r/branches/protection",
    )
    assert branch_url("a/b", path="/{repo}/branches/{branch}/protection") == "/r/branches/a/b/protection"
    assert branch_url("", path="/{repo}/contents/{branch}") == "/r/contents/"


@pytest.mark.parametrize("branch", ["a/../b", "/a", "a//b", "a\\b", "", "main/protection", "a/b/Protection"])
def test_but_it_cannot_reach_another_operation(branch):
    with pytest.raises(ToolError):
        branch_url(branch)


def test_a_field_with_a_parameters_name_is_sent_in_the_body():
    operation = body(fields(name=TEXT), "application/json") | {"parameters": [in_path("name")]}
    assert request(operation, "/{name}", name="old", name_body="new").body == b'{"name":"new"}'
    assert request(operation, "/{name}", name="old").body == b""


@pytest.fixture
def service(home, site):
    def run(operation, *calls, method="post", auth="", **declared):
        home.mkdir(exist_ok=True)
        document = {"openapi": "3.0.1", "paths": {"/x": {method: operation | {"operationId": "send"}}}}
        (home / "api.json").write_text(json.dumps(document))
        (home / "config.toml").write_text(f'[connections.sms]\nurl = "{site.url}"\nopenapi = "api.json"\n{auth}')
        home_of(None).secrets.set("default", "SMS", "the-accounts-token")
        site.pages[f"{method.upper()} /x"] = lambda request: request.headers.get("Authorization", "Done.")
        profile = {"connections": [{"connectionId": "sms", "capabilities": ["*"]}], "permissions": {"sms.*": "allow"}}
        profile["extensions"] = {"remit": {"tools": {"sms.api.send": declared}}}
        model = ScriptedModel(*(call("sms.api.send", **arguments) for arguments in calls), "Done.")
        return remit.Agent(profile, model=model).run("Text +15550100.")

    return run


def test_a_field_of_an_unmarked_form_is_required_and_can_be_a_destination(service, site):
    tries = {"Body": "Hi"}, {"To": "+15550100"}, {"To": "+15550199"}
    run = service(body(fields("To", To=TEXT, Body=TEXT)), *tries, destinations=["To"])
    assert (statuses(run), site.sent) == (["invalid", "completed", "pending"], [("/x", "To=%2B15550100")])


def test_an_optional_json_body_is_whole_or_absent(service, site):
    operation = body(fields("a", a=TEXT, b=TEXT) | {"nullable": True}, "application/json")
    assert (statuses(service(operation, {"b": "x"}, {})), site.sent) == (["invalid", "completed"], [("/x", "")])


def test_a_get_sends_no_filter_that_the_call_does_not_name(service, site):
    filters = [{"name": name, "in": "query", "schema": TEXT | {"default": "all"}} for name in ("type", "visibility")]
    service({"parameters": filters}, {"type": "all"}, method="get")
    assert site.requests[0].path == "/x?type=all"


@pytest.mark.parametrize(
    ("more", "pair"), [(', username = "AC1"', "AC1:the-accounts-token"), ("", "the-accounts-token:")]
)
def test_basic_credentials_are_sent_and_masked(service, site, more, pair):
    run = service({}, {}, auth=f'auth = {{kind = "basic", secret = "SMS"{more}}}')
    assert site.requests[0].headers["Authorization"] == f"Basic {b64encode(pair.encode()).decode()}"
    assert run.calls[0].result == "Basic [secret:SMS]"


@pytest.mark.parametrize("given", [{"cents": 5}, {}])
def test_an_exploded_object_cannot_set_another_parameter(given):
    in_query = {"parameters": [{"name": name, "in": "query", "schema": {}} for name in ("cents", "options")]}
    in_form = body(fields(cents={}, options={}), options={"style": "form"})
    assert request(in_query, options={"page": 2}).url == "/x?page=2"
    for operation in (in_query, in_form):
        with pytest.raises(ToolError, match="options cannot hold the key cents"):
            request(operation, options={"cents": 900}, **given)
