import asyncio

import pytest

from mel_jupyter.engine.messages import Request, ToolSpec, UserMessage
from mel_jupyter.engine.secrets import Redactor
from mel_jupyter.models.connect import connect
from mel_jupyter.session.kit import learn_keys
from mel_jupyter.settings import Settings
from mel_jupyter.store.blobs import BlobStore

READ = ToolSpec(
    name="read_file",
    description="Read a file.",
    parameters={"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
)


@pytest.fixture(scope="package")
def event_loop_runner():
    """One loop for all calls, as in a kernel."""
    with asyncio.Runner() as runner:
        yield runner


class Asker:
    """Puts requests to a model, as the engine does."""

    def __init__(self, runner, model, blobs):
        self.run, self.model, self.blobs, self.fragments = runner.run, model, blobs, []

    def asking(self, *messages, system="Be brief.", tools=(READ,), **place):
        messages = tuple(UserMessage(item) if isinstance(item, str) else item for item in messages or ["Go."])
        return self.model.reply(Request(system, tools, messages, **place), lambda *piece: self.fragments.append(piece))

    def __call__(self, *messages, **options):
        return self.run(self.asking(*messages, **options))

    def streamed(self, channel):
        return "".join(text for kind, text in self.fragments if kind == channel)


@pytest.fixture
def connect_to(event_loop_runner, work):
    """Connects with these MEL_ variables. Recorded replies are not looked up unless `fresh` is False."""

    def connect_to(env, spec=None, *, fresh=True, root=work, **more):
        settings = Settings(**{name.removeprefix("MEL_").lower(): value for name, value in env.items()}, **more)
        blobs, replies = BlobStore(root / "blobs"), root / "replies"
        learn_keys(redact := Redactor(), settings)
        connecting = connect(
            spec or settings.model, settings, blobs, print, replies=replies, fresh=fresh, root=root, redact=redact
        )
        return Asker(event_loop_runner, event_loop_runner.run(connecting), blobs)

    return connect_to


@pytest.fixture(params=["openai-chat", "openai", "anthropic", "google"])
def dialect(request):
    return request.param


@pytest.fixture
def env(server, dialect):
    """A current model's name, so that the client behaves as it would with the real provider."""
    names = {"openai": "gpt-6.2-sol", "anthropic": "claude-sonnet-5-6", "google": "gemini-3.8-flash"}
    return server.env(dialect, names.get(dialect, "scripted"))
