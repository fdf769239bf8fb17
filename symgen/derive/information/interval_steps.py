"""Confidence intervals: exact ones from a pivot, and large-sample ones from the information."""

from collections.abc import Sequence

import sympy as sp

from symgen.algebra.integrals.euler import W
from symgen.algebra.logs import expand_logs
from symgen.algebra.matrices import is_column
from symgen.algebra.nodes import Least, holds, size
from symgen.algebra.roots import invert
from symgen.algebra.simplifying import simplified
from symgen.derive.information.bound_steps import normal_distribution
from symgen.derive.information.estimator_steps import chi_square, gamma_pivot, gamma_reason
from symgen.derive.information.forms import Forms
from symgen.derive.information.steps import score_name
from symgen.model.model import Variable
from symgen.record.steps import Detail, Line, Prose, Step, line, result_step, say
from symgen.record.written import Between, Call, Expected, PlusMinus, Probability
from symgen.solve.information.bound import largest_bound
from symgen.solve.information.estimator_moments import EstimatorMoments, OfScale, SamplingMoments

EXACT = "Exact confidence intervals"
APPROXIMATE = "Large-sample confidence intervals"
MAX_SHOWN = 45
"""A longer variance is named, not written out."""


class Intervals:
    """Every quantile is named by the upper tail that it cuts off."""

    def __init__(self, forms: Forms, moments: EstimatorMoments, found: Sequence[SamplingMoments]) -> None:
        self._forms, self._moments, self._distributions, self._write = (
            forms,
            moments,
            moments.distributions,
            forms.write,
        )
        self._hats, names = forms.write.model.parameters, forms.write.names
        self._alpha = sp.Symbol(names.kept("risk", "alpha", "delta", "epsilon"))
        self._z = sp.IndexedBase(forms.quantile)[self._alpha / 2]
        self._t = sp.Symbol(names.kept("tilt", "t", "u", "c"))
        self._has_gamma_reason = any(own.rule == "gamma" for own in found)
        """Whether the sheet has said already why the chi-square distribution holds."""

    def steps(self) -> list[Step]:
        steps, exact = list[Step](), list[Variable]()
        for variable in self._forms.params:
            own = self._normal(variable) or self._chi_square(variable) or self._extreme(variable)
            steps, exact = steps + own, exact + ([variable] if own else [])
        rest = [variable for variable in self._forms.params if variable not in exact]
        return steps + (self._wald(rest) + self._conservative() if rest and self._forms.information.regular else [])

    def _around(self, variable: Variable, margin: sp.Expr) -> Line:
        return line(self._forms.entry(variable), "in", PlusMinus(self._forms.entry(variable, self._hats), margin))

    def _result(self, method: str, reason: Prose, *lines: Line) -> Step:
        return result_step(EXACT if method == "exact" else APPROXIMATE, f"{method} interval", reason, lines)

    def _exactly(self) -> Prose:
        return say("Then with probability exactly {}, at every {},", 1 - self._alpha, self._write.n)

    def _normal(self, variable: Variable) -> list[Step]:
        """With its variance known it is a standard normal pivot, and with that estimated, Student's."""
        forms = self._forms
        variance = forms.entry_bound(variable) if variable in self._distributions.linear else None
        if variance is None or (not variable.symbol.is_commutative and not is_column(variable.symbol)):
            return []
        is_unknown = holds(forms.bound.variance(variable), self._hats)
        if is_unknown and self._distributions.gamma is None:
            return []
        pivot, is_first = self._error(variable) / forms.root(variance), variable == self._distributions.linear[0]
        reason = self._why_normal(variable) if is_first else ("In the same way,",)
        step = Step(
            EXACT, "normal pivot", reason, (line(pivot, "distributed", normal_distribution(0, 1)),), detail=Detail.BRIEF
        )
        return [step, *(self._student(variable) if is_unknown else self._known(variable, pivot, forms.root(variance)))]

    def _error(self, variable: Variable) -> sp.Expr:
        return self._forms.entry(variable, self._hats) - self._forms.entry(variable)

    def _why_normal(self, variable: Variable) -> Prose:
        forms, t = self._forms, self._t
        transform: Prose = ("the moment generating function of a normal variable",)
        if not variable.shape and not self._write.model.given:
            tilted = Expected(sp.exp(t * score_name(forms, variable)))
            transform = (line(tilted, "=", sp.exp(t**2 * forms.block_name(variable, variable) / 2)),)
        return say(
            "The log-density is quadratic in {}, with a curvature that the observation does not change. A shifted "
            "density also integrates to one, which says that the score has {}. So the score is exactly normal, and "
            "the estimate is linear in it. The central limit theorem plays no part:",
            self._write.plain(variable.symbol),
            transform,
        )

    def _known(self, variable: Variable, pivot: sp.Expr, spread: sp.Expr) -> list[Step]:
        inside = sp.Le(sp.Abs(pivot, evaluate=False), self._z, evaluate=False)
        cutting = say("Let {} cut off an upper tail of {} of that distribution. Then", self._z, self._alpha / 2)
        solving = say("Solve for {}. {}", self._forms.entry(variable), self._exactly())
        usual = PlusMinus(self._forms.entry(variable, self._hats), sp.Float(1.96) * spread)
        remark = say("For 95% the interval is {}, and its true coverage is 95%.", usual)
        return [
            Step(EXACT, "probability", cutting, (line(Probability(inside), "=", 1 - self._alpha),)),
            self._result("exact", solving, self._around(variable, self._z * spread)),
            Step(EXACT, "coverage", remark, detail=Detail.BRIEF),
        ]

    def _student(self, variable: Variable) -> list[Step]:
        forms, distribution = self._forms, self._distributions.gamma
        assert distribution is not None
        widening = simplified(forms.n * distribution.each / distribution.shape, self._write.model.signs)
        spread = forms.root(forms.entry_bound(variable, self._hats, widening))
        student = sp.IndexedBase(self._t.name)[forms.mean(sp.factor(2 * distribution.shape))]
        quantile = student.base[*student.indices, self._alpha / 2]
        reason = say(
            "That holds the unknown {}. The residuals are independent of the estimate, and {}. "
            "The ratio of the two is Student's:",
            self._write.plain(distribution.variable.symbol),
            gamma_pivot(forms, self._distributions),
        )
        cutting = say(
            "Let {} cut off an upper tail of {} of that distribution. {}", quantile, self._alpha / 2, self._exactly()
        )
        if variable != self._distributions.linear[0]:
            return [self._result("exact", self._exactly(), self._around(variable, quantile * spread))]
        return [
            Step(EXACT, "student pivot", reason, (line(self._error(variable) / spread, "distributed", student),)),
            self._result("exact", cutting, self._around(variable, quantile * spread)),
        ]

    def _chi_square(self, variable: Variable) -> list[Step]:
        """For the parameter where it is a power of the scale, give or take a constant. Else for the scale."""
        forms, distribution, signs = self._forms, self._distributions.gamma, self._write.model.signs
        if distribution is None or distribution.variable != variable:
            return []
        target, found = variable.symbol, self._moments.of_scale(variable.symbol)
        if found is None or found.power == 0 or not found.power.is_Rational:
            target, found = distribution.scale, OfScale(sp.S.Zero, distribution.scale, sp.S.One)
        quantiles = [chi_square(forms, 2 * distribution.shape, tail) for tail in (self._alpha / 2, 1 - self._alpha / 2)]
        ratios = [
            _raised(forms.mean(2 * forms.n * distribution.each) / quantile, found.power) for quantile in quantiles
        ]
        ends = [forms.mean(found.offset) + forms.mean(found.part, self._hats) * ratio for ratio in ratios]
        known = say("We know that {}.", gamma_pivot(forms, self._distributions))
        reason = say(
            "{} That distribution holds no parameter. Let {} cut off an upper tail of {} of it. Set the pivot "
            "between {} and "
            "{}, and solve for {}. {}",
            known if self._has_gamma_reason else gamma_reason(forms, self._distributions),
            chi_square(forms, 2 * distribution.shape, self._alpha),
            self._alpha,
            *reversed(quantiles),
            forms.mean(target),
            self._exactly(),
        )
        rising = (found.power > 0) == (signs.of(found.part) != -1)
        return [self._result("exact", reason, line(forms.mean(target), "in", Between(*ends[:: 1 if rising else -1])))]

    def _extreme(self, variable: Variable) -> list[Step]:
        forms, distribution, theta, signs = (
            self._forms,
            self._distributions.extreme(variable),
            variable.symbol,
            self._write.model.signs,
        )
        if (
            distribution is None
            or len(forms.params) > 1
            or self._distributions.maximum.estimates[theta] != distribution.statistic
        ):
            return []
        hat, alpha = sp.Dummy("#hat", **theta.assumptions0), sp.Dummy("#alpha", positive=True)
        level = distribution.level.xreplace(
            {W: distribution.form.variable.xreplace({distribution.statistic.body: hat})}
        )
        if (end := invert(level, alpha, theta, signs)) is None:
            return []
        names = {sp.Symbol(hat.name): self._write.hat(theta), sp.Symbol(alpha.name): self._alpha}
        pivot, far = (forms.mean(expr).xreplace(names) for expr in (level, expand_logs(sp.powdenest(end), signs)))
        ends = [self._write.hat(theta), far][:: -1 if isinstance(distribution.statistic, Least) else 1]
        reason = say(
            "By the distribution of the extreme, {} is uniform between 0 and 1. Ask that it exceed {}. {}",
            pivot,
            self._alpha,
            self._exactly(),
        )
        return [self._result("exact", reason, line(self._write.plain(theta), "in", Between(*ends)))]

    def _wald(self, variables: list[Variable]) -> list[Step]:
        forms, error = self._forms, sp.Symbol(self._write.names.kept("standard error", "se"))
        variances = {variable: forms.entry_bound(variable, self._hats) for variable in variables}
        short = {variable: forms.root(v) for variable, v in variances.items() if v is not None and size(v) < MAX_SHOWN}
        named = {
            variable: Call(error, sp.Tuple(forms.entry(variable, self._hats)), sp.Tuple()) for variable in variables
        }
        lines = [self._around(variable, self._z * spread) for variable, spread in (named | short).items()]
        reason = say(
            "Let {} cut off an upper tail of {} of the standard normal distribution: it is 1.96 for 95%. Putting the "
            "estimates into the large-sample variance{} gives Wald's interval. With a probability that tends to {},",
            self._z,
            self._alpha / 2,
            say(", whose square root is {},", error) if len(short) < len(variables) else "",
            1 - self._alpha,
        )
        return [self._result("wald", reason, *lines)]

    def _conservative(self) -> list[Step]:
        forms, largest = self._forms, largest_bound(self._forms.information, self._forms.bound)
        if largest is None:
            return []
        (variable,), (place, value) = forms.params, map(forms.mean, largest)
        variance, half = forms.mean(forms.bound.variance(variable)), forms.mean(sp.sqrt(largest[1] / forms.n))
        reason = say(
            "The variance is greatest at {}, where {}. Using that worst case gives an interval whose width is known "
            "before the data are seen:",
            line(forms.entry(variable), "=", place),
            line(variance, "=", value),
        )
        caution = say(
            "It is often called conservative, but it still rests on the normal limit: "
            "at a finite {} it can cover less often than {}.",
            self._write.n,
            1 - self._alpha,
        )
        return [
            self._result("conservative", reason, self._around(variable, self._z * half)),
            Step(APPROXIMATE, "caution", caution, detail=Detail.BRIEF),
        ]


def _raised(base: sp.Expr, power: sp.Expr) -> sp.Expr:
    return base**power if power.is_Integer else sp.Pow(base if power > 0 else 1 / base, abs(power), evaluate=False)
