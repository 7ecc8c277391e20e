"""``linearise`` and ``jacobian``, and what can be asked of a model near a fixed point."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
from attrs import frozen

from nested._util.arrays import (
    Array,
    joined,
    read_only,
    real_array,
    real_number,
    refuse_entries,
    whole_number,
)
from nested._util.errors import NestedError, culprit
from nested._util.memory import require_memory
from nested.linear.covariances import covariance
from nested.linear.eigen.arnoldi import growth
from nested.linear.eigen.eigenvalues import all_eigenvalues, leading_eigenvalues
from nested.linear.eigen.realisations import Realisation
from nested.linear.fixed_points import fixed_point, smooth_terms
from nested.linear.responses import NoiseResponse, Response
from nested.linear.system import System
from nested.linear.terms import Terms
from nested.model.particle import Particle, require_particle
from nested.model.paths.grammar import Paths, ordered, path_list
from nested.model.paths.kinds import variables
from nested.model.paths.lags import split_lag
from nested.model.paths.naming import paths_of

MARGINAL = 1e-11  # a decay this slow, relative to the fastest rate, may be a rounding error


@frozen(eq=False, repr=False)
class Linearisation:
    """A model near a fixed point. Frequencies are in cycles per unit of the model's time."""

    system: System
    point: Array
    terms: Terms

    @cached_property
    def model(self) -> Particle:
        """The model started at the fixed point. It stays there under the same ``inputs``."""
        values, states = self.system.model.values.copy(), self.system.states
        values[states] = self.point[states]
        return Particle(self.system.model.layout, values)

    @property
    def states(self) -> tuple[str, ...]:
        return self.system.model.states

    @property
    def fixed_point(self) -> Array:
        """The value of each of ``states``."""
        return np.asarray(self.point[self.system.states])

    @property
    def exact(self) -> bool:
        """Whether the model is linear with additive noise, so that nothing is approximated."""
        return self.system.linear

    def __getitem__(self, path: str) -> Any:
        """Any variable's value at the fixed point."""
        match = variables(self.system.model.layout, path)
        return self.point[match.names] if match.plural else float(self.point[match.names[0]])

    def paths(self, paths: Paths) -> list[str]:
        """The path of each entry along an axis that these paths select."""
        return paths_of(self.system.model.layout, self.system.variables[self._numbers(paths)[0]])

    @cached_property
    def jacobian(self) -> Any:
        """Sparse ``[target, source]``. In discrete time, it takes the states one step on."""
        return _jacobian(self.terms)

    @cached_property
    def jacobians(self) -> dict[float, Any]:
        """For each delay or lag, the sparse matrix of what the equations read that far back."""
        terms = self.terms.between_states
        order = np.argsort(terms.lag, kind="stable")
        lags, starts = np.unique(terms.lag[order], return_index=True)
        return {
            lag: scipy.sparse.coo_array(
                (terms.slope[at], (terms.target[at], terms.source[at])), (terms.size,) * 2
            )
            for lag, at in zip(lags.tolist(), np.split(order, starts[1:]), strict=False)
        }

    @cached_property
    def eigenvalues(self) -> Array:
        """All of them, the slowest to decay first."""
        return read_only(all_eigenvalues(self.terms))

    def leading_eigenvalues(self, count: int = 6) -> Array:
        """The slowest to decay. This suits large models, and those with delays."""
        return leading_eigenvalues(self.terms, whole_number(count, "count"))[:count]

    @cached_property
    def _unstable(self) -> Array:
        if self.terms.loops.damped:
            return np.zeros(0)
        slowest = leading_eigenvalues(self.terms, 1, floor=0)
        return np.asarray(
            slowest[growth(slowest, self.terms.discrete) > -MARGINAL * self.terms.fastest_rate]
        )

    @property
    def stable(self) -> bool:
        """Whether every small disturbance dies away, with the delays as they are."""
        return not len(self._unstable)

    def require_stable(self, what: str) -> None:
        if (value := culprit(self._unstable)) is not None:
            raise NestedError(
                f"The fixed point is not stable: the mode with the eigenvalue {value:.4g} does "
                f"not decay. So there is no {what}. Change the parameters, start near another "
                "fixed point, or measure a run instead."
            )

    def mean(self, path: str) -> Any:
        """The stationary mean."""
        self.require_stable("stationary mean")
        return self[path]

    def transfer(self, source: Paths, target: Paths, frequencies: Any) -> Array:
        """The complex gain ``[frequency, target, source]``, from a signal added to the source.

        For a state, the signal is added to the right side of its equation. A single variable
        takes no axis.
        """
        (sources, by_source), (targets, by_target) = self._numbers(source), self._numbers(target)
        self.require_stable("steady response")
        response = Response(self.terms, targets, sources)
        return _tabulated(response, frequencies, by_target + by_source, lambda gains: gains)

    def spectrum(self, paths: Paths, frequencies: Any) -> Array:
        """The one-sided power density ``[frequency, variable]`` under the model's noise."""
        response, shape = self._noise_response(paths)
        return _tabulated(response, frequencies, shape, lambda h: 2 * (np.abs(h) ** 2).sum(2))

    def cross_spectrum(self, paths: Paths, frequencies: Any) -> Array:
        """One-sided, ``[frequency, i, j]``. Its phase is positive where i leads j."""
        response, shape = self._noise_response(paths)
        return _tabulated(
            response, frequencies, shape * 2, lambda h: 2 * h @ h.conj().swapaxes(1, 2)
        )

    def covariance(self, first: Paths = "", second: Paths | None = None, lag: float = 0.0) -> Any:
        """The stationary covariance of ``first`` now with ``second`` at ``t - lag``.

        By default ``first`` is every state, and ``second`` is ``first``. A path may carry a lag
        of its own, as in ``"mu[t-1]"``. A single variable takes no axis.
        """
        joint, count, shape = self._joint(first, second, lag)
        return joint[:count, -int(np.prod(shape[1])) :].reshape(shape[0] + shape[1])[()]

    def correlation(self, first: Paths = "", second: Paths | None = None, lag: float = 0.0) -> Any:
        """As ``covariance``, over both standard deviations. NaN for what no noise reaches."""
        joint, count, shape = self._joint(first, second, lag)
        with np.errstate(invalid="ignore", divide="ignore"):
            joint /= np.sqrt(np.outer(joint.diagonal(), joint.diagonal()))
        return joint[:count, -int(np.prod(shape[1])) :].reshape(shape[0] + shape[1])[()]

    def _joint(
        self, first: Paths, second: Paths | None, lag: float
    ) -> tuple[Array, int, tuple[tuple[int, ...], tuple[int, ...]]]:
        lag = real_number(lag, "lag")
        if not abs(lag) < 1e15 or (self.terms.discrete and not lag.is_integer()):
            raise NestedError(f"lag must be finite, and whole in discrete time, got {lag!r}.")
        numbers, lags, rows = self.lagged(first)
        others, other_lags, columns = self.lagged(first if second is None else second)
        count = len(numbers)
        if second is not None or lag:
            numbers, lags = np.r_[numbers, others], np.r_[lags, other_lags + lag]
        return self.joint_covariance(numbers, lags), count, (rows, columns)

    def joint_covariance(self, numbers: Array, lags: Array) -> Array:
        self.require_noise("stationary covariance")
        return covariance(self.terms, numbers, lags)

    def require_noise(self, what: str) -> None:
        self.require_stable(what)
        if not self.terms.noise.any():
            raise NestedError(
                f"The model has no noise at its fixed point, so its {what} is zero. "
                "Build it with noise=..., or ask for a transfer function."
            )

    def _noise_response(self, paths: Paths) -> tuple[NoiseResponse, tuple[int, ...]]:
        numbers, shape = self._numbers(paths)
        self.require_noise("stationary spectrum")
        return NoiseResponse(self.terms, numbers), shape

    def _numbers(self, paths: Paths) -> tuple[Array, tuple[int, ...]]:
        """The variables that paths match, and the axis that they take, if any."""
        listed = path_list(ordered(paths, "The list of paths"), "A path")
        matches = [variables(self.system.model.layout, path) for path in listed]
        numbers = self.system.number[joined(match.names for match in matches)]
        if not len(numbers):
            raise NestedError(f"{paths!r:.60} names no variable. Name at least one.")
        return numbers, (len(numbers),) * (not isinstance(paths, str) or matches[0].plural)

    def lagged(self, paths: Paths) -> tuple[Array, Array, tuple[int, ...]]:
        """As ``_numbers``, with the lag of each variable."""
        listed = path_list(ordered(paths, "The list of paths"), "A path")
        split = [split_lag(path, self.terms.discrete) for path in listed]
        numbers, shape = self._numbers(
            split[0][0] if isinstance(paths, str) else [s[0] for s in split]
        )
        counts = [len(variables(self.system.model.layout, name).names) for name, _ in split]
        return numbers, np.repeat([lag for _, lag in split], counts), shape

    def __repr__(self) -> str:
        kind = "exact" if self.exact else "about a fixed point"
        delays = ", with delays" if self.terms.delayed else ""
        return f"<Linearisation of {len(self.system.states):,} states: {kind}{delays}>"


def _tabulated(response: Response, frequencies: Any, shape: tuple[int, ...], rule: Any) -> Array:
    cycles = real_array(frequencies, "frequencies")
    refuse_entries(np.abs(cycles) > 1e15, "frequencies is too large", "Give a finite one there.")
    if not cycles.size:
        raise NestedError("frequencies is empty. Give at least one.")
    size = 32.0 * cycles.size * np.prod(shape, dtype=float)
    require_memory(size, "The result", "Name fewer variables or frequencies.")
    pieces = [rule(values) for _, values in response.batches(2 * np.pi * cycles.ravel())]
    return np.concatenate(pieces).reshape(cycles.shape + shape)[()]


def _jacobian(whole: Terms) -> Any:
    terms = whole.between_states
    if terms.lag.max(initial=0) > terms.discrete:
        advice = "" if terms.discrete else ", or drop the delays with delays=False"
        raise NestedError(
            f"The model reads its past up to {terms.lag.max():.6g} back, so no single matrix is "
            f"its Jacobian. Use linearise(model).jacobians, which has one for each delay{advice}."
        )
    if not terms.discrete:
        return terms.matrix(terms.slope).tocsr()
    ends, size = (terms.target, terms.source + terms.size * (terms.lag > 0)), 2 * terms.size
    both = scipy.sparse.csr_array((terms.slope, ends), (size, size))
    return Realisation(both, np.arange(size) >= terms.size, np.arange(terms.size)).readout[
        : terms.size
    ]


def system_of(
    model: Particle, inputs: Mapping[str, Any] | None, time: float | None, delays: bool
) -> System:
    time = None if time is None else real_number(time, "time")
    return System(require_particle(model, "The model"), inputs, time, bool(delays))


def linearise(
    model: Particle,
    *,
    inputs: Mapping[str, Any] | None = None,
    time: float | None = None,
    delays: bool = True,
) -> Linearisation:
    """Find a fixed point from the model's initial values, and linearise about it.

    Args:
        model: Any particle.
        inputs: Steady stimuli: for each path, a number or one for each match.
        time: The value at which to hold ``t``, if the equations read it.
        delays: False takes every link's delay as zero.

    >>> import nested
    >>> leaky = nested.unit("dx/dt = 3 - 2*x", noise={"x": 1})
    >>> near = linearise(leaky)
    >>> round(near["x"], 9), near.eigenvalues, float(near.covariance("x"))
    (1.5, array([-2.+0.j]), 0.25)
    """
    system = system_of(model, inputs, time, delays)
    point = fixed_point(system, model.values)
    return Linearisation(system, read_only(point), smooth_terms(system, point))


def jacobian(
    model: Particle,
    *,
    inputs: Mapping[str, Any] | None = None,
    time: float | None = None,
    delays: bool = True,
) -> Any:
    """The sparse Jacobian at the initial values, fixed or not. Options are as for ``linearise``.

    >>> import nested
    >>> jacobian(nested.unit("dx/dt = y; dy/dt = -sin(x)")).toarray().tolist()
    [[0.0, 1.0], [-1.0, 0.0]]
    """
    system = system_of(model, inputs, time, delays)
    return _jacobian(smooth_terms(system, system.settled(model.values)))
