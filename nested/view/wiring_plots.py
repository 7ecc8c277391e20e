"""Plots of wiring and roles."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from nested._util.errors import NestedError
from nested.blankets.graph.weights import NO_ROLE, weighted_roles
from nested.blankets.partitions import Partition
from nested.blankets.repair.grades import FORBIDDEN
from nested.blankets.repair.thresholds import ThresholdCurve
from nested.blankets.roles import ROLES
from nested.view.axes import axes, legend, plain, require
from nested.view.roles import COLOURS, FORBIDDEN_COLOUR, MARKERS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NAMED = 40
MOST_ARROWS = 400
MOST_EDGES = 200_000
PIXELS = 1000


def graph(
    source: Any, partition: Partition | None = None, scale: str = "state", *, ax: Axes | None = None
) -> Axes:
    """The nodes at a scale on a ring, by role. Forbidden edges are red and dashed."""
    ax = axes(ax, (7.0, 5.2))
    from matplotlib.collections import LineCollection

    wiring, roles = weighted_roles(source, Partition() if partition is None else partition, scale)
    if len(wiring.weights) > MOST_EDGES:
        raise NestedError(
            f"{len(wiring.weights):,} edges are too many to draw. Use a coarser scale."
        )
    count = len(roles)
    angles = np.pi / 2 - 2 * np.pi * np.argsort(np.argsort(roles, kind="stable")) / max(1, count)
    places, size = np.c_[np.cos(angles), np.sin(angles)], float(np.clip(400 / max(1, count), 2, 15))
    wrong = np.isin(
        5 * roles[wiring.sources] + roles[wiring.targets],
        [5 * a + b for a, b in FORBIDDEN.values()],
    )
    for chosen, colour, style in ((~wrong, "0.6", "-"), (wrong, FORBIDDEN_COLOUR, "--")):
        ends = np.stack([places[wiring.sources[chosen]], places[wiring.targets[chosen]]], axis=1)
        if len(wrong) > MOST_ARROWS:
            faint = float(np.clip(150 / max(1, len(ends)), 0.04, 0.8))
            ax.add_collection(
                LineCollection(list(ends), colors=colour, linewidths=0.6, alpha=faint)
            )
            continue
        arrow = {
            "arrowstyle": "-|>",
            "color": colour,
            "linestyle": style,
            "connectionstyle": "arc3,rad=0.1",
        }
        for start, end in ends:
            ax.annotate(
                "", end, start, arrowprops=arrow | {"shrinkA": size * 0.7, "shrinkB": size * 0.7}
            )
    for at in np.unique(roles).tolist():
        role = ROLES[at] if at != NO_ROLE else "no role"
        label = role if partition else None
        ax.plot(
            *places[roles == at].T,
            MARKERS.get(role, "."),
            color=COLOURS.get(role, "0.4"),
            ms=size,
            label=label,
        )
    if wrong.any():
        ax.plot([], [], "--", color=FORBIDDEN_COLOUR, label="forbidden")
    for name, (x, y) in zip(wiring.names, places, strict=True) if count <= MOST_NAMED else ():
        sides: Any = {
            "ha": "center" if abs(x) < 0.05 else "left" if x > 0 else "right",
            "va": "center",
        }
        ax.annotate(
            plain(name),
            (x, y),
            (size * x, size * y),
            textcoords="offset points",
            fontsize=9 if count < 16 else 7,
            **sides,
        )
    reach = 1.9 if count <= MOST_NAMED else 1.1
    ax.set(xlim=(-reach, reach), ylim=(-1.25, 1.25), aspect="equal")
    ax.set_axis_off()
    legend(ax, markerscale=7 / size)
    return ax


def coupling(
    source: Any, partition: Partition, scale: str = "state", *, ax: Axes | None = None
) -> Axes:
    """The weights ``[target, source]`` in order of role, with the forbidden blocks outlined."""
    ax = axes(ax, (6.4, 5.2))
    from matplotlib.colors import LogNorm
    from matplotlib.patches import Rectangle

    wiring, roles = weighted_roles(source, partition, scale)
    count, ranks = len(roles), np.argsort(np.argsort(roles, kind="stable"))
    cells, image = ranks * min(count, PIXELS) // count, np.zeros((min(count, PIXELS),) * 2)
    np.maximum.at(image, (cells[wiring.targets], cells[wiring.sources]), wiring.weights)
    low, high = (wiring.weights.min(), wiring.weights.max()) if len(wiring.weights) else (1, 1)
    shown = ax.imshow(
        np.ma.masked_equal(image, 0),
        "Greys",
        LogNorm(low / 3, high),
        extent=(0, count, count, 0),
        interpolation="nearest",
    )
    ax.figure.colorbar(shown, ax=ax, label="weight", shrink=0.8)
    bounds = np.searchsorted(np.sort(roles), np.arange(NO_ROLE + 2))
    sizes = np.diff(bounds)
    for bound in bounds[1:-1]:
        ax.axhline(bound, color="0.7", lw=0.6)
        ax.axvline(bound, color="0.7", lw=0.6)
    for start, end in FORBIDDEN.values():
        corner = float(bounds[start]), float(bounds[end])
        ax.add_patch(
            Rectangle(
                corner,
                sizes[start],
                sizes[end],
                fc=(FORBIDDEN_COLOUR, 0.08),
                ec=FORBIDDEN_COLOUR,
                lw=1.5,
                ls="--",
            )
        )
    present = np.flatnonzero(sizes)
    names = [(*ROLES, "no role")[at] for at in present]
    for axis, turn in ((ax.xaxis, 30), (ax.yaxis, 0)):
        axis.set_ticks((bounds[:-1] + sizes / 2)[present], names, rotation=turn)
        for label in axis.get_ticklabels():
            label.set_color(COLOURS.get(label.get_text(), "0.4"))
    ax.set(xlabel="source", ylabel="target")
    return ax


def thresholds(curve: ThresholdCurve, *, ax: Axes | None = None) -> Axes:
    """The blanket's share of the nodes, the weight kept and the worst leak, at each threshold."""
    ax, sizes = axes(ax), require(curve, ThresholdCurve).sizes
    total = sum(sizes.values())
    for values, label, style in (
        (
            (sizes["active"] + sizes["sensory"]) / total,
            "nodes in the blanket",
            {"color": COLOURS["active"], "marker": "^"},
        ),
        (
            sizes["external"] / total,
            "external nodes",
            {"color": COLOURS["external"], "marker": "D"},
        ),
        (curve.weight_kept, "weight kept", {"color": "0.4"}),
        (
            np.max(list(curve.leak.values()), axis=0),
            "worst leak",
            {"color": FORBIDDEN_COLOUR, "linestyle": "--"},
        ),
    ):
        ax.plot(curve.thresholds, 100 * values, label=label, ms=4, **style)  # type: ignore[arg-type]
    ax.set(
        xlabel="least weight kept",
        ylabel="%",
        xscale="log" if curve.thresholds.min() > 0 else "linear",
    )
    legend(ax)
    return ax
