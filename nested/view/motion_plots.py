"""Plots of what a model does."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from nested._util.arrays import Array, real_array
from nested._util.errors import NestedError
from nested.inference.fitting.fits import Fit
from nested.inference.fitting.spectra import CrossSpectra, cross_spectra
from nested.linear.continuation import Bifurcation, Branch
from nested.linear.linearisation import Linearisation, linearise
from nested.linear.system import System
from nested.model.particle import Particle, require_particle
from nested.model.paths.grammar import Paths
from nested.model.paths.kinds import STATE, named, state_addresses, variables
from nested.simulation.run import Run, stimuli_of
from nested.simulation.sweeps.result import Sweep, points_of
from nested.view.axes import MOST_IN_LEGEND, axes, legend, plain, require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LINES = 200
FEWEST_SAMPLES = 16
GRID = 60


def _lines(
    ax: Axes, x: Any, columns: Array, names: Any, style: str = "-", **options: Any
) -> list[Any]:
    if not 0 < (count := len(names)) <= MOST_LINES:
        raise NestedError(f"That is {count:,} lines to draw. Name from 1 to {MOST_LINES}.")
    options.setdefault("lw", 1.3 if count <= MOST_IN_LEGEND else 0.5)
    lines = ax.plot(x, np.reshape(columns, (len(x), count)), style, **options)
    for line, name in zip(lines, names, strict=True):
        line.set_label(plain(name))
    return lines


def traces(run: Run, paths: Paths | None = None, *, ax: Axes | None = None) -> Axes:
    """Variables against time. By default, all that were recorded."""
    ax, table = axes(ax), require(run, Run).to_pandas(paths)
    _lines(ax, run.time, table.to_numpy(), table.columns)
    ax.set(xlabel="time")
    legend(ax)
    return ax


def spectra(
    source: Any,
    paths: Paths,
    frequencies: Any = None,
    *,
    window: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Power against frequency: of a run by Welch's method, or of a model at some frequencies."""
    ax = axes(ax)
    frequencies = None if frequencies is None else np.ravel(real_array(frequencies, "frequencies"))
    if isinstance(source, Run):
        if len(source.time) < FEWEST_SAMPLES:
            raise NestedError(f"A spectrum needs a run of {FEWEST_SAMPLES} samples or more.")
        table, share = source.to_pandas(paths).iloc[1:-1], min(16, len(source.time) // 16)
        found = cross_spectra(table, window or np.ptp(table.index) / share)
        found = (
            found if frequencies is None else found.between(frequencies.min(), frequencies.max())
        )
        _lines(ax, found.frequencies, _powers(found), [f"{path}, run" for path in found.paths])
    elif frequencies is None:
        raise NestedError("A model's spectrum needs frequencies, in cycles per unit of time.")
    else:
        near = source if isinstance(source, Linearisation) else linearise(source)
        _lines(ax, frequencies, near.spectrum(paths, frequencies), near.paths(paths))
    ax.set(xlabel="cycles per unit of time", ylabel="power density", yscale="log")
    legend(ax)
    return ax


def _powers(found: CrossSpectra) -> Array:
    return np.asarray(np.einsum("fii->fi", found.values).real)


def phase_plane(
    model: Particle,
    ranges: Mapping[str, tuple[float, float]],
    run: Run | None = None,
    *,
    inputs: Mapping[str, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The flow and the nullclines of two states, ``{path: (low, high)}``, with the others held."""
    ax, layout = axes(ax), require_particle(model, "The model").layout
    ranges = ranges if isinstance(ranges, Mapping) else {}
    if run is not None and inputs is None:
        inputs = stimuli_of(require(run, Run))  # type: ignore[assignment]
    addresses = named(layout, list(ranges), STATE, "a phase plane is of two states.")
    bounds = real_array(list(ranges.values()), "ranges")
    if len(addresses) != 2 or bounds.shape != (2, 2) or not (bounds[:, 0] < bounds[:, 1]).all():
        raise NestedError(
            "A phase plane needs two states with ranges: {'v': (-2, 2), 'w': (0, 1)}."
        )
    sides = np.linspace(bounds[:, 0], bounds[:, 1], GRID).T
    copies, values = model.repeat(GRID**2), np.tile(model.values, (GRID**2, 1))
    values[:, addresses] = np.stack(np.meshgrid(*sides), axis=2).reshape(-1, 2)
    system = System(copies, None, 0.0, True).driven(
        np.tile(System(model, inputs, 0.0, True).drive, GRID**2)
    )
    rates = system.residual(system.settled(values.ravel())).reshape(GRID, GRID, -1)
    flow = np.moveaxis(rates[..., np.searchsorted(state_addresses(layout), addresses)], 2, 0)
    if model.discrete:
        starts, steps = (np.array(own)[:, ::5, ::5] for own in (np.meshgrid(*sides), flow))
        ax.quiver(*starts, *steps, color="0.75", angles="xy")
    else:
        ax.streamplot(sides[0], sides[1], flow[0], flow[1], color="0.75", linewidth=0.7)
    for path, rate, colour, style in zip(ranges, flow, ("C0", "C1"), ("-", "--"), strict=True):
        if np.nanmin(rate) < 0 < np.nanmax(rate):
            ax.contour(*sides, rate, [0], colors=colour, linestyles=style)
            ax.plot([], [], style, color=colour, label=f"{plain(path)} at rest")
    if run is not None:
        ax.plot(*(require(run, Run)[path] for path in ranges), "k", lw=1.3, label="run")
    x, y = map(plain, ranges)
    ax.set(xlabel=x, ylabel=y, xlim=bounds[0], ylim=bounds[1])
    legend(ax)
    return ax


def bifurcations(branch: Branch, path: str, *, ax: Axes | None = None) -> Axes:
    """One variable's fixed point along a branch from ``follow``: solid where it is stable."""
    ax, heights = axes(ax), require(branch, Branch)[path]
    if heights.ndim > 1:
        raise NestedError(f"{path!r} matches several variables. Name one.")
    for stable, style in ((True, "-"), (False, "--")):
        shown = np.convolve(branch.stable == stable, [1, 1], "same") > 0
        if shown.any():
            ax.plot(
                branch.values,
                np.where(shown, heights, np.nan),
                style,
                color="k",
                label="stable" if stable else "unstable",
            )
    kinds = {found.kind for found in branch.bifurcations}
    for kind, marker in zip(sorted(kinds), "osD^", strict=False):
        points = [
            (found.value, _value_at(found, path))
            for found in branch.bifurcations
            if found.kind == kind
        ]
        ax.plot(*np.transpose(points), marker, label=kind.title())
    ax.set(xlabel=plain(branch.path), ylabel=plain(path))
    legend(ax)
    return ax


def _value_at(found: Bifurcation, path: str) -> float:
    system = System(found.model, found.inputs, 0.0, True)
    return float(system.settled(found.model.values)[variables(found.model.layout, path).names[0]])


def sweep(result: Sweep, values: Any = None, *, label: str = "", ax: Axes | None = None) -> Axes:
    """One number for each point, by default the summary: a curve for one axis, a map for two.

    Repeats are averaged, with a band of one standard deviation on a curve.
    """
    ax, points = axes(ax), points_of(require(result, Sweep))
    values = result.summary if values is None else values
    if (
        isinstance(values, Mapping)
        or np.shape(values) != result.shape
        or len(points.grid) not in (1, 2)
    ):
        raise NestedError(f"This needs one or two swept axes, and values of shape {result.shape}.")
    ticks, names = [np.arange(points.grid[0])], ["point"]
    if not points.is_list:
        ticks, names = [], []
        for axis in points.axes:
            single = axis.values.shape[1] == 1
            ticks.append(axis.values[:, 0] if single else np.arange(len(axis.values)))
            names.append(plain(axis.path) + ("" if single else ", by position"))
    if 1 in points.grid[1:] or points.grid[:-1] == (1,):  # a map one cell wide is a curve
        longer = int(np.argmax(points.grid))
        ticks, names = [ticks[longer]], [names[longer]]
    values = np.ma.masked_invalid(np.reshape(values, (*map(len, ticks), -1)))
    order = np.ix_(*map(np.argsort, ticks))
    mean = values.mean(axis=-1)[order]
    spread = values.std(axis=-1)[order]
    ticks = list(map(np.sort, ticks))
    if len(ticks) == 1:
        [line] = ax.plot(ticks[0], mean, marker=".")
        ax.fill_between(
            ticks[0], mean - spread, mean + spread, color=line.get_color(), alpha=0.2, lw=0
        )
    else:
        ax.figure.colorbar(
            ax.pcolormesh(*ticks, mean.T, shading="nearest"), ax=ax, label=plain(label)
        )
    ax.set(xlabel=names[0], ylabel=names[1] if len(names) > 1 else plain(label))
    return ax


def zoom(full: Run, reduced: Run, paths: Paths, *, ax: Axes | None = None) -> Axes:
    """The same variables in a run of the full model, and of the zoomed-out one."""
    ax, table = axes(ax), require(reduced, Run).to_pandas(paths)
    wanted = require(full, Run).to_pandas(list(table.columns)).to_numpy()
    lines = _lines(ax, full.time, wanted, table.columns, lw=3.5, alpha=0.4)
    dashes = _lines(ax, reduced.time, table.to_numpy(), table.columns, "--", color="k", lw=1)
    ax.set(xlabel="time")
    legend(ax, [*lines, dashes[0]], [*(f"{plain(name)}, in full" for name in table), "zoomed out"])
    return ax


def _recordings(data: Any, condition: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(data, dict):
        for name, own in data.items():
            yield from _recordings(own, f", {name}")
    else:
        yield from ((condition, own) for own in (data if isinstance(data, list) else [data]))


def fit(result: Fit, channels: Paths | None = None, *, ax: Axes | None = None) -> Axes:
    """The data as dots, and the prediction as lines. Of cross-spectra, the power is shown."""
    ax, wanted = axes(ax), [channels] if isinstance(channels, str) else channels
    both = zip(_recordings(require(result, Fit).data), _recordings(result.prediction), strict=True)
    for (condition, seen), (_, predicted) in both:
        spectral = isinstance(seen, CrossSpectra)
        names, x = (seen.paths, seen.frequencies) if spectral else (seen.columns, seen.index)
        dots, curves = (_powers(own) if spectral else own.to_numpy() for own in (seen, predicted))
        for at in (at for at, name in enumerate(names) if wanted is None or name in wanted):
            [line] = _lines(ax, x, curves[:, at], [f"{names[at]}{condition}"])
            ax.plot(x, dots[:, at], ".", color=line.get_color(), ms=3, alpha=0.6)
            ax.set(
                xlabel="cycles per unit of time" if spectral else "time",
                yscale="log" if spectral else "linear",
            )
    if not ax.lines:
        raise NestedError(f"The data have no channel {channels!r:.60}.")
    legend(ax)
    return ax
