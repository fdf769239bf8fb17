import sympy as sp

import symgen as sg
from symgen import catalog, draw

title = "Eight schools"
remarks = (
    "Each of eight schools estimated the effect of coaching on a test, with a known standard error (Rubin, 1981). "
    "A hierarchical model pools them."
)

n, y, s, theta, mu, tau = sp.symbols("n y s theta mu tau")
_model = sg.Model(
    draw(mu, catalog.normal, mu=0, sigma=5),
    draw(tau, catalog.half_normal, sigma=5),
    draw(theta, catalog.normal, per=n, mu=mu, sigma=tau),
    draw(y, catalog.normal, per=n, mu=theta, sigma=s),
    data=[y],
    given={s: sg.Positive},
)

schools = sg.gibbs(_model)
schools.options.update(data=[28, 8, -3, 7, -1, 1, 18, 12], s=[15, 10, 16, 11, 9, 11, 10, 18], draws=500, warmup=100)
