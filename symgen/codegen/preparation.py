"""Prepare a Recipe's search for the runtime: a box to search in, columns to compute once, and where to start."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Over, free_indices
from symgen.algebra.kinks import as_difference, breaks
from symgen.algebra.logs import expand_logs
from symgen.algebra.nodes import (
    Avg,
    Greatest,
    Least,
    Observed,
    Part,
    Statistic,
    bottom_up,
    extreme,
    holds,
    outermost,
    varies,
)
from symgen.algebra.roots import invert
from symgen.algebra.signs import Signs
from symgen.algebra.spaces import Space
from symgen.algebra.tidy import multiplied_out
from symgen.algebra.tilts import tilt_of
from symgen.algebra.zero_rows import finite_limit, singular_columns, with_zero_case
from symgen.model.model import FamilyModel
from symgen.record.recipe import Search

SOFTNESS = sp.Dummy("softness", positive=True)


@dataclass(frozen=True)
class Box:
    spaces: dict[sp.Symbol, Space]
    """The coordinates. No end holds another coordinate."""
    parameters: dict[sp.Symbol, sp.Expr]
    """Each parameter that is not a coordinate itself, in terms of the coordinates."""
    slacks: dict[sp.Symbol, sp.Expr]
    """The coordinates that stand in for those, in terms of the parameters."""


def box_of(search: Search, hulls: Mapping[sp.Symbol, Space]) -> Box:
    """A parameter whose ends move with other unknowns gives way to its distance from them.

    `hulls` gives, for a kink that lies anywhere in the support, the stretch that the data cover. It is kept there.
    """
    spaces: dict[sp.Symbol, Space] = {}
    parameters: dict[sp.Symbol, sp.Expr] = {}
    slacks: dict[sp.Symbol, sp.Expr] = {}
    for parameter, space in search.spaces.items():
        low, high = space.low, space.high
        if not holds(sp.Tuple(low, high), search.spaces):
            spaces[parameter] = space
        elif parameter in hulls:
            spaces[parameter] = hulls[parameter]
        elif low.is_infinite or high.is_infinite:
            side = 1 if low.is_infinite else -1
            gap = sp.Symbol(f"the distance from {parameter} to its limit", nonnegative=True)
            spaces[gap] = Space(sp.S.Zero, low_open=space.is_open(side))
            parameters[parameter] = space.end(side) - side * gap
            slacks[gap] = side * (space.end(side) - parameter)
        else:
            fraction = sp.Symbol(f"the place of {parameter} between its limits", nonnegative=True)
            spaces[fraction] = Space(sp.S.Zero, sp.S.One, space.low_open, space.high_open)
            parameters[parameter] = low + fraction * multiplied_out(high - low)
            slacks[fraction] = (parameter - low) / (high - low)
    for _ in parameters:
        parameters = {parameter: value.xreplace(parameters) for parameter, value in parameters.items()}
    return Box(spaces, parameters, slacks)


class Columns:
    """The functions of a row that a search would otherwise compute again on every pass."""

    def __init__(self, unknowns: list[sp.Symbol], signs: Signs) -> None:
        self._unknowns, self._signs = unknowns, signs
        self.definitions: dict[sp.Expr, Observed] = {}
        self._shifts: dict[sp.Expr, tuple[sp.Expr, Observed]] = {}

    def shifted(self, expr: sp.Expr) -> sp.Expr:
        """Avg(exp(a u)) as exp(a c) Avg(exp(a (u - c))), with c chosen so that nothing overflows."""
        changes = {}
        for mean in outermost(expr, Avg):
            if (tilt := tilt_of(mean.body, self._unknowns)) and not mean.body.has(Statistic):
                centre, offset = self._shift(tilt.level, self._signs.of(tilt.rate))
                term = sp.exp(tilt.rate * offset) * tilt.rest
                for column in singular_columns(mean.body, self._signs):
                    if finite_limit(mean.body, column, self._signs) == 0:
                        term = with_zero_case(term, column, sp.S.Zero)
                changes[mean] = sp.exp(tilt.rate * centre) * Avg(term)
        if not changes:
            return expr
        changes |= {Avg(level): centre + Avg(offset) for level, (centre, offset) in self._shifts.items()}
        result = expr.xreplace(changes)
        if (expr.is_Pow or expr.is_Mul) and self._signs.of(expr) == 1:
            return sp.exp(multiplied_out(expand_logs(sp.log(result), self._signs)))
        return expand_logs(multiplied_out(expand_logs(result, self._signs)), self._signs)

    def _shift(self, level: sp.Expr, side: int | None) -> tuple[sp.Expr, Observed]:
        if level not in self._shifts:
            if isinstance(level, sp.log) and side:
                edge = extreme(side, level.args[0])
                centre, offset = sp.log(edge), sp.log(level.args[0] / edge)
            else:
                centre = extreme(side, level) if side else (extreme(1, level) + extreme(-1, level)) / 2
                offset = level - centre
            self._shifts[level] = (
                centre,
                self.definitions.setdefault(offset, Observed(f"shifted_{level}", real=True)),
            )
        return self._shifts[level]

    def rewritten(self, expr: sp.Expr) -> sp.Expr:
        """With the prepared columns in every mean."""

        def is_fixed(node: sp.Basic) -> bool:
            ready = isinstance(node, Observed | sp.Function | sp.Pow) and not isinstance(node, sp.Piecewise)
            return ready and varies(node) and not (holds(node, self._unknowns) or node.has(Avg) or free_indices(node))

        def inside(node: sp.Expr) -> sp.Expr:
            if not isinstance(node, Avg):
                return node
            extremes = {s: s for s in outermost(node.body, Statistic)}
            fixed = [
                part
                for part in outermost(node.body, lambda part: is_fixed(part) or part in extremes)
                if part not in extremes
            ]
            return Avg(node.body.xreplace(extremes | {part: self._column(part) for part in fixed}))

        return bottom_up(expr, inside)

    def _column(self, part: sp.Expr) -> Observed:
        if part in self.definitions.values():
            return part
        facts = {"positive": True} if part.is_positive else {"real": True}
        return self.definitions.setdefault(part, part if isinstance(part, Observed) else Observed(str(part), **facts))


def anchors_of(
    profile: sp.Expr, unknowns: list[sp.Symbol], signs: Signs
) -> tuple[dict[sp.Symbol, sp.Expr], list[sp.Symbol]]:
    """For each unknown, its value where a difference such as x - mu vanishes; and which unknowns have kinks there."""
    # An absolute value is surely a kink, while two cases may join smoothly.
    kinks = sorted(breaks(profile, unknowns), key=lambda margin: not profile.has(sp.Abs(margin)))
    sums = [
        node
        for mean in outermost(profile, Avg)
        for node in sp.postorder_traversal(mean.body)
        if node.is_Add and varies(node)
    ]
    anchors, kinked = {}, []
    for margin in kinks + sums:
        inside = [unknown for unknown in unknowns if margin.has(unknown)]
        if len(inside) != 1 or inside[0] in anchors or margin.has(Avg, Part):
            continue
        if (difference := as_difference(margin, inside[0])) and signs.of(derivative(difference[1], inside[0])):
            value = invert(difference[1], difference[2], inside[0], signs)
            if value is not None and varies(value) and not value.has(inside[0], sp.I):
                anchors[inside[0]] = value
                kinked += inside if margin in kinks else []
    return anchors, kinked


def centres_of(profile: sp.Expr, unknowns: list[sp.Symbol]) -> dict[sp.Symbol, list[sp.Expr]]:
    """The values from which an unknown's squared distance is taken: the means of groups, or the peaks of a prior."""
    centres: dict[sp.Symbol, list[sp.Expr]] = {}
    for whole in (profile, *(total.opened()[0] for total in sorted(profile.atoms(Over), key=sp.default_sort_key))):
        parts = outermost(whole, lambda node: isinstance(node, Over | Statistic) or _is_squared_gap(node))
        for square, unknown in product(filter(_is_squared_gap, parts), unknowns):
            grad = derivative(square.base, unknown)
            if (
                grad.is_number
                and grad != 0
                and not holds(centre := multiplied_out(unknown - square.base / grad), unknowns)
            ):
                centres.setdefault(unknown, []).append(centre)
    return centres


def _is_squared_gap(node: sp.Basic) -> bool:
    return bool(node.is_Pow and node.exp == 2 and node.base.is_Add and not node.has(Over))


def kink_hulls(model: FamilyModel) -> dict[sp.Symbol, Space]:
    return {
        parameter.symbol: Space(Least(column.symbol), Greatest(column.symbol), False, False)
        for parameter in model.params
        for column in model.data
        if (parameter.space.low, parameter.space.high) == (column.space.low, column.space.high)
        and breaks(model.log_density, [parameter.symbol])
    }


def shared_kinks(profile: sp.Expr, unknowns: list[sp.Symbol], kinked: list[sp.Symbol]) -> list[sp.Expr]:
    """The absolute values to round off: all that move, if trying one unknown's kinks in turn cannot reach them."""
    moving = sorted(
        (kink for kink in profile.atoms(sp.Abs) if varies(kink) and holds(kink, unknowns)), key=sp.default_sort_key
    )
    return moving if any(holds(kink, set(unknowns) - set(kinked)) for kink in moving) else []
