"""The distribution of a sum of a natural statistic, where its variance is at most quadratic in its mean.

Derivatives in the natural parameter give every cumulant, so the variance function settles which integral or series
the moment generating function is. Each class's docstring is that identity.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import sympy as sp
from scipy import stats

from symgen.algebra.calculus import derivative
from symgen.algebra.nodes import holds, varies
from symgen.algebra.signs import Signs
from symgen.algebra.simplifying import simplified
from symgen.algebra.tidy import factored, shortest
from symgen.solve.integrate.expectation.expectations import Expectations


class VarianceFunction(NamedTuple):
    """The variance at the mean, and its first derivative and half its second in the mean."""

    mean: sp.Expr
    variance: sp.Expr
    slope: sp.Expr
    curvature: sp.Expr
    signs: Signs

    @property
    def gap(self) -> sp.Expr:
        """The root of the discriminant. It is the step of a lattice."""
        return sp.sqrt(simplified(self.slope**2 - 4 * self.curvature * self.variance, self.signs))


class Match(NamedTuple):
    step: sp.Expr
    mean: sp.Expr
    """Of the term."""
    additive: tuple[sp.Expr, ...]
    common: tuple[sp.Expr, ...] = ()


@dataclass(frozen=True)
class Summand(ABC):
    """The natural statistic is a constant plus `step` times this function of one observation."""

    NAME: ClassVar[str]
    """For display only."""

    term: sp.Expr
    step: sp.Expr
    additive: tuple[sp.Expr, ...]
    """The constants that add up over independent terms."""
    common: tuple[sp.Expr, ...]
    """Those that the terms share. The methods below take both kinds, in that order."""

    @staticmethod
    @abstractmethod
    def match(function: VarianceFunction) -> Match | None: ...

    @abstractmethod
    def generating(self, t: sp.Expr, *constants: sp.Expr) -> sp.Expr: ...

    @abstractmethod
    def distribution(self, *constants: float) -> Any:
        """With SciPy's cdf, sf, ppf and isf."""


class GaussianSummand(Summand):
    """The integral of exp(t u - (u - m)^2/(2 v)) is exp(m t + v t^2/2) times its value at t = 0."""

    NAME = "normal"

    @staticmethod
    def match(function: VarianceFunction) -> Match | None:
        return Match(sp.S.One, function.mean, (function.mean, function.variance)) if function.slope == 0 else None

    def generating(self, t: sp.Expr, *constants: sp.Expr) -> sp.Expr:
        return sp.exp(constants[0] * t + constants[1] * t**2 / 2)

    def distribution(self, *constants: float) -> Any:
        return stats.norm(constants[0], constants[1] ** 0.5)


class GammaSummand(Summand):
    """The integral of u^(a - 1) exp(t u - u/s) is (1 - s t)^-a times its value at t = 0."""

    NAME = "gamma"

    @staticmethod
    def match(function: VarianceFunction) -> Match | None:
        sign, curvature = function.signs.of(function.slope), function.curvature
        if not sign or function.signs.of(curvature) != 1 or function.gap != 0:
            return None
        scale = sign * function.slope / 2
        return Match(sp.S(sign), scale / curvature, (1 / curvature,), (scale,))

    def generating(self, t: sp.Expr, *constants: sp.Expr) -> sp.Expr:
        return (1 - constants[1] * t) ** -constants[0]

    def distribution(self, *constants: float) -> Any:
        return stats.gamma(constants[0], scale=constants[1])


class SeriesSummand(Summand):
    """A whole number from zero, whose probabilities are the terms of a power series."""

    @abstractmethod
    def factors(self, k: sp.Expr, *constants: sp.Expr) -> list[sp.Expr]:
        """Of term k, in the order that they are written."""

    def last(self, *constants: sp.Expr) -> sp.Expr:
        return sp.oo


class ExponentialSeries(SeriesSummand):
    """The sum of (m z)^k/k! is exp(m z)."""

    NAME = "Poisson"

    @staticmethod
    def match(function: VarianceFunction) -> Match | None:
        mean = function.variance / function.slope**2
        return Match(function.slope, mean, (mean,)) if function.curvature == 0 else None

    def generating(self, t: sp.Expr, *constants: sp.Expr) -> sp.Expr:
        return sp.exp(constants[0] * (sp.exp(t) - 1))

    def factors(self, k: sp.Expr, *constants: sp.Expr) -> list[sp.Expr]:
        return [sp.Pow(constants[0], k, evaluate=False) * sp.exp(-constants[0]) / sp.factorial(k)]

    def distribution(self, *constants: float) -> Any:
        return stats.poisson(*constants)


class BinomialExpansion(SeriesSummand):
    """The sum of C(m, k) (p z)^k q^(m - k) is (q + p z)^m."""

    NAME = "binomial"

    @staticmethod
    def match(function: VarianceFunction) -> Match | None:
        if function.signs.of(function.curvature) != -1 or not (gap := function.gap).is_number:
            return None
        chance, count = (1 - function.slope / gap) / 2, -1 / function.curvature
        return Match(gap, chance * count, (count,), (chance,))

    def generating(self, t: sp.Expr, *constants: sp.Expr) -> sp.Expr:
        m, p = constants
        return (1 - p + p * sp.exp(t)) ** m

    def factors(self, k: sp.Expr, *constants: sp.Expr) -> list[sp.Expr]:
        m, p = constants
        return [sp.binomial(m, k), sp.Pow(p, k, evaluate=False), sp.Pow(1 - p, m - k, evaluate=False)]

    def last(self, *constants: sp.Expr) -> sp.Expr:
        return constants[0]

    def distribution(self, *constants: float) -> Any:
        return stats.binom(round(constants[0]), constants[1])


class NegativePowerSeries(SeriesSummand):
    """The sum of C(k + r - 1, k) (q z)^k is (1 - q z)^-r."""

    NAME = "negative binomial"

    @staticmethod
    def match(function: VarianceFunction) -> Match | None:
        sign, curvature, gap = function.signs.of(function.slope), function.curvature, function.gap
        if not (sign and function.signs.of(curvature) == 1 and gap.is_positive and gap.is_number):
            return None
        odds = (sign * function.slope / gap - 1) / 2
        return Match(sign * gap, odds / curvature, (1 / curvature,), (1 / (1 + odds),))

    def generating(self, t: sp.Expr, *constants: sp.Expr) -> sp.Expr:
        r, p = constants
        return (p / (1 - (1 - p) * sp.exp(t))) ** r

    def factors(self, k: sp.Expr, *constants: sp.Expr) -> list[sp.Expr]:
        r, p = constants
        return [sp.binomial(k + r - 1, k), p**r * (1 - p) ** k]

    def distribution(self, *constants: float) -> Any:
        return stats.nbinom(*constants)


IDENTITIES = (GaussianSummand, ExponentialSeries, BinomialExpansion, GammaSummand, NegativePowerSeries)


def summand_of(expectations: Expectations, statistic: sp.Expr, natural: sp.Expr, theta: sp.Expr) -> Summand | None:
    """`natural` is the coefficient of the statistic in the log-density, a function of the one parameter."""
    signs = expectations.signs
    if (mean := expectations.of(statistic)) is None or (rate := simplified(derivative(mean, theta), signs)) == 0:
        return None
    variance = simplified(rate / derivative(natural, theta), signs)
    slope = simplified(derivative(variance, theta) / rate, signs)
    curvature = simplified(derivative(slope, theta) / rate / 2, signs)
    if holds(curvature, [theta]):
        return None
    for identity in IDENTITIES:
        if found := identity.match(VarianceFunction(mean, variance, slope, curvature, signs)):
            term = (statistic - simplified(mean - found.step * found.mean, signs)) / found.step
            additive, common = (tuple(simplified(c, signs) for c in own) for own in (found.additive, found.common))
            if holds(term, [theta]) or varies(sp.Tuple(found.step, *common)):
                return None
            return identity(shortest(factored(term), term), found.step, additive, common)
    return None
