"""A sheet with data works its results in numbers. The expected ones are from SciPy, or by hand."""

import numpy as np
import pytest
import sympy as sp
from scipy import linalg, stats

import symgen as sg
from symgen import catalog

MEASURED = [10.2, 9.7, 10.1, 10.3, 10.1, 9.8, 9.9, 10.4, 10.3, 9.8]


def flat(derivation, **options):
    return " ".join(derivation.text(**options).split())


def test_an_estimate_counts_each_row_by_its_weight():
    assert "1/25 = 0.04" in flat(sg.mle(catalog.exponential), data=[10, 35], weights=[4, 6])


def test_a_formula_whose_printed_digits_cancel_is_not_worked():
    test = sg.likelihood_ratio(catalog.normal.fix(sigma=1), null={"mu": "mu0"})
    worked = (flat(test, data=at + np.array([0.1, 0.5]), mu0=at, sections="The tests on the data") for at in (1, 1e9))
    assert ["Z = " in text for text in worked] == [True, False]


def test_students_interval():
    text = flat(sg.fisher(catalog.normal), data=MEASURED)
    low, high = stats.t.interval(0.95, 9, np.mean(MEASURED), stats.sem(MEASURED))
    assert f"{stats.t.isf(0.025, 9):.6g} × {np.std(MEASURED, ddof=1):.6g}/√10 = [{low:.4f}, {high:.4f}]" in text


def test_students_test_has_its_critical_value():
    text = flat(sg.likelihood_ratio(catalog.normal, null={"mu": 10}, alternative="greater"), data=MEASURED)
    assert f"(10.06 − 10)/0.245855 = {stats.ttest_1samp(MEASURED, 10).statistic:.6g}" in text
    assert f"t_(9,0.05) = {stats.t.isf(0.05, 9):.6g}" in text


def test_a_posterior_and_its_predictive():
    text = flat(sg.posterior(catalog.normal.fix(sigma=2)), data=[12, 11, 14, 13], m=10, v=9)
    assert "N(12.25, 0.9)" in text and "N(12.25, 4.9)" in text


def test_a_moment_that_does_not_exist_is_not_worked():
    learning = sg.posterior(catalog.normal_variance.fix(mu=0))
    text = flat(learning, data=[2.0], a=1, b=1, sections="The fit to the data")
    assert "3/(1.5 − 1) = 6" in text and "Var(" not in text


def test_a_critical_region_of_the_users_own():
    test = sg.likelihood_ratio(catalog.poisson, null={"lambda": 0.1}, alternative={"lambda": 0.5}, n=10)
    assert test.design(threshold=2.5) == pytest.approx((3, 1 - 2.5 / np.e, stats.poisson.sf(2, 5)))
    assert f"= {1 - 2.5 / np.e:.6g}" in flat(test, threshold=3)
    assert test.fit([1, 1, 1, *[0] * 7], threshold=3).reject and not test.fit([1, 1, 1, *[0] * 7]).reject
    with pytest.raises(sg.SymgenError, match="threshold is 'three'"):
        test.design(threshold="three")


p, x = sp.symbols("p x")


@pytest.mark.parametrize(
    "prior",
    [
        sp.Piecewise((0.01, sp.Eq(p, 0.95)), (0.99, True)),
        sp.Piecewise((0.99, sp.Eq(p, 0.05)), (0.01, sp.Eq(p, 0.95))),
        sp.Piecewise((0.01, p > 0.5), (0.99, True)),
    ],
)
def test_a_prior_on_two_decimals(prior):
    values = {0.05, 0.95}
    family = sg.Family(p**x * (1 - p) ** (1 - x), data={x: sg.Binary}, params={p: values})
    learning, chance = sg.posterior(family, sg.Family(prior, data={p: values}, params={})), 0.0095 / 0.059
    assert f"0.0095/(0.0495 + 0.0095) = {chance:.6g}" in flat(learning, data=[1])
    assert learning.compile().fit([1, 1]).params["p"] == pytest.approx(0.95)


def test_a_boundary_in_the_plane():
    at = {"mu": [[3, 6], [3, -2]], "Sigma": [[[0.5, 0], [0, 2]], [[2, 0], [0, 2]]]}
    assert "x₂ ≈ 0.1875x₁² − 1.125x₁ + 3.514" in flat(sg.classifier(catalog.multivariate_normal), at=at)


def test_a_prior_mean_is_claimed_only_where_it_exists():
    assert "If a > 1, the prior has a mean" in flat(sg.posterior(catalog.normal_variance.fix("mu")))


def test_a_null_value_in_decimals_keeps_them_and_is_marked_in_either_form():
    test = sg.likelihood_ratio(catalog.normal.fix(sigma=1), null={"mu": 10.2})
    assert "(10.06 − 10.2)" in flat(test, data=MEASURED)
    answers = ("n*(xbar - 10.2)^2", "n*(xbar - mu_0)^2", "n*(xbar - 10)^2")
    assert [bool(test.check("statistic", answer)) for answer in answers] == [True, True, False]


def test_pearsons_statistic_term_by_term():
    counts, chances = [315, 108, 101, 32], np.array([9, 3, 3, 1]) / 16
    text = flat(sg.likelihood_ratio(catalog.categorical, null={"p": chances}), data=[1, 2, 3, 4], weights=counts)
    assert f" 32 34.75 {2.75**2 / 34.75:.6g} " in text
    assert f"S = {stats.chisquare(counts, 556 * chances).statistic:.6g}." in text


def test_the_sample_size_for_a_power_and_the_region_for_one_observation():
    test = sg.likelihood_ratio(catalog.normal.fix(sigma=15), null={"mu": 100}, alternative={"mu": 105})
    assert f"= {9 * stats.norm.isf([0.05, 0.1]).sum() ** 2:.6g} Rounding up, take n = 78." in flat(test, power=0.9)
    alone = sg.likelihood_ratio(catalog.power, null={"theta": 1}, alternative={"theta": 2}, n=1)
    assert "With c = 0.95" in flat(alone) and "Pr_H₁(x ≥ c) = ∫_c¹ 2x dx = 1 − c² = 0.0975" in flat(alone)


def test_the_method_of_moments_is_worked():
    assert "α̂ = 3.5²/5.25 = 2.33333" in flat(sg.moments(catalog.gamma), data=[1, 2, 4, 7])


def test_a_contingency_table_has_its_expected_counts():
    y, g, p, q = sp.symbols("y g p q")
    chance = sp.Piecewise((p, sp.Eq(g, 1)), (q, True))
    params = dict.fromkeys((p, q), sg.UnitInterval)
    family = sg.Family(chance**y * (1 - chance) ** (1 - y), data={y: sg.Binary}, given={g: {1, 2}}, params=params)
    test = sg.likelihood_ratio(family, null={"p": "q"})
    text = flat(test, data=[0, 1, 0, 1], g=[1, 1, 2, 2], weights=[30, 10, 25, 35])
    peer = stats.chi2_contingency([[30, 10], [25, 35]], correction=False)
    assert f"1 0 30 {peer.expected_freq[0, 0]:g} " in text and f"score statistic: S = {peer.statistic:.6g}." in text


def test_one_observation_takes_its_threshold_as_the_sheet_states_it():
    test = sg.likelihood_ratio(catalog.power, null={"theta": 1}, alternative={"theta": 2}, n=1)
    text = flat(test, threshold=0.9)
    assert "1 − c = 0.1 " in text and "1 − c² = 0.19 " in text
    assert "So we reject" in flat(test, threshold=0.9, data=[0.95])
    assert "do not reject" in flat(test, threshold=0.9, data=[0.85])
    with pytest.raises(sg.SymgenError, match="not inside the support"):
        test.text(threshold=2)


def test_one_iteration_of_em_is_worked():
    x, z, n, a, b = sp.symbols("x z n a b")
    coin = sg.draw(z, catalog.bernoulli, per=n, p=sp.S.Half)
    heads = sg.draw(x, catalog.binomial, per=n, m=10, p=z * a + (1 - z) * b)
    em = sg.em(sg.Model(coin, heads, data=[x], params=dict.fromkeys((a, b), sg.UnitInterval)))
    text = flat(em, data=[5, 9, 8, 4, 7], start={"a": 0.6, "b": 0.5}, steps=1)
    assert "21.297/(10 × 2.987) = 0.713" in text and "0.7453" not in text


def test_a_display_name_reaches_the_axis():
    posterior = sg.posterior(catalog.normal.fix(sigma=10))
    sheet, _ = posterior.sheet({"data": [115], "m": 100, "v": 225, "names": {"mu": "theta"}})
    assert [block.x_label for block in sheet.blocks if hasattr(block, "x_label")] == ["θ"]


def test_a_z_test_standardises_the_mean():
    test = sg.likelihood_ratio(catalog.normal.fix(sigma=15), null={"mu": 100}, alternative="greater")
    text = flat(test, data=sg.Summary(25, 106))
    assert "z = (106 − 100)/3 = 2 " in text and f"1 − Φ(2) = {stats.norm.sf(2):.4g}" in text


def test_naive_bayes_multiplies_the_features():
    rule = sg.classifier(sg.independent(catalog.bernoulli))
    text = flat(rule, at={"p": [[0.8, 0.6, 0.3], [0.2, 0.5, 0.7]]}, classify=[[1, 0, 1]])
    assert "0.5 · 0.8 · 0.4 · 0.3 = 0.048" in text and "0.048/(0.048 + 0.035) = 0.5783" in text


def test_results_that_an_exercise_asks_for_are_written_in_the_data():
    assert "e^(−1/x̄)" in flat(sg.fisher(catalog.exponential, target="exp(-lambda)"))
    assert "Pr(x_new = 1 | D) = aₙ/(aₙ + bₙ) = (a + Σᵢ xᵢ)/(a + b + n)" in flat(sg.posterior(catalog.bernoulli))


def test_fishers_direction_maximises_his_criterion():
    rule = sg.classifier(catalog.multivariate_normal, shared=["Sigma"])
    assert "v ∝ Σ⁻¹ δ = w" in flat(rule)
    gap, within = np.array([-2, 1]), np.array([[2, 1], [1, 2]])
    fit = rule.compile().with_params(mu=[[1, 2], [3, 1]], Sigma=within, proportions=[0.5, 0.5])
    scores = np.subtract(*fit.log_joint([[0, 0], [1, 0], [0, 1]]).T)
    weights = scores[1:] - scores[0]
    greatest = linalg.eigvalsh(np.outer(gap, gap), within)[-1]
    assert (weights @ gap) ** 2 / (weights @ within @ weights) == pytest.approx(greatest)
