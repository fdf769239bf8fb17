"""Integrate a kernel over one variable, by the identity that fits it after a change of variable."""

from collections.abc import Iterator
from typing import NamedTuple

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.integrals.arrays import DirichletIntegrand, WishartIntegrand
from symgen.algebra.integrals.basis import BasisExpansion, per_entry
from symgen.algebra.integrals.gaussian import GaussianIntegrand
from symgen.algebra.integrals.integrand import Integrand
from symgen.algebra.integrals.matrix_gaussian import MatrixGaussianIntegrand
from symgen.algebra.integrals.scalar import BetaIntegrand, CircularIntegrand, GammaIntegrand, PowerIntegrand
from symgen.algebra.limits import limit_at
from symgen.algebra.logs import log_of
from symgen.algebra.matrices import Det, Inv, Mat, inverse, is_column, is_matrix, product, shape_of
from symgen.algebra.nodes import Observed, Statistic
from symgen.algebra.roots import at_end
from symgen.algebra.signs import Signs
from symgen.algebra.spaces import SIDES, Real, Space
from symgen.algebra.tidy import factored, multiplied_out, shortest, upright

MAX_CHANGES = 12
Form = tuple[type[Integrand], sp.Expr]
"""An identity, and u as a function of the variable."""


class Square(NamedTuple):
    """A log-kernel with the gradient linear_term - precision y."""

    precision: sp.Expr
    linear_term: sp.Expr

    @property
    def covariance(self) -> sp.Expr:
        return inverse(self.precision) if is_matrix(self.precision) else 1 / self.precision

    @property
    def centre(self) -> sp.Expr:
        return sp.Add(*(product(self.covariance, term) for term in sp.Add.make_args(self.linear_term) if term != 0))


def integrand_of(
    log_kernel: sp.Expr, variable: sp.Expr, space: Space, signs: Signs, with_jacobian: bool = True
) -> Integrand | None:
    """exp(log_kernel) in the form of an identity, or None where none fits.

    The variable is a symbol, the typical entry of an array, or a matrix. The result has the integral's `log_value`,
    the `margins` under which it converges, and the `mean()` of the variable. Without `with_jacobian`, it is read
    as a function of u with no Jacobian, which is the form that gives its `mode()`.
    """
    if sp.Tuple(space.low, space.high).has(sp.Piecewise):  # An end may be finite in one case and not in another.
        return None
    signs = signs if _depends_on_data(space) else signs.assuming({variable: space})
    for identity, inner in _forms(log_kernel, variable, space, signs):
        jacobian_term = log_jacobian(inner, variable, signs) if with_jacobian else sp.S.Zero
        found = identity(variable, space, signs, inner, jacobian_term, {}, sp.S.Zero).like(log_kernel, space)
        if found and not any(m.value.is_commutative and signs.of(m.value) in (0, -1) for m in found.margins):
            return found
    return None


def square_in(log_kernel: sp.Expr, variable: sp.Expr, signs: Signs) -> Square | None:
    """The completed square, where the kernel is quadratic in a real number or column itself."""
    if isinstance(variable, Mat) and not is_column(variable):
        return None
    identity = MatrixGaussianIntegrand if isinstance(variable, Mat) else GaussianIntegrand
    found = identity(variable, Real, signs, variable, sp.S.Zero, {}, sp.S.Zero).like(log_kernel, Real)
    return Square(next(iter(found.constants.values())), found.linear_term) if found else None


def log_jacobian(inner: sp.Expr, variable: sp.Expr, signs: Signs) -> sp.Expr:
    """log |du/d variable|."""
    if isinstance(variable, Mat):
        return -(shape_of(variable)[0] + 1) * sp.log(Det(variable)) if isinstance(inner, Inv) else sp.S.Zero
    grad = derivative(inner, variable)
    return log_of(upright(factored((signs.of(grad) or 1) * grad), signs), signs)


def _depends_on_data(space: Space) -> bool:
    """As an end that is the sample's maximum does."""
    return sp.Tuple(space.low, space.high).has(Statistic, Observed)


def _forms(log_kernel: sp.Expr, variable: sp.Expr, space: Space, signs: Signs) -> Iterator[Form]:
    if space.definite:
        yield from ((WishartIntegrand, inner) for inner in (variable, Inv(variable)))
    elif isinstance(variable, Mat):
        yield from [(MatrixGaussianIntegrand, variable)] if space == Real else []
    elif space.simplex or space.circular:
        yield DirichletIntegrand if space.simplex else CircularIntegrand, variable
    elif not space.discrete and (parts := per_entry(log_kernel, variable)):
        changes = list(BasisExpansion(parts[0], variable, space, signs).parts())
        for change in changes[:MAX_CHANGES]:
            yield from _ranges(change, variable, space, signs)


def _ranges(change: sp.Expr, variable: sp.Expr, space: Space, signs: Signs) -> Iterator[Form]:
    """The identities whose range a monotone function covers, once it is shifted and scaled."""
    if not (grad := signs.of(derivative(change, variable))):
        return
    rising = grad * change
    low, high = (_limit(rising, variable, space, side, signs) for side in SIDES)
    if low is None or high is None:
        return
    if low.is_infinite and high.is_infinite:
        yield GaussianIntegrand, rising
    elif low.is_infinite or high.is_infinite:
        end, falling = (high, rising) if low.is_infinite else (-low, -rising)
        symbolic = not space.end(1 if low.is_infinite else -1).is_number
        yield from [(PowerIntegrand, falling)] if symbolic else []
        yield from [(GammaIntegrand, multiplied_out(end - falling))] if not _depends_on_data(space) else []
        yield from [(PowerIntegrand, falling)] if not symbolic else []
    elif not _depends_on_data(space):
        fraction = (rising - low) / (high - low)
        yield BetaIntegrand, shortest(fraction, factored(fraction))


def _limit(function: sp.Expr, variable: sp.Expr, space: Space, side: int, signs: Signs) -> sp.Expr | None:
    if (value := at_end(function, variable, space, side, signs)) is not None:
        return value
    # A limit of zero is one that limit_at does not report.
    lifted = limit_at(function + 2, variable, space.end(side), side, signs)
    return None if lifted is None else lifted - 2
