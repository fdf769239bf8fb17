"""The parameters that have no closed form: their equations, and whether a solution is sure to be the maximum."""

from dataclasses import dataclass

import sympy as sp

from symgen.algebra.averages import reaverage
from symgen.algebra.calculus import derivative
from symgen.algebra.limits import limit_at
from symgen.algebra.nodes import bottom_up, size, with_stirling
from symgen.algebra.signs import MAX_SIZE
from symgen.algebra.spaces import SIDES
from symgen.algebra.tidy import multiplied_out
from symgen.algebra.tilts import with_spread
from symgen.model.steps import Evidence, Line, Prose, Step, line, listing, say
from symgen.runtime.errors import SymgenError
from symgen.solve.natural import is_full_and_regular, natural_form
from symgen.solve.problem import MAXIMUM, SOLUTION, Need, Problem


@dataclass(frozen=True)
class Remainder:
    scores: dict[sp.Symbol, sp.Expr]
    equations: dict[sp.Symbol, tuple[sp.Expr, sp.Expr]]
    """The same scores set to zero, as two sides."""
    needs: tuple[Need, ...]
    solution: Step
    proof: Step


def leave_implicit(problem: Problem) -> Remainder:
    for parameter, space in problem.unknowns.items():
        if space.discrete:
            raise SymgenError(
                f"{parameter} is a whole number, and symgen estimates one only where it is an end of the support. "
                f"Fix it with family.fix({parameter}=...), and compare the log-likelihoods of several values."
            )
    scores = {parameter: problem.score(parameter) for parameter in problem.unknowns}
    equations = {parameter: _two_sides(problem, score) for parameter, score in scores.items()}
    proof, falling = _falling_score(problem) or (_exponential_family(problem), None)
    needs: tuple[Need, ...] = ()
    if proof and len(scores) == 1:
        ((parameter, score),) = scores.items()
        needs = _sign_change(problem, parameter, score if falling is None else falling)
    return Remainder(
        scores, equations, needs, _solution(problem, scores, equations), proof or _no_proof(problem)
    )


def _two_sides(problem: Problem, score: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """The unknowns on the left, without a factor that every term shares."""
    moving, fixed = sp.sift(sp.Add.make_args(score), problem.is_open, binary=True)
    left, right = sp.Add(*moving), -sp.Add(*fixed)
    return (-left, -right) if all(term.could_extract_minus_sign() for term in moving) else (left, right)


def _solution(problem: Problem, scores: dict, equations: dict) -> Step:
    write = problem.write
    names = listing([write.plain(parameter) for parameter in scores])
    several = len(scores) > 1
    reason = say(
        "Setting the {} in {} to zero{} gives {} with no closed-form solution that symgen can find. "
        "A safeguarded Newton iteration solves {}.",
        "derivatives" if several else "derivative",
        names,
        problem.setting(sp.Tuple(*scores.values())),
        "equations" if several else "an equation",
        "them" if several else "it",
    )
    lines: tuple[Line, ...] = tuple(
        line(problem.mean(a), "=", problem.mean(b)) for a, b in equations.values()
    )
    if kinked := [write.plain(parameter) for parameter in scores if not problem.is_smooth(parameter)]:
        reason += say(
            " The likelihood has kinks in {}, where the maximum may sit, so those are tried too.",
            listing(kinked),
        )
    if any(not problem.feasible(parameter).is_open(side) for parameter in scores for side in SIDES):
        reason += (" A closed end of a range is the estimate if the likelihood rises all the way to it.",)
    return Step(SOLUTION, "implicit", reason, lines, evidence=Evidence.PROVED)


def _falling_score(problem: Problem) -> tuple[Step, sp.Expr] | None:
    """One unknown, whose score times a positive factor never rises: it can cross zero only downwards."""
    if len(problem.unknowns) != 1:
        return None
    ((parameter, space),) = problem.unknowns.items()
    score = problem.score(parameter)
    if space.circular or not problem.is_smooth(parameter) or size(score) > MAX_SIZE:
        return None
    write, signs = problem.write, problem.signs
    for power in (0,) if space.low.is_infinite else (0, 1, 2):
        factor = (parameter - space.low) ** power if power else sp.S.One
        scaled = sp.Add(*(factor * term for term in sp.Add.make_args(score)))
        slope = reaverage(derivative(scaled, parameter), write.model.parameters)
        bounded = bottom_up(slope, lambda f: with_stirling(f) if isinstance(f, sp.polygamma) else f)
        spread = with_spread(slope, signs)
        forms = [(slope, ""), (bounded, "by Stirling's series"), (spread, "by the Cauchy-Schwarz inequality")]
        for form, note in dict(reversed(forms)).items():
            if -1 in (signs.of(form), signs.of(multiplied_out(form))):
                if power:
                    shown = write.partial(write.plain(factor) * problem.slope(parameter), parameter)
                    claim = say(
                        "The derivative in {}, times {}, never rises",
                        write.plain(parameter),
                        write.plain(factor),
                    )
                else:
                    shown = write.partial(problem.label, parameter, parameter)
                    claim = say("The function {} is concave in {}", problem.label, write.plain(parameter))
                reason = say("{}, so a solution of its equation is the highest point.", claim)
                lines = (line(shown, "=", problem.total(slope), "<=", 0, note=note),)
                before = sp.Derivative(problem.total(scaled), write.plain(parameter))
                return Step(
                    MAXIMUM,
                    "falling score",
                    reason,
                    lines,
                    before,
                    problem.total(slope),
                    evidence=Evidence.PROVED,
                ), scaled
    return None


def _exponential_family(problem: Problem) -> Step | None:
    model, write = problem.write.model, problem.write
    form = natural_form(model)
    if form is None or not is_full_and_regular(model, form):
        return None
    several = len(form.statistics) > 1
    reason = say(
        "This is a full exponential family, with {} {} and natural {} {}. The log-likelihood is concave in the "
        "natural {}, and the change of variables is nowhere singular, so a stationary point is the global maximum.",
        "statistics" if several else "statistic",
        listing([write.plain(statistic) for statistic in form.statistics]),
        "parameters" if several else "parameter",
        listing([write.plain(coefficient) for coefficient in form.coefficients]),
        "parameters" if several else "parameter",
    )
    return Step(MAXIMUM, "exponential family", reason, evidence=Evidence.PROVED)


def _no_proof(problem: Problem) -> Step:
    reason: Prose = say(
        "No proof was found that a stationary point in {} is the global maximum, and there may be several. "
        "The estimator starts from several points, checks the curvature where it stops, and keeps the highest.",
        listing([problem.write.plain(parameter) for parameter in problem.unknowns]),
    )
    return Step(MAXIMUM, "no proof", reason, evidence=Evidence.CHECKED)


def _sign_change(problem: Problem, parameter: sp.Symbol, score: sp.Expr) -> tuple[Need, ...]:
    """A root needs the score to be positive at the low end and negative at the high one."""
    space, needs = problem.feasible(parameter), []
    for side in (side for side in SIDES if space.is_open(side)):
        limit = limit_at(score, parameter, space.end(side), side, problem.signs)
        needs.append(Need(sp.nan if limit is None else -side * limit, parameter, side))
    return tuple(needs)
