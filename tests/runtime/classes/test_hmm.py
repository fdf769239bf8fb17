import itertools
import pickle
import runpy

import numpy as np
import pytest
from hmmlearn import hmm
from scipy import special, stats

import symgen as sg


def draw(n, random, means=(0, 3, 7)):
    states = np.cumsum(random.random(n) < 0.15) % len(means)
    return random.normal(np.array(means)[states], 1), states


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.usefixtures("each_backend")
def test_against_every_path(built, seed):
    """Some transitions are impossible, and some rows are hundreds of deviations from every state."""
    random = np.random.default_rng(seed)
    transitions = random.random((3, 3)) * (np.triu(np.ones((3, 3))) if seed % 2 else 1)
    transitions /= transitions.sum(axis=1, keepdims=True)
    initial, means, lengths = random.dirichlet([1] * 3), np.array([0, 1, 3]), [1, 6, 2, 5]
    data = random.normal(1, 400 if seed % 3 == 0 else 2, sum(lengths))
    fit = built("hmm", "normal").with_params(mu=means, sigma=[1, 1, 1], initial=initial, transitions=transitions)
    total, posteriors, best = 0, [], []
    for rows in np.split(data, np.cumsum(lengths)[:-1]):
        paths = np.array(list(itertools.product(range(3), repeat=len(rows))))
        with np.errstate(divide="ignore"):
            heights = np.log(initial[paths[:, 0]]) + np.log(transitions[paths[:, :-1], paths[:, 1:]]).sum(axis=1)
        heights += stats.norm.logpdf(rows, means[paths]).sum(axis=1)
        total += special.logsumexp(heights)
        posteriors += list(np.tensordot(special.softmax(heights), np.eye(3)[paths], 1))
        best += list(paths[heights.argmax()])
    assert fit.score(data, lengths=lengths) == pytest.approx(total, rel=1e-12)
    assert fit.predict_proba(data, lengths=lengths) == pytest.approx(np.array(posteriors), abs=1e-9)
    assert fit.predict(data, lengths=lengths).tolist() == best


@pytest.mark.parametrize(
    "transitions", [[[0.8, 0.1, 0.1], [0.2, 0.6, 0.2], [0.3, 0.3, 0.4]], [[0.8, 0.2, 0], [0, 0.7, 0.3], [0.4, 0, 0.6]]]
)
@pytest.mark.parametrize("steps", [1, 4])
def test_each_step_is_hmmlearns(built, transitions, steps):
    data, lengths = draw(700, np.random.default_rng(0))[0], [300, 1, 399]
    peer = hmm.GaussianHMM(3, n_iter=steps, tol=-np.inf, init_params="", covars_prior=0, min_covar=0)
    peer.startprob_, peer.transmat_, peer.means_, peer.covars_ = (
        [0.5, 0.3, 0.2],
        transitions,
        [[1.0], [2], [6]],
        [[2.0]] * 3,
    )
    peer.fit(data[:, None], lengths)
    start = {"mu": [1, 2, 6], "sigma2": [2] * 3, "initial": [0.5, 0.3, 0.2], "transitions": transitions}
    fit = built("hmm", "normal_variance").fit(data, states=3, lengths=lengths, start=start, steps=steps)
    assert fit.params["mu"] == pytest.approx(peer.means_.ravel(), rel=1e-8)
    assert fit.params["sigma2"] == pytest.approx(peer.covars_.ravel(), rel=1e-8)
    assert fit.transitions == pytest.approx(peer.transmat_, rel=1e-8) and fit.initial == pytest.approx(peer.startprob_)
    assert fit.log_likelihood == pytest.approx(peer.score(data[:, None], lengths), rel=1e-11)
    assert (fit.predict(data, lengths=lengths) == peer.predict(data[:, None], lengths)).all()
    assert fit.bic == pytest.approx(peer.bic(data[:, None], lengths))


@pytest.mark.parametrize("n", [400, 5000])
def test_seeded_starts_find_the_states(built, n):
    data, states = draw(n, np.random.default_rng(1))
    fit = built("hmm", "normal").fit(data, states=3, starts=4)
    onward = built("hmm", "normal").fit(data, start=fit.params | fit.mixing, steps=20)
    assert (fit.predict(data) == states).mean() > 0.95 and (np.diff(fit.history) > -1e-9).all()
    assert onward.params["mu"] == pytest.approx(fit.params["mu"], abs=1e-9)
    expected = fit.params["sigma"] / np.sqrt(np.bincount(states))
    assert fit.stderr["mu"] == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("stay", [0.9, 1 - 1e-9, 1])
def test_a_long_memory(built, stay):
    data, transitions = np.random.default_rng(0).normal(0.1, 1, 20_000), [[stay, 1 - stay], [1 - stay, stay]]
    peer = hmm.GaussianHMM(2)
    peer.startprob_, peer.transmat_, peer.means_, peer.covars_ = [0.4, 0.6], transitions, [[0.09], [0.11]], [[1.0]] * 2
    fit = built("hmm", "normal").with_params(mu=[0.09, 0.11], sigma=[1, 1], initial=[0.4, 0.6], transitions=transitions)
    with np.errstate(divide="ignore"):
        height, posteriors = peer.score_samples(data[:, None], [15_000, 5000])
        path = peer.predict(data[:, None], [15_000, 5000])
    assert fit.score(data, lengths=[15_000, 5000]) == pytest.approx(height, rel=1e-12)
    assert abs(fit.predict_proba(data, lengths=[15_000, 5000]) - posteriors).max() < 1e-7
    assert (fit.predict(data, lengths=[15_000, 5000]) == path).all()


def test_categories_as_emissions(built):
    random = np.random.default_rng(0)
    states = np.cumsum(random.random(600) < 0.05) % 2
    data = np.array(list("abc"))[np.where(random.random(600) < 0.75, 2 * states, random.integers(3, size=600))]
    fit = built("hmm", "categorical").fit(data, states=2, starts=3)
    assert fit.categories == list("abc") and (fit.predict(data) == 1 - states).mean() > 0.9
    assert built("hmm", "categorical").log_likelihood(data, **fit.params, **fit.mixing) == pytest.approx(
        fit.log_likelihood
    )


def test_offset(built):
    fit = built("hmm", "normal_variance").fit(
        1e9 + np.array([0, 1, 2, 0, 1, 2, 100, 101, 102, 100, 101, 102] * 2), states=2
    )
    assert fit.params["sigma2"] == pytest.approx([2 / 3, 2 / 3], rel=1e-12)
    assert fit.transitions.ravel() == pytest.approx([5 / 6, 1 / 6, 1 / 11, 10 / 11], rel=1e-10)


def test_a_state_never_visited(built):
    with pytest.raises(sg.SymgenError, match="state 1"):
        built("hmm", "normal").fit([1, 2, 3, 2, 1, 3, 2, 2], states=2, start={"mu": [2, 500]})


@pytest.mark.usefixtures("each_backend")
def test_underflow(built):
    stated = {"mu": [0, 3], "sigma": [1, 1], "transitions": [[0.9, 0.1], [0.1, 0.9]]}
    assert built("hmm", "normal").log_likelihood([0, 3, 50, 0], **stated) == pytest.approx(
        -1113.3787853109607, rel=1e-14
    )
    assert built("hmm", "normal").fit([0, 3, 50, 0], start=stated, steps=0).log_likelihood == pytest.approx(
        -1113.3787853109607, rel=1e-14
    )


@pytest.mark.usefixtures("each_backend")
def test_an_impossible_sequence(built):
    fit = built("hmm", "bernoulli").with_params(p=[0, 1], initial=[1, 0], transitions=[[0.5, 0.5], [0, 1]])
    assert fit.score([0, 0, 1, 0, 1]) == -np.inf
    with pytest.raises(sg.SymgenError, match="row 3.*every path"):
        fit.predict([0, 0, 1, 0, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"lengths": [2, 2]}, "add up to 4"), ({"lengths": [5, 0]}, "from 1 up"), ({"weights": [1] * 5}, "no weights")],
)
def test_refusals(built, options, message):
    with pytest.raises(sg.SymgenError, match=message):
        built("hmm", "normal").fit([1, 2, 4, 8, 9], states=2, **options)


def test_pickle_and_export(built, tmp_path):
    data, estimator = draw(200, np.random.default_rng(0))[0], built("hmm", "normal")
    fit = estimator.fit(data, states=3, starts=1)
    exported = runpy.run_path(estimator.save(tmp_path / "chain.py"))["fit"](data, states=3, starts=1)
    for other in (pickle.loads(pickle.dumps(fit)), exported):
        assert other.score(data) == pytest.approx(fit.log_likelihood)


def test_a_sample_follows_the_chain(built):
    moves = np.array([[0.9, 0.1, 0], [0, 0.5, 0.5], [0.3, 0, 0.7]])
    model = built("hmm", "poisson").with_params(values={"lambda": [1, 5, 9]}, initial=[0, 0, 1], transitions=moves)
    counts, path = model.sample(30_000, seed=0)
    seen = np.bincount(3 * path[:-1] + path[1:], minlength=9).reshape(3, 3)
    assert path[0] == 2 and seen / seen.sum(axis=1, keepdims=True) == pytest.approx(moves, abs=0.03)
    assert np.bincount(path, counts) / np.bincount(path) == pytest.approx([1, 5, 9], rel=0.03)
