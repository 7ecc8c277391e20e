"""A run's spikes, population by population."""

import re

import numpy as np
from attrs import frozen

from nested._util.arrays import Array, find, grouped, joined, ranges
from nested._util.errors import NestedError
from nested.equations.firing import SPIKE
from nested.model.layout import Layout
from nested.model.paths.grammar import Paths, path_list
from nested.model.paths.naming import paths_of
from nested.simulation.recording.spikes import SpikeReader, recorded_spikes
from nested.simulation.run import Run, spike_reader

# A label that needs quotes may hold brackets of its own.
_LAST_INDEX = re.compile(r'\[(?:"(?:[^"\\]|\\.)*"|\w+)\](?=[^\[\]]*$)')


@frozen(eq=False)
class PopulationSpikes:
    """The step of each spike, and the position of its cell among the ``size`` of a population."""

    name: str
    size: int
    steps: Array
    cells: Array


def population_spikes(run: Run, paths: Paths, bounds: Array) -> list[PopulationSpikes]:
    """The spikes after the first of the ``bounds``, and up to the last.

    One path is divided into its innermost repeats. In a list, each path is a population.
    """
    reader = spike_reader(run)
    if isinstance(paths, str):
        members = _by_repeat(reader.layout, _cells(reader, paths))
    elif not (members := {path: _cells(reader, path) for path in path_list(paths, "A path")}):
        raise NestedError("The list of paths is empty. Name at least one population.")
    first, last = bounds[0] + (bounds[0] > 0), bounds[-1]  # a prescribed spike may be at time 0
    addresses, which = np.unique(joined(members.values()), return_inverse=True)
    steps, fired = reader.events(addresses, first, last)
    order = np.argsort(fired, kind="stable")
    steps, starts = steps[order], np.searchsorted(fired[order], np.arange(len(addresses) + 1))
    found, ends = [], np.cumsum([len(own) for own in members.values()])
    for name, own in zip(members, np.split(which, ends[:-1]), strict=True):
        counts = starts[own + 1] - starts[own]
        cells = np.repeat(np.arange(len(own)), counts)
        found.append(PopulationSpikes(name, len(own), steps[ranges(starts[own], counts)], cells))
    return found


def _cells(reader: SpikeReader, path: str) -> Array:
    """What was not recorded is left out, unless nothing else is there."""
    addresses = reader.addresses(path)
    recorded = find(recorded_spikes(reader.layout, reader.settings.record), addresses) >= 0
    return np.asarray(addresses[recorded] if recorded.any() else addresses)


def _by_repeat(layout: Layout, addresses: Array) -> dict[str, Array]:
    numbers: dict[str, int] = {}
    which = [
        numbers.setdefault(_LAST_INDEX.sub("", path), len(numbers))
        for path in paths_of(layout, addresses)
    ]
    return {
        name.removesuffix(SPIKE).strip("."): addresses[own]
        for name, own in zip(numbers, grouped(np.array(which)), strict=True)
    }
