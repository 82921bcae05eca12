import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.kernel import Kernel
from tests.support.server import ScriptedServer

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Before any fixture starts a kernel, so that no test can reach a real provider or the user's own settings.
for name in list(os.environ):
    if name.startswith(("MEL_", "ANTHROPIC_", "OPENAI_", "GOOGLE_", "GEMINI_", "OLLAMA_", "JPY_")):
        del os.environ[name]


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """An empty MEL_HOME."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("MEL_HOME", str(folder))
    return folder


@pytest.fixture
def work(tmp_path, monkeypatch):
    """An empty working directory, with a space in its path."""
    folder = tmp_path.resolve() / "my work"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def start_kernel(work):
    """Starts real kernels in the working directory, with extra environment variables."""
    started = []

    def start(env=None):
        started.append(Kernel(work, env))
        return started[-1]

    yield start
    for kernel in started:
        kernel.kill()


@pytest.fixture
def server():
    with ScriptedServer() as scripted:
        yield scripted


@pytest.fixture
def notebook(start_kernel, server):
    """Starts kernels that have the extension loaded and the scripted server as their model."""

    def start(**env):
        kernel = start_kernel(server.env() | env)
        loaded = kernel.run("%load_ext mel_jupyter\nimport mel_jupyter")
        assert not loaded.error, loaded.error
        return kernel

    return start
