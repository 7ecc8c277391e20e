"""Undelayed links whose matrix is mostly full, as products that read it as seldom as they can.

The points of a sweep, the copies of an assembly and links with equal weights each bring a vector
to one product. However it is laid out, a target's terms are added in column order and the sum is
then multiplied by the gain, so no choice made here changes a result. BLAS does not promise that.
"""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from attrs import evolve, frozen

from nested._util.arrays import Array, distinct
from nested.engine.codegen.routines import routine
from nested.engine.codegen.tiles import has_avx512, line_length, tallest_tiles
from nested.engine.kernels.memory import Records, aligned_zeros, round_up
from nested.engine.kernels.records import (
    DENSE_LANES,
    MovesRecord,
    PanelsRecord,
    SumRecord,
    TriangleRecord,
)
from nested.engine.plan.moves import plan_moves
from nested.engine.plan.storage import Storage
from nested.model.links.link import is_sparse
from nested.model.links.wires import Wire

LEAST_FULL = 0.2
FEWEST_ROWS = 32  # fewer take as long, since each addition waits for the last
SECOND_CACHE, THIRD_CACHE = 2**20, 24 * 2**20  # typical sizes, in bytes
TRIANGLE_VECTORS = 8  # with more, arithmetic is the limit
TRIANGLE_WORKERS = 2  # more would mostly wait for each other
BLOCK_STRIPS = 16


def is_dense(wire: Wire) -> bool:
    """Zero entries count as edges here, so the link must also be ``loop_free``."""
    link, padded = wire.link, len(wire.sources) * round_up(len(wire.targets), FEWEST_ROWS)
    return bool(
        link
        and np.ndim(link.weight) == 2
        and wire.count >= LEAST_FULL * padded
        and not wire.delayed
        and len(distinct(wire.targets)) == len(wire.targets)
    )


@frozen(eq=False)
class Dense:
    """A matrix and its vectors. ``sources`` and ``targets`` are slots, a row for each vector.

    Equal matrices have the same ``key``. The signal in the slot ``zero`` is always zero.
    """

    weight: Any
    key: str
    gains: Array
    sources: Array
    targets: Array
    zero: int
    dtype: str

    @staticmethod
    def of(wire: Wire, bases: Array, storage: Storage, dtype: str) -> Dense:
        """Every instance of one link."""
        assert wire.link
        sources = storage.slots("signal", np.add.outer(bases, wire.sources))
        targets = storage.slots("port", np.add.outer(bases, wire.targets))
        weight, key, zero = wire.link.weight, wire.link.weight_key, storage.widths["signal"] - 1
        return Dense(weight, key, bases + wire.gain, sources, targets, zero, dtype)

    @property
    def matrix_bytes(self) -> int:
        return int(self.targets.shape[1] * self.sources.shape[1] * np.dtype(self.dtype).itemsize)

    @property
    def scratch(self) -> int:
        """For the packed sources, and a triangle's sums."""
        copies = 2 if self._suits_triangle else self._is_scattered
        return copies * len(self.sources) * self._padded(self.sources.shape[1])

    def bound(self, values: Array, dtype: str, workers: int) -> SumRecord:
        gains = values[self.gains].astype(dtype)
        table: TriangleRecord | PanelsRecord
        if self._suits_triangle and workers <= TRIANGLE_WORKERS:
            name, table = "symmetric", TriangleRecord(gains=gains, **self._ends, **self._triangle)
        else:
            backwards = np.zeros(self._panels["tile_count"], np.int64)
            table = PanelsRecord(gains=gains, backwards=backwards, **self._ends, **self._panels)
            name = "vector" if len(gains) == 1 else "matrix"
        return SumRecord(routine(f"dense.{name}_product", dtype), Records(table))

    def _padded(self, count: int) -> int:
        return round_up(count, line_length(self.dtype))

    @cached_property
    def _is_scattered(self) -> bool:
        return bool((np.diff(self.sources) != 1).any())

    @cached_property
    def _suits_triangle(self) -> bool:
        """Transposing costs less than reading main memory, and at best less than a third cache."""
        vectors = len(self.gains)
        is_cheap = vectors <= 2 and self.dtype == "float64" and has_avx512()
        outgrows = self.matrix_bytes > (vectors * SECOND_CACHE if is_cheap else THIRD_CACHE)
        return outgrows and vectors <= TRIANGLE_VECTORS and _is_symmetric(self.weight)

    @cached_property
    def _ends(self) -> dict[str, Any]:
        vectors, rows = self.targets.shape
        targets = np.full((vectors, self._padded(rows)), -1, np.int32)
        targets[:, :rows] = self.targets
        runs = targets.reshape(-1, DENSE_LANES)
        in_order = np.zeros_like(runs)
        in_order[:, 0] = (np.diff(runs) == 1).all(axis=1)
        return {"rows": rows, "stride": targets.shape[1], "targets": targets, "in_order": in_order}

    def _packing(self) -> Records[MovesRecord]:
        """Copies the vectors side by side. Zeros fill them up, so none reads another's NaN."""
        vectors, columns = self.sources.shape
        sources = np.full((vectors, self._padded(columns)), self.zero)
        sources[:, :columns] = self.sources
        return Records(plan_moves(np.arange(sources.size), sources.ravel()))

    @cached_property
    def _panels(self) -> dict[str, Any]:
        """Each panel holds some strips, and makes a tile with each group of vectors."""
        (rows, columns), vectors = self.weight.shape, len(self.gains)
        lanes, strips = line_length(self.dtype), -(-rows // line_length(self.dtype))
        tallest = tallest_tiles()
        groups = _even_parts(vectors, -(-vectors // max(tallest)))
        count = -(-strips // tallest[max(width for _, width in groups)])
        panels = _even_parts(strips, min(strips, count + (count > 4) * (count % 2)))  # for workers
        matrix = aligned_zeros((strips, columns, lanes), self.dtype)
        for strip, held in enumerate(matrix):
            block = _as_array(self.weight[strip * lanes : (strip + 1) * lanes])
            held[:, : len(block)] = block.T
        tiles = [(strip * lanes, height, *group) for strip, height in panels for group in groups]
        packed = np.arange(vectors) * self._padded(columns)
        return {
            "matrix": matrix,
            "columns": columns,
            "tiles": np.array(tiles, np.int32),
            "tile_count": len(tiles),
            "is_packed": self._is_scattered,
            "packing": self._packing() if self._is_scattered else Records(),
            "sources": (packed if self._is_scattered else self.sources[:, 0]).astype(np.int32),
        }

    @cached_property
    def _triangle(self) -> dict[str, Any]:
        """The squares of the lower triangle, as a wavefront.

        Column order asks that a square follow the one to its left and the one above it. Those on
        an antidiagonal share no sums, so the processor can overlap them. The same holds for blocks
        of squares, and workers share each antidiagonal of those, a *wave*.
        """
        lanes = line_length(self.dtype)
        strips = -(-self.weight.shape[0] // lanes)
        row, column = np.tril_indices(strips)
        wave = row // BLOCK_STRIPS + column // BLOCK_STRIPS
        block = wave * strips + row // BLOCK_STRIPS
        order = np.lexsort((row + column, block))
        places = np.split(np.argsort(order), np.arange(1, strips).cumsum())
        matrix = aligned_zeros((len(order), lanes, lanes), self.dtype)
        for strip, own in enumerate(places):
            stop = (strip + 1) * lanes
            given = _as_array(self.weight[stop - lanes : stop, :stop])
            padded = np.zeros((stop, lanes), self.dtype)
            padded[: given.shape[1], : len(given)] = given.T
            matrix[own] = padded.reshape(-1, lanes, lanes)
        blocks = np.flatnonzero(np.diff(block[order], prepend=-1))
        waves = np.searchsorted(wave[order[blocks]], np.arange(wave.max() + 2))
        return {
            "matrix": matrix,
            "packing": self._packing(),
            "vectors": len(self.gains),
            "squares": (np.column_stack([row, column])[order] * lanes).astype(np.int32),
            "blocks": np.append(blocks, len(order)).astype(np.int32),
            "waves": waves.astype(np.int32),
            "wave_count": len(waves) - 1,
        }


def merged(links: list[Dense]) -> list[Dense]:
    """One product for each matrix, as far as every port still gets its terms in the same order."""
    products: list[list[Dense]] = []
    newest: dict[str, int] = {}  # the last product with each matrix
    last_added = np.full(max((link.targets.max() + 1 for link in links), default=0), -1)
    for link in links:
        if newest.get(link.key, -1) <= last_added[link.targets].max():
            newest[link.key] = len(products)
            products.append([])
        products[newest[link.key]].append(link)
        last_added[link.targets] = newest[link.key]
    return [
        evolve(
            own[0],
            gains=np.concatenate([link.gains for link in own]),
            sources=np.concatenate([link.sources for link in own]),
            targets=np.concatenate([link.targets for link in own]),
        )
        for own in products
    ]


def _even_parts(count: int, parts: int) -> list[tuple[int, int]]:
    """The start and the length of each."""
    bounds = (count * part // parts for part in range(parts + 1))
    return [(start, stop - start) for start, stop in pairwise(bounds)]


def _as_array(weight: Any) -> Array:
    return np.asarray(weight.toarray() if is_sparse(weight) else weight)


def _is_symmetric(weight: Any, band: int = 128) -> bool:
    """A band of rows at a time, which stays in the cache and ends the search early."""
    return weight.shape[0] == weight.shape[1] and not any(
        (weight[at : at + band, at:] != weight[at:, at : at + band].T).sum()
        for at in range(0, weight.shape[0], band)
    )
