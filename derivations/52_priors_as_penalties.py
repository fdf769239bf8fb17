"""Priors that the user chooses, and the penalised likelihoods that they give."""

import sympy as sp

import symgen as sg

title = "Priors as penalties"
remarks = """Minus the logarithm of a prior is a penalty on the log-likelihood. A Gaussian prior on the weights of a \
linear model gives ridge regression. A prior need not be conjugate to give a MAP estimate, but the evidence is then \
usually an integral to be computed numerically."""

d, tau = sp.symbols("d tau")
w = sp.MatrixSymbol("w", d, 1)

small_weights = sg.Family(
    sp.exp(-sp.Trace(w.T * w) / (2 * tau**2)) / (2 * sp.pi * tau**2) ** (d / 2),
    data={w: sg.Real},
    params={},
    known={tau: sg.Positive},
)
ridge = sg.posterior(sg.catalog.linear_regression.fix("sigma"), small_weights)
ridge.options.update(title="Ridge regression")

lognormal_poisson = sg.posterior(sg.catalog.poisson, {"lambda": sg.catalog.lognormal})
lognormal_poisson.options.update(title="A prior that is not conjugate", data=[1, 3, 2, 0, 4], mu=0, sigma=0.5)
