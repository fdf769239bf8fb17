"""Each short way beside the long way, or beside another library."""

import tracemalloc
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
import sympy as sp
from scipy import sparse, special, stats
from sklearn.linear_model import Lasso, LogisticRegression, Ridge

import symgen as sg
from symgen.runtime.data.reading import read
from symgen.runtime.data.rows import Rows
from symgen.runtime.numerics import quick
from symgen.runtime.numerics.accuracy import _bound_over
from symgen.runtime.numerics.enclosure import Enclosed
from symgen.runtime.numerics.linear import are_definite
from symgen.runtime.numerics.stacked import Stacked, for_all
from symgen.runtime.solvers.least_squares import moments_of

y, j, k, d, K = sp.symbols("y j k d K")


@pytest.fixture
def random():
    return np.random.default_rng(0)


def design(random, size, width):
    table = np.column_stack([np.ones(size), random.normal(size=(size, width - 1))])
    return table, table @ random.normal(size=width) / np.sqrt(width)


@cache
def penalised(name, prior):
    family = getattr(sg.catalog, name)
    family = family.fix(sigma=1) if name == "linear_regression" else family
    return sg.posterior(family, {"w": getattr(sg.catalog, prior).fix(mu=0)}).compile()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("odd", [0.5, -1e3, np.inf, -np.inf, np.nan])
def test_quicker_functions_agree_with_scipy(random, odd):
    values = np.append(random.normal(0, 20, 999), odd)
    np.testing.assert_allclose(quick.expit(values), special.expit(values), 1e-14)
    np.testing.assert_allclose(quick.logaddexp(values, values[::-1]), np.logaddexp(values, values[::-1]), 1e-13)
    np.testing.assert_allclose(quick.exp_in_place(values.copy()), np.exp(values), 1e-15)
    for shift in (1, 0.37):
        counts = np.insert(random.poisson(5, 999) + float(shift), 500, odd)
        np.testing.assert_array_equal(quick.gammaln(counts), special.gammaln(counts))


def test_members_that_take_different_branches_are_not_stacked():
    def halved(value):
        return value / 2 if value > 0 else value

    assert for_all(halved, 2, Stacked(np.array([2.0, 4]))).tolist() == [1, 2]
    assert for_all(halved, 2, Stacked(np.array([2.0, -4]))) is None
    assert for_all(np.subtract, 2, Stacked(np.array([1.0, 2])), np.array([10, 20])).tolist() == [[-9, -19], [-8, -18]]


@pytest.mark.parametrize(
    "held",
    [
        list,
        np.array,
        lambda labels: np.array(labels, object),
        pd.Series,
        pd.Categorical,
        lambda labels: pd.Series(labels, dtype="string[pyarrow]"),
        pa.array,
        pl.Series,
        lambda labels: pl.Series(labels, dtype=pl.Categorical),
    ],
)
@pytest.mark.parametrize("size", [40, 3000])
def test_labels_however_they_are_held(compiled, random, held, size):
    labels = random.choice(["ash", "elm", "fir", "größe", "oak tree"], size).tolist()
    fit, right = compiled("categorical").fit(held(labels)), pd.Series(labels).value_counts(normalize=True).sort_index()
    assert fit.categories == right.index.tolist() and fit.params["p"] == pytest.approx(right.to_numpy(), 1e-14)


@pytest.mark.parametrize("kind", [object, "string", "category"])
@pytest.mark.parametrize("size", [40, 3000])
def test_a_missing_label_is_refused_by_its_row(compiled, kind, size):
    labels = pd.Series(["a", "b"] * size, dtype=kind).mask(lambda own: own.index == 17)
    with pytest.raises(sg.SymgenError, match="row 17"):
        compiled("categorical").fit(labels)


def test_errors_of_many_categories(compiled, random):
    fit = compiled("categorical").fit(np.append(np.arange(2500), random.integers(2500, size=7500)))
    assert fit.stderr["p"] == pytest.approx(np.sqrt(fit.params["p"] * (1 - fit.params["p"]) / fit.n), 1e-6)


def test_a_mixed_frame_and_its_errors(compiled, random):
    table, eta = design(random, 200, 4)
    frame, values = pd.DataFrame(table, columns=[*"abcd"]), random.normal(eta)
    frame = frame.assign(a=1, b=frame.b > 0, c=(10 * frame.c).round().astype("Int64"), d=frame.d.astype("Float64"))
    fit, right = compiled("linear_regression").fit(values, x=frame), sm.OLS(values, frame.astype(float)).fit()
    assert fit.params["w"] == pytest.approx(right.params.to_numpy(), 1e-12)
    assert fit.stderr["w"] == pytest.approx(right.bse.to_numpy() * np.sqrt(1 - 4 / 200), 1e-10)
    assert fit.stderr["sigma"] == pytest.approx(fit.params["sigma"] / np.sqrt(400), 1e-10)


def test_sparse_covariates(compiled, random):
    table = sparse.random_array((3000, 12), density=0.2, rng=random, format="coo")
    counts, estimator = random.poisson(np.exp(table @ random.normal(size=12))), compiled("poisson_regression")
    fit, right = estimator.fit(counts, x=table), sm.Poisson(counts, table.toarray()).fit(disp=0)
    assert fit.params["w"] == pytest.approx(right.params, 1e-8) and fit.stderr["w"] == pytest.approx(right.bse, 1e-6)
    assert fit.log_likelihood == pytest.approx(right.llf, 1e-12)
    assert fit.predict(x=table) == pytest.approx(right.predict(), 1e-8)


def test_softmax_by_its_derived_hessian(random):
    weights, entries = sp.IndexedBase("W", shape=(K, d)), sp.IndexedBase("x", shape=(d,))
    scores = [sp.Sum(weights[label, j] * entries[j], (j, 1, d)) for label in (y, k)]
    family = sg.Family(
        sp.exp(scores[0]) / sp.Sum(sp.exp(scores[1]), (k, 1, K)),
        data={y: sg.Categories(K)},
        given={entries: sg.Real},
        params={weights: sg.Real},
        constraints=[sp.Eq(weights[1, j], 0)],
    )
    estimator, table = sg.mle(family).compile(), design(random, 600, 4)[0]
    labels = (table @ random.normal(size=(4, 3)) + random.gumbel(size=(600, 3))).argmax(axis=1)
    fit, right = estimator.fit(labels, x=table), sm.MNLogit(labels, table).fit(disp=0)
    assert "through_predictors" in estimator.source and fit.log_likelihood == pytest.approx(right.llf, 1e-12)
    assert fit.params["W"][1:] == pytest.approx(right.params.T, 1e-7)
    assert fit.stderr["W"][1:] == pytest.approx(right.bse.T, 1e-6)


def test_a_dirichlet_by_its_derived_hessian(compiled, random):
    data, estimator = random.dirichlet([0.3, 3, 40], 200), compiled("dirichlet")
    alpha = estimator.fit(data).params["alpha"]
    assert "assembled" in estimator.source
    assert special.digamma(alpha) - special.digamma(alpha.sum()) == pytest.approx(np.log(data).mean(axis=0), 1e-11)


@pytest.mark.parametrize(
    "shape", [(30, 60), (80, 700), (200, 10), (3000, 10)], ids=["wide", "wider", "rows", "moments"]
)
def test_the_lasso_and_ridge(random, shape):
    (table, eta), weights = design(random, *shape), random.integers(1, 4, shape[0])
    values, n = random.normal(eta), weights.sum()
    right = Lasso(0.2, fit_intercept=False, tol=1e-14, max_iter=10**5).fit(table, values, weights).coef_
    fit = penalised("linear_regression", "laplace").fit(values, x=table, weights=weights, b=5 / n)
    assert fit.params["w"] == pytest.approx(right, abs=1e-9) and ((fit.params["w"] == 0) == (right == 0)).all()
    assert 0 < np.count_nonzero(right) < len(right)
    assert fit.log_likelihood == pytest.approx(weights @ stats.norm.logpdf(values, table @ right), 1e-9)
    right = Ridge(4, fit_intercept=False).fit(table, values, weights).coef_
    fit = penalised("linear_regression", "normal").fit(values, x=table, weights=weights, sigma=0.5)
    assert fit.params["w"] == pytest.approx(right, abs=1e-10)


@pytest.mark.parametrize("prior", ["laplace", "normal"])
def test_far_more_columns_than_rows_take_no_hessian_of_them_all(random, prior):
    table, estimator = random.normal(size=(50, 1500)), penalised("logistic_regression", prior)
    labels, scale = 1.0 * (random.logistic(table[:, :3].sum(axis=1)) > 0), {"b" if prior == "laplace" else "sigma": 1}
    tracemalloc.start()
    try:
        w = estimator.fit(labels, x=table, **scale).params["w"]
        assert tracemalloc.get_traced_memory()[1] < 8 * table.nbytes
    finally:
        tracemalloc.stop()
    pull = (labels - special.expit(table @ w)) @ table
    expected = w if prior == "normal" else np.where(w == 0, pull.clip(-1, 1), np.sign(w))
    assert w.any() and pull == pytest.approx(expected, abs=1e-7)


def test_a_lasso_on_many_sparse_columns(random):
    table = sparse.random_array((300, 3000), density=0.05, rng=random, format="csr")
    values = random.normal(table[:, :20].sum(axis=1))
    right = Lasso(0.01, fit_intercept=False, tol=1e-14, max_iter=10**5).fit(table.toarray(), values).coef_
    fit = penalised("linear_regression", "laplace").fit(values, x=table, b=1 / 3)
    assert right.any() and fit.params["w"] == pytest.approx(right, abs=1e-8)


@pytest.mark.parametrize("width", [8, 2500])
def test_a_penalised_logistic_regression_on_sparse_rows(random, width):
    table = sparse.random_array((500, width), density=3 / width, rng=random, format="csr")
    values = 1.0 * (random.random(500) < special.expit(table @ random.normal(size=width)))
    right = LogisticRegression(fit_intercept=False, tol=1e-12, solver="newton-cg").fit(table, values).coef_[0]
    fit = penalised("logistic_regression", "normal").fit(values, x=table, sigma=1)
    assert fit.params["w"] == pytest.approx(right, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "values", "right"),
    [
        ("weibull", {"k": 0.7, "lambda": 3}, stats.weibull_min(0.7, scale=3)),
        ("gumbel", {"mu": -3, "beta": 2}, stats.gumbel_r(-3, 2)),
        ("gamma", {"alpha": 0.4, "beta": 5}, stats.gamma(0.4, scale=0.2)),
        ("beta", {"alpha": 2, "beta": 30}, stats.beta(2, 30)),
        ("inverse_gamma", {"alpha": 3, "beta": 2}, stats.invgamma(3, scale=2)),
        ("inverse_gaussian", {"mu": 2, "lambda": 3}, stats.invgauss(2 / 3, scale=3)),
    ],
)
@pytest.mark.parametrize("count", [7, 6000], ids=["directly", "by a table"])
def test_quantiles_cdfs_and_draws(compiled, name, values, right, count):
    estimator, levels = compiled(name), special.expit(np.linspace(-14, 14, count))
    points = estimator.quantile(levels, values=values)
    assert right.cdf(points) == pytest.approx(levels, rel=1e-7, abs=0)
    assert estimator.cdf(points, values=values) == pytest.approx(levels, rel=1e-7, abs=0)
    assert stats.kstest(estimator.sample(max(count, 500), seed=1, values=values), right.cdf).pvalue > 1e-3


def test_a_kept_sampler_follows_an_array_that_is_changed(compiled):
    estimator, mean = compiled("multivariate_normal"), np.zeros(2)
    first, again = (estimator.sample(5, seed=1, mu=mean, Sigma=np.eye(2)) for _ in range(2))
    mean += 10
    assert (first == again).all() and estimator.sample(5, seed=1, mu=mean, Sigma=np.eye(2)) == pytest.approx(first + 10)


@pytest.mark.parametrize("size", [30, 3000])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_moments_about_the_mean_of_a_few_rows(random, size, offset):
    values, table = random.normal(offset, 1, size), np.column_stack([np.full(size, 0.1), np.sort(random.random(size))])
    moments = moments_of(Rows((values, table)), lambda *columns: columns)
    right = np.cov(np.column_stack([values - offset, table]).T, bias=True)
    assert moments.root.T @ moments.root == pytest.approx(right, abs=1e-14) and not moments.root[:, 1].any()
    assert moments.mean == pytest.approx([values.mean(), 0.1, table[:, 1].mean()], 1e-14, 1e-15)


def test_many_quantiles_of_counts(compiled, random):
    levels = np.append(random.random(5000), np.arange(1, 1024) / 1024)
    assert (compiled("poisson").quantile(levels, lambda_=6.5) == stats.poisson.ppf(levels, 6.5)).all()


def test_draws_of_vectors_are_the_same_by_the_derived_square_and_by_probing(compiled, random):
    estimator, values = compiled("multivariate_normal"), {"mu": [3, 0, -2], "Sigma": np.cov(random.normal(size=(3, 9)))}
    probing = sg.Estimator(replace(estimator.kernels, completed_square=None))
    assert estimator.kernels.completed_square(np.ones(3), 2 * np.eye(3), 3)[1].tolist() == (2 * np.eye(3)).tolist()
    assert estimator.sample(5, seed=0, **values) == pytest.approx(probing.sample(5, seed=0, **values), 1e-9)


@pytest.mark.parametrize("level", [0.5, 1 - 1e-9])
def test_exact_intervals_from_one_convolution(compiled, level):
    tails, data = np.array([1 - level, 1 + level]) / 2, np.arange(40) % 7
    counts, waits = compiled("poisson").fit(data), compiled("exponential").fit(data + 1)
    right = stats.gamma.ppf(tails, data.sum() + np.arange(2)) / 40, stats.gamma.ppf(tails, 40) / (data + 1).sum()
    for fit, ends in zip((counts, waits), right, strict=True):
        assert fit.interval(level, "exact")["lambda"] == pytest.approx(ends, 1e-5)


def test_the_short_reading_of_lists_series_and_frames_is_the_long_one(compiled, monkeypatch, random):
    frame = pd.DataFrame(random.normal(size=(30, 3)), [f"row {k}" for k in range(30)], [*"abc"])
    counts, mixed = pd.Series(random.poisson(2, 30), frame.index), frame.assign(b=np.arange(30) % 3 > 0)
    regression, vectors, normal = map(compiled, ("poisson_regression", "multivariate_normal", "normal"))
    fit = regression.fit(counts, x=frame)
    calls = [
        lambda: regression.fit(counts[::-1], x=frame, weights=counts + 1),
        lambda: regression.fit(counts.astype("Int64"), x=mixed, weights=[1, 0] * 15),
        lambda: regression.fit(counts[:29], x=frame),
        lambda: regression.fit(counts.reset_index(drop=True), x=frame.reset_index(drop=True)[::-1]),
        lambda: [fit.predict(own) for own in (frame, frame[[*"cab"]], frame.to_numpy(), frame.iloc[0], [1, 2, 3])],
        lambda: fit.predict(frame[[*"ab"]]),
        lambda: vectors.fit(frame),
        lambda: vectors.log_density(frame, mu=[1, 2, 3], Sigma=np.eye(3)),
        lambda: [normal.log_density(own, mu=0, sigma=2) for own in (1, [1, 2.5], frame.a, frame.a > 0)],
        lambda: normal.log_density([1, None], mu=0, sigma=2),
        lambda: normal.fit(counts.astype("Int64").mask(counts > 2), weights=counts),
    ]

    def outcome(call):
        try:
            return repr(call())
        except sg.SymgenError as error:
            return str(error)

    short = [*map(outcome, calls)]
    monkeypatch.setattr("symgen.runtime.data.reading._read_plain", lambda *arguments: None)
    assert short == [*map(outcome, calls)]


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize(("name", "shape"), [("normal", (40,)), ("multivariate_normal", (40, 3))])
def test_small_weighted_samples_are_summarised_as_the_long_way_does(compiled, random, name, shape, offset):
    data, estimator = offset + random.normal(size=shape), compiled(name)
    for weights in (None, random.uniform(0.1, 3, 40), random.integers(3, size=40)):
        short = estimator.fit(data, weights=weights)
        long = estimator.fit(estimator.summarise(read(estimator.kernels, data, weights, {})))
        assert short.aic == pytest.approx(long.aic, rel=1e-13)
        for found, right in zip(short.params.values(), long.params.values(), strict=True):
            np.testing.assert_allclose(found, right, rtol=1e-12)


def test_a_kept_call_follows_its_constants():
    estimator, data = sg.posterior(sg.catalog.poisson).compile(), np.array([1, 4, 2])
    assert [estimator.posterior(data, a=a, b=1).mean["lambda"] for a in (1, 5, 1)] == pytest.approx([2, 3, 2])
    with pytest.raises(sg.SymgenError, match="a = -1 is outside"):
        estimator.posterior(data, a=-1, b=1)


@pytest.mark.parametrize("kind", [float, bool, np.uint8])
def test_a_long_column_of_two_values_is_counted(compiled, random, kind):
    data = (random.random(300_000) < 0.3).astype(kind)
    assert compiled("bernoulli").fit(data).params["p"] == pytest.approx(data.mean(), rel=1e-15)
    with pytest.raises(sg.SymgenError, match="300000.*0.5"):
        compiled("bernoulli").fit(np.append(data, 0.5))


def test_a_kept_bound_holds_for_all_inputs_of_its_magnitudes(random):
    def formula(x, w, a):
        return special.gammaln(a) + special.expit(x @ w) ** a - np.sum(np.log(x * x + a), axis=-1)

    box = _bound_over(formula, ((1, 3), -2.0, 4.0), ((3,), 0.5, 1.0), ((), 1.0, 2.0))
    for _ in range(50):
        own = formula(
            *map(Enclosed.of, (random.uniform(-2, 4, (9, 3)), random.uniform(0.5, 1, 3), random.uniform(1, 2)))
        )
        assert box.low <= own.low and own.high <= box.high and own.error <= box.error < 1e-12


@pytest.mark.parametrize("branch", [lambda a: a > 1.5, lambda a: a.value > 0, lambda a: float(a.value), np.floor])
def test_no_bound_is_kept_for_a_formula_that_branches_on_a_value(branch):
    assert _bound_over(lambda a: a if branch(a) else -a, ((), 1.0, 2.0)) is None


def test_many_small_matrices_are_told_definite_as_by_their_eigenvalues():
    roots = np.random.default_rng(0).normal(size=(300, 4, 4))
    matrices = roots @ roots.mT - 0.1 * np.eye(4)
    expected = np.linalg.eigvalsh(matrices)[:, 0] > 0
    assert 0 < expected.sum() < 300
    assert np.array_equal(are_definite(matrices), expected)
