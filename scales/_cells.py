"""The cells of the paper's Table 1, in their textbook forms. Each starts at rest."""

from collections.abc import Mapping

import nested
from scales._arguments import finite

HODGKIN_HUXLEY = """
dv/dt = (I + gNa*m**3*h*(ENa - v) + gK*n**4*(EK - v) + gL*(EL - v)) / C
dm/dt = 0.1*(v + 40)/(1 - exp(-(v + 40)/10))*(1 - m) - 4*exp(-(v + 65)/18)*m
dh/dt = 0.07*exp(-(v + 65)/20)*(1 - h) - h/(1 + exp(-(v + 35)/10))
dn/dt = 0.01*(v + 55)/(1 - exp(-(v + 55)/10))*(1 - n) - 0.125*exp(-(v + 65)/80)*n
"""

FITZHUGH_NAGUMO = """
dv/dt = v - v**3/3 - w + I
dw/dt = (v + a - b*w) / tau
"""

MORRIS_LECAR = """
dv/dt = (I + gCa*m*(ECa - v) + gK*w*(EK - v) + gL*(EL - v)) / C
dw/dt = phi * cosh((v - V3)/(2*V4)) * ((1 + tanh((v - V3)/V4))/2 - w)
m = (1 + tanh((v - V1)/V2)) / 2
"""


def _cell(
    equations: str, params: Mapping[str, float], rest: Mapping[str, float], dt: float, noise: float
) -> nested.Particle:
    return nested.unit(
        equations,
        params=params,
        inputs=["I"],
        init=rest,
        noise={"v": noise} if finite(noise, "noise") else None,
        blanket={"sensory": ["I"], "active": ["v"]},
        scale="neuron",
        dt=dt,
    )


def hodgkin_huxley(*, noise: float = 0.0) -> nested.Particle:
    """The squid axon (Hodgkin and Huxley 1952), in mV, ms, µA/cm², mS/cm² and µF/cm².

    The current ``I`` is sensory, the potential ``v`` active, and the gates internal.
    """
    params = {"C": 1, "gNa": 120, "gK": 36, "gL": 0.3, "ENa": 50, "EK": -77, "EL": -54.387}
    rest = {"v": -64.996379331192, "m": 0.052955086813, "h": 0.59599412474, "n": 0.317732399761}
    return _cell(HODGKIN_HUXLEY, params, rest, 0.01, noise)


def fitzhugh_nagumo(*, noise: float = 0.0) -> nested.Particle:
    """FitzHugh's cell, whose potential ``v``, recovery ``w`` and current ``I`` have no units."""
    rest = {"v": -1.199408035244, "w": -0.624260044055}
    return _cell(FITZHUGH_NAGUMO, {"a": 0.7, "b": 0.8, "tau": 12.5}, rest, 0.05, noise)


def morris_lecar(*, noise: float = 0.0) -> nested.Particle:
    """The barnacle fibre (Morris and Lecar 1981), set to start firing at a Hopf point.

    Units are those of ``hodgkin_huxley``. ``w`` is the share of potassium channels that are open.
    """
    params = {"C": 20, "gCa": 4.4, "gK": 8, "gL": 2, "ECa": 120, "EK": -84, "EL": -60}
    params |= {"V1": -1.2, "V2": 18, "V3": 2, "V4": 30, "phi": 0.04}
    rest = {"v": -60.855382232309, "w": 0.014915024954}
    return _cell(MORRIS_LECAR, params, rest, 0.1, noise)
