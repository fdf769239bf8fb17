"""A smooth concave objective less weighted absolute values, as in the lasso: Newton steps by coordinate descent."""

import math

import numpy as np
from scipy import linalg

from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.numerics.quick import greatest
from symgen.runtime.numerics.tolerances import LOGLIK_ROUNDING, NO_COMPONENT, SINGULAR, STEP_CONVERGED, TINY
from symgen.runtime.solvers.context import report
from symgen.runtime.solvers.differenced import DifferencedSurface

_MOST_PROXIMAL_STEPS, _MOST_SWEEPS = 100, 1000


def proximal_maximum(surface: DifferencedSurface, centres: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, float]:
    """Of the surface less slopes @ |point - centres|. The Hessian is kept for as long as it serves."""
    place, last = np.zeros(len(centres)), math.inf
    objective, gradient, hessian = surface.derivatives(centres)
    for _ in range(_MOST_PROXIMAL_STEPS):
        if not np.isfinite(objective + gradient.sum() + hessian.sum()):
            break
        step = _quadratic_maximum(gradient, -hessian, slopes, place) - place
        length = -step @ hessian @ step
        # Where the objective levels off for ever its curvature fades too, and the steps stay long.
        is_short = greatest(abs(step)) <= 1e-3 * greatest(abs(place))
        if is_short and length < STEP_CONVERGED**2 * (1 + abs(objective)):
            _report_ties(surface, hessian, (place + step != 0) | (abs(gradient) >= slopes * (1 - 1e-9)))
            return centres + (place + step), objective
        for fraction in (0.5**k for k in range(50)):
            trial = place + fraction * step
            reached = surface.loglik(centres + trial) - slopes @ abs(trial)
            if reached >= objective + 0.1 * fraction * length - LOGLIK_ROUNDING * (1 + abs(objective)):
                break
        place, objective = trial, reached
        if length < 0.1 * last:
            gradient = surface.gradient(centres + place)
        else:
            gradient, hessian = surface.derivatives(centres + place)[1:]
        last = length
    words = (
        "No estimate was found: the search did not converge. The likelihood may keep rising in a parameter that the "
        "prior leaves out. Give that a prior too, or change the data's units."
    )
    report(refusal=SymgenError(words))
    return centres + place, objective


def _quadratic_maximum(
    gradient: np.ndarray, curvature: np.ndarray, slopes: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Sweeps choose the entries that are off their kinks, and a linear solve settles those."""
    place, pull, diagonal = start.copy(), gradient.copy(), np.maximum(curvature.diagonal(), TINY)
    for sweep in range(_MOST_SWEEPS):
        freed = (place == 0) & (abs(pull) > slopes * (1 + 1e-10))
        if not len(moved := freed.nonzero()[0]) and sweep:
            break
        for k in moved[((slopes - abs(pull))[moved] / np.sqrt(diagonal[moved])).argsort()].tolist():
            if (excess := abs(force := pull.item(k)) - slopes.item(k)) > 0:
                place[k] = move = math.copysign(excess, force) / diagonal.item(k)
                pull -= move * curvature[k]
        while len(live := place.nonzero()[0]):
            block, own = curvature.take(live, 0).take(live, 1), place[live]
            block.flat[:: len(live) + 1] = diagonal[live] * (1 + SINGULAR)
            _, step, failed = linalg.lapack.dposv(block, pull[live] - slopes[live] * np.sign(own))
            if failed:
                step = (pull[live] - slopes[live] * np.sign(own)) / diagonal[live] / len(live)
            fractions = np.where((own * step < 0) & (slopes[live] > 0), -own / step, np.inf)
            fraction = min(-greatest(-fractions), 1.0)
            place[live] = np.where(fractions == fraction, 0.0, own + fraction * step)
            pull = gradient - curvature @ (place - start)
            if fraction == 1:
                break
    return place


def _report_ties(surface: DifferencedSurface, hessian: np.ndarray, is_free: np.ndarray) -> None:
    free = np.flatnonzero(is_free)
    scale = np.sqrt(np.maximum(-hessian.diagonal()[free], TINY))
    scaled = -hessian.take(free, 0).take(free, 1) / scale / scale[:, None]
    if len(free) and linalg.lapack.dpotrf(scaled - 10 * SINGULAR * np.eye(len(free)))[1]:
        tied = free[abs(np.linalg.eigh(scaled)[1][:, 0]) > NO_COMPONENT]
        names = listed([surface.names[k] for k in tied[:6]])
        words = f"There is no unique maximum: many values of {names} fit equally well. Drop a column, or add rows."
        report(refusal=SymgenError(words))
