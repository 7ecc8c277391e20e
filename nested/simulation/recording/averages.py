"""Means over each period of a recording, summed in step order so that chunks change nothing."""

import numpy as np

from nested._util.arrays import Array
from nested.engine.codegen.routines import c_function, routine
from nested.engine.kernels.memory import address_of


class Averager:
    def __init__(self, width: int, dtype: str) -> None:
        self._unfinished = np.zeros(width)
        self._add = c_function(routine("tables.add_up", dtype), "iiiii")

    def means(self, values: Array, start: int, samples: Array) -> Array:
        """``values`` are the steps after ``start``. ``samples`` begins with the last one taken."""
        bounds = np.concatenate([[0], samples[1:] - start, [len(values)]])
        sums = np.zeros((len(samples), len(self._unfinished)))
        sums[0] = self._unfinished
        self._add(*map(address_of, (values, bounds, sums)), *sums.shape)
        self._unfinished = sums[-1]
        return np.asarray(sums[:-1] / np.diff(samples)[:, None])
