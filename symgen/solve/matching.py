"""Solve the equations that set a family's moments equal to the sample's."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

import sympy as sp

from symgen.algebra.logs import expand_logs
from symgen.algebra.nodes import holds, size
from symgen.algebra.roots import by_function, invert
from symgen.algebra.signs import Signs
from symgen.algebra.simplifying import simplified
from symgen.algebra.tidy import multiplied_out, shortest, with_joined_exponentials


@dataclass(frozen=True)
class SolvedEquation:
    """One equation, with the earlier unknowns put in, and what it gives for the next."""

    left: sp.Expr
    right: sp.Expr
    unknown: sp.Expr
    value: sp.Expr | None
    """None where it has no closed form."""
    is_chosen: bool = False
    """Whether there was another root, which does not give the parameter back."""


def solve_in_turn(
    equations: Sequence[tuple[sp.Expr, sp.Expr]],
    unknowns: Sequence[sp.Expr],
    signs: Signs,
    is_true: Callable[[sp.Expr, sp.Expr], bool],
) -> list[SolvedEquation]:
    """By elimination, in the order that leaves least unsolved.

    `is_true` tells whether a root gives an unknown back when the right sides take the family's own values.
    """

    def burden(stages: list[SolvedEquation]) -> tuple[int, int]:
        return sum(s.value is None for s in stages), sum(size(s.left) + size(s.value or sp.S.Zero) for s in stages)

    return min((_eliminate(equations, order, signs, is_true) for order in permutations(unknowns)), key=burden)


def put_back(stages: Sequence[SolvedEquation], signs: Signs) -> dict[sp.Expr, sp.Expr]:
    """The closed forms, last found first. Each is in the moments and the unknowns that have no closed form."""
    found: dict[sp.Expr, sp.Expr] = {}
    for stage in reversed(stages):
        if stage.value is not None:
            found[stage.unknown] = _neat(stage.value.xreplace(found), signs)
    return found


def _eliminate(
    equations: Sequence[tuple[sp.Expr, sp.Expr]],
    order: Sequence[sp.Expr],
    signs: Signs,
    is_true: Callable[[sp.Expr, sp.Expr], bool],
) -> list[SolvedEquation]:
    stages: list[SolvedEquation] = []
    for (left, right), unknown in zip(equations, order, strict=True):
        for stage in (stage for stage in stages if stage.value is not None):
            left = _neat(left.xreplace({stage.unknown: stage.value}), signs)
        is_open = any(stage.value is None for stage in stages) or not holds(left, [unknown])
        roots = [] if is_open else list(dict.fromkeys(_neat(r, signs) for r in _roots(left, right, unknown, signs)))
        value = next((root for root in roots if is_true(unknown, root)), None)
        stages.append(SolvedEquation(left, right, unknown, value, len(roots) > 1))
    return stages


def _neat(expr: sp.Expr, signs: Signs) -> sp.Expr:
    opened = expr.replace(sp.exp, lambda power: sp.exp(multiplied_out(power)))
    forms = [simplified(form, signs) for form in (expr, opened, multiplied_out(with_joined_exponentials(opened)))]
    forms += [simplified(expand_logs(expr, signs), signs)] if expr.has(sp.log) else []
    return shortest(*map(with_joined_exponentials, forms))


def _roots(left: sp.Expr, right: sp.Expr, unknown: sp.Expr, signs: Signs) -> Iterator[sp.Expr]:
    """By undoing one operation at a time, or from a quadratic in the unknown or in one function of it."""
    if (value := invert(left, right, unknown, signs)) is not None:
        yield value
        return
    groups = by_function(sp.together(left - right).as_numer_denom()[0], unknown)
    for inner in (unknown, *groups):
        square = sp.powsimp(inner**2, combine="exp")
        if inner != 1 and square in groups and groups.keys() <= {sp.S.One, inner, square}:
            a, b, c = (groups.get(key, sp.S.Zero) for key in (square, inner, sp.S.One))
            root = sp.sqrt(sp.factor(b**2 - 4 * a * c))
            values = (invert(inner, (-b + sign * root) / (2 * a), unknown, signs) for sign in (1, -1))
            yield from (value for value in values if value is not None)
            return
