"""A file's cells, through pandas: nothing is converted, and each row keeps its line number."""

import io
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from symgen.cli.numerals import is_number
from symgen.cli.options import Layout
from symgen.runtime.errors import SymgenError, listed

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
SEPARATORS = "\t;,|"  # A tie goes to the earlier, since commas also appear in numbers and prose.
QUOTED = re.compile(r'"[^"]*"')
EXCEL_SEPARATOR_LINE = re.compile(r"sep=(.)\n")


@dataclass(frozen=True)
class Cells:
    grid: pd.DataFrame
    """Indexed by line and by column number, both from 1. Text is stripped, and an empty cell is ""."""
    source: str
    separator: str | None = None
    """None where the file is not text."""
    names: list[str] | None = None
    """Where the format itself names the columns."""


def read_cells(path: Path, layout: Layout) -> Cells:
    suffix = path.suffix.lower()
    if suffix in WORKBOOKS:
        return _workbook(path, layout.sheet)
    if layout.sheet is not None:
        raise SymgenError(f"{path} is not an Excel workbook, so it has no worksheets. Leave out --sheet.")
    if suffix in PARQUET:
        frame = _binary(path, "a Parquet file", pd.read_parquet)
        frame = frame.reset_index() if any(frame.index.names) else frame
        return Cells(_grid(frame), str(path), names=[str(name).strip() for name in frame.columns])
    return _delimited(path, layout)


def _grid(frame: pd.DataFrame, lines: Any = None) -> pd.DataFrame:
    columns = {
        number: [cell.strip() if isinstance(cell, str) else cell for cell in column]
        for number, column in enumerate(frame.astype(object).where(frame.notna(), "").to_numpy().T, 1)
    }
    return pd.DataFrame(columns, index=range(1, len(frame) + 1) if lines is None else lines, dtype=object)


def _binary(path: Path, kind: str, read: Callable[..., Any], **options: Any) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about styles, which are not read.
            return read(path, **options)
    except Exception as error:  # Each engine has errors of its own for a damaged file.
        raise SymgenError(
            f"Cannot read {path} as {kind} ({str(error).rstrip('.')}). Save it again, as CSV or .xlsx."
        ) from error


def _workbook(path: Path, wanted: str | None) -> Cells:
    sheets = _binary(path, "a workbook", pd.read_excel, sheet_name=None, header=None, dtype=object, na_filter=False)
    if wanted is None:
        names = [name for name, frame in sheets.items() if not frame.empty] or list(sheets)[:1]
    else:
        names = [name for name in sheets if name.strip().casefold() == wanted.strip().casefold()]
    if len(names) != 1:
        raise SymgenError(f"{path} has the worksheets {listed([*map(repr, sheets)])}. Choose one with --sheet.")
    return Cells(_grid(sheets[names[0]]), f"{path}, worksheet {names[0]!r}")


def _text(path: Path, encoding: str) -> str:
    remedy = "Name its encoding, such as --encoding cp1252 or --encoding utf-16, or save it as UTF-8."
    try:
        text = path.read_text(encoding=encoding)
    except UnicodeError:
        raise SymgenError(f"{path} is not {encoding.removesuffix('-sig')} text. {remedy}") from None
    except LookupError:
        raise SymgenError(f"There is no encoding {encoding!r}. Try utf-8, cp1252 or utf-16.") from None
    if "\0" in text:  # pandas would cut each cell short there.
        raise SymgenError(f"{path} holds null characters, which a table of text does not. {remedy}")
    return text


def _delimited(path: Path, layout: Layout) -> Cells:
    text = _text(path, layout.encoding)
    declared = EXCEL_SEPARATOR_LINE.match(text)
    # Skipped lines are cut before parsing, so that their quotes and separators have no say.
    skipped = max(layout.skip or 0, 1 if declared else 0)
    text = "".join(text.split("\n", skipped)[skipped:])
    separator = layout.sep or (declared[1] if declared else _likeliest_separator(text, layout.decimal))
    if not text.strip():
        return Cells(pd.DataFrame(), str(path), separator)
    if separator == " ":
        text = text.replace("\t", " ")
    widest = 1 + max(line.count(separator) for line in f"{text}\n{QUOTED.sub('', text)}".split("\n"))
    if widest == 1:
        # A lone "" is how writers tell a missing value from an empty line, which pandas reads alike.
        text = re.sub(r'(?m)^""$', "NA", text)
    try:
        frame = pd.read_csv(
            io.StringIO(text),
            sep=r"\s+" if separator == " " else separator,
            names=range(widest),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        raise SymgenError(
            f"Cannot split {path} into cells ({str(error).strip()}). Close any open quote, or pass --sep."
        ) from error
    heights = pd.Series(1, index=frame.index)
    if '"' in text:
        heights += frame.map(lambda cell: cell.count("\n")).sum(axis=1)
    grid = _grid(frame, (skipped + 1 + heights.cumsum() - heights).to_numpy())
    _check_quotes(grid[(heights > 1).to_numpy()], path, separator)
    return Cells(grid, str(path), separator)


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
        for cell in row:
            later_lines = [text.split(separator) for text in cell.split("\n")[1:]]
            if any(len(fields) > 1 and any(map(is_number, fields)) for fields in later_lines):
                raise SymgenError(
                    f"{path}, line {line}: a quoted cell runs on over lines that look like rows. "
                    "Close the quote, or put the cell on one line."
                )
