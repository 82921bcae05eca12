"""Messages in the name of a cell that may have ended."""

from functools import cache
from typing import Any

from mel_jupyter.kernel.tap import allows_stdin

_UPDATE = "update_display_data"


class CellOutput:
    """Publishes in the name of the cell that is running now, from any thread and at any later time."""

    def __init__(self, shell: Any) -> None:
        self._kernel = shell.kernel
        self._parent = _running_cell(self._kernel)
        self.is_attended = allows_stdin(self._kernel)
        self._unread = None if self.is_attended else _unread_updates(shell)

    def send(self, kind: str, content: dict[str, Any]) -> None:
        self._send(kind, content, self._parent)

    def update(self, display_id: str, bundle: dict[str, str]) -> None:
        content = {"data": bundle, "metadata": {}, "transient": {"display_id": display_id}}
        self.send(_UPDATE, content)
        if self._unread is not None:
            self._unread[self] = content

    def _repeat(self, content: dict[str, Any]) -> None:
        if (running := _running_cell(self._kernel)) != self._parent:
            self._send(_UPDATE, content, running)

    def _send(self, kind: str, content: dict[str, Any], parent: dict[str, Any]) -> None:
        self._kernel.session.send(self._kernel.iopub_socket, kind, content, parent=parent, ident=kind.encode())


def _running_cell(kernel: Any) -> dict[str, Any]:
    return dict(kernel.get_parent().get("header", {}))


@cache
def _unread_updates(shell: Any) -> dict[CellOutput, dict[str, Any]]:
    """nbclient reads only the messages of the cell that it is running, so updates are repeated as a cell ends."""
    unread: dict[CellOutput, dict[str, Any]] = {}

    def repeat(result: object) -> None:
        while unread:
            output, content = unread.popitem()
            output._repeat(content)

    shell.events.register("post_run_cell", repeat)
    return unread
