"""Tests of hypotheses, against SciPy's."""

import numpy as np
import pytest
from scipy import stats

import symgen as sg
from symgen import catalog as cat

DATA = np.array([1.3, -0.2, 2.1, 0.8, 1.7, 0.4, 2.6, -0.9])


@pytest.mark.sweep(one_in=2)
@pytest.mark.parametrize("side", ["two-sided", "greater", "less"])
def test_a_normal_mean_gives_students_test(side):
    test = sg.likelihood_ratio(cat.normal, {"mu": "mu0"}, side)
    found, expected = test.compile().fit(DATA, mu0=0.2).tests, stats.ttest_1samp(DATA, 0.2, alternative=side)
    assert found["exact"] == pytest.approx((expected.statistic, expected.pvalue))
    wald = 0 if side == "less" else 8 * (DATA.mean() - 0.2) ** 2 / DATA.var()
    assert [found[key].statistic for key in ("statistic", "wald", "score")] == pytest.approx(
        [8 * np.log1p(wald / 8), wald, wald / (1 + wald / 8)]
    )
    assert test.check("statistic", "n log(sigma_hat0^2/sigma_hat^2)")
    assert test.check("score", "n (xbar - mu0)^2/sigma_hat^2").status == "wrong"


def test_a_variance_against_one_side():
    found = sg.likelihood_ratio(cat.normal, {"sigma": 2}, {"sigma": "less"}).compile().fit(DATA).tests["exact"]
    assert found == pytest.approx((2 * DATA.var(), stats.chi2.cdf(2 * DATA.var(), 7)))


def test_equal_means_give_the_analysis_of_variance():
    groups = np.array([1, 1, 2, 2, 2, 3, 3, 3])
    found = sg.likelihood_ratio(cat.normal_by_group, {"mu": "equal"}).compile().fit(DATA, g=groups).tests["exact"]
    assert found == pytest.approx(tuple(stats.f_oneway(*(DATA[groups == k] for k in (1, 2, 3)))))


def test_the_score_test_of_probabilities_is_pearsons():
    found = sg.likelihood_ratio(cat.categorical, {"p": [0.25, 0.25, 0.5]}).compile().fit([1, 2, 3, 3, 1, 1]).tests
    for key, power in (("score", 1), ("statistic", 0)):
        assert found[key] == pytest.approx(tuple(stats.power_divergence([3, 1, 2], [1.5, 1.5, 3], lambda_=power)))


def test_a_moving_support_has_only_the_ratio():
    test = sg.likelihood_ratio(cat.uniform_scale, {"theta": 4})
    assert test.compile().fit([1, 3, 2]).tests["exact"].p_value == pytest.approx(0.75**3)
    assert test.compile().fit([1, 5, 2]).tests["exact"].p_value == 0
    with pytest.raises(sg.SymgenError, match="expected information"):
        test.lambdify("wald")


@pytest.mark.sweep(one_in=2)
@pytest.mark.parametrize(
    ("family", "name", "values", "threshold", "power"),
    [
        (cat.normal.fix(sigma=2), "mu", (0, 1), stats.norm.isf(0.05) * 2 / 10**0.5, stats.norm(1, 2 / 10**0.5).sf),
        (cat.exponential, "lambda", (1, 2), stats.gamma.ppf(0.05, 10), stats.gamma(10, scale=0.5).cdf),
        (cat.bernoulli, "p", (0.5, 0.8), 9, lambda c: stats.binom.sf(c - 1, 10, 0.8)),
        (cat.poisson, "lambda", (1, 0.5), 4, stats.poisson(5).cdf),
        (cat.uniform_scale, "theta", (1, 1.1), 0.95**0.1, lambda c: 1 - (c / 1.1) ** 10),
    ],
)
def test_the_most_powerful_test(family, name, values, threshold, power):
    design = sg.likelihood_ratio(family, *({name: value} for value in values)).design(10)
    assert (design.threshold, design.power) == pytest.approx((threshold, power(threshold)))
    assert design.size < 0.05 + 1e-12


def test_the_least_sample_size():
    test = sg.likelihood_ratio(cat.normal.fix(sigma=1), {"mu": 0}, {"mu": 0.5})
    assert test.sample_size(0.9) == np.ceil(4 * (stats.norm.isf(0.05) + stats.norm.isf(0.1)) ** 2)


@pytest.mark.parametrize(
    ("null", "alternative", "cause"),
    [
        ({"nu": 0}, None, "not a parameter"),
        ({"sigma": -1}, None, "outside its space"),
        ({"mu": "<= 0"}, None, "value alone"),
        ({"mu": 0}, {"mu": 1}, "free"),
    ],
)
def test_a_bad_hypothesis_is_refused(null, alternative, cause):
    with pytest.raises(sg.SymgenError, match=cause):
        sg.likelihood_ratio(cat.normal, null, alternative)
