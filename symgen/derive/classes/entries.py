"""A worked example's discriminant in the entries of a short vector, and the curve on which it is zero."""

from collections.abc import Mapping
from typing import Any

import sympy as sp

from symgen.algebra.nodes import size
from symgen.algebra.signs import Signs
from symgen.algebra.simplifying import with_one_logarithm
from symgen.algebra.tidy import multiplied_out
from symgen.record.steps import Line, line
from symgen.record.written import InOrder
from symgen.verify.explicit import explicit

MOST_ENTRIES = 4
_LARGEST = 90


def in_entries(written: sp.Expr, values: Mapping[str, Any], entries: list[sp.Symbol], signs: Signs) -> sp.Expr | None:
    """A polynomial in the entries, with exact coefficients. None if it is none, or is long."""
    total = multiplied_out(explicit(written, values))
    if total.has(sp.nan, sp.zoo, sp.oo, -sp.oo) or not total.is_polynomial(*entries):
        return None
    terms = (
        with_one_logarithm(weight, signs) * sp.Mul(*map(pow, entries, powers))
        for powers, weight in sp.Poly(total, *entries, domain="EX").terms(order="grlex")
    )
    polynomial = InOrder(*terms)
    return polynomial if size(polynomial) < _LARGEST else None


def boundary_line(polynomial: sp.Expr, level: sp.Expr, entries: list[sp.Symbol]) -> Line | None:
    """Solved for the last entry in which it is linear, with decimals where the exact coefficients are not fractions."""
    total = sp.Add(*polynomial.args) - level if isinstance(polynomial, InOrder) else polynomial - level
    entry = next((x for x in reversed(entries) if (slope := total.diff(x)).is_number and slope != 0), None)
    if entry is None:
        return None
    terms = sp.Poly(multiplied_out(entry - total / total.diff(entry)), *entries, domain="EX").terms(order="grlex")
    is_exact = all(weight.is_Rational for _, weight in terms)
    parts = (
        (weight if is_exact else sp.Float(f"{float(weight):.4g}")) * sp.Mul(*map(pow, entries, powers))
        for powers, weight in terms
    )
    return line(entry, "=" if is_exact else "approx", InOrder(*parts))
