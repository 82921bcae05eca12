class MelError(Exception):
    """A failure that the user can put right. Its message names the cause and the cure."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows these lines in place of a traceback, and still stops Run All.
        return [str(self)]
