"""Adaptive Gauss-Legendre quadrature over frequency, for sharp peaks and oscillating tails."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy.special import erfc

from nested._util.arrays import Array
from nested._util.errors import NestedError

NODES, WEIGHTS = np.polynomial.legendre.leggauss(16)
RADIANS_PER_PIECE = 16
PEAKED = 8  # times the fastest rate; above that, an integrand oscillates but has no peaks
FEWEST_PIECES = 4  # needed to resolve the taper
MOST_POINTS = 20_000_000

# Takes frequencies, and rows of weights for them. Gives the weighted sum for each row.
Sums = Callable[[Array, Array], Array]
# Takes the integral so far. Gives the error allowed in each of its entries.
Tolerance = Callable[[Array], Array]


class Integrator:
    """``ripple`` is a time such that the integrand oscillates as ``exp(1j * omega * ripple)``."""

    def __init__(self, sums: Sums, tolerance: Tolerance, ripple: float = 0.0) -> None:
        self._sums, self._tolerance, self._ripple, self._points = sums, tolerance, ripple, 0

    def _panel(self, low: float, high: float, edge: float) -> Array:
        """The plain integral, and one with a taper from 1 at ``edge`` to 0 at twice that."""
        pieces = 1 + int((high - low) * self._ripple / RADIANS_PER_PIECE)
        self._points += pieces * len(NODES)
        if self._points > MOST_POINTS:
            raise NestedError(
                "The integral over frequency did not converge. Either a lag or a delay is far "
                "longer than the model's time constants, or the model is barely stable."
            )
        width = (high - low) / pieces
        omega = low + width * np.add.outer(np.arange(pieces), (NODES + 1) / 2).ravel()
        weights = np.tile(width / 2 * WEIGHTS, pieces)
        return self._sums(omega, np.array([weights, weights * erfc(9 * (omega / edge - 1.5)) / 2]))

    def _adaptive(self, cuts: Array, edge: float, before: Array | float = 0.0) -> Array:
        pending = [(a, b, self._panel(a, b, edge)) for a, b in pairwise(cuts)]
        total: Array = sum(panel for *_, panel in pending)  # type: ignore[assignment]
        while pending:
            low, high, rough = pending.pop()
            middle = (low + high) / 2
            left, right = self._panel(low, middle, edge), self._panel(middle, high, edge)
            total = total + (change := left + right - rough)
            if not (np.abs(change) <= self._tolerance(before + total[0])).all():
                pending += [(low, middle, left), (middle, high, right)]
        return total

    def up_to(self, top: float) -> Array:
        """From 0. The panels narrow towards it, where slow modes have their peaks."""
        return np.asarray(self._adaptive(top * np.r_[0, 8.0 ** np.arange(-6, 1)], np.inf)[0])

    def to_infinity(self, edge: float, slack: float = 10) -> Array:
        """A smooth taper cancels the oscillation of the tail, and leaves odd powers of 1/edge.

        Those are removed by Richardson extrapolation, while the edge doubles, until two doublings
        change it by under ``slack`` times the tolerance.
        """
        below, peaked = self.up_to(edge), PEAKED * edge
        earlier: list[Array] = []
        agreed = 0
        while agreed < 2:
            if edge < peaked or edge * self._ripple < RADIANS_PER_PIECE * FEWEST_PIECES:
                plain, tapered = self._adaptive(edge * np.array([1.0, 2.0]), edge, below)
            else:
                plain, tapered = self._panel(edge, 2 * edge, edge)
            estimates = [below + tapered]
            for power, last in zip((1, 3, 5), earlier, strict=False):
                estimates.append(estimates[-1] + (estimates[-1] - last) / (2**power - 1))
            close = earlier and np.all(
                np.abs(estimates[-1] - earlier[-1]) <= slack * self._tolerance(estimates[-1])
            )
            agreed = agreed + 1 if close else 0
            below, earlier, edge = below + plain, estimates, 2 * edge
        return earlier[-1]
