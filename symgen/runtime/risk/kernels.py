"""What is generated for one risk."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from symgen.runtime.joint.kernels import Derived, JointKernels, State


class Constrained(NamedTuple):
    name: str
    """Of its multiplier, as a fit reports it."""
    key: str
    relation: str
    words: str = ""
    """As the user wrote it. A piece of a maximum has none."""
    slack: str | None = None
    """The key of the slack that it bounds, if a step eliminates that entry by entry."""
    is_by_row: bool = False


def _no_arrays(**_: Any) -> State:
    return {}


@dataclass(frozen=True, kw_only=True)
class RiskKernels(JointKernels):
    """A derivative of the array `a` in the array `b` has the key "a:b", and the axes of both."""

    weight_key: str
    slacks: Derived
    softness_key: str | None = None
    """Of the number whose square stands under the root of each norm. At zero the problem is the stated one."""
    predictor: Derived | None = None
    feature_size: str | None = None
    """The length of the vectors that enter only through inner products."""
    predicts_by_projection: bool = False
    """Whether the predictor has no inner product of such a row with itself."""
    row_gradients: Derived | None = None
    """For online steps, which need nothing below."""
    row_steps: Callable[..., tuple[Any, ...]] | None = None
    """The same as a loop. It takes the rate, the parameters, and other arrays under their keys."""
    unknowns: tuple[str, ...] = ()
    """The keys of the parameters, and of the slacks that are not eliminated."""
    constraints: tuple[Constrained, ...] = ()
    gradients: Derived = _no_arrays
    excesses: Derived = _no_arrays
    jacobians: Derived = _no_arrays
    hessians: Derived = _no_arrays
    residuals: Derived = _no_arrays
    is_quadratic: bool = False
    is_convex: bool = False

    @property
    def feature_key(self) -> str:
        observed = (self.variables[name] for name in self.data + self.given)
        return next(own.key for own in observed if self.feature_size in own.lengths)

    def softened(self, state: State, softness: float = 0.0) -> State:
        return state | {self.softness_key: np.float64(softness)} if self.softness_key else state

    def with_slacks(self, state: State) -> State:
        return state | self.slacks(**state)
