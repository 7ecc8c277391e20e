"""The shapes of the tiles of a matrix product, whose sums stay in this CPU's registers.

A *line* is a vector that fills a cache line, and a *strip* is that many rows of a matrix. A tile
multiplies some strips, its height, by some vectors, its width.
"""

import numpy as np

from nested.engine.codegen.routines import cpu
from nested.engine.kernels.memory import CACHE_LINE


def line_length(dtype: str) -> int:
    return CACHE_LINE // np.dtype(dtype).itemsize


def has_avx512() -> bool:
    return "+avx512f" in cpu()[1].split(",")


def tallest_tiles() -> dict[int, int]:
    """The greatest height for each width. Taller tiles would spill, or be no faster."""
    heights = (10, 6, 5, 5, 4, 4, 3, 3) if has_avx512() else (6, 3, 1, 1, 1, 1)
    return dict(enumerate(heights, start=1))
