"""Confidence intervals: exact ones from a pivot, and large-sample ones from the information."""

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.euler import W
from symgen.algebra.logs import expand_logs
from symgen.algebra.matrices import is_column
from symgen.algebra.nodes import Least, holds, size
from symgen.algebra.roots import falling_root, invert, kernel
from symgen.algebra.simplifying import simplified
from symgen.derive.information.bound_steps import normal_law
from symgen.derive.information.estimator_steps import chi_square, gamma_pivot
from symgen.derive.information.forms import Forms
from symgen.derive.information.steps import score_name
from symgen.model.model import Variable
from symgen.model.steps import Detail, Line, Prose, Step, line, say
from symgen.model.written import Between, Call, Expected, PlusMinus, Probability
from symgen.solve.information.estimator_moments import EstimatorMoments

EXACT = "Exact confidence intervals"
APPROXIMATE = "Large-sample confidence intervals"


def largest_bound(forms: Forms) -> tuple[sp.Expr, sp.Expr] | None:
    """For one number: where n times the bound is greatest, and its value there. None if it has no such peak."""
    (variable, *others), model = forms.params, forms.write.model
    variance = None if others or variable.shape or model.given else forms.bound.variance(variable)
    if variance is None or not holds(variance, model.parameters) or size(variance) > 30 or variable.space.circular:
        return None
    slope = kernel(derivative(variance, variable.symbol), model.signs)
    root = falling_root(slope, variable.symbol, variable.space, model.signs) if slope.has(variable.symbol) else None
    if root is None or not root.value.is_number or variable.space.excludes(root.value):
        return None
    return root.value, simplified(variance.xreplace({variable.symbol: root.value}), model.signs)


class Intervals:
    def __init__(self, forms: Forms, moments: EstimatorMoments) -> None:
        self._forms, self._moments, self._laws, self._write = forms, moments, moments.laws, forms.write
        self._hats, names = forms.write.model.parameters, forms.write.names
        self._alpha = sp.Symbol(names.kept("risk", "alpha", "delta", "epsilon"))
        self._z = sp.IndexedBase(forms.quantile)[self._alpha / 2]

    def steps(self) -> list[Step]:
        steps, exact = list[Step](), list[Variable]()
        for variable in self._forms.params:
            own = self._normal(variable) or self._chi_square(variable) or self._extreme(variable)
            steps, exact = steps + own, exact + [variable] * bool(own)
        rest = [variable for variable in self._forms.params if variable not in exact]
        return steps + (self._wald(rest) + self._conservative() if rest and self._forms.information.regular else [])

    def _around(self, variable: Variable, margin: sp.Expr) -> Line:
        return line(self._forms.entry(variable), "in", PlusMinus(self._forms.entry(variable, self._hats), margin))

    def _result(self, section: str, reason: Prose, *lines: Line) -> Step:
        return Step(section, "interval", reason, lines, boxed=True, detail=Detail.BRIEF)

    def _exactly(self) -> Prose:
        return say("Then with probability exactly {}, at every {},", 1 - self._alpha, self._write.n)

    def _normal(self, variable: Variable) -> list[Step]:
        """With its variance known it is a standard normal pivot, and with that estimated, Student's."""
        forms, law, write = self._forms, self._laws.gamma, self._write
        variance = forms.entry_bound(variable) if variable in self._laws.linear else None
        if variance is None or (not variable.symbol.is_commutative and not is_column(variable.symbol)):
            return []
        unknown = holds(forms.bound.variance(variable), self._hats)
        if unknown and law is None:
            return []
        error = forms.entry(variable, self._hats) - forms.entry(variable)
        t, s = sp.Symbol(write.names.kept("tilt", "t", "u", "c")), score_name(forms, variable)
        transform: Prose = ("the score has the moment generating function of a normal variable",)
        if not variable.shape and not write.model.given:
            transform = say(
                "the score has {}",
                line(Expected(sp.exp(t * s)), "=", sp.exp(t**2 * forms.block_name(variable, variable) / 2)),
            )
        reason = say(
            "The log-density is quadratic in {}, with a curvature that the observation does not change. A shifted "
            "density also integrates to one, which says that {}. So the score is exactly normal, and the estimate "
            "is linear in it. The central limit theorem plays no part:",
            write.plain(variable.symbol),
            transform,
        )
        pivot = error / self._forms.root(variance)
        steps = [
            Step(EXACT, "normal pivot", reason, (line(pivot, "distributed", normal_law(0, 1)),), detail=Detail.BRIEF)
        ]
        if not unknown:
            chance = line(
                Probability(sp.Le(sp.Abs(pivot, evaluate=False), self._z, evaluate=False)), "=", 1 - self._alpha
            )
            steps.append(
                Step(
                    EXACT,
                    "probability",
                    say("Let {} cut off an upper tail of {} of that law. Then", self._z, self._alpha / 2),
                    (chance,),
                )
            )
            steps.append(
                self._result(
                    EXACT,
                    say("Solve for {}. {}", forms.entry(variable), self._exactly()),
                    self._around(variable, self._z * self._forms.root(variance)),
                )
            )
            usual = PlusMinus(forms.entry(variable, self._hats), sp.Float(1.96) * self._forms.root(variance))
            return [
                *steps,
                Step(
                    EXACT,
                    "coverage",
                    say("For 95% the interval is {}, and its true coverage is 95%.", usual),
                    detail=Detail.BRIEF,
                ),
            ]
        assert law is not None
        spread = self._forms.root(
            forms.entry_bound(variable, self._hats, simplified(forms.n * law.each / law.shape, write.model.signs))
        )
        student = sp.IndexedBase(t.name)[forms.mean(sp.factor(2 * law.shape))]
        reason = say(
            "That holds the unknown {}. The residuals are independent of the estimate, and {}. "
            "The ratio of the two is Student's:",
            write.plain(law.variable.symbol),
            gamma_pivot(forms, self._laws),
        )
        quantile = student.base[*student.indices, 1 - self._alpha / 2]
        steps.append(Step(EXACT, "student pivot", reason, (line(error / spread, "distributed", student),)))
        return [
            *steps,
            self._result(
                EXACT,
                say("Write {} for its quantile. {}", quantile, self._exactly()),
                self._around(variable, quantile * spread),
            ),
        ]

    def _chi_square(self, variable: Variable) -> list[Step]:
        forms, law = self._forms, self._laws.gamma
        if law is None or law.variable != variable:
            return []
        power = self._moments.power_of(variable.symbol)
        target, power = (variable.symbol, power) if power is not None and power.is_Rational else (law.scale, sp.S.One)
        quantiles = [chi_square(forms, 2 * law.shape, level) for level in (1 - self._alpha / 2, self._alpha / 2)]
        ends = [
            forms.mean(target, self._hats) * _raised(forms.mean(2 * forms.n * law.each) / q, power) for q in quantiles
        ]
        reason = say(
            "The law {} holds no parameter. Set the pivot between two of its quantiles, and solve for {}. {}",
            gamma_pivot(forms, self._laws),
            forms.mean(target),
            self._exactly(),
        )
        rising = (power > 0) == (self._write.model.signs.of(target) != -1)
        return [self._result(EXACT, reason, line(forms.mean(target), "in", Between(*ends[:: 1 if rising else -1])))]

    def _extreme(self, variable: Variable) -> list[Step]:
        forms, law, theta, signs = self._forms, self._laws.extreme(variable), variable.symbol, self._write.model.signs
        if law is None or len(forms.params) > 1 or self._laws.maximum.estimates[theta] != law.statistic:
            return []
        hat, alpha = sp.Dummy("#hat", **theta.assumptions0), sp.Dummy("#alpha", positive=True)
        level = law.level.xreplace({W: law.form.variable.xreplace({law.statistic.body: hat})})
        if (end := invert(level, alpha, theta, signs)) is None:
            return []
        names = {sp.Symbol(hat.name): self._write.hat(theta), sp.Symbol(alpha.name): self._alpha}
        pivot, far = (forms.mean(expr).xreplace(names) for expr in (level, expand_logs(sp.powdenest(end), signs)))
        ends = [self._write.hat(theta), far][:: -1 if isinstance(law.statistic, Least) else 1]
        reason = say(
            "By the law of the extreme, {} is uniform between 0 and 1. Ask that it exceed {}. {}",
            pivot,
            self._alpha,
            self._exactly(),
        )
        return [self._result(EXACT, reason, line(self._write.plain(theta), "in", Between(*ends)))]

    def _wald(self, variables: list[Variable]) -> list[Step]:
        variances = {variable: self._forms.entry_bound(variable, self._hats) for variable in variables}
        variances = {variable: v if v is not None and size(v) < 45 else None for variable, v in variances.items()}
        error = sp.Symbol(self._write.names.kept("standard error", "se"))
        lines = [
            self._around(
                v,
                self._z
                * (
                    Call(error, sp.Tuple(self._forms.entry(v, self._hats)), sp.Tuple())
                    if variance is None
                    else self._forms.root(variance)
                ),
            )
            for v, variance in variances.items()
        ]
        reason = say(
            "Let {} cut off an upper tail of {} of the standard normal law: it is 1.96 for 95%. Putting the estimates "
            "into the large-sample variance{} gives Wald's interval. With a probability that tends to {},",
            self._z,
            self._alpha / 2,
            say(", whose square root is {},", error) if None in variances.values() else "",
            1 - self._alpha,
        )
        return [self._result(APPROXIMATE, reason, *lines)]

    def _conservative(self) -> list[Step]:
        forms, peak = self._forms, largest_bound(self._forms)
        if peak is None:
            return []
        (variable,), (place, value) = forms.params, map(forms.mean, peak)
        variance, half = forms.mean(forms.bound.variance(variable)), forms.mean(sp.sqrt(peak[1] / forms.n))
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
            self._result(APPROXIMATE, reason, self._around(variable, self._z * half)),
            Step(APPROXIMATE, "caution", caution, detail=Detail.BRIEF),
        ]


def _raised(base: sp.Expr, power: sp.Expr) -> sp.Expr:
    return base**power if power.is_Integer else sp.Pow(base if power > 0 else 1 / base, abs(power), evaluate=False)
