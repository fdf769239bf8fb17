"""Standard errors, intervals and tests, against closed forms and a separate optimiser."""

import copy
import pickle

import numpy as np
import pytest
import sympy as sp
from scipy import optimize, stats

import symgen as sg
from benchmarks.coverage import coverage
from symgen.runtime.estimator import Estimator

random = np.random.default_rng(11)
REAL, POSITIVE = random.normal(3, 2, 21), random.gamma(3, 1.5, 21)
DESIGN = np.column_stack([np.ones(21), random.normal(size=(21, 2))])
DROP = stats.chi2.ppf(0.95, 1) / 2
x, y, a, b = sp.symbols("x y a b")


def fitted(family, data, **values):
    return sg.mle(family).compile().fit(data, **values)


def test_the_normal_has_its_textbook_errors_and_intervals(compiled):
    fit, n = compiled("normal").fit(REAL), len(REAL)
    mean, sigma = REAL.mean(), REAL.std()
    assert fit.covariance == pytest.approx(np.diag([1, 0.5]) * sigma**2 / n, rel=1e-9, abs=1e-10)
    reach = sigma * np.sqrt(np.expm1(2 * DROP / n))
    assert fit.interval()["mu"] == pytest.approx((mean - reach, mean + reach), rel=1e-7)
    assert fit.interval(0.9, "wald")["mu"] == pytest.approx(stats.norm(mean, sigma / n**0.5).interval(0.9))
    exact = fit.interval(method="exact")
    assert exact["mu"] == pytest.approx(stats.t(n - 1, mean, stats.sem(REAL)).interval(0.95))
    assert exact["sigma"] == pytest.approx(sigma * np.sqrt(n / stats.chi2(n - 1).ppf([0.975, 0.025])))


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-60), (0, 1e60)])
@pytest.mark.parametrize("name", ["normal", "cauchy", "laplace", "uniform"])
def test_intervals_follow_the_units(compiled, name, shift, scale):
    plain, moved = compiled(name).fit(REAL), compiled(name).fit(shift + scale * REAL)
    for key, ends in plain.interval().items():
        found = (np.array(moved.interval()[key]) - moved.params[key]) / scale
        assert found == pytest.approx(np.array(ends) - plain.params[key], rel=1e-4, abs=1e-6)
        assert moved.stderr[key] / scale == pytest.approx(plain.stderr[key], rel=1e-3)


@pytest.mark.parametrize("rows", [3, 21])
@pytest.mark.parametrize("name", ["gamma", "weibull", "gumbel", "laplace", "lognormal", "inverse_gamma"])
def test_the_profile_has_fallen_by_the_critical_amount_at_each_end(compiled, name, rows):
    estimator, data = compiled(name), POSITIVE[:rows]
    fit = estimator.fit(data)
    for held, other in (list(fit.params), list(fit.params)[::-1]):
        for end in fit.interval()[held]:

            def loss(t, held=held, other=other, end=end):
                value = t if other == "mu" else np.exp(t)
                return -estimator.log_likelihood(data, values={held: end, other: value})

            best = optimize.minimize_scalar(loss, bracket=(0.5, 1), tol=1e-12).fun
            assert fit.log_likelihood + best == pytest.approx(DROP, abs=1e-4)
            assert fit.profile(held, end) == pytest.approx(-best, abs=1e-4)


def test_no_successes_in_twenty(compiled):
    fit = compiled("bernoulli").fit([0] * 20)
    assert fit.interval()["p"] == pytest.approx((0, 0.0915691), abs=1e-7)
    assert fit.interval(method="exact")["p"] == pytest.approx((0, 0.1684335), abs=1e-7)
    assert compiled("bernoulli").fit([1] * 20).interval()["p"] == pytest.approx((1 - 0.0915691, 1), abs=1e-7)
    assert np.isnan(fit.stderr["p"])
    with pytest.raises(sg.SymgenError, match="p has no Wald interval"):
        fit.interval(method="wald")


@pytest.mark.parametrize(
    ("name", "data", "weights", "expected"),
    [
        ("bernoulli", [0, 1], [13, 7], (stats.beta.ppf(0.025, 7, 14), stats.beta.ppf(0.975, 8, 13))),
        ("bernoulli", [0, 1], [1e6, 2], (stats.beta.ppf(0.025, 2, 1e6 + 1), stats.beta.ppf(0.975, 3, 1e6))),
        ("poisson", [3, 0, 5, 9], None, (stats.gamma.ppf(0.025, 17) / 4, stats.gamma.ppf(0.975, 18) / 4)),
        ("poisson", [0, 0], None, (0, -np.log(0.025) / 2)),
        ("geometric", [1, 4, 7], None, (stats.beta.ppf(0.025, 3, 10), stats.beta.ppf(0.975, 3, 9))),
        ("exponential", POSITIVE, None, stats.gamma(21, scale=1 / POSITIVE.sum()).interval(0.95)),
        ("half_normal", [1, 2], None, np.sqrt(5 / stats.chi2(2).ppf([0.975, 0.025]))),
    ],
)
def test_exact_intervals_are_the_classical_ones(compiled, name, data, weights, expected):
    (found,) = compiled(name).fit(data, weights=weights).interval(method="exact").values()
    assert found == pytest.approx(expected, rel=1e-4 if name == "half_normal" else 1e-6)


def test_an_edge_has_the_interval_of_its_own_distribution(compiled):
    n, low, high = len(POSITIVE), POSITIVE.min(), POSITIVE.max()
    fit = compiled("uniform_scale").fit(POSITIVE)
    assert fit.interval()["theta"] == pytest.approx((high, high / 0.05 ** (1 / n)))
    assert fit.stderr["theta"] == pytest.approx(high / n)
    assert fit.test(theta=1.1 * high).p_value == pytest.approx(1.1**-n)
    assert fit.test(theta=0.9 * high).p_value == 0
    growth = 0.05 ** (-1 / (n - 1)) - 1
    assert compiled("uniform").fit(POSITIVE).interval()["b"] == pytest.approx((high, high + growth * (high - low)))
    shifted = compiled("shifted_exponential").fit(POSITIVE)
    assert shifted.interval()["mu"] == pytest.approx((low - growth * (POSITIVE.mean() - low), low))
    assert shifted.stderr["lambda"] == pytest.approx(shifted.params["lambda"] / n**0.5)


def test_an_edge_that_also_shapes_the_density():
    family = sg.Family((1 + x / a) / (3 * a / 2), data={x: sp.Interval(0, a)}, params={a: sg.Positive})
    low, high = fitted(family, [0.5, 2, 3]).interval()["a"]
    assert low == 3
    assert ((3 / high + (3 / high) ** 2 / 2) / 1.5) ** 3 == pytest.approx(0.05)


def test_a_parameter_that_two_edges_decide():
    family = sg.Family(1 / (2 * b), data={x: sp.Interval(a - b, a + b)}, params={a: sg.Real, b: sg.Positive})
    fit, n = fitted(family, REAL), len(REAL)
    half, intervals = np.ptp(REAL) / 2, fit.interval()
    assert np.ptp(intervals["a"]) / 2 == pytest.approx(half * (0.05 ** (-1 / (n - 1)) - 1), rel=1e-3)
    assert intervals["b"] == pytest.approx((half, half / stats.beta.ppf(0.05, n - 1, 2)), rel=1e-2)


def test_a_whole_number_at_an_edge():
    family = sg.Family(1 / a, data={x: sp.Range(1, a + 1)}, params={a: sp.S.Naturals})
    assert fitted(family, [19, 40, 42, 60]).interval()["a"] == (60, np.floor(60 / 0.05**0.25))


def test_a_kink_takes_its_error_from_the_scores(compiled):
    for data in (REAL, REAL[:20]):
        fit = compiled("laplace").fit(data)
        assert list(fit.stderr.values()) == pytest.approx([fit.params["b"] / len(data) ** 0.5] * 2, rel=1e-4)


def test_an_interval_may_reach_the_end_of_the_space(compiled):
    assert compiled("negative_binomial").fit([0, 1, 1, 2, 2, 3, 4, 6]).interval()["r"][1] == np.inf
    weak = compiled("von_mises").fit([0, 1, 2, 3.5, 5]).interval()
    assert (weak["kappa"][0], np.ptp(weak["mu"])) == pytest.approx((0, 2 * np.pi))


def test_a_share_has_the_interval_of_its_own_count(compiled):
    counts = [12, 0, 1, 7]
    fit = compiled("categorical").fit(range(4), weights=counts, categories=range(4))
    alone = [compiled("bernoulli").fit([1, 0], weights=[k, 20 - k]).interval()["p"] for k in counts]
    assert np.transpose(fit.interval()["p"]) == pytest.approx(np.array(alone), abs=1e-6)
    p, seen = fit.params["p"], np.ix_([0, 2, 3], [0, 2, 3])
    assert fit.covariance[seen] == pytest.approx((np.diag(p) - np.outer(p, p))[seen] / 20)


def test_a_curved_constraint_is_kept():
    family = sg.Family(
        a * b * sp.exp(-a * x - b * y),
        data={x: sg.Positive, y: sg.Positive},
        params={a: sg.Positive, b: sg.Positive},
        constraints=[sp.Eq(a * b, 1)],
    )
    # On the constraint the log-likelihood is -10 (a + 4/a).
    fit = fitted(family, [[0.5, 3], [1.5, 5]], weights=[5, 5])
    assert fit.covariance == pytest.approx(np.outer([1, -0.25], [1, -0.25]) / 10, rel=1e-5)
    assert fit.interval()["a"] == pytest.approx(np.sort(np.roots([1, -4 - DROP / 10, 4])), rel=1e-5)


def test_a_covariance_matrix_of_nearly_equal_columns(compiled):
    data = np.column_stack([REAL, 1e3 * (REAL + 1e-3 * POSITIVE)])
    fit = compiled("multivariate_normal").fit(data)
    sigma, alone = fit.params["Sigma"], compiled("normal_variance").fit(REAL).interval()
    variances = (sigma**2 + np.outer(sigma.diagonal(), sigma.diagonal())) / 21
    assert fit.stderr["Sigma"] == pytest.approx(np.sqrt(variances), rel=1e-5)
    assert fit.covariance.shape == (6, 6)
    assert [end[0, 0] for end in fit.interval()["Sigma"]] == pytest.approx(alone["sigma2"], rel=1e-5)
    assert [end[0] for end in fit.interval()["mu"]] == pytest.approx(alone["mu"], rel=1e-5)


def test_regression_has_students_intervals(compiled):
    fit = compiled("linear_regression").fit(REAL, x=DESIGN)
    errors = fit.params["sigma"] * np.sqrt(np.linalg.inv(DESIGN.T @ DESIGN).diagonal() * 21 / 18)
    expected = stats.t(18, fit.params["w"], errors).interval(0.95)
    assert np.array(fit.interval(method="exact", params="w")["w"]) == pytest.approx(np.array(expected))


def test_likelihood_ratio_tests(compiled):
    fit, n = compiled("normal").fit(REAL), len(REAL)
    statistic = n * np.log(np.mean((REAL - 2) ** 2) / REAL.var())
    expected = pytest.approx((statistic, 1, stats.chi2.sf(statistic, 1)))
    assert fit.test(mu=2) == expected
    assert fit.test(fitted(sg.catalog.normal.fix("mu"), REAL, mu=2)) == expected
    assert fit.test(fitted(sg.catalog.normal.fix(mu=2), REAL)) == expected
    assert fit.test(mu=2, sigma=1).df == 2
    shares = compiled("categorical").fit(range(3), weights=[10, 20, 33]).test(p=1 / 3)
    reference = stats.power_divergence([10, 20, 33], lambda_=0)
    assert shares == pytest.approx((reference.statistic, 2, reference.pvalue))
    regression = compiled("linear_regression")
    full, small = regression.fit(REAL, x=DESIGN), regression.fit(REAL, x=DESIGN[:, :1])
    assert full.test(w=[np.nan, 0, 0]) == pytest.approx(full.test(small))
    on_end = compiled("nakagami").fit(POSITIVE).test(m=0.5)
    assert on_end.p_value == pytest.approx(stats.chi2.sf(on_end.statistic, 1) / 2)


@pytest.mark.parametrize("name", ["gamma", "weibull", "laplace"])
def test_a_changed_array_changes_no_interval(compiled, name):
    data, weights = POSITIVE.copy(), np.ones(21)
    fit = compiled(name).fit(data, weights=weights)
    data[:], weights[3] = 1, 50
    assert fit.interval()[next(iter(fit.params))] == pytest.approx(
        next(iter(compiled(name).fit(POSITIVE).interval().values()))
    )


def test_a_large_array_that_has_changed_is_refused(compiled):
    data = np.random.default_rng(0).laplace(size=2**20 + 5)
    fit = compiled("laplace").fit(data)
    assert fit.stderr["mu"] == pytest.approx(2**-10, rel=0.01)
    data[[5, 6]] *= -1
    with pytest.raises(sg.SymgenError, match="changed since the fit"):
        fit.interval()


def test_a_pickle_has_no_rows(compiled):
    data = np.random.default_rng(0).weibull(2, 20_000)
    needy, summarised = compiled("weibull").fit(data), compiled("gamma").fit(data)
    interval, text = needy.interval(), pickle.dumps(needy)
    assert len(text) < data.nbytes / 8
    assert pickle.loads(text).interval() == interval
    with pytest.raises(sg.SymgenError, match="pickled"):
        pickle.loads(text).interval(0.9)
    assert copy.deepcopy(needy).interval(0.9) == needy.interval(0.9)
    assert pickle.loads(pickle.dumps(summarised)).interval() == summarised.interval()
    chunks = sum(map(compiled("gamma").statistics, np.split(data, 4)))
    assert compiled("gamma").fit(chunks).stderr == pytest.approx(summarised.stderr)


def test_a_fit_prints_its_errors(compiled):
    lines = repr(compiled("normal").fit([1, 3])).splitlines()
    assert lines[3].split() == ["mu", "2", "0.7071"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.interval(95), "between 0 and 1"),
        (lambda fit: fit.interval(method="bootstrap"), "no method"),
        (lambda fit: fit.interval(method="exact"), "No exact interval"),
        (lambda fit: fit.interval(params="rate"), "no parameter rate"),
        (lambda fit: fit.test(alpha=-1), "outside its space"),
        (lambda fit: fit.test(alpha=0), "outside its space"),
        (lambda fit: fit.test(), "nothing to fix"),
        (lambda fit: fit.test(fit), "some parameters fixed"),
    ],
)
def test_refusals(compiled, call, words):
    with pytest.raises(sg.SymgenError, match=words):
        call(compiled("gamma").fit(POSITIVE))


@pytest.mark.parametrize(("name", "truth"), [("gamma", (0.5, 2)), ("pareto", (1, 2)), ("exponential", (3,))])
@pytest.mark.sweep
def test_coverage(compiled, name, truth):
    found = coverage(compiled(name), truth, 500, seed=0)
    assert ((found.covered > 0.92) & (found.covered < 0.98)).all()


def test_an_estimate_at_a_corner_of_its_constraint():
    c = sp.Symbol("c")
    family = sg.Family(
        sp.Piecewise((a, sp.Eq(x, 0)), (b, sp.Eq(x, 1)), (c, True)),
        data={x: sp.Range(3)},
        params=dict.fromkeys([a, b, c], sg.UnitInterval),
        constraints=[sp.Eq(a + b + c, 1)],
    )
    assert fitted(family, [0] * 20).interval()["b"] == pytest.approx((0, 0.0915691), abs=1e-6)


def test_copies_take_their_intervals_from_statistics(compiled):
    estimator = sg.mle(sg.independent(sg.catalog.gamma)).compile()
    fit = estimator.fit(estimator.statistics(np.column_stack([REAL**2, POSITIVE])))
    expected = compiled("gamma").fit(POSITIVE).interval()["beta"]
    assert [end[1] for end in fit.interval()["beta"]] == pytest.approx(expected, rel=1e-5)


def test_a_steep_shape_does_not_overflow(compiled):
    near, far = (compiled("weibull").fit(np.array([282, 283, 285, 286]) * unit) for unit in (1 / 280, 1e3))
    assert far.interval()["k"] == pytest.approx(near.interval()["k"], rel=1e-5)


def test_a_prior_is_part_of_what_is_profiled():
    class Shrunk(Estimator):
        """A standard normal prior on the mean."""

        def solve(self, totals, rows):
            (mean,), height = super().solve(totals, rows)
            return [mean * totals.n / (totals.n + 1)], height

        def log_prior(self, params, constants):
            return -(params[0] ** 2) / 2

    fit = Shrunk(sg.mle(sg.catalog.normal.fix(sigma=1)).compile().kernels).fit(REAL)
    assert fit.stderr["mu"] == pytest.approx(22**-0.5)
    assert fit.interval()["mu"] == pytest.approx(stats.norm(REAL.sum() / 22, 22**-0.5).interval(0.95))


def test_a_nearly_flat_ridge(compiled):
    fit = compiled("negative_binomial").fit([0, 1, 2], weights=[38, 10, 2])
    low, high = fit.interval()["r"]
    fixed = fitted(sg.catalog.negative_binomial.fix("r"), [0, 1, 2], weights=[38, 10, 2], r=low)
    assert (fit.log_likelihood - fixed.log_likelihood, high) == pytest.approx((DROP, np.inf), rel=1e-4)


def test_the_standard_error_where_both_ends_move():
    x, theta = sp.symbols("x theta")
    family = sg.Family(1 / theta, data={x: sp.Interval(theta, 2 * theta)}, params={theta: sg.Positive})
    # The estimate is half the maximum, which falls short of its end by an exponential amount with the mean theta/n.
    fit = sg.mle(family).compile().fit(np.linspace(2.01, 3.98, 200))
    assert fit.stderr["theta"] == pytest.approx(1.99 / 400, rel=1e-3)
    k = sp.Symbol("k")
    density = k * x ** (k - 1) / ((2**k - 1) * theta**k)
    family = sg.Family(density, data={x: sp.Interval(theta, 2 * theta)}, params={theta: sg.Positive, k: sg.Positive})
    fit = sg.mle(family).compile().fit(np.linspace(2.01**2, 3.98**2, 200) ** 0.5)
    at_the_end = float(density.subs({x: 3.98, theta: 1.99, k: fit.params["k"]}))
    assert fit.stderr["theta"] == pytest.approx(1 / (2 * 200 * at_the_end), rel=1e-3)


@pytest.mark.parametrize("waits", [[1.0, 3.0], [0.2, 0.5, 4.0]])
def test_an_exact_interval_from_a_few_observations(compiled, waits):
    ends = np.array(stats.gamma.interval(0.95, len(waits))) / sum(waits)
    assert compiled("exponential").fit(waits).interval(0.95, "exact")["lambda"] == pytest.approx(ends, rel=2e-6)


@pytest.mark.parametrize("level", [0.95, 0.999, 0.9999])
def test_an_exact_interval_from_one_observation(level):
    fit = sg.mle(sg.catalog.normal.fix(mu=0)).compile().fit([1.5])
    ends = 1.5 / np.sqrt(stats.chi2.interval(level, 1))[::-1]
    assert fit.interval(level, "exact")["sigma"] == pytest.approx(ends, rel=1e-4)
    with pytest.raises(ValueError, match="Use a level up to"):
        fit.interval(1 - 1e-7, "exact")
