"""What is judged is what runs."""

from collections.abc import Iterable
from dataclasses import InitVar, dataclass
from decimal import Decimal
from functools import partial
from typing import Annotated

import pytest
from pydantic import AfterValidator, AliasChoices, AliasPath, BaseModel, ConfigDict, Field, SecretStr, field_validator
from pydantic.alias_generators import to_camel
from support import allowing, forbidding, journal, statuses
from typing_extensions import TypedDict

import remit
from remit.api.runtime import home_of
from remit.testing import ScriptedModel, call
from remit.tools.signatures import canonical_call


def run_with(tool, *replies, profile=None, **options):
    return remit.Agent(profile, tools=[tool], model=ScriptedModel(*replies, "Done.")).run("Go.", **options)


@pytest.mark.parametrize("amount", ["900000.00", 900000, 900000.5, "9e5", " 900000 "])
def test_a_decimal_counts_toward_a_cap_however_it_is_sent(amount):
    sent = []

    @remit.tool
    def wire(amount: Decimal) -> None:
        sent.append(amount)

    cap = forbidding("wire", 'context.history.day.wire.sum.amount.greaterThan(decimal("1000.0"))')
    run = run_with(wire, call("wire", amount="12.50"), call("wire", amount=amount), profile=cap)
    assert (statuses(run), sent) == (["completed", "denied"], [Decimal("12.50")])


def test_an_amount_that_a_cap_cannot_read_denies():
    @remit.tool
    def wire(cents: int | str) -> None: ...

    cap = forbidding("wire", "context.history.day.wire.sum.cents > 1000")
    assert statuses(run_with(wire, call("wire", cents="a million"), profile=cap)) == ["denied"]


class Transfer(BaseModel):
    account: str = Field("house", alias="to")

    @field_validator("account")
    @classmethod
    def tidy(cls, value):
        return value.strip().lower()


@pytest.mark.parametrize("given", [{"to": " HOUSE "}, {}])
def test_the_policy_sees_what_validators_and_defaults_make(given):
    @remit.tool
    def wire(transfer: Transfer) -> None: ...

    rule = forbidding("wire", 'context.args.transfer.to == "house"')
    assert statuses(run_with(wire, call("wire", transfer=given), profile=rule)) == ["denied"]


def test_the_approver_sees_the_parsed_call_and_the_record_keeps_the_proposal():
    got = []

    @remit.tool
    def wire(transfer: Transfer, cents: int = 900) -> None:
        got.append((transfer.account, cents))

    agent = remit.Agent(tools=[wire], model=ScriptedModel(call("wire", transfer={"to": " Acme"}), "Done."))
    (approval,) = (run := agent.run("Go.")).approvals
    assert approval.arguments == {"transfer": {"to": "acme"}, "cents": 900}
    approval.approve()
    agent.resume(run.id)
    (proposed,) = (record.event for record in journal().records(run.id) if record.event.type == "call.proposed")
    assert (got, proposed.arguments) == ([("acme", 900)], {"transfer": {"to": " Acme"}})


class LineDict(TypedDict):
    pay_to: str
    amount_cents: int


@dataclass
class LineData:
    pay_to: str
    amount_cents: int = 900


def paying(line):
    """A tool whose model lends its aliases to the plain class inside it."""

    class Batch(BaseModel):
        model_config = ConfigDict(alias_generator=to_camel)
        lines: list[line] | None

    @remit.tool(destinations=["bank", "batch.lines.payTo"])
    def pay(bank: str, batch: Batch) -> None: ...

    return pay


def pay_line(**line):
    return call("pay", bank="first", batch={"lines": [line]})


@pytest.mark.parametrize(("line", "given"), [(LineDict, {"amountCents": 900}), (LineData, {})])
def test_an_aliased_field_of_a_plain_class_counts_toward_a_cap(line, given):
    cap = forbidding("pay", "context.history.day.pay.sum.batch.lines.amountCents > 1000")
    run = run_with(paying(line), *[pay_line(payTo="acme", **given)] * 2, profile=cap)
    assert statuses(run) == ["completed", "denied"]


@pytest.mark.parametrize("line", [LineDict, LineData])
def test_an_aliased_field_of_a_plain_class_is_traced_and_shown_as_an_edit_must_give_it(line):
    replies = [pay_line(payTo=to, amountCents=1) for to in ("acme", "mallory")]
    agent = remit.Agent(allowing("pay"), tools=[paying(line)], model=ScriptedModel(*replies, "Done."))
    (approval,) = agent.run("Pay acme from first.").approvals
    assert "mallory" in approval.reason
    assert approval.arguments["batch"] == {"lines": [{"payTo": "mallory", "amountCents": 1}]}


def test_a_field_whose_alias_another_framework_hides_stands_as_it_was_written():
    schema = {"properties": {"line": {"properties": {"amountCents": {"type": "integer"}}}}}
    judged = canonical_call({"line": {"amount_cents": 900}}, {"line": {"amountCents": 900, "ignored": 1}}, schema)
    assert judged == {"line": {"amount_cents": 900, "amountCents": 900}}


class Address:
    def __init__(self, text):
        self.text = text


@dataclass
class Letter:
    to: InitVar[str]


@pytest.mark.parametrize(
    ("kind", "given", "seen"),
    [
        (Letter, {"to": "a"}, {"to": "a"}),
        (Iterable[Transfer], [{}, {"to": " A"}], [{"to": "house"}, {"to": "a"}]),
        (Annotated[list[str], AfterValidator(lambda to: [*map(Address, set(to))])], ["a", "a"], ["a", "a"]),
    ],
)
def test_nothing_that_the_tool_gets_is_missing_from_the_call(kind, given, seen):
    @remit.tool
    def send(value: kind) -> None: ...

    assert run_with(send, call("send", value=given)).approvals[0].arguments == {"value": seen}


def test_an_iterable_is_validated_before_its_tool_starts():
    got = []

    @remit.tool(trusted=True)
    def wire(amounts: Iterable[Decimal]) -> None:
        got.extend(amounts)

    run = run_with(wire, call("wire", amounts=[1, "1e500"]), call("wire", amounts=[2]), profile=allowing("wire"))
    assert (statuses(run), got) == (["invalid", "completed"], [2])


def test_a_validator_is_not_applied_twice():
    got = []

    class Fee(BaseModel):
        cents: int

        @field_validator("cents")
        @classmethod
        def with_tax(cls, value):
            return value * 2

    @remit.tool
    def charge(fee: Fee) -> None:
        got.append(fee.cents)

    agent = remit.Agent(tools=[charge], model=ScriptedModel(call("charge", fee={"cents": 10}), "Done."))
    (approval,) = (run := agent.run("Go.")).approvals
    approval.approve()
    agent.resume(run.id)
    assert got == [approval.arguments["fee"]["cents"]] == [20]


def test_the_model_cannot_replace_what_a_partial_has_bound():
    got = []

    def wire(cents: int, account: str) -> None:
        got.append(account)

    tool = remit.tool(name="wire")(partial(wire, account="ours"))
    run = run_with(tool, call("wire", cents=1, account="theirs"), call("wire", cents=1), profile=allowing("wire"))
    assert (statuses(run), got) == (["invalid", "completed"], ["ours"])


def test_another_tenants_secret_does_not_rewrite_an_argument(ledger):
    home_of(None).secrets.set("other", "TOKEN", payee := "acme-supplies-limited")
    ledger.agent(call("pay", to=payee, cents=1), "Done.", profile=allowing("pay")).run("Go.", tenant="one")
    assert ledger.paid == [(payee, 1)]


def test_a_call_that_holds_a_secret_is_refused_and_not_rewritten(ledger):
    home_of(None).secrets.set("default", "TOKEN", secret := "correct-horse-battery")
    run = ledger.agent(call("pay", to=secret, cents=1), "Done.", profile=allowing("pay")).run("Go.")
    assert (statuses(run), ledger.paid) == (["invalid"], [])


def test_a_generator_tool_runs_to_its_end():
    steps = []

    @remit.tool(trusted=True)
    def deploy():
        for step in ("build", "ship"):
            steps.append(step)
            yield step

    @remit.tool
    async def notify():
        steps.append("notify")
        yield "sent"

    model = ScriptedModel(call("deploy"), call("notify"), "Done.")
    run = remit.Agent(allowing("deploy", "notify"), tools=[deploy, notify], model=model).run("Go.")
    assert (steps, [each.result for each in run.calls]) == (["build", "ship", "notify"], ["ship", "sent"])


class Supplier(BaseModel):
    email: str | None = None
    iban: str | None = None


def test_a_field_that_was_left_out_does_not_become_null_by_way_of_an_edit():
    patches = []

    @remit.tool
    def update(changes: Supplier) -> None:
        patches.append(changes.model_dump(exclude_unset=True))

    agent = remit.Agent(tools=[update], model=ScriptedModel(call("update", changes={"email": "a"}), "Done."))
    (approval,) = (run := agent.run("Go.")).approvals
    approval.approve(edit={"changes": approval.arguments["changes"] | {"email": "b"}})
    agent.resume(run.id)
    assert patches == [{"email": "b"}]


def test_a_method_is_a_tool_of_its_instance_with_its_companions():
    class Till:
        def __init__(self, name):
            self.name = name

        @remit.tool
        def pay(self, cents: int) -> None:
            raise OSError

        @pay.reconcile
        def find(self, cents: int) -> str:
            return f"{self.name} paid {cents}"

    assert run_with(Till("one").pay, call("pay", cents=5), profile=allowing("pay")).calls[0].result == "one paid 5"
    with pytest.raises(remit.UsageError, match="from an instance"):
        remit.Agent(tools=[Till.pay])


@pytest.mark.parametrize(
    ("condition", "mistake"),
    [
        ("context.args.amount == 500", "not compatible"),
        ("context.args.amount > 100", "expected Long"),
        ('context.args.amount == "500.00"', "not compatible"),
        ('context.args.amount == "1,000"', "not compatible"),
        ('["500", "600"].contains(context.args.amount)', "not compatible"),
        ('context.args.amount like "5*"', "expected String"),
        ('context.args has ammount && context.args.amount.greaterThan(decimal("1.0"))', "ammount"),
        ('context.args has nite && context.args.note == "x"', "nite"),
    ],
)
def test_a_slip_in_a_rule_about_a_decimal_or_a_union_is_found_at_load(condition, mistake):
    def wire(amount: Decimal, note: int | str) -> None: ...

    with pytest.raises(remit.UsageError, match=mistake):
        run_with(remit.tool(wire), profile=forbidding("wire", condition))


def test_a_number_that_may_be_a_word_can_be_compared_with_it():
    def wire(amount: float | str) -> None: ...

    profile = forbidding("wire", 'context.args.amount == "all"')
    run = run_with(remit.tool(wire), call("wire", amount="all"), call("wire", amount=1), profile=profile)
    assert statuses(run) == ["denied", "completed"]


def test_a_number_that_may_be_a_word_cannot_be_compared_with_a_number_in_quotes():
    def wire(amount: float | str) -> None: ...

    with pytest.raises(remit.UsageError, match="not compatible"):
        run_with(remit.tool(wire), profile=forbidding("wire", '["all", "500"].contains(context.args.amount)'))


class AliasTurnedOff(BaseModel, validate_by_alias=False, validate_by_name=True):
    cents: int = Field(alias="other")


class AliasAsPath(BaseModel):
    amount: int = Field(validation_alias=AliasChoices(AliasPath("cents"), "other"))


@pytest.mark.parametrize("kind", [AliasTurnedOff, AliasAsPath])
def test_a_field_is_judged_under_the_name_that_its_schema_shows(kind):
    def pay(payment: kind) -> None: ...

    run = run_with(remit.tool(pay), call("pay", payment={"cents": 5}))
    assert run.approvals[0].arguments == {"payment": {"cents": 5}}


class Login(BaseModel):
    password: SecretStr | None = None


@pytest.mark.parametrize("given", [{"password": SecretStr("s")}, {"login": Login(password="s")}])
def test_a_step_refuses_a_secret_that_it_could_not_pass_on(given):
    @remit.tool(effect="read")
    def sign_in(password: SecretStr | None = None, login: Login | None = None) -> None: ...

    @remit.workflow(tools=[sign_in])
    async def job(flow):
        await flow.step("in", "sign_in", **given)

    run = job.run()
    assert run.calls == []
    assert "holds a secret" in run.failure.message
