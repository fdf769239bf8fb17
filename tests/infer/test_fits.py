"""Fits by EM and variational Bayes, against other libraries and against what must not change them."""

import pickle
import pickletools
import subprocess
import sys
import tracemalloc
import warnings
from functools import cache

import dask.array as da
import lda.datasets
import numpy as np
import pytest
import statsmodels.api as sm
import sympy as sp
from scipy import sparse, stats
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA, FactorAnalysis, LatentDirichletAllocation
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

import symgen as sg
from symgen.runtime.joint.geometry import ParameterCoordinates
from symgen.runtime.joint.inputs import observations_of
from symgen.runtime.joint.starts import Starts
from symgen.runtime.joint.sweeps import Sweeps
from tests.infer import models

pytestmark = pytest.mark.slow

WINE = load_wine().data
STANDARD = stats.zscore(WINE)
NILE = sm.datasets.nile.load_pandas().data["volume"].to_numpy()
RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(size=(300, 4))
HEAVY = RANDOM.standard_t(4, 300)
GROUPS = np.arange(300) % 15
BLOBS = RANDOM.normal(size=(3000, 2)) + 5 * RANDOM.integers(3, size=(3000, 1))
COUNTS = RANDOM.poisson(5 * RANDOM.gamma(0.3, size=(60, 2)) @ RANDOM.gamma(0.3, size=(2, 20)))
MIXTURE = {"K": 3, "alpha": 1, "kappa": 0.01, "nu": 3}
SYSTEM = {"A": [[0.8, 0.3], [-0.3, 0.8]], "W": NOISE[:3, :2], "Q": [[1, 0.3], [0.3, 2]], "R": np.eye(3) + 0.2}


def precision():
    return sg.Model(
        sg.draw(models.u, sg.catalog.gamma, per=models.n, alpha=3, beta=3),
        sg.draw(models.y, sg.catalog.normal_variance, per=models.n, mu=models.mu, sigma2=1 / (models.tau * models.u)),
        data=[models.y],
        params={models.mu: sg.Real, models.tau: sg.Positive},
    )


@cache
def estimator(name):
    model = precision() if name == "precision" else getattr(models, name)()
    if name == "clusters":
        return sg.variational(model, together=[(models.m, models.L)]).compile()
    return (sg.variational if name in ("topics", "tastes") else sg.em)(model).compile()


def fitted(name, data, **arguments):
    """Every fit here must have a history that never falls."""
    fit = estimator(name).fit(data, **arguments)
    assert np.diff(fit.history).min(initial=0) > -1e-10 * abs(fit.objective)
    return fit


def covariance_of(fit):
    return fit.params["W"] @ fit.params["W"].T + np.diag(fit.params["psi"])


@pytest.mark.parametrize("q", [2, 4, *(pytest.param(q, marks=pytest.mark.sweep) for q in (1, 3, 5, 6))])
def test_factor_analysis_reaches_scikit_learn_on_wine(q):
    with warnings.catch_warnings(action="ignore"):  # It never converges in a Heywood case.
        theirs = FactorAnalysis(q, tol=1e-5, svd_method="lapack").fit(STANDARD).score(STANDARD) * len(WINE)
    for data, shift in ((STANDARD, 0), (WINE, len(WINE) * np.log(WINE.std(axis=0)).sum())):
        fit = fitted("factor_analysis", data, q=q)
        assert fit.converged and fit.log_likelihood + shift > theirs - 1e-6
        density = stats.multivariate_normal(
            fit.params["m"], stats.Covariance.from_cholesky(np.linalg.cholesky(covariance_of(fit)))
        )
        assert fit.log_likelihood == pytest.approx(density.logpdf(data).sum(), abs=1e-4)
        assert ("on a boundary, where psi[" in repr(fit)) == (q > 3)


@pytest.mark.sweep
@pytest.mark.parametrize("q", [2, 6, 10, 12])
@pytest.mark.parametrize("data", [STANDARD, WINE], ids=["standard", "raw"])
def test_probabilistic_pca_reaches_scikit_learn_on_wine(data, q):
    fit = fitted("ppca", data, q=q)
    assert fit.converged and fit.log_likelihood > PCA(q).fit(data).score(data) * len(data)
    assert fit.params["s"] == pytest.approx(np.linalg.eigvalsh(np.cov(data.T, bias=True))[:-q].mean(), rel=1e-4)


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize("name", ["level", "system"])
def test_filter_smoother_and_likelihood_match_statsmodels(name, has_gaps):
    if name == "level":
        fit, data, latent = estimator(name).with_params(u=1469, s=15099), NILE.copy(), "theta"
        (A, W, Q, R), first = ([[value]] for value in (1.0, 1.0, 1469.0, 15099.0)), 1e7
    else:
        fit, data, latent = estimator(name).with_params(**SYSTEM), NOISE[:80, :3].copy(), "z"
        (A, W, Q, R), first = SYSTEM.values(), 1
    if has_gaps:
        data[[0, *range(20, 40), -1]] = np.nan
    theirs = KalmanSmoother(len(W), len(A), transition=A, design=W, state_cov=Q, obs_cov=R, selection=np.eye(len(A)))
    theirs.bind(data.reshape(len(data), -1))
    theirs.initialize_known(np.zeros(len(A)), first * np.eye(len(A)))
    theirs.tolerance = 0
    right = theirs.smooth()
    assert fit.score(data, missing="latent") == pytest.approx(right.llf_obs.sum(), rel=1e-10)
    for kind in ("smoothed", "filtered"):
        found = fit.infer(data, missing="latent", filtered=kind == "filtered")[latent]
        spread = found.variance if name == "level" else found.covariance
        np.testing.assert_allclose(found.mean, getattr(right, f"{kind}_state").T.squeeze(), rtol=1e-7, atol=1e-9)
        np.testing.assert_allclose(spread, getattr(right, f"{kind}_state_cov").T.squeeze(), rtol=1e-7, atol=1e-9)


def test_the_local_level_of_the_nile():
    fit = fitted("level", NILE)
    assert list(fit.params.values()) == pytest.approx([1468.5, 15099.7], abs=0.1) and not fit.boundaries


def test_a_dynamical_system_stops_on_its_ridge():
    truth = estimator("system").with_params(**SYSTEM)
    data = truth.sample(100, lengths=[60, 40])["x"]
    fit = fitted("system", data, q=2, lengths=[60, 40], starts=1)
    assert fit.converged and len(fit.history) < 1000 and fit.log_likelihood > truth.score(data, lengths=[60, 40])


@pytest.mark.parametrize(
    ("name", "data", "arguments"),
    [
        ("factor_analysis", NOISE, {"q": 2}),
        ("student", HEAVY, {}),
        ("system", NOISE[:30], {"q": 2}),
        ("hidden_markov", HEAVY[:50], {"K": 2}),
    ],
)
def test_the_gradient_is_that_of_the_log_likelihood(name, data, arguments):
    kernels, random = estimator(name).kernels, np.random.default_rng(0)
    sweeps = Sweeps(kernels, observations_of(kernels, data, arguments).state)
    coordinates = ParameterCoordinates(kernels, Starts(sweeps, {}, random).numbered(0))
    place, step = random.normal(size=(2, coordinates.size)) * [[0.1], [1e-5]]
    below, here, above = (sweeps.led(coordinates.state_at(place + k * step)) for k in (-1, 0, 1))
    rise = (sweeps.objective(above) - sweeps.objective(below)) / 2
    assert coordinates.gradient_at(place, here) @ step == pytest.approx(rise, rel=1e-5)


def test_topics_on_reuters_are_as_good_as_scikit_learns():
    with warnings.catch_warnings(action="ignore"):  # It leaves its file open.
        table = sparse.coo_array(lda.datasets.load_reuters())
    theirs = LatentDirichletAllocation(10, doc_topic_prior=0.1, topic_word_prior=0.01, random_state=0).fit(table)
    fit = fitted("topics", table.col, doc=table.row, weights=table.data, K=10, alpha=0.1, eta=0.01, starts=1)
    assert fit.bound > theirs.score(table)
    # The two bounds are one function: theirs at our factors is ours.
    topics, mixes = (fit.latent[name] for name in ("topic", "p"))
    theirs.components_, counts = (own.mean * (own.mean * (1 - own.mean) / own.variance - 1) for own in (topics, mixes))
    assert theirs._approx_bound(table.tocsr(), counts, False) == pytest.approx(fit.bound, rel=1e-9)
    again = fit.infer(table.col[table.row < 30], doc=table.row[table.row < 30], weights=table.data[table.row < 30])
    assert np.mean(again["p"].mean.argmax(axis=1) == mixes.mean[:30].argmax(axis=1)) > 0.85


@pytest.mark.sweep
@pytest.mark.parametrize(("offset", "unit"), [(1e6, 1), (1e9, 1), (0, 1e-6), (0, 1e6)])
@pytest.mark.parametrize(
    ("name", "data", "arguments", "scale", "power"),
    [
        ("factor_analysis", STANDARD, {"q": 2}, "psi", 2),
        ("student", HEAVY, {}, "s", 2),
        ("group_effects", HEAVY + 2 * NOISE[GROUPS, 0], {"g": GROUPS}, "tau", 1),
    ],
)
def test_offsets_and_units_change_nothing(name, data, arguments, scale, power, offset, unit):
    plain, moved = (fitted(name, own, **arguments) for own in (data, offset + unit * data))
    assert moved.log_likelihood + data.size * np.log(unit) == pytest.approx(plain.log_likelihood, abs=1e-4)
    np.testing.assert_allclose(moved.params[scale] / unit**power, plain.params[scale], rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "data", "arguments"),
    [("factor_analysis", STANDARD, {"q": 2}), ("student", HEAVY, {}), ("clusters", BLOBS[:200], MIXTURE)],
)
def test_a_weight_is_a_repeated_row(name, data, arguments):
    weights = np.arange(len(data)) % 4
    weighted = fitted(name, data, weights=weights, **arguments)
    repeated = fitted(name, np.repeat(data, weights, axis=0), **arguments)
    assert weighted.n == repeated.n and weighted.objective == pytest.approx(repeated.objective, rel=1e-9)


def test_start_steps_starts_and_seed():
    start = {"mu": 1.0, "s": 2.0, "nu": 5.0}
    assert fitted("student", HEAVY, start=start, steps=0).params == start
    one = fitted("student", HEAVY, start=start, steps=1)
    assert one.params["mu"] == pytest.approx(np.average(HEAVY, weights=1 / (5 + (HEAVY - 1) ** 2 / 2)))
    assert one.history[0] == pytest.approx(stats.t(5, 1, 2**0.5).logpdf(HEAVY).sum())
    assert not one.converged and "not converged after 1 step" in repr(one)
    assert fitted("student", HEAVY, start=start).objective == pytest.approx(fitted("student", HEAVY).objective)
    first, again, other = (fitted("clusters", BLOBS[:200], seed=seed, starts=2, **MIXTURE) for seed in (1, 1, 2))
    assert list(first.history) == list(again.history) != list(other.history)
    for bad in ({"steps": -1}, {"starts": 0}, {"start": {"s": -1}}, {"start": {"t": 1}}):
        with pytest.raises(sg.SymgenError):
            estimator("student").fit(HEAVY, **bad)


@pytest.mark.sweep(one_in=2)
@pytest.mark.parametrize(
    ("name", "data", "arguments", "cause"),
    [
        ("factor_analysis", np.c_[NOISE, np.full(300, 3.3)], {"q": 1}, r"psi\[4\] goes to 0"),
        ("factor_analysis", np.c_[NOISE, np.zeros(300)], {"q": 1}, r"psi\[4\] goes to 0"),
        ("factor_analysis", np.c_[STANDARD, STANDARD[:, 6]], {"q": 2}, r"psi\[(6|13)\] goes to 0"),
        ("ppca", NOISE[:, :2] @ NOISE[:2], {"q": 2}, "s goes to 0"),
        ("student", np.r_[np.zeros(50), HEAVY[:10]], {}, "s goes to 0"),
        ("level", np.full(50, 3.0), {}, "[us] goes to 0"),
        ("group_effects", HEAVY[GROUPS], {"g": GROUPS}, "sigma goes to 0"),
        ("system", NOISE[:50, [0, 1, 1]], {"q": 1}, "R becomes singular"),
        ("precision", np.full(20, 0.1), {}, "tau goes to infinity"),
    ],
)
def test_a_collapse_is_refused_with_its_cause(name, data, arguments, cause):
    with pytest.raises(sg.SymgenError, match=f"without bound as {cause}"):
        estimator(name).fit(data, starts=1, **arguments)


def test_little_noise_is_no_collapse():
    fit = fitted("ppca", NOISE[:, :2] @ NOISE[:2] + 1e-7 * NOISE[::-1], q=2)
    assert fit.params["s"] == pytest.approx(1e-14, rel=0.2) and not fit.boundaries


@pytest.mark.parametrize(
    ("name", "data", "arguments", "words"),
    [
        ("student", np.linspace(0, 1, 100), {}, "nu goes to infinity"),
        ("level", NOISE[:100, 0] + (-1.0) ** np.arange(100), {}, "u goes to 0"),
        ("group_effects", HEAVY - 0.9 * (np.bincount(GROUPS, HEAVY) / 20)[GROUPS], {"g": GROUPS}, "tau goes to 0"),
    ],
)
def test_a_supremum_on_a_boundary_is_reported(name, data, arguments, words):
    fit = fitted(name, data, **arguments)
    assert fit.converged and fit.boundaries == (words,) and words in repr(fit)
    if name != "level":
        assert fit.log_likelihood == pytest.approx(stats.norm(data.mean(), data.std()).logpdf(data).sum(), abs=1e-3)


def test_samples_and_inferences_follow_stated_parameters():
    fit = estimator("factor_analysis").with_params(W=NOISE[:4, :2], m=[1, 2, 3, 4], psi=[0.5, 1, 1, 2])
    rows = fit.sample(20_000, seed=1)["x"]
    np.testing.assert_allclose(np.cov(rows.T), covariance_of(fit), atol=0.1, rtol=0.03)
    right = np.linalg.solve(covariance_of(fit), (rows[:5] - fit.params["m"]).T).T @ fit.params["W"]
    np.testing.assert_allclose(fit.infer(rows[:5])["z"].mean, right)


def test_a_fit_pickles_and_an_estimator_exports(tmp_path):
    fit = fitted("factor_analysis", STANDARD, q=4)
    (tmp_path / "fit.pkl").write_bytes(stored := pickle.dumps(fit))
    assert not [word for _, word, _ in pickletools.genops(stored) if str(word).startswith("symgen.")]
    again = sg.load(tmp_path / "fit.pkl")
    assert repr(again) == repr(fit)
    np.testing.assert_allclose(again.infer(STANDARD)["z"].mean, again.latent["z"].mean, atol=1e-6)
    estimator("factor_analysis").save(tmp_path / "factors.py")
    np.save(tmp_path / "wine.npy", STANDARD)
    script = (
        "import sys; sys.modules.update(sympy=None, symgen=None); import numpy, factors; "
        "fit = factors.fit(numpy.load('wine.npy'), q=4); fit.infer(fit.sample(3)['x'])['z']; print(fit.log_likelihood)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert float(printed) == pytest.approx(fit.log_likelihood)


@pytest.mark.parametrize("count", [30, 178])
def test_the_callers_arrays_can_change_after_a_fit(count):
    rows, loadings = STANDARD[:count].copy(), NOISE[:13, :2].copy()
    fit = fitted("factor_analysis", rows, q=2, start={"W": loadings}, steps=0)
    stated = estimator("factor_analysis").with_params(W=loadings, m=fit.params["m"], psi=fit.params["psi"])
    right, inferred = fit.infer(rows)["z"].mean, stated.infer(rows)
    rows[:], loadings[:] = 0, 0
    for latent in (fit.latent, inferred, stated.infer(STANDARD[:count])):
        np.testing.assert_allclose(latent["z"].mean, right)


@pytest.mark.parametrize(
    ("name", "data", "arguments", "by_row"),
    [
        ("factor_analysis", WINE, {"q": 2}, "z"),
        ("ppca", WINE, {"q": 2}, "z"),
        ("clusters", np.r_[BLOBS, 9 - BLOBS], MIXTURE, "k"),
    ],
)
def test_dask_agrees_with_memory(name, data, arguments, by_row):
    here, there = (fitted(name, own, **arguments) for own in (data, da.from_array(data, chunks=len(data) // 3)))
    assert there.objective == pytest.approx(here.objective, rel=1e-10)
    assert repr(pickle.loads(pickle.dumps(there))) == repr(there)
    with pytest.raises(sg.SymgenError, match="has a value for each row"):
        there.latent[by_row]


def test_a_fit_goes_on_from_its_pilot_to_all_the_rows():
    rows = np.vstack([BLOBS, BLOBS[:, ::-1], 10 - BLOBS]) @ [[1, 0], [0.1, 1]]
    bounds = [fitted("clusters", rows, seed=seed, **MIXTURE | {"nu": 400}).bound for seed in range(5)]
    assert np.ptp(bounds) < 1e-3


def test_dask_is_refused_where_statistics_do_not_merge():
    with pytest.raises(sg.SymgenError, match="cannot be merged"):
        estimator("student").fit(da.from_array(HEAVY))


def test_a_weight_repeats_a_row_of_counts():
    weights, start = 1 + np.arange(len(COUNTS)) % 3, {"W": 1 + abs(NOISE[:20, :2]), "z": 1.0}
    weighted = fitted("tastes", COUNTS, weights=weights, q=2, start=start, steps=20)
    repeated = fitted("tastes", np.repeat(COUNTS, weights, axis=0), q=2, start=start, steps=20)
    np.testing.assert_allclose(weighted.history, repeated.history)


def test_sparse_counts_stay_sparse():
    dense, thin = (fitted("tastes", own, q=2, steps=5) for own in (COUNTS, sparse.csr_array(COUNTS)))
    assert thin.bound == pytest.approx(dense.bound)
    table = sparse.eye_array(3000, format="csr")
    tracemalloc.start()
    fit = fitted("tastes", table, q=2, steps=2)
    assert fit.latent["z"].mean.shape == (3000, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000**2


def test_a_start_at_a_minimum_is_left():
    z, x, theta, n = sp.symbols("z x theta n")
    sign = sg.draw(z, sg.catalog.bernoulli, per=n, p=sp.S.Half)
    value = sg.draw(x, sg.catalog.normal, per=n, mu=(2 * z - 1) * theta, sigma=1)
    estimator, data = sg.em(sg.Model(sign, value, data=[x], params={theta: sg.Real})).compile(), np.array([-2, 2, 3])
    found = estimator.fit(data, start={"theta": 0}).params["theta"]
    assert abs(found) > 2 and found == pytest.approx(np.mean(data * np.tanh(found * data)))
