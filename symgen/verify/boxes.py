"""Check a sheet's boxed results as they are printed. Nothing else marks a step as checked.

A verb gives reference values, found without the formulas in its boxes. Each is under its name, or under the term that
stands for it, such as Var(T). A boxed line holds if all its terms that then have a value agree.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import sympy as sp

from symgen.record.steps import Evidence, Line, Step
from symgen.record.tensor_writer import TensorWriter
from symgen.record.writer import Writer
from symgen.record.written import Subscripted
from symgen.runtime.errors import SymgenError
from symgen.verify.claims import BESIDE_ROOT, fault
from symgen.verify.evaluate import POINTS, mp, value_of

Reference = dict[Any, Any]
VIEW = "#view"
"""The key of a function that keeps only the part of a value that has a meaning."""
MOVED = "#moved"
"""The key of other values for the variables in which the sides of a line are proportional."""
RELATIVE = "#relative"
"""The key of the terms that are compared by their ratio, as a density may be tiny."""
_TOLERANCE = 1e-6
_LEAST_SCALE = 1e-2
"""A side of an equation may be a sum that cancels to rounding."""
_NO_VALUE = (KeyError, IndexError, OverflowError, SymgenError)
"""What is raised for a term with no reference value, or for an integral."""


@np.errstate(all="ignore")
def checked(steps: Sequence[Step], write: Writer | TensorWriter, references: Iterable[Reference]) -> tuple[Step, ...]:
    """The steps, with each box marked in which every line was found to hold. A line that fails raises an error."""
    boxed = [(step.rule, line) for step in steps if step.boxed for line in step.lines]
    pending = dict.fromkeys(boxed)
    for reference in references if pending else ():
        values = with_shorthands(reference, write)
        definitions = [pair for pair in boxed if _define(pair[1], values)]
        held = [pair for pair in pending if pair not in definitions and _holds(*pair, values)]
        for _, line in held:  # It grows: a definition is checked through a checked line that uses its name.
            used = _names_in(*line.terms)
            held += [pair for pair in definitions if pair not in held and _name_of(pair[1]).name in used]
        pending = {pair: None for pair in pending if pair not in held}
        if not pending:
            break

    def marked(step: Step) -> Step:
        is_checked = step.boxed and not any((step.rule, line) in pending for line in step.lines)
        return replace(step, evidence=Evidence.CHECKED) if is_checked else step

    return tuple(map(marked, steps))


@np.errstate(all="ignore")
def with_working_checked(
    steps: Sequence[Step], write: Writer | TensorWriter, references: Iterable[Reference]
) -> tuple[Step, ...]:
    """The same for the lines that lead to the results. Every reference is tried, and one comparison marks a step."""
    compared = set()
    for reference in references:
        values = with_shorthands(reference, write)
        for line in (line for step in steps if step.boxed for line in step.lines):
            _define(line, values)
        for place, step in enumerate(steps):
            for chain in _chains(step.lines) if step.is_working else ():
                if _define(chain, values) or not _chain_holds(step.rule, chain, values):
                    continue
                compared.add(place)
    return tuple(replace(step, evidence=Evidence.CHECKED) if k in compared else step for k, step in enumerate(steps))


def with_shorthands(reference: Reference, write: Writer | TensorWriter) -> Reference:
    values = reference | {matrix: reference[column] for column, matrix in write.stacked.items() if column in reference}
    for line in write.bars.values():
        _define(line, values)
    return values


def _chains(lines: Iterable[Line]) -> list[Line]:
    """Each line with those that continue it, cut at every relation that claims no equality."""
    chains: list[Line] = []
    for line in lines:
        first, *rest = line.terms
        chains += [Line((first,))] if first is not None else []
        for relation, term in zip(line.relations, rest, strict=True):
            last = chains[-1]
            if relation in ("=", "proportional", "distributed"):
                chains[-1] = Line((*last.terms, term), (*last.relations, relation))
            else:
                chains.append(Line((term,)))
    return [chain for chain in chains if chain.relations]


def _chain_holds(rule: str, chain: Line, values: Reference) -> bool:
    """Proportional terms are compared by how they change on the way to `MOVED`."""
    terms = [term for term in chain.terms if term is not None]
    if "proportional" in chain.relations:
        moved = values | values.get(MOVED, {})
        return _holds(rule, Line(tuple(terms)), values | {t: _log_ratio(t, values, moved) for t in terms}, "step")
    return _holds(rule, chain, values, "step")


def _log_ratio(term: sp.Basic, values: Reference, moved: Reference) -> Any:
    try:
        ratio = np.ravel(value_of(term, values))[0] / np.ravel(value_of(term, moved))[0]
    except (*_NO_VALUE, ZeroDivisionError):
        return np.nan
    return mp.log(ratio) if ratio > 0 else np.nan


def on_points(points: Sequence[Reference], *densities: sp.Symbol) -> Reference:
    """For a box that holds an integral: a few points with equal mass stand for each of these densities.

    The integrand's own value is checked elsewhere. This tells whether the box prints that integrand.
    """
    return {POINTS: points} | {density.name: lambda *_: 1 for density in densities}


def _holds(rule: str, line: Line, values: Reference, kind: str = "boxed result") -> bool:
    """Whether there was something to compare. It raises if the sides differ.

    A bound must be met with equality, as its reference is the sharp one.
    """
    terms = [term for term in line.terms if term is not None]
    if line.relations == ("in",):
        if (rule, terms[0]) not in values:
            return False
        values = values | {terms[0]: values[rule, terms[0]]}
    compared = False
    for at in _index_values(terms, values):
        found = [value for term in terms if (value := number_of(term, at)) is not None]
        found = [values.get(VIEW, np.asarray)(value) for value in found]
        if terms[0] in values.get(RELATIVE, ()) and found and found[0].all():
            found = [value / found[0] for value in found]
        # A typical entry and a whole array are not compared.
        for value in (value for value in found[1:] if value.shape == found[0].shape or not value.any()):
            if not (_agree(found[0], value) or _agree(found[0], value, _root_error(terms, at))):
                raise fault(f"a side of the {kind} '{rule}' is {value} on a trial sample, and not {found[0]}")
            compared = True
    return compared


def number_of(term: sp.Basic, values: Reference) -> np.ndarray | None:
    try:
        value = values.get(term)
        value = value_of(term, values) if value is None else value(term, values) if callable(value) else value
        value = np.squeeze(np.asarray(value, float))
    except _NO_VALUE:
        return None
    return value if np.isfinite(value).all() else None


def _root_error(terms: Sequence[sp.Basic], values: Reference) -> float:
    """What the error of a numerical root may add to a line. An equation's scale is arbitrary, so this may be large."""
    beside = values | values.get(BESIDE_ROOT, {})
    pairs = ((number_of(term, values), number_of(term, beside)) for term in terms)
    return sum(np.max(abs(at - near)) for at, near in pairs if at is not None and near is not None)


def _agree(first: np.ndarray, second: np.ndarray, slack: float = 0) -> bool:
    second = second if second.any() else 0 * first
    scale = np.max(abs(first)) + np.max(abs(second)) + _LEAST_SCALE
    return bool(np.all(abs(first - second) <= _TOLERANCE * scale + slack))


def _index_values(terms: Sequence[sp.Basic], values: Reference) -> Iterator[Reference]:
    """With each free index at 1 and at 2, which every axis of a trial sample has."""
    whole = sp.Tuple(*terms)
    letters = sorted(s.name for s in whole.free_symbols if s.is_Symbol and s.is_integer and s.name not in values)
    return (values | dict(zip(letters, at, strict=True)) for at in product((1, 2), repeat=len(letters)))


@dataclass(frozen=True)
class _Defined:
    """An array that a line defines, whose entries are worked out as they are asked for."""

    formula: sp.Basic
    letters: Sequence[str]
    values: Reference

    def __getitem__(self, place: int) -> Any:
        values = self.values | {self.letters[0]: place + 1}
        return _Defined(self.formula, self.letters[1:], values) if self.letters[1:] else value_of(self.formula, values)


def _names_in(*terms: sp.Basic | None) -> set[str]:
    return {symbol.name for term in terms if term is not None for symbol in term.atoms(sp.Symbol, sp.MatrixSymbol)}


def _name_of(definition: Line) -> sp.Basic:
    """Without its indices or its square."""
    name: Any = definition.terms[0]
    name = name.base if isinstance(name, sp.Pow) else name
    return name.args[0] if isinstance(name, sp.Indexed | Subscripted) else name


def _define(line: Line, values: Reference) -> bool:
    """Whether the line brings in a new name, such as n_k. It is then checked through the lines that use it."""
    name: Any = line.terms[0]
    formula = line.terms[-1]
    if isinstance(name, sp.Pow) and name.exp == 2:
        name, formula = name.base, sp.sqrt(formula)
    indices = name.indices if isinstance(name, sp.Indexed) else name.args[1:] if isinstance(name, Subscripted) else ()
    whole = name.args[0] if indices else name
    is_name = isinstance(whole, sp.Symbol | sp.MatrixSymbol | sp.IndexedBase) and all(j.is_Symbol for j in indices)
    # An estimate is a claim, even where this reference has no value for it.
    if not (is_name and line.relations == ("=",)) or name in values or "_hat" in whole.name:
        return False
    if indices and (np.ndim(values.get(whole.name, 0)) or callable(values.get(whole.name))):
        return False
    if indices:
        values[whole.name, len(indices)] = _Defined(formula, [index.name for index in indices], values)
    elif whole.name in values or (value := _exact(formula, values)) is None:
        return False
    else:
        values[whole.name] = value
    return True


def _exact(formula: sp.Basic, values: Reference) -> Any:
    try:
        return value_of(formula, values)
    except _NO_VALUE:
        return None
