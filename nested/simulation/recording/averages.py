"""Means over each period of a recording, summed in step order so that chunks change nothing."""

from __future__ import annotations

from typing import Any

import numpy as np
from attrs import frozen

from nested._util.arrays import Array
from nested.engine.codegen import jit
from nested.engine.codegen.code import Code
from nested.engine.codegen.tables import Reader, Table
from nested.engine.codegen.values import F64, I64, REALS

LANES = 8


@frozen
class _Args:
    values: Array
    bounds: Array
    sums: Array
    periods: int
    width: int


class Averager:
    def __init__(self, width: int, dtype: str) -> None:
        self._unfinished = np.zeros(width)
        self._add = jit.routine(f"average {dtype}", lambda module: _emit(module, dtype))

    def means(self, values: Array, start: int, samples: Array) -> Array:
        """``values`` are the steps after ``start``. ``samples`` begins with the last one taken."""
        bounds = np.concatenate([[0], samples[1:] - start, [len(values)]])
        sums = np.zeros((len(samples), len(self._unfinished)))
        sums[0] = self._unfinished
        table = Table(_Args(values, bounds, sums, *sums.shape))
        self._add(table.address)
        self._unfinished = sums[-1]
        return np.asarray(sums[:-1] / np.diff(samples)[:, None])


def _emit(module: Any, dtype: str) -> None:
    code = Code(module, jit.ENTRY, REALS[dtype])
    args = Reader(code, _Args, code.table)
    bounds, width = args.array("bounds", I64), args["width"]
    whole = width - width % LANES
    with (
        code.loop(0, args["periods"]) as period,
        code.loop(bounds.integer(period), bounds.integer(period + 1)) as step,
    ):
        values, sums = args.array("values") + step * width, args.array("sums", F64) + period * width
        for start, stop, lanes in ((code.integer(0), whole, LANES), (whole, width, 1)):
            with code.loop(start, stop, lanes) as at:
                sums.store(at, sums.real(at, lanes) + values.real(at, lanes).to(F64))
    code.finish()
