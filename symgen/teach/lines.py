"""Each line of a working, judged on those above it."""

import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise

from symgen.teach.chains import in_proportion
from symgen.teach.conditions import is_met, qualified, relation_in
from symgen.teach.credit import PartialCredit, form_of
from symgen.teach.environments import Environment, is_moderate
from symgen.teach.equations import Equation, holds, residual
from symgen.teach.equivalence import FORM_QUESTIONS
from symgen.teach.examiner import Examiner
from symgen.teach.follow import TOLERANCE, System, adopted, slope
from symgen.teach.key import Answer, wrong
from symgen.teach.labels import (
    LAGRANGIAN_GRADIENT,
    defined_by,
    is_altered,
    is_notation,
    labels_of,
    may_be_defined,
    may_redefine,
)
from symgen.teach.marker import ZERO, Marker, unreadable
from symgen.teach.moments import StatedMoments, holds_moment, is_of_one_row
from symgen.teach.operations import Misfit
from symgen.teach.reading.prose import without_prose
from symgen.teach.reading.reader import Definition, Side, TypedFormula
from symgen.teach.reading.showing import shown, shown_equal
from symgen.teach.reading.statements import Statement, statements
from symgen.teach.reading.tree import Unreadable, bare
from symgen.teach.rounding import NEARLY, precision_of, unrounded, unrounded_equation
from symgen.teach.slips import Slips, parameter_of
from symgen.teach.verdict import Verdict, undecided

CORRECT = Verdict("correct", "Correct.")
ASIDE = Verdict("undecided", "Words and definitions are not marked.")
UNWORKED = undecided("This moment could not be worked out.")
WORST_FIRST = ("wrong", "unreadable", "undecided", "correct")
_SUMS = ("log_likelihood", "gradient", "hessian")
"""The results that are sums over the rows."""


@dataclass
class _Finding:
    """What a statement turned out to be."""

    form: Hashable = None
    """None if it says nothing of the result, as 1 = 1 does."""
    about: str = ""
    needs: set[str] | None = None
    """The unknowns in its formula for that result, if it gives one."""
    marker: Marker | None = None
    is_case: bool = False
    """Whether it was judged only where its conditions hold."""


class Lines:
    def __init__(self, examiner: Examiner, question: str | None) -> None:
        self._examiner, self._system, self.progress = examiner, System(examiner), PartialCredit(examiner, question)
        self._marker = self._first = examiner.marker(question or next(iter(examiner.results)))
        self._about = self._asked = [question] if question else []
        """What the last line was an expression for."""
        self._name: Side | None = None
        """The left side that a line which starts with = goes on from."""
        self._slips = Slips(examiner, self._system)
        self._is_announced = self._earns = False
        self._solved: dict[str, set[Environment]] = {}
        """For each unknown, the samples for which a line has given its estimate."""
        self._stated: dict[str, int] = {}
        """The moments that lines have given, numbered."""
        self._defined: list[Definition] = []
        self._found = _Finding()

    def line(self, typed: str, later: Sequence[str]) -> tuple[Verdict, bool]:
        """Its verdict, and whether it has credit."""
        self._slips.number, self._earns = self._slips.number + 1, False
        defined = [name.words for name, _ in self._defined]
        if not (mathematics := without_prose(typed, self._first.glossary.lexicon, defined)).strip():
            return ASIDE, False
        self._is_announced = bool(re.search(r"(?i)\b(let|define|write|denote)\b", typed))
        try:
            found = self._read(mathematics)
            verdicts = [
                self.statement(self._substituted(statement), [mathematics[statement.sides[-1].end :], *later])
                for statement in found
            ]
        except Unreadable as error:
            return unreadable(error, typed), False
        verdict = _worst([verdict for verdict in verdicts if verdict is not ASIDE] or [ASIDE])
        return verdict, bool(verdict) and self._earns

    def _substituted(self, statement: Statement) -> Statement:
        """After v = sigma^2, a line "v = ..." solves for it. After S = sum x_i, "S = n p" is an equation."""
        found, name = statement.substituted(self._defined), statement.sides[0]
        meaning = name.substituted(self._defined)
        formula = meaning.readable() if name.tokens else None
        if not formula or self._is_announced or meaning.words == name.words:
            return found
        equation = replace(found, sides=[meaning, *found.sides[1:]])
        if self._solved_for(formula):
            return equation
        if self._labels(name) or not self._holds_unknown(equation):
            return found
        is_equation = not may_redefine(statement, self._defined, self._marker.glossary) or self._is_true(equation)
        return equation if is_equation else found

    def _is_true(self, equation: Statement) -> bool:
        left, right, envs = equation.sides[0].readable(), equation.sides[-1].readable(), self._system.interior
        if not (left and right and envs and envs[0].glossary.write is self._marker.glossary.write):
            return False
        with suppress(Misfit):
            return self._system.failure(self._marker.equation_of(left, right), envs) is None
        return False

    def _read(self, text: str) -> list[Statement]:
        """With the names of the first result that has all those of the line."""
        usual = statements(text, self._first.glossary.lexicon)
        for marker in self._markers(usual[-1].sides[0]):
            self._marker = marker
            with suppress(Unreadable):
                found = usual if self._marker is self._first else statements(text, self._marker.glossary.lexicon)
                if all(statement.substituted(self._defined).sides[-1].readable() for statement in found):
                    return found
        self._marker = self._first
        return usual

    def _markers(self, name: Side) -> Iterator[Marker]:
        """First that of the result that the line names, if its names are other than the usual ones."""
        glossary, results = self._first.glossary, self._examiner.results
        kinds = {
            result.partition(":")[0]: result for result in results if not result.startswith((*_SUMS, *FORM_QUESTIONS))
        }
        named = labels_of(name, glossary, results) if name.tokens else self._about
        is_parameter = "estimate" in kinds and glossary.hats.keys() & name.words.split()
        for marker in filter(None, map(self._examiner.find, named or ([kinds["estimate"]] if is_parameter else []))):
            if marker.glossary.write is not glossary.write:
                yield marker
        yield self._first
        yield from map(self._examiner.marker, kinds.values())

    def statement(self, statement: Statement, later: Sequence[str]) -> Verdict:
        self._found = _Finding()
        self._define(statement.definitions)
        try:
            verdict = self._sides(statement, later)
        except Misfit as error:
            verdict = wrong("shape", more=f"As it stands, {error}.")
        found, last = self._found, statement.sides[-1]
        marker = found.marker or self._marker
        if found.is_case:
            statement = replace(statement, conditions=[])
        if statement.conditions or statement.comparison:
            formula = last.under(marker.glossary.lexicon).readable() if not self._is_a_name(last) else None
            value = marker.answer_of(formula) if formula else marker.key.right if found.marker else None
            is_aside, is_result = verdict is ASIDE, bool(found.marker)
            verdict = qualified(CORRECT if is_aside else verdict, statement, marker.key, value, is_result)
            verdict = ASIDE if is_aside and verdict else verdict
        if verdict is not ASIDE:
            is_true = bool(verdict) and not verdict.follows_from
            self._earns |= self.progress.earns(statement, found.form, found.about, found.needs, is_true)
        return verdict

    def _define(self, definitions: Sequence[Definition]) -> None:
        for name, meaning in definitions:
            names = {side.words: side for side in (name, name.without_arguments())}
            self._defined = [each for each in self._defined if each[0].words not in names]
            self._defined += [(side, meaning) for side in names.values()]

    def _labels(self, side: Side) -> list[str]:
        return labels_of(side, self._marker.glossary, self._examiner.results)

    def _sides(self, statement: Statement, later: Sequence[str]) -> Verdict:
        sides = statement.sides
        if not sides[0].tokens and self._name and not self._about:
            sides = [self._name, *sides[1:]]
        first, labels = sides[0], self._labels(sides[0])
        self._name = first if first.tokens else self._name
        if (verdict := self._with_moments(sides, labels, statement)) is not None:
            return verdict
        if not labels and holds_moment(first):
            return self._unworked_moment(first, sides[1:], statement)
        if self._is_the_density(sides):
            self._about, self._found.form = [], "density"
            return CORRECT
        if not labels and sides[1:] and first.readable():
            first, *_ = sides = [first.without_arguments(), *sides[1:]]
        is_new = bool(sides[1:] and first.tokens and first.is_name and not self._is_a_formula(first))
        is_used = is_new and self._is_used(first, later)
        if is_used and sides[1].readable() and may_be_defined(first, self._marker.glossary, self._examiner.results):
            self._define([(first, sides[1])])
            if self._is_announced or not labels:
                return self._definition(sides[1:])
        if labels == [LAGRANGIAN_GRADIENT]:
            self._about = []
            return self._equation(sides[1:] + ([sides[-1].zero] if len(sides) == 2 else []))
        if labels or not first.tokens:
            self._about = labels or self._about
            return self._quantity(sides[1:] or sides, statement)
        if sides[1:] and self._is_a_formula(first):
            self._about = []
            return self._equation(sides, statement.conditions)
        if statement.comparison and not sides[1:] and not self._about_matches(first):
            self._found.form = form_of([first.formula().tree]) if self._holds_unknown(statement) else None
            return CORRECT
        if not sides[1:]:
            is_parameter = (formula := first.readable()) and self._solved_for(formula)
            return ASIDE if is_parameter and not self._about_matches(first) else self._quantity(sides, statement, True)
        if is_altered(first, self._marker.glossary, _SUMS) or not (first.is_name or is_notation(first)):
            return undecided("Its left side could not be read.")
        # Its name is not known, so it may well be true.
        self._about = self._asked if re.search(r"(?i)answer|result|solution", first.words) else []
        verdict = self._quantity(sides[1:], statement, may_be_new=True)
        formula = sides[1].readable()
        is_letter = len(first.tokens[0].text) == 1 and not first.tokens[3:] and not is_notation(first)
        is_idle = formula and (self._is_announced or is_letter and not formula.names & {*self._unknowns})
        return self._definition(sides[1:]) if is_idle and is_new and verdict.status == "undecided" else verdict

    @cached_property
    def _moments(self) -> StatedMoments | None:
        """None for the verbs in which E[x] may be over a prior or a class."""
        results = self._examiner.results
        marker = self._examiner.find("divergence" if "divergence" in results else "likelihood")
        is_own = marker and marker.glossary.write is self._first.glossary.write
        return StatedMoments(marker) if marker and is_own and marker.undecided is None else None

    def _with_moments(self, sides: Sequence[Side], labels: list[str], statement: Statement) -> Verdict | None:
        """None unless it states a moment, or gives a result in terms of one."""
        is_claim = sides[1:] and not statement.is_proportional and any(holds_moment(side, True) for side in sides)
        if not (is_claim and (moments := self._moments)):
            return None
        first, *rest = sides
        is_result = bool(labels or not first.tokens)
        results = self._free_of_data(labels or self._about) if is_result else []
        if is_result and not results:
            return None
        found = {side: answer for side in sides[is_result:] if (answer := moments.quantity(side))}
        plain = [side for side in rest if side not in found]
        if is_result and found:
            self._about = labels or self._about
            if not (verdict := self._quantity(plain, statement)) or verdict.follows_from:
                return verdict
            self._found.form = self._found.form if plain else tuple(side.words for side in found)
            rights = [marker.key.right.through(partial(adopted, marker)) for marker in results]
            tried = ([moments.compared(answer, right) for right in rights] for answer in found.values())
            return _worst([verdict, *(next(filter(None, each), each[0]) for each in tried)])
        if first not in found or not all(side.readable() and is_of_one_row(side.formula()) for side in plain):
            return None
        found |= {side: moments.of_one_row(side.formula(), {}) for side in plain}
        tolerance = precision_of(*(side.formula() for side in plain))
        names = {name for side in plain for name in side.formula().names}
        verdict = _worst([moments.compared(found[side], found[first], tolerance, names) for side in rest])
        self._about = []
        # The mean of the squared score is the information, whatever it is called.
        ends = ("information", "sample_information", "divergence")
        is_of_parameter = verdict and plain and {*self._unknowns} & {*first.words.split()}
        for name, marker in self._examiner.formula_markers(ends if is_of_parameter else ()).items():
            if marker.side(plain[-1], False):
                self._note(name, marker, plain[-1].formula(), True)
                return verdict
        if plain:
            # There is no end of true moments, and a derivation needs about one for each parameter.
            place = self._stated.setdefault(first.words, len(self._stated))
            self._found.form = "moment", min(place, len(self._unknowns) - 1)
        return verdict

    def _free_of_data(self, names: Sequence[str]) -> list[Marker]:
        """The results that do not depend on the sample. In these, Var(x) is not the sample's variance."""
        markers = filter(None, map(self._examiner.find, names))
        return [m for m in markers if not m.key.needs & {column.name for column in m.glossary.model.data}]

    @property
    def _unknowns(self) -> list[str]:
        return [*self._marker.glossary.hats, *self._marker.glossary.multipliers]

    def _holds_unknown(self, statement: Statement) -> bool:
        sides = [*statement.sides, *statement.compared]
        return any(formula.names & {*self._unknowns} for side in sides if (formula := side.readable()))

    def _about_matches(self, side: Side) -> bool:
        return any(marker.side(side, False) for marker in self._examiner.formula_markers(self._about).values())

    def _is_a_formula(self, side: Side) -> bool:
        """A lone c or I is a name, although a formula may hold it."""
        return bool(side.readable() and not (side.is_name and side.tokens[0].text in ("c", "C", "e", "I")))

    def _is_used(self, name: Side, later: Sequence[str]) -> bool:
        for text in later:
            with suppress(Unreadable):
                found = statements(without_prose(text.lstrip(",; "), name.lexicon, [name.words]), name.lexicon)
                names = name, name.without_arguments()
                if any(s.holds(each, but_first=not self._is_announced) for s in found for each in names):
                    return True
        return False

    def _definition(self, meanings: Sequence[Side]) -> Verdict:
        """It has no credit, but a chain such as S = sum x_i = n xbar must hold."""
        self._about = []
        verdict = self._equation(meanings) if meanings[1:] else CORRECT
        self._found = _Finding()
        return ASIDE if verdict else verdict

    def _is_the_density(self, sides: Sequence[Side]) -> bool:
        """Whether it gives f(x) a formula whose product over the rows is the likelihood."""
        if not sides[1:] or defined_by(sides[0], self._marker.glossary) != "density":
            return False
        markers, products = self._examiner.formula_markers(["likelihood"]), [side.inside("prod") for side in sides[1:]]
        return any(all(p.readable() and marker.side(p, True) for p in products) for marker in markers.values())

    def _quantity(self, sides: Sequence[Side], statement: Statement, may_be_new: bool = False) -> Verdict:
        """Each side is an expression for one result."""
        claims = [side for side in sides if not (self._is_a_name(side) or self._is_set_to_zero(side))]
        # Before the last one, a symbol such as an expectation is a further name for the result.
        judged = [side for side in claims if side is claims[-1] or not self._is_a_symbol(side)]
        if not judged:
            self._found = _Finding(about=next(iter(self._about), ""))
            self._found.marker = self._examiner.find(self._found.about) if statement.comparison else None
            is_idle = len({side.words for side in statement.sides}) == 1 and not statement.comparison
            self._found.form = None if is_idle else (self._found.about, bool(statement.comparison))
        verdict = _worst([self._expression(side, may_be_new) for side in judged] or [CORRECT])
        marker = self._found.marker
        return in_proportion(marker, verdict) if marker and statement.is_proportional else verdict

    def _unworked_moment(self, moment: Side, values: Sequence[Side], statement: Statement) -> Verdict:
        """It can be compared only with a result that it defines, as -E[l''] does the information."""
        kind, glossary = defined_by(moment, self._marker.glossary), self._marker.glossary
        subject = ",".join(name for name in glossary.hats if re.search(rf"[∂d] ?{re.escape(name)}\b", moment.words))
        names = [f"{each}:{subject}".rstrip(":") for each in (kind, f"sample_{kind}")] if kind else []
        self._about = [name for name in names if name in self._examiner.results]
        if self._about and values and (verdict := self._quantity(values, statement)):
            return verdict
        self._about, self._found = [], _Finding()
        return UNWORKED

    def _is_a_symbol(self, side: Side) -> bool:
        return is_notation(side) and bool(not side.readable() or self._free_of_data(self._about))

    def _is_a_name(self, side: Side) -> bool:
        return bool(self._labels(side)) or self._is_about(defined_by(side, self._marker.glossary))

    def _is_about(self, *kinds: str | None) -> bool:
        return any(name.partition(":")[0] in kinds for name in self._about)

    def _is_set_to_zero(self, side: Side) -> bool:
        formula = side.readable()
        return bool(self._is_about("gradient", "discriminant") and formula and formula.tree == ZERO.tree)

    def _expression(self, side: Side, may_be_new: bool) -> Verdict:
        others = [name for name in self._examiner.results if may_be_new and name not in FORM_QUESTIONS]
        markers = self._examiner.formula_markers([*self._about, *others])
        if not markers:
            return self._unlisted(side)
        verdicts: dict[str, tuple[Verdict, TypedFormula | None]] = {}
        for name, marker in markers.items():
            own = side.under(marker.glossary.lexicon)
            try:
                verdict, formula = marker.side(own, False), own.readable()
                if not verdict and name in self._about and formula and self._is_variant(marker, own):
                    self._found = _Finding(form_of([formula.tree]), name, None, marker if "hessian" in name else None)
                    return replace(CORRECT, read_as=shown(formula.tree))
            except Unreadable:
                continue
            if verdict or formula and self._slips.follows(name, marker, formula):
                self._note(name, marker, formula, bool(verdict))
                return verdict or self._slips.followed(*filter(None, [formula]))
            verdicts[name] = verdict, formula
        if not (name := next((name for name in self._about if name in verdicts), "")):
            return undecided("This is none of the derivation's results.", shown(side.formula().tree))
        verdict, formula = verdicts[name]
        if verdict.status == "wrong" and "var" in side.words.split() and self._is_a_symbol(side):
            return UNWORKED
        if verdict.status == "wrong":
            self._note(name, markers[name], formula, False)
            self._slips.slipped = self._slips.number
        return verdict

    def _is_variant(self, marker: Marker, side: Side) -> bool:
        """Whether it is the result at the estimate, or for one observation, where the line says so."""
        key, name, formula = marker.key, self._name.words if self._name else "", side.formula()
        if marker.glossary.kind not in (*_SUMS, "information", "sample_information"):
            return False
        answer, ordered = marker.answer_of(formula), marker.ordered(formula)
        with suppress(Misfit):
            if key.judge(answer.through(lambda env: env.unhatted), False):
                return True
            has_hat = any(node.kind == "hat" for node in formula.tree.walk())
            if has_hat and unrounded(ordered, key, lambda env: env.unhatted):
                return True
            answer = unrounded(ordered, key, lambda env: env.at_estimates) or answer
            pair = [each.through(lambda env: env.at_estimates) for each in (answer, key.right)]
            if re.search(r"hat|bar", name) and key.difference(pair[0], pair[1], 1e-7, floor=1e-9) is None:
                return True
        if re.match(r".*(?<!log )[Ll]ikelihood|L\b", name) and "likelihood" not in self._examiner.results:
            return bool(marker.side(side.inside("log"), False))
        is_one = re.search(r"\b[fpP] \(|\bf\b|_ [i1]\b", name) or "information" in self._examiner.results
        return bool(is_one and marker.glossary.kind in _SUMS and marker.side(side.inside("∑"), False))

    def _unlisted(self, side: Side) -> Verdict:
        """A derivative that the derivation has no need of, as where the estimate is at an edge."""
        kind, _, subject = next(iter(self._about), "").partition(":")
        marker, parameter = self._examiner.find("log_likelihood"), parameter_of(subject, self._marker)
        if kind == "gradient" and marker and parameter and marker.undecided is None:
            formula, derivative = side.formula(), Answer(slope(marker.key.right, parameter))
            if marker.key.difference(marker.answer_of(formula), derivative, 1e-12, 1) is None:
                self._found = _Finding(form_of([formula.tree]), self._about[0])
                return replace(CORRECT, read_as=shown(formula.tree))
        return undecided("The derivation has no such result to compare this line with.")

    def _note(self, name: str, marker: Marker, formula: TypedFormula | None, is_true: bool) -> None:
        form = name.partition(":")[0], form_of([formula.tree] if formula else [])
        self._about, self._found = [name], _Finding(form, name, set(), marker)
        self._slips.note(name, marker, None if is_true else formula)

    def _equation(self, sides: Sequence[Side], conditions: Sequence[Side] = ()) -> Verdict:
        sides = [side for side in sides if side is sides[-1] or side.readable() or not is_notation(side)]
        formulas = [side.formula() for side in sides]
        envs = self._system.envs
        if not envs or envs[0].glossary.write is not self._marker.glossary.write:
            return self._identity(formulas)
        # With no case of its own, an equation may be that of a maximum inside the space.
        claimed = envs if any(formula.has_cases for formula in formulas) else self._system.interior
        with suppress(Unreadable):
            met = [env for env in envs if is_met([*map(relation_in, conditions)], env)]
            if 0 < len(met) < len(envs):
                envs = claimed = met
                self._found.is_case = True
        verdict = _worst([self._link(left, right, claimed) for left, right in pairwise(sides)] or [CORRECT])
        ends = formulas[0], formulas[-1]
        names = ends[0].names | ends[1].names
        equation, off = self._marker.equation_of(*ends), [env.scrambled for env in envs[-2:]]
        if names & self._marker.glossary.multipliers.keys() or not all(holds(equation, w, TOLERANCE) for w in off):
            self._found.form = form_of(formula.tree for formula in ends)
        for name, value in (ends, ends[::-1]):
            if (unknown := self._solved_for(name)) and unknown not in value.names:
                solved, self._found.about = self._solved.setdefault(unknown, set()), f"estimate:{unknown}"
                solved |= {w for w in envs if w in claimed and verdict or not _fails(equation, w)}
                self._found.needs = value.names & {*self._unknowns} if solved >= {*self._system.envs} else None
        return verdict

    def _solved_for(self, formula: TypedFormula) -> str | None:
        """The parameter that it is, or is a power of."""
        node = bare(formula.tree)
        while node.kind in ("hat", "sub", "pow"):
            if node.kind == "sub" and not formula.letters or node.kind == "pow" and bare(node.args[1]).kind == "neg":
                return None
            node = bare(node.args[0])
        return node.text if node.kind == "name" and formula.names == {node.text} <= {*self._unknowns} else None

    def _identity(self, formulas: Sequence[TypedFormula]) -> Verdict:
        """With no estimate to try it on, an equation can only be seen to hold always."""
        marker, read_as = self._marker, shown_equal(*(formula.tree for formula in formulas))
        links = [marker.equation_of(left, right) for left, right in pairwise(formulas)]
        if marker.undecided is None and all(holds(link, w, TOLERANCE) for link in links for w in marker.key.envs):
            return replace(CORRECT, read_as=read_as)
        return undecided("The derivation has no estimate to try this equation on.", read_as)

    def _link(self, first: Side, second: Side, envs: Sequence[Environment]) -> Verdict:
        def failure(left: TypedFormula, right: TypedFormula) -> Environment | None:
            equation_with = partial(self._marker.equation_of, left, right)
            env = self._system.failure(equation_with(), envs)
            return None if env and unrounded_equation(equation_with, (left, right), envs, TOLERANCE) else env

        for doubt, (lefts, rights) in enumerate([(first.formulas(), second.formulas()), (first.all(), second.all())]):
            for left, right in ((left, right) for left in lefts for right in rights):
                with suppress(Misfit):
                    if failure(left, right) is None:
                        read_as = shown_equal(left.tree, right.tree)
                        doubtful = undecided(f"This is right if it means {read_as}.", read_as)
                        return doubtful if doubt else replace(CORRECT, read_as=read_as)
        left, right = first.formula(), second.formula()
        precision = precision_of(left, right)
        if precision and not self._system.failure(self._marker.equation_of(left, right), envs, precision):
            return replace(NEARLY, read_as=shown_equal(left.tree, right.tree))
        return self._slips.diagnosed(self._marker, left, right, failure(left, right) or envs[0])


def _fails(equation: Equation, env: Environment) -> bool:
    """It does not where it has no value."""
    return is_moderate(residual(equation, env)) and not holds(equation, env, 1e-3)


def _worst(verdicts: Sequence[Verdict]) -> Verdict:
    return min(verdicts, key=lambda v: (WORST_FIRST.index(v.status), not v.follows_from, not v.read_as))
