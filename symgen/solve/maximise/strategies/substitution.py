"""A constraint whose multiplier has no closed form is solved for one parameter instead."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.roots import invert
from symgen.algebra.signs import Signs
from symgen.algebra.spaces import SIDES, Space
from symgen.algebra.tidy import multiplied_out
from symgen.model.model import Constraint
from symgen.record.steps import Evidence, Step, line, say
from symgen.solve.maximise.move import Move
from symgen.solve.maximise.problem import SOLUTION, Problem


@dataclass(frozen=True)
class SubstitutionMove(Move):
    constraint: Constraint
    spaces: Mapping[sp.Expr, Space]
    """Of the other unknowns, narrowed so that this parameter stays in its own."""

    @classmethod
    def find(cls, problem: Problem, parameter: sp.Expr) -> Move | None:
        for constraint in problem.constraints_on(parameter):
            unknowns = [u for u in problem.unknowns if u in constraint.variables]
            if not all(u.is_Symbol for u in unknowns) or any(limited in unknowns for limited, _ in problem.limits):
                continue
            for chosen in reversed(unknowns):
                monotone = problem.signs.of(derivative(constraint.excess, chosen))
                value = invert(constraint.excess, sp.S.Zero, chosen, problem.signs) if monotone else None
                if value is not None and (spaces := _narrowed(problem, chosen, value)) is not None:
                    return cls(problem, chosen, value, (), None, constraint, spaces)
        return None

    def remaining(self) -> Problem:
        left = super().remaining()
        others = [c for c in self.problem.constraints if c != self.constraint]
        excesses = [multiplied_out(c.excess.xreplace(dict(self.values))) for c in others]
        constraints = (Constraint(e, tuple(u for u in self.spaces if e.has(u))) for e in excesses if e != 0)
        kept = tuple(next((c for c in others if c.excess == new.excess), new) for new in constraints)
        return replace(left, unknowns=self.spaces, signs=left.signs.assuming(self.spaces), constraints=kept)

    def solution(self) -> list[Step]:
        write = self.problem.write
        reason = say(
            "No closed form was found for the multiplier, so solve the constraint for {}:",
            write.plain(self.parameter),
        )
        solved = line(write.plain(self.parameter), "=", self.problem.mean(self.value))
        return [Step(SOLUTION, "substitution", reason, (solved,), evidence=Evidence.PROVED)]

    def proof(self) -> list[Step]:
        return []


def _narrowed(problem: Problem, parameter: sp.Symbol, value: sp.Expr) -> dict[sp.Expr, Space] | None:
    own = problem.unknowns[parameter]
    spaces = {u: space for u, space in problem.unknowns.items() if u != parameter}
    for side in (side for side in SIDES if not own.end(side).is_infinite):
        if not _impose(side * (own.end(side) - value), own.is_open(side), spaces, problem.signs):
            return None
    return spaces


def _impose(margin: sp.Expr, strict: bool, spaces: dict[sp.Expr, Space], signs: Signs) -> bool:
    """Make margin >= 0 an end of the last unknown in it, and keep that unknown's ends in order."""
    signs = signs.assuming(spaces)
    inside = [u for u in spaces if margin.has(u)]
    if signs.of(margin) in (0, 1) or not inside:
        return True
    unknown, grad = inside[-1], signs.of(derivative(margin, inside[-1]))
    if not grad or (end := invert(margin, sp.S.Zero, unknown, signs)) is None:
        return False
    space, side, end = spaces[unknown], -grad, multiplied_out(end)
    if not signs.at_least(side * space.end(side), side * end):
        end = (sp.Min if side > 0 else sp.Max)(end, space.end(side), evaluate=False)
    spaces[unknown] = space.with_end(side, end, strict)
    ends = end.args if isinstance(end, sp.Min | sp.Max) else [end]
    other = space.end(-side)
    return other.is_infinite or all(
        _impose(multiplied_out(side * (e - other)), strict or space.is_open(-side), spaces, signs) for e in ends
    )
