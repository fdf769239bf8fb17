"""The verdict on one statement: a chain of equal sides, and what follows it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product

from symgen.teach.conditions import qualified
from symgen.teach.equations import holds
from symgen.teach.key import wrong
from symgen.teach.labels import is_altered, is_notation, labels_of
from symgen.teach.marker import Marker
from symgen.teach.operations import Misfit
from symgen.teach.reading.reader import Side, TypedFormula
from symgen.teach.reading.showing import shown, shown_equal
from symgen.teach.reading.statements import Statement
from symgen.teach.reading.tree import Unreadable, bare
from symgen.teach.rounding import NEARLY, precision_of, rounded_numerals, unrounded_equation
from symgen.teach.verdict import Verdict, undecided

UNSOLVED = undecided("This holds at the estimate, but is not solved for what was asked.")
_FACTORS = ("constant_factor", "lost_n", "lost_factor", "chain_rule")


def judge(marker: Marker, statement: Statement, all_constants: bool = False) -> Verdict:
    if marker.undecided is not None:
        return marker.undecided
    sides = statement.sides
    verdict = _equation(marker, sides) if marker.is_equation else _chain(marker, sides, all_constants)
    if verdict and marker.is_equation and statement.comparison:
        return replace(wrong("wrong_inequality", more="An equation was asked for."), read_as=verdict.read_as)
    if statement.is_proportional:
        verdict = in_proportion(marker, verdict)
    last = sides[-1].readable() if statement.conditions or statement.comparison else None
    return qualified(verdict, statement, marker.key, marker.answer_of(last) if last else marker.key.right, True)


def in_proportion(marker: Marker, verdict: Verdict) -> Verdict:
    """What is wrong after = may be right after ∝."""
    may_be_factor = verdict.mistake in _FACTORS or verdict.mistake is None and not marker.question.up_to_constants
    if verdict.status == "wrong" and may_be_factor and not marker.question.up_to_factor:
        return undecided("This is given only up to a factor.", verdict.read_as)
    return verdict


def _is_label(side: Side) -> bool:
    """Whether what cannot be read is a name or a symbol for a result, and no formula gone astray."""
    return side.is_name or is_notation(side)


def _equation(marker: Marker, sides: Sequence[Side]) -> Verdict:
    """Each side is set equal to the last. One such equation must fix the solution, and none may be false."""
    *firsts, last = [side for side in sides if side is sides[-1] or side.readable() or not _is_label(side)]
    verdicts = [_link(marker, first, last) for first in reversed(firsts)] or [_link(marker, last, last.zero)]
    return min(verdicts, key=lambda verdict: (verdict.mistake == "restated", bool(verdict)))


def _link(marker: Marker, first: Side, second: Side) -> Verdict:
    def judged(left: TypedFormula, right: TypedFormula) -> Verdict:
        try:
            key, equation_with = marker.equation, partial(marker.equation_of, left, right)
            verdict = key.judge(equation_with(), names := left.names | right.names)
            if not verdict and rounded_numerals(left) + rounded_numerals(right):
                if exact := unrounded_equation(equation_with, (left, right), key.solved, key.tolerance):
                    verdict = key.judge(exact, names)
                elif key.judge(equation_with(), names, precision_of(left, right)):
                    verdict = NEARLY
        except Misfit as error:
            verdict = wrong("shape", more=f"As it stands, {error}.")
        return replace(verdict, read_as=shown_equal(left.tree, right.tree))

    usual = [*product(first.formulas(), second.formulas())]
    verdicts = (judged(*pair) for pair in usual)
    if verdict := (verdict := next(verdicts)) or next(filter(None, verdicts), verdict):
        return verdict
    doubtful = (judged(*pair) for pair in product(first.all(), second.all()) if pair not in usual)
    meant = next(filter(None, doubtful), None)
    return undecided(f"This is right if it means {meant.read_as}.", verdict.read_as) if meant else verdict


def _chain(marker: Marker, sides: Sequence[Side], all_constants: bool) -> Verdict:
    """The last side is the answer, unless it only sets a derivative to zero, or names the result."""
    if marker.glossary.kind in ("gradient", "discriminant"):
        formulas = [side for side in sides if side.words != "0"]
        sides = formulas if formulas and not labels_of(formulas[-1], marker.glossary, ()) else sides
    if not sides[1:]:
        return marker.side(sides[0], all_constants)
    sides = [sides[0].without_arguments(), *sides[1:]]
    last, before = sides[-1].readable(), sides[-2].readable()
    if last and before and marker.is_name(last) and not marker.is_name(before):
        sides = sides[:-1]
    name = sides[0].readable() if sides[1:] else None
    if sides[1:] and not name and is_altered(sides[0], marker.glossary, [marker.glossary.kind]):
        return undecided("Its left side is not what was asked for.")
    verdict = marker.side(sides[-1], all_constants, name)
    if verdict.status == "wrong" and name and _is_unsolved(marker, name, sides[-1].formula()):
        return replace(UNSOLVED, read_as=verdict.read_as)
    if verdict.status == "wrong" and sides[1:] and not name and _is_astray(marker, sides[0]):
        return undecided("Its left side could not be read.", verdict.read_as)
    for side in sides[:-1] if verdict else ():
        if (earlier := _earlier(marker, side, side is sides[0], name)) is not None:
            return replace(earlier, read_as=verdict.read_as)
    return verdict


def _earlier(marker: Marker, side: Side, is_first: bool, name: TypedFormula | None) -> Verdict | None:
    """None if a side before the right answer is a name for it, or equals it."""
    formula, glossary = side.readable(), marker.glossary
    if not side.tokens or formula and marker.is_name(formula):
        return None
    # A first side may be any name. But an estimate cannot go by that of another parameter, or of the data.
    is_taken = formula and (formula.names <= glossary.hats.keys() or bare(formula.tree).kind == "name")
    if is_first and (side.is_name and not (is_taken and marker.is_of_parameter) or labels_of(side, glossary, ())):
        return None
    try:
        verdict = marker.side(side, False, name)
    except Unreadable:
        return None if _is_label(side) else undecided("The result is right, but a step before it could not be read.")
    if verdict.status == "wrong" and formula and not (verdict.mistake == "restated" or is_notation(side)):
        return wrong("broken_chain", more=f"See {shown(formula.tree)}.")
    return verdict if verdict.status == "undecided" else None


def _is_astray(marker: Marker, side: Side) -> bool:
    """Whether a left side that cannot be read may be that of an equation for the estimate, and no name for it."""
    glossary = marker.glossary
    holds_parameter = marker.is_of_parameter and glossary.hats.keys() & side.words.split()
    return bool(holds_parameter) and not (_is_label(side) or labels_of(side, glossary, ()))


def _is_unsolved(marker: Marker, name: TypedFormula, value: TypedFormula) -> bool:
    """As 1/lambda = xbar is, for lambda, either way round."""
    unknowns = {marker.glossary.hats.get(each) for each in name.names | value.names} - {None}
    is_on_both_sides = name.names & value.names & marker.glossary.hats.keys()
    if unknowns != marker.glossary.estimated or marker.is_elementary and (is_on_both_sides or marker.is_name(name)):
        return False
    with suppress(Misfit, Unreadable):
        equation_with, envs = partial(marker.equation_of, name, value), marker.key.envs
        solved = [env.at_estimates for env in envs]
        equation = unrounded_equation(equation_with, (name, value), solved, 1e-7) or equation_with()
        is_identity = all(holds(equation, env.scrambled, 1e-7) for env in envs)
        return not is_identity and all(holds(equation, env, 1e-7) for env in solved)
    return False
