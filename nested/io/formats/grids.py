"""The cells of a delimited text file or a spreadsheet, without its titles and blank rows."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from attrs import evolve, frozen

from nested._util.arrays import Array
from nested._util.errors import NestedError
from nested.io.formats.suffixes import WORKBOOKS, bytes_to_parse, decoded, format_of
from nested.io.formats.workbooks import sheet_rows

MISSING = frozenset({"", "n/a", "#n/a", "na", "nan", "null", "none"})
SAMPLED_LINES = 40

_NUMBER = re.compile(r"[-+]?(?:[.,]*\d[\d.,]*(?:e[-+]?\d+)?|inf)", re.I)
_TYPESET = str.maketrans("\u2212", "-", "\u00a0\u202f")  # a minus, and spaces within numbers
_ERROR = re.compile(r"#(?:[A-Z/0¡¿]+[!?]|N/[A-Z]|NV)|Err:\d{3}")  # as #DIV/0! in a spreadsheet
_HASHED_NAME = re.compile(r"#\w+")
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:\{}\d{{3}})+(?:\{}\d*)?"

Row = tuple[int, list[str]]  # its line in the file, and its cells


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip().translate(_TYPESET)) is not None


def is_error(cell: str) -> bool:
    return _ERROR.fullmatch(cell.strip()) is not None


def is_text(cell: str) -> bool:
    """A spreadsheet's error stands in the place of a number, so it is no name."""
    return not (is_number(cell) or cell.strip().lower() in MISSING or is_error(cell))


def is_fraction(cell: str) -> bool:
    return is_number(cell) and not cell.strip().lstrip("+-").isdecimal()


def column_names(header: list[str], width: int) -> list[str]:
    """A column that has no name goes by its place, as ``column 1``."""
    padded = header[:width] + [""] * (width - len(header))
    return [name or f"column {at}" for at, name in enumerate(padded, 1)]


def texts(cells: Iterable[str]) -> list[str]:
    """Names that look the same are made the same, however accents and spaces are encoded."""
    return [unicodedata.normalize("NFC", cell).replace("\u00a0", " ").strip() for cell in cells]


@frozen(eq=False)
class Grid:
    """``gaps`` are the positions of the rows that a row of empty cells stood before.

    ``comments`` are the ``#`` lines above the cells, split like them. NumPy writes a header so,
    and a remark may have a word for each column by chance.
    """

    cells: Array
    lines: Array
    gaps: Array
    decimal: str | None
    comments: tuple[Row, ...] = ()
    comment_is_prose: bool = False
    row_word: str = "line"

    def under_comments(self) -> Iterator[Grid]:
        """With each comment that has a name for every column as its first row, nearest first."""
        for line, names in reversed(self.comments):
            if len(names) == self.cells.shape[1]:
                cells = np.vstack([np.array(names, object), self.cells])
                yield Grid(cells, np.r_[line, self.lines], self.gaps + 1, self.decimal)

    def with_header(self, header: bool | None) -> Grid:
        """A comment names columns that have no other names, unless it may be a remark."""
        top = texts(self.cells[0])
        if not self.comments or header is False or any(map(is_text, top[1:] or top)):
            return self
        headed = list(self.under_comments())
        if header is None and headed and (self.comment_is_prose or len(headed) > 1):
            raise NestedError(
                f"line {headed[0].lines[0]} may be a comment, or the names of the columns. "
                "Give header=False or header=True."
            )
        sample = is_number(top[0]) and any(map(is_fraction, top))
        if header and (len(headed) > 1 or (sample and not headed)):
            raise NestedError(
                f"{len(headed)} of its # lines have a name for each of its {len(top)} columns. "
                "Keep one that has, or give header=False."
            )
        return headed[0] if headed else self

    def without(self, rows: int, columns: int) -> Grid:
        cells = self.cells[rows:, columns:]
        return evolve(self, cells=cells, lines=self.lines[rows:], gaps=self.gaps - rows)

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
                    thousands = group in cell and grouped.fullmatch(cell)
                    plain = cell.replace(group, "" if thousands else "?")
                    values[at] = float(plain.replace(",", "."))
            except ValueError:
                raise NestedError(
                    f"{self.row_word} {self.lines[at // cells.shape[1]]} has {cell!r:.60} where a "
                    f"number belongs, with {decimal!r} as the decimal mark. Correct it, or write "
                    "n/a."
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


def read_grid(file: Path, sheet: str | None, decimal: str | None, comments: bool | None) -> Grid:
    rows, text = _rows(file, sheet, " ")
    remarks, filled = _split_comments(rows, comments)
    body = _body(filled)
    cells, lines = np.array([row for _, row in body], object), np.array([at for at, _ in body])
    used = np.flatnonzero([any(cell.strip() for cell in column) for column in cells.T])
    empty = [at for at, row in rows if len(row) == cells.shape[1] and not "".join(row).strip()]
    grid = Grid(cells[:, used[0] : used[-1] + 1], lines, np.searchsorted(lines, empty), decimal)
    width = grid.cells.shape[1]
    above = tuple((at, _names_in_comment(row, width)) for at, row in remarks if at < lines[0])
    line = next((at for at, names in reversed(above) if len(names) == width), 1)
    # Words separated only by tabs or bare commas are names, and not a sentence.
    marks = re.findall(r"\t|[,;|](?! )", text.split("\n", line)[line - 1] if text else "," * width)
    return evolve(grid, comments=above, comment_is_prose=width == 1 or len(marks) < width - 1)


def read_cells(file: Path) -> list[list[str]]:
    """The rows as they are, for lists of names, which may hold spaces and are counted later."""
    return [texts(row) for _, row in _split_comments(_rows(file, None, "\t")[0], True)[1]]


def _rows(file: Path, sheet: str | None, fallback: str) -> tuple[list[Row], str]:
    """The rows, and the text that they came from, if any."""
    if format_of(file) in WORKBOOKS:
        return list(enumerate(sheet_rows(file, sheet), 1)), ""
    if sheet is not None:
        raise NestedError(f"it is one table of text, with no sheet or array {sheet!r:.60}.")
    text = decoded(bytes_to_parse(file))
    return _text_rows(text, fallback), text


def _split_comments(rows: list[Row], comments: bool | None) -> tuple[list[Row], list[Row]]:
    """The comments, and the other filled rows. ABIDE's ``#1 #2 #3`` is a row of names."""
    rows = [row for row in rows if "".join(row[1]).strip()]
    width = _usual_width([row for row in rows if not row[1][0].startswith("#")] or rows)
    remarks: list[Row] = []
    rest: list[Row] = []
    names: set[str] = set()
    for line, row in rows:
        first, second = row[0].strip(), "".join(row[1:2]).strip()
        if len(rest) < SAMPLED_LINES and first != "#" and _HASHED_NAME.fullmatch(second):
            names.update(cell.strip() for cell in row)
        within = bool(rest) and len(rest[-1][1]) == width
        like_data = len(row) == width and (within or any(map(_stands_for_number, row)))
        if not first.startswith("#") or is_error(first) or first in names:
            rest.append((line, row))
        elif first[:2].strip() == "#" or not like_data:
            remarks.append((line, row))
        elif comments is None:
            raise NestedError(
                f"line {line} has {first!r:.60} at its start, and may be a comment or a row of "
                "the table. Correct it, or give comments=True or comments=False."
            )
        elif not comments:
            rest.append((line, row))
    return remarks, rest


def _stands_for_number(cell: str) -> bool:
    """A spreadsheet shows a number that is too wide for its column as ``####``."""
    return is_number(cell.lstrip("#")) or cell.endswith("###")


def _usual_width(rows: list[Row]) -> int:
    if not rows:
        raise NestedError("it holds no data.")
    return Counter(len(row) for _, row in reversed(rows)).most_common(1)[0][0]


def _names_in_comment(row: list[str], width: int) -> list[str]:
    names = [row[0].strip().lstrip("# "), *(cell.strip() for cell in row[1:])]
    while names and not names[-1]:
        names.pop()
    if any(map(is_fraction, names)):  # a row that someone has commented out
        return []
    return names[1:] if len(names) == width + 1 and not names[0] else names


def _text_rows(text: str, fallback: str) -> list[Row]:
    tail = text.rstrip().rsplit("\n", SAMPLED_LINES)[-SAMPLED_LINES:]
    last = [re.sub('".*?"', "x", line) for line in tail if line.lstrip(" ")[:1] not in ("", "#")]
    marks = (mark for mark in "\t;|," if 2 * sum(mark in line for line in last) > len(last))
    separator = next(marks, fallback)
    if separator == " ":
        text = "\n".join(line.strip() for line in text.replace("\t", " ").split("\n"))
    stream = io.StringIO(text.removesuffix("\n") + "\n")
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, row) for row in reader]
    except csv.Error as error:
        raise NestedError(f"line {reader.line_num} cannot be split into cells: {error}.") from None
    if "".join(rows[-1][1]).endswith("\n"):  # the rest of the file has become one cell
        line = rows[-2][0] + 1 if len(rows) > 1 else 1
        raise NestedError(f"line {line} opens a quotation that never ends. Close it.")
    return rows


def _body(rows: list[Row]) -> list[Row]:
    """Rows of one width, from the header or the first row of data to the last."""
    width = _usual_width(rows)

    def is_title(row: list[str]) -> bool:
        filled = [cell for cell in row if cell.strip()]
        if len(row) == width - 1 > 1 or (len(filled) == 1 == width):
            return len(filled) == 1 < width and is_text(filled[0])
        return is_text(filled[0]) and (len(row) != width or filled == row[:1])

    start = next((at for at, (_, row) in enumerate(rows) if not is_title(row)), 0)
    named = is_text(rows[(start + len(rows)) // 2][1][0])
    ends = (at for at in range(len(rows), 0, -1) if not _is_footer(rows[at - 1][1], width, named))
    stop = next(ends, 1)
    _refuse_uneven_ends(rows, start, stop, width)
    above, rows = rows[:start], rows[start : max(stop, start + 1)]
    if above and not any(map(is_text, rows[0][1][1:] or rows[0][1])):
        _refuse_split_decimals(above[-1], rows, width)
    if len(rows[0][1]) == width - 1:  # R writes no name above its row names, nor a last separator
        rows[0][1].insert(0 if rows[-1][1][-1].strip() else width, "")
    for line, row in rows:
        if len(row) < width or "".join(row[width:]).strip():
            raise NestedError(f"line {line} has {len(row)} cells, and most lines have {width}.")
        del row[width:]
    return rows


def _refuse_uneven_ends(rows: list[Row], start: int, stop: int, width: int) -> None:
    """A line that starts with names from the table is a faulty row, and no title or footer."""
    for line, row in rows[max(start - 1, 0) : start] + rows[stop : stop + 1]:
        if 1 < len(row) != width:
            names = {cell.strip() for _, inner in rows[start + 1 : stop] for cell in inner[:2]}
            if names.issuperset(cell.strip() for cell in row[: 1 if len(row) < width else 2]):
                raise NestedError(f"line {line} has {len(row)} cells, and most lines have {width}.")


def _is_footer(row: list[str], width: int, named: bool) -> bool:
    """Where rows are ``named``, a name with empty cells after it is a row of missing values."""
    alone = not "".join(row[1:]).strip() and width > 1 and not named
    return is_text(row[0]) and (alone or (len(row) != width and all(map(is_text, row[:2]))))


def _refuse_split_decimals(title: Row, rows: list[Row], width: int) -> None:
    line, filled = title[0], sum(bool(cell.strip()) for cell in title[1])
    if line == rows[0][0] - 1 and width == 2 * filled and all(r[-1].isdigit() for _, r in rows):
        raise NestedError(
            f"line {line} has half as many cells as the next, so its commas may mark "
            "decimals. Save it with decimal points."
        )
