"""Free re-runs: each reply is recorded under the request that produced it, and given again for that request alone."""

import hashlib
import hmac
import os
import secrets
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path

from mel_jupyter.engine.growing import Growing
from mel_jupyter.engine.messages import Message, Reply, Request, ToolResult, ToolSpec
from mel_jupyter.engine.model import Model, OnFragment
from mel_jupyter.engine.secrets import Redactor
from mel_jupyter.models.calls import identified
from mel_jupyter.settings import mel_home
from mel_jupyter.store.files import write_private
from mel_jupyter.store.portable import Aliases, without_accidents

LARGEST_SHELF_BYTES = 8_000_000
_ROOT = "<mel:workspace>"
_SECRET_BYTES = 32


class Rerun:
    """Wraps a live model. The replies to one prompt share a file, their shelf, with a line for each."""

    def __init__(self, model: Model, identity: str, folder: Path, *, root: Path, fresh: bool, redact: Redactor) -> None:
        self.profile = model.profile
        self.price = model.price
        self._model = model
        self._identity = f"{identity} {model.profile.label}"
        self._folder = folder
        self._root = root
        self._aliases = Aliases({root: _ROOT})
        self._fresh = fresh
        self._redact = redact
        self._digest = digest = cache(partial(_digest, self._aliases))
        self._digests = Growing[Message, bytes](lambda message: b"".join(map(digest, _texts(message))))
        self._shelf = cache(_read_shelf)
        self._tools: tuple[tuple[ToolSpec, ...], bytes] = (), b""

    async def reply(self, request: Request, on_fragment: OnFragment) -> Reply:
        key = self._key(request)
        path = self._folder / self._sign(self._digest(request.prompt))
        with suppress(OSError, ValueError):
            self._record_edits(path, request)
        if not self._fresh and (recorded := self._look_up(path, key)):
            return recorded.model_copy(update={"source": "replayed", "calls": identified(recorded.calls, request)})
        reply = await self._model.reply(request, on_fragment)
        if reply.finish == "stop" and (reply.calls or reply.text.strip()):
            with suppress(OSError, ValueError):
                self._record(path, key, reply)
        return reply

    def _record_edits(self, path: Path, request: Request) -> None:
        """Where the user rewrote a call of the last reply, a re-run must not go back to the code that they rejected."""
        edits = {}
        for index in reversed(range(len(request.messages))):
            match last := request.messages[index]:
                case ToolResult(edited=str(edited)):
                    edits[last.call.id] = edited
                case Reply() if edits and last.finish == "stop":
                    calls = tuple(
                        call.model_copy(update={"edited": edits.get(call.id, call.edited)}) for call in last.calls
                    )
                    key = self._key(replace(request, messages=request.messages[:index]))
                    self._record(path, key, last.model_copy(update={"calls": calls}))
                    return
                case Reply():
                    return

    def _key(self, request: Request) -> str:
        if request.tools != self._tools[0]:
            self._tools = request.tools, self._digest("".join(tool.model_dump_json() for tool in request.tools))
        opening = self._tools[1], self._digest(self._identity), self._digest(request.system)
        return self._sign(b"".join([*opening, *self._digests(request.messages)]))

    def _sign(self, data: bytes) -> str:
        return hmac.digest(self._secret, data, "sha256")[:16].hex()

    @cached_property
    def _secret(self) -> bytes:
        """Only this user has it, so a repository cannot come with replies planted in it."""
        path, made = mel_home() / "replies.key", secrets.token_bytes(_SECRET_BYTES)
        with suppress(OSError):
            if not path.is_file() or path.stat().st_size != _SECRET_BYTES:
                write_private(path, made)
            return path.read_bytes()
        return made

    def _look_up(self, path: Path, key: str) -> Reply | None:
        seal, _, text = self._shelf(path).get(key, "").partition(" ")
        if seal != self._sign(f"{key} {text}".encode()):
            return None
        try:
            # A call that names a file must act on this copy of the workspace, wherever it was recorded.
            return Reply.model_validate_json(text.replace(_ROOT, self._root.as_posix()))
        except ValueError:
            return None

    def _record(self, path: Path, key: str, reply: Reply) -> None:
        text = reply.model_dump_json(exclude_defaults=True)
        if self._redact.finds(text) or _ROOT in text:
            return
        text = self._aliases.hide(text)
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            if file.tell() > LARGEST_SHELF_BYTES:
                file.truncate(0)
            # The line break comes first, so that a torn line cannot spoil the next.
            file.write(f"\n{key} {self._sign(f'{key} {text}'.encode())} {text}".encode())


def _digest(aliases: Aliases, text: str) -> bytes:
    return hashlib.sha256(without_accidents(aliases.hide(text)).encode(errors="replace")).digest()


def _texts(message: Message) -> list[str]:
    """What a model can read of a message, but for ids and signatures."""
    if isinstance(message, ToolResult):
        return ["\0result", message.text, *(image.blob for image in message.images)]
    if isinstance(message, Reply):
        calls = (text for call in message.calls for text in (call.name, call.arguments))
        return ["\0reply", message.thinking, message.text, *calls]
    return ["\0user", message.text]


def _read_shelf(path: Path) -> dict[str, str]:
    """Of two lines with one key, the later holds."""
    try:
        lines = path.read_bytes().decode(errors="replace").split("\n")
    except OSError:
        return {}
    return {key: rest for key, _, rest in (line.partition(" ") for line in lines)}
