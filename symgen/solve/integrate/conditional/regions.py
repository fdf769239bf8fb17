"""A joint support, described in another order: the rest first, and then one variable given the rest."""

from dataclasses import replace

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.nodes import holds
from symgen.algebra.plain import plain
from symgen.algebra.roots import at_end, invert
from symgen.algebra.signs import Signs
from symgen.algebra.spaces import SIDES, Space
from symgen.model.model import FamilyModel, Variable
from symgen.model.support import fold_support
from symgen.runtime.errors import SymgenError


def given_the_rest(joint: FamilyModel, name: str) -> FamilyModel:
    """The named variable as the data, and the rest as covariates. The density is still the joint one."""
    (target,) = (variable for variable in joint.data if variable.name == name)
    rest = [variable for variable in joint.data if variable != target]
    tied = [v for v in rest if holds(sp.Tuple(v.space.low, v.space.high), [target.symbol])]
    if tied and holds(sp.Tuple(target.space.low, target.space.high), [v.symbol for v in rest]) or tied[1:]:
        raise _tangled(target, tied[0])
    # Ends that are even in the target, as on a disc, are solved for its distance from zero.
    ends, y = sp.Tuple(*(v.space.end(side) for v in tied for side in SIDES)), target.symbol
    folded = bool(tied) and ends.xreplace({y: -y}) == ends and target.space.low == -target.space.high
    target = replace(target, space=target.space.with_end(-1, sp.S.Zero, False)) if folded else target
    signs = joint.signs.assuming({y: target.space})
    rest = [replace(v, space=_swept(v, target, signs)) if v in tied else v for v in rest]
    signs = signs.assuming({variable.symbol: variable.space for variable in rest})
    for variable in tied:
        for side in (side for side in SIDES if variable.space.end(side).has(target.symbol)):
            target = replace(target, space=_within(target, variable, side, signs))
    if folded and target.space.low != 0:
        raise _tangled(target, tied[0])
    if folded:
        target = replace(target, space=target.space.with_end(-1, -target.space.high, target.space.high_open))
    signs = signs.assuming({y: target.space})
    return replace(joint, data=(target,), given=(*rest, *joint.given), signs=signs)


def _swept(variable: Variable, target: Variable, signs: Signs) -> Space:
    """All that a variable's range covers, as the target runs through its own."""
    space, y = variable.space, target.symbol
    for side in (side for side in SIDES if space.end(side).has(y)):
        end = space.end(side)
        if not (y.is_Symbol and variable.symbol.is_Symbol and (slope := signs.of(derivative(end, y)))):
            raise _tangled(target, variable)
        if (furthest := at_end(end, y, target.space, side * slope, signs)) is None:
            raise _tangled(target, variable)
        is_open = space.is_open(side) or target.space.is_open(side * slope) or bool(furthest.is_infinite)
        if is_open and space.discrete and not furthest.is_infinite:
            raise _tangled(target, variable)
        space = space.with_end(side, furthest, is_open)
    return space


def _within(target: Variable, variable: Variable, side: int, signs: Signs) -> Space:
    """The target's range, narrowed to where the variable is inside this end of its own."""
    y, end, is_open = target.symbol, variable.space.end(side), variable.space.is_open(side)
    slope, point = signs.of(derivative(end, y)), invert(end, variable.symbol, y, signs)
    if not slope or point is None or target.space.step not in (None, 1):
        raise _tangled(target, variable)
    is_above = side * slope > 0
    if target.space.discrete and not signs.is_whole(point):
        point = sp.floor(point) if is_above == is_open else sp.ceiling(point)
    inside = {(True, True): sp.Gt, (True, False): sp.Ge, (False, True): sp.Lt, (False, False): sp.Le}[is_above, is_open]
    # A plain symbol keeps SymPy from settling the inequality by its own assumptions.
    free = sp.Dummy(real=True)
    indicator = sp.Piecewise((1, inside(free, point)), (0, True))
    return fold_support(indicator, sp.S.Zero, {free: target.space}, signs)[1][free]


def _tangled(target: Variable, other: Variable) -> SymgenError:
    ends = ", ".join(plain(other.space.end(side)) for side in SIDES)
    return SymgenError(
        f"The range of {other.name}, ({ends}), cannot be solved for {target.name}. Declare the same support the "
        f"other way round: {other.name} first, and the ends of {target.name} in terms of it."
    )
