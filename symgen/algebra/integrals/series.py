"""Sums over whole numbers: a few terms, a polynomial, and the binomial and exponential series."""

from typing import NamedTuple

import sympy as sp

from symgen.algebra.exponentials import exponentiated
from symgen.algebra.integrals.antiderivatives import MAX_DEGREE
from symgen.algebra.integrals.euler import gamma_ratio
from symgen.algebra.logs import as_gammas, expand_logs, log_of
from symgen.algebra.nodes import at, size
from symgen.algebra.signs import MAX_SIZE, Signs
from symgen.algebra.spaces import Space
from symgen.algebra.tidy import factored, multiplied_out, upright


class BinomialSeries(NamedTuple):
    """Term k + 1 over term k is (growth k + first)/(k + 1), counting from 0.

    The sum is the term at 0 times (1 - growth)^(-first/growth), or times exp(first) with no growth.
    """

    growth: sp.Expr
    first: sp.Expr
    log_total: sp.Expr


def finite_sum(expr: sp.Expr, t: sp.Symbol, space: Space, signs: Signs) -> sp.Expr | None:
    """Term by term over a few points, or of a polynomial between any finite ends."""
    if points := signs.assuming({t: space}).points(t):
        total = sp.Add(*(at(expr, t, point) for point in points))
        return None if total.has(sp.nan, sp.zoo) else total
    if space.step != 1 or space.low.is_infinite or space.high.is_infinite or not expr.is_polynomial(t):
        return None
    terms = [term.as_coeff_exponent(t) for term in sp.Add.make_args(multiplied_out(expr))]
    if any(scale.has(t) or k > MAX_DEGREE for scale, k in terms):
        return None
    return sp.Add(
        *(c * (sp.bernoulli(k + 1, space.high + 1) - sp.bernoulli(k + 1, space.low)) / (k + 1) for c, k in terms)
    )


def binomial_series(log_term: sp.Expr, t: sp.Symbol, space: Space, signs: Signs) -> BinomialSeries | None:
    """For a sum that is known to converge."""
    if space.step != 1 or space.low.is_infinite:
        return None
    k = sp.Dummy(nonnegative=True)
    log_term = expand_logs(as_gammas(log_term), signs)
    ratio = sp.Mul(*(_ratio(term, t) for term in sp.Add.make_args(multiplied_out(log_term)) if term.has(t)))
    if size(ratio) > MAX_SIZE:
        return None
    line = factored(ratio.xreplace({t: space.low + k}) * (k + 1))
    growth, first = (upright(factored(part), signs) for part in (line.diff(k), line.xreplace({k: sp.S.Zero})))
    if growth.has(k) or first.has(sp.nan, sp.zoo) or first == 0:
        return None
    # A finite range must stop where the series itself does.
    if not space.high.is_infinite and factored(growth * (space.high - space.low) + first) != 0:
        return None
    rest = first if growth == 0 else factored(-first / growth) * log_of(upright(factored(1 - growth), signs), signs)
    log_total = at(log_term, t, space.low) + rest
    return None if log_total.has(sp.nan, sp.zoo) else BinomialSeries(growth, first, log_total)


def _ratio(term: sp.Expr, t: sp.Symbol) -> sp.Expr:
    """exp(term) at t + 1, over its value at t."""
    scale, moving = term.as_independent(t, as_Add=False)
    if isinstance(moving, sp.loggamma):
        return gamma_ratio(moving.args[0].xreplace({t: t + 1}), moving.args[0]) ** scale
    return exponentiated(multiplied_out(term.xreplace({t: t + 1}) - term))
