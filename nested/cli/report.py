"""``nested report``: a model's nesting, its verdicts, and a short run."""

import textwrap
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import nested
from nested._util.text import counted, table
from nested.model.paths.kinds import state_addresses
from nested.model.paths.naming import paths_of
from nested.model.paths.spikes import spikes_at
from nested.simulation.settings import steps_in

PAGE = "explorer.html"
STEPS = 2000
SAMPLES = 200
SAMPLED_VALUES = 2**24
ROWS_SHOWN = 12


def report(
    model: nested.Particle, duration: float | None, dt: float | None, seed: int, page: str | None
) -> Iterator[str]:
    yield f"Nesting\n{_indented(str(model))}\n"
    yield f"Blankets\n{_indented(_verdicts(nested.check(model)))}\n"
    text, run = "skipped: no unit declares a step. Give one with --dt.", None
    if dt is not None or model.dt is not None:
        try:
            text, run = _short_run(model, duration, model.dt if dt is None else dt, seed)
        except nested.DivergenceError as error:
            yield _page_section(model, error.run, page)
            raise
    yield f"Run\n{_indented(text)}\n"
    yield _page_section(model, run, page)


def _page_section(model: nested.Particle, run: nested.Run | None, page: str | None) -> str:
    try:
        written = str(write_page(model, run, page))
    except nested.NestedError as error:
        if page is not None:
            raise
        written = f"skipped: {error}"
    return f"Explorer\n{_indented(written)}"


def write_page(model: nested.Particle, run: nested.Run | None, file: str | None) -> Path | None:
    return nested.explore(model, PAGE if file is None else file, run).file


def _verdicts(checked: nested.Report) -> str:
    rows = [
        [scale or "(no label)", tally.verdict, f"{tally.checked:,}", f"{tally.broken:,}"]
        for scale, tally in checked.by_scale.items()
    ]
    return "\n".join([*table(["scale", "verdict", "declared", "broken"], rows, 2), str(checked)])


def _short_run(
    model: nested.Particle, duration: float | None, dt: float | None, seed: int
) -> tuple[str, nested.Run]:
    dt = nested.simulate(model, 0, dt=dt).dt
    duration = STEPS * dt if duration is None else duration
    states = state_addresses(model.layout)
    samples = min(SAMPLES, SAMPLED_VALUES // max(1, len(states)) + 1)
    every = max(1, steps_in(duration, dt, "duration") // samples) * dt
    began = time.perf_counter()
    run = nested.simulate(model, duration, dt=dt, every=every, seed=seed)
    seconds = time.perf_counter() - began

    values, names = run[""], np.array(paths_of(model.layout, states, folded=True))
    kinds = list(dict.fromkeys(names.tolist()))
    rows = []
    for name in kinds[:ROWS_SHOWN]:
        own = values[:, names == name]
        figures = own.mean(), own.std(axis=0).mean(), own.min(), own.max()
        rows.append([name, f"{own.shape[1]:,}", *(f"{figure:.3g}" for figure in figures)])
    lines = [
        f"{counted(len(states), 'state')}, time 0 to {duration:.12g} in steps of {dt:g} "
        f"({run.method}, seed {seed}), in {seconds:.2f} s",
        *table(["state", "copies", "mean", "s.d. in time", "min", "max"], rows, 1),
    ]
    if len(kinds) > ROWS_SHOWN:
        span = f"all states lie between {values.min():.3g} and {values.max():.3g}"
        lines.append(f"... and {len(kinds) - ROWS_SHOWN:,} more; {span}")
    return "\n".join([*lines, *_rates(run)]), run


def _rates(run: nested.Run) -> list[str]:
    layout = run.model.layout
    if not len(spikes := spikes_at(layout, "")) or len(run.time) < 2:
        return []
    rates, names = run.rates(), np.array(paths_of(layout, spikes, folded=True))
    rows = []
    for name in list(dict.fromkeys(names.tolist()))[:ROWS_SHOWN]:
        own = rates[names == name]
        rows.append(
            [name, f"{len(own):,}", *(f"{x:.3g}" for x in (own.mean(), own.min(), own.max()))]
        )
    return table(["spikes per unit time", "copies", "mean", "min", "max"], rows, 1)


def _indented(text: str) -> str:
    return textwrap.indent(text, "  ")
