"""Spaces as the runtime's Ranges."""

from collections.abc import Callable

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.nodes import at, holds
from symgen.algebra.spaces import SIDES, Space
from symgen.model.model import FamilyModel


def range_source(space: Space, source_of: Callable[[sp.Expr], str]) -> str:
    if space == Space() or space.definite:
        return f"Range({'definite=True' * space.definite})"
    ends = "[("[space.low_open] + "])"[space.high_open]
    parts = [source_of(space.low), source_of(space.high), *([repr(ends)] if ends != "()" else [])]
    parts += [f"step={source_of(space.step)}"] if space.step is not None else []
    return f"Range({', '.join(parts + ['circular=True'] * space.circular + ['simplex=True'] * space.simplex)})"


def with_rounding_slack(model: FamilyModel, space: Space) -> Space:
    """An end that is computed from estimates may miss, by rounding, the observation that set it."""
    for side in SIDES:
        end = space.end(side)
        if (
            holds(end, model.parameters)
            and (end.is_Add or end.is_Mul or end.is_Pow or end.is_Function)
            and not space.discrete
        ):
            slack = sp.Float(1e-15) * sp.Add(*map(sp.Abs, sp.Add.make_args(end)))
            space = space.with_end(side, sp.Add(end, side * slack, evaluate=False), False)
    return space


def widest(model: FamilyModel, space: Space) -> Space:
    """The union of a support over all values of the parameters, or more."""
    for side in SIDES:
        end, is_open = space.end(side), space.is_open(side) and not holds(space.end(side), model.parameters)
        for parameter in (parameter for parameter in reversed(model.params) if end.has(parameter.symbol)):
            grad = model.signs.of(derivative(end, parameter.symbol))
            # The greater of a parameter and something else may well be the other, which is reached.
            is_reached = end.has(sp.Max, sp.Min, sp.Piecewise)
            end = at(end, parameter.symbol, parameter.space.end(side * grad)) if grad else sp.nan
            is_open = is_open or (bool(grad) and not is_reached and parameter.space.is_open(side * (grad or 0)))
        if end.has(sp.nan, sp.zoo, sp.oo, -sp.oo) or holds(end, model.parameters):
            end, is_open = side * sp.oo, True
        space = space.with_end(side, end, is_open)
    return space
