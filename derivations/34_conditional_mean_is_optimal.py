"""No prediction has a smaller mean square error than the conditional mean. The argument needs no family."""

import sympy as sp

import symgen as sg
from symgen.writing import Expected, Given, IntegralOver, Variance, call, line, say, step

x, y, rule, best = sp.symbols("x y g m")
g, m = call("g", x), call("m", x)
risk, least_risk = call("R", rule), call("R", best)
noise, miss = y - m, m - g
spread = Variance(Given(y, x))


def given_x(body):
    return Expected(Given(body, x))


theorem = sg.handwritten(
    "The conditional mean is best under square loss",
    {
        "The setting": [
            step(
                say(
                    "We see {} and predict a number {}. We know their joint distribution, and {}. A rule {} is "
                    "charged the square of its error, and its risk is the mean charge:",
                    *(x, y, line(Expected(y**2), "<", sp.oo), rule),
                ),
                line(call("ell", y, g), "=", (y - g) ** 2),
                line(risk, "=", Expected(call("ell", y, g))),
            ),
        ],
        "The theorem": [
            step(
                say("Predict with the conditional mean, which is a sum if {} is discrete:", y),
                line(m, "=", given_x(y), "=", IntegralOver(y * call("p", Given(y, x)), y)),
                boxed=True,
            ),
            step(say("Then {} for every rule {}.", line(least_risk, "<=", risk), rule)),
        ],
        "The proof": [
            step(
                say("Split the error at {}, and expand the square:", m),
                line((y - g) ** 2, "=", noise**2 + sp.Mul(2, noise, miss) + miss**2),
            ),
            step(
                say("With {} held fixed, {} is a constant, and the cross term has mean zero:", x, m - g),
                line(given_x(noise * miss), "=", miss * (given_x(y) - m), "=", 0),
            ),
            step(
                say("The mean of {} is the conditional variance. So", noise**2),
                line(given_x((y - g) ** 2), "=", spread + miss**2),
            ),
            step(
                say("Now average over {}:", x),
                line(risk, "=", Expected(spread) + Expected(miss**2)),
            ),
            step(
                say(
                    "The rule has no hold on the variance. The other term is never negative, and it is zero exactly "
                    "when {} with probability one. So the minimum is global, and no other rule reaches it.",
                    line(g, "=", m),
                )
            ),
        ],
        "What follows": [
            step("The least possible risk is", line(least_risk, "=", Expected(spread)), boxed=True),
            step(
                say(
                    "The constant rule {} has the risk {}. Put it into the same identity, to see how much is gained "
                    "by knowing {}:",
                    *(line(g, "=", Expected(y)), Variance(y), x),
                ),
                line(Variance(y), "=", Expected(spread) + Variance(m)),
            ),
            step(
                say(
                    "If {} is a vector and the loss is the squared length of the error, the proof holds entry by "
                    "entry. Another loss has another best rule: for the absolute error it is a conditional median.",
                    y,
                )
            ),
        ],
    },
    observed=[x, y],
)
