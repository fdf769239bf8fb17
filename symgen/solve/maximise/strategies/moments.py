"""In a full exponential family, the stationarity conditions set each statistic equal to its expected value."""

from collections.abc import Mapping
from dataclasses import dataclass

import sympy as sp

from symgen.algebra.averages import is_inside
from symgen.algebra.calculus import derivative
from symgen.algebra.nodes import Avg, holds, outermost, size
from symgen.algebra.roots import Root, monotone_root
from symgen.algebra.signs import MAX_SIZE
from symgen.record.steps import Evidence, Step, line, listing, say
from symgen.solve.maximise.mean_equations import solved_for_means
from symgen.solve.maximise.move import FinalMove, Move, Need
from symgen.solve.maximise.natural import natural_form
from symgen.solve.maximise.problem import MAXIMUM, SOLUTION, Problem

MAX_UNKNOWNS = 4


@dataclass(frozen=True)
class MomentMove(FinalMove):
    """No one derivative can be solved for its parameter, but the expected values give them in turn."""

    expected: Mapping[sp.Expr, sp.Expr]
    """By statistic."""

    @classmethod
    def find(cls, problem: Problem, parameter: sp.Expr) -> Move | None:
        model = problem.write.model
        if model.given or model.constraints or problem.limits or not model.family.normalised:
            return None
        if not (expected := _expected_values(problem)) or not (roots := _in_turn(problem, expected)):
            return None
        if (form := natural_form(model)) is None or len(form.statistics) != len(model.params):
            return None
        needs = tuple(Need(margin, u, side) for u, root in roots.items() for side, margin in root.needs.items())
        solved = {u: root.value for u, root in roots.items()}
        return cls(problem, parameter, solved[parameter], needs, None, solved, expected)

    def solution(self) -> list[Step]:
        problem, write = self.problem, self.problem.write
        reason = say(
            "Set the derivatives in {} to zero. These equations are linear in the sums, so solve them for the sums:",
            listing([write.plain(u) for u in problem.unknowns]),
        )
        equations = tuple(line(problem.mean(mean), "=", problem.mean(value)) for mean, value in self.expected.items())
        hats = self.remaining().named
        estimates = tuple(line(write.hat(u), "=", write.mean(v, hats, bars=True)) for u, v in self.solved.items())
        return [
            Step(SOLUTION, "moments", reason, equations, evidence=Evidence.PROVED),
            Step(SOLUTION, "in turn", ("They give the parameters in turn:",), estimates, evidence=Evidence.PROVED),
        ]

    def proof(self) -> list[Step]:
        words = (
            "This is an exponential family, so the log-likelihood is concave in the natural parameters. Its gradient "
            "in them is zero where each statistic equals its expected value, as it does at the estimate. So that is "
            "the global maximum."
        )
        return [Step(MAXIMUM, "exponential family", (words,), evidence=Evidence.PROVED)]


def _expected_values(problem: Problem) -> dict[sp.Expr, sp.Expr] | None:
    """Solve the scores for their means, if there is one for each unknown and the scores are linear in them."""
    unknowns = list(problem.unknowns)
    if not (1 < len(unknowns) <= MAX_UNKNOWNS and all(u.is_Symbol for u in unknowns)):
        return None
    if size(problem.objective) > MAX_SIZE or is_inside(problem.objective, unknowns):
        return None
    scores = sp.Tuple(*map(problem.score, unknowns))
    means = outermost(scores, Avg)
    if len(means) != len(unknowns) or scores.xreplace(dict.fromkeys(means, sp.Dummy())).has(sp.Function):
        return None
    found = solved_for_means(scores, means)
    return found if len(found) == len(means) else None


def _in_turn(problem: Problem, expected: Mapping[sp.Expr, sp.Expr]) -> dict[sp.Expr, Root] | None:
    """Each unknown from an equation in which it is the only one left."""
    roots: dict[sp.Expr, Root] = {}
    for mean, value in sorted(expected.items(), key=lambda pair: (len(pair[1].free_symbols), str(pair[1]))):
        waiting = [u for u in problem.unknowns if u not in roots]
        inside = [u for u in waiting if holds(value, [u])]
        if len(inside) != 1 or not (grad := problem.signs.of(derivative(value, inside[0]))):
            return None
        space = problem.unknowns[inside[0]]
        if space.discrete or holds(sp.Tuple(space.low, space.high), waiting):
            return None
        root = monotone_root(grad * mean, sp.S(-grad), value, inside[0], space, problem.signs)
        if root is None or root.value.has(sp.Max, sp.Min):
            return None  # With one parameter held at an end, the others' equations would change.
        roots[inside[0]] = root
    return roots
