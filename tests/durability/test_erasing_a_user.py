import pytest
from serving import token_for
from support import allowing, files_holding, forbidding, journal, on_either_database, statuses

import remit
from remit.testing import ScriptedModel, call

ANA = "ana.lindqvist@example.com"
PAY = call("pay", to="acme", cents=60)


def test_no_file_holds_the_name_afterwards_and_the_chains_still_verify(ledger, home):
    token_for(ANA, tenant="co")
    payer = ledger.agent(*[PAY] * 20, "Paid.", profile=allowing("pay", budget={"identicalTurns": 30}))
    model = ScriptedModel(call("payer", prompt="Pay."), RuntimeError("down"), "Done.")
    capped = forbidding("pay", "context.history.day.pay.count > 99")
    agent = remit.Agent(capped, tools=[ledger.pay, payer.as_tool(name="payer")], model=model)
    agent.retry(agent.run("Go.", user=ANA, tenant="co", thread=f"{ANA}-chat", metadata={"mail": ANA}).id)
    done = remit.Runtime().erase_user(ANA, tenant="co", by=ANA)
    assert (len(done.erased), done.remains, files_holding(home, ANA)) == (3, {}, [])
    assert all(remit.verify(run).erased for run in done.erased)


@on_either_database
def test_what_remains_is_listed(ledger):
    waiting = ledger.agent(PAY).run("Go.", user=ANA)
    others = ledger.agent(PAY).run("Go.", user="bob")
    others.approvals[0].approve(by=ANA)
    ledger.agent("Done.").run("Hello.", user="bob")
    remains = remit.Runtime().erase_user(ANA).remains
    assert {place for place in remains if place.startswith("run_")} == {waiting.id, others.id}
    assert "cancel" in remains[waiting.id] and "wait.closed" in remains[others.id]


def test_other_users_and_tenants_keep_everything(ledger):
    kept = [ledger.agent("Done.").run("Go.", user=user, tenant=tenant) for user, tenant in ((ANA, "b"), ("bob", "a"))]
    remit.Runtime().erase_user(ANA, tenant="a")
    assert [remit.Runtime().get(run.id).summary() for run in kept] == [run.summary() for run in kept]


def test_the_tenants_cap_still_counts_what_the_user_spent(ledger):
    capped = forbidding("pay", "context.history.tenant_day.pay.sum.cents > 100")
    ledger.agent(PAY, "Paid.", profile=capped).run("Go.", user=ANA)
    remit.Runtime().erase_user(ANA)
    assert statuses(ledger.agent(PAY, "No.", profile=capped).run("Go.", user="bob")) == ["denied"]


@pytest.mark.parametrize("owner", [ANA, "bob"])
def test_the_name_leaves_a_run_that_the_user_had_erased(ledger, home, shell, owner):
    run = ledger.agent("Done.").run("Go.", user=owner)
    remit.Runtime().erase(run.id, by=ANA)
    assert (remit.Runtime().erase_user(ANA).remains, files_holding(home, ANA)) == ({}, [])
    shell("export", run.id, "-o", bundle := str(shell.folder / "run.zip"))
    assert remit.verify(run.id).erased and remit.verify(bundle).erased
    assert remit.Runtime().erase(run.id).summary()["erased"]


@on_either_database
def test_an_erasure_by_someone_else_still_names_them(ledger):
    remit.Runtime().erase(ledger.agent("Done.").run("Go.", user=ANA).id, by=ANA)
    run = ledger.agent("Done.").run("Go.", user=ANA)
    assert remit.Runtime().erase_user(ANA, by="olga").remains == {}
    assert b"olga" in journal().links(run.id)[-1].body


def test_the_command_fails_until_the_users_own_runs_are_gone(ledger, shell):
    waiting = ledger.agent(PAY).run("Go.", user=ANA)
    ledger.agent("Done.").run(f"Write to {ANA}.", user="bob")
    assert "not complete" in shell("erase", "--user", ANA, exit=1).stderr
    remit.Runtime().cancel(waiting.id)
    assert shell.json("erase", "--user", ANA)["erased"] == [waiting.id]


def test_another_spelling_is_given_with_the_command_that_erases_it(ledger, shell):
    ledger.agent("Done.").run("Go.", user=ANA.title())
    assert f"remit erase --user {ANA.title()} --tenant default" in shell("erase", "--user", ANA, exit=1).stdout


def test_a_call_in_doubt_is_listed_with_both_ways_to_settle_it(ledger):
    @remit.tool
    def wire() -> str:
        """Wire money."""
        raise TimeoutError

    run = ledger.agent(call("wire"), profile=allowing("wire"), tools=[wire]).run("Go.", user=ANA)
    remit.Runtime().cancel(run.id)
    why = remit.Runtime().erase_user(ANA).remains[run.id]
    assert "--done" in why and "--not-done" in why
