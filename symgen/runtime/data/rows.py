"""A sample, read in blocks small enough to stay in the processor's cache."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import sparse

from symgen.runtime.data.labels import Coded
from symgen.runtime.data.passes import backend
from symgen.runtime.data.sparse_rows import MOST_MADE_DENSE, SparseRows
from symgen.runtime.numerics.quick import all_hold
from symgen.runtime.numerics.rounding import EPSILON, Rounded, propagate, value_part

BLOCK_ROWS = 2**17
_LEAST_BLOCK_ROWS = 2**11
"""For wide rows: fewer would starve a matrix product."""

_FEWEST_IN_A_BLOCK = 2**10
_BLOCKS_IN_A_TASK = 2
_WIDEST_MADE_DENSE = 2**12
_WIDEST_UNSYMMETRIC, _MOST_UNSYMMETRIC = 12, 2**13
_MOST_MARKED = 2**13
_PIECE = 2**11
_ONES = np.ones(_PIECE)


def folded(results: Iterable[Any], combine: Callable[[Any, Any], Any]) -> Any:
    """From the left, without those that are None."""
    total = None
    for result in results:
        if result is not None:
            total = result if total is None else combine(total, result)
    return total


def less_row(values: np.ndarray, row: np.ndarray) -> np.ndarray:
    """values - row. NumPy is three times as fast along one long axis as along many short ones."""
    if (
        not isinstance(values, np.ndarray)
        or values.ndim != 2
        or not values.flags.c_contiguous
        or len(values) < 2 * (repeats := 8192 // len(row) + 1)
    ):
        return values - row
    result, whole = np.empty(values.shape), len(values) - len(values) % repeats
    long = (-1, repeats * len(row))
    np.subtract(
        values[:whole].reshape(long), row[None].repeat(repeats, axis=0).ravel(), out=result[:whole].reshape(long)
    )
    np.subtract(values[whole:], row, out=result[whole:])
    return result


def weighted_products(left: np.ndarray, weights: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left^T diag(weights) right."""
    is_large = left.shape[1] > _WIDEST_UNSYMMETRIC and left.size > _MOST_UNSYMMETRIC
    if left is right and is_large and (weights.max() <= 0 or weights.min() >= 0):
        root = left * np.sqrt(abs(weights))[:, None]  # A matrix times its own transpose takes half the work.
        return np.sign(weights.sum()) * (root.T @ root)
    return (left.T * weights) @ right


def _ones(count: int) -> np.ndarray:
    return _ONES[:count] if count <= _PIECE else np.ones(count)


def added(first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    return [a + b for a, b in zip(first, second, strict=True)]


class Outer(NamedTuple):
    """The term scale * left right^T in each row, which is summed as one matrix product."""

    scale: Any
    left: Any
    right: Any = None


class Grouped(NamedTuple):
    """A term that is summed apart for each combination of categories."""

    values: Any
    codes: tuple[np.ndarray, ...]
    sizes: tuple[int, ...]


@dataclass(slots=True)
class Block:
    columns: list[np.ndarray]
    weights: np.ndarray | None
    """All positive. None where every row counts once."""
    total: float
    start: int
    kept: np.ndarray | None
    """Which rows of the stretch from `start` these are, where some had a weight of zero."""

    def __len__(self) -> int:
        return len(self.columns[0])

    def row(self, k: int) -> int:
        return self.start + int(k if self.kept is None else self.kept[k])

    def weighted(self, factor: np.ndarray) -> "Block":
        """With each weight multiplied, and without the rows that then have none."""
        weights = factor if self.weights is None else factor * self.weights
        if all_hold(weights) if len(weights) <= _PIECE else weights.all():
            return Block(self.columns, weights, np.add.reduce(weights), self.start, self.kept)
        kept = np.flatnonzero(weights)
        columns = [column[kept] for column in self.columns]
        return Block(columns, weights[kept], weights.sum(), self.start, kept if self.kept is None else self.kept[kept])

    def sum(self, values: Any) -> Any:
        if type(values) is np.ndarray and values.ndim == 1 and self.weights is None:
            if len(values) < 8 * _PIECE or values.dtype != float:
                return np.add.reduce(values)
            whole = len(values) - len(values) % _PIECE  # BLAS adds short pieces half as fast again.
            return np.vecdot(values[:whole].reshape(-1, _PIECE), _ONES).sum() + values[whole:].sum()
        if type(values) is Outer and Rounded not in map(type, values):
            return self._outer_sum(values)
        if isinstance(values, (np.ndarray, SparseRows)):
            weights = _ones(len(values)) if self.weights is None else self.weights
            return weights @ values if values.ndim <= 2 else np.tensordot(weights, values, 1)
        if isinstance(values, Rounded):
            return Rounded(self.sum(values.value), self.sum(values.error + EPSILON * abs(values.value)))
        if not isinstance(values, tuple):
            return values * self.total
        if any(isinstance(part, Rounded) for part in values):
            return propagate(lambda *parts: self.sum(type(values)(*parts)), *values)
        return self._grouped_sum(cast(Grouped, values))

    def _outer_sum(self, term: Outer) -> np.ndarray:
        scale = term.scale if self.weights is None else term.scale * self.weights
        is_by_row = getattr(scale, "ndim", 0)
        if term.right is None:
            return (scale if is_by_row else np.full(len(self), scale)) @ term.left
        if isinstance(term.left, SparseRows):
            if isinstance(term.right, SparseRows):
                return ((term.left.as_csr().T * scale) @ term.right.as_csr()).toarray()
            return ((term.right.T * scale) @ term.left).T
        return weighted_products(term.left, scale, term.right) if is_by_row else scale * (term.left.T @ term.right)

    def _grouped_sum(self, term: Grouped) -> np.ndarray:
        cells = np.ravel_multi_index(term.codes, term.sizes) if term.codes[1:] else term.codes[0]
        count = math.prod(term.sizes)
        if np.ndim(term.values) == 0:
            return term.values * np.bincount(cells, self.weights, count).reshape(term.sizes)
        if isinstance(term.values, SparseRows):
            return term.values.grouped(cells, count, self.weights).reshape(*term.sizes, -1)
        if term.values.ndim == 2 and term.values.shape[1] > 1 and count * len(self) <= _MOST_MARKED:
            marks = np.arange(count)[:, None] == cells
            return (marks * (1.0 if self.weights is None else self.weights) @ term.values).reshape(*term.sizes, -1)
        if term.values.ndim == 2 and term.values.shape[1] > 4 and term.values.dtype == float:
            weights = np.ones(len(self)) if self.weights is None else self.weights
            members = sparse.csc_array((weights, cells, np.arange(len(self) + 1)), (count, len(self)))
            return (members @ term.values).reshape(*term.sizes, -1)
        if term.values.ndim == 1:
            weighed = term.values if self.weights is None else term.values * self.weights
            return np.bincount(cells, weighed, count).reshape(term.sizes)
        flat = term.values.reshape(len(self), -1).T
        sums = [np.bincount(cells, part, count) for part in (flat if self.weights is None else flat * self.weights)]
        return np.transpose(sums).reshape(*term.sizes, *term.values.shape[1:])


@dataclass(frozen=True)
class Rows:
    """Columns of any numeric type, which become float64 a block at a time, or of labels, which become codes."""

    columns: tuple[Any, ...]
    weights: np.ndarray | None = None
    typed: bool = False
    """Whether the columns are floats and codes already."""
    block_rows: int | None = None
    """Where a pass makes more of each row than its columns, or less."""

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def size(self) -> int:
        """How many numbers there are."""
        return sum([len(c.data) if type(c) is SparseRows else math.prod(c.shape) for c in self.columns])

    @property
    def is_sparse(self) -> bool:
        return type(self) is Rows and SparseRows in map(type, self.columns)

    @property
    def _is_short(self) -> bool:
        is_few = type(self) is Rows and len(self.columns[0]) <= _FEWEST_IN_A_BLOCK
        return is_few and SparseRows not in map(type, self.columns)

    @property
    def is_read_in_place(self) -> bool:
        """Whether a block is a view, and so takes no memory however long it is."""
        return self.weights is None and all(
            isinstance(column, np.ndarray) and column.dtype == float and column.flags.c_contiguous
            for column in self.columns
        )

    @property
    def block_length(self) -> int:
        width = max(math.prod(column.shape[1:]) for column in self.columns)
        if self.is_sparse and not self.block_rows:
            # A block must repay its work on whole vectors. One of few columns is short enough to be made dense.
            length = max(2 * BLOCK_ROWS, 8 * width) * len(self) // max(self.size, 1) + 1
            return min(length, MOST_MADE_DENSE // 4 // width) if width <= _WIDEST_MADE_DENSE else length
        # Vectors take more calls a block, and threads gain only where each call is long.
        return self.block_rows or max(BLOCK_ROWS * min(width, 2) // width, _LEAST_BLOCK_ROWS)

    def read(self, at: Any) -> list[np.ndarray]:
        return [c[at] if self.typed or isinstance(c, Coded) else c[at].astype(float, copy=False) for c in self.columns]

    def blocks(self, starts: Sequence[int] | None = None) -> Iterator[Block]:
        if starts is None and self.weights is None and not self.block_rows and self._is_short:
            columns = self.read(slice(None))
            yield from [Block(columns, None, count, 0, None)] if (count := len(columns[0])) else ()
            return
        length = self.block_rows or (_FEWEST_IN_A_BLOCK if self._is_short else self.block_length)
        for start in range(0, len(self), length) if starts is None else starts:
            stretch = slice(start, start + length)
            columns = self.read(stretch)
            block = Block(columns, None, len(columns[0]), start, None)
            block = block if self.weights is None else block.weighted(self.weights[stretch].astype(float, copy=False))
            if len(block):
                yield block

    def reduce(self, each: Callable[[Block], Any], combine: Callable[[Any, Any], Any]) -> Any:
        """One pass: a result for each block, combined in an order that no back end changes. None if there is none."""
        is_one_block = 0 < (count := len(self.columns[0])) <= (self.block_rows or _FEWEST_IN_A_BLOCK)
        if is_one_block and (self.typed or not self.is_sparse):
            block = Block(list(self.columns) if self.typed else self.read(slice(None)), None, count, 0, None)
            if self.weights is None:
                return each(block)
            return each(block) if len(block := block.weighted(self.weights.astype(float, copy=False))) else None
        starts = range(0, len(self), self.block_length)
        if len(starts) <= _BLOCKS_IN_A_TASK:
            return folded(map(each, self.blocks()), combine)
        stride = 1 if starts.step > BLOCK_ROWS else _BLOCKS_IN_A_TASK
        tasks = [starts[k : k + stride] for k in range(0, len(starts), stride)]
        return folded(backend().mapped(lambda task: folded(map(each, self.blocks(task)), combine), tasks), combine)

    def means(self, terms: Callable[..., tuple[Any, ...]]) -> list[Any]:
        """The weighted mean of each of the terms that a function of the columns returns."""
        is_plain = type(self) is Rows and (self.typed or not self.is_sparse) and (self.typed or self.weights is None)
        if is_plain and 0 < (count := len(self.columns[0])) <= _LEAST_BLOCK_ROWS:
            columns, weights = list(self.columns) if self.typed else self.read(slice(None)), self.weights
            if weights is None or weights.dtype == float and all_hold(weights):
                block = Block(columns, weights, count if weights is None else np.add.reduce(weights), 0, None)
                marks, total = _ONES[:count] if weights is None else weights, block.total
                return [
                    (marks.dot(term) if type(term) is np.ndarray and term.ndim < 3 else block.sum(term)) / total
                    for term in terms(*columns)
                ]

        def sums_of(block: Block) -> list[Any]:
            return [block.total, *map(block.sum, terms(*block.columns))]

        if type(self) is Rows and not (self.block_rows or self.is_sparse) and len(self) <= 4 * self.block_length:
            # Too few for threads. A formula's many temporaries are quicker in short blocks.
            short = replace(self, block_rows=max(self.block_length // 8, _LEAST_BLOCK_ROWS))
            total, *sums = folded(map(sums_of, short.blocks()), added)
        else:
            total, *sums = self.reduce(sums_of, added)
        return [part / total for part in sums]

    def extreme(self, pick: np.ufunc, term: Callable[..., np.ndarray]) -> Any:
        return self.reduce(lambda block: pick.reduce(value_part(term(*block.columns))), pick)

    def prepared(self, prepare: Callable[..., tuple[np.ndarray, ...]]) -> "Rows":
        """New columns, computed once for the many passes of a search. A column that is passed on is not copied."""
        if self.weights is None and self._is_short:
            return Rows(tuple(prepare(*self.read(slice(None)))), None, True)
        count = len(self) if self.weights is None else np.count_nonzero(self.weights)
        first = next(replace(self, block_rows=len(self)).blocks() if self.is_sparse else self.blocks())
        parts = prepare(*first.columns)
        if len(first) == count:
            return Rows(tuple(parts), first.weights, True)
        ready = {
            id(part): c
            for part, c in zip(first.columns, self.columns, strict=True)
            if count == len(self) and getattr(c, "dtype", None) == part.dtype
        }
        fresh = {
            k: np.empty((count, *part.shape[1:]), part.dtype) for k, part in enumerate(parts) if id(part) not in ready
        }
        starts = np.arange(0, len(self), self.block_length)
        places = starts if self.weights is None else np.searchsorted(np.flatnonzero(self.weights), starts)

        def fill(block: Block) -> None:
            made = parts if block.start == first.start else prepare(*block.columns)
            place = places[block.start // self.block_length]
            for k, column in fresh.items():
                column[place : place + len(block)] = made[k]

        if fresh:
            self.reduce(fill, added)
        columns = tuple(fresh[k] if k in fresh else ready[id(part)] for k, part in enumerate(parts))
        return Rows(columns, None if self.weights is None else self.weights[self.weights != 0].astype(float), True)

    def thinned(self, count: int) -> "Rows":
        """About `count` rows that stand for the rest, and the extreme ones."""
        if len(self) <= count:
            return self
        # Multiples of the golden ratio cover the rows evenly, yet follow no period that the data may have.
        fractions = np.arange(count) * 0.6180339887498949 % 1
        if self.weights is None:
            picks = (fractions * len(self)).astype(int)
        else:
            below = np.cumsum(self.weights)
            picks = np.searchsorted(below, fractions * below[-1])
        numbers = [column for column in self.columns if not isinstance(column, Coded) and column.ndim == 1]
        extremes = [find(column) for column in numbers for find in (np.argmin, np.argmax)]
        weights = np.concatenate([np.ones(count), np.full(len(extremes), count / len(self))])
        return Rows(tuple(self.read(np.append(picks, np.array(extremes, int)))), weights, True)

    def upright(self) -> "Rows":
        """With an axis added, to try many values of the parameters at once."""
        return Rows(tuple(column[:, None] for column in self.columns), self.weights, True)
