"""The likelihood ratio of two simple hypotheses, reduced to a threshold on one statistic."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.averages import average
from symgen.algebra.calculus import derivative
from symgen.algebra.logs import expand_logs
from symgen.algebra.nodes import holds, varies
from symgen.algebra.simplifying import simplified, with_one_logarithm
from symgen.algebra.tidy import multiplied_out
from symgen.derive.mle import MaximumLikelihood
from symgen.derive.result import Results
from symgen.derive.testing.hypothesis import DIRECTIONS, Hypothesis, hypothesis_of
from symgen.derive.testing.regions import (
    CountRegion,
    Evaluate,
    ExtremeRegion,
    GammaRegion,
    NormalRegion,
    Region,
    SimulatedRegion,
    SumRegion,
    TestSetting,
)
from symgen.model.family import Family
from symgen.model.model import model_of
from symgen.model.priors import names_in
from symgen.record.writer import Writer
from symgen.record.written import InOrder
from symgen.runtime.errors import SymgenError, listed, require
from symgen.runtime.names import by_declared_name, name_of
from symgen.solve.information.form import Information
from symgen.solve.information.sampling_distribution import SamplingDistributions
from symgen.solve.information.totals import GammaSummand, GaussianSummand, summand_of
from symgen.solve.integrate.expectation.expectations import Expectations
from symgen.solve.maximise.natural import natural_form
from symgen.verify.checker import Checker
from symgen.verify.family import check_family

SIMULATED, MOST_DRAWS = 200_000, 2 * 10**7
_REGIONS: dict[type, type[SumRegion]] = {GaussianSummand: NormalRegion, GammaSummand: GammaRegion}


class SimpleTest:
    """It rejects when the region's statistic is at least the threshold, or with `side` -1 at most."""

    def __init__(self, family: Family, null: Hypothesis, alternative: Any, significance: float) -> None:
        null, other = _simple_pair(family, null, alternative)
        self.model = model = model_of(other.family)
        self.checker, self.write = Checker(model), Writer(model)
        check_family(self.checker)
        self.results, self.significance = Results(self.write), significance
        self.points = null.in_engine(model), other.in_engine(model)
        """The parameters' values under each hypothesis."""
        letters = (["H_0"], ["H_1"], ["alpha", "delta", "epsilon"], ["c", "C", "b"], ["k", "K", "A"])
        self.h0, self.h1, self.alpha, self.c, self.k = (sp.Symbol(self.write.names.fresh(*own)) for own in letters)
        self.log_ratio = expand_logs(self.change(model.log_density), model.signs)
        require(
            not self.log_ratio.has(sp.zoo, sp.nan, sp.oo, -sp.oo),
            "One hypothesis is at an end of the parameter's space, where some outcomes are impossible, so the "
            "log-likelihood ratio is infinite for them. Move that value inside the space.",
        )
        if any(model.moving_ends()):
            self._by_extreme()
        else:
            self._by_sum()

    def change(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace(self.points[1]) - expr.xreplace(self.points[0])

    def sign(self, function: sp.Expr) -> int | None:
        """Of a function's change from the null hypothesis to the alternative."""
        signs, (theta, *others) = self.model.signs, self.model.parameters
        change = self.change(function)
        if change.is_number:
            return int(sp.sign(change))
        slope = None if others else signs.of(simplified(derivative(function, theta), signs))
        return (slope or 0) * (signs.of(self.change(theta)) or 0) or signs.of(change)

    def likelihood(self, which: int) -> sp.Expr:
        return sp.Symbol(self.write.names.kept(("likelihood", which), f"{self.write.likelihood.name}_{which}"))

    @property
    def ratio(self) -> sp.Expr:
        return self.likelihood(1) / self.likelihood(0)

    @property
    def written_statistic(self) -> sp.Expr:
        statistic, n = self.region.statistic, self.results.n
        return self.write.total(statistic / n) if statistic.has(n) else self.results.written(statistic)

    def is_monotone(self) -> bool:
        """Whether the same side of the same statistic serves for every alternative on one side."""
        (theta,), form, signs = self.model.parameters, natural_form(self.model), self.model.signs
        data = [variable.symbol for variable in self.model.data]
        pairs = zip(form.statistics, form.coefficients, strict=True) if form else ()
        functions = [v.space.end(side) for v, side in self.model.moving_ends()] or [
            c for t, c in pairs if holds(t, data)
        ]
        return len(functions) == 1 and bool(signs.of(simplified(derivative(functions[0], theta), signs)))

    def _setting(self, side: int | None) -> TestSetting:
        require(
            side,
            "The form of the test depends on which value is the greater. Give numbers, or say 'greater' or "
            "'less' in the alternative.",
        )
        self.side = int(side or 0)
        return TestSetting(self.results, self.points, self.side, self.alpha, self.c, self.h0)

    def _by_sum(self) -> None:
        """The log-ratio of one observation is slope * term + offset."""
        model, write, signs, form = self.model, self.write, self.model.signs, natural_form(self.model)
        data, summand = [variable.symbol for variable in model.data], None
        pairs = zip(form.statistics, form.coefficients, strict=True) if form else ()
        moving = [(t, eta) for t, eta in pairs if holds(t, data) and self.change(eta) != 0]
        if len(moving) == 1:
            term, natural = moving[0]
            if len(model.params) == 1:
                summand = summand_of(Expectations(model, self.checker), term, natural, model.parameters[0])
            term, natural = (summand.term, natural * summand.step) if summand else (term, natural)
            slope, side = with_one_logarithm(self.change(natural), signs), self.sign(natural)
        else:
            terms = sp.Add.make_args(multiplied_out(self.log_ratio) if form else self.log_ratio)
            term, slope, side = with_one_logarithm(sp.Add(*(t for t in terms if holds(t, data))), signs), sp.S.One, 1
            require(term != 0, "The two hypotheses give the same distribution. Choose others.")
        rest = expand_logs(multiplied_out(self.log_ratio - expand_logs(slope * term, signs)), signs)
        offset = with_one_logarithm(multiplied_out(rest), signs)
        self.linear_form, setting = (slope, term, offset), self._setting(side)
        self.region: Region = (
            _REGIONS.get(type(summand), CountRegion)(setting, summand)
            if summand
            else SimulatedRegion(setting, term, self._simulated)
        )
        self.written_sum = write.total(average(term) if summand else self.region.statistic / self.results.n)
        self.turn = -1 if self.written_sum.could_extract_minus_sign() else 1
        """The sheet keeps a minus sign out of the sum in the ratio."""
        self.written_slope, self.written_sum = write.plain(self.turn * slope), self.turn * self.written_sum
        self.written_ratio = InOrder(sp.Mul(self.written_slope, self.written_sum), write.total(average(offset)))

    def _by_extreme(self) -> None:
        model, write, ((variable, end), *others) = self.model, self.write, self.model.moving_ends()
        refusal = (
            "The support differs between the hypotheses, and the ratio is no function of one extreme "
            "observation. Fix the parameter that moves the support."
        )
        require(not (others or model.params[1:] or varies(simplified(self.log_ratio, model.signs))), refusal)
        information = Information(Expectations(model, self.checker))
        extreme = SamplingDistributions(
            information, MaximumLikelihood(self.write.family).maximum, self.results.n
        ).extreme(model.params[0])
        require(extreme, refusal)
        self.region = ExtremeRegion(self._setting(self.sign(variable.space.end(end))), extreme)  # type: ignore[arg-type]
        self.written_ratio = write.total(simplified(self.log_ratio, model.signs))

    def _simulated(self, evaluate: Evaluate) -> np.ndarray:
        model, estimator, n = self.model, self.results.estimator, int(evaluate(self.results.n))
        require(
            not model.given,
            "With covariates, the statistic's distribution is found only where it is normal or Poisson. Simulate "
            "it with sg.mle's estimator.sample.",
        )
        count = min(SIMULATED, MOST_DRAWS // n)
        require(
            count * self.significance >= 100,
            "The sample is too large, or the level too small, to simulate. Use the normal approximation to the sum.",
        )
        known = {variable.name: evaluate(variable.symbol) for variable in model.known}
        drawn = estimator.sample(count * n, seed=0, values=known | {p.name: evaluate(p) for p in model.parameters})
        low, high = (
            estimator.log_density(drawn, values=known | {p.name: evaluate(v) for p, v in point.items()})
            for point in self.points
        )
        slope, _, offset = self.linear_form
        return ((high - low).reshape(count, n).sum(axis=1) - n * evaluate(offset)) / evaluate(slope)


def _simple_pair(family: Family, null: Hypothesis, alternative: Any) -> tuple[Hypothesis, Hypothesis]:
    """On one family, in which what the hypotheses agree about is fixed. A new name is the greater value."""
    names = [name_of(key) for key in family.params]
    require(
        family.normalised, "The family is declared with normalised=False, so a test has no size. Leave out alternative."
    )
    require(
        not any(family.shape_of(key) for key in family.params | family.known),
        "The most powerful test takes parameters that are numbers. Leave out alternative for the "
        "likelihood-ratio test.",
    )
    free = [name for name in names if name not in null.values]
    require(
        not free,
        f"The null hypothesis leaves {listed(free)} free, and the Neyman-Pearson lemma needs simple hypotheses. "
        "Make it known with family.fix, or for the likelihood-ratio test give the alternative as 'greater' or "
        "'less', or leave it out.",
    )
    require(
        isinstance(alternative, Mapping),
        f"alternative must map parameters to their values, as in alternative={{{names[0]!r}: 1}}.",
    )
    stated = by_declared_name(family.params, alternative)
    sides = {
        name: DIRECTIONS[value] for name, value in stated.items() if isinstance(value, str) and value in DIRECTIONS
    }
    for name in sides:
        stated[name] = next(sp.Symbol(new) for k in range(1, 99) if (new := f"{name}_{k}") not in names_in(null.family))
    other = hypothesis_of(null.family, stated, "alternative", "1")
    values, whole = null.values | other.values, other.family
    for name, value in values.items():
        if value.is_Symbol and value.name not in names_in(null.family):
            whole.known[value] = whole.known[value].with_end(-sides.get(name, 1), null.values[name], True)
    same = {name: value for name, value in values.items() if value == null.values[name]}
    if len(same) == len(values):
        raise SymgenError("The alternative is the same as the null hypothesis. Give it another value.")
    whole = Hypothesis(whole, same).restricted if same else whole
    low, high = ({name: v for name, v in own.items() if name not in same} for own in (null.values, values))
    return Hypothesis(whole, low), Hypothesis(whole, high)
