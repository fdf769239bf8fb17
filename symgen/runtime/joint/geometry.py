"""Steps and distances among the states of an ascent, in units that are not the data's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from symgen.runtime.errors import Breakdown
from symgen.runtime.joint.elementary import cholesky_of
from symgen.runtime.joint.kernels import JointKernels, State
from symgen.runtime.numerics.transform import Transform
from symgen.runtime.ranges import Range

_LONGEST_LOG_STEP = 2.0
"""Next to an end the gradient vanishes, so a step that overshot to there would stay."""


class StateGeometry:
    """A real number is measured by its curvature, a positive one by its logarithm, and a probability by its root."""

    def __init__(self, kernels: JointKernels) -> None:
        self._kernels = kernels

    def places(self, *points: State) -> list[np.ndarray]:
        """Vectors whose differences are distances."""
        count = points[0][self._kernels.size_keys[self._kernels.rows]]
        places, end = (
            np.zeros((len(points), 1 + sum(np.size(points[0][key]) for key, *_ in self._kernels.coordinates))),
            1,
        )
        for key, allowed, information, axes in self._kernels.coordinates:
            first = np.asarray(points[0][key], float)
            curvatures = next((point[information] for point in points if information in point), None)
            unit = _unit(first, allowed, curvatures, axes, count) / first.size**0.5
            parts = places[1:, end : (end := end + first.size)]
            for part, point in zip(parts, points[1:], strict=True):
                part[:] = np.ravel(
                    (np.sqrt(point[key]) - np.sqrt(first) if allowed.simplex else point[key] - first) * unit
                )
        return list(places if np.isfinite(places.sum()) else np.where(np.isfinite(places), places, 0))

    def between(self, before: State, after: State) -> np.ndarray:
        steps = (np.ravel(after[key] - before[key]) for key, *_ in self._kernels.coordinates)
        return np.concatenate([np.zeros(1), *steps])

    def moved(self, state: State, step: np.ndarray, before: State | None = None) -> State | None:
        """No entry goes more than nine tenths of the way to an end. None if the point is not allowed."""
        state, step = dict(state), step[1:]
        for key, allowed, *_ in self._kernels.coordinates:
            here = np.asarray(state[key])
            state[key], step = allowed.stepped(here, step[: here.size].reshape(here.shape)), step[here.size :]
            if not allowed.contains_all(state[key]):
                return None
        try:
            for own in self._kernels.others:
                state |= own.refresh(**state) if own.refresh else {}
        except Breakdown:
            return None
        return state

    def leaves_an_end(self, before: State, after: State) -> bool:
        return any(allowed.leaves_an_end(before[key], after[key]) for key, allowed, *_ in self._kernels.coordinates)


def _unit(value: np.ndarray, allowed: Range, information: Any, axes: str, count: float) -> Any:
    """What turns a small change of each entry into a distance."""
    if allowed.definite:
        scale = np.sqrt(np.diagonal(value, axis1=-2, axis2=-1))
        return 1 / (scale[..., None] * scale[..., None, :])
    if allowed.simplex:
        return 1.0
    if np.isfinite(allowed.low) or np.isfinite(allowed.high):
        room = value - allowed.low if allowed.high == np.inf else np.minimum(value - allowed.low, allowed.high - value)
        return 1 / np.maximum(room, 1e-300)
    if information is None:
        return 1 / np.maximum(abs(value), 1)
    kept = "".join(sorted(set(axes)))
    curvature = np.einsum(f"{axes}->{kept}", np.asarray(information, float))
    return np.sqrt(curvature / count).reshape([n if chr(97 + k) in kept else 1 for k, n in enumerate(value.shape)])


class _OnLine:
    """Coordinates t of one parameter, which is `origin` at t = 0. `pulled` turns a gradient into one in t."""

    logarithms: Any = 0.0
    """For each entry, the change in a logarithm for a unit of t."""

    def __init__(self, origin: np.ndarray, unit: Any) -> None:
        self.origin, self._scale = origin, None if np.all(unit == 1) else np.where(unit > 0, 1 / unit, 0)

    def value(self, t: np.ndarray) -> Any:
        return self.origin + (t if self._scale is None else self._scale * t)

    def pulled(self, t: np.ndarray, value: Any, gradient: Any) -> Any:
        return gradient if self._scale is None else self._scale * gradient


class _BesideEnds(_OnLine):
    logarithms = 1.0

    def __init__(self, origin: np.ndarray, allowed: Range) -> None:
        self.origin, self._transform = origin, Transform(allowed.low, allowed.high)
        self._centre = self._transform.coordinate(origin)

    def value(self, t: np.ndarray) -> Any:
        return self._transform.value(self._centre + t)

    def pulled(self, t: np.ndarray, value: Any, gradient: Any) -> Any:
        return np.where(np.isfinite(self._centre), gradient * np.exp(self._transform.log_jacobian(self._centre + t)), 0)


class _OnSimplex(_OnLine):
    def __init__(self, origin: np.ndarray) -> None:
        self.origin, self.logarithms = origin, 1 / np.sqrt(np.maximum(origin, 1e-3))

    def value(self, t: np.ndarray) -> Any:
        tilted = self.origin * np.exp(self.logarithms * t)
        return tilted / tilted.sum(axis=-1, keepdims=True)

    def pulled(self, t: np.ndarray, value: Any, gradient: Any) -> Any:
        counts = np.where(value > 1e-300, value * gradient, 0)
        return self.logarithms * (counts - value * counts.sum(axis=-1, keepdims=True))


class _Definite(_OnLine):
    """L T T' L', where L L' is the origin, and T is lower triangular with exp(t) on its diagonal."""

    def __init__(self, origin: np.ndarray) -> None:
        self.origin, self._root, self.logarithms = origin, cholesky_of(origin), np.eye(origin.shape[-1])
        self._below = np.tri(origin.shape[-1], k=-1)

    def _factor(self, t: np.ndarray) -> Any:
        return self._root @ (self._below * t + self.logarithms * np.exp(self.logarithms * t))

    def value(self, t: np.ndarray) -> Any:
        return (factor := self._factor(t)) @ factor.mT

    def pulled(self, t: np.ndarray, value: Any, gradient: Any) -> Any:
        rates = self._below + self.logarithms * np.exp(self.logarithms * t)
        return rates * (self._root.mT @ (gradient + gradient.mT) @ self._factor(t))


class _BesideClosedEnds(_OnLine):
    """A square, or between two ends a squared sine, so that a maximum at an end is a stationary point."""

    def __init__(self, origin: np.ndarray, allowed: Range, unit: Any) -> None:
        self.origin, self._width = origin, allowed.high - allowed.low
        self._end, self._side = (allowed.low, 1) if np.isfinite(allowed.low) else (allowed.high, -1)
        self._unit = 1 / self._width if np.isfinite(self._width) else unit
        self._centre = np.sqrt(abs(origin - self._end) * self._unit)
        self._centre = np.arcsin(self._centre) if np.isfinite(self._width) else self._centre

    def _root(self, t: np.ndarray) -> tuple[Any, Any]:
        return (
            (np.sin(self._centre + t), np.cos(self._centre + t)) if np.isfinite(self._width) else (self._centre + t, 1)
        )

    def value(self, t: np.ndarray) -> Any:
        return self._end + self._side * self._root(t)[0] ** 2 / self._unit

    def pulled(self, t: np.ndarray, value: Any, gradient: Any) -> Any:
        return 2 * self._side * np.multiply(*self._root(t)) / self._unit * gradient


class FreeCoordinates:
    """Arrays as one free vector. Each comes by key, with its value at zero, its range and its unit."""

    def __init__(self, arrays: Mapping[str, tuple[Any, Range, Any]], reaches_ends: bool = False) -> None:
        self._parts: dict[str, tuple[slice, _OnLine]] = {}
        self.size = 0
        for key, (value, allowed, unit) in arrays.items():
            origin = np.asarray(value, float)
            own: _OnLine
            if allowed.definite or allowed.simplex:
                own = _Definite(origin) if allowed.definite else _OnSimplex(origin)
            elif reaches_ends and allowed.ends != "()" and not allowed.circular:
                own = _BesideClosedEnds(origin, allowed, unit)
            elif np.isfinite(allowed.low) or np.isfinite(allowed.high):
                own = _BesideEnds(origin, allowed)
            else:
                own = _OnLine(origin, np.asarray(unit))
            self._parts[key], self.size = (slice(self.size, self.size + origin.size), own), self.size + origin.size

    def _split(self, place: np.ndarray) -> list[tuple[str, _OnLine, np.ndarray]]:
        return [(key, own, place[part].reshape(own.origin.shape)) for key, (part, own) in self._parts.items()]

    def parts_of(self, place: np.ndarray) -> State:
        return {key: t for key, _, t in self._split(place)}

    def values_at(self, place: np.ndarray) -> State:
        return {key: np.asarray(own.value(t))[()] for key, own, t in self._split(place)}

    def pulled(self, place: np.ndarray, values: State, slopes: State) -> np.ndarray:
        """The gradient in these coordinates, from those in the arrays."""
        return np.concatenate([np.ravel(own.pulled(t, values[key], slopes[key])) for key, own, t in self._split(place)])


class ParameterCoordinates(FreeCoordinates):
    """All the parameters of an ascent, which are zero at `state`."""

    def __init__(self, kernels: JointKernels, state: State) -> None:
        self._kernels, self._state, count = kernels, state, state[kernels.size_keys[kernels.rows]]
        arrays = {}
        for key, allowed, information, axes in kernels.coordinates:
            origin = np.asarray(state[key], float)
            arrays[key] = origin, allowed, _unit(origin, allowed, state.get(information or ""), axes, count)
        super().__init__(arrays)

    def state_at(self, place: np.ndarray) -> State:
        return self._state | self.values_at(place)

    def gradient_at(self, place: np.ndarray, state: State) -> np.ndarray:
        """`state` is the one at that place, just after the leading updates."""
        assert self._kernels.gradients
        return self.pulled(place, state, self._kernels.gradients(**state))

    def longest_step(self, direction: np.ndarray) -> float:
        """As a multiple of the direction."""
        return float(_LONGEST_LOG_STEP / max([abs(own.logarithms * t).max() for _, own, t in self._split(direction)]))
