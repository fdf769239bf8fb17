"""A student's whole derivation, line by line."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

from symgen.runtime.errors import SymgenError
from symgen.teach.distributions import judge_named
from symgen.teach.equations import Equation
from symgen.teach.evaluation import evaluate
from symgen.teach.examiner import Examiner
from symgen.teach.follow import Quantity, System, slope
from symgen.teach.key import Answer, wrong
from symgen.teach.labels import LAGRANGIAN_SLOPE, defined_by, labels_of
from symgen.teach.marker import ZERO, Marker, names_of, unreadable
from symgen.teach.operations import Misfit, entrywise
from symgen.teach.reading.prose import without_prose
from symgen.teach.reading.reader import Definition, Formula, Side, statements
from symgen.teach.reading.showing import shown
from symgen.teach.reading.tree import Unreadable
from symgen.teach.verdict import Verdict
from symgen.teach.worlds import World
from symgen.witness.evaluate import mp

MAX_LINES = 60
CORRECT = Verdict("correct", "Correct.")
ASIDE = Verdict("undecided", "Words and definitions are not marked.")
_WORST_FIRST = ("wrong", "unreadable", "undecided", "correct")


@dataclass(frozen=True, repr=False)
class Working:
    """It is true only if every line of mathematics is right."""

    lines: tuple[str, ...]
    verdicts: tuple[Verdict, ...]

    @property
    def first_error(self) -> int | None:
        """The number, from 1, of the first line that does not follow."""
        return next((k for k, verdict in enumerate(self.verdicts, 1) if verdict.status == "wrong"), None)

    @property
    def credit(self) -> int:
        """How many lines are right, or follow from an earlier slip."""
        return sum(map(bool, self.verdicts))

    @property
    def verdict(self) -> Verdict:
        """On the whole: that of the first line that is wrong, or else of the first that could not be judged."""
        marked = [verdict for verdict in self.verdicts if verdict is not ASIDE]
        if not marked:
            return ASIDE
        worst = min(marked, key=lambda verdict: _WORST_FIRST.index(verdict.status))
        if worst:
            return CORRECT
        credit = f"Lines with credit: {self.credit} of {len(marked)}."
        return replace(worst, feedback=f"Line {self.verdicts.index(worst) + 1}: {worst.feedback} {credit}")

    def __bool__(self) -> bool:
        return bool(self.verdict)

    def __repr__(self) -> str:
        pairs = enumerate(zip(self.lines, self.verdicts, strict=True), 1)
        return "\n".join(f"{k:2}. {line}\n    {verdict!r}" for k, (line, verdict) in pairs)


def check_working(examiner: Examiner, lines: str | Sequence[str], question: str | None) -> Working:
    lines = lines.splitlines() if isinstance(lines, str) else list(lines)
    if not all(isinstance(line, str) for line in lines):
        raise SymgenError("Give the working as one string, or as a list with a string for each line.")
    lines = [line.strip() for line in lines if line.strip()]
    if not 0 < len(lines) <= MAX_LINES:
        raise SymgenError(f"The working has {len(lines)} lines. Give from 1 to {MAX_LINES}.")
    reader = _Reader(examiner, question)
    return Working(tuple(lines), tuple(reader.line(number, line) for number, line in enumerate(lines, 1)))


class _Reader:
    def __init__(self, examiner: Examiner, question: str | None) -> None:
        self._examiner, self._system = examiner, System(examiner)
        self._marker = examiner.marker(question or next(iter(examiner.results)))
        self._about = self._asked = [question] if question else []
        """What the last line was an expression for."""
        self._slips: dict[str, Quantity] = {}
        """The student's own values of the results that went wrong."""
        self._number = self._slipped = 0
        self._unknown: str | None = None
        self._last: Side | None = None
        self._is_announced = False
        """Whether the line says that it defines something."""
        self._defined: list[Definition] = []

    def line(self, number: int, typed: str) -> Verdict:
        self._number, lexicon = number, self._marker.glossary.lexicon
        if not (mathematics := without_prose(typed, lexicon)).strip():
            return ASIDE
        try:
            if (named := self._named(mathematics)) is not None:
                return named
            self._is_announced = bool(re.search(r"(?i)\b(let|define|write)\b", typed))
            verdicts = [self._statement(sides) for sides in statements(mathematics, lexicon, self._defined)]
        except Unreadable as error:
            return unreadable(error, typed)
        except Misfit as error:
            return wrong("shape", more=f"As it stands, {error}.")
        return _worst(verdicts)

    def _named(self, typed: str) -> Verdict | None:
        """The verdict on a posterior that is given by its name."""
        marker = self._examiner.find("posterior")
        return judge_named(typed, marker.key) if marker and marker.undecided is None else None

    def _is_definition(self, sides: Sequence[Side]) -> bool:
        """Whether it brings in a letter, as S = sum x_i does. With parameters in it, it may be a result instead."""
        name, meaning, glossary = sides[0], sides[-1].readable(), self._marker.glossary
        is_new = re.fullmatch(r"[A-Za-z]( _ .+)?", name.words) and not glossary.lexicon.declares(name.words[0])
        if not (is_new and meaning and len(sides) == 2):
            return False
        return self._is_announced or not names_of(meaning) & glossary.hats.keys()

    def _is_the_density(self, sides: Sequence[Side]) -> bool:
        """Whether it gives f(x) a formula whose product over the rows is the likelihood."""
        if len(sides) != 2 or not sides[1].readable() or defined_by(sides[0], self._marker.glossary) != "density":
            return False
        marker, product = self._examiner.find("likelihood"), sides[1].inside("prod")
        return bool(marker and marker.undecided is None and product.readable() and marker.side(product, True))

    def _statement(self, sides: Sequence[Side]) -> Verdict:
        if self._is_the_density(sides):
            self._about, self._last = [], None
            return CORRECT
        labels = labels_of(sides[0], self._marker.glossary)
        if not labels and sides[1:] and sides[0].readable():
            sides = [sides[0].without_arguments(), *sides[1:]]
        if not labels and self._is_definition(sides):
            self._defined.append((sides[0], sides[1]))
            return ASIDE
        first, last, self._last = sides[0], self._last, sides[-1]
        if labels == [LAGRANGIAN_SLOPE]:
            self._about = []
            return self._equation([side.formula() for side in sides[1:]] + [ZERO] * (len(sides) == 2))
        if not first.tokens and last and not self._about:
            return self._equation([side.formula() for side in (last, *sides[1:])])
        if labels or not first.tokens:
            self._about = labels or self._about
            return self._quantity(sides[1:] or sides)
        if sides[1:] and first.readable() and self._system.worlds:
            self._about = []
            return self._equation([side.formula() for side in sides])
        if sides[1:]:  # Its name is not known.
            self._about = self._asked
        return self._quantity(sides[1:] or sides, may_be_new=True)

    def _quantity(self, sides: Sequence[Side], may_be_new: bool = False) -> Verdict:
        """Each side is an expression for one result."""
        claims = [side for side in sides if not (self._is_a_name(side) or self._is_set_to_zero(side))]
        # Before the last one, what cannot be read may be a further name for the result.
        judged = [side for side in claims if side.readable() or side is claims[-1]]
        return _worst([self._expression(side, may_be_new) for side in judged] or [CORRECT])

    def _is_a_name(self, side: Side) -> bool:
        glossary = self._marker.glossary
        return bool(labels_of(side, glossary)) or defined_by(side, glossary) in self._about

    def _is_set_to_zero(self, side: Side) -> bool:
        formula = side.readable()
        is_gradient = any(name.startswith("gradient") for name in self._about)
        return bool(is_gradient and formula and formula.tree == ZERO.tree)

    def _expression(self, side: Side, may_be_new: bool) -> Verdict:
        names = [*self._about, *(self._examiner.results if may_be_new else ())]
        markers = {n: m for n in names if (m := self._examiner.find(n)) and not m.is_equation and m.undecided is None}
        if not markers:
            return Verdict("undecided", "The derivation has no such result to compare this line with.")
        formula, verdicts = side.formula(), []
        for name, marker in markers.items():
            if marker.glossary.write is self._marker.glossary.write:
                verdicts.append(marker.side(side, False))
                if verdicts[-1] or self._follows(name, marker, formula):
                    self._note(name, None if verdicts[-1] else formula)
                    return verdicts[-1] or self._followed(formula)
        if not self._about:  # It may well be true, as the density or a moment is.
            return Verdict(
                "undecided", "This is none of the derivation's results. Mark it by eye.", shown(formula.tree)
            )
        self._note(next(iter(markers)), formula)
        self._slipped = self._number
        return verdicts[0]

    def _note(self, name: str, slip: Formula | None) -> None:
        """Remember what the line was about, and what its slip would lead to."""
        self._about, (kind, _, subject) = [name], name.partition(":")
        glossary, system = self._marker.glossary, self._system
        self._unknown = self._parameter(subject) if kind == "gradient" else None
        if slip is None:
            return
        own: Quantity = partial(_value, slip)
        self._slips[name] = own
        if kind == "likelihood":
            own = self._slips["log_likelihood"] = lambda world: entrywise(mp.log, _value(slip, world))
        if self._unknown:
            system.slips[self._unknown] = partial(_vanishes, own)
        elif kind == "lagrangian" or kind.endswith("likelihood") and not glossary.multipliers:
            system.slips |= {parameter: partial(_vanishes, slope(own, parameter)) for parameter in system.smooth}

    def _parameter(self, subject: str) -> str | None:
        lexicon, typed = self._marker.glossary.lexicon, subject.partition("^")[0]
        return lexicon.names.get(typed) or lexicon.roots.get(typed, (None,))[0]

    def _follows(self, name: str, marker: Marker, formula: Formula) -> bool:
        kind, _, subject = name.partition(":")
        sources = [self._slips[name]] if name in self._slips else []
        before = {"gradient": "log_likelihood", "hessian": f"gradient:{subject}"}.get(kind)
        if before in self._slips and (parameter := self._parameter(subject)):
            is_square = "^" in subject and subject.partition("^")[0] not in marker.glossary.lexicon.roots
            sources.append(slope(self._slips[before], parameter, is_square))
        key, answer = marker.key, marker.key.without_constants(marker.answer_of(formula))
        return any(key.difference(answer, key.without_constants(Answer(own)), 1e-12) is None for own in sources)

    def _followed(self, *formulas: Formula) -> Verdict:
        read_as = " = ".join(shown(formula.tree) for formula in formulas)
        words = f"This follows from the slip in line {self._slipped}."
        return Verdict("correct", words, read_as, follows_from=self._slipped)

    def _equation(self, formulas: Sequence[Formula]) -> Verdict:
        if not self._system.worlds:
            return Verdict("undecided", "The derivation has no estimate to try this equation on.")
        return _worst([self._link(left, right) for left, right in pairwise(formulas)] or [CORRECT])

    def _link(self, left: Formula, right: Formula) -> Verdict:
        equation: Equation = self._marker.equation_of(left, right)
        read_as, glossary = f"{shown(left.tree)} = {shown(right.tree)}", self._marker.glossary
        if (world := self._system.failure(equation)) is None:
            return replace(CORRECT, read_as=read_as)
        if self._system.implies(equation):
            return self._followed(left, right)
        names = names_of(left) | names_of(right)
        held = [name for name in glossary.hats if name in names]
        is_solved = len(names_of(left)) == 1 and names_of(left) <= {*held}
        unknown = (
            min(names_of(left)) if is_solved else self._unknown if self._unknown in held else next(iter(held), None)
        )
        self._slipped = self._number
        if unknown:
            self._system.slips[unknown] = equation
        subject = shown(left.tree).replace("_hat", "") if not left.letters else unknown
        if is_solved and (marker := self._examiner.find(f"estimate:{subject}")) and not marker.is_equation:
            at_estimates = marker.answer_of(right, left).through(lambda world: world.at_estimates)
            return replace(marker.key.diagnose(at_estimates), read_as=read_as)
        mine, other = Answer(equation)(world) or (mp.nan, mp.nan)
        columns = {column.name for column in glossary.model.columns}
        example = replace(self._marker.key.counterexample(world, mine, other, names | columns), is_equation=True)
        return Verdict("wrong", "This does not follow from the lines above.", read_as, counterexample=example)


def _value(slip: Formula, world: World) -> Any:
    """Nothing follows from a line that has no value."""
    try:
        return evaluate(slip, world)
    except (Misfit, Unreadable):
        return mp.nan


def _vanishes(quantity: Quantity, world: World) -> tuple[Any, Any]:
    return quantity(world), 0


def _worst(verdicts: Sequence[Verdict]) -> Verdict:
    return min(verdicts, key=lambda v: (_WORST_FIRST.index(v.status), not v.follows_from, not v.read_as))
