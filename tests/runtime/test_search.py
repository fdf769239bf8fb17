"""What a numerical search finds, and what it says when it finds nothing."""

import pickle

import numpy as np
import pytest
import sympy as sp
from scipy import optimize, special, stats
from sklearn.linear_model import Lasso

import symgen as sg
from tests.curves import CURVES
from tests.scipy_families import CASES

pytestmark = pytest.mark.slow

x, y, t, a, b, c, m, p, s, d, k, lam = sp.symbols("x y t a b c m p s d k lam")
R, P, rng = sg.Real, sg.Positive, np.random.default_rng
row, w, u, v = (sp.MatrixSymbol(name, size, 1) for name, size in zip("xwuv", (d, d, k, k), strict=True))
eta, other_eta = sp.Trace(w.T * row), sp.Trace(v.T * u)


def estimator_of(density, data, params, **more):
    return sg.mle(sg.Family(density, data=data, params=params, **more)).compile()


def bell(residual, scale=s):
    return sp.exp(-(residual**2) / (2 * scale**2)) / sp.sqrt(2 * sp.pi * scale**2)


def poisson(mean):
    return sp.exp(-mean) * mean**y / sp.factorial(y)


def refusal_of(fit, *data, **values):
    with pytest.raises(ValueError) as caught:
        fit(*data, **values)
    return caught.value


class TestFirstValues:
    def test_they_reach_a_peak_too_narrow_to_find(self):
        spike = estimator_of(bell(y - sp.exp(-((x - a**3 - a) ** 2)), 1), {y: R}, {a: R}, given={x: R})
        fit = spike.fit([0.5, 1, 0.5], x=30**3 + np.array([29, 30, 31]), start={a: 30.0001})
        assert fit.params["a"] == pytest.approx(30)

    @pytest.mark.parametrize("start", [{"mu": 1e9}, {"mu": -5, "gamma": 1e-9}, {}])
    def test_poor_ones_do_no_harm(self, compiled, start):
        data = 1e6 * np.array([1, 2, 2.5, 3, 9])
        assert compiled("cauchy").fit(data, start=start).params == pytest.approx(compiled("cauchy").fit(data).params)

    def test_they_count_as_a_start_where_ends_move(self):
        inside = 1 + a * x / s
        estimator = estimator_of(
            inside ** (-1 / a - 1) / s, {x: sp.Interval(0, -s / a)}, {s: P, a: sp.Interval.open(-1, 0)}
        )
        data = stats.genpareto(-0.3, scale=6).ppf(np.arange(0.5, 60) / 60)
        own, helped = estimator.fit(data), estimator.fit(data, start={"s": 9, "a": -0.2})
        assert helped.params == pytest.approx(own.params) and helped.starts.reached == own.starts.reached + 1

    @pytest.mark.parametrize(
        ("start", "message"),
        [({"k": -1}, "k = -1 is outside"), ({"z": 1}, "no use for z"), (3, "must map"), ({"k": [1, 2]}, "one number")],
    )
    def test_they_are_checked(self, compiled, start, message):
        with pytest.raises(ValueError, match=message):
            compiled("weibull").fit([1, 2, 3], start=start)

    def test_a_constant_may_be_called_start(self):
        start = sp.Symbol("start")
        estimator = estimator_of(bell(x - start - m, 1), {x: R}, {m: R}, known={start: R})
        assert estimator.fit([4, 6], start=3).params["m"] == 2

    def test_a_classifier_takes_one_for_each_class(self):
        estimator, data = sg.classifier(sg.catalog.cauchy).compile(), [1, 2, 2.5, 3, 9, 11, 12, 12.5, 13, 19]
        fit = estimator.fit(data, [0] * 5 + [1] * 5, start={"mu": [100, -100]})
        assert np.diff(fit.params["mu"]) == pytest.approx(10) and fit.starts.reached > 1
        with pytest.raises(ValueError, match="mu"):
            estimator.fit(data, [0] * 5 + [1] * 5, start={"mu": [1, 2, 3]})


class TestRefusals:
    def test_a_search_that_runs_away_claims_no_more(self, compiled):
        data = [3, 4, 4, 5, 4, 3, 5, 4]
        error = pickle.loads(pickle.dumps(refusal_of(compiled("negative_binomial").fit, data)))
        assert "did not converge" in str(error) and "exists" not in str(error)
        assert error.best.log_likelihood == pytest.approx(stats.poisson.logpmf(data, 4).sum(), abs=1e-4)
        assert compiled("negative_binomial").log_likelihood(data, **error.best.params) == pytest.approx(
            error.best.log_likelihood
        )

    def test_separation_is_shown(self, compiled):
        error = refusal_of(compiled("logistic_regression").fit, [0, 0, 1, 1], x=[[1, 0], [1, 1], [1, 2], [1, 3]])
        assert "No estimate of w exists" in str(error) and error.best.log_likelihood == pytest.approx(0, abs=1e-9)

    @pytest.mark.parametrize("name", ["logistic_regression", "probit_regression"])
    def test_separation_is_found_where_the_gradient_rounds_to_zero(self, compiled, name):
        random = np.random.default_rng(0)
        for offset in (0, 1e2, 1e4) * 3:
            x = np.column_stack([np.ones(20), random.normal(size=(20, 4))])
            labels = 1.0 * (x @ random.normal(size=5) > 0)
            error = refusal_of(compiled(name).fit, labels, x=x + offset * (np.arange(5) > 0))
            assert "keeps rising" in str(error)

    def test_a_mixture_that_collapses(self):
        error = refusal_of(sg.mixture(sg.catalog.normal).compile().fit, [1, 1, 1, 5, 5, 5], 2)
        assert sorted(error.best.params["mu"]) == pytest.approx([1, 5], abs=0.5)

    def test_a_hurdle_that_no_row_passes_is_flat(self):
        density = sp.Piecewise((p, sp.Eq(y, 0)), ((1 - p) * poisson(lam) / (1 - sp.exp(-lam)), True))
        estimator = estimator_of(density, {y: sg.Counts}, {p: sg.UnitInterval, lam: P})
        assert "every value fits equally well" in str(refusal_of(estimator.fit, [0] * 9))
        assert "lam approaches 0" in str(refusal_of(estimator.fit, [0, 1, 1]))

    def test_tied_rows_make_a_pole(self):
        density = (sp.sqrt(x / b) + sp.sqrt(b / x)) / (2 * x) * bell(sp.sqrt(x / b) - sp.sqrt(b / x))
        estimator = estimator_of(density, {x: P}, {s: P, b: P})
        for value in (3, 0.7):
            assert f"unbounded at b = {value}" in str(refusal_of(estimator.fit, [value] * 4))


class TestOverflowIsNoEvidence:
    def test_a_tail_that_underflows(self):
        density = c * bell(x - m) * (sp.erfc((x - m) / s / sp.sqrt(2)) / 2) ** (c - 1)
        data = stats.powernorm.rvs(4.4453652254590779, size=500, random_state=rng(20270102))
        fit = estimator_of(density, {x: R}, {c: P, m: R, s: P}).fit(data)
        assert fit.log_likelihood == pytest.approx(-508.894979, rel=1e-8)

    def test_a_power_that_overflows(self):
        density = c * a * (x / s) ** (-c - 1) / (1 + (x / s) ** -c) ** (a + 1) / s
        data = stats.burr.rvs(10.5, 4.3, size=500, random_state=rng(5))
        fit = estimator_of(density, {x: P}, {c: P, a: P, s: P}).fit(data)
        assert fit.log_likelihood == pytest.approx(224.734901, rel=1e-8)


class TestKinksOfAPrior:
    @pytest.mark.parametrize("prior", [2 - 4 * abs(p - sp.S.Half), 4 * sp.Min(p, 1 - p)])
    def test_a_corner(self, prior):
        tent = sg.Family(prior, data={p: sp.Interval.open(0, 1)}, params={})
        estimator = sg.posterior(sg.catalog.bernoulli, {"p": tent}).compile()
        assert estimator.fit([1, 0, 1, 0, 1]).params["p"] == pytest.approx(0.5, abs=1e-14)
        assert estimator.fit([1] * 9 + [0]).params["p"] == pytest.approx(9 / 11)

    def test_a_lasso_with_many_zeros(self):
        lasso = sg.posterior(sg.catalog.linear_regression.fix(sigma=1), {"w": sg.catalog.laplace.fix(mu=0)}).compile()
        for count, width, units in [(2000, 40, 1), (20, 30, 1), (200, 10, 10.0 ** np.arange(-5, 5))]:
            rows = rng(2).normal(size=(count, width))
            targets, rows = rows[:, :8].sum(axis=1) / 6 + rng(3).normal(size=count), rows * units
            expected = Lasso(0.05, fit_intercept=False, tol=1e-15, max_iter=10**6).fit(rows, targets).coef_
            for start in ({}, {"w": -expected}):
                found = lasso.fit(targets, x=rows, b=20 / count, start=start).params["w"]
                np.testing.assert_allclose(found, expected, rtol=1e-7)


class TestFrequencies:
    def test_the_highest_of_many_peaks(self):
        spaces, grid = {a: R, b: sp.Interval.open(0, sp.pi), s: P}, np.linspace(0.85, 0.95, 20001)
        estimator = estimator_of(bell(y - a * sp.sin(b * t)), {y: R}, spaces, given={t: R})
        for times in (np.arange(120.0), np.arange(1800.0, 1920)):
            data, waves = 3 * np.sin(2 * np.pi / 7 * times) + rng(0).normal(size=120), np.sin(grid[:, None] * times)
            expected = grid[np.argmax((waves @ data) ** 2 / (waves**2).sum(axis=1))]
            assert (fit := estimator.fit(data, t=times)).params["b"] == pytest.approx(expected, abs=1e-5)
        assert "{} of {} starts reached this maximum".format(*fit.starts) in repr(fit)

    @pytest.mark.thorough
    def test_a_positive_amplitude_settles_the_phase(self):
        spaces, times = {a: P, b: P, m: sg.Circle, s: P}, np.arange(500.0)
        estimator = estimator_of(bell(y - a * sp.sin(2 * sp.pi * t / b + m)), {y: R}, spaces, given={t: R})
        fit = estimator.fit(np.sin(2 * np.pi * times / 11 + 1) + rng(0).normal(0, 0.3, 500), t=times)
        assert fit.params == pytest.approx({"a": 1, "b": 11, "m": 1, "s": 0.3}, abs=0.1)

    @pytest.mark.thorough
    def test_counts_with_a_weekly_rhythm_in_seconds(self):
        spaces, days = {c: R, a: P, b: P, m: sg.Circle}, np.arange(200.0)
        mean = sp.exp(c + a * sp.cos(2 * sp.pi * b * t - m))
        counts = rng(0).poisson(np.exp(2 + 0.3 * np.cos(2 * np.pi * days / 7 - 2)))
        fit = estimator_of(poisson(mean), {y: sg.Counts}, spaces, given={t: R}).fit(counts, t=86400 * days)
        assert 1 / fit.params["b"] == pytest.approx(7 * 86400, rel=0.01)

    @pytest.mark.thorough
    def test_a_phase_beside_the_end_of_its_space(self):
        spaces, hours = {a: P, c: R, m: sp.Interval.Ropen(0, 24), s: P}, np.arange(100.0)
        estimator = estimator_of(bell(y - c - a * sp.cos(sp.pi * (t - m) / 12)), {y: R}, spaces, given={t: R})
        data = 3 * np.cos(np.pi * (hours - 23.5) / 12) + rng(0).normal(size=100)
        _, cosine, sine = np.linalg.lstsq(
            np.c_[hours**0, np.cos(np.pi * hours / 12), np.sin(np.pi * hours / 12)], data
        )[0]
        assert estimator.fit(data, t=hours).params["m"] == pytest.approx(np.arctan2(sine, cosine) * 12 / np.pi % 24)


@pytest.mark.parametrize("name", CURVES)
def test_a_curve_in_any_units(name, request):
    is_thorough, curve = request.config.getoption("thorough"), CURVES[name]
    if not is_thorough and name not in ("mgh10",):
        pytest.skip("only with --thorough")
    estimator = sg.mle(curve.family).compile()
    for seed in range(3 if is_thorough else 1):
        ys, reference = curve.sample_and_reference(seed)
        for x_unit, y_unit in [(1, 1), (1e-5, 1e6), (1e6, 1e-4)]:
            fit = estimator.fit(ys * y_unit, x=curve.xs * x_unit)
            assert fit.log_likelihood == pytest.approx(reference - len(ys) * np.log(y_unit), abs=1e-5)


class TestArrays:
    def test_raw_covariates_fit_as_orthogonal_ones_do(self):
        random = rng(0)
        year = random.integers(1990, 2021, 400)
        raw = np.c_[year**0, year, year**2, random.lognormal(11, 0.6, 400), random.lognormal(-14, 1, 400)]
        even = 20 * np.linalg.qr(raw)[0]
        data = 1e4 * random.normal(even @ [1, 0.3, -0.2, 0.3, 0.2], np.exp(even[:, 1] / 2))
        estimator = estimator_of(bell(y - eta, sp.exp(other_eta)), {y: R}, {w: R, v: R}, given={row: R, u: R})
        heights = [estimator.fit(data, x=design, u=design[:, :2]).log_likelihood for design in (raw, even)]
        assert heights[0] == pytest.approx(heights[1], rel=1e-10)

    @pytest.mark.thorough
    def test_zero_inflated_counts_of_doctors_visits(self):
        import statsmodels.api as sm

        table, mean, extra = sm.datasets.randhie.load_pandas().data, sp.exp(eta), 1 / (1 + sp.exp(-other_eta))
        count = sp.gamma(y + 1 / a) / (sp.gamma(1 / a) * sp.factorial(y))
        count *= (1 / (1 + a * mean)) ** (1 / a) * (a * mean / (1 + a * mean)) ** y
        density = sp.Piecewise((extra + (1 - extra) * count.subs(y, 0), sp.Eq(y, 0)), ((1 - extra) * count, True))
        estimator = estimator_of(density, {y: sg.Counts}, {v: R, w: R, a: P}, given={row: R, u: R})
        covariates = {"x": table.drop(columns="mdvis"), "u": table[["lncoins", "disea"]]}
        fit = estimator.fit(table.mdvis, values={name: sm.add_constant(own) for name, own in covariates.items()})
        assert fit.log_likelihood == pytest.approx(-43324.9233, rel=1e-8)

    @pytest.mark.parametrize("link", ["log", "identity"])
    def test_a_maximum_on_the_boundary_of_a_link(self, link):
        design, units = np.c_[np.ones(40), rng(0).uniform(size=(40, 2))], np.array([1, 1e-3, 1e4])
        if link == "log":
            density, side = sp.exp(eta) ** y * (1 - sp.exp(eta)) ** (1 - y), -1
            data, support = 1 * (rng(1).random(40) < special.expit(design @ [-2, 6, 1])), sg.Binary
        else:
            density, side, data, support = poisson(eta), 1, rng(1).poisson(8 * design[:, 1] ** 3), sg.Counts

        def loss(coefficients):
            inside = side * np.maximum(side * design @ coefficients, 1e-13)
            peer = stats.poisson(inside) if side > 0 else stats.bernoulli(np.exp(inside))
            return -peer.logpmf(data).sum()

        limits = optimize.LinearConstraint(side * design, 0)
        best = optimize.minimize(loss, [side, 0, 0], method="SLSQP", constraints=limits, tol=1e-13).x
        fit = estimator_of(density, {y: support}, {w: R}, given={row: R}).fit(data, x=design * units)
        assert abs(design @ best).min() < 1e-8
        np.testing.assert_allclose(fit.params["w"] * units, best, atol=1e-5)


@pytest.mark.parametrize("seed", range(2))
def test_a_mixtures_default_starts_agree_across_seeds(reference_data, seed):
    eruptions = np.genfromtxt(reference_data / "faithful.csv", delimiter=",", names=True)["eruptions"]
    fit = sg.mixture(sg.catalog.normal).compile().fit(eruptions, components=3, seed=seed)
    assert fit.log_likelihood == pytest.approx(-263.9187, abs=1e-3)
    assert 3 <= fit.starts.reached < fit.starts.tried


@pytest.mark.thorough
def test_a_point_of_inflection_is_no_maximum():
    data = stats.skewnorm(3, 1, 2).rvs(25, random_state=102)
    fit = sg.mle(CASES["skewnorm"].family).compile().fit(data)
    assert fit.log_likelihood == pytest.approx(-42.8595965)


def test_log_gammas_that_are_all_rounding_make_no_start():
    data = stats.yulesimon(2.5).rvs(200, random_state=2)
    assert sg.mle(CASES["yulesimon"].family).compile().fit(data).log_likelihood == pytest.approx(-160.987387)
