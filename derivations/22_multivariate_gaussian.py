"""The Gaussian in d dimensions, by matrix calculus."""

import sympy as sp

import symgen as sg

title = "The multivariate Gaussian"
remarks = """The covariance must be positive definite, since the density holds its inverse. Its estimate is so only \
if the observations do not all lie in one hyperplane, which takes more observations than dimensions."""

d = sp.Symbol("d")
x, mu, Sigma = sp.MatrixSymbol("x", d, 1), sp.MatrixSymbol("mu", d, 1), sp.MatrixSymbol("Sigma", d, d)

gaussian = sg.mle(
    sg.Family(
        sp.exp(-sp.Trace((x - mu).T * Sigma.I * (x - mu)) / 2) / sp.sqrt((2 * sp.pi) ** d * sp.det(Sigma)),
        data={x: sg.Real},
        params={mu: sg.Real, Sigma: sg.PositiveDefinite},
        name="Multivariate Gaussian",
    )
)
