"""Starts for a frequency or a period, whose likelihood has about as many maxima as there are rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from symgen.runtime.data.rows import Rows
from symgen.runtime.data.streamed import first_of
from symgen.runtime.numerics.tolerances import ON_LATTICE
from symgen.runtime.solvers.multistart import Multistart
from symgen.runtime.solvers.newton import NewtonAscent
from symgen.runtime.solvers.surface import Surface

_MOST_FREQUENCIES = 400_000
_CELLS_IN_A_SCAN = 10**7
"""Rows times frequencies."""
_PHASES = 4


class FrequencyScan:
    """Coordinate k enters a sine as `coordinate**power * time(*columns)`."""

    def __init__(self, surface: Surface, k: int, rows: Rows, time: Callable[..., Any], power: float) -> None:
        self._surface, self._power, self._k = surface, power, k
        self._held = np.arange(len(surface.names)) == k
        ends = np.array([rows.extreme(pick, time) for pick in (np.minimum, np.maximum)])
        self._span, self._furthest = np.ptp(ends) or abs(ends[0]) or 1.0, abs(ends).max() or 1.0
        gaps = first_of(rows, lambda block: np.diff(np.unique(time(*block.columns))))
        gap = np.median(gaps) if len(gaps) else self._span
        # Even times repeat themselves after one such band. At uneven ones, some huge frequency fits anything.
        is_even = np.allclose(gaps / gap, np.round(gaps / gap), atol=ON_LATTICE)
        band = np.pi / gap * (2 if is_even else 3)
        space = np.array([surface.low[k], surface.high[k]])
        low, high = np.sort(np.array([max(space[0] * space[1], 0) and abs(space).min(), abs(space).max()]) ** power)
        step = np.pi / (2 * self._span)
        high = high if high < np.inf and (not is_even or high < low + band) else low + band
        count = int(np.clip((high - low) / step, 16, _MOST_FREQUENCIES))
        self._highest = high
        self._frequencies = low + (np.arange(count) + 0.5) * (high - low) / count

    def run(self, search: Multistart, origins: list[np.ndarray], stated: np.ndarray) -> None:
        """Fitted at a wrong frequency, the other coordinates get a small amplitude and an arbitrary phase. The scan
        of the likelihood from there is a periodogram at that phase."""
        surface, random = self._surface, np.random.default_rng(self._k)
        # A first value beyond the band shows that the caller expects a higher frequency.
        highest = np.fmax(self._highest, 2 * abs(stated[self._k]) ** self._power)
        search.restrict(lambda point: bool(abs(point[self._k]) ** self._power <= highest))
        search.has_scanned = True
        for turn, origin in enumerate(origins[: _PHASES if len(self._held) > 1 else 1]):
            start = random.choice(self._points(search.best.point if turn % 2 else origin, self._frequencies))
            start = NewtonAscent(surface.on(2000), start, self._held).run(10).point
            for point in self._modes(start, self._frequencies):
                search.add(search.ascended(NewtonAscent(surface, point, self._held).run(5).point))
        best = search.best.point
        # Where the phase is tied to an origin far from the times, each broad maximum has many narrow peaks.
        offsets = np.linspace(-1, 1, int(min(128 * self._furthest / self._span, 20_000))) * 2 * np.pi / self._span
        near = abs(best[self._k]) ** self._power + offsets
        search.ascend_from([*self._modes(best, self._frequencies), *self._modes(best, near[near > 0], 2)])

    def _points(self, point: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
        values = frequencies ** (1 / self._power)
        values = np.concatenate([-values[::-1], values])
        values = values[(values > self._surface.low[self._k]) & (values < self._surface.high[self._k])]
        return np.where(self._held, values[:, None], point)

    def _modes(self, point: np.ndarray, frequencies: np.ndarray, count: int = 1) -> list[np.ndarray]:
        """The highest few, and the deepest minima, which are maxima for an amplitude of the other sign."""
        points = self._points(point, frequencies)
        part = self._surface.on(max(_CELLS_IN_A_SCAN // max(len(points), 1), 100))
        logliks = part.scanned(points)
        return [*self._extremes(part, points, logliks, 1, count + 1), *self._extremes(part, points, logliks, -1, count)]

    def _extremes(self, part: Surface, points: np.ndarray, logliks: np.ndarray, sign: int, count: int) -> np.ndarray:
        """A long scan is made on some of the rows, and its best eighth again on more."""
        padded = np.pad(np.where(logliks > -np.inf, sign * logliks, -np.inf), 1, constant_values=-np.inf)
        is_top = (padded[1:-1] > padded[:-2]) & (padded[1:-1] >= padded[2:])
        points, logliks = points[is_top], logliks[is_top]
        while part is not self._surface and len(points) > count:
            points = points[np.argsort(-sign * logliks)[: max(len(points) // 8, count)]]
            logliks = (part := self._surface.on(_CELLS_IN_A_SCAN // len(points))).scanned(points)
        return points[np.argsort(-sign * logliks)[:count]]
