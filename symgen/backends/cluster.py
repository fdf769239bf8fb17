"""A pass over Dask data: a task for each partition, and their results merged in a tree on the workers."""

import io
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from types import FunctionType
from typing import Any

import cloudpickle
import dask
import dask.array as da
import numpy as np

from symgen.backends.fusion import FusedSummaries
from symgen.backends.partitions import Partitioned, PartitionSlice, numbered_from
from symgen.backends.precise import PreciseBackend
from symgen.runtime.classes.estimator import ClassEstimator
from symgen.runtime.data.labels import Coded
from symgen.runtime.data.passes import Backend, backend, install_backend
from symgen.runtime.data.rows import Block, Rows, folded
from symgen.runtime.data.streamed import Streamed, arrays_of, not_here
from symgen.runtime.errors import SymgenError
from symgen.runtime.estimator import Estimator

_MERGED_AT_ONCE = 8


@dataclass(frozen=True)
class ClusterRows(Streamed):
    """Some of the columns may be in memory, and the others need not be partitioned alike."""

    @property
    def distant(self) -> bool:
        return True

    def blocks(self, starts: Sequence[int] | None = None) -> Iterator[Block]:
        raise not_here()

    def reduce(self, each: Callable[[Block], Any], combine: Callable[[Any, Any], Any]) -> Any:
        return self._reduced(self._stretches(), each, combine)

    def first(self, each: Callable[[Block], Any]) -> Any:
        stretches = self._stretches()
        found = self._reduced(stretches[:1], each, _earlier)
        return self._reduced(stretches[1:], each, _earlier) if found is None else found

    def per_row(self, work: Callable[[Rows], np.ndarray]) -> Any:
        """A lazy Dask array. The first row is tried at once, for the type of the results."""
        if not (stretches := self._stretches()):
            raise SymgenError("The data has no rows. Add data.")
        if any(getattr(array, "shuffles", ()) for array in arrays_of(self.columns, self.weights)):
            raise SymgenError(
                "These results could not be paired with their rows, which come from a Dask shuffle, as in a merge or "
                "a sort: its order changes each time that it is computed. Call persist() on the table first."
            )
        parcel = self._parcel(work)
        example = self._task(_worked, parcel, 0, 1).compute(optimize_graph=False)
        return da.concatenate(
            [
                da.from_delayed(self._task(_worked, parcel, a, b), (b - a, *example.shape[1:]), example.dtype)
                for a, b in stretches
            ]
        )

    def _stretches(self) -> list[tuple[int, int]]:
        """Each lies within one partition of every column."""
        bounds = [array.bounds for array in arrays_of(self.columns, self.weights) if isinstance(array, Partitioned)]
        return list(pairwise(np.unique(np.concatenate(bounds)).tolist()))

    def _reduced(self, stretches: Sequence[tuple[int, int]], each: Any, combine: Any) -> Any:
        if not stretches:
            return None
        parcel, combining = self._parcel((each, combine)), self._parcel(combine)
        level = [self._task(_folded_blocks, parcel, *stretch) for stretch in stretches]
        while len(level) > 1:
            groups = (level[k : k + _MERGED_AT_ONCE] for k in range(0, len(level), _MERGED_AT_ONCE))
            level = [dask.delayed(_merged)(combining, *group) for group in groups]
        result = level[0].compute(optimize_graph=False)
        if isinstance(result, SymgenError):
            raise result
        return result

    def _parcel(self, work: Any) -> Any:
        return dask.delayed(Parcel(self, work), traverse=False)

    def _task(self, run: Callable[..., Any], parcel: Any, start: int, stop: int) -> Any:
        pieces = [
            array.holding(start, stop)
            if isinstance(array, Partitioned)
            else (dask.delayed(array[start:stop], traverse=False), PartitionSlice(slice(None), stop - start))
            for array in arrays_of(self.columns, self.weights)
        ]
        partitions, cuts = zip(*pieces, strict=True)
        return dask.delayed(partial(run, start, cuts))(parcel, *partitions)


class Parcel:
    """Work for the workers. Its closures refer to the sample, whose columns must not travel with them."""

    def __init__(self, rows: Rows, work: Any) -> None:
        self._categories = [column.categories if isinstance(column, Coded) else None for column in rows.columns]
        self._options = rows.typed, rows.block_length
        self.errors = np.geterr()
        places = {id(array): k for k, array in enumerate(arrays_of(rows.columns, rows.weights))}

        class Packer(cloudpickle.Pickler):
            def persistent_id(self, thing: Any) -> Any:
                if isinstance(thing, FusedSummaries):
                    return ()  # The workers may have no Numba.
                is_column = id(thing) in places or isinstance(thing, Partitioned)
                return (places.get(id(thing)), thing.shape) if is_column else None

            def reducer_override(self, thing: Any) -> Any:
                if isinstance(thing, Estimator | ClassEstimator):  # As kernels, so that no task compiles them.
                    kind = next(kind for kind in type(thing).__mro__ if kind.__module__.startswith("symgen.runtime"))
                    return kind, (thing.kernels,)
                if isinstance(thing, FunctionType) and "__source__" in thing.__globals__:
                    vars(thing)["__source__"] = thing.__globals__["__source__"]  # A worker may need more digits.
                return super().reducer_override(thing)

        Packer(packed := io.BytesIO()).dump(work)
        self._packed = packed.getvalue()

    def opened(self, start: int = 0, arrays: Sequence[np.ndarray] = ()) -> Any:
        if type(backend()) is Backend:
            install_backend(PreciseBackend())

        class Unpacker(pickle.Unpickler):
            def persistent_load(self, key: Any) -> Any:
                return Window(dict(enumerate(arrays)).get(key[0]), start, key[1]) if key else None

        return Unpacker(io.BytesIO(self._packed)).load()

    def rows(self, arrays: Sequence[np.ndarray]) -> Rows:
        pairs = zip(arrays, self._categories, strict=False)
        columns = tuple(array if labels is None else Coded(array, labels) for array, labels in pairs)
        return Rows(columns, arrays[-1] if len(arrays) > len(columns) else None, *self._options)


@dataclass(frozen=True)
class Window:
    """A column as one task sees it: by the numbers of the whole data, so that a message can quote a value."""

    values: Any
    start: int
    shape: tuple[int, ...]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, place: tuple[int, ...]) -> Any:
        return self.values[(place[0] - self.start, *place[1:])]


def _earlier(first: Any, second: Any) -> Any:
    return first


def _arrays(start: int, cuts: Sequence[PartitionSlice], partitions: Sequence[Any]) -> list[np.ndarray]:
    with numbered_from(start):
        return [cut.of(partition) for cut, partition in zip(cuts, partitions, strict=True)]


def _folded_blocks(start: int, cuts: Sequence[PartitionSlice], parcel: Parcel, *partitions: Any) -> Any:
    """A refusal is returned, so that the user sees the first in the data and not the first in time."""
    try:
        with np.errstate(**parcel.errors):
            arrays = _arrays(start, cuts, partitions)
            each, combine = parcel.opened(start, arrays)
            blocks = parcel.rows(arrays).blocks()
            return folded((each(replace(block, start=start + block.start)) for block in blocks), combine)
    except SymgenError as refusal:
        return refusal


def _merged(parcel: Parcel, *results: Any) -> Any:
    for result in results:
        if isinstance(result, SymgenError):
            return result
    with np.errstate(**parcel.errors):
        return folded(results, parcel.opened())


def _worked(start: int, cuts: Sequence[PartitionSlice], parcel: Parcel, *partitions: Any) -> np.ndarray:
    arrays = _arrays(start, cuts, partitions)
    with np.errstate(**parcel.errors), numbered_from(start):
        return np.asarray(parcel.opened()(parcel.rows(arrays)))
