"""When two values are the same, and where a function is zero."""

from collections.abc import Callable
from typing import Any

import numpy as np

from symgen.teach.environments import is_moderate
from symgen.verify.evaluate import mp

ROUNDED_ZERO = 1e-40
"""In 50 digits, a sum that should be zero comes out below this."""
_SMALLEST_SHARE = 1e-8
"""Of the largest entry. With digits to spare, each entry above this is compared on its own scale."""
_STEP = mp.mpf(10) ** -22


def _entries(value: Any) -> list[Any]:
    return list(value.flat) if isinstance(value, np.ndarray) else [value]


def same_shape(found: Any, expected: Any) -> bool:
    """A row stands for a column."""
    return [k for k in np.shape(found) if k != 1] == [k for k in np.shape(expected) if k != 1]


def agree(found: Any, expected: Any, tolerance: float, floor: float = 0, rounded_zero: float = ROUNDED_ZERO) -> bool:
    """Relative to the largest entry, or to `floor` if that is larger. A number stands for an array full of it."""
    if type(found) is type(expected) is mp.mpf and 1e-30 < (size := abs(float(expected))) < 1e30:
        return abs(float(found - expected)) <= tolerance * max(size, floor)
    if np.ndim(found) and not same_shape(found, expected):
        return False
    mine, right = _entries(found), _entries(expected)
    scale = max(floor, *map(abs, right))
    least = scale if scale > rounded_zero else 1
    if tolerance < np.finfo(float).eps:
        least = max(floor, least * _SMALLEST_SHARE)
    pairs = zip(mine * (len(right) // len(mine)), right, strict=True)
    return all(abs(a - b) <= tolerance * max(abs(b), least) for a, b in pairs)


def floats(value: Any) -> Any:
    """NaN for what has no real value, and 0 for what is only rounding."""
    if np.ndim(value):
        return [floats(entry) for entry in value]
    if isinstance(value, mp.mpc):
        return float("nan")
    return 0.0 if abs(value) < 1e-45 else float(value)


def zero_of(function: Callable[[Any], Any], start: Any, steps: int = 30) -> Any:
    """By Gauss-Newton steps from an array of unknowns. None if they do not settle where the function vanishes."""

    def residual(point: Any) -> Any:
        entries = _entries(function(point))
        return mp.matrix(entries) if is_moderate([abs(entry) for entry in entries]) else None

    point = np.array(start, object)
    if (gap := residual(point)) is None:
        return None
    for _ in range(steps):
        columns = [residual(point + unit * _STEP) for unit in np.eye(len(point), dtype=int).astype(object)]
        if any(column is None for column in columns):
            return None
        slopes = mp.matrix([list((column - gap) / _STEP) for column in columns]).T
        normal = slopes.H * slopes
        if not (scale := mp.mnorm(normal, 1)):
            return None
        # The ridge picks the shortest step where the unknowns are more than the equations fix.
        step = np.array(list(mp.lu_solve(normal + mp.eye(len(point)) * scale * 1e-36, slopes.H * gap)), object)
        if max(map(abs, step)) < 1e-20 * (1 + max(map(abs, point))):
            return point - step if mp.norm(gap) ** 2 < 1e-30 * scale else None
        for _ in range(8):
            if (nearer := residual(point - step)) is not None and mp.norm(nearer) < mp.norm(gap):
                break
            step = step / 2
        else:
            return None
        point, gap = point - step, nearer
    return None
