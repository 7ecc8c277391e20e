"""Aliasing: drifts that sampling cannot tell apart, and what the noise says about them.

Adding a whole turn per sample to a rotation leaves ``expm(drift)`` as it is: these are the
branches of the matrix logarithm (Phillips 1973). But each branch needs another diffusion to explain
the same innovations, and in the model every channel has noise of its own. So the right branch is
one whose diffusion is diagonal. For an isolated rotating pair, all are.
"""

from typing import Any, cast

import numpy as np
import scipy.linalg
from attrs import frozen
from scipy.special import stdtrit

from nested._util.arrays import Array

DRAWS = 60
MOST_TURNS = 5  # per sample
LEAST_ERROR = 0.005  # of a correlation between noises, as from the steps of a simulation
NEW_EDGES = 0.3  # see ``Rotation.keeps_to``
TAKES_PART = 0.2  # of the largest participation factor, for a channel to be a member


@frozen(eq=False)
class Rotation:
    """A complex pair of modes. Adding ``turn`` to the drift speeds it up by a turn per sample."""

    value: complex
    turn: Array
    members: Array

    def keeps_to(self, drift: Array) -> bool:
        """Whether a turn adds little but to these edges. Strong new ones would have to cancel."""
        return bool(np.linalg.norm(self.turn[drift == 0]) < NEW_EDGES * np.linalg.norm(self.turn))


def members_of(projector: Array) -> Array:
    shares = np.abs(projector.diagonal())
    return np.asarray(shares > TAKES_PART * shares.max())


def pairs_around(members: Array, tied: Array) -> Array:
    """Each member with all that any is tied to, since an alias moves edges among the members."""
    joined = np.outer(members, members | (tied | tied.T)[members].any(axis=0))
    return np.asarray((joined | joined.T) & ~np.eye(len(tied), dtype=bool))


def rotations(drift: Array) -> list[Rotation]:
    values, left, right = cast(Any, scipy.linalg.eig(drift, left=True))
    found = []
    for at in np.flatnonzero(values.imag > 1e-6):
        projector = np.outer(right[:, at], left[:, at].conj()) / (left[:, at].conj() @ right[:, at])
        found.append(Rotation(values[at], -4 * np.pi * projector.imag, members_of(projector)))
    return found


def likeliest_branch(drift: Array, covariance: Array) -> Array:
    """The drift with whole turns added, so as to leave the least noise shared between channels."""
    own = rotations(drift)
    if not own:
        return drift
    effects = np.array([_off_diagonal(_diffusion(one.turn, covariance)).ravel() for one in own])
    shared = _off_diagonal(_diffusion(drift, covariance)).ravel()
    turns = np.linalg.lstsq(effects.T, -shared, rcond=None)[0].round().clip(-MOST_TURNS, MOST_TURNS)
    return np.asarray(drift + sum(k * one.turn for k, one in zip(turns, own, strict=True)))


class SharedNoise:
    """Tests whether a fitted drift, or an alias of it, needs noise that channels share.

    ``errors`` is the covariance of the drift's entries that are not zero, and ``innovations`` that
    of the one-step prediction errors, from ``count`` samples.
    """

    def __init__(
        self, drift: Array, errors: Array, innovations: Array, count: int, level: float
    ) -> None:
        self._drift, self._errors, self._innovations = drift, errors, innovations
        self._count, self._covariance = count, _stationary(drift, innovations)
        pairs = max(1, len(drift) * (len(drift) - 1) // 2)
        self._limit = -stdtrit(DRAWS - 1, level / (2 * pairs))
        self._draws: list[tuple[Array, Array]] = []

    def pairs(self) -> Array:
        """The pairs of channels whose innovations independent noises do not explain."""
        # The drift's own errors can only excuse a misfit, so they are drawn only if there is one.
        shared = _correlations(_diffusion(self._drift, self._covariance))
        large = np.abs(shared) > self._limit * np.hypot(self._count**-0.5, LEAST_ERROR)
        return np.asarray(large & (self._scores() > self._limit) if large.any() else large)

    def allows_alias(self, rotation: Rotation) -> bool:
        """Whether it would fit about as well with one turn more or less."""
        own, *aliases = (self._scores(rotation, k)[rotation.members].max() for k in (0, -1, 1))
        return bool(min(aliases) < max(self._limit, 2 * own))

    def _scores(self, rotation: Rotation | None = None, turns: int = 0) -> Array:
        """The noise that each two channels share, in standard errors."""

        def diffusion(drift: Array, covariance: Array) -> Array:
            if rotation and turns and (own := rotations(drift)):
                drift = drift + turns * min(own, key=lambda r: abs(r.value - rotation.value)).turn
            return _diffusion(drift, covariance)

        sizes = np.sqrt(np.abs(_diffusion(self._drift, self._covariance).diagonal()))
        spread = np.std([diffusion(*draw) for draw in self._bootstrap()], axis=0, ddof=1)
        spread = np.hypot(spread, LEAST_ERROR * np.outer(sizes, sizes))
        return np.asarray(np.abs(_off_diagonal(diffusion(self._drift, self._covariance)) / spread))

    def _bootstrap(self) -> list[tuple[Array, Array]]:
        """A parametric bootstrap of the drift and the stationary covariance."""
        if not self._draws:
            rng, root = np.random.default_rng(0), np.linalg.cholesky(self._innovations)
            for error in rng.standard_normal((DRAWS, len(self._errors))) @ _root(self._errors).T:
                drift, noise = self._drift.copy(), rng.standard_normal(root.shape)
                drift[self._drift != 0] += error
                perturbation = root @ (noise + noise.T) @ root.T / np.sqrt(2 * self._count)
                self._draws.append((drift, _stationary(drift, self._innovations + perturbation)))
        return self._draws


def _root(covariance: Array) -> Array:
    variances, directions = np.linalg.eigh(covariance)
    return np.asarray(directions * np.sqrt(np.maximum(variances, 0)))


def _stationary(drift: Array, innovations: Array) -> Array:
    return np.asarray(scipy.linalg.solve_discrete_lyapunov(scipy.linalg.expm(drift), innovations))


def _diffusion(drift: Array, covariance: Array) -> Array:
    """By Lyapunov's equation."""
    return np.asarray(-drift @ covariance - covariance @ drift.T)


def _off_diagonal(matrix: Array) -> Array:
    return np.asarray(matrix - np.diag(matrix.diagonal()))


def _correlations(diffusion: Array) -> Array:
    sizes = np.sqrt(np.abs(diffusion.diagonal()))
    return np.asarray(_off_diagonal(diffusion) / np.outer(sizes, sizes))
