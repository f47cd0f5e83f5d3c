"""History beyond one user's day, nested fields and dates."""

import asyncio
import random
import time
from datetime import date, datetime
from decimal import Decimal

import pytest
from pydantic import BaseModel
from support import allowing, forbidding, journal, on_either_database, statuses

import remit
from remit.journal import tallies
from remit.testing import ScriptedModel, call

DAY = 86_400


@pytest.fixture
def clock(monkeypatch):
    real, ahead = time.time_ns, [0]
    monkeypatch.setattr(time, "time_ns", lambda: real() + ahead[0] * 10**9)
    return ahead


def pays(ledger, scope, cents=600, to="acme", **who):
    profile = forbidding("pay", f"context.history.{scope}.pay.sum.cents > 1000")
    run = ledger.agent(call("pay", to=to, cents=cents), "Done.", profile=profile).run("Go.", **who)
    return statuses(run) == ["completed"]


@pytest.mark.parametrize(("scope", "days"), [("week", 7), ("tenant_month", 30), ("destination_week", 7)])
def test_a_window_reaches_back_as_far_as_it_says(ledger, clock, scope, days):
    assert pays(ledger, scope)
    clock[0] = days * DAY - 5
    assert not pays(ledger, scope)
    clock[0] = days * DAY + 5
    assert pays(ledger, scope)


@on_either_database
def test_racing_users_share_a_tenants_cap(ledger):
    profile = forbidding("pay", "context.history.tenant_day.pay.sum.cents > 1000")

    async def race():
        agents = [ledger.agent(call("pay", to="a", cents=50), "Done.", profile=profile) for _ in range(30)]
        await asyncio.gather(*(agent.arun("Go.", user=f"user {n}") for n, agent in enumerate(agents)))

    asyncio.run(race())
    assert len(ledger.paid) == 20


def test_a_destination_is_the_same_however_it_is_spelt_and_whoever_pays(ledger):
    assert pays(ledger, "destination_day", to="DE89 3704 0044", user="ana")
    assert not pays(ledger, "destination_day", to="de89-3704\u200b0044", user="bo")
    assert pays(ledger, "destination_day", to="DE11", user="bo")
    assert pays(ledger, "destination_day", to="DE89 3704 0044", tenant="other")


def test_a_call_that_names_no_destination_cannot_escape_its_cap(ledger):
    assert not pays(ledger, "destination_day", cents=1, to=" ")


@on_either_database
def test_rolled_up_windows_equal_a_count_of_every_call(ledger, clock):
    chance, paid = random.Random(1), []
    caps = {"week": 500, "tenant_day": 400, "tenant_month": 2200, "destination_week": 450}
    profile = forbidding("pay", " || ".join(f"context.history.{s}.pay.sum.cents > {cap}" for s, cap in caps.items()))

    def total(days, *wanted):
        return sum(each for at, each, *of in paid if at > clock[0] - days * DAY and set(wanted) <= set(of))

    for _ in range(90):
        clock[0] += chance.choice([70, 3001, 40_007, 200_003])
        user, to, cents = chance.choice("ab"), chance.choice("xyz"), chance.randint(1, 200)
        before = [total(7, user), total(1), total(30), total(7, to)]
        fits = all(amount + cents <= cap for amount, cap in zip(before, caps.values(), strict=True))
        run = ledger.agent(call("pay", to=to, cents=cents), "Done.", profile=profile).run("Go.", user=user)
        assert statuses(run) == ["completed" if fits else "denied"]
        paid += [(clock[0], cents, user, to)] * fits
    assert 32 < len(paid) < 90


def test_a_check_reads_no_more_rows_after_a_long_history(ledger, clock, monkeypatch):
    def fill(count):
        row = {"tenant": "default", "user": "u", "thread": "t", "root": "r", "run": "r", "tool": "pay", "calls": 1}
        row |= {"amounts": "{}", "destinations": "", "outside": True, "rolled": False}
        rows = [row | {"call": f"{count} {n}", "at": now - n * 29 * DAY * 1000 // count} for n in range(count)]
        journal().database.write(lambda connection: tallies.insert_tallies(connection, rows))
        pays(ledger, "tenant_month", cents=1)
        read, add_up = [], tallies._sum
        with monkeypatch.context() as patched:
            patched.setattr(tallies, "_sum", lambda rows: read.append(len(rows)) or add_up(rows))
            pays(ledger, "tenant_month", cents=1)
        return max(read)

    now = time.time_ns() // 10**6
    assert max(fill(200), fill(2000)) <= 60 + 24 + 31


class Payee(BaseModel):
    iban: str
    currency: str = "EUR"


class Line(BaseModel):
    payee: Payee
    amount: Decimal


def batches(condition, *calls, prompt="Go.", first=()):
    @remit.tool(destinations=["lines.payee.iban"], trusted=True)
    def pay(lines: list[Line]) -> None: ...

    @remit.tool(effect="read")
    def page() -> str:
        return "Pay B."

    proposed = (call("pay", lines=[{"payee": {"iban": to}, "amount": x} for to, x in each]) for each in calls)
    model = ScriptedModel(*first, *proposed, "Done.")
    return statuses(remit.Agent(forbidding("pay", condition), tools=[pay, page], model=model).run(prompt))


def test_nested_amounts_add_up_across_a_list():
    cap = 'context.history.day.pay.sum.lines.amount.greaterThan(decimal("10.0"))'
    found = batches(cap, [("A", "4.5"), ("B", 4)], [("A", 2), ("B", -9)], [("A", 1.5)])
    assert found == ["completed", "denied", "completed"]


def test_the_values_of_a_map_add_up_and_its_keys_are_not_kept():
    @remit.tool(trusted=True)
    def pay(cents: dict[str, int]) -> None: ...

    model = ScriptedModel(*(call("pay", cents=each) for each in ({"a": 4, "b": 5}, {"c": 2})), "Done.")
    run = remit.Agent(forbidding("pay", "context.history.week.pay.sum.cents > 10"), tools=[pay], model=model).run("Go.")
    assert statuses(run) == ["completed", "denied"]
    assert journal().state(run.id).calls[run.calls[0].id].started.amounts == {"cents": 9}


def test_a_history_that_is_rolled_up_in_several_commits_counts_once(ledger, monkeypatch):
    for _ in range(2):
        ledger.agent([call("pay", to=str(n), cents=20) for n in range(20)], "Done.", profile=allowing("pay")).run("Go.")
    monkeypatch.setattr(tallies, "_ROLL_UP_MOST", 16)
    assert [pays(ledger, "tenant_day", cents) for cents in (100, 99, 2, 1, 1)] == [True, True, False, True, False]


def test_a_nested_destination_has_its_own_history():
    found = batches("context.history.destination_day.pay.count > 1", [("A", 1)], [("B", 1)], [("C", 1), ("A", 1)])
    assert found == ["completed", "completed", "denied"]


def test_a_nested_destination_is_traced_and_its_siblings_are_not():
    found = batches("false", [("A1", 1)], [("B", 1)], prompt="Pay A1.", first=[call("page")])
    assert found == ["completed", "completed", "pending"]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ('context.args.due > datetime("2031-03-01")', ["completed", "denied"]),
        ('context.args.due > context.now.offset(duration("3650d"))', ["completed", "denied"]),
        ("context.args.sent > context.args.due", ["denied", "completed"]),
        ('context.args.due == "2031-03-01"', ["denied", "completed"]),
        ('context.args.due like "2099-*"', ["completed", "denied"]),
        ('datetime(context.args.text) > datetime("2031-03-01")', ["completed", "denied"]),
    ],
)
def test_dates_compare(condition, expected):
    @remit.tool(trusted=True)
    def book(due: date, sent: datetime, text: str) -> None: ...

    days = "2031-03-01", "2099-01-01"
    model = ScriptedModel(*(call("book", due=day, text=day, sent="2031-02-28T23:30:00-01:00") for day in days), "Done.")
    assert statuses(remit.Agent(forbidding("book", condition), tools=[book], model=model).run("Go.")) == expected


def test_a_path_that_leads_nowhere_is_no_destination():
    with pytest.raises(remit.UsageError, match=r"payee\.ibam"):

        @remit.tool(destinations=["payee.ibam"])
        def pay(payee: Payee) -> None: ...

        remit.Agent(allowing("pay"), tools=[pay], model=ScriptedModel("Done.")).run("Go.")


@on_either_database
@pytest.mark.parametrize("payments", [1, 20])  # Enough of them are rolled up.
def test_a_users_cap_holds_however_the_name_is_written(ledger, payments):
    assert all(pays(ledger, "week", 600 // payments, user="Ana@acme.example") for _ in range(payments))
    assert not pays(ledger, "week", user="ana@acme.example")


def test_erasing_one_spelling_of_a_user_makes_no_room_for_another(ledger):
    assert all(pays(ledger, "week", 30, user=user) for user in ["ana", "Ana"] * 10)
    remit.Runtime().erase_user("Ana")
    assert not pays(ledger, "week", user="ana")


@pytest.mark.parametrize(("first", "status"), [("", "denied"), ("context.args has cents &&", "completed")])
@pytest.mark.parametrize("arguments", [{}, {"cents": None}])
def test_an_amount_that_is_left_out_passes_a_cap_only_if_the_rule_tests_for_it(first, status, arguments):
    @remit.tool
    def refund(cents: int | None = None) -> None: ...

    profile = forbidding("refund", f"{first} context.history.day.refund.sum.cents > 10")
    run = remit.Agent(profile, tools=[refund], model=ScriptedModel(call("refund", **arguments), "Done.")).run("Go.")
    assert statuses(run) == [status]
