"""The states of a run's synapses, and the same as plain arrays for a checkpoint."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
from attrs import frozen

from nested._util.arrays import Array, distinct
from nested.engine.codegen.routines import routine
from nested.engine.codegen.synapses import COPY, EDGE, SHARE
from nested.engine.kernels.memory import Records
from nested.engine.kernels.records import NEVER
from nested.engine.kernels.spikes.records import QueueRecord, RelaxingRecord, SynapsesRecord
from nested.engine.plan.spikes.routes import Route
from nested.engine.plan.spikes.spiking import SynapseTable
from nested.engine.spiking.saved import SavedSynapses
from nested.equations.synapses import WEIGHT

STEEPEST = 200.0  # the most that a state decays within a period, as an exponent


@frozen
class Relaxation:
    """``rate`` and ``drift`` are for one step."""

    rate: float
    drift: float

    @staticmethod
    def of(rate: float, drift: float, dt: float) -> Relaxation:
        slower = min(1.0, STEEPEST / abs(rate * dt)) if rate else 1.0  # it still ends at its rest
        return Relaxation(rate * dt * slower, drift * dt * slower)

    @property
    def period(self) -> int:
        return max(1, int(min(STEEPEST / abs(self.rate), 2**62))) if self.rate else NEVER

    def factors(self, step: int) -> tuple[float, float]:
        """The scale and the shift of a ``RelaxingRecord``."""
        age = step % self.period
        shift = math.expm1(self.rate * age) / self.rate if self.rate else age
        return math.exp(self.rate * age), shift * self.drift


class Synapses:
    def __init__(self, plan: SynapseTable, copies: int, dt: float, step: int) -> None:
        self.plan, self._copies, self._dt, table = plan, copies, dt, plan.table
        synapse, holders = plan.printer.synapse, plan.printer.holders
        sizes = {EDGE: len(table.targets), SHARE: len(table.starts) - 1, COPY: copies}
        self.relaxations = {n: Relaxation.of(*own, dt) for n, own in synapse.relaxations.items()}
        self.stored: dict[str, Array] = {}
        for name, relaxation in self.relaxations.items():
            first = plan.weights if name == WEIGHT else dict(synapse.init).get(name, 0.0)
            scale, shift = relaxation.factors(step)
            self.stored[name] = (np.broadcast_to(first, sizes[holders[name]]) - shift) / scale

    def places(self, name: str) -> Array | slice:
        """Where each edge's value of a state lies."""
        holder, table = self.plan.printer.holders[name], self.plan.table
        return slice(None) if holder == EDGE else table.shares if holder == SHARE else table.targets

    def diverged(self) -> Array:
        """The gain of each instance in which a state is not finite."""
        route, found = self.plan.route, np.zeros(len(self.plan.table.numbers), bool)
        for name, stored in self.stored.items():
            if not (finite := np.isfinite(stored)).all():
                found |= ~finite[self.places(name)]
        instances = distinct(self.plan.table.numbers[found] // (route.count // len(route.bases)))
        return np.asarray(route.bases[instances] + route.wire.gain)

    def record(self, fired: Records[QueueRecord] | None, dtype: str) -> SynapsesRecord:
        """For a worker, with its queue of the targets' spikes if it has any of them."""
        learn, none = self.plan.printer.learn() if fired else None, np.zeros(0, np.int32)
        edges, shares = self.plan.columns if learn else (none, none)
        degrees = np.bincount(self.plan.table.targets, minlength=self._copies) if learn else none
        states = (
            RelaxingRecord(own, len(own), r.rate, r.drift, r.period, np.array([1.0, 0, 1]))
            for own, r in zip(self.stored.values(), self.relaxations.values(), strict=True)
        )
        return SynapsesRecord(
            states=Records(*states),
            state_count=len(self.stored),
            numbers=np.array([value for _, value in self.plan.printer.synapse.params], float),
            reads=self.plan.reads,
            dt=self._dt,
            time=np.zeros(1),
            learn=routine(learn, dtype) if learn else 0,
            fired=fired or Records(),
            column_starts=np.r_[0, np.cumsum(degrees)].astype(np.int32),
            column_edges=edges,
            column_shares=shares,
        )


def _by_state(every: list[Synapses]) -> Iterator[tuple[Route, str, list[Synapses]]]:
    """Each state of each route, with the tables that hold it."""
    routes: dict[Route, list[Synapses]] = {}
    for synapses in every:
        routes.setdefault(synapses.plan.route, []).append(synapses)
    for route, own in routes.items():
        yield from ((route, name, own) for name in own[0].stored)


def saved(every: list[Synapses], step: int) -> SavedSynapses:
    found = SavedSynapses.empty()
    for route, name, own in _by_state(every):
        values = np.empty(route.count)
        for synapses in own:
            values[synapses.plan.table.numbers] = synapses.stored[name][synapses.places(name)]
        found.add(route, name, values, own[0].relaxations[name].factors(step))
    return found


def restore(every: list[Synapses], kept: Mapping[str, Array], step: int) -> None:
    found = SavedSynapses.of(kept)
    for route, name, own in _by_state(every):
        values = found.read(route, name, own[0].relaxations[name].factors(step))
        known = ~np.isnan(values)
        for synapses in own:
            edges = synapses.plan.table.numbers
            places = np.arange(len(synapses.stored[name]))[synapses.places(name)]
            synapses.stored[name][places[known[edges]]] = values[edges[known[edges]]]
