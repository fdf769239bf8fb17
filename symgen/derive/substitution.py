"""A sheet's results with the data's numbers put in, as a model answer has them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import sympy as sp
from scipy import stats

from symgen.algebra.nodes import outermost, size
from symgen.record.steps import Detail, Line, Prose, Step, as_number, in_brief, line, listing, say
from symgen.record.writer import Writer
from symgen.record.written import (
    Between,
    Call,
    InOrder,
    Keyword,
    Named,
    Ordered,
    PlusMinus,
    SampleMax,
    SampleMin,
    SampleQuantile,
    Substituted,
)
from symgen.runtime.data.reading import Sample
from symgen.runtime.data.rows import Rows
from symgen.verify.boxes import Reference, number_of, with_shorthands
from symgen.verify.evaluate import ROW_COUNT, Values, value_of

_QUANTITIES = (sp.Symbol, sp.Indexed, sp.Sum, sp.Product, Named, Ordered, SampleMin, SampleMax, SampleQuantile, Call)
_MOST_ROWS, _MOST_ENTRIES, _LARGEST_FORMULA = 3000, 6, 110
_MOST_SUMS_IN_WORDS = 2
_REPRODUCED = 1e-3
"""How nearly the printed digits must give the printed result. They do not where large numbers cancel."""


def upper_points(names: Mapping[Any, Any]) -> Reference:
    """For each name, the function behind a term such as t_(9, 0.025), whose last subscript is an upper tail."""

    def upper(distribution: Any, term: sp.Indexed, values: Values) -> float:
        *shape, tail = (float(value_of(index, values)) for index in term.indices)
        return float(distribution.isf(tail, *shape))

    return {name: partial(upper, distribution) for name, distribution in names.items()}


def usual_points(write: Writer, normal: str, risk: float) -> Reference:
    """The level, and the points of the normal, t and chi-square distributions, by the names that sheets give them."""
    kept = write.names.kept
    names = {normal: stats.norm, kept("tilt", "t", "u", "c"): stats.t, kept("chi", "chi^2"): stats.chi2}
    return {kept("risk", "alpha", "delta", "epsilon"): risk} | upper_points(names)


def sample_values(write: Writer, sample: Sample) -> Reference:
    """The constants, and the columns unless they are arrays, or too long to sum in 50 digits."""
    model, rows = write.model, sample.rows
    values: Reference = {v.name: value for v, value in zip(model.known + model.sizes, sample.constants, strict=True)}
    if type(rows) is not Rows or len(rows.columns) != len(model.columns) or any(v.shape for v in model.columns):
        return values
    counts = np.ones(len(rows), int) if rows.weights is None else rows.weights
    if np.any(counts % 1) or counts.sum() > _MOST_ROWS:
        return values
    for variable, column in zip(model.columns, rows.read(slice(None)), strict=True):
        values[variable.name] = np.repeat(column + int(variable.space.categorical), counts.astype(int)).tolist()
    return values | dict.fromkeys((ROW_COUNT, write.n.name), int(counts.sum()))


def hat_values(write: Writer, estimates: Mapping[str, Any]) -> Reference:
    return {write.names.marked(name, "hat"): value for name, value in estimates.items()}


class Substitution:
    """Each line gives its name a value for the later ones. One that cannot be worked in plain numbers is left out."""

    def __init__(self, write: Writer, values: Reference, stated: Sequence[sp.Basic] = ()) -> None:
        self._write, self._values = write, with_shorthands(values, write)
        self._stated = {*map(str, (write.n, *stated)), *(v.name for v in write.model.known + write.model.sizes)}

    def steps(self, section: str, lead: Prose | str, lines: Iterable[Line]) -> list[Step]:
        """`lead` ends a sentence that first gives the statistics and quantiles which the lines are the first to use."""
        facts: list[Line] = []
        worked = self._all(lines, facts)
        opening = say("Here {}. ", listing(facts)) if facts else ()
        words = say("{}{}", opening, lead)
        return [Step(section, "substitution", words, worked, detail=Detail.BRIEF)] if worked else []

    def opening(self, section: str, given: Sequence[Line | Prose], lines: Iterable[Line]) -> list[Step]:
        """The first step with numbers, which states what is `given` whether or not any line can be worked."""
        facts = [*given]
        worked = self._all(lines, facts)
        return [Step(section, "data", say("With {}:", listing(facts)), worked, detail=Detail.BRIEF)]

    def points(self, *terms: Any) -> list[Line]:
        """The value of each quantile in these terms."""
        values = ((point, self.value(point)) for point in outermost(sp.Tuple(*terms), self._is_point))
        return [line(self._with_levels(point), "=", as_number(value)) for point, value in values if value is not None]

    def _all(self, lines: Iterable[Line], facts: list[Any]) -> tuple[Line, ...]:
        """Several sums would crowd a sentence, so they are displayed first."""
        worked = [found for own in lines for each in self._by_entry(own) for found in self._worked(each, facts)]
        sums = [fact for fact in facts if isinstance(fact, Line) and isinstance(fact.terms[0], sp.Sum)]
        if len(sums) <= _MOST_SUMS_IN_WORDS:
            return tuple(worked)
        facts[:] = [fact for fact in facts if fact not in sums]
        return (*sums, *worked)

    def value(self, term: sp.Basic) -> float | None:
        found = number_of(term, self._values)
        return None if found is None or found.ndim else float(found)

    def _by_entry(self, shown: Line) -> Iterator[Line]:
        axes = {self._write.plain(j): j.size for v in self._write.model.params for j in v.indices}
        if not (letters := [letter for letter in in_brief(shown.terms[0]).free_symbols if letter in axes]):
            yield shown
            return
        count = None if letters[1:] else self.value(self._write.plain(axes[letters[0]]))
        for k in range(1, int(count) + 1) if count and count <= _MOST_ENTRIES else ():
            yield Line(tuple(_at(term, letters[0], k) for term in shown.terms), shown.relations)

    def _worked(self, shown: Line, facts: list[Line]) -> list[Line]:
        name: Any = shown.terms[0]
        relation, formula = shown.relations[0], self._formula(shown)
        if formula is None or relation not in ("=", "in", "distributed"):
            return []
        if name.is_Pow and name.exp == 2 and name.base.is_Symbol and relation == "=":
            name, formula = name.base, sp.Pow(formula, sp.S.Half, evaluate=False)
        parts = _arguments(formula) if relation == "distributed" else [formula]
        numbers = {quantity: self.value(quantity) for part in parts for quantity in outermost(part, _QUANTITIES)}
        results: list[Any] = [number_of(part, self._values) for part in parts]
        if not parts or None in numbers.values() or any(result is None for result in results):
            return []
        printed = {quantity: to_six_digits(value) for quantity, value in numbers.items()}
        if not all(_reproduces(part, printed, result) for part, result in zip(parts, results, strict=True)):
            return []
        stated = ((self._with_levels(in_brief(q)), v) for q, v in printed.items() if self._is_new(in_brief(q)))
        facts += [line(quantity, "=", value) for quantity, value in stated]
        self._stated |= {str(in_brief(quantity)) for quantity in (*printed, name)}
        if relation == "distributed":
            rounded = {in_brief(part): as_number(float(result)) for part, result in zip(parts, results, strict=True)}
            return [line(in_brief(name), relation, in_brief(formula).xreplace(rounded))]
        put_in = Substituted(in_brief(formula), sp.Tuple(*(sp.Tuple(in_brief(q), v) for q, v in printed.items())))
        if isinstance(formula, Between | PlusMinus):
            return [line(name, "in", put_in, "=", Between(*map(as_number, results[0])))]
        if (known := self.value(name)) is not None and not np.isclose(known, results[0], rtol=1e-6, atol=1e-12):
            return []  # The formula has conditions, and these data are a case apart.
        self._values.setdefault(name.name if name.is_Symbol else name, float(results[0]))
        middle = () if isinstance(formula, _QUANTITIES) or not printed else ("=", put_in)
        return [line(in_brief(name), *middle, "=", to_six_digits(results[0]))]

    def _formula(self, shown: Line) -> sp.Basic | None:
        """The first of the line's forms that is small, and a formula of plain numbers."""
        for term in map(self._spelt_out, shown.terms[1:]):
            brief, is_named = in_brief(term), shown.relations[0] == "distributed"
            calls = [own for own in outermost(term, _QUANTITIES) if isinstance(own, Call) and self.value(own) is None]
            is_plain = not brief.has(sp.MatrixExpr, sp.Integral, sp.Piecewise) or isinstance(brief, sp.Sum)
            if is_plain and size(brief) < _LARGEST_FORMULA and (is_named or not calls):
                return term.args[0] if is_named and isinstance(term, Named) else term
        return None

    def _spelt_out(self, term: Any) -> Any:
        """With each short sum over an array's entries written term by term."""
        totals = (own for own in outermost(term, (sp.Sum, Named)) if isinstance(own, sp.Sum))
        short = ((own, self.value(own.limits[0][2])) for own in totals if own.limits[0][2] != self._write.n)
        return term.xreplace(
            {
                own: InOrder(*(_at(own.function, own.variables[0], k + 1) for k in range(int(count))))
                for own, count in short
                if count and count <= _MOST_ENTRIES and own.limits[0][1] == 1 and not own.limits[1:]
            }
        )

    def _is_new(self, quantity: sp.Basic) -> bool:
        known = (variable.name for variable in self._write.model.known)
        return str(quantity) not in self._stated and not (quantity.is_Indexed and quantity.base.name in known)

    def _is_point(self, term: sp.Basic) -> bool:
        keys = (term.base.name, (term.base.name, len(term.indices))) if isinstance(term, sp.Indexed) else ()
        return any(callable(self._values.get(key)) for key in keys)

    def _with_levels(self, quantity: sp.Basic) -> sp.Basic:
        """t_(9, 0.025) for t_(n - 1, alpha/2)."""
        if not self._is_point(quantity):
            return quantity
        return quantity.base[*(as_number(float(value_of(index, self._values))) for index in quantity.indices)]


def boxed_lines(steps: Sequence[Any], *rules: str) -> list[Line]:
    """Those of the boxes whose rule ends in one of these."""
    boxes = (step for step in steps if isinstance(step, Step) and step.boxed and step.rule.endswith(rules))
    return [*dict.fromkeys(own for step in boxes for own in step.lines if own.terms[0] is not None and own.relations)]


def lines_of(steps: Sequence[Step], rule: str) -> list[Line]:
    return [own for step in steps if step.rule == rule for own in step.lines]


def to_six_digits(value: Any) -> sp.Expr:
    return as_number(float(f"{float(value):.6g}"))


def _arguments(distribution: sp.Basic) -> list[sp.Basic]:
    parts = distribution.args[1] if isinstance(distribution, Call) else ()
    return [part.args[1] if isinstance(part, Keyword) else part for part in parts]


def _at(term: Any, letter: sp.Symbol, k: int) -> sp.Basic:
    """Sums over the same letter keep it."""
    kept = {total: total for total in term.atoms(sp.Sum) if letter in total.variables}
    return term.xreplace(kept | {letter: sp.Integer(k)})


def _reproduces(formula: sp.Basic, printed: Mapping[sp.Basic, sp.Expr], result: np.ndarray) -> bool:
    again = number_of(formula.xreplace(printed), {})
    scale = np.ptp(result) if result.ndim else abs(result)
    return again is not None and bool(np.all(abs(again - result) <= _REPRODUCED * scale))
