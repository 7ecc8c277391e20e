"""Bayesian mechanics of a Gaussian steady state (Da Costa, Friston, Heins and Pavliotis 2021)."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, Literal

import numpy as np
import scipy.sparse
from attrs import frozen

from nested._util.arrays import Array, lookup, real_array
from nested._util.errors import NestedError, culprit
from nested.blankets.partitions import Partition
from nested.dependence.gaussian import standardised, whiten
from nested.dependence.models import exact
from nested.dependence.questions import linearised, require_described, variables_by_role
from nested.linear.linearisation import Linearisation
from nested.model.paths.naming import paths_of

UNSEEN = 1e-7  # a correlation this small counts as none


@frozen
class Descent:
    """What the mean flow of internal states does to their free energy, with the blanket held.

    Attributes:
        verdict: ``"everywhere"``, ``"on average"`` over the steady state, or ``"no"``.
        rate: The average change, in nats per unit of time.
        rests: Whether the mean flow stops at the minimum. If not, it climbs on one side of it.
    """

    verdict: Literal["everywhere", "on average", "no"]
    rate: float
    rests: bool


class Mechanics:
    """Vectors follow the paths in ``internal``, ``blanket`` and ``external``, on the last axis."""

    def __init__(self, near: Linearisation, groups: list[Array]) -> None:
        self._near, self._variables = near, np.concatenate(groups)
        layout, addresses = near.system.model.layout, near.system.variables
        self.internal, self.blanket, self.external = (
            tuple(paths_of(layout, addresses[own])) for own in groups
        )
        inner, particular = len(groups[0]), len(groups[0]) + len(groups[1])
        self._mu, self._b, self._eta = (
            slice(inner),
            slice(inner, particular),
            slice(particular, None),
        )
        self._particular, self._mean = slice(particular), near.point[addresses[self._variables]]
        exact.require_few(len(self._variables), exact.MOST_VARIABLES, "the covariance")
        covariance = near.joint_covariance(self._variables, np.zeros(len(self._variables)))
        # All else is in standard deviations, so that no answer depends on units.
        self._spread = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
        self._joint = standardised(covariance)
        self._white = self._whitening(self._b)
        self._seen = self._joint[:, self._b] @ self._white.T

    def _whitening(self, rows: slice) -> Array:
        block = self._joint[rows, rows]
        return np.asarray(
            whiten(block[None], len(block), 0, exact.redundancy(self._near)).weights[0]
        )

    def _scaled(self, values: Any, rows: slice, role: str) -> Array:
        array, mean = np.atleast_1d(real_array(values, f"The {role} values")), self._mean[rows]
        if array.shape[-1] != len(mean):
            raise NestedError(
                f"The {role} values have shape {array.shape}. The last axis needs {len(mean)} "
                f"entries, one for each path in .{role}."
            )
        return np.asarray((array - mean) / self._spread[rows])

    def _expected(self, blanket: Any, rows: slice) -> Array:
        scaled = self._scaled(blanket, self._b, "blanket") @ self._white.T @ self._seen[rows].T
        return np.asarray(self._mean[rows] + self._spread[rows] * scaled)

    def expected_internal(self, blanket: Any) -> Array:
        return self._expected(blanket, self._mu)

    def expected_external(self, blanket: Any) -> Array:
        return self._expected(blanket, self._eta)

    @cached_property
    def _inverse(self) -> Array:
        left, sizes, right = np.linalg.svd(self._seen[self._mu], full_matrices=False)
        kept = sizes > UNSEEN
        return np.asarray(right[kept].T / sizes[kept] @ left[:, kept].T)

    @cached_property
    def obstacle(self) -> str | None:
        """Why there is no synchronisation map, or ``None`` if there is one."""
        outer = self._seen[self._eta]
        missed = outer - outer @ self._inverse @ self._seen[self._mu]
        if np.abs(missed).max(initial=0) <= 10 * UNSEEN:
            return None
        worst = int(np.linalg.norm(missed, axis=1).argmax())
        change = self._joint[self._b, self._b] @ self._white.T @ missed[worst]
        return (
            f"There is no synchronisation map: a change of the blanket, mostly in "
            f"{self.blanket[np.abs(change).argmax()]}, moves the expected {self.external[worst]} "
            "and no expected internal state."
        )

    @cached_property
    def _map(self) -> Array:
        if self.obstacle:
            raise NestedError(self.obstacle)
        return np.asarray(self._seen[self._eta] @ self._inverse)

    @property
    def synchronisation(self) -> Array | None:
        """The map's matrix ``[external, internal]``, between departures from the means."""
        if self.obstacle:
            return None
        return np.asarray(self._spread[self._eta, None] * self._map / self._spread[self._mu])

    def synchronise(self, internal: Any) -> Array:
        """The external states that internal ones stand for."""
        scaled = self._scaled(internal, self._mu, "internal") @ self._map.T
        return np.asarray(self._mean[self._eta] + self._spread[self._eta] * scaled)

    @cached_property
    def self_entropy(self) -> float:
        """The entropy of the particular states, in nats."""
        scales = self._whitening(self._particular).diagonal()
        if not scales.all():
            return -np.inf
        spreads = self._spread[self._particular] / scales
        return float(np.log(np.sqrt(2 * math.pi * math.e) * spreads).sum())

    @cached_property
    def relative_entropy(self) -> float:
        """The information between the particular and the external states, in nats."""
        split, redundant = self._particular.stop, exact.redundancy(self._near)
        return exact.conditioned(self._joint, 0, split, redundant)[0]

    @cached_property
    def _errors(self) -> tuple[Array, Array]:
        """Whitened prediction errors, as matrices on the internal and the blanket states."""
        white = self._whitening(slice(None))
        if (at := culprit(np.flatnonzero(white.diagonal() == 0))) is not None:
            raise NestedError(
                f"{(*self.internal, *self.blanket, *self.external)[at]} is fixed by the other "
                "variables, so there is no density and no free energy. Give it noise."
            )
        return white[:, self._mu] + white[:, self._eta] @ self._map, white[:, self._b]

    def free_energy(self, internal: Any, blanket: Any) -> Any:
        """In nats. It bounds the surprisal of these particular states from above.

        The belief about external states has the mean ``synchronise(internal)``, and their
        covariance given the particular states.
        """
        inner, outer = self._errors
        errors = self._scaled(internal, self._mu, "internal") @ inner.T
        try:
            errors = errors + self._scaled(blanket, self._b, "blanket") @ outer.T
        except ValueError:
            raise NestedError("Give as many internal vectors as blanket ones, or one.") from None
        return ((errors**2).sum(axis=-1) - self._particular.stop) / 2 + self.self_entropy

    def minimum(self, blanket: Any) -> Array:
        """The internal states of least free energy. They equal ``expected_internal(blanket)``."""
        inner, outer = self._errors
        slopes = -np.linalg.lstsq(inner, outer, rcond=None)[0]
        scaled = self._scaled(blanket, self._b, "blanket") @ slopes.T
        return np.asarray(self._mean[self._mu] + self._spread[self._mu] * scaled)

    @cached_property
    def descent(self) -> Descent:
        curvature, seen = self._errors[0].T @ self._errors[0], self._seen[self._mu]
        flow, unit = self._mean_flow(), np.eye(len(self.internal))
        pull = flow[:, self._mu]
        drift = pull @ seen + flow[:, self._b] @ self._joint[self._b, self._b] @ self._white.T
        change, rate = curvature @ pull + pull.T @ curvature, 0.0
        if self._near.terms.discrete:
            change, rate = change + pull.T @ curvature @ pull, np.trace(drift.T @ curvature @ drift)
        rate = (rate + np.trace(change @ (self._joint[self._mu, self._mu] - seen @ seen.T))) / 2
        small = 10 * UNSEEN * np.abs(flow).max()
        rests = bool(np.abs(drift).max(initial=0) <= small)
        root = np.linalg.solve(np.linalg.cholesky(curvature), unit)
        if rate > -small:
            return Descent("no", float(rate), rests)
        always = rests and np.linalg.eigvalsh(root @ change @ root.T).max() <= small
        return Descent("everywhere" if always else "on average", float(rate), rests)

    def _mean_flow(self) -> Array:
        """The expected drift, or step, of internal states, as a matrix on the particular ones."""
        near, own = self._near, self._variables[self._particular]
        inner = own[self._mu]
        if near.terms.discrete:
            read, lags = np.r_[inner, inner], np.repeat([-1.0, 0.0], len(inner))
            slopes: Any = np.hstack([np.eye(len(inner)), -np.eye(len(inner))])
        else:
            states = near.system.number[near.system.states]
            if not np.isin(inner, states).all():
                raise NestedError("Only states have a flow. Keep other variables out of internal.")
            terms = near.terms.between_states
            row = lookup(inner, states[terms.target])
            pairs = np.c_[states[terms.source], terms.lag][row >= 0]
            pairs, column = np.unique(pairs, axis=0, return_inverse=True)
            read, lags = pairs[:, 0].astype(int), pairs[:, 1]
            entries = terms.slope[row >= 0], (row[row >= 0], column.ravel())
            slopes = scipy.sparse.csr_array(entries, (len(inner), len(read)))
        exact.require_few(len(read), exact.MOST_VARIABLES, "the covariance")
        cross = near.joint_covariance(np.r_[read, own], np.r_[lags, np.zeros(len(own))])
        cross = slopes @ cross[: len(read), len(read) :] / self._spread[self._particular]
        white = self._whitening(self._particular)
        return np.asarray(cross / self._spread[self._mu, None] @ white.T @ white)

    def __repr__(self) -> str:
        lines = [
            f"self-entropy {self.self_entropy:.4g} nats, relative entropy "
            f"{self.relative_entropy:.4g} nats, {'exact' if self._near.exact else 'linearised'}"
        ]
        try:
            descends = {"no": "does not descend the free energy"}.get(
                verdict := self.descent.verdict, f"descends the free energy {verdict}"
            )
            lines.append(f"A synchronisation map exists, and the mean flow {descends}.")
        except NestedError as error:
            lines.append(str(error))
        return "\n".join(lines)


def mechanics(model: Any, partition: Partition | None = None) -> Mechanics:
    """What a particle's internal states say of its world, in the model's Gaussian steady state.

    A model that declares its own external states needs no partition. A model that its linearisation
    does not describe is refused; pass ``linearise(model)`` for the local answer.

    >>> import nested
    >>> noise = dict.fromkeys("esm", 1)
    >>> chain = nested.unit("de/dt = -e; ds/dt = e - s; dm/dt = s - m", noise=noise)
    >>> mechanics(chain, nested.Partition("m", sensory="s", external="e")).expected_internal([12])
    array([7.])
    """
    near = linearised(model)
    if near is None:
        raise NestedError(f"Expected a model or its linearisation, got {type(model).__name__}.")
    groups = variables_by_role(near, partition)[1]
    found = Mechanics(near, groups)
    require_described(model, near, groups, means=True)
    return found
