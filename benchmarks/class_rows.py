"""What is compared: classifiers, a mixture and a hidden Markov model."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from hmmlearn.hmm import GaussianHMM
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.mixture import GaussianMixture
from sklearn.naive_bayes import BernoulliNB, GaussianNB

import symgen as sg
from benchmarks.contest import Contest, Row, without_checks

STEPS = 10


def classes(
    random: np.random.Generator, size: int, width: int = 50, apart: float = 0.3
) -> tuple[np.ndarray, np.ndarray]:
    labels, data = random.integers(5, size=size), random.normal(size=(size, width))
    data += random.normal(0, apart, (5, width))[labels]
    return data, labels


def naive_bayes_fit(random: np.random.Generator, size: int) -> Contest:
    (data, labels), estimator = (
        classes(random, size),
        sg.classifier(sg.independent(sg.catalog.normal_variance)).compile(),
    )

    def peer() -> Any:
        found = GaussianNB(var_smoothing=0).fit(data, labels)
        return found.theta_, found.var_

    return Contest(data, lambda: estimator.fit(data, labels).params.values(), peer, without_checks(peer))


def naive_bayes_predict(random: np.random.Generator, size: int) -> Contest:
    data, labels = classes(random, size)
    ours = sg.classifier(sg.independent(sg.catalog.normal)).compile().fit(data[:5000], labels[:5000])
    theirs = GaussianNB(var_smoothing=0).fit(data[:5000], labels[:5000])
    return Contest(data, lambda: [ours.predict(data)], peer := lambda: [theirs.predict(data)], without_checks(peer))


def bernoulli_predict(random: np.random.Generator, size: int) -> Contest:
    data, labels = classes(random, size)
    data = 1.0 * (data > 0)
    ours = (
        sg.classifier(sg.independent(sg.catalog.bernoulli), prior="conjugate")
        .compile()
        .fit(data[:5000], labels[:5000], a=2, b=2)
    )
    usual, lean = (BernoulliNB(binarize=level).fit(data[:5000], labels[:5000]) for level in (0.0, None))
    return Contest(
        data, lambda: [ours.predict(data)], lambda: [usual.predict(data)], without_checks(lambda: [lean.predict(data)])
    )


def linear_discriminant_fit(random: np.random.Generator, size: int) -> Contest:
    (data, labels), estimator = classes(random, size), sg.classifier(sg.catalog.multivariate_normal, "Sigma").compile()

    def peer(solver: str = "svd") -> Any:
        coef = LinearDiscriminantAnalysis(solver=solver).fit(data, labels).coef_
        return [coef[1:] - coef[0]]

    def ours() -> Any:
        coef = estimator.fit(data, labels).coef
        return [coef[1:] - coef[0]]

    return Contest(data, ours, peer, without_checks(partial(peer, "lsqr")))


def gaussian_mixture(random: np.random.Generator, size: int) -> Contest:
    data, estimator = classes(random, size, 8, 2)[0], sg.mixture(sg.catalog.multivariate_normal).compile()
    start = {"mu": data[:5], "Sigma": np.array([np.eye(8)] * 5), "proportions": np.full(5, 0.2)}
    theirs = GaussianMixture(
        5,
        reg_covar=0,
        max_iter=STEPS,
        tol=0,
        init_params="random_from_data",
        means_init=start["mu"],
        precisions_init=start["Sigma"],
        weights_init=start["proportions"],
    )

    def peer() -> Any:
        with warnings.catch_warnings(action="ignore"):  # That so few steps do not converge.
            return theirs.fit(data).means_, theirs.covariances_

    return Contest(
        data, lambda: estimator.fit(data, start=start, steps=STEPS).params.values(), peer, without_checks(peer)
    )


def hidden_markov(random: np.random.Generator, size: int) -> Contest:
    data, estimator = (
        random.normal(2.5 * (np.cumsum(random.random(size) < 0.1) % 4)),
        sg.hmm(sg.catalog.normal_variance).compile(),
    )
    start = {
        "mu": np.array([1.0, 2, 5, 6]),
        "sigma2": np.full(4, 2.0),
        "initial": np.full(4, 0.25),
        "transitions": 0.6 * np.eye(4) + 0.1,
    }

    def peer(implementation: str = "log") -> Any:
        model = GaussianHMM(4, n_iter=STEPS, tol=-np.inf, init_params="", covars_prior=0, implementation=implementation)
        model.startprob_, model.transmat_ = start["initial"], start["transitions"]
        model.means_, model.covars_ = start["mu"][:, None], start["sigma2"][:, None]
        return model.fit(data[:, None]).means_.ravel(), model.covars_.ravel()

    return Contest(
        data, lambda: estimator.fit(data, start=start, steps=STEPS).params.values(), peer, partial(peer, "scaling")
    )


CLASSES = {
    "naive_bayes_fit": Row(naive_bayes_fit, 2 * 10**5, "`GaussianNB.fit`", floor=3),
    "naive_bayes_predict": Row(naive_bayes_predict, 2 * 10**5, "`GaussianNB.predict`", floor=6),
    "bernoulli_predict": Row(bernoulli_predict, 2 * 10**5, "`BernoulliNB.predict`", floor=5),
    "linear_discriminant_fit": Row(
        linear_discriminant_fit, 2 * 10**5, "`LinearDiscriminantAnalysis.fit`", floor=2.5, tolerance=1e-4
    ),
    "gaussian_mixture": Row(gaussian_mixture, 10**5, "`GaussianMixture.fit`", floor=6),
    "hidden_markov": Row(hidden_markov, 10**5, "hmmlearn `GaussianHMM.fit`", floor=3, tolerance=1e-6),
}
