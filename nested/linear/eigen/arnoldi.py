"""The slowest modes of one large loop, by Arnoldi iteration."""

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

# How closely each kind of search places eigenvalues, relative to the fastest.
GLANCED = 1e-2
CROWDED = 1e-3
SURVEYED = 1e-5
SOLVED = 1e-11
ONE_PASS = 1e6
SLACK = 10  # times that, for what a search may have missed
SPARE = 4
APPROACHES = 30
DEEP = 500  # terms from one end of a loop to the other, past which its modes are likely to crowd


def growth(values: Array, discrete: bool) -> Array:
    """The rate at which each mode grows."""
    return np.log(np.maximum(np.abs(values), 1e-300)) if discrete else values.real


def ranked(values: Array, discrete: bool) -> Array:
    return values[np.lexsort((-values.imag, -growth(values, discrete)))].astype(complex)


@frozen(eq=False)
class ArnoldiSearch:
    """For modes up to ``reach`` in size."""

    loop: Realisation
    discrete: bool
    reach: float

    def guess(self) -> complex:
        """The slowest eigenvalue as one pass places it, whether or not that has converged."""
        return complex(self._survey(1 + SPARE, ONE_PASS, 60)[0])

    def surely_below(self, floor: float) -> bool:
        with suppress(ArpackNoConvergence):
            highest = growth(self._survey(1 + SPARE, GLANCED, 5), self.discrete)[0]
            return bool(highest + SLACK * GLANCED * self.reach / 2 < floor)
        return False

    def slowest(self, count: int) -> Array:
        """Survey the slow modes roughly, then look closely at the edge of each cluster of them.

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
            best_case = growth(np.array(self._beside(guess, margin)), self.discrete)
            if (growth(found, self.discrete) > best_case).sum() >= count or not unseen(guess):
                continue
            shift, near = self._approach(guess, margin, count + SPARE)
            near = np.where(np.abs(near.imag) < 1e-9 * self.reach, near.real, near)
            fresh = near[(near.imag >= 0) & unseen(near)]
            found = np.r_[found, fresh, fresh[fresh.imag > 0].conj()]
            discs.append((shift, np.abs(near - shift).max() * (1 + 1e-8)))
            if accuracy > SURVEYED and len(fresh):  # a crowd is followed for as long as it rises
                best, nearest = ranked(found, self.discrete)[0], near[np.abs(near - shift).argmin()]
                pending = [other for other in pending if abs(other - guess) > margin]
                pending += [2 * best - nearest] if best in fresh else []
        return found

    def _guesses(self, count: int) -> tuple[Array, float]:
        """The best survey that converges. On a uniform chain or ring, no mode stands out."""
        steps = shortest_path(csr_matrix(abs(self.loop.matrix)), indices=0, unweighted=True)
        for accuracy, restarts in ((SURVEYED, 10 if steps.max() > DEEP else 60), (CROWDED, 15)):
            with suppress(ArpackNoConvergence):
                return self._survey(count, accuracy, restarts), accuracy
        return self._survey(count, ONE_PASS, 60), CROWDED

    def _survey(self, count: int, accuracy: float, restarts: int) -> Array:
        """The slowest first, each on or above the real axis."""
        rough = self._dominant(self._advance, count, accuracy, float, restarts)
        if not self.discrete:
            rough = np.log(rough[rough != 0]) * self.reach / 2
        return ranked(rough.real + 1j * np.abs(rough.imag), self.discrete)

    def _beside(self, value: complex, margin: float) -> complex:
        """A little above the real axis, the upper of each conjugate pair is the one found."""
        outward = np.exp(1j * np.angle(value)) if self.discrete else 1
        return complex(value + margin * (0.1j + outward))

    def _approach(self, guess: complex, margin: float, count: int) -> tuple[complex, Array]:
        """A shift and the eigenvalues nearest to it. In a crowd, it moves in on the slowest."""
        for _ in range(APPROACHES):
            shift = self._beside(guess, margin)
            resolvent = self.loop.resolvent(shift)
            with suppress(ArpackNoConvergence):
                return shift, shift - 1 / self._dominant(resolvent, count, SOLVED, complex, 3)
            near = shift - 1 / self._dominant(resolvent, count, GLANCED, complex, 60)
            last, guess = guess, ranked(near.real + 1j * np.abs(near.imag), self.discrete)[0]
            margin /= 10 if abs(guess - last) < margin / 10 else 1
        return shift, shift - 1 / self._dominant(resolvent, count, SOLVED, complex, 60)

    @cached_property
    def _advance(self) -> Callable[[Array], Array]:
        """A step of ``2 / reach``, by a Padé approximant of exp that damps the fastest modes."""
        if self.discrete:
            return lambda vector: np.asarray(self.loop.transition @ vector)
        above, below = np.poly1d([4, 60, 360, 840]), np.poly1d([1, -16, 120, -480, 840])
        rate = self.reach / 2
        fractions = [
            (-2 * rate * above(pole) / below.deriv()(pole), self.loop.resolvent(pole * rate))
            for pole in below.roots[below.roots.imag > 0]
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
