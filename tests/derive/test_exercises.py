"""Textbook exercises, typed as people type them."""

import numpy as np
import pytest
import sympy as sp
from sympy import stats as sympy_stats

import symgen as sg
from symgen.verify.claims import check_steps
from tests.oracle import assert_is_maximum, log_likelihood_of

pytestmark = pytest.mark.slow

x, y, a, b, c, p, mu, rho, sigma, theta, delta, d = sp.symbols("x y a b c p mu rho sigma theta delta d")
random = np.random.default_rng(3)
PAIRS = random.normal(size=(30, 2)) @ [[1, 0.6], [0, 1.5]]


def bivariate(u, v):
    return sp.exp(-(u**2 - 2 * rho * u * v + v**2) / (2 * (1 - rho**2))) / (2 * sp.pi * sp.sqrt(1 - rho**2))


def fitted(family, data, **values):
    derivation = sg.mle(family)
    assert check_steps(derivation.checker, derivation.claims, derivation.steps) > 0
    return derivation, derivation.compile().fit(data, **values)


def is_proved(derivation):
    return {step.evidence for step in derivation.steps if step.section == "Why this is the maximum"} == {"proved"}


@pytest.mark.sweep
def test_two_spreads_and_a_correlation_come_from_their_moments():
    params = {a: sg.Positive, b: sg.Positive, rho: sp.Interval(-1, 1)}
    family = sg.Family(bivariate(x / a, y / b) / (a * b), data={x: sg.Real, y: sg.Real}, params=params)
    derivation, fit = fitted(family, PAIRS)
    spreads = np.sqrt(np.mean(PAIRS**2, axis=0))
    assert derivation.status == "closed" and is_proved(derivation)
    assert list(fit.params.values()) == pytest.approx([*spreads, PAIRS.prod(axis=1).mean() / spreads.prod()])
    with pytest.raises(ValueError, match="rho approaches 1"):
        derivation.compile().fit([[1, 2], [2, 4]])


@pytest.mark.sweep
def test_a_correlation_with_one_spread_has_a_closed_form():
    params = {rho: sp.Interval.open(-1, 1), a: sg.Positive}
    family = sg.Family(bivariate(x / a, y / a) / a**2, data={x: sg.Real, y: sg.Real}, params=params)
    derivation, fit = fitted(family, PAIRS)
    assert derivation.status == "closed"
    assert fit.params["rho"] == pytest.approx(2 * PAIRS.prod(axis=1).sum() / np.sum(PAIRS**2))


def test_a_quadratic_root_may_lie_on_a_closed_end():
    cases = sp.Piecewise(((2 + theta) / 4, sp.Eq(x, 1)), (theta / 4, sp.Eq(x, 4)), ((1 - theta) / 4, True))
    estimator = sg.mle(sg.Family(cases, data={x: sp.Range(1, 5)}, params={theta: sg.UnitInterval})).compile()
    counts = {(125, 18, 20, 34): 0.6268215, (1, 2, 2, 0): 0, (5, 1, 0, 0): 0.5, (3, 0, 0, 1): 1}
    for weights, expected in counts.items():
        assert estimator.fit([1, 2, 3, 4], weights=weights).params["theta"] == pytest.approx(expected, abs=1e-7)


def test_a_flat_median_is_cut_to_an_open_space():
    family = sg.Family(sp.exp(-sp.Abs(x - mu)) / 2, data={x: sg.Real}, params={mu: sg.Positive})
    estimator = sg.mle(family).compile()
    assert estimator.fit([-5, -3, 1, 2]).params["mu"] == 0.5
    with pytest.raises(ValueError, match="mu approaches 0"):
        estimator.fit([-5, -3, -1, 2])


def test_a_likelihood_that_is_flat_between_closed_ends_is_refused():
    density = sp.binomial(a, x) * p**x * (1 - p) ** (a - x)
    family = sg.Family(density, data={x: sp.Range(a + 1)}, given={a: sg.Counts}, params={p: sg.UnitInterval})
    with pytest.raises(ValueError, match="no single value is best"):
        sg.mle(family).compile().fit([0, 0], a=[0, 0])


def test_an_indicator_in_a_sum_gives_counts():
    density = p * sp.KroneckerDelta(x, 0) + (1 - p) * sp.exp(-mu) * mu**x / sp.factorial(x)
    derivation = sg.mle(sg.Family(density, data={x: sg.Counts}, params={p: sg.UnitInterval, mu: sg.Positive}))
    text = " ".join(str(derivation).split())
    assert "only through Σᵢ xᵢ and n₀" in text
    assert "Unless the maximum lies at a closed end of a range" in text


@pytest.mark.sweep
def test_a_regression_that_is_censored_far_in_a_tail():
    z = (y - a - b * x) / sigma
    term = (sp.exp(-(z**2) / 2) / (sp.sqrt(2 * sp.pi) * sigma)) ** delta * ((1 - sp.erf(z / sp.sqrt(2))) / 2) ** (
        1 - delta
    )
    params = {a: sg.Real, b: sg.Real, sigma: sg.Positive}
    family = sg.Family(
        term, data={y: sg.Real, delta: sg.Binary}, given={x: sg.Positive}, params=params, normalised=False
    )
    rows = {"y": np.minimum(PAIRS[:, 1], 1), "delta": PAIRS[:, 1] < 1}
    derivation, fit = fitted(family, rows, x=PAIRS[:, 0] + 9)
    assert is_proved(derivation)
    assert_is_maximum(fit, log_likelihood_of(term, params, x=PAIRS[:, 0] + 9, **rows), [0, 0, 2])


@pytest.mark.parametrize(("name", "proved"), [("logistic", True), ("log_logistic", True), ("cauchy", False)])
def test_location_and_scale_are_proved_only_if_the_density_is_log_concave(derived, name, proved):
    assert is_proved(derived(name)) == proved


def test_a_logarithm_with_heavy_tails_is_not_proved():
    density = b / (sp.pi * x * (1 + (b * sp.log(x / a)) ** 2))
    assert not is_proved(sg.mle(sg.Family(density, data={x: sg.Positive}, params={a: sg.Positive, b: sg.Positive})))


def test_an_equation_names_the_estimates_that_would_swamp_it():
    density = sp.exp(-((y - a * x / (b + x)) ** 2) / 2) / sp.sqrt(2 * sp.pi)
    family = sg.Family(density, data={y: sg.Real}, given={x: sg.Positive}, params={a: sg.Real, b: sg.Positive})
    derivation = sg.mle(family)
    assert len(derivation.equations["b"].atoms(sp.Sum)) == 1
    assert derivation.equations["b"].has(derivation.symbols.a_hat)


def test_a_number_inside_a_quadratic_form_has_a_closed_form():
    v, w, S = sp.MatrixSymbol("x", d, 1), sp.MatrixSymbol("w", d, 1), sp.MatrixSymbol("S", d, d)
    density = sp.exp(-((v - theta * w).T * S.I * (v - theta * w))[0, 0] / 2) / sp.sqrt(sp.det(2 * sp.pi * S))
    family = sg.Family(density, data={v: sg.Real}, params={theta: sg.Real}, known={w: sg.Real, S: sg.PositiveDefinite})
    direction, covariance = np.array([1, 2]), np.array([[2, 1], [1, 3]])
    derivation, fit = fitted(family, PAIRS, w=direction, S=covariance)
    weights = np.linalg.solve(covariance, direction)
    assert derivation.status == "closed"
    assert fit.params["theta"] == pytest.approx(weights @ PAIRS.mean(axis=0) / (weights @ direction))


def test_a_constant_slope_leads_to_the_closed_end():
    family = sg.Family(
        sp.exp(theta * (1 - c) - x), data={x: sp.Interval(theta, sp.oo)}, params={theta: sg.Positive},
        known={c: sg.Positive}, normalised=False,
    )  # fmt: skip
    derivation = sg.mle(family)
    assert derivation.status == "closed" and derivation.compile().fit([2, 3], c=0.5).params["theta"] == 2
    with pytest.raises(ValueError, match="c < 1|1 > c"):
        derivation.compile().fit([2, 3], c=2)


def test_a_closed_end_that_is_a_pole_gets_a_condition():
    derivation = sg.mle(sg.Family(sp.exp(-x / a) / a, data={x: sg.NonNegative}, params={a: sg.NonNegative}))
    assert len(derivation.conditions) == 1


def test_a_reciprocal_function_compiles():
    family = sg.Family(sp.sech(x - mu) / sp.pi, data={x: sg.Real}, params={mu: sg.Real})
    assert sg.mle(family).compile().fit([1, 2, 3]).params["mu"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("changes", "remedy"),
    [
        ({"density": a * sp.Symbol("e") ** (-a * x)}, "sp.E"),
        ({"density": sympy_stats.Exponential("X", 1)}, "from_stats"),
        ({"params": {a**2: sg.Positive}}, "one symbol that stands for it"),
        ({"known": {b: 2}}, r"fix\(b=2\)"),
        ({"constraints": [a == 1]}, "Python's =="),
    ],
)
def test_a_slip_in_a_declaration_gets_its_remedy(changes, remedy):
    with pytest.raises(ValueError, match=remedy):
        sg.Family(**{"density": a * sp.exp(-a * x), "data": {x: sg.Positive}, "params": {a: sg.Positive}} | changes)


def test_a_success_rate_by_group_is_a_ratio_of_two_sums():
    rates = sp.IndexedBase("p", shape=(d,))
    density = rates[x] ** y * (1 - rates[x]) ** (1 - y)
    family = sg.Family(density, data={y: sg.Binary}, given={x: sg.Categories(d)}, params={rates: sg.UnitInterval})
    assert sg.mle(family).estimates["p"].count(sp.Sum) == 2


def test_a_condition_that_fails_for_one_observation_is_stated():
    assert "This needs aₙ > 1" in sg.posterior(sg.catalog.exponential, "jeffreys").text()


def test_the_error_of_two_mirrored_classes_is_one_tail():
    assert "1/2 − (1/π) arctan(h/γ)" in sg.classifier(sg.catalog.cauchy, shared=["gamma"]).text()


def test_the_region_of_a_test_on_an_end_of_the_support():
    assert "x₍ₙ₎ < α^(1/n) θ₀" in sg.likelihood_ratio(sg.catalog.uniform_scale, null={"theta": "theta0"}).text()
    shifted = sg.likelihood_ratio(sg.catalog.shifted_exponential.fix(lambda_=1), null={"mu": 0})
    assert "x₍₁₎ > −(log α)/n" in shifted.text()


@pytest.mark.parametrize(
    ("make", "absent", "present"),
    [
        (lambda: sg.fisher(sg.catalog.uniform_scale).text(data=[1, 2, 4]), "Wilks", "on one side"),
        (lambda: sg.likelihood_ratio(sg.catalog.poisson, null={"lambda": 0}).text(), "Infinity", "fewer outcomes"),
        (lambda: sg.likelihood_ratio(sg.catalog.uniform, null={"a": 0}).text(), "Wald", "−2 log Λ"),
        (lambda: sg.posterior(sg.catalog.normal, "jeffreys").text(), "prior's centre", "split the data's squares"),
        (lambda: sg.classifier(sg.catalog.uniform_scale).text(at={"theta": [2, 1]}), "x ≥ 1", "x ≤ 1"),
    ],
    ids=["edge", "degenerate null", "lower end", "flat prior", "end of a region"],
)
@pytest.mark.sweep(one_in=2)
def test_a_stock_sentence_gives_way_where_it_would_be_false(make, absent, present):
    text = " ".join(make().split())
    assert present in text and absent not in text


def test_simple_hypotheses_on_a_closed_end_are_refused():
    with pytest.raises(sg.SymgenError, match="at an end of the parameter's space"):
        sg.likelihood_ratio(sg.catalog.bernoulli, null={"p": 0.5}, alternative={"p": 1})


def test_one_observation_needs_no_sum():
    test = sg.likelihood_ratio(sg.catalog.exponential, null={"lambda": 2}, alternative={"lambda": 1}, n=1)
    text = test.text(data=[2.0])
    assert "generating function" not in text and f"x ≥ {np.log(20) / 2:.6g}" in text
    assert f"{0.05**0.5:.6g}" in text and f"p-value {np.exp(-4):.4g}" in text


def test_the_digamma_function_is_defined_once():
    for verb in (sg.mle, sg.fisher):
        assert verb(sg.catalog.gamma).text().count("is the digamma function") == 1


@pytest.mark.parametrize("alternative", [None, {"lambda": 1}])
def test_a_worksheet_states_the_hypotheses(alternative, tmp_path):
    test = sg.likelihood_ratio(sg.catalog.exponential, null={"lambda": 2}, alternative=alternative)
    exercises, _ = test.worksheet(tmp_path / "test.md", variants=0)
    assert r"\lambda = 2" in exercises.read_text()
