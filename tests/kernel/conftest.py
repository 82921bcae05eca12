import pytest

from tests.kernel.bench import plain_bench


@pytest.fixture
def bench(work):
    with plain_bench() as made:
        yield made
