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
    def around(cls, folder: Path, notebook: str = "") -> "Workspace":
        """The git repository around `folder`, unless that is or holds the home folder; else `folder` itself."""
        folder, home = folder.resolve(), Path.home().resolve()
        repositories = (place for place in (folder, *folder.parents) if (place / ".git").exists())
        root = next(repositories, folder)
        # A remote front end may give a path of its own machine, which must not change with the working directory.
        named = Path(folder.anchor, notebook).resolve() if notebook.endswith(".ipynb") else None
        return cls(folder if home.is_relative_to(root) else root, named)
