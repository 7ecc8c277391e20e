"""Plots of spikes."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from nested._util.errors import NestedError
from nested.model.paths.grammar import Paths
from nested.simulation.populations import PopulationSpikes, population_spikes
from nested.simulation.run import Run, spike_reader
from nested.view.axes import MOST_IN_LEGEND, axes, legend, plain, require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_POPULATIONS, MOST_NAMED = 200, 30
MOST_TICKED_CELLS = 100
MOST_AS_VECTORS = 10_000  # spikes. More would make a PDF or an SVG file slow to open.
MOST_OPAQUE = 100_000  # spikes. More would fill the axes with solid colour.
FAINTEST = 0.02
BINS = 200


def raster(
    run: Run,
    path: Paths = "",
    *,
    start: float | None = None,
    stop: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A mark for every spike, with a row for each cell and a band of colour for each population.

    Args:
        run: A run that recorded spikes.
        path: The cells, by default all. Each innermost repeat among them is a population, and so
            is each path of a list. Poisson sources that are linked pairwise are drawn only if
            a path has nothing else.
        start: Draw the spikes after this time. By default, from the run's start.
        stop: And up to this one. By default, its end.
        ax: The axes to draw on. By default, new ones.
    """
    bounds = spike_reader(require(run, Run)).bounds(start, stop, None)
    populations = _drawable(population_spikes(run, path, bounds))
    ax, sizes = axes(ax), np.array([own.size for own in populations])
    firsts, rows = np.cumsum(sizes) - sizes, int(sizes.sum())
    count = sum(len(own.steps) for own in populations)
    if rows <= MOST_TICKED_CELLS:
        marker, size = "|", min(12, 200 / rows)
    else:
        marker, size = "s", float(np.clip(200 / math.sqrt(count + 1), 0.7, 2))
    for own, first in zip(populations, firsts, strict=True):
        ax.plot(
            own.steps * run.dt,
            first + own.cells,
            marker,
            markersize=size,
            markeredgewidth=float(marker == "|"),
            alpha=float(np.clip(MOST_OPAQUE / (count + 1), FAINTEST, 1)),
            rasterized=count > MOST_AS_VECTORS,
            label=plain(own.name),
        )
    ax.set(xlabel="time", xlim=bounds * run.dt, ylim=(rows - 0.5, -0.5))
    if 1 < len(populations) <= MOST_NAMED:
        names = [plain(own.name) for own in populations]
        ax.set_yticks(firsts + (sizes - 1) / 2, names, fontsize="small")
    else:
        ax.set(ylabel="cell")
        ax.locator_params(axis="y", integer=True, min_n_ticks=1)
    return ax


def rates(
    run: Run,
    path: Paths = "",
    *,
    every: float | None = None,
    start: float | None = None,
    stop: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each population's mean rate against time, in the colours of ``raster``.

    Args:
        run: A run that recorded spikes.
        path: As for ``raster``.
        every: The length of a bin. By default, there are 200, or one for each step.
        start: As for ``raster``.
        stop: As for ``raster``.
        ax: The axes to draw on. By default, new ones.
    """
    bounds = spike_reader(require(run, Run)).bounds(start, stop, every)
    if every is None:  # bins of nearly one length, since a short last one would be noisy
        bounds = np.unique(np.linspace(bounds[0], bounds[-1], BINS + 1).round().astype(np.int64))
    populations = _drawable(population_spikes(run, path, bounds))
    ax, width = axes(ax), 1.3 if len(populations) <= MOST_IN_LEGEND else 0.5
    for own in populations:
        counts = np.bincount(np.searchsorted(bounds[1:], own.steps), minlength=len(bounds) - 1)
        heights = counts / (own.size * np.diff(bounds) * run.dt)
        ax.step(bounds * run.dt, np.r_[heights[0], heights], lw=width, label=plain(own.name))
    ax.set(xlabel="time", ylabel="spikes per cell and unit of time", xlim=bounds[[0, -1]] * run.dt)
    ax.set_ylim(bottom=0)
    legend(ax)
    return ax


def _drawable(populations: list[PopulationSpikes]) -> list[PopulationSpikes]:
    if len(populations) > MOST_POPULATIONS:
        raise NestedError(
            f"That is {len(populations):,} populations to draw, and the limit is "
            f"{MOST_POPULATIONS}. Give a list of paths, each of which is drawn as one."
        )
    return populations
