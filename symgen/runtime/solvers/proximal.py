"""A smooth concave objective less weighted absolute values, as in the lasso: Newton steps by coordinate descent."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg

from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.numerics.quick import any_holds, greatest
from symgen.runtime.numerics.tolerances import LOGLIK_ROUNDING, NO_COMPONENT, SINGULAR, STEP_CONVERGED, TINY
from symgen.runtime.solvers.context import report
from symgen.runtime.solvers.differenced import DifferencedSurface

_MOST_PROXIMAL_STEPS, _MOST_SWEEPS = 100, 1000
_FIRST_WORKING_SET = 128


def proximal_maximum(
    surface: DifferencedSurface, centres: np.ndarray, slopes: np.ndarray, narrowed: Callable[..., Any] | None = None
) -> tuple[np.ndarray, float]:
    """Of the surface less slopes @ |point - centres|. The Hessian is kept for as long as it serves.

    With `narrowed` derivatives, it is found only in a working set: the entries that are off their kinks, and those that
    are pulled hardest.
    """
    place, last, objective = np.zeros(len(centres)), math.inf, surface.loglik(centres)
    pulling = slopes * (1 - 1e-9)

    def derivatives(room: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        is_working = (place != 0) | (slopes == 0)
        room = max(room, 2 * int(is_working.sum()))
        if not narrowed or 2 * room > len(place):
            return np.ones(len(place), bool), *surface.derivatives(centres + place, 0.0)[1:]
        gradient = surface.gradient(centres + place)
        is_working[np.where(is_working, np.inf, abs(gradient) / slopes).argpartition(-room)[-room:]] = True
        return is_working, gradient, narrowed(surface.rows, centres + place, is_working)[1]

    is_working, gradient, hessian = derivatives(_FIRST_WORKING_SET)
    for _ in range(_MOST_PROXIMAL_STEPS):
        if not np.isfinite(objective + gradient.sum() + hessian.sum()):
            break
        step, own = np.zeros(len(place)), place[is_working]
        step[is_working] = own = _quadratic_maximum(gradient[is_working], -hessian, slopes[is_working], own) - own
        length = -own @ hessian @ own
        # Where the objective levels off for ever its curvature fades too, and the steps stay long.
        is_short = greatest(abs(step)) <= 1e-3 * greatest(abs(place))
        is_settled = is_short and length < STEP_CONVERGED**2 * (1 + abs(objective))
        if is_settled and not any_holds((is_pulled := abs(gradient) >= pulling) > is_working):
            _report_ties(surface, hessian, is_working, (place + step != 0) | is_pulled)
            return centres + (place + step), objective
        for fraction in (0.5**k for k in range(50)):
            trial = place + fraction * step
            reached = surface.loglik(centres + trial) - slopes @ abs(trial)
            if reached >= objective + 0.1 * fraction * length - LOGLIK_ROUNDING * (1 + abs(objective)):
                break
        place, objective = trial, reached
        if is_settled or length < last * min(0.1, len(hessian) / 1e4):  # A small Hessian is cheap to find again.
            gradient = surface.gradient(centres + place)
            if any_holds((abs(gradient) >= pulling) > is_working):
                is_working, gradient, hessian = derivatives(len(hessian) * 5 // 4)
        else:
            is_working, gradient, hessian = derivatives(len(hessian))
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


def _report_ties(surface: DifferencedSurface, hessian: np.ndarray, is_working: np.ndarray, is_free: np.ndarray) -> None:
    free = np.flatnonzero(is_free[is_working])
    scale = np.sqrt(np.maximum(-hessian.diagonal()[free], TINY))
    scaled = -hessian.take(free, 0).take(free, 1) / scale / scale[:, None]
    if len(free) and linalg.lapack.dpotrf(scaled - 10 * SINGULAR * np.eye(len(free)))[1]:
        tied = np.flatnonzero(is_free)[abs(np.linalg.eigh(scaled)[1][:, 0]) > NO_COMPONENT]
        names = listed([surface.names[k] for k in tied[:6]])
        words = f"There is no unique maximum: many values of {names} fit equally well. Drop a column, or add rows."
        report(refusal=SymgenError(words))
