"""The leading eigenvalues of one large loop, by implicitly restarted Arnoldi iteration (ARPACK).

Iterating with ``exp(A t)`` estimates them roughly, and shift-and-invert then refines each cluster.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from attrs import frozen
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import shortest_path
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigs

from nested._util.arrays import Array
from nested.linear.eigen.realisations import Realisation

# Tolerances, relative to the largest eigenvalue.
COARSE = 1e-2
CLUSTERED = 1e-3
ESTIMATED = 1e-5
CONVERGED = 1e-11
ONE_PASS = 1e6  # so loose that there is no restart
SLACK = 10  # times the tolerance: how far off an estimate may be
SPARE = 4  # eigenvalues computed beyond those wanted
MOST_SHIFTS = 30
DEEP = 500  # a loop's diameter, past which its eigenvalues are likely to cluster


def growth(values: Array, discrete: bool) -> Array:
    """The rate at which each mode grows."""
    return np.log(np.maximum(np.abs(values), 1e-300)) if discrete else values.real


def ranked(values: Array, discrete: bool) -> Array:
    return values[np.lexsort((-values.imag, -growth(values, discrete)))].astype(complex)


@frozen(eq=False)
class ArnoldiSearch:
    """For eigenvalues of modulus up to ``reach``."""

    loop: Realisation
    discrete: bool
    reach: float

    def guess(self) -> complex:
        """The leading Ritz value after one pass, whether or not it has converged."""
        return complex(self._estimates(1 + SPARE, ONE_PASS, 60)[0])

    def surely_below(self, floor: float) -> bool:
        with suppress(ArpackNoConvergence):
            highest = growth(self._estimates(1 + SPARE, COARSE, 5), self.discrete)[0]
            return bool(highest + SLACK * COARSE * self.reach / 2 < floor)
        return False

    def slowest(self, count: int) -> Array:
        """Estimate the leading eigenvalues, then shift and invert at the edge of each cluster.

        Raises ``ArpackNoConvergence`` if even that fails.
        """
        guesses, accuracy = self._guesses(count + SPARE)
        found, margin = np.zeros(0, complex), SLACK * accuracy * self.reach
        discs: list[tuple[complex, float]] = []

        def unseen(values: Array) -> Array:
            return np.asarray(np.all([np.abs(values - c) > radius for c, radius in discs], axis=0))

        pending = guesses[::-1].tolist()
        while pending:
            guess = pending.pop()
            best_case = growth(np.array(self._shift_for(guess, margin)), self.discrete)
            if (growth(found, self.discrete) > best_case).sum() >= count or not unseen(guess):
                continue
            shift, near = self._shift_invert(guess, margin, count + SPARE)
            near = np.where(np.abs(near.imag) < 1e-9 * self.reach, near.real, near)
            fresh = near[(near.imag >= 0) & unseen(near)]
            found = np.r_[found, fresh, fresh[fresh.imag > 0].conj()]
            discs.append((shift, np.abs(near - shift).max() * (1 + 1e-8)))
            if accuracy > ESTIMATED and len(fresh):  # follow a cluster while its growth rate rises
                best, nearest = ranked(found, self.discrete)[0], near[np.abs(near - shift).argmin()]
                pending = [other for other in pending if abs(other - guess) > margin]
                pending += [2 * best - nearest] if best in fresh else []
        return found

    def _guesses(self, count: int) -> tuple[Array, float]:
        """At the tightest tolerance that converges. A uniform chain or ring has no spectral gap."""
        steps = shortest_path(csr_matrix(abs(self.loop.matrix)), indices=0, unweighted=True)
        for accuracy, restarts in ((ESTIMATED, 10 if steps.max() > DEEP else 60), (CLUSTERED, 15)):
            with suppress(ArpackNoConvergence):
                return self._estimates(count, accuracy, restarts), accuracy
        return self._estimates(count, ONE_PASS, 60), CLUSTERED

    def _estimates(self, count: int, accuracy: float, restarts: int) -> Array:
        """The slowest first, each on or above the real axis."""
        rough = self._dominant(self._propagator, count, accuracy, float, restarts)
        if not self.discrete:
            rough = np.log(rough[rough != 0]) * self.reach / 2
        return ranked(rough.real + 1j * np.abs(rough.imag), self.discrete)

    def _shift_for(self, value: complex, margin: float) -> complex:
        """A shift just past a value, and a little above, to favour the upper of two conjugates."""
        outward = np.exp(1j * np.angle(value)) if self.discrete else 1
        return complex(value + margin * (0.1j + outward))

    def _shift_invert(self, guess: complex, margin: float, count: int) -> tuple[complex, Array]:
        """A shift and the eigenvalues nearest to it. In a cluster, it moves to the leading one."""
        for _ in range(MOST_SHIFTS):
            shift = self._shift_for(guess, margin)
            resolvent = self.loop.resolvent(shift)
            with suppress(ArpackNoConvergence):
                return shift, shift - 1 / self._dominant(resolvent, count, CONVERGED, complex, 3)
            near = shift - 1 / self._dominant(resolvent, count, COARSE, complex, 60)
            last, guess = guess, ranked(near.real + 1j * np.abs(near.imag), self.discrete)[0]
            margin /= 10 if abs(guess - last) < margin / 10 else 1
        return shift, shift - 1 / self._dominant(resolvent, count, CONVERGED, complex, 60)

    @cached_property
    def _propagator(self) -> Callable[[Array], Array]:
        """A step of ``2 / reach``, by a Padé approximant of exp that damps the fastest modes."""
        if self.discrete:
            return lambda vector: np.asarray(self.loop.transition @ vector)
        top, bottom = np.poly1d([4, 60, 360, 840]), np.poly1d([1, -16, 120, -480, 840])
        rate = self.reach / 2
        fractions = [
            (-2 * rate * top(pole) / bottom.deriv()(pole), self.loop.resolvent(pole * rate))
            for pole in bottom.roots[bottom.roots.imag > 0]
        ]
        return lambda vector: np.sum([share * solve(vector) for share, solve in fractions], 0).real

    def _dominant(
        self,
        apply: Callable[[Array], Array],
        count: int,
        accuracy: float,
        dtype: type,
        restarts: int,
    ) -> Array:
        size = int(self.loop.dynamic.sum())
        start: Array = np.random.default_rng(0).normal(size=size).astype(dtype)
        operator: Any = LinearOperator((size, size), matvec=apply, dtype=dtype)
        basis = min(size, max(60, 3 * count))
        options: dict[str, Any] = {"v0": start, "ncv": basis, "maxiter": restarts, "tol": accuracy}
        return np.asarray(eigs(operator, count, return_eigenvectors=False, **options))
