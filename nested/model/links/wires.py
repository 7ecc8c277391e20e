"""An assembly's links and outputs, resolved into edges between addresses."""

from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from typing import Any

import numpy as np
from attrs import fields, frozen

from nested._util.arrays import Array, joined, shifted
from nested._util.errors import NestedError
from nested._util.memory import require_memory
from nested.equations.synapses import Synapse
from nested.model.layout import MEAN_GAIN, Assembly, per_layout
from nested.model.links.link import Link, is_sparse, same_pattern
from nested.model.paths.kinds import INPUT, SPIKES, STATE, VARIABLE, describe, kinds, named
from nested.model.paths.naming import refuse_reordered

BYTES_PER_EDGE = 100  # at the peak of planning a run


@frozen(eq=False)
class Edges:
    """Each edge adds ``weight * values[gain] * source(t - delay)`` to its target."""

    source: Array
    target: Array
    gain: Array
    weight: Array
    delay: Array

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, chosen: Array) -> Edges:
        if chosen.dtype == bool and chosen.all():
            return self
        count = int(np.count_nonzero(chosen)) if chosen.dtype == bool else len(chosen)
        columns = (getattr(self, column.name) for column in fields(Edges))
        # A column that is one number broadcast stays so.
        return Edges(
            *(c[chosen] if c.strides[0] else np.broadcast_to(c[:1], count) for c in columns)
        )

    def placed(self, bases: Array) -> Edges:
        """The edges of the instances that start at these addresses."""
        if len(bases) == 1 and not bases[0]:
            return self
        count = len(bases) * len(self)
        require_memory(BYTES_PER_EDGE * count, f"A model with {count:,} edges", "Use fewer copies.")
        bases = bases.astype(np.int32)
        source, target, gain = (shifted(bases, a) for a in (self.source, self.target, self.gain))
        weight, delay = (np.tile(numbers, len(bases)) for numbers in (self.weight, self.delay))
        return Edges(source, target, gain, weight, delay)

    @staticmethod
    def join(batches: Iterable[Edges]) -> Edges:
        listed = [batch for batch in batches if len(batch)]
        return Edges(*(joined(getattr(p, column.name) for p in listed) for column in fields(Edges)))


@frozen(eq=False)
class Wire:
    """One link, or with ``link=None`` one output. Its ends do not depend on the weights.

    It ``spikes`` if its sources are spikes, and ``jumps`` if its targets are states too.
    """

    link: Link | None
    sources: Array
    targets: Array
    gain: int
    spikes: bool = False
    jumps: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.targets), len(self.sources)

    @property
    def is_single(self) -> bool:
        """Whether it is a link of one edge, given by plain numbers."""
        link = self.link
        return bool(
            link and type(link.weight) is type(link.delay) is float and self.shape == (1, 1)
        )

    @property
    def synapse(self) -> Synapse | None:
        return self.link.synapse if self.link else None

    @property
    def delayed(self) -> bool:
        return bool(self.link and self.link.longest_delay)

    @property
    def count(self) -> int:
        """The number of edges."""
        if not self.link or np.ndim(weight := self.link.weight) < 2:
            return max(self.shape)
        return int(weight.nnz if is_sparse(weight) else np.count_nonzero(weight))

    def edges(self) -> Edges:
        """Worked out when asked for, since they take several times the memory of a matrix."""
        count = self.count
        require_memory(BYTES_PER_EDGE * count, f"A link with {count:,} edges", "Thin its matrix.")
        return next(self.batches(count))

    def batches(self, size: int) -> Iterator[Edges]:
        """The edges in order. Those of a sparse matrix come about ``size`` at a time."""
        weight: Any = self.link.weight if self.link else 1 / self.count
        delay = self.link.delay if self.link else 0.0
        sources, targets = self.sources.astype(np.int32), self.targets.astype(np.int32)
        listed = is_sparse(delay) and same_pattern(delay, weight)

        def batch(at: Any, ends: tuple[Array, Array], entries: slice = slice(0)) -> Edges:
            count = len(ends[0])

            def per_edge(value: Any) -> Array:
                if np.ndim(value) < 2:
                    return _listed(value, at) if np.ndim(value) else np.broadcast_to(value, count)
                if is_sparse(value) and (listed or value is weight):
                    return np.asarray(value.data[entries])
                chosen = np.nonzero(at) if is_sparse(value) and not isinstance(at, tuple) else at
                return np.asarray(value[chosen]) if count else np.zeros(0)

            return Edges(*ends, per_edge(np.int32(self.gain)), per_edge(weight), per_edge(delay))

        if np.ndim(weight) < 2:
            at: Any = tuple(np.arange(self.count) % length for length in self.shape)
            yield batch(at, (sources[at[1]], targets[at[0]]))
        elif is_sparse(weight):
            starts = weight.indptr
            cuts = np.searchsorted(starts, range(size, weight.nnz, max(1, size)))
            for first, stop in pairwise([0, *cuts.tolist(), len(targets)]):
                entries, degrees = (
                    slice(starts[first], starts[stop]),
                    np.diff(starts[first : stop + 1]),
                )
                at = np.repeat(np.arange(first, stop), degrees), weight.indices[entries]
                yield batch(at, (sources.take(at[1]), targets.take(at[0])), entries)
        else:
            at = weight != 0  # a mask takes a sixteenth of the memory of its indices
            ends = np.broadcast_to(sources, self.shape)[at], np.repeat(targets, at.sum(axis=1))
            yield batch(at, ends)


def _listed(values: Array, at: Any) -> Array:
    """For a link with one value for each member of its longer end."""
    return np.asarray(values[np.maximum(*at) if isinstance(at, tuple) else at.ravel()])


def edges_of(listed: Iterable[Wire]) -> Edges:
    """The edges of some wires, in order. Runs of single edges are converted together."""
    batches = []
    for single, run in groupby(listed, lambda wire: wire.is_single):
        if single:
            rows = [
                (w.sources[0], w.targets[0], w.gain, w.link.weight, w.link.delay)
                for w in run
                if w.link
            ]
            source, target, gain, weight, delay = map(np.array, zip(*rows, strict=True))
            ends = source.astype(np.int32), target.astype(np.int32), gain.astype(np.int32)
            batches.append(Edges(*ends, weight, delay))
        else:
            batches += [wire.edges() for wire in run]
    return Edges.join(batches)


@per_layout
def wires(assembly: Assembly) -> list[Wire]:
    resolved = []
    for name, paths in assembly.outputs.items():
        try:
            resolved.append(_mean(assembly, name, paths))
        except NestedError as error:
            raise NestedError(f"Output {name!r}: {error}") from None
    for link, gain in zip(assembly.links, assembly.gains, strict=True):
        try:
            resolved.append(_resolve(assembly, link, assembly.slots[gain]))
        except NestedError as error:
            raise NestedError(f"Link {link}: {error}") from None
    return resolved


def _mean(assembly: Assembly, name: str, paths: tuple[str, ...]) -> Wire:
    sources = named(assembly, paths, VARIABLE, "an output is the mean of variables.")
    if not len(sources) or (sources < len(assembly.slots)).any():
        raise NestedError("an output is the mean of variables in the parts. Give a path to some.")
    target, gain = np.array([assembly.slots[name]]), assembly.slots[MEAN_GAIN]
    return Wire(None, sources, target, gain, _all_or_none(assembly, sources, SPIKES, "spikes"))


def _all_or_none(assembly: Assembly, addresses: Array, kind: int, what: str) -> bool:
    fits = kinds(assembly)[addresses] & kind > 0
    if fits.any() and not fits.all():
        raise NestedError(
            f"it mixes {what} with other variables: "
            f"{describe(assembly, addresses[fits.argmin()])}. Keep them apart."
        )
    return bool(fits.any())


def _resolve(assembly: Assembly, link: Link, gain: int) -> Wire:
    sources = named(assembly, link.source, VARIABLE, "a link must start at a variable.")
    spikes = _all_or_none(assembly, sources, SPIKES, "spikes")
    rule = "a link must end at an input. Declare one with inputs=[...] and use it in the equations."
    if spikes:
        rule = "a link from spikes must end at a state, which then jumps, or at an input."
    targets = named(assembly, link.target, INPUT | STATE * spikes, rule)
    jumps = spikes and _all_or_none(assembly, targets, STATE, "states")
    wire = Wire(link, sources, targets, gain, spikes, jumps)
    if spikes and isinstance(link.through, str):
        raise NestedError("a link from spikes takes through=nested.synapse(on_pre='jump = ...').")
    if link.synapse and not jumps:
        raise NestedError("a synapse must run from a unit's spike to a state.")
    if not wire.is_single:
        _check_shapes(link, wire.shape)
        for axes in link.labels:
            ends = (targets, sources) if len(axes) == 2 else (max(targets, sources, key=len),)
            for labels, end in zip(axes, ends, strict=True):
                refuse_reordered(assembly, end, labels, "its table")
    return wire


def _check_shapes(link: Link, shape: tuple[int, int]) -> None:
    if link.pairwise and shape[0] != shape[1]:
        raise NestedError(
            f"pairwise=True needs as many sources as targets, but there are {shape[1]} "
            f"sources and {shape[0]} targets."
        )
    listed = link.pairwise or 1 in shape
    if isinstance(link.weight, float) and not listed:
        raise NestedError(
            f"one weight cannot join {shape[1]} sources to {shape[0]} targets. Give a matrix of "
            f"shape {shape}, as [target, source], or pairwise=True for copy i to copy i."
        )
    allowed = [(), *[(max(shape),)] * listed, *[shape] * (not link.pairwise)]
    for what in ("weight", "delay"):
        if np.shape(getattr(link, what)) not in allowed:
            raise _wrong_shape(link, what, shape)


def _wrong_shape(link: Link, what: str, shape: tuple[int, int]) -> NestedError:
    got = getattr(link, what).shape
    if link.pairwise:
        return NestedError(f"the {what} has shape {got}, but pairwise=True needs {shape[:1]}.")
    return NestedError(
        f"the {what} has shape {got}, but {shape[0]} targets and {shape[1]} sources need {shape}. "
        f"Matrices are [target, source]{', so transpose it' if got == shape[::-1] else ''}."
    )
