"""The posterior of a parameter with a few values, whose integrals are sums."""

import sympy as sp

from symgen.algebra.averages import reaverage
from symgen.derive.bayes.display import moving_part, product_form
from symgen.derive.bayes.results import PosteriorResults, in_order
from symgen.record.steps import Detail, Step, line, result_step, say, working_step
from symgen.record.written import Bracketed, Given, InOrder, Named, Probability

MAX_VALUES = 6


def points_of(results: PosteriorResults) -> list[sp.Expr]:
    """Empty unless there is one parameter, with a few values."""
    model = results.inference.joint.model
    points = model.signs.points(model.parameters[0]) if len(model.params) == 1 and not model.params[0].shape else []
    return points if len(points) <= MAX_VALUES and not any(model.moving_ends()) else []


def chances_of(results: PosteriorResults) -> dict[sp.Expr, sp.Expr]:
    """The term for the posterior probability of each of those values."""
    name = results.write.plain(results.inference.joint.model.parameters[0])
    return {at: Probability(Given(sp.Eq(name, at, evaluate=False), results.sample)) for at in points_of(results)}


def _factors_at(results: PosteriorResults, point: sp.Expr, *logarithms: sp.Expr) -> list[sp.Expr]:
    """Cases are chosen before the logarithms become powers, and numbers are put in after."""
    write, (theta,) = results.write, results.inference.joint.model.parameters
    chosen = (
        own.replace(lambda node: node.is_Relational, lambda test: test.xreplace({theta: point})) for own in logarithms
    )
    at, forms = {write.plain(theta): point}, [product_form(write, reaverage(own)) for own in chosen]
    # Else SymPy would write (1/20)^k as 20^(-k).
    bases = {power.base for power in sp.Tuple(*forms).atoms(sp.Pow) if not power.exp.is_number}
    fractions = {base: Bracketed(v) for base in bases if (v := base.xreplace(at)).is_Rational and not v.is_Integer}
    return [
        form.replace(
            lambda own: own.is_Pow and own.base in fractions, lambda own: fractions[own.base] ** own.exp
        ).xreplace(at)
        for form in forms
    ]


def finite_steps(results: PosteriorResults, section: str) -> list[Step]:
    write, joint, points = results.write, results.inference.joint, points_of(results)
    (theta,), letter = joint.model.parameters, sp.IndexedBase(write.names.kept("mass", "w", "u", "q"))
    kernel, prior = moving_part(joint.n * joint.objective, [theta])[0], joint.log_prior
    masses = [
        Named(letter[k], sp.exp(write.mean((kernel + prior).xreplace({theta: point}))))
        for k, point in enumerate(points, 1)
    ]
    total, name = InOrder(*masses), write.plain(theta)
    values = [
        line(mass, "=", in_order(*_factors_at(results, at, prior, kernel)), note=say("at {}", line(name, "=", at)))
        for mass, at in zip(masses, points, strict=True)
    ]
    chances = chances_of(results).values()
    mean = InOrder(*(point * mass / total for point, mass in zip(points, masses, strict=True)))
    return [
        working_step(
            section,
            "masses",
            say("Multiply by the prior probability at each possible value of {}:", name),
            values,
            Detail.BRIEF,
        ),
        result_step(
            section,
            "finite",
            "The posterior probabilities sum to one, so divide by the total:",
            [line(chance, "=", mass / total) for chance, mass in zip(chances, masses, strict=True)],
        ),
        result_step(section, "finite mean", "The posterior mean is then", [line(results.expected(theta), "=", mean)]),
    ]
