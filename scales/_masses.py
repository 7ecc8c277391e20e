"""Two classic neural masses."""

import nested
from scales._arguments import finite

# Each of y0, y1 and y2 is a postsynaptic potential, and the matching z is its slope.
JANSEN_RIT = """
dy0/dt = z0
dy1/dt = z1
dy2/dt = z2
dz0/dt = A*a*rate - 2*a*z0 - a**2*y0
dz1/dt = A*a*(p + I + 0.8*C*vmax*sigmoid(r*(C*y0 - v0))) - 2*a*z1 - a**2*y1
dz2/dt = B*b*0.25*C*vmax*sigmoid(r*(0.25*C*y0 - v0)) - 2*b*z2 - b**2*y2
v = y1 - y2
rate = vmax*sigmoid(r*(v - v0))
"""

# Each sigmoid is lowered so that it is 0 at 0, and k is its maximum.
WILSON_COWAN = """
de/dt = (-e + (ke - e)*(sigmoid(ae*(wee*e - wei*i + P + I - the)) + ke - 1)) / tau
di/dt = (-i + (ki - i)*(sigmoid(ai*(wie*e - wii*i + Q - thi)) + ki - 1)) / tau
ke = sigmoid(ae*the)
ki = sigmoid(ai*thi)
rate = e
"""


def jansen_rit(p: float = 0.22, *, noise: float = 0.0) -> nested.Particle:
    """The column of Jansen and Rit (1995), in mV and spikes per ms.

    The input ``I`` adds to the drive ``p``, at whose default there is an alpha rhythm. ``noise``
    is white noise in that drive. The two potentials that make up ``v`` and ``rate`` are active.
    """
    params = {"A": 3.25, "B": 22, "a": 0.1, "b": 0.05, "C": 135, "vmax": 0.005, "r": 0.56, "v0": 6}
    return nested.unit(
        JANSEN_RIT,
        params=params | {"p": p} | ({"noise": noise} if finite(noise, "noise") else {}),
        inputs=["I"],
        noise={"z1": "A*a*noise"} if finite(noise, "noise") else None,
        blanket={"sensory": ["I"], "active": ["y1", "y2"]},
        scale="column",
        dt=0.25,
    )


def wilson_cowan(drive: float = 1.25, *, noise: float = 0.0) -> nested.Particle:
    """The excitatory and inhibitory activities ``e`` and ``i`` of Wilson and Cowan (1972).

    The input ``I`` adds to the ``drive``, ``P``, at whose default they oscillate. ``e``, which is
    also the ``rate``, is active.
    """
    params = {"wee": 16, "wei": 12, "wie": 15, "wii": 3, "ae": 1.3, "the": 4, "ai": 2, "thi": 3.7}
    return nested.unit(
        WILSON_COWAN,
        params=params | {"P": drive, "Q": 0, "tau": 8},
        inputs=["I"],
        noise={"e": noise, "i": noise} if finite(noise, "noise") else None,
        blanket={"sensory": ["I"], "active": ["e"]},
        scale="population",
        dt=0.1,
    )
