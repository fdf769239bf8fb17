"""Posteriors, information, divergences, tests, and many samples at once."""

import numpy as np
import statsmodels.api as sm
from scipy import integrate, special, stats

from benchmarks.rows import Lindley
from benchmarks.wide.frame import alike_draws, compiled, row
from benchmarks.wide.regressions import design


@row("`beta.interval`", 100, 10**6)
def posterior_interval(random, size):
    data, estimator = 1.0 * (random.random(size) < 0.3), compiled("bernoulli", "posterior")
    return (
        lambda: estimator.posterior(data, a=2, b=2).interval(0.95)["p"],
        lambda: stats.beta.interval(0.95, 2 + (total := data.sum()), 2 + size - total),
    )


@row("`nbinom.pmf`", 100, 10**5)
def posterior_predictive(random, size):
    data, estimator = random.poisson(4, size), compiled("poisson", "posterior")
    return (
        lambda: estimator.posterior(data[:100], a=2, b=1).predictive(data),
        lambda: stats.nbinom.pmf(data, 2 + data[:100].sum(), 101 / 102),
    )


@row("`quad` of the score's square", 1, agree=1e-6)
def information(random, size):
    estimator = compiled("weibull", "fisher")

    def peer():
        def square(x):
            score = 1 / 1.7 + np.log(x / 3) * (1 - (x / 3) ** 1.7)
            return score**2 * stats.weibull_min.pdf(x, 1.7, scale=3)

        return integrate.quad(square, 0, np.inf)[0]

    return lambda: estimator.information(k=1.7, lambda_=3)[0, 0], peer


@row("`gamma.expect`", 1, agree=1e-7)
def divergence(random, size):
    functions, first, second = compiled("gamma", "kl"), stats.gamma(2), stats.gamma(3, scale=0.5)
    return (
        lambda: functions({"alpha": 2, "beta": 1}, {"alpha": 3, "beta": 2}),
        lambda: first.expect(lambda x: first.logpdf(x) - second.logpdf(x)),
    )


@row("`gamma.entropy`", 1)
def entropy(random, size):
    functions = compiled("gamma", "kl")
    return lambda: functions.entropy({"alpha": 2.5, "beta": 2}), lambda: stats.gamma.entropy(2.5, scale=0.5)


@row("a loop over `weibull_min.fit`", 20, 300, agree=1e-4)
def many_weibulls(random, size):
    samples, estimator = 3 * random.weibull(1.7, (size, 40)), compiled("weibull")
    return (
        lambda: estimator.fit_many(samples).params["k"],
        lambda: [stats.weibull_min.fit(sample, floc=0)[0] for sample in samples],
    )


@row("statsmodels `Logit`, twice", 200, 50_000, agree=1e-6)
def ratio_test(random, size):
    (table, eta), estimator = design(random, size, 5), compiled("logistic_regression")
    values, null = 1.0 * (random.random(size) < special.expit(eta)), [np.nan] * 4 + [0]
    return (
        lambda: estimator.fit(values, x=table).test(w=null).statistic,
        lambda: 2 * (sm.Logit(values, table).fit(disp=0).llf - sm.Logit(values, table[:, :4]).fit(disp=0).llf),
    )


@row("`rv_continuous.fit`", 100, agree=1e-4)
def own_density_fit(random, size):
    data, estimator = random.gamma(1 + (random.random(size) < 0.4), 1 / 1.5), compiled("lindley")
    return lambda: estimator.fit(data).params["theta"], lambda: Lindley(a=0).fit(data, floc=0, fscale=1)[0]


@row("`rv_continuous.rvs`", 30, agree=alike_draws)
def own_density_sample(random, size):
    estimator, peer = compiled("lindley"), Lindley(a=0)
    return (
        lambda: estimator.sample(size, seed=random, theta=random.uniform(1.49, 1.51)),
        lambda: peer.rvs(random.uniform(1.49, 1.51), size=size, random_state=random),
    )


@row("`weibull_min.ppf`", 1, agree=0.01)
def quantile_at_new_values(random, size):
    estimator = compiled("weibull")
    return (
        lambda: estimator.quantile(0.9, k=random.uniform(1.699, 1.701), lambda_=3),
        lambda: stats.weibull_min.ppf(0.9, random.uniform(1.699, 1.701), scale=3),
    )


@row("`multivariate_normal.rvs`", 100, agree=alike_draws)
def vector_sample_at_new_values(random, size):
    estimator, covariance = compiled("multivariate_normal"), np.cov(random.normal(size=(5, 20)))
    return (
        lambda: estimator.sample(size, seed=random, mu=random.uniform(0, 0.01, 5), Sigma=covariance),
        lambda: stats.multivariate_normal.rvs(random.uniform(0, 0.01, 5), covariance, size, random),
    )
