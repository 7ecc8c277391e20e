"""Conditioning and information among Gaussian variables, some of which may be redundant."""

import numpy as np
from attrs import frozen

from nested._util.arrays import Array

REDUNDANT = 1e-11  # a variable with less than this share of its variance left is fixed


@frozen(eq=False)
class Whitening:
    """For each of many tests, over variables in the order given, first, second.

    A row of ``weights`` makes a variable of unit variance that is uncorrelated with the given
    ones and with the rest of its own group. It is zero if the variable adds nothing to those.
    ``fixed`` marks the variables that the given ones alone determine.
    """

    weights: Array
    fixed: Array


def whiten(correlations: Array, given: int, first: int, redundant: float = REDUNDANT) -> Whitening:
    """Gram-Schmidt on ``[test, variable, variable]``, whose diagonal is 1 or 0."""
    size = correlations.shape[1]
    weights, fixed = np.zeros_like(correlations), np.zeros(correlations.shape[:2], bool)
    for at in range(size):
        shares = np.einsum("tij,tj->ti", weights[:, :at, :at], correlations[:, at, :at])
        if at >= given + first:
            shares[:, given : given + first] = 0
        own = correlations[:, at, at]
        fixed[:, at] = own - np.einsum("ti,ti->t", *[shares[:, :given]] * 2) <= redundant
        left = own - np.einsum("ti,ti->t", shares, shares)
        scale = (left > redundant) / np.sqrt(np.maximum(left, redundant))
        weights[:, at, :at] = np.einsum(
            "ti,tij->tj", -scale[:, None] * shares, weights[:, :at, :at]
        )
        weights[:, at, at] = scale
    return Whitening(weights, fixed)


def standardised(covariance: Array) -> Array:
    """Correlations, with zeros for whatever does not vary."""
    spread = np.sqrt(np.maximum(covariance.diagonal(), 0))
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    return np.asarray(covariance * np.outer(scale, scale))


def information_of(canonical: Array, redundant: float = REDUNDANT) -> Array:
    """In nats, from canonical correlations along the last axis."""
    squares = canonical**2
    terms = np.where(
        1 - squares > redundant, -np.log1p(-np.minimum(squares, 1 - redundant)), np.inf
    )
    return np.asarray(terms.sum(axis=-1) / 2)
