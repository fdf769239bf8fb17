"""A quadratic programme with about as many unknowns as kinks, as a kernel gives, in the kinks' multipliers.

It minimises sum(h x^2/2 + c x) + sum(a max(0, v + M x)) by the method of multipliers. Each Newton step of that solves a
system in only those rows that are at their kinks.
"""

import numpy as np
from scipy.linalg import lapack

_MOST_DUAL_ROUNDS, _MOST_DUAL_STEPS = 24, 40
_DUAL_GAP, _STIFFENING = 1e-12, 5
_FLAT_WEIGHT = 30
"""An unknown without curvature is given some about its last value, to move the rows so much more than the rest."""


def by_multipliers(
    curvatures: np.ndarray,
    gradient: np.ndarray,
    values: np.ndarray,
    jacobian: np.ndarray,
    slopes: np.ndarray,
    flat: np.ndarray,
) -> tuple[np.ndarray, np.ndarray] | None:
    """The minimiser and the multipliers, or None if they do not settle. `flat` marks the unknowns without curvature."""
    reaches, held = np.einsum("ij,ij->j", jacobian, jacobian), curvatures.copy()
    held[flat] += reaches[flat] / (_FLAT_WEIGHT * np.sum((reaches / curvatures)[~flat]))
    gram = (root := jacobian / np.sqrt(held)) @ root.T
    x, prices = np.zeros(len(gradient)), np.zeros(len(values))
    stiffness = _STIFFENING * slopes.mean() / (np.sqrt(np.mean(values**2)) or 1.0)
    for _ in range(_MOST_DUAL_ROUNDS):
        x -= (gradient + curvatures * x + prices @ jacobian) / held
        if (found := _next_prices(gram, values + jacobian @ x, prices, slopes, stiffness)) is None:
            return None
        x -= ((found - prices) @ jacobian) / held
        prices, excess, stiffness = found, values + jacobian @ x, _STIFFENING * stiffness
        losses, residual = slopes @ np.maximum(excess, 0), gradient + curvatures * x + prices @ jacobian
        gap = losses - prices @ excess + abs(residual) @ (abs(x) + abs(residual) / held)
        if gap < _DUAL_GAP * (losses + curvatures @ x**2 + (prices + slopes / 20) @ abs(values)):
            # With no row at its kink, a flat unknown has a range of best values. The interior point finds its middle.
            return None if flat.any() and not np.any((prices > 0) & (prices < slopes)) else (x, prices)
        stiffness = min(stiffness, 1e9 / gram.diagonal().max())
    return None


def _next_prices(
    gram: np.ndarray, excess: np.ndarray, before: np.ndarray, slopes: np.ndarray, stiffness: float
) -> np.ndarray | None:
    """The root of prices = clip(before + stiffness * excess), where the excess falls by gram (prices - before)."""
    prices, wanted = before, before + stiffness * excess
    for number in range(_MOST_DUAL_STEPS):
        is_guess = not number and before.any()  # The rows that were at their kinks mostly stay there.
        is_low, is_high = (before <= 0, before >= slopes) if is_guess else (wanted <= 0, wanted >= slopes)
        free, step = (
            np.flatnonzero(~(is_low | is_high)),
            np.where(is_low, 0, np.where(is_high, slopes, wanted)) - prices,
        )
        shortfall = step.copy()
        if len(free):
            step[free], rows = 0, gram[free]
            system = rows.take(free, 1)
            system.flat[:: len(free) + 1] += 1 / stiffness
            _, step[free], failed = lapack.dposv(system.T, shortfall[free] / stiffness - rows @ step, overwrite_a=True)
            if failed:
                return None
        fall = stiffness * (gram @ step)
        after = wanted - fall
        if abs(after.clip(0, slopes) - prices - step).max() < 1e-7 * slopes.max():
            return np.where(is_low, 0, np.where(is_high, slopes, (prices + step).clip(0, slopes)))
        length = 1.0 if is_guess else _best_length(-fall @ shortfall, fall @ step, wanted, fall, slopes)
        prices, wanted = prices + length * step, wanted - length * fall
    return None


def _best_length(first: float, curvature: float, wanted: np.ndarray, fall: np.ndarray, slopes: np.ndarray) -> float:
    """The derivative along the step starts at `first`. Each row adds to its `curvature` while it is at its kink."""
    ends = np.fmin(np.fmax(np.concatenate([wanted / fall, (wanted - slopes) / fall]), 0), 1)
    order, change = ends.argsort(), fall * abs(fall)
    lengths, curvatures = np.append(0, ends[order]), np.append(curvature, np.append(-change, change)[order]).cumsum()
    derivatives = np.append(first, curvatures * np.diff(lengths, append=1)).cumsum()
    return float(np.interp(0, derivatives, np.append(lengths, 1)))
