"""Many samples, each with a fit of its own."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import copy, deepcopy
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from symgen.runtime.batches import Batch, NeedsSingleFits, estimates_side_by_side, runs_side_by_side
from symgen.runtime.data.alignment import by_row, levels_of, row_index
from symgen.runtime.data.distinct import united_levels
from symgen.runtime.data.inputs import as_numbers, from_arrow, is_pandas, unmasked
from symgen.runtime.data.passes import backend
from symgen.runtime.data.reading import Sample, read
from symgen.runtime.errors import RowError, SymgenError, require
from symgen.runtime.fit import Fit
from symgen.runtime.names import ByName
from symgen.runtime.stored import stored

_NUMBERS_IN_A_BATCH = 2**18
_FIRST_BATCH = 64
"""Samples that show the others where to start."""


@stored
class Fits:
    """`params` and `log_likelihood` have the samples on their first axis, with NaN for those in `failures`.

    An index gives that sample's own Fit, or raises the reason why it has none.
    """

    def __init__(
        self, estimator: Any, samples: Any, weights: Any, categories: Any, values: Mapping[Any, Any], plain: bool
    ) -> None:
        """`plain` says that the estimator does no more than its kernels."""
        samples = from_arrow(samples)
        if is_pandas(weights) and weights.ndim == 2:
            weights = by_row(weights, "the weights", row_index(samples))
        by_label = any(map(is_pandas, (weights, *values.values())))
        if by_label and is_pandas(samples) and samples.ndim == 2:
            samples = [sample for _, sample in samples.iterrows()]
        self.estimator, self._samples = estimator, _own_samples(samples, by_label)
        self._categories, self._values = deepcopy(categories), deepcopy(values)
        self._weights: Any = deepcopy(weights)
        if weights is not None and not is_pandas(weights):
            self._weights = np.array(as_numbers(weights, "the weight"), float)
        count, kernels = len(self._samples), estimator.kernels
        require(
            self._weights is None or self._weights.ndim < 2 or len(weights) == count,
            f"There are {count} samples. Give one weight for each position, or a row of weights for each sample.",
        )
        self.failures: dict[int, str] = {}
        """By the index of each sample that has no estimate, the reason."""
        self.log_likelihood = np.full(count, np.nan)
        self.params: ByName[np.ndarray] = ByName({name: np.full(count, np.nan) for name in kernels.params})
        if (first := self._first_sample()) and plain and runs_side_by_side(kernels, first.constants):
            self._fit_side_by_side(first)
        self._fit_singly(np.flatnonzero(np.isnan(self.log_likelihood)).tolist())

    def __len__(self) -> int:
        return len(self.log_likelihood)

    def __getitem__(self, index: int) -> Fit:
        require(len(self._samples), "A pickle of many fits has their results, but not their samples. Fit again.")
        require(isinstance(index, Integral), "Fits are taken one at a time, by number. For several, slice .params.")
        return self.estimator.fit(
            self._samples[index], weights=self._weights_of(index), categories=self._categories, values=self._values
        )

    def __iter__(self) -> Iterator[Fit | None]:
        """None for a sample that has no estimate."""
        return (None if k in self.failures else self[k] for k in range(len(self)))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_samples": (), "_weights": None, "_values": {}}

    def __repr__(self) -> str:
        return f"<{len(self)} fits of {self.estimator.kernels.title}, {len(self.failures)} without an estimate>"

    def _weights_of(self, index: int) -> Any:
        return getattr(self._weights, "iloc", self._weights)[index] if np.ndim(self._weights) > 1 else self._weights

    def _first_sample(self) -> Sample | None:
        """A mistake in the call itself is refused here, once."""
        try:
            return read(
                self.estimator.kernels, self._samples[0], self._weights_of(0), self._values, (), self._categories
            )
        except RowError:
            return None

    def _fit_side_by_side(self, first: Sample) -> None:
        kernels, table, weights = self.estimator.kernels, self._samples, first.rows.weights
        if not isinstance(table, np.ndarray) or table.ndim != 2 or table.dtype.kind not in "biuf":
            return
        table = table if weights is None else table[:, weights > 0]
        if np.ndim(self._weights) > 1 or not table.size:
            return
        weights, total = (None, table.shape[1]) if weights is None else (weights[weights > 0], weights.sum())
        stride = max(_NUMBERS_IN_A_BATCH // table.shape[1], 1)
        starts = [0, *range(min(_FIRST_BATCH, stride), len(table), stride), len(table)]
        leading, *others = map(slice, starts, starts[1:])

        def fill(own: slice, batch: Batch) -> None:
            samples = table[own].T.astype(float, copy=False)
            found = estimates_side_by_side(kernels, samples, weights, first.constants, batch)
            self.log_likelihood[own] = total * found[-1]
            for values, part in zip(self.params.values(), found, strict=False):
                values[own] = part

        with suppress(NeedsSingleFits):
            fill(leading, guide := Batch())
            # A search makes many short calls, and threads would only wait for each other.
            mapped = map if guide.has_searched else backend().mapped
            list(mapped(lambda own: fill(own, copy(guide)), others))

    def _fit_singly(self, indices: list[int]) -> None:
        fits: dict[int, Fit] = {}
        for k in indices:
            try:
                fits[k] = self[k]
            except SymgenError as error:
                self.failures[k] = str(error)
        for before, fit in pairwise(fits.values()):
            fit.axes.require_same_columns(before.axes, "sample")
        kinds = [fit.axes.categories for fit in fits.values()]
        if any(not np.array_equal(own[length], kinds[0][length]) for own in kinds for length in own):
            # Entries line up only if every sample has the same labels.
            self._categories = {
                length: united_levels("the samples", [own[length].tolist() for own in kinds], kinds[0][length])
                for length in kinds[0]
            }
            self.failures.clear()
            return self._fit_singly(indices)
        for name in self.params if fits else ():
            shapes = {np.shape(fit.params[name]) for fit in fits.values()}
            require(len(shapes) == 1, f"The samples give {name} different shapes. Give each the same columns.")
            if shape := shapes.pop():
                self.params[name] = np.full((len(self), *shape), np.nan)
            self.params[name][list(fits)] = [fit.params[name] for fit in fits.values()]
        self.log_likelihood[list(fits)] = [fit.log_likelihood for fit in fits.values()]
        return None


def _own_samples(samples: Any, by_label: bool) -> Any:
    """A copy: one array where the samples have one length and need no labels, and else a list."""
    samples = unmasked(samples)
    if type(samples) is np.ndarray and samples.ndim > 1 and samples.size > 8 * _NUMBERS_IN_A_BATCH:
        return _copied_in_parts(samples)
    listed_by_hand = isinstance(samples, list | tuple)
    try:
        table: Any = np.array(samples)
    except ValueError:
        table = None
    if listed_by_hand and (
        table is None or table.dtype.kind not in "biuf" or any(_is_special(s, by_label) for s in samples)
    ):
        table = (
            deepcopy(list(samples)) if all(hasattr(s, "__len__") and not isinstance(s, str) for s in samples) else None
        )
    require(
        table is not None and (isinstance(table, list) or table.ndim > 1) and len(table),
        "fit_many takes a 2-D array with a sample in each row, or a list of samples. For one sample, use fit.",
    )
    return table


def _copied_in_parts(samples: np.ndarray) -> np.ndarray:
    """Fresh memory is slow to touch, and threads share that cost."""
    table = np.empty_like(samples)
    parts = list(zip(np.array_split(table, 8), np.array_split(samples, 8), strict=True))
    list(backend().mapped(lambda part: np.copyto(*part), parts))
    return table


def _is_special(sample: Any, by_label: bool) -> bool:
    """Whether an array of it would lose its columns' names, its levels, or an index that is needed."""
    return hasattr(sample, "columns") or bool(levels_of(sample)) or (by_label and is_pandas(sample))
