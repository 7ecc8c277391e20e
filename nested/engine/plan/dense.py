"""Undelayed links whose matrix is mostly full, as products with panels of rows.

BLAS would be no faster at one vector, and its sums depend on its threads and its build.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from attrs import frozen

from nested._util.arrays import Array, distinct
from nested.engine.codegen.routines import routine
from nested.engine.kernels.records import (
    DENSE_LANES,
    PANEL,
    DenseRecord,
    Records,
    SumRecord,
    aligned_zeros,
    round_up,
)
from nested.engine.plan.storage import Storage
from nested.model.layout import Layout
from nested.model.links.link import is_sparse
from nested.model.links.wires import Wire
from nested.model.paths.kinds import PASSES_ON, kinds

LEAST_FULL = 0.2


def is_dense(owner: Layout, wire: Wire) -> bool:
    """Zero entries count as edges here, so the sources must be unable to close a loop."""
    link, padded = wire.link, len(wire.sources) * round_up(len(wire.targets), PANEL)
    return bool(
        link
        and np.ndim(link.weight) == 2
        and wire.count >= LEAST_FULL * padded
        and not wire.delayed
        and not (kinds(owner)[wire.sources] & PASSES_ON).any()
        and len(distinct(wire.targets)) == len(wire.targets)
    )


@frozen(eq=False)
class Dense:
    """Every instance of one link. ``sources`` and ``targets`` are slots, a row for each."""

    weight: Any
    gains: Array
    sources: Array
    targets: Array
    spare: int
    dtype: str
    scratch = 0

    @staticmethod
    def of(wire: Wire, bases: Array, storage: Storage, dtype: str) -> Dense:
        sources = storage.slots("signal", np.add.outer(bases, wire.sources))
        targets = storage.slots("port", np.add.outer(bases, wire.targets))
        weight = wire.link and wire.link.weight
        return Dense(weight, bases + wire.gain, sources, targets, storage.widths["port"] - 1, dtype)

    @cached_property
    def _tables(self) -> tuple[Array, Array, Array]:
        rows, columns = self.weight.shape
        matrix = aligned_zeros((-(-rows // PANEL), columns, PANEL), self.dtype)
        for panel, first in zip(matrix, range(0, rows, PANEL), strict=True):
            block = self.weight[first : first + PANEL]
            panel[:, : block.shape[0]] = (block.toarray() if is_sparse(block) else block).T
        targets = np.full((len(self.targets), len(matrix) * PANEL), self.spare, np.int32)
        targets[:, :rows] = self.targets
        in_order = (np.diff(targets.reshape(-1, DENSE_LANES)) == 1).all(axis=1)
        return matrix, targets, in_order.astype(np.int32)

    def bound(self, values: Array, dtype: str) -> SumRecord:
        matrix, targets, in_order = self._tables
        gains, shape = values[self.gains].astype(dtype), (len(matrix), matrix.shape[1])
        table = DenseRecord(
            len(gains), *shape, matrix, gains, self.sources, targets, in_order, self.spare
        )
        return SumRecord(routine("links.dense_product", dtype), Records(table))
