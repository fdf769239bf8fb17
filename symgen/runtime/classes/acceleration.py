"""Three ways to accelerate a slow fixed-point map such as EM.

An extrapolation is kept only if the objective does not fall.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from symgen.runtime.classes.geometry import Geometry
from symgen.runtime.classes.kernels import Params
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.numerics.rounding import EPSILON
from symgen.runtime.numerics.tolerances import TINY

Advance = Callable[[Params], tuple[float, Params]]
"""The objective at a point, and the next point."""

_MOST_DIRECTIONS, _KEPT_STEPS = 20, 8
_NUDGE = 1e-6
_FIRST_RADIUS = 0.03
_UNSOLVED = 0.003
"""The share of the map's own step that Newton's step may leave, for the sake of fewer directions."""
_DAMPINGS = 2.0 ** np.arange(-30, 1)


class Landing(NamedTuple):
    point: Params
    loglik: float
    following: Params


def _landed(advance: Advance, target: Params | None, loglik: float, settling: int = 1) -> Landing | None:
    """Plain steps after the extrapolation put the point back on any constraint, and on the floor of a curved valley."""
    if target is None:
        return None
    try:
        point = advance(target)[1]
        for _ in range(settling):
            if (landing := Landing(point, *advance(point))).loglik >= loglik - 8 * EPSILON * abs(loglik):
                return landing
            point = landing.following
    except SymgenError:
        pass
    return None


def anderson_weights(changes: np.ndarray, move: np.ndarray) -> np.ndarray:
    """The multiples of some changes in a map's move that most nearly cancel it. Leading axes are of several maps."""
    products = changes @ changes.mT
    products += np.eye(products.shape[-1]) * (1e-12 * products + TINY)
    return np.linalg.solve(products, changes @ -move[..., None])[..., 0]


class Anderson:
    """The combination of the last steps' results whose own moves most nearly cancel. It is quick near a maximum."""

    def __init__(self, advance: Advance, geometry: Geometry) -> None:
        self._advance, self._geometry, self._pause, self._waiting = advance, geometry, 1, 0
        self._steps = deque[tuple[np.ndarray, np.ndarray, np.ndarray]](maxlen=_KEPT_STEPS)
        """From each step to the next: the change in its start, in its move, and in its result's parameters."""
        self._unused: list[tuple[Params, Params]] = []
        """The last cycle's last step, and the one from its extrapolation."""
        self.reach = 0.0
        """How many strides long its last extrapolation was."""

    def extrapolate(self, first: Params, second: Params, third: Params, loglik: float) -> Landing | None:
        """After a failure it pauses, for twice as long each time."""
        geometry, self._waiting = self._geometry, self._waiting - 1
        points, images = zip(*self._unused, (first, second), (second, third), strict=True)
        starts, results = np.array(geometry.places(*points, *images)).reshape(2, len(points), -1)
        shifts, moves = map(geometry.between, images, images[1:]), results - starts
        self._steps.extend(zip(starts[1:] - starts[:-1], moves[1:] - moves[:-1], shifts, strict=True))
        if self._unused[1:]:
            self.reach = float(np.linalg.norm(results[1] - results[0]) / np.linalg.norm(moves[0]))
        self._unused = [(second, third)]
        steps, changes, shifted = map(np.array, zip(*self._steps, strict=True))
        if len(steps) < 2 or self._waiting > 0 or not _is_contracting(steps, changes):
            return None
        target = geometry.moved(third, anderson_weights(changes, moves[-1]) @ shifted, second)
        if target and (landing := _landed(self._advance, target, loglik)):
            self._pause, self._unused = 1, [(second, third), (target, landing.point)]
            return landing
        self._waiting = self._pause = 2 * self._pause
        return None


def _is_contracting(steps: np.ndarray, changes: np.ndarray) -> bool:
    """By the Ritz values in the span of the steps. If not, the fixed point nearby is a saddle."""
    scale = np.sqrt(np.vecdot(steps, steps))[:, None] + TINY
    sizes, axes = np.linalg.eigh((steps := steps / scale) @ steps.T)
    axes = axes[:, sizes > 1e-6] / np.sqrt(sizes[sizes > 1e-6])
    jacobian = axes.T @ (steps @ (changes / scale).T) @ axes
    return bool(np.isfinite(jacobian).all() and (np.linalg.eigvals(jacobian).real < 0).all())


class Squarem:
    """Two plain steps give a direction and a length. It is cheap, and enough where one direction is slow."""

    def __init__(self, advance: Advance, geometry: Geometry) -> None:
        self._advance, self._geometry, self._longest = advance, geometry, 4.0

    def extrapolate(self, first: Params, second: Params, third: Params, length: float, loglik: float) -> Landing | None:
        if (length := min(length, self._longest)) <= 1:
            return None
        one, two = self._geometry.between(first, second), self._geometry.between(second, third)
        target = self._geometry.moved(third, (length - 1) * ((length + 1) * two - (length - 1) * one), second)
        if (landing := _landed(self._advance, target, loglik)) is None:
            self._longest = max(2.0, length / 4)
        elif length == self._longest:
            self._longest *= 4
        return landing


class SlowModes:
    """Newton's method for the fixed point, in a trust region, where several directions are slow at different rates.

    A direction that the map shrinks by the factor r has 1/(1 - r) steps to go. One that it stretches leads away from a
    saddle, and is followed as far outwards.
    """

    def __init__(self, advance: Advance, geometry: Geometry) -> None:
        self._advance, self._geometry, self._radius = advance, geometry, _FIRST_RADIUS

    def extrapolate(self, point: Params, image: Params, stride: float, loglik: float) -> Landing | None:
        try:
            basis, jacobian = self._linearised(point, image, stride)
            rates, modes = np.linalg.eig(jacobian)
            parts = np.linalg.solve(modes, stride * np.eye(len(basis))[0])
        except (SymgenError, np.linalg.LinAlgError):
            return None
        tries = 4
        for damping in _DAMPINGS:
            step = (modes @ (parts / (abs(1 - rates) + damping))).real
            if tries and (length := float(np.linalg.norm(step))) <= self._radius:
                if landing := _landed(self._advance, self._geometry.moved(point, step @ basis), loglik, settling=3):
                    self._radius = min(0.5, max(self._radius, 3 * length))
                    return landing
                self._radius, tries = length / 3, tries - 1
        self._radius = _FIRST_RADIUS
        return None

    def _linearised(self, point: Params, image: Params, stride: float) -> tuple[np.ndarray, np.ndarray]:
        """Arnoldi's method, by differences: orthonormal steps, the first the map's own, and its Jacobian in them."""
        geometry, jacobian = self._geometry, np.zeros((_MOST_DIRECTIONS + 1, _MOST_DIRECTIONS))

        def nudged(step: np.ndarray) -> Params:
            require((near := geometry.moved(point, _NUDGE * step)) is not None, "The point is on an end.")
            return near or point

        def measured(step: np.ndarray) -> np.ndarray:
            here, there = geometry.places(point, nudged(step))
            return np.asarray((there - here) / _NUDGE)

        steps = [geometry.between(point, image) / stride]
        measures = [measured(steps[0])]
        for k in range(_MOST_DIRECTIONS):
            step = geometry.between(image, self._advance(nudged(steps[k]))[1]) / _NUDGE
            measure = measured(step)
            for j in range(k + 1):
                jacobian[j, k] = measures[j] @ measure
                step, measure = step - jacobian[j, k] * steps[j], measure - jacobian[j, k] * measures[j]
            jacobian[k + 1, k] = length = np.linalg.norm(measure)
            unsolved = length * np.linalg.solve(np.eye(k + 1) - jacobian[: k + 1, : k + 1], np.eye(k + 1)[0])[k]
            if not (length > 1e-4 and abs(unsolved) > _UNSOLVED):
                break
            steps.append(step / length)
            measures.append(measure / length)
        return np.array(steps[: k + 1]), jacobian[: k + 1, : k + 1]
