import json

import pytest
from support import calls, event_types, says, stream_of

import remit

JSON = {"Content-Type": "application/json"}


def run(ledger, **options):
    return remit.Agent(tools=[ledger.add], model="openai/m", **options).run("Go.")


def test_a_call_and_its_result_make_the_round_trip(ledger, server):
    server.replies = [calls("add", a=1, b=2), stream_of({"content": "Th"}, {"content": "ree."})]
    done = run(ledger, instructions="Be brief.")
    system, _, proposed, result = server.requests[1]["messages"]
    assert (done.output, done.usage.input_tokens, done.usage.cost_usd) == ("Three.", 14, None)
    assert "Be brief." in system["content"]
    assert result == {"role": "tool", "content": "3", "tool_call_id": proposed["tool_calls"][0]["id"]}


def test_a_plain_json_reply_is_accepted(ledger, server):
    server.replies = [(200, JSON, json.dumps({"choices": [{"message": {"content": "Hi."}, "finish_reason": "stop"}]}))]
    assert run(ledger).output == "Hi."


def test_a_failed_attempt_stays_beside_its_retry(ledger, server):
    server.replies = [(503, {"Retry-After": "0"}, "busy"), says("Hi.")]
    assert event_types(run(ledger).id)[1:4] == ["model.requested", "model.failed", "model.replied"]


def test_a_refused_key_is_not_retried_and_never_recorded(ledger, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "a-key-that-is-wrong")
    server.replies = [(401, JSON, '{"error": {"message": "bad key a-key-that-is-wrong"}}')]
    message = run(ledger).failure.message
    assert "Check OPENAI_API_KEY" in message and "a-key-that-is-wrong" not in message


@pytest.mark.parametrize(("finish", "code"), [("length", "cut_off"), ("content_filter", "refused")])
def test_an_unfinished_answer_is_not_a_success(ledger, server, finish, code):
    server.replies = [stream_of({"content": "Half"}, finish=finish)]
    assert run(ledger).failure.code == code
