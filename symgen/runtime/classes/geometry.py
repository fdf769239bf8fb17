"""Distances and steps among the parameters of all the classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from symgen.runtime.classes.kernels import ClassKernels, Params, constants_for
from symgen.runtime.classes.scoring import Scorer
from symgen.runtime.data.rows import Block
from symgen.runtime.numerics.quick import exp_in_place
from symgen.runtime.ranges import Range


def onwards(allowed: Range, before: Any, here: Any, step: Any) -> Any:
    """No entry goes all the way to an end, nor back to one that it is leaving.

    EM changes a tiny probability by a constant factor, which may be near one. So those move by larger factors.
    """
    if allowed.definite:
        return here + (step + step.mT) / 2
    if type(allowed.low) is type(allowed.high) is float and allowed.high == -allowed.low == np.inf:
        return here + step
    if not allowed.circular and before is not here:
        behind = np.where(here > before, allowed.low, allowed.high) - here
        step = np.where(step / behind > 0.5, -step, step)
    if not allowed.simplex:
        return allowed.stepped(here, step)
    least = np.where((here < 1e-6) & (here > 1.01 * before), 1e3, np.minimum(np.sqrt(here) + 1e-3, 0.1))
    return (moved := np.maximum(here + step, least * here)) / moved.sum(axis=-1, keepdims=True)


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
        self._recent = dict([*self._recent.items()][-6:]) | {id(params): found}
        return found[1]

    def logliks(self, params: Params) -> np.ndarray:
        return self.scorer(params).at_reference

    def places(self, *points: Params) -> list[np.ndarray]:
        """Vectors whose differences are distances."""
        distinct = {id(point): point for point in points}
        logliks = np.array([self.logliks(point) for point in distinct.values()])
        roots = np.fmax(exp_in_place(np.minimum((logliks - logliks[0].max(axis=0)) / 2, 20)), 0)
        parts = [roots * len(self.probes) ** -0.5]
        for name in (name for name in points[0] if name not in self.kernels.kernels.params):
            parts.append(np.sqrt([point[name] for point in distinct.values()]))
        found = dict(zip(distinct, np.hstack([part.reshape(len(distinct), -1) for part in parts]), strict=True))
        return [found[id(point)] for point in points]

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

    def moved(self, params: Params, step: np.ndarray, before: Params | None = None) -> Params | None:
        """As `onwards`, for each parameter. None if the point is not allowed."""
        moved: Params = {}
        for name, allowed in sorted(self.ranges(params).items()):
            here = params[name]
            moved[name] = onwards(
                allowed, (before or params)[name], here, step[: np.size(here)].reshape(np.shape(here))
            )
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
