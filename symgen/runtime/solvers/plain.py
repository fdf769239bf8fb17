"""Newton's method where all goes by the book, in a fraction of a NewtonAscent's time. Else it gives up.

Steps that shrink much faster than linearly, from short ones on, show that rounding has not moved the maximum.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg

from symgen.runtime.numerics.quick import extremes, greatest
from symgen.runtime.numerics.tolerances import LOGLIK_ROUNDING, SAME_OPTIMUM, STEP_CONVERGED
from symgen.runtime.solvers.bounded import bounded_ascent
from symgen.runtime.solvers.newton import NewtonAscent, Optimum, newton_direction, reached_among
from symgen.runtime.solvers.surface import Surface

_MOST_PLAIN_STEPS, _LEAST_WITH_A_COSTLY_HESSIAN = 14, 32
_SHORT = 0.3
_PILOT_STEP = 0.1
"""In widths: a shorter step leaves less error than a pilot sample has."""
_SAME_HESSIAN = 2e-3
"""In widths: over a shorter step the last Hessian serves."""


def ascent(surface: Surface, start: np.ndarray, known: Sequence[Optimum] = ()) -> Optimum:
    """`known` are maxima at which it may stop early."""
    return _plain_ascent(surface, start, known) or NewtonAscent(surface, start).run(known=known)


def proved_maximum(surface: Surface, pilot: Surface, start: np.ndarray) -> Optimum | None:
    """Where any stationary point is the maximum, the objective is needed only there."""
    if surface.has_closed_ends and not surface.domain:
        near = pilot is not surface and bounded_ascent(pilot, start, _PILOT_STEP)
        found = bounded_ascent(surface, near.point if near else start)
        if found and found.converged:
            return found
    found = stationary_point(surface, pilot, start)
    return replace(found, loglik=loglik) if found and math.isfinite(loglik := surface.loglik(found.point)) else None


def stationary_point(surface: Surface, pilot: Surface, start: np.ndarray) -> Optimum | None:
    """By the derivatives alone, from near that of a pilot sample. Its `loglik` is only the gain."""
    if pilot is not surface:
        if not (near := _plain_ascent(pilot, start, (), 0.0, is_rough=True)):
            return None
        start = near.point
    return _plain_ascent(surface, start, (), 0.0)


def _plain_ascent(
    surface: Surface, point: np.ndarray, known: Sequence[Optimum], assumed: float | None = None, is_rough: bool = False
) -> Optimum | None:
    """With an objective `assumed` at the start none is measured, and the slope along each step judges it."""
    if surface.domain or surface.has_many_ends or not surface.inside(point):
        return None
    is_blind, is_transformed = assumed is not None, not surface.transform.is_identity
    loglik, gradient, hessian = surface.gradients(point, None, assumed)
    last, first, measured = math.inf, hessian.diagonal(), None
    stale = _SAME_HESSIAN * (10 if len(point) >= _LEAST_WITH_A_COSTLY_HESSIAN else 1)
    for _ in range(_MOST_PLAIN_STEPS):
        factor, step, failed = linalg.lapack.dposv(-hessian, gradient)
        if failed and (direction := newton_direction(gradient, hessian, np.ones(len(point), bool))):
            step = direction.step
        if not (0 <= (gain := float(step.dot(gradient)) / 2) < math.inf and math.isfinite(loglik)):
            return None
        if (reach := math.sqrt(2 * gain)) < STEP_CONVERGED:
            break
        if measured is not None and (failed or reach > last / 2) or is_blind and (failed or reach > 4 * last):
            return None
        if is_transformed and (longest := greatest(abs(step * surface.transformed))) > 2:
            step, reach = step * (2 / longest), max(reach, _SHORT)
        trial, last = surface.moved(point, step), reach
        if is_rough and reach < _PILOT_STEP:
            return Optimum(trial, loglik + gain, False, abs(step), step, step)
        # A short step that all but lands on a known maximum shows that the ascent ends there.
        may_land = known and reach < 0.1 and not failed
        if may_land and (reached := reached_among(known, trial, max(SAME_OPTIMUM, reach / 10))):
            return reached
        # Short steps are judged by how fast they shrink, and by the objective at their end.
        is_short = reach < _SHORT and not failed and surface.has_separate_objective
        if is_short and measured is None and not is_blind:
            measured = loglik
        assumed = loglik + gain if is_short or is_blind else None
        found = surface.gradients(trial, hessian if reach < stale else None, assumed)
        if is_blind and not found[1].dot(step) > -2 * gain:
            trials = (surface.moved(point, step / 2**k) for k in range(1, 30))
            has_not_overshot = (own for own in trials if surface.gradients(own, hessian, 0.0)[1].dot(step) > -2 * gain)
            if (trial := next(has_not_overshot, point)) is point:
                return None
            found = surface.gradients(trial, None, assumed)
        elif not found[0] >= loglik - LOGLIK_ROUNDING * (1 + abs(loglik)):
            trials = (surface.moved(point, step / 3**k) for k in range(1, 7))
            if (trial := next((own for own in trials if surface.loglik(own) > loglik), point)) is point:
                return None
            found = surface.gradients(trial)
        point, (loglik, gradient, hessian) = trial, found
    if failed or not reach < min(STEP_CONVERGED, 0.03 * last):
        return None
    variances = linalg.lapack.dpotri(factor)[0].diagonal()
    width = np.minimum(np.sqrt(variances), surface.longest_widths)
    if is_transformed:
        width *= (jacobian := surface.jacobian(point))
        if not ((ends := extremes(jacobian))[0] > 1e-4 and ends[1] < 1e4):
            return None
    # Curvature that has faded may be that of a likelihood that levels off, and far values may hide cancellation.
    faded = variances * np.maximum(np.maximum(abs(first), -hessian.diagonal()), 1)
    if not (greatest(faded) < 1e6 and greatest(abs(point) / width) < 1e4):
        return None
    if last > SAME_OPTIMUM:  # A long step has led here, as on a quadratic. A short one must lead back.
        away = 1e-5 * linalg.lapack.dtrtrs(factor, np.full(len(point), len(point) ** -0.5))[0]
        pull = surface.gradients(surface.moved(point, away), hessian, loglik)[1]
        missed = away + linalg.lapack.dpotrs(factor, pull)[0]
        if not greatest(abs(missed - step) / np.sqrt(variances)) < STEP_CONVERGED:
            return None
    if measured is not None and not (loglik := surface.loglik(point)) >= measured - LOGLIK_ROUNDING * (1 + abs(loglik)):
        return None
    return Optimum(surface.moved(point, step), loglik + gain, True, width, still := np.zeros(len(step)), still)
