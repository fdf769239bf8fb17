"""Models of several variables."""

from functools import cache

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


@row("`BayesianGaussianMixture.fit`", 10_000, agree=as_high)
def variational_mixture_fit(random, size):
    return calls_of(joint_rows.bayesian_mixture(random, size))
