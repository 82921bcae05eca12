"""Takes in a tool's output in bounded memory, and cuts it to the size that a model is sent."""

import threading
from collections.abc import Callable

from mel_jupyter.engine.blobs import Blobs
from mel_jupyter.engine.fold import LIVE_OUTPUT_CHARS
from mel_jupyter.engine.secrets import Redactor
from mel_jupyter.system import relative

RESULT_BYTES = 16_000
KEPT_BYTES = 16_000_000
_BATCH_CHARS = 65_536


def size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def cap(text: str, limit: int) -> str:
    """At most `limit` bytes of `text`: its head and its tail, around a marker."""
    if size(text) <= limit:
        return text
    data = text.encode(errors="replace")
    return _elide(data, data, len(data), limit, "")


def _elide(head: bytes | bytearray, tail: bytes, total: int, limit: int, advice: str) -> str:
    def marker(gone: int) -> str:
        return f"\n[... {gone} bytes left out{advice} ...]\n"

    if size(marker(total)) > limit:
        return head[:limit].decode(errors="ignore")
    half = (limit - size(marker(total))) // 2
    # Decoding drops the part of a character that a cut leaves at either edge.
    start, end = head[:half].decode(errors="ignore"), tail[len(tail) - half :].decode(errors="ignore")
    return start + marker(total - size(start) - size(end)) + end


class Output:
    def __init__(self, redact: Redactor, on_more: Callable[[], object]) -> None:
        """`on_more` is called, on the writer's thread, for the first write after each `take_live`."""
        self._redact = redact
        self._on_more = on_more
        self._lock = threading.RLock()
        self._pending: list[str] = []
        self._pending_chars = 0
        self._announced = False
        self._head = bytearray()
        self._tail = b""
        self._total = 0
        self._live = ""

    def write(self, text: str) -> None:
        with self._lock:
            self._pending.append(text)
            self._pending_chars += len(text)
            if self._pending_chars > _BATCH_CHARS:
                self._digest()
            announce, self._announced = not self._announced, True
        if announce:
            self._on_more()

    def take_live(self) -> str:
        """The end of what came since the last call."""
        with self._lock:
            self._digest()
            live, self._live, self._announced = self._live, "", False
            return live

    def finish(self, last: str, limit: int, blobs: Blobs) -> str:
        """All of the output and then `last`, in at most `limit` bytes. What is cut is kept as a blob."""
        with self._lock:
            self._announced = True
            self._digest()
            self._keep(self._redact("".join(self._pending)))
            if last:
                self._keep(("\n" if self._total and not self._tail.endswith(b"\n") else "") + self._redact(last))
            if self._total <= limit:
                return self._head.decode()
            return _elide(self._head, self._tail, self._total, limit, self._store(blobs))

    def _store(self, blobs: Blobs) -> str:
        try:
            path = relative(blobs.path(blobs.put(bytes(self._head), ".txt")))
        except OSError:
            return "; there was no room to keep them"
        kept = "all of it" if self._total <= KEPT_BYTES else f"its first {KEPT_BYTES // 10**6} MB"
        return f"; read_file or grep {path} for {kept}"

    def _digest(self) -> None:
        text = "".join(self._pending)
        held = ""
        if text:
            self._redact.refresh()
        for start in range(0, len(text), _BATCH_CHARS * 16):
            ready, held = self._redact.split(held + text[start : start + _BATCH_CHARS * 16])
            self._keep(ready)
        self._pending, self._pending_chars = [held], 0

    def _keep(self, text: str) -> None:
        data = text.encode(errors="replace")
        self._total += len(data)
        self._head += data[: KEPT_BYTES - len(self._head)]
        self._tail = (self._tail + data[-RESULT_BYTES:])[-RESULT_BYTES:]
        self._live = (self._live + text[-LIVE_OUTPUT_CHARS:])[-LIVE_OUTPUT_CHARS:]
