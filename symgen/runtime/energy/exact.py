"""The maximum of an energy's exact likelihood, by L-BFGS in coordinates that do not depend on the data's units."""

from typing import Any, NamedTuple

import numpy as np
import scipy

from symgen.runtime.energy.likelihood import EnergyLikelihood, parameter_units
from symgen.runtime.errors import Breakdown
from symgen.runtime.joint.geometry import FreeCoordinates
from symgen.runtime.joint.kernels import State

_MOST_ROUNDS, _MOST_QUASI_NEWTON_STEPS = 25, 1500
_FLAT, _NEARLY_FLAT = 1e-8, 1e-6
"""Gradients for each row, in scaled coordinates: the aim, and what serves where rounding stops the search."""
_ALWAYS_WHITENED, _MOST_WHITENED = 60, 1000
"""Numbers of parameters. Whitening takes a gradient for each."""


class EnergyOptimum(NamedTuple):
    params: State
    history: list[float]
    converged: bool
    drift: State | None = None
    """If the objective rises for ever: the direction, in scaled coordinates."""


def energy_maximum(likelihood: EnergyLikelihood, params: State) -> EnergyOptimum:
    """Each round centres and scales the coordinates afresh. Later ones whiten them by the Hessian."""
    history: list[float] = []
    for number in range(_MOST_ROUNDS):
        search = _Round(likelihood, params)
        is_whitened = number > 0 and search.size <= _MOST_WHITENED
        end, is_flat, path = search.descent(np.zeros(search.size), search.whitening() if is_whitened else None)
        history += [-level * search.count for level, _ in path]
        params = search.coordinates.values_at(end)
        if (drift := search.drift(path)) is not None:
            return EnergyOptimum(params, history, False, search.coordinates.parts_of(drift))
        is_settled = path[0][0] - path[-1][0] < 1e-10
        wants_whitening = search.size <= _ALWAYS_WHITENED or _has_offsets(likelihood)
        if is_flat and (is_settled and number or not wants_whitening):
            return EnergyOptimum(params, history, True)
        if number > 1 and path[0][0] == path[-1][0]:
            break
    return EnergyOptimum(params, history, False)


def _has_offsets(likelihood: EnergyLikelihood) -> bool:
    """A column far from zero hides a direction of small curvature from a gradient test."""
    kernels = likelihood.kernels
    columns = (likelihood.state[kernels.variables[name].key] for name in kernels.data + kernels.given)
    return any(np.any((abs(own.mean(axis=0)) > 100 * (spread := own.std(axis=0))) & (spread > 0)) for own in columns)


class _Round:
    def __init__(self, likelihood: EnergyLikelihood, params: State) -> None:
        kernels, state = likelihood.kernels, likelihood.state | params
        units = parameter_units(kernels, state)
        variables = (kernels.variables[name] for name in kernels.params)
        self.coordinates = FreeCoordinates({v.key: (state[v.key], v.allowed, units[v.key]) for v in variables}, True)
        self._likelihood, self.size = likelihood, self.coordinates.size
        self.count, self._worst = state[kernels.size_keys[kernels.rows]], np.nan

    def _loss(self, place: np.ndarray) -> tuple[float, np.ndarray]:
        """For each row. Where the normaliser diverges it is high, and the line search turns back."""
        try:
            value, slopes = self._likelihood.with_prior(params := self.coordinates.values_at(place))
            gradient = self.coordinates.pulled(place, params, slopes)
        except Breakdown:
            value = np.nan
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            return self._worst, np.full(self.size, np.inf if np.isnan(self._worst) else 0)
        self._worst = np.fmax(self._worst, (abs(value) - value) / self.count + 1)
        return -value / self.count, -gradient / self.count

    def whitening(self) -> np.ndarray:
        here = self._loss(np.zeros(self.size))[1]
        hessian = np.array([self._loss(step)[1] - here for step in 1e-6 * np.eye(self.size)]) / 1e-6
        curvatures, axes = np.linalg.eigh(np.nan_to_num(hessian + hessian.T, posinf=0, neginf=0) / 2)
        return axes / np.sqrt(np.maximum(abs(curvatures), 1e-9 * abs(curvatures).max() or 1))

    def descent(self, origin: np.ndarray, basis: Any) -> tuple[np.ndarray, bool, list[tuple[float, np.ndarray]]]:
        """Where it ends, whether the gradient vanishes there, and the losses and places on the way."""

        def placed(t: np.ndarray) -> np.ndarray:
            return origin + (t if basis is None else basis @ t)

        def loss(t: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self._loss(placed(t))
            if not path:
                path.append((value, origin))
            return value, gradient if basis is None else gradient @ basis

        def note(intermediate_result: Any) -> None:
            path.append((intermediate_result.fun, placed(intermediate_result.x)))

        path: list[tuple[float, np.ndarray]] = []
        options = {"maxiter": _MOST_QUASI_NEWTON_STEPS, "ftol": 1e-15, "gtol": _FLAT, "maxcor": 30, "maxls": 40}
        found = scipy.optimize.minimize(loss, 0 * origin, jac=True, method="L-BFGS-B", callback=note, options=options)
        is_valid = path[-1][0] < self._worst
        return path[-1][1], bool(is_valid and abs(found.jac).max() < _NEARLY_FLAT), path

    def drift(self, path: list[tuple[float, np.ndarray]]) -> np.ndarray | None:
        """The last, long stretch that gained little, if the objective is no worse as far again beyond it."""
        level, end = path[-1]
        loss, before = next((point for point in reversed(path) if point[0] > level + 1e-5), path[0])
        step = end - before
        if step @ step < 1 or loss - level > 1e-3 * (step @ step) or loss - level < 1e-9:
            return None
        beyond, _, (*_, (lowest, _)) = self.descent(end + 2 * step, None)
        return step if (beyond - end) @ step > step @ step and -1e-5 < lowest - level < 1e-9 else None
