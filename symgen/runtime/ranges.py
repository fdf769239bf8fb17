"""Where a value may lie."""

from typing import Any, NamedTuple

import numpy as np

from symgen.runtime.data.sparse_rows import SparseRows
from symgen.runtime.errors import number
from symgen.runtime.numerics.enclosure import Enclosed
from symgen.runtime.numerics.linear import are_definite, is_clearly_definite
from symgen.runtime.numerics.quick import extremes
from symgen.runtime.numerics.rounding import EPSILON
from symgen.runtime.numerics.tolerances import TINY

CONSTRAINT_SLACK = 1e-4
"""How far a value that is passed in may miss an equality, so that proportions can be typed to a few digits."""
_MOST_READ_TWICE = 2**11


class Range(NamedTuple):
    """For an array, of each entry. The ends may be arrays too."""

    low: Any = -np.inf
    high: Any = np.inf
    ends: str = "()"
    """Round brackets for open ends, square for closed."""
    step: float | None = None
    circular: bool = False
    simplex: bool = False
    definite: bool = False

    def contains(self, values: Any) -> Any:
        """Entry by entry."""
        inside = np.isfinite(values)
        if self.definite:
            return inside & _are_definite(values)[..., None, None]
        if self.circular:
            return inside
        inside = inside & (values >= self.low if self.ends[0] == "[" else values > self.low)
        inside = inside & (values <= self.high if self.ends[1] == "]" else values < self.high)
        return inside if self.step is None else inside & self._on_lattice(values)

    def is_well_inside(self, value: Any) -> bool:
        """Whether it lies strictly between two ends that are numbers. Most values do, and need no closer look."""
        low, high = self.low, self.high
        if self.step is not None or type(low) is np.ndarray or type(high) is np.ndarray:
            return False
        if isinstance(value, float):
            return low < value < high
        if type(value) is not np.ndarray or not value.size:
            return False
        if self.definite:
            return is_clearly_definite(value)
        least, greatest = extremes(value)
        return low < least and greatest < high

    def contains_all(self, values: Any, known_finite: bool = False) -> bool:
        """Faster than `contains`: only the extremes can be outside, and a NaN spoils both."""
        low, high, ends, step, circular, _, definite = self
        known, values = (values, values.value) if type(values) is Enclosed else (None, values)
        if definite or isinstance(low, np.ndarray) or isinstance(high, np.ndarray):
            is_matrix = definite and type(values) is np.ndarray and values.ndim == 2 and values.dtype == float
            return is_matrix and is_clearly_definite(values) or bool(self.contains(values).all())
        if type(values) is SparseRows:
            return all(self.contains_all(part, known_finite) for part in values.values())
        if step is not None and high - low == step:
            return bool(np.count_nonzero(values == low) + np.count_nonzero(values == high) == values.size)
        if step is not None and np.count_nonzero(self._on_lattice(values)) < values.size:
            return False
        low, high = (-np.inf, np.inf) if circular else (low, high)
        if known_finite and low == -np.inf and high == np.inf:
            return True
        if known is not None or values.size < _MOST_READ_TWICE:
            least, greatest = extremes(values) if known is None else (known.low, known.high)
            return (least > low or least == low and ends[0] == "[") and (
                greatest < high or greatest == high and ends[1] == "]"
            )
        for pick, end, closed in ((np.minimum, low, self.ends[0] == "["), (np.maximum, high, self.ends[1] == "]")):
            if not (known_finite and abs(end) == np.inf):
                extreme = pick.reduce(values, axis=None)
                if not (closed and extreme == end or (extreme > end if pick is np.minimum else extreme < end)):
                    return False
        return True

    def _on_lattice(self, values: Any) -> Any:
        if isinstance(self.low, int) and self.step == 1:
            return np.rint(values) == values
        origin = np.where(np.isfinite(self.low), self.low % self.step, 0)
        steps = values if self.step == 1 and not origin.any() else (values - origin) / self.step
        return np.rint(steps) == steps if isinstance(self.step, int) else abs(np.rint(steps) - steps) < 1e-9

    def wrapped(self, value: Any) -> Any:
        if not self.circular:
            return value
        turned = self.high - (self.high - value) % (2 * np.pi)
        return np.where((value > self.low) & (value <= self.high), value, turned)[()]

    def between(self, before: Any, after: Any) -> Any:
        """An angle takes the shorter way."""
        return (after - before + np.pi) % (2 * np.pi) - np.pi if self.circular else after - before

    def stepped(self, value: Any, step: Any) -> Any:
        """No entry goes more than nine tenths of the way to an end."""
        moved = value + step
        if not self.circular:
            moved = np.minimum(np.maximum(moved, 0.9 * self.low + 0.1 * value), 0.9 * self.high + 0.1 * value)
        return moved / moved.sum(axis=-1, keepdims=True) if self.simplex else moved

    def leaves_an_end(self, before: Any, after: Any) -> bool:
        """Next to an end the steps are tiny, even where they grow and there is far to go."""
        return not self.circular and any(
            np.count_nonzero(
                side * (after - before) > 1e-4 * side * (before - end) + 4 * EPSILON * abs(before) + 1e-250
            )
            for end, side in ((self.low, 1), (self.high, -1))
        )

    def at(self, place: tuple[Any, ...], shape: tuple[int, ...]) -> "Range":
        """The range for one entry of an array of this shape."""
        return self._replace(low=np.broadcast_to(self.low, shape)[place], high=np.broadcast_to(self.high, shape)[place])

    def __str__(self) -> str:
        if self.circular or self.definite:
            return "the finite angles" if self.circular else "the symmetric positive definite matrices"
        interval = f"{self.ends[0]}{number(self.low)}, {number(self.high)}{self.ends[1]}"
        if self.step is None:
            return interval
        if self.step != 1 and np.ndim(self.high - self.low) == 0 and self.high - self.low == self.step:
            return f"{{{number(self.low)}, {number(self.high)}}}"
        return f"the {'whole numbers' if self.step == 1 else f'steps of {number(self.step)}'} in {interval}"


def _are_definite(matrices: np.ndarray) -> Any:
    if is_clearly_definite(matrices):
        return np.ones(matrices.shape[:-2], bool)
    scale = np.sqrt(abs(np.diagonal(matrices, axis1=-2, axis2=-1))) + TINY
    scaled = matrices / scale[..., None] / scale[..., None, :]
    scaled = np.where(abs(scaled) < 2, scaled, 0.0) * (abs(scaled) < 2).all(axis=(-2, -1), keepdims=True)
    symmetric = (abs(scaled - scaled.mT) <= CONSTRAINT_SLACK).all(axis=(-2, -1))
    return symmetric & are_definite(scaled)


def balances(excess: Any, magnitude: Any) -> Any:
    """Whether terms of this total magnitude add up to zero, as a constraint asks. Whole numbers must do so exactly."""
    return abs(excess) <= np.minimum(CONSTRAINT_SLACK * magnitude, np.maximum(0.5, 1e-12 * magnitude))
