"""SymPy writes `(x.T * A * x)[0, 0]` as sums over entries. Read them back as the product that the user wrote."""

import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement


class _NoProduct(Exception):
    pass


def with_inner_products(expr: sp.Basic) -> sp.Basic:
    """With each such sum as the trace of a product. Any other sum stays as it is."""
    if not (isinstance(expr, sp.Sum) and expr.has(MatrixElement)):
        args = tuple(map(with_inner_products, expr.args))
        return expr if args == expr.args else expr.func(*args)
    (index, low, high), *inner = expr.limits
    others = [limit[0] for limit in inner]
    left, right = sp.sift(sp.Mul.make_args(expr.function), lambda f: f.has(index) and not f.has(*others), binary=True)
    if not inner:
        left, right = left[:1], left[1:] + right
    try:
        first = _column(sp.Mul(*left), index)
        second = _column(sp.Sum(sp.Mul(*right), *inner) if inner else sp.Mul(*right), index)
    except _NoProduct:
        return expr
    return sp.Trace(first.T * second) if (low, high + 1) == (0, first.rows) else expr


def _column(entry: sp.Expr, index: sp.Symbol) -> sp.MatrixExpr:
    """The column that has this entry at the index."""
    if isinstance(entry, MatrixElement) and entry.args[1:] in ((index, 0), (0, index)) and 1 in entry.parent.shape:
        return entry.parent if entry.i == index else entry.parent.T
    if entry.is_Add:
        return sp.MatAdd(*(_column(term, index) for term in entry.args))
    body, limits = (entry.function, entry.limits) if isinstance(entry, sp.Sum) else (entry, ())
    own, rest = sp.sift(sp.Mul.make_args(body), lambda factor: factor.has(index), binary=True)
    if len(own) != 1 or not (limits or rest):
        raise _NoProduct
    if not limits:
        return sp.Mul(*rest) * _column(own[0], index)
    for limit in limits if isinstance(own[0], MatrixElement) else ():
        matrix = own[0].parent if own[0].i == index else own[0].parent.T
        if set(own[0].args[1:]) == {index, limit[0]} and limit[1:] == (0, matrix.cols - 1):
            others = [other for other in limits if other != limit]
            return matrix * _column(sp.Sum(sp.Mul(*rest), *others) if others else sp.Mul(*rest), limit[0])
    raise _NoProduct
