"""The distribution of a sum of a natural statistic, where its variance is at most quadratic in its mean.

Derivatives in the natural parameter give every cumulant, so that function settles the moment generating function.
"""

from dataclasses import dataclass

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.nodes import holds, varies
from symgen.algebra.simplifying import simplified
from symgen.algebra.tidy import factored, shortest
from symgen.solve.integrate.expectation.expectations import Expectations


@dataclass(frozen=True)
class Summand:
    """The natural statistic is a constant plus `step` times this function of one observation."""

    term: sp.Expr
    step: sp.Expr
    kind: str
    """"normal", "gamma", "Poisson", "binomial" or "negative binomial"."""
    additive: tuple[sp.Expr, ...]
    """The constants that add up over independent terms: a mean and a variance, a shape, a mean, or a count."""
    common: tuple[sp.Expr, ...] = ()
    """A scale or a probability, which the terms share."""

    def generating(self, t: sp.Expr, additive: tuple[sp.Expr, ...]) -> sp.Expr:
        first, (other, *_) = additive[0], (*self.common, *additive[1:], sp.S.Zero)
        if self.kind == "normal":
            return sp.exp(first * t + other * t**2 / 2)
        if self.kind == "Poisson":
            return sp.exp(first * (sp.exp(t) - 1))
        if self.kind == "gamma":
            return (1 - other * t) ** -first
        if self.kind == "binomial":
            return (1 - other + other * sp.exp(t)) ** first
        return (other / (1 - (1 - other) * sp.exp(t))) ** first


def summand_of(expectations: Expectations, statistic: sp.Expr, natural: sp.Expr, theta: sp.Expr) -> Summand | None:
    """`natural` is the coefficient of the statistic in the log-density, a function of the one parameter."""
    signs = expectations.signs

    def neat(expr: sp.Expr) -> sp.Expr:
        return simplified(expr, signs)

    if (mean := expectations.of(statistic)) is None or (rate := neat(derivative(mean, theta))) == 0:
        return None
    variance = neat(rate / derivative(natural, theta))
    slope = neat(derivative(variance, theta) / rate)
    curve = neat(derivative(slope, theta) / rate / 2)
    if holds(curve, [theta]):
        return None
    if slope == 0:
        return Summand(statistic, sp.S.One, "normal", (mean, variance))

    def standard(kind: str, step: sp.Expr, own_mean: sp.Expr, *constants: sp.Expr) -> Summand | None:
        term = (statistic - neat(mean - step * own_mean)) / step
        first, *common = map(neat, constants)
        if holds(term, [theta]) or varies(sp.Tuple(step, *common)):
            return None
        return Summand(shortest(factored(term), term), step, kind, (first,), tuple(common))

    if curve == 0:
        return standard("Poisson", slope, variance / slope**2, variance / slope**2)
    width, bend, sign = sp.sqrt(neat(slope**2 - 4 * curve * variance)), signs.of(curve), signs.of(slope)
    if bend == -1 and width.is_number:
        chance = (1 - slope / width) / 2
        return standard("binomial", width, -chance / curve, -1 / curve, chance)
    if bend == 1 and sign and width == 0:
        return standard("gamma", sp.S(sign), sign * slope / (2 * curve), 1 / curve, sign * slope / 2)
    if bend == 1 and sign and width.is_positive and width.is_number:
        odds = (sign * slope / width - 1) / 2
        return standard("negative binomial", sign * width, odds / curve, 1 / curve, 1 / (1 + odds))
    return None
