"""The method of moments, the exponential form, mean squared error and Jeffreys' prior."""

import pickle

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import symgen as sg
from symgen import catalog as cat

DATA = np.array([1.2, 1.4, 3.1, 2.2, 1.9, 5.0])


@pytest.mark.sweep(one_in=2)
@pytest.mark.parametrize(
    ("family", "fitted"),
    [
        (cat.gamma, lambda alpha, beta: stats.gamma(alpha, scale=1 / beta)),
        (cat.uniform, lambda a, b: stats.uniform(a, b - a)),
        (cat.pareto, lambda x_m, alpha: stats.pareto(alpha, scale=x_m)),
        (cat.weibull, lambda k, scale: stats.weibull_min(k, scale=scale)),
    ],
)
def test_the_fitted_member_has_the_samples_moments(family, fitted):
    estimator = pickle.loads(pickle.dumps(sg.moments(family).compile()))
    assert fitted(*estimator.fit(DATA).params.values()).stats() == pytest.approx((DATA.mean(), DATA.var()))
    weighted = estimator.fit(DATA[:3], weights=[2, 1, 1]).params
    assert list(weighted.values()) == pytest.approx(list(estimator.fit(DATA[[0, 0, 1, 2]]).params.values()))


def test_a_moment_without_the_parameter_is_passed_over():
    derivation = sg.moments(cat.laplace.fix(mu=0))
    assert list(derivation.equations) == [2]
    assert derivation.check("estimate:b", "sqrt(mean(x^2)/2)") and not derivation.check("estimate:b", "mean(abs(x))")
    assert derivation.check("estimator_variance:b", "5 b^2/(4 n)")


def test_moments_that_no_member_has_are_refused():
    with pytest.raises(sg.SymgenError, match="No moment estimate exists"):
        sg.moments(cat.negative_binomial).compile().fit([2, 3, 2, 3])
    with pytest.raises(sg.SymgenError, match="no finite mean"):
        sg.moments(cat.cauchy)


@pytest.mark.sweep(one_in=2)
@pytest.mark.parametrize(
    ("family", "question", "right", "wrong"),
    [
        (cat.normal, "sufficient_statistic", "(xbar, mean((x - xbar)^2))", "(sum(x), sum(x^3))"),
        (cat.normal, "natural_parameter", "(mu/sigma^2, 1/sigma^2)", "(mu, sigma)"),
        (cat.poisson, "log_partition", "exp(eta) + 1", "2 lambda"),
        (cat.uniform_scale, "sufficient_statistic", "2 max(x)", "min(x)"),
    ],
)
def test_any_equivalent_exponential_form_is_right(family, question, right, wrong):
    derivation = sg.mle(family)
    assert [derivation.check(question, answer).status for answer in (right, wrong)] == ["correct", "wrong"]


def test_only_an_exponential_family_has_the_form():
    assert sg.exponential_family(cat.normal).lambdify("sufficient_statistic")(DATA) == pytest.approx(
        [14.8, DATA @ DATA]
    )
    assert "natural_parameter" not in sg.mle(cat.uniform_scale).questions
    assert "sufficient_statistic" not in sg.mle(cat.hardy_weinberg).questions  # Its three counts are one too many.
    with pytest.raises(sg.SymgenError, match="No exponential form"):
        sg.exponential_family(cat.cauchy)


def test_mean_squared_error():
    uniform = sg.fisher(cat.uniform_scale)
    assert uniform.check("estimator_mse:theta", "2 theta^2/((n + 1)(n + 2))")
    assert uniform.lambdify("estimator_mse:theta")(n=3, theta=1) == pytest.approx(0.1)
    error = sg.fisher(cat.normal).estimator_mse("sigma^2")
    assert error.subs({symbol: {"n": 5, "sigma": 2}[symbol.name] for symbol in error.free_symbols}) == sp.S(144) / 25


@pytest.mark.sweep(one_in=2)
@pytest.mark.parametrize(
    ("family", "data", "mean", "is_proper"),
    [(cat.bernoulli, [1, 0, 1], 2.5 / 4, True), (cat.poisson, [3, 0, 4], 7.5 / 3, False)],
)
def test_jeffreys_prior(family, data, mean, is_proper):
    derivation = sg.posterior(family, prior="jeffreys")
    assert list(derivation.compile().fit(data).posterior.mean.values()) == pytest.approx([mean])
    assert (derivation.prior.normalised, "improper" in derivation.text()) == (is_proper, not is_proper)


def test_a_wrong_determinant_gives_no_jeffreys_prior(monkeypatch):
    monkeypatch.setattr("symgen.derive.bayes.jeffreys.Jeffreys._of_numbers", lambda own: own._model.parameters[0])
    with pytest.raises(sg.SymgenError, match="own check failed"):
        sg.posterior(cat.exponential, prior="jeffreys")
