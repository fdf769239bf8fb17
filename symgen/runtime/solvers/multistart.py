"""Newton ascents from many starts, until the best of their ends has been found again."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from symgen.runtime.numerics.tolerances import DIFFERENCE_STEP, LOGLIK_EQUAL, LOGLIK_PLATEAU, LOGLIK_TIE, SAME_OPTIMUM
from symgen.runtime.solvers.barrier import on_the_boundary
from symgen.runtime.solvers.context import current_context
from symgen.runtime.solvers.newton import MAX_STEPS, NewtonAscent, Optimum
from symgen.runtime.solvers.plain import ascent
from symgen.runtime.solvers.surface import Surface
from symgen.runtime.solvers.verdict import is_near

Limit = Callable[[np.ndarray], bool]
PILOT_ROWS_OF_A_SEARCH = 1500
_CONFIRMATIONS = 3
_MOST_FURTHER_STARTS = 40
_MOST_WITH_CORNERS = 8


class Multistart:
    def __init__(self, surface: Surface, pinned: np.ndarray | None = None, limits: Iterable[Limit] = ()) -> None:
        self.surface, self._pinned, self._limits = surface, pinned, list(limits)
        self.tried, self.has_scanned = 0, False
        self._curved: tuple[Any, Any] = None, None
        self._ends: list[tuple[Optimum, bool]] = []
        """Each with whether it is within the limits."""

    @property
    def optima(self) -> list[Optimum]:
        """Each distinct end once. Those beyond a limit count only while no maximum is within them."""
        has_one = any(optimum.converged and is_within for optimum, is_within in self._ends)
        return [optimum for optimum, is_within in self._ends if is_within or not has_one]

    def hessian_at(self, point: np.ndarray) -> np.ndarray:
        if point is not self._curved[0]:
            self._curved = point, self.surface.gradients(point, None, 0.0)[2]
        return self._curved[1]

    def restrict(self, limit: Limit) -> None:
        self._limits.append(limit)
        self._ends = [(optimum, is_within and limit(optimum.point)) for optimum, is_within in self._ends]

    @property
    def best(self) -> Optimum:
        """Of two that are level, the one that converged."""
        return max(
            self.optima, key=lambda optimum: optimum.loglik + LOGLIK_TIE * optimum.converged * (1 + abs(optimum.loglik))
        )

    def ascend_from(self, starts: Iterable[np.ndarray]) -> None:
        for start in starts:
            if not any(is_near(self.surface, optimum, start, 0.2) for optimum in self.optima if optimum.converged):
                self.add(self.ascended(start))

    def ascended(self, start: np.ndarray) -> Optimum:
        known = [optimum for optimum, _ in self._ends if optimum.converged]
        if self._pinned is None:
            optimum = ascent(self.surface, self.surface.improved(start), known)
        else:
            optimum = NewtonAscent(self.surface, self.surface.improved(start), self._pinned).run(known=known)
        is_stuck = (
            not optimum.converged and self._pinned is None and all(optimum.loglik > p.loglik for p in self.optima)
        )
        if not optimum.converged and self._pinned is None and (found := on_the_boundary(self.surface, start, optimum)):
            return found
        return is_stuck and _at_a_corner(self.surface, optimum) or optimum

    def add(self, optimum: Optimum) -> None:
        self.tried += optimum.starts
        for k, (other, is_within) in enumerate(self._ends):
            if optimum.converged and other.converged and is_near(self.surface, other, optimum.point, SAME_OPTIMUM):
                self._ends[k] = replace(other, starts=other.starts + optimum.starts), is_within
                return
        self._ends.append((optimum, all(limit(optimum.point) for limit in self._limits)))

    def ascend_from_stated(self, stated: np.ndarray) -> None:
        """The coordinates that are NaN first adapt to the others."""
        if (held := ~np.isnan(stated)).any():
            start = np.where(held, stated, self.best.point)
            if not held.all():
                fresh = np.where(held, stated, self.surface.middle())
                ends = [NewtonAscent(self.surface, point, held).run() for point in (start, fresh)]
                start = max(ends, key=lambda optimum: optimum.loglik).point
            self.add(self.ascended(start))

    def confirm(self, starts: Iterator[np.ndarray], at_least: int = 0) -> None:
        """Go on while the starts disagree. More distinct maxima call for more starts, as more may lie unseen."""
        if current_context().warm:
            return
        if self.best.converged:
            for start in _along_a_flat_direction(self.surface, self.best, self.hessian_at(self.best.point)):
                self._add_unless_a_pole(self.ascended(start))
        for count in range(_MOST_FURTHER_STARTS):
            if count >= at_least and self._is_confirmed():
                break
            self._add_unless_a_pole(self.ascended(next(starts)))
        # In a long curved valley the best ascent may only have run out of steps. Logarithms often straighten one.
        if (best := self.best).steps == MAX_STEPS and len(best.point) <= _MOST_WITH_CORNERS:
            for surface in (self.surface.keeping_signs(best.point), self.surface):
                point = NewtonAscent(surface, best.point, self._pinned).run(5 * MAX_STEPS).point
                if (further := NewtonAscent(self.surface, point, self._pinned).run(20)).converged:
                    self.add(further)
                    break

    def _add_unless_a_pole(self, optimum: Optimum) -> None:
        """Many likelihoods have a pole where a scale shrinks onto one row. It is not sought out."""
        if optimum.converged or optimum.levels_off or not self.best.converged:
            self.add(optimum)
        else:
            self.tried += 1

    def _is_confirmed(self) -> bool:
        best = self.best
        if best.loglik == np.inf:
            return True
        slack = (LOGLIK_TIE if best.converged else LOGLIK_PLATEAU) * (1 + abs(best.loglik))
        reached = sum(optimum.starts for optimum in self.optima if optimum.loglik >= best.loglik - slack > -np.inf)
        if not any(is_within for _, is_within in self._ends):
            return self.tried >= 20
        if not best.converged:
            return self.tried >= (8 if reached >= _CONFIRMATIONS or not best.levels_off and reached else 20)
        maxima = (
            0 if self.has_scanned else sum(optimum.converged for optimum in self.optima)
        )  # A scan has seen them all.
        return reached == self.tried or reached >= _CONFIRMATIONS and self.tried >= 4 * maxima

    def on_all_rows(self, surface: Surface) -> list[Optimum]:
        """From the promising maxima of a pilot sample. Empty if the pilot is no safe guide."""
        ranked = sorted(self.optima, key=lambda optimum: -optimum.loglik)
        sound = [
            optimum
            for optimum in ranked
            if optimum.converged and (surface.inside(optimum.point) or surface.has_many_ends)
        ]
        if not sound or any(p.loglik > ranked[0].loglik - 0.01 and all(p is not s for s in sound) for p in ranked):
            return []
        promising = [optimum for optimum in sound[:4] if optimum.loglik > ranked[0].loglik - 0.1]
        optima = [replace(Multistart(surface).ascended(_nearer(surface, p.point)), starts=p.starts) for p in promising]
        return optima if max(optima, key=lambda optimum: optimum.loglik).converged else []


def _along_a_flat_direction(surface: Surface, optimum: Optimum, hessian: np.ndarray) -> list[np.ndarray]:
    """Where the Hessian is all but singular, Newton's method also settles on a point of inflection."""
    curvature = -hessian
    scale = np.sqrt(curvature.diagonal())
    if not (surface.inside(optimum.point) and np.isfinite(scaled := curvature / scale / scale[:, None]).all()):
        return []
    eigenvalues, axes = np.linalg.eigh(scaled)
    lengths = (-1, -0.3, 0.3, 1) if eigenvalues[0] < 1e-7 else ()
    return [surface.moved(optimum.point, length * axes[:, 0] / scale) for length in lengths]


def _nearer(surface: Surface, start: np.ndarray) -> np.ndarray:
    """An ascent on a larger pilot saves a step on all the rows."""
    if surface.is_streamed or not surface.rows or len(surface.rows) < 1000 * PILOT_ROWS_OF_A_SEARCH:
        return start
    optimum = ascent(surface.on(len(surface.rows) // 100), start)
    return optimum.point if optimum.converged and surface.inside(optimum.point) else start


def _at_a_corner(surface: Surface, optimum: Optimum) -> Optimum | None:
    """A maximum at which the derivative in some coordinates jumps from positive to negative."""
    if len(optimum.point) > _MOST_WITH_CORNERS or not (np.isfinite(optimum.loglik) and surface.inside(optimum.point)):
        return None
    point, held = optimum.point, np.zeros(len(optimum.point), bool)
    for k in range(len(point)):
        if (corner := _corner(surface, point, k)) is not None:
            held[k] = True
            found = NewtonAscent(surface, np.where(np.arange(len(point)) == k, corner, point), held).run()
            point = found.point
            if found.converged and all(_corner(surface, point, j) is not None for j in np.flatnonzero(held).tolist()):
                width = np.where(held, 1e-6 * abs(point), found.width)
                return replace(found, width=width) if found.loglik >= optimum.loglik - LOGLIK_EQUAL else None
    return None


def _corner(surface: Surface, point: np.ndarray, k: int) -> float | None:
    def derivative(value: float) -> float:
        return float(surface.gradients(np.where(np.arange(len(point)) == k, value, point))[1][k])

    reach = DIFFERENCE_STEP * (
        surface.transform.derivatives(point)[0][k] if surface.transformed[k] else abs(point[k]) or 1.0
    )
    if not (left := derivative(point[k] - reach)) > 0 > (right := derivative(point[k] + reach)):
        return None
    bracket = point[k] - reach, point[k] + reach
    corner = scipy.optimize.bisect(lambda value: np.nan_to_num(derivative(value)), *bracket, xtol=1e-12 * reach)
    # Closer in, a smooth maximum's derivative vanishes, and a pole's grows.
    jump = derivative(corner - 1e-4 * reach) - derivative(corner + 1e-4 * reach)
    noise = surface.grad_noise(np.where(np.arange(len(point)) == k, corner + 1e-4 * reach, point))[0][k]
    is_kink = 0.9 < jump / (left - right) < 1.1 and noise < 1e-3 * jump
    return float(f"{corner:.14g}") if is_kink else None
