import os
from dataclasses import dataclass
from pathlib import Path

STORE_NAME = ".mel"


@dataclass(frozen=True)
class Workspace:
    root: Path
    """Resolved, with no links in it."""
    notebook: Path | None = None
    """The notebook that this kernel serves, where that is known."""

    @classmethod
    def around(cls, folder: Path) -> "Workspace":
        """The git repository around `folder`, unless that is or holds the home folder; else `folder` itself."""
        folder, home = folder.resolve(), Path.home().resolve()
        repositories = (place for place in (folder, *folder.parents) if (place / ".git").exists())
        root = next(repositories, folder)
        named = os.environ.get("JPY_SESSION_NAME", "")
        notebook = Path(named).resolve() if named.endswith(".ipynb") else None
        return cls(folder if home.is_relative_to(root) else root, notebook)
