"""EM's log-likelihood and the variational bound, against formulas and libraries that know the model."""

from itertools import product

import numpy as np
import pytest
import sympy as sp
from scipy import special, stats

import symgen as sg
from symgen import catalog as cat
from symgen import draw, pick
from tests.infer import inventions as made
from tests.infer import models
from tests.infer.inventions import arguments, declared, events, rates, seen
from tests.infer.models import K, a, b, k, mu, s, y

TABLE = made.table()
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(150)
WEIGHTS = WEIGHTS / WEIGHTS.sum()


def rising(fit):
    assert fit.converged and np.diff(fit.history).min(initial=0) > -1e-7
    return fit


@pytest.mark.parametrize("slopes", [False, pytest.param(True, marks=pytest.mark.sweep(one_in=12))])
def test_group_effects_match_a_mixed_model(slopes):
    from statsmodels.regression.mixed_linear_model import MixedLM, MixedLMParams

    random = np.random.default_rng(0)
    g, t = random.integers(20, size=200), random.normal(size=200)
    values = 5 + 2 * random.normal(size=20)[g] + slopes * (1 + random.normal(size=20)[g]) * t + random.normal(size=200)
    design = np.c_[np.ones(200), t][:, : 1 + slopes]
    free = MixedLMParams.from_components(np.ones(1 + slopes), np.eye(1 + slopes))
    peer = MixedLM(values, design, g, design).fit(reml=False, free=free, method="bfgs", gtol=1e-7)
    estimator = sg.em(models.random_slopes() if slopes else models.group_effects()).compile()
    fit = rising(estimator.fit(values, g=g, **{"t": t} if slopes else {}))
    assert fit.log_likelihood == pytest.approx(peer.llf, abs=1e-6)
    assert fit.params["mu"] == pytest.approx(peer.fe_params[0], abs=1e-4)


def by_group(logs):
    """The log-likelihood, from that of each row at each node of its group's effect."""
    return sum(special.logsumexp(logs[TABLE["g"] == g].sum(axis=0), b=WEIGHTS) for g in range(6))


def two_ways(rho, on, off):
    return np.log(rho * on + (1 - rho) * off).sum()


def stationary(values, mu, rho, u, s):
    lags = abs(np.subtract.outer(*[np.arange(len(values))] * 2))
    return stats.multivariate_normal(cov=u / (1 - rho**2) * rho**lags + s * np.eye(len(values))).logpdf(values - mu)


def unseen_trials(theta, rho):
    trials = np.arange(2000)
    logs = stats.binom.logpmf(TABLE["wins"][:, None], trials, rho)
    prior = stats.poisson.logpmf(trials, 10 * theta)
    return sum(special.logsumexp(logs[TABLE["g"] == g].sum(axis=0) + prior) for g in range(6))


count, t, values = TABLE["count"], TABLE["t"], TABLE["y"]
LIKELIHOODS = {
    "zero-inflated": lambda rho, theta: two_ways(rho, stats.poisson.pmf(count, theta), count == 0),
    "two means": lambda rho, a, b, s: two_ways(rho, *(stats.norm.pdf(values, own, s**0.5) for own in (a + b, a))),
    "robust": lambda a, b, s: stats.t.logpdf(values, 4, a + b * t, s**0.5).sum(),
    "gamma-Poisson": lambda a, b: stats.nbinom.logpmf(count, a, b / (b + TABLE["size"])).sum(),
    "beta-binomial": lambda a, b: stats.betabinom.logpmf(TABLE["wins"], TABLE["size"], a, b).sum(),
    "Dirichlet-multinomial": lambda a: stats.dirichlet_multinomial.logpmf(TABLE["tally"], [a] * 3, TABLE["size"]).sum(),
    "non-centred": lambda mu, tau, s: stats.multivariate_normal(
        cov=tau**2 * np.equal.outer(TABLE["g"], TABLE["g"]) + s * np.eye(60)
    ).logpdf(values - mu),
    "logistic groups": lambda w, u: by_group(
        stats.bernoulli.logpmf(TABLE["flag"][:, None], special.expit((TABLE["x"] @ w)[:, None] + u**0.5 * NODES))
    ),
    "stationary AR(1)": lambda **own: stationary(TABLE["walk"], **own),
    "N-mixture": unseen_trials,
    "Weibull": lambda a, b: stats.weibull_min.logpdf(TABLE["wait"], a, scale=np.exp(b * t)).sum(),
}


@pytest.mark.parametrize(
    "name",
    ["zero-inflated", *(pytest.param(name, marks=pytest.mark.sweep(one_in=1000)) for name in list(LIKELIHOODS)[1:])],
)
def test_em_reaches_a_maximum_of_the_marginal_likelihood(name):
    model = declared(name, estimated=True)
    data, named = arguments(model)
    fit = rising(sg.em(model).compile().fit(data, **named))
    params = {str(key): value for key, value in fit.params.items()}
    assert fit.log_likelihood == pytest.approx(LIKELIHOODS[name](**params), abs=1e-6)
    for key, factor in product(params, (0.99, 1.01)):
        assert LIKELIHOODS[name](**params | {key: factor * params[key]}) < fit.log_likelihood + 1e-6


Y, COUNTS = np.array([0.3, -1.1, 2.4, 3.0]), np.array([0, 3, 1, 7])


def normal_gamma():
    draws = [*rates(s), made.effects(mu, None, 4 / s), seen(y, mu, 1 / s)]
    return draws, Y, stats.multivariate_t(shape=(4 + np.eye(4)) / 2, df=4).logpdf(Y)


def two_lines():
    draws = [*made.vague(a, b), seen(y, a + 2 * b, 1)]
    return draws, Y, stats.multivariate_normal(cov=45 + np.eye(4)).logpdf(Y)


def summed_rates():
    rate = np.linspace(1e-6, 30, 30_001)
    density = stats.gamma.pdf(rate, 4) * stats.poisson.pmf(COUNTS[:, None], rate).prod(axis=0)
    return [*rates(a, b), events(a + b, y)], COUNTS, np.log(np.trapezoid(density, rate))


def mixture():
    evidence = 0
    for labels in map(np.array, product((0, 1), repeat=4)):
        chance = special.beta(2 + labels.sum(), 6 - labels.sum()) / special.beta(2, 2)
        evidence += chance * stats.multivariate_normal(cov=9 * np.equal.outer(labels, labels) + np.eye(4)).pdf(Y)
    return [*made.labels(), *made.vague(mu, per=K), seen(y, pick(mu, k), 1)], Y, np.log(evidence)


def switches():
    rho = np.linspace(0, 1, 2001)
    rows = np.outer(stats.norm.pdf(Y, 2), rho) + np.outer(stats.norm.pdf(Y), 1 - rho)
    draws = [made.fraction(a), made.chance(b, a), seen(y, 2 * b, 1)]
    return draws, Y, np.log(np.trapezoid(stats.beta.pdf(rho, 2, 2) * rows.prod(axis=0), rho))


def probit():
    draws = [draw(a, cat.normal, mu=0, sigma=1), seen(b, a, 1), made.chance(y, sp.Heaviside(b))]
    return draws, [1, 1, 0], np.log(special.beta(3, 2))


def random_walk():
    def given(noise):
        covariance = 4 + noise * np.minimum.outer(*[np.arange(4)] * 2) + np.eye(4)
        return stats.multivariate_normal(cov=covariance).pdf(Y)

    draws = [*made.spreads(s), made.drift(a, sg.previous(a), s), seen(y, a, 1)]
    return draws, Y, np.log(stats.invgamma(3, scale=2).expect(given))


def by_quadrature():
    density = stats.poisson.pmf(COUNTS[:, None], np.exp(line := np.linspace(-5, 5, 2001))).prod(axis=0)
    evidence = np.trapezoid(density * stats.norm.pdf(line, 0, 3), line)
    return [*made.vague(a), events(sp.exp(a), y)], COUNTS, np.log(evidence)


def bound_of(case, together=()):
    draws, data, evidence = case()
    model = sg.Model(*draws, data=[y])
    fit = sg.variational(model, together).compile().fit(data, **{"K": 2} if case is mixture else {})
    return rising(fit).bound, evidence


@pytest.mark.sweep(one_in=5)
@pytest.mark.parametrize("case", [normal_gamma, two_lines, summed_rates, mixture, switches, probit, random_walk])
def test_the_bound_is_a_little_below_the_evidence(case):
    bound, evidence = bound_of(case)
    assert evidence - 3 < bound < evidence - 1e-3


@pytest.mark.sweep(one_in=5)
@pytest.mark.parametrize("case, together", [(normal_gamma, [(mu, s)]), (two_lines, [(a, b)]), (by_quadrature, [])])
def test_an_exact_factor_gives_the_evidence(case, together):
    bound, evidence = bound_of(case, together)
    assert bound == pytest.approx(evidence, abs=1e-7)


def test_factors_by_quadrature_are_followed_to_their_fixed_point():
    model = declared("Dirichlet-multinomial")
    estimator, (data, named) = sg.variational(model).compile(), arguments(model)
    fit = estimator.fit(data, starts=1, **named)
    assert fit.bound == pytest.approx(estimator.fit(data, steps=200, **named).bound, abs=1e-6)
