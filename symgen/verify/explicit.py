"""A written expression as a NumPy function of the observed numbers, by SymPy's `lambdify` and not symgen's printer."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add, mul
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from symgen.algebra.masses import Restricted
from symgen.algebra.tails import Phi
from symgen.record.written import Indicator
from symgen.verify.evaluate import Values, value_of

_FUNCTIONS = {"Phi": special.ndtr, "LogPhi": special.log_ndtr, "Arccot": lambda z: np.arctan2(1, z)}


def vectorised(symbols: Sequence[sp.Expr], expr: Any) -> Callable[..., Any]:
    # NumPy takes no logarithm of an integer that is too long for it.
    numbers = {log: log.evalf(17) for log in expr.atoms(sp.log) if log.is_number}
    expr = expr.xreplace(numbers).xreplace({sp.zoo: -sp.oo})
    expr = expr.replace(sp.log, lambda z: sp.Function("LogPhi")(*z.args) if isinstance(z, Phi) else sp.log(z))
    return sp.lambdify(symbols, expr, [_FUNCTIONS, "scipy", "numpy"], docstring_limit=0)


def explicit(expr: sp.Basic, values: Values) -> Any:
    """At concrete sizes, with no sums or matrices left. Values may be numbers, symbols or arrays of either."""
    if isinstance(expr, sp.Indexed):
        return _entry(np.asarray(values[expr.base.name], object), [explicit(index, values) for index in expr.indices])
    if isinstance(expr, sp.MatrixSymbol):
        return sp.Matrix(*(int(explicit(length, values)) for length in expr.shape), list(np.ravel(values[expr.name])))
    if isinstance(expr, sp.Symbol):
        return _number(values[expr.name])
    if isinstance(expr, sp.Sum | sp.Product):
        *inner, (index, low, high) = expr.limits
        body = expr.func(expr.function, *inner) if inner else expr.function
        terms = [explicit(body, {**values, index.name: k}) for k in range(int(low), int(explicit(high, values)) + 1)]
        return (sp.Add if isinstance(expr, sp.Sum) else sp.Mul)(*terms)
    args = [explicit(arg, values) for arg in expr.args]
    if isinstance(expr, Restricted) and all(arg.is_number for arg in args):
        return sp.Float(value_of(expr.func(*args), {}))
    forms: dict[type, Callable[..., Any]] = {
        sp.MatMul: lambda *factors: reduce(mul, factors),
        sp.MatAdd: lambda *terms: reduce(add, terms),
        sp.Inverse: lambda matrix, _: matrix.inv(method="ADJ" if matrix.free_symbols else "LU"),
        sp.Transpose: lambda matrix: matrix.T,
        sp.Trace: lambda matrix: matrix.trace(),
        sp.Determinant: lambda matrix: matrix.det(method="berkowitz"),
        sp.Identity: sp.eye,
        Indicator: lambda condition: sp.Piecewise((1, condition), (0, True)),
    }
    return forms.get(type(expr), expr.func)(*args) if args else expr


def _number(value: Any) -> sp.Expr:
    return (
        sp.Integer(int(value))
        if isinstance(value, float | int | np.number) and float(value).is_integer()
        else sp.S(value)
    )


def _entry(array: Any, indices: list[sp.Expr]) -> sp.Expr:
    if not indices:
        return _number(array)
    if indices[0].is_Integer:
        return _entry(array[int(indices[0]) - 1], indices[1:])
    return sp.Piecewise(
        *((_entry(part, indices[1:]), sp.Eq(indices[0], k + 1)) for k, part in enumerate(array)), (0, True)
    )
