"""Runs and sweeps as NetCDF.

The root group is what ``to_xarray`` gives. A second group has the rest: the model, as the bytes of
a model file, the settings, and whatever else was recorded or is needed to resume.
"""

from __future__ import annotations

import io
import json
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

import h5netcdf
import numpy as np
import xarray as xr
from attrs import asdict, evolve

from nested._util.arrays import Array, joined
from nested._util.errors import NestedError
from nested._util.memory import require_memory
from nested.io.saved.models import header, read_model, require_known, write_model
from nested.model.particle import Particle
from nested.model.paths.kinds import variables
from nested.simulation.checkpoint import Checkpoint
from nested.simulation.recording.labelled import name_for, recorded_paths
from nested.simulation.recording.readout import Columns
from nested.simulation.run import Run
from nested.simulation.settings import Settings, make_numerics, make_settings
from nested.simulation.sweeps.batches import RECORDING, Job, Outcome
from nested.simulation.sweeps.points import Points, checked_axis
from nested.simulation.sweeps.result import Sweep

GROUP = "nested internals"  # no path can spell this
Arrays = dict[str, Any]


def write_recording(source: Run | Sweep, stream: BinaryIO) -> None:
    model, settings = (
        (source.model, source._settings)
        if isinstance(source, Run)
        else (source._job.model, source._job.settings)
    )
    write_model(model, packed := io.BytesIO())
    arrays: Arrays = {"model": np.frombuffer(packed.getbuffer(), np.uint8)}
    facts = _of_run(source, arrays) if isinstance(source, Run) else _of_sweep(source, arrays)
    facts |= {"seed": source.seed, "settings": _of_settings(settings, arrays)}
    arrays["facts"] = np.frombuffer(json.dumps(facts).encode(), np.uint8)
    root: Any = source.to_xarray()
    root.attrs = header("run" if isinstance(source, Run) else "sweep")
    root.attrs |= {
        "seed": str(source.seed),
        "dt": settings.numerics.dt,
        "method": settings.numerics.scheme.name,
    }
    rest = {name: ([f"{name} {at}" for at in range(np.ndim(a))], a) for name, a in arrays.items()}
    stream.write(_netcdf({None: root, GROUP: xr.Dataset(rest)}))


def _netcdf(groups: dict[str | None, xr.Dataset]) -> memoryview:
    """Made in memory, because HDF5 ends the process when one of its own writes fails."""
    size = sum(dataset.nbytes for dataset in groups.values())
    require_memory(1.2 * size, "Saving it", "Record less, or stream it to disk with file=.")
    image: Any = io.BytesIO()
    for group, dataset in groups.items():
        checked = {
            name: {"fletcher32": True}
            for name in dataset.data_vars
            if dataset.variables[name].ndim and dataset.variables[name].size
        }
        # A coordinate that is written late is attached afresh to every variable before it.
        ordered = xr.Dataset(coords=dataset.coords, attrs=dataset.attrs)
        ordered.update({name: dataset.variables[name] for name in dataset.data_vars})
        mode: Any = "a" if group else "w"
        ordered.to_netcdf(image, mode=mode, group=group, engine="h5netcdf", encoding=checked)
    return memoryview(image.getbuffer())


def _of_settings(settings: Settings, arrays: Arrays) -> dict[str, Any]:
    for at, stimulus in enumerate(settings.inputs.values()):
        if not callable(stimulus):
            arrays[f"stimulus {at}"] = np.asarray(stimulus, float)
    numerics = settings.numerics
    return {
        "numerics": [
            numerics.dt,
            "heun" if numerics.scheme.name == "map" else numerics.scheme.name,
            numerics.dtype,
        ],
        "period": settings.period,
        "record": settings.record,
        "inputs": list(settings.inputs),
        "average": settings.average,
    }


def _shown(model: Particle, settings: Settings) -> dict[str, Array]:
    """The addresses behind each variable of the root group."""
    paths = recorded_paths(model.layout, settings.record)
    return {name_for(path): variables(model.layout, path).names for path in paths}


def _unshown(model: Particle, settings: Settings, keys: Array, data: Array) -> Arrays:
    others = ~np.isin(keys, joined(_shown(model, settings).values()))
    return {"columns": keys, "other columns": data[..., others]}


def _of_run(run: Run, arrays: Arrays) -> dict[str, Any]:
    arrays |= _unshown(run.model, run._settings, run._columns.keys, run._data)
    if run._checkpoint:
        arrays |= {
            f"checkpoint {name}": np.atleast_1d(value)
            for name, value in asdict(run._checkpoint).items()
        }
    return {"span": list(map(int, run._span))}


def _of_sweep(sweep: Sweep, arrays: Arrays) -> dict[str, Any]:
    job, points, outcome = sweep._job, sweep._points, sweep._outcome
    arrays |= {"seeds": outcome.seeds, "failures": outcome.failures}
    arrays |= {f"axis {at}": axis.values for at, axis in enumerate(points.axes)}
    summaries = None if job.summary is None else list(outcome.arrays)
    if summaries is None:
        arrays |= _unshown(job.model, job.settings, job.columns.keys, outcome.arrays[RECORDING])
    arrays |= {f"summary {at}": outcome.arrays[name] for at, name in enumerate(summaries or ())}
    grid = {"grid": points.grid, "is_list": points.is_list, "repeats": points.repeats}
    return {
        "steps": job.steps,
        "axes": [axis.path for axis in points.axes],
        "summaries": summaries,
    } | grid


class _NotSaved:
    """Stands for a function, which a file never holds."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __call__(self, _: object) -> NoReturn:
        raise NestedError(
            f"The stimulus for {self._path!r} was a function, and a file holds no code. "
            "Give it again, with inputs={...}."
        )


def read_recording_file(file: Path) -> Run | Sweep:
    with xr.open_dataset(file, engine="h5netcdf", decode_times=False, phony_dims="access") as root:
        require_known(root.attrs, "run", "sweep")
        with h5netcdf.File(file) as whole:
            if GROUP not in whole.groups:
                raise NestedError(
                    "another program saved it without its model. Open it with xarray."
                )
        with xr.open_dataset(file, engine="h5netcdf", group=GROUP, mask_and_scale=False) as rest:
            require_memory(2.0 * (root.nbytes + rest.nbytes), "Loading it", "Open it with xarray.")
            arrays = {str(name): own.to_numpy() for name, own in rest.variables.items()}
            facts = json.loads(arrays["facts"].tobytes())
        model = read_model(io.BytesIO(arrays["model"].tobytes()))
        settings = _settings(model, facts["settings"], arrays)
        if "columns" in arrays:
            arrays["data"] = _data(root, model, settings, arrays)
        return (_run if root.attrs["format"] == "nested run" else _sweep)(
            model, settings, facts, arrays
        )


def _settings(model: Particle, facts: dict[str, Any], arrays: Arrays) -> Settings:
    inputs = {
        path: arrays.get(f"stimulus {at}", _NotSaved(path))
        for at, path in enumerate(facts["inputs"])
    }
    numerics = make_numerics(model, *facts["numerics"])
    settings = make_settings(numerics, None, facts["record"], inputs, facts["average"], None, None)
    return evolve(settings, period=int(facts["period"]))


def _data(root: xr.Dataset, model: Particle, settings: Settings, arrays: Arrays) -> Array:
    keys, others = arrays["columns"], arrays["other columns"]
    data, shown = np.empty((*others.shape[:-1], len(keys)), others.dtype), _shown(model, settings)
    data[..., ~np.isin(keys, joined(shown.values()))] = others
    columns = Columns(keys)
    for name, addresses in shown.items():
        at, own = columns.find(addresses), root.variables[name].to_numpy()
        data[..., at[at >= 0]] = own.reshape(*others.shape[:-1], len(addresses))[..., at >= 0]
    return data


def _run(model: Particle, settings: Settings, facts: dict[str, Any], arrays: Arrays) -> Run:
    kept = {name.split()[1]: own for name, own in arrays.items() if name.startswith("checkpoint")}
    checkpoint = Checkpoint(int(kept.pop("step")[0]), **kept) if kept else None
    first, last = facts["span"]
    if settings.sample_count(first, last) != len(arrays["data"]):
        raise ValueError("its times do not fit its samples")
    return Run(
        model,
        facts["seed"],
        settings,
        (first, last),
        Columns(arrays["columns"]),
        arrays["data"],
        checkpoint,
    )


def _sweep(model: Particle, settings: Settings, facts: dict[str, Any], arrays: Arrays) -> Sweep:
    rows = (arrays[f"axis {at}"] for at in range(len(facts["axes"])))
    axes = tuple(
        checked_axis(model, p, own[:, 0] if own.shape[1] == 1 else own)
        for p, own in zip(facts["axes"], rows, strict=True)
    )
    points = Points(axes, tuple(facts["grid"]), facts["is_list"], facts["repeats"])
    job = Job(
        model, settings, facts["steps"], None if facts["summaries"] is None else _NotSaved("")
    )
    found = {name: arrays[f"summary {at}"] for at, name in enumerate(facts["summaries"] or ())}
    if job.summary is None:
        at = Columns(arrays["columns"]).find(job.columns.keys)
        found[RECORDING] = np.where(at >= 0, arrays["data"][..., at], np.nan)
    return Sweep(facts["seed"], job, points, Outcome(arrays["seeds"], arrays["failures"], found))
