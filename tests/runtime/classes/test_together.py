"""Classes, starts and steps that are worked out together, beside each on its own."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse, special, stats
from sklearn.naive_bayes import MultinomialNB

import symgen as sg
from symgen.runtime.classes.hmm import HiddenMarkovSteps
from symgen.runtime.classes.lockstep import in_lockstep
from symgen.runtime.classes.mixture import MixtureSteps
from symgen.sklearn import Classifier

pytestmark = pytest.mark.slow


@pytest.fixture
def random():
    return np.random.default_rng(0)


def documents(random, size, width):
    labels, owners = random.integers(4, size=size), np.repeat(np.arange(size), random.integers(5, 200, size))
    words = ((width * random.random(len(owners)) ** 3).astype(int) + 7 * labels[owners]) % width
    return sparse.csr_array((np.ones(len(owners)), (owners, words)), (size, width)), labels


def test_documents_of_different_lengths(built, random):
    (counts, labels), weights = documents(random, 300, 500), random.integers(3, size=300)
    fit = built("classifier", "multinomial", (), "conjugate").fit(counts, labels, weights=weights, alpha=2)
    right, rows = MultinomialNB().fit(counts, labels, weights), counts.toarray()
    assert np.log(fit.params["p"]) == pytest.approx(right.feature_log_prob_, 1e-12)
    assert fit.predict_proba(counts) == pytest.approx(right.predict_proba(counts), abs=1e-10)
    logliks = stats.multinomial.logpmf(rows, rows.sum(axis=1), fit.params["p"][labels]) + right.class_log_prior_[labels]
    assert fit.log_likelihood == pytest.approx(weights @ logliks, 1e-10)


def test_counts_that_are_mostly_ones(built, random):
    (counts, labels), estimator = documents(random, 1000, 6000), built("classifier", "multinomial", (), "conjugate")
    fit, factorials = estimator.fit(counts, labels, alpha=2), counts.copy()
    factorials.data = special.gammaln(counts.data + 1)
    base = special.gammaln(counts.sum(axis=1) + 1) - factorials.sum(axis=1)
    right = MultinomialNB().fit(counts, labels).predict_joint_log_proba(counts) + base[:, None]
    assert fit.log_joint(counts) == pytest.approx(right, 1e-11)
    assert fit.log_likelihood == pytest.approx(right[np.arange(1000), labels].sum(), 1e-11)
    counts.data[counts.indptr[900]] = 1.5
    with pytest.raises(sg.SymgenError, match="row 900 .* 1.5"):
        estimator.fit(counts, labels, alpha=2)


def test_a_vocabulary_is_never_made_dense(built, random):
    (counts, labels), estimator = documents(random, 10_000, 25_000), built("classifier", "multinomial", (), "conjugate")
    estimator.fit(counts[:50], labels[:50], alpha=2)
    tracemalloc.start()
    with sg.using(threads=1):
        estimator.fit(counts, labels, alpha=2).predict(counts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * (counts.data.nbytes + counts.indices.nbytes)


def test_a_bad_cell_of_a_sparse_matrix_is_named(built, random):
    counts, labels = documents(random, 40, 30)
    (counts := counts.tolil())[11, 3] = -1
    with pytest.raises(sg.SymgenError, match="row 11 .* -1 in column 3"):
        built("classifier", "poisson+").fit(counts, labels)


@pytest.mark.parametrize("name", ["poisson", "normal"])
def test_the_wrapper_gives_sparse_rows_the_dense_result(random, name):
    counts, labels = sparse.csc_matrix(random.poisson(0.7, (200, 6))), random.integers(3, size=200)
    found, right = (Classifier(name).fit(own, labels).predict_proba(own) for own in (counts, counts.toarray()))
    assert found == pytest.approx(right, 1e-10)


@pytest.mark.parametrize("apart", [1, 1e7], ids=["by sums", "class by class"])
@pytest.mark.parametrize("size", [100, 20_000])
def test_each_class_has_its_own_moments(built, random, apart, size):
    labels, weights = random.integers(5, size=size), random.integers(4, size=size)
    data = 1e3 + apart * labels[:, None] + random.normal(size=(size, 7))
    with sg.using(backend="numpy"):
        fit = built("classifier", "normal+").fit(data, labels, weights=weights)
    for k in range(5):
        own = np.repeat(data, weights * (labels == k), axis=0).astype(np.longdouble)
        assert fit.params["mu"][k] == pytest.approx(own.mean(axis=0), 1e-15)
        assert fit.params["sigma"][k] == pytest.approx(own.std(axis=0), 1e-12)


@pytest.mark.parametrize("verb", ["mixture", "hmm"])
@pytest.mark.parametrize("name", ["multivariate_normal", "poisson+", "categorical"])
def test_a_run_in_lockstep_takes_ems_own_steps(built, random, verb, name):
    estimator, rates = built(verb, name), 2 + 4 * (np.arange(150) // 15 % 3)
    data = random.poisson(rates) if name == "categorical" else random.poisson(rates[:, None], (150, 2))
    weights = random.integers(1, 4, 150) if verb == "mixture" else None
    sample, values = estimator._read(data, weights, None, {})
    kind, lengths = (MixtureSteps, ()) if verb == "mixture" else (HiddenMarkovSteps, [np.array([100, 50])])
    em = kind(estimator.kernels, sample, values, 3, *lengths).pilot(random)
    with np.errstate(all="ignore"):
        starts = em.starts(random)(4)
        for start, first, longer in zip(starts, *(in_lockstep(em, starts, n, print) for n in (2, 18)), strict=True):
            loglik, following = em.advance(start)
            assert first.history == pytest.approx([loglik, em.objective(following)], 1e-11)
            assert all(first.params[key] == pytest.approx(following[key], 1e-8) for key in following)
            assert np.diff(longer.history).min() > -1e-9
            assert not longer.has_ended or longer.history[-1] == pytest.approx(em.objective(longer.params), 1e-11)


def test_estimates_on_an_end_stay_in_lockstep(built, random):
    estimator, chances = built("mixture", "bernoulli+"), np.array([[1, 1, 0.9, 0.2, 0], [0.3, 0, 0.2, 1, 0.8]])
    sample, values = estimator._read(1.0 * (random.random((200, 5)) < chances[np.arange(200) % 2]), None, None, {})
    em = MixtureSteps(estimator.kernels, sample, values, 3).pilot(random)
    with np.errstate(all="ignore"):
        assert all(run.has_ended for run in in_lockstep(em, em.starts(random)(10), 60, print))


@pytest.mark.parametrize("gap", [1e-2, 1e-4, 1e-6])
def test_acceleration_does_not_settle_on_a_saddle(built, random, gap):
    """For symmetric data, the symmetric fit is stationary, and two lopsided ones are higher."""
    half = np.concatenate([random.normal(0, 1, 50), random.normal(4, 1, 100)])
    data, estimator = np.concatenate([half, -half]), built("mixture", "normal")
    fit = estimator.fit(data, start={"mu": [-2 + gap, 2 + gap], "sigma": [2, 2]})
    nudged = estimator.fit(data, start={"mu": fit.params["mu"] + 0.05, "sigma": fit.params["sigma"]}, steps=300)
    assert nudged.log_likelihood < fit.log_likelihood + 1e-8


@pytest.mark.parametrize(
    ("name", "shape", "far"),
    [("normal", (), 1e9), ("multivariate_normal", (2,), 1e10), ("multivariate_normal", (5,), 1e7)],
)
def test_a_far_cluster_does_not_hide_the_others(built, random, name, shape, far):
    labels = np.repeat([0, 1, 2], [70, 50, 20])
    data = (np.array([0, 12, far])[labels] + random.normal(size=(*shape, 140))).T
    means = np.array([data[labels == k].mean(axis=0) for k in range(3)])
    for options in ({"starts": 3}, {"start": {"mu": means}}):
        assert built("mixture", name).fit(data, 3, **options).params["mu"] == pytest.approx(means, rel=1e-10)


@pytest.mark.parametrize("apart", [20, 300, 1e5])
@pytest.mark.parametrize("name", ["multivariate_normal", "diagonal_normal"])
def test_many_components_keep_their_digits(built, random, name, apart):
    labels, centres = np.arange(1200) % 40, apart * np.column_stack(np.divmod(np.arange(40.0), 8))
    data, weights = random.normal(centres[labels]), random.integers(4, size=1200)
    spread = {"v": np.ones((40, 2))} if name == "diagonal_normal" else {"Sigma": [np.eye(2)] * 40}
    fit = built("mixture", name).fit(data, weights=weights, start={"mu": centres, **spread}, steps=2)
    right = np.array([np.cov(data.T - data[k, :, None], fweights=weights * (labels == k), ddof=0) for k in range(40)])
    (found,) = (fit.params[key] for key in spread)
    assert found == pytest.approx(right if found.ndim == 3 else right.diagonal(0, 1, 2), rel=0, abs=5e-12)
    assert fit.log_likelihood == pytest.approx(weights @ fit.log_density(data), rel=1e-12)


def test_components_far_from_the_rest_keep_their_digits(built, random):
    centres = np.array([0, 30, 60, 90, 120, 1e7])
    labels = np.arange(600) % 6
    data = random.normal(centres[labels])
    fit = built("mixture", "normal").fit(data, start={"mu": centres + 1, "sigma": np.full(6, 2)})
    assert fit.params["sigma"] == pytest.approx([data[labels == k].std() for k in range(6)], 1e-9)
    right = stats.norm.logpdf(data, fit.params["mu"][labels], fit.params["sigma"][labels]) - np.log(6)
    assert fit.log_density(data) == pytest.approx(right, 1e-9) and fit.log_likelihood == pytest.approx(right.sum())
