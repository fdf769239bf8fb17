"""The parameters that have no closed form: their equations, and what is known of a solution."""

from dataclasses import dataclass

import sympy as sp

from symgen.algebra.averages import is_inside
from symgen.algebra.limits import limit_at
from symgen.algebra.matrix_calculus import gradient
from symgen.algebra.nodes import Part, holds, size
from symgen.algebra.roots import kernel
from symgen.algebra.spaces import SIDES, Real
from symgen.algebra.textbook import is_negated, without_common_factor
from symgen.algebra.tidy import collected, multiplied_out, shortest
from symgen.model.model import Constraint
from symgen.record.pieces import matrix_product
from symgen.record.steps import Evidence, Line, Prose, Step, line, listing, say
from symgen.record.writer import Hats
from symgen.runtime.errors import SymgenError
from symgen.solve.maximise.move import Need
from symgen.solve.maximise.problem import MAXIMUM, SOLUTION, Problem, lagrangian_of
from symgen.solve.maximise.proofs import concave_terms, exponential_family, falling_score, location_and_scale
from symgen.solve.maximise.reduction import reduction_of

Sides = tuple[sp.Expr, sp.Expr]
ON_A_KINK = "on a kink"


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


def leave_implicit(problem: Problem, unprofiled: Problem) -> Remainder:
    _refuse_what_no_search_can_do(problem)
    scores = {parameter: problem.score(parameter) for parameter in problem.unknowns}
    shown = unprofiled if _bulk(problem) > 2 * _bulk(unprofiled) else problem
    equations = {parameter: _two_sides(shown, parameter) for parameter in scores}
    (first, score), *others = scores.items()
    if falling := falling_score(problem):
        proof, score = [falling[0]], falling[1]
    else:
        proof = exponential_family(problem) or location_and_scale(problem) or concave_terms(problem) or []
    lone = proof and not others and problem.is_lone_number(first)
    needs = _sign_change(problem, first, score) if lone else (Need(sp.nan, first),)
    solution = [_solution(shown, equations, [p for p in shown.named if p not in problem.named])]
    if shown is problem and (reduced := reduction_of(problem)):
        equations = {reduced.other: reduced.sides, reduced.parameter: (reduced.parameter, reduced.value)}
        solution = reduced.steps(problem)
    return Remainder(scores, equations, needs, solution, proof or [_no_proof(problem)])


def _bulk(problem: Problem) -> int:
    return sum(size(problem.score(parameter)) for parameter in problem.unknowns)


def exceptions(problem: Problem) -> list[str]:
    """Where the maximum may lie without solving its equations."""
    places = []
    if not all(map(problem.is_smooth, problem.unknowns)):
        places.append(ON_A_KINK)
    spaces = [space for space in map(problem.feasible, problem.unknowns) if not space.circular]
    if not all(space.low_open and space.high_open for space in spaces):
        places.append("at a closed end of a range")
    return places


def _refuse_what_no_search_can_do(problem: Problem) -> None:
    for parameter, space in problem.unknowns.items():
        if space.discrete:
            raise SymgenError(
                f"{parameter.name} takes separate values, and symgen finds no way to single out the best of so many. "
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


def _two_sides(problem: Problem, parameter: sp.Expr) -> Sides:
    """The unknowns on the left."""
    score = problem.score(parameter)
    if constraints := problem.constraints_on(parameter):
        multipliers = {constraint: problem.write.multipliers[constraint] for constraint in constraints}
        return score, gradient(-lagrangian_of(sp.S.Zero, multipliers), parameter)
    scaled = without_common_factor(score, problem.signs)
    if parameter.is_Symbol and not (is_inside(score, problem.unknowns) or score.has(sp.Function, Part)):
        scaled = shortest(scaled, collected(multiplied_out(kernel(score, problem.signs)), problem.is_open))
    moving, fixed = sp.sift(sp.Add.make_args(scaled), problem.is_open, binary=True)
    if not fixed and scaled.is_commutative:
        fixed, moving = sp.sift(moving, is_negated, binary=True)
    left, right = sp.Add(*moving), -sp.Add(*fixed)
    if left == 0:
        return right, left
    is_plain_sum = len(moving) > 1 and not any(map(is_negated, moving))
    turns = is_negated(left) or (is_negated(right) and not is_plain_sum)
    if right.is_number and right != 0:
        turns = is_negated(right)
    return (-left, -right) if turns else (left, right)


def equation_line(problem: Problem, sides: Sides, hats: Hats = ()) -> Line:
    """In means or in sums, whichever has the fewer n's."""
    write, hats = problem.write, hats or problem.named
    forms = [
        sp.Tuple(*(shown(side, hats, bars=sides[1] != 0) for side in sides)) for shown in (write.mean, write.total)
    ]
    left, right = min(forms, key=lambda form: form.count(write.n))
    return line(left, "=", right) if sides[1] != 0 else line(_without_number(left), "=", write.zero(sides[0]))


def _without_number(written: sp.Expr) -> sp.Expr:
    if not isinstance(written, sp.Mul):
        return written
    factors = [factor for factor in written.args if not factor.is_number]
    return matrix_product(*factors) if isinstance(written, sp.MatMul) else sp.Mul(*factors)


def _solution(problem: Problem, equations: dict[sp.Expr, Sides], stationary: list[sp.Expr]) -> Step:
    """`stationary` holds the parameters that were profiled out, and stand in the equations by name."""
    write = problem.write
    several = len(equations) > 1 or not next(iter(equations)).is_Symbol
    reason: Prose = ()
    if stationary:
        reason = say(
            "At the best {} its own derivative vanishes, so the profile has the same slope as {}. "
            if len(stationary) == 1
            else "At the best {} their own derivatives vanish, so the profile has the same slope as {}. ",
            listing([write.plain(parameter) for parameter in stationary]),
            write.ell,
        )
    reason += say(
        "Set the {}{} in {} to zero{}. Here {} solved numerically.",
        "derivatives" if several else "derivative",
        " of the Lagrangian" if problem.constraints else "",
        listing([write.plain(parameter) for parameter in equations]),
        problem.setting(sp.Tuple(*map(problem.score, equations))),
        "these equations are" if several else "this equation is",
    )
    if places := exceptions(problem):
        reason += (f" The maximum may instead lie {' or '.join(places)}, so those points are compared too.",)
    lines = tuple(equation_line(problem, sides) for sides in equations.values())
    return Step(SOLUTION, "implicit", reason, lines, evidence=Evidence.PROVED)


def _no_proof(problem: Problem) -> Step:
    reason = say(
        "A stationary point in {} need not be the global maximum, and no proof is given here that there is only one. "
        "So in practice, solve from several starting values, check the second derivatives, and keep the solution with "
        "the highest likelihood.",
        listing([problem.write.whole(parameter) for parameter in problem.unknowns]),
    )
    return Step(MAXIMUM, "no proof", reason)


def _sign_change(problem: Problem, parameter: sp.Expr, score: sp.Expr) -> tuple[Need, ...]:
    """A root needs the score to be positive at the low end and negative at the high one."""
    space, needs = problem.feasible(parameter), []
    for side in (side for side in SIDES if space.is_open(side)):
        limit = limit_at(score, parameter, space.end(side), side, problem.signs)
        needs.append(Need(sp.nan if limit is None else -side * limit, parameter, side, True))
    return tuple(needs)
