"""Runs and sweeps as NetCDF.

The root group is what ``to_xarray`` gives. A second group has the rest: the model, as the bytes of
a model file, the settings, and whatever else was recorded or is needed to resume.
"""

import io
import json
from pathlib import Path
from typing import Any, BinaryIO

import h5netcdf
import numpy as np
import xarray as xr

from nested._util.errors import NestedError
from nested._util.memory import require_memory
from nested.io.saved.models import header, read_model, require_known, write_model
from nested.simulation.run import Run
from nested.simulation.serialisation import deserialise, serialise
from nested.simulation.sweeps.result import Sweep

GROUP = "nested internals"  # no path can spell this


def write_recording(source: Run | Sweep, stream: BinaryIO) -> None:
    write_model(source.model, packed := io.BytesIO())
    root, arrays, facts = serialise(source)
    root.attrs = header("run" if isinstance(source, Run) else "sweep") | root.attrs
    arrays = {"model": np.frombuffer(packed.getbuffer(), np.uint8), **arrays}
    arrays["facts"] = np.frombuffer(json.dumps(facts).encode(), np.uint8)
    rest = {name: ([f"{name} {at}" for at in range(np.ndim(a))], a) for name, a in arrays.items()}
    file = _DeferringFile(stream)
    _write_netcdf({None: root, GROUP: xr.Dataset(rest)}, file)
    if file.error:
        raise file.error


class _DeferringFile(io.RawIOBase):
    """HDF5 ends the process when a write fails. So after one does, the rest goes on in memory."""

    def __init__(self, stream: Any) -> None:
        self._file: Any = stream.raw
        self.error: OSError | None = None

    def readinto(self, buffer: Any) -> Any:
        return self._file.readinto(buffer)

    def seek(self, offset: int, whence: int = 0) -> Any:
        return self._file.seek(offset, whence)

    def write(self, data: Any) -> int:
        left = whole = memoryview(data).cast("B")
        while left:
            left = left[self._attempt("write", left) :]
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        return self._attempt("truncate", size)

    def _attempt(self, method: str, argument: object) -> int:
        try:
            return int(getattr(self._file, method)(argument))
        except OSError as error:
            place = self._file.tell()
            self._file.seek(0)
            self.error, self._file = error, io.BytesIO(self._file.read())
            self._file.seek(place)
            return self._attempt(method, argument)


def _write_netcdf(groups: dict[str | None, xr.Dataset], file: Any) -> None:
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
        ordered.to_netcdf(file, mode=mode, group=group, engine="h5netcdf", encoding=checked)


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
        return deserialise(model, root, arrays, facts, is_run=root.attrs["format"] == "nested run")
