"""Textbook formulas that are 0/0 at some value, or whose terms cancel."""

import numpy as np
import pytest
import sympy as sp
from scipy import optimize, special, stats

import symgen as sg
from symgen.runtime.numerics.functions import log_upper_gamma

pytestmark = pytest.mark.slow

x, y, b, k, m, s = sp.symbols("x y b k m s")


def estimator_of(density, data, params, **more):
    return sg.mle(sg.Family(density, data=data, params=params, **more)).compile()


def test_a_null_value_at_which_the_formula_is_zero_over_zero():
    data = [1, 2, 4, 5, 7, 9, 3]
    fit = estimator_of(b * sp.exp(-b * x) / (1 - sp.exp(-10 * b)), {x: sp.Interval(0, 10)}, {b: sg.Real}).fit(data)
    assert fit.test(b=0).statistic == pytest.approx(2 * (fit.log_likelihood + 7 * np.log(10)), rel=1e-6)


def test_a_profile_that_runs_into_an_open_end_where_the_support_has_a_pole():
    data = stats.genpareto(-0.1, scale=6).ppf(np.arange(0.5, 60) / 60)
    shapes = {s: sg.Positive, k: sp.Interval.open(-1, 0)}
    fit = estimator_of((1 + k * x / s) ** (-1 / k - 1) / s, {x: sp.Interval(0, -s / k)}, shapes).fit(data)
    for end in fit.interval(params="s")["s"]:
        best = stats.genpareto.logpdf(data[:, None], -np.linspace(0, 0.9, 2001), scale=end).sum(axis=0).max()
        assert 2 * (fit.log_likelihood - best) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)


def test_a_copula_whose_terms_cancel():
    gap = 1 - sp.exp(-b) - (1 - sp.exp(-b * x)) * (1 - sp.exp(-b * y))
    density, unit = b * (1 - sp.exp(-b)) * sp.exp(-b * (x + y)) / gap**2, sp.Interval.open(0, 1)
    estimator = estimator_of(density, {x: unit, y: unit}, {b: sg.Real})
    data = [(0.1, 0.3), (0.4, 0.2), (0.5, 0.7), (0.8, 0.5), (0.9, 0.85), (0.3, 0.6)]
    exact = sp.Add(*(sp.log(density).subs({x: sp.Rational(u), y: sp.Rational(v)}) for u, v in data))
    assert estimator.log_likelihood(data, b=45) == pytest.approx(float(exact.subs(b, 45).evalf(40)), rel=1e-12)
    best = optimize.minimize_scalar(sp.lambdify(b, -exact), bounds=(1, 9), method="bounded")
    assert estimator.fit(data).params["b"] == pytest.approx(best.x, rel=1e-5)
    assert estimator.log_likelihood(data, b=1e-15) == pytest.approx(0, abs=1e-12)


def test_noise_does_not_make_a_maximum_of_a_slope_that_levels_off():
    density = b / 2 * sp.exp(b * (m - x + b / 2)) * sp.erfc((m + b - x) / sp.sqrt(2))
    with pytest.raises(ValueError, match="No estimate"):
        estimator_of(density, {x: sg.Real}, {m: sg.Real, b: sg.Positive}).fit(stats.norm.ppf(np.arange(0.5, 9) / 9))


def test_a_profile_that_levels_off_before_its_powers_overflow():
    right = sp.S.Half + (sp.S.Half - m) * (1 - sp.exp(-((x / s) ** k)))
    estimator = estimator_of(
        sp.binomial(40, y) * right**y * (1 - right) ** (40 - y),
        {y: sp.Range(41)},
        {s: sg.Positive, k: sg.Positive, m: sp.Interval(0, 0.06)},
        given={x: sg.Positive},
    )
    fit = estimator.fit([21, 24, 29, 37, 39, 39], x=0.01 * 2 ** np.arange(6))
    # With an infinite slope the levels below the third have 1/2, those above 0.958, and it has its own rate.
    step = stats.binom.logpmf([21, 24, 29, 37, 39, 39], 40, [0.5, 0.5, 29 / 40, *[115 / 120] * 3]).sum()
    assert fit.test(k=100).statistic == pytest.approx(2 * (fit.log_likelihood - step), rel=1e-4)
    assert fit.interval(params="k")["k"][1] == np.inf


def test_the_tail_of_the_gamma_integral_below_the_least_float():
    with np.errstate(all="ignore"):
        found = log_upper_gamma(2.5, np.array([3.0, 900.0]))
    assert found == pytest.approx([float(sp.log(sp.uppergamma(sp.Float(2.5, 30), z))) for z in (3, 900)], rel=1e-13)
    assert special.gammaincc(2.5, 900) == 0


def test_a_ascend_that_ends_in_rounding_still_says_what_ran_away():
    density = (1 - s**2) / (2 * sp.pi * (1 + s**2 - 2 * s * sp.cos(x - m)))
    with pytest.raises(ValueError, match="keeps rising as s approaches 1"):
        estimator_of(density, {x: sg.Circle}, {m: sg.Circle, s: sp.Interval.Ropen(0, 1)}).fit([1, 1, 1, 2])
