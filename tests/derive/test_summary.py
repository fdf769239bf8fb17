import numpy as np
import pytest
import sympy as sp
from scipy import stats

import symgen as sg
from symgen import catalog

y, g, first, second, sigma = sp.symbols("y g mu1 mu2 sigma")


def sheet(derivation, **options):
    return " ".join(derivation.text(**options).split())


def test_an_interval_from_a_mean_shows_nothing_of_the_stand_in():
    derivation = sg.fisher(catalog.normal.fix(sigma=4))
    text = sheet(derivation, data=sg.Summary(n=9, mean=50))
    assert "[{:.4f}, {:.4f}]".format(*stats.norm.interval(0.95, 50, 4 / 3)) in text
    assert not any(words in text for words in ("the data (", "AIC", "Figure"))


def test_two_groups_give_the_pooled_t_test():
    mean = sp.Piecewise((first, sp.Eq(g, 1)), (second, True))
    density = sp.exp(-((y - mean) ** 2) / (2 * sigma**2)) / (sp.sqrt(2 * sp.pi) * sigma)
    params = {first: sg.Real, second: sg.Real, sigma: sg.Positive}
    family = sg.Family(density, data={y: sg.Real}, given={g: {1, 2}}, params=params)
    text = sheet(sg.likelihood_ratio(family, null={"mu1": "mu2"}), data=sg.Summary([10, 12], [20, 17], sd=[3, 3.5]))
    assert "Exact, T {:.6g} {:.6g}".format(*stats.ttest_ind_from_stats(20, 3, 10, 17, 3.5, 12)) in text


def test_several_groups_give_the_analysis_of_variance():
    groups = [[1, 2, 6], [3, 5, 4, 8], [9, 7]]
    summary = sg.Summary([*map(len, groups)], [*map(np.mean, groups)], [np.var(own, ddof=1) for own in groups])
    text = sheet(sg.likelihood_ratio(catalog.normal_by_group, null={"mu": "equal"}), data=summary)
    assert "{:.6g} {:.6g}".format(*stats.f_oneway(*groups)) in text


def test_a_posterior_from_a_total_leaves_out_the_evidence():
    text = sheet(sg.posterior(catalog.poisson), data=sg.Summary(10, total=3), a=2, b=1)
    assert "Gamma(5, rate = 11)" in text and "The evidence has" not in text


@pytest.mark.parametrize(
    ("name", "summary", "cause"),
    [
        ("gamma", sg.Summary(16, 4.1, 2), "need more than this summary"),
        ("laplace", sg.Summary(5, 3, 2), "need more than this summary"),
        ("normal", sg.Summary(5, 3), "need more than this summary"),
        ("uniform_scale", sg.Summary(4, 115), "need more than this summary"),
        ("categorical", sg.Summary(4, 1), "Labels have no mean"),
        ("negative_binomial", sg.Summary(10, total=3), "was made to have this summary"),
        ("normal", sg.Summary([], []), "finite numbers"),
        ("poisson", sg.Summary(4, 1.1), "would add up to 4.4"),
        ("exponential", sg.Summary(4, -1), "outside the support"),
        ("normal", sg.Summary([4, 5], [1, 2], [1, 1]), "needs one covariate"),
        ("normal", sg.Summary(4.5, 1, 1), "n must be whole"),
        ("normal", sg.Summary(4, np.nan, 1), "finite numbers"),
        ("normal", sg.Summary(4), "either mean or total"),
    ],
)
def test_a_summary_that_does_not_decide_the_results_is_refused(derived, name, summary, cause):
    with pytest.raises(sg.SymgenError, match=cause):
        derived(name).text(data=summary)
