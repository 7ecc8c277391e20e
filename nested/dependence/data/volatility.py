"""Shared heteroscedasticity, as from head motion, inflates the variance of a correlation."""

import numpy as np

from nested._util.arrays import Array

CHANCE = 7  # over the root of the samples: 3.5 standard errors for Gaussian series


def ar1_residuals(rows: Array) -> Array:
    """The residuals of a first-order autoregression of each row, with a variance of 1."""
    power = np.maximum(np.einsum("it,it->i", rows, rows), 1e-300)
    slopes = np.einsum("it,it->i", rows[:, 1:], rows[:, :-1]) / power
    new = rows[:, 1:] - slopes[:, None] * rows[:, :-1]
    return np.asarray(new / np.maximum(new.std(axis=1, keepdims=True), 1e-150))


def shared_variance(first: Array, second: Array) -> Array:
    """For each pair of rows, the variance of their product over that of Gaussian ones."""
    count = first.shape[1]
    return np.asarray(first**2 @ (second**2).T / count - 2 * (first @ second.T / count) ** 2)


def inflation(shared: Array, products: int) -> Array:
    """The factor on a test's variance, which is 1 unless chance cannot explain it."""
    return np.where(shared > 1 + CHANCE / np.sqrt(products), shared, 1.0)


def group_inflation(first: Array, second: Array) -> Array:
    return inflation(shared_variance(first, second).mean()[None], first.size * len(second))
