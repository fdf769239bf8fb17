"""Results where the plain formula cancels, overflows or meets an end, against mpmath and closed forms."""

from dataclasses import replace

import mpmath
import numpy as np
import pytest
import sympy as sp
from scipy import special, stats

import symgen as sg
from symgen.runtime.numerics.functions import gamma_step

SHARES = np.random.default_rng(1).beta(2, 3, 12)
x, y, p = sp.symbols("x y p")


@pytest.mark.parametrize("order", range(4))
def test_differences_of_log_gammas(order):
    function = mpmath.loggamma if order == 0 else lambda a: mpmath.psi(order - 1, a)
    starts = np.array([0.3, 40, 1001, 1e9, 1e30])
    for step in (0.5, 1e6):
        with mpmath.workdps(80):
            expected = [float(function(mpmath.mpf(a) + step) - function(mpmath.mpf(a))) for a in starts]
        np.testing.assert_allclose(gamma_step(order, starts, step), expected, rtol=1e-12)


@pytest.mark.parametrize(("name", "limit"), [("beta", "gamma"), ("kumaraswamy", "weibull")])
def test_tiny_shares_have_the_shape_of_their_limit(compiled, name, limit):
    fit, expected = (compiled(family).fit(SHARES * 1e-12) for family in (name, limit))
    assert next(iter(fit.params.values())) == pytest.approx(next(iter(expected.params.values())), rel=1e-8)
    assert fit.log_likelihood == pytest.approx(expected.log_likelihood, rel=1e-10)


def test_a_standard_error_may_dwarf_the_distance_to_an_open_end(compiled):
    data = np.append(SHARES * 10, 1e12)
    fit = compiled("inverse_gaussian").fit(data)
    assert fit.stderr["mu"] == pytest.approx(np.sqrt(data.mean() ** 3 / fit.params["lambda"] / 13), rel=0.01)
    light, plain = (compiled("gamma").fit(SHARES, weights=[weight] * 12) for weight in (1e-20, 1))
    assert light.stderr["alpha"] == pytest.approx(plain.stderr["alpha"] * 1e10)


@pytest.mark.parametrize("scale", [1e-200, 1e150])
def test_variances_beyond_floats_are_refused(compiled, scale):
    with pytest.raises(ValueError, match="Change the units"):
        compiled("weibull").fit(SHARES * scale).interval()


def test_an_exact_interval_reaches_a_closed_end():
    chance = (1 + 2 * p) / 4
    family = sg.Family(chance**x * (1 - chance) ** (1 - x), data={x: sg.Binary}, params={p: sg.UnitInterval})
    assert sg.mle(family).compile().fit([1, 1, 1, 0]).interval(method="exact")["p"] == (0, 1)


@pytest.mark.parametrize("mean", [0, 2.5, 1e3])
def test_long_samples_keep_their_variance(compiled, mean):
    data = np.random.default_rng(0).normal(mean, 1, 50_000)
    with sg.using(backend="numpy"):
        assert compiled("normal").fit(data).params["sigma"] == pytest.approx(data.std(), rel=1e-14)


def test_a_mean_whose_formula_overflows_is_integrated():
    density = sp.exp(p * x * y) / ((sp.exp(sp.exp(p * x)) - 1) * sp.factorial(y))
    estimator = sg.mle(sg.Family(density, data={y: sp.Naturals}, given={x: sg.Real}, params={p: sg.Real})).compile()
    rates = np.array([2.0, 5000.0])
    np.testing.assert_allclose(estimator.predict(x=np.log(rates), p=1), 1 / special.exprel(-rates))


def test_draws_of_a_noisy_density(compiled):
    draws = compiled("normal").sample(2000, seed=0, mu=1e9, sigma=1e-3)
    assert stats.kstest(draws, stats.norm(1e9, 1e-3).cdf).pvalue > 0.01


@pytest.mark.sweep
@pytest.mark.parametrize("power", [1, -1])
def test_draws_of_definite_matrices(power):
    matrix, scale = sp.MatrixSymbol("X", 2, 2), sp.MatrixSymbol("S", 2, 2)
    inner = matrix if power == 1 else matrix.I
    density = sp.det(matrix) ** sp.Rational(6 * power - 3, 2) * sp.exp(-sp.Trace(scale.I * inner) / 2)
    family = sg.Family(
        density / (96 * sp.pi * sp.det(scale) ** 3),
        data={matrix: sg.PositiveDefinite},
        params={scale: sg.PositiveDefinite},
    )
    value = np.array([[4e-6, 1.0], [1.0, 1e6]])
    draws = np.linalg.matrix_power(sg.mle(family).compile().sample(20_000, seed=0, S=value), power)
    np.testing.assert_allclose(draws.mean(axis=0), stats.wishart(6, value).mean(), rtol=0.03)
    np.testing.assert_allclose(draws.var(axis=0), stats.wishart(6, value).var(), rtol=0.06)


@pytest.mark.parametrize(("end", "shapes"), [(1, [0.001, 0.05]), (3, [0.2])])
def test_moments_where_the_mass_crowds_an_end_that_is_not_zero(end, shapes):
    rest = 1 - x / end
    density = rest ** (p - 1) * (1 + rest) / (1 / p + 1 / (p + 1)) / end
    family = sg.Family(density, data={x: sp.Interval.open(0, end)}, params={p: sg.Positive})
    fit = sg.mle(family).compile().fit(SHARES * end)
    for shape in map(mpmath.mpf, shapes):
        total, first, second = (1 / (shape + k) + 1 / (shape + k + 1) for k in range(3))
        found = replace(fit, params={"p": float(shape)}).distribution()
        assert found.mean() == pytest.approx(float(end * (1 - first / total)), rel=1e-11)
        assert found.var() == pytest.approx(float(end**2 * (second / total - (first / total) ** 2)), rel=1e-11)
        above = (0.5**shape / shape + 0.5 ** (shape + 1) / (shape + 1)) / total
        assert found.cdf(end / 2) == pytest.approx(float(1 - above), rel=1e-9)
