"""A fit to the nearest neighbours of each query."""

from numbers import Integral
from typing import Any

import numpy as np
import scipy

from symgen.runtime.data.alignment import by_row, row_index
from symgen.runtime.data.inputs import as_numbers, is_pandas
from symgen.runtime.data.reading import read
from symgen.runtime.errors import RowError, require
from symgen.runtime.fit import Fit
from symgen.runtime.many import Fits
from symgen.runtime.names import by_declared_name

_MOST_TREE_COLUMNS, _DISTANCES_AT_ONCE = 8, 2**18


class NearFits(Fits):
    """`neighbours` has, for each query, the positions of its nearest rows, with the nearest first."""

    def __init__(
        self, estimator: Any, data: Any, near: Any, at: Any, count: int, weights: Any, categories: Any, values: Any
    ) -> None:
        kernels = estimator.kernels
        sample = read(kernels, data, weights, values, (), categories)
        self.neighbours = nearest_rows(*_places(near, at, data, len(sample.rows)), count)
        labels = sample.axes.categories
        self.categories = next(iter(labels.values())).tolist() if len(labels) == 1 else labels
        """The labels, in the order of a parameter's entries."""
        names = kernels.data + kernels.given
        codes = {name: np.asarray(column[:]) for name, column in zip(names, sample.rows.columns, strict=True)}
        lengths = {name: kernels.layouts[name].categories for name in names}
        self._columns = {name: labels[lengths[name]][own] if lengths[name] else own for name, own in codes.items()}
        self._rows, places = self.neighbours, np.arange(len(self.neighbours))
        if len(names) == 1 and lengths[names[0]] and weights is None:  # Few multisets of labels occur.
            votes = np.sort(codes[names[0]][self.neighbours], axis=1)
            _, first, places = np.unique(
                votes.view(f"V{votes[0].nbytes}")[:, 0], return_index=True, return_inverse=True
            )
            self._rows = self.neighbours[first]
        shared = {name: own for name, own in by_declared_name(kernels.layouts, values).items() if name not in names}
        own = None if weights is None else np.asarray(sample.rows.weights)[self._rows]
        self._is_plain = len(names) == 1 and not estimator.has_prior
        super().__init__(estimator, self._columns[names[0]][self._rows], own, labels or None, shared, self._is_plain)
        for name in self.params:
            self.params[name] = self.params[name][places]
        self.failures = (
            {k: self.failures[place] for k, place in enumerate(places.tolist()) if place in self.failures}
            if self.failures
            else {}
        )
        self.log_likelihood, self._rows = self.log_likelihood[places], self.neighbours

    def __getitem__(self, index: int) -> Fit:
        require(len(self._samples), "A pickle of many fits has their results, but not their samples. Fit again.")
        own = {name: column[self._rows[index]] for name, column in self._columns.items()}
        data = {name: own.pop(name) for name in self.estimator.kernels.data}
        return self.estimator.fit(
            data, weights=self._weights_of(index), categories=self._categories, values={**self._values, **own}
        )

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_columns": {}}

    def _first_sample(self) -> Any:
        return super()._first_sample() if self._is_plain else None


def _places(near: Any, at: Any, data: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    if is_pandas(near) and is_pandas(at) and near.ndim == at.ndim == 2:
        require(set(near.columns) <= set(at.columns), f"at must have the columns of near, {list(near.columns)}.")
        at = at[near.columns]
    near = by_row(near, "near", row_index(data)) if is_pandas(near) else near
    rows, queries = (np.asarray(as_numbers(own, name), float) for name, own in (("near", near), ("at", at)))
    require(
        rows.ndim in (1, 2) and len(rows) == count,
        f"near must have a row of numbers for each of the {count} observations.",
    )
    rows = rows.reshape(count, -1)
    queries = queries.reshape(-1, 1) if rows.shape[1] == 1 and queries.ndim < 2 else np.atleast_2d(queries)
    require(
        queries.shape[1:] == rows.shape[1:] and len(queries),
        f"at must have rows of {rows.shape[1]} numbers, as near has.",
    )
    for name, own in (("near", rows), ("at", queries)):
        if not (finite := np.isfinite(own)).all():
            raise RowError(int(np.argmin(finite.all(axis=1))), f"{name} is not finite. Correct or drop that row.")
    return rows, queries


def nearest_rows(rows: np.ndarray, queries: np.ndarray, count: int) -> np.ndarray:
    """By Euclidean distance."""
    require(
        isinstance(count, Integral) and 0 < count <= len(rows),
        f"neighbours must be a whole number from 1 to {len(rows)}.",
    )
    if rows.shape[1] <= _MOST_TREE_COLUMNS:
        return scipy.spatial.KDTree(rows, balanced_tree=False).query(
            queries, [*range(1, count + 1)], workers=-1 if len(queries) > 500 else 1
        )[1]
    centre, found = rows.mean(axis=0), []
    table = np.vstack([(rows := rows - centre).T, np.einsum("ij,ij->i", rows, rows) / 2])
    groups = max(min(len(rows) // 16, 8 * count + 64), count)
    for block in np.array_split(centre - queries, len(queries) * len(rows) // _DISTANCES_AT_ONCE + 1):
        distances = np.column_stack([block, np.ones(len(block))]) @ table
        # The least of each of many groups bound the distance that is sought, and few rows are within that.
        least = (
            distances[:, : len(rows) // groups * groups].reshape(len(block), len(rows) // groups, groups).min(axis=1)
        )
        bound = np.partition(least, count - 1, axis=1)[:, count - 1, None]
        query, row = np.divmod(places := np.flatnonzero(distances <= bound), len(rows))
        order = np.lexsort((distances.ravel()[places], query))
        found.append(row[order[np.searchsorted(query, np.arange(len(block)))[:, None] + np.arange(count)]])
    return np.vstack(found)
