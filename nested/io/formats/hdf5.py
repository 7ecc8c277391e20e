"""The variables of an HDF5 file, which may be one of MATLAB 7.3, as SciPy gives those of others."""

from typing import IO, Any

import h5py
import numpy as np
import scipy.io
import scipy.sparse

from nested._util.memory import require_memory


def read_hdf5(stream: IO[bytes]) -> dict[str, Any]:
    with h5py.File(stream) as root:
        return _members(root)


def _members(group: h5py.Group) -> dict[str, Any]:
    """Links are not followed, and MATLAB keeps the contents of its cells under ``#refs#``."""
    return {
        name: _value(group[name])
        for name in group
        if not name.startswith("#") and isinstance(group.get(name, getlink=True), h5py.HardLink)
    }


def _value(node: h5py.Group | h5py.Dataset) -> Any:
    if "MATLAB_class" in node.attrs:
        return _matlab_value(node, np.asarray(node.attrs["MATLAB_class"]).astype(str).item())
    if isinstance(node, h5py.Group):
        return _members(node)
    return _contents(node) if isinstance(node, h5py.Dataset) else None


def _contents(dataset: h5py.Dataset) -> Any:
    require_memory(8.0 * (dataset.size or 0), dataset.name, "Save a part of it with h5py.")
    return (dataset.asstr("utf-8") if h5py.check_string_dtype(dataset.dtype) else dataset)[()]


def _matlab_value(node: h5py.Group | h5py.Dataset, matlab_class: str) -> Any:
    """MATLAB stores an array column by column, so HDF5 shows its axes in reverse."""
    if "MATLAB_object_decode" in node.attrs:
        return scipy.io.matlab.MatlabOpaque(np.empty(0, "V1"))
    if node.attrs.get("MATLAB_empty"):  # the dataset then holds the shape, and no values
        return np.empty(0)
    if "MATLAB_sparse" in node.attrs:
        starts = _contents(node["jc"])
        values, rows = (
            _contents(node[name]) if name in node else starts[:0] for name in ("data", "ir")
        )
        shape = int(node.attrs["MATLAB_sparse"]), len(starts) - 1
        return scipy.sparse.csc_array((values, rows, starts), shape)
    if isinstance(node, h5py.Group):
        return _struct(node)
    values = _contents(node).T
    if matlab_class == "char":
        lines = [row.astype("<u2").tobytes().decode("utf-16-le") for row in values]
        return lines[0] if len(lines) == 1 else np.array(lines)
    if matlab_class == "cell":
        return _cells(node)
    if values.dtype.names == ("real", "imag"):
        values = values["real"] + 1j * values["imag"]
    return values.squeeze()


def _struct(group: h5py.Group) -> Any:
    """In an array of structs, each field is stored as cells with no class of their own."""
    if all("MATLAB_class" in field.attrs for field in group.values()):
        return _members(group)
    fields = {name: np.ravel(_cells(field)) for name, field in group.items()}
    return [dict(zip(fields, own, strict=True)) for own in zip(*fields.values(), strict=True)]


def _cells(dataset: h5py.Dataset) -> Any:
    references, root = _contents(dataset).T.squeeze(), dataset.file
    cells = np.empty(references.shape, object)
    for place, reference in np.ndenumerate(references):
        cells[place] = _value(root[reference])
    return cells[()]
