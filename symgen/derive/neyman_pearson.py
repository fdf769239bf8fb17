"""The most powerful test of one simple hypothesis against another."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from symgen.algebra.averages import average, reaverage
from symgen.algebra.calculus import derivative
from symgen.algebra.logs import expand_logs
from symgen.algebra.nodes import Statistic, holds, varies
from symgen.algebra.simplifying import simplified, with_one_logarithm
from symgen.algebra.spaces import SIDES
from symgen.algebra.tidy import multiplied_out
from symgen.derive.likelihood.statement import model_steps
from symgen.derive.mle import MaximumLikelihood
from symgen.derive.result import DerivationOfResults, Result, Results
from symgen.derive.tables import axis_name
from symgen.derive.testing.hypothesis import DIRECTIONS, Hypothesis, hypothesis_of, without_constants
from symgen.derive.testing.regions import (
    CountRegion,
    Evaluate,
    ExtremeRegion,
    GammaRegion,
    NormalRegion,
    Region,
    Setting,
    SimulatedRegion,
    SumRegion,
)
from symgen.model.family import Family
from symgen.model.model import model_of
from symgen.model.priors import names_in
from symgen.record.question import Question
from symgen.record.sheet import Plot, Series, Table
from symgen.record.steps import Detail, Prose, Step, as_number, line, listing, result_step, say
from symgen.record.writer import Writer
from symgen.record.written import InOrder, Named, Probability
from symgen.runtime.base import in_columns
from symgen.runtime.data.reading import read
from symgen.runtime.errors import SymgenError, listed, require
from symgen.runtime.names import by_declared_name, name_of
from symgen.solve.information.form import Information
from symgen.solve.information.sampling_distribution import SamplingDistributions
from symgen.solve.information.totals import summand_of
from symgen.solve.integrate.expectation.expectations import Expectations
from symgen.solve.maximise.natural import natural_form
from symgen.verify.boxes import Reference
from symgen.verify.checker import Checker
from symgen.verify.claims import fault
from symgen.verify.compiled import agree
from symgen.verify.evaluate import value_of
from symgen.verify.family import check_family
from symgen.verify.means import tabulated

HYPOTHESES, RATIO, TEST, POWER, NUMBERS = "The hypotheses", "The likelihood ratio", "The test", "Power", "In numbers"
SIMULATED, MOST_DRAWS = 200_000, 2 * 10**7
_REGIONS = {"normal": NormalRegion, "gamma": GammaRegion}


class Design(NamedTuple):
    threshold: float
    size: float
    """Below the significance level where the statistic is discrete."""
    power: float
    """NaN where the alternative is only a side."""


@dataclass(frozen=True)
class Decision:
    n: float
    statistic: float
    threshold: float
    size: float
    power: float
    p_value: float
    reject: bool

    def __repr__(self) -> str:
        return "\n".join(
            in_columns(
                [(name.replace("_", "-"), f"{v:.7g}" if name != "reject" else str(v)) for name, v in vars(self).items()]
            )
        )


class NeymanPearson(DerivationOfResults):
    """The test rejects when `statistic` is at least the threshold, or with `side` -1 at most."""

    _FIT_OPTIONS = ()

    def __init__(self, family: Family, null: Hypothesis, alternative: Any, significance: float, n: int | None) -> None:
        null, other = _simple_pair(family, null, alternative)
        self._model = model = model_of(other.family)
        self._checker, write = Checker(model), Writer(model)
        check_family(self._checker)
        self.results, self._significance, self._size = Results(write), significance, n
        super().__init__(write, "the most powerful test", ())
        self._points = null.in_engine(model), other.in_engine(model)
        letters = (["H_0"], ["H_1"], ["alpha", "delta", "epsilon"], ["c", "C", "b"], ["k", "K", "A"])
        self._h0, self._h1, self._alpha, self._c, self._k = (sp.Symbol(write.names.fresh(*own)) for own in letters)
        self._log_ratio = expand_logs(self._change(model.log_density), model.signs)
        ratio = self._by_extreme() if any(model.moving_ends()) else self._by_sum()
        steps = [*model_steps(without_constants(write, family)), self._statement(family), self._lemma(), *ratio]
        self.steps = self.results.checked([*steps, *self._region.steps(), *self._test()], self._trials())
        if n is not None and {variable.name for variable in model.known + model.given} <= self.family.values.keys():
            self.design()  # A bad n is refused at once.

    @property
    def statistic(self) -> sp.Expr:
        return self._formula("statistic")

    def design(self, n: int | None = None, *, values: Any = None, **named: Any) -> Design:
        """The threshold, the size and the power, at the values of any constants and covariates."""
        return self._design(self._size if n is None else n, by_declared_name(self._declared, values, named))

    def sample_size(self, power: float, *, values: Any = None, **named: Any) -> int:
        """The least n at which the test has this power."""
        require(0 < power < 1, f"The power is {power!r}. Pass a probability, such as 0.9.")
        require(
            not isinstance(self._region, SimulatedRegion), "The power is only simulated. Try several n in design(n)."
        )
        unstated = self._unstated(by_declared_name(self._declared, values, named))
        require(not unstated, f"The power depends on the value under the alternative. Pass {''.join(unstated)}=.")
        reaches = cache(lambda n: self.design(n, values=values, **named).power >= power)
        high = next((2**k for k in range(40) if reaches(2**k)), 0)
        require(high, "No sample is large enough. Choose hypotheses that differ.")
        low = high // 2
        while high - low > 1:
            low, high = (low, middle) if reaches(middle := (low + high) // 2) else (middle, high)
        # With a discrete statistic the power does not rise steadily.
        earlier = range(max(1, high - int(10 + 8 * high**0.5)), high) if self._region.is_discrete else ()
        return next(filter(reaches, earlier), high)

    def compile(self) -> "NeymanPearson":
        """The derivation computes its own numbers, with `fit`."""
        return self

    def fit(self, data: Any, /, *, values: Any = None, **named: Any) -> Decision:
        """The test on these data."""
        values = by_declared_name(self._declared, values, named)
        statistic = float(self.lambdify("statistic")(data, values={**values, **self._unstated(values)}))
        n = len(read(self.results.estimator.kernels, data, None, {**values, **self._unstated(values)}).rows)
        design, null = self._design(n, values), self._region.distribution(partial(self._evaluator(n, values), 0))
        is_beyond = self.side * (statistic - design.threshold) >= -1e-9 * abs(statistic)
        return Decision(n, statistic, *design, self._tail(null, statistic), bool(is_beyond))

    @property
    def _declared(self) -> Mapping[str, Any]:
        return self.results.estimator.kernels.layouts

    def _change(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace(self._points[1]) - expr.xreplace(self._points[0])

    def _setting(self, side: int | None) -> Setting:
        require(
            side,
            "The form of the test depends on which value is the greater. Give numbers, or say 'greater' or "
            "'less' in the alternative.",
        )
        self.side = int(side or 0)
        return Setting(self.results, self._points, self.side, self._alpha, self._c, self._h0)

    def _sign(self, function: sp.Expr) -> int | None:
        """Of a function's change from the null hypothesis to the alternative."""
        signs, (theta, *others) = self._model.signs, self._model.parameters
        change = self._change(function)
        if change.is_number:
            return int(sp.sign(change))
        slope = None if others else signs.of(simplified(derivative(function, theta), signs))
        return (slope or 0) * (signs.of(self._change(theta)) or 0) or signs.of(change)

    def _by_sum(self) -> list[Step]:
        """The log-ratio of one observation is slope * term + offset."""
        model, write, signs, form = self._model, self._write, self._model.signs, natural_form(self._model)
        data, summand = [variable.symbol for variable in model.data], None
        pairs = zip(form.statistics, form.coefficients, strict=True) if form else ()
        moving = [(t, eta) for t, eta in pairs if holds(t, data) and self._change(eta) != 0]
        if len(moving) == 1:
            term, natural = moving[0]
            if len(model.params) == 1:
                summand = summand_of(Expectations(model, self._checker), term, natural, model.parameters[0])
            term, natural = (summand.term, natural * summand.step) if summand else (term, natural)
            slope, side = with_one_logarithm(self._change(natural), signs), self._sign(natural)
        else:
            terms = sp.Add.make_args(multiplied_out(self._log_ratio) if form else self._log_ratio)
            term, slope, side = with_one_logarithm(sp.Add(*(t for t in terms if holds(t, data))), signs), sp.S.One, 1
            require(term != 0, "The two hypotheses give the same distribution. Choose others.")
        rest = expand_logs(multiplied_out(self._log_ratio - expand_logs(slope * term, signs)), signs)
        offset = with_one_logarithm(multiplied_out(rest), signs)
        self._line, setting = (slope, term, offset), self._setting(side)
        self._region: Region = (
            _REGIONS.get(summand.kind, CountRegion)(setting, summand)
            if summand
            else SimulatedRegion(setting, term, self._simulated)
        )
        total = write.total(average(term) if summand else self._region.statistic / self.results.n)
        shown = InOrder(sp.Mul(write.plain(slope), total), write.total(average(offset)))
        under = (average(model.log_density, model.parameters).xreplace(point) for point in self._points)
        each = tuple(
            line(sp.log(self._likelihood(k)), "=", write.total(reaverage(mean))) for k, mean in enumerate(under)
        )
        self._written_ratio, relation = shown, ">=" if self.side > 0 else "<="
        words = (
            say(
                "The coefficient of {} is {}, which is {}, so the ratio {} as that sum grows. ",
                total,
                write.plain(slope),
                *(("positive", "rises") if self.side > 0 else ("negative", "falls")),
            )
            if slope != 1
            else ("The ratio rises as the sum grows. ",)
        )
        words += say(
            "A ratio of at least {} is then the same as {}, for some constant {}.",
            self._k,
            line(self._written_statistic, relation, self._c),
            self._c,
        )
        return [
            Step(RATIO, "each", ("By independence, each log-likelihood is a sum over the sample:",), each),
            Step(
                RATIO,
                "logarithm",
                ("Subtract, and collect the terms that hold the data:",),
                (line(sp.log(self._ratio), "=", shown),),
            ),
            Step(RATIO, "monotone", words, detail=Detail.BRIEF),
        ]

    def _by_extreme(self) -> list[Step]:
        model, write, ((variable, end), *others) = self._model, self._write, self._model.moving_ends()
        refusal = (
            "The support differs between the hypotheses, and the ratio is no function of one extreme "
            "observation. Fix the parameter that moves the support."
        )
        require(not (others or model.params[1:] or varies(simplified(self._log_ratio, model.signs))), refusal)
        information = Information(Expectations(model, self._checker))
        extreme = SamplingDistributions(information, MaximumLikelihood(self.family).maximum, self.results.n).extreme(
            model.params[0]
        )
        require(extreme, refusal)
        self._region = ExtremeRegion(self._setting(self._sign(variable.space.end(end))), extreme)  # type: ignore[arg-type]
        self._written_ratio, statistic = write.total(simplified(self._log_ratio, model.signs)), self._written_statistic
        value = self.results.written(sp.exp(with_one_logarithm(self._log_ratio, model.signs))) ** write.n
        is_wider, edge = self.side == end, write.plain(variable.space.end(end).xreplace(self._points[self.side != end]))
        inside = (sp.Le if end > 0 else sp.Ge)(statistic, edge, evaluate=False)
        cases = sp.Piecewise((value, inside), (sp.oo if is_wider else 0, True), evaluate=False)
        words = say(
            "So the ratio never {} as {} grows, and a most powerful test rejects when {}, for some constant {}. "
            "Where the ratio is constant, any choice of the right size does equally well.",
            "falls" if self.side > 0 else "rises", statistic,
            line(statistic, ">=" if self.side > 0 else "<=", self._c), self._c,
        )  # fmt: skip
        opening = ("A likelihood is zero if any observation is outside its support, so",)
        return [
            Step(RATIO, "cases", opening, (line(self._ratio, "=", cases),)),
            Step(RATIO, "monotone", words, detail=Detail.BRIEF),
        ]

    @property
    def _written_statistic(self) -> sp.Expr:
        statistic, n = self._region.statistic, self.results.n
        return self._write.total(statistic / n) if statistic.has(n) else self.results.written(statistic)

    def _values_under(self, which: int) -> sp.Tuple:
        return sp.Tuple(*(self._write.plain(self._points[which][p]) for p in self._model.parameters))

    @property
    def _ratio(self) -> sp.Expr:
        return self._likelihood(1) / self._likelihood(0)

    def _likelihood(self, which: int) -> sp.Expr:
        return sp.Symbol(self._write.names.kept(("likelihood", which), f"{self._write.likelihood.name}_{which}"))

    def _statement(self, family: Family) -> Step:
        write = self._write
        null, other = (
            listing([line(write.plain(p), "=", write.plain(v)) for p, v in point.items()]) for point in self._points
        )
        words = say(
            "We test the null hypothesis {}, that {}, against the alternative {}, that {}",
            self._h0,
            null,
            self._h1,
            other,
        )
        orders = [
            line(write.plain(high), ">" if self._sign(p) == 1 else "<", write.plain(self._points[0][p]))
            for p, high in self._points[1].items()
            if not high.is_number and self._sign(p)
        ]
        return Step(
            HYPOTHESES,
            "hypotheses",
            words + (say(", where {}.", listing(orders)) if orders else (".",)),
            detail=Detail.BRIEF,
        )

    def _lemma(self) -> Step:
        words = say(
            "Both hypotheses are simple. Write {} and {} for the likelihood of the sample under each. By the "
            "Neyman–Pearson lemma, the most powerful test of size {} rejects {} when their ratio is at least "
            "some {}, chosen so that this has probability {} under {}:",
            self._likelihood(0), self._likelihood(1), self._alpha, self._h0, self._k, self._alpha, self._h0,
        )  # fmt: skip
        return Step(RATIO, "lemma", words, (line(self._ratio, ">=", self._k),), detail=Detail.BRIEF)

    def _test(self) -> list[Step]:
        region, results, statistic, relation = (
            self._region,
            self.results,
            self._written_statistic,
            ">=" if self.side > 0 else "<=",
        )
        prompt: Prose = ("the statistic on which the most powerful test is based",)
        results.line(
            Result(
                "statistic",
                prompt,
                sp.Symbol(self._write.names.fresh("T", "S")),
                region.statistic,
                lambda _: None,
                shown=statistic,
                marking={"equivalence": "one-to-one"},
            )
        )
        event = (sp.Ge if self.side > 0 else sp.Le)(statistic, self._c, evaluate=False)
        names = {"threshold": self._c, "power": Probability(event, self._h1)}
        for key, name in names.items():
            function = partial(self._planned, key)
            prompt = say(f"the {key} of the most powerful test of size {self._significance:g}")
            results.line(
                Result(key, prompt, name, None, itemgetter(f"#{key}"), shown=getattr(region, key), function=function)
            )
        rule = line(statistic, relation, self._c if region.threshold is None else region.threshold)
        words = say("{} The most powerful test rejects {} when", region.size_words(), self._h0)
        steps = [result_step(TEST, "test", words, [rule, *region.size_lines()])]
        if (
            len(self._model.params) == 1
            and not holds(region.statistic, [*self._points[1].values()])
            and (order := self._sign(self._model.parameters[0]))
            and self._is_monotone()
        ):
            theta, null = self._write.plain(self._model.parameters[0]), self._values_under(0)[0]
            words = say(
                "The test does not depend on the value under {}, only on its side of {}. So it is uniformly most "
                "powerful against {}. As the ratio is monotone in the statistic, the same holds with the null "
                "hypothesis {}.",
                self._h1, null, line(theta, ">" if order > 0 else "<", null),
                line(theta, "<=" if order > 0 else ">=", null),
            )  # fmt: skip
            steps.append(Step(TEST, "uniformly", words, detail=Detail.BRIEF))
        if region.power is not None:
            reason = say(
                "The power is the probability of rejecting when {} is true. {}", self._h1, region.power_words()
            )
            steps.append(results.box(POWER, reason, results.by_key["power"]))
        return steps + ([Step(POWER, "remarks", region.remarks())] if region.remarks() else [])

    def _is_monotone(self) -> bool:
        """Whether the same side of the same statistic serves for every alternative on one side."""
        (theta,), form, signs = self._model.parameters, natural_form(self._model), self._model.signs
        data = [variable.symbol for variable in self._model.data]
        pairs = zip(form.statistics, form.coefficients, strict=True) if form else ()
        functions = [v.space.end(side) for v, side in self._model.moving_ends()] or [
            c for t, c in pairs if holds(t, data)
        ]
        return len(functions) == 1 and bool(signs.of(simplified(derivative(functions[0], theta), signs)))

    def _planned(self, key: str, data: Any = None, /, *, values: Any = None, **named: Any) -> float:
        if data is not None:
            return float(getattr(self.fit(data, values=values, **named), key))
        return float(getattr(self.design(named.pop(self._write.n.name, None), values=values, **named), key))

    @property
    def optional(self) -> list[str]:
        """The alternative's value, where it changes only the power."""
        other, *others = self._points[1].values()
        is_idle = not others and not holds(self._region.statistic, [other])
        return [variable.name for variable in self._model.known if is_idle and variable.symbol == other]

    def _unstated(self, values: Mapping[str, Any]) -> dict[str, float]:
        """Any value on the alternative's side, where that alone is not given."""
        stated = {**self.family.values, **values}
        missing = [variable for variable in self._model.known if variable.name not in stated]
        if not missing or [variable.name for variable in missing] != self.optional:
            return {}
        low, high = (float(value_of(self._write.plain(missing[0].space.end(side)), stated)) for side in SIDES)
        if np.isfinite(high - low):
            return {missing[0].name: (low + high) / 2}
        return {missing[0].name: low + 1 + abs(low) if high == np.inf else high - 1 - abs(high)}

    def _evaluator(self, n: Any, values: Mapping[str, Any]) -> Any:
        """A function of a hypothesis's number, or of the parameters' values, and of an expression."""
        model, kernels = self._model, self.results.estimator.kernels
        values = {**values, **self._unstated(values)}
        sample = read(kernels, None, None, values)
        n = len(sample.rows) if model.given else n
        require(
            isinstance(n, int | np.integer) and n > 0, f"The sample size is {n!r}. Pass a positive whole number as n."
        )
        at = dict(zip(kernels.known, sample.constants, strict=False)) | {self._write.n.name: n}

        def evaluate(which: int | Mapping[sp.Expr, sp.Expr], expr: sp.Expr) -> float:
            expr = expr.xreplace(self._points[which] if isinstance(which, int) else which)
            if expr.has(Statistic):
                return float(self.results.compiled(expr)(values=values))
            return float(value_of(self._write.plain(expr), at))

        for parameter in model.parameters:
            order, change = self._sign(parameter), evaluate(0, self._change(parameter))
            require(
                not order or order * change > 0,
                f"The test was derived for an alternative {parameter.name} that is "
                f"{'greater' if order == 1 else 'less'}. Derive it again with numbers, or the other word.",
            )
        return evaluate

    def _tail(self, distribution: Any, value: float) -> float:
        """The probability of the value, or of one further into the critical region."""
        value = round(value) if self._region.is_discrete else value
        return float(distribution.sf(value - self._region.is_discrete) if self.side > 0 else distribution.cdf(value))

    def _design(self, n: Any, values: Mapping[str, Any]) -> Design:
        evaluate = self._evaluator(n, values)
        null, other = (self._region.distribution(partial(evaluate, which)) for which in (0, 1))
        threshold = float((null.isf if self.side > 0 else null.ppf)(self._significance))
        if self._region.is_discrete and self._tail(null, threshold) > self._significance * (1 + 1e-12):
            threshold += self.side
        power = np.nan if self._unstated(values) else self._tail(other, threshold)
        return Design(threshold, self._tail(null, threshold), power)

    def _simulated(self, evaluate: Evaluate) -> np.ndarray:
        model, estimator, n = self._model, self.results.estimator, int(evaluate(self.results.n))
        require(
            not model.given,
            "With covariates, the statistic's distribution is found only where it is normal or Poisson. Simulate "
            "it with sg.mle's estimator.sample.",
        )
        count = min(SIMULATED, MOST_DRAWS // n)
        require(
            count * self._significance >= 100,
            "The sample is too large, or the level too small, to simulate. Use the normal approximation to the sum.",
        )
        known = {variable.name: evaluate(variable.symbol) for variable in model.known}
        drawn = estimator.sample(count * n, seed=0, values=known | {p.name: evaluate(p) for p in model.parameters})
        low, high = (
            estimator.log_density(drawn, values=known | {p.name: evaluate(v) for p, v in point.items()})
            for point in self._points
        )
        slope, _, offset = self._line
        return ((high - low).reshape(count, n).sum(axis=1) - n * evaluate(offset)) / evaluate(slope)

    def _trials(self) -> Iterator[Reference]:
        """The ratio is checked against the density, and a distribution by its moment generating function."""
        checker, model, write, region = self._checker, self._model, self._write, self._region
        for member in checker.members[:4]:
            at = [
                member | {p.name: float(checker.points.table(v, member)) for p, v in point.items()}
                for point in self._points
            ]
            trial = checker.trial(at[int(isinstance(region, ExtremeRegion) and not region.is_wider)], 12)
            values = trial.values | {write.n.name: len(trial.rows)}
            low, high = (checker.formula({k: point[k] for k in trial.constants}, trial.rows) for point in at)
            agree(float(value_of(self._written_ratio, values)), high - low, "log-likelihood ratio", 100)
            if not isinstance(region, ExtremeRegion) and self.side * checker.points.table(self._line[0], member) <= 0:
                raise fault("the likelihood ratio runs the other way on a trial sample")
            if isinstance(region, SumRegion):
                self._check_summand(region, at[0])
            if isinstance(region, SimulatedRegion):
                continue
            design = self.design(len(trial.rows), values={v.name: values[v.name] for v in model.known + model.given})
            values |= {self._alpha.name: design.size, self._written_statistic: design.threshold}
            yield values | region.quantiles | {"#threshold": design.threshold, "#power": design.power}

    def _check_summand(self, region: SumRegion, member: Reference) -> None:
        summand, table = region.summand, self._checker.points.table
        if found := tabulated(self._checker, summand.term, member):
            terms, masses = found
            t = -0.3 / (np.sqrt(masses @ (terms - masses @ terms) ** 2) or 1)
            claimed = table(summand.generating(sp.Float(t), summand.additive), member)
            agree(float(sp.log(claimed)), np.log(masses @ np.exp(t * terms)), "moment generating function", 1000)

    def _results(self) -> Mapping[str, Question]:
        """Of the quantiles, the marker can only read the normal one."""
        asked, region = dict(super()._results()), self._region
        if not isinstance(region, NormalRegion | ExtremeRegion):
            return {"statistic": asked["statistic"]}
        level = sp.nsimplify(self._significance)
        numbers = {self._alpha: level}
        if isinstance(region, NormalRegion):
            numbers[region.z] = Named(region.z.base.label, sp.sqrt(2) * sp.erfinv(1 - 2 * level))
        return {key: replace(question, answer=question.answer.xreplace(numbers)) for key, question in asked.items()}

    def _blocks(self, options: dict[str, Any]) -> list[Step | Table | Plot]:
        if options.get("data") is not None or self._size is None:
            return super()._blocks(options)
        names = [variable.name for variable in self._model.known + self._model.given]
        keywords = {key: options.pop(key) for key in list(options) if key.rstrip("_") in names}
        values = by_declared_name(names, options.pop("values", None), keywords)
        return super()._blocks(options) + self._numbers(self._size, values, None)

    def _with_data(
        self, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> list[Step | Table | Plot]:
        decision = self.fit(data, values=values)
        return self._numbers(decision.n, values, decision)

    def _numbers(self, n: Any, values: Mapping[str, Any], decision: Decision | None) -> list[Step | Table | Plot]:
        write, region, evaluate = self._write, self._region, self._evaluator(n, values)
        design, statistic, unstated = self._design(n, values), self._written_statistic, self._unstated(values)
        facts = [line(write.n, "=", as_number(n)), line(self._alpha, "=", sp.Float(self._significance))]
        facts += [
            line(write.plain(v.symbol), "=", as_number(evaluate(0, v.symbol)))
            for v in self._model.known
            if v.name not in unstated
        ]
        is_simulated = isinstance(region, SimulatedRegion)

        def rounded(value: float) -> sp.Expr:
            return as_number(float(f"{value:.{3 if is_simulated else 4}g}") if value % 1 else value)

        if design.size == 0:
            words = say(
                "With {}, even the most extreme outcome is too likely under {}, so only a randomised test can reject.",
                listing(facts),
                self._h0,
            )
        else:
            rule = line(statistic, ">=" if self.side > 0 else "<=", rounded(design.threshold))
            words = say(
                "With {}, the test rejects when {}. Its size is {}{}",
                listing(facts),
                rule,
                rounded(round(design.size, 12)),
                () if unstated else say(", and its power is {}", rounded(design.power)),
            )
            words += (
                f", as estimated from {min(SIMULATED, MOST_DRAWS // n):,} simulated samples." if is_simulated else ".",
            )
        if region.is_discrete and design.size < self._significance:
            edge = design.threshold - self.side
            null, other = (region.distribution(partial(evaluate, which)).pmf(edge) for which in (0, 1))
            chance = (self._significance - design.size) / null
            words += say(
                " Rejecting also with probability {} when the sum is {} brings the size to {}{}.",
                rounded(chance),
                rounded(edge),
                sp.Float(self._significance),
                () if unstated else say(", and the power to {}", rounded(design.power + chance * other)),
            )
        blocks: list[Step | Table | Plot] = [Step(NUMBERS, "numbers", words, detail=Detail.BRIEF)]
        if decision:
            words = say(
                f"The data give {{}}, with the p-value {{}}. So we {'' if decision.reject else 'do not '}reject {{}}.",
                line(statistic, "=", rounded(decision.statistic)),
                rounded(decision.p_value),
                self._h0,
            )
            blocks.append(Step(NUMBERS, "decision", words, detail=Detail.BRIEF))
        return blocks + (
            [] if is_simulated or self._model.given or not design.size else [self._power_curve(evaluate, design)]
        )

    def _power_curve(self, evaluate: Any, design: Design) -> Plot:
        ((theta, variable),) = zip(self._model.parameters, self._model.params, strict=True)
        null, other = evaluate(0, theta), evaluate(1, theta)
        low, high = (evaluate(0, end) for end in (variable.space.low, variable.space.high))

        def power(at: float) -> float:
            return self._tail(self._region.distribution(partial(evaluate, {theta: sp.Float(at)})), design.threshold)

        marks = Series("points", "the two hypotheses", [null, other], [design.size, design.power])
        if np.isnan(design.power):
            marks = Series("points", "the null hypothesis", [null], [design.size])
            further = (at for at in null + (other - null) * np.geomspace(1e-4, 1e4, 65) if low < at < high)
            other = next((at for at in further if power(at) > 0.7), other)
        points = [at for at in null + (other - null) * np.linspace(-0.4, 2, 49) if low < at < high]
        series = (Series("line", "power function", points, [*map(power, points)]), marks)
        caption = say("The probability of rejecting {}, as a function of {}.", self._h0, self._write.plain(theta))
        return Plot(NUMBERS, caption, axis_name(self._write, theta.name), "probability of rejecting", series)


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
