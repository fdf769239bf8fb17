"""Targets, estimators, point nulls and observations that the user states, against the textbook's answers."""

from dataclasses import replace

import pytest
import sympy as sp
from scipy import stats

import symgen as sg
from symgen import catalog
from symgen.derive.information import interval_steps
from symgen.derive.information.efficiency_steps import bound_for
from symgen.solve.information.estimator_moments import EstimatorMoments

pytestmark = pytest.mark.slow


def last_terms(derivation, rule):
    return [[str(own.terms[-1]) for own in step.lines] for step in derivation.steps if step.rule == rule]


def test_two_estimators_of_a_uniform_end_are_compared():
    sheet = sg.fisher(catalog.uniform_scale, estimator=["2 xbar", "(n + 1)/n * max(x)"])
    assert last_terms(sheet, "error") == [["theta**2/(3*n)"], ["theta**2/(n*(n + 2))"]]
    assert "T₂ has the smaller error when n ≥ 2" in sheet.text(sections="which estimator is better")


def test_the_best_multiple_of_a_sum_of_squares():
    sheet = sg.fisher(catalog.normal, target="sigma^2", estimator="c * sum((x_i - xbar)^2)")
    assert last_terms(sheet, "least error") == [["0", "1/(n + 1)", "2*sigma**4/(n + 1)"]]


def test_the_delta_method_is_worked_on_the_target():
    text = sg.fisher(catalog.poisson, target="exp(-lambda)").text(sections=["The delta method"])
    assert "Var(e^(−λ̂)) ≈ λ e^(−2λ)/n" in text and "The score" not in text


def test_the_target_gets_its_interval():
    text = sg.fisher(catalog.bernoulli, target="log(p/(1 - p))").text()
    assert "log(p/(1 − p)) ∈ log(p̂/(1 − p̂)) ± z_(α/2)" in text and "√(n p̂ (1 − p̂))" in text


def test_a_wrong_interval_for_the_target_is_caught(monkeypatch):
    monkeypatch.setattr(interval_steps, "bound_for", lambda forms, target: 2 * bound_for(forms, target))
    with pytest.raises(sg.SymgenError, match="check"):
        sg.fisher(catalog.weibull, target="lambda * log(2)^(1/k)")


def test_wrong_moments_of_an_estimator_are_caught(monkeypatch):
    right = EstimatorMoments.of_estimator

    def wrong(*given):
        return replace(own := right(*given), variance=2 * own.variance)

    monkeypatch.setattr(EstimatorMoments, "of_estimator", wrong)
    with pytest.raises(ValueError, match="own check failed"):
        sg.fisher(catalog.bernoulli, estimator="(sum(x) + 1)/(n + 2)")


@pytest.mark.parametrize(
    ("text", "cause"), [("x_1", "Cannot read"), ("x + n", "not a statistic"), ("log(1 + xbar)", "No closed form")]
)
def test_other_estimators_are_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        sg.fisher(catalog.poisson, estimator=text)


def test_the_bayes_factor_of_a_fair_coin():
    coin = sg.posterior(catalog.bernoulli, null={"p": sp.S.Half})
    assert coin.bayes_factor([1] * 7 + [0] * 3, a=1, b=1) == pytest.approx(1320 / 1024)
    assert "favours H₀" in coin.text(data=[1] * 7 + [0] * 3, a=1, b=1)
    with pytest.raises(ValueError, match="has no section 'Bias'"):
        coin.text(sections=["Bias"])


def test_the_bayes_factor_of_a_normal_mean():
    mean = sg.posterior(catalog.normal.fix(sigma=1), null={"mu": 0})
    assert mean.bayes_factor([1, 2], m=0, v=3) == pytest.approx(
        stats.norm.pdf(1.5, 0, 0.5**0.5) / stats.norm.pdf(1.5, 0, 3.5**0.5)
    )
    assert {step.evidence for step in mean.steps if step.boxed} == {"checked numerically"}


def test_a_bayes_factor_needs_a_proper_prior():
    with pytest.raises(ValueError, match="proper prior"):
        sg.posterior(catalog.poisson, "jeffreys", null={"lambda": 1})


def test_a_worked_classifier_takes_constants_and_classifies():
    text = sg.classifier(catalog.normal.fix("sigma")).text(at={"mu": [0, 1]}, sigma=2, classify=[1])
    assert f"{stats.norm.pdf(1, 0, 2) / (stats.norm.pdf(1, 0, 2) + stats.norm.pdf(1, 1, 2)):.4f}      ω₂" in text
    assert "plug-in" not in text


def test_the_better_estimator_may_depend_on_the_parameter():
    text = sg.fisher(catalog.bernoulli, estimator="(sum(x) + 1)/(n + 2)").text(sections="Which estimator is better")
    assert "|p − 1/2| < √((n + 1)/(8n + 4))" in text


@pytest.mark.parametrize(
    ("family", "peer"),
    [
        (catalog.exponential, stats.gamma(7, scale=1 / 9)),
        (catalog.normal_variance.fix(mu=0), stats.invgamma(7, scale=9)),
    ],
)
def test_a_credible_interval_by_the_chi_square(family, peer):
    (step,) = (step for step in sg.posterior(family).steps if step.rule == "credible ends")
    ends = step.lines[0].terms[1].args
    ends = [
        end.subs({own: 7 if own.name[0] == "a" else 9 for own in end.free_symbols if own.name[-2:] == "_n"})
        for end in ends
    ]
    points = [end.replace(sp.Indexed, lambda _, df, tail: stats.chi2.isf(float(tail), float(df))) for end in ends]
    assert [*map(float, points)] == pytest.approx(peer.interval(0.95))
