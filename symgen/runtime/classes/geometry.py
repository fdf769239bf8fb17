"""Distances and steps among the parameters of all the classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from symgen.runtime.classes.kernels import ClassKernels, Params, constants_for
from symgen.runtime.classes.scoring import Scorer
from symgen.runtime.data.rows import Block
from symgen.runtime.ranges import Range


class Geometry:
    """Distance is Hellinger's, on a few rows of the sample, so it depends on neither units nor parameterisation."""

    def __init__(self, kernels: ClassKernels, values: Mapping[str, Any], probes: Block) -> None:
        self.kernels, self.probes = kernels, probes
        self.constants = constants_for(kernels.kernels, values)
        self._recent: list[tuple[Params, Scorer]] = []

    def scorer(self, params: Params) -> Scorer:
        """A step and the measure of its length share one."""
        if found := next((scorer for point, scorer in self._recent if point is params), None):
            return found
        self._recent = [(params, Scorer(self.kernels, params, self.constants, self.probes)), *self._recent[:3]]
        return self._recent[0][1]

    def logliks(self, params: Params) -> np.ndarray:
        scorer = self.scorer(params)
        # The product's rounding is relative to its largest part, and distances must reach 1e-11.
        if scorer.is_linear and scorer.cancellation < 1e3:
            return scorer.scores(self.probes) + scorer.base(self.probes)
        return scorer.log_densities(self.probes)

    def places(self, *points: Params) -> list[np.ndarray]:
        """Vectors whose differences are distances."""
        logliks = [self.logliks(point) for point in points]
        top, scale = logliks[0].max(axis=0), len(self.probes) ** -0.5
        return [
            np.concatenate(
                [
                    scale * np.fmax(np.exp(np.minimum((own - top) / 2, 20)), 0).ravel(),
                    *(
                        np.sqrt(value).ravel()
                        for name, value in point.items()
                        if name not in self.kernels.kernels.params
                    ),
                ]
            )
            for own, point in zip(logliks, points, strict=True)
        ]

    def distance(self, first: Params, second: Params) -> float:
        return float(np.linalg.norm(np.subtract(*self.places(first, second))))

    def ranges(self, params: Params) -> dict[str, Range]:
        return self.kernels.ranges(params, self.constants)

    def between(self, before: Params, after: Params) -> np.ndarray:
        """The step from one point to the other, as one vector. An angle takes the shorter way."""
        ranges = self.ranges(before)
        return np.concatenate([np.ravel(_turned(after[name] - before[name], ranges[name])) for name in sorted(ranges)])

    def moved(self, params: Params, step: np.ndarray) -> Params | None:
        """No entry goes more than nine tenths of the way to an end. None if the point is not allowed."""
        moved: Params = {}
        for name, allowed in sorted(self.ranges(params).items()):
            here = params[name]
            moved[name] = allowed.stepped(here, step[: np.size(here)].reshape(np.shape(here)))
            step = step[np.size(here) :]
        return moved if all(np.all(r.contains(moved[name])) for name, r in self.ranges(moved).items()) else None

    def leaves_an_end(self, before: Params, after: Params) -> bool:
        return any(allowed.leaves_an_end(before[name], after[name]) for name, allowed in self.ranges(before).items())


def _turned(difference: Any, allowed: Range) -> Any:
    return (difference + np.pi) % (2 * np.pi) - np.pi if allowed.circular else difference
