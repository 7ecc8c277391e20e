"""Graded synapses and gap junctions, for any cell with a potential ``v`` and a current ``I``."""

from typing import Any

import numpy as np

import nested
from scales._arguments import resting_potential

# Transmitter is released while the potential is above the threshold (Wang and Buzsáki 1996).
SYNAPSES = """
ds/dt = rise*sigmoid((v - threshold)/slope)*(1 - s) - s/tau
current = conductance * (excitation*(E_excitatory - v) + inhibition*(E_inhibitory - v))
"""


def synaptic_cell(
    cell: nested.Particle, *, conductance: float = 1.0, tau: float = 5.0
) -> nested.Particle:
    """A cell, as ``soma``, with graded conductance-based ``synapses``.

    Link the output ``rate``, the share of its synapses that are open, to the input ``excitation``
    or ``inhibition`` of others, with positive weights in units of ``conductance``. ``tau`` is
    their decay time. ``I`` and ``v`` are the soma's.

    Release starts at a potential of 0, where excitation also reverses. Inhibition reverses at
    1.25 times the resting potential. Each is a parameter of ``synapses``.
    """
    if (rest := resting_potential(cell)) >= 0:
        raise nested.NestedError(
            f"The cell starts at v = {rest}. Graded synapses need a cell that starts at rest "
            "below 0, and spikes above it."
        )
    params = {"conductance": conductance, "tau": tau, "rise": 4, "threshold": 0}
    params |= {"slope": -rest / 30, "E_excitatory": 0, "E_inhibitory": 1.25 * rest}
    receptors = ["excitation", "inhibition"]
    synapses = nested.unit(SYNAPSES, params=params, inputs=["v", *receptors], dt=0.1)
    links = [nested.Link(name, f"synapses.{name}") for name in receptors]
    links += [nested.Link("soma.v", "synapses.v"), nested.Link(["I", "synapses.current"], "soma.I")]
    return nested.compose(
        {"soma": cell, "synapses": synapses},
        links,
        inputs=["I", *receptors],
        outputs={"v": "soma.v", "rate": "synapses.s"},
        blanket={"sensory": ["I", *receptors], "active": ["soma.v", "synapses.s"]},
        scale="neuron",
    )


def gap_junctions(cells: str, conductances: Any, *, name: str = "gap") -> nested.Link:
    """A link that gives cell i the current ``sum(conductances[i, j] * (v[j] - v[i]))``.

    ``cells`` is the path of the cells. The matrix may be dense or sparse, and is symmetric
    unless the junctions rectify.
    """
    import scipy.sparse

    ends = f"{cells}.v", f"{cells}.I"
    weights = nested.Link(*ends, conductances, name=name).weight
    if np.ndim(weights) != 2 or not 0 < weights.shape[0] == weights.shape[1] or weights.min() < 0:
        raise nested.NestedError(
            f"conductances must be a square matrix with no negative entry, got shape "
            f"{np.shape(weights)}."
        )
    return nested.Link(*ends, weights - scipy.sparse.diags_array(weights.sum(axis=1)), name=name)
