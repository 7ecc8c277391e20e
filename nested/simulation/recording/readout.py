"""Work out any variable from recorded states and ports, with NumPy."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from attrs import frozen

from nested._util.arrays import Array, find, grouped
from nested.engine.plan.groups import LEAN
from nested.engine.plan.storage import PlacedGroup, Storage
from nested.equations.evaluation import evaluate
from nested.equations.expression import TIME, Expr, leaves
from nested.simulation.stimuli import as_slice

BLOCK = 2**15  # values evaluated at once, so that NumPy's temporaries stay in cache


@frozen(eq=False)
class Columns:
    """The keys of a recording's columns."""

    keys: Array

    @cached_property
    def _index(self) -> tuple[Array, Array]:
        order = np.argsort(self.keys, kind="stable")
        return self.keys[order], np.r_[order, -1]

    def find(self, wanted: Array) -> Array:
        """The column of each key, or -1."""
        ordered, order = self._index
        return np.asarray(order[find(ordered, wanted)])


@frozen(eq=False)
class Formula:
    """Some copies of one variable. ``needs`` gives the keys behind each stored leaf."""

    positions: Array
    placed: PlacedGroup
    tree: Expr
    copies: Array
    needs: dict[Expr, Array]


def formulas(storage: Storage, addresses: Array) -> Iterator[Formula]:
    sites = storage.site_of[addresses]
    for positions in grouped(sites):
        index, site = storage.sites[sites[positions[0]]]
        placed, copies = storage.placed[index], storage.copy_of[addresses[positions]]
        tree, needs = placed.group.variables[site], {}
        for node in leaves([tree], "state", "port", "signal"):
            if held := placed.rows(node.op)[node.value]:
                needs[node] = (
                    held[1] * storage.size + placed.group.bundle.addresses(held[0])[copies]
                )
        yield Formula(positions, placed, tree, copies, needs)


class Readout:
    """Reads some addresses from recordings with given columns."""

    def __init__(self, storage: Storage, values: Array, columns: Columns, addresses: Array) -> None:
        self.count, self._lean = len(addresses), storage.numerics.lean(0)
        stored = columns.find(addresses)
        absent = np.flatnonzero(stored < 0)
        self._direct = as_slice(np.flatnonzero(stored >= 0)), as_slice(stored[stored >= 0])
        self._formulas: list[tuple[Array | slice, Expr, dict[Expr, Any], dict[Expr, Any]]] = []
        self.derived: list[int] = addresses[absent[:1]].tolist()
        self.missing: list[int] = []  # addresses that cannot be worked out
        for formula in formulas(storage, addresses[absent]):
            positions, reads = absent[formula.positions], {}
            for node, keys in formula.needs.items():
                found = columns.find(keys)
                self.missing += addresses[positions[found < 0]][:1].tolist()
                reads[node] = as_slice(found)
            constants = {
                node: formula.placed.group.constant(node.value, values, formula.copies)
                for node in leaves([formula.tree], "constant")
            }
            self._formulas.append((as_slice(positions), formula.tree, reads, constants))

    def read(self, data: Array, times: Array, out: Array | None = None) -> Array:
        """``[sample, address]``. ``times`` are those at which the kernel read each sample."""
        out = np.empty((len(data), self.count), data.dtype) if out is None else out
        rows = max(1, BLOCK // max(1, out[..., :1, :].size)) if self._formulas else len(times) + 1
        for start in range(0, len(times), rows):
            block = slice(start, start + rows)
            self._read_block(data[..., block, :], times[block, None], out[..., block, :])
        return out

    def _read_block(self, data: Array, times: Array, out: Array) -> None:
        out[..., self._direct[0]] = data[..., self._direct[1]]
        for positions, tree, reads, constants in self._formulas:
            known = {node: data[..., at] for node, at in reads.items()}
            known |= {TIME: times, LEAN: np.array(self._lean)}
            known |= {
                node: value.astype(data.dtype, copy=False) for node, value in constants.items()
            }
            out[..., positions] = evaluate([tree], known.__getitem__)[0]
