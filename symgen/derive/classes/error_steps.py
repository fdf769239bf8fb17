"""The probability of error on a classifier's sheet."""

import sympy as sp

from symgen.algebra.tails import Phi
from symgen.derive.classes.boundary import LABELS, Boundary
from symgen.derive.classes.mirror import tail_steps
from symgen.derive.classes.notation import ClassNotation
from symgen.derive.information.bound_steps import normal_distribution
from symgen.record.steps import Evidence, Step, line, listing, say
from symgen.record.written import (
    Expected,
    Given,
    InOrder,
    MaxOver,
    Probability,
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
        "With two classes, each log-density is a quadratic with the same curvature, so {} is linear in normal data, "
        "and itself normal in each class. Write {} for the prior log-odds, and {} for the squared Mahalanobis "
        "distance between the class means:",
        score, odds, delta**2,
    )  # fmt: skip
    names = (line(odds, "=", boundary.log_odds), line(delta**2, "=", write.plain(distance)))
    how = say(
        "Putting in the weights shows that {} is {} plus the weights times the data less the midpoint of "
        "the means. From that midpoint to either mean is half their difference, which adds or takes {}. The variance "
        "is the quadratic form of the weights in the variance of the data, which is {}. So",
        score, odds, delta**2 / 2, delta**2,
    )  # fmt: skip
    moments = tuple(
        line(Given(score, omega[label]), "distributed", normal_distribution(mean, delta**2))
        for label, mean in zip(LABELS, (odds + delta**2 / 2, odds - delta**2 / 2), strict=True)
    )
    lines = (
        line(delta**2, "=", write.plain(distance)),
        line(odds, "=", boundary.log_odds),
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
        Step(ERROR, "in each class", how, moments),
        Step(ERROR, "wrong sign", ("The error is its chance of having the wrong sign:",), (by_class,)),
        Step(ERROR, "normal error", standardise, lines, evidence=Evidence.PROVED, boxed=True),
        Step(ERROR, "phi", closing),
    ]
