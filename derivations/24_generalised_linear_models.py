"""Two generalised linear models, written as plain densities."""

import sympy as sp

import symgen as sg

title = "Generalised linear models"
remarks = """In both models the gradient weights the covariates by the outcome less its mean, and the Hessian \
weights it by the outcome's variance. Each step of Newton's method is then a weighted least-squares fit."""

y, d = sp.symbols("y d")
x, w = sp.MatrixSymbol("x", d, 1), sp.MatrixSymbol("w", d, 1)
eta = sp.Trace(w.T * x)

logistic = sg.mle(
    sg.Family(
        sp.exp(y * eta) / (1 + sp.exp(eta)),
        data={y: sg.Binary},
        given={x: sg.Real},
        params={w: sg.Real},
        name="Logistic regression",
    )
)
poisson = sg.mle(
    sg.Family(
        sp.exp(y * eta - sp.exp(eta)) / sp.factorial(y),
        data={y: sg.Counts},
        given={x: sg.Real},
        params={w: sg.Real},
        name="Poisson regression",
    )
)
