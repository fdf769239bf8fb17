"""Least squares as maximum likelihood: a straight line, and then any number of covariates."""

import sympy as sp

import symgen as sg

title = "Linear regression"
remarks = """With Gaussian noise, the best coefficients are those with the least sum of squared residuals, whatever \
the size of the noise. In the second model, a covariate that is always one gives an intercept."""

x, y, a, b, sigma, d = sp.symbols("x y a b sigma d")
covariates, w = sp.MatrixSymbol("x", d, 1), sp.MatrixSymbol("w", d, 1)


def gaussian(mean):
    return sp.exp(-((y - mean) ** 2) / (2 * sigma**2)) / (sp.sqrt(2 * sp.pi) * sigma)


line = sg.mle(
    sg.Family(
        gaussian(a + b * x),
        data={y: sg.Real},
        given={x: sg.Real},
        params={a: sg.Real, b: sg.Real, sigma: sg.Positive},
        name="A straight line",
    )
)
regression = sg.mle(
    sg.Family(
        gaussian(sp.Trace(w.T * covariates)),
        data={y: sg.Real},
        given={covariates: sg.Real},
        params={w: sg.Real, sigma: sg.Positive},
        name="Several covariates",
    )
)
