"""Turn what users pass into columns of numbers, and refuse what is not."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse

from symgen.runtime.data.levels import in_levels, in_own_levels
from symgen.runtime.data.passes import backend
from symgen.runtime.data.sparse_rows import SparseRows
from symgen.runtime.data.streamed import Distant, is_mapped, not_here
from symgen.runtime.errors import RowError, SymgenError, listed, number
from symgen.runtime.names import by_declared_name, name_of
from symgen.runtime.ranges import Range

NUMBERS = {float, int, np.float64, np.int64}
_MOST_TRIED = 2**12


def is_dask(values: Any) -> bool:
    """An array, a series or a data frame. Dask is not imported to find out."""
    return type(values).__module__.startswith(("dask.", "dask_expr.")) and getattr(values, "ndim", 0) > 0


def is_pandas(values: Any) -> bool:
    """A series or a data frame."""
    return hasattr(type(values), "iat")


def from_arrow(values: Any) -> Any:
    """An Arrow table or array as pandas has it, with its names, levels and missing values. Others are unchanged."""
    if isinstance(values, np.ndarray):
        return values
    return (
        values.to_pandas() if type(values).__module__.startswith("pyarrow.") and hasattr(values, "__len__") else values
    )


def column_names(values: Any) -> list[Any] | None:
    """Of a data frame. A Dask series has `columns` too."""
    if isinstance(values, np.ndarray | float | int | list):
        return None
    if type(values).__name__ == "LazyFrame":
        raise SymgenError("A LazyFrame has no rows yet. Pass its .collect().")
    if is_pandas(values := from_arrow(values)):
        return values.columns.tolist() if values.ndim == 2 else None
    return list(values.columns) if hasattr(values, "columns") and getattr(values, "ndim", 2) != 1 else None


def named_columns(data: Any) -> dict[str, Any] | None:
    """The columns of a mapping, data frame or record array."""
    if type(data) is np.ndarray and not data.dtype.names or is_pandas(data) and data.ndim == 1:
        return None
    if isinstance(data, Mapping) and not sparse.issparse(data):
        return {name_of(key): column for key, column in data.items()}
    names = column_names(data := from_arrow(data))
    names = getattr(getattr(data, "dtype", None), "names", None) if names is None else names
    return None if names is None else {str(name): data[name] for name in names}


def split_columns(data: Any, names: Sequence[str], is_array: bool) -> dict[str, Any]:
    """The values of each observed variable: by name where the data has these names, else in order."""
    is_whole = len(names) == 1 and is_array and is_pandas(data)
    if (table := None if is_whole else named_columns(data := from_arrow(data))) is not None:
        table = by_declared_name(names, table)
    if table is not None and all(name in table for name in names) and (isinstance(data, Mapping) or not is_array):
        return {name: table[name] for name in names}
    if len(names) == 1 and (table is None or (is_array and not isinstance(data, Mapping))):
        return {names[0]: data}
    if table is not None:
        if len(table) == len(names) and not any(name in table for name in names):
            return dict(zip(names, table.values(), strict=True))
        raise SymgenError(
            f"The data has the columns {listed(list(table))}, and the family observes {listed(names)}. "
            f"Pass just {'that column' if len(names) == 1 else 'those columns'}, or name them so."
        )
    array = data if isinstance(data, np.ndarray) or is_dask(data) else np.asarray(unmasked(data), object)
    if array.ndim != 2 or array.shape[1] != len(names):
        raise SymgenError(
            f"The data has shape {array.shape}, and needs a row for each observation with the columns "
            f"{listed(names)}. Pass such an array, or a mapping by name."
        )
    return {name: array[:, k] if array is data else array[:, k].tolist() for k, name in enumerate(names)}


def unmasked(values: Any) -> Any:
    """With NaN for what is masked, also in a list of masked rows, of which NumPy would keep only the numbers."""
    if isinstance(values, list | tuple) and values and isinstance(values[0], np.ndarray | list | tuple):
        return [*map(unmasked, values)] if np.ma.MaskedArray in set(map(type, values)) else values
    if not (isinstance(values, np.ma.MaskedArray) and values.mask.any()):
        return values
    return np.ma.filled(values.astype(float if values.dtype.kind in "biuf" else object), np.nan)


def plain_numbers(values: Any) -> np.ndarray | None:
    """The array of a flat list of numbers, or of a series or data frame that holds only numbers. Else None."""
    if type(values) in (list, tuple) and values and type(values[0]) in NUMBERS:
        with suppress(ValueError):
            values = np.array(values)
    elif is_pandas(values):
        # To ask for the types takes longer than to convert a short table, even by way of objects.
        if math.prod(values.shape) <= _MOST_TRIED and (array := values.to_numpy()).dtype.kind in "biuf":
            return array
        kinds = set(values.dtypes) if values.ndim == 2 else {values.dtype}
        if not all(kind.kind in "biuf" for kind in kinds):
            return None
        is_mixed = len(kinds) > 1 or not all(isinstance(kind, np.dtype) for kind in kinds)
        return values.to_numpy(float, na_value=np.nan) if is_mixed else values.to_numpy()
    return values if type(values) is np.ndarray and values.dtype.kind in "biuf" else None


def as_numbers(values: Any, name: str) -> np.ndarray:
    """An array of real numbers, not copied if it is one already. What is missing becomes NaN."""
    if type(values) is np.ndarray and values.dtype.kind in "biuf":
        return values
    if is_dask(values):
        raise not_here(f"This call needs {name} in one place")
    if sparse.issparse(values):
        return as_numbers(values.toarray(), name)
    if is_pandas(values := from_arrow(values)) and (found := plain_numbers(values)) is not None:
        return found
    try:
        array = np.asarray(unmasked(values))
    except ValueError:
        raise SymgenError(f"The rows of {name} differ in length. Give each row the same number of values.") from None
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind not in "OUS" or array.ndim == 0 and not hasattr(array.item(), "__float__"):
        kind = type(values).__name__ if array.ndim == 0 else array.dtype
        raise SymgenError(f"Expected real numbers for {name}, not {kind}. Pass a list or an array of numbers.")
    with suppress(TypeError, ValueError, OverflowError):
        return array.astype(float)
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


def as_labels(values: Any, name: str) -> np.ndarray:
    values = unmasked(from_arrow(values))
    if isinstance(values, list | tuple) and values and isinstance(values[0], str):
        return np.asarray(values, object)
    labels = np.asarray(values)
    # NumPy would read the list [1, "a"] as text.
    return np.asarray(values, object) if labels.dtype.kind in "US" and isinstance(values, list | tuple) else labels


def label_column(values: Any, name: str, lengths: Sequence[str] = (), first_length: int | None = None) -> Any:
    """In levels, where that is quicker to read and the labels are in memory."""
    if not (lengths or is_dask(values)) and (found := in_own_levels(values)) is not None:
        return found
    column = as_column(values, name, as_labels, lengths, first_length)
    return in_levels(column) if isinstance(column, np.ndarray) and not is_mapped(column) else column


def number_column(values: Any, name: str, lengths: Sequence[str] = (), first_length: int | None = None) -> Any:
    """A sparse matrix of vectors stays sparse."""
    if len(lengths) == 1 and sparse.issparse(values) and values.dtype.kind in "biuf":
        return SparseRows.of(values)
    return as_column(values, name, as_numbers, lengths, first_length)


def shaped(array: np.ndarray, name: str, lengths: Sequence[str], first_length: int | None = None) -> np.ndarray:
    """With one axis for the rows, and then the variable's own."""
    rank = len(lengths) + 1
    if array.ndim == rank + 1 and array.shape[-1] == 1:
        return array[..., 0]
    if array.ndim == 0 and rank <= 2:
        return array.reshape((1,) * rank)
    if array.ndim == 1 and rank == 2 and len(array):
        return array[None] if first_length not in (None, 1) else array[:, None]
    if not array.size and array.ndim < rank:
        raise SymgenError("There is nothing to fit: the data has no rows. Add data.")
    if array.ndim != rank:
        wanted = f"an array with the axes ({', '.join(lengths)})" if lengths else "one value"
        remedy = f"Pass an array of shape (rows, {', '.join(lengths)})" if lengths else "Pass one column"
        raise SymgenError(f"{name} is {wanted} in each row, but its values have shape {array.shape}. {remedy}.")
    return array


def as_column(
    values: Any,
    name: str,
    convert: Callable[[Any, str], np.ndarray],
    lengths: Sequence[str] = (),
    first_length: int | None = None,
) -> Any:
    """Converted and shaped: now, or for Dask data a partition at a time in each pass."""
    if type(values) is np.ndarray or not (isinstance(values, Distant) or is_dask(values)):
        return shaped(convert(values, name), name, lengths, first_length)
    column = values if isinstance(values, Distant) else backend().distant(values)
    shape = shaped(np.broadcast_to(0, column.shape), name, lengths, first_length).shape
    if shape[0] != len(column):  # The entries of a single row.
        return convert(np.asarray(values), name).reshape(shape)
    return column.converted(lambda part: convert(part, name).reshape(len(part), *shape[1:]), shape)


def as_weights(weights: Any, count: int) -> Any:
    if weights is None:
        return None
    column = as_column(weights, "the weight", _checked_weights)
    if len(column) != count:
        raise SymgenError(f"There are {count} rows and {len(column)} weights. Give one weight for each row.")
    return column


def _checked_weights(values: Any, name: str) -> np.ndarray:
    array = shaped(as_numbers(values, name), name, ())
    if len(array) and not Range(0, np.inf, "[)").contains_all(array):
        row = int(np.argmin(np.isfinite(array) & (array >= 0)))
        raise RowError(row, f"the weight is {number(array[row])}. Weights must be finite and not negative.")
    return array
