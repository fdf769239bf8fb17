import numpy as np
import sympy as sp

import symgen as sg
from symgen import catalog, draw

title = "Gamma-Poisson factorisation"
remarks = "A table of counts is the product of two positive tables, with Poisson noise. The counts are simulated."

n, d, K, alpha, beta = sp.symbols("n d K alpha beta")
x, z, W = sp.MatrixSymbol("x", d, 1), sp.MatrixSymbol("z", K, 1), sp.MatrixSymbol("W", d, K)
_model = sg.Model(
    draw(W, catalog.gamma, alpha=alpha, beta=beta),
    draw(z, catalog.gamma, per=n, alpha=alpha, beta=beta),
    draw(x, catalog.poisson, per=n, lambda_=W * z),
    data=[x],
    known={alpha: sg.Positive, beta: sg.Positive},
)

_random = np.random.default_rng(0)
_loadings = np.array([[6, 5, 4, 2, 1, 0, 0, 0], [0, 0, 0, 1, 2, 3, 4, 3]])
_counts = _random.poisson(_random.gamma(0.5, 1, (100, 2)) @ _loadings)

factorisation = sg.variational(_model)
factorisation.options.update(data=_counts, K=2, alpha=0.5, beta=1, starts=1)
