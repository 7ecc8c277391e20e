"""A run or a sweep as plain data, and back.

The data have three parts: what ``to_xarray`` gives, named arrays for whatever else was recorded or
is needed to resume, and facts that JSON can hold. Their names are part of the saved format.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from attrs import asdict, evolve

from nested._util.arrays import Array, joined
from nested._util.errors import NestedError
from nested.model.particle import Particle
from nested.model.paths.kinds import variables
from nested.simulation.checkpoint import Checkpoint
from nested.simulation.recording.labelled import name_for, recorded_paths
from nested.simulation.recording.readout import Columns
from nested.simulation.recording.spikes import NO_SPIKES
from nested.simulation.run import Division, Run
from nested.simulation.settings import Settings, make_numerics, make_settings
from nested.simulation.sweeps.batches import RECORDING, PointResults, SweepJob, unpacked_spikes
from nested.simulation.sweeps.points import Points, checked_axis
from nested.simulation.sweeps.result import Sweep

if TYPE_CHECKING:
    import xarray as xr

Arrays = dict[str, Any]


def serialise(source: Run | Sweep) -> tuple[xr.Dataset, Arrays, dict[str, Any]]:
    """The three parts. The model is left to the caller."""
    settings = source._settings if isinstance(source, Run) else source._job.settings
    arrays: Arrays = {}
    facts = _of_run(source, arrays) if isinstance(source, Run) else _of_sweep(source, arrays)
    facts |= {"seed": source.seed, "settings": _of_settings(settings, arrays)}
    labelled: Any = source.to_xarray()
    numerics = settings.numerics
    labelled.attrs = {"seed": str(source.seed), "dt": numerics.dt, "method": numerics.scheme.name}
    return labelled, arrays, facts


def deserialise(
    model: Particle, labelled: xr.Dataset, arrays: Arrays, facts: dict[str, Any], *, is_run: bool
) -> Run | Sweep:
    settings = _settings(model, facts["settings"], arrays)
    if "columns" in arrays:
        arrays = arrays | {"data": _data(labelled, model, settings, arrays)}
    return (_run if is_run else _sweep)(model, settings, facts, arrays)


def _of_settings(settings: Settings, arrays: Arrays) -> dict[str, Any]:
    for at, stimulus in enumerate(settings.inputs.values()):
        if not callable(stimulus):
            arrays[f"stimulus {at}"] = np.asarray(stimulus, float)
    numerics = settings.numerics
    method = "heun" if numerics.scheme.name == "map" else numerics.scheme.name
    return {
        "numerics": [numerics.dt, method, numerics.dtype, numerics.tolerance],
        "period": settings.period,
        "record": settings.record,
        "inputs": list(settings.inputs),
        "average": settings.average,
    }


def _shown(model: Particle, settings: Settings) -> dict[str, Array]:
    """The addresses behind each variable that ``to_xarray`` gives."""
    paths = recorded_paths(model.layout, settings.record)
    return {name_for(path): variables(model.layout, path).names for path in paths}


def _unshown(model: Particle, settings: Settings, keys: Array, data: Array) -> Arrays:
    others = ~np.isin(keys, joined(_shown(model, settings).values()))
    return {"columns": keys, "other columns": data[..., others]}


def _of_run(run: Run, arrays: Arrays) -> dict[str, Any]:
    arrays |= _unshown(run.model, run._settings, run._columns.keys, run._data)
    arrays |= {"spike keys": run._spike_keys} if len(run._spike_keys) else {}
    if run._checkpoint:
        kept = asdict(run._checkpoint)
        arrays |= {f"note {name}": own for name, own in kept.pop("notes").items()}
        arrays |= {f"spiking {name}": own for name, own in kept.pop("spiking").items()}
        arrays |= {f"checkpoint {name}": np.atleast_1d(own) for name, own in kept.items()}
    return {"span": list(map(int, run._span)), "division": run.division and asdict(run.division)}


def _of_sweep(sweep: Sweep, arrays: Arrays) -> dict[str, Any]:
    job, points, outcome = sweep._job, sweep._points, sweep._outcome
    arrays |= {"seeds": outcome.seeds, "failures": outcome.failures} | outcome.packed_spikes()
    arrays |= {f"axis {at}": axis.values for at, axis in enumerate(points.axes)}
    summaries = None if job.summary is None else list(outcome.arrays)
    if summaries is None:
        arrays |= _unshown(job.model, job.settings, job.columns.keys, outcome.arrays[RECORDING])
    arrays |= {f"summary {at}": outcome.arrays[name] for at, name in enumerate(summaries or ())}
    grid = {"grid": points.grid, "is_list": points.is_list, "repeats": points.repeats}
    paths = [axis.path for axis in points.axes]
    return {"steps": job.steps, "axes": paths, "summaries": summaries} | grid


class _NotSaved:
    """Stands for a function, which a file never holds."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __call__(self, _: object) -> NoReturn:
        raise NestedError(
            f"The stimulus for {self._path!r} was a function, and a file holds no code. "
            "Give it again, with inputs={...}."
        )


def _settings(model: Particle, facts: dict[str, Any], arrays: Arrays) -> Settings:
    inputs = {
        path: arrays.get(f"stimulus {at}", _NotSaved(path))
        for at, path in enumerate(facts["inputs"])
    }
    numerics = make_numerics(model, *facts["numerics"])
    settings = make_settings(numerics, None, facts["record"], inputs, facts["average"], None, None)
    return evolve(settings, period=int(facts["period"]))


def _data(labelled: xr.Dataset, model: Particle, settings: Settings, arrays: Arrays) -> Array:
    """The samples in one array again, from the labelled variables and the other columns."""
    keys, others = arrays["columns"], arrays["other columns"]
    data, shown = np.empty((*others.shape[:-1], len(keys)), others.dtype), _shown(model, settings)
    data[..., ~np.isin(keys, joined(shown.values()))] = others
    columns = Columns(keys)
    for name, addresses in shown.items():
        at, own = columns.find(addresses), labelled.variables[name].to_numpy()
        data[..., at[at >= 0]] = own.reshape(*others.shape[:-1], len(addresses))[..., at >= 0]
    return data


def _run(model: Particle, settings: Settings, facts: dict[str, Any], arrays: Arrays) -> Run:
    kept, notes, spiking = (
        {name.partition(" ")[2]: own for name, own in arrays.items() if name.startswith(f"{kind} ")}
        for kind in ("checkpoint", "note", "spiking")
    )
    checkpoint = (
        Checkpoint(int(kept.pop("step")[0]), **kept, notes=notes, spiking=spiking) if kept else None
    )
    first, last = facts["span"]
    if settings.sample_count(first, last) != len(arrays["data"]):
        raise ValueError("its times do not fit its samples")
    samples = Columns(arrays["columns"]), arrays["data"]
    division = Division(**facts["division"]) if facts.get("division") else None
    return Run(
        model,
        facts["seed"],
        settings,
        (first, last),
        *samples,
        checkpoint,
        {},
        division,
        arrays.get("spike keys", NO_SPIKES),
        spiking,
    )


def _sweep(model: Particle, settings: Settings, facts: dict[str, Any], arrays: Arrays) -> Sweep:
    rows = (arrays[f"axis {at}"] for at in range(len(facts["axes"])))
    axes = tuple(
        checked_axis(model, p, own[:, 0] if own.shape[1] == 1 else own)
        for p, own in zip(facts["axes"], rows, strict=True)
    )
    points = Points(axes, tuple(facts["grid"]), facts["is_list"], facts["repeats"])
    summary = None if facts["summaries"] is None else _NotSaved("")
    job = SweepJob(model, settings, facts["steps"], summary)
    found = {name: arrays[f"summary {at}"] for at, name in enumerate(facts["summaries"] or ())}
    if job.summary is None:
        at = Columns(arrays["columns"]).find(job.columns.keys)
        found[RECORDING] = np.where(at >= 0, arrays["data"][..., at], np.nan)
    results = PointResults(arrays["seeds"], arrays["failures"], found, unpacked_spikes(arrays))
    return Sweep(facts["seed"], job, points, results)
