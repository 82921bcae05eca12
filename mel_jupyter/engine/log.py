"""The one way into a run's state: each event is redacted, folded and then written down."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

from pydantic_core import PydanticSerializationError

from mel_jupyter.engine import events as e
from mel_jupyter.engine.fold import apply
from mel_jupyter.engine.secrets import Redactor
from mel_jupyter.engine.state import RunState
from mel_jupyter.errors import MelError


class Pause(Exception):
    def __init__(self, cause: e.PauseCause, message: str) -> None:
        super().__init__(message)
        self.cause: e.PauseCause = cause


class Journal(Protocol):
    def append(self, event: e.Event, line: str) -> None:
        """Never fails: what cannot be written yet is held for `commit`."""

    def commit(self, *, durable: bool) -> None:
        """Raises OSError unless every event so far is written."""


class Log(Protocol):
    redact: Redactor

    @property
    def state(self) -> RunState: ...

    def emit(self, event: e.Event) -> None: ...

    def checkpoint(self, *, durable: bool = False) -> None:
        """Pause unless everything so far is on disk, since a step that is not could be repeated."""


def scrubbed(event: e.Event, redact: Redactor) -> tuple[e.Event, str]:
    """The event with no secret and no lone surrogate in it, and its JSON."""
    try:
        line = event.model_dump_json()
        if not redact.finds(line):
            return event, line
    except PydanticSerializationError:
        pass
    clean = type(event).model_validate(_scrub(event.model_dump(), redact))
    return clean, clean.model_dump_json()


def _scrub(value: Any, redact: Redactor) -> Any:
    match value:
        case str():
            return redact(value).encode(errors="replace").decode()
        case dict():
            return {_scrub(key, redact): _scrub(item, redact) for key, item in value.items()}
        case list() | tuple():
            return [_scrub(item, redact) for item in value]
    return value


class RunLog:
    def __init__(self, state: RunState, journal: Journal, redact: Redactor, on_change: Callable[[], None]) -> None:
        self.state = state
        self.redact = redact
        self._journal = journal
        self._on_change = on_change

    def emit(self, event: e.Event) -> None:
        event, line = scrubbed(event, self.redact)
        apply(self.state, event)
        self._journal.append(event, line)
        self._on_change()

    def checkpoint(self, *, durable: bool = False) -> None:
        try:
            self._journal.commit(durable=durable)
        except OSError as error:
            message = f"The journal cannot be written ({error.strerror}). Free some space; this kernel holds the rest."
            raise Pause("disk", message) from error


class ChildLog:
    """A sub-agent's events go into its parent's journal."""

    def __init__(self, parent: Log, call: str) -> None:
        self.redact = parent.redact
        self._parent = parent
        self._call = call

    @property
    def state(self) -> RunState:
        child = self._parent.state.calls[self._call].child
        assert child is not None
        return child

    def emit(self, event: e.Event) -> None:
        self._parent.emit(e.Nested(call=self._call, event=event))

    def checkpoint(self, *, durable: bool = False) -> None:
        self._parent.checkpoint(durable=durable)


async def conclude(log: Log, work: Coroutine[Any, Any, None]) -> None:
    """Run `work` and record how it ended. Whatever it raised is raised again."""
    try:
        await work
    except Pause as pause:
        log.emit(e.Ended(status="paused", cause=pause.cause, message=str(pause)))
        raise
    except asyncio.CancelledError:
        log.emit(e.Ended(status="stopped", message="Stopped."))
        raise
    except Exception as error:
        message = str(error) if isinstance(error, MelError) else f"Unexpected {type(error).__name__}: {error}"
        log.emit(e.Ended(status="failed", message=message))
        raise
    log.emit(e.Ended(status="completed"))
