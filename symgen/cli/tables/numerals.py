"""Numbers as people write them in cells."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

MARKS = ".,"
MISSING = {"", "na", "n/a", "nan", "null"}
UNCALCULATED = "#UNCALCULATED!"
"""Stands for a formula whose value the workbook does not hold."""
TRUTHS = {"true": 1.0, "false": 0.0}

_ERROR = re.compile(r"#\S+[!?]|#N[/.]?[ADVB]|##+|Err:\d+", re.IGNORECASE)
"""A spreadsheet's, in any language."""
_PLAIN = {mark: re.compile(rf"[-+−]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][-+−]?\d+)?") for mark in MARKS}
_GROUPED = {mark: re.compile(rf"[-+−]?[1-9]\d{{0,2}}([{other}]\d{{3}})+([{mark}]\d*)?") for mark, other in (".,", ",.")}
_SPACED = re.compile(r"[-+−]?[1-9]\d{0,2}([\xa0\u2009\u202f'’]\d{3})+([.,]\d*)?")
"""Not with plain spaces, which may separate columns."""


def other_mark(mark: str) -> str:
    return MARKS.replace(mark, "")


def read_number(cell: Any, mark: str, grouped: bool = False) -> float | None:
    """The float nearest to what is written, or None. With `grouped`, the other mark may split thousands."""
    if not isinstance(cell, str):
        value = float(cell) if isinstance(cell, Real | Decimal) else math.nan
    elif _PLAIN[mark].fullmatch(cell) or (grouped and _GROUPED[mark].fullmatch(cell)):
        value = float(cell.replace(other_mark(mark), "").replace(",", ".").replace("−", "-"))
    elif _SPACED.fullmatch(cell):
        return read_number(re.sub(r"[^-+−\d.,]", "", cell), mark)
    else:
        return TRUTHS.get(cell.lower())
    return value if math.isfinite(value) else None


def read_plain_numbers(cells: pd.Series, mark: str) -> np.ndarray | None:
    """A whole column at once, or None where some cell needs `read_number`."""
    if isinstance(cells.dtype, pd.StringDtype):
        if mark == ",":  # A point, which is then no decimal mark, must not read as one.
            cells = cells.str.replace(".", "?", regex=False).str.replace(",", ".", regex=False)
    elif cells.dtype.kind not in "iuf":
        return None
    try:
        values = np.asarray(pyarrow.array(cells).cast(pyarrow.float64(), safe=False))
    except pyarrow.ArrowException:
        return None
    return values if np.isfinite(values).all() else None


def read_loosely(cells: pd.Series, mark: str | None) -> np.ndarray:
    """A column that may not be used, and so need not be clean: NaN where a cell is no number."""
    head = cells.iloc[:100].tolist()
    if not any(is_number(_bare(cell)) for cell in head):
        return np.full(len(cells), np.nan)
    mark = mark or proved_mark(map(_bare, head)) or ("," if any("," in str(cell) for cell in head[:2]) else ".")
    if (values := read_plain_numbers(cells, mark)) is not None:
        return values
    values, texts = np.full(len(cells), np.nan), cells.astype("string[pyarrow]")
    is_plain = texts.str.fullmatch(rf"-?[0-9]{{1,30}}([{mark}][0-9]+)?").to_numpy(bool, na_value=False)
    values[is_plain] = read_plain_numbers(texts[is_plain], mark)
    values[~is_plain] = np.array([read_number(_bare(cell), mark, grouped=True) for cell in cells[~is_plain]], float)
    return values


def _bare(cell: Any) -> Any:
    return cell.strip("$€£% \xa0") if isinstance(cell, str) else cell


def is_number(cell: Any) -> bool:
    """Under either decimal mark."""
    return any(read_number(cell, mark, grouped=True) is not None for mark in MARKS)


def is_missing(cell: Any) -> bool:
    return isinstance(cell, str) and (cell.lower() in MISSING or bool(_ERROR.fullmatch(cell)))


def is_ambiguous(cell: Any) -> bool:
    """Whether its mark may be decimal or may split thousands, as in 1.234."""
    return isinstance(cell, str) and any(
        _PLAIN[mark].fullmatch(cell) and _GROUPED[other_mark(mark)].fullmatch(cell) for mark in MARKS
    )


def may_split_thousands(cells: pd.Series) -> bool:
    """Of numbers whose marks are all ambiguous. Beside 810, 1.185 may be 1185; beside 2, 1.125 is a fraction."""
    texts = cells.astype(str)
    marked, whole = texts[texts.map(is_ambiguous)], texts[texts.str.fullmatch(r"-?[1-9]\d*")]
    largest = max(abs(read_number(cell.replace(",", "."), ".") or 0) for cell in marked)
    # A format that keeps a trailing zero would have written a whole number with three.
    is_odd = (
        marked.str.endswith("0").any() or len(whole) > 2 * len(marked) or (abs(whole.astype(float)) > 3 * largest).any()
    )
    return bool(len(whole) and is_odd)


def proved_mark(cells: Iterable[Any]) -> str | None:
    """The decimal mark of the first number that can be read with only one, as 3,6, 0.125 and 1.234,5 can."""
    for cell in (cell for cell in cells if isinstance(cell, str) and ("." in cell or "," in cell)):
        if len(marks := [mark for mark in MARKS if read_number(cell, mark, grouped=True) is not None]) == 1:
            return marks[0]
    return None


def proves_grouping(cells: Iterable[Any], mark: str) -> bool:
    """Whether the other mark splits thousands beyond doubt, as in 1,234.5 or 1,234,567."""
    return any(isinstance(cell, str) and _GROUPED[mark].fullmatch(cell) and not is_ambiguous(cell) for cell in cells)
