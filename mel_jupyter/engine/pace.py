"""How often a stream is read and a card is drawn."""

FRAME_SECONDS = 0.05


class Pace:
    """Once a frame, but after a quiet spell `early` more may follow at once."""

    def __init__(self, early: int) -> None:
        self.due = float("-inf")
        self._early = early

    def spend(self, now: float) -> None:
        self.due = max(self.due, now - self._early * FRAME_SECONDS) + FRAME_SECONDS
