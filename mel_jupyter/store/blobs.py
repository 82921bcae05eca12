import hashlib
import re
from pathlib import Path

from mel_jupyter.store.files import write_private

_NAME = re.compile(r"[0-9a-f]{32}(\.\w+)?")


def blob_name(data: bytes, suffix: str = "") -> str:
    return hashlib.sha256(data).hexdigest()[:32] + suffix


class BlobStore:
    """Implements `engine.blobs.Blobs` in a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def put(self, data: bytes, suffix: str = "") -> str:
        name = blob_name(data, suffix)
        if not self.path(name).exists():
            write_private(self.path(name), data)
        return name

    def get(self, name: str) -> bytes | None:
        """None unless the bytes match the name, so a journal from elsewhere cannot point at another file."""
        if not _NAME.fullmatch(name) or not self.path(name).is_file():
            return None
        data = self.path(name).read_bytes()
        return data if blob_name(data, Path(name).suffix) == name else None

    def path(self, name: str) -> Path:
        return self.folder / name
