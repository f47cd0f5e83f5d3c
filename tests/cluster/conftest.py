import pytest
from fleet import Fleet
from parts import Seaweed, Temporal


@pytest.fixture(scope="session")
def seaweed():
    with Seaweed() as running:
        yield running


@pytest.fixture(scope="session")
def temporal():
    with Temporal() as running:
        yield running


@pytest.fixture
def fleet(postgres, temporal, seaweed, tmp_path):
    return Fleet(postgres, temporal, seaweed, tmp_path / "keys")


@pytest.fixture
def bucket(seaweed, monkeypatch):
    for name, value in seaweed.env.items():
        monkeypatch.setenv(name, value)
    return seaweed.new_prefix()
