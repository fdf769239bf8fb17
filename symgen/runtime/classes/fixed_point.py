"""Follow a map that never lowers an objective, such as EM, to its fixed point."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from symgen.runtime.classes.acceleration import Advance, Anderson, SlowModes, Squarem
from symgen.runtime.classes.kernels import Params
from symgen.runtime.numerics.tolerances import LOGLIK_ROUNDING
from symgen.runtime.solvers.context import StartCount

CONVERGED = 1e-10
"""The distance left to the fixed point, in standard deviations of one row's score."""
_RECENT = 10
_SLOW = 20
"""In strides left."""


@dataclass(frozen=True)
class EmOptimum:
    """Where an ascent stopped."""

    params: Params
    history: list[float]
    """The objective at each point on the way. The last is at `params`."""
    converged: bool
    starts: StartCount | None = None


def ascend(
    advance: Advance,
    geometry: Any,
    start: Params,
    tolerance: float,
    cycles: int,
    patience: float = np.inf,
    least_gain: float = -np.inf,
) -> EmOptimum:
    """A cycle is two plain steps and an extrapolation, by SQUAREM.

    With `patience` Anderson's is tried first, and after that many cycles a slow map gets the dearest kind.
    It also stops once the objective has gained less than `least_gain` in its last steps, as it nears a boundary.
    """
    anderson, squarem, slow_modes = (
        Anderson(advance, geometry),
        Squarem(advance, geometry),
        SlowModes(advance, geometry),
    )
    first, (loglik, second) = start, advance(start)
    history, lengths, strides = [loglik], [], []
    for cycle in range(cycles):
        loglik, third = advance(second)
        history.append(loglik)
        a, b, c = geometry.places(first, second, third)
        stride, concavity = float(np.linalg.norm(c - b)), float(np.linalg.norm(c - 2 * b + a))
        # For a map that shrinks errors by a factor r, this is 1/(1 - r): how many strides are left.
        lengths.append(float(np.linalg.norm(b - a)) / concavity if concavity else 1.0)
        strides.append(stride)
        arrived = stride * max(1, anderson.reach, *lengths[-4:]) < tolerance or _is_rounding(strides, history)
        # The coordinates may not show all that moves.
        arrived = arrived and history[-1] - history[-2] <= 1e-12 * (1 + abs(history[-1]))
        if has_levelled(history, least_gain) or (arrived and not geometry.leaves_an_end(second, third)):
            return EmOptimum(second, history, True)
        landing = anderson.extrapolate(first, second, third, loglik) if patience < np.inf else None
        if not landing and cycle >= patience and max(lengths[-4:]) > _SLOW and stride > 1e-13:
            landing = slow_modes.extrapolate(second, third, stride, loglik)
            patience = patience if landing else cycle + 8
        landing = landing or squarem.extrapolate(first, second, third, lengths[-1], loglik)
        first, loglik, second = landing or (third, *advance(third))
        history.append(loglik)
    return EmOptimum(first, history, False)


def has_levelled(history: list[float], least_gain: float) -> bool:
    return len(history) > _RECENT and history[-1] - history[-_RECENT] < least_gain


def _is_rounding(strides: list[float], history: list[float]) -> bool:
    """Whether the strides are small and have stopped shrinking, while the objective has stopped rising."""
    if len(strides) < 12 or strides[-1] > 1e-5:
        return False
    return min(strides[-8:]) >= min(strides[:-8]) and history[-1] - history[-16] <= LOGLIK_ROUNDING * abs(history[-1])
