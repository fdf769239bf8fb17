"""Standard errors come from the observed information wherever the likelihood is smooth, however it is written."""

import functools

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.datasets import nile
from statsmodels.tools.numdiff import approx_hess3

import symgen as sg

pytestmark = pytest.mark.slow

x, y, a, b, c, m, s = sp.symbols("x y a b c m s")
R, P, z = sg.Real, sg.Positive, (x - m) / s
rng, u, HALF = np.random.default_rng, 1 + c * z, sp.S.Half
HUBER = sp.Piecewise((z**2 / 2, abs(z) <= 1), (abs(z) - HALF, True))
HUBER_MASS = sp.sqrt(2 * sp.pi) * sp.erf(1 / sp.sqrt(2)) + 2 * sp.exp(-HALF)
WEIBULL = 3 * z**2 * sp.exp(-(z**3)) / s
LOCATED = {m: R, s: P}


def bell(residual):
    return sp.exp(-(residual**2) / (2 * s**2)) / sp.sqrt(2 * sp.pi * s**2)


FAMILIES = {
    "extreme": (
        sp.Piecewise((u ** (-1 / c - 1) * sp.exp(-(u ** (-1 / c))) / s, u > 0), (0, True)),
        R,
        LOCATED | {c: R},
    ),
    "max": (3 * sp.Max(z, 0) ** 2 * sp.exp(-(sp.Max(z, 0) ** 3)) / s, R, LOCATED),
    "heaviside": (WEIBULL * sp.Heaviside(x - m), R, LOCATED),
    "interval": (WEIBULL, sp.Interval.open(m, sp.oo), LOCATED),
    "biweight": (sp.Piecewise((15 * (1 - z**2) ** 2 / (16 * s), z**2 < 1), (0, True)), R, LOCATED),
    "huber": (sp.exp(-HUBER) / (s * HUBER_MASS), R, LOCATED),
    "nested": (sp.exp(-sp.Min(abs(z), 1) * (abs(z) - sp.Min(abs(z), 1) / 2)) / (s * HUBER_MASS), R, LOCATED),
    "two pieces": (2 * sp.Piecewise((bell(x - m), x < m), (bell((x - m) / 2), True)) / 3, R, LOCATED),
    "power": (c * sp.exp(-(abs(z) ** c)) / (2 * s * sp.gamma(1 / c)), R, LOCATED | {c: sp.Interval(1, 10)}),
    "triangle": ((s - abs(x - m)) / s**2, sp.Interval.open(m - s, m + s), LOCATED),
    "parabola": (3 * sp.Max(1 - z**2, 0) / (4 * s), R, LOCATED),
    "rayleigh": (z * sp.exp(-(z**2) / 2) / s, sp.Interval.open(m, sp.oo), LOCATED),
    "cusp": (sp.exp(-sp.sqrt(abs(z))) / (4 * s), R, LOCATED),
    "root": (2 * sp.sqrt(z / sp.pi) * sp.exp(-z) / s, sp.Interval.open(m, sp.oo), LOCATED),
}


@functools.cache
def estimator_of(name):
    density, support, params = FAMILIES[name]
    return sg.mle(sg.Family(density, data={x: support}, params=params)).compile()


def observed_errors(log_likelihood, point, errors):
    """By differences of an independent formula, in steps that are short beside the errors."""
    hessian = approx_hess3(np.zeros(len(point)), lambda step: log_likelihood(*(point + step * errors)), 3e-4)
    return errors * np.sqrt(np.diag(np.linalg.inv(-hessian)))


def assert_observed(fit, log_likelihood):
    point, errors = (np.hstack([*found.values()]) for found in (fit.params, fit.stderr))
    assert_allclose(errors, observed_errors(log_likelihood, point, errors), rtol=1e-3)


def test_a_support_in_a_piecewise_is_no_kink():
    fit = estimator_of("extreme").fit(nile.load_pandas().data.volume)
    assert_allclose(list(fit.stderr.values()), [17.504, 12.243, 0.06740], rtol=1e-3)


@pytest.mark.parametrize("shift, scale", [(0, 1), (1e6, 1), (0, 1e-9)])
@pytest.mark.parametrize(
    "name, sample",
    [
        *[(name, rng(0).weibull(3, 80)) for name in ("max", "heaviside", "interval")],
        ("biweight", rng(0).beta(3, 3, 80)),
        *[(name, rng(0).standard_t(4, 80)) for name in ("huber", "nested")],
        ("two pieces", rng(0).gumbel(size=80)),
        ("power", stats.gennorm.rvs(2.5, size=200, random_state=0)),
    ],
)
@pytest.mark.sweep
def test_smooth_however_it_is_written(name, sample, shift, scale):
    density, _, params = FAMILIES[name]
    formula, fit = sp.lambdify([x, *params], density, "scipy"), estimator_of(name).fit(shift + scale * sample)
    units = np.array([scale, scale, 1])[: len(params)]
    point = (np.array([*fit.params.values()]) - [shift, 0, 0][: len(params)]) / units
    errors = np.array([*fit.stderr.values()]) / units
    assert_allclose(errors, observed_errors(lambda *at: np.log(formula(sample, *at)).sum(), point, errors), rtol=1e-3)


def test_a_fitted_shape_decides_whether_there_is_a_kink():
    """Near a cusp the Hessian depends on the nearest row, so the expected information stands in."""
    fit = estimator_of("power").fit(stats.gennorm.rvs(1.2, size=400, random_state=1))
    _, scale, shape = fit.params.values()
    information = shape**2 * sp.gamma(2 - 1 / shape) / sp.gamma(1 / shape) / scale**2
    assert 1 < shape < 1.5
    assert_allclose(fit.stderr["m"], float(400 * information) ** -0.5, rtol=1e-2)


def test_hubers_regression_on_a_vector():
    d = sp.Symbol("d")
    row, w = sp.MatrixSymbol("x", d, 1), sp.MatrixSymbol("w", d, 1)
    density = FAMILIES["huber"][0].xreplace({x: y, m: sp.Trace(w.T * row)})
    design = np.c_[np.ones(100), rng(0).normal(size=100)]
    targets = design @ [1, 2] + rng(1).standard_t(3, 100)
    fit = sg.mle(sg.Family(density, data={y: R}, given={row: R}, params={w: R, s: P})).compile().fit(targets, x=design)
    assert_observed(fit, lambda a, b, s: -(special.huber(1, (targets - design @ [a, b]) / s) + np.log(s)).sum())


@pytest.mark.sweep
def test_a_kink_in_a_covariate():
    family = sg.Family(bell(y - a - b * sp.Max(x - c, 0)), data={y: R}, given={x: R}, params={a: R, b: R, c: R, s: P})
    times = np.arange(40.0)
    targets = 0.5 * np.maximum(times - 17.5, 0) + rng(1).normal(0, 0.3, 40)
    fit = sg.mle(family).compile().fit(targets, x=times)
    assert_observed(fit, lambda a, b, c, s: stats.norm.logpdf(targets, a + b * np.maximum(times - c, 0), s).sum())


@pytest.mark.sweep
def test_classes_and_components():
    density, support, params = FAMILIES["huber"]
    family, formula = sg.Family(density, data={x: support}, params=params), sp.lambdify([x, m, s], density, "scipy")
    labels = np.arange(120) % 2
    sample = rng(0).standard_t(4, 120) + 9 * labels
    fit = sg.classifier(family).compile().fit(sample, labels, proportions=[0.5, 0.5])
    assert_observed(fit, lambda *at: np.log(formula(sample, *np.reshape(at, (2, 2))[:, labels])).sum())
    fit = sg.mixture(family).compile().fit(sample, start=dict(fit.params))
    point, errors = np.hstack([*fit.params.values(), fit.proportions[0]]), np.hstack([*fit.stderr.values()])[:5]

    def mixed(m0, m1, s0, s1, p):
        return np.log(p * formula(sample, m0, s0) + (1 - p) * formula(sample, m1, s1)).sum()

    assert_allclose(errors, observed_errors(mixed, point, errors), rtol=1e-3)


@pytest.mark.parametrize(
    "name, sample, without",
    [
        ("triangle", rng(0).triangular(-1, 0, 1, 100), "ms"),
        ("parabola", rng(0).beta(2, 2, 100), "ms"),
        ("rayleigh", rng(0).rayleigh(size=100), "m"),
        ("rayleigh", 1e7 + rng(0).rayleigh(size=100), "m"),
        ("root", rng(0).gamma(1.5, size=100), "m"),
        ("cusp", stats.gennorm.rvs(0.5, size=100, random_state=0), "m"),
        ("extreme", stats.genextreme.rvs(0.7, size=200, random_state=0), "msc"),
    ],
)
@pytest.mark.sweep
def test_a_density_that_falls_to_zero_too_steeply_gives_no_error(name, sample, without):
    fit = estimator_of(name).fit(sample)
    assert "".join(name for name, error in fit.stderr.items() if np.isnan(error)) == without
    assert "interval()" in repr(fit)
    with pytest.raises(ValueError, match="information is infinite"):
        fit.interval(method="wald")
    for name, (low, high) in fit.interval().items():
        assert -np.inf < low < fit.params[name] < high < np.inf
