"""Where a value may lie."""

from typing import Any, NamedTuple

import numpy as np

from symgen.runtime.errors import number


class Range(NamedTuple):
    """The ends may be arrays, with one value for each row."""

    low: Any = -np.inf
    high: Any = np.inf
    ends: str = "()"
    """Round brackets for open ends, square for closed."""
    step: float | None = None
    circular: bool = False

    def contains(self, values: Any) -> Any:
        inside = np.isfinite(values)
        if self.circular:
            return inside
        inside = inside & (values >= self.low if self.ends[0] == "[" else values > self.low)
        inside = inside & (values <= self.high if self.ends[1] == "]" else values < self.high)
        return inside if self.step is None else inside & self._on_lattice(values)

    def contains_all(self, values: np.ndarray) -> bool:
        """Faster than `contains`: only the extremes can be outside, and a NaN spoils both."""
        if isinstance(self.low, np.ndarray) or isinstance(self.high, np.ndarray):
            return bool(self.contains(values).all())
        if self.step is not None and not self._on_lattice(values).all():
            return False
        least, greatest = values.min(), values.max()
        if self.circular:
            return bool(np.isfinite(least) and np.isfinite(greatest))
        above = least >= self.low if self.ends[0] == "[" else least > self.low
        return bool(above and (greatest <= self.high if self.ends[1] == "]" else greatest < self.high))

    def _on_lattice(self, values: Any) -> Any:
        steps = (
            values
            if self.step == 1 and np.all(self.low % 1 == 0)
            else (values - np.nan_to_num(self.low, neginf=0)) / self.step
        )
        return np.rint(steps) == steps

    def wrapped(self, value: Any) -> Any:
        if not self.circular:
            return value
        return np.where(
            (value > self.low) & (value <= self.high), value, self.high - (self.high - value) % (2 * np.pi)
        )[()]

    def at(self, place: Any) -> "Range":
        """The range for one row or entry."""
        low, high = (end[place] if np.ndim(end) else end for end in (self.low, self.high))
        return self._replace(low=low, high=high)

    def __str__(self) -> str:
        if self.circular:
            return "the finite angles"
        interval = f"{self.ends[0]}{number(self.low)}, {number(self.high)}{self.ends[1]}"
        if self.step is None:
            return interval
        return (
            f"the whole numbers in {interval}"
            if self.step == 1
            else f"the steps of {number(self.step)} in {interval}"
        )
