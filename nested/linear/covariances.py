"""The stationary covariance of a stable linear system's variables, each at a lag of its own."""

import numpy as np
import scipy.linalg
from attrs import evolve

from nested._util.arrays import Array
from nested._util.memory import require_memory
from nested.linear.eigen.realisations import realise
from nested.linear.quadrature import Integrator
from nested.linear.responses import NoiseResponse
from nested.linear.terms import Terms

LYAPUNOV_SIZE = 2500
WORST_RANGE = 1e9  # of variances; the Lyapunov solver's errors are a share of the largest
TAIL_SLACK = 1000  # each further digit of an oscillating tail takes two or three times the points
RESCALINGS = 3
ACCURACY = 1e-10  # of an integrated covariance, relative to the two standard deviations


def covariance(terms: Terms, variables: Array, lags: Array) -> Array:
    """``[i, j]`` is the covariance of variable i at ``t - lags[i]`` with j at ``t - lags[j]``."""
    count = len(variables)
    require_memory(100.0 * count**2, f"The covariance of {count:,} variables", "Name fewer.")
    kept = terms.reached(variables, upstream=True)
    kept &= terms.reached(np.flatnonzero(terms.noise), upstream=False)
    moving, result = np.flatnonzero(kept[variables]), np.zeros((count, count))
    if len(moving):
        inner = terms.among(kept), (np.cumsum(kept) - 1)[variables[moving]], lags[moving]
        solved = None if inner[0].delayed else _by_lyapunov(*inner)
        result[np.ix_(moving, moving)] = _by_integral(*inner) if solved is None else solved
    return np.asarray((result + result.T) / 2)


def _by_lyapunov(terms: Terms, variables: Array, lags: Array) -> Array | None:
    """``None`` if the system is too large for it, or its variances too unequal."""
    noisy = np.flatnonzero(terms.noise)
    system = realise(_with_noise_variables(terms, noisy) if terms.discrete else terms)
    if system.dynamic.sum() > LYAPUNOV_SIZE:
        return None
    if terms.discrete:  # the noise variables come last
        power = np.r_[np.zeros(system.dynamic.sum() - len(noisy)), np.ones(len(noisy))]
    else:
        power = terms.noise[terms.is_state] ** 2
    dense = system.transition.toarray(), system.readout[variables].toarray()
    if (solved := _balanced_lyapunov(*dense, power, terms.discrete)) is None:
        return None
    (transition, readout, present), moments = solved, np.unique(lags)
    result = np.zeros((len(variables),) * 2)
    # Propagate each column from its own lag to each later time.
    carried = np.zeros((len(present), len(variables)))
    gaps = np.diff(moments, append=moments[-1])
    steps = {gap: _propagator(transition, gap, terms.discrete) for gap in set(gaps.tolist()) - {0}}
    for moment, gap in zip(moments[::-1], gaps[::-1].tolist(), strict=True):
        carried = steps[gap] @ carried if gap else carried
        now, started = lags == moment, lags >= moment
        carried[:, now] = present @ readout[now].T
        result[np.ix_(now, started)] = block = readout[now] @ carried[:, started]
        result[np.ix_(started, now)] = block.T
    return result


def _balanced_lyapunov(
    transition: Array, readout: Array, power: Array, discrete: bool
) -> tuple[Array, Array, Array] | None:
    """The two matrices and the covariance, scaled so that rounding swamps no wanted variance."""
    units = scipy.linalg.matrix_balance(transition, permute=False, separate=True)[1][0]
    for _ in range(RESCALINGS):
        drift, read, noise = transition * units / units[:, None], readout * units, power / units**2
        if discrete:
            present = scipy.linalg.solve_discrete_lyapunov(drift, np.diag(noise))
        else:
            present = scipy.linalg.solve_continuous_lyapunov(drift, np.diag(-noise))
        floor, variances = np.abs(present).max() / WORST_RANGE, present.diagonal()
        # The equation's residual is a share of its largest terms, and must not rival the noise.
        if floor * np.abs(drift).max() < noise.max() and (read**2 @ (variances < floor) == 0).all():
            return drift, read, present
        units = units * np.sqrt(np.maximum(np.abs(variances), 1e-6 * floor))
    return None


def _propagator(transition: Array, time: float, discrete: bool) -> Array:
    if discrete:
        return np.asarray(np.linalg.matrix_power(transition, round(time)))
    return np.asarray(scipy.linalg.expm(transition * time))


def _with_noise_variables(terms: Terms, noisy: Array) -> Terms:
    """Each noisy state reads the last value of a further variable, which stands for its noise."""
    none = np.zeros(len(noisy))
    return evolve(
        terms,
        is_state=np.r_[terms.is_state, none > 0],
        noise=np.r_[terms.noise, none],
        target=np.r_[terms.target, noisy],
        source=np.r_[terms.source, terms.size + np.arange(len(noisy))],
        lag=np.r_[terms.lag, none + 1],
        slope=np.r_[terms.slope, terms.noise[noisy]],
    )


def _by_integral(terms: Terms, variables: Array, lags: Array) -> Array:
    distinct, at = np.unique(variables, return_inverse=True)
    response = NoiseResponse(terms, distinct)

    def sums(omega: Array, weights: Array) -> Array:
        total = np.zeros((len(weights), len(at), len(at)))
        for batch, values in response.batches(omega):
            turned = values[:, at] * np.exp(-1j * np.outer(omega[batch], lags))[..., None]
            parts = np.concatenate([turned.real, turned.imag], axis=2)
            flat = parts.swapaxes(0, 1).reshape(len(at), -1)
            for out, row in zip(total, weights[:, batch], strict=True):
                out += (flat * np.repeat(row, parts.shape[2])) @ flat.T
        return total / np.pi

    def tolerance(so_far: Array) -> Array:
        spread = np.sqrt(np.abs(np.diagonal(so_far)))
        spread += 1e-12 * spread.max()  # what cancels leaves rounding errors only
        return np.asarray(ACCURACY * np.outer(spread, spread))

    integrator = Integrator(sums, tolerance, float(np.ptp(lags) + terms.lag.max(initial=0)))
    if terms.discrete:
        return integrator.up_to(np.pi)
    return integrator.to_infinity(terms.fastest_rate, TAIL_SLACK)
