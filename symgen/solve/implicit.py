"""The parameters that have no closed form: their equations, and what is known of a solution."""

from dataclasses import dataclass

import sympy as sp

from symgen.algebra.limits import limit_at
from symgen.algebra.matrix_calculus import gradient
from symgen.algebra.nodes import Avg, holds
from symgen.algebra.spaces import SIDES, Real
from symgen.algebra.textbook import is_negated, without_common_factor
from symgen.model.model import Constraint
from symgen.model.pieces import matrix_product
from symgen.model.steps import Evidence, Line, Step, line, listing, say
from symgen.model.writer import Hats
from symgen.runtime.errors import SymgenError
from symgen.solve.move import Need
from symgen.solve.problem import MAXIMUM, SOLUTION, Problem, lagrangian_of
from symgen.solve.proofs import exponential_family, falling_score

Sides = tuple[sp.Expr, sp.Expr]


@dataclass(frozen=True)
class Remainder:
    scores: dict[sp.Expr, sp.Expr]
    equations: dict[sp.Expr, Sides]
    """The stationarity conditions, as two sides."""
    needs: tuple[Need, ...]
    solution: list[Step]
    proof: list[Step]

    @property
    def proved(self) -> bool:
        return all(step.evidence == Evidence.PROVED for step in self.proof)


def leave_implicit(problem: Problem) -> Remainder:
    _refuse_what_no_search_can_do(problem)
    scores = {parameter: problem.score(parameter) for parameter in problem.unknowns}
    equations = {parameter: _two_sides(problem, parameter, score) for parameter, score in scores.items()}
    (first, score), *others = scores.items()
    if falling := falling_score(problem):
        proof, score = [falling[0]], falling[1]
    else:
        proof = exponential_family(problem) or []
    lone = proof and not others and problem.is_lone_number(first)
    needs = _sign_change(problem, first, score) if lone else (Need(sp.nan, first),)
    solution = [_solution(problem, scores, equations)]
    return Remainder(scores, equations, needs, solution, proof or [_no_proof(problem)])


def _refuse_what_no_search_can_do(problem: Problem) -> None:
    for parameter, space in problem.unknowns.items():
        if space.discrete:
            raise SymgenError(
                f"{parameter.name} is a whole number, and symgen estimates one only where it is an end of the support. "
                f"Fix it with family.fix({parameter.name}=...), and compare the log-likelihoods of several values."
            )
        constraints = problem.constraints_on(parameter)
        is_plane = space == Real and all(_is_linear_in_one(constraint) for constraint in constraints)
        if len(constraints) > space.simplex and not is_plane:
            raise SymgenError(
                f"symgen finds no closed form under the constraint on {parameter.name}. Its numerical solver takes a "
                "Simplex, or linear constraints on one Real array. Write the density in parameters that are free "
                "to vary."
            )


def _is_linear_in_one(constraint: Constraint) -> bool:
    """Whether it confines a single array to a plane."""
    (parameter, *others) = constraint.variables
    return not others and not parameter.is_Symbol and not holds(gradient(constraint.excess, parameter), [parameter])


def _two_sides(problem: Problem, parameter: sp.Expr, score: sp.Expr) -> Sides:
    """The unknowns on the left."""
    if constraints := problem.constraints_on(parameter):
        multipliers = {constraint: problem.write.multipliers[constraint] for constraint in constraints}
        return score, gradient(-lagrangian_of(sp.S.Zero, multipliers), parameter)
    scaled = without_common_factor(score, problem.signs)
    moving, fixed = sp.sift(sp.Add.make_args(scaled), problem.is_open, binary=True)
    if not fixed and scaled.is_commutative:
        fixed, moving = sp.sift(moving, is_negated, binary=True)
    left, right = sp.Add(*moving), -sp.Add(*fixed)
    if left == 0:
        return right, left
    is_plain_sum = len(moving) > 1 and not any(map(is_negated, moving))
    turns = is_negated(left) or (is_negated(right) and not is_plain_sum)
    return (-left, -right) if turns else (left, right)


def equation_line(problem: Problem, sides: Sides, hats: Hats = ()) -> Line:
    write, hats = problem.write, hats or problem.named
    if sides[1] == 0:
        left = (write.total if isinstance(sides[0], Avg) else write.mean)(sides[0], hats)
        return line(_without_number(left), "=", write.zero(sides[0]))
    left, right = (write.mean(side, hats, bars=True) for side in sides)
    return line(left, "=", right)


def _without_number(written: sp.Expr) -> sp.Expr:
    if not isinstance(written, sp.Mul):
        return written
    factors = [factor for factor in written.args if not factor.is_number]
    return matrix_product(*factors) if isinstance(written, sp.MatMul) else sp.Mul(*factors)


def _solution(problem: Problem, scores: dict[sp.Expr, sp.Expr], equations: dict[sp.Expr, Sides]) -> Step:
    write = problem.write
    several = len(scores) > 1 or not next(iter(scores)).is_Symbol
    reason = say(
        "Set the {}{} in {} to zero{}. No closed form is found, so Newton's method solves {}.",
        "derivatives" if several else "derivative",
        " of the Lagrangian" * bool(problem.constraints),
        listing([write.plain(parameter) for parameter in scores]),
        problem.setting(sp.Tuple(*scores.values())),
        "these equations" if several else "this equation",
    )
    if kinked := [write.plain(parameter) for parameter in scores if not problem.is_smooth(parameter)]:
        reason += say(" The likelihood has kinks in {}, and the maximum may sit on one.", listing(kinked))
    if any(not space.is_open(side) and not space.circular for space in map(problem.feasible, scores) for side in SIDES):
        reason += (" A closed end of a range is the estimate if the likelihood rises all the way to it.",)
    lines = tuple(equation_line(problem, sides) for sides in equations.values())
    return Step(SOLUTION, "implicit", reason, lines, evidence=Evidence.PROVED)


def _no_proof(problem: Problem) -> Step:
    reason = say(
        "No proof was found that a stationary point in {} is the global maximum, and there may be several. "
        "So the search starts from several points, checks the curvature where it stops, and keeps the highest.",
        listing([problem.write.whole(parameter) for parameter in problem.unknowns]),
    )
    return Step(MAXIMUM, "no proof", reason, evidence=Evidence.CHECKED)


def _sign_change(problem: Problem, parameter: sp.Expr, score: sp.Expr) -> tuple[Need, ...]:
    """A root needs the score to be positive at the low end and negative at the high one."""
    space, needs = problem.feasible(parameter), []
    for side in (side for side in SIDES if space.is_open(side)):
        limit = limit_at(score, parameter, space.end(side), side, problem.signs)
        needs.append(Need(sp.nan if limit is None else -side * limit, parameter, side))
    return tuple(needs)
