"""A penalty on the distance from a fixed point, as a Laplace prior gives: soft thresholding."""

from dataclasses import dataclass, replace

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.nodes import holds, varies
from symgen.algebra.spaces import Real
from symgen.algebra.tidy import multiplied_out
from symgen.record.steps import Evidence, Step, line, say
from symgen.solve.maximise.move import Move
from symgen.solve.maximise.problem import MAXIMUM, SOLUTION, Problem
from symgen.solve.maximise.strategies.comparison import not_negative
from symgen.solve.maximise.strategies.root import RootMove


@dataclass(frozen=True)
class ThresholdMove(Move):
    centre: sp.Expr
    sides: tuple[Move, Move]
    """The peak of the formula that holds above the centre, and of that below it."""

    @classmethod
    def find(cls, problem: Problem, parameter: sp.Expr) -> Move | None:
        kinks = [kink for kink in problem.objective.atoms(sp.Abs) if holds(kink, [parameter])]
        if list(problem.unknowns) != [parameter] or not parameter.is_Symbol or problem.feasible(parameter) != Real:
            return None
        if len(kinks) != 1 or varies(kinks[0]) or not (slope := derivative(kinks[0].args[0], parameter)).is_number:
            return None
        centre, distance = multiplied_out(parameter - kinks[0].args[0] / slope), sp.Dummy(nonnegative=True)
        objective = problem.objective.xreplace({kinks[0]: abs(slope) * distance})
        weight = derivative(objective, distance)
        if holds(weight, [parameter, distance]) or problem.signs.of(weight) != -1:
            return None
        smooth = (objective.xreplace({distance: side * (parameter - centre)}) for side in (1, -1))
        above, below = (RootMove.find(replace(problem, objective=own), parameter) for own in smooth)
        if above is None or below is None:
            return None
        above, below = (replace(move, value=multiplied_out(move.value)) for move in (above, below))
        value = sp.Piecewise(
            (above.value, not_negative(above.value - centre, problem)),
            (below.value, not_negative(centre - below.value, problem)),
            (centre, True),
        )
        return cls(problem, parameter, value, above.needs + below.needs, None, centre, (above, below))

    def solution(self) -> list[Step]:
        problem, steps = self.problem, []
        name, centre = problem.write.plain(self.parameter), problem.write.plain(self.centre)
        for relation, move in zip("><", self.sides, strict=True):
            lines = (
                line(problem.partial(self.parameter), "=", problem.total(move.problem.score(self.parameter)), "=", 0),
                line(name, "=", problem.mean(move.value)),
            )
            reason = say("Where {},", line(name, relation, centre))
            steps.append(Step(SOLUTION, "one side", reason, lines, evidence=Evidence.PROVED))
        words = say("Each root counts only if it lies on its own side. If neither does, the peak is at {}.", centre)
        return [*steps, Step(SOLUTION, "threshold", words, evidence=Evidence.PROVED)]

    def proof(self) -> list[Step]:
        reason = say(
            "The derivative jumps down at {}, so it changes sign only once, from positive to negative.",
            line(self.problem.write.plain(self.parameter), "=", self.problem.write.plain(self.centre)),
        )
        return [Step(MAXIMUM, "threshold", reason, evidence=Evidence.PROVED)]
