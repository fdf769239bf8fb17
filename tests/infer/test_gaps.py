"""missing="latent" integrates gaps out, in whole rows or in single entries."""

import numpy as np
import pytest
from scipy import optimize, stats

import symgen as sg
from symgen import catalog as cat
from symgen import draw, previous
from tests.infer import models
from tests.infer.models import Definite, Positive, R, Real, a, b, m, mu, n, s, t, u, x, y


def with_gaps(values, fraction=0.25, seed=0):
    return np.where(np.random.default_rng(seed).random(np.shape(values)) < fraction, np.nan, values)


def log_density_of_seen(values, mean, covariance):
    seen = ~np.isnan(values)
    miss, covariance = (values - mean)[seen], covariance[np.ix_(seen, seen)]
    return -(np.linalg.slogdet(2 * np.pi * covariance)[1] + miss @ np.linalg.solve(covariance, miss)) / 2


def rows_of(count=40):
    return np.random.default_rng(1).normal(size=(count, 3)) @ [[1, 0.5, 0], [0, 1, 0.8], [0, 0, 0.6]] + [1, 2, 3]


def test_single_entries_of_a_multivariate_normal():
    model = sg.Model(draw(x, cat.multivariate_normal, per=n, mu=m, Sigma=R), data=[x], params={m: Real, R: Definite})
    estimator, rows = sg.em(model).compile(), with_gaps(rows_of())
    rows[3] = np.nan
    fit = estimator.fit(rows, missing="latent")

    def log_likelihood(free):
        root = np.zeros((3, 3))
        root[np.tril_indices(3)] = free[3:]
        return sum(log_density_of_seen(row, free[:3], root @ root.T) for row in rows)

    found = np.r_[fit.params["m"], np.linalg.cholesky(fit.params["R"])[np.tril_indices(3)]]
    assert fit.log_likelihood == pytest.approx(log_likelihood(found), abs=1e-8)
    assert abs(optimize.approx_fprime(found, log_likelihood, 1e-7)).max() < 1e-3
    moved = estimator.fit(1e6 + 1e-3 * rows, missing="latent")
    np.testing.assert_allclose(moved.params["R"], 1e-6 * fit.params["R"], rtol=1e-3)


@pytest.mark.sweep(one_in=12)
def test_single_entries_of_a_linear_dynamical_system():
    A, W, Q, R = np.array([[0.8]]), np.array([[1], [-0.5], [2.0]]), np.array([[0.7]]), np.cov(rows_of().T)
    rows = with_gaps(rows_of(12))
    rows[5] = np.nan
    variances = [1.0]
    for _ in rows[1:]:
        variances.append(0.64 * variances[-1] + 0.7)
    i, j = np.indices((12, 12))
    states = np.array(variances)[np.minimum(i, j)] * 0.8 ** abs(i - j)
    covariance, seen = np.kron(states, W @ W.T) + np.kron(np.eye(12), R), ~np.isnan(rows.ravel())
    estimator = sg.em(models.system()).compile()
    fit = estimator.with_params(A=A, W=W, Q=Q, R=R)
    assert fit.score(rows, missing="latent") == pytest.approx(
        log_density_of_seen(rows.ravel(), np.zeros(36), covariance)
    )
    mean = np.kron(states, W.T)[:, seen] @ np.linalg.solve(covariance[np.ix_(seen, seen)], rows.ravel()[seen])
    np.testing.assert_allclose(fit.infer(rows, missing="latent")["z"].mean[:, 0], mean)
    assert np.diff(estimator.fit(with_gaps(rows_of(60)), q=1, missing="latent", steps=20).history).min() > 0


def autoregression(*priors, params=None):
    lagged = draw(y, cat.normal_variance, per=n, mu=a * previous(y), sigma2=s, first={"mu": 0, "sigma2": 1})
    return sg.Model(*priors, lagged, data=[y], params=params)


def series_density(series, slope, noise):
    i, j = np.indices((len(series),) * 2)
    root = np.where(i >= j, slope ** abs(i - j), 0) * np.where(j, noise**0.5, 1)
    return log_density_of_seen(series, np.zeros(len(series)), root @ root.T)


SERIES = with_gaps(np.sin(np.arange(30) / 3) + np.random.default_rng(2).normal(size=30) / 3)


def test_a_gap_on_which_the_next_row_depends():
    fit = sg.em(autoregression(params={a: Real, s: Positive})).compile().fit(SERIES, missing="latent")
    best = optimize.minimize(
        lambda v: -series_density(SERIES, v[0], np.exp(v[1])), [0.5, -1], bounds=[(0, 1.2), (-4, 1)], tol=1e-13
    )
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-6)
    assert fit.params["a"] == pytest.approx(best.x[0], abs=1e-4)


@pytest.mark.sweep(one_in=12)
@pytest.mark.parametrize("verb", [sg.gibbs, sg.variational])
def test_such_a_gap_with_priors(verb):
    model = autoregression(draw(a, cat.normal, mu=0, sigma=1), draw(s, cat.inverse_gamma, alpha=3, beta=1))
    slopes, noises = np.meshgrid(np.linspace(0, 1.4, 30), np.linspace(0.05, 1, 40))
    logs = np.vectorize(lambda *own: series_density(SERIES, *own))(slopes, noises)
    weights = np.exp(logs) * stats.norm.pdf(slopes) * stats.invgamma.pdf(noises, 3)
    fit = verb(model).compile().fit(SERIES, missing="latent")
    assert fit.latent["a"].mean == pytest.approx(np.average(slopes, weights=weights), abs=0.02)
    assert fit.latent["s"].mean == pytest.approx(np.average(noises, weights=weights), abs=0.02)


@pytest.mark.sweep(one_in=12)
def test_a_missing_regressor_that_has_a_draw():
    model = sg.Model(
        draw(t, cat.normal_variance, per=n, mu=mu, sigma2=u),
        draw(y, cat.normal_variance, per=n, mu=a + b * t, sigma2=s),
        data=[t, y],
        params={mu: Real, a: Real, b: Real, u: Positive, s: Positive},
    )
    rows = with_gaps(rows_of()[:, :2])
    fit = sg.em(model).compile().fit({"t": rows[:, 0], "y": rows[:, 1]}, missing="latent")
    whole = sg.Model(draw(x, cat.multivariate_normal, per=n, mu=m, Sigma=R), data=[x], params={m: Real, R: Definite})
    assert fit.log_likelihood == pytest.approx(sg.em(whole).compile().fit(rows, missing="latent").log_likelihood)


@pytest.mark.sweep(one_in=12)
def test_single_entries_in_a_mixture():
    rows = np.vstack([rows_of(60), rows_of(60) + 8])
    estimator = sg.variational(models.clusters(), together=[(models.m, models.L)]).compile()
    fit = estimator.fit(with_gaps(rows, 0.15), K=2, alpha=1, kappa=0.01, nu=4, missing="latent")
    np.testing.assert_allclose(np.sort(fit.latent["m"].mean, axis=0), [rows[:60].mean(0), rows[60:].mean(0)], atol=0.2)
    assert np.diff(fit.history).min() > -1e-8


def test_a_gap_that_cannot_be_integrated_out_is_refused_with_its_row():
    counts = draw(y, cat.poisson, per=n, lambda_=a * (1 + previous(y)), first={"lambda_": 1})
    estimator = sg.em(sg.Model(counts, data=[y], params={a: Positive})).compile()
    with pytest.raises(sg.SymgenError, match="In row 2 .* y is missing, other draws depend on it.* Drop that row"):
        estimator.fit([1, 2, np.nan, 3], missing="latent")
