"""Two equations with no closed form, as one equation and a formula for the other unknown."""

from dataclasses import dataclass

import sympy as sp

from symgen.algebra.averages import is_inside
from symgen.algebra.nodes import size
from symgen.algebra.roots import by_function, kernel
from symgen.algebra.signs import MAX_SIZE
from symgen.algebra.tidy import factored, multiplied_out, upright
from symgen.record.steps import Evidence, Step, line, say
from symgen.solve.maximise.problem import SOLUTION, Problem


@dataclass(frozen=True)
class EquationReduction:
    """It holds at a stationary point. The formula may leave its space, so the search still runs over both."""

    parameter: sp.Expr
    value: sp.Expr
    other: sp.Expr
    sides: tuple[sp.Expr, sp.Expr]
    """Of the equation in the other unknown alone."""

    def steps(self, problem: Problem) -> list[Step]:
        write, zero = problem.write, sp.S.Zero
        first, second = write.plain(self.parameter), write.plain(self.other)
        solved = (
            line(problem.total(_cleared(problem, self.parameter)), "=", zero),
            line(first, "=", problem.mean(self.value)),
        )
        left = (line(problem.mean(self.sides[0]), "=", problem.mean(self.sides[1])),)
        opening = say("Set the derivative in {} to zero, and clear the denominators. That is linear in it:", first)
        closing = say(
            "Put this into the derivative in {}, and set that to zero. One equation is left. No closed form was "
            "found for its root, so it is solved numerically:",
            second,
        )
        return [
            Step(SOLUTION, "one for the other", opening, solved, evidence=Evidence.PROVED),
            Step(SOLUTION, "implicit", closing, left, evidence=Evidence.PROVED),
            Step(
                SOLUTION, "range", say("If that puts {} outside its range, this stationary point is ruled out.", first)
            ),
        ]


def reduction_of(problem: Problem) -> EquationReduction | None:
    """Where one derivative is linear in its own parameter, and the data stay outside."""
    unknowns, signs = list(problem.unknowns), problem.signs
    if len(unknowns) != 2 or problem.constraints or is_inside(problem.objective, unknowns):
        return None
    if size(problem.objective) > MAX_SIZE or not all(u.is_Symbol and problem.is_smooth(u) for u in unknowns):
        return None
    for parameter, other in (unknowns, unknowns[::-1]):
        terms = by_function(_cleared(problem, parameter), parameter)
        if terms.keys() != {sp.S.One, parameter}:
            continue
        sign = signs.of(terms[parameter]) or 1
        value = _ratio(*(sign * term for term in (-terms[sp.S.One], terms[parameter])))
        terms = by_function(_cleared(problem, other), parameter)
        left = factored(sp.Add(*(factored(power.xreplace({parameter: value}) * rest) for power, rest in terms.items())))
        if (
            sides := _apart(sp.Mul(*(f for f in sp.Mul.make_args(sp.numer(left)) if f.has(other))), other, problem)
        ) is not None:
            return EquationReduction(parameter, value, other, sides)
    return None


def _cleared(problem: Problem, parameter: sp.Expr) -> sp.Expr:
    """The derivative without its positive factors, and with the last count of cases as n less the others."""
    return multiplied_out(kernel(problem.score(parameter), problem.signs).xreplace(problem.signs.identities))


def _ratio(above: sp.Expr, below: sp.Expr) -> sp.Expr:
    """With 1 - exp(-t) below, for exp(t) - 1."""
    scale = max(below.atoms(sp.exp), key=size, default=sp.S.One)
    above, below = (sp.Add(*(term / scale for term in sp.Add.make_args(part))) for part in (above, below))
    return above / below


def _apart(expr: sp.Expr, unknown: sp.Expr, problem: Problem) -> tuple[sp.Expr, sp.Expr] | None:
    """expr = 0 as a function of the unknown equal to a function of the data."""
    groups: dict[sp.Expr, sp.Expr] = {}
    for function, coefficient in by_function(expr, unknown).items():
        number, data = factored(coefficient).as_coeff_Mul()
        known = next((key for key in groups if factored(data / key).is_number), data)
        groups[known] = groups.get(known, sp.S.Zero) + number * factored(data / known) * function
    if len(groups) != 2:
        return None
    (a, f), (b, g) = sorted(groups.items(), key=lambda pair: size(pair[1]))
    left, right = _ratio(f, g), -b / a
    sign = -1 if problem.signs.of(left) == -1 else 1
    return upright(sign * left, problem.signs), upright(sign * right, problem.signs)
