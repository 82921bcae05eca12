"""The user's variables: what they are, and taking back what a run did to them. Use it on the main thread."""

import re
from typing import Any

from mel_jupyter.engine.scene import Scene
from mel_jupyter.engine.secrets import Redactor
from mel_jupyter.kernel.describe import detail
from mel_jupyter.kernel.main_thread import on_sigint
from mel_jupyter.kernel.privacy import Share, secret_values
from mel_jupyter.kernel.scene import Onlooker
from mel_jupyter.kernel.undo import Direction, History

_IPYTHONS = re.compile(r"_{1,3}|_i{1,3}|_i?\d+|_[iod]h|_exit_code|__\w+__")


class Namespace:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.history = History(shell.user_ns, self._is_users)
        self._onlooker = Onlooker(shell)
        # A cell may drop a large value that undo alone then keeps alive.
        shell.events.register("post_run_cell", lambda _: self.history.trim())

    def _is_users(self, name: object, value: object) -> bool:
        hidden = self.shell.user_ns_hidden
        if type(name) is not str or (name in hidden and hidden[name] is value):
            return False
        return not (name.startswith("_") and _IPYTHONS.fullmatch(name))

    def _variables(self) -> dict[str, Any]:
        return {name: value for name, value in self.shell.user_ns.copy().items() if self._is_users(name, value)}

    def names(self) -> set[str]:
        return set(self._variables())

    def secrets(self) -> list[str]:
        """Safe on any thread."""
        return secret_values(self._variables())

    def scene(self, share: Share) -> Scene:
        return self._onlooker.scene({k: v for k, v in self._variables().items() if not k.startswith("_")}, share)

    def describe(self, name: str, share: Share) -> str:
        """Raises KeyError where there is no such variable."""
        variables = self._variables()
        return Redactor(secret_values(variables))(detail(name, variables[name], share))

    def revert(self, run_id: str, direction: Direction) -> tuple[list[str], dict[str, str]]:
        """The names that were restored, and those that were left, each with the reason."""
        with on_sigint(lambda: None):  # Half an undo would be neither state.
            return self.history.revert(run_id, direction)
