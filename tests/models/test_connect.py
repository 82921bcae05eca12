import subprocess
import sys

import pytest
from pydantic_ai.models import known_model_names

from mel_jupyter.engine.model import ModelError
from mel_jupyter.errors import MelError
from mel_jupyter.models.connect import default_spec
from mel_jupyter.models.endpoint import DEFAULT_MODELS
from mel_jupyter.settings import Settings
from tests.support.server import KEY, ScriptedServer, reply

OWN_KEY = "sk-the-providers-own-key"


@pytest.mark.parametrize(
    ("variable", "provider"),
    [("ANTHROPIC", "anthropic"), ("OPENAI", "openai"), ("GEMINI", "google"), ("GOOGLE", "google")],
)
def test_a_key_in_the_environment_is_all_the_set_up(server, connect_to, monkeypatch, variable, provider):
    assert default_spec(Settings()) is None
    monkeypatch.setenv(f"{variable}_API_KEY", KEY)
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL" if provider == "google" else f"{variable}_BASE_URL", server.url)
    spec = default_spec(Settings())
    assert spec == DEFAULT_MODELS[provider] and spec in known_model_names()
    server.script(reply("Hi."))
    assert connect_to({}, spec)().usage.cost > 0
    assert default_spec(Settings(model="local")) == "local"


@pytest.mark.parametrize("with_key", [True, False])
def test_a_providers_own_key_never_goes_to_another_server(server, env, connect_to, monkeypatch, with_key):
    for name in ("OPENAI", "ANTHROPIC", "GOOGLE", "GEMINI"):
        monkeypatch.setenv(f"{name}_API_KEY", OWN_KEY)
        monkeypatch.setenv(f"{name}_CUSTOM_HEADERS", f"X-Gateway: {OWN_KEY}")
    for name in ("ANTHROPIC_AUTH_TOKEN", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID"):
        monkeypatch.setenv(name, OWN_KEY)
    server.key = None
    server.script(reply("Hi."))
    connect_to(env if with_key else env | {"MEL_API_KEY": None})()
    assert OWN_KEY not in str(server.requests[0].headers)


@pytest.mark.parametrize("with_address", [True, False])
def test_the_configured_key_never_goes_to_another_provider(server, connect_to, monkeypatch, with_address):
    env = server.env() if with_address else server.env() | {"MEL_BASE_URL": None}
    with pytest.raises(MelError, match="Set ANTHROPIC_API_KEY"):
        connect_to(env, "anthropic:scripted")
    with ScriptedServer() as anthropic:
        anthropic.key = OWN_KEY
        anthropic.script(reply("Hi."))
        monkeypatch.setenv("ANTHROPIC_API_KEY", OWN_KEY)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", anthropic.url)
        connect_to(env, "anthropic:scripted")()
    assert KEY not in str(anthropic.requests[0].headers)


def test_a_key_put_right_in_the_kernel_takes_effect(server, connect_to, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-wrong")
    with pytest.raises(ModelError, match="Check OPENAI_API_KEY"):
        connect_to({}, "openai:scripted")()
    server.take_rejections()
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.script(reply("Hi."))
    assert connect_to({}, "openai:scripted")().text == "Hi."


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"MEL_MODEL": "gpt-4o"}, "Write PROVIDER:NAME"),
        ({"MEL_MODEL": "antropic:claude"}, "Unknown provider"),
        ({"MEL_MODEL": "google:gemini"}, "Set GEMINI_API_KEY"),
        ({"MEL_MODEL": "deepseek:deepseek-chat"}, "DEEPSEEK_API_KEY"),
        ({"MEL_MODEL": "groq:llama"}, "pip install"),
        ({"MEL_MODEL": "openai-chat:x", "MEL_BASE_URL": "localhost:8000"}, "MEL_BASE_URL is not a web address"),
        ({"MEL_MODEL": "openai:x", "MEL_API_KEY": "sk-…"}, "Copy the key again"),
    ],
)
def test_a_model_that_cannot_be_used_gets_one_line(connect_to, monkeypatch, env, message):
    monkeypatch.delenv("DEEPSEEK_API_KEY", raising=False)
    with pytest.raises(MelError, match=message) as raised:
        connect_to(env)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(("served", "wanted", "window"), [(8192, None, 8192), (8192, 99_000, 8192), (None, None, 4096)])
def test_ollamas_window_is_the_one_that_it_serves(server, connect_to, served, wanted, window):
    if served:
        server.documents["/api/show"] = {"capabilities": ["completion", "tools", "vision"]}
        server.documents["/api/ps"] = {"models": [{"name": "qwen3:latest", "context_length": served}]}
    server.key = None
    server.script(reply("Hi."))
    ask = connect_to({"MEL_MODEL": "ollama:qwen3", "MEL_BASE_URL": server.url}, context_tokens=wanted)
    assert (ask.model.profile.window, ask.model.profile.takes_images) == (window, bool(served))
    assert ask().text == "Hi."
    assert (server.requests[0].path, server.requests[0].body["max_tokens"]) == ("/v1/chat/completions", window // 4)


def test_importing_loads_no_providers_library():
    code = "import sys, mel_jupyter.models.connect; print({'pydantic_ai', 'openai', 'httpx2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
