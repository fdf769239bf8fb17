"""Kinks and jumps: places where a function of the data and the parameters is not smooth."""

from collections.abc import Collection, Sequence

import sympy as sp

from symgen.algebra.averages import separate
from symgen.algebra.calculus import derivative
from symgen.algebra.nodes import Avg, bottom_up, holds, varies
from symgen.algebra.signs import Signs
from symgen.algebra.tidy import factored, multiplied_out, shortest


def with_absolute_values(expr: sp.Expr, parameters: Collection[sp.Expr], signs: Signs) -> sp.Expr:
    """Write two pieces that meet with an absolute value: max(a, b) = (a + b + |a - b|)/2."""

    def rule(node: sp.Expr) -> sp.Expr:
        if isinstance(node, sp.Abs):
            return _absolute(node.args[0], signs)
        if not (varies(node) and holds(node, parameters) and len(node.args) == 2):
            return node
        if isinstance(node, sp.Le | sp.Ge) and signs.of(node.gts - node.lts) == 1:
            return sp.true  # It only repeats the support.
        if isinstance(node, sp.Max | sp.Min):
            a, b = node.args
            return _smooth_part(a, b) + _absolute(a - b, signs) / (2 if isinstance(node, sp.Max) else -2)
        if isinstance(node, sp.Piecewise) and hasattr(node.args[0].cond, "gts"):
            (a, when), (b, _) = node.args
            margin = when.gts - when.lts
            slope = factored(multiplied_out(a - b) / margin)
            if holds(margin, parameters) and not varies(slope):
                return _smooth_part(a, b) + slope * _absolute(margin, signs) / 2
        return node

    return bottom_up(expr, rule)


def _smooth_part(a: sp.Expr, b: sp.Expr) -> sp.Expr:
    rows, constants = sp.sift(sp.Add.make_args(multiplied_out((a + b) / 2)), varies, binary=True)
    logs, rest = sp.sift(constants, lambda term: term.has(sp.log), binary=True)
    return sp.Add(*logs) + factored(sp.Add(*rows, *rest))


def _absolute(expr: sp.Expr, signs: Signs) -> sp.Expr:
    """|c r| with the factors of known sign outside."""
    product = factored(expr) if expr.is_Add and not expr.has(sp.log) else expr
    outside, inside = sp.sift(
        sp.Mul.make_args(product), lambda part: bool(signs.of(part)) and (expr.is_Mul or not varies(part)), binary=True
    )
    if not outside:
        return sp.Abs(shortest(expr, product))
    return sp.Mul(*((signs.of(factor) or 1) * factor for factor in outside)) * sp.Abs(sp.Mul(*inside))


def has_row_kinks(expr: sp.Expr, unknowns: Sequence[sp.Expr]) -> bool:
    """Whether the rows put kinks in it, as a function of the unknowns."""
    kinks = expr.atoms(sp.Abs, sp.Max, sp.Min, sp.sign)
    return any(varies(kink) and holds(kink, unknowns) and has_corner(expr, kink) for kink in kinks)


def has_corner(expr: sp.Expr, node: sp.Expr) -> bool:
    """Whether an absolute value, extreme or sign may put a kink in an expression. |u| does not in |u|^3, nor in a
    case that excludes u = 0."""
    if not isinstance(node, sp.Abs):
        return True
    size = sp.Dummy(positive=True)
    rows = [mean.body for mean in expr.atoms(Avg) if mean.has(node)]
    return any(derivative(row.xreplace({node: size}), size).xreplace({size: sp.S.Zero}) != 0 for row in rows or [expr])


def as_difference(margin: sp.Expr, parameter: sp.Expr) -> tuple[sp.Expr, sp.Expr, sp.Expr] | None:
    """Read a row's expression as scale * (location - point), with the parameter only in the location."""
    parts = separate(margin, [parameter])
    offset = parts.pop(sp.S.One, sp.S.Zero)
    if not parts or offset.has(parameter):
        return None
    scale = next(iter(parts.values()))
    location = sp.Add(*(key * value / scale for key, value in parts.items()))
    return None if varies(location) or scale.has(parameter) else (scale, location, -offset / scale)


def breaks(expr: sp.Expr, parameters: Collection[sp.Expr]) -> list[sp.Expr]:
    """The expressions at whose zeros a row's term has a kink or a jump that the parameters move."""
    found: dict[sp.Expr, None] = {}
    for node in sp.preorder_traversal(expr):
        if isinstance(node, sp.Abs | sp.sign | sp.Heaviside):
            found[node.args[0]] = None
        elif isinstance(node, sp.Max | sp.Min):
            found |= {a - b: None for k, a in enumerate(node.args) for b in node.args[:k]}
        elif isinstance(node, sp.Rel):
            found[node.lhs - node.rhs] = None
    return [margin for margin in found if varies(margin) and holds(margin, parameters)]
