"""The labels of regions: among a file's lists of text, or in a file of their own."""

import re
from itertools import zip_longest
from pathlib import Path

from nested._util.errors import NestedError, listing
from nested.io.files import named_in_errors, the_one
from nested.io.formats.array_files import stored_arrays, text_lists
from nested.io.formats.grids import column_names, is_text, read_cells
from nested.io.formats.suffixes import ARRAY_FILES, format_of, plain_name

LABEL = re.compile(
    r"(?:(?:roi|region|node|area)[ _]?)?(?:label|name)s?|roi|region|node|area|channel", re.I
)
LABEL_FILES = (".csv", ".tsv", ".txt", ".xlsx", ".mat", ".npy", ".npz")


def names_labels(name: str) -> bool:
    return "label" in name.lower() or "name" in name.lower()


def the_labels(lists: dict[str, list[str]], chosen: str | None) -> list[str] | None:
    """The list that the user named, or the only one, or the only one named like labels."""
    if chosen == "" or (chosen is None and not lists):
        return None
    likely = list(filter(names_labels, lists)) or list(lists)
    different = list({tuple(lists[name]): name for name in likely}.values())
    return lists[the_one(chosen, lists, different, "list of labels", "label_variable")]


def labels_beside(file: Path) -> Path | None:
    """``x_labels.txt`` for ``x.csv`` or ``x_matrix.csv``, or else a plain ``labels.txt``."""

    def bare(stem: str, words: str) -> str:
        return re.sub(r"[\W_]", "", re.sub(words, "", stem.lower(), count=1))

    others = [
        other
        for other in sorted(file.parent.iterdir())
        if "label" in other.stem.lower() and other.suffix.lower() in LABEL_FILES and other != file
    ]
    stem = plain_name(file).stem
    for wanted in (bare(stem, ""), bare(stem, "matrix|weights?|conn(ectome)?"), ""):
        found = [other for other in others if bare(other.stem, "labels?") == wanted]
        if len(found) > 1:
            names = listing(other.name for other in found)
            raise NestedError(f"its labels may be in any of {names}. Name one with labels=.")
        if found:
            return found[0]
    return None


def read_labels(file: str | Path, count: int, chosen: str | None) -> list[str]:
    """From a row or a column, or from the column of names in a table."""
    with named_in_errors(file) as path:
        if format_of(path) in ARRAY_FILES:
            arrays = stored_arrays(path)
            labels = the_labels(text_lists(arrays, [count]) or text_lists(arrays), chosen) or []
        else:
            labels = _labels_in(read_cells(path), count, chosen)
        if len(labels) != count:
            raise NestedError(
                f"it has {len(labels):,} labels, and the matrix {count:,} regions. "
                "Give the right ones with labels=."
            )
        if "" in labels:
            raise NestedError(f"label {labels.index('') + 1} is empty. Give the region a name.")
        return labels


def _labels_in(rows: list[list[str]], count: int, chosen: str | None) -> list[str]:
    last = list(filter(None, rows[-1])) if rows else []
    if len(rows) < count and len(last) == count:
        return last
    if len(rows) <= 1:
        return last[0].split() if len(last) == 1 < count else last

    def is_heading(row: list[str]) -> bool:
        return chosen in row or any(map(LABEL.fullmatch, row))

    if len(rows) > count and is_heading(rows[-count - 1]):  # what stands above it is a title
        rows = rows[-count - 1 :]
    headed = is_heading(rows[0])
    columns = list(map(list, zip_longest(*rows[headed:], fillvalue="")))
    heading = rows[0] if headed else []
    if len(heading) == len(columns) - 1:  # R writes no name above its row names
        heading = ["", *heading]
    lists = dict(zip(column_names(heading, len(columns)), columns, strict=True))
    worded = [name for name, own in lists.items() if any(map(is_text, own))] or list(lists)
    likely = list(filter(LABEL.fullmatch, worded)) or worded
    if likely and len(set(lists[likely[0]])) == len(rows) - headed:  # it tells the regions apart
        likely = likely[:1]
    return lists[the_one(chosen, lists, likely, "column of labels", "label_variable")]
