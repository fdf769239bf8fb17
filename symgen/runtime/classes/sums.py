"""Every class's means and variances from plain sums, without taking the rows of each class apart."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from symgen.runtime.data.rows import Block, Grouped, Rows, less_row
from symgen.runtime.data.sparse_rows import SparseRows
from symgen.runtime.data.summaries import Centre, Covariance, Mean, Summary, Weighed
from symgen.runtime.numerics.tolerances import NEAR_UNDERFLOW

_LEAST_VARIANCE = 1e-2
"""Of the mean square that it is taken from."""
_MOST_IN_A_LONG_COLUMN = 2**12
"""For a longer column of numbers, sorting the rows and adding in pairs is quicker, and keeps more digits."""


class ClassSums:
    """A term whose variance is needed is centred on the mean of a few rows."""

    def __init__(self, summaries: Mapping[str, Any], origins: Mapping[str, Any]) -> None:
        self._summaries, self._origins = summaries, origins

    @classmethod
    def planned(cls, summaries: Mapping[str, Any], rows: Rows) -> "ClassSums | None":
        """The last column has the labels."""
        if type(rows) is not Rows or not summaries or any(own.within != Summary.within for own in summaries.values()):
            return None
        columns, origins = next(replace(rows, block_rows=32).blocks()).columns[:-1], {}
        terms = {name: own.term(*columns) for name, own in summaries.items() if type(own) is Mean}
        if not all(isinstance(term, np.ndarray | SparseRows) and term.ndim < 3 for term in terms.values()):
            return None
        for own in (own for name, own in summaries.items() if name not in terms):
            if not isinstance(own, Covariance) or own.outer or len(set(own.names)) > 1 or rows.is_sparse:
                return None
            if own.names[0] in origins:
                return None
            origins[own.names[0]] = terms[own.names[0]].mean(axis=0)
        is_narrow = all(term.ndim == 1 or term.shape[1] <= 4 for term in terms.values())
        return None if is_narrow and len(rows) > _MOST_IN_A_LONG_COLUMN else cls(summaries, origins)

    def of(self, block: Block, codes: np.ndarray, count: int) -> list[Any]:
        """Each class's weight, and its sum for each summary."""
        terms, sums = {}, [block.sum(Grouped(1.0, (codes,), (count,)))]
        for name, summary in self._summaries.items():
            if type(summary) is Mean:
                values = summary.term(*block.columns)
                terms[name] = values = less_row(values, self._origins[name]) if name in self._origins else values
            else:  # In place: with two such arrays, the C library returns their memory after every block.
                values = np.square(centred := terms.pop(summary.names[0]), out=centred)
            sums.append(block.sum(Grouped(values, (codes,), (count,))))
        return sums

    def states(self, total: np.ndarray, *sums: np.ndarray) -> list[Weighed] | None:
        """None unless they are all finite, and have kept their digits."""
        means = {name: np.divide(own.T, total, out=own.T).T for name, own in zip(self._summaries, sums, strict=True)}
        parts: list[Any] = []
        for name, summary in self._summaries.items():
            if type(summary) is Mean:
                found = means[name] + self._origins[name] if name in self._origins else means[name]
                rest = (
                    means[name] - (found - self._origins[name])
                    if name in self._origins
                    else np.broadcast_to(0.0, found.shape)
                )
                parts.append(map(Centre, total, found, rest))
            else:
                parts.append(found := means[name] - means[summary.names[0]] ** 2)
                if not (found > np.maximum(_LEAST_VARIANCE * means[name], NEAR_UNDERFLOW)).all():
                    return None
            if not np.isfinite(found.sum()):
                return None
        return [(n, dict(zip(self._summaries, own, strict=True))) for n, *own in zip(total, *parts, strict=True)]
