"""A connectome, and the reader of The Virtual Brain's zip files."""

from __future__ import annotations

import bz2
import io
import os
import re
import warnings
import zipfile
import zlib
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from attrs import field, frozen

from nested.model.arrays import Array, real_array, refuse_entries
from nested.model.errors import NestedError

MAX_UNPACKED = 2**30

_NUMBER = r"[-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_CENTRE = re.compile(rf"(.*?)(?:(?:\s+|\s*[,;]\s*){_NUMBER}){{3}}(?:\s+None)?")


def _labels(labels: Any) -> tuple[str, ...]:
    if isinstance(labels, str) or not np.iterable(labels) or not (named := tuple(map(str, labels))):
        raise NestedError(
            f"A connectome needs a list with a label for each region, got {labels!r:.60}."
        )
    return named


def _weights(weights: object) -> Array:
    return real_array(weights, "A connectome's weight")


def _lengths(lengths: object) -> Array | None:
    return None if lengths is None else real_array(lengths, "A connectome's tract length")


@frozen(eq=False, repr=False)
class Connectome:
    """``weights`` and ``lengths`` (mm) are ``[target, source]``. Regions may share a label."""

    labels: tuple[str, ...] = field(converter=_labels)
    weights: Array = field(converter=_weights)
    lengths: Array | None = field(default=None, converter=_lengths)

    def __attrs_post_init__(self) -> None:
        shape = (len(self.labels),) * 2
        for name, matrix in (("weights", self.weights), ("tract lengths", self.lengths)):
            if matrix is None:
                continue
            if matrix.shape != shape:
                raise NestedError(
                    f"The {name} have shape {matrix.shape}, but {shape[0]} labels need {shape}."
                )
            refuse_entries(np.isinf(matrix), f"The {name} are infinite", "Use 0 for no tract.")
        if self.lengths is not None:
            refuse_entries(self.lengths < 0, "The tract length is negative", "Correct it.")

    def __repr__(self) -> str:
        edges = np.count_nonzero(self.weights)
        return f"<Connectome of {len(self.labels):,} regions and {edges:,} edges>"


def read_connectome(file: str | os.PathLike[str]) -> Connectome:
    """Read a connectivity zip of The Virtual Brain.

    It holds ``weights.txt``, ``centres.txt`` and perhaps ``tract_lengths.txt``, in any one
    folder and each perhaps compressed with bzip2. The values come back as they are stored.
    """
    if not isinstance(file, str | os.PathLike):
        raise NestedError(f"read_connectome needs the name of a file, got {file!r:.60}.")
    try:
        with zipfile.ZipFile(file) as archive:
            weights, centres = (_required(archive, name) for name in ("weights", "centres"))
            lengths = _member(archive, "tract_lengths")
        return Connectome(
            _read_labels(centres),
            _read_matrix(weights, "weights.txt"),
            None if lengths is None else _read_matrix(lengths, "tract_lengths.txt"),
        )
    except NestedError as error:
        raise NestedError(f"{os.fspath(file)}: {error}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise NestedError(
            f"{os.fspath(file)} is not a whole, readable zip file ({error}). "
            "Give a connectivity zip of The Virtual Brain."
        ) from error
    except OSError as error:
        raise NestedError(f"Cannot read {os.fspath(file)}: {error.strerror or error}.") from error


def _required(archive: zipfile.ZipFile, stem: str) -> str:
    text = _member(archive, stem)
    if text is None:
        raise NestedError(f"the zip has no {stem}.txt. Add it, as The Virtual Brain writes it.")
    return text


def _member(archive: zipfile.ZipFile, stem: str) -> str | None:
    pattern = re.compile(rf"{stem.replace('centres', 'cent(?:re|er)s')}\.txt(\.bz2)?", re.I)
    names = [
        n for n in archive.namelist() if pattern.fullmatch(PurePosixPath(n.replace("\\", "/")).name)
    ]
    if len(names) > 1:
        raise NestedError(
            f"the zip holds both {names[0]} and {names[1]}. Keep one connectome in it."
        )
    if not names:
        return None
    with archive.open(names[0]) as stream:
        data = (bz2.BZ2File(stream) if names[0].lower().endswith("bz2") else stream).read(
            MAX_UNPACKED + 1
        )
    if len(data) > MAX_UNPACKED:
        raise NestedError(f"{names[0]} unpacks to more than the limit of {MAX_UNPACKED:,} bytes.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise NestedError(f"{names[0]} is not UTF-8 text. Save it as UTF-8.") from error


def _read_matrix(text: str, name: str) -> Array:
    try:
        with warnings.catch_warnings(action="ignore"):  # an empty file fails on its shape
            return np.loadtxt(io.StringIO(text, newline=None), ndmin=2)
    except ValueError as error:
        cause = str(error).partition(";")[0].rstrip(".")
        raise NestedError(
            f"{name} is not a table of numbers: {cause}. It needs a row for each region, "
            "with spaces or tabs between numbers, and decimal points."
        ) from error


def _read_labels(text: str) -> list[str]:
    labels = []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if line and not line.startswith("#"):
            found = _CENTRE.fullmatch(line) if len(line) < 1000 else None
            if not found:
                raise NestedError(
                    f"line {number} of centres.txt is {line!r:.80}. Each line needs a label and "
                    "three coordinates."
                )
            labels.append(found[1].strip('"'))
    return labels
