import numpy as np
import sympy as sp

import symgen as sg
from symgen import catalog, draw

title = "Student's t as a scale mixture"
remarks = (
    "Give each observation a precision of its own, and the normal becomes Student's t. "
    "EM then weighs outliers down. The data are simulated."
)

n, y, u, mu, s, nu = sp.symbols("n y u mu s nu")
_model = sg.Model(
    draw(u, catalog.gamma, per=n, alpha=nu / 2, beta=nu / 2),
    draw(y, catalog.normal_variance, per=n, mu=mu, sigma2=s / u),
    data=[y],
    params={mu: sg.Real, s: sg.Positive, nu: sg.Positive},
)

student = sg.em(_model)
student.options.update(data=(5 + np.random.default_rng(0).standard_t(3, 200)).round(2))
