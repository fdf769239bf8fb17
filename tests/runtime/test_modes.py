"""A profile takes the highest of the likelihood's ridges, and an interval spans every peak that is high enough."""

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from scipy import optimize, stats

import symgen as sg

DROP = stats.chi2.ppf(0.95, 1) / 2
CLUSTERS = np.array([-0.6, -0.3, 0, 0.3, 0.6, 8.99, 9, 9.001, 9.01])


def highest(function, grid):
    """On a grid, and then between the best point's neighbours."""
    k = np.argmax([function(value) for value in grid])
    bounds = grid[max(k - 1, 0)], grid[min(k + 1, len(grid) - 1)]
    return -optimize.minimize_scalar(lambda value: -function(value), bounds=bounds, options={"xatol": 1e-11}).fun


def cauchy(rows, mu, gamma):
    return -np.log(np.pi * gamma * (1 + ((rows - mu) / gamma) ** 2)).sum()


@pytest.mark.parametrize("shift, scale", [(0, 1), (1e6, 1e-2)])
def test_a_small_scale_moves_the_location_to_the_tightest_cluster(compiled, shift, scale):
    fit, grid = compiled("cauchy").fit(shift + scale * CLUSTERS), np.linspace(-1, 10, 2201)
    for gamma in (0.003, 0.05, 0.5):
        expected = highest(lambda mu, gamma=gamma: cauchy(CLUSTERS, mu, gamma), grid) - len(CLUSTERS) * np.log(scale)
        assert_allclose(fit.profile("gamma", scale * gamma), expected, atol=1e-4)
        assert_allclose(fit.test(gamma=scale * gamma).statistic, 2 * (fit.log_likelihood - expected), atol=2e-4)
    low = fit.interval()["gamma"][0] / scale
    best = highest(lambda mu: cauchy(CLUSTERS, mu, low), grid) - len(CLUSTERS) * np.log(scale)
    assert_allclose(fit.log_likelihood - best, DROP, atol=1e-3)


def test_a_likelihood_far_from_a_parabola_is_not_taken_for_rounding(compiled):
    rows = np.array([-0.701, 0.242, 0.618, 0.8, 1.454, 19.992, 19.996, 19.997, 19.998, 20.003])
    expected = highest(lambda mu: cauchy(rows, mu, 0.004), np.linspace(19.9, 20.1, 201))
    assert_allclose(compiled("cauchy").fit(rows).profile("gamma", 0.004), expected, atol=1e-4)


def test_an_interval_spans_two_peaks():
    rows, grid = np.array([-0.5, 0, 0.4, 19.3, 20, 20.6]), np.linspace(-3, 23, 2601)
    fit = sg.mle(sg.catalog.cauchy.fix(gamma=1)).compile().fit(rows)
    inside = grid[[cauchy(rows, mu, 1) > fit.log_likelihood - DROP for mu in grid]]
    assert np.diff(inside).max() > 10
    assert_allclose(fit.interval()["mu"], inside[[0, -1]], atol=0.011)


def test_a_weak_wave_has_rival_frequencies():
    y, t, a, b = sp.symbols("y t a b")
    density = sp.exp(-((y - a * sp.sin(b * t)) ** 2) / 2) / sp.sqrt(2 * sp.pi)
    family = sg.Family(density, data={y: sg.Real}, given={t: sg.Real}, params={a: sg.Real, b: sp.Interval.open(0, 3)})
    times, grid = np.arange(60.0), np.linspace(1e-3, 3 - 1e-3, 6000)
    rows = np.sin(0.7 * times) - 0.97 * np.sin(2.2 * times)
    fit, waves = sg.mle(family).compile().fit(rows, t=times), np.sin(np.outer(grid, times))
    gains = (waves @ rows) ** 2 / (waves**2).sum(axis=1) / 2
    assert_allclose(fit.interval()["b"], grid[gains > gains.max() - DROP][[0, -1]], atol=1e-3)
    for size in (-0.8, 0.8):
        best = highest(lambda b, size=size: stats.norm.logpdf(rows - size * np.sin(b * times)).sum(), grid[::10])
        assert_allclose(fit.profile("a", size), best, atol=1e-4)


def test_a_mixture_can_join_its_middle_cluster_to_either_side():
    spread = stats.norm.ppf((np.arange(12) + 0.5) / 12)
    rows = np.concatenate([spread - 6, spread + 0.01, spread + 6])
    fit = sg.mixture(sg.catalog.normal.fix(sigma=1)).compile().fit(rows, components=2)
    low, high = fit.interval(params="proportions")["proportions"]
    assert low[0] < 0.25 and high[0] > 0.75
    low, high = fit.interval(params="mu")["mu"]
    assert high[0] < 0 < low[1]  # The components do not swap their numbers.
