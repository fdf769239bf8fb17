"""The standard models, called as the manual calls them."""

import numpy as np
import pytest
import sympy as sp
from scipy import optimize, sparse, stats

import symgen as sg
from tests.infer import inventions, models

pytestmark = pytest.mark.sweep(one_in=5)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_probabilistic_pca_reaches_the_eigenvalue_solution(random):
    rows = 100 + random.normal(size=(200, 5)) @ random.normal(size=(5, 5))
    fit = sg.em(models.ppca()).compile().fit(rows, q=2)
    strengths = np.linalg.eigvalsh(np.cov(rows.T, bias=True))
    covariance = fit.params["W"] @ fit.params["W"].T + fit.params["s"] * np.eye(5)
    np.testing.assert_allclose(np.linalg.eigvalsh(covariance), [*[strengths[:3].mean()] * 3, *strengths[3:]], rtol=1e-5)
    assert fit.log_likelihood == pytest.approx(stats.multivariate_normal(rows.mean(0), covariance).logpdf(rows).sum())


def test_factor_analysis_reaches_scikit_learns_likelihood():
    from sklearn import datasets, decomposition

    rows = stats.zscore(datasets.load_wine().data)
    peer = decomposition.FactorAnalysis(2, tol=1e-8, svd_method="lapack", max_iter=10_000).fit(rows)
    fit = sg.em(models.factor_analysis()).compile().fit(rows, q=2)
    assert fit.log_likelihood == pytest.approx(peer.score(rows) * len(rows), abs=1e-4)


def test_the_scale_mixture_is_students_t(random):
    values = 100 + 3 * random.standard_t(4, 300)
    fit = sg.em(models.student()).compile().fit(values)
    found = fit.params["nu"], fit.params["mu"], fit.params["s"] ** 0.5
    assert fit.log_likelihood == pytest.approx(stats.t.logpdf(values, *found).sum())
    np.testing.assert_allclose(found, stats.t.fit(values, 4, loc=100, scale=3), rtol=1e-3)


def test_the_bayesian_mixture_empties_spare_classes(random):
    rows = random.normal(size=(300, 2)) + np.repeat([[-5, 0], [5, 0], [0, 8]], 100, axis=0)
    estimator = sg.variational(models.clusters(), together=[(models.m, models.L)]).compile()
    fit = estimator.fit(rows, K=5, alpha=1, kappa=1, nu=4)
    np.testing.assert_allclose(np.sort(fit.latent["k"].probabilities.sum(axis=0)), [0, 0, 100, 100, 100], atol=8)


def test_topics_from_tokens_and_from_counts(random):
    owners = np.repeat(np.arange(20), 30)
    tokens = random.integers(5, size=600) + 5 * (owners % 2)
    coo = sparse.coo_array((np.ones(600), (owners, tokens))).tocsr().tocoo()
    lda = sg.variational(models.topics()).compile()
    fit = lda.fit(tokens, doc=owners, K=2, alpha=0.1, eta=0.01)
    counted = lda.fit(coo.col, doc=coo.row, weights=coo.data, K=2, alpha=0.1, eta=0.01)
    assert fit.bound == pytest.approx(counted.bound, rel=1e-5)
    np.testing.assert_allclose(np.sort(fit.latent["topic"].mean[:, :5].sum(axis=1)), [0, 1], atol=0.01)


def test_a_factorisation_of_dense_and_of_sparse_counts(random):
    rates = 20 * random.gamma(0.3, size=(60, 2)) @ random.gamma(0.3, size=(2, 15))
    counts, estimator = random.poisson(rates), sg.variational(models.tastes()).compile()
    fit = estimator.fit(counts, q=10)
    assert estimator.fit(sparse.csr_array(counts), q=10).bound == pytest.approx(fit.bound)
    assert np.corrcoef(rates.ravel(), (fit.latent["z"].mean @ fit.latent["W"].mean.T).ravel())[0, 1] > 0.98


def test_the_local_level_matches_statsmodels_on_the_nile():
    import statsmodels.api as sm

    flow = sm.datasets.nile.load_pandas().data["volume"].to_numpy()
    peer = sm.tsa.UnobservedComponents(flow, "local level", loglikelihood_burn=0)
    peer.ssm.initialize_known([0], [[1e7]])
    peer, fit = peer.smooth([15099, 1469]), sg.em(models.level()).compile().with_params(u=1469, s=15099)
    np.testing.assert_allclose(fit.infer(flow)["theta"].mean, peer.smoothed_state[0])
    np.testing.assert_allclose(fit.infer(flow)["theta"].variance, peer.smoothed_state_cov[0, 0])
    np.testing.assert_allclose(fit.infer(flow, filtered=True)["theta"].mean, peer.filtered_state[0])
    assert fit.score(flow) == pytest.approx(peer.llf_obs.sum())


def test_the_linear_dynamical_system_has_the_kalman_filters_likelihood(random):
    states = np.c_[np.sin(np.arange(100) / 3), np.cos(np.arange(100) / 3)] + 0.3 * random.normal(size=(100, 2))
    rows = states @ random.normal(size=(2, 4)) + 0.3 * random.normal(size=(100, 4))
    fit = sg.em(models.system()).compile().fit(rows, q=2, lengths=[60, 40], steps=30)
    (A, W, Q, R), total = (fit.params[name] for name in "AWQR"), 0
    for sequence in (rows[:60], rows[60:]):
        mean, spread = np.zeros(2), np.eye(2)
        for row in sequence:
            total += stats.multivariate_normal(W @ mean, predicted := W @ spread @ W.T + R).logpdf(row)
            gain = spread @ W.T @ np.linalg.inv(predicted)
            mean, spread = A @ (mean + gain @ (row - W @ mean)), A @ (spread - gain @ W @ spread) @ A.T + Q
    assert fit.log_likelihood == pytest.approx(total, abs=1e-4)


def test_probit_by_augmentation_against_quadrature(random):
    rows = random.normal(size=(40, 2))
    outcomes = 1 * (rows @ [0.5, -0.5] > random.normal(size=40))
    grid = np.stack(np.meshgrid(*[np.linspace(-3, 3, 120)] * 2), -1).reshape(-1, 2)
    weights = stats.norm.cdf(grid @ rows.T * (2 * outcomes - 1)).prod(axis=1) * stats.norm.pdf(grid, 0, 10).prod(axis=1)
    fit = sg.gibbs(models.probit()).compile().fit(outcomes, x=rows)
    error = np.sqrt(fit.latent["w"].variance / fit.ess["w"])
    assert np.all(abs(fit.latent["w"].mean - np.average(grid, 0, weights)) < 4 * error)


def test_crossed_effects_reach_the_dense_likelihoods_maximum(random):
    g, h = random.integers(0, 6, 60), random.integers(0, 5, 60)
    values = random.normal(size=6)[g] + random.normal(size=5)[h] + random.normal(size=60) / 2
    fit = sg.em(inventions.declared("crossed", estimated=True)).compile().fit(values, g=g, h=h)

    def covariance(point):
        return np.tensordot(np.exp(point[1:]), [g[:, None] == g, h[:, None] == h, np.eye(60)], 1)

    best = optimize.minimize(lambda p: -stats.multivariate_normal.logpdf(values - p[0], cov=covariance(p)), np.zeros(4))
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-6)
    for name, labels, variance in (("a", g, np.exp(best.x[1])), ("b", h, np.exp(best.x[2]))):
        across = variance * np.eye(labels.max() + 1)[labels]
        gain = np.linalg.solve(covariance(best.x), across)
        assert fit.latent[name].mean == pytest.approx((values - best.x[0]) @ gain, abs=1e-3)
        assert fit.latent[name].variance == pytest.approx(variance - (across * gain).sum(axis=0), abs=1e-3)


def test_censored_lifetimes_update_a_gamma_prior():
    n, t, seen, rate = sp.symbols("n t seen rate")
    model = sg.Model(
        sg.draw(rate, sg.catalog.gamma, alpha=2, beta=1),
        sg.draw(t, sg.catalog.censored_exponential, per=n, lambda_=rate, delta=seen),
        data=[t],
        given={seen: sg.Binary},
    )
    fit = sg.variational(model).compile().fit([1.0, 2.5, 4.0], seen=[1, 1, 0])
    assert fit.latent["rate"].mean == pytest.approx((2 + 2) / (1 + 7.5))
    with pytest.raises(sg.SymgenError, match="cannot sample t: .* likelihood term"):
        fit.sample(3, seen=[1, 1, 0])


def test_a_latent_that_is_normal_in_its_logarithm():
    n, u, y, m, s = sp.symbols("n u y m s")
    model = sg.Model(
        sg.draw(u, sg.catalog.lognormal, per=n, mu=m, sigma=1),
        sg.draw(y, sg.catalog.lognormal, per=n, mu=sp.log(u), sigma=s),
        data=[y],
        params={m: sg.Real, s: sg.Positive},
    )
    logs = np.array([1, 3, -2, 4, 0.0])
    fit = sg.em(model).compile().fit(np.exp(logs))
    assert [fit.params["m"], 1 + fit.params["s"] ** 2] == pytest.approx([logs.mean(), logs.var()], rel=1e-6)
