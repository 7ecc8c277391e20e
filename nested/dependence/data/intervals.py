"""A confidence interval for information, whose estimate is a non-central chi-square."""

import math

from scipy.special import chdtri, chndtr, chndtrinc, ndtr, stdtrit

LEVEL = 0.95
NEARLY_NORMAL = 1e5


def interval(raw: float, bias: float, variance: float, freedom: float) -> tuple[float, float]:
    """``variance`` is of first order, and is known to these degrees of freedom."""
    if not (math.isfinite(raw) and raw > 0 and variance > 0):
        return (raw, raw) if math.isinf(raw) else (0.0, max(raw, 0) + 8 * max(bias, 0))
    scale, reach = variance / (4 * raw), float(stdtrit(max(freedom, 2), (1 + LEVEL) / 2))
    seen, central = raw / scale, max(bias / scale, 0.5)
    seen = max(seen + central - bias / scale, 0)
    if seen > NEARLY_NORMAL:
        spread = reach * scale * math.sqrt(2 * central + 4 * max(seen - central, 0))
        return max(raw - bias - spread, 0.0), max(raw - bias, 0) + spread

    def shift(value: float, below: float) -> float:
        return float(chndtrinc(value, central, below)) if chndtr(value, central, 0) > below else 0.0

    tail = max(float(ndtr(-reach)), 1e-8)
    # An estimate that is low by chance must not give a tight bound.
    return scale * shift(seen, 1 - tail), scale * shift(
        max(seen, float(chdtri(central, 0.5))), tail
    )
