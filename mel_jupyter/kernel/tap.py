"""Lets clicks reach a busy kernel. All that touches ipykernel's private parts is here.

ipykernel handles shell messages one at a time, so a click waits behind the cell that waits for it. The tap answers
our own widgets' messages, and the handshake of a reloading page, out of turn. All else stays queued, in order.
"""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import zmq

_CONTROL_TARGET = "jupyter.widget.control"
_KERNEL_PARTS = ("session", "comm_manager", "kernel_info", "get_parent", "_publish_status")
_STREAM_PARTS = ("socket", "io_loop", "_recv_callback", "_handle_events", "_init_io_state", "_rebuild_io_state")

_entries = 0
_installed = ExitStack()


@contextmanager
def tap(shell: Any, is_ours: Callable[[str], bool]) -> Iterator[bool]:
    """Enter on the main thread, within a cell. Yields whether clicks can get through."""
    global _entries
    kernel: Any = getattr(shell, "kernel", None)
    stream = getattr(kernel, "shell_stream", None)
    if not (_has(kernel, _KERNEL_PARTS) and _has(stream, _STREAM_PARTS)):
        yield False
        return
    _entries += 1
    try:
        if _entries == 1:
            listen = _intercept if getattr(kernel, "shell_channel_thread", None) else _borrow_socket
            _installed.enter_context(listen(stream, _Shortcut(kernel, is_ours).take))
        yield True
    finally:
        _entries -= 1
        if not _entries:
            _installed.close()


def allows_stdin(kernel: Any) -> bool:
    """Whether the cell that is running now may ask for input."""
    return bool(getattr(kernel, "_allow_stdin", True))


def _has(thing: object, parts: tuple[str, ...]) -> bool:
    return all(hasattr(thing, part) for part in parts)


Take = Callable[[list[zmq.Frame], Any], bool]
"""Takes a message and where to reply. Returns whether it has dealt with the message."""


class _Shortcut:
    def __init__(self, kernel: Any, is_ours: Callable[[str], bool]) -> None:
        self._kernel = kernel
        self._is_ours = is_ours
        self._cell = kernel.get_parent("shell")

    def take(self, frames: list[zmq.Frame], reply_to: Any) -> bool:
        kernel, session = self._kernel, self._kernel.session
        try:
            identities, parts = session.feed_identities(frames, copy=False)
            # Peek first: deserialize() checks the signature, but also uses it up.
            if not self._wants(session.unpack(parts[1].bytes)["msg_type"], parts[4]):
                return False
            message = session.deserialize(parts, copy=False)
        except Exception:
            return False  # The kernel reports a bad message in its turn.
        try:
            if (reply := self._handle(message, identities)) is not None:
                kind = message["msg_type"].replace("_request", "_reply")
                session.send(reply_to, kind, {"status": "ok", **reply}, message, identities)
        except Exception:
            kernel.log.exception("mel_jupyter could not handle a message from the page")
        # The page holds a request open until it sees "idle". The cell, though, is still running.
        kernel._publish_status("idle", "shell", parent=message)
        kernel._publish_status("busy", "shell", parent=self._cell)
        return True

    def _wants(self, kind: str, packed: zmq.Frame) -> bool:
        if kind not in ("comm_open", "comm_msg", "comm_close"):
            return kind in ("kernel_info_request", "comm_info_request")
        content = self._kernel.session.unpack(packed.bytes)
        comm = self._kernel.comm_manager.comms.get(content["comm_id"])
        target = comm.target_name if comm else content.get("target_name")
        return target == _CONTROL_TARGET or (kind == "comm_msg" and self._is_ours(content["comm_id"]))

    def _handle(self, message: dict[str, Any], identities: list[bytes]) -> dict[str, Any] | None:
        manager, content = self._kernel.comm_manager, message["content"]
        match message["msg_type"]:
            case "kernel_info_request":
                return dict(self._kernel.kernel_info)
            case "comm_info_request":
                targets = {key: comm.target_name for key, comm in list(manager.comms.items())}
                wanted = content.get("target_name")
                return {"comms": {key: {"target_name": to} for key, to in targets.items() if wanted in (None, to)}}
            case "comm_msg":
                # Not Comm.handle_msg, which fires post_execute and would flush the running cell's figures.
                if (comm := manager.comms.get(content["comm_id"])) and comm._msg_callback:
                    comm._msg_callback(message)
            case kind:
                getattr(manager, kind)(None, identities, message)
        return None


@contextmanager
def _intercept(stream: Any, take: Take) -> Iterator[None]:
    """ipykernel 7 reads the socket on a thread of its own, which stays free."""
    original = stream._recv_callback
    # Held while a message is taken, so that its "busy" cannot follow the cell's last "idle".
    taking = threading.Lock()

    def receive(frames: list[zmq.Frame]) -> Any:
        with taking:
            taken = stream._recv_callback is receive and take(frames, stream)
        return None if taken else original(frames)

    stream._recv_callback = receive
    try:
        yield
    finally:
        stream._recv_callback = original
        with taking:
            pass


@contextmanager
def _borrow_socket(stream: Any, take: Take) -> Iterator[None]:
    """ipykernel 6 reads the socket on the main thread, so a thread of ours reads it meanwhile."""
    held: list[list[zmq.Frame]] = []
    wake, woken = socket.socketpair()

    def read() -> None:
        poller = zmq.Poller()
        poller.register(stream.socket, zmq.POLLIN)
        poller.register(woken, zmq.POLLIN)
        while woken.fileno() not in dict(poller.poll()):
            frames = stream.socket.recv_multipart(copy=False)
            if not take(frames, stream.socket):
                held.append(frames)

    def give_back() -> None:
        woken.close()
        del stream._handle_events, stream.flush
        stream._init_io_state()
        for frames in held:
            stream._recv_callback(frames)
        stream._rebuild_io_state()

    # A socket belongs to one thread at a time, and the kernel's loop does run while a cell awaits.
    stream.io_loop.remove_handler(stream.socket)
    stream._handle_events = stream.flush = lambda *arguments, **options: 0
    reader = threading.Thread(target=read, name="mel-tap", daemon=True)
    with ExitStack() as undo:
        undo.callback(give_back)
        reader.start()
        undo.callback(reader.join)
        undo.callback(wake.close)
        yield
