"""Units that fire at random, or as they are told."""

from typing import Any

import numpy as np

from nested._util.arrays import read_only, real_array, real_number, refuse_entries, whole_number
from nested._util.errors import NestedError
from nested.equations.equations import parse_equations
from nested.equations.firing import TRAIN, Firing, Trains
from nested.model.layout import Unit
from nested.model.particle import Particle
from nested.model.validate import refuse_bad_firing


def poisson(rate: float = 0.0) -> Particle:
    """A unit that fires at random, perhaps several times in a step.

    Args:
        rate: Spikes per unit of the model's time, so 0.01 for 10 Hz in ms. The input ``drive``
            adds to it, and a sum below 0 counts as 0.

    >>> import nested
    >>> run = nested.simulate(poisson(2).repeat(100), 100, dt=0.1, seed=0)
    >>> print(run.rates().mean().round(1))
    2.0
    """
    layout = Unit(
        parse_equations("", ("rate",), ("drive",), (), firing=Firing(rate="rate + drive"))
    )
    values = np.zeros(layout.size)
    values[layout.slots["rate"]] = real_number(rate, "The rate")
    refuse_bad_firing(layout, values)
    return Particle(layout, values)


def spike_times(times: Any, cells: Any = 0, count: int | None = None) -> Particle:
    """A repeat whose copies fire as they are told.

    Args:
        times: The time of each spike, in any order. A run takes the nearest step.
        cells: The position of the copy that fires each, or one for them all.
        count: The number of copies. By default, just enough.

    >>> import nested
    >>> nested.simulate(spike_times([2.5, 1], [0, 1]), 5, dt=0.5).spikes()
    (array([1. , 2.5]), array([1, 0]))
    """
    trains = checked_trains(times, cells)
    needed = int(trains.trains.max(initial=0)) + 1
    count = needed if count is None else whole_number(count, "count")
    if count < needed:
        raise NestedError(f"cells has the position {needed - 1}, but count is {count}.")
    return Particle(prescribed(trains), np.zeros(2)).repeat(count).set({TRAIN: np.arange(count)})


def prescribed(trains: Trains, inputs: tuple[str, ...] = ()) -> Unit:
    """A unit that fires the train that its parameter names."""
    return Unit(parse_equations("", (TRAIN,), inputs, (), firing=Firing(trains=trains)))


def checked_trains(times: Any, cells: Any) -> Trains:
    times, cells = real_array(times, "times"), real_array(cells, "cells")
    if times.ndim != 1 or cells.shape not in ((), times.shape):
        raise NestedError(
            f"times has shape {times.shape} and cells {cells.shape}. Give two flat lists, with an "
            "entry in each for every spike."
        )
    refuse_entries(times < 0, "A spike's time is negative", "A run starts at 0.")
    refuse_entries(np.isinf(times), "A spike's time is infinite", "Leave that spike out.")
    wrong = (cells < 0) | (cells >= 2**31) | (cells != np.floor(cells))
    refuse_entries(wrong, "cells holds no position", "Give whole numbers, from 0.")
    return Trains(times, read_only(np.broadcast_to(cells, times.shape).astype("<i8")))
