"""The cells of a delimited text file or a spreadsheet, without its titles and blank rows."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
from attrs import evolve, frozen

from nested.io.files import the_one
from nested.model.arrays import Array, require_memory
from nested.model.errors import NestedError

MISSING = frozenset({"", "n/a", "#n/a", "na", "nan", "null", "none"})
BYTES_PER_BYTE = 20  # that reading a text file takes at its peak
SAMPLED_LINES = 40

_NUMBER = re.compile(r"[-+]?(?:[.,]*\d[\d.,]*(?:e[-+]?\d+)?|inf)", re.I)
_TYPESET = str.maketrans("\u2212", "-", "\u00a0\u202f")  # a minus, and spaces within numbers
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]$|N/A$)")  # a spreadsheet's #DIV/0! is a cell
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:\{}\d{{3}})+(?:\{}\d*)?"

Row = tuple[int, list[str]]  # its line in the file, and its cells


def is_text(cell: str) -> bool:
    return cell.strip().lower() not in MISSING and not _NUMBER.fullmatch(
        cell.strip().translate(_TYPESET)
    )


def texts(cells: Array) -> list[str]:
    return [cell.strip() for cell in cells]


@frozen(eq=False)
class Grid:
    """``gaps`` are the positions of the rows that a row of empty cells stood before."""

    cells: Array
    lines: Array
    gaps: Array
    decimal: str | None

    def without(self, rows: int, columns: int) -> Grid:
        return evolve(
            self, cells=self.cells[rows:, columns:], lines=self.lines[rows:], gaps=self.gaps - rows
        )

    def numbers(self, columns: list[int] | slice = slice(None)) -> Array:
        """With NaN for missing cells."""
        cells = self.cells[:, columns]
        with suppress(ValueError):
            if self.decimal != ",":
                return cells.astype(float)
        flat = [cell.strip().translate(_TYPESET) for cell in cells.ravel()]
        decimal = self.decimal or _decimal_mark(flat)
        group = "," if decimal == "." else "."
        grouped, values = re.compile(_GROUPED.format(group, decimal)), np.full(len(flat), np.nan)
        for at, cell in enumerate(flat):
            try:
                if cell.lower() not in MISSING:
                    plain = (
                        cell.replace(group, "" if grouped.fullmatch(cell) else "?")
                        if group in cell
                        else cell
                    )
                    values[at] = float(plain.replace(",", "."))
            except ValueError:
                raise NestedError(
                    f"line {self.lines[at // cells.shape[1]]} has {cell!r:.60} where a number "
                    f"belongs, with {decimal!r} as the decimal mark. Correct it, or write n/a."
                ) from None
        return values.reshape(cells.shape)


def _decimal_mark(cells: list[str]) -> str:
    commas = [cell for cell in cells if "," in cell and _NUMBER.fullmatch(cell)]
    if not all(re.fullmatch(_GROUPED.format(",", "."), cell) for cell in commas):
        return ","
    if commas and not any("." in cell for cell in cells):
        raise NestedError(
            f"the comma in {commas[0]!r} may mark decimals or thousands. Give decimal=',' or '.'."
        )
    return "."


def read_grid(file: Path, sheet: str | None = None, decimal: str | None = None) -> Grid:
    rows = _sheet_rows(file, sheet) if file.suffix.lower() == ".xlsx" else _text_rows(file)
    body = _body([row for row in rows if "".join(row[1]).strip()])
    cells, lines = np.array([row for _, row in body], object), np.array([at for at, _ in body])
    used = np.flatnonzero([any(cell.strip() for cell in column) for column in cells.T])
    empty = [at for at, row in rows if len(row) == cells.shape[1] and not "".join(row).strip()]
    return Grid(cells[:, used[0] : used[-1] + 1], lines, np.searchsorted(lines, empty), decimal)


def read_cells(file: Path) -> list[list[str]]:
    """The rows as they are, for lists of names, which may hold spaces."""
    rows = _sheet_rows(file, None) if file.suffix.lower() == ".xlsx" else _text_rows(file, "\t")
    return [own for _, row in rows if (own := [cell.strip() for cell in row if cell.strip()])]


def _sheet_rows(file: Path, sheet: str | None) -> list[Row]:
    import pandas as pd

    with file.open("rb") as stream:
        try:
            sheets = pd.read_excel(
                stream, None, header=None, dtype=str, na_filter=False, engine="openpyxl"
            )
        except ImportError:
            raise
        except Exception as error:  # a damaged file can raise anything
            raise NestedError(f"it is not a whole xlsx file ({error}).") from error
    filled = [name for name, frame in sheets.items() if frame.size]
    name = the_one(sheet, sheets, filled, "sheet")
    _require_values(file, name, rows := sheets[name].to_numpy().tolist())
    return list(enumerate(rows, 1))


def _require_values(file: Path, sheet: str, rows: list[list[str]]) -> None:
    """A program may write formulas without their values, which would read as missing cells."""
    import openpyxl

    with closing(openpyxl.load_workbook(file, read_only=True)) as book:
        book[sheet].reset_dimensions()
        formulas = [cell for row in book[sheet].rows for cell in row if cell.data_type == "f"]
    places = ((cell.row - 1, cell.column - 1) for cell in formulas)
    if formulas and not any(r < len(rows) and "".join(rows[r][c : c + 1]) for r, c in places):
        raise NestedError(
            f"its formulas, such as that in {formulas[0].coordinate}, have no values. Open it in "
            "a spreadsheet program, and save it again."
        )


def _text_rows(file: Path, fallback: str = " ") -> list[Row]:
    require_memory(BYTES_PER_BYTE * file.stat().st_size, "Reading it", "Save it as npy.")
    try:
        text = file.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise NestedError("it is not UTF-8 text. Save it as UTF-8.") from None
    last = [
        re.sub('".*?"', "x", line).strip(" ")
        for line in text.rstrip().rsplit("\n", SAMPLED_LINES)[-SAMPLED_LINES:]
    ]
    last = [line for line in last if line and not line.startswith("#")]
    marks = (mark for mark in "\t;|," if 2 * sum(mark in line for line in last) > len(last))
    separator = next(marks, fallback)
    if separator == " ":
        text = "\n".join(line.strip() for line in text.replace("\t", " ").split("\n"))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        return [(reader.line_num, row) for row in reader]
    except csv.Error as error:
        raise NestedError(f"line {reader.line_num} cannot be split into cells: {error}.") from None


def _body(rows: list[Row]) -> list[Row]:
    """Rows of one width, from the header or the first row of data to the last."""
    comments = [row for row in rows if _COMMENT.match(row[1][0])]
    if comments:
        skipped = {at for at, _ in comments}
        rows = [row for row in rows if row[0] not in skipped]
    if not rows:
        raise NestedError("it holds no data.")
    width = Counter(len(row) for _, row in reversed(rows)).most_common(1)[0][0]

    def is_title(row: list[str]) -> bool:
        filled = [cell for cell in row if cell.strip()]
        if len(row) == width - 1 > 1 or (len(filled) == 1 == width):
            return len(filled) == 1 < width and is_text(filled[0])
        return is_text(filled[0]) and (len(row) != width or filled == row[:1])

    start = next((at for at, (_, row) in enumerate(rows) if not is_title(row)), 0)
    named = is_text(rows[(start + len(rows)) // 2][1][0])
    stop = next(
        (at for at in range(len(rows), 0, -1) if not _is_footer(rows[at - 1][1], width, named)), 1
    )
    above, rows = rows[:start], rows[start : max(stop, start + 1)]
    if not any(map(is_text, rows[0][1][1:] or rows[0][1])):
        rows = _lost_header(comments, above, rows, width) + rows
    if len(rows[0][1]) == width - 1:  # R writes no name above its row names, nor a last separator
        rows[0][1].insert(0 if rows[-1][1][-1].strip() else width, "")
    for line, row in rows:
        if len(row) != width:
            if len(row) < width or "".join(row[width:]).strip():
                raise NestedError(f"line {line} has {len(row)} cells, and most lines have {width}.")
            del row[width:]
    return rows


def _is_footer(row: list[str], width: int, named: bool) -> bool:
    """Where rows are ``named``, a name with empty cells after it is a row of missing values."""
    alone = not "".join(row[1:]).strip() and width > 1 and not named
    return is_text(row[0]) and (alone or (len(row) != width and all(map(is_text, row[:2]))))


def _lost_header(comments: list[Row], titles: list[Row], rows: list[Row], width: int) -> list[Row]:
    """NumPy writes a header as a comment. A title of many cells is a header that does not fit."""
    for line, row in [comment for comment in comments if comment[0] == rows[0][0] - 1]:
        names = [row[0].lstrip("# "), *row[1:]]
        for cells in (names, names[1:] * (not names[0])):
            if len(cells) == width:
                return [(line, cells)]
    for line, row in titles[-1:]:
        filled = sum(bool(cell.strip()) for cell in row)
        if line == rows[0][0] - 1 and width == 2 * filled and all(r[-1].isdigit() for _, r in rows):
            raise NestedError(
                f"line {line} has half as many cells as the next, so its commas may mark "
                "decimals. Save it with decimal points."
            )
    return []
