import numpy as np
import pytest
import sympy as sp
from scipy import optimize, stats
from sklearn.naive_bayes import BernoulliNB

import symgen as sg


def test_a_conjugate_prior_is_laplace_smoothing(built):
    random = np.random.default_rng(0)
    labels = random.integers(3, size=30)
    data = random.random((30, 4)) < 0.3 * labels[:, None]
    fit = built("classifier", "bernoulli+", (), "conjugate").fit(data, labels, a=2, b=2)
    assert fit.predict_proba(data) == pytest.approx(BernoulliNB(alpha=1).fit(data, labels).predict_proba(data))
    with pytest.raises(sg.SymgenError, match="prior needs a value for a and b"):
        built("classifier", "bernoulli+", (), "conjugate").fit(data, labels)


def test_a_prior_stops_a_collapse(built):
    data = np.array([1, 2, 3, 4, 5, 40])
    fit = built("mixture", "normal", (), "conjugate").fit(data, components=2, m=10, kappa=0.01, a=2, b=2)

    def height(point):
        share, mu, sigma = point[0], point[1:3], point[3:]
        prior = (
            stats.norm.logpdf(mu, 10, sigma * 10) + stats.gamma.logpdf(sigma**-2, 2, scale=0.5) + np.log(2 / sigma**3)
        )
        return np.log([share, 1 - share] @ stats.norm.pdf(data, mu[:, None], sigma[:, None])).sum() + prior.sum()

    best = optimize.minimize(lambda point: -height(point), [0.8, 3, 40, 1, 1], method="Nelder-Mead", tol=1e-9)
    assert [fit.proportions[0], *fit.params["mu"], *fit.params["sigma"]] == pytest.approx(best.x, rel=1e-5)
    assert fit.history[-1] == pytest.approx(-best.fun) and (np.diff(fit.history) > -1e-12).all()


def test_a_prior_on_each_kind_of_parameter():
    mu, sigma = sp.symbols("mu sigma")
    on_mean = sg.Family(sp.exp(-(mu**2) / 2) / sp.sqrt(2 * sp.pi), data={mu: sg.Real}, params={})
    on_spread = sg.Family(sp.exp(-sigma), data={sigma: sg.Positive}, params={})
    data, labels = np.array([1, 2, 4, 5, 7.0]), np.array([0, 0, 1, 1, 1])
    fit = sg.classifier(sg.catalog.normal, "sigma", [on_mean, on_spread]).compile().fit(data, labels)

    def height(point):
        return stats.norm.logpdf(data, point[labels], point[2]).sum() - point[:2] @ point[:2] / 2 - point[2]

    best = optimize.minimize(lambda point: -height(point), [1, 4, 2], method="Nelder-Mead", tol=1e-10)
    assert [*fit.params["mu"], fit.params["sigma"]] == pytest.approx(best.x, rel=1e-5)
