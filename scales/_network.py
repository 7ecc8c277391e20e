"""Networks of columns: a chain, as in the paper's Fig. 4, or a real connectome."""

import math
import os

import numpy as np

import nested
from scales._arguments import finite
from scales._column import column


def default_noise(noise: float | None, cell: nested.Particle | None) -> float:
    """Enough for visible activity. A spiking cell brings its own."""
    return 0.5 * (cell is None) if noise is None else noise


def hierarchy(
    n: int,
    delay: float = 8.0,
    *,
    neurons: int | None = None,
    cell: nested.Particle | None = None,
    noise: float = 0.0,
) -> nested.Particle:
    """A chain of ``n`` columns, ``cols``, the lowest first.

    The link ``forward`` carries each column's ``sp`` up, and ``backward`` its ``dp`` down, both
    after ``delay`` ms. The chain senses through its stimuli and the free input at each end, and
    acts through the lowest ``dp`` and the highest ``sp``.
    """
    columns = column(neurons, cell=cell, noise=noise).repeat(n)
    ends = {
        "forward": ("cols[:-1].sp.rate", "cols[1:].forward"),
        "backward": ("cols[1:].dp.rate", "cols[:-1].backward"),
    }
    links = [
        nested.Link(*paths, delay=delay, name=name, pairwise=True) for name, paths in ends.items()
    ]
    return nested.compose(
        {"cols": columns},
        links if len(columns.parts) > 1 else [],
        blanket={
            "sensory": ["cols.stimulus", "cols[0].forward", "cols[-1].backward"],
            "active": ["cols[0].dp", "cols[-1].sp"],
        },
        scale="network",
    )


def network(
    connectome: nested.Connectome | str | os.PathLike[str],
    *,
    speed: float = 4.0,
    coupling: float = 8.0,
    neurons: int | None = None,
    cell: nested.Particle | None = None,
    noise: float | None = None,
) -> nested.Particle:
    """A column on each region of a connectome, or of the file that holds one.

    The link ``tracts`` carries each column's ``sp`` to the ``forward`` input of others, delayed
    by tract length over ``speed`` (mm per ms). A region's connection to itself is left out, and
    weights are scaled so that the strongest total input is ``coupling``.

    If every label differs, the columns are ``cols[label]``. Otherwise those that share a label
    are ``regions[label].cols``, at the scale ``"region"``, with labels in order of first use.
    """
    if not isinstance(connectome, nested.Connectome):
        connectome = nested.read_connectome(connectome)
    if not isinstance(speed, int | float | np.number) or not 0 < speed <= math.inf:
        raise nested.NestedError(f"speed must be a positive number of mm per ms, got {speed!r}.")
    members: dict[str, list[int]] = {}
    for position, label in enumerate(connectome.labels):
        members.setdefault(label, []).append(position)
    order = np.concatenate(list(members.values()))
    weights = connectome.weights[np.ix_(order, order)]
    np.fill_diagonal(weights, 0)
    weights *= finite(coupling, "coupling") / (np.abs(weights).sum(axis=1).max() or 1)
    delay = 0.0 if connectome.lengths is None else connectome.lengths[np.ix_(order, order)] / speed

    one = column(neurons, cell=cell, noise=default_noise(noise, cell))
    if len(members) == len(order):
        parts, cols = {"cols": one.repeat(members)}, "cols"
    else:
        parts, cols = {"regions": _regions(one, members)}, "regions.cols"
    return nested.compose(
        parts,
        [nested.Link(f"{cols}.sp.rate", f"{cols}.forward", weights, delay, name="tracts")],
        blanket={
            "sensory": [f"{cols}.stimulus", f"{cols}.backward"],
            "active": [f"{cols}.sp", f"{cols}.dp"],
        },
        scale="network",
    )


def _regions(one: nested.Particle, members: dict[str, list[int]]) -> nested.Particle:
    blanket = {
        "sensory": ["cols.forward", "cols.backward", "cols.stimulus"],
        "active": ["cols.sp", "cols.dp"],
    }
    regions = one.repeat(members)
    for at, positions in enumerate(members.values()):
        region = nested.compose(
            {"cols": one.repeat(len(positions))}, blanket=blanket, scale="region"
        )
        regions = regions.replace(f"[{at}]", region)
    return regions
