"""Takes back what snippets did to variables.

`states` saves and restores one object in place, so aliases need no care. `graph` finds the objects that a snippet can
reach. `snapshot` compares them before and after it. `history` keeps the differences of each run, within a budget.
"""

from mel_jupyter.kernel.undo.history import Direction, History

__all__ = ["Direction", "History"]
