"""Which points of a batch are better run again in others. A result is the same in any batch."""

import numpy as np

from nested._util.arrays import Array
from nested.engine.control import Control

ONSET_PARTS = 200  # which many runs take at their start
NARROWEST = 8  # fewer points side by side would leave lanes empty


def heavy_points(control: Control, running: Array, steps: int) -> Array:
    """Every trial costs a step of the whole batch, and is wasted unless its points divide alike."""
    extra = control.by_point["parts"] - control.by_point["divided"]  # trials, beyond one a step
    if len(extra) <= 2 * NARROWEST or not running.any():
        return np.zeros(0, int)
    usual = steps + np.median(extra[running]) + ONSET_PARTS
    wasteful = steps + control.schedule["extra"][0] > 2 * usual
    return np.flatnonzero(running & wasteful & (extra > steps / 10 + ONSET_PARTS))


def alike_batches(points: Array, demand: Array) -> list[Array]:
    """Batches that take about as many parts. If all do, they take them at different times."""
    points = points[np.argsort(demand[points], kind="stable")]
    cuts = np.flatnonzero(np.diff(np.log2(1 + demand[points]).round())) + 1
    batches = np.split(points, cuts if len(cuts) else range(NARROWEST, len(points), NARROWEST))
    return batches if len(points) else []
