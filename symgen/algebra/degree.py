"""How an expression depends on some variables, as far as its form shows."""

from collections.abc import Collection

import sympy as sp

from symgen.algebra.indexed import Over
from symgen.algebra.matrices import Tp, Tr
from symgen.algebra.nodes import Part, holds


def degree_in(expr: sp.Expr, variables: Collection[sp.Expr]) -> float:
    """As a polynomial in their entries. Infinite if it is none."""
    if not holds(expr, variables):
        return 0
    if isinstance(expr, Part) or not any(holds(part, variables) for part in expr.args):
        return 1
    if expr.is_Pow and expr.exp.is_Integer and expr.exp > 0:
        return int(expr.exp) * degree_in(expr.base, variables)
    if not isinstance(expr, sp.Add | sp.Mul | Over | Tr | Tp):
        return float("inf")
    return (sum if expr.is_Mul else max)(degree_in(part, variables) for part in expr.args)


def is_affine(expr: sp.Expr, variables: Collection[sp.Expr]) -> bool:
    return degree_in(expr, variables) <= 1
