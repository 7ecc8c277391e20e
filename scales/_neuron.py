"""The unit of the paper's Fig. 3."""

import nested
from scales._arguments import finite

# The second state is called a conductance in the paper and in SPM; it is the potential's slope.
# The rate is SPM's sigmoid, 1/(1 + exp(-2v/3)) - 1/2, in a form that is accurate near rest.
EQUATIONS = """
dv/dt = w
dw/dt = (I - 2*w - v/tau) / tau
rate = tanh(v/3) / 2
"""


def synaptic_unit(scale: str, tau: float, noise: float) -> nested.Particle:
    """A neuron and a neural mass have these same equations, at different scales."""
    return nested.unit(
        EQUATIONS,
        params={"tau": tau},
        inputs=["I"],
        noise={"w": noise} if finite(noise, "noise") else None,
        blanket={"sensory": ["I"], "active": ["v"]},
        scale=scale,
        dt=0.1,
    )


def neuron(*, tau: float = 8.0, noise: float = 0.0) -> nested.Particle:
    """A neuron whose potential ``v`` is active, conductance ``w`` internal and input ``I`` sensory.

    ``rate`` is its firing relative to rest, ``tau`` its time constant in ms, and ``noise`` the
    amplitude of the noise on ``w``.
    """
    return synaptic_unit("neuron", tau, noise)


def neuron_pair(
    forward: float = 0.4, backward: float = 0.4, *, tau: float = 8.0, noise: float = 0.0
) -> nested.Particle:
    """Fig. 3: the neurons ``pre`` and ``post``, whose potentials screen their conductances.

    The blanket is declared from the side of ``post``. The links ``forward`` and ``backward``
    have the figure's weights A_mu and A_eta, per ms.
    """
    cell = neuron(tau=tau, noise=noise)
    return nested.compose(
        {"pre": cell, "post": cell},
        [
            nested.Link("pre.rate", "post.I", forward, name="forward"),
            nested.Link("post.rate", "pre.I", backward, name="backward"),
        ],
        blanket={"sensory": ["pre.v"], "active": ["post.v"], "external": ["pre.w"]},
    )
