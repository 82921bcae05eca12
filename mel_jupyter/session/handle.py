import asyncio
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mel_jupyter.engine.messages import Usage
from mel_jupyter.engine.state import Status
from mel_jupyter.engine.tasks import Task, progress
from mel_jupyter.session.driver import Driver

if TYPE_CHECKING:
    from ipywidgets import DOMWidget


class Run:
    """A run of the agent. Its properties are live, and `await run` waits for one in the background."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    @property
    def id(self) -> str:
        return self._driver.state.id

    @property
    def status(self) -> Status:
        return self._driver.state.status

    @property
    def answer(self) -> str:
        """Empty until the run has completed."""
        return self._driver.state.answer

    @property
    def tasks(self) -> list[Task]:
        return list(self._driver.state.tasks)

    @property
    def usage(self) -> Usage:
        return self._driver.state.usage

    @property
    def journal(self) -> Path:
        """The file of the run's events."""
        return self._driver.journal.path

    @property
    def widget(self) -> "DOMWidget":
        """The card, for use in a `VBox` or a `Tab`."""
        return self._driver.card().widget

    def stop(self) -> None:
        self._driver.stop()

    def __await__(self) -> Generator[Any, None, "Run"]:
        return self._wait().__await__()

    async def _wait(self) -> "Run":
        with self._driver.lane.awaited():
            # Interrupting the cell that waits must not cancel the run's own future.
            await asyncio.shield(asyncio.wrap_future(self._driver.done))
        return self

    def __repr__(self) -> str:
        done, total = progress(self.tasks)
        return f"<Run {self.id} {self.status}{f' {done}/{total}' if total else ''}>"
