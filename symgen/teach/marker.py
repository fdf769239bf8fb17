"""The verdict on a typed answer to one question."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import product

import numpy as np
import sympy as sp

from symgen.model.question import Question
from symgen.sheets.strings import prose_text
from symgen.teach.conditions import qualified
from symgen.teach.constants import Constants
from symgen.teach.distributions import judge_named
from symgen.teach.equations import Equation, EquationKey, holds
from symgen.teach.evaluation import evaluate
from symgen.teach.glossary import Glossary, names_in
from symgen.teach.key import LEAST_WORLDS, Answer, Key, wrong
from symgen.teach.labels import is_notation, labels_of
from symgen.teach.operations import Misfit
from symgen.teach.reading.reader import Formula, Side, Statement
from symgen.teach.reading.showing import shown
from symgen.teach.reading.tree import Unreadable, made, number
from symgen.teach.repairs import repairs
from symgen.teach.rounding import is_right_but_rounded, precision_of, rounded_numerals
from symgen.teach.samples import Samples
from symgen.teach.verdict import Verdict
from symgen.witness.evaluate import mp

ZERO = Formula(number(0), ())
ROUNDED_TOLERANCE = 5e-3
_FACTORS: tuple[str | None, ...] = ("constant_factor", "lost_n", "lost_factor", "chain_rule")


def unreadable(error: Unreadable, typed: str) -> Verdict:
    at = min(max(error.at, 0), len(typed))
    place = f"at character {at + 1}, '{typed[at : at + 12]}'" if typed[at:].strip() else "at its end"
    feedback = f"This could not be read: {error.problem} ({place})." if typed.strip() else "There is no answer."
    return Verdict("unreadable", feedback, position=at + 1)


def _is_label(side: Side) -> bool:
    """Whether what cannot be read is a name or a symbol for a result, and no formula gone astray."""
    return side.is_name or is_notation(side)


class Marker:
    def __init__(self, kind: str, question: Question, samples: Samples, names: Mapping[str, str]) -> None:
        self.glossary = Glossary(kind, question, names)
        self.question = self.glossary.question
        self.samples, self._hats = samples, self.glossary.estimated
        self._is_interval = kind == "interval"
        self.is_equation = isinstance(question.answer, sp.Eq)

    @cached_property
    def key(self) -> Key:
        return Key(self.glossary, self.samples)

    @cached_property
    def equation(self) -> EquationKey:
        return EquationKey(self.key)

    @cached_property
    def _constants(self) -> Constants:
        return Constants(self.key)

    @property
    def wording(self) -> str:
        """What is asked for, as plain text."""
        return prose_text(self.question.prompt, self.question.write.names.vocabulary, names=self.glossary.shown)

    @property
    def undecided(self) -> Verdict | None:
        if len(self.key.worlds) < LEAST_WORLDS:
            return Verdict("undecided", "Too few small samples give this result a value. Mark it by eye.")
        return None

    def judge(self, statement: Statement, all_constants: bool) -> Verdict:
        if self.undecided is not None:
            return self.undecided
        sides = statement.sides
        verdict = self._equation(sides) if self.is_equation else self._chain(sides, all_constants)
        if verdict.status == "wrong" and statement.is_proportional:
            verdict = self.in_proportion(verdict)
        last = sides[-1].readable() if statement.conditions or statement.comparison else None
        return qualified(verdict, statement, self.key, self.answer_of(last) if last else self.key.right, True)

    def in_proportion(self, verdict: Verdict) -> Verdict:
        """What is wrong after = may be right after ∝."""
        if self.question.up_to_factor or verdict.mistake not in _FACTORS + (None,) * (
            not self.question.up_to_constants
        ):
            return verdict
        return Verdict("undecided", "This is given only up to a factor. Mark it by eye.", verdict.read_as)

    def answer_of(self, formula: Formula, name: Formula | None = None) -> Answer:
        return Answer(partial(evaluate, self.ordered(formula, name)))

    def ordered(self, formula: Formula, name: Formula | None = None) -> Formula:
        """Its free letters in the order of its name's, or else of the question's, or else of the alphabet."""
        own, letters = self.glossary.lexicon.letters, set(formula.letters)
        if name and letters <= set(name.letters) and 0 < len(name.letters) <= max(len(own), len(letters)):
            return replace(formula, letters=name.letters)
        return replace(formula, letters=own if letters and letters <= set(own) else tuple(sorted(letters)))

    def equation_of(self, left: Formula, right: Formula) -> Equation:
        letters = tuple(dict.fromkeys(left.letters + right.letters))
        both = made("list", left.tree, right.tree)
        sides = [replace(side, letters=letters, within=both) for side in (left, right)]
        return lambda world: (evaluate(sides[0], world), evaluate(sides[1], world))

    def _equation(self, sides: Sequence[Side]) -> Verdict:
        """Each side is set equal to the last. One such equation must fix the solution, and none may be false."""
        *firsts, last = [side for side in sides if side is sides[-1] or side.readable() or not _is_label(side)]
        verdicts = [self._link(first, last) for first in reversed(firsts)] or [self._link(last, last.zero)]
        return min(verdicts, key=lambda verdict: (verdict.mistake == "restated", bool(verdict)))

    def _link(self, first: Side, second: Side) -> Verdict:
        def judged(left: Formula, right: Formula) -> Verdict:
            try:
                equation = self.equation_of(left, right)
                verdict = self.equation.judge(equation, left.names | right.names, precision_of(left, right))
            except Misfit as error:
                verdict = wrong("shape", more=f"As it stands, {error}.")
            return replace(verdict, read_as=f"{shown(left.tree)} = {shown(right.tree)}")

        usual = [*product(first.formulas(), second.formulas())]
        verdicts = (judged(*pair) for pair in usual)
        if verdict := (verdict := next(verdicts)) or next(filter(None, verdicts), verdict):
            return verdict
        doubtful = (judged(*pair) for pair in product(first.all(), second.all()) if pair not in usual)
        meant = next(filter(None, doubtful), None)
        return (
            Verdict("undecided", f"This is right if it means {meant.read_as}.", verdict.read_as) if meant else verdict
        )

    def _chain(self, sides: Sequence[Side], all_constants: bool) -> Verdict:
        """The last side is the answer, unless it only sets a derivative to zero, or names the result."""
        sides = [sides[0].without_arguments(), *sides[1:]] if sides[1:] else sides
        if sides[1:] and (last := sides[-1].readable()) and (before := sides[-2].readable()):
            is_set_to_zero = self.glossary.kind in ("gradient", "discriminant") and last.tree == ZERO.tree
            if is_set_to_zero or self.is_name(last) and not self.is_name(before):
                sides = sides[:-1]
        name = sides[0].readable() if sides[1:] else None
        verdict = self.side(sides[-1], all_constants, name)
        if verdict.status == "wrong" and name and self._is_unsolved(name, sides[-1].formula()):
            return Verdict(
                "undecided", "This holds at the estimate, but is not solved for what was asked.", verdict.read_as
            )
        for side in sides[:-1] if verdict else ():
            if (earlier := self._earlier(side, side is sides[0], name)) is not None:
                return replace(earlier, read_as=verdict.read_as)
        return verdict

    def _earlier(self, side: Side, is_first: bool, name: Formula | None) -> Verdict | None:
        """None if a side before the right answer is a name for it, or equals it."""
        formula = side.readable()
        if not side.tokens or formula and self.is_name(formula):
            return None
        # A first side may be any name, but under the parameters' own symbols it must be the one that was asked for.
        is_parameter = formula and formula.names <= self.glossary.hats.keys() and (self._hats or self._is_interval)
        if is_first and (side.is_name and not is_parameter or labels_of(side, self.glossary, ())):
            return None
        try:
            verdict = self.side(side, False, name)
        except Unreadable:
            return (
                None
                if _is_label(side)
                else Verdict("undecided", "The result is right, but a step before it could not be read.")
            )
        if verdict.status == "wrong" and formula and not (verdict.mistake == "restated" or is_notation(side)):
            return wrong("broken_chain", more=f"See {shown(formula.tree)}.")
        return verdict if verdict.status == "undecided" else None

    def _is_unsolved(self, name: Formula, value: Formula) -> bool:
        """As 1/lambda = xbar is, for lambda."""
        if not self._hats or self.is_name(name) or {self.glossary.hats.get(each) for each in name.names} != self._hats:
            return False
        with suppress(Misfit, Unreadable):
            equation = self.equation_of(name, value)
            return (
                all(holds(equation, world.at_estimates, 1e-7) for world in self.key.worlds)
                and not value.names & name.names
            )
        return False

    def side(self, side: Side, all_constants: bool, name: Formula | None = None) -> Verdict:
        """Where the text can be read in several ways, any of them may be the right answer."""
        if (verdict := judge_named(side, self.key)) is not None:
            return verdict
        usual = side.readable()
        if verdict := self._accepted(usual, all_constants, name) if usual else None:
            return verdict
        for formula in side.formulas():
            with suppress(Unreadable):
                if formula != usual and (other := self._accepted(formula, all_constants, name)):
                    return other
        usual = side.formula()
        if verdict is not None:
            return verdict
        for formula in (doubtful := side.doubtful()):
            if self._accepted(formula, all_constants, name):
                words = f"This is right if it means {shown(formula.tree)}, which is not its usual reading."
                return Verdict("undecided", words, shown(usual.tree))
        verdicts = (replace(self._diagnosed(each, name), read_as=shown(each.tree)) for each in [usual, *doubtful])
        verdict = next(verdicts)
        verdict = verdict if verdict.mistake else next((other for other in verdicts if other.mistake), verdict)
        if self.glossary.kind == "predictive" and self._is_one_probability(self.answer_of(usual)):
            return Verdict(
                "undecided", "This is the probability of one value, not of any. Mark it by eye.", verdict.read_as
            )
        if verdict.mistake == "shape" and side.language:
            return Verdict(
                "undecided", f"{verdict.feedback} Its own language may differ. Mark it by eye.", verdict.read_as
            )
        return verdict

    def _is_one_probability(self, answer: Answer) -> bool:
        new = [
            name
            for name in self.glossary.used
            if name.endswith("_new") and not np.ndim(self.key.worlds[0].values[name])
        ]
        at_one = self.key.right.through(lambda world: world.having(dict.fromkeys(new, mp.one)))
        with suppress(Misfit):
            return bool(new) and self.key.difference(answer, at_one, self.key.tolerance) is None
        return False

    def _accepted(self, formula: Formula, all_constants: bool, name: Formula | None) -> Verdict | None:
        """None unless it has the right values, or has them but for constants."""
        answer = self.answer_of(formula, name)
        try:
            verdict = self.key.judge(answer, all_constants)
            if verdict is None and is_right_but_rounded(self.ordered(formula, name), self.key):
                verdict = Verdict("correct", "Correct, to the digits written.")
        except Misfit:
            return None
        if verdict and self._restates(formula):
            verdict = wrong("restated")
        elif verdict and self._limits_support(formula) and (example := self.key.outside_support(answer)):
            verdict = wrong("wrong_support", example)
        elif verdict and verdict.up_to_constants:
            written = self.answer_of(replace(formula, tree=self._constants.written_in(formula.tree)))
            if not self._constants.are_right(written, answer):
                verdict = wrong("wrong_constants", self.key.first_difference(answer))
        return None if verdict is None else replace(verdict, read_as=shown(formula.tree))

    def _diagnosed(self, formula: Formula, name: Formula | None) -> Verdict:
        tolerance = ROUNDED_TOLERANCE if rounded_numerals(formula) else 0
        try:
            verdict = self.key.diagnose(self.answer_of(formula, name), formula.names, tolerance)
        except Misfit as error:
            verdict = wrong("shape", more=f"As it stands, {error}.")
        for code, tree in repairs(formula.tree, self.glossary.size) if verdict.mistake in (None, "shape") else ():
            with suppress(Misfit, Unreadable):
                if self.key.judge(self.answer_of(replace(formula, tree=tree), name), False):
                    return wrong(code, verdict.counterexample, verdict.feedback.partition(". ")[2])
        if verdict.mistake == "shape" and len(formula.letters) > len(self.glossary.letters):
            return wrong("lost_sum", verdict.counterexample)
        return verdict

    def _limits_support(self, formula: Formula) -> bool:
        is_likelihood = self.question.up_to_factor or self.question.up_to_constants
        return is_likelihood and any(node.kind == "relation" for node in formula.tree.walk())

    def is_name(self, formula: Formula) -> bool:
        """Whether it is the estimate that is asked for, with or without its hats."""
        name = Answer(lambda world: world.scrambled.table(self.question.name))
        answer = self.answer_of(formula).through(lambda world: world.scrambled)
        try:
            return (
                bool(self._hats or self._is_interval) and self.key.difference(answer, name, self.key.tolerance) is None
            )
        except (Misfit, Unreadable):
            return False

    def _restates(self, formula: Formula) -> bool:
        """Whether it leans on every estimate in the name of the result, or on a name for the result itself."""
        hats, lexicon = self.glossary.hats, self.glossary.lexicon
        used = {hats.get(node.args[0].text) for node in formula.tree.walk() if node.kind == "hat"}
        fitted = {hats[name] for name in self.key.worlds[0].fitted}
        used |= {hats[name] for name in formula.names & self.key.worlds[0].fitted.keys()}
        if self._hats:
            return self._hats <= used and not (self._hats <= fitted | self.glossary.used and not self.is_name(formula))
        own = names_in(self.question.name) & {*lexicon.names.values()} - {v.name for v in self.glossary.model.variables}
        return bool(own & formula.names - self.glossary.used - {self.glossary.size})
