"""Copy scattered values, by whole vectors wherever both sides run in order."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from attrs import frozen

from nested._util.arrays import Array
from nested.engine.codegen.tables import Reader, Table
from nested.engine.codegen.values import I32, Int

LANES = 8


@frozen
class Moves:
    """Pairs of a target and a source index: of whole vectors, then of single values."""

    vectors: Array
    vector_count: int
    singles: Array
    single_count: int


def plan_moves(targets: Array, sources: Array) -> Table:
    pairs = np.column_stack([targets, sources]).astype(np.int32)
    breaks = np.flatnonzero((pairs[1:] != pairs[:-1] + 1).any(axis=1)) + 1
    bounds = np.concatenate([[0], breaks, [len(pairs)]])
    lengths = np.diff(bounds)
    within = np.arange(len(pairs)) - np.repeat(bounds[:-1], lengths)
    whole = within < np.repeat(lengths - lengths % LANES, lengths)
    vectors, singles = pairs[whole][::LANES].copy(), pairs[~whole]
    return Table(Moves(vectors, len(vectors), singles, len(singles)))


def emit_moves(moves: Reader, move: Callable[[Int, Int, int], None]) -> None:
    """Emit ``move(target, source, lanes)`` for this worker's share."""
    for name, lanes in (("vector", LANES), ("single", 1)):
        pairs = moves.array(f"{name}s", I32, fixed=True)
        with moves.code.shared_loop(moves[f"{name}_count"]) as at:
            move(pairs.integer(2 * at), pairs.integer(2 * at + 1), lanes)
