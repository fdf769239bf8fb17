"""A wrong formula in any boxed line of any verb stops the derivation."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import sympy as sp
from scipy import optimize

import symgen as sg
from symgen import catalog as cat
from symgen.derive import result
from symgen.derive.classes.chain_steps import ChainSteps
from symgen.record.steps import Evidence, line, result_step
from symgen.record.written import Between, InOrder, PlusMinus
from symgen.verify.boxes import checked
from tests.derive.joints import SCALAR

x, y, rate = sp.symbols("x y rate")
wedge = sg.Family(
    rate**2 * sp.exp(-rate * y), data={x: sg.Positive, y: sp.Interval.open(x, sp.oo)}, params={rate: sg.Positive}
)

DERIVATIONS = {
    "closed estimates": (sg.mle, cat.normal),
    "an equation": (sg.mle, cat.gamma),
    "least squares": (sg.mle, cat.linear_regression),
    "a link": (sg.mle, cat.poisson_regression),
    "probabilities": (sg.mle, cat.markov_chain),
    "exact intervals": (sg.fisher, cat.normal),
    "an exact interval beside an edge": (sg.fisher, cat.pareto),
    "exact intervals for entries": (sg.fisher, cat.diagonal_normal),
    "approximate intervals": (sg.fisher, cat.bernoulli),
    "the information of an array": (sg.fisher, cat.categorical),
    "an extreme": (sg.fisher, cat.uniform_scale),
    "divergence and entropy": (sg.kl, cat.gamma),
    "an entropy that stays a sum": (sg.kl, cat.poisson),
    "a divergence that stays an integral": (sg.kl, cat.cauchy),
    "a class's matrix equations": (sg.classifier, cat.inverse_wishart),
    "a class's extreme": (sg.classifier, cat.pareto),
    "a mean that stays an integral": (sg.regressor, SCALAR["Cauchy"], y),
    "a risk that stays an integral": (sg.regressor, SCALAR["switch"], y),
    "a conjugate prior": (sg.posterior, cat.poisson),
    "a Bayes factor": (sg.posterior, cat.normal.fix(sigma=1), None, {"mu": 1}),
    "ridge regression": (sg.posterior, cat.linear_regression.fix(sigma=1)),
    "a boundary": (sg.classifier, cat.normal, ["sigma"]),
    "a conditional mean": (sg.regressor, wedge, y),
    "a mixture": (sg.mixture, cat.normal),
    "a chain": (sg.hmm, cat.poisson),
    "moments": (sg.moments, cat.power),
    "an exponential form": (sg.exponential_family, cat.gamma),
    "tests with a nuisance parameter": (sg.likelihood_ratio, cat.normal, {"mu": "mu0"}),
    "a test on counts": (sg.likelihood_ratio, cat.bernoulli, {"p": 0.5}, {"p": 0.75}),
    "a most powerful test": (sg.likelihood_ratio, cat.exponential, {"lambda": 1}, {"lambda": 2}),
}


def spoilt(term):
    if isinstance(term, Between | PlusMinus):
        return term.func(term.args[0], spoilt(term.args[1]))
    if isinstance(term, InOrder):
        return InOrder(*map(spoilt, term.args))
    if isinstance(term, sp.MatMul):
        return sp.MatMul(sp.Rational(107, 100), *term.args)
    if isinstance(term, sp.ZeroMatrix):
        return sp.OneMatrix(*term.shape)
    return sp.Rational(107, 100) * term if term != 0 else sp.S.One


@pytest.mark.parametrize("name", DERIVATIONS)
def test_a_wrong_formula_in_any_box_is_caught(monkeypatch, name):
    verb, *arguments = DERIVATIONS[name]
    calls = []

    @np.errstate(all="ignore")
    def recorded(steps, write, references):
        calls.append((steps, write, list(references)))
        return checked(*calls[-1])

    home = sys.modules[verb.__module__]
    monkeypatch.setattr(home if hasattr(home, "checked") else result, "checked", recorded)
    boxes = [step for step in verb(*arguments).steps if step.boxed]
    assert boxes and {step.evidence for step in boxes} == {Evidence.CHECKED}

    steps, write, references = calls[-1]
    for k, step in ((k, step) for k, step in enumerate(steps) if step.boxed):
        for j, own in enumerate(step.lines):
            wrong = replace(own, terms=(*own.terms[:-1], spoilt(own.terms[-1])))
            planted = replace(step, lines=(*step.lines[:j], wrong, *step.lines[j + 1 :]))
            with pytest.raises(sg.SymgenError, match="own check failed"):
                checked([*steps[:k], planted, *steps[k + 1 :]], write, references)


def test_a_wrong_transition_update_gives_no_sheet(monkeypatch):
    right = ChainSteps.transition_update
    monkeypatch.setattr(ChainSteps, "transition_update", lambda steps: 7 * right(steps))
    with pytest.raises(sg.SymgenError, match="own check failed: a side of the boxed result 'update'"):
        sg.hmm(cat.poisson)


def test_a_box_with_no_reference_is_not_marked_as_checked():
    derivation = sg.kl(cat.poisson)
    stated = [replace(step, evidence=Evidence.STATED) for step in derivation.steps if step.boxed]
    assert [step.evidence for step in checked(stated, derivation._write, [{}])] == [Evidence.STATED] * 2


def test_a_minimum_of_the_profile_is_not_taken_for_the_estimate():
    """The profile is stationary where a = 0, and the sheet has divided its equation by a."""
    a, k = sp.symbols("a k")
    density = cat.normal.density.subs({"x": y, "mu": a * x / (k + x)}, simultaneous=True)
    params = dict.fromkeys((a, k, sp.Symbol("sigma")), sg.Positive)
    saturating = sg.mle(sg.Family(density, data={y: sg.Real}, given={x: sg.Positive}, params=params))
    doses, speeds = np.array([0.02, 0.06, 0.11, 0.22, 0.56, 1.1]), [76, 97, 123, 159, 191, 207]
    expected, _ = optimize.curve_fit(lambda x, a, k: a * x / (k + x), doses, speeds, (200, 0.1), ftol=1e-14)
    fit = saturating.compile().fit(speeds, x=doses)
    assert [fit.params["a"], fit.params["k"]] == pytest.approx(expected, rel=1e-5)


def test_a_class_may_have_its_estimate_at_a_closed_end():
    family = sg.Family((1 + rate * x) / 2, data={x: sp.Interval(-1, 1)}, params={rate: sp.Interval(-1, 1)})
    classifier = sg.classifier(family)
    assert "may instead lie at a closed end" in " ".join(str(step.reason) for step in classifier.steps)
    fit = classifier.compile().fit([0.2, 0.7, -0.8, 0.5], [0, 0, 1, 1])
    assert fit.params["rate"] == pytest.approx([1, -0.375])


@pytest.mark.parametrize("verb", [sg.classifier, sg.mixture])
def test_a_class_may_have_its_estimate_on_a_kink(verb):
    derivation = verb(cat.normal.fix(sigma=1), prior={"mu": cat.laplace.fix(mu=0, b=sp.Rational(1, 4))})
    assert "Each root counts only if it lies on its own side" in " ".join(str(step.reason) for step in derivation.steps)
    rows, estimator = [-0.5, 1.5, 0.5, 29, 31, 30, 30], derivation.compile()
    fit = estimator.fit(rows, np.greater(rows, 9)) if verb is sg.classifier else estimator.fit(rows, components=2)
    assert fit.params["mu"] == pytest.approx([0, 29])


def test_a_name_with_no_reference_is_checked_only_through_a_line_that_uses_it():
    name, known = sp.symbols("m known")
    defined, used = (
        result_step("Result", "mode", "", [line(a, "=", b)]) for a, b in [(name, 2 * x), (known, name + 1)]
    )
    write = sg.kl(cat.poisson)._write
    assert checked([defined], write, [{"x": 1}])[0].evidence == Evidence.STATED
    assert checked([defined, used], write, [{"x": 1, "known": 3}])[0].evidence == Evidence.CHECKED
    with pytest.raises(sg.SymgenError, match="own check failed"):
        checked([defined], write, [{"x": 1}, {"x": 1, "m": 5}])
