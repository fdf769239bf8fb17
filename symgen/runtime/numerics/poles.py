"""Carry a search across a removable singularity, where a formula is 0/0, by interpolating from both sides."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from symgen.runtime.numerics.rounding import Rounded, error_part, value_part

_OFFSETS = (-3, -2, -1, 1, 2, 3)
_QUINTIC = (0.05, -0.3, 0.75, 0.75, -0.3, 0.05)
_CUBIC = (0, -1 / 6, 2 / 3, 2 / 3, -1 / 6, 0)


class Pole:
    """`gap(*point)` is the denominator, which coordinate `k` moves. `gradients` gives the value and two derivatives."""

    def __init__(self, gap: Callable[..., Any], k: int, gradients: Callable[..., Any]) -> None:
        self._gap, self._k, self._gradients = gap, k, gradients
        self._safe_gap, self._last_step = 0.02, 0.0

    def bridged(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def across(rows: Any, *point: Any, **options: Any) -> Any:
            if step := self._step(rows, [*map(value_part, point)]):
                sides = [function(rows, *self._moved(point, j * step), **options) for j in _OFFSETS]
                values = [value_part(side[0] if isinstance(side, tuple) else side) for side in sides]
                if abs(np.dot(np.subtract(_QUINTIC, _CUBIC), values)) < 1e-6:  # Or else the pole is a true one.
                    return _interpolated(sides)
            return function(rows, *point, **options)

        return across

    def cleared(self, rows: Any, *point: Any) -> list[Any]:
        """The point, or one 1e-8 or so away, at which the formulas for other estimates still have eight digits."""
        nudge = 3e-6 * self._step(rows, point)
        here, there = (self._gap(*self._moved(point, shift)) for shift in (0, nudge))
        return self._moved(point, 2 * nudge if abs(here) < abs(there - here) else 0)

    def _moved(self, point: Sequence[Any], shift: float) -> list[Any]:
        return [part + shift if k == self._k else part for k, part in enumerate(point)]

    def _step(self, rows: Any, point: Sequence[Any]) -> float:
        """How far off the derivatives have their digits. Zero if they have them here, or nowhere near."""
        if np.ndim(point[0]) or not (gap := abs(self._gap(*point))) < self._safe_gap:
            return 0.0
        rows = rows and rows.thinned(8)
        if self._noise(rows, point) < 1e-5:
            self._safe_gap = gap / 2
            return 0.0
        step = self._last_step or max(1e-3 * abs(point[self._k]), 1e-14)
        for _ in range(60):
            if self._noise(rows, self._moved(point, step)) < 1e-7:
                self._last_step = step
                return step
            if not abs(self._gap(*self._moved(point, step := 2 * step))) < 0.5:
                break
        return 0.0

    def _noise(self, rows: Any, point: Sequence[Any]) -> float:
        curvature = self._gradients(rows, *map(Rounded, point))[2][self._k][self._k]
        return float(np.divide(error_part(curvature), abs(value_part(curvature))))


def _interpolated(sides: Sequence[Any]) -> Any:
    if isinstance(sides[0], list | tuple):
        return type(sides[0])(map(_interpolated, zip(*sides, strict=True)))
    return sum(weight * side for weight, side in zip(_QUINTIC, sides, strict=True))
