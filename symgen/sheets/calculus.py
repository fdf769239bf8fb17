"""Notation that binds a variable: sums, integrals, derivatives and statistics of the sample."""

from collections.abc import Sequence
from itertools import groupby

import sympy as sp

from symgen.record import written
from symgen.sheets import tree
from symgen.sheets.conditions import relation
from symgen.sheets.functions import call
from symgen.sheets.linear import linear
from symgen.sheets.names import DIFFERENTIAL
from symgen.sheets.tree import APPLY, EQUALS, BigOperator, Fence, Glyph, Node, Scripts, grouped, row
from symgen.sheets.typesetter import Typesetter

PARTIAL = Glyph("∂")
OVER_A_VARIABLE = {
    written.ArgMax: "arg max",
    written.ArgMin: "arg min",
    written.MaxOver: "max",
    written.MinOver: "min",
    written.SumOver: "∑",
}


def calculus(notation: Typesetter, expr: sp.Basic) -> Node | None:
    layout = notation.layout
    match expr:
        case sp.Sum() | sp.Product():
            return _repeated(notation, "∑" if isinstance(expr, sp.Sum) else "∏", expr.function, expr.limits)
        case written.MatrixSum():
            return _repeated(notation, "∑", expr.args[0], [expr.args[1:]])
        case sp.Integral():
            body = grouped(layout(expr.function))
            for variable, *ends in expr.limits:
                limits = [linear(layout(end)) for end in ends]
                sign = BigOperator("∫", *limits) if len(limits) == 2 else BigOperator("∫", None, *limits)
                body = row(sign, APPLY, body, tree.THIN, DIFFERENTIAL, layout(variable))
            return body
        case written.IntegralOver():
            body, variable, *region = map(layout, expr.args)
            sign = BigOperator("∫", *map(linear, region))
            return row(sign, APPLY, grouped(body), tree.THIN, DIFFERENTIAL, variable)
        case written.Written() if type(expr) in OVER_A_VARIABLE:
            body, *where = map(layout, expr.args)
            below = linear(tree.joined(where, relation("in")))
            return row(BigOperator(OVER_A_VARIABLE[type(expr)], below), APPLY, grouped(body))
        case written.SampleMin() | written.SampleMax():
            name = "min" if isinstance(expr, written.SampleMin) else "max"
            return row(BigOperator(name, layout(expr.args[1])), APPLY, grouped(layout(expr.args[0])))
        case written.SampleQuantile():
            return _quantile(notation, *expr.args[:3])
        case written.Partial():
            runs = [(variable, sp.Integer(len(list(run)))) for variable, run in groupby(expr.args[1:])]
            return _derivative(notation, expr.args[0], runs)
        case sp.Derivative() | sp.Subs() if primed := _primed(notation, expr):
            return primed
        case sp.Derivative():
            return _derivative(notation, expr.expr, expr.variable_count)
        case sp.Subs():
            pairs = zip(expr.variables, expr.point, strict=True)
            point = tree.joined(row(layout(variable), EQUALS, layout(value)) for variable, value in pairs)
            return Scripts(Fence(layout(expr.expr), "[", "]"), linear(point))
    return None


def _repeated(notation: Typesetter, sign: str, body: sp.Expr, limits: Sequence[Sequence[sp.Expr]]) -> Node:
    node = grouped(notation.layout(body))
    for index, low, high in limits:
        shown = notation.layout(index)
        below, above = linear(row(shown, EQUALS, notation.layout(low))), linear(notation.layout(high))
        over_rows = low == 1 and notation.names.is_size(high)
        node = row(BigOperator(sign, below, above, shown if over_rows else None), APPLY, node)
    return node


def _quantile(notation: Typesetter, body: sp.Expr, level: sp.Expr, weight: sp.Expr) -> Node:
    head: Node = Glyph("median", "operator")
    if level != sp.S.Half:
        head = Scripts(Glyph("quantile", "operator"), linear(notation.layout(level)))
    if weight == 1:
        return call(head, notation.layout(body))
    weights = row(Glyph("weights ", "words"), notation.layout(weight))
    return call(head, row(notation.layout(body), tree.SEMICOLON, weights))


def _primed(notation: Typesetter, expr: sp.Derivative | sp.Subs) -> Node | None:
    """f'(a), for a named function of one argument."""
    slope = expr.expr if isinstance(expr, sp.Subs) else expr
    if not (isinstance(slope, sp.Derivative) and isinstance(slope.expr, sp.Function)):
        return None
    shown = notation.layout(slope.expr)
    if slope.expr.args != tuple(set(slope.variables)) or slope.derivative_count > 2 or not tree.is_call(shown):
        return None
    argument = expr.point[0] if isinstance(expr, sp.Subs) else slope.variables[0]
    head = Scripts(tree.items_of(shown)[0], sup=Glyph("′" * slope.derivative_count))
    return call(head, notation.layout(argument))


def _derivative(notation: Typesetter, body: sp.Expr, runs: Sequence[tuple[sp.Expr, sp.Expr]]) -> Node:
    def repeated(node: Node, times: sp.Expr) -> Node:
        return node if times == 1 else tree.raised(node, notation.layout(times))

    def variable(expr: sp.Expr) -> Node:
        node = notation.layout(expr)
        return Fence(node) if isinstance(node, tree.Row) else node

    top = repeated(PARTIAL, sum(times for _, times in runs))
    bottom = tree.joined((row(PARTIAL, repeated(variable(v), times)) for v, times in runs), tree.THIN)
    node = notation.layout(body)
    if isinstance(node, Glyph | tree.Accent) or isinstance(body, sp.Symbol | sp.Indexed | written.Call):
        return tree.Fraction(row(top, node), bottom)
    return row(tree.Fraction(top, bottom), APPLY, Fence(node) if tree.is_tall(node) and body.is_Mul else grouped(node))
