"""Many linear tests between single variables, from one set of cross-spectra."""

from collections.abc import Callable

import numpy as np
import scipy.sparse

from nested._util.arrays import Array
from nested.dependence.data.bands import Bands, Leverage, Null, null_of
from nested.dependence.data.instant import (
    PAIR_BANDS,
    cosine_coefficients,
    refuse_fixed,
    summarised,
    warn_of_drift,
)
from nested.dependence.data.recordings import Column, Stretch
from nested.dependence.data.volatility import ar1_residuals, inflation, shared_variance
from nested.dependence.gaussian import information_of, whiten
from nested.dependence.results import Independence

TESTS_AT_ONCE = 1024  # so that the arrays of a test for each band stay in cache


class Batch:
    def __init__(self, stretches: list[Stretch], columns: list[Column]) -> None:
        self._columns, self._bands = columns, Bands(stretches, PAIR_BANDS)
        spectra = self._bands.cross(self._bands.coefficients).reshape(len(self._bands.widths), -1)
        self._real, self._imaginary = (
            np.ascontiguousarray(p.T) for p in (spectra.real, spectra.imag)
        )
        self._gram = self._real.sum(axis=1)
        new = np.hstack([ar1_residuals(one.values) for one in stretches])
        self._inflation = inflation(shared_variance(new, new), new.shape[1]).ravel()
        self._waves = cosine_coefficients(stretches) * self._bands.scales[:, None, None]

    def figures(self, orders: Array) -> Array:
        """The information, correlation and p-value of tests whose columns are given, x and y."""
        some = orders[:: 1 + len(orders) // TESTS_AT_ONCE]
        gram = self._gram[some[:, :, None] * len(self._columns) + some[:, None, :]]
        weights = whiten(gram, some.shape[1] - 2, 1).weights[:, -2:]
        warn_of_drift(*np.einsum("tsv,tvrc->strc", weights, self._waves[some])[:, :, None])
        starts = range(0, len(orders), TESTS_AT_ONCE)
        return np.hstack([self._run(orders[at : at + TESTS_AT_ONCE])[0] for at in starts])

    def result(self, order: Array) -> Independence:
        return self._run(order[None])[1]()

    def _run(self, orders: Array) -> tuple[Array, Callable[[], Independence]]:
        given = orders.shape[1] - 2
        pairs = orders[:, :, None] * len(self._columns) + orders[:, None, :]
        whitening = whiten(self._gram[pairs], given, 1)
        refuse_fixed(whitening, given, self._columns, orders)
        known, x, y = (
            whitening.weights[:, :given, :given],
            *whitening.weights[:, given:].swapaxes(0, 1),
        )
        with_x, with_y = np.arange(given + 1), np.r_[:given, given + 1]

        def form(entries: Array, rows: Array, columns: Array) -> scipy.sparse.csr_array:
            """A row for each test that sums ``entries[test, row, column]`` times the spectra."""
            ends = np.arange(len(orders) + 1) * len(rows)
            indices = pairs[:, rows, columns].ravel()
            return scipy.sparse.csr_array(
                (entries.ravel(), indices, ends), (len(orders), len(self._gram))
            )

        def power(weights: Array, own: Array) -> Array:
            rows, columns = (own[at] for at in np.triu_indices(len(own)))
            products = np.einsum("tki,tki->ti", weights[:, :, rows], weights[:, :, columns])
            return np.asarray(form(products * (1 + (rows != columns)), rows, columns) @ self._real)

        rows, columns = np.repeat(with_x, given + 1), np.tile(with_y, given + 1)
        between = form(x[:, rows] * y[:, columns], rows, columns)
        real, imaginary = between @ self._real, between @ self._imaginary
        correlation = real.sum(axis=1)
        leverage = Leverage(self._bands, power(known, np.arange(given)))
        first, second = power(x[:, None], with_x), power(y[:, None], with_y)
        lengths = [np.einsum("tb,tb->t", leverage.weights, p)[:, None] for p in (first, second)]
        first = first / lengths[0]
        second = second / lengths[1]
        scale = 1 / np.sqrt(lengths[0] * lengths[1])
        real, imaginary = real * scale, imaginary * scale
        cospectrum = leverage.weights * real
        weighted = cospectrum.sum(axis=1)
        squares = real * real, imaginary * imaginary
        null: Null = null_of(
            self._bands,
            leverage,
            (first, second),
            squares,
            weighted**2,
            (1, 1),
            1.0,
            cospectrum,
            self._inflation[pairs[:, -2, -1]],
        )

        def result() -> Independence:
            cross = real[0] + 1j * imaginary[0]
            spectra = np.array([[first[0], cross], [cross.conj(), second[0]]]) * leverage.weights[0]
            bands = spectra.transpose(2, 0, 1)
            return summarised(
                self._bands, bands, leverage.restore[0], 1, null, 0, float(correlation[0])
            )

        information = np.maximum(information_of(weighted[:, None]) - null.bias, 0)
        return np.array([information, correlation, null.p_value]), result
