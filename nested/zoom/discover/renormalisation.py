"""``renormalise``: find particles and keep their slow modes, again and again."""

from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
from attrs import evolve, frozen
from scipy.sparse.linalg import eigs

from nested._util.arrays import Array, positive_number, whole_number
from nested._util.errors import NestedError
from nested._util.text import counted
from nested.linear.eigen.arnoldi import growth
from nested.linear.eigen.eigenvalues import balancing_scales
from nested.linear.linearisation import linearise
from nested.linear.terms import Terms
from nested.model.build import compose
from nested.model.edit.traversal import with_children
from nested.model.layout import copies_of
from nested.model.links.link import Link
from nested.model.particle import Particle
from nested.zoom.discover.discovery import Communities, couplings
from nested.zoom.reduce.reduced_models import mode_unit

DENSE_SIZE = 200
LARGEST_PARTICLE = 4000
MILD, STEEPEST = 20.0, 1200.0  # logarithms of how far the slowest mode grows along a chain


@frozen(eq=False, repr=False)
class Level:
    """One level of description. Lists and arrays have an entry for each particle.

    Attributes:
        model: Linear and runnable, in departures from the fixed point.
        particles: The first model's states that each stands for.
        modes: How many states each has now.
        time_constants: Of each one's slowest mode, with the others held.
        slowest_rate: How fast the whole level's slowest mode grows, so below 0.
        basis: Sparse, from this level's states to those of the first model.
    """

    model: Particle
    particles: list[frozenset[str]]
    modes: Array
    time_constants: Array
    slowest_rate: float
    basis: Any

    @property
    def sizes(self) -> Array:
        return np.array(list(map(len, self.particles)))

    def __repr__(self) -> str:
        states = counted(int(self.modes.sum()), "state")
        return (
            f"<{counted(len(self.modes), 'particle')} with {states}: median size "
            f"{np.median(self.sizes):g}, median time constant "
            f"{np.median(self.time_constants):.3g}, slowest rate {self.slowest_rate:.4g}>"
        )


@frozen(eq=False)
class _System:
    """``owner`` gives each state's particle, and ``holder`` that of each of the first states."""

    jacobian: Any
    noise: Array
    owner: Array
    holder: Array
    basis: Any
    slowest: Array


def renormalise(
    model: Particle,
    *,
    modes: int = 8,
    resolution: float = 1.0,
    tolerance: float = 0.01,
    seed: int = 0,
    delays: bool = True,
) -> list[Level]:
    """Ever coarser linear models, down to one particle (after Friston et al. 2021).

    Each pass gathers the last level's particles with ``discover``. Each new particle keeps its
    share of the whole's slowest mode, and its own slowest modes.

    Args:
        model: With a stable fixed point. Its delays must be given up with ``delays=False``.
        modes: The states that a particle keeps. More are kept if the tolerance needs them.
        resolution: As for ``discover``.
        tolerance: How far the slowest rate may move, as a share of itself.
        seed: As for ``discover``.
        delays: False takes every link's delay as zero.

    >>> import scales
    >>> renormalise(scales.hierarchy(4), delays=False)[-1].sizes
    array([32])
    """
    near, modes = linearise(model, delays=delays), whole_number(modes, "modes")
    resolution = positive_number(resolution, "resolution")
    tolerance = positive_number(tolerance, "tolerance")
    if len(near.states) < 2:
        raise NestedError("There must be at least two states to gather.")
    jacobian, [slowest] = near.jacobian, near.leading_eigenvalues(1)
    each, rate = np.arange(jacobian.shape[0]), _rates(np.array([slowest]), model.discrete)[0]
    if rate >= 0:
        raise NestedError(
            f"The fixed point is not stable: a mode has the eigenvalue {slowest:.4g}."
        )
    units = scipy.sparse.diags_array(sizes := _balancing(near.terms), format="csr")
    jacobian = (scipy.sparse.diags_array(1 / sizes) @ jacobian @ units).tocsr()
    noise = near.terms.noise[near.terms.is_state] / sizes
    system = _System(jacobian, noise, each, each, units, _mode(jacobian, slowest))
    levels, names = list[Level](), np.array(near.states, object)
    while system.owner.max() > 0:
        gathered, count = _gathered(system, resolution, seed), modes
        while True:
            reduced = _reduced(system, gathered, count, model.discrete)
            level = _level(reduced, names, model)
            if abs(level.slowest_rate - rate) <= tolerance * abs(rate) or count >= len(
                system.owner
            ):
                break
            count *= 2
        system = reduced
        levels.append(level)
    return levels


def _balancing(terms: Terms) -> Array:
    """Diagonal balancing. Without it, projecting a one-sided chain gives spurious slow modes."""
    levels = balancing_scales(terms.loops)[terms.is_state]
    if np.ptp(levels) > STEEPEST:
        raise NestedError(
            "The model is a chain so long and one-sided that its slowest mode spans more than a "
            "float can hold. Use a shorter one."
        )
    return np.asarray(
        np.exp((levels - (levels.max() + levels.min()) / 2) * (np.ptp(levels) > MILD))
    )


def _rates(eigenvalues: Array, discrete: bool) -> Array:
    return np.asarray(growth(eigenvalues.astype(complex), discrete))


def _mode(jacobian: Any, value: complex) -> Array:
    if jacobian.shape[0] <= DENSE_SIZE:
        values, vectors = np.linalg.eig(jacobian.toarray())
        return np.asarray(vectors[:, np.abs(values - value).argmin()])
    start = np.random.default_rng(0).random(jacobian.shape[0]).astype(complex)
    return np.asarray(
        eigs(jacobian.astype(complex), 1, sigma=value * (1 + 1e-7), v0=start)[1][:, 0]
    )


def _gathered(system: _System, resolution: float, seed: int) -> Array:
    """The new particle of each old one. The resolution falls until some do merge."""
    size, count = len(system.owner), int(system.owner.max()) + 1
    members = scipy.sparse.csr_array((np.ones(size), (np.arange(size), system.owner)))
    search = Communities(
        couplings((members.T @ system.jacobian.power(2) @ members).sqrt()), range(count), seed
    )
    for halvings in range(20):
        if (found := search.at(resolution / 2**halvings)).max() + 1 < count:
            return found
    return np.zeros(count, int)


def _reduced(system: _System, gathered: Array, modes: int, discrete: bool) -> _System:
    """A Galerkin projection on to an orthonormal basis of each particle's slow modes."""
    owner = gathered[system.owner]
    if (largest := np.bincount(owner).max()) > LARGEST_PARTICLE:
        raise NestedError(
            f"A particle has {largest:,} states, and the limit is {LARGEST_PARTICLE:,}. "
            "Raise the resolution."
        )
    order, bases, noises = np.argsort(owner, kind="stable"), [], []
    for own in np.split(order, np.cumsum(np.bincount(owner))[:-1]):
        slow = _slow_basis(
            system.jacobian[own][:, own].toarray(), system.slowest[own], modes, discrete
        )
        # In these directions each state's noise is independent.
        loudest = np.abs(system.noise[own]).max() or 1.0
        powers, turn = np.linalg.eigh(slow.T * (system.noise[own] / loudest) ** 2 @ slow)
        bases.append(slow @ turn)
        noises.append(loudest * np.sqrt(np.maximum(powers, 0)))
    basis = scipy.sparse.block_diag(list(map(scipy.sparse.coo_array, bases)), "csr")[
        np.argsort(order)
    ]
    return _System(
        scipy.sparse.csr_array(basis.T @ system.jacobian @ basis),
        np.concatenate(noises),
        np.repeat(np.arange(len(bases)), list(map(len, noises))),
        gathered[system.holder],
        system.basis @ basis,
        basis.T @ system.slowest,
    )


def _slow_basis(block: Array, slowest: Array, modes: int, discrete: bool) -> Array:
    if len(block) <= modes:
        return np.eye(len(block))
    values, vectors = np.linalg.eig(block)
    slow = vectors[:, np.argsort(-_rates(values, discrete), kind="stable")[: modes + 1]]
    basis = np.zeros((len(block), 0))
    for vector in (slowest, *slow.T):
        if basis.shape[1] < modes:
            parts = np.c_[vector.real, vector.imag] / max(np.linalg.norm(vector), 1e-300)
            for _ in range(2):  # Gram-Schmidt, repeated to remove its rounding errors
                parts -= basis @ (basis.T @ parts)
            directions, sizes, _ = scipy.linalg.svd(parts, full_matrices=False)
            basis = np.c_[basis, directions[:, sizes > 1e-7]]
    return basis


def _level(system: _System, names: Array, like: Particle) -> Level:
    counts, discrete = np.bincount(system.owner), like.discrete
    unit = mode_unit(discrete, like.dt, bool(system.noise.any()))
    particles = {
        at: evolve(copies_of(unit.layout, n), scale="particle")
        for at, n in enumerate(counts.tolist())
    }
    layout = with_children(copies_of(unit.layout, len(counts)), dict(particles))
    link = Link("particles.x", "particles.drive", system.jacobian, float(discrete), name="coupling")
    model = compose({"particles": Particle(layout, np.tile(unit.values, counts.sum()))}, [link])
    if system.noise.any():
        model = model.set({"particles.x.noise": system.noise})
    blocks = (np.flatnonzero(system.owner == at) for at in range(len(counts)))
    slowest = [
        _rates(np.linalg.eigvals(system.jacobian[own][:, own].toarray()), discrete).max()
        for own in blocks
    ]
    members = np.split(
        names[np.argsort(system.holder, kind="stable")], np.cumsum(np.bincount(system.holder))[:-1]
    )
    rate = float(_rates(linearise(model).leading_eigenvalues(1), discrete)[0])
    with np.errstate(divide="ignore"):
        return Level(
            model, list(map(frozenset, members)), counts, -1 / np.array(slowest), rate, system.basis
        )
