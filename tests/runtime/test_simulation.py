"""Draws, distribution functions and quantiles, against SciPy's named distributions."""

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import symgen as sg

LEVELS = np.array([1e-12, 1e-4, 0.1, 0.5, 0.77, 0.999])
CONTINUOUS = [
    ("normal", {"mu": 1e8, "sigma": 2}, stats.norm(1e8, 2)),
    ("normal", {"mu": 0, "sigma": 1e-30}, stats.norm(0, 1e-30)),
    ("gamma", {"alpha": 0.1, "beta": 1e6}, stats.gamma(0.1, scale=1e-6)),
    ("beta", {"alpha": 0.5, "beta": 0.5}, stats.beta(0.5, 0.5)),
    ("cauchy", {"mu": -3, "gamma": 2}, stats.cauchy(-3, 2)),
    ("laplace", {"mu": 5, "b": 3}, stats.laplace(5, 3)),
    ("pareto", {"x_m": 2, "alpha": 0.3}, stats.pareto(0.3, scale=2)),
    ("uniform", {"a": -1, "b": 4}, stats.uniform(-1, 5)),
]
DISCRETE = [
    ("bernoulli", {"p": 0.3}, stats.bernoulli(0.3)),
    ("binomial", {"p": 0.9, "m": 1000}, stats.binom(1000, 0.9)),
    ("poisson", {"lambda": 3.5}, stats.poisson(3.5)),
    ("geometric", {"p": 1e-6}, stats.geom(1e-6)),
]


@pytest.mark.parametrize(("name", "params", "reference"), CONTINUOUS)
def test_a_continuous_distribution_is_scipys(compiled, name, params, reference):
    estimator, points = compiled(name), reference.ppf(LEVELS)
    assert estimator.cdf(points, **params) == pytest.approx(reference.cdf(points), rel=1e-6, abs=1e-15)
    assert reference.cdf(estimator.quantile(LEVELS, **params)) == pytest.approx(LEVELS, rel=1e-6, abs=1e-15)
    assert list(estimator.cdf([-np.inf, np.inf], **params)) == [0, 1]
    assert stats.kstest(estimator.sample(2000, seed=1, **params), reference.cdf).pvalue > 0.01


@pytest.mark.parametrize(("name", "params", "reference"), DISCRETE)
def test_a_discrete_distribution_is_scipys(compiled, name, params, reference):
    estimator, points = compiled(name), reference.ppf(LEVELS)
    assert estimator.cdf(points + 0.5, values=params) == pytest.approx(reference.cdf(points), rel=1e-8)
    assert list(estimator.quantile(LEVELS, values=params)) == list(points)
    draws = estimator.sample(4000, seed=1, values=params)
    assert draws.dtype.kind == "i"
    assert draws.mean() == pytest.approx(reference.mean(), abs=4 * reference.std() / np.sqrt(4000))


def test_a_heavy_discrete_tail_is_not_cut_off(compiled):
    assert 1 - compiled("zeta").cdf(1e7, s=1.2) == pytest.approx(sp.zeta(1.2, 1e7 + 1) / sp.zeta(1.2), rel=1e-7)


def test_many_draws_are_the_same_as_few(compiled):
    many, few = (compiled("gamma").sample(n, seed=3, alpha=2, beta=1) for n in (500_000, 50))
    assert many[:50] == pytest.approx(few, rel=1e-7)


def test_each_row_of_covariates_has_its_own_distribution(compiled):
    x = np.column_stack([np.ones(300), np.linspace(-1e3, 1e3, 300)])
    estimator, values = compiled("linear_regression"), {"x": x, "w": [1, 2], "sigma": 0.5}
    assert estimator.quantile(0.9, **values) == pytest.approx(stats.norm(x @ [1, 2], 0.5).ppf(0.9))
    assert stats.kstest(estimator.sample(seed=0, **values) - x @ [1, 2], stats.norm(0, 0.5).cdf).pvalue > 0.01


def test_labels_are_drawn_by_name(compiled):
    draws = compiled("categorical").sample(5000, seed=0, p=[0.2, 0, 0.8], categories=["a", "b", "c"])
    assert set(draws) == {"a", "c"}
    assert np.mean(draws == "a") == pytest.approx(0.2, abs=0.02)
    assert list(compiled("markov_chain").sample(A=[[0, 1], [1, 0]], prev=[0, 1, 1])) == [1, 0, 0]


def test_a_quadratic_log_density_gives_gaussian_vectors(compiled):
    mean, covariance = np.array([1e8, 0]), np.array([[4, 1.8e-6], [1.8e-6, 1e-12]])
    draws = compiled("multivariate_normal").sample(20_000, seed=0, mu=mean, Sigma=covariance)
    assert (draws.mean(axis=0) - mean) / [2, 1e-6] == pytest.approx([0, 0], abs=0.03)
    assert np.cov(draws.T) == pytest.approx(covariance, rel=0.04, abs=0)


def test_vectors_with_a_total(compiled):
    counts = compiled("multinomial").sample(4000, seed=0, p=[0.2, 0, 0.3, 0.5], m=500)
    assert (counts.sum(axis=1) == 500).all()
    assert np.cov(counts.T) == pytest.approx(stats.multinomial(500, [0.2, 0, 0.3, 0.5]).cov(), rel=0.15)
    shares = compiled("dirichlet").sample(2000, seed=0, alpha=[0.5, 2, 3])
    assert stats.kstest(shares[:, 0], stats.beta(0.5, 5).cdf).pvalue > 0.01


def test_independent_copies_are_drawn_apart():
    estimator = sg.mle(sg.independent(sg.catalog.gamma)).compile()
    draws = estimator.sample(2000, seed=0, alpha=[0.5, 400], beta=[1e4, 1e-3])
    assert stats.kstest(draws[:, 0], stats.gamma(0.5, scale=1e-4).cdf).pvalue > 0.01
    assert stats.kstest(draws[:, 1], stats.gamma(400, scale=1e3).cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("name", "call", "words"),
    [
        ("normal", lambda e: e.sample(5, mu=0), "No value was given for sigma"),
        ("normal", lambda e: e.sample(2.5, mu=0, sigma=1), "whole number"),
        ("normal", lambda e: e.quantile(95, mu=0, sigma=1), "probability"),
        ("categorical", lambda e: e.cdf(1, p=[0.5, 0.5]), "no order"),
        ("censored_exponential", lambda e: e.sample(3, values={"lambda": 1}), "normalised=False"),
    ],
)
def test_refusals(compiled, name, call, words):
    with pytest.raises(sg.SymgenError, match=words):
        call(compiled(name))
