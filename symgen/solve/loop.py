"""Maximise by eliminating one parameter at a time."""

from dataclasses import dataclass, replace

import sympy as sp

from symgen.algebra.averages import is_inside, open_averages, reaverage
from symgen.algebra.logs import expand_logs
from symgen.algebra.nodes import Avg, on_equal_rows, size
from symgen.algebra.tidy import multiplied_out, shortest
from symgen.model.steps import Evidence, Step, line, say
from symgen.solve.edge import EdgeMove, PinchMove
from symgen.solve.implicit import Remainder, leave_implicit
from symgen.solve.kink import KinkMove
from symgen.solve.problem import SOLUTION, Move, Problem
from symgen.solve.root import RootMove

STRATEGIES: tuple[type[Move], ...] = (PinchMove, EdgeMove, RootMove, KinkMove)


@dataclass(frozen=True)
class Elimination:
    moves: tuple[Move, ...]
    left: Problem
    """The problem after the last move."""
    remainder: Remainder | None
    steps: tuple[Step, ...]


def eliminate(problem: Problem) -> Elimination:
    moves: list[Move] = []
    steps: list[Step] = []
    while move := _best_move(problem):
        moves.append(move)
        steps.append(move.solution())
        problem = _after(move)
        if problem.is_open(move.value):
            steps.append(_profile_step(move, problem))
    remainder = leave_implicit(problem) if problem.unknowns else None
    return Elimination(
        tuple(moves), problem, remainder, (*steps, *([remainder.solution] if remainder else []))
    )


def _best_move(problem: Problem) -> Move | None:
    """One that finishes a parameter outright, or else the one that leaves the simplest problem."""
    waiting = []
    for parameter in filter(problem.is_free, problem.unknowns):
        if move := next(filter(None, (strategy.find(problem, parameter) for strategy in STRATEGIES)), None):
            if problem.unknowns[parameter].discrete and not problem.signs.is_whole(on_equal_rows(move.value)):
                continue
            if not problem.is_open(move.value):
                return move
            waiting.append(move)
    return min(
        waiting, key=lambda move: (is_inside(move.value, problem.unknowns), size(move.value)), default=None
    )


def _after(move: Move) -> Problem:
    problem, parameter = move.problem, move.parameter
    unknowns = {symbol: space for symbol, space in problem.unknowns.items() if symbol != parameter}
    objective = problem.objective
    if not problem.is_open(move.value):
        if move.through and move.through[0].free_symbols == {parameter}:
            objective = reaverage(objective.subs(*move.through), problem.write.model.parameters)
        if isinstance(move.value, Avg):
            objective = objective.xreplace({move.value: parameter})
        return replace(
            problem, objective=objective, unknowns=unknowns, named={**problem.named, parameter: move.value}
        )
    opened = open_averages(objective, [parameter])
    if len(opened.atoms(Avg)) <= len(objective.atoms(Avg)):
        objective = opened
    put = {parameter: move.value}
    objective = (objective.subs(*move.through) if move.through else objective).xreplace(put)
    objective = expand_logs(reaverage(objective, problem.write.model.parameters), problem.signs)
    objective = shortest(objective, expand_logs(multiplied_out(objective), problem.signs))
    return replace(problem, objective=objective, label=problem.write.profile, unknowns=unknowns)


def _profile_step(move: Move, left: Problem) -> Step:
    write = left.write
    after = left.total(left.objective)
    return Step(
        SOLUTION,
        "profile",
        say("Putting this into {} leaves the profile log-likelihood", move.problem.label),
        (line(write.call(left.label, left.unknowns), "=", after),),
        left.total(move.problem.objective.xreplace({move.parameter: move.value})),
        after,
        evidence=Evidence.PROVED,
    )
