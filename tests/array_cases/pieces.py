"""The symbols, the sample and the pieces that the cases share."""

from dataclasses import dataclass, field

import numpy as np
import sympy as sp
from scipy import special, stats

import symgen as sg

x, y, z, g, t, j, k, K, d, m, a, b, c, s, delta = sp.symbols("x y z g t j k K d m a b c s delta")
p, mu, rate, shape, cost, xs = (sp.IndexedBase(name, shape=(K,)) for name in ("p", "mu", "rate", "shape", "cost", "x"))
v, w, centre = (sp.MatrixSymbol(name, d, 1) for name in ("x", "w", "mu"))
S, X = sp.MatrixSymbol("S", d, d), sp.MatrixSymbol("X", d, d)
out, W, noise, offset = (
    sp.MatrixSymbol("y", k, 1),
    sp.MatrixSymbol("W", d, k),
    sp.MatrixSymbol("S", k, k),
    sp.MatrixSymbol("b", k, 1),
)
h, r, L = sp.symbols("h r L")
A, B, effect = sp.IndexedBase("A", shape=(K, K)), sp.IndexedBase("B", shape=(L, K)), sp.IndexedBase("q", shape=(L,))
features, slopes = (sp.IndexedBase(name, shape=(d,)) for name in "xw")
table, direction = sp.IndexedBase("W", shape=(K, d)), sp.MatrixSymbol("z", d, 1)
others, other_slopes = (sp.MatrixSymbol(name, k, 1) for name in "zu")
eta, each = sp.Trace(v.T * w), (j, 1, K)
R, P, U = sg.Real, sg.Positive, sg.UnitInterval

random = np.random.default_rng(0)
N = 120
rows = random.normal(size=(N, 3)) @ [[1, 0.5, 0], [0, 1, 0.3], [0, 0, 2]] + [1, -1, 0.5]
score = rows @ [0.4, -0.3, 0.2]
groups, covariate = random.integers(0, 3, N), random.uniform(0.5, 2, N)
reals, positives, coins = (
    score + random.normal(size=N),
    random.gamma(3, 1 + groups),
    random.random(N) < special.expit(score),
)
pairs = np.column_stack([reals, rows[:, 0] - reals + random.normal(size=N)])
labels = random.choice([1, 2, 3], N, p=[0.5, 0.3, 0.2])
shares = random.dirichlet([2, 3, 5], N)
halves, thirds = random.integers(0, 2, N), random.integers(0, 3, N)
overdispersed = random.negative_binomial(2, 2 / (2 + np.exp(1 + score / 2)))
with_ones = np.column_stack([np.ones(N), covariate])


def bell(residual, scale):
    return sp.exp(-(residual**2) / (2 * scale**2)) / sp.sqrt(2 * sp.pi * scale**2)


def gaussian(quadratic, determinant, size=d):
    return sp.exp(-quadratic / 2) / sp.sqrt((2 * sp.pi) ** size * determinant)


def mvn(residuals, covariance):
    return stats.multivariate_normal(cov=(covariance + covariance.T) / 2).logpdf(residuals)


def by_case(*pieces):
    return sp.Piecewise(*((piece, sp.Eq(x, label)) for label, piece in enumerate(pieces, 1)))


@dataclass
class Case:
    family: sg.Family
    data: object
    log_density: object
    """Of the parameters, by name."""
    status: str = "closed"
    values: dict = field(default_factory=dict)
    constraint: object = None


def family(density, data, params, **others):
    return sg.Family(density, data=data, params=params, **others)
