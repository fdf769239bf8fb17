"""A sum of absolute deviations is least at a weighted quantile."""

from dataclasses import dataclass

import sympy as sp

from symgen.algebra.averages import average, is_inside, open_averages
from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import free_indices
from symgen.algebra.kinks import as_difference
from symgen.algebra.nodes import Avg, Quantile, varies
from symgen.algebra.roots import at_end, monotone_root
from symgen.algebra.spaces import SIDES
from symgen.algebra.tidy import tidy
from symgen.record.steps import Evidence, Step, line, say
from symgen.solve.maximise.move import Move, Need
from symgen.solve.maximise.problem import MAXIMUM, SOLUTION, Problem


@dataclass(frozen=True)
class KinkMove(Move):
    quantile: Quantile
    location: sp.Expr
    """The function of the parameter that the quantile estimates."""

    @classmethod
    def find(cls, problem: Problem, parameter: sp.Expr) -> Move | None:
        signs, space = problem.signs, problem.feasible(parameter)
        if problem.is_smooth(parameter) or space.discrete or problem.objective.has(sp.Piecewise, sp.sign):
            return None
        if not problem.is_lone_number(parameter):
            return None
        score = open_averages(problem.score(parameter), [parameter])
        kinked = [mean for mean in score.atoms(Avg) if mean.has(parameter)]
        # A mean inside a sum over entries is one of many.
        is_single = len(kinked) == 1 and set(free_indices(kinked[0])) <= set(free_indices(parameter))
        if not is_single or not (found := _as_vote(kinked[0].body, parameter)):
            return None
        location, point, weight = found
        if not (weight_sign := signs.of(weight)) or not (grad := signs.of(derivative(location, parameter))):
            return None
        # The score is pull * Avg(weight * sign(point - location)) + push.
        weight, vote = weight_sign * weight, sp.Dummy()
        linear = score.xreplace({kinked[0]: weight_sign * vote})
        pull, push = derivative(linear, vote), linear.xreplace({vote: sp.S.Zero})
        level = tidy((1 + push / (pull * average(weight))) / 2, signs)
        quantile = Quantile(_held_inside(point, location, parameter, problem), level, weight)
        if pull.has(vote) or signs.of(pull) != grad or problem.is_open(quantile):
            return None
        root = monotone_root(grad * quantile, sp.S(-grad), location, parameter, space, signs)
        if root is None or is_inside(root.value, [parameter]):
            return None
        needs = [Need(margin, parameter, side) for side, margin in root.needs.items()]
        needs += [
            Need(level, parameter, -grad),
            Need(1 - level, parameter, grad),
            Need(average(weight), parameter),
        ]
        return cls(problem, parameter, root.value, tuple(needs), root.through, quantile, location)

    def solution(self) -> list[Step]:
        problem, write = self.problem, self.problem.write
        point, level, weight = self.quantile.args
        what = "observations" if weight == 1 else say("weights {}", write.row(weight, problem.named))
        balance = "as much of the sample lies below as above" if weight == 1 else "half of the {} lie below"
        fraction = say(balance) if weight == 1 else say(balance, what)
        reason = say(
            "The log-likelihood has a kink wherever {} passes one of the {}, and its derivative jumps there. "
            "The derivative changes sign where {}.",
            write.plain(self.location),
            write.row(point, problem.named),
            fraction if level == sp.S.Half else say("a share {} of the {} lies below", problem.mean(level), what),
        )
        lines = [line(write.plain(self.location), "=", problem.mean(self.quantile))] if self.through else []
        return [Step(SOLUTION, "kink", reason, (*lines, self.conclusion()), evidence=Evidence.PROVED)]

    def proof(self) -> list[Step]:
        write = self.problem.write
        reason = say(
            "The log-likelihood is concave and piecewise linear in {}: it rises up to the {} and falls after it. "
            "Where it is flat between two neighbouring observations{}, every point between them is a maximum, "
            "and the estimate is their midpoint.",
            write.plain(self.location),
            "median" if self.quantile.args[1] == sp.S.Half else "quantile",
            say(", as when {} is even", write.n) if self.quantile.args[1:] == (sp.S.Half, 1) else "",
        )
        if isinstance(self.quantile.body, sp.Max | sp.Min):
            reason += (
                " Observations beyond an open end of the range count as on it, which keeps the midpoint inside.",
            )
        return [Step(MAXIMUM, "kink", reason, evidence=Evidence.PROVED)]


def _held_inside(point: sp.Expr, location: sp.Expr, parameter: sp.Expr, problem: Problem) -> sp.Expr:
    """Points beyond an open end count as on it, so that a flat stretch is cut to its part inside the space."""
    space, signs = problem.feasible(parameter), problem.signs
    for side in (side for side in SIDES if space.is_open(side)):
        end = at_end(location, parameter, space, side, signs)
        way = side * (signs.of(derivative(location, parameter)) or 1)
        if end is not None and not signs.at_least(way * end, way * point):
            point = (sp.Min if way > 0 else sp.Max)(point, end, evaluate=False)
    return point


def _as_vote(body: sp.Expr, parameter: sp.Expr) -> tuple[sp.Expr, sp.Expr, sp.Expr] | None:
    """Read a row's term as weight * sign(point - location), with the parameter only in the location."""
    votes, rest = sp.sift(sp.Mul.make_args(body), lambda factor: factor.has(parameter), binary=True)
    if len(votes) != 1 or not isinstance(votes[0], sp.sign):
        return None
    if not (difference := as_difference(votes[0].args[0], parameter)):
        return None
    scale, location, point = difference
    multiple = sp.Mul(*rest) / scale
    weight = -multiple * sp.Abs(scale) if varies(scale) else -sp.Mul(*rest) * sp.sign(scale)
    return location, point, weight
