"""One family with no covariates: fits, intervals, densities, draws and quantiles."""

import numpy as np
import pandas as pd
from scipy import optimize, special, stats
from statsmodels.stats.proportion import proportion_confint

from benchmarks.wide.frame import alike_draws, as_high, compiled, row


def scipy_fit(name, peer, data, **fixed):
    """Each side's log-likelihood. SciPy's is worked out beforehand, as its fit does not give one."""
    estimator, reached = compiled(name), peer.logpdf(data, *peer.fit(data, **fixed)).sum()
    return lambda: estimator.fit(data).log_likelihood, lambda: peer.fit(data, **fixed) and reached


@row("`weibull_min.fit`", 100, 10**5, agree=as_high)
def weibull_fit(random, size):
    return scipy_fit("weibull", stats.weibull_min, 3 * random.weibull(1.7, size), floc=0)


@row("`gumbel_r.fit`", 100, 10**5, agree=as_high)
def gumbel_fit(random, size):
    return scipy_fit("gumbel", stats.gumbel_r, random.gumbel(3, 2, size))


@row("`cauchy.fit`", 100, 10**5, agree=as_high)
def cauchy_fit(random, size):
    return scipy_fit("cauchy", stats.cauchy, 3 + random.standard_cauchy(size))


@row("`beta.fit`", 100, 10**5, agree=as_high)
def beta_fit(random, size):
    return scipy_fit("beta", stats.beta, random.beta(2, 5, size), floc=0, fscale=1)


@row("`lognorm.fit`", 100, 10**6, agree=as_high)
def lognormal_fit(random, size):
    return scipy_fit("lognormal", stats.lognorm, random.lognormal(1, 0.5, size), floc=0)


@row("pandas `value_counts`", 200, 10**6)
def text_labels_fit(random, size):
    labels, estimator = pd.Series(random.choice([f"town {k}" for k in range(30)], size)), compiled("categorical")
    return lambda: estimator.fit(labels).params["p"], lambda: labels.value_counts(normalize=True).sort_index()


@row("pandas `crosstab`", 200, 10**6)
def markov_chain_fit(random, size):
    states, estimator = random.integers(6, size=size), compiled("markov_chain")
    return (
        lambda: estimator.fit(states[1:], prev=states[:-1]).params["A"],
        lambda: pd.crosstab(states[:-1], states[1:], normalize="index"),
    )


@row("pandas `groupby`", 500, 10**6)
def group_means_fit(random, size):
    table = pd.DataFrame({"g": pd.Categorical(random.choice([*"abcdefgh"], size)), "y": random.normal(size=size)})
    estimator = compiled("normal_by_group")

    def peer():
        groups = table.groupby("g", observed=True)["y"]
        return groups.mean(), np.sqrt(groups.var(ddof=0) @ groups.size() / size)

    return lambda: tuple(estimator.fit(table["y"], g=table["g"]).params.values()), peer


@row("a profile by `brentq`", 100, 10**5, agree=1e-6)
def gamma_interval(random, size):
    data, estimator = random.gamma(2.5, 3, size), compiled("gamma")

    def peer():
        shape, mean = stats.gamma.fit(data, floc=0)[0], data.mean()

        def profile(alpha):
            return stats.gamma.logpdf(data, alpha, scale=mean / alpha).sum()

        level, reach = profile(shape) - stats.chi2.ppf(0.95, 1) / 2, np.exp(6 / np.sqrt(size))
        return [optimize.brentq(lambda a: profile(a) - level, shape, end) for end in (shape / reach, shape * reach)]

    return lambda: list(estimator.fit(data).interval(params="alpha")["alpha"]), peer


@row("`proportion_confint`", 100, agree=1e-7)
def proportion_interval(random, size):
    data, estimator = 1.0 * (random.random(size) < 0.3), compiled("bernoulli")
    return (
        lambda: estimator.fit(data).interval(method="exact")["p"],
        lambda: proportion_confint(data.sum(), size, method="beta"),
    )


@row("`gamma.logpdf`", 100, 10**6)
def gamma_log_density(random, size):
    data, estimator = random.gamma(2.5, 3, size), compiled("gamma")
    return lambda: estimator.log_density(data, alpha=2.5, beta=0.5), lambda: stats.gamma.logpdf(data, 2.5, scale=2)


@row("`poisson.logpmf`", 100, 10**6)
def poisson_log_likelihood(random, size):
    data, estimator = random.poisson(4, size), compiled("poisson")
    return lambda: estimator.log_likelihood(data, lambda_=4.2), lambda: stats.poisson.logpmf(data, 4.2).sum()


@row("`multivariate_normal.logpdf`", 100, 10**5)
def vector_log_density(random, size):
    data, estimator = random.normal(size=(size, 10)), compiled("multivariate_normal")
    mean, covariance = random.normal(size=10), np.cov(random.normal(size=(10, 40)))
    return (
        lambda: estimator.log_density(data, mu=mean, Sigma=covariance),
        lambda: stats.multivariate_normal.logpdf(data, mean, covariance),
    )


@row("`weibull_min.rvs`", 100, 10**5, agree=alike_draws)
def weibull_sample(random, size):
    estimator = compiled("weibull")
    return (
        lambda: estimator.sample(size, seed=random, k=1.7, lambda_=3),
        lambda: stats.weibull_min.rvs(1.7, scale=3, size=size, random_state=random),
    )


@row("`poisson.rvs`", 100, 10**5, agree=alike_draws)
def poisson_sample(random, size):
    estimator = compiled("poisson")
    return (
        lambda: estimator.sample(size, seed=random, lambda_=6.5),
        lambda: stats.poisson.rvs(6.5, size=size, random_state=random),
    )


@row("`multivariate_normal.rvs`", 100, 10**5, agree=alike_draws)
def vector_sample(random, size):
    estimator, covariance = compiled("multivariate_normal"), np.cov(random.normal(size=(5, 20)))
    return (
        lambda: estimator.sample(size, seed=random, mu=np.arange(5), Sigma=covariance),
        lambda: stats.multivariate_normal.rvs(np.arange(5), covariance, size, random),
    )


@row("`gumbel_r.ppf`", 1, 10**5)
def gumbel_quantile(random, size):
    levels, estimator = random.random(size), compiled("gumbel")
    return lambda: estimator.quantile(levels, mu=3, beta=2), lambda: stats.gumbel_r.ppf(levels, 3, 2)


@row("`gamma.ppf`", 1, 10**5)
def gamma_quantile(random, size):
    levels, estimator = random.random(size), compiled("gamma")
    return lambda: estimator.quantile(levels, alpha=2.5, beta=0.5), lambda: stats.gamma.ppf(levels, 2.5, scale=2)


@row("`weibull_min.cdf`", 1, 10**5)
def weibull_cdf(random, size):
    points, estimator = 3 * random.weibull(1.7, size), compiled("weibull")
    return lambda: estimator.cdf(points, k=1.7, lambda_=3), lambda: stats.weibull_min.cdf(points, 1.7, scale=3)


@row("`invgauss.cdf`", 1, 10**5)
def inverse_gaussian_cdf(random, size):
    points, estimator = random.wald(2, 3, size), compiled("inverse_gaussian")
    return lambda: estimator.cdf(points, mu=2, lambda_=3), lambda: stats.invgauss.cdf(points, 2 / 3, scale=3)


@row("`minimize` with the gradient", 200, 10**5, agree=1e-4)
def dirichlet_fit(random, size):
    data, estimator = random.dirichlet([2, 3, 1, 5], size), compiled("dirichlet")

    def peer():
        logs = np.log(data).mean(axis=0)

        def loss(alpha):
            value = special.gammaln(alpha.sum()) - special.gammaln(alpha).sum() + (alpha - 1) @ logs
            return -value, special.digamma(alpha) - special.digamma(alpha.sum()) - logs

        return optimize.minimize(loss, np.ones(4), jac=True, bounds=[(1e-9, None)] * 4, tol=1e-12).x

    return lambda: estimator.fit(data).params["alpha"], peer
