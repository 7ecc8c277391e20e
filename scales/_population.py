"""A population: one neural mass, or many neurons behind the same interface."""

import nested
from scales._neuron import neuron, synaptic_unit


def population(
    neurons: int | None = None, *, tau: float = 8.0, noise: float = 0.0
) -> nested.Particle:
    """A population with the input ``I`` and the outputs ``v`` and ``rate``.

    Given a number of neurons, it holds them as ``cells``. Each receives ``I``, and the outputs
    are their means.
    """
    if neurons is None:
        return synaptic_unit("population", tau, noise)
    return nested.compose(
        {"cells": neuron(tau=tau, noise=noise).repeat(neurons)},
        [nested.Link("I", "cells.I")],
        inputs=["I"],
        outputs={"v": "cells.v", "rate": "cells.rate"},
        blanket={"sensory": ["I"], "active": ["cells.v"]},
        scale="population",
    )
