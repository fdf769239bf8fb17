"""The posterior of a parameter with a few values, whose integrals are sums."""

from collections import Counter
from collections.abc import Sequence
from operator import mul

import numpy as np
import sympy as sp

from symgen.algebra.exponentials import exponentiated
from symgen.derive.bayes.results import PosteriorResults, in_order
from symgen.record.steps import Detail, Line, Step, as_number, in_brief, line, result_step, say, working_step
from symgen.record.written import Call, Given, InOrder, Named, Probability, Ratio, Substituted
from symgen.verify.boxes import Reference
from symgen.verify.evaluate import value_of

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
    prior = write.plain(exponentiated(joint.log_prior.xreplace({theta: point})))
    return [prior, sp.Product(density.xreplace({write.plain(theta): point}), write.rows)]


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
    mean = Ratio(InOrder(*map(mul, points, masses)), total)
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


def products_on(results: PosteriorResults, masses: Sequence[Line], values: Reference) -> tuple[Line, ...]:
    """Each of the sheet's products, with a factor for each distinct observation. Empty unless those are few."""
    write, joint = results.write, results.inference.joint
    (theta,), (variable, *others) = joint.model.parameters, joint.model.columns
    counts = Counter(() if others else values.get(variable.name, ()))
    if not 0 < len(counts) <= MAX_VALUES:
        return ()
    lines = []
    for mass, point in zip(masses, points_of(results), strict=True):
        at = values | {theta.name: value_of(point, {})}
        calls = [Call(write.pi, sp.Tuple(point), sp.Tuple())]
        calls += [Call(write.f, sp.Tuple(as_number(x)), sp.Tuple(point)) for x in sorted(counts)]
        logarithms = [value_of(write.plain(joint.log_prior), at)]
        logarithms += [value_of(write.plain(joint.model.log_density), at | {variable.name: x}) for x in sorted(counts)]
        powers, numbers = [1, *(counts[x] for x in sorted(counts))], np.exp(np.array(logarithms, float))
        if not (product := np.prod(numbers**powers)) > 1e-300:
            return ()
        factors = in_order(*map(pow, calls, powers))
        put_in = Substituted(factors, sp.Tuple(*map(sp.Tuple, calls, map(as_number, numbers))))
        lines.append(line(in_brief(mass.terms[0]), "=", factors, "=", put_in, "=", as_number(product)))
    return tuple(lines)


def prior_lines(results: PosteriorResults) -> tuple[Line, ...]:
    """The prior probability of each value."""
    calls = ((Call(results.write.pi, sp.Tuple(at), sp.Tuple()), at) for at in points_of(results))
    return tuple(line(call, "=", _factors_at(results, at)[0]) for call, at in calls)
