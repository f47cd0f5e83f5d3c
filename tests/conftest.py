import pytest
from support import Ledger, ModelServer, Shell


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has its own home, and no way to a real provider."""
    for name in (
        "REMIT_MODEL",
        "REMIT_DATABASE_URL",
        "OPENAI_API_KEY",
        "OPENAI_BASE_URL",
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_BASE_URL",
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("REMIT_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def ledger():
    return Ledger()


@pytest.fixture
def server(monkeypatch):
    with ModelServer() as running:
        monkeypatch.setenv("OPENAI_BASE_URL", running.url)
        yield running


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)
