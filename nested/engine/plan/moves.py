"""Tables for copying scattered values, by whole vectors wherever both sides run in order."""

import numpy as np

from nested._util.arrays import Array
from nested.engine.kernels.records import MOVE_LANES, MovesRecord


def plan_moves(targets: Array, sources: Array) -> MovesRecord:
    pairs = np.column_stack([targets, sources]).astype(np.int32)
    breaks = np.flatnonzero((pairs[1:] != pairs[:-1] + 1).any(axis=1)) + 1
    bounds = np.concatenate([[0], breaks, [len(pairs)]])
    lengths = np.diff(bounds)
    within = np.arange(len(pairs)) - np.repeat(bounds[:-1], lengths)
    whole = within < np.repeat(lengths - lengths % MOVE_LANES, lengths)
    vectors, singles = pairs[whole][::MOVE_LANES].copy(), pairs[~whole]
    return MovesRecord(vectors, len(vectors), singles, len(singles))
