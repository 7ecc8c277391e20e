"""``zoom_in``: run one part again on its own, driven by what a run recorded around it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.interpolate import make_interp_spline

from nested._util.arrays import Array, distinct, lookup
from nested._util.errors import NestedError, culprit, suggestion
from nested.model.flatten import census, link_edges
from nested.model.layout import Copies, Layout
from nested.model.links.ends import whole_copies
from nested.model.particle import Particle, require_particle
from nested.model.paths.grammar import Paths
from nested.model.paths.kinds import INPUT, OUTPUT, SPIKES, STATE, VARIABLE, kinds, named
from nested.model.paths.naming import lineage, path_of, paths_of
from nested.model.paths.spikes import backgrounds
from nested.model.paths.streams import counterparts
from nested.model.sources import checked_trains
from nested.simulation.run import (
    Run,
    read_addresses,
    require_unchanged,
    simulate,
    spike_events,
    stimuli_of,
)
from nested.simulation.settings import checked_inputs
from nested.simulation.stimuli import Stimulus
from nested.zoom.boundaries import isolated, spanned


def boundary(model: Particle, path: Paths) -> list[str]:
    """The variables that feed a part, which is all that ``zoom_in`` needs a run to record.

    >>> import scales
    >>> boundary(scales.hierarchy(3), "cols[1]")
    ['cols[0].sp.rate', 'cols[2].dp.rate']
    """
    return paths_of(
        require_particle(model, "The model").layout, _inside_and_sources(model, path)[1]
    )


def _inside_and_sources(model: Particle, path: Paths) -> tuple[Array, Array]:
    """Inputs on the way count as inside, so that their stimuli arrive as they are.

    So do the parts generated for a link with an equation, which may read the part's own state,
    and the means of spikes, which no curve could follow.
    """
    inside, edges = spanned(model.layout, path), link_edges(model.layout)
    flags = kinds(model.layout)
    jumps = flags[edges.target] & STATE > 0  # a synapse may act although its weight is 0
    edges = edges[((edges.weight != 0) | jumps) & (model.values[edges.gain] != 0)]
    passed = flags & INPUT > 0
    passed[
        edges.target[(flags[edges.source] & SPIKES > 0) & (flags[edges.target] & OUTPUT > 0)]
    ] = True
    copies = whole_copies(model.layout, np.arange(model.layout.size))
    is_background = backgrounds(model.layout)
    owners = np.maximum.accumulate(np.where(flags & SPIKES, np.arange(len(flags)), -1))
    copies = np.where(is_background, owners, copies)  # the seed gives their spikes again
    while True:
        sources = distinct(edges.source[inside[edges.target] & ~inside[edges.source]])
        inputs = sources[passed[sources]]
        linking = copies[sources][copies[sources] >= 0]
        if not len(inputs) and not len(linking):
            return inside, sources
        inside[inputs] = inside[np.isin(copies, linking)] = True


def zoom_in(
    model: Particle,
    path: Paths,
    run: Run,
    *,
    record: Paths | None = None,
    every: float | None = None,
    interpolate: bool = False,
    inputs: Mapping[str, Stimulus] | None = None,
) -> Run:
    """Run a part of ``model`` in full, with the run's own seed, step, scheme and stimuli.

    Args:
        model: The detailed model.
        path: The part, or a list of parts.
        run: Of this model, or of one that is zoomed out. It needs ``boundary(model, path)``.
        record: As for ``simulate``. The result answers to the whole model's paths.
        every: As for ``simulate``.
        interpolate: Accept a run that did not record every step, and draw curves through it.
        inputs: Stimuli in place of the run's own for the same paths. A saved run has no functions.

    >>> import scales
    >>> model = scales.hierarchy(3, noise=0.5)
    >>> run = simulate(model, 10, record=boundary(model, "cols[1]"))
    >>> zoom_in(model, "cols[1]", run)["cols[1].ii.v"].shape
    (101,)
    """
    require_particle(model, "The model")
    if not isinstance(run, Run):
        raise NestedError(f"Expected a run, got {type(run).__name__}.")
    if run.time[0] != 0 or len(run.time) < 2:
        raise NestedError("zoom_in needs a run from time 0, when the part's state is known.")
    inside, sources = _inside_and_sources(model, path)
    complete = len(run.time) == round(run.time[-1] / run.dt) + 1
    is_spike = kinds(model.layout)[sources] & SPIKES > 0
    if not is_spike.all() and not complete and not interpolate:
        raise NestedError(
            "The run did not record every step, so the part's inputs are not known between its "
            "samples. Run with record=nested.boundary(model, path), or pass interpolate=True."
        )
    names, in_run = paths_of(model.layout, sources[~is_spike]), _in_run(run, model, sources)
    trains = checked_trains(*spike_events(run, in_run[is_spike])) if is_spike.any() else None
    part, origin = isolated(model, inside, sources, sources[:0], trains)
    # What was recorded of the sources has their stimuli in it.
    own = np.where(np.isin(origin, sources), -1, origin)
    stimuli = list(_stimuli(run, checked_inputs(inputs), model, part, own))
    if len(given := dict(stimuli)) < len(stimuli):
        raise NestedError("Two of the run's stimuli meet in one input of the part. Join them.")
    recorded = read_addresses(run, names[0], in_run[~is_spike]).T if names else ()
    for name, values in zip(names, recorded, strict=True):
        held = complete and run.method in ("euler", "exponential") and not model.discrete
        given[name] = values[:-1] if held else _interpolant(run, values)
    options: dict[str, Any] = {"dt": run.dt, "seed": run.seed, "dtype": run.dtype}
    options |= {} if model.discrete else {"method": run.method, "tolerance": run.tolerance}
    return simulate(part, run.time[-1], record=record, every=every, inputs=given, **options)


def _in_run(run: Run, model: Particle, sources: Array) -> Array:
    at = counterparts(model.layout, run.model.layout)[sources]
    wanted = np.where(kinds(model.layout)[sources] & SPIKES, SPIKES, VARIABLE)
    if (
        lost := culprit(sources[(at < 0) | (kinds(run.model.layout)[at] & wanted == 0)])
    ) is not None:
        raise NestedError(
            f"The part reads {path_of(model.layout, lost)!r}, which the run's model lacks. Zoom "
            "out with keep=nested.boundary(model, path)."
        )
    return np.asarray(at)


def _interpolant(run: Run, values: Array) -> Callable[[float], float]:
    """Tabulated at each half step, which is where the stages of every scheme fall."""
    halves = np.arange(2 * round(run.time[-1] / run.dt) + 1) * run.dt / 2
    degree = 3 if len(values) > 3 and not run.model.discrete else 1
    table, rate = make_interp_spline(run.time, values, degree)(halves).tolist(), 2 / run.dt
    return lambda time: table[round(time * rate)]


def _stimuli(
    run: Run, instead: Mapping[str, Stimulus], model: Particle, part: Particle, origin: Array
) -> Iterator[tuple[str, Stimulus]]:
    """The run's stimuli, for the inputs of the part whose ``origin`` in the model is given.

    One that is the same for every match goes to all that its path matches in the model, of which
    a zoomed-out run has fewer.
    """
    if (path := culprit(instead.keys() - stimuli_of(run).keys())) is not None:
        raise NestedError(
            f"The run had no stimulus for {path!r}; {suggestion(path, stimuli_of(run))}"
        )
    here = np.where(origin < 0, -1, counterparts(part.layout, run.model.layout))
    for path, stimulus in {**stimuli_of(run), **instead}.items():
        stimulated = named(run.model.layout, path, INPUT, "")
        columns = lookup(stimulated, here)
        for column, member in _lumped(run.model.layout, stimulated):
            with suppress(NestedError):
                columns[named(part.layout, member, INPUT, "")] = column
        everywhere = np.minimum(columns, 0)
        with suppress(NestedError):
            everywhere[np.isin(origin, named(model.layout, path, INPUT, ""))] = 0
        if everywhere.max() < 0:
            continue
        if path not in instead:
            require_unchanged(run, path)
        first = stimulus(0.0) if callable(stimulus) else np.atleast_1d(stimulus)[0]
        columns = everywhere if np.size(first) == 1 else columns
        if (columns >= 0).any():
            yield from _restricted(
                part, path, stimulus, columns[columns >= 0], np.flatnonzero(columns >= 0)
            )


def _lumped(layout: Layout, addresses: Array) -> Iterator[tuple[int, str]]:
    """For the addresses that lie in a lump: the position of each, and its path in each member."""
    if not any(isinstance(part, Copies) and part.lumps for part in census(layout)):
        return
    for at, path in enumerate(paths_of(layout, addresses)):
        for (outer, part, start), (inner, _, own) in pairwise(lineage(layout, addresses[at])):
            if isinstance(part, Copies) and part.lumps:
                lump = np.searchsorted(part.offsets, own - start, "right") - 1
                for member in np.flatnonzero(np.array(part.lumps) == lump):
                    yield at, f"{outer}[{member}]{path.removeprefix(inner)}"


def _restricted(
    part: Particle, path: str, stimulus: Any, columns: Array, addresses: Array
) -> Iterator[tuple[str, Stimulus]]:
    def picked(values: Any, at: Any) -> Any:
        return np.asarray(values)[..., at] if np.shape(values)[-1:] not in ((), (1,)) else values

    try:
        same = np.array_equal(named(part.layout, path, INPUT, ""), addresses)
    except NestedError:
        same = False
    for name, at in (
        [(path, columns)]
        if same
        else zip(paths_of(part.layout, addresses), columns[:, None], strict=True)
    ):
        if callable(stimulus):
            yield name, lambda time, at=at: picked(stimulus(time), at)  # type: ignore[misc]
        else:
            yield name, picked(stimulus, at) if np.ndim(stimulus) == 2 else stimulus
