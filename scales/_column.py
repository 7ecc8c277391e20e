"""The canonical microcircuit (Bastos et al. 2012), with the default values of SPM, per ms."""

import numbers

import nested
from scales._population import population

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


def column(neurons: int | None = None, *, noise: float = 0.0) -> nested.Particle:
    """A cortical column of four populations, each a mass or that many neurons.

    The spiny stellate cells ``ss`` and the inhibitory interneurons ``ii`` are internal. The
    superficial and deep pyramidal cells, ``sp`` and ``dp``, are active. The inputs are sensory:
    ``forward`` takes the rate of ``sp`` in lower columns, ``backward`` that of ``dp`` in higher
    ones, and ``stimulus`` is SPM's u. Links are named like ``sp_to_ss``, and have no delay.

    ``noise`` is white noise in the synaptic input of every population or neuron.
    """
    if not isinstance(noise, float | numbers.Real):
        raise nested.NestedError(f"noise must be a number, or 0 for none, got {noise!r}.")
    parts = {
        name: population(neurons, tau=tau, noise=noise / tau)
        for name, tau in TIME_CONSTANTS.items()
    }
    inputs = ["forward", "backward", "stimulus"]
    links = [
        nested.Link(
            source if source in inputs else f"{source}.rate",
            f"{target}.I",
            weight,
            name=f"{source}_to_{target}",
        )
        for (source, target), weight in (INTRINSIC | EXTRINSIC).items()
    ]
    return nested.compose(
        parts,
        links,
        inputs=inputs,
        blanket={"sensory": inputs, "active": ["sp", "dp"]},
        scale="column",
    )
