import numpy as np
import sympy as sp

import symgen as sg
from symgen import catalog, draw

title = "Probit regression by augmentation"
remarks = (
    "Each outcome is the sign of a latent normal variable. With those variables drawn too, every conditional is "
    "standard. The data are simulated."
)

n, d, y, z = sp.symbols("n d y z")
x, w = sp.MatrixSymbol("x", d, 1), sp.MatrixSymbol("w", d, 1)
_model = sg.Model(
    draw(w, catalog.normal, mu=0, sigma=10),
    draw(z, catalog.normal, per=n, mu=sp.Trace(w.T * x), sigma=1),
    draw(y, catalog.bernoulli, per=n, p=sp.Heaviside(z)),
    data=[y],
    given={x: sg.Real},
)

_random = np.random.default_rng(0)
_covariates = np.column_stack([np.ones(100), _random.normal(size=100).round(2)])
_outcomes = (_covariates @ [-0.5, 1] + _random.normal(size=100) > 0).astype(int)

probit = sg.gibbs(_model)
probit.options.update(data=_outcomes, x=_covariates, draws=500, warmup=100)
