"""Weighted sums over sparse edges, in sliced ELLPACK form: a lane for each target.

A target's edges are cut into rows of bounded length, and rows of like length share a slice.
Slices are gathered into pages that share no target, so workers never write to the same one.

A matrix lists each row's sources in order. So if the sources outgrow the first cache, a page is
summed in *bands*: the first part of every row, then the next, each reading a narrow range.
Either way a target's terms are added in the order given, whatever else is in the table.
"""

import numpy as np
from attrs import frozen

from nested._util.arrays import Array, ranges
from nested.engine.codegen.routines import routine
from nested.engine.kernels.memory import Records, aligned_zeros
from nested.engine.kernels.records import GatherRecord, SumRecord
from nested.model.links.wires import Edges

FEW_TARGETS = 128
LONGEST_ROW = 256
PAGE_EDGES = 2**16
BAND_SOURCES = 2800  # about half of a first-level cache
MOST_BANDS = 8
NARROWEST_BAND = 4


@frozen(eq=False)
class Weights:
    """Edge weights in a kernel's order, before the gains are known."""

    weight: Array
    gain: Array

    @staticmethod
    def of(weight: Array, gain: Array) -> Weights:
        shared = len(gain) and (gain == gain[0]).all()
        return Weights(weight, gain[:1].copy() if shared else gain)

    def bound(self, values: Array, dtype: str) -> Array:
        if len(self.gain) == 1 and values[self.gain[0]] == 1 and self.weight.dtype == dtype:
            return self.weight
        weights = aligned_zeros(len(self.weight), dtype)
        return np.multiply(self.weight, values[self.gain], out=weights, casting="same_kind")


class Gather:
    """Edges run between slots. Padding reads the slot ``zero`` and adds to the slot ``spare``."""

    def __init__(self, edges: Edges, zero: int, spare: int) -> None:
        narrow = max(zero, edges.source.max()) < 2**16
        self.lanes = lanes = 8 if narrow and np.ptp(edges.target) < FEW_TARGETS else 16
        row_target, row_length, page = _rows(edges.target, lanes)
        row_lane, self.page_starts = _assign_lanes(row_length, page, lanes)
        targets = np.full((self.page_starts[-1], lanes), spare, np.int32)
        lengths = np.zeros_like(targets)
        targets.flat[row_lane], lengths.flat[row_lane] = row_target, row_length
        # The lanes past the last target add zero to slots that no other page holds.
        follows = targets == targets[:, :1] + np.arange(lanes)
        follows[-1] |= (targets[-1] == spare) & (targets[-1, 0] + lanes <= spare)
        self.targets, self.in_order = targets, follows.all(axis=1).astype(np.int32)

        columns = lengths.max(axis=1)
        bands = -(-int(np.ptp(edges.source)) // BAND_SOURCES)
        fitting = int(np.median(columns)) // NARROWEST_BAND
        self.bands = max(1, min(bands, fitting)) if bands <= MOST_BANDS else 1
        self.scratch = targets.size * (self.bands > 1)  # for the sums between bands
        self.edge_starts, places = self._bands(columns, lanes)
        order = np.argsort(edges.target, kind="stable")
        first_column = (np.cumsum(columns) - columns)[row_lane // lanes]
        place = np.empty(len(edges), places.dtype)
        place[order] = places[ranges(first_column, row_length)] + np.repeat(
            row_lane % lanes, row_length
        )

        self.sources = np.full(self.edge_starts[-1], zero, np.uint16 if narrow else np.int32)
        weight = aligned_zeros(len(self.sources), np.float64)
        gain = np.full(len(weight), edges.gain[0], np.int32)  # any valid address suits padding
        self.sources[place], weight[place], gain[place] = edges.source, edges.weight, edges.gain
        self.weights = Weights.of(weight, gain)

    def _bands(self, columns: Array, lanes: int) -> tuple[Array, Array]:
        """Where each ``[page, band, slice]`` starts, and where each slice's columns lie."""
        widths = np.diff(columns[:, None] * np.arange(self.bands + 1) // self.bands)
        sizes = np.diff(self.page_starts)
        first, size = np.repeat(self.page_starts[:-1], sizes), np.repeat(sizes, sizes)
        turn = (first * (self.bands - 1) + np.arange(len(columns)))[:, None]
        turn = (turn + size[:, None] * np.arange(self.bands)).ravel()
        in_turn = np.empty_like(turn)
        in_turn[turn] = widths.ravel()
        starts = np.r_[0, np.cumsum(in_turn)]
        return starts * lanes, ranges(starts[turn], widths.ravel()) * lanes

    def bound(self, values: Array, dtype: str, workers: int = 1) -> SumRecord:
        table = GatherRecord(
            lanes=self.lanes,
            is_narrow=self.sources.dtype == np.uint16,
            pages=len(self.page_starts) - 1,
            bands=self.bands,
            page_starts=self.page_starts,
            edge_starts=self.edge_starts,
            in_order=self.in_order,
            targets=self.targets,
            narrow_sources=self.sources,
            wide_sources=self.sources,
            weights=self.weights.bound(values, dtype),
        )
        return SumRecord(routine("links.sparse_product", dtype), Records(table))


def _rows(targets: Array, lanes: int) -> tuple[Array, Array, Array]:
    """The target, length and page of each row."""
    degrees = np.bincount(targets)
    pieces = -(-degrees // LONGEST_ROW)
    row_target = np.repeat(np.arange(len(degrees)), pieces)
    passed = ranges(np.zeros_like(pieces), pieces) * LONGEST_ROW
    before = np.cumsum(degrees) - degrees
    pages = -(-len(targets) // (2 * PAGE_EDGES)) * 2 if len(targets) > PAGE_EDGES else 1
    page = before[row_target - row_target % lanes] * pages // len(targets)
    return row_target, np.minimum(degrees[row_target] - passed, LONGEST_ROW), page


def _assign_lanes(lengths: Array, page: Array, lanes: int) -> tuple[Array, Array]:
    """Each row's lane among all slices, and the first slice of each page.

    Rows are sorted by length only if that saves more padding than scattering the sums costs.
    """
    rows_in_page = np.bincount(page)
    page_starts = np.r_[0, np.cumsum(-(-rows_in_page // lanes))]
    natural = ranges(page_starts[:-1] * lanes, rows_in_page)
    ranked = np.empty_like(natural)
    ranked[np.lexsort((-lengths, page))] = natural

    def columns(row_lane: Array) -> int:
        table = np.zeros((page_starts[-1], lanes), int)
        table.flat[row_lane] = lengths
        return int(table.max(axis=1).sum())

    worthwhile = columns(natural) > columns(ranked) + 2 * page_starts[-1]
    return ranked if worthwhile else natural, page_starts
