"""Models with control doses, latent counts and labelled groups. The references are written with SciPy."""

from functools import partial

import numpy as np
import pytest
import sympy as sp
from scipy import optimize, special, stats

import symgen as sg

pytestmark = pytest.mark.slow

x, y, a, b, c, k, j, N, lam = sp.symbols("x y a b c k j N lam")
DOSES = np.repeat([0.0, 5, 25, 100, 400, 1000], 5)


def fitted(density, rows, values, **spaces):
    return sg.mle(sg.Family(density, **spaces)).compile().fit(rows, **values)


def poisson(count, mean):
    return mean**count * sp.exp(-mean) / sp.factorial(count)


def assert_is_maximum(fit, log_likelihood):
    point = np.array([*fit.params.values()])
    assert fit.log_likelihood == pytest.approx(log_likelihood(*point), abs=1e-7)
    best = optimize.minimize(lambda ratio: -log_likelihood(*ratio * point), np.ones(len(point)), method="Nelder-Mead")
    assert -best.fun < fit.log_likelihood + 1e-6


@pytest.mark.sweep(one_in=3)
@pytest.mark.parametrize(
    "curve",
    [
        1 / (1 + (c / x) ** k),
        x**k / (c**k + x**k),
        1 / (1 + sp.exp(k * (sp.log(x) - sp.log(c)))),
        sp.exp(-((x / c) ** k)),
        sp.erfc(k * sp.log(x / c) / sp.sqrt(2)) / 2,
    ],
)
def test_a_control_dose_of_zero_takes_the_limit_of_the_curve(curve):
    def mean(c_, k_):
        return 2 + 10 * sp.lambdify((x, c, k), curve, "scipy")(np.maximum(DOSES, 1e-40), c_, k_)

    data = np.random.default_rng(0).normal(mean(50, 1.3))
    fit = fitted(
        sp.exp(-((y - 2 - 10 * curve) ** 2) / 2) / sp.sqrt(2 * sp.pi),
        data,
        {"x": DOSES},
        data={y: sg.Real},
        given={x: sg.NonNegative},
        params={c: sg.Positive, k: sg.Positive},
    )
    assert_is_maximum(fit, lambda *point: stats.norm.logpdf(data, mean(*point)).sum())
    assert np.isfinite([*fit.stderr.values()]).all()


@pytest.mark.parametrize("curve", [1 - sp.exp(-((x / c) ** k)), 1 / (1 + (c / x) ** k)])
@pytest.mark.sweep(one_in=2)
def test_a_control_group_in_a_quantal_model(curve):
    p = a + (1 - a) * curve
    chance = partial(sp.lambdify((x, a, c, k), p), np.maximum(DOSES, 1e-40))
    data = np.random.default_rng(0).binomial(20, chance(0.1, 200, 0.8))
    params = {a: sp.Interval.open(0, 1), c: sg.Positive, k: sg.Positive}
    spaces = {"data": {y: sp.Range(21)}, "given": {x: sg.NonNegative}, "params": params}
    fit = fitted(sp.binomial(20, y) * p**y * (1 - p) ** (20 - y), data, {"x": DOSES}, **spaces)
    assert_is_maximum(fit, lambda *point: stats.binom.logpmf(data, 20, chance(*point)).sum())


def test_a_root_of_the_score_at_an_open_end_is_not_held_against_the_sheet():
    chance, doses = 1 / (1 + (c / x) ** k), np.logspace(-9, -5, 40)
    data = np.random.default_rng(0).binomial(1, 1 / (1 + 1e-7 / doses))
    spaces = {"data": {y: sg.Binary}, "given": {x: sg.Positive}, "params": {c: sg.Positive, k: sg.Positive}}
    fit = fitted(chance**y * (1 - chance) ** (1 - y), data, {"x": doses}, **spaces)
    assert_is_maximum(fit, lambda c, k: stats.bernoulli.logpmf(data, 1 / (1 + (c / doses) ** k)).sum())


def test_a_search_over_many_rows_with_labels():
    random, (g, K) = np.random.default_rng(0), sp.symbols("g K")
    scale, codes = sp.IndexedBase("scale", shape=(K,)), random.integers(2, size=300)
    data = np.array([9e3, 5e4])[codes] * random.weibull(2, 300)
    fit = fitted(
        (k / scale[g] * (y / scale[g]) ** (k - 1)) ** x * sp.exp(-((y / scale[g]) ** k)),
        {"y": data, "x": np.ones(300)},
        {"g": np.array(["Alta", "Bergen"])[codes]},
        data={y: sg.Positive, x: sg.Binary},
        given={g: sg.Categories(K)},
        params={scale: sg.Positive, k: sg.Positive},
        normalised=False,
    )
    shape = fit.params["k"]
    assert fit.params["scale"] == pytest.approx([np.mean(data[codes == g] ** shape) ** (1 / shape) for g in (0, 1)])


def test_a_profile_interval_with_a_sum_to_a_known_length():
    ranks = np.arange(1, 501)
    data = np.random.default_rng(0).choice(ranks, 300, p=special.softmax(-1.2 * np.log(ranks + 3)))
    spaces = {"data": {y: sp.Range(1, N + 1)}, "params": {a: sg.NonNegative, b: sg.Positive}, "known": {N: sp.Naturals}}
    fit = fitted((y + a) ** -b / sp.Sum((j + a) ** -b, (j, 1, N)), data, {"N": 500}, **spaces)
    for end in fit.interval(params="a")["a"]:
        logs = np.log(ranks + end)
        best = optimize.minimize_scalar(lambda b, logs=logs: -special.log_softmax(-b * logs)[data - 1].sum())
        assert 2 * (fit.log_likelihood + best.fun) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)


def test_a_series_whose_factorials_overflow():
    data, counts = np.random.default_rng(0).poisson(150, 100), np.arange(301)
    spaces = {"data": {y: sp.Range(N + 1)}, "params": {lam: sg.Positive, k: sg.Positive}, "known": {N: sp.Naturals}}
    term = lam**j / sp.factorial(j) ** k
    fit = fitted(term.subs(j, y) / sp.Sum(term, (j, 0, N)), data, {"N": 300}, **spaces)
    assert_is_maximum(
        fit, lambda lam, k: special.log_softmax(counts * np.log(lam) - k * special.gammaln(counts + 1))[data].sum()
    )
    assert np.isfinite([*fit.stderr.values()]).all()


def test_a_series_with_a_covariate():
    random, counts = np.random.default_rng(0), np.arange(21)
    data = random.poisson(np.exp(covariate := random.uniform(0, 2, 40)))
    term = sp.exp(b * x * j) / sp.factorial(j)
    spaces = {"data": {y: sp.Range(N + 1)}, "given": {x: sg.Real}, "params": {b: sg.Real}, "known": {N: sp.Naturals}}
    fit = fitted(term.subs(j, y) / sp.Sum(term, (j, 0, N)), data, {"x": covariate, "N": 20}, **spaces)

    def log_likelihood(b):
        terms = b * np.outer(covariate, counts) - special.gammaln(counts + 1)
        return special.log_softmax(terms, axis=1)[np.arange(40), data].sum()

    assert_is_maximum(fit, log_likelihood)


@pytest.mark.parametrize(
    ("term", "reference"),
    [
        (poisson(y, j * a), lambda data, count, a: stats.poisson.pmf(data, count * a)),
        (poisson(y - j, a), lambda data, count, a: stats.poisson.pmf(data - count, a)),
    ],
    ids=["a first term of 0**y", "factorials of negative numbers"],
)
@pytest.mark.thorough
def test_a_sum_over_a_latent_count(term, reference):
    data, counts = np.array([0, 0, 1, 2, 3, 3, 5, 7, 9]), np.arange(9)
    density = sp.Sum(sp.binomial(8, j) * term / 256, (j, 0, 8))
    fit = fitted(density, data + 2 * (data > 0), {}, data={y: sg.Counts}, params={a: sg.Positive})
    column = (data + 2 * (data > 0))[:, None]
    assert_is_maximum(fit, lambda a: np.log(reference(column, counts, a) @ stats.binom.pmf(counts, 8, 0.5)).sum())


def normal(value, mean, scale):
    return sp.exp(-((value - mean) ** 2) / (2 * scale**2)) / (sp.sqrt(2 * sp.pi) * scale)


@pytest.mark.thorough
def test_the_mean_of_a_light_curve_in_julian_dates():
    square, days = a**2 + ((x - c) / b) ** 2, 2459310 + np.array([-30, 0.4, 1, 80])
    density = normal(y, k * (square + 2) / sp.sqrt(square * (square + 4)), 1)
    params = {c: sg.Real, a: sg.Positive, b: sg.Positive, k: sg.Positive}
    estimator = sg.mle(sg.Family(density, data={y: sg.Real}, given={x: sg.Real}, params=params)).compile()
    u = 0.09 + ((days - 2459310.4) / 21) ** 2
    means = estimator.predict(x=days, a=0.3, b=21, c=2459310.4, k=1500)
    assert means / 1500 == pytest.approx((u + 2) / np.sqrt(u * (u + 4)), rel=1e-9)


@pytest.mark.parametrize("unit", [2, 1e-20])
@pytest.mark.sweep(one_in=2)
def test_a_mean_whose_terms_cancel_keeps_its_digits(unit):
    curve, times = normal(y, k * (1 + x**2 - 2 * c * x + c**2), 1), 1.7e9 + np.array([0.5, 3])
    params, values = {c: sg.Real, k: sg.Positive}, {"x": times, "c": 1.7e9, "k": unit}
    given = sg.mle(sg.Family(curve, data={y: sg.Real}, given={x: sg.Real}, params=params)).compile()
    density = normal(x, c, 10) * poisson(y, k * (1 + (x - c) ** 2))
    joint = sg.regressor(sg.Family(density, data={x: sg.Real, y: sg.Counts}, params=params), y).compile()
    for moment in (given.predict, joint.predict, joint.variance):
        assert moment(**values) / unit == pytest.approx([1.25, 10], rel=1e-9)


def test_an_equation_with_huge_terms_is_checked_to_the_accuracy_of_its_root():
    def spectrum(a, c, nu=x, exp=sp.exp):
        return a * nu**3 / (exp(4.799e-11 * nu / c) - 1)

    frequencies, params = np.geomspace(1e11, 5e12, 30), dict.fromkeys((c, a, k), sg.Positive)
    data = np.random.default_rng(0).normal(spectrum(1e-36, 22, frequencies, np.exp), 0.02)
    spaces = {"data": {y: sg.Real}, "given": {x: sg.Positive}, "params": params}
    fit = fitted(normal(y, spectrum(a, c), k), data, {"x": frequencies}, **spaces)
    assert_is_maximum(fit, lambda c, a, k: stats.norm.logpdf(data, spectrum(a, c, frequencies, np.exp), k).sum())


def square_root_diffusion(factor):
    rate = 2 * k / (b**2 * (1 - sp.exp(-k / 12)))
    u, v, order = rate * x * sp.exp(-k / 12), rate * y, 2 * k * a / b**2 - 1
    density = factor * rate * sp.exp(-u - v) * (v / u) ** (order / 2) * sp.besseli(order, 2 * sp.sqrt(u * v))
    params = dict.fromkeys((k, a, b), sg.Positive)
    return sg.mle(sg.Family(density, data={y: sg.Positive}, given={x: sg.Positive}, params=params))


@pytest.mark.sweep
def test_a_bessel_function_whose_series_fails_at_some_trial_parameters():
    rate = 2 * 0.8 / (0.06**2 * -np.expm1(-0.8 / 12))
    expected = stats.ncx2.logpdf(0.045, 4 * 0.8 * 0.04 / 0.06**2, 2 * rate * 0.05 * np.exp(-0.8 / 12), scale=0.5 / rate)
    found = square_root_diffusion(1).compile().log_likelihood([0.045], x=[0.05], k=0.8, a=0.04, b=0.06)
    assert found == pytest.approx(expected, abs=1e-8)
    with pytest.raises(sg.SymgenError, match="not a density"):
        square_root_diffusion(2)


def test_a_divergence_over_a_few_dozen_points_with_gamma_functions():
    mass = sp.binomial(30, y) * sp.beta(y + a, 30 - y + b) / sp.beta(a, b)
    divergence = sg.kl(sg.Family(mass, data={y: sp.Range(31)}, params={a: sg.Positive, b: sg.Positive})).compile()
    expected = stats.entropy(*(stats.betabinom.pmf(range(31), 30, *point) for point in [(81, 219), (2, 0.7)]))
    assert divergence({"a": 81, "b": 219}, {"a": 2, "b": 0.7}) == pytest.approx(expected, rel=1e-9)
