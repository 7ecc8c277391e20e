"""The integration schemes, as data.

Each stage starts from the step's first state and moves along the slope of the stage before.
Noise is one increment for the whole step, with its amplitude taken at the start, so every
scheme converges to the Itô solution.
"""

from functools import cached_property
from typing import Any

from attrs import frozen

from nested._util.errors import NestedError, suggestion
from nested.engine.kernels.records import Records, StageRecord

# A few ulp, which puts a stage inside its step, on the right side of any jump on the grid.
NUDGE = 2.0**-50


@frozen
class Scheme:
    name: str
    nodes: tuple[float, ...]
    weights: tuple[float, ...]

    @property
    def stages(self) -> int:
        return len(self.nodes)

    @property
    def nudges(self) -> list[float]:
        inward = {0.0: 1 + NUDGE, 1.0: 1 - NUDGE}
        return [1.0 if self in (MAP, FLOW) else inward.get(node, 1.0) for node in self.nodes]

    def time(self, step: Any, stage: int, dt: float) -> Any:
        return (step + self.nodes[stage]) * (dt * self.nudges[stage])

    def __reduce__(self) -> Any:
        return "MAP" if self is MAP else (scheme_named, (self.name,))


@frozen
class Numerics:
    scheme: Scheme
    dt: float
    dtype: str

    @cached_property
    def stages(self) -> Records[StageRecord]:
        scheme, dt = self.scheme, self.dt
        reaches = [*scheme.nodes[1:], scheme.weights[-1]]
        rows = zip(scheme.nodes, scheme.nudges, reaches, scheme.weights, strict=True)
        return Records(
            *(
                StageRecord(at, nudge * dt, reach * dt, weight * dt, dt**-0.5)
                for at, nudge, reach, weight in rows
            )
        )


MAP = Scheme("map", (0.0,), (1.0,))
FLOW = Scheme("flow", (0.0,), (0.0,))  # it takes no step, and only shows the derivatives
_SCHEMES = {
    "euler": Scheme("euler", (0.0,), (1.0,)),
    "heun": Scheme("heun", (0.0, 1.0), (1 / 2, 1 / 2)),
    "rk4": Scheme("rk4", (0.0, 0.5, 0.5, 1.0), (1 / 6, 1 / 3, 1 / 3, 1 / 6)),
}


def scheme_named(method: object) -> Scheme:
    if not isinstance(method, str) or method not in _SCHEMES:
        raise NestedError(f"There is no method {method!r:.60}; {suggestion(method, _SCHEMES)}")
    return _SCHEMES[method]
