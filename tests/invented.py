"""Families that nobody has seen: known ones, transformed, reparameterised and renamed."""

from dataclasses import dataclass

import numpy as np
import sympy as sp
from scipy import stats

import symgen as sg

u, a, b = sp.symbols("u a b")
R, P, UNIT = "real", "positive", "unit"
SPACES = {R: sg.Real, P: sg.Positive, UNIT: sp.Interval.open(0, 1)}
NAMES = [
    "n",
    "i",
    "lambda",
    "E",
    "N",
    "S",
    "beta",
    "gamma",
    "theta",
    "t",
    "x",
    "mu_hat",
    "np",
    "rows",
    "κ",
    "f",
    "L",
    "a_1",
]

# Density in u, where u lives, where the parameters live, and a SciPy sampler.
BASES = {
    "normal": (sp.exp(-((u - a) ** 2) / (2 * b**2)) / sp.sqrt(2 * sp.pi * b**2), R, (R, P), stats.norm),
    "laplace": (sp.exp(-sp.Abs(u - a) / b) / (2 * b), R, (R, P), stats.laplace),
    "cauchy": (1 / (sp.pi * b * (1 + ((u - a) / b) ** 2)), R, (R, P), stats.cauchy),
    "gumbel": (sp.exp(-(u - a) / b - sp.exp(-(u - a) / b)) / b, R, (R, P), stats.gumbel_r),
    "logistic": (sp.exp(-(u - a) / b) / (b * (1 + sp.exp(-(u - a) / b)) ** 2), R, (R, P), stats.logistic),
    "exponential": (a * sp.exp(-a * u), P, (P,), lambda a: stats.expon(scale=1 / a)),
    "gamma": (u ** (a - 1) * sp.exp(-u / b) / (sp.gamma(a) * b**a), P, (P, P), lambda a, b: stats.gamma(a, scale=b)),
    "weibull": (
        a / b * (u / b) ** (a - 1) * sp.exp(-((u / b) ** a)),
        P,
        (P, P),
        lambda a, b: stats.weibull_min(a, scale=b),
    ),
    "rayleigh": (u / a**2 * sp.exp(-(u**2) / (2 * a**2)), P, (P,), lambda a: stats.rayleigh(scale=a)),
    "wald": (
        sp.sqrt(b / (2 * sp.pi * u**3)) * sp.exp(-b * (u - a) ** 2 / (2 * a**2 * u)),
        P,
        (P, P),
        lambda a, b: stats.invgauss(a / b, scale=b),
    ),
    "fisk": (a / b * (u / b) ** (a - 1) / (1 + (u / b) ** a) ** 2, P, (P, P), lambda a, b: stats.fisk(a, scale=b)),
    "beta": (u ** (a - 1) * (1 - u) ** (b - 1) / sp.beta(a, b), UNIT, (P, P), stats.beta),
    "power": (a * u ** (a - 1), UNIT, (P,), stats.powerlaw),
    "poisson": (a**u * sp.exp(-a) / sp.factorial(u), sg.Counts, (P,), stats.poisson),
    "failures": (a * (1 - a) ** u, sg.Counts, (UNIT,), lambda a: stats.geom(a, loc=-1)),
    "binomial": (sp.binomial(7, u) * a**u * (1 - a) ** (7 - u), sp.Range(0, 8), (UNIT,), lambda a: stats.binom(7, a)),
}

# By where the old variable lives: it as a function of the new one, where that lives, and the way back.
CHANGES = {
    R: [
        (lambda t: t, R, lambda v: v),
        (sp.log, P, np.exp),
        (lambda t: 3 * t - 2, R, lambda v: (v + 2) / 3),
        (lambda t: -t / 2, R, lambda v: -2 * v),
        (sp.sinh, R, np.arcsinh),
        (sp.asinh, R, np.sinh),
        (lambda t: sp.log(t / (1 - t)), UNIT, lambda v: 1 / (1 + np.exp(-v))),
        (lambda t: t - 1 / t, P, lambda v: (v + np.sqrt(v * v + 4)) / 2),
    ],
    P: [
        (lambda t: t, P, lambda v: v),
        (sp.exp, R, np.log),
        (lambda t: 1 / t, P, lambda v: 1 / v),
        (lambda t: t**2, P, np.sqrt),
        (sp.sqrt, P, np.square),
        (lambda t: t**3 / 5, P, lambda v: np.cbrt(5 * v)),
        (lambda t: -sp.log(t), UNIT, lambda v: np.exp(-v)),
        (lambda t: t / (1 - t), UNIT, lambda v: v / (1 + v)),
        (lambda t: sp.log(1 + t), P, np.expm1),
        (lambda t: sp.exp(t) - 1, P, np.log1p),
    ],
    UNIT: [
        (lambda t: t, UNIT, lambda v: v),
        (lambda t: 1 - t, UNIT, lambda v: 1 - v),
        (lambda t: t / (1 + t), P, lambda v: v / (1 - v)),
        (lambda t: sp.exp(-t), P, lambda v: -np.log(v)),
        (lambda t: 1 / (1 + sp.exp(-t)), R, lambda v: np.log(v / (1 - v))),
    ],
}


@dataclass
class Invented:
    family: sg.Family
    data: np.ndarray
    truth: dict
    """By symbol."""


def invent(seed, rows=150):
    random = np.random.default_rng(seed)

    def pick(options):
        return options[random.integers(len(options))]

    density, home, homes, sampler = BASES[pick(list(BASES))]
    x, *params = (sp.Symbol(str(name)) for name in random.choice(NAMES, 1 + len(homes), replace=False))
    draws = {R: (-1, 1), P: (0.7, 2.5), UNIT: (0.2, 0.8)}
    old = [random.uniform(*draws[where]) for where in homes]
    data = sampler(*old).rvs(rows, random_state=random)
    new, spaces, truth = {u: x}, {}, {}
    for symbol, param, where, value in zip((a, b), params, homes, old, strict=False):
        change, space, back = pick(CHANGES[where])
        new[symbol], spaces[param], truth[param] = change(param), SPACES[space], float(back(value))
    if home in SPACES:
        data = data[abs(data) < 20] if home != UNIT else data  # Further out, some changes round to an end.
        change, space, back = pick(CHANGES[home])
        slope = sp.diff(change(x), x)
        data, home, new[u] = back(data), SPACES[space], change(x)
        density = density * slope * sp.sign(slope.subs(x, sp.S.Half))
    return Invented(sg.Family(density.xreplace(new), data={x: home}, params=spaces), data, truth)
