"""A wrong formula in a box, or in any kind of update, stops the derivation. A right one is marked as checked."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
import sympy as sp

import symgen as sg
from symgen import catalog as cat
from symgen import draw
from symgen.derive.joint import asked
from symgen.infer import gibbs
from symgen.model.density import DrawDensity
from symgen.record.iteration import Normalise
from symgen.record.steps import Evidence
from symgen.solve.conditionals import split
from symgen.solve.conditionals.base import Conditional
from symgen.solve.conditionals.labels import Enumerated
from symgen.verify.boxes import checked
from symgen.verify.claims import Fault
from tests.infer import inventions, models
from tests.infer.models import Positive, Real, a, b, mu, n, s, u, y
from tests.verify.test_boxes import spoilt

DERIVATIONS = [
    (sg.em, "student"), (sg.gibbs, "schools"), (sg.variational, "tastes"), (sg.em, "factor_analysis"),
    (sg.em, "level"), (sg.em, "system"), (sg.em, "hidden_markov"), (sg.em, "poisson_groups"), (sg.em, "random_slopes"),
    (sg.variational, "clusters"), (sg.variational, "topics"), (sg.variational, "probit"), (sg.gibbs, "clusters"),
    (sg.gibbs, "tastes"), (sg.gibbs, "probit"),
]  # fmt: skip
each_derivation = pytest.mark.parametrize("verb, name", DERIVATIONS)
WRONG = sp.Rational(107, 100)


def assert_checked(found):
    boxes = [step for step in found.steps if step.boxed]
    assert boxes and [step.rule for step in boxes if step.evidence != Evidence.CHECKED] == []


@pytest.mark.sweep(one_in=1000)
@each_derivation
def test_a_wrong_formula_in_any_box_is_caught(monkeypatch, verb, name):
    assert_planted_errors_are_caught(monkeypatch, asked, lambda: verb(getattr(models, name)()))


def assert_planted_errors_are_caught(monkeypatch, module, derive):
    calls = []

    def recorded(*arguments):
        calls.append(arguments)
        return checked(*arguments)

    monkeypatch.setattr(module, "checked", recorded)
    assert_checked(derive())
    for steps, write, references in calls:
        for k, step in ((k, step) for k, step in enumerate(steps) if step.boxed):
            for j, line in enumerate(step.lines):
                if line.terms[-1].has(sp.oo, -sp.oo):  # No factor changes an end that is zero or infinite.
                    continue
                wrong = replace(line, terms=(*line.terms[:-1], spoilt(line.terms[-1])))
                planted = replace(step, lines=(*step.lines[:j], wrong, *step.lines[j + 1 :]))
                with pytest.raises(Fault):
                    checked([*steps[:k], planted, *steps[k + 1 :]], write, references)
                    pytest.fail(f"{step.rule}: {line}")


@pytest.mark.sweep(one_in=1000)
@each_derivation
def test_a_wrong_formula_in_any_update_is_caught(monkeypatch, verb, name):
    """Each natural parameter and expectation in turn."""
    model, define, defined, target = getattr(models, name)(), Conditional.define, [], None

    def spoiling(self, into, wish, value, *rest, **kind):
        defined.append(key := (self.node.name, wish, len(defined)))
        return define(self, into, wish, value * WRONG if key == target else value, *rest, **kind)

    monkeypatch.setattr(Conditional, "define", spoiling)
    verb(model)
    for target in list(defined):
        defined.clear()
        if target[1] == "N" and model.joint.nodes[target[0]].space.simplex:  # Counts matter only by their ratios.
            continue
        with suppress(Fault):  # Or else only step lengths, or the drawing of new rows, use it.
            iteration = verb(model)._iteration
            updates = [own.statements for own in (*iteration.leading, *iteration.others)]
            assert target[1] == "information" or "107" not in re.sub(r"Index\([^)]*\)", "", str(updates)), target


def scaled(method):
    return lambda *arguments: method(*arguments) * WRONG


@pytest.mark.sweep(one_in=12)
@pytest.mark.parametrize(
    "owner, method, verb, name",
    [
        (DrawDensity, "log_density", sg.gibbs, "schools"),
        (DrawDensity, "log_density", sg.em, "student"),
        (gibbs, "_integrated_out", sg.gibbs, "schools"),
        (split, "log_of", sg.gibbs, "tastes"),
        (split, "log_of", sg.variational, "tastes"),
        (Enumerated, "_entropy", sg.variational, "topics"),
    ],
)
def test_a_wrong_rule_is_caught(monkeypatch, owner, method, verb, name):
    monkeypatch.setattr(owner, method, scaled(getattr(owner, method)))
    with pytest.raises(Fault):
        verb(getattr(models, name)())


@pytest.mark.sweep(one_in=12)
@pytest.mark.parametrize("verb", [sg.gibbs, sg.variational, sg.em])
def test_wrong_logits_are_caught(monkeypatch, verb):
    monkeypatch.setattr(
        "symgen.solve.conditionals.labels.Normalise",
        lambda names, logits, total: Normalise(names, (logits[0] * WRONG,), total),
    )
    with pytest.raises(Fault):
        verb(inventions.declared("Poisson mixture", estimated=verb is sg.em))


def test_a_trial_sample_is_found_inside_narrow_conditions():
    model = sg.Model(
        draw(mu, cat.uniform, a=a + 2, b=b),
        draw(u, cat.binomial, per=n, m=s, p=0.5),
        draw(y, cat.uniform, per=n, a=mu, b=2 * mu + u),
        data=[y],
        known={a: Positive, b: Real, s: sg.Counts},
    )
    assert_checked(found := sg.gibbs(model))
    draws = found.compile().fit([125, 130, 140], a=118, b=200, s=5, draws=50, warmup=50).latent["mu"].draws
    assert draws.min() > 120 and draws.max() < 125


@pytest.mark.sweep(one_in=1000)
@pytest.mark.filterwarnings("error:symgen could not check")
@pytest.mark.parametrize("name", inventions.DRAWS)
def test_an_invented_model_is_checked_under_each_verb_that_applies(name):
    for verb in (sg.gibbs, sg.variational, sg.em):
        model = inventions.declared(name, estimated=verb is sg.em)
        try:
            found = verb(model)
        except sg.SymgenError as refusal:
            assert verb is not sg.gibbs and not isinstance(refusal, Fault) and " sg." in str(refusal)
            continue
        if verb is sg.em:  # Elsewhere a box may hold the logarithm of zero, or a product of quadrature rules.
            assert_checked(found)
        data, named = inventions.arguments(model)
        fit = found.compile().fit(data, **named, **{"draws": 20, "warmup": 30} if verb is sg.gibbs else {"steps": 10})
        assert verb is sg.gibbs or np.diff(fit.history).min() > -1e-6
