"""What the rules share: their checks, and a matrix that is made a block of rows at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from nested._util.arrays import Array, whole_number
from nested._util.errors import NestedError
from nested._util.memory import require_memory

BLOCK = 2**16  # pairs handled at once. Changing it changes the network that a seed gives.
BYTES_PER_ENTRY, BYTES_PER_ROW = 12, 32


def generator(seed: object) -> np.random.Generator:
    return np.random.default_rng(whole_number(seed, "seed", least=0))


def require_square(targets: int, sources: int) -> None:
    if targets != sources:
        raise NestedError(
            f"self_connections=False takes the targets and the sources for the same cells, but "
            f"there are {targets:,} targets and {sources:,} sources. Leave it out."
        )


def require_room(targets: int, edges: float) -> None:
    require_memory(
        BYTES_PER_ENTRY * edges + BYTES_PER_ROW * targets,
        f"A network of {targets:,} targets and about {edges:,.0f} edges",
        "Use fewer cells, or fewer edges for each.",
    )


def row_blocks(sizes: Array) -> Iterator[slice]:
    """Runs of rows whose sizes add up to about ``BLOCK``. A larger row stands alone."""
    ends, start = np.cumsum(sizes + 1), 0
    while start < len(sizes):
        limit = (ends[start - 1] if start else 0) + BLOCK
        stop = max(start + 1, int(np.searchsorted(ends, limit, "right")))
        yield slice(start, stop)
        start = stop


def matrix_of(values: Array, columns: Array, lengths: Array, sources: int) -> csr_array[Any]:
    """From rows that are sorted already. The large arrays are not copied."""
    starts = np.zeros(len(lengths) + 1, np.int32 if len(columns) < 2**31 else np.int64)
    np.cumsum(lengths, out=starts[1:])
    return csr_array((values, columns, starts), shape=(len(lengths), sources))
