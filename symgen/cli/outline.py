"""Which of a file's rows are its title, its header and its data."""

import re
from dataclasses import dataclass
from typing import Any

import pandas as pd

from symgen.cli.cells import Cells
from symgen.cli.numerals import is_missing, is_number
from symgen.cli.options import Layout
from symgen.runtime.errors import SymgenError, listed

SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average)\s*:?", re.IGNORECASE)


@dataclass(frozen=True)
class Outline:
    body: pd.DataFrame
    names: dict[int, str]
    """By column number. Empty where there is no header."""
    notes: list[str]
    """What was decided without being asked."""


def outline_of(cells: Cells, layout: Layout) -> Outline:
    source, notes = cells.source, list[str]()
    if cells.names is not None:
        body = _require_rows(_without_footer(cells.grid.loc[(layout.skip or 0) + 1 :], layout), source)
        return Outline(body, dict(enumerate(cells.names, 1)), notes)
    grid = _require_rows(cells.grid, source).loc[(layout.skip or 0) + 1 :]
    filled = grid != ""
    rows = _require_rows(_without_footer(grid.loc[filled.any(axis=1), filled.any(axis=0)], layout), source)
    if layout.skip is None and layout.header is not False and (count := _title_rows(rows)):
        notes.append(f"Note: skipped the title above line {rows.index[count]}.")
        rows = rows.iloc[count:]
    has_header = _has_header(rows, source) if layout.header is None else layout.header
    if layout.header is None and not has_header:
        notes.append(f"Note: read line {rows.index[0]} as data. If it names the columns, pass --header.")
    names = {number: str(cell) for number, cell in rows.iloc[0].items() if cell != ""} if has_header else {}
    body = _require_rows(rows.iloc[1:] if has_header else rows, source)
    body = body.loc[:, [number in names or (body[number] != "").any() for number in body]]
    if layout.skip_footer is None:
        _check_last_row(body, source)
    if has_header and cells.separator:
        _check_width(body, max(names), rows.index[0], cells)
    if not has_header and cells.separator == "," and not (layout.sep or layout.decimal):
        _check_bare_pairs(body, source)
    if len(gaps := grid.loc[body.index[0] : body.index[-1]].index.difference(body.index)):
        shown = [*map(str, gaps[:5]), *([f"{len(gaps) - 5} more"] if len(gaps) > 5 else [])]
        notes.append(f"Note: skipped the empty line{'s' * (len(gaps) > 1)} {listed(shown)}.")
    return Outline(body, names, notes)


def _require_rows(rows: pd.DataFrame, source: str) -> pd.DataFrame:
    if rows.empty:
        raise SymgenError(f"{source} has no rows of data. Check the file, and any --skip or --skip-footer.")
    return rows


def _without_footer(rows: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    return rows.iloc[: -layout.skip_footer] if layout.skip_footer else rows


def _is_name(cell: Any) -> bool:
    """Not a value, nor a mistyped or missing one."""
    return isinstance(cell, str) and not (is_number(cell) or is_missing(cell) or re.match(r"[-+.]?\d", cell))


def _title_rows(rows: pd.DataFrame) -> int:
    """How many comments and lone phrases stand above a row of several names."""
    for count, row in enumerate(rows.head(100).to_numpy()):
        texts = [cell for cell in row if cell != ""]
        if str(texts[0]).startswith("# ") or (len(texts) == 1 < len(row) and not is_number(texts[0])):
            continue
        return count if all(map(_is_name, texts)) and _heads_its_columns(rows.iloc[count:]) else 0
    return 0


def _heads_its_columns(rows: pd.DataFrame) -> bool:
    return len(rows) > 1 and any(map(is_number, rows.iloc[1]))


def _has_header(rows: pd.DataFrame, source: str) -> bool:
    line, first = rows.index[0], rows.iloc[0][rows.iloc[0] != ""]
    if not any(map(is_number, first)) and any(map(_is_name, first)):
        repeats = (rows.iloc[1:][first.index] == first).all(axis=1)
        if not repeats.any():
            return True
        doubt = f"it comes again on line {repeats.idxmax()}"
    else:
        below = rows.iloc[1:2]
        odd = [cell for number, cell in first.items() if not is_number(cell) and any(map(is_number, below[number]))]
        if not odd:
            return False
        doubt = f"{odd[0]!r} stands above a number"
    raise SymgenError(
        f"{source}, line {line} may be a header or data: {doubt}. "
        f"Pass --header or --no-header, or --skip {line} if it is neither."
    )


def _check_width(body: pd.DataFrame, last_named: int, header_line: int, cells: Cells) -> None:
    """A separator inside a value shifts the cells after it into the wrong columns."""
    overflowing = (body.loc[:, last_named + 1 :] != "").any(axis=1)
    if overflowing.any():
        comma = "If a comma is a decimal mark, pass --decimal ','. " * (cells.separator == ",")
        raise SymgenError(
            f"{cells.source}, line {overflowing.idxmax()} has more cells than the header on line "
            f"{header_line}, when split at {cells.separator!r}. {comma}If line {header_line} is a title, "
            "pass --skip with the number of lines above the table. Otherwise correct the row, or pass --sep."
        )


def _check_bare_pairs(body: pd.DataFrame, source: str) -> None:
    """Without a header, lines such as 3,6 are two columns or one."""
    if list(body.columns) == [1, 2] and all(
        re.fullmatch(r"-?\d+,\d*", f"{left},{right}") for left, right in body.to_numpy()
    ):
        raise SymgenError(
            f"{source} has no header, and its commas may split two columns or be decimal marks. "
            "Pass --sep ',' or --decimal ','."
        )


def _check_last_row(body: pd.DataFrame, source: str) -> None:
    for number, cell in body.iloc[-1].items():
        if isinstance(cell, str) and SUMMARY.fullmatch(cell) and (body[number] == cell).sum() == 1:
            raise SymgenError(
                f"{source}, line {body.index[-1]} says {cell!r}, so it may sum up the rows above. "
                "Pass --skip-footer 1 to leave it out, or --skip-footer 0 to keep it."
            )
