import pickle
import runpy
import tracemalloc
import warnings

import numpy as np
import pytest
import sympy as sp
from scipy import optimize, special, stats
from sklearn.mixture import GaussianMixture

import symgen as sg
from tests.invented import invent


@pytest.mark.parametrize(
    ("name", "shared", "column", "optimum"),
    [
        ("multivariate_normal", (), None, -1130.2639601847),
        ("diagonal_normal", (), None, -1147.8063525),
        ("multivariate_normal", ("Sigma",), None, -1140.1867594),
        ("normal", (), "eruptions", -276.3600405),
        ("normal", (), "waiting", -1034.0017498),
    ],
)
@pytest.mark.sweep
def test_old_faithful_from_every_seed(built, faithful, name, shared, column, optimum):
    for seed in range(20):
        fit = built("mixture", name, shared).fit(
            faithful[column] if column else faithful, components=2, seed=seed, starts=3
        )
        assert fit.log_likelihood == pytest.approx(optimum, abs=6e-8)
        assert (np.diff(fit.history) > -1e-10).all() and fit.history[-1] == fit.log_likelihood


@pytest.mark.parametrize("size", [200, 5000])
def test_a_mixture_that_is_not_identifiable_is_refused(built, size):
    random = np.random.default_rng(0)
    estimator, chances = built("mixture", "binomial"), np.where(random.random(size) < 0.5, 0.15, 0.85)
    for start in (None, {"p": [0.2, 0.7]}):
        with pytest.raises(sg.SymgenError, match="no unique estimate with 2 components"):
            estimator.fit(random.binomial(2, chances), 2, m=2, start=start)
    assert estimator.fit(random.binomial(3, chances), 2, m=3).params["p"] == pytest.approx([0.15, 0.85], abs=0.07)


def test_more_components_than_the_data_need_still_converge(built):
    """SQUAREM alone is still creeping after 1,800 steps from here."""
    data = np.random.default_rng(3).normal(size=1000)
    start = {"mu": np.quantile(data, [0.1, 0.3, 0.5, 0.7, 0.9]), "sigma": [0.6] * 5}
    fit = built("mixture", "normal").fit(data, start=start)
    joint = fit.proportions * stats.norm.pdf(data[:, None], *fit.params.values())
    shares = joint / joint.sum(axis=1, keepdims=True)
    assert shares.T @ data / shares.sum(axis=0) == pytest.approx(fit.params["mu"], abs=1e-9)
    assert len(fit.history) < 300 and (np.diff(fit.history) > -1e-10).all()


def test_old_faithful_has_converged(built, faithful):
    fit = built("mixture", "multivariate_normal").fit(faithful, components=2)
    assert fit.proportions == pytest.approx([0.35587286, 0.64412714], abs=6e-9)
    assert fit.params["mu"].ravel() == pytest.approx([2.03638845, 54.4785164, 4.28966197, 79.9681152], rel=4e-9)
    assert fit.params["Sigma"][1].ravel() == pytest.approx([0.16996844, 0.9406093, 0.9406093, 36.046211], rel=6e-8)
    assert fit.bic == pytest.approx(11 * np.log(272) - 2 * fit.log_likelihood)


@pytest.mark.parametrize(
    ("name", "shared", "kind", "spread"),
    [
        ("multivariate_normal", (), "full", {"Sigma": [np.eye(3)] * 3}),
        ("multivariate_normal", ("Sigma",), "tied", {"Sigma": np.eye(3)}),
        ("diagonal_normal", (), "diag", {"v": np.ones((3, 3))}),
        ("isotropic_normal", (), "spherical", {"sigma": np.ones(3)}),
    ],
)
def test_each_step_is_scikit_learns(built, name, shared, kind, spread):
    random = np.random.default_rng(1)
    data = random.normal(size=(400, 3)) + 2 * random.integers(3, size=(400, 1))
    ((key, first),) = spread.items()
    for steps in (1, 2, 7):
        peer = GaussianMixture(
            3,
            covariance_type=kind,
            reg_covar=0,
            max_iter=steps,
            tol=0,
            means_init=data[:3],
            weights_init=[0.2, 0.3, 0.5],
            precisions_init=first,
        )
        with warnings.catch_warnings(action="ignore"):
            peer.fit(data)
        start = {"mu": data[:3], "proportions": [0.2, 0.3, 0.5], **spread}
        fit = built("mixture", name, shared).fit(data, components=3, start=start, steps=steps)
        assert fit.params["mu"] == pytest.approx(peer.means_, rel=1e-10)
        assert fit.params[key] ** (1 + (key == "sigma")) == pytest.approx(peer.covariances_, rel=1e-10)
        assert fit.log_likelihood == pytest.approx(peer.score(data) * 400, rel=1e-12)
        assert fit.predict_proba(data) == pytest.approx(peer.predict_proba(data)) and not fit.converged
        assert fit.aic == pytest.approx(peer.aic(data)) and len(fit.history) == steps + 1


def assert_as_high_as_an_optimiser(fit, log_density, truth):
    """`truth` has a row of parameters for each of two components."""
    truth = np.array(truth, float)

    def height(point):
        with np.errstate(all="ignore"):
            parts = [
                log_density(*own) + special.log_expit(sign * point[0])
                for own, sign in zip(point[1:].reshape(truth.shape), (1, -1), strict=True)
            ]
            return np.nan_to_num(np.logaddexp(*parts).sum(), nan=-1e10, neginf=-1e10)

    found = np.hstack([np.reshape(value, (2, -1)) for value in fit.params.values()])
    assert height(np.array([special.logit(fit.proportions[0]), *found.ravel()])) == pytest.approx(
        fit.log_likelihood, abs=1e-7
    )
    assert fit.log_likelihood > -optimize.minimize(lambda point: -height(point), [0, *truth.ravel()]).fun - 1e-7


@pytest.mark.parametrize(
    ("name", "distribution", "truth"),
    [
        ("poisson", stats.poisson, [[2], [7]]),
        ("exponential", lambda rate: stats.expon(scale=1 / rate), [[0.2], [3]]),
        ("gamma", lambda shape, rate: stats.gamma(shape, scale=1 / rate), [[3, 2], [20, 3]]),
        ("weibull", lambda shape, scale: stats.weibull_min(shape, scale=scale), [[2, 1], [5, 4]]),
        ("von_mises", lambda centre, focus: stats.vonmises(focus, centre), [[3, 4], [0.5, 8]]),
        ("normal", stats.norm, [[0, 1], [0, 5]]),
    ],
)
@pytest.mark.sweep
def test_scalar_families(built, name, distribution, truth):
    data = np.concatenate([distribution(*own).rvs(150, random_state=k) for k, own in enumerate(truth)])
    fit = built("mixture", name).fit(data, components=2, starts=5)
    assert_as_high_as_an_optimiser(
        fit, lambda *own: getattr(distribution(*own), "logpmf" if name == "poisson" else "logpdf")(data), truth
    )


def test_independent_bernoullis(built):
    truth = [[0.8, 0.7, 0.2, 0.6, 0.3], [0.2, 0.3, 0.7, 0.3, 0.8]]
    data = np.random.default_rng(0).random((400, 5)) < np.repeat(truth, 200, axis=0)
    fit = built("mixture", "bernoulli+").fit(data, components=2)
    assert_as_high_as_an_optimiser(fit, lambda *p: stats.bernoulli.logpmf(data, p).sum(axis=1), truth)


def test_two_lines_that_cross(built):
    random = np.random.default_rng(0)
    x = np.column_stack([np.ones(200), random.uniform(-3, 3, 200)])
    y = np.repeat([2, -1], 100) * x[:, 1] + random.normal(0, 0.4, 200)
    fit = built("mixture", "linear_regression").fit(y, components=2, x=x)
    assert_as_high_as_an_optimiser(
        fit, lambda a, b, s: stats.norm.logpdf(y, x @ [a, b], s), [[0, 2, 0.4], [0, -1, 0.4]]
    )
    assert (fit.predict(y, x=x) == np.repeat(fit.predict(y[:1], x=x[:1])[0] ^ np.array([0, 1]), 100)).mean() > 0.85


@pytest.mark.parametrize("seed", [0, 3])
def test_invented_families(seed):
    invented = invent(seed)
    single, (x,) = sg.mle(invented.family).compile(), invented.family.data
    truth = [list(invented.truth.values()), list(single.fit(np.sort(invented.data)[-25:]).params.values())]
    data = np.concatenate(
        [single.sample(150, seed=k, values=dict(zip(invented.truth, own, strict=True))) for k, own in enumerate(truth)]
    )
    density = sp.lambdify([x, *invented.truth], invented.family.density, ["scipy", "numpy"], dummify=True)
    fit = sg.mixture(invented.family).compile().fit(data, components=2, starts=4)
    assert_as_high_as_an_optimiser(fit, lambda *own: np.log(density(data.astype(float), *own)), truth)


def test_a_shared_parameter_that_the_others_depend_on(built):
    data = np.concatenate([stats.gamma(8, scale=scale).rvs(100, random_state=0) for scale in (1, 4)])
    fit = built("mixture", "gamma", ("alpha",)).fit(data, components=2, starts=2)

    def height(point):
        return np.log(
            np.array([point[0], 1 - point[0]]) @ stats.gamma.pdf(data, point[1], scale=1 / point[2:, None])
        ).sum()

    best = optimize.minimize(
        lambda point: -height(point), [0.5, 8, 1, 0.25], method="Nelder-Mead", options={"fatol": 1e-10}
    )
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-6) and fit.free_parameters == 4


def test_offset(built):
    fit = built("mixture", "normal_variance").fit(1e8 + np.array([0, 1, 2, 100, 101, 102]), components=2)
    assert fit.params["sigma2"] == pytest.approx([2 / 3, 2 / 3], rel=1e-12)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e12, 0), (1, 1e9)])
def test_units_change_nothing(built, faithful, scale, shift):
    plain, moved = (
        built("mixture", "normal").fit(data, components=2)
        for data in (faithful.waiting, faithful.waiting * scale + shift)
    )
    assert moved.params["sigma"] / scale == pytest.approx(plain.params["sigma"], rel=1e-6)


def test_weights_count_rows(built, faithful):
    values, counts = np.unique(faithful.waiting, return_counts=True)
    fit = built("mixture", "normal").fit([*values, np.nan], components=2, weights=[*counts, 0])
    assert fit.log_likelihood == pytest.approx(-1034.0017498, abs=6e-8) and fit.n == 272


def test_collapse(built):
    with pytest.raises(sg.SymgenError, match="collapsed.*shared=.*prior"):
        built("mixture", "normal").fit([1, 2, 3, 4, 5, 40], components=2)
    fit = built("mixture", "normal", ("sigma",)).fit([1, 2, 3, 4, 5, 40], components=2)
    assert fit.params["mu"] == pytest.approx([3, 40])


def test_components_that_come_together(built):
    with pytest.raises(sg.SymgenError, match="fewer components"):
        built("mixture", "poisson").fit([3, 4, 4, 5, 4, 3, 5, 4], components=2)


def test_an_end_of_the_support_cannot_move():
    with pytest.raises(sg.SymgenError, match=r"cannot move x_m.*fix\(x_m"):
        sg.mixture(sg.catalog.pareto)
    assert sg.mixture(sg.catalog.pareto.fix(x_m=1)).status == "closed"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "how many components"),
        ({"components": 2.5}, "how many components"),
        ({"components": 2, "steps": 3}, "Pass start="),
        ({"components": 2, "start": {"mean": [1, 2]}}, "no use for mean"),
        ({"components": 3, "start": {"mu": [1, 2]}}, "each component"),
        ({"start": {"mu": [1, 2], "sigma": [1, -1]}}, "outside its space"),
    ],
)
def test_refusals(built, options, message):
    with pytest.raises(sg.SymgenError, match=message):
        built("mixture", "normal").fit([1, 2, 4, 8, 9], **options)


def test_standard_errors(built, faithful):
    estimator, data = built("mixture", "normal"), faithful.waiting.to_numpy()
    fit = estimator.fit(data, components=2)
    best, steps = np.array([*fit.params["mu"], *fit.params["sigma"], fit.proportions[0]]), np.diag([1e-2] * 4 + [1e-3])

    def height(point):
        return estimator.log_likelihood(data, mu=point[:2], sigma=point[2:4], proportions=[point[4], 1 - point[4]])

    hessian = [
        [
            (height(best + a + b) - height(best + a - b) - height(best - a + b) + height(best - a - b))
            / (4 * a.sum() * b.sum())
            for a in steps
        ]
        for b in steps
    ]
    errors = np.concatenate(list(fit.stderr.values()))
    assert errors[:5] == pytest.approx(np.sqrt(np.linalg.inv(-np.array(hessian)).diagonal()), rel=1e-3)
    low, high = fit.interval(params="proportions")["proportions"]
    assert high[0] - low[0] == pytest.approx(3.92 * errors[4], rel=0.02)


def test_pickle_and_export(built, faithful, tmp_path):
    estimator = built("mixture", "multivariate_normal")
    fit = estimator.fit(faithful, components=2, starts=1)
    exported = runpy.run_path(estimator.save(tmp_path / "mix.py"))["fit"](faithful, components=2, starts=1)
    for other in (pickle.loads(pickle.dumps(fit)), exported):
        assert other.log_density(faithful).sum() == pytest.approx(fit.log_likelihood)


@sg.using(threads=1)
def test_memory_does_not_grow_with_the_rows(built):
    random, peaks = np.random.default_rng(0), []
    for n in (400_000, 1_600_000):
        data = random.normal(size=n) + 8 * random.integers(2, size=n)
        tracemalloc.start()
        built("mixture", "normal").fit(data, components=2, starts=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_a_symmetric_start_does_not_end_on_a_saddle():
    data = np.add.outer([-6, 0, 6], np.linspace(-1, 1, 30)).ravel()
    estimator = sg.mixture(sg.catalog.normal).compile()
    fit = estimator.fit(data, components=2, start={"mu": [-4, 4], "sigma": [3, 3]})
    assert fit.log_likelihood == pytest.approx(estimator.fit(data, components=2).log_likelihood)
    assert np.diff(fit.history).min() > -1e-9
