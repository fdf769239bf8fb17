"""Expectations under a log-density that is quadratic in the data, by completing the square."""

from dataclasses import replace
from itertools import product as combinations

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.integrals.matching import square_in
from symgen.algebra.matrices import Mat, Tp, Tr, normal, product, trace, transpose, word
from symgen.algebra.matrix_calculus import gradient
from symgen.algebra.nodes import Observed, bottom_up, varies
from symgen.algebra.roots import by_function
from symgen.algebra.simplifying import simplified
from symgen.algebra.spaces import Real
from symgen.algebra.tidy import multiplied_out
from symgen.solve.integrate.expectation.distribution import Distribution


class VectorSquare:
    """With y = centre + e, odd powers of e have mean zero, and E[e e^T] is the inverse of the curvature."""

    name = "square"

    def __init__(self, y: Mat, centre: sp.Expr, covariance: sp.Expr) -> None:
        self.y, self.centre, self.covariance = y, centre, covariance
        self.error = Mat(Observed("#error", real=True), *y.args[1:])

    @classmethod
    def of(cls, distribution: Distribution) -> "VectorSquare | None":
        (y, space), *others = distribution.data.items()
        if others or distribution.data_constraints or not (isinstance(y, Mat) and space == Real):
            return None
        square = square_in(distribution.log_density, y, distribution.signs)
        return square and cls(y, square.centre, square.covariance)

    def mean(self, expr: sp.Expr) -> sp.Expr | None:
        total = sp.S.Zero
        for term in sp.Add.make_args(distributed(normal(expr.xreplace({self.y: self.centre + self.error})))):
            moving, constant = sp.sift(sp.Mul.make_args(term), varies, binary=True)
            powers = [factor.as_base_exp() for factor in moving]
            if not all(isinstance(base, Tr) and power.is_Integer and 0 < power < 5 for base, power in powers):
                return None
            if (moment := self._moment([base for base, power in powers for _ in range(power)])) is None:
                return None
            total += sp.Mul(*constant) * moment
        return total

    def _moment(self, traces: list[sp.Expr]) -> sp.Expr | None:
        """Stein's identity: E[e^T h(e)] is the expected divergence of C h. One factor e goes at a time."""
        if not traces:
            return sp.S.One
        e, (first, *rest) = self.error, word(traces[0].args[0])[1]
        if first != Tp(e):
            first, *rest = word(transpose(traces[0].args[0]))[1]
        if first != Tp(e) or any(map(varies, rest[:-1])) or (varies(rest[-1]) and rest[-1] != e):
            return None
        others = sp.Mul(*traces[1:])
        own = trace(product(*rest[:-1], self.covariance)) * others if rest[-1] == e else sp.S.Zero
        if not traces[1:]:
            return own
        across = trace(product(normal(Tp(gradient(others, e))), self.covariance, *rest))
        return self.mean(own + across)


def distributed(expr: sp.Expr) -> sp.Expr:
    """A sum of products of traces, in which no bracket holds data."""

    def rule(node: sp.Expr) -> sp.Expr:
        if not (isinstance(node, Tr) and varies(node)):
            return node
        factors = [transpose(f.args[0]) if isinstance(f, Tp) else f for f in word(node.args[0])[1]]
        parts = [sp.sift(sp.Add.make_args(factor), varies, binary=True) for factor in factors]
        choices = [[*moving, *([sp.Add(*fixed)] if fixed else [])] for moving, fixed in parts]
        terms = [trace(normal(product(*choice))) for choice in combinations(*choices)]
        return sp.Add(*terms) if len(terms) == 1 else distributed(sp.Add(*terms))

    return multiplied_out(bottom_up(expr, rule))


def conditional_square(distribution: Distribution, y: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
    """The mean and variance of one number given the rest of the observation, where its log-density is quadratic."""
    if not y.is_Symbol or distribution.data[y] != Real or distribution.data_constraints:
        return None
    if (square := square_in(distribution.log_density, y, distribution.signs)) is None:
        return None
    precision = simplified(square.precision, distribution.signs)
    return simplified(square.linear_term / precision, distribution.signs), simplified(1 / precision, distribution.signs)


def without_square(distribution: Distribution, y: sp.Expr, centre: sp.Expr, variance: sp.Expr) -> Distribution:
    """The distribution of the rest."""
    log_density = distribution.log_density.xreplace({y: centre}) + sp.log(2 * sp.pi * variance) / 2
    return replace(
        distribution, log_density=log_density, data={x: space for x, space in distribution.data.items() if x != y}
    )


def gaussian_mean(expr: sp.Expr, y: sp.Expr, centre: sp.Expr, variance: sp.Expr) -> sp.Expr | None:
    """Over a normal y: of a polynomial in it, each of whose terms may have a factor exp(t y)."""
    e, t = sp.Dummy(real=True), sp.Dummy(real=True)
    total = sp.S.Zero
    for key, coefficient in by_function(expr.xreplace({y: centre + e}), e).items():
        tilts, rest = sp.sift(sp.Mul.make_args(key), lambda factor: isinstance(factor, sp.exp), binary=True)
        exponent = sp.Add(*(tilt.args[0] for tilt in tilts))
        (base, degree), rate = sp.Mul(*rest).as_base_exp(), derivative(exponent, e)
        if rate.has(e) or (base != 1 and not (base == e and degree.is_Integer and degree > 0)):
            return None
        moment = sp.exp(variance * t**2 / 2).diff(t, degree if base == e else 0).xreplace({t: rate})
        total += coefficient * sp.exp(exponent.xreplace({e: sp.S.Zero})) * moment
    return total
