"""A constraint that only chooses among equally good fits, as when group effects sum to zero."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import sympy as sp

from symgen.algebra.averages import open_averages, reaverage
from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Entry, substituted
from symgen.algebra.nodes import holds
from symgen.algebra.spaces import Real
from symgen.algebra.tidy import multiplied_out
from symgen.record.steps import Evidence, Step, line, say
from symgen.solve.maximise.move import FinalMove, Move
from symgen.solve.maximise.problem import MAXIMUM, SOLUTION, Problem
from symgen.solve.maximise.strategies.root import RootMove


@dataclass(frozen=True)
class IdentificationMove(FinalMove):
    """Without the constraint, an array's best value leaves another unknown with no effect. The constraint sets it."""

    free: Move
    spare: sp.Expr
    excess: sp.Expr

    @classmethod
    def find(cls, problem: Problem, parameter: sp.Expr) -> Move | None:
        constraints = problem.constraints_on(parameter)
        if not isinstance(parameter, Entry) or [c.variables for c in constraints] != [(parameter,)]:
            return None
        if problem.unknowns[parameter] != Real or len(problem.unknowns) < 2:
            return None
        free = RootMove.find(replace(problem, constraints=()), parameter)
        spares = [u for u in problem.unknowns if free and holds(free.value, [u])]
        if free is None or len(spares) != 1 or not spares[0].is_Symbol or problem.unknowns[spares[0]] != Real:
            return None
        (spare,), value = spares, multiplied_out(open_averages(free.value, spares))
        excess = reaverage(substituted(constraints[0].excess, {parameter: value}))
        slope = derivative(excess, spare)
        if holds(slope, spares) or not problem.signs.strictly(slope**2):
            return None
        if holds(reaverage(substituted(problem.objective, {parameter: value})), spares):
            return None
        solved: Mapping[sp.Expr, sp.Expr] = {spare: -excess.xreplace({spare: sp.S.Zero}) / slope, parameter: value}
        return cls(problem, parameter, value, free.needs, None, solved, replace(free, value=value), spare, excess)

    def remaining(self) -> Problem:
        others = tuple(c for c in self.problem.constraints if self.parameter not in c.variables)
        return replace(super().remaining(), constraints=others)

    def solution(self) -> list[Step]:
        problem, write = self.problem, self.problem.write
        reason = say(
            "With these values the likelihood is the same for every {}. So the constraint costs nothing, its "
            "multiplier is zero, and it only serves to choose {}:",
            *[write.plain(self.spare)] * 2,
        )
        lines = (line(problem.mean(self.excess), "=", 0), self.conclusion(parameter=self.spare))
        first, *rest = self.free.solution()
        first = replace(first, reason=("Ignore the constraint at first. ", *first.reason), before=None)
        return [first, *rest, Step(SOLUTION, "identification", reason, lines, evidence=Evidence.PROVED)]

    def proof(self) -> list[Step]:
        words = "A maximum over all values that meets the constraint is also the maximum under it."
        return [*self.free.proof(), Step(MAXIMUM, "identification", (words,), evidence=Evidence.PROVED)]
