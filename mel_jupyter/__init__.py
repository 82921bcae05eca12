"""An agent inside a Jupyter kernel. Importing this is cheap: the rest loads when it is first needed."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, overload

from mel_jupyter.errors import MelError

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from mel_jupyter.session.handle import Run
    from mel_jupyter.session.session import Session

__all__ = ["MelError", "Run", "last_run", "run", "tool"]

Function = TypeVar("Function", bound=Callable[..., Any])


def run(prompt: str, **options: Any) -> Run:
    """Run the agent, as `%%agent` does. Its options are keywords here; `--with` is `with_` and `--as` is `as_`.

    Raises `MelError` if a foreground run does not complete. `last_run()` then has it.
    """
    from mel_jupyter.options import Options

    return _session().start(prompt, Options.from_keywords(options))


def last_run() -> Run | None:
    """The run that this kernel last started or resumed, else the workspace's latest."""
    return _session().last_run()


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(*, read_only: bool = False) -> Callable[[Function], Function]: ...
def tool(function: Function | None = None, /, *, read_only: bool = False) -> Function | Callable[[Function], Function]:
    """Give the agent a typed function as a tool. It asks before each call, unless the tool is `read_only`."""

    def register(function: Function) -> Function:
        _session().kit.add_function(function, read_only=read_only)
        return function

    return register(function) if function else register


def load_ipython_extension(shell: InteractiveShell) -> None:
    from mel_jupyter.magics import install

    install(shell)


def _session() -> Session:
    from mel_jupyter.session.session import current_session

    return current_session()


def __getattr__(name: str) -> Any:
    if name != "Run":
        raise AttributeError(f"module 'mel_jupyter' has no attribute {name!r}")
    from mel_jupyter.session.handle import Run

    return Run
