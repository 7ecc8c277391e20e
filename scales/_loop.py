"""A linear-Gaussian loop between an agent and its world, in discrete time."""

import nested
from scales._arguments import finite

EQUATIONS = """
eta[t] = 0.95*eta[t-1] - 0.5*a[t-1]
s[t] = (1 - share)*eta + share*bias
mu[t] = 0.9*mu[t-1] + 0.3*s
a[t] = mu
"""


def loop(share: float = 0.0) -> nested.Particle:
    """The world ``eta``, the senses ``s``, the internal state ``mu`` and the action ``a``.

    That ``share`` of the senses comes from a poor source, which has the mean ``bias`` and the
    standard deviation ``spread`` and nothing to do with the world.
    """
    if not 0 <= finite(share, "share") <= 1:
        raise nested.NestedError(f"share must be from 0 to 1, got {share}.")
    return nested.unit(
        EQUATIONS,
        params={"share": share, "bias": -1, "spread": 1.5},
        noise={"eta": 0.5, "s": "sqrt(0.5**2 + (share*spread)**2)", "mu": 0.5, "a": 0.5},
        blanket={"sensory": ["s"], "active": ["a"], "external": ["eta"]},
    )
