"""The witness notices a mistake planted in each of the rules that a posterior rests on."""

import pytest
import sympy as sp

import symgen as sg
from symgen.algebra.integrals.arrays import DirichletIntegrand
from symgen.algebra.integrals.integrand import ClosedForm
from symgen.algebra.integrals.scalar import GammaIntegrand


def doubled(result):
    return ClosedForm(2 * result.value, result.margins)


@pytest.mark.parametrize(
    "name, identity, rule, spoil, words",
    [
        ("exponential", GammaIntegrand, "_log_integral", lambda value: value + sp.Rational(1, 100), "integrates to"),
        ("categorical", DirichletIntegrand, "_log_integral", lambda value: value + sp.log(2), "integrates to"),
        ("exponential", GammaIntegrand, "mode", doubled, "not the maximum"),
        ("exponential", GammaIntegrand, "mean", doubled, "posterior mean"),
        ("exponential", GammaIntegrand, "log_expectation", doubled, "predictive"),
    ],
)
def test_a_planted_mistake_is_refused(monkeypatch, name, identity, rule, spoil, words):
    right = getattr(identity, rule)
    monkeypatch.setattr(identity, rule, lambda *arguments: spoil(right(*arguments)))

    with pytest.raises(sg.SymgenError, match=f"own check failed.*{words}"):
        sg.posterior(getattr(sg.catalog, name))
