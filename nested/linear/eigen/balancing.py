"""Rescale the variables of a long loop, so that rounding does not move its slowest modes.

Along a chain that is stronger one way than the other, a mode's size changes by some factor at each
link. Past a total of 1e16, solvers return the eigenvalues of their own rounding errors. A change of
each variable's unit takes the factor out, and moves no eigenvalue.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from attrs import evolve
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import splu

from nested._util.arrays import Array
from nested.linear.terms import Terms, blocks_of

LONG = 7  # states on the way from one variable of a loop to another
LEVEL = math.log(1e3)  # a tilt from end to end that does no harm
FAINTEST = 1e-250
ROUNDS = 8
NEAR = 1e-4  # of the fastest rate
ASIDES = 1e-6, 1e-4, 1e-2, 1.0, 4.0, 16.0  # relative to the fastest rate


def levels_for(loops: Terms, slowest: Callable[[Terms], complex]) -> Array:
    """The logarithm of each variable's new unit. ``slowest`` roughly gives a loop's rate."""
    levels = np.zeros(loops.size)
    for long in long_loops(loops):
        levels[long] = _levels_of_one(loops.among(long), slowest)
    return levels


def long_loops(loops: Terms) -> Iterator[Array]:
    """Mark the variables of each in turn."""
    if loops.is_state.sum() < LONG:
        return
    states_passed = loops.matrix(np.ones(len(loops.slope))).sign().multiply(loops.is_state + 1e-9)
    block = blocks_of(states_passed)
    roots = np.unique(block, return_index=True)[1]
    depth = dijkstra(states_passed.tocsr(), indices=roots, min_only=True)
    yield from (block == long for long in np.unique(block[depth >= LONG]))


def has_mode_near(loops: Terms, rate: complex) -> bool:
    """By Jensen's formula: a determinant is smaller at the centre of a circle round a root."""
    points = rate + NEAR * loops.fastest_rate * np.array([0, 1, 1j, -1, -1j])
    try:
        centre, *around = (np.log(abs(_factors(loops, at).U.diagonal())).sum() for at in points)
    except RuntimeError:  # it is exactly singular
        return True
    return bool(np.mean(around) - centre > 0.5)


def _factors(loop: Terms, rate: complex) -> Any:
    """Pivots on the diagonal do not depend on the units, so what is faint stays accurate."""
    pivots: Any = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    return splu(loop.characteristic(rate), "MMD_AT_PLUS_A", **pivots)


def rescaled(terms: Terms, levels: Array) -> Terms:
    return evolve(terms, slope=terms.slope * np.exp(levels[terms.source] - levels[terms.target]))


def _levels_of_one(loop: Terms, slowest: Callable[[Terms], complex]) -> Array:
    """The tilt depends on the rate, so each better scaling places the rate for the next."""
    levels = np.zeros(loop.size)
    if not _tilt_beside(loop, loop.fastest_rate * (1 + 1j)).any():
        return levels  # which spares most loops the search for a rate
    for _ in range(ROUNDS):
        current = rescaled(loop, levels)
        if not (tilt := _tilt_beside(current, slowest(current))).any():
            break
        levels += tilt
    return levels


def _tilt_beside(loop: Terms, rate: complex) -> Array:
    """Zero if there is none to take out. Close to a mode, a response may overflow or circle."""
    sizes = np.log(np.abs(loop.slope))
    for aside in ASIDES:
        if (tilt := _tilt(loop, rate + aside * loop.fastest_rate)) is None:
            continue
        if np.ptp(tilt) <= LEVEL:
            break
        # What seems a tilt round a ring would all come back at one seam.
        steepening = (sizes + tilt[loop.source] - tilt[loop.target]).max() - sizes.max()
        if np.ptp(tilt) > 2 * steepening:
            return tilt
    return np.zeros(loop.size)


def _tilt(loop: Terms, rate: complex) -> Array | None:
    """Half the logarithm of the response from one variable to each, over that on the way back."""
    factors = _factors(loop, rate)
    tilt, edge = np.r_[0, np.full(loop.size - 1, np.nan)], np.zeros(1, int)
    while len(edge):  # a response too faint to hold is taken up again from where it faded
        push = (np.arange(loop.size) == edge[0]).astype(complex)
        out, back = np.abs(factors.solve(push)), np.abs(factors.solve(push, "T"))
        fresh = np.isnan(tilt) & (np.minimum(out, back) > FAINTEST)
        if not fresh.any() or not np.maximum(out, back).max() < 1 / FAINTEST:
            return None
        tilt[fresh] = tilt[edge[0]] + (np.log(out[fresh]) - np.log(back[fresh])) / 2
        edge = loop.source[np.isnan(tilt[loop.target]) & ~np.isnan(tilt[loop.source])]
    return np.asarray(tilt)
