"""Arrays whose entries rest on closed ends or kinks, and searches by the gradient alone."""

from functools import cache

import numpy as np
import pytest
import sympy as sp
from scipy import optimize, special
from sklearn.linear_model import Lasso

import symgen as sg


@cache
def lasso_with_sigma():
    return sg.posterior(sg.catalog.linear_regression, {"w": sg.catalog.laplace.fix(mu=0)}).compile()


@cache
def non_negative():
    y, d = sp.symbols("y d")
    x, w = sp.MatrixSymbol("x", d, 1), sp.MatrixSymbol("w", d, 1)
    density = sp.exp(-((y - sp.Trace(w.T * x)) ** 2) / 2) / sp.sqrt(2 * sp.pi)
    return sg.mle(sg.Family(density, data={y: sg.Real}, given={x: sg.Real}, params={w: sg.NonNegative})).compile()


def sample(weights):
    random = np.random.default_rng(0)
    table = random.normal(size=(80, len(weights)))
    return table, random.normal(table @ weights)


@pytest.mark.parametrize("weights", [[-1, 2], [-1, 0, 2], [1, -1, 0, -2, 0, 0.5]])
def test_a_lasso_with_unknown_sigma_finds_negative_and_zero_weights(weights):
    table, values = sample(weights)
    found = lasso_with_sigma().fit(values, x=table, b=0.1).params
    peer = Lasso(found["sigma"] ** 2 / 0.1 / 80, fit_intercept=False, tol=1e-13).fit(table, values)
    assert found["w"] == pytest.approx(peer.coef_, abs=1e-9)
    assert found["sigma"] ** 2 == pytest.approx(np.mean((values - peer.predict(table)) ** 2))


@pytest.mark.parametrize("weights", [[-2], [2, 1], [-2, 1, 0, -1]])
def test_a_lasso_with_unknown_sigma_names_a_repeated_column(weights):
    table, values = sample(weights)
    with pytest.raises(sg.SymgenError, match=rf"whole line of values of w\[0\] and w\[{len(weights)}\]"):
        lasso_with_sigma().fit(values, x=np.column_stack([table, table[:, 0]]), b=0.1)


def test_a_repeated_column_ties_non_negative_weights_unless_both_are_zero():
    table, values = sample([1, -1, 2, 0, -2])
    found = non_negative().fit(values, x=table[:, [0, 1, 2, 3, 4, 4]]).params["w"]
    assert found == pytest.approx([*optimize.nnls(table, values)[0], 0], abs=1e-10)
    with pytest.raises(sg.SymgenError, match=r"whole line of values of w\[0\] and w\[5\]"):
        non_negative().fit(values, x=table[:, [0, 1, 2, 3, 4, 0]])


def test_a_wide_penalised_fit_is_stationary_whatever_its_units():
    estimator = sg.posterior(sg.catalog.logistic_regression, {"w": sg.catalog.normal.fix(mu=0, sigma=1)}).compile()
    random = np.random.default_rng(0)
    values = 1.0 * (random.random(600) < 0.5)
    for units in (1, np.geomspace(0.01, 100, 210)):
        table = random.normal(size=(600, 210)) * units
        found = estimator.fit(values, x=table).params["w"]
        assert (values - special.expit(table @ found)) @ table == pytest.approx(found, abs=1e-6)


def test_non_negative_weights_with_an_unknown_scale_have_one_maximum():
    y, d, sigma = sp.symbols("y d sigma")
    x, w = sp.MatrixSymbol("x", d, 1), sp.MatrixSymbol("w", d, 1)
    density = sp.exp(-((y - sp.Trace(w.T * x)) ** 2) / (2 * sigma**2)) / (sp.sqrt(2 * sp.pi) * sigma)
    family = sg.Family(density, data={y: sg.Real}, given={x: sg.Real}, params={w: sg.NonNegative, sigma: sg.Positive})
    table = np.random.default_rng(0).normal(size=(60, 7))
    fit = sg.mle(family).compile().fit(table[:, 0], x=table[:, 1:])
    weights, misfit = optimize.nnls(table[:, 1:], table[:, 0])
    assert fit.starts is None
    assert fit.params["w"] == pytest.approx(weights, abs=1e-10)
    assert fit.params["sigma"] == pytest.approx(misfit / np.sqrt(60))
