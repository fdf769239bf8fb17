"""A wrong formula in any boxed line of any verb stops the derivation."""

import sys
from dataclasses import replace

import pytest
import sympy as sp

import symgen as sg
from symgen import catalog as cat
from symgen.derive.classes.chain_steps import ChainSteps
from symgen.record.steps import Evidence
from symgen.record.written import Between, InOrder, PlusMinus
from symgen.verify.boxes import checked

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
    "approximate intervals": (sg.fisher, cat.bernoulli),
    "the information of an array": (sg.fisher, cat.categorical),
    "an extreme": (sg.fisher, cat.uniform_scale),
    "divergence and entropy": (sg.kl, cat.gamma),
    "a conjugate prior": (sg.posterior, cat.poisson),
    "ridge regression": (sg.posterior, cat.linear_regression.fix(sigma=1)),
    "a boundary": (sg.classifier, cat.normal, ["sigma"]),
    "a conditional mean": (sg.regressor, wedge, y),
    "a mixture": (sg.mixture, cat.normal),
    "a chain": (sg.hmm, cat.poisson),
}


def spoilt(term):
    if isinstance(term, Between | PlusMinus):
        return term.func(term.args[0], spoilt(term.args[1]))
    if isinstance(term, InOrder):
        return InOrder(*map(spoilt, term.args))
    if isinstance(term, sp.ZeroMatrix):
        return sp.OneMatrix(*term.shape)
    return sp.Rational(107, 100) * term if term != 0 else sp.S.One


@pytest.mark.parametrize("name", DERIVATIONS)
def test_a_wrong_formula_in_any_box_is_caught(monkeypatch, name):
    verb, *arguments = DERIVATIONS[name]
    calls = []

    def recorded(steps, write, references):
        calls.append((steps, write, list(references)))
        return checked(*calls[-1])

    monkeypatch.setattr(sys.modules[verb.__module__], "checked", recorded)
    boxes = [step for step in verb(*arguments).steps if step.boxed]
    assert boxes and {step.evidence for step in boxes} == {Evidence.CHECKED}

    steps, write, references = calls[-1]
    for k, step in ((k, step) for k, step in enumerate(steps) if step.boxed):
        for j, line in enumerate(step.lines):
            wrong = replace(line, terms=(*line.terms[:-1], spoilt(line.terms[-1])))
            planted = replace(step, lines=(*step.lines[:j], wrong, *step.lines[j + 1 :]))
            with pytest.raises(sg.SymgenError, match="own check failed"):
                checked([*steps[:k], planted, *steps[k + 1 :]], write, references)


def test_a_wrong_transition_update_gives_no_sheet(monkeypatch):
    right = ChainSteps.transition_update
    monkeypatch.setattr(ChainSteps, "transition_update", lambda steps: 7 * right(steps))
    with pytest.raises(sg.SymgenError, match="own check failed: a side of the boxed result 'update'"):
        sg.hmm(cat.poisson)


def test_a_box_with_no_closed_form_is_not_marked_as_checked():
    divergence, entropy = (step.evidence for step in sg.kl(cat.poisson).steps if step.boxed)
    assert (divergence, entropy) == (Evidence.CHECKED, Evidence.STATED)
