"""A workbook's cells, with its errors and its formulas, which pandas would read as empty."""

import re
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile, is_zipfile

import pandas as pd

from symgen.cli.tables.numerals import UNCALCULATED

Place = tuple[int, int]
"""A row and a column, both from 1."""


class WorkbookSheet(NamedTuple):
    values: pd.DataFrame
    formulas: dict[Place, str]


def read_worksheets(path: Path) -> dict[str, WorkbookSheet]:
    if path.suffix.lower() == ".ods" or (path.suffix.lower() == ".xls" and not is_zipfile(path)):
        frames = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
        return {name: WorkbookSheet(frame.where(frame.notna(), "#ERROR!"), {}) for name, frame in frames.items()}
    typed = _cells(path, saved_values=False)
    has_formulas = any(kind == "f" for cells in typed.values() for _, kind in cells.values())
    saved = _cells(path, saved_values=True) if has_formulas else typed
    return {name: _worksheet(typed[name], saved[name], path) for name in typed}


def _cells(path: Path, saved_values: bool) -> dict[str, dict[Place, tuple[Any, str]]]:
    """By worksheet, the value and the type of each cell that has either."""
    from openpyxl import load_workbook

    found = {}
    with path.open("rb") as file, closing(load_workbook(file, read_only=True, data_only=saved_values)) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs state them wrongly.
            found[sheet.title] = {
                (cell.row, cell.column): (_shown(cell), cell.data_type)
                for row in sheet.rows
                for cell in row
                if cell.value is not None or cell.data_type == "str"  # That is a formula's empty text.
            }
    return found


def _shown(cell: Any) -> Any:
    """A whole number in a format such as 000 has its zeros, as it would in a CSV."""
    if type(cell.value) is int and cell.value >= 0 and re.fullmatch("00+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else cell.value


def _worksheet(typed: dict[Place, tuple[Any, str]], saved: dict[Place, tuple[Any, str]], path: Path) -> WorkbookSheet:
    formulas = {place: str(getattr(value, "text", value)) for place, (value, kind) in typed.items() if kind == "f"}
    values = dict.fromkeys(formulas, UNCALCULATED) | {place: value for place, (value, _) in saved.items()}
    # A program that cannot calculate may save 0 for every formula, and ask the spreadsheet to do it.
    if formulas and all(values[place] == 0 for place in formulas) and _asks_for_calculation(path):
        values |= dict.fromkeys(formulas, UNCALCULATED)
    length, width = (max((place[axis] for place in values), default=0) for axis in (0, 1))
    rows: list[list[Any]] = [[""] * width for _ in range(length)]
    for (row, column), value in values.items():
        rows[row - 1][column - 1] = int(value) if isinstance(value, float) and value.is_integer() else value
    return WorkbookSheet(
        pd.DataFrame(rows, dtype=object), {place: f.replace("_xlfn.", "") for place, f in formulas.items()}
    )


def _asks_for_calculation(path: Path) -> bool:
    """openpyxl reports True also where the workbook says nothing."""
    with ZipFile(path) as archive:
        return any(b'fullCalcOnLoad="1"' in archive.read(n) for n in archive.namelist() if n.endswith("workbook.xml"))
