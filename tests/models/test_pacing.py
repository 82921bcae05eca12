"""A reply that trickles in wakes the kernel once a frame, not once a fragment."""

import ssl
import time
from dataclasses import dataclass

import pytest
import trustme
from anyio._backends._asyncio import SocketStream

from mel_jupyter.models.pacing import READ_SECONDS
from tests.support.script import Reply
from tests.support.server import ScriptedServer

WORDS = [f"w{number} " for number in range(200)]


@dataclass(frozen=True)
class Trickle(Reply):
    def split(self, text):
        for word in WORDS if text else ():
            time.sleep(0.003)
            yield word


@pytest.fixture(params=["http", "https"])
def server(request, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    with ScriptedServer(tls if request.param == "https" else None) as server:
        yield server


def test_fragments_are_read_together_and_none_is_lost(server, env, connect_to, monkeypatch):
    reads, receive = [], SocketStream.receive
    monkeypatch.setattr(SocketStream, "receive", lambda *given, **named: reads.append(1) or receive(*given, **named))
    ask = connect_to(env)

    for _ in range(2):  # The second may use the first one's connection.
        server.script(Trickle("".join(WORDS)))
        reads.clear()
        ask.fragments.clear()
        began = time.monotonic()
        assert ask().text == ask.streamed("text") == "".join(WORDS)
        assert 2 < len(reads) < min(len(WORDS), 15 + (time.monotonic() - began) / READ_SECONDS)
