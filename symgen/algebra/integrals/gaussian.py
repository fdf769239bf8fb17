"""The Gaussian integral, over a number."""

from dataclasses import dataclass, replace
from typing import Self

import sympy as sp

from symgen.algebra.integrals.basis import split_terms
from symgen.algebra.integrals.integrand import ClosedForm, Margin, Naming, Role, Standard, Stated
from symgen.algebra.integrals.scalar import Coordinates, ScalarIntegrand
from symgen.algebra.matrices import (
    word,
)
from symgen.algebra.nodes import Avg, Statistic, varies
from symgen.algebra.tails import Phi
from symgen.algebra.tidy import factored, multiplied_out, shortest

LOG_TWO_PI = sp.log(2 * sp.pi)


def stated_normal(x: sp.Expr, mean: sp.Expr, spread: sp.Expr) -> Stated:
    """Of a number or a vector, as the sheet writes it."""
    if not x.is_Matrix:
        log_density = -sp.log(2 * sp.pi * spread) / 2 - (x - mean) ** 2 / (2 * spread)
        return Stated("normal", (mean, spread), "variance", log_density, "cal_N")
    miss = sp.MatAdd(x, sp.MatMul(-1, mean))
    square = sp.Trace(sp.MatMul(sp.Transpose(miss), sp.Inverse(spread), miss))
    log_density = -(x.rows * LOG_TWO_PI + sp.log(sp.Determinant(spread)) + square) / 2
    return Stated("normal", (mean, spread), "covariance", log_density, "cal_N")


def stated_truncated(x: sp.Expr, mean: sp.Expr, variance: sp.Expr, *ends: sp.Expr) -> Stated:
    low, high = (sp.S(int(end == sp.oo)) if end.is_infinite else Phi((end - mean) / sp.sqrt(variance)) for end in ends)
    whole = stated_normal(x, mean, variance)
    return Stated(f"truncated {whole.name}", whole.arguments, whole.last_role, whole.log_density - sp.log(high - low))


def data_and_others(own: sp.Expr, variable: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    terms = split_terms(own, variable)[0]
    data, others = sp.sift(terms, lambda term: term.has(Statistic), binary=True)
    return sp.Add(*data), sp.Add(*others)


@dataclass(frozen=True)
class GaussianIntegrand(ScalarIntegrand):
    """The integral of exp(-p (u - m)^2/2) over the line is sqrt(2 pi/p)."""

    NAME = "Gaussian"
    ROLES = {"p": Role.PRECISION, "m": Role.LOCATION}

    own: sp.Expr = sp.S.Zero
    """The terms that were completed to the square."""
    linear_term: sp.Expr = sp.S.Zero
    """p m."""

    @property
    def outside(self) -> sp.Expr:
        return self.rest + self._summed(self._top())

    @property
    def margins(self) -> tuple[Margin, ...]:
        return (Margin(self.constants["p"]),)

    def named(self, naming: Naming) -> Self:
        precision = naming("p", self.constants["p"])
        return replace(self, constants={"p": precision, "m": naming("m", _ratio(self.linear_term, precision))})

    def stated(self, variable: sp.Expr, *constants: sp.Expr) -> Stated:
        return stated_normal(variable, constants[1], 1 / constants[0])

    def mode(self) -> ClosedForm | None:
        return self._at(self.constants["m"], *self.margins)

    def expectation(self, function: sp.Expr) -> ClosedForm | None:
        if (found := self._coordinates(function)) is None:
            return super().expectation(function)
        (p, m), ((linear, square), constant) = self.constants.values(), found
        return ClosedForm(multiplied_out(constant + linear * m + square * (m**2 + 1 / p)))

    def _standard(self, standard: sp.Expr) -> tuple[Standard, sp.Expr]:
        return Standard("standard_normal", "ndtri"), self.constants["m"] + standard / sp.sqrt(self.constants["p"])

    def _basis(self) -> list[sp.Expr]:
        return [self.inner, self.inner**2]

    def _constants(self, *coordinates: sp.Expr) -> dict[str, sp.Expr] | None:
        precision = -2 * coordinates[1]
        return {"p": precision, "m": _ratio(coordinates[0], precision)} if precision != 0 else None

    def _with(self, own: sp.Expr, coordinates: Coordinates, constant: sp.Expr) -> Self | None:
        constants = self._constants(*coordinates)
        return replace(self, constants=constants, own=own, linear_term=coordinates[0]) if constants else None

    def _top(self) -> sp.Expr:
        """The log-density at m.

        Squares about a sample's mean and about one other point leave their distance squared.
        """
        parts = data_and_others(self.own, self.variable)
        data, other = (self._constants(*found[0]) if (found := self._coordinates(part)) else None for part in parts)
        if not (data and other and isinstance(data["m"], Avg)):
            return self._log_pdf(self.own, self.constants["m"])
        weight = factored(data["p"] * other["p"] / (data["p"] + other["p"]))
        log_pdfs = self._log_pdf(parts[0], data["m"]) + self._log_pdf(parts[1], other["m"])
        return log_pdfs + (self.own - sp.Add(*parts)) - weight * (data["m"] - other["m"]) ** 2 / 2

    def _log_pdf(self, quadratic: sp.Expr, level: sp.Expr) -> sp.Expr:
        """With its squares left whole, where u can be found in them."""
        if not (log_pdf := quadratic.xreplace({self.inner: level})).has(self.variable):
            return log_pdf
        if not (log_pdf := quadratic.subs(self.inner, level)).has(self.variable):
            return log_pdf
        found = self._coordinates(quadratic)
        assert found
        return found[0][0] * level + found[0][1] * level**2 + found[1]

    def _log_integrand(self) -> sp.Expr:
        return -self.constants["p"] * (self.inner - self.constants["m"]) ** 2 / 2

    def _log_integral(self) -> sp.Expr:
        return (LOG_TWO_PI - sp.log(self.constants["p"])) / 2

    def _log_moment(self, tilt: Coordinates) -> ClosedForm | None:
        (p, m), (slope, curve) = self.constants.values(), tilt
        return ClosedForm(slope * m + slope**2 / (2 * p)) if curve == 0 else None

    def _log_mean_of(self, own: sp.Expr) -> ClosedForm | None:
        """For a square in u, the variances add."""
        found = self._coordinates(own)
        if not found or not (square := self._constants(*found[0])):
            return super()._log_mean_of(own)
        # The square may be in y - u x, whose centre y/x is no number where x is zero.
        slope = sp.Mul(*filter(varies, sp.Mul.make_args(sp.denom(square["m"]))))
        variance = with_common_factor(slope**2 / square["p"] + slope**2 / self.constants["p"])
        spread = -self._log(square["p"] / slope**2) / 2 - sp.log(variance) / 2
        distance = (slope * square["m"] - slope * self.constants["m"]) ** 2 / variance / 2
        return ClosedForm(multiplied_out(self._log_pdf(own, square["m"])) + spread - distance)


def _ratio(linear_term: sp.Expr, precision: sp.Expr) -> sp.Expr:
    return shortest(factored(linear_term / precision), linear_term / precision)


def common_factor(total: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """The scalar factors that all the terms share, and the sum without them."""
    terms = [word(term) for term in sp.Add.make_args(total)]
    shared = set.intersection(*(set(sp.Mul.make_args(scalar)) for scalar, _ in terms))
    common = sp.Mul(*shared)
    return common, sp.Add(*(sp.Mul(scalar / common, *factors) for scalar, factors in terms))


def with_common_factor(total: sp.Expr) -> sp.Expr:
    return sp.Mul(*common_factor(total))
