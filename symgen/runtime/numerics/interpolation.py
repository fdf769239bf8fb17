"""A smooth function that is slow to evaluate, as a table of polynomials that fills as it is used."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from symgen.runtime.numerics.quick import all_hold

_CELLS, _DEGREE = 1024, 5
_NODES = chebyshev.chebpts2(_DEGREE + 2)
"""They take in a cell's ends, beside which a kink would else escape."""
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, _DEGREE + 1))
_TO_POWERS = np.linalg.solve(np.vander(_NODES[1:] / 2 + 0.5), chebyshev.chebvander(_NODES[1:], _DEGREE))
_TABLE_ERROR = 1e-12
_POINTS_IN_CACHE = 2**12


class Interpolant:
    """Errors are relative to a value's size plus `unit`. The function itself serves where a cell would be less
    accurate, and outside the range."""

    def __init__(self, function: Callable[[np.ndarray], np.ndarray], low: float, high: float, unit: float = 1) -> None:
        self._function, self._unit, self._width = function, unit, (high - low) / _CELLS
        self._start = low - self._width
        self._powers, self._is_known = np.full((_DEGREE + 1, _CELLS + 2), np.nan), np.zeros(_CELLS + 2, bool)
        self._is_known[[0, -1]] = True

    def __call__(self, points: np.ndarray) -> np.ndarray:
        places = (points - self._start) / self._width
        cells = np.fmin(np.fmax(places, 0, out=places), _CELLS + 1, out=places).astype(np.intp)
        if not all_hold(is_known := self._is_known.take(cells)):
            self._fill(np.flatnonzero(np.bincount(cells[~is_known])))
        places -= cells
        values = np.empty(len(points))
        for first in range(0, len(points), _POINTS_IN_CACHE):
            part = slice(first, first + _POINTS_IN_CACHE)
            (total, *others), own = self._powers.take(cells[part], axis=1, mode="wrap"), places[part]
            for coefficients in others:
                total = total * own + coefficients
            values[part] = total
        rough = np.isnan(values).nonzero()[0]
        for first in range(0, len(rough), _POINTS_IN_CACHE):
            picks = rough[first : first + _POINTS_IN_CACHE]
            values[picks] = self._function(points[picks])
        return values

    def _fill(self, cells: np.ndarray) -> None:
        nodes = self._start + self._width * (cells + (1 + _NODES[:, None]) / 2)
        series = _TO_SERIES @ self._function(nodes.ravel()).reshape(nodes.shape)
        error = abs(series[-1]) + 0.01 * abs(series[-2])
        is_smooth = error <= _TABLE_ERROR * (abs(series[0]) + self._unit)
        self._powers[:, cells] = np.where(is_smooth, _TO_POWERS @ series[:-1], np.nan)
        self._is_known[cells] = True
