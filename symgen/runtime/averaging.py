"""Conditional moments by quadrature, for many rows at once."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from symgen.runtime.laws import IntervalLaw, LatticeLaw, LogDensities
from symgen.runtime.ranges import Range

_AVERAGING_NODES, _AVERAGING_WEIGHTS = np.polynomial.legendre.leggauss(8)
_ROWS_AT_ONCE = 128
_CROWDED = 400
"""Rows share their panels. Past this many, they have kinks in different places, and do better apart."""
_FAR = 1e-120
"""A mean that draws on points with less mass than this does not converge."""


class Nodes(NamedTuple):
    """A distribution in each row, as points with masses that add up to one."""

    points: np.ndarray
    masses: np.ndarray
    log_total: np.ndarray

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Infinite where it diverges, and NaN where that is in doubt."""
        terms = np.where((self.masses > 1e-14) | (self.masses > 0) & np.isfinite(values), self.masses * values, 0)
        far = (abs(terms) * (self.masses < _FAR)).sum(axis=1) / (abs(terms).sum(axis=1) + 1e-300)
        return np.where(far > 1e-2, np.inf, np.where(far > 1e-5, np.nan, terms.sum(axis=1)))


class _IntervalNodes(IntervalLaw):
    def nodes(self) -> Nodes:
        which, half = np.arange(len(self.low))[:, None], np.diff(self._edges)[:, None] / 2
        t = (self._edges[:-1, None] + half * (1 + _AVERAGING_NODES)).ravel()
        masses = np.nan_to_num(self.density_on_chart(which, t) * (half * _AVERAGING_WEIGHTS).ravel())
        return Nodes(self.point_at(which, t), masses / masses.sum(axis=1, keepdims=True), self.log_total)


class _LatticeNodes(LatticeLaw):
    def nodes(self) -> Nodes:
        which, low, high = np.arange(len(self.low))[:, None], self.low[:, None], self.high[:, None]
        points = np.clip(self._points, low, high)
        masses = np.exp(self.log_density(*np.broadcast_arrays(which, points)) - self.log_total[:, None])
        parts = [(points, np.nan_to_num(masses) * (points == self._points))]
        for (row, _), tail in self._tails.items():
            found = _IntervalNodes(tail.log_density, tail.low, tail.high).nodes()
            share = np.exp(found.log_total - self.log_total[row]) / self._step
            parts.append((found.points + 0 * which, found.masses * share * (which == row)))
        all_points, all_masses = map(np.hstack, zip(*parts, strict=True))
        return Nodes(all_points, all_masses, self.log_total)


def nodes_on(log_density: LogDensities, allowed: Range, count: int) -> Nodes:
    low, high = (np.zeros(count) + end for end in (allowed.low, allowed.high))
    if allowed.step is None:
        return _IntervalNodes(log_density, low, high).nodes()
    return _LatticeNodes(log_density, low, np.maximum(low, high), allowed.step).nodes()


def averaged_moments(
    log_joint: Callable[..., Any], support: Callable[..., Sequence[Range]], columns: Sequence[np.ndarray]
) -> np.ndarray:
    """The log of the marginal, the mean and the variance, by row. Both functions take the target, then the columns."""
    count = len(columns[0])

    def log_density(which: np.ndarray, points: np.ndarray) -> np.ndarray:
        heights = log_joint(points.ravel(), *(column[which.ravel()] for column in columns))
        return np.reshape(heights + np.zeros(points.size), points.shape)

    if count <= _ROWS_AT_ONCE:
        allowed = support(np.zeros(count), *columns)[0]
        found = nodes_on(log_density, allowed, count)
        if count == 1 or allowed.step is not None or found.points.shape[1] < _CROWDED * len(_AVERAGING_NODES):
            mean = found.mean(found.points)
            variance = np.where(np.isinf(mean), np.inf, found.mean((found.points - mean[:, None]) ** 2))
            return np.array([found.log_total, mean, variance])
    step = _ROWS_AT_ONCE if count > _ROWS_AT_ONCE else max(count // 16, 1)
    stretches = ([column[start : start + step] for column in columns] for start in range(0, count, step))
    return np.hstack([averaged_moments(log_joint, support, stretch) for stretch in stretches])
