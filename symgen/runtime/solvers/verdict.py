"""Which of a search's ascents reached the maximum, or why none did."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg

from symgen.runtime.errors import SymgenError, listed, number
from symgen.runtime.numerics.rounding import EPSILON
from symgen.runtime.numerics.tolerances import (
    LOGLIK_EQUAL,
    LOGLIK_PLATEAU,
    LOGLIK_TIE,
    LOGLIK_TOO_NOISY,
    SAME_OPTIMUM,
    TINY,
)
from symgen.runtime.solvers.bounded import tied_entries
from symgen.runtime.solvers.context import StartCount, report
from symgen.runtime.solvers.differenced import MOST_BY_NEWTON_ALONE
from symgen.runtime.solvers.newton import NewtonAscent, Optimum
from symgen.runtime.solvers.surface import Surface

_NOT_CONVERGED = "No estimate was found: the search did not converge."
_NOT_UNIQUE = (
    "The search found no unique maximum: at its best point, the likelihood is the same along a whole line of values "
    "of {}. Add rows that tell those values apart, fix a parameter, or pass start=."
)
_CERTAIN = (
    "No estimate exists: the likelihood rises towards 1, where every row is certain. That happens when all the rows "
    "are censored on one side, or the covariates separate the outcomes. Add rows that were seen exactly, or overlap."
)


class Tied(SymgenError):
    """The refusal of a maximum that is a whole line."""


def report_ties(surface: Surface, optimum: Optimum) -> bool:
    """An ascent that holds an entry on a closed end does not see a level line that leads away from there."""
    may_hide = surface.has_closed_ends and surface.has_exact_hessian and np.isfinite(optimum.loglik)
    if tied := may_hide and tied_entries(surface, optimum.point):
        report(refusal=Tied(_NOT_UNIQUE.format(listed(tied[:6]))))
    return bool(tied)


def is_near(surface: Surface, optimum: Optimum, point: np.ndarray, widths: float) -> bool:
    apart = np.where(surface.circular, np.sin((point - optimum.point) / 2) * 2, point - optimum.point)
    return bool((abs(apart) <= widths * optimum.width + 1e-15 * abs(point)).all())


def the_maximum(surface: Surface, optima: list[Optimum], tried: int = 0, frequencies: Any = ()) -> Optimum:
    """If there is none, the highest point reached: the context is told why. `tried` is for a count of the starts.

    `frequencies` has a power for each coordinate that, raised to it, is a frequency. Of aliases, the lowest is taken.
    """
    ranked = sorted(optima, key=lambda optimum: -optimum.loglik)
    found = [optimum for optimum in ranked if optimum.converged]
    if not found or ranked[0].loglik > found[0].loglik + LOGLIK_TIE * (1 + abs(found[0].loglik)):
        report(refusal=SymgenError(_why_not(surface, ranked[0])))
        return _finite(surface, ranked[0])
    level = [
        optimum for optimum in found if optimum.loglik > found[0].loglik - LOGLIK_EQUAL * (1 + abs(found[0].loglik))
    ]
    for k, power in frequencies:
        lowest = min(abs(optimum.point[k]) ** power for optimum in level)
        level = [optimum for optimum in level if abs(optimum.point[k]) ** power <= lowest * (1 + 1e-6)]
    best = level[0]
    is_an_end = len(best.point) == 1 and not surface.inside(best.point)
    if is_an_end and _is_level(surface, best, surface.middle() - best.point):
        report(refusal=SymgenError(_NOT_UNIQUE.format(surface.names[0])))
    for rival in level[1:]:
        if not is_near(surface, best, rival.point, SAME_OPTIMUM):
            words = (
                f"There is no unique maximum: the likelihood is as high at {_place(surface, best)} as at "
                f"{_place(surface, rival)}. Narrow the parameters' spaces to choose between them, or add data."
            )
            report(refusal=SymgenError(words))
    report(StartCount(sum(optimum.starts for optimum in level), tried) if tried else None)
    return best


def unless_levelled_off(surface: Surface, optimum: Optimum) -> Optimum:
    """For a surface with one maximum at most. Far along a ray on which it rises for ever, its gradient rounds to zero.

    The rays tried are the point's parts in the directions whose curvature has faded since the origin, and all of it.
    """
    is_free = ~(surface.transformed | surface.circular)
    if not is_free.any() or not optimum.converged and (optimum.stride.any() or not np.isfinite(optimum.loglik)):
        return optimum
    point, whole = optimum.point, optimum.point * is_free
    rays = _faded_parts(surface, point, is_free) if len(point) <= MOST_BY_NEWTON_ALONE else []
    is_lost = not (top := surface.loglik(point)) > optimum.loglik - LOGLIK_PLATEAU * (1 + abs(optimum.loglik))
    for ray in (*rays, whole):
        onward = (surface.loglik(point + ray / 10**k) for k in range(3))  # A long step may overflow.
        is_level = next(filter(np.isfinite, onward), -np.inf) > top - LOGLIK_TIE
        if is_lost or is_level and surface.loglik(point - ray) < top - LOGLIK_PLATEAU:
            return replace(optimum, converged=False, heading=ray / (abs(point) + abs(ray) + TINY), stride=ray)
    return optimum


def _faded_parts(surface: Surface, point: np.ndarray, is_free: np.ndarray) -> list[np.ndarray]:
    block = np.ix_(is_free, is_free)
    here, before = (-surface.derivatives(at, 0.0)[2][block] for at in (point, point * ~is_free))
    try:
        ratios, axes = linalg.eigh(here, before)
    except ValueError:  # The origin has no curvature to compare with.
        return []
    lengths, counts = axes.T @ before @ point[is_free], np.unique(np.searchsorted(ratios, (1e-3, 1e-6, 1e-9)))
    return [np.eye(len(point))[:, is_free] @ axes[:, :count] @ lengths[:count] for count in counts if count]


def _beside(surface: Surface, optimum: Optimum, distance: float) -> np.ndarray:
    return surface.moved(
        optimum.point, distance * np.where(surface.transformed | (optimum.point == 0), 1, abs(optimum.point))
    )


def _finite(surface: Surface, optimum: Optimum) -> Optimum:
    """On a pole the other parameters have no values, so the best point is taken beside it."""
    point = (
        _beside(surface, optimum, 1e-5)
        if optimum.loglik == np.inf or _rises_to_a_pole(surface, optimum)
        else optimum.point
    )
    return replace(optimum, point=point, loglik=surface.loglik(point))


def _rises_to_a_pole(surface: Surface, optimum: Optimum) -> bool:
    """Whether the objective is lost there, and each tenth of the distance, from either side, gains as much as the
    last.
    """
    if surface.loglik_noise(optimum.point) < LOGLIK_TOO_NOISY and np.isfinite(surface.loglik(optimum.point)):
        return False
    logliks = [[surface.loglik(_beside(surface, optimum, side / 10**k)) for k in range(2, 6)] for side in (1, -1)]
    gains = np.diff(logliks)
    return bool(((gains > LOGLIK_TIE) & (abs(gains / gains[:, :1] - 1) < 0.3)).all())


def _fall_further_on(surface: Surface, optimum: Optimum, k: int, heading: np.ndarray) -> Optimum | None:
    """The profile likelihood beyond the end of an ascent that seemed to run away, if it is lower."""
    held = np.arange(len(heading)) == k
    step = 0.3 * np.sign(heading[k]) * (1 if surface.transformed[k] else abs(optimum.point[k]))
    further = NewtonAscent(surface, surface.moved(optimum.point, held * step), held).run(30)
    return further if further.loglik + surface.loglik_noise(further.point) < optimum.loglik - LOGLIK_PLATEAU else None


def _is_level(surface: Surface, optimum: Optimum, way: np.ndarray, fractions: tuple[float, ...] = (0.5, 1)) -> bool:
    allowed = 64 * EPSILON * (1 + abs(optimum.loglik))
    return all(
        abs(surface.loglik(optimum.point + fraction * way) - optimum.loglik) <= allowed for fraction in fractions
    )


def _level_ridge(surface: Surface, optimum: Optimum) -> list[str]:
    """The coordinates of a line along which the objective is flat, back through the origin as well as onward."""
    for k in np.flatnonzero(surface.transformed):
        others = surface.moved(surface.middle(), np.outer((-3, 0, 3), surface.transformed))[:, k] - optimum.point[k]
        if _is_level(surface, optimum, 1.0 * (np.arange(len(optimum.point)) == k), tuple(others)):
            return [surface.names[k]]
    hessian, free = surface.gradients(optimum.point)[2], ~surface.transformed
    if not (free.any() and np.isfinite(hessian).all()):
        return []
    way = np.zeros(len(free))
    way[free] = np.linalg.eigh(hessian[np.ix_(free, free)])[1][:, -1]
    along = way @ optimum.point
    is_level = _is_level(surface, optimum, way, (1, -1, -along, -along / 2, -2 * along))
    return [name for name, part in zip(surface.names, way, strict=True) if is_level and abs(part) > 1e-3]


def _place(surface: Surface, optimum: Optimum, shown: Any = None) -> str:
    shown = range(len(optimum.point)) if shown is None else shown
    return ", ".join(f"{surface.names[k]} = {optimum.point[k]:.6g}" for k in shown)


def _why_not(surface: Surface, optimum: Optimum) -> str:
    if optimum.loglik == -np.inf:
        return (
            f"No estimate was found: the likelihood is zero or undefined at every value of {listed(surface.names)} "
            "that was tried. Check the data for rows that the family does not allow, change their units, or "
            "pass start=."
        )
    sizes = surface.transform.derivatives(optimum.point)[0]
    is_ordinary = (
        not optimum.stride.any() and (sizes > 1e-12).all() and (np.maximum(sizes, abs(optimum.point)) < 1e12).all()
    )
    if optimum.loglik == np.inf and is_ordinary:
        return (
            f"No estimate exists: the likelihood is unbounded at {_place(surface, optimum)}, where the model fits some "
            f"rows exactly. Add rows that differ from those, drop them, or fix {listed(surface.names, 'or')}."
        )
    if ridge := _level_ridge(surface, optimum):
        is_certain = abs(optimum.loglik) < LOGLIK_EQUAL and surface.loglik(surface.middle()) < -LOGLIK_PLATEAU
        return _CERTAIN if is_certain else _NOT_UNIQUE.format(listed(ridge[:6]))
    if (
        is_ordinary
        and surface.inside(optimum.point)
        and not np.isfinite(np.vstack(surface.gradients(optimum.point)[1:])).all()
    ):
        return (
            f"No estimate was found: at {_place(surface, optimum)} the likelihood has no finite gradient to follow. "
            "Check "
            "for rows at which the formula divides by zero or takes the logarithm of zero, and write those as a case."
        )
    heading = np.where(surface.transformed & (sizes > 1e100), np.sign(optimum.point), optimum.heading)
    speed = abs(heading)
    running = np.flatnonzero((speed >= 0.3 * speed.max()) & (speed > 0))
    falls = {k: _fall_further_on(surface, optimum, k, heading) for k in running[np.argsort(-speed[running])][:3]}
    is_bounded = bool(falls) and all(fall and fall.converged for fall in falls.values())
    running = np.array([k for k in running if not falls.get(k)] or running, int)
    moves = []
    for k in running:
        end = surface.high[k] if heading[k] > 0 else surface.low[k]
        way = f"approaches {number(end)}" if np.isfinite(end) else f"{'grows' if end > 0 else 'falls'} without bound"
        moves.append(f"{surface.names[k]} {way}")
    names = listed([surface.names[k] for k in running] or surface.names, "or")
    if not moves or speed.max() < 5e-4 or is_bounded:
        if _rises_to_a_pole(surface, optimum):
            return (
                f"{_NOT_CONVERGED} The likelihood seems unbounded at {_place(surface, optimum)}, as it is where the "
                f"model fits some rows exactly. Add rows that differ from those, or fix {listed(surface.names, 'or')}."
            )
        return (
            f"{_NOT_CONVERGED} It stopped near {_place(surface, optimum)}, where the likelihood is flat to within "
            f"rounding, or is not smooth. Fix {names}, add data, or pass start=."
        )
    return (
        f"{_NOT_CONVERGED} As far as it could follow (to {_place(surface, optimum, running[:6])}), the likelihood "
        "keeps "
        f"rising as {listed(moves)}, so it may have no maximum. Fix {names}, bound its space, use the family that "
        "this limit gives, or pass start=."
    )
