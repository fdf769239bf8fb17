"""Models of several variables."""

import logging
from functools import cache

import lda
import numpy as np
import statsmodels.api as sm
import sympy as sp
from sklearn.decomposition import FactorAnalysis

import symgen as sg
from benchmarks import joint_rows, models
from benchmarks.wide.frame import as_high, row

n, G, g, y, theta, mu, tau, sigma = sp.symbols("n G g y theta mu tau sigma")


@cache
def group_effects():
    model = sg.Model(
        sg.draw(theta, sg.catalog.normal, per=G, mu=mu, sigma=tau),
        sg.draw(y, sg.catalog.normal, per=n, mu=sg.pick(theta, g), sigma=sigma),
        data=[y],
        given={g: sg.Categories(G)},
        params={mu: sg.Real, tau: sg.Positive, sigma: sg.Positive},
    )
    return sg.em(model).compile()


def calls_of(contest):
    return lambda: tuple(contest.ours()), lambda: tuple(contest.peer())


@row("`FactorAnalysis.fit`", 300, 5000, agree=as_high)
def factors_fit(random, size):
    return calls_of(joint_rows.factor_analysis(random, size))


@row("`FactorAnalysis.transform`", 100, 50_000, agree=1e-8)
def factors_infer(random, size):
    data = random.normal(size=(size, 3)) @ random.normal(size=(3, 12)) + random.normal(size=(size, 12))
    theirs = FactorAnalysis(3).fit(data[:1000])
    values = {"W": theirs.components_.T, "m": theirs.mean_, "psi": theirs.noise_variance_}
    ours = models.factor_analysis().compile().with_params(**values)
    return lambda: ours.infer(data)["z"].mean, lambda: theirs.transform(data)


@row("statsmodels `MixedLM`", 200, 10_000, agree=as_high)
def group_effects_fit(random, size):
    groups, estimator = random.integers(size // 20, size=size), group_effects()
    values = random.normal(random.normal(size=size)[groups])
    return (
        lambda: estimator.fit(values, g=groups).log_likelihood,
        lambda: sm.MixedLM(values, np.ones(size), groups).fit(reml=False).llf,
    )


@row("statsmodels `smooth`", 200, 20_000, agree=1e-8)
def smoother(random, size):
    return calls_of(joint_rows.smoother(random, size))


@row("`LatentDirichletAllocation.fit`", 200, agree=as_high)
def topics_fit(random, size):
    return calls_of(joint_rows.topic_model(random, size))


@row("`lda.LDA.fit`", 100, agree=0.02)
def topics_gibbs(random, size):
    """One chain of 200 sweeps. The peer's sampler is collapsed. Each returns the words' log-likelihood at its means."""
    chances = random.dirichlet(np.full(10, 0.1), size) @ random.dirichlet(np.full(300, 0.05), 10)
    table = random.multinomial(60, chances)
    table, estimator = table[:, table.any(axis=0)], models.topic_model(sg.gibbs).compile()
    docs, words = (np.repeat(own, table[table > 0]) for own in table.nonzero())
    logging.getLogger("lda").setLevel(logging.ERROR)

    def ours():
        fit = estimator.fit(words, doc=docs, K=10, alpha=0.1, eta=0.05, chains=1, warmup=180, draws=20)
        return np.sum(table * np.log(fit.latent["p"].mean @ fit.latent["topic"].mean))

    def peer():
        fit = lda.LDA(10, n_iter=200, alpha=0.1, eta=0.05, random_state=0, refresh=200).fit(table)
        return np.sum(table * np.log(fit.doc_topic_ @ fit.topic_word_))

    return ours, peer


@row("`BayesianGaussianMixture.fit`", 10_000, agree=as_high)
def variational_mixture_fit(random, size):
    return calls_of(joint_rows.bayesian_mixture(random, size))
