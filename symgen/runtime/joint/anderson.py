"""Anderson's acceleration of coordinate ascent, which has no gradient for BFGS to use."""

from collections import deque

import numpy as np

from symgen.runtime.classes.fixed_point import EmOptimum
from symgen.runtime.errors import Breakdown
from symgen.runtime.joint.kernels import State
from symgen.runtime.joint.sweeps import Sweeps

_REMEMBERED, _MOST_SETBACKS = 12, 3


def anderson_ascent(sweeps: Sweeps, point: State, steps: int, tolerance: float, least_gain: float) -> EmOptimum | None:
    """Each point is the combination of the last sweeps' results whose own moves most nearly cancel.

    Only a sweep's result is sure to have a true bound, so the history has just the first point and the last.
    """
    geometry, (first, image) = sweeps.geometry, sweeps.advance(point)
    moves, shifts = deque[np.ndarray](maxlen=_REMEMBERED + 1), deque[np.ndarray](maxlen=_REMEMBERED)
    levels, setbacks, is_converged = [first], 0, False
    for _ in range(steps):
        moves.append(np.subtract(*geometry.places(point, image)))
        target, level, following = image, -np.inf, image
        if shifts:
            parts = np.linalg.lstsq(np.diff(moves, axis=0).T, moves[-1], rcond=1e-10)[0]
            if moved := geometry.moved(image, -parts @ np.array(shifts)):
                distance = np.linalg.norm(np.subtract(*geometry.places(point, moved)))
                is_level = len(levels) > 4 and levels[-1] - levels[-5] < least_gain
                if is_converged := bool(is_level or max(distance, np.linalg.norm(moves[-1])) < tolerance):
                    break
                target, (level, following) = moved, _tried(sweeps, moved)
                # The fixed point may be a saddle, and the way up leads away from it.
                if level < levels[-1] and (moved := geometry.moved(image, parts @ np.array(shifts))):
                    target, (level, following) = moved, _tried(sweeps, moved)
            if level < levels[-1] and (setbacks := setbacks + 1) > _MOST_SETBACKS:
                break
        if level < levels[-1]:
            target, (level, following) = image, sweeps.advance(image)
        shifts.append(geometry.between(image, following))
        point, image = target, following
        levels.append(level)
    last = sweeps.objective(sweeps.led(image))
    return EmOptimum(image, [first, last], is_converged and not setbacks) if last >= first else None


def _tried(sweeps: Sweeps, point: State) -> tuple[float, State]:
    try:
        return sweeps.advance(point)
    except Breakdown:
        return -np.inf, point
