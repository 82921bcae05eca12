import pytest

from tests.support.tools import Bench


@pytest.fixture
def bench(work):
    return Bench(work)
