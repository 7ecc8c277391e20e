"""Theta neurons, and their exact mean field (Luke, Barreto and So 2013)."""

import math

import numpy as np

import nested
from scales._arguments import count, finite

NEURON = """
dtheta/dt = 1 - x + (1 + x)*(eta + I)
x = cos(theta)
y = sin(theta)
rate = 2/3 * (1 - x)**2
"""

# The real and imaginary parts of dZ/dt = -i (Z - 1)**2/2 + (Z + 1)**2 (-width + i drive)/2.
MEAN_FIELD = """
dx/dt = (x - 1)*y - width*((x + 1)**2 - y**2)/2 - drive*(x + 1)*y
dy/dt = (y**2 - (x - 1)**2)/2 - width*(x + 1)*y + drive*((x + 1)**2 - y**2)/2
drive = centre + I + coupling*rate
rate = 1 - 4/3*x + (x**2 - y**2)/3
"""


def theta_neuron(eta: float = 0.2, *, dt: float = 0.01) -> nested.Particle:
    """A phase ``theta`` that spikes as it passes pi, with the excitability ``eta``.

    ``rate`` is the pulse that it sends, and ``x`` and ``y`` are its place on the unit circle.
    """
    return nested.unit(
        NEURON,
        params={"eta": eta},
        inputs=["I"],
        blanket={"sensory": ["I"], "active": ["theta"]},
        scale="neuron",
        dt=dt,
    )


def theta_population(
    neurons: int = 2000, centre: float = 0.2, width: float = 0.1, coupling: float = -2.0
) -> nested.Particle:
    """Theta neurons, ``cells``, with evenly spread phases and Lorentzian excitabilities.

    Each receives ``I``, plus ``coupling`` times the mean ``rate`` by the link ``recurrent``.
    ``x + iy`` is the mean of ``exp(i theta)``.
    """
    ranks = np.arange(count(neurons, "neurons", 10**8))
    quantiles = np.tan(np.pi * ((ranks + 1) / (neurons + 1) - 0.5))
    eta = finite(centre, "centre") + finite(width, "width") * quantiles
    # Steps of the golden ratio spread the phases evenly at every excitability.
    phases = 2 * np.pi * (ranks * (math.sqrt(5) - 1) / 2 % 1) - np.pi
    halvings = max(0, math.ceil(math.log2(1 + np.abs(eta).max() / 25)))  # for the fastest cells
    cells = theta_neuron(dt=0.01 / 2**halvings).repeat(neurons).set({"eta": eta, "theta": phases})
    return nested.compose(
        {"cells": cells},
        [nested.Link("I", "cells.I"), nested.Link("rate", "cells.I", coupling, name="recurrent")],
        inputs=["I"],
        outputs={name: f"cells.{name}" for name in ("rate", "x", "y")},
        blanket={"sensory": ["I"], "active": ["cells"]},
        scale="population",
        closed_form=_closed_form(centre, width, coupling),
    )


def _closed_form(centre: float, width: float, coupling: float) -> nested.Particle:
    """The coupling stays a link, so that its gain carries over."""
    return nested.compose(
        {"field": theta_mean_field(centre, width, 0)},
        [nested.Link("I", "field.I"), nested.Link("rate", "field.I", coupling, name="recurrent")],
        inputs=["I"],
        outputs={name: f"field.{name}" for name in ("rate", "x", "y")},
        blanket={"sensory": ["I"], "active": ["field"]},
        scale="population",
    )


def theta_mean_field(
    centre: float = 0.2, width: float = 0.1, coupling: float = -2.0
) -> nested.Particle:
    """The limit of ``theta_population`` for many neurons, with the same inputs and outputs."""
    return nested.unit(
        MEAN_FIELD,
        params={"centre": centre, "width": width, "coupling": coupling},
        inputs=["I"],
        blanket={"sensory": ["I"], "active": ["x", "y"]},
        scale="population",
        dt=0.01,
    )
