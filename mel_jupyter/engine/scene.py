"""What the model is told of the notebook when a turn begins."""

from mel_jupyter.engine.record import Record


class Scene(Record):
    """Always stored whole. A request holds only what differs from the scene before it."""

    variables: dict[str, str] = {}
    """Name to a one-line description."""
    unlisted: int = 0
    """How many variables did not fit."""
    cells: tuple[str, ...] = ()
    error: str = ""

    def changes_since(self, earlier: "Scene") -> str:
        changed = [f"{name}: {text}" for name, text in self.variables.items() if earlier.variables.get(name) != text]
        if self.unlisted and self.unlisted != earlier.unlisted:
            changed.append(f"(and {self.unlisted} more)")
        # With some left out, a missing name may only have dropped off the list.
        gone = [] if self.unlisted else [name for name in earlier.variables if name not in self.variables]
        sections = {
            "New or changed variables" if earlier.variables else "Variables in the kernel": "\n".join(changed),
            "Variables that are gone": ", ".join(gone),
            "Cells that the user ran": "\n# ---\n".join(cell for cell in self.cells if cell not in earlier.cells),
            "Last error": self.error if self.error != earlier.error else "",
        }
        body = "\n\n".join(f"{title}:\n{text}" for title, text in sections.items() if text)
        return f"<notebook>\n{body}\n</notebook>" if body else ""
