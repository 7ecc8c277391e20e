"""All the eigenvalues of a small system, and the leading ones of a large or delayed one."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigs

from nested.linear.realisations import Realisation, realise
from nested.linear.terms import Terms, blocks_of
from nested.model.arrays import Array, joined
from nested.model.errors import NestedError

QUICK_BLOCK = 800  # nodes in one loop whose eigenvalues are all worked out in well under a second
LARGEST_BLOCK = 5000
SURVEYED = 1e-5  # how closely the first search places eigenvalues, relative to the fastest


def growth(values: Array, discrete: bool) -> Array:
    """The rate at which each mode grows."""
    return np.log(np.maximum(np.abs(values), 1e-300)) if discrete else values.real


def _ranked(values: Array, discrete: bool) -> Array:
    return values[np.lexsort((-values.imag, -growth(values, discrete)))].astype(complex)


def all_eigenvalues(terms: Terms) -> Array:
    if terms.loops.delayed:
        raise NestedError(
            "With a delay inside a loop, the model has infinitely many eigenvalues. Ask for "
            "leading_eigenvalues(count), or drop the delays with linearise(model, delays=False)."
        )
    small, large = _by_block(realise(terms.loops.between_states), LARGEST_BLOCK)
    for block in large:
        raise NestedError(
            f"{block.dynamic.sum():,} states lie on one loop, and the limit for working out "
            f"every eigenvalue is {LARGEST_BLOCK:,}. Ask for leading_eigenvalues(count)."
        )
    return _padded(small, terms)


def _padded(values: Array, terms: Terms) -> Array:
    """In discrete time, a state whose past is never read has the eigenvalue 0."""
    missing = max(0, terms.is_state.sum() - len(values)) if terms.discrete else 0
    return _ranked(np.r_[values, np.zeros(missing)], terms.discrete)


def leading_eigenvalues(terms: Terms, count: int, floor: float = -math.inf) -> Array:
    """The fastest growing modes. With delays, those slower than ``floor`` may be missed."""
    loops = terms.loops
    reach = 1.0 if loops.discrete else max(loops.highest_frequency(), 1e-3 * terms.fastest_rate)
    if loops.delayed:
        reach = max(reach, 1 / loops.lag.max())
    while True:
        small, large = _by_block(realise(loops, reach), max(QUICK_BLOCK, 8 * count))
        found = [_of_large(block, count, loops.discrete, reach) for block in large]
        values = _padded(joined([small, *found]), terms)
        if not loops.delayed:
            return values[:count]
        # The polynomials that stand for the past add fast modes of their own.
        values = np.asarray(values[np.abs(values.imag) <= reach][:count])
        slowest = max(floor, values[-1].real) if len(values) == count else floor
        needed = (
            math.hypot(loops.highest_frequency(slowest), min(slowest, 0))
            if slowest > -math.inf
            else math.inf
        )
        if needed <= reach:
            return values
        reach = min(2 * reach, 1.2 * needed)


def _by_block(whole: Realisation, limit: int) -> tuple[Array, list[Realisation]]:
    """The eigenvalues of the small loops, and the large loops as they are."""
    block = blocks_of(whole.matrix)
    sizes = np.bincount(block, whole.dynamic).astype(int)
    large = [whole.among(block == at) for at in np.flatnonzero(sizes > limit)]
    kept = sizes[block] <= limit
    rest = whole.among(kept) if large else whole
    block, entries = block[kept][rest.dynamic], rest.transition.tocoo()
    order = np.lexsort((block, sizes[block]))
    place, values = np.argsort(order), []
    inside = block[entries.row] == block[entries.col]
    for size in np.unique(sizes[block]).tolist():
        own = inside & (sizes[block[entries.row]] == size)
        members = np.flatnonzero(sizes[block[order]] == size)
        stack = np.zeros((len(members), size))
        rows, columns = (place[ends[own]] - members[0] for ends in (entries.row, entries.col))
        stack[rows, columns % size] = entries.data[own]
        values.append(np.linalg.eigvals(stack.reshape(-1, size, size)).ravel())
    return joined(values, complex), large


def _of_large(block: Realisation, count: int, discrete: bool, reach: float) -> Array:
    try:
        return _searched(block, count, discrete, reach)
    except ArpackNoConvergence as error:  # as on a ring, where no mode stands out
        if block.dynamic.sum() <= LARGEST_BLOCK:
            return _by_block(block, LARGEST_BLOCK)[0]
        raise NestedError(
            "The search for the leading eigenvalues did not converge: too many modes decay at "
            "nearly the same rate. Try a smaller model."
        ) from error


def _searched(block: Realisation, count: int, discrete: bool, reach: float) -> Array:
    """Survey the slow modes roughly, then look closely at the edge of each cluster of them."""
    size, margin = int(block.dynamic.sum()), 10 * SURVEYED * reach
    if discrete:
        rough = _dominant(block.transition.dot, size, count + 4, SURVEYED, float)
    else:
        step = 2 / reach
        factors = _dominant(_propagator(block, step), size, count + 4, SURVEYED, float)
        rough = np.log(factors[factors != 0]) / step
    found = np.zeros(0, complex)
    discs: list[tuple[complex, float]] = []

    def unseen(values: Array) -> Array:
        return np.asarray(np.all([np.abs(values - c) > radius for c, radius in discs], axis=0))

    for guess in _ranked(rough.real + 1j * np.abs(rough.imag), discrete):
        # A little above the real axis, the upper of each conjugate pair is the one that is found.
        shift = guess + margin * (0.1j + (np.exp(1j * np.angle(guess)) if discrete else 1))
        beaten = (growth(found, discrete) > growth(shift, discrete)).sum() >= count
        if beaten or not unseen(guess):
            continue
        near = shift - 1 / _dominant(block.resolvent(shift), size, count + 4, 1e-11, complex)
        near = np.where(np.abs(near.imag) < 1e-9 * reach, near.real, near)
        fresh = near[(near.imag >= 0) & unseen(near)]
        found = np.r_[found, fresh, fresh[fresh.imag > 0].conj()]
        discs.append((shift, np.abs(near - shift).max() * (1 + 1e-8)))
    return found


def _propagator(block: Realisation, step: float) -> Callable[[Array], Array]:
    """One step of time, by a Padé approximant of exp that damps the fastest modes."""
    above, below = np.poly1d([4, 60, 360, 840]), np.poly1d([1, -16, 120, -480, 840])
    fractions = [
        (-2 * above(pole) / below.deriv()(pole) / step, block.resolvent(pole / step))
        for pole in below.roots[below.roots.imag > 0]
    ]
    return lambda vector: np.sum([weight * solve(vector) for weight, solve in fractions], 0).real


def _dominant(
    apply: Callable[[Array], Array], size: int, count: int, tolerance: float, dtype: type
) -> Array:
    start: Array = np.random.default_rng(0).normal(size=size).astype(dtype)
    operator: Any = LinearOperator((size, size), matvec=apply, dtype=dtype)
    basis = min(size, max(60, 3 * count))
    options: dict[str, Any] = {"v0": start, "ncv": basis, "maxiter": 60, "tol": tolerance}
    return np.asarray(eigs(operator, count, return_eigenvectors=False, **options))
