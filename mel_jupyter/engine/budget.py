from collections.abc import Iterator
from contextlib import contextmanager

from mel_jupyter.engine.log import Pause
from mel_jupyter.engine.model import Model
from mel_jupyter.engine.state import RunState
from mel_jupyter.errors import MelError

_EXPECTED_REPLY_TOKENS = 1000


class Budget:
    """Dollars that a run and its sub-agents may spend from now on."""

    def __init__(self, dollars: float | None, run: RunState) -> None:
        self._dollars = dollars
        self._run = run
        self._spent_before = run.usage.cost or 0
        self._reserved = 0.0
        self._dearest = 0.0

    @property
    def _spent(self) -> float:
        return (self._run.usage.cost or 0) - self._spent_before

    @contextmanager
    def reserve(self, model: Model, input_tokens: int) -> Iterator[None]:
        """Hold back the likely cost of a request while it is under way, or pause if that is not there."""
        if self._dollars is None:
            yield
            return
        price = model.price(input_tokens, _EXPECTED_REPLY_TOKENS)
        if price is None:
            raise MelError(
                f"The price of {model.profile.label} is not known, so a budget cannot be kept. Set MEL_INPUT_PRICE and "
                "MEL_OUTPUT_PRICE, in dollars for a million tokens, or use --max-steps in place of a budget."
            )
        price, before = max(price, self._dearest), self._spent
        if before + self._reserved + price > self._dollars:
            raise Pause(
                "budget",
                f"Paused: ${before:.4f} is spent, and the next request (about ${price:.4f}) "
                f"could pass the budget of ${self._dollars:g}.",
            )
        self._reserved += price
        try:
            yield
        finally:
            self._reserved -= price
            if not self._reserved:
                self._dearest = max(self._dearest, self._spent - before)
