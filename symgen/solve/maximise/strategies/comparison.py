"""A parameter with separate values has no derivative, so the likelihoods of those values are compared."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations, pairwise

import sympy as sp

from symgen.algebra.averages import open_averages, reaverage
from symgen.algebra.logs import expand_logs
from symgen.algebra.nodes import Avg, outermost
from symgen.algebra.roots import by_function, kernel
from symgen.algebra.tidy import collected, factored, multiplied_out, upright
from symgen.record.steps import Evidence, Step, line, say, working_step
from symgen.record.written import Call, Named
from symgen.solve.maximise.move import Move
from symgen.solve.maximise.problem import MAXIMUM, SOLUTION, Problem
from symgen.solve.maximise.strategies.root import RootMove

MAX_COMPARED = 6


@dataclass(frozen=True)
class ComparisonMove(Move):
    values_at: Mapping[sp.Expr, sp.Expr]
    """The objective at each candidate."""
    gaps: Mapping[tuple[sp.Expr, sp.Expr], sp.Expr]
    """By pair of candidates, the first one's objective less the second's."""
    peak: sp.Expr | None
    """Where the objective has its one peak if the parameter may take any value between the ends."""

    @classmethod
    def find(cls, problem: Problem, parameter: sp.Expr) -> Move | None:
        space, signs = problem.unknowns[parameter], problem.signs
        if not (space.discrete and parameter.is_Symbol) or problem.limits or problem.constraints_on(parameter):
            return None
        peak, points = _peak(problem, parameter), signs.points(parameter)
        if not 1 < len(points) <= MAX_COMPARED:
            if peak is None or space.members or space.step != 1 or problem.is_open(peak):
                return None
            below = sp.floor(peak) if space.low.is_infinite else sp.Max(sp.floor(peak), space.low, evaluate=False)
            below = below if space.high.is_infinite else sp.Min(below, space.high - 1, evaluate=False)
            points = [below, below + 1]
        opened = open_averages(problem.objective, [parameter])
        shown = problem.objective if points[0].is_number else opened
        at = {point: reaverage(expand_logs(shown.xreplace({parameter: point}), signs)) for point in points}
        if sp.Tuple(*at.values()).has(sp.zoo, sp.nan, sp.oo, -sp.oo):
            return None
        pairs = combinations(points, 2) if peak is None else pairwise(points)
        gaps = {
            (a, b): _gap(opened.xreplace({parameter: a}) - opened.xreplace({parameter: b}), problem) for a, b in pairs
        }
        tests = {pair: not_negative(gap, problem) for pair, gap in gaps.items()}
        if problem.is_open(sp.Tuple(*tests.values())):
            return None
        cases = ((point, sp.And(*(t for pair, t in tests.items() if pair[0] == point))) for point in points)
        return cls(problem, parameter, sp.Piecewise(*cases, evaluate=False), (), None, at, gaps, peak)

    def solution(self) -> list[Step]:
        problem, name = self.problem, self.problem.write.plain(self.parameter)
        opening = say("The possible values of {} are separate points, so compare their log-likelihoods:", name)
        if not all(point.is_number for point in self.values_at):
            opening = say(
                "If {} could take any value, the log-likelihood would rise up to {} and fall after it. So the best "
                "whole number is one of the two next to that peak:",
                name,
                problem.mean(self.peak),
            )
        at = {
            point: Named(Call(problem.label, sp.Tuple(problem.mean(point)), sp.Tuple()), self._shown(point, value))
            for point, value in self.values_at.items()
        }
        gaps = [line(at[first] - at[second], "=", self._in_bars(gap)) for (first, second), gap in self.gaps.items()]
        closing = "Choose the first of a pair where the difference is positive. If it is zero, either will do."
        return [
            Step(SOLUTION, "candidates", opening, tuple(line(shown, "=", shown.args[1]) for shown in at.values())),
            working_step(SOLUTION, "differences", "Subtracting,", gaps),
            Step(SOLUTION, "comparison", (closing,), evidence=Evidence.PROVED),
        ]

    def proof(self) -> list[Step]:
        name = self.problem.write.plain(self.parameter)
        reason = say("Every possible value of {} has been compared with every other.", name)
        if self.peak is not None and len(self.problem.signs.points(self.parameter)) != 2:
            reason = say(
                "The log-likelihood rises up to {} and falls after it, so it is enough to compare neighbours.",
                line(name, "=", self.problem.mean(self.peak)),
            )
        return [Step(MAXIMUM, "comparison", reason, evidence=Evidence.PROVED)]

    def _shown(self, point: sp.Expr, value: sp.Expr) -> sp.Expr:
        return self.problem.total(value) if point.is_number else self._in_bars(value)

    def _in_bars(self, gap: sp.Expr) -> sp.Expr:
        return self.problem.write.total(gap, self.problem.named, bars=True)


def _peak(problem: Problem, parameter: sp.Expr) -> sp.Expr | None:
    space = replace(problem.unknowns[parameter], step=None, members=(), low_open=True, high_open=True)
    relaxed = replace(problem, unknowns={**problem.unknowns, parameter: space})
    root = RootMove.find(replace(relaxed, signs=problem.signs.assuming({parameter: space})), parameter)
    return root and root.value


def _gap(difference: sp.Expr, problem: Problem) -> sp.Expr:
    gap = multiplied_out(reaverage(expand_logs(difference, problem.signs)))
    return collected(gap, lambda factor: isinstance(factor, Avg))


def not_negative(gap: sp.Expr, problem: Problem) -> sp.Basic:
    """That the gap is not negative: as a bound on its one mean, where it is linear in one."""
    gap = kernel(gap, problem.signs) if problem.is_open(gap) else gap
    whole = {floor: sp.Dummy() for floor in outermost(gap, (sp.floor, sp.Max, sp.Min))}
    masked, unmasked = gap.xreplace(whole), {mask: floor for floor, mask in whole.items()}
    for mean in means if len(means := set(outermost(masked, Avg))) == 1 else ():
        terms = by_function(masked, mean)
        if terms.keys() <= {sp.S.One, mean} and (sign := problem.signs.of(slope := terms.get(mean, sp.S.Zero))):
            level = upright(factored(-terms.get(sp.S.One, sp.S.Zero) / slope), problem.signs).xreplace(unmasked)
            return (sp.Ge if sign > 0 else sp.Le)(mean, level, evaluate=False)
    return sp.Ge(gap, 0, evaluate=False)
