"""What the scripted server is told to say, and what it makes of a request."""

import hashlib
import json
import threading
from base64 import b64encode
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Call:
    name: str
    arguments: str
    id: str = ""


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: tuple = ()
    thinking: str = ""
    finish: str = "stop"
    pieces: int = 3
    hold: threading.Event | None = None
    drop: bool = False

    def split(self, text):
        count = min(self.pieces, len(text))
        return [text[len(text) * index // count : len(text) * (index + 1) // count] for index in range(count)]


@dataclass(frozen=True)
class Raw:
    """A response sent as it is. A failure's body takes the shape of the request's dialect."""

    status: int
    body: bytes | None = None
    message: str = ""
    code: str | None = None
    headers: dict = field(default_factory=dict)


def call(name, /, **arguments):
    return Call(name, json.dumps(arguments))


def raw_call(name, json_text, id=""):
    return Call(name, json_text, id)


def reply(*parts, thinking="", finish="stop", pieces=3, hold=None):
    """Text and calls. `finish` is stop, length or refusal. `hold` keeps the stream open after its text until set."""
    text = "".join(part for part in parts if isinstance(part, str))
    return Reply(text, tuple(part for part in parts if isinstance(part, Call)), thinking, finish, pieces, hold)


def dropped(text="Half of a"):
    """A stream whose connection is closed after `text`."""
    return Reply(text, drop=True)


def stalled(text="Half of a"):
    """A stream that goes silent after `text`."""
    return Reply(text, hold=threading.Event())


def failure(status, message="Scripted failure.", *, retry_after=None, code=None):
    return Raw(status, None, message, code, {} if retry_after is None else {"Retry-After": str(retry_after)})


def raw_stream(body, status=200):
    return Raw(status, body.encode() if isinstance(body, str) else body)


@dataclass
class Request:
    dialect: str
    path: str
    headers: dict
    body: dict
    size: int
    """Bytes on the wire."""
    system: str = ""
    texts: list = field(default_factory=list)
    """The text of each message, call and result after the system prompt."""
    results: list = field(default_factory=list)
    tools: list = field(default_factory=list)
    images: list = field(default_factory=list)
    """Base64."""
    hung_up: threading.Event = field(default_factory=threading.Event)
    """Set if the client closed the connection while the reply was held."""

    @property
    def text(self):
        return "\n".join([self.system, *self.texts])

    @property
    def tokens(self):
        return (self.size - sum(map(len, self.images))) // 4


class Refusal(Exception):
    """What the real provider would refuse."""

    def __init__(self, message, status=400, code=None):
        super().__init__(message)
        self.status, self.code = status, code


def require(condition, message):
    if not condition:
        raise Refusal(message)


def sign(text):
    """Stands in for a provider's opaque signature."""
    return b64encode(hashlib.sha256(text.encode()).digest(), b"-_").decode()
