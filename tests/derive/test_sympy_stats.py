"""Every named distribution of sympy.stats is fitted rightly, or refused with its true cause."""

import numpy as np
import pytest
import sympy as sp
from sympy import stats
from sympy.stats import crv_types, drv_types

import symgen as sg
from tests.oracle import assert_is_maximum, log_likelihood_of

p, q, r, s = sp.symbols("p q r s", positive=True)
m, h = sp.symbols("m h", real=True)
k = sp.Symbol("k", positive=True, integer=True)

# The arguments with their true values, and a stretch of the support that holds nearly all the mass.
FITTED = {
    "Benini": ({p: 1.5, q: 2, r: 1.2}, 1.2, 30),
    "Beta": ({p: 2, q: 3}, 0, 1),
    "BetaPrime": ({p: 3, q: 5}, 0, 60),
    "BoundedPareto": ({p: 1.5, q: 1, r: 9}, 1, 9),
    "Cauchy": ({m: 1, p: 2}, -400, 400),
    "Chi": ({p: 3}, 0, 9),
    "ChiNoncentral": ({3: 3, p: 2}, 0, 12),
    "ChiSquared": ({p: 4}, 0, 50),
    "Dagum": ({p: 1.5, q: 4, r: 2}, 0, 60),
    "Davis": ({p: 2, q: 4, sp.S.One: 1}, 1, 60),
    "Erlang": ({3: 3, p: 2}, 0, 20),
    "ExGaussian": ({m: 1, p: 0.8, q: 0.7}, -5, 25),
    "Exponential": ({p: 2}, 0, 12),
    "ExponentialPower": ({m: 1, p: 2, q: 1.6}, -12, 14),
    "FDistribution": ({p: 5, q: 9}, 0, 80),
    "FisherZ": ({p: 5, q: 9}, -5, 4),
    "Frechet": ({p: 3, q: 2, m: 1}, 1, 120),
    "Gamma": ({p: 2.5, q: 1.5}, 0, 40),
    "GammaInverse": ({p: 4, q: 2}, 0, 40),
    "Gompertz": ({p: 1.2, q: 0.4}, 0, 5),
    "Gumbel": ({p: 2, m: 1}, -9, 35),
    "Kumaraswamy": ({p: 2, q: 3}, 0, 1),
    "Laplace": ({m: 1, p: 2}, -30, 30),
    "Levy": ({m: 1, p: 0.5}, 1, 900),
    "LogCauchy": ({m: 0.2, p: 0.3}, 0, 300),
    "LogLogistic": ({p: 2, q: 4}, 0, 60),
    "LogNormal": ({m: 0.3, p: 0.5}, 0, 20),
    "Logistic": ({m: 1, p: 2}, -30, 30),
    "LogitNormal": ({m: 0.3, p: 0.8}, 0, 1),
    "Lomax": ({p: 2.5, q: 2}, 0, 300),
    "Maxwell": ({p: 2}, 0, 14),
    "Moyal": ({m: 1, p: 2}, -9, 60),
    "Nakagami": ({p: 2, q: 3}, 0, 8),
    "Normal": ({m: 1, p: 2}, -12, 14),
    "Pareto": ({p: 1.5, q: 3}, 1.5, 200),
    "PowerFunction": ({3: 3, m: 1, h: 4}, 1, 4),
    "QuadraticU": ({m: 1, h: 4}, 1, 4),
    "RaisedCosine": ({m: 1, p: 2}, -1, 3),
    "Rayleigh": ({p: 2}, 0, 14),
    "Reciprocal": ({p: 1, q: 9}, 1, 9),
    "ShiftedGompertz": ({p: 1.2, q: 3}, 0, 15),
    "StudentT": ({p: 3}, -80, 80),
    "Triangular": ({m: 1, h: 5, p: 2}, 1, 5),
    "Uniform": ({m: 1, h: 4}, 1, 4),
    "VonMises": ({p: 2, q: 3}, 0, 2 * np.pi),
    "Wald": ({p: 1.5, q: 4}, 0, 25),
    "Weibull": ({p: 2, q: 1.5}, 0, 20),
    "WignerSemicircle": ({p: 2}, -2, 2),
    "FlorySchulz": ({p: 0.3}, 1, 120),
    "Geometric": ({p: 0.3}, 1, 90),
    "Logarithmic": ({p: 0.6}, 1, 60),
    "NegativeBinomial": ({p: 3, q: 0.4}, 0, 90),
    "Poisson": ({p: 3}, 0, 30),
    "Skellam": ({p: 3, q: 2}, -25, 25),
    "YuleSimon": ({p: 2.5}, 1, 100),
    "Zeta": ({p: 2.5}, 1, 3000),
}
SUPPORTS = {
    "Kumaraswamy": sp.Interval.open(0, 1),
    "Frechet": sp.Interval.open(m, sp.oo),
    "Davis": sp.Interval.open(1, sp.oo),
    "LogitNormal": sp.Interval.open(0, 1),
}
REFUSED = {
    "Arcsin": ((m, h), "unbounded"),
    "BetaNoncentral": ((p, q, r), "Sum"),
    "Hermite": ((p, q), "Sum"),
    "UniformSum": ((k,), "Sum"),
    "Trapezoidal": ((m, p, q, h), "not a density"),
}


def test_the_tables_cover_every_distribution():
    names = {*crv_types.__all__, *drv_types.__all__} - {"ContinuousRV", "DiscreteRV"}
    assert FITTED.keys() | REFUSED.keys() == names - {"GaussianInverse"}  # Another name for Wald.
    assert stats.GaussianInverse is stats.Wald


@pytest.mark.parametrize("name", FITTED)
@pytest.mark.sweep(one_in=6)
def test_fitted(name):
    arguments, low, high = FITTED[name]
    rv = getattr(stats, name)("X", *arguments)
    truth = {symbol: value for symbol, value in arguments.items() if isinstance(symbol, sp.Symbol)}
    family = sg.Family.from_stats(
        rv, support=SUPPORTS.get(name), params={p: sp.Interval.open(m, h)} if name == "Triangular" else {}
    )
    x = sp.Symbol("x", real=True)
    density = rv.pspace.distribution.pdf(x).replace(
        sp.binomial, lambda a, b: sp.gamma(a + 1) / sp.gamma(b + 1) / sp.gamma(a - b + 1)
    )
    support = SUPPORTS.get(name, rv.pspace.distribution.set)
    if isinstance(support, sp.Interval) and support.free_symbols:
        density = sp.Piecewise((density, (x >= support.start) & (x <= support.end)), (0, True))

    grid = np.arange(low, high + 1.0) if name in drv_types.__all__ else np.linspace(low, high, 200001)[1:-1]
    with np.errstate(all="ignore"):
        masses = np.nan_to_num(sp.lambdify(x, density.subs(truth), ["scipy", "numpy"])(grid).real)
    data = np.random.default_rng(1).choice(grid, 300, p=masses / masses.sum())

    fit = sg.mle(family).compile().fit(data)
    log_likelihood = log_likelihood_of(density, family.params, x=data)
    assert_is_maximum(fit, log_likelihood, [truth[symbol] for symbol in family.params])


@pytest.mark.parametrize("name", REFUSED)
def test_refused(name):
    arguments, cause = REFUSED[name]
    with pytest.raises(sg.SymgenError, match=cause):
        sg.mle(sg.Family.from_stats(getattr(stats, name)("X", *arguments))).compile().fit([1.0, 2.0, 4.0])
