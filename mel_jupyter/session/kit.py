"""What every run in one kernel shares."""

import asyncio
import threading
import uuid
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from IPython.core.interactiveshell import InteractiveShell

from mel_jupyter.engine.secrets import Redactor, secrets_in
from mel_jupyter.errors import MelError
from mel_jupyter.kernel.main_thread import MainThread
from mel_jupyter.kernel.namespace import Namespace
from mel_jupyter.session.host import notebook_name
from mel_jupyter.settings import Settings, load_settings
from mel_jupyter.store.runs import RunStore
from mel_jupyter.store.workspace import Workspace

if TYPE_CHECKING:
    from mel_jupyter.tools.mcp import McpServers

T = TypeVar("T")


@cache
def agent_loop() -> asyncio.AbstractEventLoop:
    """One loop for the life of the process, so that connections to a provider outlast a run."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="mel-agent", daemon=True).start()
    return loop


def learn_keys(redact: Redactor, settings: Settings) -> None:
    redact.refresh()
    redact.learn([settings.api_key.get_secret_value()] if settings.api_key else [])
    redact.learn(secrets_in({"URL": settings.base_url or ""}))


class Kit:
    def __init__(self, shell: InteractiveShell) -> None:
        self.shell = shell
        self.id = uuid.uuid4().hex[:12]
        self.loop = agent_loop()
        self.main = MainThread(shell)
        self.namespace = Namespace(shell)
        self.overrides: dict[str, Any] = {}
        """Settings made with `%mel config`."""
        self.auto = False
        """Set by the `%mel config` form. It lasts for this kernel only, and is never stored."""
        self.functions: dict[str, tuple[Callable[..., Any], bool]] = {}
        self._stores: dict[Path, RunStore] = {}

    @cached_property
    def mcp(self) -> "McpServers":
        from mel_jupyter.tools.mcp import McpServers

        return McpServers()

    def on_loop(self, action: Callable[[], T]) -> T:
        """Call `action` on the agent's loop, where states change, and wait for it."""

        async def call() -> T:
            return action()

        return asyncio.run_coroutine_threadsafe(call(), self.loop).result()

    def settings(self) -> Settings:
        return load_settings(**self.overrides)

    def redactor(self) -> Redactor:
        """It knows the keys in the settings, and watches the environment and the user's variables."""
        redact = Redactor(watched=self.namespace.secrets)
        learn_keys(redact, self.settings())
        return redact

    def workspace(self) -> Workspace:
        try:
            return Workspace.around(Path.cwd(), notebook_name(self.shell))
        except FileNotFoundError:
            raise MelError("The working directory has been deleted. Use %cd to go to one that exists.") from None

    def store(self) -> RunStore:
        root = self.workspace().root
        if root not in self._stores:
            self._stores[root] = RunStore(root)
        return self._stores[root]

    def add_function(self, function: Callable[..., Any], *, read_only: bool) -> None:
        from mel_jupyter.session.assembly import BUILT_IN
        from mel_jupyter.tools.user import check_function

        check_function(function)
        if function.__name__ in BUILT_IN:
            raise MelError(f"The agent already has a tool named {function.__name__}. Rename the function.")
        self.functions[function.__name__] = function, read_only
