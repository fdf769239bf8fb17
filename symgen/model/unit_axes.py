"""An observed vector of length one. Matrix algebra would take its blocks for rows, columns and numbers."""

from collections.abc import Callable, Iterable
from typing import Any

import sympy as sp

from symgen.runtime.errors import SymgenError


class _Axes:
    """Which axes of a formula's matrices must have the same length. A block matrix's axis is a tuple of axes."""

    def __init__(self) -> None:
        self._same: dict[Any, Any] = {}

    def find(self, axis: Any) -> Any:
        return self.find(self._same[axis]) if axis in self._same else axis

    def join(self, *axes: Any) -> Any:
        first, *others = map(self.find, axes)
        for other in others:
            if isinstance(first, tuple) and isinstance(other, tuple):
                first = tuple(self.join(*pair) for pair in zip(first, other, strict=False))
            elif other != first and not isinstance(first, tuple) and not isinstance(other, tuple):
                self._same[other] = first
        return first

    def of(self, expr: sp.Basic) -> tuple[Any, Any]:
        if isinstance(expr, sp.MatrixSymbol):
            return f"rows of {expr.name}", f"columns of {expr.name}"
        if isinstance(expr, sp.BlockMatrix):
            grid = [[self.of(block) for block in row] for row in expr.blocks.tolist()]
            rows = [self.join(*(axes[0] for axes in row)) for row in grid]
            columns = [self.join(*(axes[1] for axes in column)) for column in zip(*grid, strict=True)]
            return tuple(rows) if rows[1:] else rows[0], tuple(columns) if columns[1:] else columns[0]
        found = [(self.of(arg), isinstance(arg, sp.MatrixExpr)) for arg in expr.args]
        parts = [axes for axes, is_matrix in found if is_matrix]
        if not parts:
            return object(), object()
        if isinstance(expr, sp.MatMul):
            for before, after in zip(parts, parts[1:], strict=False):
                self.join(before[1], after[0])
            return parts[0][0], parts[-1][1]
        if isinstance(expr, sp.MatAdd):
            return self.join(*(rows for rows, _ in parts)), self.join(*(columns for _, columns in parts))
        return parts[0][::-1] if isinstance(expr, sp.Transpose) else (self.join(*parts[0]),) * 2


def with_named_lengths(
    formula: sp.Expr, data: Iterable[Any], fresh: Callable[[], str]
) -> tuple[sp.Expr, dict[sp.MatrixSymbol, sp.MatrixSymbol]]:
    """The formula with a symbol for the length of each such vector, and the matrices that took that length."""
    short = [key for key in data if isinstance(key, sp.MatrixSymbol) and key.shape == (1, 1)]
    if not short:
        return formula, {}
    axes = _Axes()
    axes.of(formula)
    lengths = {axes.find(axes.of(vector)[0]): sp.Symbol(fresh()) for vector in short}
    longer: dict[sp.MatrixSymbol, sp.MatrixSymbol] = {}
    for matrix in formula.atoms(sp.MatrixSymbol):
        shape = tuple(lengths.get(axes.find(axis), n) for axis, n in zip(axes.of(matrix), matrix.shape, strict=True))
        longer |= {matrix: sp.MatrixSymbol(matrix.name, *shape)} if shape != matrix.shape else {}
    try:
        if all(longer[vector].cols == 1 for vector in short):
            return formula.xreplace(longer | {sp.Identity(1): sp.Identity(longer[short[0]].rows)}), longer
    except ValueError:
        pass
    raise SymgenError(
        f"{short[0]} has length one, and the density does not use it as it would a longer vector. "
        "Declare it as a Symbol, or give it a symbolic length."
    )
