"""Newton's method where all goes by the book, in a fraction of a NewtonAscent's time. Else it gives up.

Steps that shrink much faster than linearly, from short ones on, show that rounding has not moved the maximum.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import linalg

from symgen.runtime.numerics.tolerances import LOGLIK_ROUNDING, SAME_OPTIMUM, STEP_CONVERGED
from symgen.runtime.solvers.newton import NewtonAscent, Optimum, newton_direction, reached_among
from symgen.runtime.solvers.surface import Surface

_MOST_PLAIN_STEPS = 14
_SHORT = 0.3
_SAME_HESSIAN = 2e-3
"""In widths: over a shorter step the last Hessian serves."""


def ascent(surface: Surface, start: np.ndarray, known: Sequence[Optimum] = ()) -> Optimum:
    """`known` are maxima at which it may stop early."""
    return _plain_ascent(surface, start, known) or NewtonAscent(surface, start).run(known=known)


def _plain_ascent(surface: Surface, point: np.ndarray, known: Sequence[Optimum]) -> Optimum | None:
    if surface.domain or surface.has_many_ends or not surface.inside(point):
        return None
    loglik, gradient, hessian = surface.gradients(point)
    last, first, measured = math.inf, abs(hessian.diagonal()), None
    for _ in range(_MOST_PLAIN_STEPS):
        factor, step, failed = linalg.lapack.dposv(-hessian, gradient)
        if failed and (direction := newton_direction(gradient, hessian, np.ones(len(point), bool))):
            step = direction.step
        if not (0 <= (gain := float(step @ gradient) / 2) < math.inf and math.isfinite(loglik)):
            return None
        if (reach := math.sqrt(2 * gain)) < STEP_CONVERGED:
            break
        if measured is not None and (failed or reach > last / 2):
            return None
        if not surface.transform.is_identity and (longest := abs(step * surface.transformed).max()) > 2:
            step, reach = step * (2 / longest), max(reach, _SHORT)
        trial, last = surface.moved(point, step), reach
        # A short step that all but lands on a known maximum shows that the ascent ends there.
        if reach < 0.1 and not failed and (reached := reached_among(known, trial, max(SAME_OPTIMUM, reach / 10))):
            return reached
        # Short steps are judged by how fast they shrink, and by the objective at their end.
        if reach < _SHORT and not failed and surface.assume(trial, loglik + gain):
            measured = loglik if measured is None else measured
        found = surface.gradients(trial, hessian if reach < _SAME_HESSIAN else None)
        surface.assume(trial, None)
        if not found[0] >= loglik - LOGLIK_ROUNDING * (1 + abs(loglik)):
            trials = (surface.moved(point, step / 3**k) for k in range(1, 7))
            if (trial := next((own for own in trials if surface.loglik(own) > loglik), point)) is point:
                return None
            found = surface.gradients(trial)
        point, (loglik, gradient, hessian) = trial, found
    if failed or not reach < min(STEP_CONVERGED, 0.03 * last):
        return None
    variances, jacobian = linalg.lapack.dpotri(factor)[0].diagonal(), surface.transform.derivatives(point)[0]
    width = np.minimum(np.sqrt(variances), surface.longest_widths) * jacobian
    # Curvature that has faded may be that of a likelihood that levels off, and far values may hide cancellation.
    faded = variances * np.maximum(np.maximum(first, -hessian.diagonal()), 1)
    if not (faded.max() < 1e6 and (abs(point) < 1e4 * width).all() and 1e-4 < jacobian.min() <= jacobian.max() < 1e4):
        return None
    if last > SAME_OPTIMUM:  # A long step has led here, as on a quadratic. A short one must lead back.
        away = 1e-5 * linalg.lapack.dtrtrs(factor, np.full(len(point), len(point) ** -0.5))[0]
        missed = away + linalg.lapack.dpotrs(factor, surface.gradients(surface.moved(point, away), hessian)[1])[0]
        if not (abs(missed - step) < STEP_CONVERGED * np.sqrt(variances)).all():
            return None
    if measured is not None and not (loglik := surface.loglik(point)) >= measured - LOGLIK_ROUNDING * (1 + abs(loglik)):
        return None
    return Optimum(surface.moved(point, step), loglik + gain, True, width, 0 * step, 0 * step)
