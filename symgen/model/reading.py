"""Take in the expressions that users write."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.nodes import LARGEST_FACTORIAL
from symgen.runtime.errors import SymgenError

MAX_NODES = 2000
MAX_DEPTH = 40
MAX_DIGITS = 1000
POWER_REMEDY = "In Python ^ is not a power: write x**2."
FACTORS = (sp.S.One, sp.pi, 1 / sp.pi)
"""A float may be a small fraction times one of these, or the square root of that."""
LONE_CONSTANTS = (sp.E, 1 / sp.E, sp.log(2), sp.log(10), sp.log(sp.pi), sp.log(2 * sp.pi), sp.log(2 * sp.pi) / 2)


def read_expression(written: Any, what: str) -> sp.Expr:
    try:
        expr = sp.sympify(written, strict=True)
    except sp.SympifyError:
        expr = None
    if isinstance(expr, sp.MatrixExpr | sp.MatrixBase):
        raise SymgenError(f"The {what} is a matrix, and must be a number. Wrap a 1x1 product in sp.Trace.")
    if isinstance(expr, sp.Xor):
        raise SymgenError(f"The {what} is {expr}. {POWER_REMEDY}")
    if hasattr(expr, "pspace"):
        raise SymgenError(f"The {what} is a random variable. Pass it to sg.Family.from_stats.")
    if not isinstance(expr, sp.Expr):
        raise SymgenError(
            f"The {what} must be a SymPy expression, not {type(written).__name__}. "
            "Build it from symbols made by sympy.symbols."
        )
    return exact(bounded(expr, what))


def bounded(expr: Any, what: str) -> Any:
    """Refuse what is too large to work with, or is no formula at all."""
    level, nodes = [expr], 0
    for _ in range(MAX_DEPTH):
        nodes += len(level)
        level = [arg for node in level for arg in node.args] if nodes <= MAX_NODES else []
    if nodes > MAX_NODES or level:
        raise SymgenError(
            f"The {what} is too large: the limit is {MAX_NODES} operations and symbols, nested {MAX_DEPTH} deep. "
            "Simplify it first."
        )
    if any(max(abs(number.p), number.q) > 10**MAX_DIGITS for number in expr.atoms(sp.Rational)):
        raise SymgenError(f"The {what} holds a number of over {MAX_DIGITS} digits. Make it a symbol in known.")
    if expr.has(sp.nan, sp.zoo):
        raise SymgenError(f"The {what} holds an undefined number. Look for a division by zero, or a NaN.")
    if any(isinstance(arg, sp.Xor) for node in expr.atoms(sp.Function, sp.Pow) for arg in node.args):
        raise SymgenError(f"The {what} holds ^. {POWER_REMEDY}")
    return expr


def in_huge_numbers(expr: sp.Expr, numbers: Mapping[str, sp.Expr]) -> list[str]:
    """The names whose values would make SymPy work out a huge factorial, or a power or root of huge degree."""
    rough = {symbol: numbers[symbol.name].evalf() for symbol in expr.atoms(sp.Symbol) if symbol.name in numbers}
    exponents = [power.exp for power in expr.atoms(sp.Pow)]
    arguments = [arg for node in expr.atoms(sp.gamma, sp.loggamma, sp.factorial, sp.beta) for arg in node.args]
    sizes = {part: abs(value) for part in exponents + arguments if (value := part.xreplace(rough)).is_Number}
    huge = [part for part, size in sizes.items() if size > LARGEST_FACTORIAL]
    huge += [part for part in exponents if 0 < sizes.get(part, 1) < 1 / LARGEST_FACTORIAL**2]
    return sorted({symbol.name for part in huge for symbol in part.free_symbols})


def read_array(written: Any, name: str, shape: tuple[sp.Expr, ...]) -> np.ndarray:
    """Finite numbers. As in a fit, a column or row vector has one axis."""
    lengths = [length for length in shape if length != 1] or [1]
    try:
        array = np.array(written, float)
    except (TypeError, ValueError):
        array = np.array(math.nan)
    if array.ndim > len(lengths) or not shape:
        array = np.atleast_1d(array.squeeze())
    stated: dict[Any, int] = {}
    fits = array.ndim == len(lengths) and all(
        count == (length if sp.S(length).is_Integer else stated.setdefault(length, count)) and count
        for length, count in zip(lengths, array.shape, strict=True)
    )
    if not (fits and np.isfinite(array).all()):
        axes = ", ".join(map(str, lengths))
        raise SymgenError(f"Cannot fix {name} at {written}. Give finite numbers, in an array of shape ({axes}).")
    return array


def exact(expr: Any) -> Any:
    """Floats as the numbers that they were typed for: 0.5 is 1/2, and 2 * math.pi is 2 pi."""
    return expr.xreplace({number: _exact_number(float(number)) for number in expr.atoms(sp.Float)})


def _exact_number(number: float) -> sp.Expr:
    for constant in LONE_CONSTANTS:
        if math.isclose(abs(number), constant, rel_tol=1e-15):
            return constant if number > 0 else -constant
    for power in (1, 2):
        for constant in FACTORS:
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
