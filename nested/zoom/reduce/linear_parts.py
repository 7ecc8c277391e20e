"""Replace a part by a small linear one, role by role where blankets call for that."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np
from attrs import frozen

from nested._util.arrays import Array, distinct
from nested._util.errors import NestedError, culprit
from nested.linear.eigen.arnoldi import growth
from nested.linear.system import is_timed
from nested.model.edit.noises import silenced
from nested.model.edit.relinking import GONE
from nested.model.flatten import link_edges
from nested.model.layout import Layout
from nested.model.links.link import Link
from nested.model.particle import Particle
from nested.model.paths.kinds import STATE, kinds, state_addresses
from nested.model.paths.naming import path_of, paths_of
from nested.zoom.boundaries import Ports, ports_of
from nested.zoom.reduce.balanced import StateSpace, balanced
from nested.zoom.reduce.cores import core
from nested.zoom.reduce.jobs import Job, site_of
from nested.zoom.reduce.open_systems import OpenSystem, Samples
from nested.zoom.reduce.outcomes import Attempt, Unsuitable, count_states
from nested.zoom.reduce.slow_modes import slow_modes
from nested.zoom.reduce.trials import Conditions, Trial, at_rest
from nested.zoom.surgery import BARE, DEAF, MUTE, REMOVED, SHOWN, Graft, Surgery

MOST_PORTS = 128
SEARCH_POINTS = 128


@frozen(eq=False)
class _Piece:
    ports: Ports
    system: OpenSystem
    whole: StateSpace
    states: int


class LinearPart:
    def __init__(self, job: Job, conditions: Conditions, method: str) -> None:
        self.job, self.conditions, self._method = job, conditions, method
        self._accuracy = min(conditions.tolerance, 0.02) / 50
        self._linearised = partial(at_rest, job, conditions)
        _require_few(job.ports)
        if is_timed(job.part.layout):
            raise Unsuitable("its equations read t, so it has no operating point")
        try:
            self._near = self._linearised(job.part)
        except NestedError as error:
            raise Unsuitable(str(error).rstrip(".")) from None
        if not self._near.stable:
            raise Unsuitable("its operating point is not stable, so it may oscillate or spike")
        self._samples = self._sampled(job.ports)
        self._pieces = list(self._found_pieces())
        if not self._pieces:
            raise Unsuitable("the states of each unit have different roles in a blanket")
        self._checked = cache(self._check)

    def _sampled(self, ports: Ports) -> Samples:
        dt = self.conditions.dt
        return Samples.of(OpenSystem.of(self._near, ports, dt), dt, self._accuracy)

    def _found_pieces(self) -> Iterator[_Piece]:
        job, layout = self.job, self.job.part.layout
        numbers, edges = np.full(layout.size, GONE), link_edges(layout)
        _number_pieces(layout, np.unique(job.mixable, return_inverse=True)[1], numbers)
        numbers[~job.ports.inside] = GONE
        for number in distinct(numbers[numbers != GONE]):
            inside = numbers == number
            _, holder, start = site_of(layout, *np.flatnonzero(inside)[[0, -1]])
            within = np.zeros(layout.size, bool)
            within[start : start + holder.size] = job.absorbs
            ports = ports_of(
                edges, inside, job.ports.inputs, job.ports.outputs, within & (numbers == GONE)
            )
            _require_few(ports)
            own = ("inside", "inputs", "outputs")
            same = all(
                np.array_equal(getattr(ports, name), getattr(job.ports, name)) for name in own
            )
            states = int(np.count_nonzero(inside & (kinds(layout) & STATE > 0)))
            if len(ports.outputs):
                samples = self._samples if same else self._sampled(ports)
                whole = (
                    slow_modes(samples.system)
                    if self._method == "modes"
                    else balanced(samples, self._accuracy, states + 20)
                )
                yield _Piece(ports, samples.system, whole, states)

    def _counts(self, least: float) -> tuple[int, ...]:
        """Each piece's states of more worth than this. One that gains nothing stays as it is."""
        return tuple(min(int((p.whole.worth > least).sum()), p.states) for p in self._pieces)

    def _states(self, counts: tuple[int, ...]) -> int:
        return self.job.states - sum(
            p.states - n for p, n in zip(self._pieces, counts, strict=True)
        )

    def _check(
        self, counts: tuple[int, ...], points: int
    ) -> tuple[float, Surgery, Particle, float]:
        """The error over frequency, the surgery, its result, and the slowest time constant."""
        surgery, slowest, dt = Surgery.on(self.job.part), 0.0, self.conditions.dt
        discrete = self.job.part.discrete
        for number, (piece, count) in enumerate(zip(self._pieces, counts, strict=True)):
            if count < piece.states:
                small = piece.whole.truncated(count, discrete, dt)
                rate = growth(np.linalg.eigvals(small.drift), discrete).max(initial=-np.inf)
                slowest = max(slowest, -1 / rate + float(piece.system.terms.lag.max(initial=0)))
                _graft(surgery, number, piece, core(small, piece.system, dt))
        model = surgery.done()[0]
        system = OpenSystem.of(self._linearised(model), self.job.ports_in(model), dt)
        return self._samples.error(system, points), surgery, model, slowest

    def attempts(self, most: int | None) -> Iterator[Attempt]:
        """The fewest states within the tolerance, then within less, to leave room for the trial."""
        limit = min(most or self.job.states, self.job.states - 1)
        worths = np.sort(np.concatenate([piece.whole.worth for piece in self._pieces]))[::-1]
        everything = map(self._counts, [*worths, 0.0])
        ladder = [
            counts for counts in dict.fromkeys(everything) if 0 < self._states(counts) <= limit
        ]
        if not ladder:
            raise Unsuitable(f"its modes do not go into {limit:,} states")

        def error(at: int) -> float:
            return self._checked(ladder[at], SEARCH_POINTS)[0]

        last = len(ladder) - 1
        for share in () if most else (0.9, 0.5, 0.25, 0.1):
            found = _first(last, error, share * self.conditions.tolerance)
            if found is None:
                break
            yield self._tried(ladder[found])
        yield self._tried(ladder[min(range(last, max(-1, last - 4), -1), key=error)])

    def _tried(self, counts: tuple[int, ...]) -> Attempt:
        error, surgery, small, slowest = self._checked(counts, len(self._samples.omega))
        trial = Trial(self.job, self.conditions, slowest)
        # With a number of states and no tolerance, the range ends where the error doubles.
        tolerance = (
            self.conditions.tolerance
            if self.conditions.tolerance < math.inf
            else max(2 * error, 1e-3)
        )
        rungs = trial.ladder(
            silenced(self._near.model), silenced(self._linearised(small).model), tolerance
        )
        within = [next(rungs)]
        if not self._near.exact:
            # A rough stand-in would differ at rest in any case, so the part is held to its own.
            close = error <= min(0.2, self.conditions.tolerance)
            error = max(error, trial.unrest(self.job.part, small if close else self._near.model))
            within += rungs
        amplitude = math.inf if self._near.exact else within[-1][0]
        starts = (self._near.model.values, self.job.part.values)
        note = "" if np.allclose(*starts) else "it starts at its operating point"
        return Attempt(surgery, count_states(small), max(error, within[0][1]), amplitude, note=note)


def _first(last: int, error: Callable[[int], float], limit: float) -> int | None:
    """A small position whose error is within a limit, supposing that later ones mostly are."""

    def good(at: int) -> bool:
        return error(at) <= limit

    low, high = -1, min(2, last)
    while not good(high):
        if high == last:
            return next((at for at in range(max(0, last - 3), last) if good(at)), None)
        low, high = high, min(2 * high, last)
    while high - low > 1 + high // 25:
        middle = (low + high) // 2
        low, high = (low, middle) if good(middle) else (middle, high)
    return high


def _require_few(ports: Ports) -> None:
    if max(len(ports.inputs), len(ports.outputs)) > MOST_PORTS:
        raise Unsuitable(
            f"it has {len(ports.inputs):,} inputs and {len(ports.outputs):,} outputs, and the "
            f"limit is {MOST_PORTS} of each"
        )


def _number_pieces(layout: Layout, classes: Array, numbers: Array) -> None:
    """Give each largest particle whose states are of one class the number of that class."""
    own = distinct(classes[state_addresses(layout)])
    if len(own) == 1:
        numbers[:] = own[0]
    elif len(own):
        for at, (start, stop) in enumerate(zip(layout.offsets, layout.offsets[1:], strict=False)):
            _number_pieces(layout.child(at), classes[start:stop], numbers[start:stop])


def _graft(surgery: Surgery, number: int, piece: _Piece, part: Particle) -> None:
    layout, ports = surgery.model.layout, piece.ports
    both = np.intersect1d(ports.inputs, ports.outputs)
    faulty = both[
        np.isin(piece.system.inputs[np.isin(ports.inputs, both)], piece.system.terms.target)
    ]
    if (address := culprit(faulty)) is not None:
        raise Unsuitable(f"{path_of(layout, address)} is fed from inside and outside it, and read")
    surgery.marks[ports.inside], surgery.piece[ports.inside] = REMOVED, number
    inputs, outputs = (own[ports.inside[own]] for own in (ports.inputs, ports.outputs))
    surgery.marks[inputs] |= BARE | DEAF * bool(len(ports.far_inputs))
    surgery.marks[outputs] |= BARE | SHOWN | MUTE * bool(len(ports.far_outputs))

    path, holder, start = site_of(layout, *np.flatnonzero(ports.inside)[[0, -1]])
    before, after = piece.system.delays
    terms, read = piece.system.terms, piece.system.outputs
    # An output that nothing in the piece moves just passes on what it is given.
    moved = terms.is_state[read] | np.isin(read, terms.target) | (piece.system.levels[1] != 0)
    passed = moved & ~np.isin(ports.outputs, both)
    sources, targets = (
        paths_of(holder, own - start) for own in (ports.inputs, ports.outputs[passed])
    )

    def links(name: str) -> list[Link]:
        acts = [f"{name}.acts[{at}].value" for at in np.flatnonzero(passed)]
        ends = (sources, f"{name}.senses.signal", before), (acts, targets, after[passed])
        return [Link(a, b, delay=delay, pairwise=True) for a, b, delay in ends if a]

    surgery.grafts.append(Graft(path, part, links, number))
