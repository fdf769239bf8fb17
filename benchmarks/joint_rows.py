"""What is compared: EM and variational Bayes for models of several variables."""

from functools import partial
from typing import Any

import numpy as np
from pykalman import KalmanFilter
from scipy import sparse, special
from sklearn.decomposition import FactorAnalysis, LatentDirichletAllocation
from sklearn.mixture import BayesianGaussianMixture
from statsmodels.tsa.statespace.structural import UnobservedComponents

from benchmarks import models
from benchmarks.class_rows import STEPS, classes
from benchmarks.contest import Contest, Row


def factor_analysis(random: np.random.Generator, size: int) -> Contest:
    loadings, noise = random.normal(size=(5, 50)), random.uniform(0.5, 2, 50)
    data = random.normal(size=(size, 5)) @ loadings + noise * random.normal(size=(size, 50))
    estimator, theirs = models.factor_analysis().compile(), FactorAnalysis(5)
    return Contest(
        data,
        lambda: [estimator.fit(data, q=5).log_likelihood],
        lambda: [theirs.fit(data).loglike_[-1]],
    )


def topic_model(random: np.random.Generator, size: int) -> Contest:
    topics, mixes = random.dirichlet(np.full(5000, 0.02), 20), random.dirichlet(np.full(20, 0.1), size)
    tokens = random.multinomial(150, mixes)
    words = [random.choice(5000, tokens[:, k].sum(), p=topics[k]) for k in range(20)]
    owners = [np.repeat(np.arange(size), tokens[:, k]) for k in range(20)]
    table = sparse.csr_array((np.ones(150 * size), (np.concatenate(owners), np.concatenate(words))))
    table = table[:, table.sum(axis=0) > 0]
    cells, estimator = table.tocoo(), models.topic_model().compile()
    theirs = LatentDirichletAllocation(20, doc_topic_prior=0.1, topic_word_prior=0.01, random_state=0)
    return Contest(
        cells.data,
        lambda: [estimator.fit(cells.col, doc=cells.row, weights=cells.data, K=20, alpha=0.1, eta=0.01).bound],
        # Its `bound_` is the perplexity that the bound implies.
        lambda: [-np.log(theirs.fit(table).bound_) * cells.data.sum()],
    )


def bayesian_mixture(random: np.random.Generator, size: int) -> Contest:
    data, estimator = classes(random, size, 8, 1)[0], models.bayesian_mixture().compile()
    theirs = BayesianGaussianMixture(
        n_components=5,
        reg_covar=0,
        weight_concentration_prior_type="dirichlet_distribution",
        weight_concentration_prior=1,
        mean_precision_prior=1,
        mean_prior=np.zeros(8),
        degrees_of_freedom_prior=8,
        covariance_prior=np.eye(8),
        random_state=0,
    )
    # What its bound leaves out: the normalisers of the priors and of the rows.
    wishart = 8 * 8 * np.log(2) / 2 + special.multigammaln(8 / 2, 8) - 8 * 7 * np.log(np.pi) / 4
    constant = special.gammaln(5) - 5 * wishart - size * 8 * np.log(2 * np.pi) / 2
    return Contest(
        data,
        lambda: [estimator.fit(data, K=5, alpha=1, kappa=1, nu=8).bound],
        lambda: [theirs.fit(data).lower_bound_ + constant],
    )


def smoother(random: np.random.Generator, size: int) -> Contest:
    data = random.normal(size=size).cumsum() + 3 * random.normal(size=size)
    ours, theirs = models.local_level().compile().with_params(u=1, s=9), UnobservedComponents(data, "llevel")
    theirs.ssm.initialize_known([0], [[1e7]])
    theirs.update([9, 1])

    def smoothed() -> Any:
        level = ours.infer(data)["theta"]
        return level.mean, level.variance

    def peer(**options: Any) -> Any:
        found = theirs.smooth([9, 1], **options)
        return found.smoothed_state[0], found.smoothed_state_cov[0, 0]

    return Contest(data, smoothed, peer, lambda: peer(return_ssm=True, smoother_output=3))


def dynamical_system(random: np.random.Generator, size: int) -> Contest:
    turn, states = 0.9 * np.linalg.qr(random.normal(size=(3, 3)))[0], random.normal(size=(size, 3))
    for row in range(1, size):
        states[row] += turn @ states[row - 1]
    data = states @ random.normal(size=(3, 6)) + random.normal(size=(size, 6))
    start = {"A": np.eye(3) / 2, "W": random.normal(size=(6, 3)), "Q": np.eye(3), "R": np.eye(6)}
    estimator = models.dynamical_system().compile()
    names = ["transition_matrices", "observation_matrices", "transition_covariance", "observation_covariance"]

    def peer() -> Any:
        found = KalmanFilter(*start.values(), em_vars=names).em(data, n_iter=STEPS)
        return [getattr(found, name) for name in names]

    return Contest(data, lambda: estimator.fit(data, q=3, start=start, steps=STEPS).params.values(), peer)


_row = partial(Row, is_slow=True)
JOINT = {
    "factor_analysis": _row(factor_analysis, 20_000, "`FactorAnalysis.fit`", floor=10, is_objective=True),
    "topic_model": _row(topic_model, 2000, "`LatentDirichletAllocation.fit`", floor=2, is_objective=True),
    "bayesian_mixture": _row(bayesian_mixture, 50_000, "`BayesianGaussianMixture.fit`", floor=4, is_objective=True),
    "smoother": _row(smoother, 10**5, "statsmodels `smooth`", floor=1.5, tolerance=1e-8),
    "dynamical_system": _row(dynamical_system, 1000, "pykalman `em`", floor=30, tolerance=1e-8),
}
