"""What is true at the estimate, and what would be true if a student's slips were."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from symgen.teach.environments import Environment, is_moderate
from symgen.teach.equations import SOLVED_ENVS, Equation, holds, solution
from symgen.teach.examiner import Examiner
from symgen.teach.glossary import name_in
from symgen.teach.marker import Marker
from symgen.verify.evaluate import central_difference, mp

Quantity = Callable[[Environment], Any]
TOLERANCE = 1e-6
_TURNS = (1, -1, mp.mpc(0.6, 0.8), mp.mpf(0.2), 5)
"""A slip can move a root across zero, or off the real line."""


def slope(quantity: Quantity, parameter: str, is_square: bool = False) -> Quantity:
    """In each entry of the parameter, or in its square."""

    def along(env: Environment, point: Any, step: Any, distance: Any) -> Any:
        return quantity(env.having({parameter: point + step * distance}))

    def value(env: Environment) -> Any:
        point = np.asarray(env.values[parameter], object)
        steps = np.eye(point.size, dtype=int).astype(object).reshape(point.size, *point.shape)
        slopes = [central_difference(partial(along, env, point, step), mp.zero) for step in steps]
        if np.size(slopes) != point.size:
            return mp.nan
        return np.reshape(slopes, point.shape)[()] / (2 * point[()] if is_square else 1)

    return value


def adopted(marker: Marker, env: Environment) -> Environment:
    return Environment(marker.glossary, env.sample, env.fitted, env.changes)


class System:
    """One equation for each parameter: the derived one, until the student slips in it."""

    def __init__(self, examiner: Examiner) -> None:
        self._examiner = examiner
        self.slips: dict[str, Equation] = {}

    def _markers(self, kind: str) -> Iterator[Marker]:
        return (self._examiner.marker(name) for name in self._examiner.results if name.split(":")[0] == kind)

    @cached_property
    def envs(self) -> list[Environment]:
        """With every parameter and multiplier at its solution."""
        first = next(self._markers("estimate"), None)
        envs = [env.at_estimates for env in first.key.envs] if first else []
        for marker in self._markers("multiplier"):
            name, answer = name_in(marker.question.name), marker.question.answer
            envs = [env.having({name: adopted(marker, env).table(answer)}) for env in envs]
        return envs

    @cached_property
    def interior(self) -> list[Environment]:
        """Those whose estimate is not on the boundary, where a derivative need not vanish."""
        inner = [w for w in self.envs if all(np.all(w.values[hat] != 0) for hat in w.glossary.hats.values())]
        return [w for w in inner if all(holds(each, w, TOLERANCE) for each in self._derived.values())] or self.envs

    @cached_property
    def _derived(self) -> dict[str, Equation]:
        """Those that hold at the estimate for some samples: at an edge or a kink, none does."""
        found: dict[str, Equation] = {}
        for marker in self._markers("stationarity"):

            def equation(env: Environment, marker: Marker = marker) -> tuple[Any, Any]:
                return marker.equation.right(adopted(marker, env))

            if sum(holds(equation, env, TOLERANCE) for env in self.envs) > 1:
                found[marker.equation.unknown] = equation
        return found

    @property
    def smooth(self) -> list[str]:
        return list(self._derived)

    def failure(self, equation: Equation, envs: Sequence[Environment], tolerance: float = 0) -> Environment | None:
        """An environment whose estimate does not solve it."""
        tolerance = max(tolerance, TOLERANCE)
        failures = [
            next((env for env in envs if not holds(equation, view(env), tolerance)), None)
            for view in (lambda env: env, lambda env: env.mirrored)
        ]
        return failures[0] if all(failures) else None

    def implies(self, equation: Equation) -> bool:
        """Whether it holds where the student's own equations do."""
        if not self.slips:
            return False
        agreed = 0
        for env in self.interior[-SOLVED_ENVS:]:
            outcomes = (holds(equation, root, TOLERANCE) for root in self._roots(env))
            if (first := next(outcomes, None)) is not None:
                if not (first or any(outcomes)):
                    return False
                agreed += 1
        return agreed > 1

    def _roots(self, env: Environment) -> Iterator[Environment]:
        equations, glossary = self._derived | self.slips, env.glossary
        unknowns, constraints = [*equations, *glossary.multipliers], self._constraints
        # The slipped unknowns move first, as the others' equations may have no value where they start.
        for turn in _TURNS:
            start = solution([*self.slips.values()], [*self.slips], env, turn)
            if start and len(unknowns) > len(self.slips):
                start = solution([*equations.values(), *constraints], unknowns, start) or start
            if start and is_moderate([abs(entry) for name in unknowns for entry in np.ravel(start.values[name])]):
                yield start

    @cached_property
    def _constraints(self) -> Sequence[Equation]:
        marker = next(self._markers("estimate"))
        table = marker.samples.points.table
        return [
            lambda env, excess=constraint.excess: (table(excess, env.values), 0)
            for constraint in marker.glossary.model.constraints
        ]
