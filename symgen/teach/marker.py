"""The verdict on a typed answer to one question."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import sympy as sp

from symgen.record.question import Question
from symgen.sheets.strings import prose_text
from symgen.teach.constants import Constants
from symgen.teach.distributions import judge_named
from symgen.teach.environments import Environment
from symgen.teach.equations import Equation, EquationKey
from symgen.teach.equivalence import judge_equivalent
from symgen.teach.evaluation import evaluate
from symgen.teach.glossary import Glossary, names_in
from symgen.teach.key import LEAST_ENVS, Answer, Key, wrong
from symgen.teach.operations import Misfit
from symgen.teach.reading.reader import Side, TypedFormula
from symgen.teach.reading.showing import shown
from symgen.teach.reading.tree import Unreadable, made, number
from symgen.teach.repairs import repairs
from symgen.teach.rounding import FLOAT, Numbers, nudged, rounded_numerals, unrounded
from symgen.teach.samples import Samples
from symgen.teach.support import objection_to_support
from symgen.teach.verdict import Counterexample, Verdict, undecided
from symgen.verify.evaluate import mp

ZERO = TypedFormula(number(0), ())
ROUNDED_TOLERANCE = 5e-3


def unreadable(error: Unreadable, typed: str) -> Verdict:
    at = min(max(error.at, 0), len(typed))
    place = f"at character {at + 1}, '{typed[at : at + 12]}'" if typed[at:].strip() else "at its end"
    feedback = f"This could not be read: {error.problem} ({place})." if typed.strip() else "There is no answer."
    return Verdict("unreadable", feedback, position=at + 1)


class Marker:
    def __init__(self, kind: str, question: Question, samples: Samples, names: Mapping[str, str]) -> None:
        self.glossary = Glossary(kind, question, names)
        self.question = self.glossary.question
        self.samples, self._hats = samples, self.glossary.estimated
        self.is_of_parameter = bool(self._hats) or kind == "interval"
        self.is_equation = isinstance(question.answer, sp.Eq)
        self.is_elementary = not sp.Tuple(question.answer, *question.meanings.values()).has(sp.LambertW)
        """If it is not, a course may stop at its equation."""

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
        if len(self.key.envs) < LEAST_ENVS:
            return undecided("Too few small samples give this result a value.")
        return None

    def answer_of(self, formula: TypedFormula, name: TypedFormula | None = None) -> Answer:
        return Answer(partial(evaluate, self.ordered(formula, name)))

    def ordered(self, formula: TypedFormula, name: TypedFormula | None = None) -> TypedFormula:
        """Its free letters in the order of its name's, or else of the question's, or else of the alphabet."""
        own, letters = self.glossary.lexicon.letters, set(formula.letters)
        if name and letters <= set(name.letters) and 0 < len(name.letters) <= max(len(own), len(letters)):
            return replace(formula, letters=name.letters)
        return replace(formula, letters=own if letters and letters <= set(own) else tuple(sorted(letters)))

    def equation_of(self, left: TypedFormula, right: TypedFormula, numbers: Numbers | None = None) -> Equation:
        letters = tuple(dict.fromkeys(left.letters + right.letters))
        both = made("list", left.tree, right.tree)
        sides = [replace(side, letters=letters, within=both) for side in (left, right)]
        return lambda env: (evaluate(sides[0], env, numbers), evaluate(sides[1], env, numbers))

    def side(self, side: Side, all_constants: bool, name: TypedFormula | None = None) -> Verdict:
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
                return undecided(f"This is right if it means {shown(formula.tree)}.", shown(usual.tree))
        if special := self._special_case(usual):
            return undecided(f"This is right only {special}.", shown(usual.tree))
        verdicts = (replace(self._diagnosed(each, name), read_as=shown(each.tree)) for each in [usual, *doubtful])
        verdict = next(verdicts)
        if verdict.mistake == "shape" and side.language:
            return undecided(f"{verdict.feedback} Its own language may differ.", verdict.read_as)
        return verdict if verdict.mistake else next((other for other in verdicts if other.mistake), verdict)

    def _special_case(self, formula: TypedFormula) -> str | None:
        """Where a formula is right, if that may be all that the student took the question to ask."""
        kind, key, answer = self.glossary.kind, self.key, self.answer_of(formula)
        new = [name for name in self.glossary.used if name.endswith("_new") and not np.ndim(key.envs[0].values[name])]
        with suppress(Misfit):
            if kind == "predictive" and new:
                at_one = key.right.through(lambda env: env.having(dict.fromkeys(new, mp.one)))
                return None if key.difference(answer, at_one, key.tolerance) else "where the new observation is 1"
            if kind == "hessian":
                answer = unrounded(self.ordered(formula), key, lambda w: w.at_estimates) or answer
                if not key.difference(answer, key.right.through(lambda w: w.at_estimates), 1e-9):
                    return "at the estimate"
        return None

    def _accepted(self, formula: TypedFormula, all_constants: bool, name: TypedFormula | None) -> Verdict | None:
        """None unless it has the right values, or has them but for constants."""
        answer = self.answer_of(formula, name)
        try:
            verdict = self.key.judge(answer, all_constants)
            if verdict is None and self.question.equivalence:
                verdict = judge_equivalent(self.key, answer)
            if verdict and formula.has_cases and (closer := self.key.closer).judge(answer, False) is None:
                return replace(closer.diagnose(answer, formula.names), read_as=shown(formula.tree))
            if verdict is None and (exact := unrounded(self.ordered(formula, name), self.key)):
                answer, verdict = exact, self.key.judge(exact, all_constants, FLOAT)
                if verdict and not verdict.up_to_constants:
                    verdict = Verdict("correct", "Correct, to the digits written.")
        except Misfit:
            return None
        if verdict and self._restates(formula):
            verdict = wrong("restated")
        elif verdict and self._limits_support(formula) and (example := self._outside_support(formula, answer)):
            verdict = wrong("wrong_support", example)
        elif verdict and (objection := self._objection_to_cases(formula, answer)) is not None:
            verdict = objection
        elif verdict and verdict.up_to_constants:
            written = self.ordered(replace(formula, tree=self._constants.written_in(formula.tree)))
            if not self._constants.are_right(self.answer_of(written), answer, nudged(written)):
                verdict = wrong("wrong_constants", self.key.first_difference(answer))
        return None if verdict is None else replace(verdict, read_as=shown(formula.tree))

    def _diagnosed(self, formula: TypedFormula, name: TypedFormula | None) -> Verdict:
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

    def _outside_support(self, formula: TypedFormula, answer: Answer) -> Counterexample | None:
        """One case alone is taken to be zero elsewhere. Several must leave no gap."""
        has_several = any(node.kind == "cases" and node.args[2:] for node in formula.tree.walk())
        filled = Answer(lambda env: mp.one if has_several and answer(env) is mp.nan else answer(env))
        return self.key.outside_support(filled)

    def _objection_to_cases(self, formula: TypedFormula, answer: Answer) -> Verdict | None:
        """To a density whose cases or indicators hold its variables, and make it zero in the wrong place."""
        tested = {part.text for node in formula.tree.walk() if node.kind == "relation" for part in node.walk()}
        if tested.isdisjoint(variable.name for variable in self.question.density_of):
            return None

        def is_claimed(env: Environment) -> bool:
            return (value := answer(env)) is not None and not mp.isnan(value) and value != 0

        return objection_to_support(self.key, is_claimed, [formula])

    def _limits_support(self, formula: TypedFormula) -> bool:
        is_likelihood = self.question.up_to_factor or self.question.up_to_constants
        return is_likelihood and any(node.kind == "relation" for node in formula.tree.walk())

    def is_name(self, formula: TypedFormula) -> bool:
        """Whether it is the estimate that is asked for, with or without its hats."""
        name = Answer(lambda env: env.scrambled.table(self.question.name))
        answer = self.answer_of(formula).through(lambda env: env.scrambled)
        try:
            return self.is_of_parameter and self.key.difference(answer, name, self.key.tolerance) is None
        except (Misfit, Unreadable):
            return False

    def _restates(self, formula: TypedFormula) -> bool:
        """Whether it leans on every estimate in the name of the result, or on a name for the result itself."""
        hats, lexicon = self.glossary.hats, self.glossary.lexicon
        used = {hats.get(node.args[0].text) for node in formula.tree.walk() if node.kind == "hat"}
        fitted = {hats[name] for name in self.key.envs[0].fitted}
        used |= {hats[name] for name in formula.names & self.key.envs[0].fitted.keys()}
        if self._hats:
            return self._hats <= used and not (self._hats <= fitted | self.glossary.used and not self.is_name(formula))
        own = names_in(self.question.name) & {*lexicon.names.values()} - {v.name for v in self.glossary.model.variables}
        return bool(own & formula.names - self.glossary.used - {self.glossary.size})
