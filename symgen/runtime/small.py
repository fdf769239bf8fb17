"""The short way to summarise a few plain rows, where reading the call would take longer than the arithmetic."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from symgen.runtime.data.inputs import is_pandas, plain_numbers
from symgen.runtime.data.reading import Sample, read
from symgen.runtime.data.rows import Block, Rows
from symgen.runtime.data.statistics import Statistics
from symgen.runtime.data.summaries import Centre, Covariance, Extreme, Mean, Summary, is_apart, summarise
from symgen.runtime.errors import SymgenError
from symgen.runtime.kernels import Kernels
from symgen.runtime.numerics.quick import all_hold, extremes, lies_between
from symgen.runtime.numerics.tolerances import UNDERFLOW

_MOST_SMALL_NUMBERS, _MOST_KEPT_CALLS = 2**12, 16
_UNIT_WEIGHTS = np.ones(_MOST_SMALL_NUMBERS)


class SmallSamples:
    """For a family of one number or vector, whose known constants are numbers."""

    def __init__(self, kernels: Kernels) -> None:
        self._kernels, self._calls = kernels, dict[Any, _ReadCall]()
        self._dimensions = 1 + len(kernels.layouts[kernels.data[0]].lengths)

    @staticmethod
    def suit(kernels: Kernels) -> bool:
        if len(kernels.columns) > 1 or kernels.has_labels or kernels.fixed or kernels.observation:
            return False
        has_arrays = any(kernels.layouts[name].lengths for name in kernels.known)
        return kernels.summaries is not None and not has_arrays and len(kernels.layouts[kernels.data[0]].lengths) < 2

    def summarised(
        self, estimator: Any, data: Any, weights: Any, known: Mapping[str, Any]
    ) -> tuple[Statistics, Rows] | None:
        """None for anything unusual, which the long way reads or refuses."""
        if type(data) is not np.ndarray:
            is_listed = type(data) is list or is_pandas(data) and data.ndim == 1 and weights is None
            data = plain_numbers(data) if is_listed and len(data) <= _MOST_SMALL_NUMBERS else None
        if type(data) is not np.ndarray or data.ndim != self._dimensions or data.dtype.kind not in "biuf":
            return None
        if not 0 < data.size <= _MOST_SMALL_NUMBERS:
            return None
        key = data.shape[1:]
        if known:
            if not all(name in self._kernels.known and type(value) in (int, float) for name, value in known.items()):
                return None
            key += tuple(known.items())
        total: Any = len(data)
        if weights is not None:
            if type(weights) is not np.ndarray or weights.shape != (total,) or weights.dtype.kind not in "iuf":
                return None
            if not lies_between(weights, 0, math.inf):
                return None
            total = np.add.reduce(weights := weights.astype(float, copy=False))
        column = data.astype(float, copy=False)
        try:
            if (call := self._calls.get(key)) is None:
                call = _ReadCall(self._kernels, read(self._kernels, column, None, known))
                self._calls = (self._calls if len(self._calls) < _MOST_KEPT_CALLS else {}) | {key: call}
            states = call.states(column, weights, total)
        except SymgenError:
            return None
        if states is None:
            return None
        return Statistics(estimator, call.constants, call.axes, float(total), states), Rows((column,), weights)


class _ReadCall:
    """All that depends only on the shape of a row and on the constants."""

    def __init__(self, kernels: Kernels, sample: Sample) -> None:
        self.constants, self.axes, self._constraints = sample.constants, sample.axes, kernels.data_constraints
        self._summaries = kernels.summaries(*self.constants)
        (self._support,) = kernels.widest_support(sample.rows.columns[0][:1], *self.constants)
        self._are_moments = all(map(_is_moment, self._summaries.values()))
        self._is_summed = kernels.data[0] in kernels.summed
        is_unbounded = all(map(np.array_equal, self._support[:2], (-np.inf, np.inf)))
        self._is_free = self._is_summed and is_unbounded and self._support.step is None

    def states(self, column: np.ndarray, weights: np.ndarray | None, total: float) -> dict[str, Any] | None:
        if not (self._is_free or self._support.contains_all(column, self._is_summed)):
            return None
        if self._constraints and not all(map(all_hold, self._constraints(column, *self.constants).values())):
            return None
        if self._are_moments and (states := self._plain_states(column, weights, total)):
            return states
        return summarise(self._summaries, Block([column], weights, total, 0, None))

    def _plain_states(self, column: np.ndarray, weights: np.ndarray | None, total: float) -> dict[str, Any] | None:
        """What `summarise` gives for means, extremes and variances that need no special care."""
        states: dict[str, Any] = {}
        terms, counts = {}, _UNIT_WEIGHTS[: len(column)] if weights is None and column.ndim > 1 else weights
        for name, summary in self._summaries.items():
            if type(summary) is Mean:
                terms[name] = values = summary.term(column)
                if type(values) is not np.ndarray or values.ndim > column.ndim:
                    return None
                mean = (np.add.reduce(values) if counts is None else counts.dot(values)) / total
                is_number = values.ndim == 1
                if not (is_apart(values.item(0), float(mean)) if is_number else is_apart(values[0], mean)):
                    return None
                states[name] = Centre(total, mean, 0.0 if is_number else np.zeros(len(mean)))
            elif type(summary) is Covariance:
                deviations = terms[summary.names[0]] - states[summary.names[0]].near
                weighed = deviations.T if weights is None else deviations.T * weights
                if deviations.ndim == 1:
                    states[name] = least = greatest = weighed.dot(deviations) / total
                else:
                    moment = weighed.dot(deviations) if summary.outer else np.vecdot(weighed, deviations.T)
                    states[name] = moment = moment / total
                    least, greatest = extremes(moment.diagonal() if summary.outer else moment)
                if not (least > UNDERFLOW and greatest < math.inf):
                    return None
            else:
                states[name] = summary.of(name, Block([column], weights, total, 0, None), {})
        return states


def _is_moment(summary: Summary) -> bool:
    is_variance = type(summary) is Covariance and len(set(summary.names)) == 1
    return (is_variance or type(summary) in (Mean, Extreme)) and summary.within.weight is None
