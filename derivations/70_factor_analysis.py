import numpy as np
import sympy as sp

import symgen as sg
from symgen import catalog, draw

title = "Probabilistic PCA and factor analysis"
remarks = "A few latent factors explain how many measurements vary together. The data are simulated."

n, d, q, v = sp.symbols("n d q v")
x, mu, psi = (sp.MatrixSymbol(name, d, 1) for name in ("x", "mu", "psi"))
z, W = sp.MatrixSymbol("z", q, 1), sp.MatrixSymbol("W", d, q)


def _factors(noise):
    return sg.Model(
        draw(z, catalog.normal, per=n, mu=0, sigma=1),
        draw(x, catalog.normal_variance, per=n, mu=W * z + mu, sigma2=noise),
        data=[x],
        params={W: sg.Real, mu: sg.Real, noise: sg.Positive},
    )


_random = np.random.default_rng(0)
_loadings, _noise = np.array([2, 1.6, 1, -0.5, -1.5]), np.array([0.5, 1, 0.7, 1.2, 0.8])
_rows = (_random.normal(size=(300, 1)) * _loadings + _random.normal(size=(300, 5)) * _noise).round(2)

ppca = sg.em(_factors(v))
ppca.options.update(title="Probabilistic PCA: one noise variance")

factor_analysis = sg.em(_factors(psi))
factor_analysis.options.update(title="Factor analysis: a noise variance for each entry", data=_rows, q=1, starts=1)
