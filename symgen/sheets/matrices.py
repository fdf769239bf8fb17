"""Vectors and matrices. Their sums and products are arithmetic like any other."""

import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement

from symgen.record.written import AsMatrix, Subscripted, Vec
from symgen.sheets.factors import is_scalar_trace
from symgen.sheets.functions import call
from symgen.sheets.linear import linear
from symgen.sheets.tree import Fence, Glyph, Grid, Infix, Node, Scripts, grouped, is_call, items_of, joined, raised, row
from symgen.sheets.typesetter import Typesetter


def matrices(notation: Typesetter, expr: sp.Basic) -> Node | None:
    layout = notation.layout
    match expr:
        case sp.MatrixBase():
            return Grid("matrix", tuple(tuple(map(layout, entries)) for entries in expr.tolist()))
        case sp.BlockMatrix():
            return layout(expr.blocks)
        case sp.KroneckerProduct():
            return joined((grouped(layout(factor)) for factor in expr.args), Infix("⊗", "sign"))
        case Vec():
            return call(Glyph("vec", "operator"), layout(expr.args[0]))
        case sp.MatrixSymbol():
            return notation.names.shown(expr.name, bold=True).node()
        case Subscripted():
            return notation.subscripted(expr.args[0], expr.args[1:], bold=True)
        case MatrixElement():
            parent, *indices = expr.args
            if parent.shape == (1, 1):
                return layout(parent) if isinstance(parent, sp.MatrixSymbol) else Fence(layout(parent))
            # SymPy counts rows and columns from 0, and a sheet from 1.
            indices = [index + 1 for index in indices[: 1 if parent.shape[1] == 1 else 2]]
            if isinstance(parent, Subscripted):
                parent, indices = parent.args[0], [*parent.args[1:], *indices]
            return notation.subscripted(parent, indices)
        case sp.Transpose():
            return _raised(notation, expr.arg, Glyph("⊤"))
        case sp.MatPow():
            return _raised(notation, expr.base, linear(layout(expr.exp)))
        case sp.Identity():
            return Glyph("I", "bold")
        case sp.ZeroMatrix():
            return Glyph("0", "bold")
        case sp.OneMatrix():
            return Glyph("1", "bold")
        case sp.Trace():
            return layout(expr.arg) if is_scalar_trace(expr) else call(Glyph("tr", "operator"), layout(expr.arg))
        case sp.Determinant():
            return Fence(layout(expr.arg), "|", "|")
        case sp.DiagMatrix() | sp.DiagonalOf():
            return call(Glyph("diag", "operator"), layout(expr.args[0]))
    return None


def _raised(notation: Typesetter, matrix: sp.Basic, exponent: Node) -> Node:
    """diag(v) and Cov(a, b) need no further brackets."""
    node = notation.layout(matrix)
    if isinstance(matrix, sp.DiagMatrix | AsMatrix) and is_call(node):
        name, arguments = items_of(node)
        return row(name, Scripts(arguments, sup=exponent))
    return raised(node, exponent)
