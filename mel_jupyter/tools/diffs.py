"""Which lines differ between two texts."""

import operator
from collections.abc import Iterable, Sequence
from itertools import takewhile

from mel_jupyter.engine.actions import Hunk

CONTEXT = 3
_MOST_PAIRS = 10**10


def common_lines(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int, int]]:
    """Runs of equal lines, as their start in `old`, their start in `new`, and their length."""
    head = _equal_lead(old, new)
    tail = _equal_lead(reversed(old[head:]), reversed(new[head:]))
    runs = [[0, 0, head]]
    for a, b in _aligned(old[head : len(old) - tail], new[head : len(new) - tail]):
        if head + a - runs[-1][0] == head + b - runs[-1][1] == runs[-1][2]:
            runs[-1][2] += 1
        else:
            runs.append([head + a, head + b, 1])
    runs.append([len(old) - tail, len(new) - tail, tail])
    return [(a, b, size) for a, b, size in runs if size]


def _equal_lead(old: Iterable[str], new: Iterable[str]) -> int:
    return sum(takewhile(bool, map(operator.eq, old, new)))


def _aligned(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    from rapidfuzz.distance import Levenshtein

    # Alignment is quadratic, so it is spared the lines that only one side has.
    numbers = {line: number for number, line in enumerate(set(old).intersection(new))}
    old_at, new_at = ([index for index, line in enumerate(side) if line in numbers] for side in (old, new))
    left, right = [numbers[old[index]] for index in old_at], [numbers[new[index]] for index in new_at]
    if left != right and len(left) * len(right) > _MOST_PAIRS:
        return [(index, index) for index, (line, other) in enumerate(zip(old, new, strict=False)) if line == other]
    blocks = Levenshtein.editops(left, right).as_matching_blocks()
    return [(old_at[block.a + step], new_at[block.b + step]) for block in blocks for step in range(block.size)]


def hunks_between(
    old: Sequence[str], new: Sequence[str], *, context: int = CONTEXT, label: str = ""
) -> tuple[Hunk, ...]:
    """Lines are compared with their ends, and shown without."""
    groups: list[tuple[int, int, list[str]]] = []
    old_done = new_done = unchanged = 0
    for old_start, new_start, size in (*common_lines(old, new), (len(old), len(new), 0)):
        if (old_start, new_start) != (old_done, new_done):
            if not groups or unchanged > 2 * context:
                lead = min(context, unchanged)
                groups.append((old_done - lead, new_done - lead, []))
            else:
                lead = max(0, unchanged - context)
            groups[-1][2].extend(
                _marked(" ", old[old_done - lead : old_done])
                + _marked("-", old[old_done:old_start])
                + _marked("+", new[new_done:new_start])
                + _marked(" ", old[old_start : old_start + min(context, size)])
            )
        old_done, new_done, unchanged = old_start + size, new_start + size, size
    return tuple(Hunk(old_start=a + 1, new_start=b + 1, lines=tuple(lines), label=label) for a, b, lines in groups)


def _marked(mark: str, lines: Sequence[str]) -> list[str]:
    return [mark + line.rstrip("\r\n") for line in lines]
