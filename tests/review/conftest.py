import pytest
from review.paper import Desk


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)
