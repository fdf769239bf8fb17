"""The discriminant against the density itself, and its kind against a polynomial fit."""

import os

import numpy as np
import pytest
import sympy as sp

import symgen as sg
from symgen.verify.evaluate import mp, value_of
from tests.invented import invent

pytestmark = pytest.mark.slow

FAMILIES = sg.catalog.families() | {
    f"independent {name}": sg.independent(getattr(sg.catalog, name))
    for name in ("bernoulli", "normal", "poisson", "categorical", "uniform", "hardy_weinberg")
}


def two_members(derivation):
    """Rows of one small problem, with the log-odds of two members at each."""
    checker = derivation._classes.whole.checker
    model, first = checker.model, checker.trial(checker.trial_params[0], 30)
    names = [variable.name for variable in model.params]
    fixed = {name: value for name, value in first.constants.items() if name not in names}
    second = checker.points.place(dict.fromkeys(names, 0.63), fixed)
    values = fixed | {"pi_1": 0.3, "pi_2": 0.7}
    values |= {f"{name}_{k}": member[name] for name in names for k, member in ((1, first.constants), (2, second))}
    rows = first.rows + checker.trial(second, 8).rows
    odds = [checker.log_likelihood(first.constants, [row]) - checker.log_likelihood(second, [row]) for row in rows]
    return model, values, rows, [value + mp.log(mp.mpf(3) / 7) for value in odds]


def lowest_degree(model, rows, odds):
    """For covariates and for arrays, along one entry of the data; categories are one-hot, and so always linear."""
    if any(not mp.isfinite(value) for value in odds):
        return "nonlinear"
    points = np.array([[row[v.name] for v in model.data] for row in rows], float).reshape(len(rows), -1)
    points = (points - points.mean(axis=0)) / points.std(axis=0)
    linear = np.column_stack([np.ones(len(points)), points])
    squares = np.einsum("ij,ik->ijk", linear, linear).reshape(len(points), -1)
    for kind, design in (("linear", linear), ("quadratic", squares)):
        target = np.array(odds, float)
        if abs(design @ np.linalg.lstsq(design, target)[0] - target).max() < 1e-9 * (1 + abs(target).max()):
            return kind
    return "nonlinear"


def assert_right(family):
    derivation = sg.classifier(family)
    model, values, rows, odds = two_members(derivation)
    for row, expected in zip(rows[::3], odds[::3], strict=True):
        found = value_of(derivation.discriminant, values | row)
        assert found == expected if mp.isinf(expected) else abs(found - expected) < 1e-9 * (1 + abs(expected))
    if any(model.moving_ends()):
        assert derivation.kind == "nonlinear"
    elif any(variable.space.categorical for variable in model.data):
        assert derivation.kind == "linear"
    elif model.given:
        covariates = {variable.name: rows[0][variable.name] for variable in model.given}
        odds = [value_of(derivation.discriminant, values | row | covariates) for row in rows]
        assert derivation.kind == lowest_degree(model, rows, odds)
    elif len({str(row) for row in rows}) > 3 or all(len(model.signs.points(v.symbol)) in (2, 3) for v in model.data):
        assert derivation.kind == lowest_degree(model, rows, odds)
    return derivation


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.sweep(one_in=6)
def test_the_catalogue(name):
    assert "The boundary between two classes" in assert_right(FAMILIES[name]).text()


@pytest.mark.parametrize("seed", range(int(os.environ.get("SYMGEN_INVENTED", 6))))
@pytest.mark.sweep
def test_invented_families(seed):
    assert_right(invent(seed).family).compile()


@pytest.mark.parametrize(
    ("name", "shared", "kind"),
    [
        ("normal", ["sigma"], "linear"),
        ("normal", ["mu"], "quadratic"),
        ("rayleigh", [], "quadratic"),
        ("multivariate_normal", ["Sigma"], "linear"),
        ("gamma", ["alpha"], "linear"),
        ("gamma", ["beta"], "nonlinear"),
        ("weibull", ["k"], "nonlinear"),
        ("shifted_exponential", ["mu"], "linear"),
        ("shifted_exponential", ["lambda"], "nonlinear"),
        ("linear_regression", ["sigma"], "linear"),
    ],
)
@pytest.mark.sweep(one_in=2)
def test_sharing_changes_the_kind(name, shared, kind):
    assert sg.classifier(FAMILIES[name], shared).kind == kind


def test_binary_features_have_the_textbook_weights():
    names = {"p_1": "alpha", "p_2": "beta", "j": "i", "i": "t", "w": "lambda", "b": "lambda_0"}
    derivation = sg.classifier(FAMILIES["independent bernoulli"], names=names)
    a, b = (derivation.symbols[name][derivation.symbols.j] for name in ("p_1", "p_2"))
    assert list(derivation.weights.values()) == [sp.log(a * (1 - b) / (b * (1 - a)))]
    text = derivation.text(log="ln")
    assert "g(x) = Σᵢ₌₁^d λᵢ xᵢ + λ₀" in text
    assert "λᵢ = ln(αᵢ (1 − βᵢ)/(βᵢ (1 − αᵢ)))" in text
    assert "λ₀ = Σᵢ₌₁^d ln((1 − αᵢ)/(1 − βᵢ)) + ln(π₁/π₂)" in text


def test_a_wrong_discriminant_is_caught(monkeypatch):
    monkeypatch.setattr("symgen.derive.classes.boundary.gathered", lambda total: total * 2)
    with pytest.raises(sg.SymgenError, match="the discriminant is"):
        sg.classifier(sg.catalog.poisson)


@pytest.mark.parametrize(("shared", "message"), [("tau", "Cannot share tau"), (["mu", "sigma"], "all the same")])
def test_what_cannot_be_shared(shared, message):
    with pytest.raises(sg.SymgenError, match=message):
        sg.classifier(sg.catalog.normal, shared)
