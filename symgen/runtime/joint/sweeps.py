"""A model's updates, applied in turn to one set of rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from symgen.runtime.errors import Breakdown, require
from symgen.runtime.joint.elementary import IMPOSSIBLE
from symgen.runtime.joint.geometry import StateGeometry
from symgen.runtime.joint.kernels import Derived, JointKernels, State
from symgen.runtime.numerics.transform import Transform
from symgen.runtime.ranges import Range


class Sweeps:
    """`state` has the rows and the constants. `leading` stands in for the model's own leading updates."""

    def __init__(
        self, kernels: JointKernels, state: State, leading: Sequence[Derived] | None = None, is_compressed: bool = False
    ) -> None:
        self.is_compressed = is_compressed
        """Whether a few rows stand for the data."""
        self.kernels, self.state, self.geometry = kernels, state, StateGeometry(kernels)
        self._leading = [own.update for own in kernels.leading] if leading is None else leading
        self.report: Callable[[float], None] = lambda objective: None
        self.taken = 0
        """How many times the objective has been found."""
        self.count: float = state[kernels.size_keys[kernels.rows]]

    def led(self, state: State) -> State:
        state = dict(state)
        for update in self._leading:
            state |= update(**state)
        return state

    def objective(self, state: State) -> float:
        """Just after the leading updates."""
        self.taken += 1
        value = float(self.kernels.objective(**state)["objective"])
        require(not value < IMPOSSIBLE, "the data are impossible at those values", Breakdown)
        require(np.isfinite(value), "the objective is undefined or overflows there", Breakdown)
        self.report(value)
        return value

    def advance(self, state: State) -> tuple[float, State]:
        """The objective at this state, and the state after one sweep."""
        objective = self.objective(state := self.led(state))
        for own in self.kernels.others:
            found = own.update(**state)
            if (name := own.variables[0]) in self.kernels.params:
                key = self.kernels.variables[name].key
                found[key] = _kept_inside(name, self.kernels.variables[name].allowed, state[key], found[key])
            state |= found
        return objective, state

    def settled(self, state: State, sweeps: int, tolerance: float = 0.0) -> State:
        """With only the local factors moved."""
        for _ in range(sweeps):
            before, state = state, self.led(state)
            for own in self.kernels.local:
                state |= own.update(**state)
            if tolerance and np.linalg.norm(np.subtract(*self.geometry.places(before, state))) < tolerance:
                break
        return state


def _kept_inside(name: str, allowed: Range, before: Any, value: Any) -> Any:
    """An M-step to an open end goes most of the way. What the objective then does shows whether it has a bound."""
    if np.isfinite(value).all() if allowed.definite else allowed.contains_all(np.asarray(value)):
        return value
    require(not np.isnan(value).any(), f"some entry of {name} has no rows left that bear on it", Breakdown)
    require(not allowed.definite, f"{name} overflows", Breakdown)
    onto = Transform(allowed.low, allowed.high)
    nearer = onto.value(onto.coordinate(before) + np.sign(value - before) * np.log(1000))
    return np.where(allowed.contains(value), value, np.where(allowed.contains(nearer), nearer, before))[()]
