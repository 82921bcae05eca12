"""What a tool call would do, what the user said to that, and what came of it."""

from typing import Literal

from mel_jupyter.engine.record import Record
from mel_jupyter.engine.tasks import Task

Effect = Literal["read", "private_read", "write", "command", "python", "external", "spawn"]
READS: frozenset[Effect] = frozenset({"read", "private_read"})


class Hunk(Record):
    old_start: int
    new_start: int
    lines: tuple[str, ...]
    """Each begins with a space, `-` or `+`, and has no line end."""
    label: str = ""


class Diff(Record):
    path: str
    """Its ending picks the highlighting."""
    hunks: tuple[Hunk, ...]


class Code(Record):
    language: str
    text: str
    argument: str | None = None
    """The tool argument that holds `text`, where the user may edit it before approving."""


class FileChange(Record):
    """Blob names of a file's bytes. `before` is None for a new file."""

    path: str
    before: str | None
    after: str


class Proposal(Record):
    effect: Effect
    title: str
    """One line, such as `Read trips.csv` or `Edit load.py`."""
    diff: Diff | None = None
    code: Code | None = None
    details: dict[str, str] = {}
    """Labelled facts for the approval card, such as why a read asks."""
    rule: str | None = None
    """What Always allow would cover. None where it is not offered."""
    change: FileChange | None = None


class Image(Record):
    blob: str
    media_type: str
    alt: str = ""


class Table(Record):
    html: str
    """Untrusted: the view cleans it."""
    text: str


class ChangedCell(Record):
    row: str
    column: str
    before: str
    after: str


class VariableChange(Record):
    name: str
    kind: Literal["made", "rebound", "changed", "deleted"]
    summary: str
    cells: tuple[ChangedCell, ...] = ()


OutcomeStatus = Literal["ok", "error", "invalid", "blocked", "denied", "suggested", "stopped", "skipped", "unknown"]


class Outcome(Record):
    status: OutcomeStatus = "ok"
    output: str = ""
    """For the model and the person. The engine redacts and caps it."""
    note: str = ""
    """For the model alone, after the output. Keep it short: it is never cut."""
    images: tuple[Image, ...] = ()
    """For the model alone."""
    summary: str = ""
    """A few words for the person, such as `3 matches` or `exit 1`."""
    displays: tuple[Image | Table, ...] = ()
    variables: tuple[VariableChange, ...] = ()
    files_seen: dict[str, str] = {}
    """Absolute path to a stamp of the content that the model now knows."""
    new_cell: str | None = None
    """Code offered as a cell, in place of an edit to the open notebook."""
    finished_code: str = ""
    """Of a snippet that failed or was stopped, the statements that ran to their end. Later ones may build on them."""

    @property
    def text(self) -> str:
        """What the model is told."""
        return "\n".join(part for part in (self.output, self.note) if part) or "(no output)"


class Gate(Record):
    """A decision that the run waits for."""

    id: str
    kind: Literal["approval", "question", "plan", "download"]
    call: str | None = None
    """The key of the call that asks. An approval shows that call's proposal."""
    text: str = ""
    options: tuple[str, ...] = ()
    tasks: tuple[Task, ...] = ()


class Answer(Record):
    verdict: Literal["approve", "always", "deny"]
    text: str = ""
    """A reason for denial, a note on a plan, or the answer to a question."""
    edited: str | None = None
    """The code or command, where the user changed it."""
    tasks: tuple[Task, ...] | None = None
    """The plan, where the user changed it."""
