"""Independence in the stationary density of a linearised model."""

import math

import numpy as np

from nested._util.arrays import Array
from nested._util.errors import NestedError
from nested.dependence.gaussian import REDUNDANT, information_of, standardised, whiten
from nested.dependence.results import Independence
from nested.linear.linearisation import Linearisation
from nested.linear.quadrature import Integrator
from nested.linear.responses import NoiseResponse

MOST_VARIABLES = 3000
MOST_IN_HISTORY = 400
INTEGRATED = 1e-8  # as REDUNDANT, for covariances that come from an integral
NEGLIGIBLE = 1e-10  # a response this small beside its variable's whole is a rounding error

Group = tuple[Array, Array]  # variables, and their lags


def _result(
    near: Linearisation, information: float, correlation: float | None = None, unit: str = "nats"
) -> Independence:
    method = "exact" if near.exact else "linearised"
    return Independence(information, method, (information,) * 2, correlation, unit=unit)


def require_few(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise NestedError(
            f"This needs {what} of {count:,} variables, and the limit is {limit:,}. "
            "Use a smaller model, or ask about fewer variables with independence."
        )


def instant(near: Linearisation, first: Group, second: Group, given: Group) -> Independence:
    variables, lags = (np.concatenate(parts) for parts in zip(given, first, second, strict=True))
    require_few(len(variables), MOST_VARIABLES, "the covariance")
    joint = standardised(near.joint_covariance(variables, lags))
    return _result(near, *conditioned(joint, len(given[0]), len(first[0]), redundancy(near)))


def redundancy(near: Linearisation) -> float:
    return INTEGRATED if near.terms.delayed else REDUNDANT


def conditioned(
    joint: Array, given: int, first: int, redundant: float
) -> tuple[float, float | None]:
    """The information and, for two single variables, the partial correlation."""
    [weights] = whiten(joint[None], given, first, redundant).weights
    cross = weights[given : given + first] @ joint @ weights[given + first :].T
    information = float(information_of(np.linalg.svd(cross, compute_uv=False), redundant))
    return information, float(cross[0, 0]) if cross.size == 1 else None


def history(
    near: Linearisation, first: Array, second: Array, given: Array, holds: bool
) -> Independence:
    """The rate is an integral of the partial coherence. Where the flow rules hold, that is zero."""
    near.require_noise("information rate")
    unit = "nats per unit of time"
    return _result(near, 0.0 if holds else information_rate(near, first, second, given), unit=unit)


def information_rate(near: Linearisation, first: Array, second: Array, given: Array) -> float:
    variables = np.r_[given, first, second]
    require_few(len(variables), MOST_IN_HISTORY, "the cross-spectrum")
    response, cuts = NoiseResponse(near.terms, variables), [len(given), len(given) + len(first)]

    def density(omega: Array) -> Array:
        pieces = [_coherent(*np.split(h, cuts, axis=1)) for _, h in response.batches(omega)]
        return np.asarray(np.concatenate(pieces) / np.pi)

    def sums(omega: Array, weights: Array) -> Array:
        return np.asarray(weights @ np.minimum(density(omega), -np.log(REDUNDANT)))

    rate = near.terms.fastest_rate
    if np.isinf(density(rate * np.array([0.137, 0.71]))).all():
        return math.inf
    integrator = Integrator(sums, lambda total: 1e-7 * np.abs(total) + 1e-15 * rate)
    if near.terms.discrete:
        return float(integrator.up_to(np.pi))
    near_tail, far_tail = (density(k * rate * np.linspace(1, 2, 32)).mean() for k in (30, 300))
    if far_tail > max(near_tail / 10, 1e-12):  # a finite rate falls at least as 1/omega**2
        return math.inf
    return float(integrator.to_infinity(rate))


def _coherent(given: Array, first: Array, second: Array) -> Array:
    """The information at each frequency, from responses ``[frequency, variable, noise]``."""
    known = _basis(_unit_rows(given))

    def new(rows: Array) -> Array:
        rows = _unit_rows(rows)
        return _basis(rows - rows @ _adjoint(known) @ known)

    return information_of(np.linalg.svd(new(first) @ _adjoint(new(second)), compute_uv=False))


def _adjoint(rows: Array) -> Array:
    return rows.conj().swapaxes(1, 2)


def _unit_rows(rows: Array) -> Array:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=2, keepdims=True), 1e-150))


def _basis(rows: Array) -> Array:
    """Orthonormal rows with the same span, and zeros for the rest."""
    if not rows.size:
        return rows
    _, sizes, directions = np.linalg.svd(rows, full_matrices=False)
    return np.asarray(directions * (sizes > NEGLIGIBLE)[..., None])
