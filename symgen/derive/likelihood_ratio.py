"""The likelihood-ratio test of a hypothesis about some parameters, with Wald's test and the score test."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import sympy as sp

from symgen.derive.derivation import require_family
from symgen.derive.neyman_pearson import NeymanPearson
from symgen.derive.result import DerivationOfResults
from symgen.derive.tables import parameter_table
from symgen.derive.testing.exact import ExactTests
from symgen.derive.testing.hypothesis import Hypothesis, hypothesis_of, side_of, with_named_decimals, with_plain_words
from symgen.derive.testing.information_steps import has_free_cells, information_steps
from symgen.derive.testing.maxima import Maxima
from symgen.derive.testing.numbers import TITLES, NestedFits, RatioTests
from symgen.derive.testing.pearson import count_columns, pearson_blocks
from symgen.derive.testing.ratio_steps import estimate_steps, ratio_steps, statement_steps
from symgen.derive.testing.worked import DATA, worked_tests
from symgen.model.family import Family
from symgen.record.question import Question
from symgen.record.sheet import Plot, Table
from symgen.record.steps import Detail, Step, as_number, say
from symgen.runtime.errors import require
from symgen.runtime.names import ByName

_DECIDING = {"exact": "The exact test's", "score": "Pearson's", "statistic": "The likelihood-ratio test's"}


def likelihood_ratio(
    family: Family, null: Any, alternative: Any = None, *, significance: float = 0.05, n: int | None = None
) -> "LikelihoodRatio | NeymanPearson":
    """Derive the likelihood-ratio, Wald and score tests of `null`, or with an `alternative` the most powerful test.

    A hypothesis maps parameters to numbers, new names such as "mu0", or formulas in the other parameters. The sample
    size `n` is for the critical value and the power against an alternative.
    """
    require_family(family, "likelihood_ratio")
    require(family.params, "The family has no parameter to test. Declare one in params.")
    is_level = isinstance(significance, float | sp.Rational) and 0 < significance < 1
    require(is_level, f"significance is {significance!r}. Pass a probability, such as 0.05.")
    hypothesis = hypothesis_of(family, null, "null", "0")
    alternative = with_plain_words(hypothesis, alternative)
    side = side_of(hypothesis, alternative) if len(hypothesis.values) < len(family.params) else 0
    if alternative is not None and not side:
        return NeymanPearson(family, hypothesis, alternative, float(significance), n)
    require(n is None, "n is for the power of a test between two simple hypotheses. Leave it out.")
    return LikelihoodRatio(family, with_named_decimals(family, hypothesis), float(significance), side)


class LikelihoodRatio(DerivationOfResults):
    """`statistic` is twice the log-ratio of the maxima. `wald` and `score` use the expected information."""

    _FIT_OPTIONS = ("weights", "categories", "formula", "missing")

    def __init__(self, family: Family, hypothesis: Hypothesis, significance: float, side: int = 0) -> None:
        self._maxima = test = Maxima(hypothesis, side)
        self.results, self._significance = test.results, significance
        super().__init__(test.write, "the likelihood-ratio test", ())
        ratio, exact = ratio_steps(test), None
        if test.fisher:
            found = test.fisher.forms, test.fisher.distributions, test.statistics
            exact = ExactTests(*found, test.results, test.ratio, test.restrictions, side).test()
        self._exact, self._tests = exact, replace(test.tests, exact=exact.outcome if exact else None)
        if pivot := self.results.by_key.get("exact"):
            self.results.by_key["exact"] = replace(pivot, function=self._pivot)
        tests = [*ratio, *(exact.steps if exact else ()), *information_steps(test)]
        steps = [*statement_steps(test, family), *estimate_steps(test), *tests]
        self.steps = self.results.checked(steps, map(test.with_meanings, test.trials))

    @cached_property
    def restricted(self) -> ByName[sp.Expr]:
        """The closed forms of the estimates under the null hypothesis."""
        return self._maxima.null.estimates if self._maxima.null else ByName()

    @property
    def statistic(self) -> sp.Expr:
        return self._formula("statistic")

    @property
    def wald(self) -> sp.Expr:
        require(not self._tests.refusal, self._tests.refusal)
        return self._formula("wald")

    @property
    def score(self) -> sp.Expr:
        require(not self._tests.refusal, self._tests.refusal)
        return self._formula("score")

    @property
    def df(self) -> sp.Expr:
        return self._maxima.df

    def compile(self) -> RatioTests:
        """Its `fit(data)` has each statistic with its p-value."""
        return self._tests

    def lambdify(self, question: str) -> Any:
        require(question not in ("wald", "score") or not self._tests.refusal, self._tests.refusal)
        return super().lambdify(question)

    def _answer_key(self) -> Mapping[str, Question]:
        """A restricted estimate without a closed form has no value that the marker could use."""
        closed = {name.name for key in self.results.meanings for name in key.atoms(sp.Symbol, sp.MatrixSymbol)}
        unknown = {*self._maxima.hats.values()} - closed
        asked = super()._answer_key()
        return {
            k: q for k, q in asked.items() if unknown.isdisjoint(map(str, q.answer.atoms(sp.Symbol, sp.MatrixSymbol)))
        }

    def _with_data(
        self, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> list[Step | Table | Plot]:
        report, exact = self._tests.fit(data, values=values, **arguments), self._exact
        both: NestedFits = self._tests.compare(data, values=values, **arguments)
        columns = {"Estimate": report.params, "Under the null hypothesis": report.restricted}
        has_cells = has_free_cells(self._maxima.model) and "score" in report.tests
        columns = count_columns(report) if has_cells else columns
        names = {key: result.name for key, result in self.results.by_key.items()} | (
            {"exact": exact.name} if exact else {}
        )
        titles = {key: title[:1].upper() + title[1:] for key, title in (TITLES | {"exact": "exact"}).items()}
        pearson = [] if exact else pearson_blocks(self._maxima, both, report)
        deciding = "exact" if exact else "score" if pearson else "statistic"
        titles |= {"score": "Pearson's (score)"} if deciding == "score" else {}
        rows = tuple(
            (say("{}, {}", titles[key], names[key]), *((as_number(part),) for part in outcome))
            for key, outcome in report.tests.items()
        )
        p_value, level = report.tests[deciding].p_value, self._significance
        verdict = say(
            f"{_DECIDING[deciding]} p-value is "
            f"{'below' if p_value < level else 'not below'} {level:g}, so at that level we "
            f"{'' if p_value < level else 'do not '}reject {{}}.",
            self._maxima.h0,
        )
        estimates = parameter_table(DATA, self._maxima.model.params, columns, both.fit.axes)
        return [
            *worked_tests(self._maxima, self.steps, both, report, level),
            *estimates,
            *pearson,
            Table(DATA, (("Test",), ("Statistic",), ("p-value",)), rows),
            Step(DATA, "decision", verdict, detail=Detail.BRIEF),
        ]

    def _pivot(self, data: Any, /, **values: Any) -> float:
        return self._tests.fit(data, **values).tests["exact"].statistic
