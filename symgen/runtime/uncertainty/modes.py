"""The other local maxima of a likelihood, which the ridge from the estimate does not lead to."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from symgen.runtime.numerics.tolerances import DROP_DISTINCT, DROP_ROUGH, TINY
from symgen.runtime.ranges import Range
from symgen.runtime.solvers.starts import other_modes
from symgen.runtime.solvers.surface import Surface
from symgen.runtime.uncertainty.ascent import ConstrainedAscent, ProfileOptimum

_SWEPT_ROWS = 200
_MOST_SWEPT_ENTRIES = 20
_MOST_ROWS_SWEPT_SINGLY = 20_000


class Modes:
    """Starts come from the fit's own search, and from its sweeps along each entry that is not held."""

    def __init__(self, ascent: ConstrainedAscent) -> None:
        self.ascent, self._entries = ascent, ascent.curvature.entries
        self._likelihood = likelihood = self._entries.likelihood
        self._starts = likelihood.local_maxima and likelihood.local_maxima()
        self.is_lone = self._starts is None
        """Whether the maximum is known to be the only one."""

    @cached_property
    def others(self) -> list[ProfileOptimum]:
        """One that is exactly as high as a nearer one is the same distribution by another name, as an alias is."""
        places = [self._place(self._entries.vector(list(start))) for start in self._starts or ()]
        far = sorted((place for place in places if np.linalg.norm(place) > 0.05), key=np.linalg.norm)
        found = [self.ascent.start]
        for profiled in self._ascended(np.empty(0, int), np.empty(0), far):
            if all(abs(profiled.drop - other.drop) > DROP_DISTINCT for other in found):
                found.append(profiled)
        return found[1:]

    def higher(
        self, held: np.ndarray, values: np.ndarray, ridge: ProfileOptimum, is_quadratic: bool
    ) -> ProfileOptimum | None:
        """The best profile point that beats the ridge's, with the entries `held` at `values`, which are transformed."""
        if self.is_lone or len(held) == len(self._entries.point):
            return None
        level = np.inf if np.isnan(ridge.drop) else ridge.drop - DROP_ROUGH - 10 * self.ascent.noise
        places = [other.place for other in self.others if other.drop < level]
        if self._likelihood.mean_log_density or not (is_quadratic or self._likelihood.n > _MOST_ROWS_SWEPT_SINGLY):
            places += map(self._place, self._swept(held, values, ridge.place))
        profiled_points = [profiled for profiled in self._ascended(held, values, places) if profiled.drop < level]
        return min(profiled_points, key=lambda profiled: profiled.drop, default=None)

    def _ascended(self, held: np.ndarray, values: np.ndarray, places: Iterable[np.ndarray]) -> list[ProfileOptimum]:
        """One that passes the estimate is on its way to a pole, which the fit does not seek out either."""
        ascent, is_same = self.ascent, self._likelihood.has_same_classes
        profiled_points = (
            ascent.ascend(held, values, place, ascent.start.metric) for place in places if np.isfinite(place).all()
        )
        return [
            profiled
            for profiled in profiled_points
            if -DROP_DISTINCT < profiled.drop < np.inf
            and (not is_same or is_same(*self._entries.arrays(self._point(profiled.place))))
        ]

    def _point(self, place: np.ndarray) -> np.ndarray:
        return self.ascent.point(self.ascent.origin + self.ascent.basis @ place)[0]

    def _place(self, point: np.ndarray) -> np.ndarray:
        entries, ascent = self._entries, self.ascent
        turned = (point - entries.point + np.pi) % (2 * np.pi) - np.pi + entries.point
        scales = np.linalg.norm(ascent.basis, axis=1).clip(TINY)
        way = (ascent.transform(np.where(entries.circular, turned, point)) - ascent.origin) / scales
        return np.linalg.pinv(ascent.basis / scales[:, None]) @ way

    def _swept(self, held: np.ndarray, values: np.ndarray, place: np.ndarray) -> list[np.ndarray]:
        """The peaks along each free entry that has several."""
        entries, likelihood, transformed = (
            self._entries,
            self._likelihood,
            self.ascent.origin + self.ascent.basis @ place,
        )
        transformed[held] = values
        point = self.ascent.point(transformed)[0]
        inner = (point > entries.low) & (point < entries.high) & ~(entries.simplex | entries.definite)
        free = np.setdiff1d(np.flatnonzero(inner & (entries.step == 0)), held)
        if not 0 < len(free) <= _MOST_SWEPT_ENTRIES:
            return []

        def whole(part: Iterable[Any]) -> list[Any]:
            own = dict(zip(free, part, strict=True))
            return [own.get(k, value) for k, value in enumerate(point)]

        def objective(rows: Any, *part: Any) -> Any:
            if likelihood.mean_log_density:
                return likelihood.mean_log_density(rows, *whole(part))
            is_tracked = not isinstance(part[0], float)  # The likelihood cannot follow its rounding.
            return 0.0 if is_tracked else entries.evaluate(np.array(whole(part)))[0] / likelihood.n

        rows = likelihood.some_rows and likelihood.some_rows(_SWEPT_ROWS)
        ranges = {str(k): Range(entries.low[k], entries.high[k], circular=bool(entries.circular[k])) for k in free}
        is_batched = likelihood.mean_log_density is not None
        surface = Surface(objective, objective, ranges, rows if is_batched else None, is_batched)
        # Any entry may be a location, with a peak at each cluster of rows.
        numbers = [column for column in (rows.columns if rows else ()) if column.ndim == 1]
        anchors = {name: np.hstack(numbers) for name, allowed in ranges.items() if numbers and allowed.low < 0}
        return [np.array(whole(part)) for part in other_modes(surface, point[free], anchors)]
