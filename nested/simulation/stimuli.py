"""Stimuli: numbers, arrays and functions of time, tabulated a chunk at a time."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from attrs import frozen

from nested._util.arrays import Array, distinct, real_array, refuse_entries
from nested._util.errors import NestedError
from nested.engine.codegen.routines import c_function, routine
from nested.engine.kernels.memory import address_of
from nested.engine.schemes import MAP, Numerics
from nested.equations.jitted import interpreted, is_jitted, tabulated
from nested.model.layout import Layout
from nested.model.paths.kinds import INPUT, named
from nested.model.paths.naming import refuse_relabelled

Stimulus = float | Array | Callable[[float], Any]

_WEIGHTS = np.sqrt(np.linspace(1, 2, 1024))
_RULE = "a stimulus must go to an input. Declare one with inputs=[...]."


@frozen
class _Channel:
    path: str
    count: int
    columns: Array | slice
    stimulus: Any
    check_labels: Callable[[object], None]


def stimulated_addresses(layout: Layout, inputs: Mapping[str, Stimulus]) -> Array:
    return distinct(named(layout, list(inputs), INPUT, _RULE))


class Stimuli:
    """The stimuli of the steps from ``first`` to ``last``. Those that meet in an input add up."""

    def __init__(
        self,
        layout: Layout,
        inputs: Mapping[str, Stimulus],
        numerics: Numerics,
        first: int,
        last: int,
    ) -> None:
        self.numerics, self.first, self.last = numerics, first, last
        self.addresses = stimulated_addresses(layout, inputs)
        self._channels = []
        self.checksums = dict.fromkeys(inputs, 0)  # of each array, or of what a function gave
        for path in inputs:
            addresses = named(layout, path, INPUT, _RULE)
            columns = as_slice(np.searchsorted(self.addresses, addresses))
            stimulus, what = inputs[path], f"The stimulus for {path!r}"
            check_labels = partial(refuse_relabelled, layout, addresses, what=what)
            if callable(stimulus):
                require_one_argument(stimulus, f"{what} must be a function of time")
            else:
                check_labels(stimulus)
                stimulus, total = _checked(stimulus, what, last - first, len(addresses))
                self.checksums[path] = hash(total)
            self._channels.append(_Channel(path, len(addresses), columns, stimulus, check_labels))
        functions = [callable(channel.stimulus) for channel in self._channels]
        self.stages = numerics.scheme.stages if any(functions) else 1
        self.varying = any(functions) or any(c.stimulus.ndim for c in self._channels)

        self._by_point: Array | None = None
        self._latest: dict[tuple[str, float], Array] = {}

    def add_steady(self, addresses: Array, values: Array) -> None:
        """Add ``values[point]`` to some inputs. Each point then has columns of its own."""
        if self._by_point is None:
            self._by_point = np.zeros((len(values), len(self.addresses)), self.numerics.dtype)
        self._by_point[:, np.searchsorted(self.addresses, addresses)] += values

    @property
    def width(self) -> int:
        return len(self.addresses) if self._by_point is None else self._by_point.size

    @property
    def values_per_step(self) -> int:
        return self.varying * self.stages * self.width

    def _ready_made(self) -> Array | None:
        """The user's array, if the kernel can read it where it is."""
        array = self._channels[0].stimulus if len(self._channels) == 1 else None
        if not isinstance(array, np.ndarray) or self._by_point is not None:
            return None
        fits = array.shape[1:] == (self.width,) and array.dtype == self.numerics.dtype
        return array if fits and array.flags.c_contiguous else None

    def reach(self, start: int, room: int) -> int:
        """How far a chunk may go, if a table may hold ``room`` values."""
        if self._ready_made() is not None:  # the step with no row of its own goes alone
            alone = self.first if self.numerics.scheme is MAP else self.last - 1
            return alone if start < alone else start + 1 if start == alone else self.last
        return start + max(1, room // self.values_per_step) if self.values_per_step else self.last

    def table(self, start: int, stop: int) -> Array:
        """``[step, stage, input]`` up to the first stage of ``stop``. A steady axis has size 1."""
        # A row drives one step, and the step of a map lands on the next time.
        row = start - self.first - (self.numerics.scheme is MAP)
        array = self._ready_made()
        if array is not None and 0 <= row < len(array) - (stop - start):
            return array[row : row + stop - start + 1, None]
        steps = np.arange(start, stop + 1 if self.varying else start + 1)
        shape = len(steps), self.stages, len(self.addresses)
        table = np.zeros(shape, self.numerics.dtype)
        for channel in self._channels:
            if callable(channel.stimulus):
                values = self._called(channel, steps)
            elif channel.stimulus.ndim:
                rows = steps - start + row
                values = channel.stimulus.take(rows, axis=0, mode="clip")[:, None]
            else:
                values = channel.stimulus
            table[:, :, channel.columns] += values
        if self._by_point is None:
            return table
        return np.asarray(table[:, :, None] + self._by_point).reshape(*shape[:2], -1)

    def _called(self, channel: _Channel, steps: Array) -> Array:
        """``[step, stage, match]``. The function is called once for each time, in order."""
        scheme, dt = self.numerics.scheme, self.numerics.dt
        nodes = list(dict.fromkeys(scheme.nodes))
        times = np.empty((len(steps), len(nodes)))
        for at, node in enumerate(nodes):
            times[:, at] = scheme.time(steps, stage := scheme.nodes.index(node), dt)
            if self.numerics.adaptive:  # the other methods keep the times that stores know them by
                times[:, at] += self.numerics.lean(stage) * (times[:, at] > 0)
        moments = times.ravel()[: times.size - len(nodes) + 1]
        at_end = steps[-1] == self.last > steps[0] and scheme is not MAP
        # A chunk starts where the last one stopped, and a function may draw random numbers.
        known = self._latest.get((channel.path, moments[0]))
        called = moments[known is not None : len(moments) - at_end]
        fresh = _call(channel, called)
        self.checksums[channel.path] ^= _checksum(called, fresh, channel.count)
        pieces = [fresh] if known is None else [known, fresh]
        end = next(piece[-1:] for piece in reversed(pieces) if len(piece))
        if at_end:
            # The end is only recorded, and a function built on data may not reach that far.
            with suppress(Exception):
                if is_jitted(channel.stimulus):  # only Python checks an index
                    interpreted(channel.stimulus)(float(moments[-1]))
                end = _call(channel, moments[-1:])
        self._latest = {key: value for key, value in self._latest.items() if key[0] != channel.path}
        self._latest[channel.path, moments[-1]] = end
        values = _stacked([*pieces, *[end] * (at_end + len(nodes) - 1)]).reshape(*times.shape, -1)
        return (
            values if len(nodes) == self.stages else values[:, list(map(nodes.index, scheme.nodes))]
        )


def checksum_of(
    layout: Layout, path: str, stimulus: Stimulus, numerics: Numerics, steps: int
) -> int:
    """What ``Stimuli.checksums`` holds for it after a run from time 0."""
    stimuli, start = Stimuli(layout, {path: stimulus}, numerics, 0, steps), 0
    while callable(stimulus) and start < steps:
        stop = min(stimuli.reach(start, 2**17), steps)
        stimuli.table(start, stop)
        start = stop
    return stimuli.checksums[path]


def _checksum(times: Array, values: Array, count: int) -> int:
    """However the times are cut into chunks, and whether or not a value is spread over matches."""
    values = np.ascontiguousarray(values, float)
    checksum = c_function(routine("tables.checksum", "float64"), "iiiii")
    return int(checksum(address_of(times), address_of(values), *values.shape, count))


def as_slice(indices: Array) -> Array | slice:
    """Evenly spaced indices as a slice, which NumPy copies far faster."""
    if not len(indices):
        return indices
    step = int(indices[1] - indices[0]) if len(indices) > 1 else 1
    if step > 0 and (np.diff(indices) == step).all():
        return slice(int(indices[0]), int(indices[-1]) + 1, step)
    return indices


def _stacked(pieces: list[Array]) -> Array:
    width = max(piece.shape[1] for piece in pieces)
    return np.vstack([np.broadcast_to(piece, (len(piece), width)) for piece in pieces])


def _call(channel: _Channel, times: Array) -> Array:
    if not len(times):
        return np.zeros((0, 1))
    results: Any = []
    if is_jitted(channel.stimulus):
        results = values = tabulated(channel.stimulus, times, f"The stimulus for {channel.path!r}")
    else:
        for time in times.tolist():
            result = channel.stimulus(time)
            results.append(result.copy() if isinstance(result, np.ndarray) else result)
        channel.check_labels(results[0])
        try:
            values = np.array(results)
        except ValueError:  # numbers at some times and arrays at others
            values = np.array(
                [_spread(channel, *pair) for pair in zip(results, times, strict=True)]
            )
    if (
        values.dtype.kind not in "biuf"
        or values.shape[1:] not in ((), (1,), (channel.count,))
        or not np.isfinite(values).all()
    ):
        values = np.array([_spread(channel, *pair) for pair in zip(results, times, strict=True)])
    return values.reshape(len(times), -1)


def _spread(channel: _Channel, result: object, time: float) -> Array:
    what = f"The stimulus for {channel.path!r} at time {time:.8g}"
    value = real_array(result, what)
    refuse_entries(np.isinf(value), f"{what} is infinite", "Return a finite number.")
    if value.shape not in ((), (1,), (channel.count,)):
        raise NestedError(
            f"{what} has shape {value.shape}. Return one number, or one for each of the "
            f"{channel.count} matches."
        )
    return np.broadcast_to(value, channel.count)


def require_one_argument(function: Any, rule: str) -> None:
    try:
        with suppress(ValueError):  # some compiled functions have no signature
            inspect.signature(function, annotation_format=Format.STRING).bind(0.0)
    except TypeError as error:
        raise NestedError(f"{rule} alone: {error}.") from error


def _total(array: Array) -> float:
    """A sum in which each place has a weight of its own."""
    flat = array.ravel(order="K")
    whole, weights = len(flat) - len(flat) % len(_WEIGHTS), _WEIGHTS.astype(flat.dtype)
    with np.errstate(all="ignore"):
        sums = np.einsum("ij,j->i", flat[:whole].reshape(-1, len(weights)), weights)
        rest = flat[whole:] * weights[: len(flat) - whole]
        return float((sums * np.sqrt(np.arange(2, len(sums) + 2))).sum() + rest.sum(dtype=float))


def _checked(stimulus: Any, what: str, steps: int, count: int) -> tuple[Array, float]:
    """With its total. That tests a large array in one pass, and spares it a copy."""
    plain = type(stimulus) is np.ndarray and stimulus.dtype.kind == "f"
    array = stimulus if plain else real_array(stimulus, what)
    if not np.isfinite(total := _total(array)):
        array, total = real_array(array, what), 0.0
        refuse_entries(np.isinf(array), f"{what} is infinite", "Give a finite number there.")
    if not array.ndim:
        return array, total
    if array.shape not in ((steps,), (steps, 1), (steps, count)):
        raise NestedError(
            f"{what} has shape {array.shape}, but it needs a row for each step: ({steps},) or "
            f"({steps}, {count}). For a steady value for each match, pass lambda t: values."
        )
    return array.reshape(steps, -1) if steps else np.zeros(()), total
