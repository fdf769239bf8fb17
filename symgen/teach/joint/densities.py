"""Whether a formula is a conditional, or a whole log-joint or bound, up to a constant."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from symgen.runtime.joint.elementary import IMPOSSIBLE
from symgen.teach.joint.evaluation import JointEvaluator
from symgen.teach.joint.formulas import FormulaReading, Stray, counterexample, is_close
from symgen.teach.joint.named import log_density_of, parameter_count
from symgen.teach.joint.question import TrialCase, Values
from symgen.teach.key import wrong
from symgen.teach.operations import Misfit, describe, is_array
from symgen.teach.reading.reader import TypedFormula
from symgen.teach.reading.tree import Node, bare, number
from symgen.teach.verdict import Verdict, undecided
from symgen.verify.evaluate import central_difference, mp

CORRECT = Verdict("correct", "Correct.")
UP_TO_CONSTANTS = Verdict("correct", "Correct, up to constants.", up_to_constants=True)
_NO_SUPPORT = undecided("This is right where the density is positive, but does not say where it is zero.")
_TOO_FEW = undecided("Too few small samples give this result a value.")
_MOST_CONSTANTS = 16


@dataclass(frozen=True)
class Claim:
    """What the left side and the signs say of a formula."""

    is_log: bool
    is_loose: bool = False
    """Whether it says that a constant is left out."""
    is_normalised: bool = False
    subject: TypedFormula | None = None
    """The function of the variable that a named distribution is of."""


def named_in(formula: TypedFormula) -> Node | None:
    """The distribution, if the formula is only its name and its parameters."""
    call = bare(formula.tree)
    return call if call.text.startswith("~") and len(call.args) == parameter_count(call) else None


def _log_of(value: Any, is_log: bool) -> float:
    if is_array(value):
        raise Misfit(f"it is {describe(value)}, and no number")
    value = value if is_log else mp.log(value)
    return np.nan if isinstance(value, mp.mpc) else float(value)


def judge_total(reading: FormulaReading, cases: Sequence[TrialCase], claim: Claim, all_constants: bool) -> Verdict:
    """Constants may be left out, but those that are written must be right."""
    if reading.formula.letters:
        raise Stray
    gaps, verdict, has_moved = [], CORRECT, False
    for case in cases:
        pairs = ((own, _log_of(reading.at(own), claim.is_log), own.result({})) for own in (case, *case.others))
        _, first, right = next(pairs)
        gaps.append(0.0 if is_close(first, right) else right - first)
        for own, found, expected in pairs:
            if expected < IMPOSSIBLE:
                verdict = _NO_SUPPORT if found > IMPOSSIBLE else verdict
            elif not is_close(found - first, expected - right, right, reading.tolerance):
                at = (own, found, expected) if is_close(first, right) else (case, first, right)
                return wrong(None, counterexample(reading, *at))
            has_moved |= expected > IMPOSSIBLE and not is_close(expected, right)
    if not verdict or not any(gaps):
        return verdict
    case, gap = next((case, gap) for case, gap in zip(cases, gaps, strict=True) if gap)
    example = counterexample(reading, case, case.result({}) - gap, case.result({}))
    if not has_moved or all_constants:
        return wrong("missing_constants" if has_moved else None, example)
    if claim.is_loose or _are_some_constants(gaps, cases):
        return UP_TO_CONSTANTS
    written = reading.having(_constant_terms(reading.formula.tree, reading.unknowns))
    is_judged = claim.is_log and len(cases[0].constants) <= _MOST_CONSTANTS
    if is_judged and not _are_some_constants([float(written.at(case)) for case in cases], cases):
        return wrong("wrong_constants", example)
    return undecided("This is right but for its constants.")


def _are_some_constants(totals: Sequence[float], cases: Sequence[TrialCase]) -> bool:
    constants = np.transpose([case.constants for case in cases])
    is_few = len(constants) <= _MOST_CONSTANTS
    choices = np.array(list(product((0, 1), repeat=len(constants)))) if is_few else np.ones((1, len(constants)))
    return bool(np.isclose(choices @ constants, totals, rtol=1e-8).all(axis=1).any())


def _constant_terms(node: Node, unknowns: frozenset[str]) -> Node:
    if not any(part.kind == "name" and part.text in unknowns for part in node.walk()):
        return node
    if node.kind in ("add", "neg", "group"):
        return node.having(*(_constant_terms(part, unknowns) for part in node.args))
    if node.kind == "over" and node.text == "sum":
        return node.having(_constant_terms(node.args[0], unknowns), *node.args[1:])
    return number(0)


def judge_conditional(reading: FormulaReading, cases: Sequence[TrialCase], claim: Claim) -> Verdict:
    """As one copy or one entry of the variable moves, the formula must move as the derived terms do."""
    verdict, compared = CORRECT, 0
    for case in cases:
        for place, log_density in _Copies(reading, case, claim):
            try:
                first, right = log_density({}), case.result({})
            except IndexError:  # The neighbour of a chain's first or last row.
                if reading.question.joint.is_chain and place[:1] in ((0,), (reading.point(case).count - 1,)):
                    continue
                raise
            logs = [first]
            for change in _moves(reading, case, place):
                logs.append(found := log_density(change))
                if (expected := case.result(change)) < IMPOSSIBLE:
                    verdict = _NO_SUPPORT if found > IMPOSSIBLE else verdict
                elif not is_close(found - first, expected - right, right, reading.tolerance):
                    changes = f"changes by {found - first:.6g}, and not by {expected - right:.6g}"
                    return wrong(None, more=f"As {reading.node.name} moves, its logarithm {changes}.")
                else:
                    compared += 1
            if claim.is_normalised and not is_close(np.exp(logs).sum(), 1):
                return wrong("lost_factor", more="The probabilities must sum to one.")
    return verdict if compared > 1 else _TOO_FEW


def _moves(reading: FormulaReading, case: TrialCase, place: tuple[Any, ...]) -> Iterator[Values]:
    node = reading.node
    now = np.asarray(case.values[node.name])
    if node.space.categorical:
        values: Any = range(1, reading.evaluator(case).length(node.space.high) + 1)
    else:
        values = [np.asarray(other.values[node.name])[place] for other in case.others]
    for value in values:
        if np.any(value != now[place]):
            moved = now.copy()
            moved[place] = value
            yield {node.name: moved[()]}


class _Copies:
    """Some copies of the variable, each with the logarithm that the formula gives it."""

    def __init__(self, reading: FormulaReading, case: TrialCase, claim: Claim) -> None:
        self._reading, self._case, self._claim, self._node = reading, case, claim, reading.node
        self._call, self._shape = named_in(reading.formula), np.shape(case.values[self._node.name])
        self._axes, stray = reading.axes(case)
        self._labels = {letter: self._label_for(length) for letter, length in stray.items()}

    def _label_for(self, length: int) -> str:
        """An index that is no axis of the variable is the value of a label, as the j of r_ij is."""
        question, evaluator = self._reading.question, self._reading.evaluator(self._case)
        for own in (self._node, *question.joint.nodes.values()):
            is_held = own.name not in question.averaged and own.sizes == self._node.sizes[: self._node.plates]
            if own.space.categorical and is_held and evaluator.length(own.space.high) == length:
                return own.name
        raise Stray

    def __iter__(self) -> Iterator[tuple[tuple[Any, ...], Callable[[Values], float]]]:
        node, fixed = self._node, set(range(self._node.plates))
        if not self._call:
            fixed |= set(self._axes.values())
            if len(fixed) > node.plates and (node.space.simplex or node.space.definite):
                raise Stray
        places = ((0,) * len(self._shape), [k // 2 for k in self._shape], [k - 1 for k in self._shape])
        for own in dict.fromkeys(tuple(k if axis in fixed else None for axis, k in enumerate(p)) for p in places):
            place = tuple(slice(None) if k is None else k for k in own)
            yield place, lambda change, place=place: self._log_density(place, change)  # type: ignore[misc]

    def _log_density(self, place: tuple[Any, ...], change: Values) -> float:
        reading, case, values = self._reading, self._case, {**self._case.values, **change}
        letters = {letter: place[axis] + 1 for letter, axis in self._axes.items() if isinstance(place[axis], int)}
        copy = place[: self._node.plates]
        letters |= {letter: int(np.asarray(values[name])[copy]) for letter, name in self._labels.items()}
        if self._call is None:
            return _log_of(reading.at(case, change, letters), self._claim.is_log)
        own = {letter: self._shape[axis] for letter, axis in self._axes.items() if letter not in letters}
        for letter in (letter for letter, name in self._labels.items() if name == self._node.name):
            own[letter] = reading.lengths(case)[letter]  # A label's distribution takes the vector of its chances.
        arguments = [reading.having(part).table(case, own, change, letters) for part in self._call.args]
        point, jacobian = reading.evaluator(case, change).variable(self._node.name)[place], mp.zero
        if subject := self._claim.subject:
            transform = _function_of(replace(reading, formula=subject), case)
            slopes = np.frompyfunc(lambda t: mp.log(abs(central_difference(transform, t))), 1, 1)(point)
            point, jacobian = np.frompyfunc(transform, 1, 1)(point), np.sum(slopes)
        return _log_of(log_density_of(self._call, point, arguments, reading.habit) + jacobian, True)


def _function_of(subject: FormulaReading, case: TrialCase) -> Callable[[Any], Any]:
    """Such as tau^2, as a function of one entry."""
    name = subject.node.name
    tree = subject.formula.tree.rewritten(lambda part: part.args[0] if part.kind == "sub" else part)
    tree = tree.rewritten(lambda part: Node("letter", text=name) if part.text == name else part)
    return lambda value: JointEvaluator(subject.point(case), subject.formula).value(tree, {name: value})
