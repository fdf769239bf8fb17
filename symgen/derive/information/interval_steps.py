"""Confidence intervals: exact ones from a pivot, and large-sample ones from the information."""

import sympy as sp

from symgen.algebra.integrals.euler import W
from symgen.algebra.logs import expand_logs
from symgen.algebra.matrices import is_column
from symgen.algebra.nodes import Least, holds, outermost, size
from symgen.algebra.roots import invert
from symgen.algebra.simplifying import simplified
from symgen.derive.information.bound_steps import normal_distribution
from symgen.derive.information.distribution_steps import ChiSquare, chi_square
from symgen.derive.information.efficiency_steps import bound_for
from symgen.derive.information.forms import Forms
from symgen.model.model import Variable
from symgen.record.steps import Detail, Line, Prose, Step, line, listing, result_step, say
from symgen.record.written import Between, Call, PlusMinus, Probability
from symgen.solve.information.bound import largest_bound
from symgen.solve.information.estimator_moments import EstimatorMoments, OfScale

EXACT = "Exact confidence intervals"
APPROXIMATE = "Large-sample confidence intervals"
MAX_SHOWN = 45
"""A longer variance is named, not written out."""


class Intervals:
    """Every quantile is named by the upper tail that it cuts off."""

    def __init__(self, forms: Forms, moments: EstimatorMoments, pivot: ChiSquare) -> None:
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
        self._pivot = pivot

    def steps(self) -> list[Step]:
        steps, exact = list[Step](), list[Variable]()
        for variable in self._forms.params:
            own = self._normal(variable) or self._chi_square(variable) or self._extreme(variable)
            steps, exact = steps + own, exact + ([variable] if own else [])
        rest = [variable for variable in self._forms.params if variable not in exact]
        return steps + (self._wald(rest) + self._conservative() if rest and self._forms.information.regular else [])

    def of_target(self, target: sp.Expr) -> list[Step]:
        """Wald's interval for a function of parameters that are numbers."""
        forms, bound = self._forms, bound_for(self._forms, target)
        if target in self._hats or bound is None or self._write.model.given or any(v.shape for v in forms.params):
            return []
        ends = PlusMinus(forms.mean(target, self._hats), self._z * forms.root(forms.mean(bound, self._hats)))
        reason = say(
            "For the quantity of interest, use the delta method's standard error, where that is not zero, and let "
            "{} cut off an upper tail "
            "of {} of the standard normal distribution. With a probability that tends to {},",
            self._z,
            self._alpha / 2,
            1 - self._alpha,
        )
        return [self._result("delta", reason, line(forms.mean(target), "in", ends))]

    def _around(self, variable: Variable, margin: sp.Expr) -> Line:
        return line(self._forms.entry(variable), "in", PlusMinus(self._forms.entry(variable, self._hats), margin))

    def _result(self, method: str, reason: Prose, *lines: Line) -> Step:
        return result_step(EXACT if method == "exact" else APPROXIMATE, f"{method} interval", reason, lines)

    def _exactly(self, target: sp.Expr) -> Prose:
        n, gamma = self._write.n, self._distributions.gamma
        sizes = line(n, ">", self._forms.mean(gamma.lost / gamma.each)) if gamma and gamma.lost != 0 else n
        alone = (
            " for each entry taken alone,"
            if any(variable.shape and holds(target, [variable.symbol]) for variable in self._forms.params)
            else ""
        )
        return say("With probability exactly {}, at every {},{}", 1 - self._alpha, sizes, alone)

    def _solving(self, target: sp.Expr) -> Prose:
        return say("Solve for {}. {}", self._forms.mean(target), self._exactly(target))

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
        z = sp.Symbol(self._write.names.kept(("standard normal", variable), "Z"))
        step = Step(
            EXACT,
            "normal pivot",
            reason,
            (line(z, "=", pivot, "distributed", normal_distribution(0, 1)),),
            detail=Detail.BRIEF,
        )
        return [
            step,
            *(self._student(variable, z) if is_unknown else self._known(variable, pivot, forms.root(variance))),
        ]

    def _error(self, variable: Variable) -> sp.Expr:
        return self._forms.entry(variable, self._hats) - self._forms.entry(variable)

    def _why_normal(self, variable: Variable) -> Prose:
        """The score is exactly normal, and so is any function of the data in which it is linear."""
        write, data = self._write, [v.symbol for v in self._write.model.data]
        parts = outermost(self._forms.information.scores[variable], (sp.Function, sp.Pow))
        normal = [part for part in parts if holds(part, data)] or data
        return say(
            "The estimate {} is a linear combination of {}, which are normal and independent across observations. So "
            "it is exactly normal, at every {}. Standardised by its mean and variance,",
            self._forms.entry(variable, self._hats),
            say("the {}", listing([write.row(part) for part in normal])) if not normal[1:] else "the scores",
            write.n,
        )

    def _known(self, variable: Variable, pivot: sp.Expr, spread: sp.Expr) -> list[Step]:
        inside = _between(-self._z, pivot, self._z)
        cutting = say("Let {} cut off an upper tail of {} of that distribution. Then", self._z, self._alpha / 2)
        solving = say("Solve for {}. {}", self._forms.entry(variable), self._exactly(variable.symbol))
        usual = PlusMinus(self._forms.entry(variable, self._hats), sp.Float(1.96) * spread)
        remark = say("For 95% the interval is {}, and its true coverage is 95%.", usual)
        return [
            Step(EXACT, "probability", cutting, (line(inside, "=", 1 - self._alpha),)),
            self._result("exact", solving, self._around(variable, self._z * spread)),
            Step(EXACT, "coverage", remark, detail=Detail.BRIEF),
        ]

    def _student(self, variable: Variable, z: sp.Symbol) -> list[Step]:
        forms, write, distribution = self._forms, self._write, self._distributions.gamma
        assert distribution is not None
        signs, freedom = write.model.signs, forms.mean(sp.factor(2 * distribution.shape))
        widening = simplified(forms.n * distribution.each / distribution.shape, signs)
        spread, defined = forms.root(forms.entry_bound(variable, self._hats, widening)), []
        unit = forms.entry_bound(variable, factor=1 / distribution.scale)
        if unit is not None and not (
            distribution.variable.indices or unit.has(write.plain(distribution.variable.symbol))
        ):
            s = sp.Symbol(write.names.kept("deviation", "S", "D"))
            defined = [line(s**2, "=", forms.mean(widening * distribution.scale, self._hats))]
            spread = s * forms.root(unit)
        quantile, pivot = sp.IndexedBase(self._t.name)[freedom, self._alpha / 2], self._error(variable) / spread
        result = self._result(
            "exact", self._solving(variable.symbol), *defined, self._around(variable, quantile * spread)
        )
        ratio = z / sp.Pow(self._pivot.symbol / freedom, sp.S.Half, evaluate=False)
        student = line(ratio, "=", pivot, "distributed", quantile.base[freedom])
        inside = line(_between(-quantile, pivot, quantile), "=", 1 - self._alpha)
        if variable != self._distributions.linear[0]:
            return [Step(EXACT, "student pivot", ("and so",), (student, inside)), result]
        reason = say(
            "That involves the unknown {}, which cancels in a ratio with the independent {}. {}By the definition of "
            "Student's distribution,",
            write.plain(distribution.variable.symbol),
            self._pivot.claim,
            say("Write {} for the unbiased estimate. ", *defined) if defined else "",
        )
        cutting = say("Let {} cut off an upper tail of {} of that distribution. Then", quantile, self._alpha / 2)
        return [
            *self._pivot.steps(EXACT),
            Step(EXACT, "student pivot", reason, (student,)),
            Step(EXACT, "probability", cutting, (inside,)),
            result,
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
        reason = say(
            "Since {} whatever the parameters, it is a pivot. Let {} cut off an upper tail of {} of that "
            "distribution. Then",
            self._pivot.claim,
            chi_square(forms, 2 * distribution.shape, self._alpha),
            self._alpha,
        )
        inside = line(_between(quantiles[1], self._pivot.pivot, quantiles[0]), "=", 1 - self._alpha)
        rising = (found.power > 0) == (signs.of(found.part) != -1)
        result = line(forms.mean(target), "in", Between(*ends[:: 1 if rising else -1]))
        return [
            *self._pivot.steps(EXACT),
            Step(EXACT, "probability", reason, (inside,)),
            self._result("exact", self._solving(target), result),
        ]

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
            "A continuous variable put into its own distribution or survival function is uniform between 0 and 1. "
            "For {} that gives the pivot {}, so",
            self._write.hat(theta),
            pivot,
        )
        inside = line(_between(self._alpha, pivot, sp.S.One), "=", 1 - self._alpha)
        result = line(self._write.plain(theta), "in", Between(*ends))
        return [Step(EXACT, "probability", reason, (inside,)), self._result("exact", self._solving(theta), result)]

    def _wald(self, variables: list[Variable]) -> list[Step]:
        forms, error = self._forms, sp.Symbol(self._write.names.kept("standard error", "se"))
        variances = {variable: forms.entry_bound(variable, self._hats) for variable in variables}
        short = {variable: forms.root(v) for variable, v in variances.items() if v is not None and size(v) < MAX_SHOWN}
        named = {
            variable: Call(error, sp.Tuple(forms.entry(variable, self._hats)), sp.Tuple()) for variable in variables
        }
        lines = [self._around(variable, self._z * spread) for variable, spread in (named | short).items()]
        reason = say(
            "Let {} cut off an upper tail of {} of the standard normal distribution: it is 1.96 for 95%. The "
            "estimates are consistent, so by Slutsky's theorem they may stand for the parameters in the variance.{} So",
            self._z,
            self._alpha / 2,
            say(
                " Write {} for the standard error: the square root of the matching diagonal entry of the "
                "large-sample covariance matrix, taken at the estimates.",
                error,
            )
            if len(short) < len(variables)
            else "",
        )
        first = variables[0]
        pivot = self._error(first) / (named | short)[first]
        inside = _between(-self._z, pivot, self._z)
        solving = say(
            "Solving for the parameter gives Wald's interval. {} a probability that tends to {},",
            "Each of these, taken alone, holds with" if lines[1:] or first.shape else "With",
            1 - self._alpha,
        )
        errors = tuple(line(named[variable], "=", spread) for variable, spread in short.items())
        words = ("The standard error is the square root of the large-sample variance, taken at the estimate:",)
        return [
            *([Step(APPROXIMATE, "standard error", words, errors)] if errors else []),
            Step(APPROXIMATE, "wald pivot", reason, (line(inside, "to", 1 - self._alpha),)),
            self._result("wald", solving, *lines),
        ]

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


def _between(low: sp.Expr, pivot: sp.Expr, high: sp.Expr) -> sp.Expr:
    return Probability(sp.And(sp.Le(low, pivot, evaluate=False), sp.Le(pivot, high, evaluate=False), evaluate=False))


def _raised(base: sp.Expr, power: sp.Expr) -> sp.Expr:
    return base**power if power.is_Integer else sp.Pow(base if power > 0 else 1 / base, abs(power), evaluate=False)
