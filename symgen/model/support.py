"""Move a support that is written into the density, as "0 otherwise", into the data's space."""

from collections.abc import Collection
from dataclasses import replace

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.nodes import outermost
from symgen.algebra.signs import Signs
from symgen.algebra.spaces import Space

Bound = tuple[sp.Symbol, int, sp.Expr, bool]
"""A variable, a side, the end on that side, and whether it is open."""


def fold_support(
    formula: sp.Expr, vanishing: sp.Expr, spaces: dict[sp.Symbol, Space], signs: Signs
) -> tuple[sp.Expr, dict[sp.Symbol, Space]]:
    """The formula on its support, and the narrowed spaces. `vanishing` is its value elsewhere."""
    formula = formula.replace(sp.Heaviside, lambda step, *_: sp.Piecewise((1, step >= 0), (0, True)))
    formula = _positive_parts_as_cases(formula, vanishing, spaces)
    spaces, parts = dict(spaces), []
    for part in (sp.Mul if vanishing == 0 else sp.Add).make_args(formula):
        if isinstance(part, sp.Piecewise) and (found := _live_part(part, vanishing, spaces, signs)):
            part, bounds = found
            for symbol, side, end, is_open in bounds:
                spaces[symbol] = _narrowed(spaces[symbol], side, end, is_open, signs)
        parts.append(part)
    formula = (sp.Mul if vanishing == 0 else sp.Add)(*parts)
    # SymPy leaves the last case undefined where the user's cases already cover the support.
    closed = {
        cases: sp.Piecewise(*cases.args, (vanishing, True))
        for cases in outermost(formula, sp.Piecewise)
        if cases.args[-1].cond != sp.true
    }
    return formula.xreplace(closed), spaces


def _positive_parts_as_cases(formula: sp.Expr, vanishing: sp.Expr, data: Collection[sp.Symbol]) -> sp.Expr:
    """A factor Max(u, 0)**p of a density says that the support has u > 0."""
    join = sp.Mul if vanishing == 0 else sp.Add
    for clipped in sorted(formula.atoms(sp.Max), key=sp.default_sort_key):
        inside, rest = sp.sift(join.make_args(formula), lambda part, own=clipped: part.has(own), binary=True)
        cores = [part.as_base_exp() if vanishing == 0 else part.as_independent(clipped)[::-1] for part in inside]
        factor = clipped if vanishing == 0 else sp.log(clipped)
        is_factor = any(core == factor and not power.has(*data) for core, power in cores)
        if is_factor and clipped.args[:-1] == (0,) and clipped.has(*data):
            live = join(*inside).xreplace({clipped: clipped.args[1]})
            formula = join(*rest, sp.Piecewise((live, clipped.args[1] > 0), (vanishing, True)))
    return formula


def _live_part(
    cases: sp.Piecewise, vanishing: sp.Expr, spaces: dict[sp.Symbol, Space], signs: Signs
) -> tuple[sp.Expr, list[Bound]] | None:
    live = [k for k, (piece, _) in enumerate(cases.args) if piece != vanishing]
    if len(live) != 1:
        return None
    piece, condition = cases.args[live[0]]
    region = sp.And(condition, *(sp.to_nnf(~earlier.cond) for earlier in cases.args[: live[0]]))
    relations = [
        part for relation in sp.And.make_args(region) for part in _without_absolute_value(relation) if part.has(*spaces)
    ]
    bounds = [_bound(relation, spaces, signs) for relation in relations]
    return None if None in bounds else (piece, [bound for bound in bounds if bound])


def _without_absolute_value(relation: sp.Basic) -> list[sp.Basic]:
    if isinstance(relation, sp.Le | sp.Lt | sp.Ge | sp.Gt) and isinstance(relation.lts, sp.Abs):
        kind = sp.Le if isinstance(relation, sp.Le | sp.Ge) else sp.Lt
        return [kind(sign * relation.lts.args[0], relation.gts) for sign in (1, -1)]
    return [relation]


def _bound(relation: sp.Basic, spaces: dict[sp.Symbol, Space], signs: Signs) -> Bound | None:
    if not isinstance(relation, sp.Le | sp.Lt | sp.Ge | sp.Gt):
        return None
    margin = relation.gts - relation.lts
    symbol = [symbol for symbol in spaces if margin.has(symbol)][-1]
    slope = derivative(margin, symbol)
    if slope.has(symbol) or not (sign := signs.of(slope)):
        return None
    end = (-margin.xreplace({symbol: sp.S.Zero}) / slope).expand()
    return symbol, -sign, end, isinstance(relation, sp.Lt | sp.Gt)


def _narrowed(space: Space, side: int, end: sp.Expr, is_open: bool, signs: Signs) -> Space:
    if space.step is not None and is_open:
        end, is_open = end - side * space.step, False
    own = space.end(side)
    if signs.at_least(side * end, side * own) and end != own:
        return space
    if not signs.at_least(side * own, side * end):
        end = (sp.Min if side > 0 else sp.Max)(own, end)
    return replace(space.with_end(side, end, is_open or (end == own and space.is_open(side))), circular=False)
