"""Conditional moments by quadrature, for many rows at once."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from symgen.runtime.distributions.lattice import DiscreteDistribution
from symgen.runtime.distributions.scalar import ContinuousDistribution, LogDensities
from symgen.runtime.numerics.rounding import EPSILON
from symgen.runtime.numerics.tolerances import INTEGRAL_CONVERGED, MASS_ERROR
from symgen.runtime.numerics.transform import GAUSS_NODES, GAUSS_WEIGHTS
from symgen.runtime.ranges import Range

_PANEL = np.concatenate([[0], (GAUSS_NODES + 1) / 4, (GAUSS_NODES + 3) / 4, [1]])
"""A panel's ends, and between them the Gauss nodes of its two halves."""
_ROWS_AT_ONCE = 256
_MOST_OPEN_PANELS = 128
_FAR = 1e-120
"""A mean that draws on points with less mass than this does not converge."""
_DIGITLESS = 1e12
"""Logarithms this large have too few digits left to tell one point's mass from another's."""


class QuadratureNodes(NamedTuple):
    """A distribution for each row, as points with masses that add up to one. `which` says whose each point is."""

    which: np.ndarray
    points: np.ndarray
    masses: np.ndarray
    log_total: np.ndarray

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Infinite where it diverges, and NaN where that is in doubt or there is no mass."""
        terms = np.where((self.masses > 1e-14) | np.isfinite(values), self.masses * values, 0)
        total, bulk, tail = (
            np.bincount(self.which, part, len(self.log_total))
            for part in (terms, abs(terms), abs(terms) * (self.masses < _FAR))
        )
        doubted = (tail > MASS_ERROR * bulk) | ~(abs(self.log_total) < _DIGITLESS)
        return np.where(tail > 1e-2 * bulk, np.inf, np.where(doubted, np.nan, total))


def _as_nodes(parts: Sequence[tuple[np.ndarray, ...]], count: int) -> QuadratureNodes:
    which, points, log_masses = map(np.concatenate, zip(*parts, strict=True))
    top = np.full(count, -np.inf)
    np.fmax.at(top, which, log_masses)
    masses = np.exp(log_masses - top[which])
    which, points, masses = (part[masses > 0] for part in (which, points, masses))
    total = np.bincount(which, masses, count)
    return QuadratureNodes(which, points, masses / total[which], top + np.log(total))


class _Panels(ContinuousDistribution):
    """In that distribution's transformed coordinate.

    Each row has its own panels, as a conditional density may have several peaks and kinks.
    """

    def __init__(self, log_density: LogDensities, low: np.ndarray, high: np.ndarray) -> None:
        self.log_density, self.low, self.high, self._top = log_density, low, high, np.zeros(len(low))
        self._has_low, self._has_high = np.isfinite(low).all(), np.isfinite(high).all()

    def weighed(self) -> QuadratureNodes:
        count, edges = len(self.low), np.linspace(-6.5, 6.5, 27)
        which, start, width = np.repeat(np.arange(count), 26), np.tile(edges[:-1], count), 0.5
        whole = self._at(which, start[:, None] + width * (GAUSS_NODES + 1) / 2)[1] + np.log(GAUSS_WEIGHTS * width / 2)
        top, done = np.full(count, -np.inf), []
        while len(which):
            points, log_pdfs = self._at(which, start[:, None] + width * _PANEL)
            log_masses = log_pdfs[:, 1:-1] + np.log(np.tile(GAUSS_WEIGHTS, 2) * width / 4)
            np.fmax.at(top, which, log_masses.max(axis=1))
            rounding = 64 * EPSILON * abs(points).max(axis=1) / np.ptp(points, axis=1)
            noise = rounding + 64 * EPSILON * abs(top[which])
            mass, coarse = (np.exp(part - top[which, None]).sum(axis=1) for part in (log_masses, whole))
            split = (abs(mass - coarse) > INTEGRAL_CONVERGED + 8 * noise * mass) | _may_hide_mode(log_pdfs, top[which])
            split &= (rounding < 1) & (width > 1e-15)
            split &= np.bincount(which, split, count)[which] <= _MOST_OPEN_PANELS
            done.append((np.repeat(which[~split], 16), points[~split, 1:-1].ravel(), log_masses[~split].ravel()))
            which, width, whole = np.repeat(which[split], 2), width / 2, log_masses[split].reshape(-1, 8)
            start = (start[split, None] + [0, width]).ravel()
        return _as_nodes(done, count)

    def _at(self, which: np.ndarray, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points, and the log-density of t, after a double-exponential transform."""
        u, log_jacobian = np.sinh(t), np.log(np.cosh(t))
        if not (self._has_low or self._has_high):
            u, log_jacobian = np.sinh(u), log_jacobian + np.log(np.cosh(u))
        return self._transform(which[:, None]).value(u), self._log_pdf(which[:, None], u) + log_jacobian


def _may_hide_mode(log_pdfs: np.ndarray, top: np.ndarray) -> np.ndarray:
    """Whether a node stands so far above its neighbours that, between them, the density could rise to matter."""
    steps = np.nan_to_num(np.diff(log_pdfs, axis=1), posinf=0, neginf=0)
    left, right = np.pad(steps, ((0, 0), (1, 0))), np.pad(-steps, ((0, 0), (0, 1)))
    drop = np.where((left >= 0) & (right >= 0), np.maximum(left, right), 0)
    # Absurdly far below the top, what looks like a peak is rounding.
    is_real = (drop > 3 + 1e3 * EPSILON * abs(log_pdfs)) & (log_pdfs > -1e6 * abs(top[:, None]) - 1e18)
    return (is_real & (log_pdfs + 4 * drop > top[:, None] - 45)).any(axis=1)


class _Table(DiscreteDistribution):
    def weighed(self) -> QuadratureNodes:
        which, column = np.nonzero((self._points >= self.low[:, None]) & (self._points <= self.high[:, None]))
        points = self._points[which, column]
        parts = [(which, points, self.log_density(which, points))]
        for (row, _), tail in self._tails.items():
            found = _Panels(tail.log_density, tail.low, tail.high).weighed()
            parts.append((found.which + row, found.points, np.log(found.masses / self._step) + found.log_total))
        return _as_nodes(parts, len(self.low))


def nodes_on(log_density: LogDensities, allowed: Range, count: int, centres: Sequence[Any] = ()) -> QuadratureNodes:
    """The range is cut at the `centres`, where a spike could lie between the nodes of a rule over the whole."""
    low, high = (np.zeros(count) + end for end in (allowed.low, allowed.high))
    if allowed.step is not None:
        return _Table(log_density, low, np.maximum(low, high), allowed.step).weighed()
    if not centres:
        return _Panels(log_density, low, high).weighed()
    cuts = np.sort([np.clip(np.nan_to_num(centre, posinf=0, neginf=0), low, high) for centre in centres], axis=0)
    pieces = [_Panels(log_density, a, b).weighed() for a, b in pairwise([low, *cuts, high]) if (a < b).any()]
    return _as_nodes([(p.which, p.points, np.log(p.masses) + p.log_total[p.which]) for p in pieces], count)


def averaged_moments(
    log_joint: Callable[..., Any],
    support: Callable[..., Sequence[Range]],
    centres: Callable[..., Sequence[Any]],
    columns: Sequence[np.ndarray],
) -> np.ndarray:
    """The log of the marginal, the mean and the variance, by row. The first two functions also take the target."""
    count = len(columns[0])
    if count > _ROWS_AT_ONCE:
        starts = range(0, count, _ROWS_AT_ONCE)
        stretches = ([column[start : start + _ROWS_AT_ONCE] for column in columns] for start in starts)
        return np.hstack([averaged_moments(log_joint, support, centres, stretch) for stretch in stretches])

    def log_density(which: np.ndarray, points: np.ndarray) -> np.ndarray:
        log_pdfs = log_joint(points.ravel(), *(column[which.ravel()] for column in columns))
        return np.reshape(log_pdfs + np.zeros(points.size), points.shape)

    found = nodes_on(log_density, support(np.zeros(count), *columns)[0], count, centres(*columns))
    mean = found.mean(found.points)
    variance = np.where(np.isinf(mean), np.inf, found.mean((found.points - mean[found.which]) ** 2))
    return np.array([found.log_total, mean, variance])
