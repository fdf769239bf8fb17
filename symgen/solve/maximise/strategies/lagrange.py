"""One equality constraint, by its multiplier."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import sympy as sp

from symgen.algebra.averages import reaverage
from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Switch, substituted
from symgen.algebra.matrices import Mat
from symgen.algebra.matrix_calculus import gradient
from symgen.algebra.nodes import Avg, holds
from symgen.algebra.roots import by_function, invert
from symgen.algebra.spaces import Positive, Real, Space
from symgen.algebra.tidy import multiplied_out, shortest, tidy
from symgen.model.model import Constraint
from symgen.record.steps import Evidence, Line, Prose, Step, line, listing, say
from symgen.solve.maximise.move import JointMove, Need
from symgen.solve.maximise.problem import MAXIMUM, SOLUTION, Problem, lagrangian_of
from symgen.solve.maximise.strategies.linear import LinearMove
from symgen.solve.maximise.strategies.root import RootMove

_SPACES = {1: Positive, 0: Real, -1: Space(high=sp.S.Zero)}


@dataclass(frozen=True)
class LagrangeMove(JointMove):
    """If some values maximise the Lagrangian outright, and meet the constraint, they are the constrained maximum."""

    constraint: Constraint
    in_multiplier: Mapping[sp.Expr, sp.Expr]
    """Each parameter's best value for a given multiplier."""
    multiplier: sp.Expr

    @classmethod
    def find(cls, problem: Problem, parameter: sp.Expr) -> "LagrangeMove | None":
        if not (constraints := problem.constraints_on(parameter)):
            return None
        constraint = constraints[0]
        if any(len(problem.constraints_on(u)) > 1 or u not in problem.unknowns for u in constraint.variables):
            return None
        return next(filter(None, (cls._with_sign(problem, constraint, sign) for sign in (1, -1, 0))), None)

    @classmethod
    def _with_sign(cls, problem: Problem, constraint: Constraint, sign: int) -> "LagrangeMove | None":
        """Suppose that the multiplier has this sign, solve, and confirm it."""
        name = problem.write.multipliers[constraint]
        spaces = _relaxed(problem, constraint)
        signs = problem.signs.assuming({**spaces, name: _SPACES[sign]})
        inner = replace(
            problem,
            objective=lagrangian_of(problem.objective, {constraint: name}),
            unknowns=spaces,
            signs=signs,
            constraints=(),
        )
        values: dict[sp.Expr, sp.Expr] = {}
        needs: list[Need] = []
        for parameter in constraint.variables:
            move = RootMove.find(inner, parameter) or LinearMove.find(inner, parameter)
            if move is None or move.value.has(sp.Max, sp.Min):
                return None
            move = move.by_terms() if isinstance(move, LinearMove) else move
            unknowns = {u: space for u, space in inner.unknowns.items() if u != parameter}
            inner = replace(inner, objective=reaverage(substituted(inner.objective, move.values)), unknowns=unknowns)
            values = {**{u: substituted(value, move.values) for u, value in values.items()}, **move.values}
            needs = [replace(need, margin=substituted(need.margin, move.values)) for need in needs] + list(move.needs)
        excess = reaverage(substituted(constraint.excess, {u: multiplied_out(value) for u, value in values.items()}))
        if excess.has(Mat) and not holds(slope := gradient(excess, name), [name]):
            excess = reaverage(substituted(excess, {name: sp.S.Zero})) + name * reaverage(slope)
        groups = by_function(excess, name)
        constant = groups.pop(sp.S.One, sp.S.Zero)
        if len(groups) != 1:
            return None
        ((function, scale),) = groups.items()
        root = invert(function, tidy(-constant / scale, signs), name, signs)
        if root is None or holds(root, [name]) or not (grad := signs.of(scale)):
            return None
        root = tidy(root, signs)
        if sign and signs.of(root) != sign:
            return None

        def at_root(expr: sp.Expr) -> sp.Expr:
            expr = reaverage(substituted(expr, {name: root}))
            return shortest(tidy(expr, problem.signs), multiplied_out(expr))

        first = constraint.variables[0]
        needs = [
            Need(grad * tidy(scale, signs), first),
            *(replace(need, margin=at_root(need.margin)) for need in needs if need.margin != sign * name),
        ]
        solved = {parameter: at_root(value) for parameter, value in values.items()}
        return cls(problem, first, solved[first], tuple(needs), None, solved, constraint, values, root)

    def solution(self) -> list[Step]:
        problem, write = self.problem, self.problem.write
        shown = write.total(write.multipliers[self.constraint])
        each = {write.plain(u): write.mean(value, problem.named) for u, value in self.in_multiplier.items()}
        solved = tuple(line(parameter, "=", value) for parameter, value in each.items())
        multiplier = (self._in_constraint(each), line(shown, "=", problem.total(self.multiplier)))
        estimates = tuple(self.conclusion(parameter=u) for u in self.solved)
        at_root = write.mean(substituted(self.constraint.excess, self.solved), problem.named)
        step = partial(Step, SOLUTION, evidence=Evidence.PROVED)
        return [
            step("stationary point", say("Solve the stationarity conditions in terms of {}:", shown), solved),
            step("multiplier", ("Put this into the constraint to find the multiplier:",), multiplier),
            step("lagrange", ("Therefore",), estimates, at_root, sp.S.Zero),
        ]

    def _in_constraint(self, written_values: Mapping[sp.Expr, sp.Expr]) -> Line:
        """The constraint with each parameter in terms of the multiplier, as it stands and then summed."""
        problem, write = self.problem, self.problem.write
        terms = sp.Add.make_args(self.constraint.excess)
        moving, fixed = (sp.Add(*part) for part in sp.sift(terms, lambda t: holds(t, self.solved), binary=True))
        summed = multiplied_out(reaverage(substituted(moving, self.in_multiplier)))
        summed = write.mean(sp.Add(*(tidy(term, problem.signs) for term in sp.Add.make_args(summed))), problem.named)
        raw = write.plain(moving).xreplace(dict(written_values))
        if (
            raw == summed
            or raw.has(sp.MatrixSymbol)
            or any(raw.has(write.whole(parameter)) for parameter in self.solved)
        ):
            return line(summed, "=", problem.mean(-fixed))
        return line(raw, "=", summed, "=", problem.mean(-fixed))

    def proof(self) -> list[Step]:
        write = self.problem.write
        names = listing([write.plain(parameter) for parameter in self.solved])
        reason = say(
            "With that multiplier, the derivative of {} in {} changes sign at most once, from positive to "
            "negative, so the estimate "
            "maximises {} with no constraint at all. Wherever the constraint holds, {}. So no point that meets it "
            "has a higher likelihood.",
            write.lagrangian,
            say("each of {}", names) if len(self.solved) > 1 else say("each {}", names),
            write.lagrangian,
            line(write.lagrangian, "=", write.ell),
        )
        return [Step(MAXIMUM, "lagrangian sufficiency", reason, evidence=Evidence.PROVED), *self._boundary()]

    def _boundary(self) -> list[Step]:
        problem, write = self.problem, self.problem.write
        for parameter, value in self.solved.items():
            counts = [factor for factor in sp.Mul.make_args(value) if isinstance(factor, Avg)]
            space = problem.unknowns[parameter]
            if len(counts) == 1 and space.low == 0 and not space.low_open and problem.signs.of(counts[0]) == 1:
                what: Prose = say(
                    "the count {}" if isinstance(sp.Mul.make_args(counts[0].body)[0], Switch) else "the total {}",
                    problem.total(counts[0]),
                )
                reason = say(
                    "If {} is zero, its term is absent and {} only falls as {} grows. The best value is then {}, "
                    "on the boundary, where the derivative does not vanish. The formula still gives it.",
                    what,
                    write.lagrangian,
                    write.plain(parameter),
                    line(write.hat(parameter), "=", 0),
                )
                return [Step(MAXIMUM, "boundary", reason, evidence=Evidence.PROVED)]
        return []


def _relaxed(problem: Problem, constraint: Constraint) -> dict[sp.Expr, Space]:
    """Without the upper ends that the constraint implies: proportions that sum to one cannot exceed one."""
    spaces = {u: replace(problem.feasible(u), simplex=False) for u in constraint.variables}
    if any(space.low.is_infinite for space in spaces.values()):
        return spaces
    slack = -substituted(constraint.excess, {u: space.low for u, space in spaces.items()})
    grads = {u: derivative(constraint.excess, u) for u in spaces}
    signs = {problem.signs.of(grad) for grad in grads.values()}
    if signs not in ({1}, {-1}) or holds(sp.Tuple(*grads.values()), spaces):
        return spaces
    return {
        u: space.with_end(1, sp.oo, True) if problem.signs.at_least(space.high, space.low + slack / grads[u]) else space
        for u, space in spaces.items()
    }
