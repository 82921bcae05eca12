"""The path that every file edit takes: check, show, back up, write."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from mel_jupyter.engine.actions import Diff, FileChange, Hunk, Outcome, Proposal
from mel_jupyter.engine.blobs import Blobs
from mel_jupyter.engine.secrets import PLACEHOLDER
from mel_jupyter.engine.tool import Action, CallContext, Stopped, ToolError, Write
from mel_jupyter.store.blobs import blob_name
from mel_jupyter.tools.disk import FileChanged, read_whole, reported, swap
from mel_jupyter.tools.places import Place

_MOST_DIFF_LINES = 200_000
_MOST_DIFF_CHARS = 20_000_000


@dataclass(frozen=True)
class Draft:
    """A file's next content."""

    data: bytes
    hunks: tuple[Hunk, ...]
    report: str
    """What the model is told once it is written."""
    details: dict[str, str] = field(default_factory=dict)


def propose_change(place: Place, blobs: Blobs, context: CallContext, draft: Callable[[bytes | None], Draft]) -> Action:
    """Blocks. `draft` gets the file's bytes, or None where there is no file."""
    try:
        with reported("edit", place.shown):
            before = read_whole(place.path)
        stamp = None if before is None else blob_name(before)
        if stamp and context.files_seen.get(str(place.path), stamp) != stamp:
            raise ToolError(f"{place.shown} has changed since you last read it. Nothing was written. Read it again.")
        after = draft(before)
        _check(place, before, after)
    except ToolError as error:
        if place.private and str(place.path) not in context.files_seen:
            return _failure_after_approval(place, error)
        raise
    change = FileChange(path=str(place.path), before=stamp, after=blob_name(after.data))
    proposal = Proposal(
        effect="write",
        title=f"{'Create' if before is None else 'Edit'} {place.shown}",
        diff=Diff(path=place.shown, hunks=after.hunks),
        details=place.details | after.details,
        rule=None if place.guarded else "edits",
        change=change,
    )

    def commit() -> Outcome:
        try:
            with reported("back up", place.shown):
                for data in (before, after.data):
                    if data is not None:
                        blobs.put(data)
            with reported("write", place.shown):
                swap(place.path, before, after.data)
        except FileChanged:
            problem = f"{place.shown} changed while this edit waited. Nothing was written. Read it again."
            return Outcome(status="error", output=problem)
        except ToolError as error:
            return Outcome(status="error", output=f"{error} Nothing was written.")
        return Outcome(output=after.report, files_seen={change.path: change.after})

    return Action(proposal, lambda _: _to_the_end(commit))


def _check(place: Place, before: bytes | None, after: Draft) -> None:
    if after.data == before:
        raise ToolError(f"{place.shown} already has this content. Nothing was written.")
    lines = [line for hunk in after.hunks for line in hunk.lines]
    if len(lines) > _MOST_DIFF_LINES or sum(map(len, lines)) > _MOST_DIFF_CHARS:
        raise ToolError("This change is too large to show for approval. Nothing was written. Use run_python.")
    added, removed = (sum(line.count(PLACEHOLDER) for line in lines if line[0] == mark) for mark in "+-")
    if added > removed:
        raise ToolError(
            f"{PLACEHOLDER} stands for a secret that is hidden from you, and writing it would lose the real value. "
            "Nothing was written. Edit around that value with edit_file. For a literal marker, use another word."
        )


def _failure_after_approval(place: Place, error: ToolError) -> Action:
    """Even "no match" says something of a private file, so it waits at the same gate as an edit that fits."""

    async def fail(_: Write) -> Outcome:
        raise error

    details = place.details | {"Cannot be done": str(error), "Approving": "Changes nothing, and tells the model why."}
    return Action(Proposal(effect="write", title=f"Edit {place.shown}", details=details), fail)


async def _to_the_end(commit: Callable[[], Outcome]) -> Outcome:
    """A Stop waits for a write that has begun, and records it."""
    writing = asyncio.get_running_loop().run_in_executor(None, commit)
    try:
        return await asyncio.shield(writing)
    except asyncio.CancelledError:
        while not writing.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([writing])
        raise Stopped(writing.result()) from None
