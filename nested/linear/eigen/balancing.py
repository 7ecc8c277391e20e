"""Diagonal balancing of long loops, so that their leading eigenvalues are well conditioned.

Along a chain that is stronger one way than the other, a mode's size changes by some factor at each
link. Past a total of 1e16, solvers return the eigenvalues of their own rounding errors. A diagonal
similarity transform takes the factor out. A *loop* is a strongly connected component.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from attrs import evolve
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import splu

from nested._util.arrays import Array
from nested.linear.terms import Terms, blocks_of

LONG = 7  # states on the shortest path between two variables, for their loop to be long
BALANCED = math.log(1e3)  # a range of log scales too small to need balancing
UNDERFLOW = 1e-250
ROUNDS = 8
NEAR = 1e-4  # the radius searched for an eigenvalue, relative to the fastest rate
OFFSETS = 1e-6, 1e-4, 1e-2, 1.0, 4.0, 16.0  # from an eigenvalue, relative to the fastest rate


def balance(loops: Terms, slowest: Callable[[Terms], complex]) -> Array:
    """The log scale of each variable. ``slowest`` estimates a loop's leading eigenvalue."""
    log_scales = np.zeros(loops.size)
    for long in long_loops(loops):
        log_scales[long] = _balance_one(loops.among(long), slowest)
    return log_scales


def long_loops(loops: Terms) -> Iterator[Array]:
    """A mask of the variables of each long loop."""
    if loops.is_state.sum() < LONG:
        return
    states_passed = loops.matrix(np.ones(len(loops.slope))).sign().multiply(loops.is_state + 1e-9)
    block = blocks_of(states_passed)
    roots = np.unique(block, return_index=True)[1]
    depth = dijkstra(states_passed.tocsr(), indices=roots, min_only=True)
    yield from (block == long for long in np.unique(block[depth >= LONG]))


def has_mode_near(loops: Terms, rate: complex) -> bool:
    """By Jensen's formula: ``log|det|`` is below its mean on a circle that encloses a root."""
    points = rate + NEAR * loops.fastest_rate * np.array([0, 1, 1j, -1, -1j])
    try:
        centre, *around = (np.log(abs(_lu(loops, at).U.diagonal())).sum() for at in points)
    except RuntimeError:  # it is exactly singular
        return True
    return bool(np.mean(around) - centre > 0.5)


def _lu(loop: Terms, rate: complex) -> Any:
    """LU with diagonal pivots, which no scaling changes, so that tiny entries stay accurate."""
    pivots: Any = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    return splu(loop.characteristic(rate), "MMD_AT_PLUS_A", **pivots)


def rescaled(terms: Terms, log_scales: Array) -> Terms:
    factors = np.exp(log_scales[terms.source] - log_scales[terms.target])
    return evolve(terms, slope=terms.slope * factors)


def _balance_one(loop: Terms, slowest: Callable[[Terms], complex]) -> Array:
    """The scales depend on the leading eigenvalue, so the two are refined in turn."""
    log_scales = np.zeros(loop.size)
    if not _imbalance_near(loop, loop.fastest_rate * (1 + 1j)).any():
        return log_scales  # most loops are balanced already, and need no eigenvalue
    for _ in range(ROUNDS):
        current = rescaled(loop, log_scales)
        if not (imbalance := _imbalance_near(current, slowest(current))).any():
            break
        log_scales += imbalance
    return log_scales


def _imbalance_near(loop: Terms, rate: complex) -> Array:
    """Log scales to apply, or zeros. Near an eigenvalue the resolvent may overflow or mislead."""
    sizes = np.log(np.abs(loop.slope))
    for offset in OFFSETS:
        if (imbalance := _imbalance(loop, rate + offset * loop.fastest_rate)) is None:
            continue
        if np.ptp(imbalance) <= BALANCED:
            break
        # Scaling keeps the product of a cycle's weights, so it may only pile them onto one edge.
        scaled = sizes + imbalance[loop.source] - imbalance[loop.target]
        if np.ptp(imbalance) > 2 * (scaled.max() - sizes.max()):
            return imbalance
    return np.zeros(loop.size)


def _imbalance(loop: Terms, rate: complex) -> Array | None:
    """``log|G[i, 0] / G[0, i]| / 2`` for each variable i, where G is the resolvent."""
    factors = _lu(loop, rate)
    imbalance, frontier = np.r_[0, np.full(loop.size - 1, np.nan)], np.zeros(1, int)
    while len(frontier):  # where entries underflow, go on from the last variable that was reached
        impulse = (np.arange(loop.size) == frontier[0]).astype(complex)
        out, back = np.abs(factors.solve(impulse)), np.abs(factors.solve(impulse, "T"))
        fresh = np.isnan(imbalance) & (np.minimum(out, back) > UNDERFLOW)
        if not fresh.any() or not np.maximum(out, back).max() < 1 / UNDERFLOW:
            return None
        imbalance[fresh] = imbalance[frontier[0]] + (np.log(out[fresh]) - np.log(back[fresh])) / 2
        frontier = loop.source[np.isnan(imbalance[loop.target]) & ~np.isnan(imbalance[loop.source])]
    return np.asarray(imbalance)
