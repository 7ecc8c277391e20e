"""Labelled regions, and the weights and tract lengths between them."""

from typing import Any

import numpy as np
from attrs import field, frozen

from nested._util.arrays import Array, axis_labels, real_array, refuse_entries
from nested._util.errors import NestedError


def region_labels(labels: Any) -> tuple[str, ...]:
    if isinstance(labels, str) or not np.iterable(labels) or not (named := tuple(map(str, labels))):
        raise NestedError(
            f"A connectome needs a list with a label for each region, got {labels!r:.60}."
        )
    return named


def labelled_matrix(given: object, labels: tuple[str, ...], what: str) -> Array:
    for own in axis_labels(given):
        for label, wanted in zip(own, labels, strict=False):
            if label != wanted and label in labels:
                raise NestedError(
                    f"{what} has the label {label!r} in the place of {wanted!r}. Reorder it to "
                    "match the labels, or pass a plain array to go by position."
                )
    return real_array(given, what)


@frozen(init=False, eq=False, repr=False)
class Connectome:
    """``weights`` and ``lengths`` (mm) are ``[target, source]``. Regions may share a label."""

    labels: tuple[str, ...] = field()
    weights: Array = field()
    lengths: Array | None = field()

    def __init__(self, labels: Any, weights: object, lengths: object = None) -> None:
        named = region_labels(labels)
        tracts = (
            None
            if lengths is None
            else labelled_matrix(lengths, named, "A connectome's tract length")
        )
        self.__attrs_init__(named, labelled_matrix(weights, named, "A connectome's weight"), tracts)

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
