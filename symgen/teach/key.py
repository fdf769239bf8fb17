"""The right answer to one question on several samples, and how any other answer compares with it."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from symgen.teach.comparing import ROUNDED_ZERO, agree, floats, same_shape
from symgen.teach.environments import World, is_finite, world_of, worlds_of
from symgen.teach.evaluation import NoValue
from symgen.teach.glossary import Glossary, name_in, names_in
from symgen.teach.mistakes import MISTAKES
from symgen.teach.mutants import mutants
from symgen.teach.operations import Misfit, describe, is_array
from symgen.teach.samples import ATTEMPTS, Samples
from symgen.teach.verdict import Counterexample, Verdict
from symgen.verify.evaluate import mp

LEAST_WORLDS = 3
_SLIPS_IN_CONSTANTS = ("sign", "function_through_sum")


class Answer:
    """A function of the world, which works each value out once. None where it has no value."""

    def __init__(self, function: Callable[[World], Any]) -> None:
        self._function = function
        self._found: dict[World, Any] = {}

    def __call__(self, world: World) -> Any:
        if world not in self._found:
            try:
                self._found[world] = self._function(world)
            except (NoValue, ZeroDivisionError):
                self._found[world] = None
        return self._found[world]

    def through(self, change: Callable[[World], World]) -> "Answer":
        return Answer(lambda world: self(change(world)))


def wrong(mistake: str | None, counterexample: Counterexample | None = None, more: str = "") -> Verdict:
    words = MISTAKES.get(mistake or "", "This is not equal to the right answer.")
    return Verdict("wrong", f"{words} {more}".strip(), mistake=mistake, counterexample=counterexample)


class Key:
    def __init__(self, glossary: Glossary, samples: Samples, worlds: Sequence[World] = ()) -> None:
        self.glossary, self.question = glossary, glossary.question
        self._samples, self.worlds = samples, worlds or worlds_of(glossary, samples)
        self.right = Answer(lambda world: world.table(self.question.answer))
        model = glossary.model
        # Constraints are met, and searches end, in double precision.
        is_rough = bool(model.family.constraints) or self.question.answer.has(sp.Float)
        self.tolerance = 1e-7 if self.question.fit else 1e-11 if is_rough else 1e-17

    @cached_property
    def closer(self) -> "Key":
        """With many more samples, for an answer with cases, whose own thresholds may lie between the usual ones."""
        samples = () if self.question.fit else filter(None, map(self._samples.__getitem__, range(ATTEMPTS)))
        more = (world_of(self.glossary, self._samples, sample) for sample in samples)
        return Key(self.glossary, self._samples, [*self.worlds, *filter(None, more)])

    def difference(self, answer: Answer, other: Answer, tolerance: float, floor: float = 0) -> World | None:
        """The first world in which they differ. An answer may divide by zero in a few."""
        unknown = []
        for world in self.worlds:
            found, expected = answer(world), other(world)
            if found is None or expected is None or not is_finite(expected):
                unknown.append(world)
            elif not self._agrees(world, found, expected, tolerance, floor):
                return world
            if len(unknown) > min(len(self.worlds) // 2, len(self.worlds) - LEAST_WORLDS):
                return unknown[0]
        return None

    @cached_property
    def _rounded_zeros(self) -> dict[World, float]:
        """A product of densities can be as small as a rounded zero, but its digits do not move with the data's last."""

        def is_exact(world: World) -> bool:
            value = self.right(world)
            is_tiny = 0 < np.max(np.abs(value)) <= ROUNDED_ZERO
            return self.question.up_to_factor or (is_tiny and agree(self.right(world.perturbed), value, 1e-3, 0, 0))

        return {world: 0 if is_exact(world) else ROUNDED_ZERO for world in self.worlds}

    def _agrees(self, world: World, found: Any, expected: Any, tolerance: float, floor: float) -> bool:
        has_shape = not is_array(expected) or np.ndim(found) or self.glossary.letters or found == 0
        return bool(has_shape) and agree(found, expected, tolerance, floor, self._rounded_zeros[world])

    def without_constants(self, answer: Answer) -> Answer:
        """Its change with the parameters alone, where the question lets constants go."""

        def change(world: World) -> Any:
            here, there = answer(world), answer(world.twin)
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
            conventions.append(answer.through(lambda world: world.mirrored))
        if any(self.difference(each, self.right, tolerance) is None for each in conventions):
            return Verdict("correct", "Correct.")
        if all(self.difference(self.without_constants(each), self._change, tolerance) for each in conventions):
            return None
        if self.question.up_to_factor and not all(np.all((answer(w) or 1) / self.right(w) > 0) for w in self.worlds):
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
        zero = 0 if self.question.up_to_factor else -mp.inf
        worlds = (world.having(values) for world in self.worlds for values in world.sample.impossible)
        world = next((world for world in worlds if is_finite(answer(world)) and np.any(answer(world) != zero)), None)
        names = [variable.name for variable in self.glossary.model.variables]
        return self.counterexample(world, answer(world), zero, names) if world else None

    def first_difference(self, answer: Answer, tolerance: float = 0) -> Counterexample:
        world = self.difference(answer, self.right, max(tolerance, self.tolerance)) or self.worlds[0]
        return self.counterexample(world, answer(world), self.right(world))

    def diagnose(self, answer: Answer, names: Iterable[str] = (), tolerance: float = 0) -> Verdict:
        """Why an answer is wrong. `names` are those that it holds."""
        tolerance, names = max(tolerance, self.tolerance), set(names)
        change = self.without_constants(answer)
        world = self.difference(change, self._change, tolerance) or self.worlds[0]
        if agree(answer(world) if answer(world) is not None else mp.nan, self.right(world), tolerance):
            world = self.difference(answer, self.right, tolerance) or world
        found, expected = answer(world), self.right(world)
        example = self.counterexample(world, found, expected, names)
        if names & self.glossary.multipliers.keys() - self.glossary.used:
            return wrong("constraint_forgotten", example)
        if self._holds_parameter(answer):
            return wrong("parameter_left_in", example)
        for code, mutant, mutant_change in self._mutants:
            is_near = self.difference(change, mutant_change, tolerance) is None
            is_slip = is_near and self.difference(mutant, self.right, self.tolerance) is not None
            if is_slip and same_shape(found, mutant(world)):
                return wrong(code, example)
        if found is not None and is_finite(found) and not same_shape(found, expected):
            return wrong("shape", example, f"Yours is {describe(found)} where the right one is {describe(expected)}.")
        return wrong("constant_factor" if self._is_multiple(change, tolerance) else None, example)

    def counterexample(self, world: World, found: Any, expected: Any, names: Iterable[str] = ()) -> Counterexample:
        glossary, model = self.glossary, self.glossary.model
        used = {glossary.stacked.get(name, name) for name in (*self.needs, *names)}
        used |= {name for name, hat in glossary.hats.items() if hat in used and name in world.fitted}
        columns = [column.name for column in model.columns if column.name in used]
        constants = [variable.name for variable in model.variables if variable not in model.columns]
        sizes = [] if columns else [glossary.size]
        listed = [name for name in (*columns, *sizes, *constants, *glossary.multipliers) if name in used]
        values = {glossary.shown.get(name, name): floats(world.values[name]) for name in listed}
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
            return moves and is_finite(answer(self.worlds[0]))
        except Misfit:
            return False

    @cached_property
    def _moved(self) -> dict[World, World]:
        return {w: w.having({k: v for k, v in w.sample.others.items() if k not in w.changes}) for w in self.worlds}

    def _is_multiple(self, change: Answer, tolerance: float) -> bool:
        shift = mp.pi if self.question.up_to_constants else 0
        pairs = [(change(world), self._change(world)) for world in self.worlds]
        if any(found is None or not is_finite(found) or not same_shape(found, right) for found, right in pairs):
            return False
        flat = [(np.ravel(found) - shift, np.ravel(right) - shift) for found, right in pairs]
        scale = sum(found @ right for found, right in flat) / (sum(right @ right for _, right in flat) or 1)
        return abs(scale) > 1e-9 and all(agree(found, right * scale, max(tolerance, 1e-9)) for found, right in flat)
