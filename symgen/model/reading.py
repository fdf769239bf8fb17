"""Take in the expressions that users write."""

from fractions import Fraction
from typing import Any

import sympy as sp

from symgen.runtime.errors import SymgenError

MAX_NODES = 2000
MAX_DEPTH = 40


def read_expression(written: Any, what: str) -> sp.Expr:
    try:
        expr = sp.sympify(written, strict=True)
    except sp.SympifyError:
        expr = None
    if isinstance(expr, sp.MatrixExpr | sp.MatrixBase):
        raise SymgenError(f"The {what} is a matrix, and must be a number. Wrap a 1x1 product in sp.Trace.")
    if not isinstance(expr, sp.Expr):
        raise SymgenError(
            f"The {what} must be a SymPy expression, not {type(written).__name__}. "
            "Build it from symbols made by sympy.symbols."
        )
    level, nodes = [expr], 0
    for _ in range(MAX_DEPTH):
        nodes += len(level)
        level = [arg for node in level for arg in node.args] if nodes <= MAX_NODES else []
    if nodes > MAX_NODES or level:
        raise SymgenError(
            f"The {what} is too large: the limit is {MAX_NODES} operations and symbols, nested {MAX_DEPTH} deep. "
            "Simplify it first."
        )
    return exact(expr)


def exact(expr: Any) -> Any:
    """Floats as the numbers that they were typed for: 0.5 is 1/2, and 2 * math.pi is 2 pi."""
    return expr.xreplace({number: _exact_number(float(number)) for number in expr.atoms(sp.Float)})


def _exact_number(number: float) -> sp.Expr:
    for power in (1, 2):
        for constant in (sp.S.One, sp.pi, 1 / sp.pi):
            target = abs(number) ** power / float(constant) if 1e-3 < abs(number) < 1e3 else 0.0
            ratio = Fraction(target).limit_denominator(1000)
            if target and abs(ratio / target - 1) < 1e-15:
                return sp.sign(number) * sp.root(sp.Rational(ratio) * constant, power)
    return sp.Rational(repr(number))


def variables_in(*exprs: sp.Basic) -> dict[str, sp.Basic]:
    """The free variables by name, with the lengths of axes. Symbols that differ only in assumptions are one."""
    found: dict[str, sp.Basic] = {}
    for expr in exprs:
        if isinstance(expr, sp.IndexedBase | sp.MatrixSymbol):
            found |= {expr.name: expr, **variables_in(*(expr.shape or ()))}
        elif isinstance(expr, sp.Symbol | sp.Idx):
            found[str(expr)] = expr
        else:
            bound = [str(limit[0]) for limit in getattr(expr, "limits", ())]
            found |= {name: variable for name, variable in variables_in(*expr.args).items() if name not in bound}
    return found
