"""Rows that are never held in memory: those of a mapped file, and those on other machines."""

import mmap
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from symgen.runtime.data.labels import Coded
from symgen.runtime.data.rows import Block, Rows
from symgen.runtime.errors import SymgenError

ORDER_STATISTIC = "This fit needs an order statistic, such as a median, and those of partitions cannot be merged"
_MOST_MAPPED_AS_USUAL = 2**20
"""Numbers. A smaller file may as well have its columns prepared in memory."""
_MOST_GATHERED = 3000
"""A search would take as many rows for its pilot, and makes hundreds of passes over so few."""


class Distant(ABC):
    """A column whose values are elsewhere, in partitions."""

    shape: tuple[int, ...]
    dtype = np.dtype(object)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise not_here()

    @abstractmethod
    def converted(self, convert: Callable[[Any], np.ndarray], shape: tuple[int, ...]) -> "Distant":
        """With each partition passed through `convert`, where it is."""

    @abstractmethod
    def rows(self, columns: tuple[Any, ...], weights: Any, typed: bool) -> Rows:
        """Of some columns and their weights, this one among them."""


def not_here(need: str = "This needs all the rows in one place") -> SymgenError:
    return SymgenError(
        f"{need}. symgen leaves Dask data on the workers: pass arrays in memory, as from .compute(), or memory maps."
    )


def is_distant(rows: Rows) -> bool:
    return isinstance(rows, Streamed) and rows.distant


def require_here(rows: Rows, need: str) -> None:
    if is_distant(rows):
        raise not_here(need)


def arrays_of(columns: Sequence[Any], weights: Any) -> list[Any]:
    """What was passed, behind the columns and then any weights."""
    return [part.labels if isinstance(part, Coded) else part for part in (*columns, weights) if part is not None]


def rows_of(columns: tuple[Any, ...], weights: Any = None, typed: bool = False) -> Rows:
    """Of the kind that suits where the columns are."""
    kind = Rows
    for array in arrays_of(columns, weights):
        if type(array) is not np.ndarray and isinstance(array, Distant):
            return array.rows(columns, weights, typed)
        if array.size > _MOST_MAPPED_AS_USUAL and is_mapped(array):
            kind = Streamed
    return kind(columns, weights, typed)


def is_mapped(array: Any) -> bool:
    return isinstance(array, mmap.mmap) or (isinstance(array, np.ndarray) and is_mapped(array.base))


def joined_block(blocks: Sequence[Block]) -> Block:
    columns = [np.concatenate(parts) for parts in zip(*(block.columns for block in blocks), strict=True)]
    weighted = any(block.weights is not None for block in blocks)
    weights = np.concatenate([_weights_in(block) for block in blocks]) if weighted else None
    return Block(columns, weights, sum(block.total for block in blocks), blocks[0].start if blocks else 0, None)


def joined_blocks(blocks: Sequence[Block]) -> Rows:
    whole = joined_block(blocks)
    return Rows(tuple(whole.columns), whole.weights, True)


def _weights_in(block: Block) -> np.ndarray:
    return np.ones(len(block)) if block.weights is None else block.weights


def first_of(rows: Rows, each: Callable[[Block], Any]) -> Any:
    """The result for the first block that has one."""
    return rows.first(each) if isinstance(rows, Streamed) else _first_result(rows, each)


def _first_result(rows: Rows, each: Callable[[Block], Any]) -> Any:
    return next((found for found in map(each, rows.blocks()) if found is not None), None)


def total_weight(rows: Rows) -> float:
    return len(rows) if rows.weights is None else rows.reduce(lambda block: block.total, operator.add) or 0.0


@dataclass(frozen=True)
class Streamed(Rows):
    """Whatever is made from these is made again in each pass, so memory does not grow with them."""

    @property
    def distant(self) -> bool:
        """Whether they can be reached only through `reduce` and `first`."""
        return False

    def first(self, each: Callable[[Block], Any]) -> Any:
        return _first_result(self, each)

    def per_row(self, work: Callable[[Rows], np.ndarray]) -> Any:
        """A result for each row, kept where the rows are."""
        return work(self)

    def through(self, step: Callable[[Block], Block | None], count: int) -> Rows:
        """The `count` rows that a step makes of these."""
        made = Remade(source=self, step=step, count=count)
        return made.in_memory if count <= _MOST_GATHERED else made

    def prepared(self, prepare: Callable[..., tuple[np.ndarray, ...]]) -> Rows:
        return self.through(lambda block: replace(block, columns=list(prepare(*block.columns))), len(self))

    def upright(self) -> Rows:
        return self.prepared(lambda *columns: tuple(column[:, None] for column in columns))

    def thinned(self, count: int) -> Rows:
        if len(self) <= count:
            return self.in_memory
        starts, totals, extremes = self._survey
        below = np.cumsum(totals)
        targets = np.arange(count) * 0.6180339887498949 % 1 * below[-1]
        homes = np.searchsorted(below, targets)
        targets, homes = targets - (below - totals)[homes], starts[homes]

        def picked(block: Block) -> list[Block]:
            places = np.searchsorted(np.cumsum(_weights_in(block))[:-1], targets[homes == block.start])
            return [_picked_rows(block, places)]

        whole = joined_block([*self.reduce(picked, operator.add), extremes])
        weights = np.concatenate([np.ones(count), np.full(len(extremes), count / len(self))])
        return Rows(tuple(whole.columns), weights, True)

    @cached_property
    def in_memory(self) -> Rows:
        if len(self) > _MOST_GATHERED and self.distant:
            raise not_here()
        return joined_blocks(self.reduce(lambda block: [block], operator.add) or [])

    @cached_property
    def _survey(self) -> tuple[np.ndarray, np.ndarray, Block]:
        """Where each block starts, its total weight, and the extreme rows of them all."""
        places, extremes = self.reduce(
            lambda block: ([(block.start, block.total)], _extreme_rows(block)),
            lambda a, b: (a[0] + b[0], _extreme_rows(joined_block([a[1], b[1]]))),
        )
        starts, totals = np.transpose(places)
        return starts, totals, extremes


def _picked_rows(block: Block, places: np.ndarray) -> Block:
    return Block([column[places] for column in block.columns], None, len(places), block.start, None)


def _extreme_rows(block: Block) -> Block:
    places = [find(column) for column in block.columns if column.ndim == 1 for find in (np.argmin, np.argmax)]
    return _picked_rows(block, np.array(places, np.intp))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Remade(Streamed):
    """A step's results for the blocks of other rows. Asking for their columns or weights brings them into memory."""

    source: Streamed
    step: Callable[[Block], Block | None]
    count: int
    columns: Any = field(init=False, default=property(lambda self: self.in_memory.columns))
    weights: Any = field(init=False, default=property(lambda self: self.in_memory.weights))

    def __len__(self) -> int:
        return self.count

    @property
    def distant(self) -> bool:
        return self.source.distant

    @property
    def size(self) -> int:
        return self.source.size

    @property
    def block_length(self) -> int:
        return self.source.block_length

    def blocks(self, starts: Sequence[int] | None = None) -> Iterator[Block]:
        return filter(None, map(self.step, self.source.blocks(starts)))

    def reduce(self, each: Callable[[Block], Any], combine: Callable[[Any, Any], Any]) -> Any:
        return self.source.reduce(self._after_step(each), combine)

    def first(self, each: Callable[[Block], Any]) -> Any:
        return self.source.first(self._after_step(each))

    def _after_step(self, each: Callable[[Block], Any]) -> Callable[[Block], Any]:
        step = self.step
        return lambda block: each(made) if (made := step(block)) else None
