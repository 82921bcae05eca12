"""Work on a conversation that is paid for once a message, not once a request."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Growing(Generic[T, R]):
    """Maps a sequence. If it begins with the last one, only the rest is mapped anew."""

    def __init__(self, convert: Callable[[T], R]) -> None:
        self._convert = convert
        self._items: Sequence[T] = ()
        self._results: list[R] = []

    def __call__(self, items: Sequence[T]) -> list[R]:
        kept = self._results if items[: len(self._items)] == self._items else []
        self._results = [*kept, *map(self._convert, items[len(kept) :])]
        self._items = items[:]
        return self._results
