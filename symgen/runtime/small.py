"""The short way to fit a few plain numbers, where reading the call would take longer than the arithmetic."""

import math
from typing import Any

import numpy as np

from symgen.runtime.data.inputs import is_pandas, plain_numbers
from symgen.runtime.data.labels import Axes
from symgen.runtime.data.rows import Block, Rows
from symgen.runtime.data.statistics import Statistics
from symgen.runtime.data.summaries import Centre, Covariance, Extreme, Mean, Summary, is_apart, summarise
from symgen.runtime.errors import SymgenError
from symgen.runtime.kernels import Kernels
from symgen.runtime.numerics.tolerances import UNDERFLOW

_MOST_SMALL_ROWS = 2**12


class SmallSamples:
    """For a family of one number with no constants, whose summaries and support are the same at every call."""

    def __init__(self, kernels: Kernels) -> None:
        self.summaries, self._axes = kernels.summaries(), Axes()
        (self._support,) = kernels.widest_support(np.zeros(1))
        spaces = kernels.spaces(*np.full(len(kernels.params), np.nan))
        self.spaces = None if np.isnan([space[:2] for space in spaces]).any() else spaces
        """Of the parameters, unless an end of one moves with another."""
        self._are_moments = all(map(_is_moment, self.summaries.values()))
        self._is_summed = kernels.data[0] in kernels.summed
        self._is_free = self._is_summed and self._support[:4] == (-np.inf, np.inf, "()", None)

    def summarised(self, estimator: Any, data: Any) -> tuple[Statistics, Rows] | None:
        """None for anything unusual, which the long way reads or refuses."""
        if type(data) is not np.ndarray and (type(data) is list or is_pandas(data) and data.ndim == 1):
            data = plain_numbers(data) if len(data) <= _MOST_SMALL_ROWS else None
        if type(data) is not np.ndarray or data.ndim != 1 or data.dtype.kind not in "biuf":
            return None
        if not 0 < (count := len(data)) <= _MOST_SMALL_ROWS:
            return None
        column = data.astype(float, copy=False)
        if not (self._is_free or self._support.contains_all(column, self._is_summed)):
            return None
        try:
            states = self._plain_states(column) or summarise(self.summaries, Block([column], None, count, 0, None))
        except SymgenError:
            return None
        return Statistics(estimator, (), self._axes, float(count), states), Rows((column,))

    def _plain_states(self, column: np.ndarray) -> dict[str, Any] | None:
        """What `summarise` gives for means, extremes and variances that need no special care."""
        if not self._are_moments:
            return None
        states: dict[str, Any] = {}
        terms, count = {}, len(column)
        for name, summary in self.summaries.items():
            if type(summary) is Mean:
                terms[name] = values = summary.term(column)
                mean = np.add.reduce(values) / count
                if not is_apart(values.item(0), float(mean)):
                    return None
                states[name] = Centre(count, mean, 0.0)
            elif type(summary) is Covariance:
                deviations = terms[summary.names[0]] - states[summary.names[0]].near
                states[name] = variance = deviations.dot(deviations) / count
                if not UNDERFLOW < variance < math.inf:
                    return None
            else:
                states[name] = summary.of(name, Block([column], None, count, 0, None), {})
        return states


def _is_moment(summary: Summary) -> bool:
    is_variance = type(summary) is Covariance and len(set(summary.names)) == 1
    return (is_variance or type(summary) in (Mean, Extreme)) and summary.within.weight is None
