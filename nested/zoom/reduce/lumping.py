"""Merge the like copies of each repeat. Identical ones with identical inputs merge exactly."""

import math
import warnings
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.cluster.vq import kmeans2

from nested._util.arrays import Array, joined
from nested._util.hashing import mix
from nested.linear.system import is_linear, is_timed
from nested.model.edit.noises import is_noisy, noise_addresses, silenced
from nested.model.flatten import census, link_edges
from nested.model.layout import Copies, Layout, per_layout
from nested.model.paths.kinds import OBSERVER, STATE, kinds, state_addresses
from nested.zoom.reduce.outcomes import Attempt, Unsuitable, count_states
from nested.zoom.reduce.problems import ReductionProblem
from nested.zoom.reduce.trials import Conditions, Trial, slowest_time
from nested.zoom.restructuring import REMOVED, Restructuring

LEAST_GAIN = 0.75  # lumps that keep more of the states than this are not importance a trial


@per_layout
def _repeats(layout: Layout) -> bool:
    return (isinstance(layout, Copies) and layout.count > 1) or any(map(_repeats, layout.positions))


class LumpingReductor:
    """Lumps the copies of each innermost repeat.

    Each of ``blocks`` has a row for each copy of one such repeat, with its addresses.
    """

    def __init__(self, problem: ReductionProblem, conditions: Conditions) -> None:
        self.problem, self.conditions, layout = problem, conditions, problem.part.layout
        self.blocks: list[Array] = []
        for part, bases in census(layout).items():
            for child, at in part.positions.items() if isinstance(part, Copies) else ():
                if (
                    len(at) > 1
                    and len(state_addresses(child))
                    and not _repeats(child)
                    and not (kinds(child) & OBSERVER).any()
                ):
                    rows = part.offsets[at, None] + np.arange(child.size)
                    self.blocks += [base + rows for base in bases.tolist()]
        if not self.blocks:
            raise Unsuitable("it has no repeat of like units")
        self._edges = link_edges(layout)
        self._must_stay = np.zeros(layout.size, bool)
        self._must_stay[np.r_[problem.kept, problem.ports.inputs, problem.ports.outputs]] = True

    def _merge_class(self, rows: Array) -> Array:
        """Equal for copies that may merge: those with the same roles, and no port."""
        unique = np.where(self._must_stay[rows].any(axis=1), rows[:, 0] + 1, 0).astype(np.uint64)
        infinite = _bits(
            np.where(np.isinf(self.problem.part.values[rows]), self.problem.part.values[rows], 0)
        )
        return np.asarray(mix(unique + _row_hash(self.problem.alike[rows] + infinite)))

    @cached_property
    def exact(self) -> list[Array]:
        """For each block, the coarsest classes of copies that stay identical for ever.

        That is the coarsest equitable partition, found by colour refinement.
        """
        values, edges = self.problem.part.values, self._edges
        colours, count = mix(np.arange(len(values), dtype=np.uint64)), 0
        own = [
            mix(self._merge_class(rows) + _row_hash(_bits(values[rows]))) for rows in self.blocks
        ]
        gains = _bits(values[edges.gain]) + mix(_bits(edges.delay))
        names = np.where(self._in_block[edges.gain], 0, edges.gain).astype(np.uint64)
        while True:
            for rows, colour in zip(self.blocks, own, strict=True):
                colours[rows] = mix(colour[:, None] + mix(rows[0].astype(np.uint64)))
            before, count = count, sum(len(np.unique(colour)) for colour in own)
            if count == before:
                return [np.unique(colour, return_inverse=True)[1] for colour in own]
            # A random number for each kind of source, so that equal sums mean equal inputs.
            shares = 1 + (mix(colours[edges.source] + gains + mix(names)) >> np.uint64(11)) / 2**53
            sums = np.bincount(edges.target, shares * edges.weight, len(values))
            own = [
                mix(c + _row_hash(_ranks(sums[rows])))
                for rows, c in zip(self.blocks, own, strict=True)
            ]

    @cached_property
    def _in_block(self) -> Array:
        addresses = joined(rows.ravel() for rows in self.blocks)
        return np.bincount(addresses, minlength=len(self._must_stay)) > 0

    def clusters(self, count: int) -> list[Array]:
        """About this many in each block, by k-means on parameters, initial values and input."""
        values, edges, found = self.problem.part.values, self._edges, []
        fed = np.bincount(edges.target, edges.weight * values[edges.gain], len(values))
        for rows, exact in zip(self.blocks, self.exact, strict=True):
            if exact.max() < count:
                found.append(exact)
                continue
            features = np.nan_to_num(np.c_[values[rows], fed[rows]], posinf=0, neginf=0)
            features = features / np.maximum(np.abs(features).mean(axis=0), 1e-300)
            with warnings.catch_warnings(action="ignore"):  # of clusters that end up empty
                labels = kmeans2(features, count, 20, minit="++", seed=0)[1].astype(np.uint64)
            found.append(np.unique(mix(self._merge_class(rows) + labels), return_inverse=True)[1])
        return found

    def restructuring(self, classes: list[Array]) -> Restructuring:
        """A lump has its first member's path, their mean values, and the noise of their mean."""
        plan, values = Restructuring.of(self.problem.part), self.problem.part.values
        noises, written = noise_addresses(self.problem.part.layout)
        if written:
            raise Unsuitable("a lump's noise cannot be scaled where it is an expression")
        for rows, labels in zip(self.blocks, classes, strict=True):
            _, first, labels, sizes = np.unique(
                labels, return_index=True, return_inverse=True, return_counts=True
            )
            plan.marks[rows] = REMOVED
            plan.marks[rows[first]], plan.merged_into[rows] = 0, rows[first][labels]
            is_noise, totals = np.isin(rows[0], noises), np.zeros((len(sizes), rows.shape[1]))
            np.add.at(totals, labels, np.where(is_noise, values[rows] ** 2, values[rows]))
            totals[:, is_noise] = np.sqrt(totals[:, is_noise])
            same = np.ones(totals.shape, bool)
            np.logical_and.at(same, labels, values[rows] == values[rows[first]][labels])
            plan.values[rows[first]] = np.where(
                same & ~is_noise, values[rows[first]], totals / sizes[:, None]
            )
        return plan

    def states(self, classes: list[Array]) -> int:
        flags = kinds(self.problem.part.layout)
        lost = (
            (len(own) - 1 - own.max()) * np.count_nonzero(flags[rows[0]] & STATE)
            for rows, own in zip(self.blocks, classes, strict=True)
        )
        return self.problem.states - int(sum(lost))

    @cached_property
    def _long_trial(self) -> Trial:
        return Trial(self.problem, self.conditions, slowest_time(self.problem, self.conditions))

    def attempt(self, classes: list[Array]) -> Attempt:
        plan, full = self.restructuring(classes), self.problem.part
        exact = all(a.max() == b.max() for a, b in zip(classes, self.exact, strict=True))
        small = plan.applied()[0]
        trial = Trial(self.problem, self.conditions) if exact else self._long_trial
        errors = trial.errors_by_amplitude(
            silenced(full), silenced(small), self.conditions.tolerance
        )
        amplitude, error = next(errors)
        amplitude = math.inf if exact else max([amplitude, *(larger for larger, _ in errors)])
        if is_noisy(full) and error <= self.conditions.tolerance and not is_linear(full.layout):
            stationary_error, amplitude = trial.under_noise(full, small, amplitude)
            error = max(error, stationary_error)
        duration = math.inf if exact else trial.steps * self.conditions.dt
        return Attempt(plan, count_states(small), error, amplitude, duration)

    def attempts(self, most: int | None) -> Iterator[Attempt]:
        """Ever finer ones or, given the most states, the finest that fits."""
        if is_timed(self.problem.part.layout) and self.conditions.steps is None:
            # Copies that differ might show it only after any run that is tried.
            if self.states(self.exact) > (most or self.problem.states * LEAST_GAIN):
                raise Unsuitable("its equations read t. Give the duration= for which it must hold")
            yield self.attempt(self.exact)
            return
        finest, counts, count = max(int(own.max()) + 1 for own in self.exact), [], 1
        while count < finest:
            counts.append(count)
            count = count + 1 if most and count < 32 else max(count + 1, count * 3 // 2)
        fitting = None
        for count in (*counts, finest):
            classes = self.clusters(count)
            if self.states(classes) > (most or self.problem.states * LEAST_GAIN):
                break
            fitting = classes
            if not most:
                yield self.attempt(classes)
        if fitting is None:
            raise Unsuitable(
                f"its like units cannot merge into fewer than {self.states(classes):,} states"
            )
        if most:
            yield self.attempt(fitting)


def _bits(values: Array) -> Array:
    return np.asarray(values + 0.0, np.float64).view(np.uint64)


def _row_hash(rows: Array) -> Array:
    return np.asarray(mix(mix(rows) + np.arange(rows.shape[1], dtype=np.uint64)).sum(axis=1))


def _ranks(columns: Array) -> Array:
    """Equal for the entries of a column that differ by rounding alone."""
    order = np.argsort(columns, axis=0)
    ordered = np.take_along_axis(columns, order, axis=0)
    steps = np.diff(ordered, axis=0, prepend=ordered[:1]) > 1e-12 * np.abs(columns).max(axis=0)
    ranks = np.empty(columns.shape, np.uint64)
    np.put_along_axis(ranks, order, np.cumsum(steps, axis=0), axis=0)
    return ranks
