"""The exact distribution of an estimate, where the form of the likelihood gives it away."""

from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from symgen.algebra.averages import separate
from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Switch
from symgen.algebra.integrals.euler import Powers, W
from symgen.algebra.nodes import Greatest, Least, Statistic, holds, outermost, varies
from symgen.algebra.simplifying import simplified
from symgen.algebra.spaces import Real
from symgen.algebra.tidy import multiplied_out
from symgen.model.model import Variable
from symgen.solve.information.form import Information, changed
from symgen.solve.integrate.expectation.distribution import grad_in
from symgen.solve.integrate.expectation.substitution import StandardVariable, Substitution
from symgen.solve.maximise.maximum import Maximum


@dataclass(frozen=True)
class GammaPivot:
    """n * each * scale(estimate)/scale(parameter) has the density u^(shape - 1) exp(-u)/Gamma(shape)."""

    variable: Variable
    scale: sp.Expr
    each: sp.Expr
    """What each row adds to the shape."""
    lost: sp.Expr
    """What estimating the other parameters takes from it."""
    shape: sp.Expr


@dataclass(frozen=True)
class ExtremeDistribution:
    """The least or the greatest observation, in the standard variable of the density."""

    statistic: Statistic
    form: StandardVariable
    weight: Powers
    level: sp.Expr
    """The probability of a more central extreme, as a function of W: it is uniform on (0, 1)."""


class SamplingDistributions:
    def __init__(self, information: Information, maximum: Maximum, n: sp.Symbol) -> None:
        self.information, self.model, self.maximum, self.n = information, information.model, maximum, n
        self._data = [variable.symbol for variable in self.model.data]
        self.rules = {assignment.parameter: assignment.value for assignment in maximum.recipe.assignments}
        """Each estimate in terms of the other estimates."""

    @cached_property
    def linear(self) -> list[Variable]:
        """The parameters in which the log-density is quadratic, with a curvature that the data do not change.

        Their score is then I (estimate - parameter), and has the moment generating function exp(t^T I t / 2).
        """
        information, model, estimates = self.information, self.model, self.maximum.estimates
        if information.kinks or any(model.moving_ends()):
            return []

        def curvature(first: Variable, second: Variable) -> sp.Expr:
            return simplified(changed(information.scores[first], second, 1), model.signs)

        found = [v for v in model.params if v.space == Real and v.symbol in estimates]
        found = [v for v in found if not holds(curvature(v, v), [v.symbol])]
        names = [variable.symbol for variable in found]
        curvatures = [curvature(a, b) for a in found for b in found]
        others = [parameter for parameter in model.parameters if parameter not in names]
        if holds(sp.Tuple(*curvatures), names + self._data) or holds(sp.Tuple(*map(estimates.get, names)), others):
            return []
        return [] if holds(sp.Tuple(*(c.excess for c in model.constraints)), names) else found

    @cached_property
    def coefficients(self) -> sp.Expr:
        """How many numbers the linear parameters hold."""
        return sp.Add(*(sp.Mul(*variable.shape) for variable in self.linear))

    @cached_property
    def gamma(self) -> GammaPivot | None:
        """For a parameter whose score is A T + B, where the standard deviation of T is linear in its mean."""
        edges = [v for v in self.model.params if self.extreme(v)]
        rest = [v for v in self.model.params if v not in self.linear + edges]
        if len(rest) != 1 or len(edges) > 1 or self.model.constraints or not rest[0].symbol.is_commutative:
            return None
        (variable,), signs, theta = rest, self.model.signs, rest[0].symbol
        estimate, mean = self.maximum.estimates.get(theta), self.information.means[variable, variable]
        if estimate is None or estimate.has(sp.Max, sp.Min, sp.Piecewise) or mean.open != 0:
            return None
        curvature = mean.closed.xreplace(dict.fromkeys(mean.closed.atoms(Switch), sp.S.One))
        parts = separate(multiplied_out(self.information.scores[variable]), [theta])
        slopes = [key for key, value in parts.items() if holds(value, self._data)]
        ends = sp.Tuple(*(v.space.end(side) for v, side in self.model.moving_ends()))
        if not slopes or mean.closed.has(Switch) and varies(mean.closed) or holds(ends, [theta]):
            return None
        ratios = [simplified(slope / slopes[0], signs) for slope in slopes]
        if holds(sp.Tuple(*ratios, *(parts[slope] for slope in slopes)), [theta]):
            return None
        variance = simplified(curvature / slopes[0] ** 2, signs)
        scale = simplified(grad_in(variance, theta) * slopes[0] / (2 * curvature), signs)
        each = simplified(variance / scale**2, signs) if scale != 0 else theta
        if holds(each, self.model.parameters) or varies(each) or not self._others_suit(variable, scale, each, edges):
            return None
        lost = self.coefficients / sp.Mul(*variable.shape) / 2 + len(edges)
        scale = sp.Mul(*(factor for factor in sp.Mul.make_args(scale) if holds(factor, [theta])))
        return GammaPivot(variable, scale, each, lost, self.n * each - lost)

    def extreme(self, variable: Variable) -> ExtremeDistribution | None:
        return self.of_extreme(self.maximum.estimates.get(variable.symbol, sp.S.Zero))

    def of_extreme(self, estimate: sp.Expr) -> ExtremeDistribution | None:
        """For an estimate that is a function of one extreme: its distribution function is a power of the row's."""
        found = outermost(estimate, Statistic)
        if len(found) != 1 or not isinstance(found[0], Least | Greatest) or self._data != [found[0].body]:
            return None
        if self.model.given or holds(estimate, self.model.parameters) or not found[0].body.is_Symbol:
            return None
        rules = [rule for rule in self.information.expectations.rules() if isinstance(rule, Substitution)]
        for form in (form for rule in rules for form in rule.forms if len(form.branches) == 1):
            weight, turn = form.branches[0].weight, form.euler.turn
            rising = self.model.signs.of(simplified(derivative(form.branches[0].point, W), self.model.signs))
            side = (rising or 0) * (1 if isinstance(found[0], Greatest) else -1)
            if side > 0 and turn < 0 and weight.v == 0:
                power = self.n * (weight.w + 1)
                return ExtremeDistribution(found[0], form, Powers(w=multiplied_out(power - 1)), W**power)
            if side < 0 and turn < 0 and weight.w == 0:
                power = self.n * (weight.v + 1)
                return ExtremeDistribution(found[0], form, Powers(v=multiplied_out(power - 1)), (1 - W) ** power)
            if side < 0 and turn == 0 and weight.w == 0:
                rate = self.n * weight.growth
                return ExtremeDistribution(found[0], form, Powers(growth=rate), sp.exp(rate * W))
        return None

    def _others_suit(self, variable: Variable, scale: sp.Expr, each: sp.Expr, edges: list[Variable]) -> bool:
        """Whether the other parameters act only through T, so that fitting them splits off an independent part."""
        theta, signs, information = variable.symbol, self.model.signs, self.information
        if edges and (each != 1 or self.linear):
            return False
        if any(other.indices != variable.indices for other in self.linear if variable.indices):
            return False
        parts = [information.scores[other] for other in self.linear + edges]
        return not any(holds(simplified(self.model.by_group(part * scale), signs), [theta]) for part in parts)
