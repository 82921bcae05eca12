from functools import partial

import pytest

from tests.engine.harness import Harness


@pytest.fixture
def agent(work):
    return partial(Harness, work)
