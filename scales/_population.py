"""A population: one neural mass, or many neurons behind the same interface."""

import nested
from scales._arguments import finite
from scales._neuron import neuron, synaptic_unit
from scales._synapses import synaptic_cell

RECEPTORS = ("excitation", "inhibition")


def population(
    neurons: int | None = None,
    *,
    cell: nested.Particle | None = None,
    tau: float | None = None,
    noise: float = 0.0,
) -> nested.Particle:
    """A population with the input ``I`` and the outputs ``v`` and ``rate``.

    Given a number of neurons, it holds them as ``cells``. Each receives ``I``, and the outputs
    are their means.

    ``cell`` puts a spiking cell in the place of Fig. 3's unit, as a ``synaptic_cell`` unless it is
    one already. The population then has the inputs ``excitation`` and ``inhibition`` too,
    and ``tau`` and ``noise``, which belong to Fig. 3's unit, are left out.
    """
    if cell is not None and (tau is not None or finite(noise, "noise")):
        raise nested.NestedError("A spiking cell has its own time constants and noise. Set those.")
    tau = 8.0 if tau is None else tau
    if cell is None and neurons is None:
        return synaptic_unit("population", tau, noise)
    if cell is None:
        one, inputs, active = neuron(tau=tau, noise=noise), ["I"], ["cells.v"]
    else:
        wired = isinstance(cell, nested.Particle) and "synapses" in cell.parts
        one, inputs = cell if wired else synaptic_cell(cell), ["I", *RECEPTORS]
        active = ["cells.soma.v", "cells.synapses.s"]
    return nested.compose(
        {"cells": one.repeat(1 if neurons is None else neurons)},
        [nested.Link(name, f"cells.{name}") for name in inputs],
        inputs=inputs,
        outputs={"v": "cells.v", "rate": "cells.rate"},
        blanket={"sensory": inputs, "active": active},
        scale="population",
    )
