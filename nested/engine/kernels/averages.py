"""Sums over each period of a recording, in step order so that chunks change nothing."""

from nested.engine.codegen.vectors.compiler import njit
from nested.engine.codegen.vectors.functions import (
    as_float64,
    load,
)
from nested.engine.kernels.records import (
    Int64s,
    Memory,
    Sums,
)


@njit
def add_up(values: Memory, bounds: Int64s, sums: Sums, periods: int, width: int) -> int:
    whole = width - width % 8
    for period in range(periods):
        total = sums + period * width
        for step in range(bounds[period], bounds[period + 1]):
            row = values + step * width
            for at in range(0, whole, 8):
                total[at] = load(total, at, 8) + as_float64(load(row, at, 8))
            for at in range(whole, width):
                total[at] = total[at] + row[at]
    return 0
