"""Expectations as weighted sums: the outcomes of one observation, with the mass that each stands for."""

from collections.abc import Callable

import numpy as np
from scipy import special

from symgen.runtime.errors import require
from symgen.runtime.laws import law_on
from symgen.runtime.quadrature import interval_masses
from symgen.runtime.ranges import Range
from symgen.runtime.simulation import Member

Terms = Callable[..., np.ndarray]
"""From the columns to a row of numbers for each outcome."""

_MOST_OUTCOMES = 2**21
_MOST_COORDINATES = 3
_TOO_HARD = (
    "At these values the expectation is infinite, or too near to that for quadrature: the mass or the integrand does "
    "not die away inside the range of floating point. Try values further from the ends of the parameters' spaces."
)


class Outcomes(Member):
    @property
    def is_small(self) -> bool:
        """Whether an observation has few enough coordinates for a grid."""
        ranges = self._ranges(0)
        if any(allowed.definite for allowed in ranges):
            return False
        if all(allowed.step is not None for allowed in ranges):
            return len(ranges) <= 8
        return len(ranges) <= _MOST_COORDINATES and not self._kernels.data_constraints

    def weighted(self, row: int, terms: Terms) -> tuple[np.ndarray, np.ndarray]:
        """The terms at each outcome, and the masses, placed so that the terms' squares are resolved too."""

        def at(flat: np.ndarray) -> np.ndarray:
            given = (np.broadcast_to(column[row], (len(flat), *column.shape[1:])) for column in self._given)
            return terms(*self._columns(flat), *given)

        def log_density(flat: np.ndarray) -> np.ndarray:
            return self._log_density(np.full(len(flat), row), flat)

        first, *others = ranges = self._ranges(row)
        if others:
            points, masses = self._on_grid(ranges, log_density, row)
        elif first.step is not None:
            points, masses = _on_lattice(first, log_density)
        else:
            points, masses = _on_interval(first, log_density, at)
        require(abs(masses.sum() - 1) < 2e-4, _TOO_HARD)
        values = at(points[masses > 0])
        # Far in a tail a formula may overflow, where the mass is too small to matter.
        kept = np.isfinite(values).all(axis=1) | (masses[masses > 0] > 1e-14)
        return values[kept], masses[masses > 0][kept] / masses.sum()

    def _ranges(self, row: int) -> list[Range]:
        """Of each coordinate."""
        return [
            allowed.at((row, *place), (self.rows, *shape))
            for allowed, shape in zip(self._supports(), self._shapes, strict=True)
            for place in np.ndindex(shape)
        ]

    def _on_grid(self, ranges: list[Range], log_density: Terms, row: int) -> tuple[np.ndarray, np.ndarray]:
        """A product rule: wider until it holds all the mass, and moved and turned to where that mass lies."""
        smooth = [k for k, allowed in enumerate(ranges) if allowed.step is None]
        centre, root, reach = np.zeros(len(smooth)), np.eye(len(smooth)), 8
        steps = np.linspace(-2.6, 2.6, {0: 1, 1: 801, 2: 201, 3: 65}[len(smooth)])
        nodes, stretch = np.sinh(2 * np.sinh(steps)), 2 * np.cosh(2 * np.sinh(steps)) * np.cosh(steps)
        for attempt in range(40):
            axes = [nodes if allowed.step is None else _stretch_of(allowed, reach) for allowed in ranges]
            require(np.prod([float(len(axis)) for axis in axes]) <= _MOST_OUTCOMES, _TOO_MANY)
            points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(ranges))
            logs = np.log(stretch * 5.2 / max(len(steps) - 1, 1))[np.searchsorted(nodes, points[:, smooth])].sum(axis=1)
            charted = centre + points[:, smooth] @ root.T
            for k, u in zip(smooth, charted.T, strict=True):
                points[:, k], log_slope = _from_chart(ranges[k], u)
                logs = logs + log_slope
            logs = np.nan_to_num(logs + log_density(points) + np.log(np.diag(root)).sum(), nan=-np.inf, posinf=-np.inf)
            logs[~self._is_allowed(points, row)] = -np.inf
            if abs(np.exp(logs).sum() - 1) < (1e-9 if len(smooth) < 3 else 1e-6):
                return points, np.exp(logs)
            reach = 2 * reach if len(smooth) < len(ranges) and (not smooth or attempt % 4 == 3) else reach
            if smooth:
                centre, root = _recentred(charted, logs, root)
        require(abs(np.exp(logs).sum() - 1) < 1e-5, _TOO_HARD)
        return points, np.exp(logs)

    def _is_allowed(self, points: np.ndarray, row: int) -> np.ndarray:
        kernels = self._kernels
        given = [np.broadcast_to(column[row], (len(points), *column.shape[1:])) for column in self._given]
        columns = [*self._columns(points), *given]
        ranges = kernels.support(*columns, *self._constants)
        tests = [allowed.contains(column) for allowed, column in zip(ranges, columns, strict=True)]
        tests += kernels.data_constraints(*columns, *self._sample.constants).values() if kernels.data_constraints else []
        return np.all([test.reshape(len(points), -1).all(axis=1) for test in tests], axis=0)


_TOO_MANY = (
    "The expectation has no closed form, and an observation has too many likely values to add them all up. Use a "
    "family with fewer coordinates, or average over estimator.sample(...)."
)


def _stretch_of(allowed: Range, reach: int) -> np.ndarray:
    origin = allowed.low if np.isfinite(allowed.low) else allowed.high if np.isfinite(allowed.high) else 0
    points = origin + (allowed.step or 1) * np.arange(-reach, reach + 1.0)
    return points[(points >= allowed.low) & (points <= allowed.high)]


def _from_chart(allowed: Range, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points of the range, and the logarithm of their slope in u."""
    low, high = allowed.low, allowed.high
    if np.isfinite(low) and np.isfinite(high):
        return low + (high - low) * special.expit(u), np.log(high - low) + special.log_expit(u) + special.log_expit(-u)
    if np.isfinite(low) or np.isfinite(high):
        return (low + np.exp(u) if np.isfinite(low) else high - np.exp(u)), u
    return u, 0 * u


def _recentred(charted: np.ndarray, logs: np.ndarray, root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """On the heavier half of the mass, which has a spread even where the whole has none."""
    masses = np.exp(logs - logs.max())
    centre = charted[np.argmax(logs)]
    distances = np.linalg.norm(np.linalg.solve(root, (charted - centre).T), axis=0)
    order = np.argsort(distances)
    near = order[: np.searchsorted(np.cumsum(masses[order]), 0.7 * masses.sum()) + 1]
    weights = masses[near] / masses[near].sum()
    centre = weights @ charted[near]
    spread = (charted[near] - centre).T * weights @ (charted[near] - centre)
    return centre, np.linalg.cholesky(2 * spread + 1e-2 * root @ root.T)


def _on_lattice(allowed: Range, log_density: Terms) -> tuple[np.ndarray, np.ndarray]:
    low, high, step = allowed.low, allowed.high, allowed.step or 1
    if high - low > 256 * step:
        ends = allowed._replace(low=np.array([low]), high=np.array([high]))
        law = law_on(lambda _, x: log_density(x.reshape(-1, 1)).reshape(x.shape), ends)
        first, last = law.quantile(np.zeros(2, int), np.array([1e-13, 1 - 1e-13]))
        require(last - first < _MOST_OUTCOMES * step, _TOO_MANY)
        margin = step * (4 + (last - first) // (2 * step))
        low, high = max(low, first - margin), min(high, last + margin)
    points = np.arange(low, high + step / 2, step)[:, None]
    return points, np.nan_to_num(np.exp(log_density(points)))


def _on_interval(allowed: Range, log_density: Terms, terms: Terms) -> tuple[np.ndarray, np.ndarray]:
    """First for the density, to learn the size of the terms; then for the density times their squares."""
    plain = interval_masses(lambda x: log_density(x.reshape(-1, 1)).reshape(x.shape), allowed.low, allowed.high, 1e-6)
    likely = plain.masses > 1e-9
    scales = np.nan_to_num(plain.masses[likely] @ abs(terms(plain.points[likely, None])), nan=1, posinf=1) + 1e-300

    def tilt(flat: np.ndarray) -> np.ndarray:
        return np.log1p(np.sum((terms(flat) / scales) ** 2, axis=1))

    def tilted(points: np.ndarray) -> np.ndarray:
        flat = points.reshape(-1, 1)
        return np.reshape(log_density(flat) + np.nan_to_num(tilt(flat), nan=0, posinf=0), points.shape)

    found = interval_masses(tilted, allowed.low, allowed.high)
    require(found.doubt < 1e-2 * found.masses.sum(), _TOO_HARD)
    points = found.points[:, None]
    return points, found.masses * np.exp(-np.nan_to_num(tilt(points), nan=0, posinf=0))
