import errno
import hashlib
import math
import re
from pathlib import Path

from mel_jupyter.store.files import write_private

BLOB_NAME = re.compile(r"[0-9a-f]{32}(\.\w+)?")


def blob_name(data: bytes, suffix: str = "") -> str:
    return hashlib.sha256(data).hexdigest()[:32] + suffix


class BlobStore:
    """Implements `engine.blobs.Blobs` in a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.room = math.inf
        """Bytes that may still be added."""

    def put(self, data: bytes, suffix: str = "") -> str:
        name = blob_name(data, suffix)
        if not self.path(name).exists():
            if len(data) > self.room:
                raise OSError(errno.EDQUOT, "the run store is at MEL_STORE_MB; `%mel clean` makes room")
            write_private(self.path(name), data)
            self.room -= len(data)
        return name

    def get(self, name: str) -> bytes | None:
        """None unless the bytes match the name, so a journal from elsewhere cannot point at another file."""
        if not BLOB_NAME.fullmatch(name) or not self.path(name).is_file():
            return None
        data = self.path(name).read_bytes()
        return data if blob_name(data, Path(name).suffix) == name else None

    def path(self, name: str) -> Path:
        return self.folder / name
