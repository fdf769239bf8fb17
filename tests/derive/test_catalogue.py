"""Every catalogue family against an independent optimiser, the textbook and its own symmetries."""

import numpy as np
import pytest
import sympy as sp
from scipy import special

import symgen as sg
from tests.oracle import assert_is_maximum, log_likelihood_of

random = np.random.default_rng(7)
REAL, POSITIVE, UNIT = random.normal(1, 2, 41), random.gamma(3, 1.5, 41), random.beta(2, 3, 41)
COUNTS = random.negative_binomial(2, 0.4, 41)
KNOWN = {"binomial": {"m": 30}}

# A sample, and where the independent optimiser starts.
SAMPLES = {
    "bernoulli": (COUNTS % 2, [0.5]),
    "beta": (UNIT, [1, 1]),
    "beta_mean": (UNIT, [0.5, 2]),
    "binomial": (COUNTS, [0.5]),
    "cauchy": (REAL, [0, 1]),
    "chi_squared": (POSITIVE, [1]),
    "exponential": (POSITIVE, [1]),
    "gamma": (POSITIVE, [1, 1]),
    "geometric": (COUNTS + 1, [0.5]),
    "gumbel": (REAL, [0, 2]),
    "half_normal": (POSITIVE, [3]),
    "inverse_gamma": (POSITIVE, [1, 1]),
    "inverse_gaussian": (POSITIVE, [3, 1]),
    "kumaraswamy": (UNIT, [1, 1]),
    "laplace": (REAL, [0.5, 1]),
    "levy": (POSITIVE, [1]),
    "lindley": (POSITIVE, [1]),
    "log_logistic": (POSITIVE, [3, 2]),
    "logarithmic": (COUNTS + 1, [0.5]),
    "logistic": (REAL, [0, 1]),
    "lognormal": (POSITIVE, [0, 1]),
    "maxwell": (POSITIVE, [3]),
    "nakagami": (POSITIVE, [1, 10]),
    "negative_binomial": (COUNTS, [1, 0.5]),
    "normal": (REAL, [0, 1]),
    "normal_variance": (REAL, [0, 1]),
    "pareto": (POSITIVE, [0.1, 1]),
    "poisson": (COUNTS, [1]),
    "power": (UNIT, [1]),
    "rayleigh": (POSITIVE, [3]),
    "shifted_exponential": (REAL, [-10, 1]),
    "student_t": (1 / (REAL - 0.3), [0, 1, 2]),
    "uniform": (REAL, [-10, 10]),
    "uniform_scale": (POSITIVE, [50]),
    "von_mises": (random.vonmises(1, 2, 41), [0.5, 1]),
    "weibull": (POSITIVE, [1, 3]),
    "zero_truncated_poisson": (COUNTS + 1, [1]),
    "zeta": (COUNTS + 1, [2]),
}

TEXTBOOK = {
    "bernoulli": lambda x: [x.mean()],
    "binomial": lambda x: [x.mean() / 30],
    "exponential": lambda x: [1 / x.mean()],
    "geometric": lambda x: [1 / x.mean()],
    "half_normal": lambda x: [np.sqrt(np.mean(x**2))],
    "inverse_gaussian": lambda x: [x.mean(), 1 / np.mean(1 / x - 1 / x.mean())],
    "laplace": lambda x: [np.median(x), np.mean(abs(x - np.median(x)))],
    "levy": lambda x: [1 / np.mean(1 / x)],
    "lindley": lambda x: [(1 - x.mean() + np.sqrt((x.mean() - 1) ** 2 + 8 * x.mean())) / (2 * x.mean())],
    "lognormal": lambda x: [np.log(x).mean(), np.log(x).std()],
    "maxwell": lambda x: [np.sqrt(np.mean(x**2) / 3)],
    "normal": lambda x: [x.mean(), x.std()],
    "normal_variance": lambda x: [x.mean(), x.var()],
    "pareto": lambda x: [x.min(), 1 / np.log(x / x.min()).mean()],
    "poisson": lambda x: [x.mean()],
    "power": lambda x: [-1 / np.log(x).mean()],
    "rayleigh": lambda x: [np.sqrt(np.mean(x**2) / 2)],
    "shifted_exponential": lambda x: [x.min(), 1 / (x.mean() - x.min())],
    "uniform": lambda x: [x.min(), x.max()],
    "uniform_scale": lambda x: [x.max()],
    "zero_truncated_poisson": lambda x: [x.mean() + special.lambertw(-x.mean() * np.exp(-x.mean())).real],
}

# The power of the data's unit that each parameter carries.
UNITS = {
    "cauchy": [1, 1], "exponential": [-1], "gamma": [0, -1], "gumbel": [1, 1], "half_normal": [1],
    "inverse_gamma": [0, 1], "inverse_gaussian": [1, 1], "laplace": [1, 1], "levy": [1], "logistic": [1, 1],
    "maxwell": [1], "nakagami": [0, 2], "normal": [1, 1], "normal_variance": [1, 2], "pareto": [1, 0],
    "rayleigh": [1], "shifted_exponential": [1, -1], "uniform": [1, 1], "uniform_scale": [1],
    "weibull": [0, 1],
}  # fmt: skip

# Which parameters move with the data.
LOCATIONS = {
    "cauchy": [1, 0], "gumbel": [1, 0], "laplace": [1, 0], "logistic": [1, 0], "normal": [1, 0],
    "normal_variance": [1, 0], "shifted_exponential": [1, 0], "uniform": [1, 1],
}  # fmt: skip


def values(fit):
    return np.array(list(fit.params.values()))


def test_every_family_has_a_sample():
    assert set(SAMPLES) == {name for name, item in sg.catalog.families().items() if name not in vars(sg.catalog.arrays)}


@pytest.mark.parametrize("name", SAMPLES)
def test_the_fit_is_the_independent_optimum(compiled, name):
    family, (data, start), known = getattr(sg.catalog, name), SAMPLES[name], KNOWN.get(name, {})
    density = family.density.replace(sp.zeta, lambda s: sp.zeta(s, 1, evaluate=False))
    unrestricted = log_likelihood_of(density, family.params, x=data, **known)
    covers = {
        "pareto": lambda low, _: low <= data.min(),
        "shifted_exponential": lambda low, _: low <= data.min(),
        "uniform": lambda low, high: low <= data.min() and data.max() <= high,
        "uniform_scale": lambda high: data.max() <= high,
    }.get(name, lambda *_: True)
    fit = compiled(name).fit(data, **known)
    assert_is_maximum(fit, lambda point: unrestricted(point) if covers(*point) else -np.inf, start)


@pytest.mark.parametrize("name", TEXTBOOK)
def test_closed_forms_have_the_textbook_value(derived, compiled, name):
    data, _ = SAMPLES[name]
    assert derived(name).status == "closed" and not derived(name).equations
    fit = compiled(name).fit(data, **KNOWN.get(name, {}))
    np.testing.assert_allclose(values(fit), TEXTBOOK[name](data), rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "parameter", "shape"),
    [
        ("bernoulli", "p", "Sum(x[i])/n"),
        ("binomial", "p", "Sum(x[i])/(m*n)"),
        ("exponential", "lambda", "n/Sum(x[i])"),
        ("gamma", "beta", "alpha_hat*n/Sum(x[i])"),
        ("geometric", "p", "n/Sum(x[i])"),
        ("half_normal", "sigma", "sqrt(Sum(x[i]**2)/n)"),
        ("inverse_gaussian", "lambda", "n/Sum(-n/Sum(x[j]) + 1/x[i])"),
        ("laplace", "b", "Sum(Abs(mu_hat - x[i]))/n"),
        ("levy", "c", "n/Sum(1/x[i])"),
        ("lognormal", "mu", "Sum(log(x[i]))/n"),
        ("lognormal", "sigma", "sqrt(Sum((-mu_hat + log(x[i]))**2)/n)"),
        ("normal", "mu", "Sum(x[i])/n"),
        ("normal", "sigma", "sqrt(Sum((x[i] - Sum(x[j])/n)**2)/n)"),
        ("normal_variance", "sigma2", "Sum((x[i] - Sum(x[j])/n)**2)/n"),
        ("pareto", "alpha", "n/Sum(log(x[i]/Ordered(x, 1)))"),
        ("poisson", "lambda", "Sum(x[i])/n"),
        ("power", "theta", "-n/Sum(log(x[i]))"),
        ("uniform", "a", "Ordered(x, 1)"),
        ("uniform", "b", "Ordered(x, n)"),
        ("weibull", "lambda", "(Sum(x[i]**k_hat)/n)**(1/k_hat)"),
    ],
)
def test_closed_forms_have_the_textbook_shape(derived, name, parameter, shape):
    estimates = {str(symbol): str(estimate) for symbol, estimate in derived(name).estimates.items()}
    assert estimates[parameter].replace(", (i, 1, n)", "").replace(", (j, 1, n)", "") == shape


@pytest.mark.parametrize("name", [*TEXTBOOK, "gamma", "weibull"])
def test_the_maximum_is_proved(derived, name):
    steps = [step for step in derived(name).steps if step.section == "Why this is the maximum"]
    assert {step.evidence for step in steps} == {"proved"}


@pytest.mark.parametrize("name", UNITS)
def test_rescaling_changes_only_the_units(compiled, name):
    data, _ = SAMPLES[name]
    plain = compiled(name).fit(data)
    for scale in (1e-100, 1e-9, 1e9, 1e100):
        fit = compiled(name).fit(data * scale)
        np.testing.assert_allclose(values(fit), values(plain) * scale ** np.array(UNITS[name]), rtol=1e-8)
        assert fit.log_likelihood + len(data) * np.log(scale) == pytest.approx(plain.log_likelihood, abs=1e-7)


def test_rescaling_shifts_the_lognormal(compiled):
    for scale in (1e-100, 1e100):
        expected = [np.log(POSITIVE).mean() + np.log(scale), np.log(POSITIVE).std()]
        np.testing.assert_allclose(values(compiled("lognormal").fit(POSITIVE * scale)), expected, rtol=1e-12)


@pytest.mark.parametrize("shift", [1e6, -1e9, 1e12])
@pytest.mark.parametrize("name", LOCATIONS)
def test_shifting_moves_only_the_location(compiled, name, shift):
    data = (REAL + shift) - shift  # Rounded so that the shift is exact.
    moved = values(compiled(name).fit(data + shift)) - shift * np.array(LOCATIONS[name])
    np.testing.assert_allclose(moved, values(compiled(name).fit(data)), atol=1e-8 + 2 * np.spacing(abs(shift)))


def test_rotating_moves_only_the_mean_direction(compiled):
    data, _ = SAMPLES["von_mises"]
    plain, turned = compiled("von_mises").fit(data), compiled("von_mises").fit(data + 3)
    np.testing.assert_allclose(values(turned), values(plain) + [3 - 2 * np.pi, 0], rtol=1e-9)
