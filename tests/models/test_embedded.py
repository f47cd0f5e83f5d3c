import pytest
from support import ROOT, journal

import remit

SMALL = "local/HuggingFaceTB/SmolLM2-360M-Instruct"


@pytest.mark.model
def test_the_model_answers_from_a_real_tool_call(shell):
    prompt = "What is the total in invoice.txt?"
    run = shell.json("run", prompt, "--input", ROOT / "examples/invoice.txt", "--model", SMALL)
    assert "127.50" in run["output"]
    assert "127.50" in run["calls"][0]["result"]


@pytest.mark.model
def test_the_model_gives_typed_output():
    run = remit.Agent({"tools": {"ask_user": False}}, model=SMALL, output_type=list[str]).run("Name two colours.")
    assert run.output and all(isinstance(colour, str) for colour in run.output)


def test_a_failed_download_says_why_and_leaves_no_model_and_no_run(shell, server, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert "Could not download" in shell("run", "Hi.", exit=1).stderr
    assert (list(tmp_path.rglob("*.gguf")), journal().runs(1)) == ([], [])


def test_a_file_that_is_not_a_model_is_named(shell):
    path = shell.file("fake.gguf", "not a model")
    assert "is not a GGUF file" in shell("run", "Hi.", "--model", f"local/{path}", exit=1).stderr
