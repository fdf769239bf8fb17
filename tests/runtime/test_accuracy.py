"""Formulas whose floats cancel, overflow or come to 0/0, through each call that evaluates them."""

import functools
import runpy

import dask.array as da
import numpy as np
import pytest
import sympy as sp
from scipy import special, stats

import symgen as sg
from symgen.backends.ball_functions import OF_NUMBERS
from symgen.codegen.printer import FUNCTIONS
from symgen.runtime.data import passes
from tests.precise import log_of, mp, settled
from tests.scipy_families import CASES

pytestmark = pytest.mark.slow

x, a, b, c, m, s = sp.symbols("x a b c m s")
R, P = sg.Real, sg.Positive
SCORES = stats.norm.ppf((np.arange(20) + 0.5) / 20)


def estimator_of(density, support, params, **more):
    return sg.mle(sg.Family(density, data={x: support}, params=params, **more)).compile()


@functools.cache
def named(name):
    return sg.mle(CASES[name].family).compile()


@pytest.mark.parametrize("tail", [1e-6, 1e-8, 1e-10])
def test_an_exponent_that_cancels(tail):
    estimator, values = named("exponnorm"), {"m": 0, "s": 1, "c": tail}
    expected = stats.norm.logpdf(1 - tail)
    assert estimator.log_density([1, 1, -1], **values)[:2] == pytest.approx(expected, abs=1e-9)
    assert estimator.log_likelihood([1, 1], weights=[2, 1], **values) == pytest.approx(3 * expected, abs=1e-9)
    assert estimator.gradient([1], **values)["m"] == pytest.approx(1 - tail, abs=1e-9)


def test_one_lost_row_among_many():
    data = np.linspace(1, 3, 300_000)
    data[200_001] = 1e-9
    found = estimator_of(a * (1 - sp.cos(x)) ** a, sp.Interval(0, 3), {a: P}, normalised=False).log_density(data, a=1)
    np.testing.assert_allclose(found, np.log(2 * np.sin(data / 2) ** 2), atol=1e-9)


def test_an_exported_module_refuses_what_it_cannot_work_out(tmp_path):
    module = runpy.run_path(str(named("exponnorm").save(tmp_path / "tail.py")))
    assert module["log_density"]([1], m=0, s=1, c=0.01) == pytest.approx(stats.exponnorm.logpdf(1, 0.01))
    for call in ("log_density", "gradient"):
        with pytest.raises(ValueError, match="lost to rounding"):
            module[call]([1], m=0, s=1, c=1e-8)


def test_dask_workers_take_more_digits_too():
    estimator, values = named("exponnorm"), {"m": 0, "s": 1, "c": 1e-10}
    data = da.from_array(SCORES, chunks=7)
    assert estimator.gradient(data, **values)["s"] == pytest.approx((SCORES**2 - 1).sum(), abs=1e-7)
    assert estimator.log_likelihood(data, **values) == pytest.approx(stats.norm.logpdf(SCORES).sum(), abs=1e-8)


def test_a_bessel_function_that_underflows():
    estimator = estimator_of(sp.exp(-b * (x + 1 / x) / 2) / (2 * x * sp.besselk(0, b)), P, {b: P})
    assert estimator.log_density([1.0], b=1000) == pytest.approx(-np.log(2 * special.k0e(1000)), rel=1e-12)


def test_an_incomplete_gamma_function_of_negative_shape():
    density = b ** (1 - a) * x**-a * sp.exp(-b * x) / sp.uppergamma(1 - a, b)
    estimator, data = estimator_of(density, sp.Interval(1, sp.oo), {a: P, b: P}), [1.1, 1.2, 1.3, 1.5, 2, 3, 5, 14]
    expected = float(sp.log(density).subs({x: 2, a: 1.8, b: 0.1}))
    assert estimator.log_density([2.0], a=1.8, b=0.1) == pytest.approx(expected, rel=1e-12)
    fit = estimator.fit(data)
    exact = settled(lambda: mp.fsum(log_of(density, {**fit.params, "x": value}) for value in data))
    assert fit.params["a"] > 1 and fit.log_likelihood == pytest.approx(exact, rel=1e-10)


@pytest.mark.parametrize(
    ("name", "shapes", "seed", "expected"),
    [("powernorm", [4.4453652254590779], 20270102, -508.894979), ("burr", [10.5, 4.3], 5, 224.734901)],
)
def test_leaving_the_floats_is_not_an_unbounded_likelihood(name, shapes, seed, expected):
    data = getattr(stats, name).rvs(*shapes, size=500, random_state=np.random.default_rng(seed))
    assert named(name).fit(data).log_likelihood == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("offset", [0, 1e-13])
def test_values_at_a_removable_singularity(offset):
    estimator = named("genpareto")
    assert estimator.log_density([1, 2], c=offset, s=2) == pytest.approx(stats.expon.logpdf([1, 2], scale=2))
    assert estimator.gradient([1, 2], c=offset, s=2) == pytest.approx({"c": -0.875, "s": -0.25})
    two_stages = a * b / (b - a) * (sp.exp(-a * x) - sp.exp(-b * x))
    found = estimator_of(two_stages, P, {a: P, b: sp.Interval(a, sp.oo)}).log_density([1, 2000], a=2, b=2 + offset)
    assert found == pytest.approx(stats.gamma.logpdf([1, 2000], 2, scale=0.5), rel=1e-9)


def test_a_true_pole_has_no_limit():
    estimator = estimator_of(sp.exp(-(x**2) / 2 + x * sp.sin(a) / a**2), R, {a: R}, normalised=False)
    with pytest.raises(ValueError, match="undefined"):
        estimator.log_density([1], a=0)


def test_estimates_on_a_removable_singularity():
    fit = estimator_of((1 - a) * x**-a / (100 ** (1 - a) - 1), sp.Interval(1, 100), {a: R}).fit([2, 5, 10, 20, 50])
    assert [fit.params["a"], fit.stderr["a"]] == pytest.approx([1, np.sqrt(12 / 5) / np.log(100)], rel=1e-7)
    fit = estimator_of(b * sp.exp(-b * x) / (1 - sp.exp(-10 * b)), sp.Interval(0, 10), {b: R}).fit([1, 9, 4, 6, 5])
    assert [fit.params["b"], fit.stderr["b"]] == pytest.approx([0, np.sqrt(12 / 500)], abs=1e-9)


def test_a_constant_that_is_zero_over_zero_at_the_estimate_or_overflows():
    fit = estimator_of((1 - a) * x**-a / (1000 ** (1 - a) - 10 ** (1 - a)), sp.Interval(10, 1000), {a: R}).fit(
        [20, 50, 100, 200, 500]
    )
    assert [fit.params["a"], fit.stderr["a"]] == pytest.approx([1, np.sqrt(12 / 5) / np.log(100)], rel=1e-7)
    tilted = estimator_of(a * sp.exp(a * x) / (2 * sp.sinh(a)), sp.Interval(-1, 1), {a: R})
    assert tilted.fit([0.9999, 0.9997]).params["a"] == pytest.approx(5000)


def test_a_power_transform_of_large_numbers_and_at_the_logarithm():
    density = sp.exp(-(((x**c - 1) / c - m) ** 2) / (2 * s**2)) / sp.sqrt(2 * sp.pi * s**2) * x ** (c - 1)
    estimator = estimator_of(density, P, {m: R, s: P, c: R}, normalised=False)
    fit = estimator.fit(data := np.round(1e5 * (1 + 0.35 * SCORES) ** (-1 / 3), -2))
    exact = stats.boxcox_llf(fit.params["c"], data) - 10 * np.log(2 * np.pi * np.e)
    assert fit.params["c"] == pytest.approx(-2.761819, rel=1e-6)
    assert fit.log_likelihood == pytest.approx(exact, rel=1e-10)
    assert estimator.fit(np.exp(3 + SCORES)).params == pytest.approx({"m": 3, "s": SCORES.std(), "c": 0}, abs=1e-6)


def test_log_likelihoods_of_huge_counts(compiled):
    random = np.random.default_rng(0)
    counts = random.multinomial(10**12, [0.2, 0.3, 0.5], 4)
    fit = compiled("multinomial").fit(counts, m=10**12)

    def multinomial():
        terms = (
            int(k) * mp.log(p) - mp.loggamma(int(k) + 1) for row in counts for k, p in zip(row, exact, strict=True)
        )
        return 4 * mp.loggamma(10**12 + 1) + mp.fsum(terms)

    exact = fit.params["p"]
    assert fit.log_likelihood == pytest.approx(settled(multinomial), rel=1e-9)

    rows = np.c_[np.ones(20), SCORES]
    counts = random.poisson(np.exp(25 + SCORES))
    fit = compiled("poisson_regression").fit(counts, x=rows)

    def poisson():
        pairs = [(int(k), mp.fdot(fit.params["w"], row)) for k, row in zip(counts, rows, strict=True)]
        return mp.fsum(k * eta - mp.exp(eta) - mp.loggamma(k + 1) for k, eta in pairs)

    assert fit.log_likelihood == pytest.approx(settled(poisson), rel=1e-9)


@pytest.mark.parametrize("rate", [1e5, 1e12])
def test_statistics_give_no_log_likelihood_whose_digits_they_have_lost(compiled, rate):
    estimator, counts = compiled("poisson"), np.random.default_rng(0).poisson(rate, 20)
    whole, summed = estimator.fit(counts), estimator.fit(estimator.statistics(counts))
    assert summed.params == whole.params
    assert summed.log_likelihood == pytest.approx(whole.log_likelihood if rate < 1e6 else np.nan, 1e-9, nan_ok=True)


def test_class_scores_of_a_formula_that_cancels():
    classifier = sg.classifier(CASES["exponnorm"].family.fix(c=sp.Rational(1, 10**9), s=1)).compile()
    fit = classifier.with_params(m=[0, 1])
    np.testing.assert_allclose(fit.predict_proba([0.5, 2.0])[:, 1], special.expit([0, 1.5]), atol=1e-8)
    np.testing.assert_allclose(fit.log_density([0.5]), stats.norm.logpdf(0.5), atol=1e-8)


def test_gradients_of_arrays_in_more_digits(compiled):
    found = compiled("poisson_by_group").gradient([1e12 + 1, 5], g=[0, 1], values={"lambda": [1e12, 4]})["lambda"]
    np.testing.assert_allclose(found, [1e-12, 0.25], atol=1e-9)
    centre, matrix = np.array([1e12, -1e12]) / 3, np.array([[1, 1 - 1e-9], [1 - 1e-9, 1]])
    data = centre + [[1, 1], [2, 2], [0.25, 0.25]]
    found = compiled("multivariate_normal").gradient(data, mu=centre, Sigma=matrix)["mu"]
    np.testing.assert_allclose(found, 3.25 / matrix[0].sum(), rtol=1e-9)


def test_an_ill_conditioned_covariance_needs_no_more_digits(compiled, monkeypatch):
    estimator, near = compiled("multivariate_normal"), 1 - 1e-10
    monkeypatch.setattr(passes, "_installed", [passes.Backend()])
    found = estimator.log_density([[1, 1], [1, -1]], mu=[0, 0], Sigma=[[1, near], [near, 1]])
    expected = -np.log(2 * np.pi) - np.log((1 - near) * (1 + near)) / 2 - 1 / np.array([1 + near, 1 - near])
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_a_power_of_zero_distance():
    density = sp.exp(-(abs(x - m) ** b)) * b / (2 * sp.gamma(1 / b))
    found = estimator_of(density, R, {m: R, b: P}).log_density([1], m=1, b=0.001)
    assert found == pytest.approx(np.log(0.0005) - special.gammaln(1000), rel=1e-12)


def test_every_function_of_the_printer_has_a_meaning_in_more_digits():
    assert {name.rpartition(".")[2] for name in FUNCTIONS.values()} <= OF_NUMBERS.keys()


def test_a_residual_that_is_rounded_to_zero(compiled):
    values = {"x": [[1e-5, 1e12]], "W": [[1, 1]], "Sigma": [[1e-12]]}
    found = compiled("multivariate_regression").log_density([[1e12]], **values)
    assert found == pytest.approx(stats.norm.logpdf(1e-5, scale=1e-6))


def test_log_likelihoods_of_huge_counts_by_class_and_under_a_prior(compiled):
    counts, plain = np.random.default_rng(0).poisson([[1e12], [2e12]], (2, 10)), compiled("poisson")
    fit = sg.classifier(sg.catalog.poisson).compile().fit(counts.ravel(), np.repeat([0, 1], 10))
    expected = plain.fit_many(counts).log_likelihood.sum() + 20 * np.log(0.5)
    assert fit.log_likelihood == pytest.approx(expected, rel=1e-9)
    prior = sg.catalog.gamma.fix(alpha=2, beta=1e-12)
    fit = sg.posterior(sg.catalog.poisson, {"lambda": prior}).compile().fit(counts[0])
    assert fit.log_likelihood == pytest.approx(plain.log_likelihood(counts[0], values=fit.params), rel=1e-9)
    shape, rate = map(mp.mpf, fit.posterior.hyperparameters.values())

    def predictive(k=10**12):
        ways = mp.loggamma(shape + k) - mp.loggamma(shape) - mp.loggamma(k + 1)
        return ways + shape * mp.log(rate) - (shape + k) * mp.log(rate + 1)

    assert fit.posterior.log_predictive([10**12]) == pytest.approx(settled(predictive), rel=1e-9)
    with pytest.raises(ValueError, match="evidence is lost to rounding"):
        float(fit.log_evidence)
