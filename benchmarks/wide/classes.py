"""Classifiers, mixtures and hidden Markov models, and their scikit-learn wrappers."""

from functools import cache

import numpy as np
from hmmlearn.hmm import GaussianHMM, PoissonHMM
from scipy import sparse
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.mixture import GaussianMixture
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB

import symgen as sg
from benchmarks.class_rows import classes
from benchmarks.wide.frame import as_high, compiled, row
from symgen.sklearn import Classifier


@cache
def naive_bayes(name, prior=None):
    return sg.classifier(sg.independent(getattr(sg.catalog, name)), prior=prior).compile()


def word_counts(random, size):
    """Documents of different lengths, over a vocabulary of 2.5 words for each, and their classes."""
    labels, width = random.integers(5, size=size), 5 * size // 2
    owners = np.repeat(np.arange(size), random.integers(20, 200, size))
    words = ((width * random.random(len(owners)) ** 3).astype(int) + 7 * labels[owners]) % width
    return sparse.csr_matrix((np.ones(len(owners)), (owners, words)), (size, width)), labels


def chain(random, size):
    """A series, and the same hidden Markov model in both libraries."""
    data = random.normal(2.5 * (np.cumsum(random.random(size) < 0.1) % 4))
    means, moves, theirs = 2.5 * np.arange(4), 0.8 * np.eye(4) + 0.05, GaussianHMM(4, implementation="scaling")
    theirs.startprob_, theirs.transmat_ = np.full(4, 0.25), moves
    theirs.means_, theirs.covars_ = means[:, None], np.ones((4, 1))
    ours = compiled("normal", "hmm").with_params(mu=means, sigma=np.ones(4), initial=[0.25] * 4, transitions=moves)
    return data, ours, theirs


@row("`GaussianNB.fit`", 150, 50_000)
def text_classes_fit(random, size):
    (data, labels), estimator = classes(random, size, 10), naive_bayes("normal")
    names = np.array(["ash", "beech", "elm", "fir", "oak"])[labels]
    return lambda: estimator.fit(data, names).params["mu"], lambda: GaussianNB().fit(data, names).theta_


@row("`QuadraticDiscriminantAnalysis`", 300, 50_000, agree=0.05)
def quadratic_probabilities(random, size):
    data, labels = classes(random, max(size, 2000), 6)
    ours = compiled("multivariate_normal", "classifier").fit(data, labels)
    theirs = QuadraticDiscriminantAnalysis().fit(data, labels)
    return lambda: ours.predict_proba(data[:size]), lambda: theirs.predict_proba(data[:size])


@row("`MultinomialNB.fit`", 400, 20_000)
def word_counts_fit(random, size):
    (counts, labels), estimator = word_counts(random, size), compiled("multinomial", "classifier", (), "conjugate")
    return (
        lambda: np.log(estimator.fit(counts, labels, alpha=2).params["p"]),
        lambda: MultinomialNB().fit(counts, labels).feature_log_prob_,
    )


@row("`MultinomialNB.predict`", 400, 20_000)
def word_counts_predict(random, size):
    counts, labels = word_counts(random, size)
    ours = compiled("multinomial", "classifier", (), "conjugate").fit(counts, labels, alpha=2)
    theirs = MultinomialNB().fit(counts, labels)
    return lambda: ours.predict(counts), lambda: theirs.predict(counts)


@row("`GaussianNB`", 150, 50_000)
def wrapper_fit_predict(random, size):
    data, labels = classes(random, size, 10)
    return (
        lambda: Classifier("normal").fit(data, labels).predict_proba(data),
        lambda: GaussianNB(var_smoothing=0).fit(data, labels).predict_proba(data),
    )


@row("`GaussianMixture(n_init=10)`", 300, 20_000, agree=as_high)
def mixture_fit(random, size):
    data, estimator = classes(random, size, 3, 3)[0], compiled("multivariate_normal", "mixture")
    return (
        lambda: estimator.fit(data, components=5).log_likelihood / size,
        lambda: GaussianMixture(5, n_init=10, random_state=0).fit(data).lower_bound_,
    )


@row("hmmlearn `fit`, ten starts", 500, 10_000, agree=as_high)
def hmm_fit(random, size):
    data, estimator = random.normal(3.0 * (np.cumsum(random.random(size) < 0.1) % 3)), compiled("normal", "hmm")

    def peer():
        models = [GaussianHMM(3, n_iter=100, random_state=seed, implementation="scaling") for seed in range(10)]
        return max(model.fit(data[:, None]).monitor_.history[-1] for model in models)

    return lambda: estimator.fit(data, states=3).log_likelihood, peer


@row("hmmlearn `predict`", 200, 200_000)
def viterbi(random, size):
    data, ours, theirs = chain(random, size)
    return lambda: ours.predict(data), lambda: theirs.predict(data[:, None])


@row("hmmlearn `predict_proba`", 200, 200_000, agree=1e-8)
def hmm_posteriors(random, size):
    data, ours, theirs = chain(random, size)
    return lambda: ours.predict_proba(data), lambda: theirs.predict_proba(data[:, None])


@row("`BernoulliNB`", 500, 20_000)
def spam_filter(random, size):
    """Which words occur, in two classes."""
    (counts, labels), estimator = word_counts(random, size), naive_bayes("bernoulli", "conjugate")
    seen, is_spam = counts.sign(), labels < 2
    return (
        lambda: estimator.fit(seen, is_spam, a=2, b=2).predict_proba(seen),
        lambda: BernoulliNB().fit(seen, is_spam).predict_proba(seen),
    )


@row("hmmlearn `PoissonHMM`, ten starts", 50, agree=as_high)
def count_sequences_fit(random, size):
    """Short sequences of different lengths."""
    lengths, estimator = random.integers(10, 60, size), compiled("poisson", "hmm")
    data = random.poisson(np.array([1, 5, 12])[np.cumsum(random.random(lengths.sum()) < 0.15) % 3])

    def peer():
        models = [PoissonHMM(3, n_iter=100, random_state=seed, implementation="scaling") for seed in range(10)]
        return max(model.fit(data[:, None], lengths).monitor_.history[-1] for model in models)

    return lambda: estimator.fit(data, states=3, lengths=lengths).log_likelihood, peer


@row("`GaussianMixture(n_init=10)`", 1000, agree=as_high)
def components_by_bic(random, size):
    """Three groups, and from one component to four."""
    data = random.normal(random.normal(0, 4, (3, 2))[random.integers(3, size=size)])
    estimator, counts = compiled("multivariate_normal", "mixture"), range(1, 5)
    return (
        lambda: [-estimator.fit(data, components=k).bic for k in counts],
        lambda: [-GaussianMixture(k, n_init=10, random_state=0).fit(data).bic(data) for k in counts],
    )
