"""Tells whether a file is the notebook that this kernel serves. The front end would save over an edit to it."""

from dataclasses import dataclass
from pathlib import Path

from mel_jupyter.tools.notebooks import cells_of, parse_notebook, source_of


@dataclass(frozen=True)
class OpenNotebook:
    named: Path | None
    """Its path when the kernel started. A rename or Save As leaves that behind."""

    def is_at(self, path: Path, data: bytes | None) -> bool:
        from IPython.core.getipython import get_ipython

        shell, known = get_ipython(), self.named
        if known and (known.resolve() == path or (data is not None and known.exists() and known.samefile(path))):
            return True
        if not shell or not shell.history_manager or not (notebook := parse_notebook(data or b"")):
            return False
        # Otherwise the file gives itself away, by holding what this kernel has run.
        inputs = [source.strip() for source in shell.history_manager.input_hist_raw]
        cells = [(cell.get("execution_count"), source_of(cell).strip()) for cell in cells_of(notebook)]
        if any(source and source == inputs[-1] for _, source in cells):
            return True
        if self.named is None or self.named.exists():
            return False
        ran = [(count, source) for count, source in enumerate(inputs) if source and source != "%load_ext mel_jupyter"]
        never_saved = not any(source for _, source in cells)
        return never_saved or any(cell in ran for cell in cells)
