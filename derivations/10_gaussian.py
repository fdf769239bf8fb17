"""The Gaussian, by its standard deviation and by its variance."""

import sympy as sp

import symgen as sg

title = "The Gaussian"
remarks = """The same family is fitted twice, first in its standard deviation and then in its variance. The second \
estimate is the square of the first: a maximum does not depend on how the parameter is written.

The log-likelihood is not concave in the mean and the standard deviation together, so a zero gradient alone proves \
nothing. Each derivation therefore maximises in one parameter at a time, over its whole range."""

x, mu, sigma, variance = sp.symbols("x mu sigma sigma2")

by_deviation = sg.mle(
    sg.Family(
        sp.exp(-((x - mu) ** 2) / (2 * sigma**2)) / (sp.sqrt(2 * sp.pi) * sigma),
        data={x: sg.Real},
        params={mu: sg.Real, sigma: sg.Positive},
        name="Gaussian, by its standard deviation",
    )
)
by_variance = sg.mle(
    sg.Family(
        sp.exp(-((x - mu) ** 2) / (2 * variance)) / sp.sqrt(2 * sp.pi * variance),
        data={x: sg.Real},
        params={mu: sg.Real, variance: sg.Positive},
        name="Gaussian, by its variance",
        names={variance: "sigma^2"},
    )
)
