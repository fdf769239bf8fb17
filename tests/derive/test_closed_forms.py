"""The textbook's closed forms, against NumPy and SciPy."""

import numpy as np
import pytest
import sympy as sp
from scipy import optimize, stats

import symgen as sg
from symgen.verify.claims import check_steps

x, y, g, j, d, K, p, a, b, mu, sigma, theta, rate = sp.symbols("x y g j d K p a b mu sigma theta rate")
random = np.random.default_rng(18)
GROUPS = np.arange(11) % 3 == 0
VALUES = random.normal(size=11) + 2 * GROUPS


def normal(mean, spread=sigma):
    return sp.exp(-((y - mean) ** 2) / (2 * spread**2)) / sp.sqrt(2 * sp.pi * spread**2)


def poisson(mean):
    return mean**y * sp.exp(-mean) / sp.factorial(y)


def closed(density, params, given=None, data=sg.Real, **more):
    derivation = sg.mle(sg.Family(density, data={y: data}, params=params, given=given or {}, **more))
    assert derivation.status == "closed"
    check_steps(derivation.checker, derivation.claims, derivation.steps)
    return derivation


@pytest.mark.parametrize(
    "mean", [pytest.param(a * (1 - g) + b * g, marks=pytest.mark.sweep), sp.Piecewise((a, sp.Eq(g, 0)), (b, True))]
)
def test_two_samples_have_two_sample_means(mean):
    derivation = closed(normal(mean), {a: sg.Real, b: sg.Real, sigma: sg.Positive}, {g: sg.Binary})
    means = np.array([VALUES[~GROUPS].mean(), VALUES[GROUPS].mean()])
    fit = derivation.compile().fit(VALUES, g=GROUPS)
    assert list(fit.params.values()) == pytest.approx([*means, np.std(VALUES - means[1 * GROUPS])])
    assert fit.predict(g=[0, 1]) == pytest.approx(means)
    assert "= (1/n₁) Σᵢ yᵢ 1[gᵢ = 1]" in derivation.text()


@pytest.mark.sweep
def test_two_rates_predict_their_own_group():
    rates = closed(poisson(a * (1 - g) + b * g), {a: sg.Positive, b: sg.Positive}, {g: sg.Binary}, sg.Counts)
    assert rates.compile().fit([1, 2, 4, 8], g=[0, 0, 1, 1]).predict(g=[0, 1]) == pytest.approx([1.5, 6])


def test_a_difference_of_means_has_the_two_sample_t_interval():
    params = {mu: sg.Real, d: sg.Real, sigma: sg.Positive}
    fisher = sg.fisher(sg.Family(normal(mu + d * g), data={y: sg.Real}, given={g: sg.Binary}, params=params))
    assert "d ∈ d̂ ± t_(n−2,α/2) S √(n/(n₀ n₁))" in fisher.text()


@pytest.mark.sweep
def test_effects_that_sum_to_zero_are_about_the_mean_of_the_group_means():
    effects = sp.IndexedBase("alpha", shape=(K,))
    zero = [sp.Eq(sp.Sum(effects[j], (j, 1, K)), 0)]
    params = {mu: sg.Real, effects: sg.Real, sigma: sg.Positive}
    derivation = closed(normal(mu + effects[g]), params, {g: sg.Categories(K)}, constraints=zero)
    fit = derivation.compile().fit([1, 3, 5, 7, 9, 15], g=list("aabbbc"))
    assert fit.params["mu"] == pytest.approx(8) and fit.params["alpha"] == pytest.approx([-6, -1, 7])


@pytest.mark.sweep
def test_least_squares_under_a_linear_constraint():
    v, w, c = (sp.MatrixSymbol(name, d, 1) for name in "xwc")
    more = {"known": {c: sg.Real}, "constraints": [sp.Eq(sp.Trace(c.T * w), 1)]}
    derivation = closed(normal(sp.Trace(w.T * v)), {w: sg.Real, sigma: sg.Positive}, {v: sg.Real}, **more)
    design, contrast = random.normal(size=(11, 3)), np.array([1.0, 2.0, -1.0])
    bordered = np.block([[design.T @ design, contrast[:, None]], [contrast, 0]])
    expected = np.linalg.solve(bordered, [*design.T @ VALUES, 1])[:3]
    assert derivation.compile().fit(VALUES, x=design, c=contrast).params["w"] == pytest.approx(expected)


@pytest.mark.sweep
def test_an_autoregression_about_its_mean():
    params = {mu: sg.Real, a: sp.Interval.open(-1, 1), sigma: sg.Positive}
    fit = closed(normal(mu + a * (x - mu)), params, {x: sg.Real}).compile().fit(VALUES[1:], x=VALUES[:-1])
    slope, intercept = np.polyfit(VALUES[:-1], VALUES[1:], 1)
    assert [fit.params["a"], fit.params["mu"]] == pytest.approx([slope, intercept / (1 - slope)])


def test_a_zero_inflated_count_reduces_to_one_equation():
    density = sp.Piecewise((p + (1 - p) * sp.exp(-rate), sp.Eq(y, 0)), ((1 - p) * poisson(rate), True))
    derivation = sg.mle(sg.Family(density, data={y: sg.Counts}, params={p: sg.UnitInterval, rate: sg.Positive}))
    assert derivation.equations["rate"].lhs == rate / (1 - sp.exp(-rate))
    assert {step.evidence for step in derivation.steps if step.boxed} == {"checked numerically"}
    root = optimize.brentq(lambda t: t / (1 - np.exp(-t)) - 3, 0.1, 9)
    assert derivation.compile().fit([0, 0, 0, 0, 2, 3, 4]).params["rate"] == pytest.approx(root)
    assert derivation.compile().fit([1, 1, 2, 0, 2, 1]).params["p"] == pytest.approx(0, abs=1e-8)


def test_a_parameter_in_a_finite_set_is_the_best_of_them():
    chances = [0.3, 0.7, 0.9]
    estimator = closed(p**y * (1 - p) ** (1 - y), {p: set(chances)}, data=sg.Binary).compile()
    for heads in range(12):
        fit = estimator.fit(np.arange(11) < heads)
        assert fit.params["p"] == pytest.approx(chances[stats.binom.pmf(heads, 11, chances).argmax()])
        assert estimator.log_likelihood([1], **fit.params) == pytest.approx(np.log(fit.params["p"]))
    with pytest.raises(ValueError, match="only a lone parameter"):
        closed(normal(mu), {mu: sg.Real, sigma: sg.Positive}, data={0.5, 2, 7})


@pytest.mark.sweep
def test_a_whole_mean_is_the_best_whole_number():
    estimator = closed(poisson(rate), {rate: sp.Naturals}, data=sg.Counts).compile()
    for counts in ([0, 0], [1, 1, 2], [1, 2], [2, 2, 2, 3, 3], [7, 8, 8]):
        best = 1 + stats.poisson.logpmf(np.c_[counts], np.arange(1, 12)).sum(axis=0).argmax()
        assert estimator.fit(counts).params["rate"] == best


def test_a_sliding_uniform_has_an_interval_of_maxima():
    derivation = closed(sp.S.One, {theta: sg.Real}, data=sp.Interval(theta, theta + 1))
    assert "Every value in [y₍ₙ₎ − 1, y₍₁₎] is a maximum-likelihood estimate" in derivation.text()
    assert derivation.compile().fit([2.2, 2.8]).params["theta"] == pytest.approx(2)
    with pytest.raises(ValueError, match="No value of theta puts every observation inside"):
        derivation.compile().fit([2.2, 3.8])


def test_a_laplace_prior_on_a_mean_gives_the_soft_threshold():
    bayes = sg.posterior(sg.catalog.normal.fix(sigma=1), {"mu": sg.catalog.laplace.fix(mu=1, b=2)})
    assert bayes.status == "closed"
    assert [bayes.compile().fit([at, at]).params["mu"] for at in (-1, 0.9, 3)] == pytest.approx([-0.75, 1, 2.75])


@pytest.mark.sweep
def test_a_prior_on_two_values_has_posterior_probabilities():
    coin = sg.Family(p**y * (1 - p) ** (1 - y), data={y: sg.Binary}, params={p: {0.3, 0.7}})
    bayes = sg.posterior(coin, sg.Family(p, data={p: {0.3, 0.7}}, params={}))
    assert "Pr(p = 3/10 | D) = w₁/(w₁ + w₂)" in bayes.text()
    assert [step.evidence for step in bayes.steps if step.rule == "masses"] == ["checked numerically"]
    assert [bayes.compile().fit(tosses).params["p"] for tosses in ([0, 1], [0, 0, 0, 1])] == [0.7, 0.3]


def test_two_rates_have_their_own_posteriors():
    params = {a: sg.Positive, b: sg.Positive}
    rates = sg.Family(poisson(a * (1 - g) + b * g), data={y: sg.Counts}, given={g: sg.Binary}, params=params)
    bayes = sg.posterior(
        rates, {"a": sg.catalog.gamma.fix(alpha=2, beta=1), "b": sg.catalog.exponential.fix(**{"lambda": 3})}
    )
    assert list(bayes.compile().fit([1, 2, 4, 8], g=[0, 0, 1, 1]).params.values()) == pytest.approx([4 / 3, 12 / 5])


@pytest.mark.sweep
def test_a_difference_of_means_is_marked():
    shifted = closed(normal(mu + d * g), {mu: sg.Real, d: sg.Real, sigma: sg.Positive}, {g: sg.Binary})
    assert shifted.check("estimate:d", "ybar_1 - ybar_0") and not shifted.check("estimate:d", "ybar_1 - ybar")
    assert shifted.check("estimate:d", "sum_i (g_i - gbar)*(y_i - ybar)/sum_i (g_i - gbar)^2")
