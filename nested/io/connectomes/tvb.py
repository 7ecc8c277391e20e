"""The connectivity files of The Virtual Brain, in which a row is a target."""

import io
import re
import warnings
import zipfile
from pathlib import Path, PurePosixPath

import numpy as np

from nested._util.arrays import Array
from nested._util.errors import NestedError, listing
from nested.io.connectomes.matrices import Choices, Stored, names_lengths
from nested.io.files import the_one
from nested.io.formats import suffixes
from nested.io.formats.grids import is_fraction, is_number
from nested.io.formats.suffixes import damage_reported, decoded, opened

H5_DATASETS = frozenset({"weights", "centres", "region_labels"})

_USUAL_NAME = re.compile(r"(weights|cent(re|er)s|tract_lengths)\.txt(\.bz2)?", re.I)
_ARGUMENTS = {"weights": "variable", "centres": "label_variable", "lengths": "length_variable"}


def read_zip(file: Path, choices: Choices) -> Stored:
    with opened(file) as stream, damage_reported("zip file"), zipfile.ZipFile(stream) as archive:
        files = [name for name in archive.namelist() if not name.endswith("/")]
        names = [name for name in files if not _path(name).name.startswith((".", "_"))]
        weights = _member(names, "weights", choices.variable)
        if not weights:
            raise NestedError(
                f"the zip has no weights.txt, only {listing(names) or 'folders'}. Give a "
                "connectivity zip of The Virtual Brain, or unpack it and give the file inside."
            )
        others = [name for name in names if name != weights]
        centres = _member(others, "centres", choices.label_variable, weights)
        lengths = _member(others, "lengths", choices.length_variable, weights)
        if not centres and choices.label_variable is None:
            raise NestedError("the zip has no centres.txt. Add it, or give labels=.")
        return Stored(
            _read_matrix(_text(archive, weights), weights),
            _read_labels(_text(archive, centres), centres) if centres else None,
            "target",
            _read_matrix(_text(archive, lengths), lengths) if lengths else None,
            by_custom=True,
        )


def _path(name: str) -> PurePosixPath:
    return PurePosixPath(name.replace("\\", "/"))


def _role(name: str) -> str | None:
    """The Virtual Brain's importer looks for these words within a name, in this order."""
    if "weight" in name.lower():
        return "weights"
    if "centres" in name.lower() or "centers" in name.lower():
        return "centres"
    return "lengths" if "tract" in name.lower() or names_lengths(name) else None


def _member(names: list[str], role: str, chosen: str | None, beside: str = "") -> str | None:
    """Of several, one in the folder of the weights comes first, and then one of the usual name."""
    likely = [name for name in names if _role(_path(name).name) == role]
    if chosen == "" or (chosen is None and not likely):
        return None
    if beside:
        likely = [name for name in likely if _path(name).parent == _path(beside).parent] or likely
    likely = [name for name in likely if _USUAL_NAME.fullmatch(_path(name).name)] or likely
    return the_one(chosen, names, likely, f"file of {role}", _ARGUMENTS[role])


def _text(archive: zipfile.ZipFile, name: str) -> str:
    suffixes.require_within_limit(archive.getinfo(name).file_size, name)
    with archive.open(name) as stream:
        return decoded(suffixes.unpacked(stream, name).getvalue(), name)


def _read_matrix(text: str, name: str) -> Array:
    try:
        with warnings.catch_warnings(action="ignore"):  # an empty file fails on its shape
            return np.loadtxt(io.StringIO(text), ndmin=2)
    except ValueError as error:
        cause = str(error).partition(";")[0].rstrip(".")
        raise NestedError(
            f"{name} is not a table of numbers: {cause}. It needs a row for each region, "
            "with spaces or tabs between numbers, and decimal points."
        ) from error


def _read_labels(text: str, name: str) -> list[str]:
    """Numbers that every line has are columns. One that only some have is part of a label."""
    lines = []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if line and not line.startswith("#"):
            if not (found := _words_and_numbers(line)):
                raise NestedError(
                    f"line {number} of {name} is {line!r:.80}. Each line needs a label and "
                    "three coordinates."
                )
            lines.append(found)
    columns = min((len(numbers) for _, numbers in lines), default=3)
    labels = [" ".join([words, *numbers[:-columns]]) for words, numbers in lines]
    table = [numbers[-columns:] for _, numbers in lines]
    doubtful = any(is_fraction(cell) for _, numbers in lines for cell in numbers[:-columns])
    if columns > 3 and all(row[0].isdecimal() for row in table):
        # The 4 of "Area 4" is written unlike the coordinates, and tells the areas apart.
        unlike = all(any(is_fraction(row[at]) for row in table) for at in (1, 2, 3))
        doubtful |= unlike != (len(set(labels)) < len(labels))
        labels = [f"{a} {b[0]}" for a, b in zip(labels, table, strict=True)] if unlike else labels
    if doubtful:
        raise NestedError(f"{name} does not show where labels end and numbers start. Give labels=.")
    return [label.strip('"') for label in labels]


def _words_and_numbers(line: str) -> tuple[str, list[str]] | None:
    """What stands before the first three numbers in a row, and all the numbers from there on."""
    for separator in (";", ",", None):
        cells = [cell.strip() for cell in line.split(separator)]
        marks = "".join("n" if is_number(cell) else "w" for cell in cells[1:])
        if run := re.search("n{3,}", marks):
            return " ".join(cells[: run.start() + 1]), cells[run.start() + 1 : run.end() + 1]
    return None
