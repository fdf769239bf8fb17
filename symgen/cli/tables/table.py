"""A table's columns, by name, as numbers or labels."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from symgen.cli.options import TableLayout
from symgen.cli.tables.cells import HEAD_LINES, read_cells
from symgen.cli.tables.numerals import (
    UNCALCULATED,
    is_ambiguous,
    is_missing,
    is_number,
    may_split_thousands,
    proved_mark,
    proves_grouping,
    read_number,
    read_plain_numbers,
)
from symgen.cli.tables.outline import Outline, is_name, joined, outlines_of
from symgen.runtime.errors import SymgenError, listed

EVIDENCE = 10_000
"""How many rows are searched for proof of the decimal mark. Every row is then held to it."""


def read_table(path: Path, layout: TableLayout) -> "DataTable":
    return DataTable.of(read_pieces(path, layout))


def read_pieces(path: Path, layout: TableLayout) -> Iterator["DataTable"]:
    """The same table, some rows at a time."""
    decided = _Decided()
    for outline in outlines_of(read_cells(path, layout), layout, str(path), decided.notes):
        decided.first_line = decided.first_line or outline.cells.grid.index[0]
        yield DataTable(outline, layout, decided)


@dataclass
class _Decided:
    """What holds for every piece of a table."""

    first_line: int = 0
    notes: list[str] = field(default_factory=list)
    marks: dict[int, str] = field(default_factory=dict)
    spellings: dict[tuple[int, str], str] = field(default_factory=dict)
    """The first spelling of each label, by its column and its plain form."""


class DataTable:
    """Columns go by their number in the file, from 1. Only those that are asked for must be clean."""

    def __init__(self, outline: Outline, layout: TableLayout, decided: _Decided) -> None:
        self._cells, self._body, self._names = outline.cells, outline.cells.grid, outline.names
        self._layout, self._decided, self._marks = layout, decided, decided.marks
        self.source, self.share, self.notes = outline.cells.source, outline.cells.share, decided.notes
        self.columns = list(self._names or self._body.columns)
        """Under a header, a column without a name numbers the rows, and is left out."""
        self.unnamed = [column for column in self._body.columns if column not in self.columns]

    @classmethod
    def of(cls, pieces: Iterable["DataTable"]) -> "DataTable":
        first, *rest = pieces
        cells = replace(first._cells, grid=joined(piece._body for piece in (first, *rest)))
        return cls(Outline(cells, first._names), first._layout, first._decided)

    def __len__(self) -> int:
        return len(self._body)

    def filled(self, column: int, blanks: Sequence[str] = ()) -> tuple["DataTable", np.ndarray]:
        """The rows that have a value in a column, and their positions. `blanks` also stand for none."""
        cells, (label, *others) = self._body[column], self._body.iloc[-1]
        is_alone = others and all(isinstance(cell, str) and not cell for cell in others) and is_name(label)
        if is_alone and (self._body.iloc[:, 0] == label).sum() == 1:
            raise SymgenError(
                f"{self.source}, {self.line(-1)} holds only {label!r}, and may be a footer. Pass --skip-footer 1 if "
                "it is one, or else write NA for its missing value."
            )
        is_gap = cells.map(lambda cell: pd.isna(cell) or (is_missing(str(cell)) and cell != UNCALCULATED))
        is_gap = is_gap.astype(bool) | cells.astype(str).str.lower().isin(blanks) if blanks else is_gap
        rows = np.flatnonzero(~is_gap.to_numpy(bool))
        return self.keeping(rows), rows

    def keeping(self, rows: Sequence[bool] | np.ndarray) -> "DataTable":
        outline = Outline(replace(self._cells, grid=self._body.iloc[rows]), self._names)
        return DataTable(outline, self._layout, self._decided)

    def require_unbroken(self) -> None:
        """For a series with gaps, in which a skipped line would move all later rows."""
        if (breaks := np.flatnonzero(np.diff(self._body.index) > 1)).size:
            raise SymgenError(
                f"{self.source} has an empty row after {self.line(breaks[0])}, which may be a gap in the series. "
                "Write NA in it if it is one, or else delete it."
            )

    def name(self, column: int) -> str:
        return self._names.get(column, f"column {column}")

    def line(self, row: int) -> str:
        return f"{'line' if self._cells.separator else 'row'} {self._body.index[row]}"

    def place(self, row: int, columns: Sequence[int]) -> str:
        """Where a row, counted from 0, is in the file."""
        return f"{self.source}, {self.line(row)}, column{'s' if len(columns) > 1 else ''} {self._listing(columns)}"

    def describe_columns(self) -> str:
        if not self._names:
            return f"It has no header, so its columns go by number: {self._listing(self.columns)}."
        return f"Its columns are {self._listing(self.columns)}."

    def lookup(self, name: str) -> int | None:
        """The column with this name, or else with one that differs only in case and spaces."""
        found = [column for column, own in self._names.items() if own == name] or [
            column for column, own in self._names.items() if _plain(own) == _plain(name)
        ]
        if len(found) > 1:
            raise SymgenError(
                f"{self.source} has {len(found)} columns named {name!r}. "
                f"Give the number of one instead: {listed([*map(str, found)], 'or')}."
            )
        return found[0] if found else None

    def find(self, name: str) -> int:
        """The column with this name or number."""
        if column := self.lookup(name):
            return column
        if name.isdecimal() and int(name) in self._body.columns:
            return int(name)
        for line, row in self._body.head(HEAD_LINES).iterrows():
            if any(_plain(str(cell)) == _plain(name) for cell in row):
                remedy = f"If that is the header, pass --skip {line - 1} --header."
                raise SymgenError(f"{self.source} has {name!r} on line {line}, among its data. {remedy}")
        raise SymgenError(f"{self.source} has no column {name!r}. {self.describe_columns()}{self._split_hint()}")

    def find_like(self, other: "DataTable", column: int) -> int:
        """The column that matches one of another table. It takes on that one's spelling of the name."""
        if column not in other._names:
            return self.find(str(column))
        found = self.find(other._names[column])
        self._names[found] = other._names[column]
        return found

    def texts(self, column: int, formulas: bool = False) -> list[str]:
        """As typed, less the spaces at the ends, and with one form for each accent and space."""
        typed = self._cells.formulas if formulas else {}
        cells = (typed.get((line, column), cell) for line, cell in self._body[column].items())
        return [unicodedata.normalize("NFC", str(cell)).replace("\xa0", " ") for cell in cells]

    def is_text(self, column: int) -> bool:
        """Whether most of its cells are words. A few among numbers are slips."""
        cells = [cell for cell in self._body[column].head(EVIDENCE) if not is_missing(str(cell))]
        return 2 * sum(map(is_number, cells)) < len(cells)

    def numbers(self, column: int) -> pd.Series:
        mark = self._layout.decimal or self._decimal_mark(column)
        values: Any = read_plain_numbers(self._body[column], mark)
        if values is None:
            cells = self._body[column].tolist()
            grouped = bool(self._layout.decimal) or proves_grouping(cells, mark)
            values = [read_number(cell, mark, grouped) for cell in cells]
            if None in values:
                row = values.index(None)
                raise SymgenError(f"{self.place(row, [column])}: {self._why_no_number(cells, row, mark)}")
        return pd.Series(values, name=self.name(column), dtype=float)

    def labels(self, column: int) -> pd.Series:
        """Numbers where all are numbers and no two spellings would merge, and otherwise text."""
        if self._layout.units is None and self._starts_with_units():
            raise SymgenError(
                f"{self.source}, {self.line(0)} has no numbers, unlike those below, so it may give units. "
                "Pass --units to skip it, or --no-units to keep it."
            )
        codes, distinct = pd.factorize(self._body[column].astype(str))
        spellings = [unicodedata.normalize("NFC", cell) for cell in distinct]
        for code, cell in enumerate(spellings):
            if is_missing(cell):
                raise SymgenError(f"{self.place(int((codes == code).argmax()), [column])}: {why_missing(cell)}")
        if all(re.fullmatch(r"-?(0|[1-9]\d*)", cell) for cell in spellings):
            return pd.Series(pd.Index([int(cell) for cell in spellings])[codes], name=self.name(column))
        if all(re.fullmatch(r"-?\d+[.,]\d+|-?(0|[1-9]\d*)", cell) for cell in spellings):
            numbers = self.numbers(column)
            if numbers.nunique() == len(spellings):
                return numbers
        if self._layout.spelling != "exact":
            spellings = [self._one_spelling(column, cell, codes, code) for code, cell in enumerate(spellings)]
        return pd.Series(pd.Index(spellings, dtype=object)[codes], name=self.name(column), dtype=object)

    def _one_spelling(self, column: int, label: str, codes: np.ndarray, code: int) -> str:
        first = self._decided.spellings.setdefault((column, _plain(label).rstrip(".")), label)
        if first == label or self._layout.spelling == "merge":
            return first
        if max(len(first), len(label)) <= 2:  # Symbols, such as the genotypes Aa and aa, differ on purpose.
            remark = f"Note: {first!r} and {label!r} are two labels. To make them one, pass --spelling merge."
            self.notes += [remark] if remark not in self.notes else []
            return label
        raise SymgenError(
            f"{self.place(int((codes == code).argmax()), [column])}: {label!r} may be another spelling of {first!r}. "
            "Pass --spelling merge to make them one label, or --spelling exact to keep two."
        )

    def _starts_with_units(self) -> bool:
        first, below = self._body.iloc[0], self._body.iloc[1:6]
        if not (self._names and len(below) and self._body.index[0] == self._decided.first_line):
            return False
        above_numbers = [cell for column, cell in first.items() if all(map(is_number, below[column]))]
        return not any(map(is_number, first)) and not all(map(is_missing, above_numbers))

    def _listing(self, columns: Sequence[int]) -> str:
        return listed([repr(self._names[c]) if c in self._names else str(c) for c in columns])

    def _decimal_mark(self, column: int) -> str:
        cells = self._body[column]
        if column in self._marks or cells.dtype.kind in "iuf":
            return self._marks.get(column, ".")
        marked = cells[cells.astype(str).str.contains("[.,]").to_numpy(bool)].head(EVIDENCE)
        if mark := proved_mark(marked):
            return self._marks.setdefault(column, mark)
        line = next((line for line, cell in marked.items() if is_ambiguous(cell)), None)
        if line is None:
            return "."
        # Semicolons are how spreadsheets save where the comma is decimal, so they leave a point in doubt.
        usual = None if self._cells.separator == ";" or may_split_thousands(cells.head(EVIDENCE)) else "."
        proved = proved_mark(self._body.head(EVIDENCE).to_numpy().flat)
        if (mark := proved or usual) and mark in cells[line]:
            if not proved and self._cells.separator != ",":
                remark = f"read the point in {cells[line]!r} as decimal. If it splits thousands, pass --decimal ','."
                self.notes.append(f"Note: {remark}")
            return self._marks.setdefault(column, mark)
        raise SymgenError(
            f"{self.place(cells.index.get_loc(line), [column])}: the mark in {cells[line]!r} may be decimal or may "
            "split thousands. Say which mark is decimal, with --decimal '.' or --decimal ','."
        )

    def _why_no_number(self, cells: list[Any], row: int, mark: str) -> str:
        cell = cells[row]
        if is_number(cell):
            return f"{cell!r} is not a number if the decimal mark is {mark!r}. Correct it, or set --decimal."
        footer = " If it is a footer, pass --skip-footer 1." if row == len(cells) - 1 > 0 else ""
        if is_missing(cell):
            return why_missing(cell) + footer
        header = f" If it gives units, pass --units; if it is the header, --skip {self._body.index[0] - 1}."
        hint = header if row == 0 and self._starts_with_units() else footer
        return f"{str(cell)!r} is not a finite number. Correct or drop that row.{hint}{self._split_hint()}"

    def _split_hint(self) -> str:
        unsplit = self._cells.separator and len(self.columns) == 1 and " " in str(self._body.iloc[0, 0])
        return " If spaces separate the columns, pass --sep space." if unsplit else ""


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def why_missing(cell: str) -> str:
    if cell == UNCALCULATED:
        return "the workbook holds a formula but not its value. Open it in a spreadsheet, recalculate it and save it."
    return f"the value is missing{f' ({cell!r})' if cell else ''}. Fill it in, or drop that row."
