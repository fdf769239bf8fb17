import numpy as np
import sympy as sp

import symgen as sg
from symgen import catalog, draw, pick

title = "The Bayesian mixture of Gaussians"
remarks = "Every unknown has a prior, and variational Bayes approximates the posterior. The data are simulated."

n, d, K, z, alpha, kappa, nu = sp.symbols("n d K z alpha kappa nu")
x, mu, Lambda = sp.MatrixSymbol("x", d, 1), sp.MatrixSymbol("mu", d, 1), sp.MatrixSymbol("Lambda", d, d)
theta = sp.IndexedBase("theta", shape=(K,))
_model = sg.Model(
    draw(theta, catalog.dirichlet, alpha=alpha),
    draw(Lambda, catalog.wishart, per=K, nu=nu, W=1),
    draw(mu, catalog.multivariate_normal_precision, per=K, mu=0, Lambda=kappa * Lambda),
    draw(z, catalog.categorical, per=n, p=theta),
    draw(x, catalog.multivariate_normal_precision, per=n, mu=pick(mu, z), Lambda=pick(Lambda, z)),
    data=[x],
    known={alpha: sg.Positive, kappa: sg.Positive, nu: sg.Positive},
)

_centres = np.repeat([[-3, 0], [2, 3], [3, -2]], [90, 60, 50], axis=0)
_rows = (_centres + np.random.default_rng(0).normal(size=(200, 2))).round(2)

clusters = sg.variational(_model, together=[(mu, Lambda)])
clusters.options.update(data=_rows, K=3, alpha=1, kappa=0.1, nu=3, starts=1)
