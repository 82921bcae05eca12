"""Which lines differ between two texts."""

from collections.abc import Sequence

from mel_jupyter.engine.actions import Hunk

CONTEXT = 3
_MOST_PAIRS = 10**10


def common_lines(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int, int]]:
    """Runs of equal lines, as their start in `old`, their start in `new`, and their length."""
    from rapidfuzz.distance import Levenshtein, Postfix, Prefix

    # Alignment is quadratic, so it is spared the lines that only one side has, and the equal ends.
    numbers = {line: number for number, line in enumerate(set(old).intersection(new))}
    old_at, new_at = ([index for index, line in enumerate(side) if line in numbers] for side in (old, new))
    left, right = [numbers[old[index]] for index in old_at], [numbers[new[index]] for index in new_at]
    head = Prefix.similarity(left, right)
    tail = Postfix.similarity(left[head:], right[head:])
    if (len(left) - head - tail) * (len(right) - head - tail) <= _MOST_PAIRS:
        blocks = [(block.a, block.b, block.size) for block in Levenshtein.editops(left, right).as_matching_blocks()]
        pairs = [(old_at[a + step], new_at[b + step]) for a, b, size in blocks for step in range(size)]
    elif len(old) == len(new):
        pairs = [(index, index) for index, line in enumerate(old) if line == new[index]]
    else:
        pairs = [(old_at[index], new_at[index]) for index in (*range(head), *range(-tail, 0))]
    runs: list[list[int]] = []
    for a, b in pairs:
        if runs and a - runs[-1][0] == b - runs[-1][1] == runs[-1][2]:
            runs[-1][2] += 1
        else:
            runs.append([a, b, 1])
    return [(a, b, size) for a, b, size in runs]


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
