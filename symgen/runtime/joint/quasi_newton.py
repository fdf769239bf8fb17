"""BFGS on the log-likelihood, whose gradient an E-step gives. EM crawls where nearly all the information is missing."""

from typing import Any, NamedTuple

import numpy as np

from symgen.runtime.classes.fixed_point import EmOptimum
from symgen.runtime.errors import SymgenError
from symgen.runtime.joint.geometry import ParameterCoordinates
from symgen.runtime.joint.inputs import require_margins
from symgen.runtime.joint.kernels import State
from symgen.runtime.joint.sweeps import Sweeps
from symgen.runtime.numerics.rounding import EPSILON

_MOST_REMEMBERED = 2**22
"""Numbers."""
_MOST_TRIALS = 8
_LEVEL_STEPS = 12
_RIDGE_STEPS = 60
_NOISE = 1e-9
"""In each row. Ill-conditioning blurs the objective long before its gradient, which then leads the line search."""
_SUFFICIENT_RISE, _SUFFICIENT_FLATTENING = 1e-4, 0.7


class _Trial(NamedTuple):
    place: np.ndarray
    state: State
    objective: float
    gradient: np.ndarray
    """For each row, so that a step along it is about as long as one of EM."""


def ridge_gain(sweeps: Sweeps) -> float:
    """A ridge may rise for ever towards a supremum at infinity. No inference turns on a gain as small as this."""
    return min(5e-7 * sweeps.count, 1e-3)


def bfgs_ascent(sweeps: Sweeps, point: State, steps: int, tolerance: float, least_gain: float) -> EmOptimum | None:
    """It has converged if the gradient is within `tolerance`, or on a ridge. It also stops where no step gains."""
    return _QuasiNewton(sweeps, point, steps).ascend(tolerance, least_gain)


class _QuasiNewton:
    """The inverse Hessian is the identity plus S'A + A'S, with a row of S and of A for each step."""

    def __init__(self, sweeps: Sweeps, state: State, steps: int) -> None:
        self._sweeps, self._coordinates = sweeps, ParameterCoordinates(sweeps.kernels, state)
        most = int(np.clip(_MOST_REMEMBERED // self._coordinates.size, 10, steps))
        (self._steps, self._corrections), self._taken = np.empty((2, most, self._coordinates.size)), 0

    def ascend(self, tolerance: float, least_gain: float) -> EmOptimum | None:
        if (here := self._trial(np.zeros(self._coordinates.size))) is None:
            return None
        best, history, levels, is_converged = here, [here.objective], [here.objective], False
        ridge = ridge_gain(self._sweeps)
        while self._taken < len(self._steps):
            direction = self._times(here.gradient)
            is_converged = bool(max(np.linalg.norm(direction) / 10, np.linalg.norm(here.gradient)) < tolerance)
            is_converged |= len(levels) > 2 * _RIDGE_STEPS and levels[-1] - levels[-_RIDGE_STEPS] < ridge
            is_level = len(levels) > _LEVEL_STEPS and levels[-1] - levels[-_LEVEL_STEPS] < least_gain
            if is_converged or is_level or (there := self._along(here, direction)) is None:
                break
            self._remember(there.place - here.place, here.gradient - there.gradient)
            if (here := there).objective >= best.objective:
                history.append((best := here).objective)
            levels.append(best.objective)
        return EmOptimum(best.state, history, is_converged)

    def _trial(self, place: np.ndarray) -> _Trial | None:
        sweeps = self._sweeps
        try:
            objective = sweeps.objective(state := sweeps.led(self._coordinates.state_at(place)))
            require_margins(sweeps.kernels.parameter_margins, state)
            gradient = self._coordinates.gradient_at(place, state) / sweeps.count
        except SymgenError:
            return None
        return _Trial(place, state, objective, gradient) if np.isfinite(gradient).all() else None

    def _times(self, vector: np.ndarray) -> Any:
        steps, corrections = self._steps[: self._taken], self._corrections[: self._taken]
        return vector + (corrections @ vector) @ steps + (steps @ vector) @ corrections

    def _remember(self, step: np.ndarray, change: np.ndarray) -> None:
        """A step along which the objective is not concave teaches nothing.

        Where it fell short, as EM's steps do, the symmetric update of rank one learns more, and stays definite.
        """
        curvature, image = step @ change, self._times(change)
        correction = ((1 + change @ image / curvature) / 2 * step - image) / curvature
        if (shortfall := curvature - change @ image) > 0.05 * curvature > 0:
            correction = (step := step - image) / (2 * shortfall)
        self._steps[self._taken], self._corrections[self._taken] = step, correction if curvature > 0 else 0
        self._taken += 1

    def _along(self, here: _Trial, direction: np.ndarray) -> _Trial | None:
        """A line search for Wolfe's conditions. Failing those, the best point that it saw."""
        slope, longest, best = here.gradient @ direction, self._coordinates.longest_step(direction), None
        length, rounding = min(1.0, longest), _NOISE * self._sweeps.count + 8 * EPSILON * abs(here.objective)
        for _ in range(_MOST_TRIALS if slope > 0 else 0):
            trial = self._trial(here.place + length * direction)
            rise = _SUFFICIENT_RISE * length * slope * self._sweeps.count - rounding
            left = -np.inf if trial is None else trial.gradient @ direction / slope
            if trial is None or trial.objective < (best or here).objective + rise or left < -2:
                if best:
                    break
                length, longest = length / 4, length / 4
                continue
            best = trial
            if left < _SUFFICIENT_FLATTENING or length >= longest:
                break
            length = min(length / max(1 - left, 0.02), longest)
        return best
