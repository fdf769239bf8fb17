"""No classifier errs less often than the MAP rule. The argument needs no family, so its steps are given."""

import sympy as sp

import symgen as sg
from symgen.writing import (
    ArgMax,
    Bracketed,
    Expected,
    Given,
    Indicator,
    IntegralOver,
    MaxOver,
    Probability,
    WholeNumbers,
    call,
    line,
    say,
    step,
)

x, y, k, K = sp.symbols("x y k K")
rule, best = sp.symbols("g g^*")
g, g_best, marginal = call("g", x), call("g^*", x), call("p", x)
risk, least_risk = call("R", rule), call("R", best)


def posterior(label):
    return Probability(Given(sp.Eq(y, label, evaluate=False), x))


def mistake(label):
    return Indicator(sp.Ne(label, g, evaluate=False))


weighted = Probability(sp.Eq(y, k)) * call("p", Given(x, sp.Eq(y, k)))
top = MaxOver(posterior(k), k)

theorem = sg.handwritten(
    "The MAP rule is best under 0-1 loss",
    {
        "The setting": [
            step(
                say(
                    "An observation {} comes with a class {}, and we know their joint distribution. A rule {} names a "
                    "class for each {}. A wrong answer costs one and a right answer nothing, so the risk of the rule "
                    "is its probability of error:",
                    *(x, line(y, "in", WholeNumbers(1, K)), rule, x),
                ),
                line(call("ell", y, g), "=", mistake(y)),
                line(risk, "=", Expected(call("ell", y, g)), "=", Probability(sp.Ne(y, g, evaluate=False))),
            ),
        ],
        "The theorem": [
            step(
                say("The maximum a posteriori (MAP) rule names the class that is most probable given {}:", x),
                line(g_best, "=", ArgMax(posterior(k), k)),
                boxed=True,
            ),
            step(say("However it breaks ties, {} for every rule {}.", line(least_risk, "<=", risk), rule)),
        ],
        "The proof": [
            step(
                say("Average the loss over the class first, with {} held fixed. Only one class costs nothing:", x),
                line(Expected(Given(call("ell", y, g), x)), "=", sp.Sum(mistake(k) * posterior(k), (k, 1, K))),
                line(None, "=", 1 - posterior(g), note="the posteriors add up to one"),
            ),
            step(
                say("Then average over {}. If it is discrete, read each integral as a sum.", x),
                line(risk, "=", IntegralOver(Bracketed(1 - posterior(g)) * marginal, x)),
            ),
            step(
                say("At each {}, the MAP rule's class is at least as probable as that of any other rule:", x),
                line(posterior(g_best), "=", top, ">=", posterior(g)),
            ),
            step(
                "So the difference of the two risks is the integral of something that is never negative:",
                line(
                    risk - least_risk,
                    "=",
                    IntegralOver(Bracketed(top - posterior(g)) * marginal, x),
                    ">=",
                    0,
                ),
            ),
        ],
        "What follows": [
            step(
                "The least possible probability of error, the Bayes error, is",
                line(least_risk, "=", 1 - Expected(top)),
                boxed=True,
            ),
            step(
                say(
                    "The proof goes from the best choice at every {} to the least risk. The converse is weaker: a "
                    "rule with the least risk picks a most probable class with probability one, and may do anything "
                    "on a set of {} that has probability zero.",
                    *(x, x),
                )
            ),
            step(
                say(
                    "In Bayes' theorem the denominator {} is the same for all classes, so it can be left out:", marginal
                ),
                line(g_best, "=", ArgMax(weighted / marginal, k), "=", ArgMax(weighted, k)),
            ),
            step(
                "All of this is for the true distribution. With estimates plugged in, the rule is the best one for "
                "the fitted model, and its true error may be greater than the Bayes error."
            ),
        ],
    },
    observed=[x, y],
)
