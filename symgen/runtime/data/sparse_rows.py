"""Rows of a SciPy sparse matrix, which generated code handles as it would an array, at the cost of the stored cells."""

from collections.abc import Callable
from copy import copy
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from symgen.runtime.errors import require
from symgen.runtime.numerics.quick import QUICKER

MOST_MADE_DENSE = 2**24
"""Cells at once, for a formula that is not linear in the entries."""
_WORST_BACKGROUND = 1e5
_LEAST_WITH_EXCEPTIONS = 2**16


@lru_cache(8)
def _empty(shape: tuple[int, int]) -> Any:
    return sparse.csr_array(shape)


class _Pattern:
    """Which cells are stored. Results share it with their operands."""

    in_groups: "tuple[np.ndarray, _Pattern] | None" = None
    """The codes by which the rows were last summed, and the cells' places in those sums."""

    def __init__(self, indices: np.ndarray, indptr: np.ndarray, width: int) -> None:
        self.indices, self.indptr, self.shape = indices, indptr, (len(indptr) - 1, width)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.diff(self.indptr)

    def matrix(self, data: np.ndarray) -> Any:
        found = copy(_empty(self.shape))  # Its constructor would read the indices again, and may copy them.
        found.data, found.indices, found.indptr = data, self.indices, self.indptr
        return found

    def stored(self, operand: Any) -> Any:
        """At these cells: of a number, a value for each column, or one for each row."""
        if np.size(operand) == 1:
            return np.ravel(operand)[0]
        if np.shape(operand)[-1] == 1:
            return np.repeat(operand[:, 0], self.counts)
        return np.ravel(operand).take(self.indices)


class _Exceptions(NamedTuple):
    usual: np.ndarray
    """The one value that the other stored cells hold."""
    places: np.ndarray
    values: np.ndarray


class SparseRows(np.lib.mixins.NDArrayOperatorsMixin):
    """Every cell that is not stored holds the `background`, which broadcasts along the rows or along the columns."""

    ndim = 2

    def __init__(self, pattern: _Pattern, data: np.ndarray, background: Any = 0.0) -> None:
        self.pattern, self.data, self.background = pattern, data, background
        self.shape, self.dtype, self.size = pattern.shape, data.dtype, pattern.shape[0] * pattern.shape[1]

    @classmethod
    def of(cls, matrix: Any) -> "SparseRows":
        rows = matrix.reshape(1, -1).tocsr() if matrix.ndim == 1 else matrix.tocsr()
        if not rows.has_canonical_format:
            (rows := rows.copy()).sum_duplicates()
        return cls(_Pattern(rows.indices, rows.indptr, rows.shape[1]), rows.data)

    @cached_property
    def _exceptions(self) -> _Exceptions | None:
        """Where most stored cells hold one value, as most words that occur in a document occur once."""
        if len(self.data) < _LEAST_WITH_EXCEPTIONS or self.dtype != float:
            return None
        usual = (some := self.data[:: len(self.data) // 64]).min(keepdims=True)
        if np.mean(some == usual) < 0.75:
            return None
        return _Exceptions(usual, places := np.flatnonzero(self.data != usual), self.data.take(places))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        pattern = self.pattern
        if isinstance(key, int | np.integer):
            return np.asarray(self[key : key + 1 or None])[0]
        if isinstance(key, tuple) or key is None or np.ndim(self.background) > 1:
            return self[key[0]][key[1]] if isinstance(key, tuple) and np.isscalar(key[0]) else np.asarray(self)[key]
        if isinstance(key, slice) and key.step is None:
            start, stop, _ = key.indices(len(self))
            ends = pattern.indptr[start : stop + 1]
            cells = slice(ends[0], ends[-1])
            own = _Pattern(pattern.indices[cells], ends - ends[0], self.shape[1])
            return SparseRows(own, self.data[cells], self.background)
        picked = pattern.matrix(self.data)[key]
        return SparseRows(_Pattern(picked.indices, picked.indptr, self.shape[1]), picked.data, self.background)

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        require(
            self.size <= MOST_MADE_DENSE,
            "This needs every entry of the sparse matrix, as the formula is not linear in them. Use fewer columns, "
            "or pass .toarray().",
        )
        dense = np.full(self.shape, self.background, self.dtype)
        dense[np.repeat(np.arange(len(self)), self.pattern.counts), self.pattern.indices] = self.data
        return dense

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def astype(self, kind: Any, copy: bool = True) -> "SparseRows":
        return SparseRows(self.pattern, self.data.astype(kind, copy=copy), self.background)

    def copy(self) -> "SparseRows":
        own = _Pattern(self.pattern.indices.copy(), self.pattern.indptr.copy(), self.shape[1])
        return SparseRows(own, self.data.copy(), self.background)

    def reshape(self, *shape: int) -> Any:
        return self if shape == (len(self), -1) else np.asarray(self).reshape(*shape)

    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.data, self.pattern.indices, self.pattern.indptr

    def as_csr(self) -> Any:
        return sparse.csr_array(np.asarray(self)) if np.any(self.background) else self.pattern.matrix(self.data)

    @property
    def terms_in_a_row(self) -> int:
        """The most that are not zero."""
        return self.shape[1] if np.any(self.background) else int(self.pattern.counts.max())

    def values(self) -> list[np.ndarray]:
        """Arrays that between them hold every value, and perhaps a background that no cell shows."""
        stored = (own.usual, own.values) if (own := self._exceptions) else (self.data,)
        parts = [*stored, np.ravel(self.background)[: None if len(self.pattern.indices) < self.size else 0]]
        return [part for part in parts if len(part)]

    def all(self, axis: int | None = None) -> Any:
        failures = (~self).astype(float).sum(axis=-1)
        return failures == 0 if axis else not failures.any()

    def any(self) -> bool:
        return bool(self.astype(float).sum(axis=-1).any())

    def sum(self, axis: int) -> np.ndarray:
        assert axis in (1, -1)
        pattern, background, totals = self.pattern, np.asarray(self.background, float), np.zeros(len(self))
        by_column = background.size > 1 and background.shape[-1] > 1
        if by_column and not abs(background).sum() < _WORST_BACKGROUND:  # Taking the stored cells out would cancel.
            step = max(MOST_MADE_DENSE // 16 // self.shape[1], 1)
            return np.concatenate([np.asarray(self[k : k + step]).sum(axis=1) for k in range(0, len(self), step)])
        if not by_column and (rare := self._exceptions):
            rows = np.arange(len(self), dtype=np.min_scalar_type(len(self))).repeat(pattern.counts).take(rare.places)
            usual = pattern.counts - np.bincount(rows, minlength=len(self))
            totals = np.where(usual > 0, usual * rare.usual, 0.0) + np.bincount(rows, rare.values, len(self))
        else:
            data, filled = (
                self.data - pattern.stored(background) if by_column else self.data,
                np.flatnonzero(pattern.counts),
            )
            totals[filled] = np.add.reduceat(data, pattern.indptr[filled], dtype=float)
        if by_column:
            return totals + background.sum()
        absent = self.shape[1] - pattern.counts
        return totals + np.where(absent > 0, absent * background.ravel(), 0.0)

    def grouped(self, codes: np.ndarray, count: int, weights: np.ndarray | None) -> np.ndarray:
        """The sum of the rows that have each code."""
        if np.any(self.background):
            return (np.arange(count)[:, None] == codes) * (1.0 if weights is None else weights) @ self
        pattern, width = self.pattern, self.shape[1]
        rare = own if weights is None and (own := self._exceptions) and own.usual == 0 else None
        # A matrix that repeats a cell holds the sum there.
        if (kept := pattern.in_groups) is None or kept[0] is not codes or kept[1].shape[1] != count * width:
            kind = np.int32 if count * width < 2**31 else np.int64
            places = np.repeat((codes * width).astype(kind), pattern.counts)
            places += pattern.indices
            kept = pattern.in_groups = codes, _Pattern(places, np.array([0, len(places)], kind), count * width)
        if rare:
            return np.bincount(kept[1].indices.take(rare.places), rare.values, count * width).reshape(count, width)
        data = self.data if weights is None else self.data * np.repeat(weights, pattern.counts)
        flat = kept[1].matrix(data.astype(float, copy=False))
        return flat.toarray().reshape(count, width)

    def _weighed(self, weights: np.ndarray) -> np.ndarray:
        """weights @ self."""
        pattern, background = self.pattern, self.background
        if np.ndim(background) > 1 and np.any(background):
            return weights @ np.asarray(self)
        totals = (pattern.matrix(self.data).T @ weights.T).T
        if np.any(background):
            absent = weights.sum(axis=-1, keepdims=True) - (pattern.matrix(np.ones(len(self.data))).T @ weights.T).T
            totals = totals + np.where(absent == 0, 0.0, absent * background)
        return totals

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(hasattr(type(own), "applied") for own in inputs):
            return NotImplemented
        if method == "reduce" and ufunc in (np.minimum, np.maximum) and options.get("axis", 0) is None:
            return ufunc.reduce([ufunc.reduce(part) for part in self.values()])
        if ufunc is np.matmul and isinstance(inputs[0], np.ndarray):
            return self._weighed(inputs[0])
        if ufunc is np.matmul and isinstance(inputs[1], np.ndarray):
            return self.as_csr() @ inputs[1]
        if method != "__call__" or ufunc.signature:
            return getattr(ufunc, method)(*map(_dense, inputs), **options)
        return self._entrywise(QUICKER.get(ufunc, ufunc), inputs)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, options: Any) -> Any:
        if any(hasattr(kind, "applied") for kind in types):
            return NotImplemented
        if function is np.where and len(args) == 3:
            return self._entrywise(function, args)
        if function in (np.ndim, np.shape, np.size, np.result_type):
            return function(np.broadcast_to(np.zeros((), self.dtype), self.shape))
        if function is np.sum and options == {"axis": -1}:
            return self.sum(-1)
        if function is np.concatenate and all(isinstance(part, SparseRows) for part in args[0]):
            return SparseRows.of(sparse.vstack([part.as_csr() for part in args[0]]))
        return function(*map(_dense, args), **options)

    def _entrywise(self, function: Callable[..., Any], inputs: Any) -> Any:
        backgrounds = [own.background if isinstance(own, SparseRows) else own for own in inputs]
        shape = np.broadcast_shapes(*map(np.shape, backgrounds))
        is_alike = all(own.pattern is self.pattern for own in inputs if isinstance(own, SparseRows))
        if not is_alike or shape not in ((), (1,), self.shape[1:], (1, 1), (len(self), 1)):
            return function(*map(_dense, inputs))
        if not shape and sum(isinstance(own, SparseRows) for own in inputs) == 1 and (rare := self._exceptions):
            usual, values = (
                function(*(part if own is self else own for own in inputs)) for part in (rare.usual, rare.values)
            )
            return _MostlyAlike(self.pattern, _Exceptions(usual, rare.places, values), function(*backgrounds))
        data = function(*(own.data if isinstance(own, SparseRows) else self.pattern.stored(own) for own in inputs))
        background = np.asarray(function(*backgrounds))
        is_uniform = background.size and (background == background.flat[0]).all()
        return SparseRows(self.pattern, data, background.flat[0] if is_uniform else background)


class _MostlyAlike(SparseRows):
    """Its stored cells are written out only if they are read."""

    def __init__(self, pattern: _Pattern, exceptions: _Exceptions, background: Any) -> None:
        self.pattern, self._exceptions, self.background = pattern, exceptions, np.asarray(background)[()]
        self.shape, self.dtype, self.size = pattern.shape, exceptions.usual.dtype, pattern.shape[0] * pattern.shape[1]

    @cached_property
    def data(self) -> np.ndarray:  # type: ignore[override]
        assert self._exceptions
        usual, places, values = self._exceptions
        (data := usual.repeat(len(self.pattern.indices))).put(places, values)
        return data


def _dense(operand: Any) -> Any:
    if isinstance(operand, list | tuple):
        return type(operand)(map(_dense, operand))
    return np.asarray(operand) if isinstance(operand, SparseRows) else operand
