"""The posterior of a parameter with a few values, whose integrals are sums."""

import sympy as sp

from symgen.algebra.exponentials import exponentiated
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


def _factors_at(results: PosteriorResults, point: sp.Expr) -> list[sp.Expr]:
    """The prior probability and the likelihood, with the value put into the user's own formula."""
    write, joint = results.write, results.inference.joint
    (theta,), model = joint.model.parameters, joint.model
    density = write.row(exponentiated(model.log_density) if model.density is None else model.density)
    at = {write.plain(theta): point}
    # Else SymPy would write (1/20)^k as 20^(-k).
    bases = {power.base for power in density.atoms(sp.Pow) if not power.exp.is_number}
    fractions = {base: Bracketed(v) for base in bases if (v := base.xreplace(at)).is_Rational and not v.is_Integer}
    density = density.replace(
        lambda own: own.is_Pow and own.base in fractions, lambda own: fractions[own.base] ** own.exp
    )
    prior = write.plain(exponentiated(joint.log_prior.xreplace({theta: point})))
    return [prior, sp.Product(density.xreplace(at), write.rows)]


def finite_steps(results: PosteriorResults, section: str) -> list[Step]:
    write, joint, points = results.write, results.inference.joint, points_of(results)
    (theta,), letter = joint.model.parameters, sp.IndexedBase(write.names.kept("mass", "w", "u", "q"))
    kernel, prior = joint.n * joint.objective, joint.log_prior
    masses = [
        Named(letter[k], sp.exp(write.mean((kernel + prior).xreplace({theta: point}))))
        for k, point in enumerate(points, 1)
    ]
    total, name = InOrder(*masses), write.plain(theta)
    values = [
        line(mass, "=", in_order(*_factors_at(results, at)), note=say("at {}", line(name, "=", at)))
        for mass, at in zip(masses, points, strict=True)
    ]
    chances = chances_of(results).values()
    mean = InOrder(*(point * mass / total for point, mass in zip(points, masses, strict=True)))
    return [
        working_step(
            section,
            "masses",
            say(
                "Write {} for the sample. By Bayes' rule the posterior is proportional to the prior times the "
                "likelihood. At each possible value of {}, that product is",
                results.sample,
                name,
            ),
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
