"""The canonical microcircuit (Bastos et al. 2012), with the default values of SPM, per ms."""

from collections.abc import Collection, Mapping

import nested
from scales._arguments import finite
from scales._population import RECEPTORS, population

TIME_CONSTANTS = {"ss": 2.0, "sp": 2.0, "ii": 16.0, "dp": 28.0}

INTRINSIC = {
    ("ss", "ss"): -0.8, ("ss", "sp"): 0.8, ("ss", "ii"): 0.8,
    ("sp", "ss"): -0.8, ("sp", "sp"): -0.8,
    ("ii", "ss"): -1.6, ("ii", "ii"): -0.8, ("ii", "dp"): -0.4,
    ("dp", "ii"): 0.4, ("dp", "dp"): -0.2,
}  # fmt: skip

EXTRINSIC = {
    ("forward", "ss"): 0.2, ("forward", "dp"): 0.1,
    ("backward", "sp"): -0.2, ("backward", "ii"): -0.1,
    ("stimulus", "ss"): 0.032,
}  # fmt: skip


def circuit(
    time_constants: Mapping[str, float],
    weights: Mapping[tuple[str, str], float],
    active: Collection[str],
    scale: str,
    neurons: int | None,
    cell: nested.Particle | None,
    noise: float,
) -> nested.Particle:
    """Populations joined by named links. A source that is not a population is an input."""
    parts = {
        name: population(
            neurons, cell=cell, tau=None if cell else tau, noise=finite(noise, "noise") / tau
        )
        for name, tau in time_constants.items()
    }
    inputs = list(dict.fromkeys(source for source, _ in weights if source not in parts))
    links = []
    for (source, target), weight in weights.items():
        port = "I" if cell is None or source == "stimulus" else RECEPTORS[weight < 0]
        links.append(
            nested.Link(
                source if source in inputs else f"{source}.rate",
                f"{target}.{port}",
                weight if cell is None else 1.0 if port == "I" else abs(weight),
                name=f"{source}_to_{target}",
            )
        )
    return nested.compose(
        parts, links, inputs=inputs, blanket={"sensory": inputs, "active": active}, scale=scale
    )


def column(
    neurons: int | None = None, *, cell: nested.Particle | None = None, noise: float = 0.0
) -> nested.Particle:
    """A cortical column of four populations, each a mass or that many neurons.

    The spiny stellate cells ``ss`` and the inhibitory interneurons ``ii`` are internal. The
    superficial and deep pyramidal cells, ``sp`` and ``dp``, are active. The inputs are sensory:
    ``forward`` takes the rate of ``sp`` in lower columns, ``backward`` that of ``dp`` in higher
    ones, and ``stimulus`` is SPM's u. Links are named like ``sp_to_ss``, and have no delay.

    ``noise`` is white noise in the synaptic input of every population or neuron. With a spiking
    ``cell``, each weight is an excitatory or inhibitory conductance, and ``stimulus`` a current.
    """
    weights, active = INTRINSIC | EXTRINSIC, ["sp", "dp"]
    return circuit(TIME_CONSTANTS, weights, active, "column", neurons, cell, noise)
