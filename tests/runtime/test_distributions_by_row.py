"""A distribution for each row of covariates, against SciPy's."""

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import symgen as sg

y, t, m, a, s = sp.symbols("y t m a s")
LEVELS = np.array([1e-6, 0.1, 0.5, 0.9, 1 - 1e-9])[:, None]


def estimator_of(density, support, params, **given):
    spaces = {t: sg.Real} | {sp.Symbol(name): space for name, space in given.items()}
    return sg.mle(sg.Family(density, data={y: support}, given=spaces, params=params)).compile()


def test_counts_whose_rows_need_tables_of_every_length():
    mean = sp.exp(a * t)
    mass = sp.gamma(y + 3) / (2 * sp.factorial(y)) * (3 / (3 + mean)) ** 3 * (mean / (3 + mean)) ** y
    estimator, times = estimator_of(mass, sg.Counts, {a: sg.Real}), np.random.default_rng(0).uniform(-4, 7, 60)
    peer = stats.nbinom(3, 3 / (3 + np.exp(times)))
    points = estimator.quantile(LEVELS, t=times, a=1)
    assert np.array_equal(points, peer.ppf(LEVELS))
    assert estimator.cdf(points, t=times, a=1) == pytest.approx(peer.cdf(points), rel=1e-10)


def test_each_row_may_have_its_own_number_of_trials():
    chance = 1 / (1 + sp.exp(-a * t))
    mass = sp.binomial(m, y) * chance**y * (1 - chance) ** (m - y)
    estimator, random = estimator_of(mass, sp.Range(m + 1), {a: sg.Real}, m=sp.Naturals), np.random.default_rng(1)
    times, trials = random.normal(size=1500), random.integers(1, 120, 1500)
    peer = stats.binom(trials, 1 / (1 + np.exp(-times)))
    points = estimator.quantile(LEVELS, t=times, m=trials, a=1)
    assert np.array_equal(points, peer.ppf(LEVELS))
    assert estimator.cdf(points - 1, t=times, m=trials, a=1) == pytest.approx(peer.cdf(points - 1), rel=1e-10)


@pytest.mark.parametrize("is_only_shifted", [True, False])
def test_student_errors(is_only_shifted):
    scale = s if is_only_shifted else s * sp.exp(t / 50)
    constant = sp.gamma(3) / (sp.gamma(sp.Rational(5, 2)) * sp.sqrt(5 * sp.pi) * scale)
    estimator = estimator_of(
        constant * (1 + ((y - a * t) / scale) ** 2 / 5) ** -3, sg.Real, {a: sg.Real, s: sg.Positive}
    )
    assert (estimator.kernels.location is not None) == is_only_shifted
    random = np.random.default_rng(2)
    times = random.normal(size=40)
    fit = estimator.fit(2 * times + random.standard_t(5, 40), t=times)
    new = np.array([1e9 if is_only_shifted else 30, 0.5, -3])
    peer = stats.t(5, fit.params["a"] * new, fit.params["s"] * (1 if is_only_shifted else np.exp(new / 50)))
    found = fit.distribution(t=new)
    assert found.ppf(LEVELS) == pytest.approx(peer.ppf(LEVELS), rel=1e-8)
    assert found.cdf(0.7)[1:] == pytest.approx(peer.cdf(0.7)[1:], rel=1e-10)
    assert found.mean() == pytest.approx(peer.mean(), rel=1e-9)
    assert found.var() == pytest.approx(peer.var(), rel=1e-7)
