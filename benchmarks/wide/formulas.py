"""Energies, risks and nearest neighbours."""

import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pycrfsuite
from sklearn import linear_model, neighbors, neural_network, svm
from sklearn.metrics.pairwise import rbf_kernel

import symgen as sg
from benchmarks.wide.frame import as_high, compiled, row
from tests.formulas import energies, risks


@cache
def estimator(name):
    found = (getattr(risks, name, None) or getattr(energies, name))()
    verb = sg.minimise if isinstance(found, sg.Risk) else sg.mle
    return (found if isinstance(found, sg.Derivation) else verb(found)).compile()


def classes(random, count, columns=20):
    rows = random.normal(size=(count, columns))
    return rows, np.sign(rows @ random.normal(size=columns) / np.sqrt(columns) * 2 + random.normal(size=count))


def minus_hinge_risk(rows, signs, w, bias):
    return -np.maximum(0, 1 - signs * (rows @ w + bias)).sum() - w @ w / 2


@row("sklearn SVC", 200, 10_000, agree=as_high)
def linear_svc(random, count):
    rows, signs = classes(random, count)

    def peer():
        fit = svm.SVC(kernel="linear").fit(rows, signs)
        return minus_hinge_risk(rows, signs, fit.coef_[0], fit.intercept_[0])

    return lambda: -estimator("svm").fit(signs, x=rows, C=1).objective, peer


@row("sklearn LinearSVC", 10_000, agree=as_high)
def hinge_linear_svc(random, count):
    """The peer penalises the intercept too, which moves this objective by under a millionth."""
    rows, signs = classes(random, count)

    def peer():
        fit = svm.LinearSVC(loss="hinge", max_iter=100_000).fit(rows, signs)
        return minus_hinge_risk(rows, signs, fit.coef_[0], fit.intercept_[0])

    return lambda: -estimator("svm").fit(signs, x=rows, C=1).objective, peer


@row("sklearn SVC", 500, agree=5e-3)
def kernel_svc(random, count):
    (rows, signs), kernel = classes(random, count, 5), partial(rbf_kernel, gamma=0.2)
    return (
        lambda: estimator("svm").fit(signs, x=rows, C=1, kernel=kernel).predict(x=rows),
        lambda: svm.SVC(gamma=0.2).fit(rows, signs).decision_function(rows),
    )


@row("sklearn QuantileRegressor", 2000, agree=1e-5)
def quantile_regression(random, count):
    rows = random.normal(size=(count, 10))
    values = rows.sum(axis=1) + random.standard_t(3, count)
    return (
        lambda: estimator("pinball").fit(values, x=rows, tau=0.7123).params["w"],
        lambda: linear_model.QuantileRegressor(quantile=0.7123, alpha=0).fit(rows, values).coef_,
    )


@row("sklearn HuberRegressor", 10_000, agree=5e-2)
def huber_regression(random, count):
    """The peer finds a scale too, which is near 1 here."""
    rows = random.normal(size=(count, 8))
    values = rows.sum(axis=1) + random.standard_t(3, count)
    return (
        lambda: estimator("huber").fit(values, x=rows, C=1.35).params["w"],
        lambda: linear_model.HuberRegressor().fit(rows, values).coef_,
    )


@row("sklearn Perceptron", 1000)
def perceptron(random, count):
    rows, signs = classes(random, count)
    return (
        lambda: estimator("perceptron").fit(signs, x=rows, epochs=5).params["w"],
        lambda: linear_model.Perceptron(shuffle=False, tol=None, max_iter=5).fit(rows, signs).coef_[0],
    )


@row("sklearn KNeighborsClassifier", 3, 30)
def nearest_neighbours(random, columns):
    (rows, signs), queries = classes(random, 10_000, columns), random.normal(size=(2000, columns))
    return (
        lambda: compiled("categorical").fit_near(signs, near=rows, at=queries).params["p"],
        lambda: neighbors.KNeighborsClassifier().fit(rows, signs).predict_proba(queries),
    )


@row("sklearn BernoulliRBM", 500, 10_000, agree=lambda ours, peer: ours < 1.1 * peer)
def boltzmann_machine(random, count):
    """The same epochs, batches and rate. Each returns its error of reconstruction."""
    pixels = 1.0 * (
        (random.random((10, 196)) < 0.3)[random.integers(10, size=count)] ^ (random.random((count, 196)) < 0.05)
    )

    def error(weights, visible, hidden):
        codes = 1 / (1 + np.exp(-pixels[:100] @ weights - hidden))
        return np.mean((pixels[:100] - 1 / (1 + np.exp(-codes @ weights.T - visible))) ** 2)

    def ours():
        params = estimator("boltzmann").fit(pixels, H=64, epochs=5, batch=100, rate=0.05).params
        return error(params["J"], params["m"], params["c"])

    def peer():
        fit = neural_network.BernoulliRBM(64, learning_rate=0.05, batch_size=100, n_iter=5, random_state=0).fit(pixels)
        return error(fit.components_.T, fit.intercept_visible_, fit.intercept_hidden_)

    return ours, peer


@row("python-crfsuite", 500, 20_000, agree=2e-3)
def random_field(random, count):
    """Five labels and twenty dense features. The peer's time leaves out that of loading the data."""
    tags = np.cumsum(random.integers(1, 5, count) * (random.random(count) < 0.3)) % 5
    rows, path = np.eye(5, 20)[tags] + random.normal(size=(count, 20)), Path(tempfile.mkdtemp()) / "model"
    trainer = pycrfsuite.Trainer("lbfgs", {"c2": 0.5, "feature.minfreq": -1e9}, verbose=False)
    trainer.set("feature.possible_transitions", True)
    for own, labels in zip(rows.reshape(-1, 20, 20), tags.astype(str).reshape(-1, 20), strict=True):
        trainer.append([{str(j): value for j, value in enumerate(row)} for row in own], labels)

    def ours():
        fit = estimator("tagger").fit(tags, f=rows, lengths=[20] * (count // 20))
        return sum(np.sum(value**2) for value in fit.params.values()) / 2 - fit.log_likelihood

    return ours, lambda: trainer.train(str(path)) or trainer.logparser.last_iteration["loss"]
