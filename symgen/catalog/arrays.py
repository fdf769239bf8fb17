"""Families over any number of categories or dimensions, and regressions."""

import sympy as sp

from symgen.algebra.spaces import (
    Binary,
    Categories,
    Counts,
    NonNegative,
    Positive,
    PositiveDefinite,
    Real,
    Simplex,
    UnitInterval,
)
from symgen.model.family import Family

_x, _y, _g, _prev, _j, _m, _count, _d, _k = sp.symbols("x y g prev j m K d k")
_sigma, _shape, _theta, _lambda, _t, _event = sp.symbols("sigma alpha theta lambda t delta")
_p, _alpha, _entries, _rates, _means = (
    sp.IndexedBase(name, shape=(_count,)) for name in ("p", "alpha", "x", "lambda", "mu")
)
_transitions = sp.IndexedBase("A", shape=(_count, _count))
_v, _mu, _w, _s = (sp.MatrixSymbol(name, _d, 1) for name in ("x", "mu", "w", "v"))
_covariance, _precision = sp.MatrixSymbol("Sigma", _d, _d), sp.MatrixSymbol("Lambda", _d, _d)
_outputs, _weights, _noise = sp.MatrixSymbol("y", _k, 1), sp.MatrixSymbol("W", _k, _d), sp.MatrixSymbol("Sigma", _k, _k)
_each, _eta, _deviation = (_j, 1, _count), sp.Trace(_w.T * _v), _v - _mu

categorical = Family(_p[_x], data={_x: Categories(_count)}, params={_p: Simplex}, name="Categorical")
multinomial = Family(
    sp.factorial(_m) * sp.Product(_p[_j] ** _entries[_j] / sp.factorial(_entries[_j]), _each),
    data={_entries: Counts},
    params={_p: Simplex},
    known={_m: sp.S.Naturals},
    constraints=[sp.Eq(sp.Sum(_entries[_j], _each), _m)],
    name="Multinomial",
)
markov_chain = Family(
    _transitions[_prev, _x],
    data={_x: Categories(_count)},
    given={_prev: Categories(_count)},
    params={_transitions: Simplex},
    name="Markov chain",
)
dirichlet = Family(
    sp.gamma(sp.Sum(_alpha[_j], _each)) * sp.Product(_entries[_j] ** (_alpha[_j] - 1) / sp.gamma(_alpha[_j]), _each),
    data={_entries: Simplex},
    params={_alpha: Positive},
    name="Dirichlet",
)
poisson_by_group = Family(
    _rates[_g] ** _y * sp.exp(-_rates[_g]) / sp.factorial(_y),
    data={_y: Counts},
    given={_g: Categories(_count)},
    params={_rates: NonNegative},
    name="Poisson, a rate for each group",
)
normal_by_group = Family(
    sp.exp(-((_y - _means[_g]) ** 2) / (2 * _sigma**2)) / (sp.sqrt(2 * sp.pi) * _sigma),
    data={_y: Real},
    given={_g: Categories(_count)},
    params={_means: Real, _sigma: Positive},
    name="Normal, a mean for each group",
)
hardy_weinberg = Family(
    sp.Piecewise(((1 - _theta) ** 2, sp.Eq(_x, 0)), (2 * _theta * (1 - _theta), sp.Eq(_x, 1)), (_theta**2, True)),
    data={_x: sp.Range(3)},
    params={_theta: UnitInterval},
    name="Hardy-Weinberg",
)
censored_exponential = Family(
    _lambda**_event * sp.exp(-_lambda * _t),
    data={_t: NonNegative, _event: Binary},
    params={_lambda: Positive},
    normalised=False,
    name="Exponential lifetimes with censoring",
)
multivariate_normal = Family(
    sp.exp(-sp.Trace(_deviation.T * _covariance.I * _deviation) / 2) / sp.sqrt((2 * sp.pi) ** _d * sp.det(_covariance)),
    data={_v: Real},
    params={_mu: Real, _covariance: PositiveDefinite},
    name="Multivariate normal",
)
multivariate_normal_precision = Family(
    sp.exp(-sp.Trace(_deviation.T * _precision * _deviation) / 2) * sp.sqrt(sp.det(_precision) / (2 * sp.pi) ** _d),
    data={_v: Real},
    params={_mu: Real, _precision: PositiveDefinite},
    name="Multivariate normal, by its precision",
)
_nu, _scatter, _scale = sp.Symbol("nu"), sp.MatrixSymbol("X", _d, _d), sp.MatrixSymbol("W", _d, _d)
_psi = sp.MatrixSymbol("Psi", _d, _d)
_volume = 2 ** (_nu * _d / 2) * sp.pi ** (_d * (_d - 1) / 4) * sp.Product(sp.gamma((_nu + 1 - _j) / 2), (_j, 1, _d))
wishart = Family(
    sp.det(_scatter) ** ((_nu - _d - 1) / 2)
    * sp.exp(-sp.Trace(_scale.I * _scatter) / 2)
    / (_volume * sp.det(_scale) ** (_nu / 2)),
    data={_scatter: PositiveDefinite},
    params={_nu: sp.Interval.open(_d - 1, sp.oo), _scale: PositiveDefinite},
    name="Wishart",
)
inverse_wishart = Family(
    sp.det(_psi) ** (_nu / 2)
    * sp.exp(-sp.Trace(_psi * _scatter.I) / 2)
    / (_volume * sp.det(_scatter) ** ((_nu + _d + 1) / 2)),
    data={_scatter: PositiveDefinite},
    params={_nu: sp.Interval.open(_d - 1, sp.oo), _psi: PositiveDefinite},
    name="Inverse Wishart",
)
isotropic_normal = Family(
    sp.exp(-sp.Trace(_deviation.T * _deviation) / (2 * _sigma**2)) / (2 * sp.pi * _sigma**2) ** (_d / 2),
    data={_v: Real},
    params={_mu: Real, _sigma: Positive},
    name="Isotropic normal",
)
diagonal_normal = Family(
    sp.exp(-sp.Trace(_deviation.T * sp.DiagMatrix(_s).I * _deviation) / 2)
    / sp.sqrt((2 * sp.pi) ** _d * sp.Determinant(sp.DiagMatrix(_s))),
    data={_v: Real},
    params={_mu: Real, _s: Positive},
    name="Normal with a diagonal covariance",
)
linear_regression = Family(
    sp.exp(-((_y - _eta) ** 2) / (2 * _sigma**2)) / (sp.sqrt(2 * sp.pi) * _sigma),
    data={_y: Real},
    given={_v: Real},
    params={_w: Real, _sigma: Positive},
    name="Linear regression",
)
multivariate_regression = Family(
    sp.exp(-sp.Trace((_outputs - _weights * _v).T * _noise.I * (_outputs - _weights * _v)) / 2)
    / sp.sqrt((2 * sp.pi) ** _k * sp.det(_noise)),
    data={_outputs: Real},
    given={_v: Real},
    params={_weights: Real, _noise: PositiveDefinite},
    name="Linear regression with several outputs",
)
logistic_regression = Family(
    sp.exp(_y * _eta) / (1 + sp.exp(_eta)),
    data={_y: Binary},
    given={_v: Real},
    params={_w: Real},
    name="Logistic regression",
)
probit_regression = Family(
    (sp.erfc(-_eta / sp.sqrt(2)) / 2) ** _y * (sp.erfc(_eta / sp.sqrt(2)) / 2) ** (1 - _y),
    data={_y: Binary},
    given={_v: Real},
    params={_w: Real},
    name="Probit regression",
)
poisson_regression = Family(
    sp.exp(_y * _eta - sp.exp(_eta)) / sp.factorial(_y),
    data={_y: Counts},
    given={_v: Real},
    params={_w: Real},
    name="Poisson regression",
)
gamma_regression = Family(
    (_shape * sp.exp(-_eta)) ** _shape * _y ** (_shape - 1) * sp.exp(-_shape * _y * sp.exp(-_eta)) / sp.gamma(_shape),
    data={_y: Positive},
    given={_v: Real},
    params={_w: Real, _shape: Positive},
    name="Gamma regression",
)
