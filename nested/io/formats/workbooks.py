"""The cells of a sheet in an xlsx file, as the text that a csv of it would hold."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from nested._util.errors import NestedError
from nested._util.memory import require_memory
from nested.io.files import the_one
from nested.io.formats.suffixes import (
    damage_reported,
    opened,
    require_within_limit,
    size_of_members,
)


def sheet_names(file: Path) -> list[str]:
    with _workbook(file) as book:
        return [sheet.title for sheet in book.worksheets]


def sheet_rows(file: Path, sheet: str | None) -> list[list[str]]:
    """An error cell gives its text, such as ``#N/A``."""
    with _workbook(file) as book:
        filled = [
            own.title
            for own in book.worksheets
            if sheet is None and any(cell is not None for row in own.values for cell in row)
        ]
        name = the_one(sheet, (own.title for own in book.worksheets), filled, "sheet", "sheet")
        rows = [list(map(_text, row)) for row in book[name].values]
    for row in rows:  # a cell that is only formatted is stored too
        while row and not row[-1]:
            row.pop()
    while rows and not rows[-1]:
        rows.pop()
    width = max(map(len, rows), default=0)
    require_memory(24.0 * width * len(rows), f"The sheet {name}", "Clear its outlying cells.")
    rows = [row + [""] * (width - len(row)) for row in rows]
    _require_values(file, name, rows)
    return rows


@contextmanager
def _workbook(file: Path, formulas: bool = False) -> Iterator[Any]:
    import openpyxl

    with opened(file) as stream, damage_reported("xlsx file"):
        require_within_limit(size_of_members(stream), "it")
        with closing(openpyxl.load_workbook(stream, True, data_only=not formulas)) as book:
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some programs record them wrongly
            yield book


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell)


def _require_values(file: Path, sheet: str, rows: list[list[str]]) -> None:
    """A program may write formulas without their values, which would read as missing cells."""
    with _workbook(file, formulas=True) as book:
        formulas = [cell for row in book[sheet].rows for cell in row if cell.data_type == "f"]
    places = ((cell.row - 1, cell.column - 1) for cell in formulas)
    if formulas and not any(r < len(rows) and "".join(rows[r][c : c + 1]) for r, c in places):
        raise NestedError(
            f"its formulas, such as that in {formulas[0].coordinate}, have no values. Open it in "
            "a spreadsheet program, and save it again."
        )
