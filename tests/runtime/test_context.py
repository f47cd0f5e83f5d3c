import time

import pytest
from support import allowing, event_types, statuses

import remit
from remit.testing import ScriptedModel, call

pytestmark = pytest.mark.usefixtures("either_database")


@remit.tool(effect="read")
def page(number: int, size: int = 900) -> str:
    return "x" * size


def size(request):
    return sum(len(message.text) for message in request.messages)


def check_whole(request):
    proposed = [proposal.id for message in request.messages for proposal in message.calls]
    assert proposed == [message.answers for message in request.messages if message.role == "tool"]
    assert "The task." in [message.text for message in request.messages]


def test_a_long_history_fits_the_window_with_no_orphan_and_no_lost_label(ledger):
    pages = [[call("page", number=n), call("page", number=-n)] for n in range(12)]
    sums = [call("add", a=n, b=10**15) for n in range(80)]
    agent = ledger.agent(
        *pages, *sums, call("pay", to="b", cents=1), tools=[page], profile=allowing("pay", budget={"turns": 200})
    )
    ledger.model.window = 3000
    run = agent.run("The task.")
    for request in ledger.model.requests:
        check_whole(request)
        assert size(request) < 3 * 3000
    last = ledger.model.requests[-1].messages
    assert "untrusted" not in [message.trust for message in last] and "24 to page" in last[2].text
    assert statuses(run)[-1] == "pending"


def test_with_no_known_window_only_a_refusal_shortens(ledger):
    def refuse_if_long(request):
        return remit.RunError("model", "context_length", "too long") if size(request) > 5000 else "Done."

    model = ScriptedModel(call("page", number=1), call("page", number=2, size=20_000), *[refuse_if_long] * 9)
    run = remit.Agent(tools=[page], model=model).run("The task.")
    assert (run.output, size(model.requests[2]) > 20_000, "context.shortened" in event_types(run.id)) == (
        "Done.",
        True,
        True,
    )
    check_whole(model.requests[-1])
    assert model.requests[-1].messages[-1].text.endswith("</untrusted>")


def test_a_prompt_that_can_never_fit_fails_at_once():
    model = ScriptedModel(*[remit.RunError("model", "context_length", "too long")] * 9)
    assert (remit.Agent(model=model).run("The task.").failure.code, len(model.requests)) == ("context_length", 1)


def recalled(query, **who):
    model = ScriptedModel(call("recall", query=query), "Done.")
    return [note["text"] for note in remit.Agent(tools=["recall"], model=model).run("Go.", **who).calls[0].result]


def remember(*texts, **memory):
    model = ScriptedModel([call("remember", text=text) for text in texts], "Done.")
    return remit.Agent(allowing("remember", memory=memory), model=model).run("Go.", user="ana", tenant="one")


@pytest.mark.parametrize("scope", ["user", "tenant"])
def test_memory_is_searched_within_its_scope(scope):
    remember("Prefers green tea", "Green car, 100% electric", "Lives in Oslo", scope=scope)
    assert recalled("green TEA", user="ana", tenant="one") == ["Prefers green tea", "Green car, 100% electric"]
    assert recalled("oslo", user="bo", tenant="one") == ["Lives in Oslo"] * (scope == "tenant")
    assert recalled("oslo", user="ana", tenant="two") == []


def test_memory_goes_when_it_expires_or_its_run_is_erased(monkeypatch):
    remember("brief", days=1), remember("lasting", days=3), remit.Runtime().erase(remember("erased", days=3).id)
    clock = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: clock() + 2 * 86_400 * 10**9)
    assert recalled("", user="ana", tenant="one") == ["lasting"]
