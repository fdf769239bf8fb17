import numpy as np
import sympy as sp

import symgen as sg
from symgen import catalog, draw, previous

title = "State-space models"
remarks = "The latent variables form a Gaussian chain, so the E-step is a Kalman smoother. The series is simulated."

n, d, k, y, theta, w, v = sp.symbols("n d k y theta w v")
_level = sg.Model(
    draw(theta, catalog.normal_variance, per=n, mu=previous(theta), sigma2=w, first={"mu": 0, "sigma2": 100}),
    draw(y, catalog.normal_variance, per=n, mu=theta, sigma2=v),
    data=[y],
    params={w: sg.Positive, v: sg.Positive},
)
_random = np.random.default_rng(0)
_series = (_random.normal(0, 0.5, 100).cumsum() + _random.normal(0, 1, 100)).round(2)

level = sg.em(_level)
level.options.update(title="The local level", data=_series)

x, z = sp.MatrixSymbol("x", d, 1), sp.MatrixSymbol("z", k, 1)
A, W = sp.MatrixSymbol("A", k, k), sp.MatrixSymbol("W", d, k)
Gamma, Sigma = sp.MatrixSymbol("Gamma", k, k), sp.MatrixSymbol("Sigma", d, d)
_system = sg.Model(
    draw(z, catalog.multivariate_normal, per=n, mu=A * previous(z), Sigma=Gamma, first={"mu": 0, "Sigma": 1}),
    draw(x, catalog.multivariate_normal, per=n, mu=W * z, Sigma=Sigma),
    data=[x],
    params={A: sg.Real, W: sg.Real, Gamma: sg.PositiveDefinite, Sigma: sg.PositiveDefinite},
)

system = sg.em(_system)
system.options.update(title="The linear dynamical system")
