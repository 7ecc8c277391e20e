"""The integration schemes, as data.

Each stage starts from the step's first state and moves along the slope of the stage before.
Noise is one increment for the whole step, with its amplitude taken at the start, so every
scheme converges to the Itô solution.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

from attrs import frozen

from nested._util.errors import NestedError, suggestion
from nested.engine.kernels.memory import Records
from nested.engine.kernels.records import DEEPEST, StageRecord

# A few ulp, which puts a stage inside its step, on the right side of any jump on the grid.
NUDGE = 2.0**-50
# A share of the step that does the same where a sum, such as t + 100, would round a nudge away.
LEAN = 2.0**-30
TOLERANCE = 0.01  # by default


@frozen
class Scheme:
    name: str
    nodes: tuple[float, ...]
    weights: tuple[float, ...]

    @property
    def stages(self) -> int:
        return len(self.nodes)

    def inward(self, stage: int) -> int:
        """The way from a stage's time into its step, if it lies on the grid."""
        return 0 if self in (MAP, FLOW) else {0.0: 1, 1.0: -1}.get(self.nodes[stage], 0)

    def time(self, step: Any, stage: int, dt: float) -> Any:
        return (step + self.nodes[stage]) * (dt * (1 + NUDGE * self.inward(stage)))

    def __reduce__(self) -> Any:
        return "MAP" if self is MAP else (scheme_named, (self.name,))


@frozen
class Numerics:
    """Only the adaptive scheme has a ``tolerance``."""

    scheme: Scheme
    dt: float
    dtype: str
    tolerance: float | None = None

    @property
    def adaptive(self) -> bool:
        return self.scheme is ADAPTIVE

    @property
    def compensated(self) -> bool:
        """Whether what rounding takes from a step is carried into the next (Kahan summation)."""
        return self.dtype == "float32" and self.scheme is not MAP

    def lean(self, stage: int) -> float:
        return LEAN * self.dt * self.scheme.inward(stage)

    @cached_property
    def stages(self) -> Records[StageRecord]:
        """``[depth, stage]``, for a step that is halved ``depth`` times."""
        scheme, dt = self.scheme, self.dt
        reaches = [*scheme.nodes[1:], scheme.weights[-1]]
        return Records(
            *(
                StageRecord(
                    node=share * scheme.nodes[stage],
                    tick=dt * (1 + NUDGE * scheme.inward(stage)),
                    lean=self.lean(stage),
                    reach=share * reaches[stage] * dt,
                    weight=share * scheme.weights[stage] * dt,
                    noise_scale=dt**-0.5,
                    root=(share * dt) ** 0.5,
                )
                for share in (0.5**depth for depth in range(DEEPEST * self.adaptive + 1))
                for stage in range(scheme.stages)
            )
        )


MAP = Scheme("map", (0.0,), (1.0,))
FLOW = Scheme("flow", (0.0,), (0.0,))  # it takes no step, and only shows the derivatives
ADAPTIVE = Scheme("adaptive", (0.0, 1.0), (1 / 2, 1 / 2))  # Heun's, under ``kernels.control``
EXPONENTIAL = Scheme("exponential", (0.0,), (1.0,))  # Euler's, on ``plan.propagators``
_SCHEMES = {
    "adaptive": ADAPTIVE,
    "euler": Scheme("euler", (0.0,), (1.0,)),
    "exponential": EXPONENTIAL,
    "heun": Scheme("heun", (0.0, 1.0), (1 / 2, 1 / 2)),
    "rk4": Scheme("rk4", (0.0, 0.5, 0.5, 1.0), (1 / 6, 1 / 3, 1 / 3, 1 / 6)),
}


def scheme_named(method: object) -> Scheme:
    if not isinstance(method, str) or method not in _SCHEMES:
        raise NestedError(f"There is no method {method!r:.60}; {suggestion(method, _SCHEMES)}")
    return _SCHEMES[method]


def leeway(tolerance: float) -> float:
    """The factor on limits that were set for the default tolerance. It is 2 at most."""
    return float(min(tolerance / TOLERANCE, 4) ** 0.5)
