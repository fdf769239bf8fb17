"""The slips in a working so far, and whether a later line follows from them."""

from dataclasses import replace
from functools import partial
from typing import Any

from symgen.teach.environments import Environment
from symgen.teach.equations import Equation
from symgen.teach.evaluation import evaluate
from symgen.teach.examiner import Examiner
from symgen.teach.follow import Quantity, System, slope
from symgen.teach.key import Answer
from symgen.teach.marker import Marker
from symgen.teach.operations import Misfit, entrywise
from symgen.teach.reading.reader import TypedFormula
from symgen.teach.reading.showing import shown, shown_equal
from symgen.teach.reading.tree import Unreadable
from symgen.teach.verdict import Verdict
from symgen.verify.evaluate import mp


class Slips:
    def __init__(self, examiner: Examiner, system: System) -> None:
        self._examiner, self._system = examiner, system
        self._slips: dict[str, Quantity] = {}
        """The student's own values of the results that went wrong."""
        self._unknown: str | None = None
        self.number = self.slipped = 0
        """Of the line that is being read, and of the last with a slip."""

    def note(self, name: str, marker: Marker, formula: TypedFormula | None) -> None:
        """Remember what a line was about. `formula` is its value for that result, unless it is the right one."""
        kind, _, subject = name.partition(":")
        glossary, system = marker.glossary, self._system
        self._unknown = parameter_of(subject, marker) if kind == "gradient" else None
        if formula is None:
            return
        own: Quantity = partial(_value, formula)
        self._slips[name] = own
        if kind == "likelihood":
            own = self._slips["log_likelihood"] = lambda env: entrywise(mp.log, _value(formula, env))
        if self._unknown:
            system.slips[self._unknown] = partial(_vanishes, own)
        elif kind == "lagrangian" or kind.endswith("likelihood") and not glossary.multipliers:
            system.slips |= {parameter: partial(_vanishes, slope(own, parameter)) for parameter in system.smooth}

    def follows(self, name: str, marker: Marker, formula: TypedFormula) -> bool:
        kind, _, subject = name.partition(":")
        sources = [self._slips[name]] if name in self._slips else []
        before = {"gradient": "log_likelihood", "hessian": f"gradient:{subject}"}.get(kind)
        if before in self._slips and (parameter := parameter_of(subject, marker)):
            is_square = "^" in subject and subject.partition("^")[0] not in marker.glossary.lexicon.roots
            sources.append(slope(self._slips[before], parameter, is_square))
        key, answers = marker.key, [marker.answer_of(formula), *map(Answer, sources)]
        # Without their constants, any two numbers would be equal.
        answer, *slips = map(key.without_constants, answers) if formula.names else answers
        return any(key.difference(answer, slip, 1e-12, 1) is None for slip in slips)

    def followed(self, *formulas: TypedFormula) -> Verdict:
        read_as = shown_equal(*(formula.tree for formula in formulas))
        words = f"This follows from the slip in line {self.slipped}."
        return Verdict("correct", words, read_as, follows_from=self.slipped)

    def diagnosed(self, reader: Marker, left: TypedFormula, right: TypedFormula, env: Environment) -> Verdict:
        """The verdict on an equation that the estimate in `env` does not solve."""
        equation: Equation = reader.equation_of(left, right)
        read_as, glossary = shown_equal(left.tree, right.tree), reader.glossary
        if self._system.implies(equation):
            return self.followed(left, right)
        names = left.names | right.names
        held = [name for name in glossary.hats if name in names]
        is_solved = len(left.names) == 1 and left.names <= {*held}
        unknown = min(left.names) if is_solved else self._unknown if self._unknown in held else next(iter(held), None)
        self.slipped = self.number
        if unknown:
            self._system.slips[unknown] = equation
        subject = shown(left.tree).replace("_hat", "") if not left.letters else unknown
        if is_solved and (marker := self._examiner.find(f"estimate:{subject}")) and not marker.is_equation:
            at_estimates = marker.answer_of(right, left).through(lambda env: env.at_estimates)
            return replace(marker.key.diagnose(at_estimates), read_as=read_as)
        mine, other = Answer(equation)(env) or (mp.nan, mp.nan)
        columns = {column.name for column in glossary.model.columns}
        example = replace(reader.key.counterexample(env, mine, other, names | columns), is_equation=True)
        return Verdict("wrong", "This does not follow from the lines above.", read_as, counterexample=example)


def parameter_of(subject: str, marker: Marker) -> str | None:
    lexicon, typed = marker.glossary.lexicon, subject.partition("^")[0]
    return lexicon.names.get(typed) or lexicon.roots.get(typed, (None,))[0]


def _value(slip: TypedFormula, env: Environment) -> Any:
    """Nothing follows from a line that has no value."""
    try:
        return evaluate(slip, env)
    except (Misfit, Unreadable):
        return mp.nan


def _vanishes(quantity: Quantity, env: Environment) -> tuple[Any, Any]:
    return quantity(env), 0
