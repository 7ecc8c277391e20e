"""The cortical microcircuit of Potjans and Diesmann (2014). Matrices are [target, source]."""

import math
import warnings

import numpy as np
from numpy.typing import NDArray

import nested
from scales._arguments import chosen, generator, positive
from scales._integrate_and_fire import leaky_integrate_and_fire
from scales._spiking_population import spiking_population

NAMES = ("L23E", "L23I", "L4E", "L4I", "L5E", "L5I", "L6E", "L6I")
SIZES = np.array([20683, 5834, 21915, 5479, 4850, 1065, 14395, 2948])
PROBABILITIES = np.array([
    [0.1009, 0.1689, 0.0437, 0.0818, 0.0323, 0.0,    0.0076, 0.0],
    [0.1346, 0.1371, 0.0316, 0.0515, 0.0755, 0.0,    0.0042, 0.0],
    [0.0077, 0.0059, 0.0497, 0.135,  0.0067, 0.0003, 0.0453, 0.0],
    [0.0691, 0.0029, 0.0794, 0.1597, 0.0033, 0.0,    0.1057, 0.0],
    [0.1004, 0.0622, 0.0505, 0.0057, 0.0831, 0.3726, 0.0204, 0.0],
    [0.0548, 0.0269, 0.0257, 0.0022, 0.06,   0.3158, 0.0086, 0.0],
    [0.0156, 0.0066, 0.0211, 0.0166, 0.0572, 0.0197, 0.0396, 0.2252],
    [0.0364, 0.001,  0.0034, 0.0005, 0.0277, 0.008,  0.0658, 0.1443],
])  # fmt: skip
BACKGROUND = 0.008 * np.array([1600, 1500, 2100, 1900, 2000, 1900, 2900, 2100])  # at 8 Hz each
THALAMIC_CELLS = 902
THALAMIC_PROBABILITIES = np.array([0, 0, 0.0983, 0.0619, 0, 0, 0.0512, 0.0196])

# From NEST's version of the model: the rates at full scale, and potentials that start near them.
RATES = np.array([0.903, 2.965, 4.414, 5.876, 7.569, 8.633, 1.105, 7.829]) / 1000
V_MEAN = (-68.28, -63.16, -63.33, -63.45, -63.11, -61.66, -66.72, -61.43)
V_SPREAD = (5.36, 4.57, 4.74, 4.94, 4.94, 4.55, 5.46, 4.48)

TAU, TAU_SYN, REST, THRESHOLD = 10.0, 0.5, -65.0, -50.0
# The jump in the current for a potential that peaks at 0.15 mV: 87.8 pA through 40 megohms.
WEIGHT = 0.15 * math.pow(TAU / TAU_SYN, TAU / (TAU - TAU_SYN))
WEIGHTS = WEIGHT * np.tile([1.0, -4.0], (8, 4))
WEIGHTS[NAMES.index("L23E"), NAMES.index("L4E")] *= 2
DELAYS = (1.5, 0.75) * 4  # by source
WEIGHT_SPREAD, DELAY_SPREAD, DELAY_STEP = 0.1, 0.5, 0.1

BYTES_PER_SYNAPSE = 21  # the model holds 20


def potjans_diesmann(
    scale: float = 0.1,
    *,
    in_degree_scale: float | None = None,
    background: str = "poisson",
    seed: int = 0,
) -> nested.Particle:
    """A column of eight populations of leaky cells, ``L23E`` and ``L23I`` to ``L6E`` and ``L6I``.

    Each population has ``cells`` and the output ``rate``, in spikes per ms. The column's input
    ``drive`` is the rate of each of the paper's 902 thalamic cells, which reach layers 4 and 6.
    ``L23E``, ``L5E`` and ``L6E``, which project out of a column, are active.

    Links are named like ``L4E_to_L23E``. Each edge has its own weight and delay. A pair of cells
    that is drawn several times has one edge, with the sum of the weights and one delay.

    Args:
        scale: The share of the 77,169 cells. At 1 there are 299 million synapses, in 5.3 GiB.
        in_degree_scale: The share of each cell's synapses, by default ``scale``. Weights are
            divided by its square root, and each cell's ``bias`` restores its mean input at the
            full model's rates (van Albada, Helias and Diesmann 2015).
        background: ``"poisson"`` for spikes, or ``"dc"`` for their mean current.
        seed: Fixes the wiring, the weights, the delays and the initial potentials.

    Raises:
        NestedError: If the column would not fit in memory.
    """
    scale, rng = positive(scale, "scale"), generator(seed)
    share = scale if in_degree_scale is None else positive(in_degree_scale, "in_degree_scale")
    poisson = chosen({"poisson": True, "dc": False}, background, "background")
    sizes = np.maximum(1, np.rint(scale * SIZES))
    degrees = _in_degrees(PROBABILITIES, SIZES[:, None], SIZES)
    draws = np.rint(share * degrees * sizes[:, None])
    edges = np.minimum(draws, np.outer(sizes, sizes)).sum()
    nested.require_memory(
        BYTES_PER_SYNAPSE * edges,
        f"A column of {sizes.sum():.6g} cells and {edges:.3g} synapses",
        "Lower scale or in_degree_scale.",
    )

    # Spikes that are fewer by this share, and larger by 1/root, bring only root times the mean.
    root = math.sqrt(share)
    current_per_drive = TAU_SYN * WEIGHT * (1 - root if poisson else 1)
    biases = current_per_drive * BACKGROUND + (1 - root) * TAU_SYN * (WEIGHTS * degrees) @ RATES
    if not poisson and (REST + biases[::2] < THRESHOLD).all():
        warnings.warn(
            f"With {share:g} of the in-degrees, a constant background leaves every excitatory "
            "cell below threshold. Raise in_degree_scale, or use background='poisson'.",
            stacklevel=2,
        )
    cell = leaky_integrate_and_fire("one_current").set(
        {"tau": TAU, "tau_syn": TAU_SYN, "rest": REST, "reset": REST, "threshold": THRESHOLD}
    )
    parts = {}
    for at, size in enumerate(map(int, sizes)):
        values = {"v": rng.normal(V_MEAN[at], V_SPREAD[at], size), "bias": biases[at]}
        parts[NAMES[at]] = spiking_population(
            cell.repeat(size).set(values),
            "syn",
            background=share * BACKGROUND[at] if poisson else None,
            weight=WEIGHT / root,
            spikes_per_drive=share,
            current_per_drive=current_per_drive,
        )

    # A link copies its matrices. With the largest first, the copies fit in the room for the rest.
    pairs = sorted(map(tuple, np.argwhere(PROBABILITIES)), key=lambda pair: -draws[pair])
    links = {(t, s): _projection(rng, t, s, sizes, int(draws[t, s]), 1 / root) for t, s in pairs}
    thalamic = [
        nested.Link("drive", f"{name}.drive", degree, name=f"drive_to_{name}")
        for name, degree in zip(
            NAMES, _in_degrees(THALAMIC_PROBABILITIES, SIZES, THALAMIC_CELLS), strict=True
        )
        if degree
    ]
    return nested.compose(
        parts,
        [*thalamic, *map(links.__getitem__, sorted(links))],
        inputs=["drive"],
        blanket={"sensory": ["drive"], "active": ["L23E", "L5E", "L6E"]},
        scale="column",
    )


def _in_degrees(
    probabilities: NDArray[np.float64], targets: NDArray[np.int64], sources: NDArray[np.int64] | int
) -> NDArray[np.float64]:
    """The draws for each target that leave a pair joined with this probability (Eq. 1)."""
    return np.asarray(np.log1p(-probabilities) / np.log1p(-1 / (targets * sources)) / targets)


def _projection(
    rng: np.random.Generator,
    target: int,
    source: int,
    sizes: NDArray[np.float64],
    draws: int,
    gain: float,
) -> nested.Link:
    weights = nested.connect.total(
        int(sizes[target]), int(sizes[source]), draws, seed=int(rng.integers(2**63))
    )
    # The sum of n normal weights has n times the mean, and sqrt(n) times the spread.
    weights.data += WEIGHT_SPREAD * np.sqrt(weights.data) * rng.standard_normal(weights.nnz)
    weights.data *= gain * WEIGHTS[target, source]
    delays = _delays(rng, DELAYS[source], weights.nnz), weights.indices, weights.indptr
    return nested.Link(
        f"{NAMES[source]}.cells.spike",
        f"{NAMES[target]}.cells.syn",
        weights,
        type(weights)(delays, shape=weights.shape),
        name=f"{NAMES[source]}_to_{NAMES[target]}",
    )


def _delays(rng: np.random.Generator, mean: float, count: int) -> NDArray[np.float64]:
    """Normal, and rounded to the paper's step. Those of less than one step are drawn again."""
    delays = DELAY_STEP * np.rint(rng.normal(mean, DELAY_SPREAD * mean, count) / DELAY_STEP)
    if len(short := np.flatnonzero(delays <= 0)):
        delays[short] = _delays(rng, mean, len(short))
    return delays
