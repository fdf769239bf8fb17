"""One reading of a student's formula, with its free indices matched to the axes of what was asked for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from symgen.model.nodes import Node as Variable
from symgen.teach.comparing import floats
from symgen.teach.joint.evaluation import JointEvaluator, Point
from symgen.teach.joint.measures import MeasuredEvaluator
from symgen.teach.joint.question import JointQuestion, TrialCase, Values
from symgen.teach.operations import Misfit
from symgen.teach.reading.reader import TypedFormula
from symgen.teach.reading.tree import Node
from symgen.teach.verdict import Counterexample

TOLERANCE, DIRECT_TOLERANCE = 1e-8, 1e-11
"""Results are worked out in floats. One with no expectation keeps enough digits to show even a vague prior."""


class Stray(Exception):
    """An index is left free that is no index of the result."""


def is_close(found: Any, expected: Any, scale: Any = 0, tolerance: float = TOLERANCE) -> bool:
    return bool(np.all(abs(found - expected) <= tolerance * (1 + abs(scale) + np.max(np.abs(expected)))))


@dataclass(frozen=True)
class FormulaReading:
    question: JointQuestion
    formula: TypedFormula
    order: tuple[str, ...] = ()
    """The indices on the left side."""
    habit: Callable[[Any], Any] = lambda value: value

    @property
    def tolerance(self) -> float:
        """For the change in a log-density."""
        return TOLERANCE if self.question.averaged else DIRECT_TOLERANCE

    @property
    def node(self) -> Variable:
        assert self.question.node is not None
        return self.question.node

    @cached_property
    def unknowns(self) -> frozenset[str]:
        joint = self.question.joint
        fixed = {own.name for own in joint.having("data", "given", "known")} | set(map(str, joint.sizes))
        return frozenset(name for name in self.formula.names if name not in fixed and name.lower() not in fixed)

    def having(self, tree: Node) -> "FormulaReading":
        return replace(self, formula=replace(self.formula, tree=tree))

    def point(self, case: TrialCase, change: Values | None = None) -> Point:
        return Point(self.question, case, {**case.values, **(change or {})}, self.habit)

    def evaluator(self, case: TrialCase, change: Values | None = None) -> JointEvaluator:
        return (MeasuredEvaluator if case.measure else JointEvaluator)(self.point(case, change), self.formula)

    def at(self, case: TrialCase, change: Values | None = None, letters: Values | None = None) -> Any:
        return self.evaluator(case, change).value(self.formula.tree, letters or {})

    def table(
        self, case: TrialCase, lengths: Mapping[str, int], change: Values | None = None, letters: Values | None = None
    ) -> Any:
        """With an axis for each of those letters that it holds."""
        held = {part.text for part in self.formula.tree.walk() if part.kind == "letter"}
        own, evaluator = {letter: n for letter, n in lengths.items() if letter in held}, self.evaluator(case, change)
        cells = [
            evaluator.value(self.formula.tree, {**(letters or {}), **dict(zip(own, place, strict=True))})
            for place in product(*(range(1, length + 1) for length in own.values()))
        ]
        if len({np.shape(cell) for cell in cells}) > 1:
            raise Misfit("its size changes with its index")
        return np.array(cells, object).reshape((*own.values(), *np.shape(cells[0])))[()]

    def lengths(self, case: TrialCase) -> dict[str, int]:
        """Of the free indices: in the order of the variable's own subscripts, or else of the alphabet."""
        tree, evaluator = self.formula.tree, self.evaluator(case)
        subscripts = (p.args[1:] for p in tree.walk() if p.kind == "sub" and p.args[0].text == self.node.name)
        order = [*self.order, *(index.text for own in subscripts for index in own), *sorted(self.formula.letters)]
        letters = sorted(self.formula.letters, key=order.index)
        return {letter: len(evaluator.span(letter, tree, {})) for letter in letters}

    def axes(self, case: TrialCase) -> tuple[dict[str, int], dict[str, int]]:
        """Each free index's axis, which its length shows as a case's sizes differ. And the lengths of the rest."""
        open_axes, axes, stray = dict(enumerate(np.shape(case.values[self.node.name]))), {}, {}
        for letter, length in self.lengths(case).items():
            if (axis := next((axis for axis, own in open_axes.items() if own == length), None)) is None:
                stray[letter] = length
            else:
                axes[letter] = axis
                del open_axes[axis]
        return dict(sorted(axes.items(), key=lambda pair: pair[1])), stray


def counterexample(reading: FormulaReading, case: TrialCase, found: Any, expected: Any) -> Counterexample:
    names = [name for name in reading.question.joint.nodes if name in reading.formula.names - reading.question.averaged]
    return Counterexample({name: floats(case.values[name]) for name in names}, floats(found), floats(expected))
