"""Families with covariates, with and without a prior."""

from functools import cache

import numpy as np
import pandas as pd
import statsmodels.api as sm
import sympy as sp
from scipy import special
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge

import symgen as sg
from benchmarks.wide.frame import as_high, compiled, row

y, j, k, d, K, r = sp.symbols("y j k d K r")
x, w = sp.MatrixSymbol("x", d, 1), sp.MatrixSymbol("w", d, 1)


def design(random, size, width):
    """Covariates with an intercept, and a linear predictor."""
    table = np.column_stack([np.ones(size), random.normal(size=(size, width - 1))])
    return table, table @ random.normal(size=width) / np.sqrt(width)


@cache
def softmax():
    weights, entries = sp.IndexedBase("W", shape=(K, d)), sp.IndexedBase("x", shape=(d,))
    scores = [sp.Sum(weights[label, j] * entries[j], (j, 1, d)) for label in (y, k)]
    family = sg.Family(
        sp.exp(scores[0]) / sp.Sum(sp.exp(scores[1]), (k, 1, K)),
        data={y: sg.Categories(K)},
        given={entries: sg.Real},
        params={weights: sg.Real},
        constraints=[sp.Eq(weights[1, j], 0)],
    )
    return sg.mle(family).compile()


@cache
def negative_binomial():
    mean = sp.exp(sp.Trace(w.T * x))
    mass = sp.gamma(y + r) / (sp.gamma(r) * sp.factorial(y)) * (r / (r + mean)) ** r * (mean / (r + mean)) ** y
    family = sg.Family(mass, data={y: sg.Counts}, given={x: sg.Real}, params={w: sg.Real, r: sg.Positive})
    return sg.mle(family).compile()


@cache
def penalised(name, prior):
    family = getattr(sg.catalog, name)
    family = family.fix(sigma=1) if name == "linear_regression" else family
    return sg.posterior(family, {"w": getattr(sg.catalog, prior).fix(mu=0)}).compile()


@cache
def non_negative(is_scaled):
    sigma = sp.Symbol("sigma") if is_scaled else 1
    density = sp.exp(-((y - sp.Trace(w.T * x)) ** 2) / (2 * sigma**2)) / (sp.sqrt(2 * sp.pi) * sigma)
    spaces = {w: sg.NonNegative} | ({sigma: sg.Positive} if is_scaled else {})
    return sg.mle(sg.Family(density, data={y: sg.Real}, given={x: sg.Real}, params=spaces)).compile()


def with_errors(fit):
    return fit.params["w"], fit.stderr["w"]


@row("scikit-learn `LinearRegression`", 100, 10**5)
def linear_fit(random, size):
    (table, eta), estimator = design(random, size, 10), compiled("linear_regression")
    values = random.normal(eta)
    return (
        lambda: estimator.fit(values, x=table).params["w"],
        lambda: LinearRegression(fit_intercept=False).fit(table, values).coef_,
    )


@row("statsmodels `OLS`", 200, 10**5, agree=1e-7)
def mixed_frame_errors(random, size):
    (table, eta), estimator = design(random, size, 6), compiled("linear_regression")
    frame, values = pd.DataFrame(table, columns=[*"abcdef"]), pd.Series(random.normal(eta))
    frame = frame.assign(a=1, b=frame.b > 0, c=(10 * frame.c).round().astype("Int64"), d=frame.d.astype("Float64"))

    def peer():
        found = sm.OLS(values, frame.astype(float)).fit()
        return found.params, found.bse * np.sqrt(1 - 6 / size)

    return lambda: with_errors(estimator.fit(values, x=frame)), peer


@row("statsmodels `OLS`", 500, 10**5, agree=1e-6)
def robust_errors(random, size):
    (table, eta), estimator = design(random, size, 8), compiled("linear_regression")
    values = random.normal(eta, 1 + abs(table[:, 1]))

    def peer():
        found = sm.OLS(values, table).fit(cov_type="HC0")
        return found.params, found.bse

    return lambda: with_errors(estimator.fit(values, x=table, errors="robust")), peer


def non_negative_contest(random, size, is_scaled):
    (table, eta), estimator = design(random, size, 10), non_negative(is_scaled)
    values = random.normal(eta)
    return (
        lambda: estimator.fit(values, x=table).params["w"],
        lambda: LinearRegression(fit_intercept=False, positive=True).fit(table, values).coef_,
    )


@row("scikit-learn `LinearRegression`", 200, 50_000, agree=1e-7)
def non_negative_fit(random, size):
    return non_negative_contest(random, size, False)


@row("scikit-learn `LinearRegression`", 200, agree=1e-7)
def non_negative_with_sigma(random, size):
    return non_negative_contest(random, size, True)


@row("statsmodels `Logit`", 200, 10**5, agree=1e-7)
def logistic_fit(random, size):
    (table, eta), estimator = design(random, size, 8), compiled("logistic_regression")
    values = 1.0 * (random.random(size) < special.expit(eta))
    return lambda: estimator.fit(values, x=table).params["w"], lambda: sm.Logit(values, table).fit(disp=0).params


@row("statsmodels `Logit.predict`", 100, 10**5, agree=1e-7)
def logistic_predict(random, size):
    table, eta = design(random, size, 8)
    values = 1.0 * (random.random(size) < special.expit(eta))
    ours, theirs = compiled("logistic_regression").fit(values, x=table), sm.Logit(values, table).fit(disp=0)
    return lambda: ours.predict(x=table), lambda: theirs.predict(table)


@row("statsmodels `Poisson`", 200, 50_000, agree=1e-6)
def poisson_errors(random, size):
    (table, eta), estimator = design(random, size, 10), compiled("poisson_regression")
    counts = random.poisson(np.exp(eta))

    def peer():
        found = sm.Poisson(counts, table).fit(disp=0)
        return found.params, found.bse

    return lambda: with_errors(estimator.fit(counts, x=table)), peer


@row("statsmodels `NegativeBinomial`", 300, 20_000, agree=as_high)
def negative_binomial_fit(random, size):
    (table, eta), estimator = design(random, size, 6), negative_binomial()
    counts = random.poisson(np.exp(1 + eta) * random.gamma(2, 0.5, size))
    return (
        lambda: estimator.fit(counts, x=table).log_likelihood,
        lambda: sm.NegativeBinomial(counts, table).fit(disp=0).llf,
    )


def softmax_contest(random, size, width, classes):
    table, estimator = design(random, size, width)[0], softmax()
    scores = table @ random.normal(size=(width, classes)) / np.sqrt(width)
    labels = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    return (
        lambda: estimator.fit(labels, x=table).params["W"][1:],
        lambda: sm.MNLogit(labels, table).fit(disp=0).params.T,
    )


@row("statsmodels `MNLogit`", 300, 5000, agree=1e-6)
def softmax_fit(random, size):
    return softmax_contest(random, size, 12, 5)


@row("statsmodels `MNLogit`", 20_000, agree=1e-6)
def wide_softmax_fit(random, size):
    return softmax_contest(random, size, 100, 10)


@row("scikit-learn `Ridge`", 200, 10**5)
def ridge_fit(random, size):
    (table, eta), estimator = design(random, size, 20), penalised("linear_regression", "normal")
    values = random.normal(eta)
    return (
        lambda: estimator.fit(values, x=table, sigma=0.5).params["w"],
        lambda: Ridge(4, fit_intercept=False).fit(table, values).coef_,
    )


@row("scikit-learn `Lasso`", 200, 20_000, agree=1e-3)
def lasso_fit(random, size):
    (table, eta), estimator = design(random, size, 40), penalised("linear_regression", "laplace")
    values = random.normal(eta)
    return (
        lambda: estimator.fit(values, x=table, b=10 / size).params["w"],
        lambda: Lasso(0.1, fit_intercept=False).fit(table, values).coef_,
    )


@row("scikit-learn `Lasso`", 2000, agree=1e-2)
def wide_lasso_fit(random, columns):
    table, estimator = random.normal(size=(200, columns)), penalised("linear_regression", "laplace")
    values = random.normal(table[:, :10].sum(axis=1))
    return (
        lambda: estimator.fit(values, x=table, b=5 / 200).params["w"],
        lambda: Lasso(0.2, fit_intercept=False).fit(table, values).coef_,
    )


@row("scikit-learn `Ridge`", 2000)
def wide_ridge_fit(random, columns):
    table, estimator = random.normal(size=(200, columns)), penalised("linear_regression", "normal")
    values = random.normal(table[:, :10].sum(axis=1))
    return (
        lambda: estimator.fit(values, x=table, sigma=0.5).params["w"],
        lambda: Ridge(4, fit_intercept=False).fit(table, values).coef_,
    )


def penalised_logistic_contest(random, size, width):
    (table, eta), estimator = design(random, size, width), penalised("logistic_regression", "normal")
    values = 1.0 * (random.random(size) < special.expit(eta))
    return (
        lambda: estimator.fit(values, x=table, sigma=1).params["w"],
        lambda: LogisticRegression(fit_intercept=False).fit(table, values).coef_[0],
    )


@row("scikit-learn `LogisticRegression`", 200, 50_000, agree=1e-2)
def penalised_logistic_fit(random, size):
    return penalised_logistic_contest(random, size, 20)


@row("scikit-learn `LogisticRegression`", 1000, 20_000, agree=1e-2)
def wide_penalised_logistic_fit(random, size):
    return penalised_logistic_contest(random, size, 300)


@row("scikit-learn `LinearRegression`", 200, 10**5)
def regressor_fit_predict(random, size):
    data, estimator = random.normal(size=(size, 8)).cumsum(axis=1), compiled("multivariate_normal", "regressor", -1)
    return (
        lambda: estimator.fit(data).predict(x=data[:, :-1]),
        lambda: LinearRegression().fit(data[:, :-1], data[:, -1]).predict(data[:, :-1]),
    )


@row("scikit-learn `LogisticRegression`", 300, 20_000, agree=1e-2)
def lasso_logistic_fit(random, size):
    (table, eta), estimator = design(random, size, 30), penalised("logistic_regression", "laplace")
    values = 1.0 * (random.random(size) < special.expit(2 * eta))
    peer = LogisticRegression(l1_ratio=1, C=50 / size, solver="liblinear", fit_intercept=False, random_state=0)
    return lambda: estimator.fit(values, x=table, b=50 / size).params["w"], lambda: peer.fit(table, values).coef_[0]


@row("statsmodels `GLM`", 300, 50_000, agree=1e-5)
def weighted_gamma_fit(random, size):
    (table, eta), estimator = design(random, size, 8), compiled("gamma_regression")
    values, weights = random.gamma(3, np.exp(eta) / 3), random.integers(1, 5, size)
    family = sm.families.Gamma(sm.families.links.Log())
    return (
        lambda: estimator.fit(values, x=table, weights=weights).params["w"],
        lambda: sm.GLM(values, table, family, freq_weights=weights).fit().params,
    )


@row("statsmodels `Logit`", 300, 50_000, agree=1e-6)
def logistic_summary(random, size):
    (table, eta), estimator = design(random, size, 8), compiled("logistic_regression")
    values = 1.0 * (random.random(size) < special.expit(eta))
    return (
        lambda: estimator.fit(values, x=table).summary().stderr.to_numpy(),
        lambda: sm.Logit(values, table).fit(disp=0).summary2().tables[1]["Std.Err."].to_numpy(),
    )
