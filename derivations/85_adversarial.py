import numpy as np
import sympy as sp

import symgen as sg
from symgen import catalog, draw

title = "Generative adversarial networks"
remarks = "A generator learns from a critic, which tries to tell its draws from the data."

n, d, K, H, s, score = sp.symbols("n d K H s score")
x, z = sp.MatrixSymbol("x", d, 1), sp.MatrixSymbol("z", K, 1)


def _layer(name, size, vector):
    return sp.MatrixSymbol(name, size, vector.rows) * vector + sp.MatrixSymbol(name.lower(), size, 1)


def _weights(network):
    return dict.fromkeys(sorted(network.atoms(sp.MatrixSymbol) - {x, z}, key=str), sg.Real)


_mean = _layer("B", d, _layer("A", H, z).applyfunc(sp.tanh))
_generator = sg.Model(
    draw(z, catalog.normal, per=n, mu=0, sigma=1),
    draw(x, catalog.normal, per=n, mu=_mean, sigma=s),
    data=[x],
    params=_weights(_mean) | {s: sg.Positive},
)
_output = sp.Trace(_layer("W", 1, _layer("C", H, x).applyfunc(sp.tanh)))
_rows = np.random.default_rng(0).multivariate_normal([1, -2], [[2, 1.2], [1.2, 1.5]], 1000).round(2)

logistic = sg.adversarial(
    _generator,
    real=sp.log(score),
    fake=sp.log(1 - score),
    score={score: sp.Interval.open(0, 1)},
    critic=1 / (1 + sp.exp(-_output)),
    params=_weights(_output),
)
logistic.options.update(title="The logistic loss, on a simulated Gaussian", data=_rows, K=2, H=16)

least_squares = sg.adversarial(
    _generator,
    real=-((score - 1) ** 2),
    fake=-(score**2),
    score={score: sg.Real},
    critic=_output,
    params=_weights(_output),
)
least_squares.options.update(title="Least squares")
