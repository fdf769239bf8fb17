"""The distribution function of masses on a lattice, and its inverse, for several rows of covariates at once."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from symgen.runtime.distributions.scalar import (
    ContinuousDistribution,
    LogDensities,
    count_below,
    highest_point,
    with_ends,
)
from symgen.runtime.numerics.quick import all_hold, extremes
from symgen.runtime.numerics.rounding import EPSILON
from symgen.runtime.numerics.tolerances import FAR_TAIL, ON_LATTICE
from symgen.runtime.ranges import Range

_FIRST_WINDOW, _LONGEST_FROM_LOW, _WIDEST_WINDOW = 48, 2**11, 2**15


class DiscreteDistribution:
    """A table round the likeliest point. Any mass beyond it varies so slowly that its sum is an integral."""

    def __init__(
        self,
        log_density: LogDensities,
        low: np.ndarray,
        high: np.ndarray,
        step: float,
        widely: bool = False,
        masses: np.ndarray | None = None,
    ) -> None:
        """`masses` are those of the first points, if they are known to be all."""
        self.log_density, self.low, self.high, self._step = log_density, low, high, step
        self._tails: dict[tuple[int, int], ContinuousDistribution] = {}
        if masses is None:
            self._tabulate_round_mode(widely)
            return
        self._points, self._below = (
            low[:, None] + step * np.arange(masses.shape[1]),
            np.zeros((len(low), masses.shape[1] + 1)),
        )
        total = np.add.accumulate(masses, 1, out=self._below[:, 1:])[:, -1:].copy()
        self._masses, self.log_total = masses / total, np.log(total[:, 0])
        self._below /= total

    def _tabulate_round_mode(self, widely: bool) -> None:
        log_density, step = self.log_density, self._step
        which, low, high = np.arange(len(self.low))[:, None], self.low[:, None], self.high[:, None]
        origin = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high, 0))

        def log_pdf(steps: np.ndarray) -> np.ndarray:
            points = origin + step * np.rint(steps)
            log_pdfs = log_density(np.broadcast_to(which, points.shape), np.minimum(np.maximum(points, low), high))
            return np.where((points >= low) & (points <= high) & (log_pdfs < np.inf), log_pdfs, -np.inf)

        if (high - low).max() <= max(_FIRST_WINDOW, _WIDEST_WINDOW // 2 // len(low)) * step:
            steps = np.arange((high - low).max() / step + 1) + 0 * which
            log_pdfs = log_pdf(steps)
        elif widely:
            log_pdfs = log_pdf(steps := np.arange(-_WIDEST_WINDOW, _WIDEST_WINDOW + 1) + 0 * which)
        else:
            mode = np.rint(highest_point(log_pdf, np.sinh(np.linspace(-30, 30, 121)) + 0 * which))[:, None]
            for reach in (2**6, 2**9, 2**12, _WIDEST_WINDOW):
                log_pdfs = log_pdf(steps := mode + np.arange(-reach, reach + 1))
                if (log_pdfs[:, [0, -1]].max(axis=1) < log_pdfs.max(axis=1) - 70).all():
                    break
        self._points, top = origin + step * steps, log_pdfs.max(axis=1)
        masses = np.exp(log_pdfs - top[:, None])
        beyond = np.zeros((len(low), 2))
        is_long = masses.shape[1] > _WIDEST_WINDOW
        long = is_long and widely | (masses[:, [0, -1]] > FAR_TAIL * masses.sum(axis=1, keepdims=True))
        for row, side in np.argwhere(long).tolist() if is_long else ():
            ends = (self._points[row, -1:], high[row]) if side else (low[row] - step, self._points[row, :1] - step)
            if ends[0] < ends[1]:
                self._tails[row, side] = ContinuousDistribution(
                    partial(_of_row, log_density, row), *(end + step / 2 for end in ends)
                )
                beyond[row, side] = np.exp(self._tails[row, side].log_total[0] - top[row]) / step
        self._below = np.concatenate([beyond[:, :1], masses], axis=1).cumsum(axis=1)
        total = self._below[:, -1] + beyond[:, 1]
        self._masses = masses / total[:, None]
        self._below, self.log_total = self._below / total[:, None], top + np.log(total)

    def cdf(self, which: Any, points: np.ndarray) -> np.ndarray:
        first, count = self._points[which, 0], self._points.shape[1]
        steps = np.floor((points - first) / self._step + 1e-9)
        levels = self._below[which, np.minimum(np.maximum(steps + 1, 0), count).astype(int)]
        for (row, side), tail in self._tails.items():
            out = (which == row) & (steps >= count if side else steps < 0)
            start, fraction = self._span(row, side)
            levels[out] = start + fraction * tail.cdf(0, (first + (steps + 0.5) * self._step)[out])
        return levels

    def quantile(self, which: Any, levels: np.ndarray) -> np.ndarray:
        """The least point whose `cdf` reaches the level, to within rounding."""
        passed = count_below(self._below, which, levels * (1 - 16 * EPSILON))
        if type(which) is int:
            points = self._points[which].take(passed - 1, mode="clip")
        else:
            points = self._points[which, np.clip(passed - 1, 0, self._points.shape[1] - 1)]
        for (row, side), tail in self._tails.items():
            out = (which == row) & (passed == (self._below.shape[1] if side else 0))
            (start, fraction), first = self._span(row, side), self._points[row, 0]
            found = tail.quantile(0, np.clip((levels[out] - start) / fraction, 0, 1))
            points[out] = first + self._step * np.ceil((found - first) / self._step - 0.5 - ON_LATTICE)
        return with_ends(points, levels, self.low[which], self.high[which])

    def nodes(self, fineness: int) -> tuple[np.ndarray, np.ndarray]:
        points, masses = [self._points], [self._masses]
        for (row, side), tail in self._tails.items():
            far, probabilities = tail.nodes(1)
            points.append(np.repeat(far, len(self.low), axis=0))
            masses.append(probabilities * self._span(row, side)[1] * (np.arange(len(self.low)) == row)[:, None])
        return np.hstack(points), np.hstack(masses)

    def _span(self, row: int, side: int) -> tuple[float, float]:
        """The level at which a tail starts, and its mass."""
        return (self._below[row, -1], 1 - self._below[row, -1]) if side else (0.0, self._below[row, 0])


def tables_from_low(log_density: LogDensities, allowed: Range) -> Iterator[tuple[np.ndarray, DiscreteDistribution]]:
    """Each with its rows: those whose first few points hold all their mass, as they do for most counts."""
    low, high, step = allowed.low, allowed.high, allowed.step or 1
    (least, most), (shortest, longest) = extremes(low), extremes((high - low) / step)
    rows, start, end = np.arange(len(low)), 0, round(min(longest + 1, _FIRST_WINDOW))
    masses = np.empty((len(low), 0))
    while least > -np.inf and start < end <= _LONGEST_FROM_LOW:
        points = (least if least == most else low[rows, None]) + step * np.arange(start, end)
        is_cut, shape = end - 1 > shortest - 0.5, (len(rows), end - start)
        inner = np.minimum(points, high[rows, None]) if is_cut else points
        if len(rows) == 1:
            further = np.exp(log_density(rows.repeat(shape[1]), inner.ravel()))[None]
        else:
            further = np.exp(log_density(np.broadcast_to(rows[:, None], shape), np.broadcast_to(inner, shape)))
        further = np.where(points < inner + step / 2, further, 0) if is_cut else further
        masses = np.concatenate([masses, further], axis=1) if start else further
        is_whole = masses[:, -1] < FAR_TAIL / 2
        is_whole = is_whole | (inner[..., -1] > high[rows] - step / 2) if is_cut else is_whole
        is_whole &= abs(np.add.reduce(masses, 1) - 1) < 1e-13
        if len(done := rows[is_whole]):
            table = masses if all_hold(is_whole) else masses[is_whole]
            yield done, DiscreteDistribution(log_density, low[done], high[done], step, masses=table)
        if len(done) == len(rows):
            return
        rows, masses = rows[~is_whole], masses[~is_whole]
        start, end = end, round(min(longest + 1, end * (2 if masses.size > 2**12 else 6), _LONGEST_FROM_LOW))


def distribution_on(
    log_density: LogDensities, allowed: Range, widely: bool = False
) -> ContinuousDistribution | DiscreteDistribution:
    """The ends of `allowed` are arrays, with an entry for each density. `widely` looks for further peaks."""
    low, high = np.asarray(allowed.low, float), np.asarray(allowed.high, float)
    if allowed.step and len(low) == 1 and not widely:
        for _, table in tables_from_low(log_density, Range(low, high, *allowed[2:])):
            return table
    return (
        ContinuousDistribution(log_density, low, high, widely)
        if allowed.step is None
        else DiscreteDistribution(log_density, low, high, allowed.step, widely)
    )


def _of_row(log_density: LogDensities, row: int, which: np.ndarray, points: np.ndarray) -> np.ndarray:
    return log_density(which + row, points)
