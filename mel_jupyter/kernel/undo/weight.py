"""Estimates the memory that undo keeps alive, so that what is shared is counted once."""

import itertools
import sys
from collections import Counter
from collections.abc import Iterable
from typing import Any

from mel_jupyter.kernel.undo.graph import Graph
from mel_jupyter.kernel.undo.states import ATOMS, OVERHEAD_BYTES, State

Memory = Counter[int]
"""Bytes, by the identity of what holds them."""
_LUMP_BYTES = 1 << 16
_lumps = itertools.count(-1, -1)


def _lumped(sizes: Iterable[tuple[int, int]]) -> Memory:
    """Small objects count as one, so that adding up after every cell stays quick."""
    memory: Memory = Counter()
    small = 0
    for place, size in sizes:
        if size < _LUMP_BYTES:
            small += size
        else:
            memory[place] = max(memory[place], size)
    memory[next(_lumps)] = small
    return memory


def memory_of(value: Any, graph: Graph) -> Memory:
    if type(value) in ATOMS:
        return Counter({id(value): sys.getsizeof(value)})
    return _lumped(state.memory() for state in graph.values())


def copies_in(states: list[State]) -> Memory:
    return _lumped((id(state), state.copied + OVERHEAD_BYTES) for state in states)
