from pathlib import Path
from typing import Protocol


class Blobs(Protocol):
    """Bytes too large for a journal line, named by their content: figures, file backups and full outputs."""

    def put(self, data: bytes, suffix: str = "") -> str:
        """Store `data` and return its name. Raises OSError when there is no room."""

    def get(self, name: str) -> bytes | None: ...

    def path(self, name: str) -> Path: ...
