"""Downloads, by the real hub client, from a stand-in for the hub on loopback."""

import asyncio
import hashlib
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from mel_jupyter.errors import MelError
from mel_jupyter.models.local import connect_local, offer, server
from mel_jupyter.models.local.catalog import DEFAULTS
from mel_jupyter.models.local.convert import convert
from mel_jupyter.settings import Settings

QWEN, SMOL = DEFAULTS


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        hub.requests.append((self.command, path))
        repository, _, name = path.removeprefix("/api/models").strip("/").partition("/resolve/main/")
        files = hub.files.get(repository.removesuffix("/tree/main"), {})
        listing = [{"type": "file", "path": name, "size": len(data), "oid": "0"} for name, data in files.items()]
        body = files.get(name, b"") if name or not files else json.dumps(listing).encode()
        self.send_response(200 if files else hub.refusal)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", "a" * 40)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2])
            if name.endswith(".gguf"):
                hub.halfway.set()
                hub.go_on.wait()
            self.wfile.write(body[len(body) // 2 :])

    def log_message(self, *args):
        pass


@pytest.fixture
def hub(tiny, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.requests, hub.refusal, hub.halfway, hub.go_on = [], 403, threading.Event(), threading.Event()
        hub.go_on.set()
        hub.files = {SMOL.place: {path.name: path.read_bytes() for path in tiny.iterdir()}}
        config, weights = json.loads((tiny / "config.json").read_text()), tiny.with_name("tiny.gguf")
        convert(config, tiny / "tokenizer.json", [tiny / "model.safetensors"], weights, lambda share: None)
        hub.gguf = weights.read_bytes()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name in ("HF_TOKEN", "HF_HUB_OFFLINE"):
            monkeypatch.delenv(name, raising=False)
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        yield hub
        hub.go_on.set()
        hub.shutdown()


def connect(spec="local", on_progress=lambda *progress: None):
    return connect_local(spec, Settings(), None, on_progress)


def test_qwen_is_preferred_and_its_download_shows_progress(hub):
    hub.files[QWEN.place] = {QWEN.file: hub.gguf}
    progress = []
    assert "2.5 GB" in offer()
    model = asyncio.run(connect(on_progress=lambda *news: progress.append(news)))
    assert model.profile.label == "Qwen3-4B (local)"
    assert model.price(1000, 1000) == 0
    assert [share for text, share in progress if text.startswith("Downloading Qwen3-4B")][-1] == 1
    assert "Qwen3-4B? It is already downloaded" in offer()


def test_smollm_is_taken_when_qwen_is_refused_and_then_the_network_is_left_alone(hub, cache):
    assert asyncio.run(connect()).profile.label == "SmolLM3-3B (local)"
    assert [path for path in cache.iterdir() if path.suffix != ".lock"] == [SMOL.weights]
    server.stop()
    hub.files[QWEN.place], hub.requests = {QWEN.file: hub.gguf}, []
    assert asyncio.run(server.serve(DEFAULTS, 512, print)).label == "SmolLM3-3B"
    assert hub.requests == []


def test_stop_ends_a_download_and_the_half_file_is_not_taken_as_whole(hub, cache):
    hub.files[QWEN.place] = {QWEN.file: hub.gguf}
    hub.go_on.clear()

    async def stop_halfway():
        before = psutil.Process().children()
        connecting = asyncio.create_task(connect())
        assert await asyncio.to_thread(hub.halfway.wait, 120)
        (child,) = set(psutil.Process().children()) - set(before)
        connecting.cancel()
        await asyncio.wait([connecting])
        while child.is_running():
            await asyncio.sleep(0.05)

    asyncio.run(stop_halfway())
    assert "already" not in offer()
    hub.go_on.set()
    asyncio.run(connect())
    assert QWEN.weights.read_bytes() == hub.gguf
    assert not list(cache.rglob("*.incomplete"))


def test_two_kernels_at_once_download_once(hub):
    hub.files[QWEN.place] = {QWEN.file: hub.gguf}
    hub.go_on.clear()
    code = "import asyncio; from mel_jupyter.models.local import catalog, server\n"
    code += "asyncio.run(server.serve(catalog.DEFAULTS, 512, print))"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.DEVNULL) as other:
        try:
            assert hub.halfway.wait(120)
            asyncio.run(connect(on_progress=lambda text, share: text.startswith("Waiting") and hub.go_on.set()))
        finally:
            hub.go_on.set()
    assert other.returncode == 0
    assert sum(method == "GET" and path.endswith(".gguf") for method, path in hub.requests) == 1


def test_a_named_repository_gives_its_four_bit_file_or_asks_which(hub):
    hub.files["me/one"] = {"m-Q8_0.gguf": b"larger", "m-Q4_K_M.gguf": hub.gguf}
    hub.files["me/two"] = {"a.gguf": hub.gguf, "b.gguf": b"other"}
    assert asyncio.run(connect("local:me/one")).profile.label == "one (local)"
    with pytest.raises(MelError, match=r"as in local:me/two/a\.gguf"):
        asyncio.run(connect("local:me/two"))
    assert asyncio.run(connect("local:me/two/a.gguf")).profile.label == "a (local)"


def test_weights_that_cannot_be_converted_are_not_downloaded(hub):
    hub.files["me/other"] = {"config.json": b'{"model_type": "llama"}', "model.safetensors": b"large"}
    with pytest.raises(MelError, match="Name a GGUF build"):
        asyncio.run(connect("local:me/other"))
    assert not any("safetensors" in path for _, path in hub.requests)


def test_a_refusal_of_both_gets_one_line(hub):
    hub.files.clear()
    with pytest.raises(MelError, match=r"^Hugging Face refused Qwen/.* and HuggingFaceTB/.*$"):
        asyncio.run(connect())


def test_a_failure_that_is_no_refusal_does_not_settle_for_the_weaker_model(hub):
    hub.refusal = 400
    with pytest.raises(MelError, match=r"^Cannot get the embedded model: .*$"):
        asyncio.run(connect())
    assert not any(SMOL.place in path for _, path in hub.requests)
