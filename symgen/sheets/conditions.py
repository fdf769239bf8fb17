"""Relations, logic, cases and sets."""

from itertools import permutations
from math import floor, log10

import sympy as sp
from sympy.core.relational import Relational

from symgen.record import written
from symgen.sheets import tree
from symgen.sheets.linear import linear
from symgen.sheets.tree import DOTS, Fence, Glyph, Infix, Node, Scripts, joined, row
from symgen.sheets.typesetter import Typesetter

_SIGNS = {"==": "=", "<=": "≤", ">=": "≥", "!=": "≠", "in": "∈", "to": "→", "approx": "≈"}
_SIGNS |= {"implies": "⟹", "iff": "⟺", "distributed": "∼", "proportional": "∝"}
_SIGNS |= {"approx distributed": "∼a", "to in distribution": "→d", "to in probability": "→p"}
REALS, INTEGERS = Glyph("ℝ"), Glyph("ℤ")


def relation(name: str) -> Infix:
    return Infix(_SIGNS.get(name, name), "relation")


def conditions(notation: Typesetter, expr: sp.Basic) -> Node | None:
    layout = notation.layout
    match expr:
        case Relational():
            return row(layout(expr.lhs), relation(expr.rel_op), layout(expr.rhs))
        case sp.Contains():
            return row(layout(expr.args[0]), relation("in"), layout(expr.args[1]))
        case sp.And() | sp.Or():
            if isinstance(expr, sp.And) and (chain := _chain(notation, expr)):
                return chain
            parts = (Fence(layout(arg)) if isinstance(arg, sp.And | sp.Or) else layout(arg) for arg in expr.args)
            return joined(parts, Infix("and" if isinstance(expr, sp.And) else "or", "comma"))
        case sp.Not():
            return row(Glyph("not ", "words"), Fence(layout(expr.args[0])))
        case sp.logic.boolalg.BooleanAtom():
            return Glyph("true" if expr else "false", "words")
        case sp.Piecewise():
            return tree.Grid("cases", tuple((layout(value), _case(notation, when)) for value, when in expr.args))
        case written.Indicator():
            return row(Glyph("1", "bold"), Fence(layout(expr.args[0]), "[", "]"))
    return None


def _are_alike(*ends: sp.Float) -> bool:
    """Whether one number of decimal places suits them all."""
    least, most = min(map(abs, ends)), max(map(abs, ends))
    return bool(1e-3 < most < 1e5 and most < 1000 * least)


def sets(notation: Typesetter, expr: sp.Basic) -> Node | None:
    layout = notation.layout
    match expr:
        case sp.Interval() if (expr.start, expr.end) == (-sp.oo, sp.oo):
            return REALS
        case sp.Interval():
            ends = joined([layout(expr.start), layout(expr.end)])
            return Fence(ends, "(" if expr.left_open else "[", ")" if expr.right_open else "]")
        case written.Between(args=(sp.Float() as low, sp.Float() as high)) if _are_alike(low, high):
            places = 5 - floor(log10(max(abs(low), abs(high))))
            digits = [Glyph(f"{abs(float(end)):.{places}f}", "number") for end in (low, high)]
            signed = (
                row(tree.NEGATIVE, shown) if end < 0 else shown for shown, end in zip(digits, expr.args, strict=True)
            )
            return Fence(joined(signed), "[", "]")
        case written.Between():
            return Fence(joined(map(layout, expr.args)), "[", "]")
        case written.WholeNumbers():
            return _whole_numbers(notation, *expr.args)
        case sp.Range() if expr.step == 1:
            return _whole_numbers(notation, expr.start, expr.stop - 1)
        case sp.Set() if expr in (sp.S.Naturals, sp.S.Naturals0, sp.S.Integers):
            return _whole_numbers(notation, expr.inf, sp.oo)
        case sp.S.EmptySet:
            return Glyph("∅")
        case sp.FiniteSet():
            return Fence(joined(map(layout, expr.args)), "{", "}")
        case sp.Union() | sp.Intersection() | sp.Complement():
            sign = {sp.Union: "∪", sp.Intersection: "∩", sp.Complement: "∖"}[type(expr)]
            return joined((tree.grouped(layout(part)) for part in expr.args), Infix(sign, "sign"))
        case written.Arrays():
            sizes = joined((tree.grouped(layout(size)) for size in expr.args[1:]), Infix("×", "times"))
            return Scripts(tree.as_base(layout(expr.args[0])), sup=linear(sizes))
        case sp.Tuple():
            return Fence(joined(map(layout, expr.args)))
    return None


def _case(notation: Typesetter, condition: sp.Basic) -> Node:
    if condition == sp.true:
        return Glyph("otherwise", "words")
    return row(Glyph("if ", "words"), notation.layout(condition))


def _chain(notation: Typesetter, both: sp.And) -> Node | None:
    """a <= x <= b, from its two halves."""
    if len(both.args) != 2 or not all(isinstance(half, sp.Lt | sp.Le | sp.Gt | sp.Ge) for half in both.args):
        return None
    for lower, upper in permutations(both.args):
        if lower.gts == upper.lts:
            first, second = (relation(half.rel_op.replace(">", "<")) for half in (lower, upper))
            low, middle, high = map(notation.layout, (lower.lts, lower.gts, upper.gts))
            return row(low, first, middle, second, high)
    return None


def _whole_numbers(notation: Typesetter, low: sp.Expr, high: sp.Expr) -> Node:
    if low.is_infinite and high.is_infinite:
        return INTEGERS
    if high.is_infinite:
        members = [low, low + 1, low + 2, None]
    elif low.is_infinite:
        members = [None, high - 1, high]
    elif (high - low).is_Integer and high - low < 4:
        members = [low + step for step in range(high - low + 1)]
    else:
        members = [low, None, high]
    return Fence(joined(DOTS if member is None else notation.layout(member) for member in members), "{", "}")
