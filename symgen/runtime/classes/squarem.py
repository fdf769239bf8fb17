"""Follow a map that never lowers an objective, such as EM, to its fixed point, with SQUAREM's extrapolation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from symgen.runtime.classes.kernels import ClassKernels, Params, constants_for
from symgen.runtime.classes.scoring import log_densities
from symgen.runtime.data.rows import Block
from symgen.runtime.errors import SymgenError
from symgen.runtime.ranges import Range
from symgen.runtime.rounding import EPSILON

Advance = Callable[[Params], tuple[float, Params]]
"""The objective at a point, and the next point."""

CONVERGED = 1e-10
"""The distance left to the fixed point, in standard deviations of one row's score."""


class Geometry:
    """Distances and steps for all the classes' parameters.

    Distance is Hellinger's, on a few rows of the sample, so it depends on neither units nor parameterisation.
    """

    def __init__(self, kernels: ClassKernels, values: Mapping[str, Any], probes: Block) -> None:
        self.kernels, self.probes = kernels, probes
        self.constants = constants_for(kernels.kernels, values)

    def heights(self, params: Params) -> np.ndarray:
        return log_densities(self.kernels, self.kernels.members(params), self.constants, self.probes)

    def places(self, *points: Params) -> list[np.ndarray]:
        """Vectors whose differences are distances."""
        heights = [self.heights(point) for point in points]
        top, scale = heights[0].max(axis=0), len(self.probes) ** -0.5
        return [
            np.concatenate(
                [
                    scale * np.nan_to_num(np.exp(np.minimum((own - top) / 2, 20))).ravel(),
                    *(
                        np.sqrt(value).ravel()
                        for name, value in point.items()
                        if name not in self.kernels.kernels.params
                    ),
                ]
            )
            for own, point in zip(heights, points, strict=True)
        ]

    def ranges(self, params: Params) -> dict[str, Range]:
        return self.kernels.ranges(params, self.constants)

    def extrapolated(self, points: list[Params], length: float) -> Params | None:
        """No entry goes more than nine tenths of the way to an end. None if the point is not allowed."""
        moved: Params = {}
        for name, allowed in self.ranges(points[2]).items():
            first, second, third = (point[name] for point in points)
            stride, next_stride = (_turned(b - a, allowed) for a, b in ((first, second), (second, third)))
            value = first + 2 * length * stride + length**2 * (next_stride - stride)
            if not allowed.circular:
                value = np.clip(value, 0.9 * allowed.low + 0.1 * third, 0.9 * allowed.high + 0.1 * third)
            moved[name] = value / value.sum(axis=-1, keepdims=True) if allowed.simplex else value
        return moved if all(np.all(r.contains(moved[name])) for name, r in self.ranges(moved).items()) else None

    def leaves_an_end(self, before: Params, after: Params) -> bool:
        """Next to an end the steps are tiny, even where they grow and there is far to go."""
        for name, allowed in self.ranges(before).items():
            for end, side in () if allowed.circular else ((allowed.low, 1), (allowed.high, -1)):
                gain, room = side * (after[name] - before[name]), side * (before[name] - end)
                if np.any(gain > 1e-4 * room + 4 * EPSILON * abs(before[name]) + 1e-250):
                    return True
        return False


def _turned(difference: Any, allowed: Range) -> Any:
    return (difference + np.pi) % (2 * np.pi) - np.pi if allowed.circular else difference


@dataclass(frozen=True)
class Summit:
    """Where an ascent stopped."""

    params: Params
    history: list[float]
    """The objective at each point on the way. The last is at `params`."""
    converged: bool


def ascend(advance: Advance, geometry: Geometry, start: Params, tolerance: float, cycles: int) -> Summit:
    """Two plain steps give a direction and a length. A leap along it is kept only if the objective does not fall."""
    first, (height, second) = start, advance(start)
    history, longest, lengths, strides = [height], 4.0, [], []
    for _ in range(cycles):
        height, third = advance(second)
        history.append(height)
        a, b, c = geometry.places(first, second, third)
        stride, bend = float(np.linalg.norm(c - b)), float(np.linalg.norm(c - 2 * b + a))
        # For a map that shrinks errors by a factor r, this is 1/(1 - r): how many strides are left.
        lengths.append(float(np.linalg.norm(b - a)) / bend if bend else 1.0)
        strides.append(stride)
        arrived = stride * max(1, *lengths[-4:]) < tolerance or _is_rounding(strides, history)
        if arrived and not geometry.leaves_an_end(second, third):
            return Summit(second, history, True)
        length = min(lengths[-1], longest)
        leap = _leap(advance, geometry, [first, second, third], length, height)
        longest = (
            4 * longest if leap and length == longest else longest if leap or length <= 1 else max(2.0, length / 4)
        )
        first, (height, second) = leap or (third, advance(third))
        history.append(height)
    return Summit(first, history, False)


def _leap(
    advance: Advance, geometry: Geometry, points: list[Params], length: float, height: float
) -> tuple[Params, tuple[float, Params]] | None:
    """A plain step after the leap puts the point back on any constraint."""
    if length <= 1 or (target := geometry.extrapolated(points, length)) is None:
        return None
    try:
        landed = advance(target)[1]
        onward = advance(landed)
    except SymgenError:
        return None
    return (landed, onward) if onward[0] >= height - 8 * EPSILON * abs(height) else None


def _is_rounding(strides: list[float], history: list[float]) -> bool:
    """Whether the strides are small and have stopped shrinking, while the objective has stopped rising."""
    if len(strides) < 12 or strides[-1] > 1e-5:
        return False
    return min(strides[-8:]) >= min(strides[:-8]) and history[-1] - history[-16] <= 1e-13 * abs(history[-1])
