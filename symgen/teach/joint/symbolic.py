"""Arithmetic inside an expectation, where the entries of latent variables are symbols."""

from collections.abc import Callable
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.nodes import symbol_of
from symgen.algebra.tensors import InverseEntry, LogDet, Symmetric
from symgen.model.nodes import Node
from symgen.teach import operations
from symgen.teach.joint.question import Unjudged
from symgen.teach.operations import entrywise, is_array, is_square

_MOST_POWER = 20
_BY_ENTRY: dict[str, Callable[..., Any]] = {name: getattr(sp, name) for name in ("log", "exp", "sqrt", "loggamma")}
_BY_ENTRY |= {"gamma": sp.gamma, "square": lambda v: v**2, "sigmoid": lambda v: 1 / (1 + sp.exp(-v))}
_BY_ENTRY |= {"abs": sp.Abs, "log1p": lambda v: sp.log(1 + v)}
_LINEAR = ("tr", "diag", "transpose", "outer", "dot", "vec", "kron")


def is_symbolic(*values: Any) -> bool:
    return any(isinstance(entry, sp.Basic) for value in values for entry in np.asarray(value, object).flat)


def name_of(entry: sp.Expr) -> str:
    return str(symbol_of(entry).name)


def entries(node: Node, value: Any) -> Any:
    found = np.empty(np.shape(value), object)
    for place in np.ndindex(found.shape):
        found[place] = node.at(*(sp.Integer(k + 1) for k in place))
    return found[()]


def _as_multiple(matrix: np.ndarray) -> tuple[sp.Expr, sp.Expr]:
    """A number, and the first entry of the variable that it multiplies."""
    for first in sp.sympify(matrix[0, 0]).atoms(Symmetric) if is_square(matrix) else ():
        scale = matrix[0, 0] / first
        if not scale.has(Symmetric) and len(set((matrix / _like(first, type(first), len(matrix))).flat)) == 1:
            return scale, first
    raise Unjudged("It takes the expectation of an inverse or a determinant that could not be worked out.")


def _like(entry: sp.Expr, kind: type, size: int) -> np.ndarray:
    axis = [sp.Integer(k + 1) for k in range(size)]
    return np.array([[kind(*entry.args[:-2], a, b) for b in axis] for a in axis], object)


def _is_diagonal(matrix: np.ndarray) -> bool:
    return is_square(matrix) and not any(map(bool, matrix[~np.eye(len(matrix), dtype=bool)]))


def inverse(value: Any) -> Any:
    if not is_array(value) or not is_symbolic(value):
        return operations.inverse(value)
    if _is_diagonal(value):
        return np.diag(1 / np.diag(value))
    scale, first = _as_multiple(value)
    return _like(first, Symmetric if isinstance(first, InverseEntry) else InverseEntry, len(value)) / scale


def determinant(value: Any) -> Any:
    if not is_array(value) or not is_symbolic(value):
        return operations.determinant(value)
    if _is_diagonal(value):
        return sp.Mul(*np.diag(value))
    scale, first = _as_multiple(value)
    return scale ** len(value) * sp.exp((-1 if isinstance(first, InverseEntry) else 1) * LogDet(*first.args[:-2]))


def power(base: Any, exponent: Any) -> Any:
    if is_array(exponent):
        return entrywise(power, base, exponent)
    if not is_symbolic(exponent):
        if abs(exponent) > _MOST_POWER:
            raise Unjudged("It takes the expectation of too high a power.")
        exponent = sp.Rational(str(float(exponent)))
    if is_square(base):
        if exponent != -1:
            raise Unjudged("It takes the expectation of a power of a matrix.")
        return inverse(base)
    return entrywise(lambda entry: sp.sympify(entry) ** exponent, base)


def called(function: str, *args: Any) -> Any:
    if function in _LINEAR:
        return operations.WHOLE[function](*args)
    if not args[1:]:
        if function == "det" or function == "bars" and is_square(args[0]):
            return determinant(args[0])
        if function == "inv":
            return inverse(args[0])
        if function == "norm":
            return sp.sqrt(np.sum(args[0] * args[0]))
        if own := _BY_ENTRY.get(function.replace("bars", "abs")):
            return entrywise(own, args[0])
    raise Unjudged(f"The expectation of {function} could not be worked out.")
