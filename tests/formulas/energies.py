"""Energies that the tests and benchmarks share."""

import sympy as sp

import symgen as sg
from symgen import Binary, Real, previous

d, H, K, j, k, y, t, a, b = sp.symbols("d H K j k y t a b")
x, m, h, c = (sp.MatrixSymbol(name, size, 1) for name, size in (("x", d), ("m", d), ("h", H), ("c", H)))
J, A = sp.MatrixSymbol("J", d, H), sp.MatrixSymbol("A", d, d)
T, U, f = (sp.IndexedBase(name, shape=shape) for name, shape in [("T", (K, K)), ("U", (K, d)), ("f", (d,))])
_coupling = -sp.Trace(x.T * J * h + m.T * x + c.T * h)
_layers = {"latent": {h: Binary}, "params": {J: Real, m: Real, c: Real}}


def boltzmann():
    return sg.Energy(_coupling, data={x: Binary}, **_layers)


def gaussian_boltzmann():
    return sg.Energy(sp.Trace(x.T * x) / 2 + _coupling, data={x: Real}, **_layers)


def random_field():
    energy = -T[previous(y), y] - sp.Sum(U[y, j] * f[j], (j, 1, d))
    return sg.Energy(energy, data={y: sg.Categories(K)}, given={f: Real}, params={T: Real, U: Real})


def tagger():
    unit = sg.catalog.normal.fix(mu=0, sigma=1)
    return sg.posterior(random_field(), {T: unit, U: unit})


def ising():
    return sg.Energy(-sp.Trace(x.T * A * x) / 2, data={x: {-1, 1}}, params={A: Real})


def softmax():
    return sg.Energy(-sp.Sum(U[y, j] * f[j], (j, 1, d)), data={y: sg.Categories(K)}, given={f: Real}, params={U: Real})


def quartic():
    return sg.Energy(a * y**4 - b * y**2, data={y: Real}, params={a: sg.Positive, b: Real})


def counts():
    return sg.Energy(b * sp.loggamma(y + 1) - a * y, data={y: sg.Counts}, params={a: Real, b: sg.Positive})


def precision():
    return sg.Energy(sp.Trace(x.T * A * x / 2 - m.T * x), data={x: Real}, params={A: sg.PositiveDefinite, m: Real})
