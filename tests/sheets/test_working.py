"""The lines between a model and its results."""

import re
import sys
from dataclasses import replace

import pytest

import symgen as sg
from symgen import catalog as cat
from symgen.verify.boxes import with_working_checked
from tests.verify.test_boxes import spoilt

SHEETS = {
    "Σᵢ (xᵢ − μ) = Σᵢ xᵢ − n μ": (sg.mle, cat.normal),
    "E[e^(t v)] = ∫₀^∞": (sg.fisher, cat.exponential),
    "Beta(a + Σᵢ xᵢ, b + n − Σᵢ xᵢ)": (sg.posterior, cat.bernoulli),
    "∂ℓₖ/∂μₖ = (1/σ²) Σᵢ (xᵢ − μₖ) 1[yᵢ = k]": (sg.classifier, cat.normal, ["sigma"]),
    "∂Qₖ/∂λₖ = −nₖ + (1/λₖ) Σᵢ rᵢₖ xᵢ": (sg.mixture, cat.poisson),
}


@pytest.mark.parametrize("shown", SHEETS)
def test_the_working_is_shown_and_a_wrong_line_in_it_is_caught(monkeypatch, shown):
    verb, *arguments = SHEETS[shown]
    calls = []

    def recorded(steps, write, references):
        calls.append((steps, write, list(references)))
        return with_working_checked(*calls[-1])

    monkeypatch.setattr(sys.modules[verb.__module__], "with_working_checked", recorded)
    derivation = verb(*arguments)
    text = derivation.text(detail="full")
    assert shown in text and not re.search(r"\b(rows?|compiled|code|no rule)\b", text, re.IGNORECASE)

    steps, write, references = calls[-1]
    places = [k for k, step in enumerate(derivation.steps) if step.is_working and step.evidence != "stated"]
    assert places
    for k in places:
        wrong = tuple(
            replace(line, terms=(line.terms[0], spoilt(line.terms[1]), *line.terms[2:])) for line in steps[k].lines
        )
        if "proportional" not in wrong[0].relations:  # A constant factor is no error there.
            with pytest.raises(sg.SymgenError, match="own check failed"):
                with_working_checked([*steps[:k], replace(steps[k], lines=wrong), *steps[k + 1 :]], write, references)


def test_full_detail_adds_the_small_steps():
    derivation = sg.mle(cat.normal)
    for small in ("(∂/∂σ) (−n log σ) = −n/σ", "= −2n/σ̂² ≤ 0"):
        assert small in derivation.text(detail="full") and small not in derivation.text()
