"""The electrophysiologist, as the external states of a cell's blanket (Table 1, Eq. 3)."""

from collections.abc import Mapping

import nested
from scales._arguments import finite, resting_potential

CURRENT_SOURCE = """
dcurrent/dt = (drive - current) / tau
ddrive/dt = (holding + command - drive) / tau
"""

# A proportional-integral amplifier. The integral, drive, takes the steady error to zero.
AMPLIFIER = """
dcurrent/dt = (drive + gain*error - current) / tau
ddrive/dt = gain*error / settling
error = holding + command - v
"""


def _rigged(
    cell: nested.Particle, equations: str, params: Mapping[str, float], senses: bool
) -> nested.Particle:
    inputs = ["command", "v"] if senses else ["command"]
    rig = nested.unit(equations, params=params, inputs=inputs, dt=params["tau"] / 2)
    links = [nested.Link("command", "rig.command"), nested.Link("rig.current", "cell.I")]
    return nested.compose(
        {"cell": cell, "rig": rig},
        links + [nested.Link("cell.v", "rig.v")] * senses,
        inputs=["command"],
        blanket={"active": ["cell.v"], "sensory": ["rig.current"], "external": ["rig.drive"]},
    )


def current_clamp(cell: nested.Particle, current: float = 0.0) -> nested.Particle:
    """A ``rig`` that injects ``current``, plus the input ``command``, into a ``cell``.

    The injected ``rig.current`` is sensory, and lags by about 0.04 ms. ``rig.drive`` is external.
    """
    resting_potential(cell)
    return _rigged(cell, CURRENT_SOURCE, {"holding": current, "tau": 0.02}, senses=False)


def voltage_clamp(cell: nested.Particle, potential: float | None = None) -> nested.Particle:
    """A ``rig`` that holds a ``cell`` at ``potential``, plus the input ``command``, by feedback.

    By default it holds the cell at rest. ``rig.current`` is what that takes, and is sensory. The
    amplifier's ``rig.drive`` is external. Its ``rig.gain`` suits a capacitance from 1 to 20.
    """
    rest = resting_potential(cell)
    holding = rest if potential is None else finite(potential, "potential")
    params = {"holding": holding, "gain": 500, "settling": 0.05, "tau": 0.001}
    return _rigged(cell, AMPLIFIER, params, senses=True)
