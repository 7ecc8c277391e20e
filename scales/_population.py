"""A population: one neural mass, or many neurons behind the same interface."""

import nested
from scales._neuron import neuron, synaptic_unit
from scales._synapses import synaptic_cell

RECEPTORS = ("excitation", "inhibition")


def population(
    neurons: int | None = None,
    *,
    cell: nested.Particle | None = None,
    tau: float = 8.0,
    noise: float = 0.0,
) -> nested.Particle:
    """A population with the input ``I`` and the outputs ``v`` and ``rate``.

    Given a number of neurons, it holds them as ``cells``. Each receives ``I``, and the outputs
    are their means.

    ``cell`` puts a spiking cell in the place of Fig. 3's unit, as a ``synaptic_cell`` unless it is
    one already. The population then has the inputs ``excitation`` and ``inhibition`` too.
    """
    if cell is None and neurons is None:
        return synaptic_unit("population", tau, noise)
    if cell is None:
        one, inputs, active = neuron(tau=tau, noise=noise), ["I"], ["cells.v"]
    elif noise:
        raise nested.NestedError("A spiking cell has its own noise: hodgkin_huxley(noise=...).")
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
