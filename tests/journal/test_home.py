import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from support import journal, says

from remit.journal import schema
from remit.journal.keys import KeyStore


def test_the_home_and_its_keys_are_private(ledger, home):
    ledger.agent("Hello.").run("Hi.")
    assert home.stat().st_mode & 0o777 == 0o700
    assert {path.stat().st_mode & 0o777 for path in (home / "keys").glob("*.pem")} == {0o600}


def test_racing_first_uses_agree_on_one_key(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        made = set(pool.map(lambda _: KeyStore(tmp_path / "keys").signing_key("seal").id, range(8)))
    assert len(made) == 1


def test_a_commit_that_would_wait_is_left_to_the_writer(home):
    database = journal().database
    row = {"tenant": "t", "id": "thread", "user": "u", "created_at": 0, "turns": 0}

    def add(connection):
        connection.execute(schema.threads.insert(), row)

    def add_and_fail(connection):
        add(connection)
        raise ValueError

    with closing(sqlite3.connect(home / "journal.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        database._usual_seconds = 0
        assert not database.write_if_quick(add)
    with pytest.raises(ValueError):
        database.write_if_quick(add_and_fail)
    database._usual_seconds = 1
    assert not database.write_if_quick(add)
    assert journal().thread("t", "thread") is None
    database._usual_seconds = 0
    assert database.write_if_quick(add)
    assert journal().thread("t", "thread").user == "u"
    assert database._impatient.exec_driver_sql("PRAGMA synchronous").scalar() == 2


def test_a_command_leaves_the_whole_journal_in_one_file(shell, server, home):
    server.replies = [says("Hi.")]
    shell("run", "Hi.", "--model", "openai/m", "--profile", shell.file("p.json", {}))
    assert [file.name for file in home.glob("journal*")] == ["journal.db"]
