import pytest

from tests.hosts import job
from tests.support.lab import chromium


def pytest_collection_modifyitems(config, items):
    """Tests marked `hosts` run only when `-m` names them."""
    if "hosts" not in config.option.markexpr:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("hosts")])
        items[:] = [item for item in items if not item.get_closest_marker("hosts")]


@pytest.fixture
def model(server):
    """The settings of a scripted model that does the main job."""
    server.respond = job.respond
    return server.env()


@pytest.fixture
def page():
    with chromium() as context:
        yield context.new_page()
