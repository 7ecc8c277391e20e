"""Delays that fall between two steps, as weighted sums of the samples around them."""

import numpy as np
from attrs import evolve

from nested._util.arrays import Array
from nested.engine.kernels.records import TAPS
from nested.engine.schemes import Numerics
from nested.model.flatten import delay_steps
from nested.model.links.wires import Edges

ROUNDED = 0.1  # times the tolerance: the share of a step by which a delay may be moved


def lags_of(delays: Array, numerics: Numerics) -> Array:
    """In steps. They are integers, unless some are to be read between samples."""
    nearest = delay_steps(delays, numerics.dt)
    if numerics.tolerance is None or not delays.any():
        return nearest
    exact = np.minimum(delays / numerics.dt, nearest + 0.5)
    between = np.abs(exact - nearest) > ROUNDED * numerics.tolerance
    return np.where(between, exact, nearest) if between.any() else nearest


def stencil(lags: Array, jumping: Array) -> tuple[Array, Array]:
    """The lag of each edge's first tap, and ``[edge, tap]``: the weights of Lagrange's cubic.

    Only a lag of less than one step reads the present. A cubic would ring around a jump, so
    edges that are ``jumping`` are read along a line.
    """
    before = lags.astype(np.int32)
    first = np.where(before > 1, before - 1, before)
    offsets = (lags - first)[:, None] - np.arange(TAPS)
    a, b, c, d = offsets.T
    weights = np.column_stack([b * c * d / -6, a * c * d / 2, a * b * d / -2, a * b * c / 6])
    weights[jumping] = np.maximum(1 - np.abs(offsets[jumping]), 0)
    return first, weights


def spread(edges: Edges, chosen: Array, may_jump: Array) -> Edges:
    """With each of the chosen edges replaced by its taps. ``may_jump`` marks sources."""
    if not chosen.any():
        return edges
    own = edges[chosen]
    first, weights = stencil(own.delay, may_jump[own.source])
    edge, tap = np.nonzero(weights)
    weight = own.weight[edge] * weights[edge, tap]
    return Edges.join([edges[~chosen], evolve(own[edge], weight=weight, delay=first[edge] + tap)])
