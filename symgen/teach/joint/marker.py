"""The verdict on an answer about a model of several variables."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from symgen.teach.chains import UNSOLVED
from symgen.teach.distributions import OTHER_HABITS
from symgen.teach.joint.definitions import expanded, is_used
from symgen.teach.joint.densities import Claim, judge_conditional, judge_total, named_in
from symgen.teach.joint.estimates import judge_equation, judge_estimate, judge_number
from symgen.teach.joint.evaluation import is_moment
from symgen.teach.joint.formulas import FormulaReading, Stray
from symgen.teach.joint.named import positional
from symgen.teach.joint.notation import lexicon_of, of_one_row, prepared
from symgen.teach.joint.question import JointQuestion, TrialCase, Unjudged
from symgen.teach.joint.sides import NOT_ASKED, as_normal, claim_of, is_derivative, is_label, moment_in
from symgen.teach.key import wrong
from symgen.teach.marker import unreadable
from symgen.teach.operations import Misfit
from symgen.teach.reading.lexicon import Lexicon
from symgen.teach.reading.prose import without_prose
from symgen.teach.reading.reader import Definition, Side, TypedFormula
from symgen.teach.reading.showing import shown
from symgen.teach.reading.statements import Statement, resolved, statements
from symgen.teach.reading.tree import Node, Unreadable, bare, made
from symgen.teach.repairs import repairs
from symgen.teach.verdict import Verdict, undecided
from symgen.verify.evaluate import mp

Test = Callable[[FormulaReading, Sequence[TrialCase]], Verdict]
_UNJUDGED = "The result is right, but not all that stands with it could be judged."


class JointMarker:
    def __init__(self, question: JointQuestion, names: Mapping[str, str]) -> None:
        self.question, self._names = question, names

    @cached_property
    def _cases(self) -> Sequence[TrialCase]:
        return self.question.variants[0].cases()

    def lexicon(self, typed: str) -> Lexicon:
        return lexicon_of(self.question, self._cases[0].values if self._cases else {}, self._names, typed)

    def statements(self, typed: str) -> list[Statement]:
        lexicon = self.lexicon(typed)
        return statements(without_prose(typed, lexicon).rstrip() or typed, lexicon)

    def check(self, typed: str, all_constants: bool = False) -> Verdict:
        """In the first form or notation in which it is right, or else in that which makes most sense of it."""
        verdicts = [self._check(typed, all_constants)]
        for other in self.question.others:
            verdicts += [] if verdicts[-1] else [JointMarker(other, self._names).check(typed, all_constants)]
        return min(verdicts, key=_misreading)

    def _check(self, typed: str, all_constants: bool) -> Verdict:
        typed = prepared(re.sub(r"_i\b|_\{i\}|ᵢ", " ", typed) if self.question.is_for_one_row else typed)
        if len(self._cases) < 2:
            return undecided("Too few small samples give this result a value.")
        try:
            rest, definitions = self._parted(self.statements(typed))
            verdicts = [self.judge(statement, definitions, all_constants) for statement in rest]
        except Unreadable as error:
            return unreadable(error, typed)
        if len({verdict.status for verdict in verdicts}) > 1 or verdicts[1:] and not verdicts[-1]:
            return undecided("It makes several statements, and not all of them are the result.", verdicts[-1].read_as)
        return verdicts[-1]

    def _parted(self, found: list[Statement]) -> tuple[list[Statement], list[Definition]]:
        """The statements that give a result, and the names that the others define for them."""

        def is_definition(statement: Statement) -> bool:
            name, *rest = statement.sides
            if len(rest) != 1 or not name.tokens or statement.is_proportional or rest[0].words.startswith("~"):
                return False
            return any(is_used((name, rest[0]), other) for other in found if other is not statement)

        used = [*filter(is_definition, found)]
        rest = [statement for statement in found if statement not in used] or found[-1:]
        is_moments = all(moment_in(self.question, statement) for statement in rest)
        normal = as_normal(self.question, found) if is_moments else None
        return [normal] if normal else rest, resolved([(own.sides[0], own.sides[1]) for own in used])

    @np.errstate(all="ignore")
    def judge(self, statement: Statement, definitions: Sequence[Definition], all_constants: bool = False) -> Verdict:
        if not statement.sides[-1].tokens:
            raise Unreadable("it ends too soon", statement.sides[-1].end)
        if moment_in(self.question, statement):
            return undecided("This gives a moment, and not the whole distribution.")
        statement, is_estimate = expanded(statement, definitions), self.question.kind == "estimate"
        try:
            if self.question.is_value:
                verdict = self._value(statement)
            else:
                verdict = self._estimate(statement) if is_estimate else self._density(statement, all_constants)
        except Unjudged as error:
            return undecided(str(error))
        if verdict and (statement.comparison or not all(map(self._is_support, statement.conditions))):
            return undecided(_UNJUDGED, verdict.read_as)
        return verdict

    def _is_support(self, condition: Side) -> bool:
        """Whether it only says that a positive variable is positive."""
        node = self.question.node
        found = re.fullmatch(r"\( (\S+) (?:_ \S+ |_ \{[^}]*\} )?[>≥] 0 \)", condition.words)
        return bool(node and found and found[1] == node.name and node.space.low == 0)

    def _density(self, statement: Statement, all_constants: bool) -> Verdict:
        claim, is_log, (*earlier, last) = claim_of(self.question, statement)

        def judged(side: Side, claim: Claim, diagnose: bool = True) -> Verdict:
            test: Test = partial(judge_total, claim=claim, all_constants=all_constants)
            test = partial(judge_conditional, claim=claim) if self.question.node else test
            return self._best(side.formulas(), test, statement.sides[0], diagnose)

        def in_either_scale(side: Side, claim: Claim) -> Verdict:
            verdict = judged(side, claim)
            if verdict or named_in(side.formula()) or self.question.kind == "bound":
                return verdict
            other = judged(side, Claim(not claim.is_log, claim.is_loose), diagnose=False)
            if is_log is not None:
                return replace(wrong("lost_log"), read_as=other.read_as) if other else verdict
            return verdict if other.status == "wrong" else other

        if named_in(last.formula()) and _has_held_moment(last.formula().tree, self.question):
            return undecided("It holds a moment of a variable that is not averaged over.", shown(last.formula().tree))
        loose = replace(claim, is_normalised=False)
        return _chained(in_either_scale(last, claim), earlier, partial(in_either_scale, claim=loose))

    def _value(self, statement: Statement) -> Verdict:
        *firsts, last = [side for side in statement.sides if side.tokens]
        if statement.is_proportional:
            return undecided(NOT_ASKED if self.question.event is not None else "This is given only up to a factor.")
        if (event := self.question.event) is not None and self.question.node:
            stated = re.search(r"^[^|]*= ?([-+]? ?\d+)", firsts[0].words) if firsts else None
            if (int(stated[1].replace(" ", "")) if stated else self.question.node.space.high) != event:
                return undecided(NOT_ASKED)

        def judged(side: Side) -> Verdict:
            test = judge_estimate if self.question.node else judge_number
            return self._best(side.formulas(), test, statement.sides[0])

        names = bool(firsts) and (is_derivative(firsts[0]) or is_label(firsts[0]) or not firsts[0].readable())
        return _chained(judged(last), firsts[names:], judged)

    def _estimate(self, statement: Statement) -> Verdict:
        assert self.question.node is not None
        (*firsts, last), name = [side for side in statement.sides if side.tokens], self.question.node.name
        left = firsts[0].readable() if firsts else None
        if statement.is_proportional:
            return undecided("This is given only up to a factor.")
        if last.words == "0" or firsts and is_derivative(firsts[0]) or self.question.is_implicit:
            return self._equation(firsts, last, False)
        if left and any(part.kind not in ("name", "hat", "sub", "letter", "group") for part in left.tree.walk()):
            return self._equation(firsts, last, left.names == {name} and name not in last.formula().names)
        if left and left.names.isdisjoint((name, name.capitalize())):
            return undecided(NOT_ASKED)
        if firsts and not is_label(firsts[0]):
            firsts[0].formula()  # It says what cannot be read.

        def judged(side: Side) -> Verdict:
            return self._best(side.formulas(), judge_estimate, statement.sides[0])

        verdict = _chained(judged(last), firsts[1:], judged)
        if verdict.status == "wrong" and left and name in last.formula().names:
            return max(verdict, self._equation(firsts, last, False), key=lambda own: own.status == "undecided")
        return verdict

    def _equation(self, firsts: Sequence[Side], last: Side, is_solved: bool) -> Verdict:
        """Each side is set equal to the last. sigma^2 = ... counts as solved for sigma."""
        sides = [own for own in firsts if not (is_derivative(own) or is_label(own) and not own.readable())]
        verdicts = []
        for side in sides or [last.zero]:
            gaps = [_difference(one, other) for one in side.formulas() for other in last.formulas()]
            verdicts.append(self._best(gaps, judge_equation, None))
        verdict = min(verdicts, key=bool)
        if verdict and not (is_solved or self.question.is_implicit):
            return replace(UNSOLVED, read_as=verdict.read_as)
        return verdict

    def _best(self, formulas: Sequence[TypedFormula], test: Test, left: Side | None, diagnose: bool = True) -> Verdict:
        """Any reading of the text may be the right answer, under any way to take the question."""
        order = tuple(token.text for token in (left.tokens if left else ()))
        formulas = [replace(formula, tree=formula.tree.rewritten(positional)) for formula in formulas]
        forms = [*formulas, *filter(None, (of_one_row(self.question, formula) for formula in formulas))]
        readings = [FormulaReading(self.question, formula, order) for formula in forms]
        verdicts: list[Verdict | Unreadable | Unjudged] = []
        has_mean = any(part.kind == "bar" or part.text == "mean" for part in forms[0].tree.walk())
        for variant in (own for own in self.question.variants if has_mean or not own.caveat):
            for reading in readings if (cases := variant.cases())[1:] else ():
                try:
                    verdict = _tested(test, reading, cases)
                except (Unreadable, Unjudged) as error:
                    verdicts.append(error)
                    continue
                if verdict and not variant.caveat:
                    return verdict
                verdicts.append(
                    undecided(f"This is right only {variant.caveat}.", verdict.read_as) if verdict else verdict
                )
        judged = [verdict for verdict in verdicts if isinstance(verdict, Verdict)]
        if doubtful := [verdict for verdict in judged if verdict.status == "undecided"]:
            return doubtful[0]
        if isinstance(verdicts[0], Exception):
            raise verdicts[0]
        place = len(formulas) if judged[0].mistake == "shape" and forms[len(formulas) :] else 0
        usual = own if isinstance(own := verdicts[place], Verdict) else judged[0]
        return self._diagnosed(readings[place], test, usual) if diagnose else usual

    def _diagnosed(self, reading: FormulaReading, test: Test, verdict: Verdict) -> Verdict:
        tree, question = reading.formula.tree, self.question

        def is_right(other: FormulaReading) -> bool:
            with suppress(Unreadable, Unjudged):
                return bool(_tested(test, other, self._cases))
            return False

        for habit, change in OTHER_HABITS.items() if any(p.text.startswith("~") for p in tree.walk()) else ():
            if is_right(replace(reading, habit=change)):
                reason = f"This is right if a distribution's last parameter is the {habit} of what is given."
                return undecided(reason, verdict.read_as)
        if question.node and not question.is_value and question.kind != "estimate" and _has_held_moment(tree, question):
            return undecided("It holds a moment of a variable that is not averaged over.", verdict.read_as)
        if any(re.search(r"\.\d{3}", part.text) for part in tree.walk() if part.kind == "number"):
            return undecided("It differs from the result, but it has rounded numbers.", verdict.read_as)
        code = "lost_expectation" if _outside_moments(tree) & question.averaged and not question.is_value else None
        slips = _slips(tree, question.joint.rows.name) if verdict.mistake in (None, "shape") and not code else ()
        code = code or next((code for code, other in slips if is_right(reading.having(other))), None)
        return replace(wrong(code, verdict.counterexample), read_as=verdict.read_as) if code else verdict


def _misreading(verdict: Verdict) -> tuple[bool, ...]:
    is_misfit = verdict.mistake in ("shape", "lost_sum") or NOT_ASKED in verdict.feedback
    return not verdict, verdict.status == "unreadable", is_misfit, verdict.status == "wrong"


def _tested(test: Test, reading: FormulaReading, cases: Sequence[TrialCase]) -> Verdict:
    try:
        verdict = test(reading, cases)
    except Stray:
        verdict = wrong("lost_sum")
    except Misfit as error:
        verdict = wrong("shape", more=f"As it stands, {error}.")
    except ZeroDivisionError:
        verdict = wrong(None, more="It divides by zero.")
    except IndexError:
        raise Unjudged("One of its indices goes out of range.") from None
    except (TypeError, ValueError, OverflowError, KeyError, mp.NoConvergence):
        raise Unjudged("Its value could not be worked out.") from None
    return replace(verdict, read_as=shown(reading.formula.tree))


def _chained(verdict: Verdict, earlier: Sequence[Side], judge: Callable[[Side], Verdict]) -> Verdict:
    """Each earlier side is a symbol for the result, or equals it."""
    for side in earlier if verdict else ():
        if not side.readable() and is_label(side):
            continue
        try:
            other = judge(side)
        except (Unreadable, Unjudged):
            other = undecided(_UNJUDGED)
        if not other:
            found = wrong("broken_chain", more=f"See {other.read_as}.") if other.status == "wrong" else other
            return replace(found, read_as=verdict.read_as)
    return verdict


def _difference(one: TypedFormula, other: TypedFormula) -> TypedFormula:
    tree = made("add", one.tree, made("neg", made("group", other.tree)))
    return replace(one, tree=tree, letters=tuple(dict.fromkeys(one.letters + other.letters)))


def _outside_moments(node: Node) -> set[str]:
    if is_moment(node):
        return set()
    return {node.text} if node.kind == "name" else set().union(*map(_outside_moments, node.args))


def _has_held_moment(tree: Node, question: JointQuestion) -> bool:
    """Such as the mean of the very variable whose distribution is wanted."""
    latent = {node.name for node in question.joint.having("latent")}
    held = ({part.text for part in moment.walk()} for moment in tree.walk() if is_moment(moment))
    return any(names & latent and not names & question.averaged for names in held)


def _slips(tree: Node, size: str) -> Iterator[tuple[str, Node]]:
    """The formula with one slip put right."""

    def joined(node: Node) -> Node:
        """E[a] E[b] as E[a b], and E[a]^2 as E[a^2]."""
        if node.kind == "transpose" and is_moment(node.args[0]):
            return node.args[0].having(node.having(node.args[0].args[0]), *node.args[0].args[1:])
        if node.kind == "pow" and is_moment(first := bare(node.args[0])):
            return first.having(node.having(made("group", first.args[0]), node.args[1]), *first.args[1:])
        if node.kind == "mul" and all(map(is_moment, node.args)):
            return node.args[0].having(node.having(*(part.args[0] for part in node.args)), *node.args[0].args[1:])
        return node

    if (whole := tree.rewritten(joined)) != tree:
        yield "lost_variance", whole
    yield from repairs(tree, size)
