import pickle
import runpy
import tracemalloc

import numpy as np
import pytest
from scipy import integrate, optimize, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB

import symgen as sg


@pytest.mark.parametrize(
    ("name", "shared", "wrong"),
    [
        ("multivariate_normal", (), [71, 84, 134]),
        ("multivariate_normal", ("Sigma",), [71, 84, 134]),
        ("normal+", (), [53, 71, 78, 107, 120, 134]),
        ("diagonal_normal", (), [53, 71, 78, 107, 120, 134]),
    ],
)
@pytest.mark.usefixtures("each_backend")
def test_iris(built, iris, name, shared, wrong):
    data, labels = iris
    fit = built("classifier", name, shared).fit(data, labels)
    assert (np.flatnonzero(fit.predict(data) != labels) + 1).tolist() == wrong
    assert (fit.predict(data[data.columns[::-1]]) == fit.predict(data.to_numpy())).all()
    assert fit.log_likelihood == pytest.approx(fit.log_joint(data)[labels.to_numpy()[:, None] == fit.classes].sum())


@pytest.mark.parametrize("rows", [slice(None), slice(50, None)])
def test_linear_discriminant_analysis(built, iris, rows):
    data, labels = (part[rows] for part in iris)
    fit = built("classifier", "multivariate_normal", ("Sigma",)).fit(data, labels)
    peer = LinearDiscriminantAnalysis(solver="lsqr").fit(data, labels)
    assert fit.coef == pytest.approx(peer.coef_) and fit.intercept == pytest.approx(peer.intercept_)
    assert fit.predict_proba(data) == pytest.approx(peer.predict_proba(data))
    assert fit.free_parameters == 4 * len(fit.classes) + 10 + len(fit.classes) - 1


@pytest.mark.parametrize(
    ("name", "peer", "draw", "known"),
    [
        ("normal+", GaussianNB(var_smoothing=0), lambda r, y: r.normal(y[:, None], 1 + y[:, None], (300, 4)), {}),
        ("bernoulli+", BernoulliNB(alpha=1e-12), lambda r, y: r.random((300, 4)) < 0.3 + 0.2 * y[:, None], {}),
        ("categorical+", CategoricalNB(alpha=1e-12), lambda r, y: r.binomial(2, 0.4 + 0.1 * y[:, None], (300, 4)), {}),
        ("multinomial", MultinomialNB(alpha=1e-12), lambda r, y: r.multinomial(9, np.eye(3)[y] * 0.4 + 0.2), {"m": 9}),
    ],
)
def test_naive_bayes_with_weights(built, name, peer, draw, known):
    random = np.random.default_rng(0)
    labels, weights = random.integers(3, size=300), random.integers(4, size=300)
    data = draw(random, labels)
    fit = built("classifier", name).fit(data, labels, weights=weights, **known)
    assert fit.predict_proba(data) == pytest.approx(peer.fit(data, labels, weights).predict_proba(data), rel=1e-8)


@pytest.mark.parametrize(
    ("name", "shared", "distribution", "truth"),
    [
        ("gamma", "alpha", lambda own, shared: stats.gamma(shared, scale=1 / own), [1, 2, 500]),
        ("weibull", "k", lambda own, shared: stats.weibull_min(shared, scale=own), [1, 3, 2]),
        ("normal", "mu", lambda own, shared: stats.norm(shared, own), [1, 3, 5]),
        ("cauchy", "gamma", lambda own, shared: stats.cauchy(own, shared), [1, 6, 2]),
        ("laplace", "b", lambda own, shared: stats.laplace(own, shared), [1, 6, 2]),
    ],
)
def test_shared_parameters_reach_the_joint_maximum(built, name, shared, distribution, truth):
    groups = [distribution(own, truth[2]).rvs(41, random_state=k) for k, own in enumerate(truth[:2])]
    fit = built("classifier", name, (shared,)).fit(np.concatenate(groups), np.repeat([0, 1], 41))

    def height(point):
        return sum(
            distribution(own, point[2]).logpdf(rows).sum() for own, rows in zip(point, groups, strict=False)
        ) + 82 * np.log(0.5)

    own = next(value for key, value in fit.params.items() if key != shared)
    assert height([*own, fit.params[shared]]) == pytest.approx(fit.log_likelihood, abs=1e-8)
    best = optimize.minimize(lambda point: -height(point), truth, method="Nelder-Mead", options={"fatol": 1e-10})
    assert fit.log_likelihood > -best.fun - 1e-8


def test_features_on_different_scales(built):
    data = [(1e5, 0.10), (3e5, 0.11), (5e5, 0.12), (2e5, 0.20), (4e5, 0.21), (6e5, 0.22)]
    fit = built("classifier", "normal+").fit(data, [0, 0, 0, 1, 1, 1])
    assert fit.predict_proba([(2e5, 0.21)])[0, 1] == 1.0


@pytest.mark.parametrize("shared", [(), ("Sigma",)])
@pytest.mark.usefixtures("each_backend")
def test_an_offset_changes_nothing(built, iris, shared):
    data, labels = np.round(iris[0].to_numpy() * 10), iris[1]
    near, far = (built("classifier", "multivariate_normal", shared).fit(data + shift, labels) for shift in (0, 1e9))
    assert far.params["Sigma"] == pytest.approx(near.params["Sigma"], rel=1e-9)
    assert far.predict_proba(data + 1e9) == pytest.approx(near.predict_proba(data), abs=1e-6)


def test_zero_log_zero(built):
    fit = built("classifier", "bernoulli+").fit([(1, 0), (1, 1), (0, 1), (0, 0), (1, 1)], [0, 0, 1, 1, 1])
    assert fit.predict_proba([(1, 1)])[0] == pytest.approx([0.6, 0.4])
    assert fit.predict([(0, 0)]).tolist() == [1]
    narrow = built("classifier", "bernoulli+").fit([(1, 0), (0, 0)], ["a", "b"])
    with pytest.raises(sg.SymgenError, match="row 1.*every class.*prior"):
        narrow.predict([(1, 0), (1, 1)])


def test_singular_shared_covariance(built):
    data = np.array([(0, 1), (0, 2), (0, 4), (1, 2), (1, 3), (1, 5)])
    with pytest.raises(sg.SymgenError, match="no spread in column 0"):
        built("classifier", "multivariate_normal", ("Sigma",)).fit(data, data[:, 0])


def test_dependent_columns_within_the_classes(built, iris):
    data = iris[0].assign(total=iris[0].sum(axis=1))
    with pytest.raises(sg.SymgenError, match="'total' of x are linearly dependent"):
        built("classifier", "multivariate_normal", ("Sigma",)).fit(data, iris[1])


@pytest.mark.parametrize(
    ("data", "labels", "options", "message"),
    [
        ([1, 2, 3, 3], "aabb", {}, "class 'b'.*all equal"),
        ([1, 2, np.nan, 4], "aabb", {}, "row 2.*missing"),
        ([1, 2, 3, 4], "aab", {}, "4 rows and 3 labels"),
        ([1, 2, 3, 4], "aaaa", {}, "only one class"),
        ([1, 2, 3, 4], ["a", "a", None, "b"], {}, "row 2.*missing"),
        ([1, 2, 3, 4], "aabb", {"classes": "abc"}, "class 'c'.*no row"),
        ([1, 2, 3, 4], "aabb", {"classes": "ac"}, "row 2.*not among"),
        ([1, 2, 3, 4], "aabb", {"proportions": [0.5, 0.6]}, "sum to one"),
        ([1, 2, 3, 4], "aabb", {"loss": [0, 1]}, "2 x 2"),
    ],
)
def test_refusals(built, data, labels, options, message):
    with pytest.raises(sg.SymgenError, match=message):
        built("classifier", "normal").fit(data, list(labels), **options)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_new_rows_are_checked(built, iris, value):
    data = iris[0].to_numpy(copy=True)
    fit = built("classifier", "multivariate_normal", ("Sigma",)).fit(data, iris[1])
    data[77, 2] = value
    with pytest.raises(sg.SymgenError, match="row 77.*column 2"):
        fit.predict(data)


def test_supports_stay_in_the_rule(built):
    fit = built("classifier", "uniform").fit([0, 4, 3, 5], [0, 0, 1, 1])
    assert fit.predict_proba([1, 3.5, 4.5]) == pytest.approx(np.array([[1, 0], [1 / 3, 2 / 3], [0, 1]]))
    assert fit.bayes_error() == pytest.approx(1 / 8, abs=1e-8)
    with pytest.raises(sg.SymgenError, match="every class"):
        fit.predict([6])


def test_proportions_and_losses_move_the_threshold(built):
    stated = {"mu": [0, 2], "sigma": 1, "classes": ["well", "ill"]}
    estimator, threshold = built("classifier", "normal", ("sigma",)), 1 - np.log(9) / 2
    for options in ({"proportions": {"ill": 0.9, "well": 0.1}}, {"loss": [[0, 1], [9, 0]]}):
        fit = estimator.with_params(**stated, **options)
        assert fit.predict([threshold - 1e-9, threshold + 1e-9]).tolist() == ["well", "ill"]
    assert fit.bayes_error() == pytest.approx(stats.norm.sf(threshold) / 2 + 4.5 * stats.norm.cdf(threshold - 2))
    assert fit.bayes_error().method == "closed form"


def test_bayes_error_that_lies_between_two_distant_classes(built):
    """Duda, Hart and Stork's example, whose boundary is a parabola far out in both classes' tails."""
    fit = built("classifier", "multivariate_normal").with_params(
        mu=[[3, 6], [3, -2]], Sigma=[np.diag([0.5, 2]), 2 * np.eye(2)]
    )
    first, second, spread = stats.norm(3, 0.5**0.5), stats.norm(3, 2**0.5), 2**0.5

    def wrong(x):
        boundary = 2 + (second.logpdf(x) - first.logpdf(x)) / 4
        return first.pdf(x) * stats.norm.cdf(boundary, 6, spread) + second.pdf(x) * stats.norm.sf(boundary, -2, spread)

    assert fit.bayes_error() == pytest.approx(integrate.quad(wrong, -15, 21)[0] / 2, rel=2e-4)


def test_a_markov_chain_for_each_class(built):
    chains = [[0, 0, 0, 1, 1, 1, 0, 0], [1, 1, 1, 0, 0], [0, 1, 0, 1, 1, 0, 0, 1]]

    def steps(chains):
        rows = {"x": np.concatenate([c[1:] for c in chains]), "prev": np.concatenate([c[:-1] for c in chains])}
        return rows, [len(chain) - 1 for chain in chains]

    rows, lengths = steps(chains)
    fit = built("classifier", "markov_chain").fit(rows, ["slow", "slow", "fast"], lengths=lengths)
    assert fit.params["A"] == pytest.approx(
        np.array([[[1 / 4, 3 / 4], [2 / 3, 1 / 3]], [[4 / 5, 1 / 5], [1 / 3, 2 / 3]]])
    )
    rows, lengths = steps([[0, 1, 0], [0, 0]])
    fast = np.array([3 / 4 * 2 / 3, 1 / 4]) / 3
    slow = np.array([1 / 5 * 1 / 3, 4 / 5]) * 2 / 3
    assert fit.predict_proba(rows, lengths=lengths)[:, 0] == pytest.approx(fast / (fast + slow))
    assert fit.predict(rows, lengths=lengths).tolist() == ["fast", "slow"]


def test_bayes_error_by_each_route(built):
    wide = built("classifier", "normal").with_params(mu=[0, 1], sigma=[1, 3], proportions=[0.3, 0.7])
    expected = integrate.quad(
        lambda x: min(0.3 * stats.norm.pdf(x), 0.7 * stats.norm.pdf(x, 1, 3)), -12, 12, limit=200
    )[0]
    assert wide.bayes_error() == pytest.approx(expected, rel=1e-7) and wide.bayes_error().method == "quadrature"
    counts = built("classifier", "poisson").with_params(values={"lambda": [2, 5]}).bayes_error()
    assert counts == pytest.approx(np.minimum(*(stats.poisson.pmf(range(60), rate) for rate in (2, 5))).sum() / 2)
    bits = built("classifier", "bernoulli+").with_params(p=[[0.2] * 3, [0.8] * 3]).bayes_error()
    assert bits == pytest.approx(stats.binom.sf(1, 3, 0.2)) and bits.method == counts.method == "exact sum"
    for size, method in ((2, "quadrature"), (5, "Monte Carlo")):
        error = (
            built("classifier", "normal+")
            .with_params(mu=np.zeros((2, size)), sigma=[[1] * size, [2] * size])
            .bayes_error()
        )
        edge = size * np.log(4) / 0.75
        expected = (stats.chi2.sf(edge, size) + stats.chi2.cdf(edge / 4, size)) / 2
        assert error.method == method and error == pytest.approx(expected, abs=4 * error.stderr + 1e-5)
    assert 0 < error.stderr < 1e-3


def test_the_error_between_two_spreads_about_a_known_mean():
    fit = sg.classifier(sg.catalog.normal.fix(mu=0)).compile().with_params(sigma=[1, 2], proportions=[0.5, 0.5])
    cut = np.sqrt(8 * np.log(2) / 3)
    assert fit.bayes_error() == pytest.approx(stats.norm.sf(cut) + stats.norm.cdf(cut / 2) - 0.5)


def test_standard_errors(built, iris):
    data, labels = iris[0].iloc[:, 0], iris[1]
    fit = built("classifier", "normal", ("sigma",)).fit(data, labels)
    assert fit.stderr["mu"] == pytest.approx(fit.params["sigma"] / np.sqrt([50] * 3), rel=1e-5)
    assert fit.stderr["sigma"] == pytest.approx(fit.params["sigma"] / np.sqrt(300), rel=1e-5)
    assert fit.stderr["proportions"] == pytest.approx(np.sqrt([2 / 9 / 150] * 3), rel=1e-5)
    low, high = built("classifier", "weibull").fit(data, labels).interval()["k"]
    alone = sg.mle(sg.catalog.weibull).compile().fit(data[:50]).interval()["k"]
    assert (low[0], high[0]) == pytest.approx(alone, rel=1e-5)
    assert "mu[setosa]" in repr(fit) and "proportions[setosa]" in repr(fit)


def test_pickle_and_export(built, iris, tmp_path):
    estimator = built("classifier", "multivariate_normal", ("Sigma",))
    fit = estimator.fit(*iris)
    module = runpy.run_path(estimator.save(tmp_path / "lda.py"))
    assert (
        "import sympy" not in (source := (tmp_path / "lda.py").read_text())
        and "symgen." not in source.split('"""', 2)[2]
    )
    for other in (pickle.loads(pickle.dumps(fit)), module["fit"](*iris)):
        assert other.predict_proba(iris[0]) == pytest.approx(fit.predict_proba(iris[0]))


@sg.using(threads=1)
def test_memory_does_not_grow_with_the_rows(built):
    random, peaks = np.random.default_rng(0), []
    for n in (300_000, 1_200_000):
        data, labels = random.normal(size=(n, 3)), random.integers(3, size=n)
        tracemalloc.start()
        output = built("classifier", "normal+").fit(data, labels).predict(data)
        peaks.append(tracemalloc.get_traced_memory()[1] - output.nbytes)
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize(
    ("name", "params", "distribution"),
    [
        ("bernoulli", {"p": [[0, 0.3, 1], [0.5, 0, 0.2], [0.4, 0.5, 0.6]]}, stats.bernoulli),
        ("poisson", {"lambda": [[0, 3, 1], [5, 0, 2], [4, 5, 6]]}, stats.poisson),
    ],
)
def test_parameters_on_an_end_rule_out_a_class_exactly(name, params, distribution):
    model = sg.classifier(sg.independent(getattr(sg.catalog, name))).compile().with_params(values=params)
    rows = np.array(list(np.ndindex(2, 2, 2)))[::-1]
    expected = distribution.logpmf(rows[:, None], *params.values()).sum(axis=2) - np.log(3)
    assert model.log_joint(rows) == pytest.approx(expected, rel=1e-13)
    assert (model.predict(rows) == expected.argmax(axis=1)).all()
    with pytest.raises(sg.SymgenError, match="row 1"):
        model.predict([[0, 0, 0], [0, np.nan, 0]])
