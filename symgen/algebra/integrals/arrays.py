"""Integral identities over a simplex and over positive definite matrices. Each class's docstring is its identity."""

from dataclasses import replace
from typing import Self

import sympy as sp

from symgen.algebra.indexed import fresh_index, looked_up, over, over_all
from symgen.algebra.integrals.basis import per_entry, split_terms
from symgen.algebra.integrals.integrand import ClosedForm, Integrand, Margin, Role, Standard, Stated, log_rising
from symgen.algebra.logs import expand_logs
from symgen.algebra.matrices import (
    Det,
    Inv,
    Mat,
    determinant,
    inverse,
    is_column,
    is_matrix,
    normal,
    product,
    shape_of,
    spread_out,
    trace,
    word,
)
from symgen.algebra.matrix_calculus import NotLinear, gradient
from symgen.algebra.nodes import holds
from symgen.algebra.spaces import Space
from symgen.algebra.tidy import collected, multiplied_out


def _coefficient(function: sp.Expr, terms: list[sp.Expr]) -> tuple[sp.Expr, list[sp.Expr]]:
    """What multiplies the function among the terms, and the terms that lack it."""
    own, others = sp.sift(terms, lambda term: function in sp.Mul.make_args(term), binary=True)
    return multiplied_out(sp.Add(*(term / function for term in own))), others


class DirichletIntegrand(Integrand):
    """The integral of the product of u_j^(alpha_j - 1) over the simplex is prod Gamma(alpha_j)/Gamma(sum alpha_j)."""

    NAME = "Dirichlet"
    ROLES = {"alpha": Role.SHAPE}

    def stated(self, variable: sp.Expr, *constants: sp.Expr) -> Stated:
        """They are typical entries, whose last subscript runs over the simplex."""
        (alpha,), (*copy, last) = constants, constants[0].indices
        size = self.variable.indices[-1].size
        limits = (last, 1, sp.Symbol(size.name) if size.is_Symbol else size)
        terms = sp.Sum((alpha - 1) * sp.log(variable) - sp.loggamma(alpha), limits)
        whole = alpha.base[*copy] if copy else sp.Symbol(alpha.base.name)
        return Stated(self.NAME, (whole,), None, sp.loggamma(sp.Sum(alpha, limits)) + terms)

    def like(self, log_kernel: sp.Expr, space: Space) -> Self | None:
        found = self._powers(log_kernel)
        return None if found is None else replace(self, constants={"alpha": found[0] + 1}, rest=found[1])

    @property
    def log_normaliser(self) -> sp.Expr:
        return over_all(self._log_integral(), self.variable.indices[:-1])

    @property
    def margins(self) -> tuple[Margin, ...]:
        return (Margin(self.constants["alpha"]),)

    def mean(self) -> ClosedForm | None:
        return ClosedForm(self.constants["alpha"] / self._total(self.constants["alpha"]))

    def sampler(self, standard: sp.Expr) -> tuple[Standard, sp.Expr]:
        """With the other entries integrated out, so the entries' standard numbers are not independent."""
        alpha = self.constants["alpha"]
        return Standard("beta", "betaincinv", (alpha, self._total(alpha) - alpha)), standard

    def variance(self) -> sp.Expr:
        """Of an entry: two more powers of it under the integral, less the square of one more."""
        alpha, total = self.constants["alpha"], self._total(self.constants["alpha"])
        return alpha * (total - alpha) / (total**2 * (total + 1))

    def mode(self) -> ClosedForm | None:
        excess = self.constants["alpha"] - 1
        total = self._total(excess)
        return ClosedForm(excess / total, (Margin(excess, self.space.low_open), Margin(total)))

    def log_expectation(self, log_function: sp.Expr) -> ClosedForm | None:
        if (found := self._powers(log_function)) is None:
            return None
        alpha, (counts, rest) = self.constants["alpha"], found
        count = self._total(counts)
        each = self._total(log_rising(alpha, counts, self.signs))
        whole = log_rising(self._total(alpha), count, self.signs)
        value = looked_up(rest + over_all(each - whole, self.variable.indices[:-1]))
        return ClosedForm(value, (Margin(alpha + counts),))

    def _powers(self, log_kernel: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
        if (parts := per_entry(log_kernel, self.variable)) is None:
            return None
        powers, others = _coefficient(sp.log(self.variable), split_terms(parts[0], self.variable)[0])
        return None if others or holds(powers, [self.variable]) else (powers, parts[1])

    def _total(self, entry: sp.Expr) -> sp.Expr:
        return over(entry, self.variable.indices[-1])

    def _log_integrand(self) -> sp.Expr:
        return (self.constants["alpha"] - 1) * sp.log(self.variable)

    def _log_integral(self) -> sp.Expr:
        alpha = self.constants["alpha"]
        return self._total(sp.loggamma(alpha)) - sp.loggamma(self._total(alpha))


class WishartIntegrand(Integrand):
    """Over positive definite d x d matrices U, the integral of |U|^((nu - d - 1)/2) exp(-tr(Psi U)/2) is
    2^(nu d/2) |Psi|^(-nu/2) pi^(d (d - 1)/4) times the product of Gamma((nu + 1 - j)/2). U may be an inverse.
    """

    NAME = "Wishart"
    ROLES = {"nu": Role.DEGREES, "Psi": Role.SCATTER}

    def stated(self, variable: sp.Expr, *constants: sp.Expr) -> Stated:
        """Of the variable itself, which may be the inverse of U."""
        (nu, psi), d, j = constants, variable.rows, sp.Dummy(integer=True)
        u = sp.Inverse(variable) if isinstance(self.inner, Inv) else variable
        log_gamma = d * (d - 1) * sp.log(sp.pi) / 4 + sp.Sum(sp.loggamma((nu + 1 - j) / 2), (j, 1, d))
        kernel = (nu - d - 1) * sp.log(sp.Determinant(u)) - sp.Trace(sp.MatMul(psi, u))
        log_density = (kernel - nu * (d * sp.log(2) - sp.log(sp.Determinant(psi)))) / 2 - log_gamma
        if u == variable:
            return Stated(self.NAME, (nu, sp.Inverse(psi)), "scale", log_density)
        jacobian = (d + 1) * sp.log(sp.Determinant(variable))
        return Stated(f"inverse {self.NAME}", constants, "scale", log_density - jacobian)

    def like(self, log_kernel: sp.Expr, space: Space) -> Self | None:
        if (found := self._coordinates(log_kernel - self.log_jacobian)) is None or found[1] == 0:
            return None
        power, scale, rest = found
        return replace(self, constants={"nu": multiplied_out(2 * power + self._size + 1), "Psi": scale}, rest=rest)

    @property
    def margins(self) -> tuple[Margin, ...]:
        return Margin(self.constants["nu"] - self._size + 1), Margin(self.constants["Psi"])

    def mean(self) -> ClosedForm | None:
        nu, scale = self.constants.values()
        return self.mode() if isinstance(self.inner, Inv) else ClosedForm(product(nu, inverse(scale)))

    def mode(self) -> ClosedForm | None:
        nu, scale = self.constants.values()
        excess = nu - self._size - 1
        value = product(1 / excess, scale) if isinstance(self.inner, Inv) else product(excess, inverse(scale))
        return ClosedForm(value, (Margin(excess), Margin(scale)))

    def log_expectation(self, log_function: sp.Expr) -> ClosedForm | None:
        if (found := self._coordinates(log_function)) is None:
            return None
        (nu, scale), (power, extra, rest) = self.constants.values(), found
        weight, factors = word(extra)
        if len(factors) == 2 and is_column(factors[0]):
            # The determinant lemma.
            growth = sp.log(1 + weight * trace(product(factors[1], inverse(scale), factors[0])))
        else:
            growth = sp.log(determinant(scale + extra)) - sp.log(determinant(scale))
        if power == sp.S.Half:
            # All the gamma functions but two cancel.
            gammas = sp.loggamma((nu + 1) / 2) - sp.loggamma((nu + 1 - self._size) / 2)
        else:
            gammas = self._log_gammas(nu + 2 * power) - self._log_gammas(nu)
        volume = power * (self._size * sp.log(2) - sp.log(determinant(scale)))
        value = expand_logs(rest + gammas + volume, self.signs) - (nu + 2 * power) * growth / 2
        return ClosedForm(value, (Margin(nu + 2 * power - self._size + 1),))

    @property
    def _size(self) -> sp.Expr:
        return shape_of(self.variable)[0]

    def _coordinates(self, log_kernel: sp.Expr) -> tuple[sp.Expr, sp.Expr, sp.Expr] | None:
        """The power of |U|, the matrix Psi, and the rest."""
        variable, way = self.variable, -1 if isinstance(self.inner, Inv) else 1
        terms, rest = split_terms(log_kernel, variable)
        power, others = _coefficient(sp.log(Det(variable)), terms)
        u = Mat(sp.Dummy("u"), *variable.args[1:])
        linear = normal(sp.Add(*others).xreplace({variable: u if way > 0 else Inv(u)}))
        try:
            scale = collected(spread_out(-2 * gradient(linear, u)), is_matrix) if others else sp.S.Zero
        except NotLinear:
            return None
        return None if holds(sp.Tuple(power, scale), [variable, u]) else (way * power, scale, rest)

    def _log_gammas(self, nu: sp.Expr) -> sp.Expr:
        j = fresh_index(self._size)
        return over(sp.loggamma((nu + 1 - j) / 2), j)

    def _log_integrand(self) -> sp.Expr:
        nu, scale = self.constants.values()
        return (nu - self._size - 1) * sp.log(determinant(self.inner)) / 2 - trace(product(scale, self.inner)) / 2

    def _log_integral(self) -> sp.Expr:
        (nu, scale), d = self.constants.values(), self._size
        volume = nu * d * sp.log(2) / 2 + d * (d - 1) * sp.log(sp.pi) / 4
        return volume - nu * sp.log(determinant(scale)) / 2 + self._log_gammas(nu)
