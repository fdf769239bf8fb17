"""A file's cells, a piece at a time: nothing is converted, and each row keeps its line number."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest
from json import detect_encoding
from pathlib import Path

import pandas as pd

from symgen.cli.options import TableLayout
from symgen.cli.tables.numerals import is_number
from symgen.cli.tables.workbooks import read_worksheets
from symgen.runtime.errors import SymgenError, listed

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
SEPARATORS = "\t;,|"  # A tie goes to the earlier, since commas also appear in numbers and prose.
TEXT = "string[pyarrow]"
HEAD_LINES = 100
"""They settle the separator, the title and the header."""
PIECE_CELLS = 2**18


@dataclass(frozen=True)
class TableCells:
    grid: pd.DataFrame
    """Indexed by line and by column number, both from 1. Text is stripped, and an empty cell is ""."""
    source: str
    separator: str | None = None
    """None where the file is not text."""
    names: list[str] | None = None
    """Where the format itself names the columns."""
    share: float = 1.0
    """About how much of the file has been read."""
    formulas: Mapping[tuple[int, int], str] = field(default_factory=dict)
    """A workbook's, by row and column."""


def read_cells(path: Path, layout: TableLayout) -> Iterator[TableCells]:
    suffix = path.suffix.lower()
    if suffix in WORKBOOKS:
        return iter([_workbook(path, layout.sheet)])
    if layout.sheet is not None:
        raise SymgenError(f"{path} is not an Excel workbook, so it has no worksheets. Leave out --sheet.")
    return _parquet(path) if suffix in PARQUET else _delimited(path, layout)


def _grid(frame: pd.DataFrame, first_row: int) -> pd.DataFrame:
    """Of cells that have types of their own."""

    def cells(column: pd.Series) -> pd.Series:
        if column.dtype.kind in "iuf" and column.notna().all():
            return column
        values = column.astype(object).where(column.notna(), "")
        return pd.Series([cell.strip() if isinstance(cell, str) else cell for cell in values], frame.index, object)

    grid = pd.DataFrame({number: cells(column) for number, (_, column) in enumerate(frame.items(), 1)})
    return grid.set_axis(range(first_row, first_row + len(grid)))


@contextmanager
def _read_as(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each engine has errors of its own for a damaged file.
        raise SymgenError(
            f"Cannot read {path} as {kind} ({str(error).rstrip('.')}). Save it again, as CSV or .xlsx."
        ) from error


def _workbook(path: Path, wanted: str | None) -> TableCells:
    with _read_as(path, "a workbook"), warnings.catch_warnings(action="ignore"):  # They are about styles.
        sheets = read_worksheets(path)
    if wanted is None:
        names = [name for name, (frame, _) in sheets.items() if not frame.empty] or list(sheets)[:1]
    else:
        names = [name for name in sheets if name.strip().casefold() == wanted.strip().casefold()]
    if len(names) != 1:
        raise SymgenError(f"{path} has the worksheets {listed([*map(repr, sheets)])}. Choose one with --sheet.")
    frame, formulas = sheets[names[0]]
    return TableCells(_grid(frame, 1), f"{path}, worksheet {names[0]!r}", formulas=formulas)


def _parquet(path: Path) -> Iterator[TableCells]:
    import pyarrow.parquet

    with _read_as(path, "a Parquet file"):
        file, done = pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False), 0
        for batch in file.iter_batches(1 + PIECE_CELLS // file.metadata.num_columns, use_threads=False):
            frame = batch.to_pandas()
            frame = frame.reset_index(drop=not any(frame.index.names))
            grid, done = _grid(frame, done + 1), done + len(frame)
            names = [str(name).strip() for name in frame.columns]
            yield TableCells(grid, str(path), names=names, share=done / file.metadata.num_rows)


def _delimited(path: Path, layout: TableLayout) -> Iterator[TableCells]:
    remedy = "Name its encoding, such as --encoding cp1252, or save it as UTF-8."
    try:
        with path.open("rb") as raw, io.TextIOWrapper(raw, layout.encoding or detect_encoding(raw.peek(4))) as file:
            first = [line.removeprefix("\ufeff") for line in islice(file, 1)]
            lines = islice(chain(first, file), layout.skip, None)
            head = list(islice(lines, HEAD_LINES))
            if any("\0" in line for line in head):
                raise SymgenError(f"{path} holds null characters, which a table of text does not. {remedy}")
            separator = layout.sep or _likeliest_separator("".join(head), layout.decimal)
            width = 1 + max((line.count(separator) for line in head), default=0)
            rows = _rows(chain(head, lines), separator, layout, path)
            while piece := dict(islice(rows, HEAD_LINES + PIECE_CELLS // width)):
                columns = enumerate(zip_longest(*piece.values(), fillvalue=""), 1)
                grid = pd.DataFrame({k: pd.Series(cells, dtype=TEXT).str.strip() for k, cells in columns})
                share = raw.tell() / path.stat().st_size if raw.seekable() else 0
                yield TableCells(grid.set_axis(list(piece)), str(path), separator, share=share)
    except UnicodeError:
        raise SymgenError(f"{path} is not {layout.encoding or 'utf-8'} text. {remedy}") from None
    except LookupError:
        raise SymgenError(f"There is no encoding {layout.encoding!r}. Try utf-8, cp1252 or utf-16.") from None


def _rows(lines: Iterable[str], separator: str, layout: TableLayout, path: Path) -> Iterator[tuple[int, Sequence[str]]]:
    """Each with the line that it starts on."""
    first_line = 1 + (layout.skip or 0)
    csv.field_size_limit(2**30)
    # A lone "" is how writers tell a missing value from an empty line.
    lines = ("NA" if line.rstrip() == '""' else line for line in lines)
    lines = (line.replace("\t", " ") for line in lines) if separator == " " else lines
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), first_line
    try:
        for row in reader:
            following = first_line + reader.line_num
            if following > line + 1 and _swallows_rows(row, separator, layout.has_prose):
                raise csv.Error("a quoted cell runs on over lines that look like rows")
            yield line, tuple(row) or ("",)
            line = following
    except csv.Error as error:
        raise SymgenError(
            f"{path}, line {line}: {error}. A quote must close at the end of its cell. Correct it, or pass --sep."
        ) from error


def _likeliest_separator(text: str, decimal: str | None) -> str:
    """The one that most lines hold."""
    text = re.sub(r'"[^"]*"', '""', text)
    lines = (re.sub(r"(?<=\d),(?=\d)", "", text) if decimal == "," else text).split("\n")
    return max(SEPARATORS, key=lambda separator: sum(separator in line for line in lines))


def _swallows_rows(row: Sequence[str], separator: str, has_prose: bool) -> bool:
    """A quote left open takes in the rows up to the next quote, and that is still valid CSV."""
    inner = [text.split(separator) for cell in row for text in cell.split("\n")[1:]]
    if has_prose:  # A line of working has commas too, but after a bracket or a sign, and a matrix has only numbers.
        rows = (cells for cells in inner if len(cells) == len(row) > 1 and not all(map(is_number, cells)))
        return any(not re.search(r"[=(\[{<~]", cells[0]) and (cells[2:] or " " not in cells[0]) for cells in rows)
    return any(len(cells) == len(row) > 2 or len(cells) > 1 and any(map(is_number, cells)) for cells in inner)
