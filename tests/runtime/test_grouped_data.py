"""Likelihoods that hold the chance of an interval: grouped, censored and truncated data."""

import numpy as np
import pytest
import sympy as sp
from scipy import optimize, stats

import symgen as sg

a, b, x, m, s = sp.symbols("a b x m s")


def normal_cdf(z):
    return (1 + sp.erf(z / sp.sqrt(2))) / 2


def grouped(cdf, space):
    family = sg.Family(
        cdf(b) - cdf(a),
        data={a: space, b: sp.Interval.open(a, sp.oo)},
        params={m: sg.Real if space is sg.Real else sg.Positive, s: sg.Positive},
        normalised=False,
    )
    return sg.mle(family).compile()


@pytest.mark.parametrize(
    ("cdf", "distribution"),
    [
        (lambda t: normal_cdf((t - m) / s), stats.norm),
        (lambda t: 1 / (1 + sp.exp((m - t) / s)), stats.logistic),
        (lambda t: sp.exp(-sp.exp((m - t) / s)), stats.gumbel_r),
    ],
)
@pytest.mark.sweep
def test_a_bin_far_out_in_either_tail(cdf, distribution):
    low, high = np.array([-5.0, 0, 9, 60]), np.array([-4.0, 1, 10, 61])
    inner, outer = np.where(low < 0, distribution.logcdf([high, low]), distribution.logsf([low, high]))
    expected = inner + np.log1p(-np.exp(outer - inner))
    assert grouped(cdf, sg.Real).log_density({"a": low, "b": high}, m=0, s=1) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("cdf", "distribution"),
    [
        (lambda t: 1 - sp.exp(-((t / m) ** s)), stats.weibull_min),
        (lambda t: 1 / (1 + (t / m) ** -s), stats.fisk),
        (lambda t: normal_cdf(sp.log(t / m) / s), stats.lognorm),
    ],
)
@pytest.mark.sweep
def test_a_life_table_whose_first_bin_starts_at_zero(cdf, distribution):
    low = np.repeat(np.arange(7.0), [17, 25, 21, 16, 10, 6, 5])
    fit = grouped(cdf, sg.NonNegative).fit({"a": low, "b": low + 1})
    best = optimize.minimize(
        lambda v: -np.log(np.diff(distribution.cdf([low, low + 1], v[1], scale=v[0]), axis=0)).sum(),
        [2, 1],
        method="Nelder-Mead",
    )
    assert [*fit.params.values(), fit.log_likelihood] == pytest.approx([*best.x, -best.fun], rel=1e-3)


def test_a_normal_cut_off_far_from_the_origin():
    mass = normal_cdf((2000 - m) / s) - normal_cdf((1000 - m) / s)
    density = sp.exp(-((x - m) ** 2) / (2 * s**2)) / (s * sp.sqrt(2 * sp.pi) * mass)
    family = sg.Family(density, data={x: sp.Interval(1000, 2000)}, params={m: sg.Real, s: sg.Positive})
    data = stats.truncnorm(-1, 3, 1250, 250).rvs(200, random_state=0)
    centre, spread = sg.mle(family).compile().fit(data).params.values()
    distribution = stats.truncnorm((1000 - centre) / spread, (2000 - centre) / spread, centre, spread)
    assert (distribution.mean(), distribution.var()) == pytest.approx((data.mean(), data.var()), rel=1e-7)
