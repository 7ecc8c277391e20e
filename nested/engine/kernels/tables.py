"""Passes over tables of samples and stimuli, whose results do not depend on the chunks."""

from numpy import int64, uint64

from nested.engine.codegen.vectors.compiler import njit
from nested.engine.codegen.vectors.functions import as_float64, load
from nested.engine.kernels.memory import Counter, Int32s, Int64s, Memory, Sums
from nested.engine.kernels.records import GOLDEN

ODD = uint64(GOLDEN)


@njit
def add_up(values: Memory, bounds: Int64s, sums: Sums, periods: int, width: int) -> int:
    """The sum over each period of a recording, in step order."""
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


@njit
def checksum(times: Int64s, values: Int64s, rows: int, width: int, matches: int) -> int:
    """Of the bits of floats. A single column stands for the same value at every match."""
    total, stride = uint64(0), int(width > 1)  # unsigned, so that products wrap
    for row in range(rows):
        word = uint64(times[row])
        for match in range(matches):
            bits = values[row * width + match * stride]
            bits *= bits << 1 != 0  # minus zero is zero
            word += uint64(bits ^ bits >> 32) * (uint64(2 * match + 1) * ODD)
        word *= ODD
        total ^= (word ^ word >> uint64(29)) * ODD
    return int64(total)  # type: ignore[return-value]


@njit
def take_places(keys: Int32s, count: int, cursors: Counter, places: Counter) -> int:
    """The scatter of a counting sort: each key takes the next place of its own."""
    for at in range(count):
        places[at] = cursors[keys[at]]
        cursors[keys[at]] += 1
    return 0
