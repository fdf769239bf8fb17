"""A sample, read in blocks small enough to stay in the processor's cache."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from symgen.runtime.rounding import EPSILON, Rounded

BLOCK_ROWS = 2**15


@dataclass(slots=True)
class Block:
    columns: list[np.ndarray]
    weights: np.ndarray | None
    """All positive. None where every row counts once."""
    total: float
    start: int
    kept: np.ndarray | None
    """Which rows of the stretch from `start` these are, where some had a weight of zero."""

    def row(self, k: int) -> int:
        return self.start + int(k if self.kept is None else self.kept[k])

    def sum(self, values: Any) -> Any:
        if isinstance(values, Rounded):
            return Rounded(self.sum(values.value), self.sum(values.error + EPSILON * abs(values.value)))
        return np.add.reduce(values) if self.weights is None else self.weights @ values


@dataclass(frozen=True)
class Rows:
    """Columns of any numeric type, which become float64 a block at a time."""

    columns: tuple[np.ndarray, ...]
    weights: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.columns[0])

    def blocks(self) -> Iterator[Block]:
        for start in range(0, len(self), BLOCK_ROWS):
            stretch = slice(start, start + BLOCK_ROWS)
            columns = [column[stretch].astype(float, copy=False) for column in self.columns]
            if self.weights is None:
                yield Block(columns, None, len(columns[0]), start, None)
                continue
            weights, kept = self.weights[stretch].astype(float, copy=False), None
            if not weights.all():
                kept = np.flatnonzero(weights)
                weights, columns = weights[kept], [column[kept] for column in columns]
            if len(weights):
                yield Block(columns, weights, weights.sum(), start, kept)

    def means(self, terms: Callable[..., tuple[Any, ...]]) -> list[Any]:
        """The weighted mean of each of the terms that a function of the columns returns."""
        sums: list[Any] = []
        total = 0.0
        for block in self.blocks():
            parts = [block.sum(term) for term in terms(*block.columns)]
            sums = [a + b for a, b in zip(sums, parts, strict=True)] if sums else parts
            total += block.total
        return [part / total for part in sums]

    def extreme(self, pick: np.ufunc, term: Callable[..., np.ndarray]) -> Any:
        return pick.reduce([pick.reduce(term(*block.columns)) for block in self.blocks()])

    def prepared(self, prepare: Callable[..., tuple[np.ndarray, ...]]) -> "Rows":
        """New columns, computed once for the many passes of a search."""
        count = len(self) if self.weights is None else np.count_nonzero(self.weights)
        columns: list[np.ndarray] = []
        filled = 0
        for block in self.blocks():
            parts = prepare(*block.columns)
            columns = columns or [np.empty((count, *part.shape[1:])) for part in parts]
            for column, part in zip(columns, parts, strict=True):
                column[filled : filled + len(part)] = part
            filled += len(parts[0])
        return Rows(
            tuple(columns), None if self.weights is None else self.weights[self.weights != 0].astype(float)
        )

    def thinned(self, count: int) -> "Rows":
        """About `count` rows that stand for the rest, and the extreme ones."""
        if len(self) <= count:
            return self
        # Multiples of the golden ratio cover the rows evenly, yet follow no period that the data may have.
        shares = np.arange(count) * 0.6180339887498949 % 1
        if self.weights is None:
            picks = (shares * len(self)).astype(int)
        else:
            below = np.cumsum(self.weights)
            picks = np.searchsorted(below, shares * below[-1])
        extremes = [
            find(column) for column in self.columns if column.ndim == 1 for find in (np.argmin, np.argmax)
        ]
        weights = np.concatenate([np.ones(count), np.full(len(extremes), count / len(self))])
        return Rows(tuple(column[[*picks, *extremes]] for column in self.columns), weights)

    def upright(self) -> "Rows":
        """With an axis added, to try many values of the parameters at once."""
        return Rows(tuple(column[:, None] for column in self.columns), self.weights)
