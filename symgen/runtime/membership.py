"""Which rows belong to which class: outright, by their labels, or in part."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from symgen.runtime.estimator import Estimator
from symgen.runtime.labels import Coded
from symgen.runtime.reading import Sample
from symgen.runtime.rows import BLOCK_ROWS, Block, Rows
from symgen.runtime.statistics import Statistics
from symgen.runtime.summaries import States, merge, summarise


class Membership(ABC):
    def __init__(self, sample: Sample, names: Sequence[str]) -> None:
        self.sample, self.names = sample, names
        """What a message calls each class."""

    @abstractmethod
    def rows(self, k: int) -> Rows:
        """Of one class, with their weights."""

    @abstractmethod
    def parts(self) -> Iterator[tuple[int, Block]]:
        """Each class's share of each block."""

    def totals(self, estimator: Estimator, constants: tuple[Any, ...]) -> list[Statistics]:
        summaries = estimator.kernels.summaries(*constants)
        states: list[States] = [{} for _ in self.names]
        weights = [0.0] * len(states)
        for k, block in self.parts():
            states[k], weights[k] = merge(summaries, states[k], summarise(summaries, block)), weights[k] + block.total
        return [Statistics(estimator, constants, self.sample.axes, *own) for own in zip(weights, states, strict=True)]


@dataclass(frozen=True)
class RowsOfClass(Rows):
    """The rows with one label, picked out a block at a time."""

    labels: np.ndarray = field(kw_only=True)
    label: Any = field(kw_only=True)

    def blocks(self) -> Iterator[Block]:
        length = max(BLOCK_ROWS // max(math.prod(column.shape[1:]) for column in self.columns), 2**11)
        for start in range(0, len(self), BLOCK_ROWS):
            stretch = slice(start, start + BLOCK_ROWS)
            found, columns = np.flatnonzero(self.labels[stretch] == self.label), [c[stretch] for c in self.columns]
            for picks in np.array_split(found, -(-len(found) // length)) if len(found) else ():
                taken = [_taken(part, picks, whole) for part, whole in zip(columns, self.columns, strict=True)]
                block = Block(taken, None, len(picks), start, picks)
                block = block if self.weights is None else block.weighted(self.weights[stretch][picks].astype(float))
                if len(block):
                    yield block

    def prepared(self, prepare: Callable[..., tuple[np.ndarray, ...]]) -> Rows:
        return joined_blocks(list(self.blocks())).prepared(prepare)


def _taken(part: np.ndarray, picks: np.ndarray, column: Any) -> np.ndarray:
    # take is the faster, but it first copies an array that is not contiguous.
    rows = part.take(picks, axis=0) if part.flags.c_contiguous else part[picks]
    return rows if isinstance(column, Coded) else rows.astype(float, copy=False)


def joined_blocks(blocks: Sequence[Block]) -> Rows:
    columns = tuple(np.concatenate(parts) for parts in zip(*(block.columns for block in blocks), strict=True))
    if all(block.weights is None for block in blocks):
        return Rows(columns, None, True)
    return Rows(columns, np.concatenate([np.ones(len(b)) if b.weights is None else b.weights for b in blocks]), True)


class Labelled(Membership):
    """`check` sees each block of the first pass."""

    def __init__(
        self,
        sample: Sample,
        labels: np.ndarray,
        classes: np.ndarray,
        names: Sequence[str],
        check: Callable[[Block], None],
    ) -> None:
        super().__init__(sample, names)
        self._labels, self._classes = labels, classes
        self._check: Callable[[Block], None] | None = check

    def rows(self, k: int) -> Rows:
        whole = self.sample.rows
        return RowsOfClass(whole.columns, whole.weights, labels=self._labels, label=self._classes[k])

    def parts(self) -> Iterator[tuple[int, Block]]:
        for k in range(len(self.names)):
            for block in self.rows(k).blocks():
                if self._check:
                    self._check(block)
                yield k, block
        self._check = None
