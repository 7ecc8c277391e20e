"""The models that ``dense.py`` and its peer both run. It needs NumPy alone."""

from dataclasses import dataclass

import numpy as np

SAMPLES = 10
DT = {"wong_wang": 0.1, "hopf": 0.05, "kuramoto": 0.01, "wilson_cowan": 0.1, "rates": 0.05}
DT["field"] = 0.05


@dataclass(frozen=True)
class Case:
    model: str
    nodes: int
    symmetric: bool
    method: str
    steps: int
    points: int = 1

    def __str__(self):
        swept = f" x {self.points}" * (self.points > 1)
        kind = "symmetric" if self.symmetric else "directed"
        return f"{self.model} {self.nodes}{swept}, {kind}, {self.method}"

    @property
    def dt(self):
        return DT[self.model]

    def weights(self):
        n, rng = self.nodes, np.random.default_rng(0)
        if self.model == "field":  # a Mexican hat, on points scattered over a line
            place = np.sort(rng.uniform(0, 10, n))
            distance = np.abs(place[:, None] - place)
            return (2 * np.exp(-distance) - np.exp(-distance / 2)) * 10 / n
        if self.model == "rates":  # below the onset of chaos, so that results can be compared
            return rng.normal(0, 0.9 / np.sqrt(n), (n, n))
        weights = rng.random((n, n)) * (1 - np.eye(n)) * 2 / n
        return (weights + weights.T) / 2 if self.symmetric else weights

    def gains(self):
        return np.linspace(0.5, 0.1, self.points)

    def spread(self):
        """A number for each node, for its first state and its frequency."""
        return np.random.default_rng(1).uniform(0.1, 0.9, self.nodes)


CASES = {
    str(case): case
    for case in (
        Case("wong_wang", 68, True, "euler", 200_000),
        Case("wilson_cowan", 76, False, "heun", 100_000),
        Case("wong_wang", 100, True, "euler", 100_000),
        Case("hopf", 200, True, "euler", 30_000),
        Case("kuramoto", 360, False, "heun", 5000),
        Case("wong_wang", 400, True, "euler", 10_000),
        Case("hopf", 1000, True, "heun", 1000),
        Case("rates", 1000, False, "rk4", 500),
        Case("field", 2000, True, "euler", 1000),
        Case("rates", 2000, False, "euler", 500),
        Case("wong_wang", 100, True, "euler", 10_000, points=64),
        Case("hopf", 200, True, "heun", 3000, points=16),
        Case("wong_wang", 400, True, "euler", 1000, points=64),
        Case("rates", 1000, False, "euler", 500, points=32),
        Case("field", 2000, True, "euler", 300, points=16),
    )
}
