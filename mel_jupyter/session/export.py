"""`%mel export`."""

from collections.abc import Callable
from pathlib import Path

from mel_jupyter.engine.state import RunState
from mel_jupyter.errors import MelError
from mel_jupyter.session.driver import Driver
from mel_jupyter.session.session import Session
from mel_jupyter.store.recording import write_recording
from mel_jupyter.system import relative
from mel_jupyter.view import code_export
from mel_jupyter.view.record import page_html


def export(session: Session, driver: Driver, path: Path | None, *, alone: bool) -> None:
    """Code in a file has to stand by itself, so it covers the conversation, unless the run is to be `alone`."""
    state, blobs = driver.state, driver.store.blobs
    if state.active:
        raise MelError(f"Run {state.id} is still going. Export it once it has ended.")
    if path is None:
        session.kit.shell.set_next_input(code_export.as_cell([state]))
        return
    runs = [state] if alone else _chain(session, state)
    writers: dict[str, Callable[[], object]] = {
        ".py": lambda: path.write_bytes(code_export.as_script(runs).encode()),
        ".ipynb": lambda: path.write_bytes(code_export.as_notebook(runs).encode()),
        ".html": lambda: path.write_bytes(page_html(state, blobs).encode()),
        ".jsonl": lambda: write_recording(path, [session.runs.events(run) for run in _chain(session, state)], blobs),
    }
    if path.suffix.lower() not in writers:
        raise MelError(f"The file's ending picks the form. Use one of: {', '.join(writers)}.")
    if path.resolve() == driver.workspace.notebook:
        raise MelError(f"{path} is this notebook. Choose another name, or leave out -o to get a new cell.")
    try:
        before = path.read_bytes() if path.exists() else None
        kept = blobs.path(blobs.put(before)) if before else None
        path.parent.mkdir(parents=True, exist_ok=True)
        writers[path.suffix.lower()]()
    except OSError as error:
        raise MelError(f"Cannot write {path}: {error.strerror}. Choose another place with -o.") from None
    replaced = kept and before != path.read_bytes()
    print(f"Wrote {path}." + (f" What it held before is in {relative(str(kept))}." if replaced else ""))


def _chain(session: Session, state: RunState) -> list[RunState]:
    """The whole conversation up to this run. A run's own history goes back only to the last summary."""
    runs = [state]
    while earlier := [run for run in session.history(runs[0]) if run.id not in {known.id for known in runs}]:
        runs = earlier + runs
    return runs
