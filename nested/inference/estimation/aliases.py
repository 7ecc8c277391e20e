"""Aliasing: drifts that sampling cannot tell apart, and what the noise says about them.

Adding a whole turn per sample to a rotation leaves ``expm(drift)`` as it is: these are the
branches of the matrix logarithm (Phillips 1973). But each branch needs another diffusion to explain
the same innovations, and in the model every channel has noise of its own. So the right branch is
one whose diffusion is diagonal. For an isolated rotating pair, all are.
"""

from __future__ import annotations

from typing import Any, cast

import numpy as np
import scipy.linalg
from attrs import frozen
from scipy.special import stdtrit

from nested._util.arrays import Array

DRAWS = 60
MOST_TURNS = 5  # per sample
LEAST_ERROR = 0.005  # of a correlation between noises, as from the steps of a simulation
LOPSIDED = 0.7  # see ``Rotation.is_round``
NEW_EDGES = 0.3  # see ``Rotation.keeps_to``


@frozen(eq=False)
class Rotation:
    """A complex pair of modes. Adding ``turn`` to the drift speeds it up by a turn per sample."""

    value: complex
    turn: Array

    def is_round(self, covariance: Array) -> bool:
        """Whether it roughly follows the density's contours, so that a turn needs little noise."""
        flux = self.turn @ covariance
        return bool(np.linalg.norm(_off_diagonal(flux + flux.T)) < LOPSIDED * np.linalg.norm(flux))

    def keeps_to(self, drift: Array) -> bool:
        """Whether a turn adds little but to these edges. Strong new ones would have to cancel."""
        return bool(np.linalg.norm(self.turn[drift == 0]) < NEW_EDGES * np.linalg.norm(self.turn))


def rotations(drift: Array) -> list[Rotation]:
    values, left, right = cast(Any, scipy.linalg.eig(drift, left=True))
    found = []
    for at in np.flatnonzero(values.imag > 1e-6):
        projector = np.outer(right[:, at], left[:, at].conj()) / (left[:, at].conj() @ right[:, at])
        found.append(Rotation(values[at], -4 * np.pi * projector.imag))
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

    def fits(self) -> bool:
        """Whether independent noises explain the innovations."""
        # The drift's own errors can only excuse a misfit, so they are drawn only if there is one.
        shared = _correlations(_diffusion(self._drift, self._covariance))
        least = np.hypot(self._count**-0.5, LEAST_ERROR)
        return bool(np.abs(shared).max() < self._limit * least or self._score() < self._limit)

    def is_ambiguous(self) -> bool:
        """Whether some rotation would fit about as well with one turn more or less."""
        return any(
            self._score(one, turns) < max(self._limit, 2 * self._score())
            for one in rotations(self._drift)
            if one.is_round(self._covariance) and one.keeps_to(self._drift)
            for turns in (-1, 1)
        )

    def _score(self, rotation: Rotation | None = None, turns: int = 0) -> float:
        """The most shared noise between two channels, in standard errors."""

        def diffusion(drift: Array, covariance: Array) -> Array:
            if rotation is not None and (own := rotations(drift)):
                drift = drift + turns * min(own, key=lambda r: abs(r.value - rotation.value)).turn
            return _diffusion(drift, covariance)

        sizes = np.sqrt(np.abs(_diffusion(self._drift, self._covariance).diagonal()))
        spread = np.std([diffusion(*draw) for draw in self._bootstrap()], axis=0, ddof=1)
        spread = np.hypot(spread, LEAST_ERROR * np.outer(sizes, sizes))
        return float(np.abs(_off_diagonal(diffusion(self._drift, self._covariance)) / spread).max())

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
