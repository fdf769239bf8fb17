"""The labels that some columns show."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from symgen.runtime.data.labels import WIDEST_COUNTED
from symgen.runtime.data.levels import Levelled, are_used
from symgen.runtime.data.rows import Block
from symgen.runtime.data.streamed import first_of, rows_of
from symgen.runtime.errors import RowError, SymgenError


def distinct_labels(columns: Mapping[str, Any], weights: Any) -> np.ndarray:
    """Sorted, over the rows that have any weight."""
    found = [
        rows_of((column,), weights, True).reduce(partial(_labels_in, name), partial(united_labels, name))
        for name, column in columns.items()
    ]
    return united_labels(" and ".join(columns), *(labels for labels in found if labels is not None))


def first_row_with(label: Any, labels: Any, weights: Any) -> int:
    def find(block: Block) -> int | None:
        return next(map(block.row, np.flatnonzero(np.asarray(block.columns[0]) == label)[:1].tolist()), None)

    return first_of(rows_of((labels,), weights, True), find)


def _labels_in(name: str, block: Block) -> np.ndarray:
    (part,) = block.columns
    whole, part = part, part.used() if isinstance(part, Levelled) else part
    if part.dtype.kind in "fO" and are_missing(part).any():
        row = block.row(np.argwhere(are_missing(np.asarray(whole)))[0, 0])
        raise RowError(row, f"{name} is a missing value. Correct or drop that row.")
    if part.dtype.kind in "iu" and (least := int(part.min())) + WIDEST_COUNTED > (greatest := int(part.max())):
        whole = part.ravel().astype(np.intp, copy=False)
        return np.flatnonzero(are_used(whole - least if least else whole, greatest - least + 1)) + least
    return sorted_labels(part.ravel(), name)


def united_labels(name: str, *parts: np.ndarray) -> np.ndarray:
    """Sorted. NumPy alone would turn numbers beside text into text."""
    parts = tuple(part for part in parts if len(part)) or (np.empty(0),)
    if len({isinstance(label, str | bytes) for part in parts for label in part[:1]}) > 1:
        raise SymgenError(f"The labels of {name} mix numbers and text. Make them all one kind.")
    return sorted_labels(np.concatenate(parts), name)


def united_levels(name: str, levels: Sequence[Sequence[Any]], seen: np.ndarray) -> np.ndarray:
    """The one order that keeps that of every Categorical, and holds the labels that were seen."""
    for order in (max(levels, key=len), united_labels(name, seen, *map(np.array, levels)).tolist()):
        keeps = ([*filter(set(own).__contains__, order)] == own for own in levels)
        if set(seen.tolist()) <= set(order) and all(keeps):
            return np.array(order)
    raise SymgenError(f"The levels of {name} disagree. Give them one dtype, or list the labels with categories=.")


def are_missing(labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind == "f":
        return np.isnan(labels)
    return np.frompyfunc(
        lambda label: label is None or (label == label) is not True and (label == label) is not np.True_, 1, 1
    )(labels).astype(bool)


def sorted_labels(labels: np.ndarray, name: str) -> np.ndarray:
    try:
        return np.array(sorted(set(labels))) if labels.dtype.kind == "O" else np.unique(labels)
    except TypeError:
        raise SymgenError(f"The labels of {name} mix numbers and text. Make them all one kind.") from None
