"""Labelled regions, and the weights and tract lengths between them."""

from __future__ import annotations

from typing import Any

import numpy as np
from attrs import field, frozen

from nested.model.arrays import Array, real_array, refuse_entries
from nested.model.errors import NestedError


def _labels(labels: Any) -> tuple[str, ...]:
    if isinstance(labels, str) or not np.iterable(labels) or not (named := tuple(map(str, labels))):
        raise NestedError(
            f"A connectome needs a list with a label for each region, got {labels!r:.60}."
        )
    return named


def _weights(weights: object) -> Array:
    return real_array(weights, "A connectome's weight")


def _lengths(lengths: object) -> Array | None:
    return None if lengths is None else real_array(lengths, "A connectome's tract length")


@frozen(eq=False, repr=False)
class Connectome:
    """``weights`` and ``lengths`` (mm) are ``[target, source]``. Regions may share a label."""

    labels: tuple[str, ...] = field(converter=_labels)
    weights: Array = field(converter=_weights)
    lengths: Array | None = field(default=None, converter=_lengths)

    def __attrs_post_init__(self) -> None:
        shape = (len(self.labels),) * 2
        for name, matrix in (("weights", self.weights), ("tract lengths", self.lengths)):
            if matrix is None:
                continue
            if matrix.shape != shape:
                raise NestedError(
                    f"The {name} have shape {matrix.shape}, but {shape[0]} labels need {shape}."
                )
            refuse_entries(np.isinf(matrix), f"The {name} are infinite", "Use 0 for no tract.")
        if self.lengths is not None:
            refuse_entries(self.lengths < 0, "The tract length is negative", "Correct it.")

    def __repr__(self) -> str:
        edges = np.count_nonzero(self.weights)
        return f"<Connectome of {len(self.labels):,} regions and {edges:,} edges>"
