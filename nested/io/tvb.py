"""The connectivity zip files of The Virtual Brain."""

from __future__ import annotations

import bz2
import io
import re
import warnings
import zipfile
import zlib
from pathlib import Path, PurePosixPath

import numpy as np

from nested.model.arrays import Array
from nested.model.connectome import Connectome
from nested.model.errors import NestedError

MAX_UNPACKED = 2**30

_NUMBER = r"[-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_CENTRE = re.compile(rf"(.*?)(?:(?:\s+|\s*[,;]\s*){_NUMBER}){{3}}(?:\s+None)?")


def read_zip(file: Path) -> Connectome:
    """Its members may lie in any one folder, and be compressed with bzip2."""
    try:
        with zipfile.ZipFile(file) as archive:
            weights, centres = (_required(archive, name) for name in ("weights", "centres"))
            lengths = _member(archive, "tract_lengths")
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise NestedError(
            f"it is not a whole, readable zip file ({error}). "
            "Give a connectivity zip of The Virtual Brain."
        ) from error
    return Connectome(
        _read_labels(centres),
        _read_matrix(weights, "weights.txt"),
        None if lengths is None else _read_matrix(lengths, "tract_lengths.txt"),
    )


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
    size = archive.getinfo(names[0]).file_size
    if size <= MAX_UNPACKED:  # bzip2 does not say how much it holds
        with archive.open(names[0]) as stream:
            unpacked = bz2.BZ2File(stream) if names[0].lower().endswith("bz2") else stream
            size = len(data := unpacked.read(MAX_UNPACKED + 1))
    if size > MAX_UNPACKED:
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
