"""Distances and steps among the parameters of all the classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from symgen.runtime.classes.kernels import ClassKernels, Params, constants_for
from symgen.runtime.classes.scoring import Scorer
from symgen.runtime.data.rows import Block
from symgen.runtime.numerics.quick import exp_in_place
from symgen.runtime.ranges import Range


class Geometry:
    """Distance is Hellinger's, on a few rows of the sample, so it depends on neither units nor parameterisation."""

    def __init__(self, kernels: ClassKernels, values: Mapping[str, Any], probes: Block) -> None:
        self.kernels, self.probes = kernels, probes
        self.constants = constants_for(kernels.kernels, values)
        self._recent: dict[int, tuple[Params, Scorer]] = {}
        self._ranges: dict[str, Range] | None = None

    def scorer(self, params: Params) -> Scorer:
        """A step and the measure of its length share one."""
        found = self._recent.pop(id(params), None) or (
            params,
            Scorer(self.kernels, params, self.constants, self.probes),
        )
        self._recent = dict([*self._recent.items()][-3:]) | {id(params): found}
        return found[1]

    def logliks(self, params: Params) -> np.ndarray:
        return self.scorer(params).at_reference

    def places(self, *points: Params) -> list[np.ndarray]:
        """Vectors whose differences are distances."""
        logliks = [self.logliks(point) for point in points]
        top, scale = logliks[0].max(axis=0), len(self.probes) ** -0.5
        return [
            np.concatenate(
                [
                    scale * np.fmax(exp_in_place(np.minimum((own - top) / 2, 20)), 0).ravel(),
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
        if self._ranges is None:  # An end that holds a parameter comes out as NaN.
            found = self.kernels.ranges({name: value * np.nan for name, value in params.items()}, self.constants)
            self._ranges = {} if any(np.isnan(end).any() for own in found.values() for end in own[:2]) else found
        return self._ranges or self.kernels.ranges(params, self.constants)

    def has_fixed_ranges(self, params: Params) -> bool:
        return self.ranges(params) is self._ranges

    def between(self, before: Params, after: Params) -> np.ndarray:
        """The step from one point to the other, as one vector. An angle takes the shorter way."""
        ranges = self.ranges(before)
        return np.concatenate([np.ravel(ranges[name].between(before[name], after[name])) for name in sorted(ranges)])

    def moved(self, params: Params, step: np.ndarray) -> Params | None:
        """No entry goes more than nine tenths of the way to an end. None if the point is not allowed."""
        moved: Params = {}
        for name, allowed in sorted(self.ranges(params).items()):
            here = params[name]
            moved[name] = allowed.stepped(here, step[: np.size(here)].reshape(np.shape(here)))
            step = step[np.size(here) :]
        return (
            moved
            if all(
                r.is_well_inside(moved[name]) or np.all(r.contains(moved[name]))
                for name, r in self.ranges(moved).items()
            )
            else None
        )

    def leaves_an_end(self, before: Params, after: Params) -> bool:
        return any(allowed.leaves_an_end(before[name], after[name]) for name, allowed in self.ranges(before).items())
