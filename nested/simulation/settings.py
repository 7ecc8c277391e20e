"""The options of a run, checked before anything is compiled."""

import math
import secrets
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from attrs import frozen

from nested._util.arrays import Array, positive_number, real_number, whole_number
from nested._util.errors import NestedError
from nested._util.files import File
from nested._util.pickling import reduce_with_functions
from nested.engine.schemes import ADAPTIVE, MAP, TOLERANCE, Numerics, scheme_named
from nested.model.flatten import census, delay_steps
from nested.model.layout import Assembly, Layout, per_layout
from nested.model.links.link import Link
from nested.model.links.wires import wires
from nested.model.particle import Particle
from nested.model.paths.grammar import Paths, path_list
from nested.model.paths.kinds import spike_addresses
from nested.model.paths.naming import paths_of
from nested.simulation.stimuli import Stimulus

MAX_STEPS = 2**48
MOST_ROUNDING = 0.1  # of a delay
TIGHTEST = 1e-8


@frozen(eq=False)
class Settings:
    numerics: Numerics
    period: int
    record: tuple[str, ...] | None
    inputs: Mapping[str, Stimulus]
    average: bool
    threads: int | None
    progress: bool | None
    file: File | None = None

    __reduce__ = reduce_with_functions

    def sample_count(self, first: int, last: int) -> int:
        return 1 + (last > first) * (1 + (last - 1) // self.period - first // self.period)

    def sample_steps(self, first: int, last: int) -> Array:
        """Both ends, and each multiple of the period between them."""
        between = np.arange((first // self.period + 1) * self.period, last, self.period)
        return np.concatenate([[first], between, [last] * (last > first)]).astype(np.int64)


def make_numerics(
    model: Particle,
    dt: float | None,
    method: str | None,
    dtype: Any,
    tolerance: float | None = None,
) -> Numerics:
    scheme = ADAPTIVE if method is None else scheme_named(method)
    if tolerance is not None and scheme is not ADAPTIVE:
        raise NestedError(
            f"The method {method!r} has no error control. Leave out method or tolerance."
        )
    tolerance = TOLERANCE if tolerance is None else positive_number(tolerance, "tolerance")
    if not TIGHTEST <= tolerance <= 1:
        raise NestedError(
            f"tolerance is a share of each state's range, from {TIGHTEST} to 1. Got {tolerance!r}."
        )
    dt = model.dt if dt is None else positive_number(dt, "dt")
    if dt is None:
        raise NestedError("No unit of this model declares a step. Pass one, as in dt=0.1.")
    if model.discrete and dt != 1:
        raise NestedError(f"In discrete time a step lasts 1, but dt is {dt}. Leave dt out.")
    precision = next((name for name in ("float64", "float32") if np.dtype(name) == dtype), None)
    if precision is None:
        raise NestedError(f"dtype must be 'float64' or 'float32', got {dtype!r:.60}.")
    scheme = MAP if model.discrete else scheme
    return Numerics(scheme, dt, precision, tolerance if scheme is ADAPTIVE else None)


def warn_of_short_delays(model: Particle, numerics: Numerics) -> None:
    """A link is judged by its longest, since any connectome has a few very short tracts."""
    (links, delays, spikes, jumps), dt = _longest_delays(model.layout), numerics.dt
    if not links:
        return
    rounded = np.maximum(delay_steps(delays, dt), jumps) * dt
    moved = np.abs(rounded / delays - 1) * (
        (delays < 1e6 * dt) & (spikes | (not numerics.adaptive))
    )
    if moved[at := int(moved.argmax())] > MOST_ROUNDING:
        warnings.warn(
            f"The link {links[at]} has delays up to {delays[at]:.6g}, which steps of {dt:g} make "
            f"{rounded[at]:.6g}. Use a smaller dt, or check the unit of the delays.",
            stacklevel=3,
        )


def warn_of_late_spikes(model: Particle, duration: float) -> None:
    """Later times are allowed, since a run can go on. But all of them suggests a wrong unit."""
    layout = model.layout
    for part, bases in census(layout).items() if duration and len(spike_addresses(layout)) else ():
        trains = part.own.firing and part.own.firing.trains
        if trains and len(trains.times) and (first := trains.times.min()) > duration:
            [path] = paths_of(layout, bases[:1], folded=True)
            warnings.warn(
                f"The first prescribed spike of {path.rpartition('.')[0]!r} is at {first:g}, after "
                f"this run ends at {duration:g}. Check the unit of the times.",
                stacklevel=3,
            )


@per_layout
def _longest_delays(layout: Layout) -> tuple[list[Link], Array, Array, Array]:
    """The delayed links, the longest of each, and whether it carries spikes and makes jumps."""
    every = (wires(part) for part in census(layout) if isinstance(part, Assembly))
    delayed = [(wire.link, wire) for own in every for wire in own if wire.link and wire.delayed]
    delays = np.array([link.longest_delay for link, _ in delayed])
    spikes, jumps = np.array([(w.spikes, w.jumps) for _, w in delayed], bool).reshape(-1, 2).T
    return [link for link, _ in delayed], delays, spikes, jumps


def make_settings(
    numerics: Numerics,
    every: float | None,
    record: Paths | None,
    inputs: Mapping[str, Stimulus] | None,
    average: bool,
    threads: int | None,
    progress: bool | None,
) -> Settings:
    period = 1 if every is None else steps_in(positive_number(every, "every"), numerics.dt, "every")
    return Settings(
        numerics,
        period,
        None if record is None else path_list(record, "record"),
        checked_inputs(inputs),
        bool(average),
        None if threads is None else whole_number(threads, "threads"),
        progress,
    )


def checked_inputs(inputs: Mapping[str, Stimulus] | None) -> Mapping[str, Stimulus]:
    if inputs is not None and not (
        isinstance(inputs, Mapping) and all(isinstance(path, str) for path in inputs)
    ):
        raise NestedError(f"inputs must be a dict such as {{'cell.I': 0.5}}, got {inputs!r:.60}.")
    return dict(inputs or {})


def checked_seed(seed: int | None) -> int:
    return secrets.randbits(63) if seed is None else whole_number(seed, "seed", least=0)


def steps_in(time: object, dt: float, what: str) -> int:
    quotient = real_number(time, what) / dt
    if not 0 <= quotient <= MAX_STEPS:
        raise NestedError(f"{what} must be from 0 to {MAX_STEPS:.2g} steps of {dt}, got {time!r}.")
    steps = round(quotient)
    if abs(quotient - steps) > max(1e-6, 1e-14 * steps) or (quotient and not steps):
        below, above = (bound(quotient) * dt for bound in (math.floor, math.ceil))
        nearest = f"{below:.12g} or {above:.12g}" if below else f"{above:.12g}"
        raise NestedError(
            f"{what} is {time!r}, which is not a whole number of steps of {dt}. "
            f"Use {nearest}, or change dt."
        )
    return steps
