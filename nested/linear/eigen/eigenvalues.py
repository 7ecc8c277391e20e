"""All the eigenvalues of a small system, and the leading ones of a large or delayed one."""

import math

import numpy as np
from scipy.sparse.linalg import ArpackNoConvergence

from nested._util.arrays import Array, joined
from nested._util.errors import NestedError, culprit
from nested.linear.eigen.arnoldi import ArnoldiSearch, growth, ranked
from nested.linear.eigen.balancing import balance, has_mode_near, long_loops, rescaled
from nested.linear.eigen.realisations import Realisation, realise
from nested.linear.terms import Terms, blocks_of

QUICK_BLOCK = 800  # nodes in one loop whose eigenvalues are all worked out in well under a second
LARGEST_BLOCK = 5000


def balancing_scales(loops: Terms) -> Array:
    """The log scales of the variables under which the leading eigenvalues are well conditioned."""
    return balance(loops, _slowest_rate)


def _slowest_rate(loop: Terms) -> complex:
    reach = _reach(loop)
    value = ArnoldiSearch(realise(loop, reach), loop.discrete, reach).guess()
    return complex(np.log(value)) if loop.discrete else value


def _reach(loops: Terms) -> float:
    """The largest modulus that a leading eigenvalue is expected to have."""
    if loops.discrete:
        return 1.0
    reach = max(1.25 * loops.highest_frequency(), 1e-3 * loops.fastest_rate)
    return max(reach, 1 / float(loops.lag.max()) if loops.delayed else loops.least_damping)


def _balanced_loops(terms: Terms) -> Terms:
    return rescaled(terms.loops, balancing_scales(terms.loops))


def all_eigenvalues(terms: Terms) -> Array:
    if terms.loops.delayed:
        raise NestedError(
            "With a delay inside a loop, the model has infinitely many eigenvalues. Ask for "
            "leading_eigenvalues(count), or drop the delays with linearise(model, delays=False)."
        )
    small, large = _by_block(realise(_balanced_loops(terms).between_states), LARGEST_BLOCK)
    if (block := culprit(large)) is not None:
        raise NestedError(
            f"{block.dynamic.sum():,} states lie on one loop, and the limit for working out "
            f"every eigenvalue is {LARGEST_BLOCK:,}. Ask for leading_eigenvalues(count)."
        )
    return _verified(_padded(small, terms), terms.loops, -math.inf)


def _verified(values: Array, loops: Terms, floor: float) -> Array:
    """Rounding errors make modes seem slower than they are, so the slowest is the one to test."""
    matters = len(values) and growth(values, loops.discrete)[0] > floor and values[0] != 0
    if matters and next(long_loops(loops), None) is not None:
        rate = np.log(values[0]) if loops.discrete else values[0]
        if not has_mode_near(loops, rate):
            raise NestedError(
                "The eigenvalues are lost in rounding errors: the model has long loops that are "
                "far stronger one way than the other. Simulate it, or analyse a smaller part."
            )
    return values


def _padded(values: Array, terms: Terms) -> Array:
    """In discrete time, a state whose past is never read has the eigenvalue 0."""
    missing = max(0, terms.is_state.sum() - len(values)) if terms.discrete else 0
    return ranked(np.r_[values, np.zeros(missing)], terms.discrete)


def leading_eigenvalues(terms: Terms, count: int, floor: float = -math.inf) -> Array:
    """The fastest growing modes. Those that grow at less than ``floor`` may be missed."""
    return _verified(_leading(terms, count, floor), terms.loops, floor)


def _leading(terms: Terms, count: int, floor: float) -> Array:
    loops = _balanced_loops(terms)
    if loops.size <= QUICK_BLOCK and not loops.lag.any():
        return _padded(_by_block(realise(loops), QUICK_BLOCK)[0], terms)[:count]
    reach = _reach(loops)
    while True:
        small, large = _by_block(realise(loops, reach), max(QUICK_BLOCK, 8 * count))
        searches = (ArnoldiSearch(block, loops.discrete, reach) for block in large)
        found = [_of_large(search, count, floor) for search in searches]
        values = _padded(joined([small, *found]), terms)
        if loops.discrete or not (loops.delayed or large):
            return values[:count]
        # Discretising the delays adds spurious eigenvalues of high frequency.
        values = np.asarray(values[(np.abs(values.imag) <= reach) | (not loops.delayed)][:count])
        slowest = max(floor, values[-1].real) if len(values) == count else floor
        needed = math.inf
        if slowest > -math.inf:
            needed = math.hypot(loops.highest_frequency(slowest), min(slowest, 0))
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


def _of_large(search: ArnoldiSearch, count: int, floor: float) -> Array:
    try:
        if floor > -math.inf and search.surely_below(floor):
            return np.zeros(0, complex)
        return search.slowest(count)
    except ArpackNoConvergence as error:
        if search.loop.dynamic.sum() <= LARGEST_BLOCK:
            return _by_block(search.loop, LARGEST_BLOCK)[0]
        raise NestedError(
            "The search for the leading eigenvalues did not converge: too many modes decay at "
            "nearly the same rate. Try a smaller model."
        ) from error
