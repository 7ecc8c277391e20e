"""``save`` and ``load``."""

import zipfile
from typing import Any

from nested._util.errors import NestedError
from nested._util.files import File, replacing
from nested.io.files import named_in_errors
from nested.io.saved.models import read_model, write_model
from nested.model.particle import Particle
from nested.simulation.run import Run
from nested.simulation.sweeps.result import Sweep

NETCDF = b"\x89HDF"


def save(obj: Any, file: File) -> None:
    """Write a model (``.nested``), a run or a sweep (``.nc``), or a graph (``.graphml``).

    The file is replaced only once the new one is whole.
    """
    with named_in_errors(file, "write") as path:
        if path.suffix.lower() != (suffix := _suffix(obj)):
            raise NestedError(f"a {type(obj).__name__} goes in a file whose name ends in {suffix}.")
        with replacing(path) as stream:
            if suffix == ".nc":
                from nested.io.saved.runs import write_recording  # xarray is slow to import

                write_recording(obj, stream)
            elif suffix == ".nested":
                write_model(obj, stream)
            else:
                import networkx as nx

                try:
                    nx.write_graphml_xml(obj, stream)
                except (nx.NetworkXError, TypeError) as error:
                    raise NestedError(str(error)) from error


def _suffix(obj: Any) -> str:
    if isinstance(obj, Particle | Run | Sweep):
        return ".nested" if isinstance(obj, Particle) else ".nc"
    if hasattr(obj, "is_multigraph"):
        return ".graphml"
    hint = " Save its .model." if isinstance(getattr(obj, "model", None), Particle) else ""
    raise NestedError(
        f"only a model, a run, a sweep or a graph can be saved, not a {type(obj).__name__}.{hint}"
    )


def load(file: File) -> Any:
    """Read the model, run or sweep that ``save`` wrote. No code is run, and nothing unpickled."""
    with named_in_errors(file) as path, path.open("rb") as stream:
        start = stream.read(4)
        if path.suffix.lower() == ".graphml":
            raise NestedError("read a graph with networkx.read_graphml.")
        if start != NETCDF and not start.startswith(b"PK"):
            raise NestedError("it was not written by nested.save.")
        try:
            if start != NETCDF:
                return read_model(stream)
            from nested.io.saved.runs import read_recording_file

            return read_recording_file(path)
        except NestedError, ImportError:
            raise
        except Exception as error:  # a damaged file can raise anything
            cause = (
                "its end is missing"
                if isinstance(error, zipfile.BadZipFile) and "not a zip" in str(error)
                else f"{error!s:.200}"
            )
            raise NestedError(f"it is cut short or damaged ({cause}).") from error
