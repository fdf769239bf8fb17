"""Where the likelihood ratio is a function of a pivot, the test has its level exactly at every n."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from symgen.algebra.calculus import derivative
from symgen.algebra.integrals.euler import W
from symgen.algebra.nodes import Greatest, holds, varies
from symgen.algebra.roots import invert
from symgen.algebra.tails import Phi
from symgen.derive.information.bound_steps import normal_distribution
from symgen.derive.information.distribution_steps import ChiSquare
from symgen.derive.information.forms import Forms
from symgen.derive.result import Result, Results
from symgen.derive.testing.numbers import NestedFits, Outcome
from symgen.derive.testing.two_samples import SamplePivot, pivots_of
from symgen.record.steps import Detail, Step, line, result_step, say, working_step
from symgen.record.written import InOrder, Probability, Ratio
from symgen.solve.information.sampling_distribution import SamplingDistributions
from symgen.solve.testing import TestStatistics
from symgen.verify.evaluate import value_of

EXACT = "The exact test"


@dataclass(frozen=True)
class ExactTest:
    steps: list[Step]
    name: sp.Basic
    distribution: sp.Basic
    outcome: Callable[[NestedFits], Outcome]


class ExactTests:
    """`ratio` is the name of the likelihood-ratio statistic, and `df` the number of restrictions."""

    def __init__(
        self,
        forms: Forms,
        found: SamplingDistributions,
        statistics: TestStatistics,
        results: Results,
        ratio: sp.Expr,
        df: sp.Expr,
        side: int,
    ) -> None:
        self._side = side
        self._forms, self._found, self._statistics, self._results = forms, found, statistics, results
        self._ratio, self._df, self._write, self._hats = ratio, df, forms.write, found.model.parameters
        self._alpha = sp.Symbol(forms.write.names.kept("risk", "alpha", "delta", "epsilon"))

    def test(self) -> ExactTest | None:
        found, null, hats = self._found, self._statistics.null, self._hats
        linear, gamma = [variable.symbol for variable in found.linear], found.gamma
        rest = [parameter for parameter in hats if parameter not in linear]
        slopes = sp.Tuple(
            *(derivative(value, p) for value in null.values() for p in hats if p.is_Symbol and value.is_commutative)
        )
        is_linear = null.keys() <= {*linear} and not holds(slopes, hats) and not holds(sp.Tuple(*null.values()), rest)
        variance = (
            self._statistics.variance(found.information, self._forms.bound) if is_linear and self._df == 1 else None
        )
        if is_linear and not rest:
            return (
                self._normal(variance[0])
                if variance
                else self._chi_square(self._df, "The log-likelihood is quadratic, and the estimate is exactly normal.")
            )
        if gamma and gamma.variable.symbol.is_Symbol and is_linear and rest == [gamma.variable.symbol]:
            return self._student(variance[0]) if variance else self._variance_ratio()
        is_fixed = len(null) == 1 and not holds(sp.Tuple(*null.values()), hats)
        if gamma and is_fixed and gamma.variable.symbol in null and gamma.variable.symbol.is_Symbol:
            return self._scale()
        (tested, value), *more = null.items()
        if not more and value in hats and (pair := pivots_of(found.model, tested, value, self._results.n)):
            return self._two_scales(*pair)
        (variable, *others), scores = found.model.params, found.information.scores
        if is_fixed and not others and found.extreme(variable) and not varies(scores[variable]):
            return self._of_extreme(found.extreme(variable))
        return None

    @property
    def _error(self) -> sp.Expr:
        return self._forms.mean(self._statistics.plain(self._statistics.errors[0]), self._hats)

    def _point(self, letter: str, *indices: sp.Expr) -> sp.Expr:
        names = {"t": ("tilt", "t", "u", "c"), "chi": ("chi", "chi^2"), "F": ("F", "F")}
        base = sp.IndexedBase(self._forms.quantile if letter == "z" else self._write.names.kept(*names[letter]))
        return base[*(self._forms.mean(sp.factor(index)) for index in indices)]

    def _number(self, expr: sp.Expr, found: NestedFits) -> float:
        sizes = zip(self._found.model.sizes, found.constants[len(found.fit.known) :], strict=True)
        values = {**found.fit.known, **found.fit.params, self._write.n.name: found.fit.n}
        return float(value_of(self._write.plain(expr), values | {v.name: count for v, count in sizes}))

    def _define(
        self, letters: str, shown: sp.Expr, value: sp.Expr, ratio: Callable[[sp.Expr], sp.Expr], opening: tuple
    ) -> tuple[sp.Symbol, Step]:
        """The pivot's definition is checked through the likelihood ratio, which is a function of it."""
        name = sp.Symbol(self._write.names.fresh(*letters))
        result = Result(
            "exact",
            say("the statistic {} of the exact test", name),
            name,
            value,
            lambda _: None,
            self._hats,
            shown=shown,
        )
        lines = [self._results.line(result), line(self._ratio, "=", ratio(name))]
        return name, result_step(EXACT, "pivot", opening, lines)

    def _rule(self, opening: tuple, *region: object, closing: tuple = ()) -> list[Step]:
        words = say("{} The test with level exactly {}, at every {}, rejects when", opening, self._alpha, self._write.n)
        return [
            Step(EXACT, "exact rule", words, (line(*region),), detail=Detail.BRIEF),
            *([Step(EXACT, "tails", closing, detail=Detail.BRIEF)] if closing else []),
        ]

    def _two_tails(self, name: sp.Symbol, distribution: sp.Expr, why: tuple, *point: sp.Expr | str) -> list[Step]:
        (tested, value), write = next(iter(self._statistics.null.items())), self._write
        half, whole = (self._point(*point, tail) for tail in (self._alpha / 2, self._alpha))
        opening = say(
            "The likelihood-ratio statistic grows with {}. Under the null hypothesis {}, so {}.",
            abs(name),
            why,
            line(name, "distributed", distribution),
        )
        if self._side:
            wider = line(write.plain(tested), "<=" if self._side > 0 else ">=", write.plain(value))
            closing = say(
                "where {} cuts off an upper tail of {}. The same test has this level for the null hypothesis {}.",
                whole,
                self._alpha,
                wider,
            )
            return self._rule(opening, name, ">" if self._side > 0 else "<", self._side * whole, closing=closing)
        closing = say(
            "where {} cuts off an upper tail of {}. Against the one-sided alternative {}, reject when {}.",
            half, self._alpha / 2, line(write.plain(tested), ">", write.plain(value)), line(name, ">", whole),
        )  # fmt: skip
        return self._rule(opening, abs(name), ">", half, closing=closing)

    def _standardised(self, variance: sp.Expr, hats: tuple) -> sp.Expr:
        error, forms = self._statistics.errors[0], self._forms
        error = forms.mean(self._statistics.plain(error) if hats else error, hats)
        return error / forms.root(forms.mean(variance / forms.n, hats))

    def _normal(self, variance: sp.Expr) -> ExactTest:
        error, n, write = self._statistics.errors[0], self._forms.n, self._write
        shown = self._standardised(variance, self._hats)
        name, step = self._define(
            "ZUV",
            shown,
            error / sp.sqrt(variance / n),
            lambda z: z**2,
            say("Divide {} by its standard deviation:", self._error),
        )
        distribution, z = normal_distribution(0, 1), self._point("z", self._alpha / 2)
        shift = sp.Symbol(write.names.fresh("delta", "Delta", "d"))
        event, chance = sp.Gt(abs(name), z, evaluate=False), Phi(shift - z) + Phi(-shift - z)
        if self._side:
            z = self._point("z", self._alpha)
            event, chance = sp.Gt(self._side * name, z, evaluate=False), Phi(self._side * shift - z)
        power = line(
            Probability(event), "=", chance, note=say("with {}", line(shift, "=", self._standardised(variance, ())))
        )
        steps = [
            step,
            *self._two_tails(name, distribution, say("{} is exactly normal with mean zero", self._error), "z"),
        ]
        steps.append(Step(EXACT, "power", say("In general {} has mean {}, so the power is", name, shift), (power,)))

        def outcome(found: NestedFits) -> Outcome:
            return Outcome(np.copysign(found.statistic**0.5, self._number(error, found)), found.tail(found.statistic))

        return ExactTest(steps, name, distribution, outcome)

    def _chi_square(self, freedom: sp.Expr, why: str) -> ExactTest:
        distribution = self._point("chi", freedom)
        opening = say("{} That makes {} exactly.", why, line(self._ratio, "distributed", distribution))

        def outcome(found: NestedFits) -> Outcome:
            return Outcome(found.statistic, float(special.chdtrc(self._number(freedom, found), found.statistic)))

        steps = self._rule(opening, self._ratio, ">", self._point("chi", freedom, self._alpha))
        return ExactTest(steps, self._ratio, distribution, outcome)

    def _of_extreme(self, extreme: Any) -> ExactTest:
        forms, write, signs, at_null = self._forms, self._write, self._found.model.signs, self._statistics.null
        t, level = sp.Symbol(write.names.kept("tilt", "t", "u", "c"), real=True), sp.Dummy(positive=True)
        statistic, is_top = forms.mean(extreme.statistic), isinstance(extreme.statistic, Greatest)
        chance = extreme.level.xreplace({W: extreme.form.variable.xreplace({extreme.statistic.body: t})}).xreplace(
            at_null
        )
        event = (sp.Le if is_top else sp.Ge)(statistic, write.plain(t), evaluate=False)
        opening = say(
            "The {} observation is at {} {} exactly when all are. So under the null hypothesis, within the support,",
            *(("largest", "most") if is_top else ("smallest", "least")), write.plain(t),
        )  # fmt: skip
        first = Step(EXACT, "extreme", opening, (line(Probability(event), "=", forms.mean(chance)),))
        test = self._chi_square(
            sp.Integer(2),
            "The ratio is that same function, taken at the observed extreme. A continuous variable put into its own "
            "distribution or survival function is uniform on (0, 1), and minus twice the logarithm of that is "
            "exponential with mean 2.",
        )
        cut = extreme.form.branches[0].point.xreplace({W: invert(extreme.level, level, W, signs)}).xreplace(at_null)
        region = line(statistic, "<" if is_top else ">", forms.mean(cut).xreplace({write.plain(level): self._alpha}))
        words = say("That is when the ratio is below {}. So we reject in either of these cases:", self._alpha)
        edge = forms.mean(cut.xreplace({level: sp.S.One}))
        cases = (line(statistic, ">" if is_top else "<", edge, note="the ratio is zero"), region)
        return replace(test, steps=[first, *test.steps, Step(EXACT, "region", words, cases, detail=Detail.BRIEF)])

    def _growth(self, found: NestedFits) -> float:
        """Of the fitted scale under the null hypothesis, times the residual degrees of freedom."""
        gamma = self._found.gamma
        assert gamma is not None
        freedom, count = (self._number(2 * part, found) for part in (gamma.shape, self._forms.n * gamma.each))
        return float(freedom * np.expm1(found.statistic / count))

    def _student(self, variance: sp.Expr) -> ExactTest:
        gamma, forms, write, error = self._found.gamma, self._forms, self._write, self._statistics.errors[0]
        assert gamma is not None
        freedom, count = sp.factor(2 * gamma.shape), 2 * forms.n * gamma.each
        s, unit = sp.Symbol(write.names.fresh("s", "S", "v")), self._statistics.neat(variance / gamma.scale)
        unbiased = forms.mean(count / freedom) * forms.mean(gamma.scale, self._hats)
        self._results.meanings[s] = sp.sqrt(unbiased)
        spread = s * forms.root(forms.mean(unit / forms.n, self._hats))
        shown = forms.mean(self._statistics.plain(error), self._hats) / spread
        rise = forms.mean(self._statistics.plain(error), self._hats) ** 2 / forms.mean(
            2 * gamma.each * unit, self._hats
        )
        split = line(
            forms.mean(self._statistics.at_null(gamma.scale)), "=", InOrder(forms.mean(gamma.scale, self._hats), rise)
        )
        words = (
            "Expand the sum of squares under the null hypothesis about the unrestricted fit. The cross terms add "
            "up to zero, so"
        )
        opening = say(
            "Estimate {} without bias by {}{}, and divide {} by its estimated standard deviation:",
            forms.mean(gamma.scale),
            "the pooled variance " if self._found.model.groups else "",
            line(s**2, "=", unbiased),
            self._error,
        )
        value = error / sp.sqrt(variance * count / (freedom * forms.n))
        name, step = self._define(
            "TUV", shown, value, lambda t: forms.mean(count) * sp.log(1 + t**2 / forms.mean(freedom)), opening
        )
        pivot = line(forms.mean(freedom) * s**2 / forms.mean(gamma.scale), "distributed", self._point("chi", freedom))
        why, distribution = (
            say(
                "{} is normal with mean zero and variance {}, and by Cochran's theorem it is independent of {}",
                self._error,
                forms.mean(variance / forms.n),
                pivot,
            ),
            self._point("t", freedom),
        )

        def outcome(found: NestedFits) -> Outcome:
            t = np.copysign(self._growth(found) ** 0.5, self._number(error, found))
            return Outcome(float(t), found.one_sided(float(2 * special.stdtr(self._number(freedom, found), -abs(t)))))

        return ExactTest(
            [
                working_step(EXACT, "split", words, [split]),
                step,
                *self._two_tails(name, distribution, why, "t", freedom),
            ],
            name,
            distribution,
            outcome,
        )

    def _variance_ratio(self) -> ExactTest:
        gamma, forms, df = self._found.gamma, self._forms, self._df
        assert gamma is not None
        freedom, count = sp.factor(2 * gamma.shape), 2 * forms.n * gamma.each
        full, null = (forms.mean(scale, self._hats) for scale in (gamma.scale, self._statistics.at_null(gamma.scale)))
        above, below = forms.mean(df), forms.mean(freedom)
        opening = (
            "Compare the rise in the residual variance with that variance itself, dividing each by its degrees "
            "of freedom:",
        )
        value = (self._statistics.at_null(gamma.scale) / gamma.scale - 1) * freedom / df
        shown = sp.Mul(below / above, (null - full) / full)
        name, step = self._define(
            "FRV", shown, value, lambda f: forms.mean(count) * sp.log(1 + above * f / below), opening
        )
        base = sp.IndexedBase(name.name)
        why = say(
            "The likelihood-ratio statistic grows with {}. Under the null hypothesis, {} and {} are independent "
            "chi-square variables, with {} and {} degrees of freedom. That makes {}.",
            name, forms.mean(count) * (null - full) / forms.mean(gamma.scale),
            forms.mean(count) * full / forms.mean(gamma.scale), above, below,
            line(name, "distributed", base[above, below]),
        )  # fmt: skip

        def outcome(found: NestedFits) -> Outcome:
            f = self._growth(found) / found.df
            return Outcome(f, float(special.fdtrc(found.df, self._number(freedom, found), f)))

        return ExactTest(
            [step, *self._rule(why, name, ">", base[above, below, self._alpha])], name, base[above, below], outcome
        )

    def _two_scales(self, first: SamplePivot, second: SamplePivot) -> ExactTest:
        hats, alpha, signs, pair = self._hats, self._alpha, self._found.model.signs, (first, second)
        n = self._results.n

        def counted(expr: sp.Expr) -> sp.Expr:
            return sp.Add(
                *(self._write.total(t / n) if t.has(n) else self._write.plain(t) for t in sp.Add.make_args(expr))
            )

        multiples, freedoms = ([counted(getattr(own, part)) for own in pair] for part in ("multiple", "freedom"))
        fitted = [self._forms.mean(own.scale, hats) for own in pair]
        unbiasing = [own.multiple / own.freedom for own in pair]
        value = unbiasing[0] * first.scale / (unbiasing[1] * second.scale)
        above, below = (m * scale / d for m, scale, d in zip(multiples, fitted, freedoms, strict=True))

        def ratio(f: sp.Expr) -> sp.Expr:
            scales = f * freedoms[0] * multiples[1] / (freedoms[1] * multiples[0])
            content, whole = sp.Add(*multiples).primitive()
            mean = Ratio(InOrder(multiples[0] / content * scales, multiples[1] / content), whole)
            return InOrder(sp.Mul(content, whole, sp.log(mean)), -multiples[0] * sp.log(scales))

        pivots = [
            line(m * scale / self._forms.mean(own.scale), "distributed", self._point("chi", sp.S.One).base[d])
            for own, m, scale, d in zip(pair, multiples, fitted, freedoms, strict=True)
        ]
        words = "Each sample has a chi-square pivot of its own, and the two are independent:"
        opening = (
            "Divide each pivot by its degrees of freedom, and take the ratio. Under the null hypothesis the unknown "
            "scale cancels. Dividing that weighted mean by either estimate leaves a function of the same ratio, so",
        )
        name, step = self._define("FRV", above / below, value, ratio, opening)
        base = sp.IndexedBase(name.name)
        claim = line(name, "distributed", distribution := base[*freedoms])
        tail = self._side * (signs.of(derivative(first.scale, next(iter(self._statistics.null)))) or 0)
        closing = ("where the last subscript is the upper tail that the point cuts off.",)
        if tail:
            point = base[*freedoms, alpha if tail > 0 else 1 - alpha]
            rule = self._rule(
                say("Under the null hypothesis {}.", claim), name, ">" if tail > 0 else "<", point, closing=closing
            )
        else:
            reason = say(
                "This falls and then rises as {} grows, so the test rejects when {} is too small or too large. Under "
                "the null hypothesis {} exactly. It is usual to give each tail {}, and so to reject unless",
                name, name, claim, alpha / 2,
            )  # fmt: skip
            region = line(base[*freedoms, 1 - alpha / 2], "<=", name, "<=", base[*freedoms, alpha / 2])
            rule = [
                Step(EXACT, "exact rule", reason, (region,), detail=Detail.BRIEF),
                Step(EXACT, "tails", closing, detail=Detail.BRIEF),
            ]
        numbers = cache(lambda: self._results.compiled(sp.Tuple(first.freedom, second.freedom, value)))

        def outcome(found: NestedFits) -> Outcome:
            at = found.evaluate(numbers())
            lower, upper = special.fdtr(*at), special.fdtrc(*at)
            return Outcome(float(at[-1]), float(upper if tail > 0 else lower if tail else 2 * min(lower, upper)))

        content, whole = sp.Add(*multiples).primitive()
        mean = Ratio(InOrder(*(m / content * scale for m, scale in zip(multiples, fitted, strict=True))), whole)
        pooled = line(self._forms.mean(self._statistics.at_null(first.scale), hats), "=", mean)
        pooling = working_step(
            EXACT, "pooled", "The estimate under the null hypothesis is a weighted mean of the two:", [pooled]
        )
        return ExactTest(
            [Step(EXACT, "pivots", (words,), tuple(pivots)), pooling, step, *rule], name, distribution, outcome
        )

    def _scale(self) -> ExactTest:
        gamma, forms, alpha = self._found.gamma, self._forms, self._alpha
        assert gamma is not None
        freedom, count = 2 * gamma.shape, 2 * forms.n * gamma.each
        value, total = count * gamma.scale / self._statistics.at_null(gamma.scale), forms.mean(count)
        shown = forms.mean(self._statistics.plain(value), self._hats)
        name, step = self._define(
            "QUV",
            shown,
            value,
            lambda q: q - total - total * sp.log(q / total),
            ("The ratio depends on the data only through one statistic:",),
        )
        distribution = self._point("chi", freedom)
        low, high = (self._point("chi", freedom, tail) for tail in (1 - alpha / 2, alpha / 2))
        words = say(
            "This falls until {} and rises after it, so the test rejects when {} is too small or too large. "
            "Under the null hypothesis {} exactly. It is usual to give each tail {}, and so to reject unless",
            line(name, "=", total), name, line(name, "distributed", distribution), alpha / 2,
        )  # fmt: skip
        closing = say(
            "where the second subscript is the upper tail that the point cuts off. This test has level exactly "
            "{} at every {}. Against a one-sided alternative, put all of {} in one tail.",
            alpha,
            self._write.n,
            alpha,
        )
        steps = [
            Step(EXACT, "exact rule", words, (line(low, "<=", name, "<=", high),), detail=Detail.BRIEF),
            Step(EXACT, "tails", closing, detail=Detail.BRIEF),
        ]
        tail = self._side * (self._found.model.signs.of(derivative(gamma.scale, gamma.variable.symbol)) or 0)
        if tail:
            words = say(
                "On the side of the alternative, this grows as {} {}. Under the null hypothesis {}.",
                name,
                "rises" if tail > 0 else "falls",
                line(name, "distributed", distribution),
            )
            point = self._point("chi", freedom, alpha if tail > 0 else 1 - alpha)
            steps = self._rule(
                words,
                name,
                ">" if tail > 0 else "<",
                point,
                closing=("where the second subscript is the upper tail that the point cuts off.",),
            )
        steps = [*ChiSquare(forms, self._found).steps(EXACT), step, *steps]

        def outcome(found: NestedFits) -> Outcome:
            q, k = self._number(value, found), self._number(freedom, found)
            lower, upper = special.chdtr(k, q), special.chdtrc(k, q)
            return Outcome(q, float(upper if tail > 0 else lower if tail else 2 * min(lower, upper)))

        return ExactTest(steps, name, distribution, outcome)
