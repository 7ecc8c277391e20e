"""Spikes as events: collecting them during a run, and reading them afterwards."""

from __future__ import annotations

import numpy as np
from attrs import frozen

from nested._util.arrays import Array, distinct, find, joined, positive_number, real_number
from nested._util.errors import NestedError, culprit
from nested._util.memory import require_memory
from nested.engine.spiking.spikes import Spikes
from nested.model.layout import Layout
from nested.model.paths.kinds import spike_addresses
from nested.model.paths.naming import path_of
from nested.model.paths.spikes import spikes_at
from nested.simulation.settings import Settings, steps_in

NO_SPIKES = np.zeros(0, np.int64)
BYTES_PER_SPIKE = 32  # to sort them at the end, and to read them once


def recorded_spikes(layout: Layout, record: tuple[str, ...] | None) -> Array:
    """The addresses whose spikes a run keeps."""
    if not len(spike_addresses(layout)):
        return NO_SPIKES
    return distinct(
        joined(spikes_at(layout, path) for path in (("",) if record is None else record))
    )


class SpikeRecorder:
    """Each spike is kept as one number: the step that it is stamped with, times ``size``, plus its
    address among ``size`` of them."""

    def __init__(self, spikes: Spikes, layout: Layout, settings: Settings, points: int) -> None:
        chosen = np.zeros(layout.size, bool)
        chosen[recorded_spikes(layout, settings.record)] = True
        self._size, self._pieces, self._count = points * layout.size, list[Array](), 0
        self._queues = [
            (addresses, queue, None if own.all() else own)
            for addresses, queue in spikes.every_queue()
            if (own := chosen[addresses % layout.size]).any()
        ]

    def take(self, start: int, stop: int) -> Array:
        """Keep the spikes of these steps. If memory is too short, gives the busiest address."""
        for addresses, queue, chosen in self._queues:
            steps, copies, counts = queue.between(start, stop)
            counts = (counts if chosen is None else counts * chosen[copies]).astype(np.int64)
            if not (count := int(counts.sum())):
                continue
            try:
                require_memory(BYTES_PER_SPIKE * (self._count + count) - 8 * self._count, "", "")
            except NestedError:
                return addresses[np.bincount(copies, counts).argmax(keepdims=True)]
            keys = (steps + 1) * self._size + addresses[copies]
            self._pieces.append(np.repeat(keys, counts))
            self._count += count
        return NO_SPIKES

    def keys(self) -> Array:
        keys = joined(self._pieces)
        if (keys[1:] < keys[:-1]).any():
            keys.sort()
        self._pieces = [keys]
        return keys


@frozen(eq=False)
class SpikeReader:
    """The ``keys`` of a ``SpikeRecorder`` for one point, over a ``span`` of steps."""

    layout: Layout
    settings: Settings
    span: tuple[int, int]
    keys: Array

    def addresses(self, path: str) -> Array:
        if not len(addresses := spikes_at(self.layout, path)):
            raise NestedError(f"Nothing at {path!r} fires. Name a unit with spike=, or its spike.")
        return addresses

    def events(self, addresses: Array, first: int, last: int) -> tuple[Array, Array]:
        """The step of each spike from ``first`` to ``last``, and its position among addresses."""
        missing = addresses[find(recorded_spikes(self.layout, self.settings.record), addresses) < 0]
        if (address := culprit(missing)) is not None:
            raise NestedError(
                f"{path_of(self.layout, address)!r} was not recorded. Add it to record=."
            )
        size, position = self.layout.size, np.full(self.layout.size, -1)
        position[addresses] = np.arange(len(addresses))
        own = slice(*np.searchsorted(self.keys, [first * size, (last + 1) * size]))
        steps, fired = np.divmod(self.keys[own], size)
        kept = (positions := position[fired]) >= 0
        return (steps, positions) if kept.all() else (steps[kept], positions[kept])

    def spikes(self, path: str) -> tuple[Array, Array]:
        """Those at the start of a continuation belong to the run before it."""
        first, last = self.span
        steps, positions = self.events(self.addresses(path), first + (first > 0), last)
        return steps * self.settings.numerics.dt, positions

    def _counts(self, addresses: Array, bounds: Array) -> Array:
        """``[bin, address]``, for the spikes after each bound and up to the next."""
        shape = len(bounds) - 1, len(addresses)
        what = "A table of {:,} by {:,} counts of spikes".format(*shape)
        require_memory(
            16.0 * shape[0] * shape[1], what, "Read them with run.spikes, or use longer bins."
        )
        steps, positions = self.events(addresses, bounds[0] + 1, bounds[-1])
        cells = (np.searchsorted(bounds, steps) - 1) * shape[1] + positions
        return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)

    def samples(self, addresses: Array) -> Array:
        """The variable ``spike``: the count in each sample's step, or in its period, over that."""
        unique, columns = np.unique(addresses, return_inverse=True)
        steps, dt = self.settings.sample_steps(*self.span), self.settings.numerics.dt
        bounds = (
            np.r_[steps[0] - 1, steps]
            if self.settings.average
            else distinct(np.r_[steps - 1, steps])
        )
        rows = np.searchsorted(bounds, steps) - 1
        return np.asarray(
            self._counts(unique, bounds)[rows][:, columns] / (np.diff(bounds)[rows, None] * dt)
        )

    def bounds(self, start: float | None, stop: float | None, every: float | None) -> Array:
        """The steps at which bins of this length start and end. The last bin may be shorter."""
        dt, (first, last) = self.settings.numerics.dt, self.span
        first, last = (
            end if given is None else steps_in(real_number(given, name), dt, name)
            for name, given, end in (("start", start, first), ("stop", stop, last))
        )
        if not self.span[0] <= first < last <= self.span[1]:
            raise NestedError(
                f"The time from {first * dt:g} to {last * dt:g} is empty, or is not within the "
                f"run, which goes from {self.span[0] * dt:g} to {self.span[1] * dt:g}."
            )
        period = (
            last - first
            if every is None
            else steps_in(positive_number(every, "every"), dt, "every")
        )
        return np.asarray(np.r_[first:last:period, last])

    def rates(
        self, path: str, start: float | None, stop: float | None, every: float | None
    ) -> Array:
        bounds = self.bounds(start, stop, every)
        lengths = np.diff(bounds)[:, None] * self.settings.numerics.dt
        bounds[0] -= not bounds[0]  # a prescribed spike may be at time 0
        rates = self._counts(self.addresses(path), bounds) / lengths
        return np.asarray(rates[0] if every is None else rates)
