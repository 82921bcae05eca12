import os
import tempfile
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from mel_jupyter.errors import MelError

Stored = TypeVar("Stored", bound=BaseModel)


def write_private(path: Path, data: bytes) -> None:
    """Write one of our own files whole or not at all, readable by this user alone."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
        Path(name).replace(path)
    except BaseException:
        Path(name).unlink(missing_ok=True)
        raise


def read_record(path: Path, kind: type[Stored]) -> Stored | None:
    """One of our own JSON files, or None where it does not exist."""
    try:
        return kind.model_validate_json(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        problem = error.errors()[0] if isinstance(error, ValidationError) else None
        if problem and problem["loc"] == ("format",):
            raise MelError(f"{path} was written by a newer mel-jupyter. Upgrade to use it.") from None
        raise MelError(f"Cannot read {path} ({problem['msg'] if problem else error}). Correct or delete it.") from None
