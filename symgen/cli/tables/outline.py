"""Which of a file's rows are its title, its header and its data."""

import re
from array import array
from bisect import bisect
from collections.abc import Iterable, Iterator, MutableSequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from symgen.cli.options import TableLayout
from symgen.cli.tables.cells import HEAD_LINES, TableCells
from symgen.cli.tables.numerals import is_missing, is_number
from symgen.cli.tables.summary_rows import SummaryRows, Suspect
from symgen.runtime.errors import SymgenError, listed

WORTH_A_NOTE = 0.02
"""The odds of a summary row. Above 1, the table is refused."""


@dataclass(frozen=True)
class Outline:
    cells: TableCells
    """Its grid holds only rows of data."""
    names: dict[int, str]
    """By column number. Empty where there is no header."""


def outlines_of(pieces: Iterable[TableCells], layout: TableLayout, source: str, notes: list[str]) -> Iterator[Outline]:
    """The first piece decides, and the others must agree. `notes` gathers what was decided without being asked."""
    first, gaps, summaries = None, array("q"), SummaryRows(layout.decimal)
    for cells, is_last in _filled(pieces, layout, gaps):
        if first is None:
            first = outline = _first(cells, layout, notes)
        else:
            outline = _later(cells, first, layout)
        body = outline.cells.grid
        summaries.add(body)
        if is_last and (suspect := summaries.suspect()):
            notes += _judged(suspect, cells, layout)
        yield outline
    if first is None:
        raise _no_rows(source)
    # Only the empty lines among the data are worth a note.
    if among := gaps[bisect(gaps, first.cells.grid.index[0]) : bisect(gaps, body.index[-1])]:
        shown = [*map(str, among[:5]), *([f"{len(among) - 5} more"] if among[5:] else [])]
        notes.append(f"Note: skipped the empty line{'s' if len(among) > 1 else ''} {listed(shown)}.")


def joined(grids: Iterable[pd.DataFrame]) -> pd.DataFrame:
    grids = list(grids)
    columns = sorted({number for grid in grids for number in grid})
    return pd.concat([grid.reindex(columns=columns, fill_value="") for grid in grids])


def _filled(
    pieces: Iterable[TableCells], layout: TableLayout, gaps: MutableSequence[int]
) -> Iterator[tuple[TableCells, bool]]:
    """Without empty rows or the footer, and whether the piece is the last. `gaps` gathers the empty lines."""
    held, footer = None, layout.skip_footer or 0
    for cells in pieces:
        rows = cells.grid.loc[(layout.skip or 0) + 1 :]
        if cells.names is None:
            is_filled = (rows != "").to_numpy(bool).any(axis=1)
            gaps.extend(rows.index[~is_filled])
            rows = rows[is_filled]
        if held and len(rows) > footer:
            yield held, False
            held = None
        if not rows.empty:
            held = replace(cells, grid=joined([held.grid, rows]) if held else rows)
    if held and len(held.grid) > footer:
        yield replace(held, grid=held.grid.iloc[: len(held.grid) - footer]), True


def _first(cells: TableCells, layout: TableLayout, notes: list[str]) -> Outline:
    if cells.names is not None:
        return Outline(cells, dict(enumerate(cells.names, 1)))
    source, rows = cells.source, cells.grid.loc[:, (cells.grid != "").to_numpy(bool).any(axis=0)]
    if layout.skip is None and layout.header is not False and (count := _title_rows(rows)):
        notes.append(f"Note: skipped the title above line {rows.index[count]}.")
        rows = rows.iloc[count:]
    has_header = _has_header(rows, source) if layout.header is None else layout.header
    if layout.header is None and not has_header:
        notes.append(f"Note: read line {rows.index[0]} as data. If it names the columns, pass --header.")
    names = {number: str(cell) for number, cell in rows.iloc[0].items() if cell != ""} if has_header else {}
    body = rows.iloc[has_header + bool(layout.units) :]
    if body.empty:
        raise _no_rows(source)
    body = body.loc[:, [number in names or (body[number] != "").any() for number in body]]
    if has_header and cells.separator:
        _check_width(body, max(names), rows.index[0], cells)
    if not has_header and cells.separator == "," and not (layout.sep or layout.decimal):
        _check_bare_pairs(body, source)
    return Outline(replace(cells, grid=body), names)


def _later(cells: TableCells, first: Outline, layout: TableLayout) -> Outline:
    if cells.names is not None:
        return Outline(cells, first.names)
    columns = first.cells.grid.columns
    if (extra := _overflowing(cells.grid, max(first.names or columns))).any():
        raise SymgenError(
            f"{cells.source}, line {extra.idxmax()} has more cells than the lines above, "
            f"when split at {cells.separator!r}. Correct the row."
        )
    body = cells.grid.reindex(columns=columns, fill_value="")
    if first.names and layout.header is None and (repeats := _repeats(pd.Series(first.names), body)).any():
        raise SymgenError(f"{cells.source}, line {repeats.idxmax()} repeats the header. Drop that row.")
    return Outline(replace(cells, grid=body), first.names)


def _no_rows(source: str) -> SymgenError:
    return SymgenError(f"{source} has no rows of data. Check the file, and any --skip or --skip-footer.")


def _repeats(row: pd.Series, rows: pd.DataFrame) -> pd.Series:
    return pd.concat([rows[number] == cell for number, cell in row.items()], axis=1).all(axis=1)


def _overflowing(rows: pd.DataFrame, last_column: int) -> pd.Series:
    return (rows.loc[:, last_column + 1 :] != "").any(axis=1)


def is_name(cell: Any) -> bool:
    """Not a value, nor a mistyped or missing one."""
    return isinstance(cell, str) and not (is_number(cell) or is_missing(cell) or re.match(r"[-+.]?\d", cell))


def _title_rows(rows: pd.DataFrame) -> int:
    """How many comments and lone phrases stand above a row of several names."""
    for count, row in enumerate(rows.head(HEAD_LINES).to_numpy()):
        texts = [cell for cell in row if cell != ""]
        if str(texts[0]).startswith("# ") or (len(texts) == 1 < len(row) and not is_number(texts[0])):
            continue
        return count if all(map(is_name, texts)) and _heads_its_columns(rows.iloc[count:]) else 0
    return 0


def _heads_its_columns(rows: pd.DataFrame) -> bool:
    """A number follows it, or else rows of several cells do."""
    below = rows.iloc[1:6]
    return len(below) > 0 and (any(map(is_number, below.iloc[0])) or ((below != "").sum(axis=1) > 1).all())


def _has_header(rows: pd.DataFrame, source: str) -> bool:
    line, first = rows.index[0], rows.iloc[0][rows.iloc[0] != ""]
    if not any(map(is_number, first)) and any(map(is_name, first)):
        repeats = _repeats(first, rows.iloc[1:])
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


def _check_width(body: pd.DataFrame, last_named: int, header_line: int, cells: TableCells) -> None:
    """A separator inside a value shifts the cells after it into the wrong columns."""
    overflowing = _overflowing(body, last_named)
    if overflowing.any():
        comma = "If a comma is a decimal mark, pass --decimal ','. " if cells.separator == "," else ""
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


def _judged(suspect: Suspect, cells: TableCells, layout: TableLayout) -> list[str]:
    """A refusal, or a note. Whoever has passed --skip-footer has looked at the table's end."""
    place = f"{'line' if cells.separator else 'row'} {suspect.line}"
    doubt = f"{place} may sum up other rows: {suspect.reason}."
    if layout.skip_footer == 0:
        return [f"Note: {doubt} It was read as data."] if suspect.odds > 1 else []
    count = suspect.footer + (layout.skip_footer or 0)
    remedy = f"--skip-footer {count} to leave out the last {f'{count} rows' if count > 1 else 'row'}"
    remedy = f"pass {remedy}" if suspect.footer else "delete every such row"
    if suspect.odds > 1 and layout.skip_footer is None:
        raise SymgenError(f"{cells.source}, {doubt} If so, {remedy}. If it is data, pass --skip-footer 0.")
    return [f"Note: {doubt} It was read as data; otherwise {remedy}."] if suspect.odds > WORTH_A_NOTE else []
