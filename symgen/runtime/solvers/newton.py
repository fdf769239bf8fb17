"""Safeguarded Newton ascent from one starting point."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from operator import add, truediv
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from symgen.runtime.numerics.quick import all_hold
from symgen.runtime.numerics.rounding import EPSILON
from symgen.runtime.numerics.tolerances import (
    LOGLIK_LEVEL,
    LOGLIK_PLATEAU,
    OPTIMUM_ERROR,
    SAME_OPTIMUM,
    STEP_CONVERGED,
    TINY,
    ZERO_EIGENVALUE,
)
from symgen.runtime.ranges import Range
from symgen.runtime.solvers.surface import Surface

MAX_STEPS = 200


@dataclass(frozen=True)
class Optimum:
    """Where an ascent ended."""

    point: np.ndarray
    loglik: float
    converged: bool
    width: np.ndarray
    """How far each coordinate can move before the objective falls appreciably."""
    heading: np.ndarray
    """The last few real steps, in transformed coordinates.

    Where the ascent did not converge, it shows what runs away.
    """
    stride: np.ndarray
    """That step, in the coordinates themselves."""
    steps: int = 0
    levels_off: bool = True
    """Whether the last steps gained next to nothing, as towards a limit and unlike towards a pole."""
    starts: int = 1
    """How many ended here."""


def reached_among(known: Sequence[Optimum], point: np.ndarray, widths: float = SAME_OPTIMUM) -> Optimum | None:
    near = (other for other in known if all_hold(abs(point - other.point) <= widths * other.width))
    return next((replace(other, starts=1) for other in near), None)


class Direction(NamedTuple):
    step: np.ndarray
    gain: float
    """What the step adds to the objective, if the surface is quadratic."""
    concave: bool
    inverse: np.ndarray
    """Of minus the Hessian, with zeros for the pinned coordinates."""


def newton_direction(gradient: np.ndarray, hessian: np.ndarray, free: np.ndarray) -> Direction | None:
    """Newton's step, turned uphill where the surface is not concave. None where the gradients are not finite."""
    block = np.s_[:, :] if all_hold(free) else np.ix_(free, free)
    grad, curvature = gradient[free], -hessian[block]
    scale = np.sqrt(abs(curvature.diagonal()))
    if not scale.min(initial=1) > 1e-150:
        scale = np.where(scale > 1e-150, scale, np.where(grad == 0, 1.0, 1e-3 * abs(grad)))
    if not (all_hold(np.isfinite(grad)) and all_hold(np.isfinite(scaled := curvature / scale / scale[:, None]))):
        return None
    own, is_concave = _uphill_inverse(scaled)
    inverse, step = np.zeros(hessian.shape), np.zeros(len(gradient))
    inverse[block] = own = own / scale / scale[:, None]
    step[free] = way = own @ grad
    return Direction(step, float(way @ grad / 2), is_concave, inverse)


def _uphill_inverse(scaled: np.ndarray) -> tuple[np.ndarray, bool]:
    """With its eigenvalues made positive, and whether they were. The inverse's trace bounds the least of them."""
    factor, failed = linalg.lapack.dpotrf(scaled) if len(scaled) else (scaled, True)
    if not failed:
        root = linalg.lapack.dtrtri(factor)[0]
        if (inverse := root @ root.T).trace() < 1e-3 / ZERO_EIGENVALUE:
            return inverse, True
    eigenvalues, axes = np.linalg.eigh(scaled)
    return (axes / np.maximum(abs(eigenvalues), ZERO_EIGENVALUE)) @ axes.T, bool((eigenvalues > ZERO_EIGENVALUE).all())


def plain_newton(gradients: Callable[..., Any], ranges: Collection[Range], rows: Any) -> Any:
    """The point and its objective, on half lines, in plain numbers. It gives up unless all goes by the book.

    The distances t from the ends grow in common by Newton's step in 1/t, which is exact for a log(t) - b t. What is
    left of each step is taken in log(t).
    """
    lows = [np.float64(own.low) for own in ranges if math.isfinite(own.low) and own.high == math.inf]
    distances, last = [1.0] * (count := len(lows)), math.inf
    for _ in range(12 if count == len(ranges) else 0):
        loglik, gradient, hessian = gradients(rows, *map(add, lows, distances))
        if count == 1:
            way = [float(-gradient[0] / hessian[0][0] if hessian[0][0] < 0 else gradient[0] * 1e100)]
        elif (solved := linalg.lapack.dposv(np.negative(hessian), gradient))[2]:
            return None
        else:
            way = solved[1].tolist()
        steps = [*map(truediv, way, distances)]
        common, reach = sum(steps) / count, sum(map(abs, steps))
        shrinkage = 0.1 if common > 0.9 else 10 if common < -9 else 1 - common
        for k, step in enumerate(steps):
            rest = step - common
            distances[k] *= math.exp(rest if abs(rest) < 1.5 else math.copysign(1.5, rest)) / shrinkage
            if not (1e-4 < distances[k] < 1e4 and reach < math.inf):
                return None
        if reach < STEP_CONVERGED:
            is_sure = reach <= last**1.5 < 1e-3 and hessian[0][0] < 0
            return (np.array([*map(add, lows, distances)]), float(loglik)) if is_sure else None
        last = reach
    return None


class NewtonAscent:
    """One ascent. A coordinate is pinned when the caller says so, or when it reaches a closed end."""

    def __init__(self, surface: Surface, start: np.ndarray, pinned: np.ndarray | None = None) -> None:
        self.surface = surface
        self.free = np.ones(len(start), bool) if pinned is None else ~pinned
        self.heading = np.sign(start - surface.middle()) * 1e-3 * surface.transformed
        self.stride = np.zeros(len(start))
        on_ends = self.free & ((start == surface.low) & surface.closed[0] | (start == surface.high) & surface.closed[1])
        self._left_from = {k: surface.middle()[k] for k in np.flatnonzero(on_ends).tolist()}
        self.free &= ~on_ends
        self._releases = self._steps = 0
        self._logliks: list[float] = []
        self._path: list[np.ndarray] = []
        self._go(start)

    def run(self, most_steps: int = MAX_STEPS, known: Sequence[Optimum] = (), to_beat: float = -np.inf) -> Optimum:
        """It stops early where Newton's step leads to one of the `known` maxima, or to one well below `to_beat`."""
        for self._steps in range(1, most_steps + 1):
            if self.direction is None and not self._release() or self.loglik == np.inf:
                break
            is_near = self.direction and self.direction.concave and self.direction.gain < SAME_OPTIMUM**2
            if is_near and (reached := reached_among(known, self.point)):
                return reached
            if is_near and self.loglik < to_beat - 1e-3 and not self._left_from:
                return Optimum(self.point, self.loglik, False, self._width(), self.heading, self.stride)
            if not (self._advance() or self._release()):
                converged = self._is_maximum()
                # Right beside a closed end the gradients may all be rounding. There the others can make up a slight
                # loss.
                nearer = np.where(self.point - self.surface.low < self.surface.high - self.point, -1.0, 1.0)
                if converged or not self._pin(nearer * self.free, slack=1e-11):
                    return self._optimum(converged)
        return self._optimum(False)

    def _go(self, point: np.ndarray) -> None:
        self.point = point
        self._path.append(point)
        self.loglik, gradient, hessian = self.surface.gradients(point)
        self._logliks.append(self.loglik)
        self.direction = newton_direction(gradient, hessian, self.free) if np.isfinite(self.loglik) else None

    def _width(self) -> np.ndarray:
        width = np.sqrt(self.direction.inverse.diagonal()) if self.direction else np.ones(len(self.point))
        return np.minimum(width, self.surface.longest_widths)

    def _resolution(self) -> np.ndarray:
        """The shortest step that a float can take."""
        shortest = 4 * EPSILON * abs(self.point) / self.surface.transform.derivatives(self.point)[0]
        return np.where(shortest < np.inf, shortest, 0.0)

    def _advance(self) -> bool:
        if self.direction is None:
            return False
        step, gain, concave, _ = self.direction
        reach = abs(step) / np.maximum(self._width(), TINY)
        if concave and (reach < 0.03).all():
            if (abs(step) <= STEP_CONVERGED * self._width() + self._resolution()).all():
                return False
            # So near the top, objective values may differ by less than their rounding. The gradients still tell.
            before = self.point, self.loglik, self.direction
            self._go(self.surface.moved(self.point, step))
            if self.direction is not None and self.direction.gain < 0.5 * gain:
                return True
            self.point, self.loglik, self.direction = before
        return self._pin(step) or self._line_search(step, gain if concave else 0.0)

    def _line_search(self, step: np.ndarray, gain: float) -> bool:
        surface = self.surface
        longest = abs(step[surface.transformed | surface.circular]).max(initial=0)
        first = step = step * min(1.0, 3 / longest) if longest else step
        for attempt in range(60):
            if (abs(step) <= self._resolution()).all():
                return False
            if (best := self._trusted_loglik(step, self.loglik)) > self.loglik:
                break
            step = step / (2 if attempt < 3 else 8)
        else:
            return False
        # A surface that rises more than a quadratic would is worth a longer stride.
        for _ in range(6 if step is first and not 0 < best - self.loglik < 1.2 * gain or longest > 3 else 0):
            if (further := self._trusted_loglik(2 * step, best)) <= best:
                break
            step, best = 2 * step, further
        point = surface.moved(self.point, step)
        relative = (point - self.point) / np.maximum(abs(point) + abs(self.point), TINY)
        self.heading = 0.7 * self.heading + np.where(surface.transformed, step, 2 * relative)
        self.stride = point - self.point
        self._go(point)
        return True

    def _trusted_loglik(self, step: np.ndarray, to_beat: float) -> float:
        """A long step, or a slight gain, counts only if the gain is more than rounding."""
        point = self.surface.moved(self.point, step)
        if not ((point > self.surface.low) & (point < self.surface.high) | ~self.free).all():
            return -np.inf
        loglik = self.surface.loglik(point)
        far = np.where(self.surface.transformed, abs(step) > 1.5, abs(point) > 4 * abs(self.point)).any()
        if loglik > to_beat and (far or loglik < to_beat + LOGLIK_LEVEL) and loglik < np.inf:
            return loglik if loglik - self.surface.loglik_noise(point) > to_beat else -np.inf
        return loglik

    def _pin(self, step: np.ndarray, slack: float = 8 * EPSILON) -> bool:
        """Jump to a closed end that the ascent is making for, if it is no lower."""
        surface = self.surface
        if not surface.has_closed_ends:
            return False
        for k in np.flatnonzero(np.where(step > 0, surface.closed[1], surface.closed[0]) & (abs(step) > 0.3)):
            point = self.point.copy()
            point[k] = surface.high[k] if step[k] > 0 else surface.low[k]
            if surface.loglik(point) >= self.loglik - slack * (1 + abs(self.loglik)) and self._releases < 3 + len(step):
                self._left_from[int(k)] = self.point[k]
                self.free[k], self.heading = False, np.where(np.arange(len(step)) == k, step, 0.0)
                self._go(point)
                return True
        return False

    def _release(self) -> bool:
        """Leave a closed end, if the surface rises away from it."""
        to_beat = self.loglik + 4 * EPSILON * (1 + abs(np.nan_to_num(self.loglik))) if self._left_from else math.inf
        for k, origin in self._left_from.items():
            for fraction in (0.3, 1e-2, 1e-4, 1e-6, 1e-9, 1e-12, 1e-15):
                point = self.point.copy()
                point[k] += fraction * (origin - point[k])
                if self.surface.loglik(point) > to_beat:
                    del self._left_from[k]
                    self.free[k], self._releases = True, self._releases + 1
                    self._go(point)
                    return True
        return False

    def _is_maximum(self) -> bool:
        """Whether the gradient is zero, and rounding cannot account for that."""
        if self.direction is None or not self.direction.concave:
            return False
        in_grad, in_curvature = self.surface.grad_noise(self.point)
        error = abs(self.direction.inverse) @ np.where(self.free, in_grad, 0)
        in_curvature = (self.direction.inverse.diagonal() * in_curvature)[self.free].max(initial=0)
        allowed = OPTIMUM_ERROR * self._width() + 4 * error + self._resolution()
        is_sure = (error <= SAME_OPTIMUM * self._width()).all() and not in_curvature > 1
        is_sure = is_sure or (error <= self._width()).all() and in_curvature < 1e3 and self._is_repeatable()
        return bool(is_sure and (abs(self.direction.step) <= allowed).all()) and not self._rises_further()

    def _is_repeatable(self) -> bool:
        """Whether Newton's step leads back here from points with other rounding. The bound on that rounding takes the
        gradient's entries as independent, which is far too cautious where parameters are highly correlated."""
        assert self.direction is not None
        for sign in (1, -1, 2, -2):
            away = sign * 1e-6 * self.direction.inverse @ (self.free / np.maximum(self._width(), TINY))
            _, gradient, hessian = self.surface.gradients(self.surface.moved(self.point, away))
            back = newton_direction(gradient, hessian, self.free)
            if back is None or not (abs(away + back.step) <= 2 * OPTIMUM_ERROR * self._width()).all():
                return False
        return True

    def _rises_further(self) -> bool:
        """On an ascent that flattens out for ever, the width grows so fast that every step looks small beside it."""
        assert self.direction is not None
        unbounded = self.free & ~self.surface.transformed & ~self.surface.circular
        width = self._width()
        for k in np.flatnonzero(unbounded & (abs(self.point) > 10) & (width > 100 * abs(self.point))):
            further = self.point + (np.arange(len(width)) == k) * np.sign(self.point) * 0.05 * width
            if self.surface.loglik(further) > self.loglik - LOGLIK_LEVEL:
                self.heading = np.sign(further - self.point)
                return True
        if not (self.stride * unbounded).any():
            return False
        # The inverse Hessian turns the last stride towards the flattest direction.
        stride = np.where(unbounded, self.stride, 0) / abs(self.stride * unbounded).max()
        way = self.direction.inverse @ stride
        probe = self.surface.moved(self.point, 0.05 * way / np.sqrt(way @ stride))
        return self.surface.loglik(probe) > self.loglik - LOGLIK_LEVEL

    def _optimum(self, converged: bool) -> Optimum:
        width = self._width() * self.surface.transform.derivatives(self.point)[0]
        if converged and self.direction is not None:
            return Optimum(
                self.surface.moved(self.point, self.direction.step),
                self.loglik + self.direction.gain,
                True,
                width,
                self.heading,
                self.stride,
            )
        levels_off = self.loglik - self._logliks[len(self._logliks) * 3 // 4 - 1] < LOGLIK_PLATEAU
        return Optimum(
            self.point, self._last_sure_loglik(), False, width, self.heading, self.stride, self._steps, levels_off
        )

    def _last_sure_loglik(self) -> float:
        """An ascent that runs away may end where rounding has raised the objective, or has left nothing of it."""
        for point in reversed(self._path):
            if (noise := self.surface.loglik_noise(point)) < 1e50:
                return self.surface.loglik(point) - noise
        return -np.inf
