"""Match by label whatever has labels: the entries of an array, a table's columns, and the rows of several series."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from symgen.runtime.data.inputs import as_numbers, column_names, from_arrow, is_pandas
from symgen.runtime.data.labels import Labels
from symgen.runtime.errors import SymgenError, listed, require
from symgen.runtime.stored import stored


@stored
@dataclass(frozen=True)
class LabelledArray:
    array: np.ndarray
    labels: tuple[Labels, ...]

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        return np.array(self.array)

    def __repr__(self) -> str:
        """As generated source."""
        numbers = repr(self.array.tolist())
        return f"LabelledArray(np.array({numbers}), {self.labels!r})" if any(self.labels) else numbers

    def part(self, k: int) -> "LabelledArray":
        return LabelledArray(self.array[k], self.labels[1:])

    def squeezed(self, rank: int) -> "LabelledArray":
        """Without axes of length 1, if there are more than `rank`."""
        if self.array.ndim <= rank:
            return self
        kept = [k for k, length in enumerate(self.array.shape) if length != 1] or range(rank)
        return LabelledArray(
            self.array.reshape([self.array.shape[k] for k in kept]), tuple(self.labels[k] for k in kept)
        )

    def aligned(self, name: str, wanted: Sequence[Labels]) -> "LabelledArray":
        """With its first axes in the order of the `wanted` labels."""
        array, labels = self.array, list(self.labels)
        if len(labels) == len(wanted) == 2 and wanted[0] == wanted[1] and array.shape[0] == array.shape[1]:
            # The rows of a square table follow its columns, unless they have labels of their own.
            labels = [own if is_named(own) else next(filter(is_named, labels), own) for own in labels]
        for axis, (own, order) in enumerate(zip(labels, wanted, strict=False)):
            if own and (positions := _positions(own, order or range(len(own)), name)):
                array, labels[axis] = array.take(positions, axis), order or range(len(own))
        return LabelledArray(array, tuple(labels))


def labelled(value: Any, name: str) -> LabelledArray:
    """The numbers in an array, a series, a table or a mapping by label, or in a list or mapping of those."""
    if isinstance(value, LabelledArray):
        return value
    if type(value) in (float, np.ndarray) and (array := np.asarray(value)).dtype == float:
        return LabelledArray(array, (None,) * array.ndim)
    if not has_labels(value):
        array = as_numbers(value, name)
        return LabelledArray(array, (None,) * array.ndim)
    if isinstance(value, Mapping | list | tuple):
        parts = [labelled(part, name) for part in (value.values() if isinstance(value, Mapping) else value)]
        require(parts, f"{name} is empty. Give it a value for each label.")
        inner = next((part.labels for part in parts if any(map(is_named, part.labels))), parts[0].labels)
        array = as_numbers([part.aligned(name, inner).array for part in parts], name)
        return LabelledArray(array, (label_list(value) if isinstance(value, Mapping) else None, *inner))
    value = from_arrow(value)
    labels = map(_axis_labels, value.axes) if is_pandas(value) else (None, column_names(value))
    return LabelledArray(as_numbers(value, name), tuple(labels))


def aligned(value: Any, name: str, wanted: Sequence[Labels]) -> np.ndarray:
    """The numbers, with each axis in the order of its `wanted` labels."""
    return labelled(value, name).squeezed(len(wanted)).aligned(name, wanted).array


def has_labels(value: Any) -> bool:
    if isinstance(value, np.ndarray | float | int):
        return False
    if isinstance(value, list | tuple):
        return any(map(has_labels, value))
    if isinstance(value, LabelledArray):
        return any(value.labels)
    return isinstance(value, Mapping) or is_pandas(value) or column_names(value) is not None


def is_named(labels: Labels) -> bool:
    return bool(labels) and not isinstance(labels, range)


def label_list(labels: Iterable[Any]) -> list[Any]:
    """As plain Python values, which compare equal however the labels were held."""
    held = np.asarray(labels).tolist() if hasattr(labels, "dtype") else labels
    return [label.item() if isinstance(label, np.generic) else label for label in held]


def _axis_labels(index: Any) -> Labels:
    return range(len(index)) if _is_default(index) else label_list(index)


def _is_default(index: Any) -> bool:
    return type(index).__name__ == "RangeIndex" and (index.start, index.step) == (0, 1)


def _positions(own: Sequence[Any], wanted: Sequence[Any], name: str) -> list[int] | None:
    """Where each wanted label is. None if one side has only default labels, and the two differ."""
    places = {label: k for k, label in enumerate(own)}
    if list(own) == list(wanted):
        return list(range(len(own)))
    if len(own) == len(places) == len(wanted) and places.keys() == set(wanted):
        return [places[label] for label in wanted]
    if not (is_named(own) and is_named(wanted)):
        return None
    faults = {
        "lacks": [label for label in wanted if label not in places],
        "also has": [label for label in places if label not in wanted],
    }
    found = [f"{verb} {listed([*map(repr, labels[:5])])}" for verb, labels in faults.items() if labels]
    raise SymgenError(
        f"{name} is matched by its labels to {list(wanted)[:10]}, and {', and '.join(found) or 'one is repeated'}. "
        "Give it exactly those labels, or pass a plain array in that order."
    )


def in_order(values: Any, name: str, wanted: Sequence[Any]) -> Any:
    """The `wanted` columns of a table, or entries of one row. With none of their names it goes by position."""
    is_row = is_pandas(values) and values.ndim == 1 and len(wanted) > 1 and not _is_default(values.index)
    names = list(values.index) if is_row else column_names(values)
    if names is None or names == list(wanted) or not set(names) & set(wanted):
        return values
    if missing := [repr(column) for column in wanted if column not in names]:
        raise SymgenError(f"{name} has no column {listed(missing, 'or')}, which the fit had. Pass the same columns.")
    return values[list(wanted)]


def row_index(*columns: Any) -> Any:
    """Of the first that has one."""
    return next((column.index for column in columns if is_pandas(column)), None)


def by_row(values: Any, name: str, index: Any) -> Any:
    """In the order of `index`, if it has the same rows. Other rows, such as those of a lag, go by position."""
    if index is None or not is_pandas(values) or len(own := values.index) != len(index) or own.equals(index):
        return values
    has_default, is_unique = _is_default(own) or _is_default(index), own.is_unique and index.is_unique
    if not (own.isin(index).all() and index.isin(own).all()):
        # Rows that were dropped from each on its own leave some in step, which a lag does not.
        if has_default or not is_unique or not (own.to_numpy(object) == index.to_numpy(object)).any():
            return values
        problem = "only some of the data's rows"
    elif has_default or not is_unique:
        problem = "the data's rows in another order, and one of the two indexes may just number them, or repeats"
    else:
        return values.reindex(index)
    raise SymgenError(
        f"The index of {name} has {problem}. To pair the rows by label, select both with one .loc[...]; to pair them "
        "by position, pass .to_numpy()."
    )


def levels_of(values: Any) -> list[list[Any]]:
    """The labels, in order, that the type of each column declares: a pandas Categorical's, or a polars Enum's."""
    if isinstance(values, np.ndarray | list | tuple):
        return []
    kinds: Any = values.dtypes if column_names(values) else [getattr(values, "dtype", None)]
    found = [label_list(kind.categories) for kind in kinds if type(kind).__name__ in ("CategoricalDtype", "Enum")]
    return [levels for levels in found if levels != ["__UNKNOWN_CATEGORIES__"]]  # Dask has not seen the rows yet.
