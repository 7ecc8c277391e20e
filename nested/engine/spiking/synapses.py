"""The states of a run's synapses, and the same as plain arrays for a checkpoint."""

import hashlib
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from attrs import frozen

from nested._util.arrays import Array, joined
from nested._util.hashing import text_hashes
from nested.engine.codegen.routines import routine
from nested.engine.codegen.synapses import COPY, EDGE, PART
from nested.engine.kernels.records import (
    NEVER,
    QueueRecord,
    Records,
    RelaxingRecord,
    SynapsesRecord,
)
from nested.engine.plan.spikes.routes import Route
from nested.engine.plan.spikes.spiking import SynapseTable
from nested.equations.synapses import WEIGHT
from nested.model.links.link import is_sparse
from nested.model.links.wires import Wire

STEEPEST = 200.0  # the most that a state decays within a period, as an exponent

# The columns of the saved "synapses": a row for each state of each instance of a link.
GAIN, ORDINAL, NAME, PATTERN, ORIGINAL, START, COUNT = range(7)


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
        sizes = {EDGE: len(table.targets), PART: len(table.starts) - 1, COPY: copies}
        self.relaxations = {n: Relaxation.of(*own, dt) for n, own in synapse.relaxations.items()}
        self.stored: dict[str, Array] = {}
        for name, relaxation in self.relaxations.items():
            first = plan.weights if name == WEIGHT else dict(synapse.init).get(name, 0.0)
            scale, shift = relaxation.factors(step)
            self.stored[name] = (np.broadcast_to(first, sizes[holders[name]]) - shift) / scale

    def places(self, name: str) -> Array | slice:
        """Where each edge's value of a state lies."""
        holder, table = self.plan.printer.holders[name], self.plan.table
        return slice(None) if holder == EDGE else table.parts if holder == PART else table.targets

    def record(self, fired: Records[QueueRecord] | None, dtype: str) -> SynapsesRecord:
        """For a worker, with its queue of the targets' spikes if it has any of them."""
        learn, none = self.plan.printer.learn() if fired else None, np.zeros(0, np.int32)
        edges, parts = self.plan.columns if learn else (none, none)
        degrees = np.bincount(self.plan.table.targets, minlength=self._copies) if learn else none
        states = (
            RelaxingRecord(own, len(own), r.rate, r.drift, r.period, np.array([1.0, 0, 1, 0]))
            for own, r in zip(self.stored.values(), self.relaxations.values(), strict=True)
        )
        return SynapsesRecord(
            states=Records(*states),
            state_count=len(self.stored),
            numbers=np.array([value for _, value in self.plan.printer.synapse.params], float),
            reads=self.plan.reads,
            dt=self._dt,
            learn=routine(learn, dtype) if learn else 0,
            fired=fired or Records(),
            column_starts=np.r_[0, np.cumsum(degrees)].astype(np.int32),
            column_edges=edges,
            column_parts=parts,
        )


def _by_state(every: list[Synapses]) -> Iterator[tuple[Route, str, list[Synapses], list[int]]]:
    """Each state of each route, with its tables, and its saved ``ORDINAL`` to ``ORIGINAL``."""
    routes: dict[Route, list[Synapses]] = {}
    for synapses in every:
        routes.setdefault(synapses.plan.route, []).append(synapses)
    for route, own in routes.items():
        pattern = _pattern(route.wire)
        for name in own[0].stored:
            original = route.wire.link.weight_key if route.wire.link and name == WEIGHT else ""
            hashes = text_hashes([name, pattern, original]).view(np.int64).tolist()
            yield route, name, own, [route.ordinal, *hashes]


def _pattern(wire: Wire) -> str:
    """Equal for links that join the same positions."""
    weight: Any = wire.link.weight if wire.link else 1.0
    digest = hashlib.sha256()
    if is_sparse(weight):
        places = [np.diff(weight.indptr), weight.indices]
    else:
        places = (
            [np.count_nonzero(weight, axis=1), np.nonzero(weight)[1]] if np.ndim(weight) > 1 else []
        )
    for array in places:
        digest.update(array.astype("<i4"))
    return f"{wire.shape} {digest.hexdigest()}"


def saved(every: list[Synapses], step: int) -> dict[str, Array]:
    rows, factors, values, start = [], [], [], 0
    for route, name, own, identity in _by_state(every):
        values.append(np.empty(route.count))
        for synapses in own:
            values[-1][synapses.plan.table.numbers] = synapses.stored[name][synapses.places(name)]
        count = route.count // len(route.bases)
        for gain in (route.bases + route.wire.gain).tolist():
            rows.append([gain, *identity, start, count])
            factors.append(own[0].relaxations[name].factors(step))
            start += count
    return {
        "synapses": np.array(rows, np.int64).reshape(-1, COUNT + 1),
        "synapse factors": np.array(factors).reshape(-1, 2),
        "synapse values": joined(values, float),
    }


def restore(every: list[Synapses], kept: Mapping[str, Array], step: int) -> None:
    """A state goes on wherever its link has the same edges. New weights replace learned ones."""
    rows = {tuple(row[:START]): at for at, row in enumerate(kept["synapses"].tolist())}
    for route, name, own, identity in _by_state(every):
        values, now = (
            np.full((len(route.bases), route.wire.count), np.nan),
            own[0].relaxations[name].factors(step),
        )
        for instance, gain in zip(values, (route.bases + route.wire.gain).tolist(), strict=True):
            if (at := rows.get((gain, *identity))) is not None:
                instance[:] = kept["synapse values"][kept["synapses"][at, START] :][: len(instance)]
                if not np.allclose(then := kept["synapse factors"][at], now, 1e-14, 0):
                    instance[:] = (instance * then[0] + then[1] - now[1]) / now[0]
        for synapses in own:
            stored, found = synapses.stored[name], values.ravel()[synapses.plan.table.numbers]
            places = synapses.places(name)
            stored[places] = np.where(np.isnan(found), stored[places], found)


def saved_values(kept: Mapping[str, Array], gain: int, ordinal: int, name: str) -> Array | None:
    """A state of one instance of a link, edge by edge."""
    rows, wanted = kept["synapses"], [gain, ordinal, text_hashes([name]).view(np.int64)[0]]
    for at in np.flatnonzero((rows[:, :PATTERN] == wanted).all(axis=1)):
        scale, shift = kept["synapse factors"][at]
        return np.asarray(
            kept["synapse values"][rows[at, START] :][: rows[at, COUNT]] * scale + shift
        )
    return None


def within(kept: Mapping[str, Array], start: int, size: int) -> dict[str, Array]:
    """What was ``saved`` of the model that starts at an address."""
    rows = kept["synapses"].copy()
    rows[:, GAIN] -= start
    own = (rows[:, GAIN] >= 0) & (rows[:, GAIN] < size)
    return {**kept, "synapses": rows[own], "synapse factors": kept["synapse factors"][own]}
