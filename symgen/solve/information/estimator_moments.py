"""The exact mean and variance of an estimate, at any sample size."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import sympy as sp
from sympy.utilities.iterables import multiset_partitions

from symgen.algebra.averages import average, linear_parts, reaverage
from symgen.algebra.indexed import free_indices, substituted
from symgen.algebra.integrals.euler import NotEuler, gamma_ratio
from symgen.algebra.logs import expand_logs
from symgen.algebra.matrices import Mat, is_column, normal, product
from symgen.algebra.nodes import Avg, Statistic, bottom_up, holds, mean_of, outermost, size, varies
from symgen.algebra.simplifying import simplified
from symgen.algebra.tidy import multiplied_out
from symgen.solve.information.bound import Bound, delta_method
from symgen.solve.information.sampling_distribution import SamplingDistributions
from symgen.solve.integrate.expectation.distribution import grad_in
from symgen.solve.integrate.expectation.scores import ScoreIdentities

MAX_FACTORS = 4
MAX_SIZE = 600


@dataclass(frozen=True)
class SamplingMoments:
    """Of an estimate of a target, which is a function of the parameters. Unless named, it is that of `mle`."""

    target: sp.Expr
    mean: sp.Expr
    variance: sp.Expr | None
    rule: str
    estimate: sp.Expr | None = None
    """In statistics, where the rule worked from that."""
    mean_needs: tuple[sp.Expr, ...] = ()
    """What must be positive for the mean to be finite."""
    variance_needs: tuple[sp.Expr, ...] = ()
    name: sp.Expr | None = None
    line: tuple[sp.Expr, sp.Expr, "SamplingMoments"] | None = None
    """The offset and the slope that make it of another estimate."""


class OfScale(NamedTuple):
    """A target as offset + part, where the part is a multiple of scale^power.

    With the power 0, the target is instead the part times the logarithm of the scale, plus the offset.
    """

    offset: sp.Expr
    part: sp.Expr
    power: sp.Expr


class EstimatorMoments:
    def __init__(self, distributions: SamplingDistributions, bound: Bound) -> None:
        self.distributions, self._bound, self._n, self._model = (
            distributions,
            bound,
            distributions.n,
            distributions.model,
        )
        self._expectations = distributions.information.expectations
        self._found: dict[sp.Expr, SamplingMoments | None] = {}

    def of(self, target: sp.Expr) -> SamplingMoments | None:
        if target not in self._found:
            by_distribution = [self._of_linear, self._of_gamma, self._of_residuals, self._of_extreme]
            rules = (
                [*by_distribution, self._of_one_mean]
                if self._model.given
                else [self._of_one_mean, self._of_means, *by_distribution]
            )
            self._found[target] = next(filter(None, (rule(target) for rule in rules)), None)
        return self._found[target]

    def of_estimator(self, estimate: sp.Expr, target: sp.Expr) -> SamplingMoments | None:
        rules = self._of_another, self._of_one_mean, self._of_means, self._of_extreme
        return next(filter(None, (rule(target, estimate) for rule in rules)), None)

    def _of_another(self, target: sp.Expr, estimate: sp.Expr) -> SamplingMoments | None:
        """A linear function of a maximum-likelihood estimate."""
        for other in filter(None, map(self.of, self.targets())):
            if (theirs := self.estimate_of(other.target)) is None or other.variance is None:
                continue
            own, theirs = (bottom_up(expr, _opened) for expr in (estimate, theirs))
            statistic = max(outermost(theirs, Statistic), key=size)
            slope = self._tidied(grad_in(own, statistic) / grad_in(theirs, statistic))
            if (
                slope != 0
                and not slope.has(Statistic)
                and not (offset := self._tidied(own - slope * theirs)).has(Statistic)
            ):
                mean, variance = self._tidied(offset + slope * other.mean), self._tidied(slope**2 * other.variance)
                found = {"mean": mean, "variance": variance, "estimate": estimate, "line": (offset, slope, other)}
                return replace(other, target=target, rule="another", **found)
        return None

    def targets(self) -> list[sp.Expr]:
        """Each parameter, and the functions of them whose estimates are the simplest."""
        gamma, found = self.distributions.gamma, list(self._model.parameters)
        if gamma:
            found.insert(found.index(gamma.variable.symbol), gamma.scale)
        for parameter in self._model.parameters:
            estimate = self.estimate_of(parameter) if parameter.is_commutative and not self.of(parameter) else None
            if estimate is not None and estimate.is_Pow and estimate.exp.is_Rational:
                found.append(parameter ** (1 / estimate.exp))
        if not any(map(self.of, found)):
            found += [mean for mean, t in self._mean_values().items() if t.is_Symbol or not found[1:]][:1]
        return list(dict.fromkeys(found))

    def estimate_of(self, target: sp.Expr) -> sp.Expr | None:
        """In statistics alone."""
        if (statistic := self._mean_values().get(target)) is not None:
            return Avg(statistic)
        for _ in self._model.parameters:
            target = substituted(target, self.distributions.maximum.estimates)
        return None if holds(target, self._model.parameters) else target

    def _mean_values(self) -> dict[sp.Expr, sp.Expr]:
        """In a full exponential family the estimate matches each statistic's expectation to its mean."""
        model = self._model
        if model.given or model.constraints or any(v.shape for v in model.variables) or any(model.moving_ends()):
            return {}
        rules = [rule for rule in self._expectations.rules() if isinstance(rule, ScoreIdentities)]
        found = {identity.mean: t for rule in rules for t, identity in rule.identities.items()}
        clipped = any(estimate.has(sp.Max, sp.Min) for estimate in self.distributions.maximum.estimates.values())
        if len(found) != len(model.params) or holds(sp.Tuple(*found.values()), model.parameters) or clipped:
            return {}
        return dict(sorted(found.items(), key=lambda pair: size(pair[1])))

    def _of_one_mean(self, target: sp.Expr, estimate: sp.Expr | None = None) -> SamplingMoments | None:
        """A linear function of one mean over independent rows. Means of covariates alone are constants."""
        estimate = estimate or (self.estimate_of(target) if target.is_commutative else None)
        data = [variable.symbol for variable in self._model.data]
        means = [mean for mean in outermost(estimate or sp.S.Zero, Statistic) if holds(mean.body, data)]
        if estimate is None or len(means) != 1 or type(means[0]) is not Avg or means[0].body.has(Statistic):
            return None
        (mean,), grad = means, grad_in(estimate, means[0])
        rows = [self._expectations.of(mean.body), self._expectations.variance(mean.body)]
        if grad.has(mean) or None in rows or any(j not in free_indices(target) for j in free_indices(mean)):
            return None
        centre, spread = (reaverage(average(row)) if self._model.given else row for row in rows)
        variance = self._tidied(grad**2 * spread / self._n)
        return SamplingMoments(target, self._tidied(estimate.xreplace({mean: centre})), variance, "mean", estimate)

    def _of_means(self, target: sp.Expr, estimate: sp.Expr | None = None) -> SamplingMoments | None:
        """A polynomial in means over independent rows."""
        estimate = estimate or (self.estimate_of(target) if target.is_commutative else None)
        if estimate is None or size(estimate) > 60:
            return None
        opened = multiplied_out(bottom_up(estimate, _opened))
        if (mean := self._of_polynomial(opened)) is None:
            return None
        square = self._of_polynomial(multiplied_out(opened**2))
        variance = None if square is None else self._tidied(square - mean**2)
        return SamplingMoments(target, mean, variance, "means", estimate)

    def _of_polynomial(self, polynomial: sp.Expr) -> sp.Expr | None:
        """In a product of sums over the rows, the indices that coincide make up a partition of the factors."""
        total = sp.S.Zero
        for term in sp.Add.make_args(polynomial):
            means, constant = sp.sift(sp.Mul.make_args(term), lambda factor: factor.has(Statistic), binary=True)
            powers = [factor.as_base_exp() for factor in means]
            if not all(type(m) is Avg and not m.body.has(Statistic) and k.is_Integer and k > 0 for m, k in powers):
                return None
            if len(bodies := [mean.body for mean, power in powers for _ in range(min(power, 9))]) > MAX_FACTORS:
                return None
            for partition in multiset_partitions(len(bodies)) if bodies else [[]]:
                moments = [self._expectations.of(sp.Mul(*(bodies[k] for k in part))) for part in partition]
                if None in moments:
                    return None
                ways = sp.Mul(*(self._n - k for k in range(len(partition))))
                total += sp.Mul(*constant, ways, *moments) / self._n ** len(bodies)
        return self._tidied(total) if size(total) < 4 * MAX_SIZE else None

    def _of_linear(self, target: sp.Expr) -> SamplingMoments | None:
        """A linear function of the parameters whose score is I (estimate - parameter)."""
        inside = [variable for variable in self._model.params if holds(target, [variable.symbol])]
        if not inside or any(variable not in self.distributions.linear for variable in inside):
            return None
        if isinstance(target, Mat):
            variance = self._bound.variance(inside[0])
            return SamplingMoments(
                target, target, None if variance is None else product(1 / self._n, variance), "linear"
            )
        if holds(sp.Tuple(*(grad_in(target, v.symbol) for v in inside)), self._model.parameters):
            return None
        variance = delta_method(self.distributions.information, self._bound, target)
        return SamplingMoments(target, target, None if variance is None else variance / self._n, "linear")

    def _of_gamma(self, target: sp.Expr) -> SamplingMoments | None:
        """A power of the scale, or its logarithm: the moments are gamma integrals, or their derivatives.

        A linear function of the other parameters may be added, as their estimates are independent of the scale's.
        """
        distribution, found = self.distributions.gamma, self.of_scale(target)
        if distribution is None or found is None:
            return None
        (offset, part, power), total = found, self._n * distribution.each
        other = (
            self._of_linear(offset)
            if holds(offset, self._model.parameters)
            else SamplingMoments(offset, offset, sp.S.Zero, "")
        )
        if other is None or other.variance is None:
            return None
        if power == 0:
            mean = target + part * (sp.polygamma(0, distribution.shape) - sp.log(total))
            return SamplingMoments(
                target, mean, part**2 * sp.polygamma(1, distribution.shape) + other.variance, "gamma"
            )
        first, second = (gamma_ratio(distribution.shape + p, distribution.shape) / total**p for p in (power, 2 * power))
        mean, variance = offset + part * self._tidied(first), part**2 * self._tidied(second - first**2)
        first, second = (((distribution.shape + p,) if not power.is_positive else ()) for p in (power, 2 * power))
        return SamplingMoments(target, mean, variance + other.variance, "gamma", None, first, second)

    def of_scale(self, target: sp.Expr) -> OfScale | None:
        """The target's derivative in the scale is a multiple of scale^(power - 1)."""
        distribution = self.distributions.gamma
        if (
            distribution is None
            or not target.is_commutative
            or not holds(target, [theta := distribution.variable.symbol])
        ):
            return None
        rate = grad_in(distribution.scale, theta) / distribution.scale
        part = self._tidied(grad_in(target, theta) / rate)
        power = self._tidied(grad_in(part, theta) / (part * rate))
        if holds(power, self._model.parameters) or holds(part, [p for p in self._model.parameters if p != theta]):
            return None
        if power == 0:
            offset = self._tidied(expand_logs(target - part * sp.log(distribution.scale), self._model.signs))
            return None if holds(offset, [theta]) else OfScale(offset, part, power)
        offset = self._tidied(target - part / power)
        return None if holds(offset, [theta]) else OfScale(offset, self._tidied(part / power), power)

    def _of_residuals(self, target: sp.Expr) -> SamplingMoments | None:
        """A matrix of mean products of residuals: fitting k numbers to n rows of r takes the share k/(n r)."""
        rule, model = self.distributions.rules.get(target), self._model
        others = [variable.symbol for variable in model.params if variable not in self.distributions.linear]
        if not isinstance(target, Mat) or others != [target] or not isinstance(rule, Avg) or len(model.data) > 1:
            return None
        y = model.data[0]
        if not is_column(y.symbol) or self._expectations.of(rule.body) != target:
            return None
        if self.distributions.linear and self._expectations.variance(y.symbol) != target:
            return None
        fraction = self._tidied(1 - self.distributions.coefficients / (self._n * y.shape[0]))
        return SamplingMoments(target, normal(fraction * target), None, "residuals")

    def _of_extreme(self, target: sp.Expr, estimate: sp.Expr | None = None) -> SamplingMoments | None:
        estimate = estimate or self.estimate_of(target)
        if estimate is None or (distribution := self.distributions.of_extreme(estimate)) is None:
            return None
        value = estimate.xreplace({distribution.statistic: distribution.form.branches[0].point})
        assumed: list[list[sp.Expr]] = [[], []]
        with suppress(NotEuler):
            mean, square = (
                replace(distribution.form.euler, assumed=assumed[k - 1]).mean_of(value**k, distribution.weight)
                for k in (1, 2)
            )
            needs = (tuple(own[-1:]) for own in assumed)
            return SamplingMoments(
                target, self._tidied(mean), self._tidied(square - mean**2), "extreme", estimate, *needs
            )
        return None

    def _tidied(self, expr: sp.Expr) -> sp.Expr:
        return simplified(self._expectations.tidied(expr), self._model.signs)


def _opened(node: sp.Expr) -> sp.Expr:
    """A mean with the means inside it brought out."""
    if type(node) is not Avg or not (inner := outermost(node.body, Statistic)):
        return node
    masks = {statistic: sp.Dummy(real=True) for statistic in inner}
    parts = linear_parts(node.body.xreplace(masks))
    total = sp.Add(*(scale * (mean_of(part) if varies(part) else part) for part, scale in parts.items()))
    return total.xreplace({mask: statistic for statistic, mask in masks.items()})
