"""Steps and distances among the states of an ascent, in units that are not the data's."""

from typing import Any

import numpy as np

from symgen.runtime.errors import SymgenError
from symgen.runtime.joint.kernels import JointKernels, State
from symgen.runtime.ranges import Range


class StateGeometry:
    """A real number is measured by its curvature, a positive one by its logarithm, and a probability by its root."""

    def __init__(self, kernels: JointKernels) -> None:
        self._kernels = kernels
        self._coordinates = [own for update in kernels.others for own in update.coordinates]

    def places(self, *points: State) -> list[np.ndarray]:
        """Vectors whose differences are distances."""
        count = points[0][self._kernels.size_keys[self._kernels.rows]]
        parts: list[list[np.ndarray]] = [[np.zeros(1)] for _ in points]
        for key, allowed, information, axes in self._coordinates:
            first = np.asarray(points[0][key])
            unit = _unit(first, allowed, next((p[information] for p in points if information in p), None), axes, count)
            for own, point in zip(parts, points, strict=True):
                value = np.sqrt(point[key]) if allowed.simplex else point[key] - first
                own.append(np.ravel(value * unit) / first.size**0.5)
        return [np.nan_to_num(np.concatenate(own), posinf=0, neginf=0) for own in parts]

    def between(self, before: State, after: State) -> np.ndarray:
        return np.concatenate([np.zeros(1), *(np.ravel(after[key] - before[key]) for key, *_ in self._coordinates)])

    def moved(self, state: State, step: np.ndarray) -> State | None:
        """No entry goes more than nine tenths of the way to an end. None if the point is not allowed."""
        state, step = dict(state), step[1:]
        for key, allowed, *_ in self._coordinates:
            here = state[key]
            value, step = allowed.stepped(here, step[: np.size(here)].reshape(np.shape(here))), step[np.size(here) :]
            if not np.all(allowed.contains(value)):
                return None
            state[key] = value
        try:
            for update in (update for update in self._kernels.others if update.refresh):
                state |= update.refresh(**state)  # type: ignore[misc]
        except SymgenError:
            return None
        return state

    def leaves_an_end(self, before: State, after: State) -> bool:
        return any(allowed.leaves_an_end(before[key], after[key]) for key, allowed, *_ in self._coordinates)


def _unit(value: np.ndarray, allowed: Range, information: Any, axes: str, count: float) -> Any:
    """What turns a small change of each entry into a distance."""
    if allowed.definite:
        scale = np.sqrt(np.diagonal(value, axis1=-2, axis2=-1))
        return 1 / (scale[..., None] * scale[..., None, :])
    if allowed.simplex:
        return 1.0
    if np.isfinite(allowed.low) or np.isfinite(allowed.high):
        return 1 / np.maximum(np.minimum(value - allowed.low, allowed.high - value), 1e-300)
    if information is None:
        return 1 / np.maximum(abs(value), 1)
    kept = "".join(sorted(set(axes)))
    curvature = np.einsum(f"{axes}->{kept}", np.asarray(information, float))
    return np.sqrt(curvature / count).reshape([n if chr(97 + k) in kept else 1 for k, n in enumerate(value.shape)])
