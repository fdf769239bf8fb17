"""Category labels, and the words that name a place along an axis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import repeat
from typing import Any

import numpy as np

from symgen.runtime.data.levels import Levelled
from symgen.runtime.errors import SymgenError
from symgen.runtime.stored import stored

Labels = Sequence[Any] | None
"""Along one axis. A `range` is a default index, which is matched if it can be and else stands for positions."""

WIDEST_COUNTED = 2**16
"""Whole numbers within such a range are found by a table, without sorting."""


class Coded:
    """A column of labels that reads as their positions among the categories, a stretch at a time. -1 is none."""

    def __init__(self, labels: Any, categories: np.ndarray) -> None:
        self.labels, self.categories, self.shape = labels, categories, labels.shape
        self._position = {label: k for k, label in enumerate(categories.tolist())}
        self._of_levels = self._looked_up(labels.levels) if isinstance(labels, Levelled) else None

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, stretch: slice) -> np.ndarray:
        if self._of_levels is not None:
            return self._of_levels.take(self.labels.codes[stretch])
        part = self.labels[stretch]
        if part.dtype.kind == "O":
            return self._looked_up(part)
        if part.dtype.kind in "biu" and part.size and part.dtype != np.uint64:
            least, greatest = int(part.min()), int(part.max())
            if greatest - least < min(WIDEST_COUNTED, part.size):
                table, whole = self._looked_up(np.arange(least, greatest + 1)), part.astype(np.intp, copy=False)
                return table.take(whole - least if least else whole)
        if len(self.categories) <= 8 and part.dtype.kind == self.categories.dtype.kind:
            return sum(((part == label) * k for k, label in enumerate(self.categories, 1)), np.full(part.shape, -1))
        distinct = np.unique(part)
        return self._looked_up(distinct)[np.searchsorted(distinct, part)]

    def _looked_up(self, labels: np.ndarray) -> np.ndarray:
        found = map(self._position.get, labels.ravel().tolist(), repeat(-1))
        return np.fromiter(found, np.intp, labels.size).reshape(labels.shape)


@stored
@dataclass(frozen=True)
class Axes:
    """By the name of a length: its categories, or the variable whose columns run along it, and their names.

    A further table along the same axis, with other names, is under the length and its variable: "d u".
    """

    categories: Mapping[str, np.ndarray] = field(default_factory=dict)
    columns: Mapping[str, tuple[str, Sequence[Any] | None]] = field(default_factory=dict)

    def name(self, length: str, k: int) -> str:
        if length in self.categories:
            return f"category {self.categories[length].tolist()[k]!r}"
        if length not in self.columns:
            return f"entry {k} (counting from 0)"
        variable, names = self.columns[length]
        return f"column {k if names is None else repr(names[k])} of {variable}"

    def labels(self, length: str, count: int) -> Sequence[Any]:
        """The short form of the names."""
        if length in self.categories:
            return self.categories[length].tolist()
        return self.columns.get(length, ("", None))[1] or range(count)

    def wanted(self, lengths: Sequence[str], own: Sequence[Labels] = ()) -> list[Labels]:
        """The labels to align an array to. Of several tables along one axis, that with the array's `own` labels."""
        found: list[Labels] = []
        for length, labels in zip(lengths, [*own, *[None] * len(lengths)], strict=False):
            tables = [names for key, (_, names) in self.columns.items() if key.split()[0] == length and names]
            names = next((names for names in tables if set(names) == set(labels or ())), tables[0] if tables else None)
            names = None if names == list(range(len(names or ()))) else names
            found.append(self.categories[length].tolist() if length in self.categories else names)
        return found

    def require_same_columns(self, other: "Axes", noun: str) -> None:
        """Entries are matched by position, so names that two data frames share must be in the same places."""
        for length, (variable, names) in self.columns.items():
            others = other.columns.get(length, (variable, None))[1]
            if names and others and names != others and set(names) & set(others):
                raise SymgenError(
                    f"{variable} has the columns {names} in one {noun} and {others} in another. Give each the same "
                    "columns, in the same order."
                )

    def place(self, lengths: Sequence[str], place: Sequence[int]) -> str:
        return " and ".join(self.name(length, int(k)) for length, k in zip(lengths, place, strict=True))

    def names(self, length: str, count: int) -> list[str]:
        if length in self.categories:
            return [f"category {label!r}" for label in self.categories[length].tolist()]
        variable, names = self.columns.get(length, (None, None))
        if variable and names is None:
            return _numbered_columns(variable, count)
        return [self.name(length, k) for k in range(count)]


@lru_cache(8)
def _numbered_columns(variable: str, count: int) -> list[str]:
    return [Axes({}, {"": (variable, None)}).name("", k) for k in range(count)]


def require_each(holds: np.ndarray, axes: Axes, lengths: Sequence[str], refusal: str) -> None:
    if not holds.all():
        raise SymgenError(refusal.replace("{place}", f" for {axes.place(lengths, np.argwhere(~holds)[0])}"))
