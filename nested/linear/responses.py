"""Responses at real frequencies, with every delay exact."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import splu

from nested._util.arrays import Array
from nested.linear.terms import Terms

DENSE_SIZE = 96  # and two more for each right side, since those cost a sparse solver the most
VALUES_AT_ONCE = 2**19


class Response:
    """The transfer function from signals added to some equations, to some variables."""

    def __init__(self, terms: Terms, targets: Array, sources: Array) -> None:
        kept = terms.reached(targets, upstream=True) & terms.reached(sources, upstream=False)
        self.shape, self._terms = (len(targets), len(sources)), terms.among(kept)
        self._rows, self._columns = np.flatnonzero(kept[targets]), np.flatnonzero(kept[sources])
        number = np.cumsum(kept) - 1
        self._targets, self._sources = number[targets[self._rows]], number[sources[self._columns]]
        self._lags, self._lag_at = np.unique(self._terms.lag, return_inverse=True)
        self._dense = self._terms.size <= DENSE_SIZE + 2 * min(*self.shape, DENSE_SIZE)

    def batches(self, omega: Array) -> Iterator[tuple[slice, Array]]:
        """Slices of the angular frequencies, each with its ``[frequency, target, source]``."""
        size = self._terms.size
        work = size**2 if self._dense else size * min(self.shape)
        each = max(1, self.shape[0] * self.shape[1], work)
        length = max(1, VALUES_AT_ONCE // each)
        for start in range(0, len(omega), length):
            batch = slice(start, start + length)
            values = np.zeros((len(omega[batch]), *self.shape), complex)
            if size:
                values[:, self._rows[:, None], self._columns] = self._solve(omega[batch])
            yield batch, values

    def _solve(self, omega: Array) -> Array:
        terms, size = self._terms, self._terms.size
        # One solve serves a whole row or a whole column, so take whichever are fewer.
        by_row = len(self._targets) < len(self._sources)
        given, read = (self._targets, self._sources) if by_row else (self._sources, self._targets)
        right = np.zeros((size, len(given)), complex)
        right[given, np.arange(len(given))] = 1
        if self._dense:
            ends = self._lag_at, terms.target * size + terms.source
            by_lag = scipy.sparse.csr_array((-terms.slope, ends), (len(self._lags), size**2))
            phases = np.exp(-1j * np.outer(omega, self._lags))
            matrices = np.ascontiguousarray(phases @ by_lag, complex)
            matrices[:, :: size + 1] += np.where(terms.is_flow, 1j * omega[:, None], 1)
            stack = matrices.reshape(-1, size, size)
            solutions = np.linalg.solve(stack.swapaxes(1, 2) if by_row else stack, right[None])
        else:
            factors: Iterator[Any] = (splu(terms.characteristic(1j * own)) for own in omega)
            solutions = np.array([lu.solve(right, "T" if by_row else "N") for lu in factors])
        return np.asarray(solutions[:, read].swapaxes(1, 2) if by_row else solutions[:, read])


class NoiseResponse(Response):
    """``H``, such that ``H @ H.conj().T`` is the two-sided cross-spectrum of some variables."""

    def __init__(self, terms: Terms, targets: Array) -> None:
        sources = np.flatnonzero(terms.reached(targets, upstream=True) & (terms.noise != 0))
        super().__init__(terms, targets, sources)
        self._amplitudes = terms.noise[sources]

    def batches(self, omega: Array) -> Iterator[tuple[slice, Array]]:
        return ((batch, values * self._amplitudes) for batch, values in super().batches(omega))
