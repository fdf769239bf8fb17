"""Turn a support that holds parameters into limits on those parameters."""

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Entry, free_indices
from symgen.algebra.nodes import extreme, holds, varies
from symgen.algebra.plain import plain
from symgen.algebra.roots import at_end, invert
from symgen.algebra.signs import Signs
from symgen.algebra.spaces import SIDES
from symgen.algebra.tidy import multiplied_out
from symgen.model.model import FamilyModel, Variable
from symgen.runtime.errors import SymgenError

Limits = dict[tuple[sp.Symbol, int], sp.Expr]


def support_limits(model: FamilyModel) -> tuple[Limits, list[tuple[sp.Symbol, sp.Expr]]]:
    """The limits, and by parameter the gaps between two limits that the data must leave open."""
    limits: Limits = {}
    for variable, side in model.moving_ends():
        symmetric = variable.space.low == -variable.space.high
        if symmetric and side < 0:
            continue
        end = variable.space.end(side)
        tighter = sp.Min if side > 0 else sp.Max
        for part in end.args if isinstance(end, tighter) else [end]:
            reach = sp.Abs(variable.symbol) if symmetric else variable.symbol
            if isinstance(part, sp.Piecewise) and not holds(part.args[-1], model.parameters) and not part.args[2:]:
                part, rows = part.args[0]  # It binds only some rows.
                reach = sp.Piecewise((reach, rows), (-side * sp.oo, True))
            if holds(part, model.parameters):
                _add(limits, *_limit(model, variable, part, reach, side))
    gaps = []
    for parameter in reversed(model.parameters):
        if all((parameter, side) in limits for side in SIDES):
            gap = multiplied_out(limits[parameter, 1] - limits[parameter, -1])
            if not holds(gap, model.parameters):
                gaps.append((parameter, gap))
            else:
                _add(limits, *_room_for(model, parameter, gap))
    return limits, gaps


def _add(limits: Limits, parameter: sp.Symbol, side: int, limit: sp.Expr) -> None:
    if (parameter, side) in limits:
        limit = (sp.Min if side > 0 else sp.Max)(limits[parameter, side], limit, evaluate=False)
    limits[parameter, side] = limit


def _limit(
    model: FamilyModel, variable: Variable, end: sp.Expr, reach: sp.Expr, side: int
) -> tuple[sp.Symbol, int, sp.Expr]:
    """Solve side * end >= side * reach for one parameter, in every row at once."""
    signs, other = model.signs, variable.space.end(-side)

    def awkwardness(parameter: Variable) -> tuple[bool, bool, int]:
        symbol, space = parameter.symbol, parameter.space
        return (
            other.has(symbol),
            derivative(end, symbol).has(symbol),
            -space.low.is_infinite - space.high.is_infinite,
        )

    for parameter in sorted((p for p in model.params if end.has(p.symbol)), key=awkwardness):
        symbol = parameter.symbol
        if not (grad := signs.of(derivative(end, symbol))):
            continue
        target = reach
        if derivative(end, symbol).has(symbol):
            # A row beyond everything that the end can be, on the inner side, does not limit it.
            innermost = at_end(end, symbol, parameter.space, -side * grad, signs)
            if innermost is not None and not signs.at_least(side * reach, side * innermost):
                target = (sp.Max if side > 0 else sp.Min)(reach, innermost)
        if (bound := invert(end, target, symbol, signs)) is not None:
            limit = _over_rows(bound, side * grad, reach, signs)
            if set(free_indices(limit)) <= set(free_indices(symbol)) and not any(
                holds(part, model.parameters) for part in limit.atoms(type(extreme(side * grad, reach)))
            ):
                return symbol, -side * grad, limit
    if any(varies(entry) and holds(entry, model.parameters) for entry in end.atoms(Entry)):
        raise SymgenError(
            f"The end {plain(end)} of the support of {variable.name} differs by category, which symgen cannot fit. "
            "Fit each category's rows on their own."
        )
    raise SymgenError(
        f"symgen cannot solve the end {plain(end)} of the support of {variable.name} for any one parameter. "
        "Make that end a parameter of its own."
    )


def _over_rows(bound: sp.Expr, side: int, reach: sp.Expr, signs: Signs) -> sp.Expr:
    """The extreme of a bound over the rows. A monotone function of the data goes outside."""
    level = sp.Dummy(positive=True) if signs.of(reach) == 1 else sp.Dummy(real=True)
    outside = bound.xreplace({reach: level})
    if not varies(outside) and (grad := signs.of(derivative(outside, level))):
        return outside.xreplace({level: extreme(side * grad, reach)})
    rows, rest = sp.sift(sp.Add.make_args(bound), varies, binary=True)
    return sp.Add(*rest) + extreme(side, sp.Add(*rows))


def _room_for(model: FamilyModel, squeezed: sp.Symbol, gap: sp.Expr) -> tuple[sp.Symbol, int, sp.Expr]:
    """The limit on another parameter that keeps a parameter's two limits in order."""
    for parameter in (parameter for parameter in model.parameters if gap.has(parameter)):
        grad = model.signs.of(derivative(gap, parameter))
        if grad and (bound := invert(gap, sp.S.Zero, parameter, model.signs)) is not None:
            return parameter, -grad, bound
    raise SymgenError(
        f"symgen cannot tell which values leave room for {squeezed} between the ends of the support. "
        "Make each end a parameter of its own."
    )
