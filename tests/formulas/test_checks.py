"""A wrong formula in any box of an energy or a risk, or in its generated derivatives, stops the derivation."""

import pytest

import symgen as sg
from symgen.codegen import risk
from symgen.derive.joint import asked
from symgen.verify.claims import Fault
from tests.formulas import energies, risks
from tests.infer.test_checks import assert_planted_errors_are_caught

DERIVATIONS = {
    "svm": lambda: sg.minimise(risks.svm()),
    "boltzmann": lambda: sg.mle(energies.boltzmann()),
    "lasso": lambda: sg.minimise(risks.lasso()),
    "perceptron": risks.perceptron,
    "tagger": energies.tagger,
    "ising": lambda: sg.mle(energies.ising()),
}


@pytest.mark.sweep(one_in=3)
@pytest.mark.parametrize("name", DERIVATIONS)
def test_a_wrong_formula_in_any_box_is_caught(monkeypatch, name):
    assert_planted_errors_are_caught(monkeypatch, asked, DERIVATIONS[name])


@pytest.mark.parametrize("wrong", ["gradients", "jacobians", "hessians", "predictor"])
def test_a_wrong_generated_function_is_caught(monkeypatch, wrong):
    steady = risk.RiskModule._steady

    def spoilt(self, wish, purpose, arrays):
        scale = 1.01 if wish == wrong else 1
        return steady(self, wish, purpose, {key: (scale * value, axes) for key, (value, axes) in arrays.items()})

    monkeypatch.setattr(risk.RiskModule, "_steady", spoilt)
    with pytest.raises(Fault):
        sg.minimise(risks.svm())
