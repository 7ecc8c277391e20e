"""The exponential scheme, as the slopes along which Euler's step lands where that scheme does.

With inputs held, ``dx/dt = A x + b`` moves by ``dt * phi(A dt) @ slope`` in a step, where
``phi(z) = (exp(z) - 1)/z``. A linear unit gets its whole matrix. In any other, each state gets the
derivative of its slope along itself.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from attrs import frozen

from nested._util.arrays import Array
from nested._util.errors import NestedError, listing
from nested.engine.plan.optimise import Optimised
from nested.equations.derivatives import gradients
from nested.equations.expression import ZERO, Expr, call, leaf, number, rewrite, walk

MOST_STATES = 40  # a step takes the square of this many operations
PHI, SPREAD = range(2)


@frozen(eq=False)
class LinearBlock:
    """Some states of a linear unit that depend on each other, with trees of parameters alone."""

    names: list[str]
    matrix: list[Expr]  # row by row
    amplitudes: list[Expr]
    dt: float

    def entries(self, values: Array) -> Array:
        """``[copy, PHI or SPREAD, row, column]``, from each copy's matrix and amplitudes.

        ``SPREAD`` turns a normal for each state into the force with a step's exact covariance.
        """
        from scipy.linalg import expm

        values, copies = np.unique(values, axis=0, return_inverse=True)
        size = len(self.names)
        rates, amplitudes = values[:, :-size].reshape(-1, size, size) * self.dt, values[:, -size:]
        sound = np.isfinite(values).all(axis=1)[:, None, None]
        rates, zero = np.where(sound, rates, 0), np.zeros_like(rates)
        with np.errstate(all="ignore"):
            phi = expm(np.block([[rates, zero + np.eye(size)], [zero, zero]]))[:, :size, size:]
            spread = _root(_covariance(rates, amplitudes) / self.dt) if amplitudes.any() else zero
        return np.where(sound[:, None], np.stack([phi, spread], axis=1), np.nan)[copies.ravel()]


def _covariance(rates: Array, amplitudes: Array) -> Array:
    """Over a time of 1. Van Loan's formula overflows for fast decays, so it starts from a part."""
    from scipy.linalg import expm

    size = rates.shape[1]
    doublings = np.log2(np.abs(rates).sum(axis=(1, 2), keepdims=True) + 1).astype(int)
    sources = amplitudes[:, None] ** 2 * np.eye(size)
    both = expm(np.block([[-rates, sources], [0 * rates, rates.swapaxes(1, 2)]]) / 2.0**doublings)
    flow = both[:, size:, size:].swapaxes(1, 2)
    covariance = flow @ both[:, :size, size:]
    for done in range(doublings.max()):
        later = flow @ covariance @ flow.swapaxes(1, 2)
        covariance, flow = covariance + np.where(done < doublings, later, 0), flow @ flow
    return np.asarray(covariance)


def _root(covariance: Array) -> Array:
    """By way of the correlations, since the states may differ in size by any factor."""
    sizes = np.sqrt(np.abs(covariance.diagonal(axis1=1, axis2=2)))[..., None]
    correlation = np.nan_to_num(covariance / (sizes * sizes.swapaxes(1, 2)), posinf=0, neginf=0)
    values, vectors = np.linalg.eigh(correlation)
    return np.asarray(sizes * (vectors * np.sqrt(values.clip(0))[:, None]) @ vectors.swapaxes(1, 2))


def is_constant(tree: Expr) -> bool:
    return all(node.args or node.op in ("number", "typed", "constant") for node in walk([tree]))


def exponential_slopes(
    unit: Optimised, names: list[str], dt: float
) -> tuple[dict[str, Expr], list[LinearBlock]]:
    """The new slope of each state, with its noise in it, and the blocks that those read.

    The leaf ``propagator[block, PHI or SPREAD, row, column]`` is an entry of a block, ``hoisted``
    holds a tree of parameters alone, and ``normal[name]`` is a state's random number.
    """
    import networkx as nx

    states = {leaf("name", name) for name in names}
    found = gradients((unit.trees[name] for name in names), states.__contains__)
    jacobian = {
        (name, state.value): _held_functions(slope)
        for name, own in zip(names, found, strict=True)
        for state, slope in own.items()
        if slope is not ZERO
    }
    linear = all(map(is_constant, [*jacobian.values(), *unit.noise.values()]))
    graph = nx.Graph(list(jacobian) if linear else [])
    slopes = {
        name: _alone(unit, name, jacobian.get((name, name), ZERO) * number(dt)) for name in names
    }
    blocks: list[LinearBlock] = []
    for members in nx.connected_components(graph):
        if len(own := [name for name in names if name in members]) > MOST_STATES:
            raise NestedError(
                f"method='exponential' takes up to {MOST_STATES} linear states that depend on each "
                f"other in one unit, and {listing(own)} are {len(own)}. Split the unit."
            )
        if len(own) > 1:
            matrix = [jacobian.get((row, column), ZERO) for row in own for column in own]
            blocks.append(
                LinearBlock(own, matrix, [unit.noise.get(name, ZERO) for name in own], dt)
            )
            slopes |= _together(unit, own, len(blocks) - 1, nx.DiGraph(list(jacobian)))
    return slopes, blocks


def _held_functions(slope: Expr) -> Expr:
    """A user's function has no derivative in a kernel, so it is held over the step."""
    return rewrite([slope], lambda node: ZERO if node.op == "slope" else node)[0]


def _alone(unit: Optimised, name: str, rate: Expr) -> Expr:
    def factor(tree: Expr) -> Expr:
        return call("hoisted", tree) if is_constant(tree) else tree

    rate = call("where", call("eq", rate - rate, ZERO), rate, ZERO)  # as at the foot of a root
    slope = factor(call("exprel", rate)) * unit.trees[name]
    if name not in unit.noise:
        return slope
    size = factor(call("sqrt", call("exprel", rate + rate))) * unit.noise[name]
    return call("fma", size * leaf("noise_scale"), leaf("normal", name), slope)


def _together(unit: Optimised, names: list[str], block: int, reads: Any) -> Mapping[str, Expr]:
    """``reads`` is the graph from each state to those in its slope."""
    import networkx as nx

    terms = {PHI: [unit.trees[name] for name in names]}
    if not unit.noise.keys().isdisjoint(names):
        terms[SPREAD] = [leaf("normal", name) for name in names]
    slopes = dict.fromkeys(names, ZERO)
    for kind, trees in terms.items():
        for row, name in enumerate(names):
            moved_by = {name, *nx.descendants(reads, name)}
            for column, tree in enumerate(trees):
                if kind == PHI and names[column] not in moved_by:
                    continue
                entry = leaf("propagator", (block, kind, row, column))
                slopes[name] = call("fma", entry, tree, slopes[name])
    return slopes
