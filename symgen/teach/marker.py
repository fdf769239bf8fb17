"""The verdict on a typed answer to one question."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import sympy as sp

from symgen.model.question import Question
from symgen.sheets.strings import prose_text
from symgen.teach.constants import Constants
from symgen.teach.distributions import judge_named
from symgen.teach.equations import Equation, EquationKey
from symgen.teach.evaluation import evaluate
from symgen.teach.glossary import Glossary, names_in
from symgen.teach.key import LEAST_WORLDS, Answer, Key, wrong
from symgen.teach.operations import Misfit
from symgen.teach.reading.reach import Style
from symgen.teach.reading.reader import Formula, Side, statements
from symgen.teach.reading.showing import shown
from symgen.teach.reading.tree import Unreadable, made, number
from symgen.teach.repairs import repairs
from symgen.teach.rounding import is_right_but_rounded, rounded_numerals
from symgen.teach.samples import Samples
from symgen.teach.verdict import Verdict

ZERO = Formula(number(0), ())
ROUNDED_TOLERANCE = 5e-3


def unreadable(error: Unreadable, typed: str) -> Verdict:
    at = min(max(error.at, 0), len(typed))
    place = f"at character {at + 1}, '{typed[at : at + 12]}'" if typed[at:].strip() else "at its end"
    feedback = f"This could not be read: {error.problem} ({place})." if typed.strip() else "There is no answer."
    return Verdict("unreadable", feedback, position=at + 1)


def names_of(formula: Formula) -> set[str]:
    return {node.text for node in formula.tree.walk() if node.kind == "name"}


class Marker:
    def __init__(self, kind: str, question: Question, samples: Samples, names: Mapping[str, str]) -> None:
        self.glossary = Glossary(kind, question, names)
        self.question = self.glossary.question
        self.samples, self._hats = samples, self.glossary.estimated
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

    def check(self, typed: str, all_constants: bool = False) -> Verdict:
        try:
            if self.undecided is None and (verdict := judge_named(typed, self.key)) is not None:
                return verdict
            sides = statements(typed, self.glossary.lexicon)[-1]
            judge = self._equation if self.is_equation else partial(self._chain, all_constants=all_constants)
            return judge(sides) if self.undecided is None else self.undecided
        except Unreadable as error:
            return unreadable(error, typed)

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
        lefts, rights = (sides[-2].formulas(), sides[-1].formulas()) if sides[1:] else (sides[0].formulas(), [ZERO])
        verdicts = []
        for left, right in ((left, right) for left in lefts for right in rights):
            try:
                verdict = self.equation.judge(self.equation_of(left, right), names_of(left) | names_of(right))
            except Misfit as error:
                verdict = wrong("shape", more=f"As it stands, {error}.")
            verdicts.append(replace(verdict, read_as=f"{shown(left.tree)} = {shown(right.tree)}"))
        return next(filter(None, verdicts), verdicts[0])

    def _chain(self, sides: Sequence[Side], all_constants: bool) -> Verdict:
        """The last side is the answer, unless it only sets a derivative to zero, or names the result."""
        sides = [sides[0].without_arguments(), *sides[1:]] if sides[1:] else sides
        if sides[1:] and (last := sides[-1].readable()) and (before := sides[-2].readable()):
            is_set_to_zero = self.glossary.kind == "gradient" and last.tree == ZERO.tree
            if is_set_to_zero or self._is_name(last) and not self._is_name(before):
                sides = sides[:-1]
        name = sides[0].readable() if sides[1:] else None
        verdict = self.side(sides[-1], all_constants, name)
        # A first side may be any name, but under an estimate's own symbols it must be that estimate.
        for side in sides[not self._hats : -1] if verdict else ():
            formula = side.readable()
            with suppress(Unreadable):  # It is then only a name, such as theta_{MM}.
                if formula and not self._is_name(formula) and self.side(side, False, name).status == "wrong":
                    return replace(wrong("broken_chain", more=f"See {shown(formula.tree)}."), read_as=verdict.read_as)
        return verdict

    def side(self, side: Side, all_constants: bool, name: Formula | None = None) -> Verdict:
        """Where the text can be read in several ways, any of them may be the right answer."""
        usual = side.formula()
        if (verdict := self._accepted(usual, all_constants, name)) is not None:
            return verdict
        for formula in side.formulas()[1:]:
            if verdict := self._accepted(formula, all_constants, name):
                return verdict
        inside = side.formula(Style(power_inside=True))
        if inside != usual and self._accepted(inside, all_constants, name):
            words = f"This is right if it means {shown(inside.tree)}. Brackets around each term would say so."
            return Verdict("undecided", words, shown(usual.tree))
        return replace(self._diagnosed(usual, name), read_as=shown(usual.tree))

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
            verdict = self.key.diagnose(self.answer_of(formula, name), names_of(formula), tolerance)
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
        return self.question.up_to_factor and any(node.kind == "relation" for node in formula.tree.walk())

    def _is_name(self, formula: Formula) -> bool:
        """Whether it is the estimate that is asked for, with or without its hats."""
        name = Answer(lambda world: world.scrambled.table(self.question.name))
        answer = self.answer_of(formula).through(lambda world: world.scrambled)
        try:
            return bool(self._hats) and self.key.difference(answer, name, self.key.tolerance) is None
        except (Misfit, Unreadable):
            return False

    def _restates(self, formula: Formula) -> bool:
        """Whether it leans on every estimate in the name of the result, or on a name for the result itself."""
        hats, lexicon = self.glossary.hats, self.glossary.lexicon
        used = {hats.get(node.args[0].text) for node in formula.tree.walk() if node.kind == "hat"}
        fitted = {hats[name] for name in self.key.worlds[0].fitted}
        used |= {hats[name] for name in names_of(formula) & self.key.worlds[0].fitted.keys()}
        if self._hats:
            return self._hats <= used and not (self._hats <= fitted | self.glossary.used and not self._is_name(formula))
        own = names_in(self.question.name) & {*lexicon.names.values()} - {v.name for v in self.glossary.model.variables}
        return bool(own & names_of(formula) - self.glossary.used - {self.glossary.size})
