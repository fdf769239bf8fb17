"""Estimates on a closed end of their space. The references are brute force over a grid."""

import numpy as np
import pytest
import sympy as sp
from scipy import special, stats

import symgen as sg

x, y, a, b, p, q, o, lam, nu, s = sp.symbols("x y a b p q o lam nu s")
GRID = np.linspace(0, 1, 4001)
CRITICAL = stats.chi2.ppf(0.95, 1)


def estimator_of(density, **spaces):
    return sg.mle(sg.Family(density, **spaces)).compile()


def test_a_mixing_weight_leaves_zero_when_the_rate_is_held_high():
    density = sp.Piecewise((p, sp.Eq(x, 0)), (0, True)) + (1 - p) * sp.exp(-lam) * lam**x / sp.factorial(x)
    estimator = estimator_of(density, data={x: sg.Counts}, params={p: sg.UnitInterval, lam: sg.Positive})
    data = np.repeat([0, 1, 2], [70, 26, 4])
    assert estimator.gradient(data, p=0, lam=0.6)["p"] == pytest.approx(70 * np.exp(0.6) - 100)
    fit = estimator.fit(data)
    high = fit.interval()["lam"][1]
    heights = np.log(GRID[:-1, None] * (data == 0) + (1 - GRID[:-1, None]) * stats.poisson.pmf(data, high)).sum(axis=1)
    assert fit.params["p"] == 0 and 2 * (fit.log_likelihood - heights.max()) == pytest.approx(CRITICAL, abs=1e-3)


def test_a_profile_leaves_an_end_on_which_the_slope_is_zero_by_symmetry():
    density = x / s**2 * sp.exp(-(x**2 + nu**2) / (2 * s**2)) * sp.besseli(0, x * nu / s**2)
    data = np.array([0.1, 0.3, 0.5, 1, 3])
    fit = estimator_of(density, data={x: sg.Positive}, params={nu: sg.NonNegative, s: sg.Positive}).fit(data)
    low = fit.interval()["s"][0]
    heights = stats.rice.logpdf(data[:, None], 3 * GRID / low, scale=low).sum(axis=0)
    assert fit.params["nu"] == 0 and 2 * (fit.log_likelihood - heights.max()) == pytest.approx(CRITICAL, abs=1e-3)


def test_a_rate_of_zero_at_a_dose_of_zero():
    estimator = estimator_of(
        sp.exp(-a - b * x) * (a + b * x) ** y / sp.factorial(y),
        data={y: sg.Counts},
        given={x: sg.NonNegative},
        params={a: sg.NonNegative, b: sg.NonNegative},
    )
    fit = estimator.fit([0, 1, 3, 2, 6], x=range(5))
    assert fit.params == pytest.approx({"a": 0, "b": 1.2})
    assert fit.log_likelihood == pytest.approx(stats.poisson.logpmf([0, 1, 3, 2, 6], 1.2 * np.arange(5)).sum())


def blood_groups(p, q, o):
    return p**2 + 2 * p * o, q**2 + 2 * q * o, 2 * p * q, o**2


@pytest.fixture(scope="module")
def alleles():
    density = sp.Piecewise(*zip(blood_groups(p, q, o), [*(sp.Eq(x, k) for k in range(3)), True], strict=True))
    shares = dict.fromkeys((p, q, o), sg.UnitInterval)
    return estimator_of(density, data={x: sp.Range(4)}, params=shares, constraints=[sp.Eq(p + q + o, 1)])


@pytest.mark.parametrize("counts", [(10, 0, 0, 12), (0, 0, 0, 4), (4, 0, 0, 0), (3, 0, 3, 0), (5, 5, 5, 0)])
def test_unseen_cases_put_constrained_shares_on_their_ends(alleles, counts):
    fit = alleles.fit(np.repeat(range(4), counts))
    for k, ends in enumerate(fit.interval().values()):
        for end in ends:
            shares = [(1 - end) * GRID, (1 - end) * (1 - GRID)]
            chances = blood_groups(*shares[:k], end, *shares[k:])
            drop = 2 * (fit.log_likelihood - sum(map(special.xlogy, counts, chances)).max())
            assert -1e-6 < drop < CRITICAL if end in (0, 1) else drop == pytest.approx(CRITICAL, abs=5e-3)


def test_a_signal_with_no_background_events():
    density = (s + b) ** x * (4 * b) ** y * sp.exp(-s - 5 * b) / (sp.factorial(x) * sp.factorial(y))
    estimator = estimator_of(density, data={x: sg.Counts, y: sg.Counts}, params={s: sg.NonNegative, b: sg.NonNegative})
    assert estimator.fit([(4, 0), (2, 0)]).params == pytest.approx({"s": 3, "b": 0})


def test_an_interval_from_one_edge_stops_at_the_other():
    fit = estimator_of(1 / s, data={x: sp.Interval(s, 2 * s)}, params={s: sg.Positive}).fit([66, 80, 95, 110, 126])
    assert fit.interval()["s"] == pytest.approx((63, 66))


def test_one_genotype_alone(compiled):
    fit = compiled("hardy_weinberg").fit([0] * 50)
    assert fit.interval()["theta"] == pytest.approx((0, 1 - np.exp(-CRITICAL / 200)))
