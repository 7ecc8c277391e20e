"""An assembly's links and outputs, resolved into edges between addresses."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from attrs import fields, frozen

from nested.model.arrays import Array, joined, shifted
from nested.model.errors import NestedError
from nested.model.kinds import INPUT, VARIABLE, named
from nested.model.layout import MEAN_GAIN, Assembly, per_layout
from nested.model.link import Link, is_sparse
from nested.model.naming import refuse_reordered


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
        return Edges(*(getattr(self, column.name)[chosen] for column in fields(Edges)))

    def placed(self, bases: Array) -> Edges:
        """The edges of the instances that start at these addresses."""
        if len(bases) == 1 and not bases[0]:
            return self
        source, target, gain = (shifted(bases, a) for a in (self.source, self.target, self.gain))
        weight, delay = (np.tile(numbers, len(bases)) for numbers in (self.weight, self.delay))
        return Edges(source, target, gain, weight, delay)

    @staticmethod
    def join(pieces: Iterable[Edges]) -> Edges:
        listed = [piece for piece in pieces if len(piece)]
        return Edges(*(joined(getattr(p, column.name) for p in listed) for column in fields(Edges)))


@frozen(eq=False)
class Wire:
    """One link, or with ``link=None`` one output. Its ends do not depend on the weights."""

    link: Link | None
    sources: Array
    targets: Array
    gain: int
    edges: Edges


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
    target, gain, count = assembly.slots[name], assembly.slots[MEAN_GAIN], len(sources)
    columns = (np.full(count, value) for value in (target, gain, 1 / count, 0.0))
    return Wire(None, sources, np.array([target]), gain, Edges(sources, *columns))


def _resolve(assembly: Assembly, link: Link, gain: int) -> Wire:
    sources = named(assembly, link.source, VARIABLE, "a link must start at a variable.")
    targets = named(
        assembly,
        link.target,
        INPUT,
        "a link must end at an input. Declare one with inputs=[...] and use it in the equations.",
    )
    shape = len(targets), len(sources)
    if shape == (1, 1) and isinstance(link.weight, float) and isinstance(link.delay, float):
        numbers = np.array([gain]), np.array([link.weight]), np.array([link.delay])
        return Wire(link, sources, targets, gain, Edges(sources, targets, *numbers))
    for axes in link.labels:
        plural = targets if len(targets) > 1 else sources
        for labels, end in zip(
            axes, (targets, sources) if len(axes) == 2 else (plural,), strict=True
        ):
            refuse_reordered(assembly, end, labels, "its table")
    rows, columns = _pattern(link, shape)
    weight = _per_edge(link, "weight", shape, rows, columns)
    delay = _per_edge(link, "delay", shape, rows, columns)
    gains = np.broadcast_to(gain, len(rows))
    return Wire(
        link, sources, targets, gain, Edges(sources[columns], targets[rows], gains, weight, delay)
    )


def _pattern(link: Link, shape: tuple[int, int]) -> tuple[Array, Array]:
    """The row and the column of each edge."""
    if link.pairwise:
        if shape[0] != shape[1]:
            raise NestedError(
                f"pairwise=True needs as many sources as targets, but there are {shape[1]} "
                f"sources and {shape[0]} targets."
            )
        return np.arange(shape[0]), np.arange(shape[0])
    if np.shape(link.weight) == shape:
        if is_sparse(link.weight):
            return np.repeat(np.arange(shape[0]), np.diff(link.weight.indptr)), link.weight.indices
        rows, columns = np.nonzero(link.weight)
        return rows, columns
    if 1 in shape:
        return np.divmod(np.arange(max(shape)), shape[1])
    if isinstance(link.weight, float):
        raise NestedError(
            f"one weight cannot join {shape[1]} sources to {shape[0]} targets. Give a matrix of "
            f"shape {shape}, as [target, source], or pairwise=True for copy i to copy i."
        )
    raise _wrong_shape(link, "weight", shape)


def _per_edge(link: Link, what: str, shape: tuple[int, int], rows: Array, columns: Array) -> Array:
    value: Any = getattr(link, what)
    if isinstance(value, float):
        return np.broadcast_to(value, len(rows))
    if value.shape == shape and not link.pairwise:
        if is_sparse(value) and value is link.weight:
            return np.asarray(value.data)
        return np.asarray(value[rows, columns]) if len(rows) else np.zeros(0)
    if value.shape == (max(shape),) and (link.pairwise or 1 in shape):
        return np.asarray(value[np.maximum(rows, columns)])
    raise _wrong_shape(link, what, shape)


def _wrong_shape(link: Link, what: str, shape: tuple[int, int]) -> NestedError:
    got = getattr(link, what).shape
    if link.pairwise:
        return NestedError(f"the {what} has shape {got}, but pairwise=True needs {shape[:1]}.")
    return NestedError(
        f"the {what} has shape {got}, but {shape[0]} targets and {shape[1]} sources need {shape}. "
        f"Matrices are [target, source]{', so transpose it' if got == shape[::-1] else ''}."
    )
