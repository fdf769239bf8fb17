"""Turn what users pass into columns of numbers, and refuse what is not."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from symgen.runtime.errors import RowError, SymgenError, listed, number
from symgen.runtime.names import name_of
from symgen.runtime.ranges import Range
from symgen.runtime.rows import Block


def named_columns(data: Any) -> dict[str, Any] | None:
    """The columns of a mapping, data frame or record array."""
    if isinstance(data, Mapping):
        return {name_of(key): column for key, column in data.items()}
    names = data.columns if hasattr(data, "columns") else getattr(getattr(data, "dtype", None), "names", None)
    return None if names is None else {str(name): data[name] for name in names}


def split_columns(data: Any, names: Sequence[str]) -> list[Any]:
    """One column for each observed variable: by name where the data has these names, else in order."""
    table = named_columns(data)
    if table is not None:
        if all(name in table for name in names):
            return [table[name] for name in names]
        if len(table) == len(names) and not any(name in table for name in names):
            return list(table.values())
        raise SymgenError(
            f"The data has the columns {listed(list(table))}, and the family observes {listed(names)}. "
            f"Pass just {'that column' if len(names) == 1 else 'those columns'}, or name them so."
        )
    if len(names) == 1:
        return [data]
    array = as_numbers(data, "the data")
    if array.ndim != 2 or array.shape[1] != len(names):
        raise SymgenError(
            f"The data has shape {array.shape}, and needs a row for each observation with the columns "
            f"{listed(names)}. Pass such an array, or a mapping by name."
        )
    return list(array.T)


def as_numbers(values: Any, name: str) -> np.ndarray:
    """An array of real numbers, not copied if it is one already. What is missing becomes NaN."""
    if np.ma.isMaskedArray(values):
        values = values.astype(float).filled(np.nan)
    try:
        array = np.asarray(values)
    except ValueError:
        raise SymgenError(
            f"The rows of {name} differ in length. Give each row the same number of values."
        ) from None
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind not in "OUS" or array.ndim == 0 and not hasattr(array.item(), "__float__"):
        kind = type(values).__name__ if array.ndim == 0 else array.dtype
        raise SymgenError(
            f"Expected real numbers for {name}, not {kind}. Pass a list or an array of numbers."
        )
    converted = np.empty(array.shape)
    for place, value in np.ndenumerate(array.astype(object)):
        try:
            converted[place] = np.nan if value is None else float(value)
        except (TypeError, ValueError, OverflowError):
            raise RowError(
                place[0] if place else 0,
                f"{name} is {value!r}, which is not a number. Correct or drop that row.",
            ) from None
    return converted


def as_column(values: Any, name: str) -> np.ndarray:
    array = as_numbers(values, name)
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim > 1:
        raise SymgenError(
            f"{name} is one number in each row, but its values have shape {array.shape}. Pass one column."
        )
    return array


def as_weights(weights: Any, count: int) -> np.ndarray | None:
    if weights is None:
        return None
    array = as_column(weights, "the weight")
    if array.shape != (count,):
        raise SymgenError(f"There are {count} rows and {array.size} weights. Give one weight for each row.")
    if count and not Range(0, np.inf, "[)").contains_all(array):
        row = int(np.argmin(np.isfinite(array) & (array >= 0)))
        raise RowError(row, f"the weight is {number(array[row])}. Weights must be finite and not negative.")
    return array


def check_block(block: Block, names: Sequence[str], ranges: Sequence[Range]) -> None:
    for name, column, allowed in zip(names, block.columns, ranges, strict=True):
        if not allowed.contains_all(column):
            k = int(np.argmin(allowed.contains(column)))
            cause = "a missing value" if np.isnan(column[k]) else f"outside its support, {allowed.at(k)}"
            remedy = "Correct or drop that row" + (
                "" if np.isnan(column[k]) else ", or choose a family that allows it"
            )
            raise RowError(block.row(k), f"{name} is {number(column[k])}: {cause}. {remedy}.")
