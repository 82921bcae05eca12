"""A scripted model server on loopback. It refuses what the real provider would, and that fails the test.

with ScriptedServer() as server:
    server.script(reply("Reading it.", call("read_file", path="a.txt")), reply("It says hello."))
    ...  # Run an agent with server.env() in its environment.
    assert server.requests[1].results == ["hello"]
"""

import itertools
import json
import select
import threading
import traceback
from collections import deque
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.dialect import PAUSE
from tests.support.dialects import DIALECTS
from tests.support.script import Raw, Refusal, Request, call, dropped, failure, raw_call, raw_stream, reply, stalled

__all__ = [
    "DIALECTS",
    "KEY",
    "ScriptedServer",
    "call",
    "dropped",
    "failure",
    "raw_call",
    "raw_stream",
    "reply",
    "stalled",
]

KEY = "sk-scripted-0123456789abcdef"


class ScriptedServer:
    def __init__(self, tls=None):
        self._tls = tls
        self.key = KEY
        """None takes any key."""
        self.window = None
        """Requests over this many tokens, of 4 bytes each, are refused as too long, and kept in `too_long`."""
        self.respond = None
        """Makes the reply to a request, once the script is used up."""
        self.documents = {}
        """Path to JSON, for what a server tells of itself."""
        self.requests = []
        """Those that were accepted."""
        self.too_long = []
        self.rejections = []
        """Any that are left at the end fail the test: see `take_rejections`."""
        self._script, self._signed, self._serials = deque(), {}, itertools.count(1)
        self._closed = threading.Event()

    def __enter__(self):
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.scripted = self
        if self._tls:
            self._http.socket = self._tls.wrap_socket(self._http.socket, server_side=True)
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.close()
        assert not self.rejections, f"the scripted server refused: {self.rejections}"

    def close(self):
        self._closed.set()
        self._http.shutdown()
        self._http.server_close()

    def script(self, *replies):
        self._script.extend(replies)

    def env(self, dialect="openai-chat", model="scripted"):
        """`dialect` is openai-chat, openai (Responses), anthropic or google."""
        base_url = self.url + DIALECTS[dialect].base
        return {"MEL_MODEL": f"{dialect}:{model}", "MEL_BASE_URL": base_url, "MEL_API_KEY": KEY}

    def take_rejections(self):
        """The messages of the rejections so far, which no longer fail the test."""
        taken, self.rejections = self.rejections, []
        return taken

    def _answer(self, dialect):
        request = dialect.request
        try:
            if self.key not in (None, dialect.key()):
                raise dialect.wrong_key()
            dialect.read()
            dialect.require_answered()
            if self.window and request.tokens > self.window:
                self.too_long.append(request)
                return _refused(dialect.too_long(self.window))
            self.requests.append(request)
            if not self._script and not self.respond:
                raise Refusal(f"The script has no reply left for request {len(self.requests)}.")
            answer = self._script.popleft() if self._script else self.respond(request)
            return reply(answer) if isinstance(answer, str) else answer
        except Exception as error:
            refusal = error if isinstance(error, Refusal) else Refusal(traceback.format_exc())
            self.rejections.append(str(refusal))
            return _refused(refusal)


def _refused(refusal):
    return failure(refusal.status, str(refusal), code=refusal.code)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        server = self.server.scripted
        length = int(self.headers.get("Content-Length", 0))
        data, path = self.rfile.read(length), self.path.partition("?")[0]
        if len(data) < length or server._closed.is_set():
            raise ConnectionAbortedError
        kind = next((kind for kind in DIALECTS.values() if path.endswith(kind.path)), None)
        if kind is None:
            found = server.documents.get(path)
            return self._send(404 if found is None else 200, json.dumps(found or {"error": "not found"}).encode())
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(kind.prefix, path, headers, json.loads(data), len(data))
        dialect = kind(request, server._signed.setdefault((path, request.body.get("model")), {}))
        answer = server._answer(dialect)
        if not isinstance(answer, Raw):
            return self._stream(server, dialect, answer)
        error = json.dumps(dialect.error(answer.status, answer.message, answer.code)).encode()
        media = "text/event-stream" if answer.status == 200 else "application/json"
        return self._send(answer.status, error if answer.body is None else answer.body, media, answer.headers)

    do_GET = do_POST

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _send(self, status, body, media="application/json", headers=None):
        self._begin(status, {"Content-Type": media, "Content-Length": len(body), **(headers or {})})
        self.wfile.write(body)

    def _stream(self, server, dialect, answer):
        serial = next(server._serials)
        calls = [replace(call, id=call.id or f"call_{serial}_{index}") for index, call in enumerate(answer.calls)]
        written = 1 + len(answer.text + answer.thinking + "".join(call.arguments for call in calls)) // 4
        self._begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for event in dialect.stream(replace(answer, calls=calls), serial, written):
            if event is PAUSE:
                self._pause(server, dialect.request, answer)
                continue
            name = f"event: {event['type']}\n" if "type" in event else ""
            data = f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    def _pause(self, server, request, answer):
        while answer.hold and not answer.hold.wait(0.01):
            if server._closed.is_set() or select.select([self.connection], [], [], 0)[0]:
                request.hung_up.set()
                raise ConnectionAbortedError
        if answer.drop:
            raise ConnectionAbortedError
