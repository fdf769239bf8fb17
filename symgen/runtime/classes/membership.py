"""Which rows belong to which class, and the passes that gather each class's statistics."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import iadd
from typing import Any

import numpy as np

from symgen.runtime.classes.sums import ClassSums
from symgen.runtime.data.labels import Coded
from symgen.runtime.data.passes import backend
from symgen.runtime.data.reading import Sample
from symgen.runtime.data.rows import Block, Rows, folded
from symgen.runtime.data.statistics import Statistics
from symgen.runtime.data.streamed import Streamed, joined_block, joined_blocks, rows_of
from symgen.runtime.data.summaries import Summary, Weighed, merge_weighed, summarise
from symgen.runtime.estimator import Estimator

Parts = Iterable[tuple[int, Block]]
"""Each class that has rows in a block, with those rows and their weights in it."""


class Membership(ABC):
    log_likelihood = 0.0
    """Of the rows, where their classes were inferred in the pass that `totals` last made."""

    def __init__(self, sample: Sample, names: Sequence[str], source: Rows) -> None:
        self.sample, self.source, self.names = sample, source, names
        """What a message calls each class."""

    @abstractmethod
    def split(self, block: Block) -> tuple[Parts, float]:
        """A block of `source`, and its part in the log-likelihood."""

    def parts(self) -> Iterator[tuple[int, Block]]:
        for block in self.source.blocks():
            yield from self.split(block)[0]

    def reduce(self, each: Callable[[int, Block], Any], combine: Callable[[Any, Any], Any]) -> Any:
        return self.source.reduce(
            lambda block: folded((each(*part) for part in self.split(block)[0]), combine), combine
        )

    def rows_by_class(self) -> list[Rows]:
        """For a fit that needs them all."""
        if isinstance(self.source, Streamed):
            sizes = enumerate(self._sizes())
            return [self.source.through(partial(self._part, k), size) for k, size in sizes]
        found: list[list[Block]] = [[] for _ in self.names]
        for k, block in self.parts():
            found[k].append(block)
        return [joined_blocks(blocks) for blocks in found]

    def pooled_rows(self, change: Callable[[int, Block], Block]) -> Rows:
        """Every class's rows together, each changed according to its class."""
        if isinstance(self.source, Streamed):
            return self.source.through(
                lambda block: joined_block([change(*part) for part in self.split(block)[0]]), self._sizes().sum()
            )
        return joined_blocks([change(*part) for part in self.parts()])

    def _sizes(self) -> np.ndarray:
        return self.reduce(lambda k, block: len(block) * (np.arange(len(self.names)) == k), np.add)

    def _part(self, k: int, block: Block) -> Block | None:
        return dict(self.split(block)[0]).get(k)

    def totals(self, estimator: Estimator, constants: tuple[Any, ...]) -> list[Statistics]:
        summaries = estimator.kernels.summaries(*constants)

        def combine(first: Any, second: Any) -> tuple[list[Weighed], float]:
            return list(map(partial(merge_weighed, summaries), first[0], second[0])), first[1] + second[1]

        each, self.log_likelihood = self.source.reduce(self._summariser(estimator, constants, summaries), combine)
        return [Statistics(estimator, constants, self.sample.axes, *own) for own in each]

    def _summariser(
        self, estimator: Estimator, constants: tuple[Any, ...], summaries: Mapping[str, Summary]
    ) -> Callable[[Block], tuple[list[Weighed], float]]:
        def of_block(block: Block) -> tuple[list[Weighed], float]:
            each: list[Weighed] = [(0.0, {})] * len(self.names)
            parts, loglik = self.split(block)
            for k, part in parts:
                each[k] = part.total, summarise(summaries, part)
            return each, loglik

        return of_block


def _picked(block: Block, picks: np.ndarray) -> Block:
    """Some rows, without their labels. take is the faster, but it first copies an array that is not contiguous."""
    columns = [
        c.take(picks, axis=0) if isinstance(c, np.ndarray) and c.flags.c_contiguous else c[picks]
        for c in block.columns[:-1]
    ]
    weights = None if block.weights is None else block.weights[picks]
    total = len(picks) if weights is None else weights.sum()
    return Block(columns, weights, total, block.start, picks if block.kept is None else block.kept[picks])


class Labelled(Membership):
    """`check(block, finite)` refuses bad rows. It may skip the test for infinities in the columns named in `finite`."""

    def __init__(self, sample: Sample, labels: Coded, names: Sequence[str], check: Callable[..., None]) -> None:
        rows = sample.rows
        source = rows_of((*rows.columns, labels), rows.weights, rows.typed)
        source = replace(source, block_rows=rows.block_length * min(len(names), 3))
        super().__init__(sample, names, source)
        self._check = check

    def split(self, block: Block) -> tuple[Parts, float]:
        codes = block.columns[-1]
        order = np.argsort(codes.astype(np.min_scalar_type(len(self.names))), kind="stable")
        by_class = enumerate(np.split(order, np.cumsum(np.bincount(codes))[:-1]))
        return ((k, _picked(block, picks)) for k, picks in by_class if len(picks)), 0.0

    def totals(self, estimator: Estimator, constants: tuple[Any, ...]) -> list[Statistics]:
        kernels, sums = estimator.kernels, ClassSums.planned(estimator.kernels.summaries(*constants), self.source)
        if (
            sums is None
            or not self.source.is_sparse
            and backend().fused_summaries(kernels, constants, self.source.size)
        ):
            return super().totals(estimator, constants)

        def of_block(block: Block) -> list[Any]:
            self._check(data := replace(block, columns=block.columns[:-1]), kernels.summed)
            return sums.of(data, block.columns[-1], len(self.names))

        rows = self.source if self.source.is_sparse else replace(self.source, block_rows=self.sample.rows.block_length)
        if (each := sums.states(*rows.reduce(of_block, lambda one, two: [*map(iadd, one, two)]))) is None:
            return super().totals(estimator, constants)
        return [Statistics(estimator, constants, self.sample.axes, *own) for own in each]

    def _summariser(
        self, estimator: Estimator, constants: tuple[Any, ...], summaries: Mapping[str, Summary]
    ) -> Callable[[Block], tuple[list[Weighed], float]]:
        plain = super()._summariser(estimator, constants, summaries)
        fused = backend().fused_summaries(estimator.kernels, constants, self.source.size)

        def of_block(block: Block) -> tuple[list[Weighed], float]:
            data = replace(block, columns=block.columns[:-1])
            self._check(data, estimator.kernels.summed)
            try:
                return (
                    (each, 0.0) if fused and (each := fused(data, block.columns[-1], len(self.names))) else plain(block)
                )
            except ValueError:
                self._check(data)  # A value that is not finite is the better explanation.
                raise

        return of_block
