"""Formulas that change at a number far from the origin, where trial values do not reach unaided."""

import numpy as np
import pytest
import sympy as sp
from scipy import special, stats

import symgen as sg

pytestmark = pytest.mark.slow

x, z, a, b, t = sp.symbols("x z a b t")


def gaussian(residual, scale):
    return sp.exp(-(residual**2) / (2 * scale**2)) / (sp.sqrt(2 * sp.pi) * scale)


def with_prior(density, space=sg.Real):
    family = sg.Family(gaussian(x - t, 10), data={x: sg.Real}, params={t: space})
    return sg.posterior(family, sg.Family(density, data={t: space}, params={}))


@pytest.mark.parametrize(
    "prior",
    [
        sp.exp(-abs(t - 138) / 5) / 10,
        (9 * gaussian(t - 100, 15) + gaussian(t - 160, 5)) / 10,
        gaussian(t, 10**4),
    ],
)
def test_a_prior_is_not_mistaken_for_its_shape_near_zero(prior):
    fit, grid = with_prior(prior).compile().fit([140, 145]), np.linspace(50, 250, 200_001)
    heights = stats.norm.logpdf([[140], [145]], grid, 10).sum(axis=0) + np.log(sp.lambdify(t, prior)(grid))
    assert fit.params["t"] == pytest.approx(grid[heights.argmax()], abs=2e-3)
    assert fit.posterior.mean["t"] == pytest.approx(grid @ special.softmax(heights), rel=1e-7)
    assert fit.log_evidence == pytest.approx(special.logsumexp(heights) + np.log(1e-3), abs=1e-6)


def test_a_prior_that_jumps_is_refused():
    with pytest.raises(ValueError, match="jumps where t - 1000 = 0"):
        with_prior(sp.Piecewise((sp.Rational(1, 1250), t < 1000), (sp.Rational(1, 20000), True)), sp.Interval(0, 5000))


def test_a_parameter_that_acts_only_beyond_a_threshold():
    density = sp.Piecewise((a * sp.exp(-a * x), x < 365), (b * sp.exp(-365 * a - b * (x - 365)), True))
    family = sg.Family(density, data={x: sg.NonNegative}, params={a: sg.Positive, b: sg.Positive})
    assert sg.mle(family).compile().fit([70, 200, 400, 1000]).params == pytest.approx({"a": 2 / 1000, "b": 2 / 670})


def test_a_trend_in_the_calendar_year():
    rate = sp.exp(a + b * (z - 2000))
    family = sg.Family(
        sp.exp(-rate) * rate**x / sp.factorial(x),
        data={x: sg.Counts},
        given={z: sg.Real},
        params={a: sg.Real, b: sg.Real},
    )
    fit = sg.mle(family).compile().fit([3, 6, 12], z=[2000, 2001, 2002])
    assert fit.params == pytest.approx({"a": np.log(3), "b": np.log(2)})


@pytest.mark.parametrize(
    ("density", "support", "space", "right", "wrong"),
    [
        (sp.exp(-abs(x + 20) / t) / (2 * t), sg.Real, sg.Positive, "mean(abs(x + 20))", "abs(xbar + 20)"),
        (gaussian(x - t, 15), sg.Real, sp.Interval(40, 160), "min(160, max(40, xbar))", "max(40, xbar)"),
        (sp.exp(-x / t) / t, sg.Positive, sp.Interval(500, sp.oo), "max(500, xbar)", "500"),
        (sp.exp(-t - 40) * (t + 40) ** x / sp.factorial(x), sg.Counts, sg.NonNegative, "max(0, xbar - 40)", "0"),
        (
            sp.Piecewise((t / 10, x < 10), ((1 - t) / 90, True)),
            sp.Interval(0, 100),
            sg.UnitInterval,
            "sum(1[x_i < 10])/n",
            "sum(1[x_i < 11])/n",
        ),
    ],
)
def test_answers_are_tried_on_both_sides_of_a_threshold(density, support, space, right, wrong):
    derivation = sg.mle(sg.Family(density, data={x: support}, params={t: space}))
    assert [derivation.check("estimate:t", answer).status for answer in (right, wrong)] == ["correct", "wrong"]


def test_a_risk_whose_variance_jumps_where_the_marginal_is_smooth():
    scaled = sp.Piecewise((sp.exp(-z / t) / t, x < 65), (sp.exp(-z / (3 * t)) / (3 * t), True))
    joint = sg.Family(sp.exp(-x / 50) / 50 * scaled, data={x: sg.Positive, z: sg.Positive}, params={t: sg.Positive})
    assert sg.regressor(joint, z).compile().risk(t=200) == pytest.approx(200**2 * (1 + 8 * np.exp(-1.3)), rel=1e-7)


def test_a_support_that_a_maximum_hides_has_an_interval_and_no_standard_error():
    """The density falls to zero along a line, so its information is infinite."""
    family = sg.Family(sp.Max(0, 1 - abs(x - 1000) / t) / t, data={x: sg.Real}, params={t: sg.Positive})
    fit = sg.mle(family).compile().fit(1000 + np.array([-12, -5, -1, 2, 4, 9]))
    low, high = fit.interval()["t"]
    assert np.isnan(fit.stderr["t"]) and 12 < low < fit.params["t"] < high
