"""A likelihood that only rises, or only falls, is greatest at an end."""

from dataclasses import dataclass

import sympy as sp

from symgen.algebra.nodes import holds
from symgen.algebra.plain import plain
from symgen.algebra.spaces import SIDES
from symgen.algebra.tidy import multiplied_out
from symgen.record.steps import Evidence, Step, line, say
from symgen.record.written import Between
from symgen.runtime.errors import SymgenError
from symgen.solve.maximise.move import Move, Need
from symgen.solve.maximise.problem import MAXIMUM, SOLUTION, Problem


@dataclass(frozen=True)
class EdgeMove(Move):
    score: sp.Expr
    side: int

    @classmethod
    def find(cls, problem: Problem, parameter: sp.Expr) -> Move | None:
        if not problem.is_lone_number(parameter):
            return None
        score, space = problem.score(parameter), problem.feasible(parameter)
        if space.circular or not problem.is_smooth(parameter):
            return None
        closed = [side for side in SIDES if not space.is_open(side)]
        supposed: tuple[Need, ...] = ()
        if not (side := problem.signs.of(score)):
            if score == 0 or problem.is_open(score) or len(closed) != 1:
                return None
            # The slope is constant, so there is a maximum only if it leads to the closed end.
            side = closed[0]
            supposed = (Need(side * score, parameter),)
        if space.is_open(side):
            raise SymgenError(
                f"No estimate exists for any sample: the likelihood keeps rising as {parameter.name} approaches "
                f"{plain(space.end(side))}. Fix {parameter.name}, or close its space at that end."
            )
        value, declared = space.end(side), problem.unknowns[parameter]
        limit = problem.limits.get((parameter, side), value)
        needs = tuple(
            Need(end * (declared.end(end) - limit), parameter, end)
            for end in SIDES
            if declared.is_open(end) and not declared.end(end).is_infinite
        )
        return cls(problem, parameter, value, needs + supposed, None, score, side)

    def solution(self) -> list[Step]:
        problem, name = self.problem, self.problem.write.plain(self.parameter)
        by_data = (self.parameter, self.side) in problem.limits
        is_supposed = problem.signs.of(self.score) is None
        strict = is_supposed or problem.signs.strictly(self.side * self.score)
        signs = ("negative", "positive") if strict else ("never positive", "never negative")
        reason = say(
            "The derivative in {} is {}{}, so there is no stationary point to find. Take {} as {} as {}.",
            name,
            signs[self.side > 0] + (" under the condition below" if is_supposed else ""),
            problem.setting(self.score),
            name,
            "large" if self.side > 0 else "small",
            "the data allow" if by_data else "its space allows",
        )
        relation = (">" if self.side > 0 else "<") + ("=" if not strict else "")
        signed = line(problem.partial(self.parameter), "=", problem.total(self.score), relation, 0)
        return [Step(SOLUTION, "edge", reason, (signed, self.conclusion()), evidence=Evidence.PROVED)]

    def proof(self) -> list[Step]:
        problem, write = self.problem, self.problem.write
        reason = say(
            "The likelihood rises as {} {} to {}, and {}.",
            write.plain(self.parameter),
            "grows" if self.side > 0 else "falls",
            problem.mean(self.value),
            "is zero on its other side, where an observation leaves the support"
            if (self.parameter, self.side) in problem.limits
            else "its space ends there",
        )
        return [Step(MAXIMUM, "monotone", reason, evidence=Evidence.PROVED)]


@dataclass(frozen=True)
class PinchMove(Move):
    """A parameter that the likelihood ignores is estimated only through the limits that the support sets."""

    @classmethod
    def find(cls, problem: Problem, parameter: sp.Expr) -> Move | None:
        space = problem.feasible(parameter)
        if (
            problem.constraints_on(parameter)
            or holds(problem.objective, [parameter])
            or problem.is_open(sp.Tuple(space.low, space.high))
        ):
            return None
        low, high = (multiplied_out(end.xreplace(dict(problem.named))) for end in (space.low, space.high))
        if low == high:
            return cls(problem, parameter, low, (), None)
        if not all((parameter, side) in problem.limits for side in SIDES) or len(problem.write.model.params) > 1:
            raise SymgenError(
                f"There is no unique maximum: the likelihood is the same for every {parameter.name} from "
                f"{plain(space.low)} to {plain(space.high)}. Fix {parameter.name}, or let the width of the support "
                "be a parameter too."
            )
        return PlateauMove(problem, parameter, (low + high) / 2, (), None)

    def solution(self) -> list[Step]:
        name = self.problem.write.plain(self.parameter)
        reason = say("The two limits on {} now meet, which leaves it one value.", name)
        return [Step(SOLUTION, "pinch", reason, (self.conclusion(),), evidence=Evidence.PROVED)]

    def proof(self) -> list[Step]:
        reason = say("Any other {} puts an observation outside the support.", self.problem.write.plain(self.parameter))
        return [Step(MAXIMUM, "pinch", reason, evidence=Evidence.PROVED)]


@dataclass(frozen=True)
class PlateauMove(PinchMove):
    """Every value between two limits from the data is a maximum. Their midpoint is taken, as for a median."""

    @property
    def interval(self) -> sp.Expr:
        space = self.problem.feasible(self.parameter)
        return Between(self.problem.mean(space.low), self.problem.mean(space.high))

    def solution(self) -> list[Step]:
        name = self.problem.write.plain(self.parameter)
        reason = say(
            "Between these limits the likelihood does not depend on {}. So the maximum is not unique: it is reached at "
            "every point of the interval",
            name,
        )
        return [Step(SOLUTION, "plateau", reason, (line(self.interval),), evidence=Evidence.PROVED)]

    def proof(self) -> list[Step]:
        reason = say("The likelihood is a positive constant on {}, and zero outside it.", self.interval)
        return [Step(MAXIMUM, "plateau", reason, evidence=Evidence.PROVED)]
