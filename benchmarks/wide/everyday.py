"""Further calls on families, regressions, classifiers and mixtures."""

from functools import cache

import numpy as np
import pandas as pd
import statsmodels.api as sm
import sympy as sp
from hmmlearn.hmm import CategoricalHMM
from scipy import special, stats
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.naive_bayes import CategoricalNB
from statsmodels.stats.rates import confint_poisson

import symgen as sg
from benchmarks.class_rows import classes
from benchmarks.wide.classes import chain, naive_bayes
from benchmarks.wide.distributions import scipy_fit
from benchmarks.wide.frame import alike_draws, as_high, compiled, row
from benchmarks.wide.regressions import design, softmax
from symgen.sklearn import Mixture


@cache
def student():
    x, mu, sigma, nu = sp.symbols("x mu sigma nu")
    constant = sp.gamma((nu + 1) / 2) / (sp.gamma(nu / 2) * sp.sqrt(nu * sp.pi) * sigma)
    density = constant * (1 + ((x - mu) / sigma) ** 2 / nu) ** (-(nu + 1) / 2)
    params = {mu: sg.Real, sigma: sg.Positive, nu: sg.Positive}
    return sg.mle(sg.Family(density, data={x: sg.Real}, params=params)).compile()


@row("`t.fit`", 200, 20_000, agree=as_high)
def student_fit(random, size):
    data, estimator = 2 + 3 * random.standard_t(4, size), student()
    reached = stats.t.logpdf(data, *stats.t.fit(data)).sum()
    return lambda: estimator.fit(data).log_likelihood, lambda: stats.t.fit(data) and reached


@row("`vonmises.fit`", 100, 10**5, agree=as_high)
def von_mises_fit(random, size):
    return scipy_fit("von_mises", stats.vonmises, random.vonmises(1, 3, size), fscale=1)


@row("`laplace.fit`", 100, 10**6, agree=as_high)
def laplace_fit(random, size):
    return scipy_fit("laplace", stats.laplace, random.laplace(1, 3, size))


@row("`expon.fit` on `CensoredData`", 100, 10**5, agree=1e-3)
def censored_fit(random, size):
    times, estimator = random.exponential(2, size), compiled("censored_exponential")
    times, seen = np.minimum(times, 3), 1.0 * (times < 3)
    data = dict(zip(estimator.kernels.data, (times, seen), strict=True))
    return (
        lambda: tuple(estimator.fit(data).params.values()),
        lambda: (1 / stats.expon.fit(stats.CensoredData.right_censored(times, seen == 0), floc=0)[1],),
    )


@row("statsmodels `GLM`", 200, 50_000, agree=1e-5)
def gamma_regression_fit(random, size):
    (table, eta), estimator = design(random, size, 6), compiled("gamma_regression")
    values, family = random.gamma(3, np.exp(eta) / 3), sm.families.Gamma(sm.families.links.Log())
    return lambda: estimator.fit(values, x=table).params["w"], lambda: sm.GLM(values, table, family).fit().params


@row("statsmodels `GLM`", 200, 50_000, agree=1e-6)
def weighted_wald_interval(random, size):
    (table, eta), estimator = design(random, size, 6), compiled("logistic_regression")
    values, weights = 1.0 * (random.random(size) < special.expit(eta)), random.integers(1, 5, size)
    return (
        lambda: np.transpose(estimator.fit(values, x=table, weights=weights).interval(method="wald")["w"]),
        lambda: sm.GLM(values, table, sm.families.Binomial(), freq_weights=weights).fit(tol=1e-10).conf_int(),
    )


@row("statsmodels `Poisson.score`", 200, 10**5)
def regression_gradient(random, size):
    (table, eta), estimator = design(random, size, 8), compiled("poisson_regression")
    counts, point = random.poisson(np.exp(eta)), np.full(8, 0.1)
    return lambda: estimator.gradient(counts, x=table, w=point)["w"], lambda: sm.Poisson(counts, table).score(point)


@row("`LogisticRegression.predict_proba`", 100, 10**5)
def softmax_predict(random, size):
    table, labels = design(random, size, 8)[0], random.integers(5, size=size)
    ours, theirs = softmax().fit(labels, x=table), LogisticRegression(fit_intercept=False).fit(table, labels)
    theirs.coef_ = ours.params["W"]
    return lambda: ours.predict(table), lambda: theirs.predict_proba(table)


@row("`norm.fit`", 100, 10**5)
def series_fit(random, size):
    column, estimator = pd.Series(random.normal(3, 2, size)), compiled("normal")
    return lambda: tuple(estimator.fit(column).params.values()), lambda: stats.norm.fit(column)


@row("`np.cov`", 100)
def vector_fit(random, size):
    data, estimator = random.normal(size=(size, 5)), compiled("multivariate_normal")
    return lambda: tuple(estimator.fit(data).params.values()), lambda: (data.mean(axis=0), np.cov(data.T, bias=True))


@row("`np.average`, twice", 100)
def weighted_fit(random, size):
    data, weights, estimator = random.normal(3, 2, size), random.uniform(0.5, 2, size), compiled("normal")

    def peer():
        mean = np.average(data, weights=weights)
        return mean, np.sqrt(np.average((data - mean) ** 2, weights=weights))

    return lambda: tuple(estimator.fit(data, weights=weights).params.values()), peer


@row("`gamma.fit`", 100, agree=as_high)
def gamma_fit(random, size):
    return scipy_fit("gamma", stats.gamma, random.gamma(2.5, 3, size), floc=0)


@row("`poisson.rvs`", 100, agree=alike_draws)
def poisson_sample_at_new_values(random, size):
    estimator = compiled("poisson")
    return (
        lambda: estimator.sample(size, seed=random, lambda_=random.uniform(6.49, 6.51)),
        lambda: stats.poisson.rvs(random.uniform(6.49, 6.51), size=size, random_state=random),
    )


@row("`dirichlet.logpdf`", 100)
def dirichlet_log_density(random, size):
    alpha, estimator = np.array([2, 3, 1.5, 5]), compiled("dirichlet")
    data = random.dirichlet(alpha, size)
    return lambda: estimator.log_density(data, alpha=alpha), lambda: stats.dirichlet.logpdf(data.T, alpha)


@row("pandas `cov`", 100)
def frame_fit(random, size):
    frame, estimator = pd.DataFrame(random.normal(size=(size, 4)), columns=[*"abcd"]), compiled("multivariate_normal")
    return lambda: tuple(estimator.fit(frame).params.values()), lambda: (frame.mean(), frame.cov(ddof=0))


@row("`confint_poisson`", 100, agree=1e-7)
def rate_interval(random, size):
    data, estimator = random.poisson(3, size), compiled("poisson")
    return (
        lambda: estimator.fit(data).interval(method="exact")["lambda"],
        lambda: confint_poisson(data.sum(), size, method="exact-c"),
    )


@row("`gamma.sf`", 100)
def fitted_tail(random, size):
    fit = compiled("gamma").fit(data := random.gamma(2.5, 3, size))
    shape, rate = fit.params.values()
    return lambda: fit.distribution().sf(data), lambda: stats.gamma.sf(data, shape, scale=1 / rate)


@row("`weibull_min(...).mean`", 1)
def fitted_mean(random, size):
    fit = compiled("weibull").fit(3 * random.weibull(1.7, 100))
    shape, scale = fit.params.values()
    return lambda: fit.distribution().mean(), lambda: stats.weibull_min(shape, scale=scale).mean()


@row("`np.cov` of the joined chunks", 2000, 200_000)
def chunked_fit(random, size):
    data, estimator = random.normal(size=(size, 10)), compiled("multivariate_normal")
    chunks = np.array_split(data, 10)
    return (
        lambda: estimator.fit(sum(map(estimator.statistics, chunks))).params["Sigma"],
        lambda: np.cov(np.concatenate(chunks).T, bias=True),
    )


@row("`CategoricalNB`", 300, 50_000, agree=1e-6)
def categorical_fit_predict(random, size):
    labels, estimator = random.integers(3, size=size), naive_bayes("categorical")
    data = (random.integers(4, size=(size, 6)) + labels[:, None] * (random.random((size, 6)) < 0.3)) % 4
    return (
        lambda: estimator.fit(data, labels).predict_proba(data),
        lambda: CategoricalNB(alpha=1e-12).fit(data, labels).predict_proba(data),
    )


def mixtures(random):
    theirs = GaussianMixture(5, random_state=0).fit(classes(random, 2000, 4, 3)[0])
    covariances = (theirs.covariances_ + theirs.covariances_.mT) / 2
    values = {"mu": theirs.means_, "Sigma": covariances, "proportions": theirs.weights_}
    return compiled("multivariate_normal", "mixture").with_params(**values), theirs


@row("`GaussianMixture.score_samples`", 200, 10**5)
def mixture_log_density(random, size):
    (ours, theirs), data = mixtures(random), 3 * random.normal(size=(size, 4))
    return lambda: ours.log_density(data), lambda: theirs.score_samples(data)


@row("`GaussianMixture.sample`", 200, 10**5, agree=alike_draws)
def mixture_sample(random, size):
    ours, theirs = mixtures(random)
    return lambda: ours.sample(size, seed=random)[0], lambda: theirs.sample(size)[0]


@row("`GaussianMixture(n_init=10)`", 300, 20_000, agree=as_high)
def wrapper_mixture_fit(random, size):
    frame = pd.DataFrame(random.normal(4.0 * random.integers(2, size=(size, 1)), size=(size, 3)))
    return (
        lambda: Mixture("normal", 2).fit(frame).score(frame),
        lambda: GaussianMixture(2, covariance_type="diag", n_init=10, random_state=0).fit(frame).score(frame),
    )


@row("hmmlearn `score`", 200, 200_000)
def hmm_score(random, size):
    data, ours, theirs = chain(random, size)
    return lambda: ours.score(data), lambda: theirs.score(data[:, None])


@row("hmmlearn `sample`", 200, 20_000, agree=0.5)
def hmm_sample(random, size):
    _, ours, theirs = chain(random, size)
    return lambda: ours.sample(size, seed=0)[0].std(), lambda: theirs.sample(size, random_state=0)[0].std()


@row("hmmlearn `CategoricalHMM`, ten starts", 1000, agree=as_high)
def categorical_hmm_fit(random, size):
    is_loaded, estimator = np.cumsum(random.random(size) < 0.05) % 2, compiled("categorical", "hmm")
    rolls = np.where(is_loaded * random.random(size) > 0.4, 5, random.integers(6, size=size))

    def peer():
        models = [CategoricalHMM(2, n_iter=100, random_state=seed, implementation="scaling") for seed in range(10)]
        return max(model.fit(rolls[:, None]).monitor_.history[-1] for model in models)

    return lambda: estimator.fit(rolls, states=2).log_likelihood, peer
