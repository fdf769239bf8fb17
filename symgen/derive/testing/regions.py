"""The critical region of a most powerful test, and its power, for each kind of distribution of the statistic."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp
from scipy import stats

from symgen.algebra.averages import average
from symgen.algebra.integrals.euler import W
from symgen.algebra.nodes import Avg, Greatest, varies
from symgen.algebra.roots import invert
from symgen.algebra.simplifying import simplified
from symgen.algebra.tails import Phi
from symgen.algebra.tidy import factored, with_joined_exponentials
from symgen.derive.bayes.results import in_order
from symgen.derive.information.bound_steps import normal_distribution
from symgen.derive.result import Results
from symgen.record.steps import Line, Prose, Step, equal, line, say
from symgen.record.written import Call, Expected, InOrder, Named, Probability
from symgen.solve.information.sampling_distribution import ExtremeDistribution
from symgen.solve.information.totals import SeriesSummand, Summand
from symgen.solve.integrate.expectation.distribution import density_of
from symgen.verify.evaluate import value_of

DISTRIBUTION = "The distribution of the statistic"
Point = Mapping[sp.Expr, sp.Expr]
Evaluate = Callable[[sp.Expr], float]


@dataclass(frozen=True)
class TestSetting:
    results: Results
    points: tuple[Point, Point]
    """The parameters under the null hypothesis, and under the alternative."""
    side: int
    """+1 if the test rejects for large values."""
    alpha: sp.Symbol
    c: sp.Symbol
    h0: sp.Symbol


class Region(ABC):
    """`threshold` and `power` are written forms, or None where they are only numbers."""

    statistic: sp.Expr
    threshold: sp.Expr | None = None
    power: sp.Expr | None = None
    is_discrete = False

    def __init__(self, setting: TestSetting) -> None:
        self._setting, self._write, self._n = setting, setting.results.write, setting.results.n
        self._side, self._alpha, self._c = setting.side, setting.alpha, setting.c
        self.quantiles: dict[Any, Any] = {}
        """For the checker: the functions behind the names in those forms."""

    @abstractmethod
    def distribution(self, evaluate: Evaluate) -> Any:
        """Of the statistic, with SciPy's cdf, sf, ppf and isf. `evaluate` knows the parameters."""

    @abstractmethod
    def steps(self) -> list[Step]:
        """How the distribution is known."""

    @abstractmethod
    def size_words(self) -> Prose:
        """How the threshold follows, leading up to the test."""

    def size_lines(self) -> list[Line]:
        return []

    def power_words(self) -> Prose:
        return ("Putting its value into the distribution above,",)

    def remarks(self) -> Prose:
        return ()

    def _at(self, expr: sp.Expr, which: int) -> sp.Expr:
        return self._shown(expr.xreplace(dict(self._setting.points[which])))

    def _shown(self, expr: sp.Expr) -> sp.Expr:
        return self._setting.results.written(expr)

    def _neat(self, expr: sp.Expr) -> sp.Expr:
        return simplified(expr, self._write.model.signs)

    def _upper_point(self, name: str, distribution: Any) -> sp.IndexedBase:
        def point(term: sp.Indexed, values: Any) -> float:
            *shape, tail = (float(value_of(index, values)) for index in term.indices)
            return float(distribution.isf(tail, *shape))

        self.quantiles[name] = point
        return sp.IndexedBase(name)


class SumRegion(Region):
    def __init__(self, setting: TestSetting, summand: Summand) -> None:
        super().__init__(setting)
        self.summand, self.statistic = summand, self._n * average(summand.term)
        self._constants = (*(self._n * average(part) for part in summand.additive), *summand.common)

    def steps(self) -> list[Step]:
        write, summand = self._write, self.summand
        t, term = sp.Symbol(write.names.fresh("t", "u", "v")), write.plain(summand.term)
        tilt, (variable, *others) = sp.exp(t * term, evaluate=False), write.model.data
        space, over = variable.space.map(write.plain), sp.Sum if variable.space.discrete else sp.Integral
        limits = (write.plain(variable.symbol), space.low, space.high)
        spelt = (
            []
            if others or space.step not in (None, 1)
            else [over(in_order(tilt, write.plain(density_of(write.model))), limits)]
        )
        one = equal(Expected(tilt), *spelt, write.plain(summand.generating(t, *summand.additive, *summand.common)))
        whole = self._shown(summand.generating(t, *self._constants))
        words = say(
            "For independent terms these functions multiply, so that of the sum is {}. This is the moment "
            f"generating function of a {summand.NAME} distribution, so",
            whole,
        )
        named = line(self._total(), "distributed", self._named())
        opening = say("For {} near zero, one term of the sum has the moment generating function", t)
        return [Step(DISTRIBUTION, "generating function", opening, (one,)), Step(DISTRIBUTION, "sum", words, (named,))]

    def distribution(self, evaluate: Evaluate) -> Any:
        return self.summand.distribution(*map(evaluate, self._constants))

    def _total(self) -> sp.Expr:
        return self._write.total(average(self.summand.term))

    def _named(self) -> sp.Expr:
        words = self.summand.NAME.title().split()
        name = "".join(word[:3] for word in words) if words[1:] else words[0]
        return Call(sp.Symbol(name), sp.Tuple(*map(self._shown, self._constants)), sp.Tuple())


class NormalRegion(SumRegion):
    def __init__(self, setting: TestSetting, summand: Summand) -> None:
        super().__init__(setting, summand)
        mean, variance = map(average, summand.additive)
        # With covariates the statistic stays a sum, as its mean and variance are.
        scale = self._n if self._write.model.given else sp.S.One
        self.statistic, self._mean = scale * average(summand.term), scale * mean
        self._spread = scale * sp.sqrt(variance) / sp.sqrt(self._n)
        self.z = self._upper_point(self._write.names.fresh("z", "q"), stats.norm)[self._alpha]
        low, high = (self._mean.xreplace(dict(point)) for point in setting.points)
        self._effect = self._neat(self._side * (high - low) / sp.sqrt(variance))
        self._deviation, shift = self._shown(self._spread), sp.sqrt(self._write.n) * self._shown(self._effect)
        if self._write.model.given:
            self._deviation = sp.sqrt(sp.factor_terms(self._shown(self._n * variance)))
            shift = self._shown(self._neat(self._side * (high - low))) / self._deviation
        self.threshold = self._shown(low) + self._side * self.z * self._deviation
        self.power = Phi(InOrder(shift, -self.z))
        self.beta = sp.Symbol(self._write.names.kept("miss", "beta", "delta", "b"))
        self.least_size = (self.z + self.z.base[self.beta]) ** 2 / self._shown(self._effect) ** 2
        """For the power 1 - beta, where there are no covariates."""

    def distribution(self, evaluate: Evaluate) -> Any:
        return stats.norm(evaluate(self._mean), evaluate(self._spread))

    def _named(self) -> sp.Expr:
        return normal_distribution(*map(self._shown, self._constants))

    def size_words(self) -> Prose:
        standard = (self._shown(self.statistic) - self._at(self._mean, 0)) / self._deviation
        return say(
            "Under {}, {} is standard normal. Let {} cut off an upper tail of {} of that distribution.",
            self._setting.h0, standard, self.z, self._alpha,
        )  # fmt: skip

    def power_words(self) -> Prose:
        standard = (self._shown(self.statistic) - self._at(self._mean, 1)) / self._deviation
        return say("It is then {} that is standard normal. Standardising the threshold in the same way,", standard)

    def remarks(self) -> Prose:
        beta = self.beta
        if varies(sp.Tuple(*self.summand.additive)):
            return say("Here {} is the standard normal distribution function.", sp.Symbol("Phi"))
        return say(
            "Here {} is the standard normal distribution function. For the power to reach {}, its argument must "
            "reach {}, which needs {}.",
            sp.Symbol("Phi"), 1 - beta, self.z.base[beta], line(self._write.n, ">=", self.least_size),
        )  # fmt: skip


class GammaRegion(SumRegion):
    def __init__(self, setting: TestSetting, summand: Summand) -> None:
        super().__init__(setting, summand)
        (shape, scale), chi = self._constants, self._upper_point(self._write.names.kept("chi", "chi^2"), stats.chi2)
        self._chi, relation = chi[self._shown(2 * shape)], sp.Ge if self._side > 0 else sp.Le
        self._point = chi[*self._chi.indices, self._alpha if self._side > 0 else 1 - self._alpha]
        self.threshold = self._at(scale / 2, 0) * self._point
        ratio = self._neat(
            sp.Mul(*(scale.xreplace(dict(p)) ** k for p, k in zip(setting.points, (1, -1), strict=True)))
        )
        self.power = Probability(relation(self._chi, self._shown(ratio) * self._point, evaluate=False))

        def tail(term: sp.Basic, values: Any) -> float:
            chi_square, bound = term.args[0].args
            distribution = stats.chi2(float(value_of(chi_square.indices[0], values)))
            return float((distribution.sf if self._side > 0 else distribution.cdf)(float(value_of(bound, values))))

        self.quantiles[self.power] = tail

    def steps(self) -> list[Step]:
        first, last = super().steps()
        shape, scale = map(self._shown, self._constants)
        words = say("{} the sum is gamma with shape {} and scale {}. Equivalently,", last.reason, shape, scale)
        return [
            first,
            Step(last.section, last.rule, words, (line(2 / scale * self._total(), "distributed", self._chi),)),
        ]

    def size_words(self) -> Prose:
        return say(
            "Let {} cut off an upper tail of {} of that distribution. Under {}, {} has probability {}.",
            self._point,
            self._point.indices[-1],
            self._setting.h0,
            line(self._pivot(0), ">=" if self._side > 0 else "<=", self._point),
            self._alpha,
        )

    def power_words(self) -> Prose:
        return say(
            "Then {}. Multiplying the threshold by the same factor,", line(self._pivot(1), "distributed", self._chi)
        )

    def _pivot(self, which: int) -> sp.Expr:
        return self._at(2 / self._constants[1], which) * self._total()


class CountRegion(SumRegion):
    is_discrete = True
    summand: SeriesSummand

    def __init__(self, setting: TestSetting, summand: Summand) -> None:
        super().__init__(setting, summand)
        self._k = sp.Symbol(self._write.names.fresh("s", "j", "u"), integer=True)
        self.power = self.tail(1)

    def size_words(self) -> Prose:
        return say(
            "The sum is a whole number, so not every size is attainable. Take the {} whole number {} for which "
            "the size is at most {}.",
            "least" if self._side > 0 else "greatest", self._c, self._alpha,
        )  # fmt: skip

    def size_lines(self) -> list[Line]:
        return [line(self.tail(0), "<=", self._alpha, note="the size")]

    def remarks(self) -> Prose:
        return say(
            "No test of the same size has more power. To reach the size {} exactly, also reject at random when "
            "the sum is {}, with the probability that makes up the difference.",
            self._alpha, self._c - self._side,
        )  # fmt: skip

    def tail(self, which: int) -> sp.Expr:
        k, constants = self._k, [self._at(part, which) for part in self._constants]
        factors, last = self.summand.factors(k, *constants), self.summand.last(*constants)
        mass = in_order(*factors) if factors[1:] else factors[0]
        if isinstance(mass, sp.MatMul):
            mass = Named(mass, sp.Mul(*(factor.args[0] for factor in mass.args)))
        if self._side < 0:
            return sp.Sum(mass, (k, 0, self._c))
        return 1 - sp.Sum(mass, (k, 0, self._c - 1)) if last == sp.oo else sp.Sum(mass, (k, self._c, last))


class ExtremeRegion(Region):
    """The probability that the extreme is more central than a point is that of one observation, to the power n."""

    def __init__(self, setting: TestSetting, extreme: ExtremeDistribution) -> None:
        super().__init__(setting)
        self.statistic, self._outward = extreme.statistic, 1 if isinstance(extreme.statistic, Greatest) else -1
        (theta,), signs = self._write.model.parameters, self._write.model.signs
        self._central = extreme.level.xreplace({W: extreme.form.variable.xreplace({self.statistic.body: self._c})})
        self._level = level = sp.Dummy(positive=True)
        self._inverse = extreme.form.branches[0].point.xreplace({W: invert(extreme.level, level, W, signs)})
        self.is_wider = self._side == self._outward
        chance = {level: 1 - self._alpha if self.is_wider else self._alpha}
        threshold = self._inverse.xreplace(dict(setting.points[0]))
        self.threshold = self._shown(threshold).xreplace({self._write.plain(level): chance[level]})
        inside = sp.powsimp(
            sp.expand(self._central.xreplace({theta: setting.points[1][theta], self._c: threshold}), multinomial=False),
            combine="base",
            force=True,
        )
        inside = with_joined_exponentials(inside).replace(sp.exp, lambda power: sp.exp(factored(power)))
        inside = self._shown(inside).xreplace({self._write.plain(level): chance[level]})
        self.power = 1 - inside if self.is_wider else sp.Min(1, inside, evaluate=False)

    def distribution(self, evaluate: Evaluate) -> Any:
        def central(c: float) -> float:
            (variable,) = self._write.model.data
            if self._outward * (c - evaluate(variable.space.end(self._outward))) >= 0:
                return 1.0
            return evaluate(self._central.xreplace({self._c: sp.Float(c)}))

        def point(chance: float) -> float:
            return evaluate(self._inverse.xreplace({self._level: sp.Float(chance)}))

        inner, outer = (central, point), (lambda c: 1 - central(c), lambda chance: point(1 - chance))
        return TailFunctions(*(inner + outer if self._outward > 0 else outer + inner))

    def steps(self) -> list[Step]:
        statistic, is_top = self._shown(self.statistic), self._outward > 0
        event = (sp.Le if is_top else sp.Ge)(statistic, self._c, evaluate=False)
        words = say(
            "The {} observation is {} {} only if all of them are. So for {} in the support,",
            *(("largest", "below") if is_top else ("smallest", "above")),
            self._c,
            self._c,
        )
        return [Step(DISTRIBUTION, "extreme", words, (line(Probability(event), "=", self._shown(self._central)),))]

    def size_words(self) -> Prose:
        equation = line(self._at(self._central, 0), "=", 1 - self._alpha if self.is_wider else self._alpha)
        return say(
            "Under {} the size is {} when {}. Solve that for {}.", self._setting.h0, self._alpha, equation, self._c
        )


@dataclass(frozen=True)
class TailFunctions:
    cdf: Callable[[float], float]
    ppf: Callable[[float], float]
    sf: Callable[[float], float]
    isf: Callable[[float], float]


class SimulatedRegion(Region):
    """`draw` gives the statistic in many samples."""

    def __init__(self, setting: TestSetting, term: sp.Expr, draw: Callable[[Evaluate], np.ndarray]) -> None:
        super().__init__(setting)
        self.statistic, self._draw = self._n * Avg(term), draw

    def distribution(self, evaluate: Evaluate) -> Any:
        # Sums that differ only by rounding are one value.
        values = np.sort(self._draw(evaluate))
        slack, count = 1e-9 * (abs(values[len(values) // 2]) + values.std()), len(values)

        def ppf(level: float) -> float:
            below = values[values < values[int(level * count)] - slack]
            return float(below[-1]) if len(below) else -np.inf

        def isf(level: float) -> float:
            above = values[values > values[-1 - int(level * count)] + slack]
            return float(above[0]) if len(above) else np.inf

        return TailFunctions(lambda c: np.mean(values <= c + slack), ppf, lambda c: np.mean(values >= c - slack), isf)

    def steps(self) -> list[Step]:
        return []

    def size_words(self) -> Prose:
        return say(
            "We find {} by simulating samples under {}: it is the value that cuts off a tail of {}, or if the sum is "
            "discrete, the largest tail that is no more than that.",
            self._c, self._setting.h0, self._alpha,
        )  # fmt: skip
