"""Cells that fire at a threshold and are reset, each with a choice of synapse."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import nested
from scales._arguments import chosen, finite


class SynapseKind(NamedTuple):
    """``current`` is added to the cell's ``I``, and spikes make the ``targets`` jump."""

    current: str
    equations: str
    params: Mapping[str, float]
    targets: tuple[str, ...]


CURRENTS = {
    "jumps": SynapseKind("", "", {}, ("v",)),
    "one_current": SynapseKind("+ syn", "dsyn/dt = -syn/tau_syn", {"tau_syn": 5}, ("syn",)),
    "currents": SynapseKind(
        "+ ie - ii",
        "die/dt = -ie/tau_e; dii/dt = -ii/tau_i",
        {"tau_e": 5, "tau_i": 10},
        ("ie", "ii"),
    ),
}
SYNAPSES = CURRENTS | {
    "conductances": SynapseKind(
        "+ ge*(Ee - {v}) + gi*(Ei - {v})",
        "dge/dt = -ge/tau_e; dgi/dt = -gi/tau_i",
        {"tau_e": 5, "tau_i": 10, "Ee": 0, "Ei": -80},
        ("ge", "gi"),
    ),
}

LEAKY = "dv/dt = (rest - v + bias + I {synaptic}) / tau"

# Past the peak the slopes stop growing, or a method with a fixed step could overflow there.
ADAPTIVE_EXPONENTIAL = """
dv/dt = (gL*(EL - capped) + gL*DeltaT*exp((capped - VT)/DeltaT) - w + I {synaptic}) / C
dw/dt = (a*(capped - EL) - w) / tau_w
capped = min(v, peak)
"""

IZHIKEVICH = """
dv/dt = 0.04*capped**2 + 5*capped + 140 - u + I {synaptic}
du/dt = a*(b*capped - u)
capped = min(v, peak)
"""

QUADRATIC = "dv/dt = v**2 + eta + I {synaptic}"

# a, b, c and d, from Fig. 2 of Izhikevich (2003).
PATTERNS = {
    "regular_spiking": (0.02, 0.2, -65, 8),
    "intrinsically_bursting": (0.02, 0.2, -55, 4),
    "chattering": (0.02, 0.2, -50, 2),
    "fast_spiking": (0.1, 0.2, -65, 2),
    "low_threshold_spiking": (0.02, 0.25, -65, 2),
    "thalamocortical": (0.02, 0.25, -65, 0.05),
    "resonator": (0.1, 0.26, -65, 2),
}


def _cell(
    equations: str,
    params: Mapping[str, float],
    init: Mapping[str, float],
    synapses: SynapseKind,
    noise: float,
    dt: float = 0.1,
    **firing: Any,
) -> nested.Particle:
    current = synapses.current.format(v="capped" if "capped" in equations else "v")
    # What spikes make jump is sensory. If that is v, no state that moves v can be internal.
    active = [state for state in init if state != "v"] if "v" in synapses.targets else ["v"]
    return nested.unit(
        f"{equations.format(synaptic=current)}\n{synapses.equations}",
        params={**params, **synapses.params},
        inputs=["I"],
        init=init,
        noise={"v": noise} if finite(noise, "noise") else None,
        blanket={"sensory": ["I", *synapses.targets], "active": active},
        scale="neuron",
        dt=dt,
        **firing,
    )


def leaky_integrate_and_fire(synapse: str = "currents", *, noise: float = 0.0) -> nested.Particle:
    """A leaky cell at rest, with the values of Brunel (2000) counted from a ``rest`` of -70 mV.

    Currents, such as the input ``I`` and the parameter ``bias``, are in mV: they are multiplied
    by the membrane's resistance. Conductances are in units of the leak.

    Args:
        synapse: What a link from spikes ends at. With ``"jumps"`` it is ``v``. With
            ``"currents"`` it is ``ie`` or ``ii``, and with ``"conductances"`` ``ge`` or ``gi``,
            all by positive weights. With ``"one_current"`` it is ``syn``, by either sign.
        noise: The amplitude of white noise on ``v``. Brunel's sigma is this times sqrt(tau).

    >>> run = nested.simulate(leaky_integrate_and_fire(), 100, inputs={"I": 25})
    >>> run.spikes()[0].round(1)
    array([32.2, 56.2, 80.2])
    """
    params = {"tau": 20, "rest": -70, "threshold": -50, "reset": -60, "bias": 0}
    firing: dict[str, Any] = {"spike": "v >= threshold", "reset": "v = reset", "refractory": 2}
    return _cell(LEAKY, params, {"v": -70}, chosen(SYNAPSES, synapse, "synapse"), noise, **firing)


def adaptive_exponential(synapse: str = "conductances", *, noise: float = 0.0) -> nested.Particle:
    """The cell of Brette and Gerstner (2005), in mV, ms, pA, nS and pF. It starts at ``EL``.

    ``w`` is its adaptation current. A spike is cut at ``peak``, five slope factors above ``VT``.
    The paper's 20 mV comes less than 0.07 ms later.

    Args:
        synapse: As for ``leaky_integrate_and_fire``.
        noise: The amplitude of white noise on ``v``.
    """
    params = {"C": 281, "gL": 30, "EL": -70.6, "VT": -50.4, "DeltaT": 2, "tau_w": 144}
    params |= {"a": 4, "b": 80.5, "peak": -40.4, "reset": -70.6}
    return _cell(
        ADAPTIVE_EXPONENTIAL,
        params,
        {"v": -70.6, "w": 0},
        chosen(SYNAPSES, synapse, "synapse"),
        noise,
        spike="v >= peak",
        reset="v = reset; w += b",
    )


def izhikevich(
    pattern: str = "regular_spiking", synapse: str = "currents", *, noise: float = 0.0
) -> nested.Particle:
    """The cell of Izhikevich (2003), with currents in mV per ms. ``u`` is its recovery.

    It starts as in the paper's network, with ``v`` at -65 mV and ``u`` at ``b*v``.

    Args:
        pattern: ``"regular_spiking"``, ``"intrinsically_bursting"``, ``"chattering"``,
            ``"fast_spiking"``, ``"low_threshold_spiking"``, ``"thalamocortical"`` or
            ``"resonator"``. It sets the parameters ``a``, ``b``, ``c`` and ``d``.
        synapse: As for ``leaky_integrate_and_fire``.
        noise: The amplitude of white noise on ``v``.
    """
    params = dict(zip("abcd", chosen(PATTERNS, pattern, "pattern"), strict=True))
    return _cell(
        IZHIKEVICH,
        params | {"peak": 30},
        {"v": -65, "u": -65 * params["b"]},
        chosen(SYNAPSES, synapse, "synapse"),
        noise,
        spike="v >= peak",
        reset="v = c; u += d",
    )


def quadratic_integrate_and_fire(
    eta: float = -1.0, synapse: str = "jumps", *, noise: float = 0.0
) -> nested.Particle:
    """The cell of Montbrió, Pazó and Roxin (2015), whose potential and current have no units.

    It fires at ``peak``, and is then held for the time that it would take to pass through
    infinity and return to ``-peak``. It starts at rest, or at 0 if it has none.

    Args:
        eta: The excitability. Above 0, the cell fires with the period pi / sqrt(eta).
        synapse: As for ``leaky_integrate_and_fire``, but without ``"conductances"``.
        noise: The amplitude of white noise on ``v``.
    """
    return _cell(
        QUADRATIC,
        {"eta": eta, "peak": 100},
        {"v": -math.sqrt(max(-finite(eta, "eta"), 0))},
        chosen(CURRENTS, synapse, "synapse"),
        noise,
        dt=0.001,
        spike="v >= peak",
        # The peak was passed 1/peak - 1/v before the step's end. The cell keeps that lead.
        reset="v = -1/(2/peak - 1/v)",
        refractory="2/peak",
    )
