"""The Gaussian integral, over a vector or a matrix."""

from dataclasses import dataclass, replace
from typing import Self

import sympy as sp

from symgen.algebra.averages import reaverage
from symgen.algebra.calculus import derivative
from symgen.algebra.integrals.basis import split_terms
from symgen.algebra.integrals.gaussian import LOG_TWO_PI, common_factor, data_and_others, with_common_factor
from symgen.algebra.integrals.integrand import ClosedForm, Integrand, Margin, Naming, Role
from symgen.algebra.logs import expand_logs
from symgen.algebra.matrices import (
    Eye,
    Mat,
    Tp,
    determinant,
    inverse,
    is_column,
    is_matrix,
    normal,
    product,
    shape_of,
    spread_out,
    trace,
    transpose,
    word,
)
from symgen.algebra.matrix_calculus import NotLinear, at_zero, gradient, jacobian, linear_terms
from symgen.algebra.nodes import Avg, Observed, holds, outermost
from symgen.algebra.spaces import Space
from symgen.algebra.tidy import collected, factored


@dataclass(frozen=True)
class MatrixGaussianIntegrand(Integrand):
    """The integral of exp(-tr((U - M)^T P (U - M) Q)/2) over k x d matrices is (2 pi)^(kd/2) |P|^(-d/2) |Q|^(-k/2).

    For a vector, Q is one.
    """

    NAME = "Gaussian"
    ROLES = {"P": Role.PRECISION, "Q": Role.PRECISION, "M": Role.LOCATION}

    own: sp.Expr = sp.S.Zero
    linear_term: sp.Expr = sp.S.Zero
    """P M Q."""

    def like(self, log_kernel: sp.Expr, space: Space) -> Self | None:
        terms, rest = split_terms(log_kernel, self.variable)
        if not terms or (found := _completed_square(sp.Add(*terms), self.variable)) is None:
            return None
        left, right, linear_term = found
        constants = {"P": left, "Q": right, "M": _solved(left, linear_term, right)}
        return replace(self, constants=constants, rest=rest, own=sp.Add(*terms), linear_term=linear_term)

    @property
    def outside(self) -> sp.Expr:
        return self.rest + self._top()

    @property
    def margins(self) -> tuple[Margin, ...]:
        return tuple(Margin(self.constants[role]) for role in "PQ" if not isinstance(self.constants[role], Eye))

    def named(self, naming: Naming) -> Self:
        left, right = (naming(role, self.constants[role]) for role in "PQ")
        return replace(
            self, constants={"P": left, "Q": right, "M": naming("M", _solved(left, self.linear_term, right))}
        )

    def mean(self) -> ClosedForm | None:
        return ClosedForm(self.constants["M"])

    def mode(self) -> ClosedForm | None:
        return ClosedForm(self.constants["M"], self.margins)

    def log_expectation(self, log_function: sp.Expr) -> ClosedForm | None:
        """For a square in a residual that is linear in the variable, the variances add."""
        if (residual := _residual_in(log_function, self.variable)) is None:
            return None
        symbol = Observed("#residual", real=True)
        r = Mat(symbol, *shape_of(residual), sp.false) if is_matrix(residual) else symbol
        terms, rest = split_terms(log_function.xreplace({residual: r}), r)
        square, miss = sp.Add(*terms), _at(residual, self.variable, self.constants["M"])
        if holds(sp.Tuple(square, rest), [self.variable]):
            return None
        left, right = (inverse(self.constants[role]) for role in "PQ")
        if not isinstance(r, Mat):
            weight, grad = -derivative(derivative(square, r), r), gradient(residual, self.variable)
            variance = with_common_factor(1 / weight + trace(product(_row(grad), left, grad, right)))
            return ClosedForm(
                expand_logs(rest - sp.log(weight) / 2, self.signs) - sp.log(variance) / 2 - miss**2 / variance / 2
            )
        ((before, after, _),) = linear_terms(residual, self.variable)
        weight = -jacobian(gradient(square, r), r)
        reach = trace(product(_row(after), right, after))
        variance = _gathered(inverse(weight) + product(reach, before, left, transpose(before)))
        spread = -sp.log(determinant(weight)) / 2 - sp.log(determinant(variance)) / 2
        return ClosedForm(expand_logs(rest + spread, self.signs) - _square(miss, inverse(variance)) / 2)

    def halves(self) -> tuple[Self | None, Self | None]:
        """The square that the sample makes, and the one that the other terms make."""
        data, others = data_and_others(self.own, self.variable)
        return self.like(data, self.space), self.like(others, self.space)

    def _top(self) -> sp.Expr:
        data, other = self.halves()
        if not (data and other and is_column(self.variable) and isinstance(data.constants["M"], Avg)):
            return _at(self.own, self.variable, self.constants["M"])
        scalar, factors = word(inverse(_gathered(inverse(data.constants["P"]) + inverse(other.constants["P"]))))
        log_pdfs = sp.Add(*(_at(half.own, self.variable, half.constants["M"]) for half in (data, other)))
        return log_pdfs - _square(data.constants["M"] - other.constants["M"], sp.Mul(factored(scalar), *factors)) / 2

    def _log_integrand(self) -> sp.Expr:
        left, right, centre = self.constants.values()
        return -trace(product(_row(self.variable - centre), left, self.variable - centre, right)) / 2

    def _log_integral(self) -> sp.Expr:
        (left, right, _), (rows, columns) = self.constants.values(), shape_of(self.variable)
        volume = columns * sp.log(determinant(left)) + rows * sp.log(determinant(right))
        return rows * columns * LOG_TWO_PI / 2 - volume / 2


def _completed_square(quadratic: sp.Expr, variable: Mat) -> tuple[sp.Expr, sp.Expr, sp.Expr] | None:
    """P, Q and C, for a gradient of C - P U Q."""
    try:
        grad = gradient(quadratic, variable)
        if is_column(variable):
            left, right = jacobian(grad, variable), Eye(sp.S.One)
        elif len(terms := linear_terms(grad, variable)) == 1 and not terms[0].transposed:
            left, right = terms[0][:2]
        else:
            return None
    except NotLinear:
        return None
    if left == 0 or holds(sp.Tuple(left, right), [variable]):
        return None
    if not is_column(variable) and not left.is_Add:
        scalar, factors = word(left)
        left, right = -sp.Mul(*factors), -scalar * right
    return _gathered(-left), _gathered(right), reaverage(_at(grad, variable, sp.S.Zero))


def _at(expr: sp.Expr, variable: Mat, value: sp.Expr) -> sp.Expr:
    """A square vanishes at its own centre, where a bracket of matrices has become a plain zero."""
    if value == 0:
        return at_zero(expr, variable)
    zeros = [b for b in expr.atoms(sp.Add) if is_matrix(b) and b.xreplace({variable: value}) == 0]
    for bracket in zeros:
        expr = at_zero(expr.xreplace({bracket: variable}), variable)
    return normal(expr.xreplace({variable: value}))


def _solved(left: sp.Expr, linear_term: sp.Expr, right: sp.Expr) -> sp.Expr:
    """P^-1 C Q^-1. What stands before every term of C, or after, cancels first."""
    if linear_term == 0:
        return linear_term
    (scale, before), (other, after) = word(inverse(left)), word(inverse(right))
    terms = [word(term) for term in sp.Add.make_args(spread_out(linear_term))]
    if all(len(word(product(*before, *factors))[1]) < len(factors) for _, factors in terms):
        terms, before = [(c, word(product(*before, *factors))[1]) for c, factors in terms], []
    total = _gathered(sp.Add(*(sp.Mul(c, *factors) for c, factors in terms)))
    common, inside = common_factor(total)
    return normal(product(factored(scale * other * common), *before, inside, *after))


def _gathered(matrix: sp.Expr) -> sp.Expr:
    """With the coefficients of each matrix added up."""
    return collected(spread_out(matrix), is_matrix)


def _row(column: sp.Expr) -> sp.Expr:
    scalar, factors = word(column)
    return product(scalar, normal(Tp(sp.Mul(*factors))))


def _square(vector: sp.Expr, weight: sp.Expr) -> sp.Expr:
    return trace(product(_row(vector), weight, vector))


def _residual_in(expr: sp.Expr, variable: sp.Expr) -> sp.Expr | None:
    """The one bracket, such as y - w^T x, through which a row's expression holds the variable."""
    terms = split_terms(expr, variable)[0]
    found = outermost(sp.Tuple(*terms), lambda node: node.is_Add and holds(node, [variable]))
    return found[0] if len(found) == 1 else None
