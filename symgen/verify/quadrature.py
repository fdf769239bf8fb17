"""The checker's own quadrature, apart from the runtime's: double-exponential rules between a density's break points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special

from symgen.verify.tolerances import FLOAT_ROUNDING

LogDensity = Callable[[np.ndarray], np.ndarray]

_STEPS = (1 / 32, 1 / 128, 1 / 512)
_CONVERGED = 1e-9
_SUMMED = 2**12
"""Terms of a series are added one by one this far from a break point, and integrated beyond."""
_MOST_BREAKS = 12


@dataclass(frozen=True)
class Masses:
    """A distribution as points in rising order, with their probabilities."""

    points: np.ndarray
    masses: np.ndarray
    error: float
    """A bound on that of the total, from the tails and from what the rule could not resolve."""

    @property
    def total(self) -> float:
        return float(self.masses.sum())


@dataclass(frozen=True)
class Quadrature:
    log_density: LogDensity
    low: float
    high: float
    step: float
    """Between the points of a lattice. Zero for a continuum."""
    nearest: float
    furthest: float
    """The least and greatest distances of a node from a break point."""

    @np.errstate(all="ignore")
    def masses(self, breaks: Sequence[float] = ()) -> Masses:
        inner = np.unique(breaks if breaks or np.isfinite([self.low, self.high]).any() else 0.0)
        if not self.step:
            return _joined([self._integral(a, b) for a, b in pairwise([self.low, *inner, self.high])])
        return _joined([self._series(a, b - self.step) for a, b in pairwise([self.low, *inner, self.high + self.step])])

    @np.errstate(all="ignore")
    def grid(self, step: float = _STEPS[0]) -> np.ndarray:
        """Points at every scale from each end, and from zero."""
        edges = np.unique([self.low, np.clip(0, self.low, self.high), self.high])
        points = np.concatenate([edges, *(self._nodes(a, b, step)[0] for a, b in pairwise(edges))])
        points = np.unique(self._rounded(points[abs(points) < self.furthest]))
        return points[(points >= self.low) & (points <= self.high)] if self.step else points[self._is_inner(points)]

    @np.errstate(all="ignore")
    def breaks(self, margins: Callable[[np.ndarray], Sequence[Any]]) -> list[float]:
        """The modes, and the zeros of the `margins`: the centre of a narrow hump is one, and so is a kink."""
        grid = self.grid()
        found = []
        for k, values in enumerate(margins(grid)):
            signs = np.sign(values + np.zeros(grid.shape))
            for j in np.flatnonzero((signs[:-1] * signs[1:] <= 0) & (signs[:-1] != signs[1:]))[:2]:
                found.append(self._highest(lambda x, k=k: -abs(margins(x)[k]), grid[j], grid[j + 1]))  # type: ignore[misc]
        values = _or_lowest(self.log_density(grid))
        changes = np.flatnonzero(abs(np.diff(values)) > 1e-9)
        is_rising = np.diff(values)[changes] > 0
        turns = np.flatnonzero(is_rising[:-1] & ~is_rising[1:])
        turns = turns[np.argsort(-values[changes[turns] + 1])[:4]]
        found = [self._highest(self.log_density, grid[changes[j]], grid[changes[j + 1] + 1]) for j in turns] + found
        # A mode that stands on a zero is known to fewer digits than the zero.
        found = [a for k, a in enumerate(found) if not np.isclose(a, found[k + 1 :], rtol=1e-13, atol=0).any()]
        return [point for point in found if self._is_inner(point)][:_MOST_BREAKS]

    def _is_inner(self, points: Any) -> Any:
        return (points > self.low) & (points < self.high)

    def _rounded(self, points: np.ndarray) -> np.ndarray:
        origin = next((end for end in (self.low, self.high) if np.isfinite(end)), 0.0)
        return origin + self.step * np.round((points - origin) / self.step) if self.step else points

    def _highest(self, function: LogDensity, left: float, right: float) -> float:
        for _ in range(10):
            points = self._rounded(np.linspace(left, right, 129))
            top = int(np.argmax(_or_lowest(function(points))))
            left, right = np.clip(points[top] + np.array([-1, 1]) * (right - left) / 128, left, right)
        return float(points[top])

    def _nodes(self, low: float, high: float, step: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The points, their weights, and their distances from the nearer finite end."""
        t = step * np.arange(-round(5 / step), round(5 / step) + 1)
        u, weights = np.pi / 2 * np.sinh(t), step * np.pi / 2 * np.cosh(t)
        if np.isfinite(high - low):
            distances = (high - low) * special.expit(-abs(u))
            points, weights = np.where(u < 0, low + distances, high - distances), weights * special.expit(abs(u))
        else:
            distances = np.exp(u if np.isfinite(low) else -u)
            points = low + distances if np.isfinite(low) else high - distances
        return points, weights * distances, distances

    def _integral(self, low: float, high: float) -> Masses:
        for step in _STEPS:
            points, weights, distances = self._nodes(low, high, step)
            densities = np.exp(logs := self.log_density(points))
            nearest = np.maximum(self.nearest * min(1, high - low), np.spacing(abs(points)))
            near, distances = (
                (distances > nearest) & (distances < self.furthest),
                np.minimum(points - low, high - points),
            )
            usable = near & (points > low) & (points < high) & np.isfinite(densities * weights)
            masses = np.where(usable, densities * weights, 0)
            error = abs(masses.sum() - 2 * masses[::2].sum())
            if usable.sum() < 4:
                return Masses(points[:0], masses[:0], 0.0 if high - low < FLOAT_ROUNDING * abs(low) else 1.0)
            outermost = np.flatnonzero(usable)[[[0, -1], [1, -2]]]
            last, before = (logs + np.log(distances))[outermost]
            if error < _CONVERGED * masses.sum() + np.exp(last).sum():
                break
        # Were the density to go on as a power, this would be the mass beyond the last node, ten times over.
        decay = (before - last) / abs(np.log(distances[outermost[0]] / distances[outermost[1]]))
        tails = np.where(last > before, 1.0, np.nan_to_num(10 * np.exp(last) / np.minimum(decay, 0.1), posinf=1)).sum()
        top = np.argmax(np.where(usable, logs + np.log(distances), -np.inf))
        # The peak lies between two floats.
        error += distances[top] < FLOAT_ROUNDING * abs(points[top]) < 1e-3 * (high - low)
        return Masses(self._rounded(points[usable]), masses[usable], float(error + tails))

    def _series(self, first: float, last: float) -> Masses:
        reach = self.step * _SUMMED
        if last - first <= 2 * reach:
            return self._terms(np.arange(first, last + self.step / 2, self.step))
        offsets = np.arange(0, reach, self.step)
        parts = [self._terms(first + offsets)] if np.isfinite(first) else []
        # By Euler and Maclaurin, a sum of slowly changing terms is the integral between midpoints.
        middle = self._integral(first + reach - self.step / 2, last - reach + self.step / 2)
        parts.append(Masses(middle.points, middle.masses / self.step, middle.error / self.step))
        return _joined(parts + ([self._terms(last - offsets[::-1])] if np.isfinite(last) else []))

    def _terms(self, points: np.ndarray) -> Masses:
        return Masses(points, np.nan_to_num(np.exp(self.log_density(points)), posinf=0), 0.0)


def _or_lowest(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, -np.inf)


def _joined(parts: Sequence[Masses]) -> Masses:
    points, masses = (np.concatenate(arrays) for arrays in zip(*((p.points, p.masses) for p in parts), strict=True))
    return Masses(points, masses, sum(part.error for part in parts))
