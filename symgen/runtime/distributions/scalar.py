"""The distribution function of a density of one number, and its inverse, at any location and scale.

A distribution holds several densities at once, one for each row of covariates: `which` says whose each point is.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from symgen.runtime.numerics.interpolation import Interpolant
from symgen.runtime.numerics.quick import all_hold, lies_between
from symgen.runtime.numerics.rounding import EPSILON
from symgen.runtime.numerics.tolerances import NO_MASS, TINY, UNDERFLOW
from symgen.runtime.numerics.transform import GAUSS_NODES, GAUSS_WEIGHTS, Transform

LogDensities = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From `which` and the points, of one shape. Broadcast views let it share the work along each axis."""

_HALF_EDGES = np.array([0.5, 1, 1.5, 2, 3, 4, 6, 9, 14, 22, 40, 80, 160, 320, 640])
_CLOSE_HALF_EDGES = np.union1d(_HALF_EDGES, np.arange(1, 14 * 64) / 64)
_EIGHTHS = np.arange(9) / 8
_MOST_CUTS, _GUIDE_CELLS = 440, 1024
LOGIT_REACH = 37.0
"""Of the levels that a table covers."""


def logit_of(levels: np.ndarray) -> np.ndarray:
    """SciPy's is several times slower."""
    return np.log(levels / (1 - levels))


def clipped_inside(points: np.ndarray, low: Any, high: Any) -> np.ndarray:
    """Never an end of the support, which may be open."""
    return (
        points if lies_between(points, low, high) else np.clip(points, np.nextafter(low, high), np.nextafter(high, low))
    )


def with_ends(quantiles: np.ndarray, levels: np.ndarray, low: Any, high: Any) -> np.ndarray:
    return (
        quantiles if lies_between(levels, 0, 1) else np.where(levels == 0, low, np.where(levels == 1, high, quantiles))
    )


def _arcsinh(z: np.ndarray) -> np.ndarray:
    """To an absolute rounding. NumPy's is three times as slow."""
    if z.size < 1000 or not lies_between(z, -1e150, 1e150):
        return np.arcsinh(z)
    return np.copysign(np.log(abs(z) + np.sqrt(z * z + 1)), z)


def highest_point(log_pdf: Callable[[np.ndarray], np.ndarray], grid: np.ndarray) -> np.ndarray:
    """Of each row of a grid, by closing in on the best point."""
    before: Any = 0.0
    for _ in range(40):
        log_pdfs = log_pdf(grid)
        beside = np.clip(log_pdfs.argmax(axis=1)[:, None] + [-1, 0, 1], 0, grid.shape[1] - 1)
        (left, best, right), tops = (np.take_along_axis(part, beside, 1).T for part in (grid, log_pdfs))
        # Beside a smooth peak the fall shrinks as the square of the spacing. Only a kink must be found exactly.
        fall = np.ptp(tops, axis=0)
        if ((fall < 1e-12) | (fall < 1e-3) & (40 * fall < before) & (before < 1)).all():
            break
        before, centre = fall, best[:, None]
        grid = np.hstack(
            [left[:, None] + (best - left)[:, None] * _EIGHTHS[:-1], centre + (right - best)[:, None] * _EIGHTHS]
        )
    return best


class ContinuousDistribution:
    """Gauss panels in t, where u = peak + width * sinh(t), and u is the point, its logarithm or its logit."""

    _shared: Transform | None = None
    """Where every density has the same ends."""

    def __init__(self, log_density: LogDensities, low: np.ndarray, high: np.ndarray, widely: bool = False) -> None:
        self.log_density, self.low, self.high = log_density, low, high
        self._has_low, self._has_high = np.isfinite(low).all(), np.isfinite(high).all()
        if all_hold((low == low[0]) & (high == high[0])):
            self._shared = self._transform(0)
        which, self._top = np.arange(len(low))[:, None], np.zeros(len(low))
        grid = np.sinh(np.linspace(-1, 1, 141) * (7.2 if self._has_low or self._has_high else 350))
        self._mode = highest_point(lambda u: self._log_pdf(which, u), grid + 0 * which)
        mode, ladder = self._mode[:, None], 8.0 ** np.arange(-170, 171)
        self._top = self._log_pdf(which, mode)[:, 0]
        if self._has_low or self._has_high:
            ladder = ladder[152:175]
        sides = np.maximum(self._log_pdf(which, mode - ladder), self._log_pdf(which, mode + ladder))
        self._width = ladder[np.argmax(sides < -0.5, axis=1)] / 2
        self._edges, masses = self._panels(which, _CLOSE_HALF_EDGES if widely else _HALF_EDGES)
        self.log_total = self._top + np.log(masses.sum(axis=1))
        self._below = np.pad(np.cumsum(masses, axis=1), ((0, 0), (1, 0)))
        self._above = np.pad(np.cumsum(masses[:, ::-1], axis=1), ((0, 0), (1, 0)))[:, ::-1]

    def cdf(self, which: Any, points: np.ndarray) -> np.ndarray:
        """`which` may be the number 0, for the one density that there is. That is read from a table."""
        u = self._transform(which).coordinate(np.minimum(np.maximum(points, self.low[which]), self.high[which]))
        t = np.minimum(
            np.maximum(_arcsinh((u - self._mode[which]) / self._width[which]), self._edges[0]), self._edges[-1]
        )
        return np.exp(np.minimum(self._log_levels(t), 0.0)) if type(which) is int else self._cdf_on_transform(which, t)

    def _cdf_on_transform(self, which: np.ndarray, t: np.ndarray) -> np.ndarray:
        panel = np.searchsorted(self._edges, t, "right") - 1
        mass = self._below[which, panel] + self._mass(which, self._edges[panel], t)
        return np.minimum(mass / self._below[which, -1], 1)

    @cached_property
    def _log_levels(self) -> Interpolant:
        least = special.expit(-LOGIT_REACH) * self._below[0, -1]
        ends = self._edges[self._below[0] <= least][-1], self._edges[self._above[0] <= least][0]
        return Interpolant(lambda t: np.log(self._cdf_on_transform(np.zeros(len(t), int), t)), *ends)

    def quantile(self, which: Any, levels: np.ndarray) -> np.ndarray:
        if np.ndim(which):
            offsets = np.sinh(self._quantile_on_transform(which, levels, 1 - levels))
        else:
            offsets = self._offsets(logit_of(levels))
        return with_ends(self._point_beside_mode(which, offsets), levels, self.low[which], self.high[which])

    @cached_property
    def _offsets(self) -> Interpolant:
        def exactly(logits: np.ndarray) -> np.ndarray:
            tails = special.expit(logits), special.expit(-logits)
            return np.sinh(self._quantile_on_transform(np.zeros(len(logits), int), *tails))

        return Interpolant(exactly, -LOGIT_REACH, LOGIT_REACH)

    def _quantile_on_transform(self, which: np.ndarray, levels: np.ndarray, rests: np.ndarray) -> np.ndarray:
        """Newton's method inside one panel. Mass is counted from the nearer tail, which keeps its digits."""
        upper, total = levels > 0.5, self._below[which, -1]
        below, above = levels * total, rests * total
        passed = np.where(upper, count_below(-self._above, which, -above), count_below(self._below, which, below))
        panel = np.clip(passed - 1, 0, len(self._edges) - 2)
        start, end = self._edges[panel], self._edges[panel + 1]
        wanted = np.where(upper, self._above[which, panel] - above, below - self._below[which, panel])
        left, right, t, live = start.copy(), end.copy(), (start + end) / 2, np.arange(len(levels))
        for _ in range(60):
            here = t[live]
            excess = self._mass(which[live], start[live], here) - wanted[live]
            left[live], right[live] = np.where(excess < 0, here, left[live]), np.where(excess < 0, right[live], here)
            newton = here - excess / self.density_on_transform(which[live], here)
            usable = (newton >= left[live]) & (newton <= right[live])
            t[live] = np.where(usable, newton, (left[live] + right[live]) / 2)
            live = live[abs(t[live] - here) > np.where(usable, 1e-7, 1e-14) * (end - start)[live]]
            if not len(live):
                break
        return t

    def nodes(self, fineness: int) -> tuple[np.ndarray, np.ndarray]:
        """Points and their masses, a row for each density, with each panel cut in so many."""
        count = len(self._edges) - 1
        edges = np.interp(np.arange(count * fineness + 1) / fineness, np.arange(count + 1), self._edges)
        which, half = np.arange(len(self.low))[:, None], np.diff(edges)[:, None] / 2
        t = (edges[:-1, None] + half * (1 + GAUSS_NODES)).ravel()
        masses = self.density_on_transform(which, t) * (half * GAUSS_WEIGHTS).ravel()
        return self.point_at(which, t), masses / self._below[:, -1:]

    def point_at(self, which: Any, t: Any) -> np.ndarray:
        return self._point_beside_mode(which, np.sinh(t))

    def _point_beside_mode(self, which: Any, offsets: Any) -> np.ndarray:
        points = self._transform(which).value(self._mode[which] + self._width[which] * offsets)
        return clipped_inside(points, self.low[which], self.high[which])

    def density_on_transform(self, which: Any, t: Any) -> np.ndarray:
        width = self._width[which]
        return np.exp(self._log_pdf(which, self._mode[which] + width * np.sinh(t))) * width * np.cosh(t)

    def _transform(self, which: Any) -> Transform:
        if self._shared is not None:
            return self._shared
        return Transform(self.low[which] if self._has_low else -np.inf, self.high[which] if self._has_high else np.inf)

    def _log_pdf(self, which: np.ndarray, u: np.ndarray) -> np.ndarray:
        """The log-density of u. Nearer to an end than floats can tell, the density goes on as a power."""
        which, u = np.broadcast_arrays(which, u)
        first, last = (end[which] if type(end) is np.ndarray else end for end in self._told_ends)
        if lies_between(u, first, last):
            return self._log_pdf_as_told(which, u)
        told = np.clip(u, first, last)
        log_pdfs = self._log_pdf_as_told(which, told)
        if (out := (told != u) & (log_pdfs > -np.inf)).any():
            grad = (self._log_pdf_as_told(which[out], told[out] + np.sign(told - u)[out] * 2) - log_pdfs[out]) / 2
            log_pdfs[out] -= np.where(grad > 0, grad, np.inf) * abs(told - u)[out]
        return np.where((told != u) & ~out, -np.inf, log_pdfs)

    @cached_property
    def _has_coarse_end(self) -> bool:
        return bool(self._has_low and self.low.any() or self._has_high and self.high.any())

    @cached_property
    def _told_ends(self) -> list[Any]:
        low, high, coordinate = self.low, self.high, self._transform(...).coordinate
        first = coordinate(low + 2**-42 * abs(low) + TINY) if self._has_low else np.full(len(low), -np.inf)
        last = coordinate(high - 2**-42 * abs(high) - TINY) if self._has_high else np.full(len(low), np.inf)
        return [first[0], last[0]] if self._shared else [first, last]

    def _log_pdf_as_told(self, which: np.ndarray, u: np.ndarray) -> np.ndarray:
        """Beside an end that is not zero, floats are far apart in u. It is interpolated between the nearest two."""
        transform = self._transform(which)
        log_pdfs = self._log_pdf_at(which, points := transform.value(u))
        if self._has_coarse_end and (off := abs(gaps := u - transform.coordinate(points)) > 1e-12).any():
            which, gaps = which[off], gaps[off]
            others = np.nextafter(points[off], gaps * np.inf)
            shares = gaps / (self._transform(which).coordinate(others) - u[off] + gaps)
            changes = shares * (self._log_pdf_at(which, others) - log_pdfs[off])
            log_pdfs[off] += np.where(np.isfinite(changes), changes, 0)
        return log_pdfs

    def _log_pdf_at(self, which: np.ndarray, points: np.ndarray) -> np.ndarray:
        low, high = self.low[which], self.high[which]
        log_pdfs = self.log_density(which, points) - self._top[which]
        if self._has_low:
            log_pdfs = log_pdfs + np.log(points - low)
        if self._has_high:
            log_pdfs = log_pdfs + np.log((high - points) / (high - low) if self._has_low else high - points)
        return np.where(log_pdfs < np.inf, log_pdfs, -np.inf)

    def _mass(self, which: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        half = (end - start) / 2
        nodes = start[..., None] + half[..., None] * (1 + GAUSS_NODES)
        return self.density_on_transform(which[..., None], nodes) @ GAUSS_WEIGHTS * half

    def _panels(self, which: np.ndarray, half: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Halve each panel that disagrees with its halves, by more than a tiny share of the tail that it lies in."""
        edges = np.concatenate([-half[::-1], [0], half])
        masses, doubted = self._mass(which, edges[:-1], edges[1:]), np.arange(len(edges) - 1)
        for _ in range(45):
            start, end = edges[doubted], edges[doubted + 1]
            left, right = self._mass(which, start, (start + end) / 2), self._mass(which, (start + end) / 2, end)
            tail = np.minimum(np.cumsum(masses, axis=1), np.cumsum(masses[:, ::-1], axis=1)[:, ::-1])[:, doubted]
            a, b = self.point_at(which, start), self.point_at(which, end)
            rounding = np.minimum(16 * EPSILON * (abs(a) + UNDERFLOW) / (b - a), 1e-3) * (left + right)
            allowed = 1e-11 * tail + rounding + NO_MASS * masses.sum(axis=1, keepdims=True)
            wrong = (abs(left + right - masses[:, doubted]) > allowed).any(axis=0)
            masses[:, doubted] = left
            masses, edges = np.insert(masses, doubted + 1, right, 1), np.insert(edges, doubted + 1, (start + end) / 2)
            doubted = ((doubted + np.arange(len(doubted)))[wrong, None] + [0, 1]).ravel()
            if not len(doubted) or len(edges) > _MOST_CUTS + 4 * len(half):
                break
        return edges, masses


def count_below(table: np.ndarray, which: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How many entries of each value's own sorted row are less than it."""
    if len(table) == 1:
        if len(values) < 4 * _GUIDE_CELLS or not lies_between(values, 0, 1):
            return table[0].searchsorted(values)
        # Most cells of the unit interval hold no entry, and so settle the count of all their values.
        at_edges = table[0].searchsorted(np.arange(_GUIDE_CELLS + 1) / _GUIDE_CELLS)
        guide = np.where(at_edges[:-1] == at_edges[1:], at_edges[1:], -1)
        unsettled = ((counts := guide.take((values * _GUIDE_CELLS).astype(np.intp))) < 0).nonzero()[0]
        counts[unsettled] = table[0].searchsorted(values[unsettled])
        return counts
    counts = np.zeros(len(values), np.intp)
    for step in 2 ** np.arange(table.shape[1].bit_length())[::-1]:
        further = np.minimum(counts + step, table.shape[1])
        counts = np.where(table[which, further - 1] < values, further, counts)
    return counts
