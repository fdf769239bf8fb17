"""Exercises with stated numbers, against the answers in the back of the book."""

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import symgen as sg
from symgen.derive.classes import example
from symgen.derive.classes.regions import DecisionRegion
from symgen.verify.claims import Fault

x, a, b, k, mu, theta, rate = sp.symbols("x a b k mu theta lambda")
cat, half = sg.catalog, sp.S.Half


def boxes(derivation, **options):
    blocks = derivation.sheet(options)[0].blocks
    return {block.rule: block.lines for block in blocks if block.section == example.EXAMPLE and hasattr(block, "rule")}


def on(density, support, params, **more):
    return sg.Family(density, data={x: support}, params=params, **more)


@pytest.mark.sweep(one_in=2)
@pytest.mark.parametrize(
    ("family", "options", "cut", "error"),
    [
        (cat.normal.fix(mu=0), {"at": {"sigma": [1, 2]}}, -np.sqrt(8 * np.log(2) / 3), 0.33866),
        (cat.exponential, {"at": {"lambda": [1, 3]}}, np.log(3) / 2, 1 / 2 - 3**-1.5),
        (cat.poisson, {"at": {"lambda": [2, 5]}}, 3, (stats.poisson.sf(3, 2) + stats.poisson.cdf(3, 5)) / 2),
        (cat.bernoulli, {"at": {"p": [0.2, 0.7]}}, 0, 1 / 4),
        (cat.cauchy.fix(gamma=1), {"at": {"mu": [3, 5]}}, 4, 1 / 4),
        (on(sp.exp(-abs(x - mu)) / 2, sg.Real, {mu: sg.Real}), {"at": {"mu": [0, 2]}}, 1, np.exp(-1) / 2),
        (on(1 / theta, sp.Interval(0, theta), {theta: sg.Positive}), {"at": {"theta": [1, 4]}}, 1, 1 / 8),
        (
            on(2 * (theta * x + (1 - theta) * (1 - x)), sg.UnitInterval, {theta: sg.UnitInterval}),
            {"at": {"theta": [1, 0]}, "loss": [[0, 1], [2, 0]]},
            2 / 3,
            1 / 3,
        ),
    ],
)
def test_stated_classes_get_their_regions_and_error(family, options, cut, error):
    found = boxes(sg.classifier(family), **options)
    assert float(found.get("cuts", found["regions"])[0].terms[1]) == pytest.approx(cut)
    assert float(found["error"][-1].terms[-1]) == pytest.approx(error, abs=1e-4)


def test_wrong_regions_and_unfit_values_are_refused(monkeypatch):
    decision = sg.classifier(cat.exponential)
    with pytest.raises(ValueError, match="two classes"):
        decision.text(at={"lambda": [1, 2, 3]})
    with pytest.raises(ValueError, match="whatever the data"):
        decision.text(at={"lambda": [1, 2]}, loss=[[1, 0], [1, 0]])
    assert "always chosen" in decision.text(at={"lambda": [1, 2]}, proportions=[0.9, 0.1])
    monkeypatch.setattr(
        example, "regions_of", lambda *_: [DecisionRegion(sp.S(0), sp.S(1), 1), DecisionRegion(sp.S(1), sp.oo, 0)]
    )
    with pytest.raises(Fault):
        decision.text(at={"lambda": [1, 3]})


def test_stated_vectors_get_their_weights():
    found = boxes(sg.classifier(sg.independent(cat.bernoulli)), at={"p": [[0.8] * 3, [0.5] * 3]})
    assert np.array(found["discriminant"][0].terms[1], float) == pytest.approx(np.log(4))
    assert float(found["error"][0].terms[1]) == pytest.approx(0.302)


def test_a_uniformly_most_powerful_test_needs_no_alternative_value():
    test = sg.likelihood_ratio(cat.poisson, {"lambda": 1}, "greater", n=10)
    assert test.design()[:2] == pytest.approx((16, stats.poisson.sf(15, 10)))
    assert np.isnan(test.design().power)
    assert test.design(lambda_1=2).power == pytest.approx(stats.poisson.sf(15, 20))
    assert test.fit([2, 3, 1]).p_value == pytest.approx(stats.poisson.sf(5, 3))
    assert "Its size is 0.04874." in " ".join(test.text().split())
    with pytest.raises(ValueError, match="lambda_1"):
        test.sample_size(0.9)


def test_a_posterior_whose_mean_needs_four_observations():
    variance = sp.Symbol("sigma2")
    prior = sg.Family(1 / variance, data={variance: sg.Positive}, params={}, normalised=False)
    posterior = sg.posterior(cat.normal_variance, prior).compile().fit([1, 2, 3, 4, 5]).posterior
    assert posterior.mean["sigma2"] == pytest.approx(10 / (5 - 3))


def test_a_posterior_on_two_values_is_checked_and_tabulated():
    values = {1, 3 * half}
    prior = sg.Family(sp.Piecewise((2 / sp.S(5), sp.Eq(rate, 1)), (3 / sp.S(5), True)), data={rate: values}, params={})
    bayes = sg.posterior(on(sp.exp(-rate) * rate**x / sp.factorial(x), sg.Counts, {rate: values}), prior)
    assert [step.evidence for step in bayes.steps if step.rule.startswith("finite")] == ["checked numerically"] * 2
    assert "0.245666" in bayes.text(data=[3])


def test_a_whole_number_has_no_interval_for_the_true_reason():
    family = on(sp.exp(-((x - mu) ** 2) / 2) / sp.sqrt(2 * sp.pi), sg.Real, {mu: sp.Integers})
    with pytest.raises(ValueError, match="mu can take only separate values"):
        sg.mle(family).compile().fit([1, 2, 3.9]).interval()


def test_conditions_and_brackets_read_as_in_a_book():
    binomial = sp.binomial(k, x) * theta**x * (1 - theta) ** (k - x)
    counts = sg.moments(on(binomial, sp.Range(k + 1), {k: sp.Naturals, theta: sg.UnitInterval}))
    assert "only if x̄ > s² and s² + x̄² > x̄." in counts.text()
    tilted = sg.moments(on((1 + a * x) / 2, sp.Interval(-1, 1), {a: sp.Interval(-1, 1)}))
    assert "x̄ > −1/3 and x̄ < 1/3" in tilted.text()
    assert "[x²/(2(b − a))]" in sg.moments(on(1 / (b - a), sp.Interval(a, b), {a: sg.Real, b: sg.Real})).text()
    assert "/(1 + (x − μ)²)²" in sg.fisher(cat.cauchy.fix(gamma=1)).text()
    assert "if x̄ ≥ 1/n" in sg.posterior(cat.normal.fix(sigma=1), {"mu": cat.laplace.fix(mu=0, b=1)}).text()


@pytest.mark.sweep(one_in=2)
@pytest.mark.parametrize("flipped", [False, True])
def test_a_zero_inflated_count_is_written_through_its_mean(flipped):
    z, n = sp.symbols("z n")
    counts = sg.draw(x, cat.poisson, per=n, lambda_=rate * (1 - z if flipped else z))
    params = {theta: sg.UnitInterval, rate: sg.Positive}
    em = sg.em(sg.Model(sg.draw(z, cat.bernoulli, per=n, p=theta), counts, data=[x], params=params))
    assert {step.evidence for step in em.steps if step.boxed} == {"checked numerically"}
    assert f"Pr(xᵢ = 0 | zᵢ = {int(flipped)}) = 1" in em.text()


def two_samples(first, second, support, params):
    g = sp.Symbol("g")
    return on(sp.Piecewise((first, sp.Eq(g, 0)), (second, True)), support, params, given={g: sg.Binary})


ONE, TWO, LABEL = np.array([0.3, 1.1, 0.7, 2.0]), np.array([4.0, 0.9, 6.5]), [0, 0, 0, 0, 1, 1, 1]


def test_two_rates_have_an_exact_f_test():
    family = two_samples(a * sp.exp(-a * x), b * sp.exp(-b * x), sg.Positive, dict.fromkeys((a, b), sg.Positive))
    test = sg.likelihood_ratio(family, {"a": "b"}, {"a": "greater"})
    ratio = ONE.mean() / TWO.mean()
    assert test.compile().fit([*ONE, *TWO], g=LABEL).tests["exact"] == pytest.approx((ratio, stats.f.cdf(ratio, 8, 6)))
    assert {step.evidence for step in test.steps if step.rule == "pivot"} == {"checked numerically"}


@pytest.mark.sweep(one_in=1000)
def test_two_variances_have_an_exact_f_test():
    one, two = (sp.exp(-((x - m) ** 2) / (2 * v)) / sp.sqrt(2 * sp.pi * v) for m, v in ((mu, a), (theta, b)))
    family = two_samples(one, two, sg.Real, {mu: sg.Real, theta: sg.Real, a: sg.Positive, b: sg.Positive})
    found = sg.likelihood_ratio(family, {"a": "b"}).compile().fit([*ONE, *TWO], g=LABEL).tests["exact"]
    ratio = ONE.var(ddof=1) / TWO.var(ddof=1)
    assert found == pytest.approx((ratio, 2 * stats.f.cdf(ratio, 3, 2)))
