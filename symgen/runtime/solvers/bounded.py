"""Newton's method where entries may rest on closed ends. Each step is a non-negative least squares problem."""

import math

import numpy as np
import scipy
from scipy import linalg

from symgen.runtime.numerics.quick import greatest
from symgen.runtime.numerics.tolerances import LOGLIK_ROUNDING, SAME_OPTIMUM, SINGULAR, STEP_CONVERGED
from symgen.runtime.solvers.newton import Optimum
from symgen.runtime.solvers.surface import Surface

_MOST_BOUNDED_STEPS = 30
_NO_PULL = 10 * STEP_CONVERGED
"""A scaled gradient that may be only what a search has left."""


def bounded_ascent(surface: Surface, point: np.ndarray, last_step: float = STEP_CONVERGED) -> Optimum | None:
    """None if the steps do not settle. It has `converged` only if all went by the book, and else is near a maximum."""
    is_bounded, sides, ends = _closed_ends(surface)
    if not surface.has_exact_hessian or (is_bounded & surface.two_sided).any():
        return None
    order, loglik = is_bounded.argsort(kind="stable"), surface.loglik(point)
    is_open, last, greatest_scale = surface.transformed & ~is_bounded, math.inf, 0.0

    def moved(step: np.ndarray) -> np.ndarray:
        others = surface.moved(point, step / scale * ~is_bounded) if is_open.any() else point + step / scale
        return np.where(is_bounded, ends + sides * (room + step) / scale, others)

    for _ in range(_MOST_BOUNDED_STEPS):
        gradient, curvature, scale = _scaled_derivatives(surface, point, is_bounded, sides)
        room = np.where(is_bounded, abs(point - ends) * scale, 0)
        is_held = is_bounded & (room == 0) & (gradient < -_NO_PULL)
        moving, greatest_scale = order[~is_held[order]], np.maximum(greatest_scale, scale)
        if not math.isfinite(curvature.sum() + gradient.sum() + loglik):
            return None
        step, (root, is_concave) = np.zeros(len(point)), _concave_root(curvature.take(moving, 0).take(moving, 1))
        if len(moving):
            step[moving] = _bounded_step(gradient[moving], root, room[moving], int(np.sum(~is_bounded)))
        if (reach := math.sqrt(abs(step.dot(gradient)))) < last_step:
            # Faded curvature may be that of a likelihood that levels off, and far values may hide cancellation.
            is_sound = greatest(greatest_scale / scale) < 1e3 and greatest(abs(point) * scale) < 1e4
            is_sure = is_concave and is_sound and reach < min(STEP_CONVERGED, 0.03 * last)
            return Optimum(moved(step), loglik, is_sure, 1 / scale, 0 * step, 0 * step)
        if (longest := greatest(abs(step / scale * is_open))) > 2:
            step *= 2 / longest
        for trial in (moved(step / 3**k) for k in range(12)):
            if (reached := surface.loglik(trial)) >= loglik - LOGLIK_ROUNDING * (1 + abs(loglik)):
                break
        else:
            return None
        point, loglik, last = trial, reached, reach
    return None


def tied_entries(surface: Surface, point: np.ndarray) -> list[str]:
    """Those that can move together, within their ends, and leave the objective as it is."""
    is_bounded, sides, ends = _closed_ends(surface)
    gradient, curvature, scale = _scaled_derivatives(surface, point, is_bounded, sides)
    loose = np.flatnonzero(abs(gradient) <= _NO_PULL)
    block = curvature.take(loose, 0).take(loose, 1)
    if not (
        np.isfinite(block).all() and len(loose) and linalg.lapack.dpotrf(block - 1e3 * SINGULAR * np.eye(len(loose)))[1]
    ):
        return []
    sizes, axes = np.linalg.eigh(block)
    top, way = surface.loglik(point), np.zeros(len(point))
    for axis in axes.T[abs(sizes) < 1e3 * SINGULAR]:
        way[loose] = np.where(abs(axis) > 1e-6, axis, 0)
        for own in (way, -way):
            length = np.min(abs(point - ends) * scale / -own, where=is_bounded & (own < 0), initial=1.0)
            beside = point + length / 2 * own * sides / scale
            is_straight = length > SAME_OPTIMUM and not own[surface.transformed & ~is_bounded].any()
            if is_straight and abs(surface.loglik(beside) - top) < LOGLIK_ROUNDING * (1 + abs(top)):
                return [surface.names[k] for k in own.nonzero()[0]]
    return []


def _closed_ends(surface: Surface) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which entries have one, the sign of a move away from it, and where it is."""
    is_high = surface.closed[1] & ~surface.closed[0]
    return surface.closed[0] | is_high, 1.0 - 2 * is_high, np.where(is_high, surface.high, surface.low)


def _scaled_derivatives(
    surface: Surface, point: np.ndarray, is_bounded: np.ndarray, sides: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The gradient and minus the Hessian, in units that give that a diagonal of ones, and the scale of those units.

    A bounded entry moves as its distance from its end, and any other through its transform.
    """
    _, gradient, hessian = surface.derivatives(point, 0.0)
    jacobian = np.where(is_bounded, sides, surface.jacobian(point))
    scale = np.sqrt(abs(hessian.diagonal())) * abs(jacobian)
    units = jacobian / (scale := np.where(scale > 0, scale, 1.0))
    return gradient * units, -hessian * units * units[:, None], scale


def _concave_root(curvature: np.ndarray) -> tuple[np.ndarray, bool]:
    """The Cholesky factor once the eigenvalues are made positive, and whether they clearly were."""
    root, failed = linalg.lapack.dpotrf(curvature)
    if not failed and (not len(root) or linalg.lapack.dtrcon(root)[0] > 1e-4):
        return root, True
    sizes, axes = np.linalg.eigh(curvature)
    return linalg.qr(np.sqrt(np.maximum(abs(sizes), 1e-10))[:, None] * axes.T, mode="r")[0], False


def _bounded_step(gradient: np.ndarray, root: np.ndarray, room: np.ndarray, free: int) -> np.ndarray:
    """To the top of the quadratic. But for the first `free`, no entry falls by more than its `room`."""
    target, step = linalg.lapack.dtrtrs(root, gradient, trans=1)[0], np.zeros(len(room))
    if free < len(room):
        own = root[free:, free:]
        step[free:] = (
            scipy.optimize.nnls(own, target[free:] + own @ room[free:], maxiter=30 * len(own))[0] - room[free:]
        )
    if free:
        step[:free] = linalg.lapack.dtrtrs(root[:free, :free], (target - root @ step)[:free])[0]
    return step
