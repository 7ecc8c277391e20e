"""Variational Laplace (Friston et al. 2007): a Gaussian posterior, and its free energy.

``h`` holds the log precision of each channel's noise, as in SPM.
"""

from collections.abc import Callable

import numpy as np
from attrs import frozen

from nested._util.arrays import Array

SETTLED = 1e-7  # nats still to gain, at which the search ends
STUCK = 1e-2  # and at which it may end, if no step gains anything
MOST_DAMPING = 1e12


@frozen(eq=False)
class Evaluation:
    """The terms of the likelihood at a point. The first axis is for the channels of time series.

    ``squares`` sums each one's squared residuals, ``gradients`` those times its slopes, and
    ``curvatures`` the products of its slopes. The last entry is for the data whose likelihood is
    whole already, as minus twice its logarithm, with its gradient and information.

    For each recording, ``predictions`` has the prediction and ``slopes`` its slope in each unknown.
    """

    squares: Array
    gradients: Array
    curvatures: Array
    predictions: list[Array]
    slopes: list[Array]


@frozen(eq=False)
class Noise:
    """For each channel: its number of samples, and the prior of its log precision."""

    counts: Array
    mean: Array
    variance: Array


@frozen(eq=False)
class Posterior:
    point: Array
    precision: Array
    log_precisions: Array
    free_energy: float
    iterations: int
    to_gain: float

    @property
    def converged(self) -> bool:
        return self.to_gain <= STUCK


def _weights(h: Array) -> Array:
    return np.append(np.exp(h), 1.0)


def _energy(point: Array, found: Evaluation, h: Array) -> float:
    return -float(_weights(h) @ found.squares + point @ point) / 2


def _precision(found: Evaluation, h: Array) -> Array:
    prior = np.eye(found.gradients.shape[1])
    return np.asarray(np.tensordot(_weights(h), found.curvatures, 1) + prior)


def _fit_noise(found: Evaluation, noise: Noise, h: Array) -> tuple[Array, Array]:
    """The log precisions that suit the residuals, and the factor on their prior variances."""
    for _ in range(100):
        covariance = np.linalg.inv(_precision(found, h))
        spreads = found.squares[:-1] + np.einsum("cij,ij->c", found.curvatures[:-1], covariance)
        halves = np.exp(h) * spreads / 2
        shrinking = 1 / (1 + noise.variance * halves)
        step = shrinking * (noise.variance * (noise.counts / 2 - halves) - (h - noise.mean))
        h = h + np.clip(step, -2, 2)
        if np.abs(step).max(initial=0) < 1e-7:
            break
    return h, shrinking


def posterior(
    evaluate: Callable[[Array], Evaluation | None],
    point: Array,
    found: Evaluation,
    noise: Noise,
    iterations: int,
    settled: float = SETTLED,
) -> tuple[Posterior, Evaluation]:
    """Levenberg-Marquardt from a point. ``evaluate`` gives ``None`` where a model fails."""
    h, damping, used = noise.mean, 0.0, 0
    while True:
        h, shrinking = _fit_noise(found, noise, h)
        precision = _precision(found, h)
        gradient = _weights(h) @ found.gradients - point
        to_gain = float(gradient @ np.linalg.solve(precision, gradient)) / 2
        if to_gain < settled or used >= iterations or damping > MOST_DAMPING:
            break
        step = np.linalg.solve(precision + damping * np.eye(len(point)), gradient)
        step /= max(1.0, np.abs(step).max() / 2)  # two prior standard deviations at most
        used, tried = used + 1, evaluate(point + step)
        if tried and _energy(point + step, tried, h) > _energy(point, found, h):
            point, found, damping = point + step, tried, damping / 8
        else:
            damping = max(4 * damping, float(step @ gradient / (step @ step)))
    squares = (h - noise.mean) ** 2
    penalty = np.divide(squares, noise.variance, out=np.zeros_like(h), where=noise.variance > 0)
    of_noise = noise.counts @ (h - np.log(2 * np.pi)) + (np.log(shrinking) - penalty).sum()
    free_energy = _energy(point, found, h) + (of_noise - np.linalg.slogdet(precision)[1]) / 2
    return Posterior(point, precision, h, float(free_energy), used, to_gain), found


def reduced(full: Posterior, centre: Array, spread: Array) -> tuple[float, Array, Array]:
    """Bayesian model reduction: the change in free energy, and the posterior, under a new prior.

    The posterior is in the new prior's units, so a spread of 0 needs no special case.
    """
    unit = np.eye(len(centre))
    likelihood, pull = full.precision - unit, full.precision @ full.point

    def evidence(centre: Array, spread: Array) -> tuple[float, Array, Array]:
        precision = unit + likelihood * np.outer(spread, spread)
        left = spread * (pull - likelihood @ centre)
        point = np.linalg.solve(precision, left)
        at_centre = pull @ centre - centre @ likelihood @ centre / 2
        return at_centre + (left @ point - np.linalg.slogdet(precision)[1]) / 2, point, precision

    after, point, precision = evidence(centre, spread)
    return float(after - evidence(0 * centre, np.ones(len(centre)))[0]), point, precision
