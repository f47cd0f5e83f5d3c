"""Several homes on one database and one bucket. Each `Runtime` has its own connections and its own writer."""

import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from obstore.store import S3Store
from serving import Client, running, token_for
from sqlalchemy.exc import DBAPIError
from support import ModelServer, allowing, around_an_erasure, says, statuses

import remit
from remit.app import rates
from remit.journal.prepared import run_sql
from remit.server import application
from remit.testing import call

pytestmark = pytest.mark.cluster


@pytest.fixture
def machines(postgres, bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("REMIT_DATABASE_URL", postgres.new_database())
    monkeypatch.setenv("REMIT_BLOBS_URL", bucket)
    monkeypatch.setenv("REMIT_KEYS", str(tmp_path / "keys"))

    def make(count, settings=""):
        for n in range(count):
            (tmp_path / f"machine-{n}").mkdir()
            (tmp_path / f"machine-{n}/config.toml").write_text(settings)
        with ThreadPoolExecutor() as pool:  # They race to make the tables.
            return list(pool.map(remit.Runtime, (tmp_path / f"machine-{n}" for n in range(count))))

    return make


def stored(bucket):
    store = S3Store.from_url(bucket)
    return [bytes(store.get(each["path"]).bytes()) for each in store.list().collect()]


def test_a_policys_cap_holds_across_machines(machines, ledger):
    cap = "permit(principal, action, resource); forbid(principal, action, resource) when "
    profile = allowing("pay", policy=cap + "{ context.history.day.pay.sum.cents > 500 };")

    def pay(runtime):
        return ledger.agent(call("pay", to="a", cents=100), "Done.", profile=profile, runtime=runtime).run("Go.")

    with ThreadPoolExecutor(16) as pool:
        runs = list(pool.map(pay, machines(4) * 4))
    assert len(ledger.paid) == [statuses(run) for run in runs].count(["completed"]) == 5


def test_a_monthly_cap_and_the_rate_limit_hold_across_servers(machines, monkeypatch):
    settings = '[server]\nrequests_per_minute = 100\n[models."openai/m"]\nprice = {input = 0, output = 1000000}'
    monkeypatch.setattr(rates, "now_ms", lambda: 0)
    with ModelServer() as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        model.replies, profile = [says("Hi.")] * 16, {"model": {"maxTotalOutputTokens": 3}}
        one, two = (application(remit.Agent(profile, model="openai/m", runtime=each)) for each in machines(2, settings))
        with running(one) as first, running(two) as second, ThreadPoolExecutor(16) as pool:
            clients = [Client(url, token_for(role="admin")) for url in (first, second)]
            clients[0].ok("PUT", "/v1/cap", {"monthly_usd": "15"})
            ended = [run["status"] for run in pool.map(Client.say, clients * 8)]
            assert ended.count("completed") == len(model.requests) == 5
            answers = [client.get("/v1/threads").status_code for client in clients * 20]
            assert answers.count(200) == 100 - 1 - 16 * 4


def test_a_workspace_follows_its_thread_and_goes_with_an_erasure(machines, ledger, bucket, tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "note.txt").write_text("cormorant")
    here, there, elsewhere = machines(3)
    change = call("bash", command="cd project; echo ' albatross' >>note.txt; ln -s note.txt link; install /dev/null x")
    first = ledger.agent(change, "Done.", tools=["bash"], runtime=here).run("Go.", inputs=[project])
    look = call("bash", command="cd project; test -x x && cat link")
    second = ledger.agent(look, "Done.", tools=["bash"], runtime=there).run("Go.", thread=first.thread)
    assert second.calls[0].result["stdout"] == "cormorant albatross\n"
    assert list(tmp_path.glob("machine-*/**/note.txt")) == []
    changes = remit.Sandbox.get(first.id, runtime=elsewhere).diff()
    assert {change.path for change in changes} == {"project/note.txt", "project/link", "project/x"}
    assert b"cormorant albatross\n" in stored(bucket)
    elsewhere.erase(first.id)
    assert b"cormorant albatross\n" in stored(bucket)
    elsewhere.erase(second.id)
    assert stored(bucket) == []


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_turn_at_the_moment_of_an_erasure_on_another_machine_keeps_its_files(machines, ledger, monkeypatch, moment):
    here, there = machines(2)

    def turn(runtime, command, thread=None):
        agent = ledger.agent(call("bash", command=command), "Done.", tools=["bash"], runtime=runtime)
        return agent.run("Go.", thread=thread)

    first = turn(here, "echo same >old")
    around_an_erasure(monkeypatch, **{moment: lambda: turn(there, "echo same >new", first.thread)})
    here.erase(first.id)
    found = turn(here, "grep same *", first.thread).calls[0].result["stdout"]
    assert ("same" in found, "old" in found) == (True, moment == "before")


def test_a_chats_file_is_downloaded_from_another_server(machines, ledger):
    replies = call("bash", command="echo 1,2 > sums.csv; ln -s sums.csv link"), "Done."
    one, two = (application(ledger.agent(*replies, tools=["bash"], runtime=each)) for each in machines(2))
    with running(one) as url, Client(url, token_for()) as here:
        files = f"/v1/threads/{here.say()['thread']}/files"
    with running(two) as url, Client(url, token_for()) as there:
        assert (there.ok("GET", files), there.get(f"{files}/sums.csv").text) == (["sums.csv"], "1,2\n")


def test_a_snapshot_is_forked_on_another_machine(machines, bucket):
    here, there = machines(2)
    with remit.Sandbox.create(runtime=here) as sandbox:
        sandbox.upload("a.txt", b"one")
        sandbox.snapshot("base")
    with remit.Sandbox.fork("base", runtime=there) as fork:
        assert fork.download("a.txt") == b"one"


def test_a_machine_with_keys_of_its_own_does_not_serve(machines, ledger, tmp_path):
    ledger.agent("Hi.", runtime=machines(1)[0]).run("Hi.")
    with pytest.raises(remit.StorageError, match="REMIT_KEYS"):
        application(ledger.agent(runtime=remit.Runtime(tmp_path / "stranger", keys=tmp_path / "own")))


def test_a_frozen_transaction_does_not_keep_its_lock(machines):
    one, two = (runtime._home.journal.database for runtime in machines(2))
    with one.read() as frozen:
        one.store.begin(frozen, ["journal"])
        assert asyncio.run(two.awrite(lambda connection: "written")) == "written"
        frozen.invalidate()


def test_a_writer_that_freezes_between_two_rows_does_not_keep_its_lock(machines):
    one, two = (runtime._home.journal.database for runtime in machines(2))
    written = []

    def rows():
        yield [1]
        written.append(two.write(lambda connection: "by the other"))

    with one.read() as frozen:
        one.store.begin(frozen, ["journal"])
        with suppress(DBAPIError):  # Its session has been ended.
            run_sql(frozen, "SELECT %s", rows())
        frozen.invalidate()
    assert written == ["by the other"]


def test_a_home_moves_whole_and_goes_on(postgres, bucket, ledger, shell, home, monkeypatch):
    @remit.tool(effect="read")
    def long() -> str:
        return "x" * 50_000

    steps = call("long"), call("bash", command="echo kept >a.txt"), call("pay", to="a", cents=5)
    agent = ledger.agent(*steps, call("bash", command="cat a.txt"), "Paid.", tools=[long, "bash"])
    waiting, erased, token = agent.run("Go."), ledger.agent("Hi.").run("Hi."), token_for()
    remit.Runtime().erase(erased.id)
    moved = shell.json("migrate", "--to", url := postgres.new_database(), "--blobs", bucket)
    assert (moved["runs"], moved["blobs"]) == (2, 1)
    assert "REMIT_DATABASE_URL" in shell("runs", exit=2).stderr
    with pytest.raises(remit.StorageError, match="moved"):
        waiting.approvals[0].approve()

    for name, value in {"DATABASE_URL": url, "BLOBS_URL": bucket, "KEYS": home / "keys", "HOME": home / "new"}.items():
        monkeypatch.setenv(f"REMIT_{name}", str(value))
    remit.Runtime().approvals()[0].approve()
    run = agent.resume(waiting.id)
    assert (run.output, run.calls[-1].result["stdout"]) == ("Paid.", "kept\n")
    assert remit.verify(run.id) and remit.verify(erased.id).erased
    with running(application(agent)) as server:
        assert Client(server, token).get("/v1/threads").status_code == 200


def test_a_home_with_a_damaged_run_does_not_move(postgres, ledger, shell, home):
    ledger.agent("Hi.").run("Hi.")
    with sqlite3.connect(home / "journal.db") as connection:
        connection.execute("UPDATE events SET at = 1 WHERE seq = 2")
    url = postgres.new_database()
    assert "Nothing has moved" in shell("migrate", "--to", url, exit=1).stderr
    assert len(shell.json("runs")) == 1 and remit.Runtime(database=url)._home.journal.runs.newest(1) == []
