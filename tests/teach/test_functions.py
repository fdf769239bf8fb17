"""Students' Python functions."""

import numpy as np
import pytest
from scipy import special, stats

import symgen as sg


@pytest.mark.parametrize(
    ("model", "question", "function"),
    [
        ("normal", "log_likelihood", lambda x, mu, sigma: stats.norm.logpdf(x, mu, sigma).sum()),
        ("normal", "log_likelihood", lambda sigma, mu, data: stats.norm.logpdf(data, mu, sigma).sum()),
        ("normal", "log_likelihood", lambda data, params: stats.norm.logpdf(data, *params).sum()),
        ("normal", "log_likelihood", lambda params, data: stats.norm.logpdf(data, *params).sum()),
        ("normal", "gradient", lambda x, m, s: ((x - m).sum() / s**2, ((x - m) ** 2).sum() / s**3 - len(x) / s)),
        ("normal", "estimate:sigma", lambda sample: {"mu": sample.mean(), "sigma": sample.std()}),
        ("normal", "estimate:sigma^2", np.var),
        ("normal", "stationarity:mu", lambda x, mu: x.mean() - mu),
        ("poisson", "gradient", lambda x, **params: x.sum() / params["lambda"] - len(x)),
        ("poisson", "gradient", lambda lam, counts: counts.sum() / lam - len(counts)),
        ("binomial", "estimate:p", lambda x, m: x.mean() / m),
        ("gamma", "estimate:alpha", lambda x: stats.gamma.fit(x, floc=0)[0]),
        ("categorical", "log_likelihood", lambda x, p: np.log(p[x]).sum()),
        ("categorical", "estimate:p", lambda x, K: np.bincount(x, minlength=K) / len(x)),
        ("linear_regression", "estimate:w", lambda X, y: np.linalg.lstsq(X, y)[0]),
        ("logistic_regression", "gradient:w", lambda w, X, y: X.T @ (y - special.expit(X @ w))),
        ("fisher.normal", "sample_information", lambda sigma, n: np.diag([n, 2 * n]) / sigma**2),
    ],
)
def test_right_functions_pass(asked, model, question, function):
    assert asked(model).check_function(question, function)


def test_a_derivations_own_functions_pass(asked):
    normal = asked("normal")
    assert all(
        normal.check_function(name, normal.lambdify(name)) for name in ("gradient:mu", "estimate:sigma", "hessian")
    )


@pytest.mark.parametrize(
    ("model", "question", "function", "code"),
    [
        ("normal", "estimate:sigma", lambda x: np.std(x, ddof=1), "n_minus_one"),
        ("normal", "log_likelihood", lambda x, mu, sigma: -stats.norm.logpdf(x, mu, sigma).sum(), "sign"),
        ("normal", "log_likelihood", lambda x, mu, sigma: stats.norm.logpdf(x, mu, sigma).mean(), "lost_n"),
        ("normal", "log_likelihood", lambda x, mu, sigma: stats.norm.logpdf(x, mu, sigma), "shape"),
        ("normal", "estimate:mu", lambda x: x[99], "raised"),
        ("normal", "estimate:mu", lambda x: None, "raised"),
        ("normal", "estimate:mu", lambda x: np.nan, None),
        ("gamma", "estimate:alpha", lambda x: x.mean() ** 2 / x.var(), None),
    ],
)
def test_wrong_functions_fail_with_a_counterexample(asked, model, question, function, code):
    verdict = asked(model).check_function(question, function)
    assert not verdict and verdict.mistake == code and str(verdict.counterexample) in repr(verdict)


def test_an_argument_that_cannot_be_filled_is_named(asked):
    with pytest.raises(sg.SymgenError, match="extra"):
        asked("normal").check_function("estimate:mu", lambda x, extra: 0)
