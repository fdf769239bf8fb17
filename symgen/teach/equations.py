"""An equation is right if the true solution solves it, and not every value does."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from symgen.teach.comparing import agree, zero_of
from symgen.teach.environments import Environment, is_finite
from symgen.teach.evaluation import NoValue
from symgen.teach.glossary import name_in
from symgen.teach.key import LEAST_ENVS, Answer, Key, wrong
from symgen.teach.operations import entrywise, settled
from symgen.teach.verdict import Verdict
from symgen.verify.evaluate import mp

Equation = Callable[[Environment], tuple[Any, Any]]
"""Its two sides."""
SOLVED_ENVS = 4


def residual(equation: Equation, env: Environment) -> Any:
    try:
        left, right = equation(env)
    except NoValue:
        return mp.nan
    return entrywise(lambda a, b: a - b, *(settled(np.squeeze(np.asarray(side, object))) for side in (left, right)))


def holds(equation: Equation, env: Environment, tolerance: float) -> bool:
    gap = residual(equation, env)
    if not is_finite(entrywise(abs, gap)):
        return False
    scale = max(1, *(abs(entry) for side in equation(env) for entry in np.ravel(side)))
    return all(abs(entry) <= tolerance * scale for entry in np.ravel(gap))


def placed(env: Environment, values: dict[str, Any]) -> Environment:
    """With these unknowns, hatted or not, at these values."""
    hats = env.glossary.hats
    return env.having(values | {hats[name]: value for name, value in values.items() if name in hats})


def solution(
    equations: Sequence[Equation], unknowns: Sequence[str], env: Environment, turn: Any = 1
) -> Environment | None:
    """The search starts at the unknowns' present values, times `turn`."""
    starts = [np.asarray(env.values[name], object) for name in unknowns]
    cuts = np.cumsum([start.size for start in starts])[:-1]

    def at(point: Any) -> Environment:
        parts = zip(unknowns, starts, np.split(point, cuts), strict=True)
        return placed(env, {name: part.reshape(start.shape)[()] for name, start, part in parts})

    def gaps(point: Any) -> Any:
        moved = at(point)
        return np.concatenate([np.ravel(residual(equation, moved)) for equation in equations])

    found = zero_of(gaps, np.concatenate([start.ravel() for start in starts]) * turn)
    return None if found is None else at(found)


class EquationKey:
    def __init__(self, key: Key) -> None:
        self._key, hats, name = key, key.glossary.hats, name_in(key.question.name)
        self.unknown = next((parameter for parameter, hat in hats.items() if hat == name), name)
        self.tolerance = 1e-10

    def right(self, env: Environment) -> tuple[Any, Any]:
        left, right = map(env.table, self._key.question.answer.args)
        return left, right

    @cached_property
    def solved(self) -> list[Environment]:
        """The other parameters are near their estimates, so that there is a root nearby, and not at them."""
        found = []
        for env in self._key.envs:
            values, hats = env.values, self._key.glossary.hats
            near = {name: (values[hat] * 7 + values[name]) / 8 for name, hat in hats.items()}
            start = placed(env.having(near), {name: near[name] for name in {self.unknown, *env.fitted}})
            if root := solution([self.right], [self.unknown], start):
                found.append(root)
            if len(found) == SOLVED_ENVS:
                break
        return found

    def judge(self, equation: Equation, names: set[str], tolerance: float = 0) -> Verdict:
        key, tolerance = self._key, max(tolerance, self.tolerance)
        if self._is_own(equation, tolerance):
            return Verdict("correct", "Correct.")
        if len(self.solved) < LEAST_ENVS:
            return Verdict("undecided", "The equation has no smooth solution to try yours on. Mark it by eye.")
        for view in (lambda w: w, lambda w: w.mirrored, lambda w: w.unhatted, lambda w: w.unhatted.mirrored):
            if all(holds(equation, view(env), tolerance) for env in self.solved):
                if any(holds(equation, view(self._off(env)), tolerance) for env in self.solved[-2:]):
                    return wrong("restated", more=f"It holds whatever {self.unknown} is.")
                return Verdict("correct", "Correct.")
        env = next(env for env in self.solved if not holds(equation, env, tolerance))
        left, right = Answer(equation)(env) or (mp.nan, mp.nan)
        example = replace(key.counterexample(env, left, right, {*names, self.unknown}), is_equation=True)
        is_joint = all(holds(equation, env.at_estimates, tolerance) for env in self.solved)
        if is_joint and names & key.glossary.hats.keys() - {self.unknown}:
            return wrong("parameter_left_in", example)
        return Verdict("wrong", "The true solution does not solve this equation.", counterexample=example)

    def _is_own(self, equation: Equation, tolerance: float) -> bool:
        """Whether it is the derived equation, which needs no solving: a kink has no root to find."""
        envs = [placed(env, {self.unknown: env.values[self.unknown]}) for env in self._key.envs]
        return any(
            all(agree(residual(equation, w) * sign, residual(self.right, w), tolerance, floor=1) for w in envs)
            for sign in (1, -1)
        )

    def _off(self, env: Environment) -> Environment:
        return placed(env, {self.unknown: env.values[self.unknown] * mp.mpf("0.93") + mp.mpf("0.011")})
