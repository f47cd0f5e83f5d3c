import os
import pty
import select
import signal
import socket
import subprocess
import sys

import pytest
from support import calls, journal, says

import remit

TOOLS = '''
import remit

@remit.tool
def pay(to: str, memo: str = "") -> str:
    """Pay a supplier."""
    with open("paid", "a") as file:
        file.write(to)
    return "paid"
'''


@pytest.fixture
def flags(shell):
    return ["--model", "openai/m", "--tools", shell.file("tools.py", TOOLS)]


def test_a_waiting_run_shows_the_whole_call_and_how_to_go_on(shell, server, flags):
    memo = "long " * 200 + "\x1b[2Kend"
    server.replies = [calls("pay", to="a", memo=memo), says("Paid.")]
    shown = shell("run", "Pay a.", *flags, exit=3).stderr
    (approval,) = shell.json("approvals")
    assert f"remit approve {approval['id']}" in shown
    assert "long " * 200 in shown and "\x1b" not in shown
    assert shell("approve", approval["id"], "--by", "ana").stdout == "Paid.\n"
    assert "no longer pending" in shell("approve", approval["id"], exit=1).stderr
    assert approval["run"] in shell("runs").stdout
    assert "pay" in shell("show", approval["run"]).stdout
    trace = shell("trace", approval["run"]).stdout
    assert all(part in trace for part in ("rule default.write", "by ana", "7 in, 3 out"))


def test_a_terminal_is_asked_inline(shell, server, flags):
    server.replies = [calls("pay", to="a"), says("Paid.")]
    ours, theirs = pty.openpty()
    process = shell.start("run", "Pay a.", *flags, stdin=theirs, stdout=theirs, stderr=theirs)
    screen = b""
    try:
        for expected, typed in ((b"[l]ater", b"y\n"), (b"completed", b"")):
            while expected not in screen:
                assert select.select([ours], [], [], 60)[0], screen
                screen += os.read(ours, 4096)
            os.write(ours, typed)
        assert process.wait(60) == 0
    finally:
        process.kill()
    assert ((shell.folder / "paid").read_text(), screen.count(b"Paid.")) == ("a", 1)


def test_a_question_is_answered_and_the_thread_continued_under_the_same_policy(shell, server, flags):
    server.replies = [calls("ask_user", question="Who?"), says("Noted."), calls("pay", to="a"), says("Refused.")]
    policy = shell.file("rules.cedar", "forbid(principal, action, resource);")
    (question,) = shell.json("run", "First.", *flags, "--policy", policy, exit=3)["questions"]
    first = shell.json("answer", question["id"], "Ana")
    second = shell.json("run", "Second.", "--continue")
    assert (second["thread"], second["calls"][0]["status"]) == (first["thread"], "denied")
    assert [m["content"] for m in server.requests[2]["messages"][1:]] == ["First.", None, "Ana", "Noted.", "Second."]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--input", "absent.txt"], "no file or folder at absent.txt"),
        (["--profile", "absent.json"], "absent.json"),
        (["--profile", "bad.json"], "tools.read"),
        (["--profile", "broken.py"], "not JSON"),
        (["--tools", "broken.py"], "line 2"),
        (["--model", "gpt"], "not a model route"),
        (["--model", "local/absent.gguf"], "no model file"),
        (["--sandbox", "docker"], "no sandbox named"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(shell, server, home, arguments, cause):
    shell.file("bad.json", {"tools": {"read": "yes"}})
    shell.file("broken.py", "import remit\nnot_defined\n")
    assert cause in shell("run", "Go.", "--model", "openai/m", *arguments, exit=2).stderr
    assert (journal().runs.newest(1), list(home.glob("inbox/*"))) == ([], [])


def test_an_unreachable_model_is_named_with_its_setting(shell, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        shown = shell("run", "Go.", "--model", "openai/m", exit=1).stderr
    assert shown.count("Cannot reach the model") == shown.count("OPENAI_BASE_URL") == 1


def test_a_run_goes_on_when_nobody_reads_its_output_any_more(shell, server):
    server.replies = [calls("look"), says("Hello.")]
    tools = shell.file("tools.py", "import remit\n@remit.tool(effect='read')\ndef look() -> None: ...")
    reading, writing = os.pipe()
    os.close(reading)
    shell.start("run", "Look.", "--model", "openai/m", "--tools", tools, stdout=writing, stderr=writing).wait(60)
    os.close(writing)
    assert [run["status"] for run in shell.json("runs")] == ["completed"]


@pytest.mark.parametrize(
    ("command", "status"),
    [("runs", 0), ("runs --csv", 0), ("--version", 0), ("run Ask. --model openai/m --json", 3)],
)
def test_a_reader_that_has_left_changes_no_exit_status(shell, server, command, status):
    remit.Agent(model=remit.testing.ScriptedModel("Hello.")).run("Hi.")
    server.replies = [calls("ask_user", question="Which?")]
    reading, writing = os.pipe()
    os.close(reading)
    process = shell.start(*command.split(), stdout=writing)
    os.close(writing)
    assert "Broken pipe" not in shell.finish(process, exit=status).stderr


def test_the_list_of_runs_says_how_to_go_on_with_one_that_crashed(shell, server):
    server.replies = [calls("look")]
    tools = shell.file("tools.py", "import os, remit\n@remit.tool(effect='read')\ndef look() -> None: os._exit(9)")
    crashed = shell.start("run", "Look.", "--model", "openai/m", "--tools", tools)
    crashed.communicate(timeout=60)
    (run,) = shell.json("runs")
    assert f"remit resume {run['id']}" in shell("runs").stderr


@pytest.fixture
def guarded_approval():
    def pay(to: str) -> str:
        return "paid"

    with pytest.raises(remit.WaitingError), remit.Guard().turn("Pay a.", tools=[pay]) as turn:
        turn.call("1", "pay", '{"to": "a"}')
    return remit.Runtime().approvals()[0]


def test_a_decision_says_once_who_goes_on_with_the_run(shell, guarded_approval):
    assert shell("approve", guarded_approval.id).stderr.count("when its agent is resumed") == 1


def test_a_run_that_asked_no_model_shows_no_usage(shell, guarded_approval):
    (run,) = shell.json("runs")
    assert shell("show", run["id"]).stderr.splitlines()[-1] == f"{run['id']} waiting"


def test_a_tables_lines_end_with_their_text(shell, guarded_approval):
    assert [line[-4:] for line in shell("runs").stdout.splitlines()] == ["what", "y a."]


def test_doctor_tries_each_part(shell):
    found = {finding["part"]: finding["status"] for finding in shell.json("doctor")}
    assert found["journal"] == found["sandbox"] == "ok"


def test_doctor_does_not_pass_an_embedded_model_that_cannot_load(shell, monkeypatch):
    monkeypatch.setattr("remit.runtime.doctor.find_spec", lambda module: module != "xllamacpp")
    (model,) = (finding for finding in shell.json("doctor", exit=1) if finding["part"] == "model")
    assert (model["status"], "REMIT_MODEL" in model["detail"]) == ("failed", True)


def test_a_worker_collects_garbage_at_an_ordinary_pace_once_it_has_started(shell, server):
    tools = "import gc, signal, os\nsignal.signal(signal.SIGUSR1, lambda *_: os._exit(gc.get_threshold()[0] > 10_000))"
    tools += "\nimport remit\n@remit.tool\ndef idle() -> None: ..."
    worker = shell.start("worker", "--tools", shell.file("tools.py", tools), "--model", "openai/m")
    assert "Working on" in worker.stderr.readline()
    worker.send_signal(signal.SIGUSR1)
    shell.finish(worker)


def test_help_does_not_load_the_runtime():
    program = "import sys, remit.cli.app; print(sorted({'sqlalchemy', 'pydantic', 'aiohttp'} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_naming_a_run_does_not_load_the_review():
    program = "import sys, remit.app.titles; print('remit.review' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
