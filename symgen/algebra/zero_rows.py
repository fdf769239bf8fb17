"""Rows in which a column is zero, as a control's dose is. They take the formula's limit, as a case of their own.

Without it, the derivatives of x^k, (c/x)^k or a function of log x would be NaN there.
"""

import sympy as sp

from symgen.algebra.nodes import Observed, Part, Statistic
from symgen.algebra.signs import Signs
from symgen.algebra.tails import Cdf, with_phi


def with_zero_cases(expr: sp.Expr, signs: Signs) -> sp.Expr:
    """With a case in each smallest part that is singular at a column's zero, and has a finite limit there."""

    def cased(node: sp.Expr, column: sp.Expr) -> tuple[sp.Expr, bool]:
        """And whether it is still singular."""
        if not node.args or not node.has(column) or _has_zero_case(node, column):
            return node, False
        args, singular = zip(*(cased(arg, column) for arg in node.args), strict=True)
        result = node if args == node.args else node.func(*args)
        if isinstance(node, Statistic | Part) or not (any(singular) or _is_singular(node, column)):
            return result, False
        limit = finite_limit(node, column, signs)
        return (result, True) if limit is None else (with_zero_case(node, column, limit), False)

    for column in singular_columns(expr, signs):
        expr = cased(expr, column)[0]
    return expr


def singular_columns(expr: sp.Expr, signs: Signs) -> list[sp.Expr]:
    """Those that may be zero, and are inside a logarithm or a power with a symbol for its exponent."""
    spaces = {column: signs.space_of(column) for column in sorted(expr.atoms(Observed), key=str)}
    return [
        column
        for column, space in spaces.items()
        if space and space.low == 0 and not space.low_open
        if any(_is_singular(node, column) for node in expr.atoms(sp.Pow, sp.Function))
    ]


def with_zero_case(expr: sp.Expr, column: sp.Expr, limit: sp.Expr) -> sp.Expr:
    return sp.Piecewise((limit, sp.Eq(column, 0, evaluate=False)), (expr, True))


def finite_limit(expr: sp.Expr, column: sp.Expr, signs: Signs) -> sp.Expr | None:
    """As the column falls to zero. None unless that is plain."""
    if not (isinstance(expr, sp.Expr) and expr.is_commutative) or expr.has(Statistic, Part):
        return None
    limit = _limit(expr, column, signs)
    return None if limit.has(sp.nan, sp.zoo, sp.oo, -sp.oo) else with_phi(limit)


def _has_zero_case(node: sp.Expr, column: sp.Expr) -> bool:
    return isinstance(node, sp.Piecewise) and node.args[0].cond == sp.Eq(column, 0, evaluate=False)


def _is_singular(node: sp.Expr, column: sp.Expr) -> bool:
    if node.is_Pow and not node.exp.is_number:
        argument = node.base
    elif isinstance(node, sp.log | sp.lowergamma | sp.uppergamma):
        argument = node.args[-1]
    else:
        return False
    return any(factor.as_base_exp()[0] == column for factor in sp.Mul.make_args(argument))


def _limit(node: sp.Expr, column: sp.Expr, signs: Signs) -> sp.Expr:
    """It leaves an infinity or a NaN where the limit is not plain."""
    if node == column or not node.has(column):
        return sp.S.Zero if node == column else node
    if _has_zero_case(node, column):
        return node.args[0].expr
    if not all(isinstance(arg, sp.Expr) for arg in node.args):
        return sp.nan if singular_columns(node, signs) else node.xreplace({column: sp.S.Zero})
    args = [_limit(arg, column, signs) for arg in node.args]
    infinite = [arg for arg in args if arg in (sp.oo, -sp.oo)]
    finite = [arg for arg in args if arg not in infinite]
    if any(arg.has(sp.nan, sp.zoo, sp.oo, -sp.oo) for arg in finite):
        return sp.nan

    def sign(value: sp.Expr) -> sp.Expr:
        return sp.S.One if signs.strictly(value) else -sp.S.One if signs.strictly(-value) else sp.nan

    if node.is_Pow and args[0] in (0, sp.oo) and args[1] in finite:
        growth = sign(args[1] if args[0] else -args[1])
        return sp.S.Zero if growth == -1 else sp.oo if growth == 1 and signs.of(node.base) == 1 else sp.nan
    if isinstance(node, sp.log) and args[0] == 0:
        return -sp.oo
    if infinite and (node.is_Add or node.is_Mul):
        return sp.Add(*infinite) if node.is_Add else sp.Mul(*infinite, sign(sp.Mul(*finite)))
    if infinite and isinstance(node, Cdf):
        return sp.S.One if args[0] > 0 else sp.S.Zero
    return node.func(*args)
