"""Non-linear dependence, as linear dependence between functions of the variables."""

from itertools import combinations

import numpy as np
from scipy.stats import rankdata

from nested._util.arrays import Array
from nested.dependence.data.recordings import Stretch, residualised

TESTED_DEGREE = 4
GIVEN_DEGREE = 7
SAMPLES_PER_FEATURE = 25
MOST_FEATURES = 300


def _polynomials(rows: Array, degree: int) -> Array:
    """Legendre polynomials of the ranks, ``[degree, row, time]``, from degree 1."""
    ranks = (2 * rankdata(rows, axis=1) - 1) / rows.shape[1] - 1
    return np.moveaxis(np.polynomial.legendre.legvander(ranks, degree), 2, 0)[1:]


def _functions_of(given: Array) -> Array:
    """The variables, then ever finer functions of one or two of them, while the samples allow."""
    room = len(given) + min(MOST_FEATURES, given.shape[1] // SAMPLES_PER_FEATURE)
    scaled = given / np.maximum(given.std(axis=1, keepdims=True), 1e-300)
    curves, pairs = _polynomials(given, GIVEN_DEGREE), list(combinations(range(len(given)), 2))
    found = [*scaled, *scaled**2]
    for degree in range(1, GIVEN_DEGREE + 1):
        found += [*curves[degree - 1]]
        if degree == 1:
            found += [scaled[a] * scaled[b] for a, b in pairs[:room]]
        if degree == 2:
            found += [*scaled**3]
        for low in range(1, degree * (len(found) < room)):
            found += [curves[low - 1, a] * curves[degree - low - 1, b] for a, b in pairs[:room]]
    return np.array(found[:room]).reshape(-1, given.shape[1])


def expanded(stretch: Stretch, given: int) -> Stretch:
    """Polynomials of each other row, once its mean and scale are regressed on the given rows.

    Each recording has a mean of its own, so it has its own functions of the given rows too.
    """
    known = np.vstack([_functions_of(stretch.values[:given]), stretch.nuisance])
    left = residualised(stretch.values[given:], known).values
    sizes = np.abs(left)
    usual = sizes - residualised(sizes, known).values
    left /= np.maximum(usual, 0.1 * sizes.mean(axis=1, keepdims=True) + 1e-300)
    features = _polynomials(left, TESTED_DEGREE).swapaxes(0, 1).reshape(-1, left.shape[1])
    return residualised(features, known)
