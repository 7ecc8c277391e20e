"""The named arrays in the files of NumPy, SciPy, MATLAB and HDF5. Nothing is unpickled."""

import math
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import scipy.io
import scipy.sparse

from nested._util.arrays import Array
from nested._util.errors import NestedError
from nested._util.memory import require_memory
from nested.io.files import the_one
from nested.io.formats.suffixes import (
    damage_reported,
    format_of,
    opened,
    plain_name,
    size_of_members,
)

_PART = re.compile(r"(.*)\[((?:\s*(?::|-?\d{1,18})\s*,)*\s*(?::|-?\d{1,18})\s*)\]")
_SMALLER = "Save the part that you need."


def stored_arrays(file: Path) -> dict[str, Array]:
    """A struct's field is named ``struct.field``, and a cell that holds an array ``cells[0]``."""
    ending = format_of(file)
    stream: Any
    with opened(file) as stream, damage_reported("file of plain arrays"):
        if ending in (".npy", ".npz"):
            variables = _numpy_variables(stream, plain_name(file).stem)
        elif ending == ".mat" and scipy.io.matlab.matfile_version(stream)[0] < 2:
            variables = _matlab_variables(stream)
        else:
            from nested.io.formats.hdf5 import read_hdf5

            variables = read_hdf5(stream)
        return dict(pair for name, value in variables.items() for pair in _arrays_in(value, name))


def _numpy_variables(stream: IO[bytes], name: str) -> dict[str, Any]:
    loaded = np.load(stream, allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return {name: loaded}
    require_memory(size_of_members(stream), "Unpacking it", _SMALLER)
    names = set(loaded)
    if names >= {"format", "shape", "data"} and names & {"indptr", "row", "offsets"}:
        return {name: scipy.sparse.load_npz(stream)}
    return dict(loaded)


def _matlab_variables(stream: Any) -> dict[str, Any]:
    variables = scipy.io.loadmat(stream, simplify_cells=True, spmatrix=False)
    return {name: value for name, value in variables.items() if not name.startswith("__")}


def _arrays_in(value: Any, name: str) -> Iterator[tuple[str, Array]]:
    if isinstance(value, scipy.io.matlab.MatlabOpaque):
        # SciPy loses the name of such a variable, and calls it "None".
        what = "A MATLAB object" if name == "None" else f"The MATLAB object {name!r}"
        warnings.warn(
            f"{what} is left out, since only MATLAB can read it. Convert it "
            "there with cellstr, table2array or adjacency.",
            stacklevel=2,
        )
        yield name, np.array([None])
    elif isinstance(value, dict):
        for field, inner in value.items():
            yield from _arrays_in(inner, f"{name}.{field}")
    elif hasattr(value, "toarray"):
        require_memory(8.0 * math.prod(value.shape), f"Its matrix {name}", _SMALLER)
        if hasattr(value, "check_format"):  # toarray trusts the indices, and would crash
            value.check_format()
        yield name, value.toarray()
    elif isinstance(value, list):
        yield from _arrays_in_cells(np.fromiter(value, object), name)
    elif isinstance(value, np.ndarray) and value.size and value.ndim:
        if value.dtype.kind in "OUS":
            yield from _arrays_in_cells(value, name)
        else:
            yield name, value.squeeze() if value.ndim > 2 else value


def _arrays_in_cells(cells: Array, name: str) -> Iterator[tuple[str, Array]]:
    cells = np.char.decode(cells, "utf-8") if cells.dtype.kind == "S" else cells
    if cells.ndim == 2 and any(isinstance(cell, str) for cell in cells.flat):
        for at, column in enumerate(cells.T):
            yield from _arrays_in_cells(column, f"{name}[:, {at}]")
    elif cells.ndim == 1 and all(isinstance(cell, str) or _is_empty(cell) for cell in cells):
        yield name, np.array(["" if _is_empty(cell) else cell.strip() for cell in cells])
    else:
        for place, cell in np.ndenumerate(cells):
            yield from _arrays_in(cell, f"{name}{list(place)}")
        if cells.ndim == 1 and all(isinstance(cell, dict) for cell in cells):
            for field in cells[0]:  # a struct for each region holds its name
                if all(isinstance(cell.get(field), str) for cell in cells):
                    yield f"{name}.{field}", np.array([cell[field].strip() for cell in cells])


def _is_empty(cell: object) -> bool:
    return isinstance(cell, np.ndarray) and not cell.size


def numeric(arrays: dict[str, Array]) -> list[str]:
    return [name for name, array in arrays.items() if array.dtype.kind in "biufc" and array.ndim]


def text_lists(arrays: dict[str, Array], counts: Iterable[int] = ()) -> dict[str, list[str]]:
    """Those whose length is one of ``counts``, or all if there are none."""
    counts = list(counts)
    return {
        name: array.tolist()
        for name, array in arrays.items()
        if array.dtype.kind == "U" and (len(array) in counts or not counts)
    }


def the_array(
    arrays: dict[str, Array], chosen: str | None, likely: list[str], what: str, argument: str
) -> tuple[str, Array]:
    """The array that the user named, or a part of one, as ``SC[:, :, 0]``, or the only likely."""
    known, part = numeric(arrays), _PART.fullmatch(chosen or "")
    sliced = part is not None and chosen not in arrays and part[1] in arrays
    name = the_one(part[1] if part and sliced else chosen, known, likely, what, argument)
    values = arrays[name]
    if part and sliced:
        index = tuple(slice(None) if ":" in own else int(own) for own in part[2].split(","))
        try:
            values = np.asarray(values[index])
        except IndexError:
            raise NestedError(
                f"{name!r} has shape {values.shape}, so there is no {chosen!r}. Count from 0."
            ) from None
    if values.ndim > 2:
        raise NestedError(
            f"{name!r} is a stack, of shape {arrays[name].shape}. Pick one of it, as with "
            f"{argument}='{name}[{_first_of_stack(arrays[name].shape)}]'."
        )
    if values.dtype.kind == "c":
        raise NestedError(f"{name!r} holds complex numbers. Save their real part or their size.")
    return name, values.astype(float)


def _first_of_stack(shape: tuple[int, ...]) -> str:
    """An example for a message. It keeps two axes of one length, or else the longest two."""
    axes = sorted(range(len(shape)), key=lambda at: (-shape.count(shape[at]), -shape[at]))
    return ", ".join(":" if at in axes[:2] else "0" for at in range(len(shape)))
