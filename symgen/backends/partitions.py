"""Dask arrays, series and data frames as columns. Imported only when a user passes one."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import dask
import dask.array as da
import numpy as np

from symgen.runtime.data.rows import Rows
from symgen.runtime.data.streamed import Distant, arrays_of
from symgen.runtime.errors import RowError, require

_SHUFFLE = re.compile(r"(disk|task|simple|p2p)shuffle|hashjoinp2p")


@dataclass(frozen=True, eq=False)
class Partitioned(Distant):
    partitions: Sequence[Any]
    """Each is a Delayed."""
    bounds: np.ndarray
    """The row at which each starts, and the number of rows."""
    shape: tuple[int, ...]
    shuffles: frozenset[str]
    """Those that it comes from. The order of their rows can differ from one computation to the next."""
    reader: Callable[..., Rows]
    """Of rows with such columns."""
    conversions: tuple[Callable[[Any], np.ndarray], ...] = ()

    def converted(self, convert: Callable[[Any], np.ndarray], shape: tuple[int, ...]) -> "Partitioned":
        return replace(self, shape=shape, conversions=(*self.conversions, convert))

    def rows(self, columns: tuple[Any, ...], weights: Any, typed: bool) -> Rows:
        require(
            len({getattr(array, "shuffles", frozenset()) for array in arrays_of(columns, weights)}) == 1,
            "These columns cannot be paired row by row: one comes from a Dask shuffle, as in a merge or a sort, whose "
            "order changes each time that it is computed. Call persist() on the table first, or pass columns of that "
            "one table without .values.",
        )
        return self.reader(columns, weights, typed)

    def holding(self, start: int, stop: int) -> tuple[Any, "PartitionSlice"]:
        """The partition that has these rows, and how to get them from it."""
        k = int(np.searchsorted(self.bounds, start, "right")) - 1
        first, last = self.bounds[k : k + 2].tolist()
        return self.partitions[k], PartitionSlice(slice(start - first, stop - first), last - first, self.conversions)


@dataclass(frozen=True)
class PartitionSlice:
    stretch: slice
    length: int
    """Of the whole partition."""
    conversions: tuple[Callable[[Any], np.ndarray], ...] = ()

    def of(self, partition: Any) -> np.ndarray:
        require(
            len(partition) == self.length,
            f"A Dask partition has {len(partition)} rows, where {self.length} were expected. Its chunks are declared "
            "wrongly, or it changes each time that it is computed: correct them, or persist() the data.",
        )
        part = getattr(partition, "iloc", partition)[self.stretch]
        for convert in self.conversions:
            part = convert(part)
        return part


def partitioned(values: Any, reader: Callable[..., Rows]) -> Partitioned:
    """Graphs stay unoptimised, so that columns of one table share its reading, and the outcome of any shuffle."""
    lengths, widths = [np.nan], values.shape[1:]
    if isinstance(values, da.Array):
        require(
            not np.isnan(widths).any(),
            "The number of columns in a Dask array is unknown. Call its compute_chunk_sizes() first.",
        )
        values = values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
        lengths = values.chunks[0]
    partitions = values.to_delayed(optimize_graph=False)
    partitions = list(partitions.flat) if isinstance(partitions, np.ndarray) else partitions
    if np.isnan(lengths).any():
        lengths = dask.compute(*map(dask.delayed(len), partitions), optimize_graph=False)
    bounds = np.cumsum([0, *lengths])
    return Partitioned(partitions, bounds, (int(bounds[-1]), *widths), _shuffles_in(partitions[0].dask), reader)


def _shuffles_in(graph: Any) -> frozenset[str]:
    """A persisted result keeps its shuffle's name, but not the tasks that exchange its rows."""
    names = {str(key[0] if isinstance(key, tuple) else key) for key in graph}
    is_pending = any(name.startswith(("barrier-", "shuffle-barrier-", "split-")) for name in names)
    return frozenset(filter(_SHUFFLE.search, names) if is_pending else ())


@contextmanager
def numbered_from(start: int) -> Iterator[None]:
    """A refusal names a row of a partition by its number in the whole data."""
    try:
        yield
    except RowError as error:
        raise RowError(start + error.row, error.problem) from None
