"""The right answer to one question on several samples, and how any other answer compares with it."""

from collections.abc import Callable, Container, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from symgen.teach.comparing import ROUNDED_ZERO, agree, floats, same_shape
from symgen.teach.environments import Environment, environment_of, environments_of, is_finite
from symgen.teach.evaluation import NoValue
from symgen.teach.glossary import Glossary, name_in, names_in
from symgen.teach.mistakes import MISTAKES
from symgen.teach.mutants import mutants
from symgen.teach.operations import Misfit, describe, is_array
from symgen.teach.samples import ATTEMPTS, Samples
from symgen.teach.verdict import Counterexample, Verdict
from symgen.verify.evaluate import mp

LEAST_ENVS = 3
_SLIPS_IN_CONSTANTS = ("sign", "function_through_sum")


class Answer:
    """A function of the environment, which works each value out once. None where it has no value."""

    def __init__(self, function: Callable[[Environment], Any]) -> None:
        self._function = function
        self._found: dict[Environment, Any] = {}

    def __call__(self, env: Environment) -> Any:
        if env not in self._found:
            try:
                self._found[env] = self._function(env)
            except (NoValue, ZeroDivisionError):
                self._found[env] = None
        return self._found[env]

    def through(self, change: Callable[[Environment], Environment]) -> "Answer":
        return Answer(lambda env: self(change(env)))


def wrong(mistake: str | None, counterexample: Counterexample | None = None, more: str = "") -> Verdict:
    words = MISTAKES.get(mistake or "", "This is not equal to the right answer.")
    return Verdict("wrong", f"{words} {more}".strip(), mistake=mistake, counterexample=counterexample)


class Key:
    def __init__(self, glossary: Glossary, samples: Samples, envs: Sequence[Environment] = ()) -> None:
        self.glossary, self.question = glossary, glossary.question
        self._samples, self.envs = samples, envs or environments_of(glossary, samples)
        self.points = samples.points
        self.right = Answer(lambda env: env.table(self.question.answer))
        model = glossary.model
        # Constraints are met, and searches end, in double precision.
        is_rough = bool(model.family.constraints) or self.question.answer.has(sp.Float)
        self.tolerance = 1e-7 if self.question.fit else 1e-11 if is_rough else 1e-17

    @cached_property
    def closer(self) -> "Key":
        """With many more samples, for an answer with cases, whose own thresholds may lie between the usual ones."""
        samples = () if self.question.fit else filter(None, map(self._samples.__getitem__, range(ATTEMPTS)))
        more = (environment_of(self.glossary, self._samples, sample) for sample in samples)
        return Key(self.glossary, self._samples, [*self.envs, *filter(None, more)])

    def difference(self, answer: Answer, other: Answer, tolerance: float, floor: float = 0) -> Environment | None:
        """The first environment in which they differ. An answer may divide by zero in a few."""
        unknown = []
        for env in self.envs:
            found, expected = answer(env), other(env)
            if found is None or expected is None or not is_finite(expected):
                unknown.append(env)
            elif not self._agrees(env, found, expected, tolerance, floor):
                return env
            if len(unknown) > min(len(self.envs) // 2, len(self.envs) - LEAST_ENVS):
                return unknown[0]
        return None

    @cached_property
    def _rounded_zeros(self) -> dict[Environment, float]:
        """A product of densities can be as small as a rounded zero, but its digits do not move with the data's last."""

        def is_exact(env: Environment) -> bool:
            value = self.right(env)
            is_tiny = 0 < np.max(np.abs(value)) <= ROUNDED_ZERO
            return self.question.up_to_factor or (is_tiny and agree(self.right(env.perturbed), value, 1e-3, 0, 0))

        return {env: 0 if is_exact(env) else ROUNDED_ZERO for env in self.envs}

    def _agrees(self, env: Environment, found: Any, expected: Any, tolerance: float, floor: float) -> bool:
        has_shape = not is_array(expected) or np.ndim(found) or self.glossary.letters or found == 0
        return bool(has_shape) and agree(found, expected, tolerance, floor, self._rounded_zeros[env])

    def without_constants(self, answer: Answer) -> Answer:
        """Its change with the parameters alone, where the question lets constants go."""

        def change(env: Environment) -> Any:
            here, there = answer(env), answer(env.twin)
            if here is None or there is None:
                return None
            # A constant is added, so that two changes of nothing compare as equal.
            return here / there if self.question.up_to_factor else here - there + mp.pi

        return Answer(change) if self.question.up_to_constants or self.question.up_to_factor else answer

    def judge(self, answer: Answer, all_constants: bool, tolerance: float = 0) -> Verdict | None:
        """None if it is wrong in more than its constants."""
        tolerance = max(tolerance, self.tolerance)
        conventions = [answer]
        if self.glossary.used & self.glossary.multipliers.keys():
            conventions.append(answer.through(lambda env: env.mirrored))
        if any(self.difference(each, self.right, tolerance) is None for each in conventions):
            return Verdict("correct", "Correct.")
        if all(self.difference(self.without_constants(each), self._change, tolerance) for each in conventions):
            return None
        if self.question.up_to_factor and not all(np.all((answer(w) or 1) * self.right(w) >= 0) for w in self.envs):
            return None
        slips = (code for code, mutant, _ in self._mutants if code in _SLIPS_IN_CONSTANTS
                 and self.difference(answer, mutant, tolerance) is None)  # fmt: skip
        if (code := next(slips, None)) or all_constants:
            return wrong(code or "missing_constants", self.first_difference(answer, tolerance))
        parts = "factors" if self.question.up_to_factor else "terms"
        words = f"Correct, up to constants: it leaves out only {parts} that hold no parameter."
        return Verdict("correct", words, up_to_constants=True)

    def outside_support(self, answer: Answer) -> Counterexample | None:
        """Where a likelihood with an indicator is not zero, or its logarithm is finite, although a row cannot occur."""
        if self.glossary.kind == "prior":
            return None
        zero = 0 if self.question.up_to_factor else -mp.inf
        envs = (env.having(values) for env in self.envs for values in env.sample.impossible)
        env = next((env for env in envs if is_finite(answer(env)) and np.any(answer(env) != zero)), None)
        names = [variable.name for variable in self.glossary.model.variables]
        return self.counterexample(env, answer(env), zero, names) if env else None

    def first_difference(self, answer: Answer, tolerance: float = 0) -> Counterexample:
        env = self.difference(answer, self.right, max(tolerance, self.tolerance)) or self.envs[0]
        return self.counterexample(env, answer(env), self.right(env))

    def diagnose(self, answer: Answer, names: Iterable[str] = (), tolerance: float = 0) -> Verdict:
        """Why an answer is wrong. `names` are those that it holds."""
        tolerance, names = max(tolerance, self.tolerance), set(names)
        change = self.without_constants(answer)
        env = self.difference(change, self._change, tolerance) or self.envs[0]
        if agree(answer(env) if answer(env) is not None else mp.nan, self.right(env), tolerance):
            env = self.difference(answer, self.right, tolerance) or env
        found, expected = answer(env), self.right(env)
        example = self.counterexample(env, found, expected, names)
        if names & self.glossary.multipliers.keys() - self.glossary.used:
            return wrong("constraint_forgotten", example)
        if self._holds_parameter(answer):
            return wrong("parameter_left_in", example)
        for code, mutant, mutant_change in self._mutants:
            is_near = self.difference(change, mutant_change, tolerance) is None
            is_slip = is_near and self.difference(mutant, self.right, self.tolerance) is not None
            if is_slip and same_shape(found, mutant(env)):
                return wrong(code, example)
        if found is not None and is_finite(found) and not same_shape(found, expected):
            return wrong("shape", example, f"Yours is {describe(found)} where the right one is {describe(expected)}.")
        return wrong("constant_factor" if self._is_multiple(change, tolerance) else None, example)

    def slips(self, codes: Container[str]) -> dict[str, Answer]:
        """The first wrong answer that each of these mistakes gives."""
        return {code: Answer(mutant) for code, mutant in reversed([*mutants(self.glossary)]) if code in codes}

    def counterexample(self, env: Environment, found: Any, expected: Any, names: Iterable[str] = ()) -> Counterexample:
        glossary, model = self.glossary, self.glossary.model
        used = {glossary.stacked.get(name, name) for name in (*self.needs, *names)}
        used |= {name for name, hat in glossary.hats.items() if hat in used and name in env.fitted}
        columns = [column.name for column in model.columns if column.name in used]
        constants = [variable.name for variable in model.variables if variable not in model.columns]
        sizes = [] if columns else [glossary.size]
        listed = [name for name in (*columns, *sizes, *constants, *glossary.multipliers) if name in used]
        values = {glossary.shown.get(name, name): floats(env.values[name]) for name in listed}
        return Counterexample(values, floats(mp.nan if found is None else found), floats(expected))

    @cached_property
    def needs(self) -> set[str]:
        """The names that the right answer depends on."""
        used = set(self.glossary.used)
        for name, meaning in reversed(list(self.question.meanings.items())):
            used |= names_in(meaning) if name_in(name) in used else set()
        used |= {c.name for c in self.glossary.model.columns if self.glossary.write.names.marked(c.name, "bar") in used}
        return used | {column.name for column in self.glossary.model.columns if self.question.fit}

    @cached_property
    def is_statistic(self) -> bool:
        """Whether the right answer comes from the data, and needs no unknown parameter."""
        columns = {column.name for column in self.glossary.model.columns}
        return bool(self.needs & columns) and not self.needs & self.glossary.hats.keys()

    @cached_property
    def _change(self) -> Answer:
        return self.without_constants(self.right)

    @cached_property
    def _mutants(self) -> Sequence[tuple[str, Answer, Answer]]:
        answers = [(code, Answer(mutant)) for code, mutant in mutants(self.glossary)]
        return [(code, answer, self.without_constants(answer)) for code, answer in answers]

    def _holds_parameter(self, answer: Answer) -> bool:
        """Whether it moves with a parameter where the right answer is a statistic."""
        if not self.is_statistic:
            return False
        try:
            moves = self.difference(answer.through(self._moved.__getitem__), answer, 1e-6) is not None
            return moves and is_finite(answer(self.envs[0]))
        except Misfit:
            return False

    @cached_property
    def _moved(self) -> dict[Environment, Environment]:
        return {w: w.having({k: v for k, v in w.sample.others.items() if k not in w.changes}) for w in self.envs}

    def _is_multiple(self, change: Answer, tolerance: float) -> bool:
        shift = mp.pi if self.question.up_to_constants else 0
        pairs = [(change(env), self._change(env)) for env in self.envs]
        if any(found is None or not is_finite(found) or not same_shape(found, right) for found, right in pairs):
            return False
        flat = [(np.ravel(found) - shift, np.ravel(right) - shift) for found, right in pairs]
        scale = sum(found @ right for found, right in flat) / (sum(right @ right for _, right in flat) or 1)
        return abs(scale) > 1e-9 and all(agree(found, right * scale, max(tolerance, 1e-9)) for found, right in flat)
