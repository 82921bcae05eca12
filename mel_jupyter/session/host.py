"""Where a cell is running, and who might be watching."""

import os
import sys
from dataclasses import dataclass

from IPython.core.interactiveshell import InteractiveShell

from mel_jupyter.system import has_input


def notebook_name(shell: InteractiveShell) -> str:
    """VS Code's name comes first: on a remote server, it gives each session a random one."""
    return str(shell.user_ns.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME", ""))


@dataclass(frozen=True)
class Cell:
    in_kernel: bool
    id: str | None = None
    """The front end's id for the cell, which stays the same when it is run again."""
    execution: str | None = None
    allows_stdin: bool = False
    """False under nbconvert and papermill, where nobody is there."""
    announces_end: bool = False
    """IPython tells of the end of an ordinary cell, but not of a silent one or a widget's callback."""

    @classmethod
    def current(cls, shell: InteractiveShell) -> "Cell":
        kernel = getattr(shell, "kernel", None)
        if kernel is None:
            return cls(in_kernel=False)
        parent = kernel.get_parent("shell")
        metadata = parent.get("metadata") or {}
        return cls(
            in_kernel=True,
            id=metadata.get("cellId") or metadata.get("colab", {}).get("cell_id"),
            execution=parent.get("header", {}).get("msg_id"),
            allows_stdin=bool(parent.get("content", {}).get("allow_stdin")),
            announces_end=parent.get("content", {}).get("silent") is False,
        )

    def can_prompt(self) -> bool:
        if self.in_kernel:
            return self.allows_stdin
        try:
            # An open pipe that nobody writes to would keep a prompt waiting for ever.
            return sys.stdin.isatty() or has_input(sys.stdin.fileno(), 0.5)
        except (OSError, ValueError, AttributeError, TypeError):
            return False
