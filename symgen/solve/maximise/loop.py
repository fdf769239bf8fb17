"""Maximise by eliminating one parameter at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from symgen.algebra.averages import is_inside
from symgen.algebra.indexed import Entry, substituted
from symgen.algebra.matrices import Inv, Mat
from symgen.algebra.nodes import on_equal_rows, size
from symgen.record.steps import Evidence, Step, line, say
from symgen.solve.maximise.implicit import Remainder, leave_implicit
from symgen.solve.maximise.move import Move
from symgen.solve.maximise.problem import SOLUTION, Problem
from symgen.solve.maximise.strategies.comparison import ComparisonMove
from symgen.solve.maximise.strategies.edge import EdgeMove, PinchMove
from symgen.solve.maximise.strategies.identification import IdentificationMove
from symgen.solve.maximise.strategies.kink import KinkMove
from symgen.solve.maximise.strategies.lagrange import LagrangeMove
from symgen.solve.maximise.strategies.linear import DefiniteMove, LinearMove
from symgen.solve.maximise.strategies.moments import MomentMove
from symgen.solve.maximise.strategies.regression import RegressionMove
from symgen.solve.maximise.strategies.root import RootMove
from symgen.solve.maximise.strategies.substitution import SubstitutionMove
from symgen.solve.maximise.strategies.threshold import ThresholdMove

Strategies = Sequence[type[Move]]
STRATEGIES: Strategies = (
    IdentificationMove,
    LagrangeMove,
    SubstitutionMove,
    LinearMove,
    DefiniteMove,
    PinchMove,
    EdgeMove,
    RootMove,
    KinkMove,
    ThresholdMove,
    MomentMove,
    ComparisonMove,
)
MAX_PROFILED_SIZE = 60
"""A larger closed form makes the remaining problem harder to read, and to solve, than it was."""
_MANY_UNKNOWNS = 6


@dataclass(frozen=True)
class Elimination:
    moves: tuple[Move, ...]
    left: Problem
    """The problem after the last move."""
    remainder: Remainder | None
    steps: tuple[Step, ...]


def eliminate(problem: Problem, strategies: Strategies) -> Elimination:
    moves: list[Move] = []
    steps: list[Step] = []
    while move := _best_move(problem, strategies):
        problem = move.remaining()
        moves.append(move)
        steps += move.solution() + ([_profile_step(move, problem)] if move.is_profiled else [])
    remainder = leave_implicit(problem, _unprofiled(problem, moves)) if problem.unknowns else None
    return Elimination(tuple(moves), problem, remainder, (*steps, *(remainder.solution if remainder else [])))


def _unprofiled(problem: Problem, moves: Sequence[Move]) -> Problem:
    """With the last profiled parameters kept as symbols. By the envelope theorem the score is the same, and shorter."""
    for move in reversed(moves):
        if not (move.is_profiled and isinstance(move, RootMove | LinearMove)):
            break
        problem = replace(problem, objective=move.problem.objective, named={**problem.named, **move.values})
    return problem


def _best_move(problem: Problem, strategies: Strategies) -> Move | None:
    """One that finishes a parameter outright, or else the one that leaves the simplest problem."""
    profiled = []
    regressions = (RegressionMove.find(problem, parameter) for parameter in problem.unknowns)
    # Among many coefficients, none has a closed form of its own, and looking for each takes long.
    if len(problem.unknowns) > _MANY_UNKNOWNS and (regression := next(filter(None, regressions), None)):
        return regression
    for parameter in filter(problem.is_free, problem.unknowns):
        move = next(filter(None, (strategy.find(problem, parameter) for strategy in strategies)), None)
        if not move or not _is_allowed(move):
            continue
        if not move.is_profiled or isinstance(move, SubstitutionMove):
            return move
        if _can_be_profiled(move):
            profiled.append(move)
    return next(filter(None, regressions), None) or min(profiled, key=_burden, default=None)


def _is_allowed(move: Move) -> bool:
    problem = move.problem
    if not problem.unknowns[move.parameter].discrete or isinstance(move, ComparisonMove):
        return True
    return problem.signs.is_whole(on_equal_rows(move.value)) or move.value in problem.signs.points(move.parameter)


def _can_be_profiled(move: Move) -> bool:
    """Whether the other parameters' problem stays within reach, with this value put in."""
    matrices = [unknown for unknown in move.problem.unknowns if isinstance(unknown, Mat)]
    inverts_unknown = any(is_inside(inverse, matrices) for inverse in move.value.atoms(Inv))
    return size(move.value) <= MAX_PROFILED_SIZE and not isinstance(move, DefiniteMove) and not inverts_unknown


def _burden(move: Move) -> tuple[bool, bool, int]:
    needs_rows = is_inside(move.value, move.problem.unknowns) and move.parameter.is_Symbol
    return needs_rows, not isinstance(move.parameter, Entry), size(move.value)


def _profile_step(move: Move, left: Problem) -> Step:
    after = left.in_sums(left.objective)
    return Step(
        SOLUTION,
        "profile",
        say("Putting this into {} leaves the profile log-likelihood", move.problem.label),
        (
            line(
                left.write.call(left.label, left.unknowns), "=", left.write.total(left.objective, left.named, bars=True)
            ),
        ),
        left.in_sums(substituted(move.problem.objective, move.values)),
        after,
        evidence=Evidence.PROVED,
    )
