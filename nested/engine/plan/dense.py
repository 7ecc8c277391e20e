"""Undelayed links whose matrix is mostly full, as products with panels of rows.

BLAS would be no faster at one vector, and its sums depend on its threads and its build.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from attrs import frozen

from nested._util.arrays import Array, distinct
from nested.engine.arguments import SumArgs
from nested.engine.codegen import jit
from nested.engine.codegen.code import Code, Variable
from nested.engine.codegen.tables import Reader, Table, aligned_zeros, round_up
from nested.engine.codegen.values import I32, REALS
from nested.engine.plan.gather import scatter_add
from nested.engine.plan.storage import Storage
from nested.model.layout import Layout
from nested.model.links.link import is_sparse
from nested.model.links.wires import Wire
from nested.model.paths.kinds import PASSES_ON, kinds

LANES = 8
PANEL = 4 * LANES  # four sums side by side hide the latency of each
LEAST_FULL = 0.2


@frozen
class DenseArgs:
    instances: int
    panels: int
    columns: int
    matrix: Array
    gains: Array
    sources: Array
    targets: Array
    in_order: Array
    spare: int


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
        in_order = (np.diff(targets.reshape(-1, LANES)) == 1).all(axis=1)
        return matrix, targets, in_order.astype(np.int32)

    def bound(self, values: Array, dtype: str) -> SumArgs:
        matrix, targets, in_order = self._tables
        gains, shape = values[self.gains].astype(dtype), (len(matrix), matrix.shape[1])
        args = DenseArgs(
            len(gains), *shape, matrix, gains, self.sources, targets, in_order, self.spare
        )
        return SumArgs(dense_routine(dtype), Table(args))


def dense_routine(dtype: str) -> int:
    """``multiply(args, out, values)`` adds each target's sum to ``out``."""
    return jit.routine(f"dense {dtype}", lambda module: _emit(module, dtype)).address


def _emit(module: Any, dtype: str) -> None:
    code = Code(module, jit.ENTRY, REALS[dtype])
    args = Reader(code, DenseArgs, code.table)
    out, values, columns = code.pointer(code.args[0]), code.pointer(code.args[1]), args["columns"]
    sums = code.scratch(PANEL)
    with code.shared_loop(args["instances"] * args["panels"]) as task:
        instance = task // args["panels"]
        panel = args.array("matrix") + task % args["panels"] * columns * PANEL
        sources = args.array("sources", I32) + instance * columns
        total = Variable(code.filled(0, PANEL))
        with code.loop(0, columns) as column:
            value = values.real(sources.integer(column)).splat(PANEL)
            total.set(panel.real(column * PANEL, PANEL).fma(value, total.get()))
        sums.store(0, total.get() * args.array("gains").real(instance).splat(PANEL))
        with code.loop(0, PANEL // LANES) as part:
            at = task * (PANEL // LANES) + part
            targets = args.array("targets", I32) + at * LANES
            with code.when(targets.integer(0) < args["spare"]):
                in_order = args.array("in_order", I32).integer(at)
                scatter_add(code, out, targets, in_order, sums.real(part * LANES, LANES))
    code.finish()
