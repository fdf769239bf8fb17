"""Ordinary data on which common libraries go wrong. Right values are exact or in high precision."""

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import symgen as sg
from symgen.verify.evaluate import mp

pytestmark = pytest.mark.slow

x, y, a, b, t, sigma = sp.symbols("x y a b t sigma")


def gaussian(residual, scale):
    return sp.exp(-(residual**2) / (2 * scale**2)) / (sp.sqrt(2 * sp.pi) * scale)


def test_small_integer_types_do_not_wrap(compiled):
    fit = compiled("rayleigh").fit(np.array([10, 20, 200, 250], np.uint8))
    assert fit.params["sigma"] == pytest.approx(113.46805717910217, rel=1e-14)


@pytest.mark.parametrize(("name", "scale"), [("logistic", "s"), ("cauchy", "gamma")])
def test_equal_rows_send_a_searched_scale_to_zero(compiled, name, scale):
    with pytest.raises(ValueError, match=f"keeps rising as {scale} approaches 0"):
        compiled(name).fit([2, 2, 2])


def test_one_mean_for_groups_of_different_precision():
    g, size = sp.symbols("g K")
    spreads = sp.IndexedBase("s", shape=(size,))
    family = sg.Family(
        gaussian(x - t, spreads[g]),
        data={x: sg.Real},
        given={g: sg.Categories(size)},
        params={t: sg.Real, spreads: sg.Positive},
    )
    estimator = sg.mle(family).compile()
    assert estimator.fit([1, 2, 3, 2.5, 70, 70.000001], g=list("aaaabb")).params["t"] == pytest.approx(70, abs=1e-5)
    with pytest.raises(ValueError, match="unbounded at t = 7"):
        estimator.fit([1, 2, 3, 2.5, 7], g=list("aaaab"))


def test_a_local_maximum_is_refused_when_a_shape_does_better_at_infinity():
    density = gaussian(x - t, sigma) * (1 + sp.erf(a * (x - t) / (sigma * sp.sqrt(2))))
    estimator = sg.mle(
        sg.Family(density, data={x: sg.Real}, params={t: sg.Real, sigma: sg.Positive, a: sg.Real})
    ).compile()
    data = stats.skewnorm(3, 1, 2).rvs(25, random_state=5)
    shape, *rest = stats.skewnorm.fit(data, 7, loc=1, scale=2)
    assert (
        stats.halfnorm.logpdf(data, *stats.halfnorm.fit(data)).sum() > stats.skewnorm.logpdf(data, shape, *rest).sum()
    )
    with pytest.raises(ValueError, match="a grows without bound"):
        estimator.fit(data)


def test_a_searched_likelihood_that_is_flat_between_closed_ends():
    family = sg.Family((1 + a * x) / 2, data={x: sp.Interval(-1, 1)}, params={a: sp.Interval(-1, 1)})
    estimator = sg.mle(family).compile()
    assert estimator.fit([0, 0.1]).params["a"] == 1
    with pytest.raises(ValueError, match="no unique maximum"):
        estimator.fit([0, 0])


def test_two_leagues_that_never_meet():
    home, away, j, size = sp.symbols("home away j K")
    skill = sp.IndexedBase("skill", shape=(size,))
    wins = 1 / (1 + sp.exp(skill[away] - skill[home]))
    family = sg.Family(
        wins**y * (1 - wins) ** (1 - y),
        data={y: sg.Binary},
        given={home: sg.Categories(size), away: sg.Categories(size)},
        params={skill: sg.Real},
        constraints=[sp.Eq(sp.Sum(skill[j], (j, 1, size)), 0)],
    )
    with pytest.raises(ValueError, match="same along a whole line"):
        sg.mle(family).compile().fit([1, 0, 1, 0, 1], home=[0, 0, 2, 2, 2], away=[1, 1, 3, 3, 3])


def test_the_error_of_a_break_does_not_depend_on_the_calendar():
    family = sg.Family(
        gaussian(y - a - b * sp.Max(x - t, 0), sigma),
        data={y: sg.Real},
        given={x: sg.Real},
        params={a: sg.Real, b: sg.Real, t: sg.Real, sigma: sg.Positive},
    )
    years, estimator = np.arange(25.0), sg.mle(family).compile()
    data = 2 + 0.3 * np.maximum(years - 15, 0) + np.random.default_rng(1).normal(size=25)
    assert estimator.fit(data, x=1990 + years).stderr == pytest.approx(estimator.fit(data, x=years).stderr, rel=1e-5)


def test_a_second_peak_far_from_the_first_is_in_the_distribution_function():
    inflated = sp.Piecewise((a, sp.Eq(x, 0)), (0, True)) + (1 - a) * sp.exp(-t) * t**x / sp.factorial(x)
    counts = sg.mle(sg.Family(inflated, data={x: sg.Counts}, params={a: sg.UnitInterval, t: sg.Positive})).compile()
    for rate in (300, 1e6):
        assert counts.cdf(rate, a=0.3, t=rate) == pytest.approx(0.3 + 0.7 * stats.poisson.cdf(rate, rate), rel=1e-6)
    mixed = sg.Family((9 * gaussian(x, 1) + gaussian(x - t, 1)) / 10, data={x: sg.Real}, params={t: sg.Real})
    assert sg.mle(mixed).compile().cdf(1001, t=1000) == pytest.approx(0.9 + 0.1 * stats.norm.cdf(1))


def test_a_density_does_not_overflow(compiled):
    found = compiled("poisson").log_density([200], **{"lambda": 200})
    assert found == pytest.approx([-3.568513882798138], rel=1e-12)


def test_integer_powers_do_not_overflow(compiled):
    found = compiled("geometric").log_density(np.array([40], np.int64), p=0.75)
    assert np.exp(found) == pytest.approx([2.481541837659083e-24], rel=1e-13, abs=0)


def test_the_gamma_shape_survives_cancellation(compiled):
    fit = compiled("gamma").fit(1e7 + np.arange(1, 6))
    assert fit.params["alpha"] == pytest.approx(5.000003e13, rel=1e-7)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("weibull", [-4, 1, 2, 3, 5], r"row 0\b.*-4"),
        ("weibull", [1, 2, np.nan, 5], r"(?i)row 2\b.*nan"),
        ("weibull", [1, np.inf, 3, 5], r"(?i)row 1\b.*inf"),
        ("normal", [1, 2, 3, -np.inf], r"(?i)row 3\b.*inf"),
        ("poisson", [1, 2.5, 3], r"row 1\b.*2\.5"),
    ],
)
def test_a_value_outside_the_support_is_named_with_its_row(compiled, name, data, message):
    with pytest.raises(ValueError, match=message):
        compiled(name).fit(data)


@pytest.mark.parametrize(
    ("data", "message"), [([0.1, 0.1, 0.1], "sigma"), ([0.1], "sigma"), ([], "(?i)no (rows|obs|data)|empty")]
)
def test_no_spread_is_refused(compiled, data, message):
    with pytest.raises(ValueError, match=message):
        compiled("normal").fit(data)


def test_an_unbounded_likelihood_is_refused():
    shifted = sg.Family(
        b**a * (x - t) ** (a - 1) * sp.exp(-b * (x - t)) / sp.gamma(a),
        data={x: sp.Interval.open(t, sp.oo)},
        params={t: sg.Real, a: sg.Positive, b: sg.Positive},
    )
    with pytest.raises(ValueError, match="without bound|unbounded|keeps rising"):
        sg.mle(shifted).compile().fit([0.3, 0.8, 1.1, 2.5, 6, 14])


def test_a_supremum_at_infinity_is_refused(compiled):
    with pytest.raises(ValueError, match="r grows without bound"):
        compiled("negative_binomial").fit([3, 4, 4, 5, 4, 3, 5, 4])


@pytest.mark.parametrize("outcome", [0, 1])
def test_an_estimate_may_lie_on_a_closed_end(compiled, outcome):
    fit = compiled("bernoulli").fit([outcome] * 20)
    assert (fit.params, fit.log_likelihood) == ({"p": outcome}, 0)


def test_a_regressor_with_an_offset():
    line = sg.Family(
        gaussian(y - a - b * x, sigma),
        data={y: sg.Real},
        given={x: sg.Real},
        params={a: sg.Real, b: sg.Real, sigma: sg.Positive},
    )
    fit = sg.mle(line).compile().fit([1, 3, 4, 7, 10], x=1.7e9 + np.arange(0, 50, 10))
    assert fit.params == pytest.approx({"a": -373999999.4, "b": 0.22, "sigma": 0.32**0.5}, rel=1e-12)


def test_collinear_columns_are_named():
    left, right = sp.symbols("left right")
    dummies = sg.Family(
        gaussian(y - t - a * left - b * right, sigma),
        data={y: sg.Real},
        given={left: sg.Real, right: sg.Real},
        params={t: sg.Real, a: sg.Real, b: sg.Real, sigma: sg.Positive},
    )
    estimator = sg.mle(dummies).compile()
    with pytest.raises(ValueError, match="left.*right|right.*left"):
        estimator.fit([1, 3, 4, 7, 10], left=[1, 1, 0, 0, 0], right=[0, 0, 1, 1, 1])


def test_separation_names_the_column():
    logistic = sg.Family(
        sp.exp(y * (a + b * x)) / (1 + sp.exp(a + b * x)),
        data={y: sg.Binary},
        given={x: sg.Real},
        params={a: sg.Real, b: sg.Real},
    )
    estimator = sg.mle(logistic).compile()
    with pytest.raises(ValueError, match=r"\bx\b"):
        estimator.fit([0, 1, 0, 1, 1, 1, 1], x=[0, 0, 0, 0, 1, 1, 1])


@pytest.mark.parametrize(
    ("density", "support", "params", "message"),
    [
        (t**2 * sp.exp(-t * x), sg.Positive, {t: sg.Positive}, "integra"),
        (gaussian(x - a - b, 1), sg.Real, {a: sg.Real, b: sg.Real}, "identifi"),
        (gaussian(x - t, sigma), sg.Real, {t: sg.Real}, "sigma"),
    ],
    ids=["not a density", "not identifiable", "undeclared symbol"],
)
def test_families_to_refuse(density, support, params, message):
    with pytest.raises(ValueError, match=message):
        sg.mle(sg.Family(density, data={x: support}, params=params))


@pytest.mark.parametrize(
    ("name", "data", "known", "log_density"),
    [
        ("poisson", 1e12 + np.array([-2e6, 0, 1e6]), {}, lambda x, mean: x * mp.log(mean) - mean - mp.loggamma(x + 1)),
        (
            "binomial",
            np.array([0, 2, 7.0]),
            {"m": 1e12},
            lambda x, p: mp.log(mp.binomial(10**12, x) * p**x * (1 - p) ** (10**12 - x)),
        ),
        ("gamma", 1e7 + np.arange(1, 6), {}, lambda x, a, b: a * mp.log(b * x) - mp.log(x) - b * x - mp.loggamma(a)),
    ],
    ids=["poisson", "binomial", "gamma"],
)
def test_large_log_gammas_do_not_cancel(compiled, name, data, known, log_density):
    fit = compiled(name).fit(data, **known)
    expected = [float(log_density(*map(mp.mpf, (row, *fit.params.values())))) for row in data]
    np.testing.assert_allclose(compiled(name).log_density(data, values={**fit.params, **known}), expected, rtol=1e-9)
    assert fit.log_likelihood == pytest.approx(sum(expected), rel=1e-9)


def test_a_constant_may_be_a_very_long_integer():
    erlang = sg.Family(
        t**30 * x**29 * sp.exp(-t * x) / sp.factorial(29), data={x: sg.Positive}, params={t: sg.Positive}
    )
    assert sg.mle(erlang).compile().fit([10, 20]).params["t"] == pytest.approx(2)


def test_a_tilted_loss_written_with_max_gives_a_quantile():
    density = t * (1 - t) * sp.exp(-sp.Max(t * (x - a), (t - 1) * (x - a)))
    tilted = sg.mle(sg.Family(density, data={x: sg.Real}, params={a: sg.Real}, known={t: sp.Interval.open(0, 1)}))
    assert tilted.status == "closed"
    assert tilted.compile().fit([1, 2, 3, 4, 50], t=0.3).params["a"] == 2


@pytest.mark.parametrize("spread", [0.3, 1e-6])
def test_angles_that_lie_close_together(compiled, spread):
    data = 1 + spread * np.random.default_rng(0).normal(size=30)
    kappa = compiled("von_mises").fit(data).params["kappa"]
    resultant = abs(mp.fsum(mp.expj(angle) for angle in data)) / 30
    assert abs((1 - mp.besseli(1, kappa) / mp.besseli(0, kappa)) / (1 - resultant) - 1) < 1e-9


def test_logarithms_of_large_data_that_nearly_cancel():
    density = x ** (a - 1) * (1 + x) ** (-a - b) / sp.beta(a, b)
    family = sg.Family(density, data={x: sg.Positive}, params={a: sg.Positive, b: sg.Positive})
    data = 1e12 / np.random.default_rng(0).gamma(3, 1, 40)
    shape, _, scale = stats.gamma.fit(1 / data, floc=0)  # The limit for large a.
    assert sg.mle(family).compile().fit(data).params == pytest.approx({"a": 1 / scale, "b": shape}, rel=1e-8)


def test_an_exponential_that_overflows_on_the_way_to_an_ordinary_estimate():
    rate, p = sp.symbols("rate p")
    counts = (1 - p) * sp.exp(-rate) * rate**x / sp.factorial(x)
    density = sp.Piecewise((p + counts.subs(x, 0), sp.Eq(x, 0)), (counts, True))
    family = sg.Family(density, data={x: sg.Counts}, params={rate: sg.Positive, p: sp.Interval.open(0, 1)})
    assert sg.mle(family).compile().fit([0, 3000, 5000, 4000]).params == pytest.approx({"rate": 4000, "p": 0.25})


def test_a_maximum_on_a_closed_end_where_the_likelihood_is_flat_to_fourth_order():
    density = x / sigma**2 * sp.exp(-(x**2 + a**2) / (2 * sigma**2)) * sp.besseli(0, x * a / sigma**2)
    family = sg.Family(density, data={x: sg.Positive}, params={a: sg.NonNegative, sigma: sg.Positive})
    data = stats.rice.rvs(0, size=200, random_state=1)
    assert np.mean(data**4) > 2 * np.mean(data**2) ** 2
    assert sg.mle(family).compile().fit(data).params == pytest.approx({"a": 0, "sigma": np.sqrt(np.mean(data**2) / 2)})


def test_a_weighted_variance_that_the_estimate_holds_as_a_difference():
    density = gaussian(x - (a - sigma**2 / 2) * t, sigma * sp.sqrt(t))
    family = sg.Family(density, data={x: sg.Real}, given={t: sg.Positive}, params={a: sg.Real, sigma: sg.Positive})
    times, noise = np.array([1.0, 2, 4, 1]), np.array([1.0, -2, 3, -2])  # The noise sums to zero.
    fit = sg.mle(family).compile().fit(1e8 * times + noise, t=times)
    assert fit.params["sigma"] == pytest.approx(np.sqrt(np.mean(noise**2 / times)), rel=1e-7)
