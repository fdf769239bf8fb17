"""The probability of error on a classifier's sheet."""

from typing import Any

import sympy as sp

from symgen.algebra.indexed import free_indices
from symgen.algebra.matrices import is_matrix
from symgen.algebra.nodes import symbol_of
from symgen.algebra.tails import Phi
from symgen.derive.bayes.results import in_order
from symgen.derive.classes.boundary import LABELS, Boundary
from symgen.derive.classes.mirror import tail_steps
from symgen.derive.classes.notation import ClassNotation
from symgen.derive.information.bound_steps import normal_distribution
from symgen.record.steps import Evidence, Line, Prose, Step, line, listing, say
from symgen.record.written import (
    Bracketed,
    Expected,
    Given,
    InOrder,
    MaxOver,
    Probability,
    Variance,
    Words,
)

ERROR = "The probability of error"


def error_steps(notation: ClassNotation, boundary: Boundary, omega: sp.IndexedBase, score: sp.Expr) -> list[Step]:
    if not notation.classes.family.normalised:
        return []
    k, write, error = notation.k, notation.write, Probability(Words("error"))
    general = line(error, "=", 1 - Expected(MaxOver(Probability(Given(omega[k], *score.args[1])), k)))
    words = say(
        "At each {}, the chance of being right is the greatest of the posterior probabilities. So the error, "
        "which no classifier "
        "can beat when the densities are true, is",
        listing(list(score.args[1])),
    )
    steps = [Step(ERROR, "bayes error", words, (general,), evidence=Evidence.PROVED)]
    if (distance := boundary.distance) is None:
        by_class = sp.Sum(notation.pi[k] * Probability(Given(Words("error"), omega[k])), notation.each)
        words = ("Equivalently, weight each class's chance of a wrong choice by its proportion:",)
        return [
            *steps,
            Step(ERROR, "by class", words, (line(error, "=", by_class),)),
            *tail_steps(boundary, ERROR, error),
        ]
    delta, odds = sp.Symbol(write.names.fresh("Delta", "D")), sp.Symbol(write.names.fresh("t", "s", "tau"))
    first, second = boundary.proportions
    reason = say(
        "Take two classes with different means. Each log-density is a quadratic with the same curvature, so {} is "
        "linear in the data. The data are normal in each class, so it is too. Write {} for the prior log-odds, "
        "and {} for the squared Mahalanobis "
        "distance between the class means:",
        score, odds, delta**2,
    )  # fmt: skip
    names = (line(odds, "=", boundary.log_odds), line(delta**2, "=", write.plain(distance)))
    how, algebra = _moments(notation, boundary, omega, score, odds, delta)
    moments = tuple(
        line(Given(score, omega[label]), "distributed", normal_distribution(mean, delta**2))
        for label, mean in zip(LABELS, (odds + delta**2 / 2, odds - delta**2 / 2), strict=True)
    )
    lines = (
        *reversed(names),
        line(error, "=", first * Phi(-delta / 2 - odds / delta) + second * Phi(-delta / 2 + odds / delta)),
    )
    wrong = (sp.Lt(score, 0, evaluate=False), sp.Ge(score, 0, evaluate=False))
    chances = (Probability(Given(event, omega[label])) for event, label in zip(wrong, LABELS, strict=True))
    by_class = line(error, "=", InOrder(first * next(chances), second * next(chances)))
    standardise = say(
        "Standardise {} in each class, and write {} for the standard normal distribution function:",
        score,
        sp.Symbol("Phi"),
    )
    closing = say("With equally probable classes, {} and the error is {}.", line(odds, "=", 0), Phi(-delta / 2))
    return [
        *steps,
        Step(ERROR, "distance", reason, names),
        Step(ERROR, "moments", how, algebra),
        Step(
            ERROR, "in each class", ("In the other class the last term of the mean has the opposite sign. So",), moments
        ),
        Step(ERROR, "wrong sign", ("The error is its chance of having the wrong sign:",), (by_class,)),
        Step(ERROR, "normal error", standardise, lines, evidence=Evidence.PROVED, boxed=True),
        Step(ERROR, "phi", closing),
    ]


def _moments(
    notation: ClassNotation, boundary: Boundary, omega: sp.IndexedBase, score: sp.Expr, odds: sp.Expr, delta: sp.Expr
) -> tuple[Prose, tuple[Line, ...]]:
    """The discriminant's mean and variance in the first class, through those of the data."""
    write, (weight,) = notation.write, boundary.weights
    is_vector = is_matrix(weight.statistic) or bool(free_indices(weight.statistic))

    def named(*wishes: str, columns: int = 1) -> Any:
        name = write.names.kept(("error", wishes), *wishes)
        return sp.MatrixSymbol(name, 2, columns) if is_vector else sp.Symbol(name)

    if boundary.moments:
        first, second, variance, w = map(write.plain, (*boundary.moments, weight.name))
    else:
        first, second = (named(f"m_{label}", f"c_{label}") for label in LABELS)
        variance = named("V", "C", "S", columns=2)
        w = sp.MatrixSymbol(symbol_of(weight.name).name, 2, 1) if is_vector else write.plain(weight.name)
    row = w.T if is_vector else w
    given = Given(score, omega[LABELS[0]])
    gap, middle = Bracketed(InOrder(first, -second)), Bracketed(InOrder(first, second))
    if is_vector:
        weights, distance = in_order(variance**-1, gap), in_order(sp.Transpose(first - second), variance**-1, gap)
    else:
        weights, distance = gap.args[0] / variance, gap.args[0] ** 2 / variance
    spread = "covariance matrix" if is_vector else "variance"
    if boundary.moments:
        opening = "The data have the mean {} or {}, and the {} {}. The coefficients above can be written as "
        words = say(opening, first, second, spread, variance)
    else:
        words = say(
            f"Write {{}} and {{}} for the data's mean in each class, and {{}} for their {spread}. In those terms "
            f"{{}}, ",
            first, second, variance, line(delta**2, "=", distance),
        )  # fmt: skip
    bias = line(boundary.bias_name, "=", InOrder(odds, -in_order(row, middle) / 2))
    words += say("{} and {}. So", line(w, "=", weights), bias)
    return words, (
        line(
            Expected(given),
            "=",
            InOrder(in_order(row, first), boundary.bias_name),
            "=",
            InOrder(odds, in_order(row, gap) / 2),
            "=",
            InOrder(odds, delta**2 / 2),
        ),
        line(Variance(given), "=", in_order(row, variance, w) if is_vector else w**2 * variance, "=", delta**2),
    )
