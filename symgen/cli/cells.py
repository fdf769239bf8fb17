"""A file's cells, a piece at a time: nothing is converted, and each row keeps its line number."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import pandas as pd
import pyarrow.parquet

from symgen.cli.numerals import is_number
from symgen.cli.options import Layout
from symgen.runtime.errors import SymgenError, listed

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
SEPARATORS = "\t;,|"  # A tie goes to the earlier, since commas also appear in numbers and prose.
QUOTED = re.compile(r'"[^"]*"')
EXCEL_SEPARATOR_LINE = re.compile(r"sep=(.)\n")
TEXT = "string[pyarrow]"
PIECE_CHARACTERS = 2**21
PIECE_CELLS = 2**19


@dataclass(frozen=True)
class Cells:
    grid: pd.DataFrame
    """Indexed by line and by column number, both from 1. Text is stripped, and an empty cell is ""."""
    source: str
    separator: str | None = None
    """None where the file is not text."""
    names: list[str] | None = None
    """Where the format itself names the columns."""
    share: float = 1.0
    """About how much of the file has been read."""


def read_cells(path: Path, layout: Layout) -> Iterator[Cells]:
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
        with warnings.catch_warnings(action="ignore"):  # They are about styles, which are not read.
            yield
    except Exception as error:  # Each engine has errors of its own for a damaged file.
        raise SymgenError(
            f"Cannot read {path} as {kind} ({str(error).rstrip('.')}). Save it again, as CSV or .xlsx."
        ) from error


def _workbook(path: Path, wanted: str | None) -> Cells:
    with _read_as(path, "a workbook"):
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    if wanted is None:
        names = [name for name, frame in sheets.items() if not frame.empty] or list(sheets)[:1]
    else:
        names = [name for name in sheets if name.strip().casefold() == wanted.strip().casefold()]
    if len(names) != 1:
        raise SymgenError(f"{path} has the worksheets {listed([*map(repr, sheets)])}. Choose one with --sheet.")
    return Cells(_grid(sheets[names[0]], 1), f"{path}, worksheet {names[0]!r}")


def _parquet(path: Path) -> Iterator[Cells]:
    with _read_as(path, "a Parquet file"):
        file, done = pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False), 0
        batches = file.iter_batches(1 + PIECE_CELLS // file.metadata.num_columns, use_threads=False)
    while True:
        with _read_as(path, "a Parquet file"):
            if (batch := next(batches, None)) is None:
                return
            frame = batch.to_pandas()
        frame = frame.reset_index(drop=not any(frame.index.names))
        grid, done = _grid(frame, done + 1), done + len(frame)
        yield Cells(grid, str(path), None, [str(name).strip() for name in frame.columns], done / file.metadata.num_rows)


def _delimited(path: Path, layout: Layout) -> Iterator[Cells]:
    remedy = "Name its encoding, such as --encoding cp1252 or --encoding utf-16, or save it as UTF-8."
    try:
        file = path.open(encoding=layout.encoding)
    except LookupError:
        raise SymgenError(f"There is no encoding {layout.encoding!r}. Try utf-8, cp1252 or utf-16.") from None
    separator, line, done = layout.sep, 1, 0
    try:
        with file:
            for text in _stretches(file, layout.skip or 0):
                if "\0" in text:  # pandas would cut each cell short there.
                    raise SymgenError(f"{path} holds null characters, which a table of text does not. {remedy}")
                if line == 1 and (declared := EXCEL_SEPARATOR_LINE.match(text)):
                    separator, text = separator or declared[1], text[declared.end() - 1 :]
                if text.strip():
                    separator, done = separator or _likeliest_separator(text, layout.decimal), done + len(text)
                    share = done / max(done, path.stat().st_size)
                    yield Cells(_split(text, separator, line, path), str(path), separator, share=share)
                line += text.count("\n")
    except UnicodeError:
        raise SymgenError(f"{path} is not {layout.encoding.removesuffix('-sig')} text. {remedy}") from None


def _stretches(file: TextIO, skip: int) -> Iterator[str]:
    """Whole lines, with no cut inside quotes. Skipped lines are blanked, so that their marks have no say."""
    skipped = [line for _, line in zip(range(skip), iter(file.readline, ""), strict=False)]
    if skipped:
        yield "".join(line if k == 0 and EXCEL_SEPARATOR_LINE.match(line) else "\n" for k, line in enumerate(skipped))
    while text := file.read(PIECE_CHARACTERS) + file.readline():
        lines, quotes = [text], text.count('"')
        while quotes % 2 and (line := file.readline()):
            lines.append(line)
            quotes += line.count('"')
        yield "".join(lines)


def _split(text: str, separator: str, first_line: int, path: Path) -> pd.DataFrame:
    if separator == " ":
        text = text.replace("\t", " ")
    has_quotes = '"' in text
    lines = (f"{text}\n{QUOTED.sub('', text)}" if has_quotes else text).split("\n")
    widest = 1 + max(line.count(separator) for line in lines)
    if widest == 1 and has_quotes:
        # A lone "" is how writers tell a missing value from an empty line, which pandas reads alike.
        text = re.sub(r'(?m)^""$', "NA", text)
    try:
        frame = pd.read_csv(
            io.StringIO(text),
            sep=r"\s+" if separator == " " else separator,
            names=range(1, widest + 1),
            dtype=TEXT,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        ).fillna("")
    except pd.errors.ParserError as error:
        row = re.search(r"starting at row (\d+)", str(error))
        place = f", near line {first_line + int(row[1])}," if row else ""
        raise SymgenError(f"Cannot split {path}{place} into cells. Close any open quote, or pass --sep.") from error
    heights = pd.Series(1, index=frame.index)
    if has_quotes:
        heights += sum(column.str.count("\n").to_numpy(int) for _, column in frame.items())
    grid = pd.DataFrame({number: column.str.strip() for number, column in frame.items()})
    grid = grid.set_axis((first_line + heights.cumsum() - heights).to_numpy())
    _check_quotes(grid[(heights > 1).to_numpy()], path, separator)
    return grid


def _likeliest_separator(text: str, decimal: str | None) -> str:
    """The one that most lines hold."""
    sample = QUOTED.sub('""', text[:100_000])
    if decimal == ",":
        sample = re.sub(r"(?<=\d),(?=\d)", "", sample)
    lines = [line for line in sample.split("\n") if line.strip()]
    counts = {separator: sum(separator in line for line in lines) for separator in SEPARATORS}
    return max(SEPARATORS, key=counts.__getitem__)


def _check_quotes(tall_rows: pd.DataFrame, path: Path, separator: str) -> None:
    """A quote left open swallows the rows up to the next quote, and that is still valid CSV."""
    for line, row in tall_rows.iterrows():
        width = max((number for number, cell in row.items() if cell), default=0)
        for fields in (text.split(separator) for cell in row for text in cell.split("\n")[1:]):
            if len(fields) == width > 2 or (len(fields) > 1 and any(map(is_number, fields))):
                raise SymgenError(
                    f"{path}, line {line}: a quoted cell runs on over lines that look like rows. "
                    "Close the quote, or put the cell on one line."
                )
