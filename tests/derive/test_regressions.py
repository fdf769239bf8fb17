"""Regressions against NIST's certified values and statsmodels, and on data where libraries go wrong."""

import re

import numpy as np
import pytest
import statsmodels.api as sm
import sympy as sp
from scipy import special

import symgen as sg

# Correct digits of the worst coefficient that float64 inputs allow. NoInt's are quotients of whole numbers.
DIGITS = {
    "Wampler1": 15, "Wampler3": 15, "Wampler4": 15, "Wampler5": 15, "NoInt1": 15, "NoInt2": 15,
    "Longley": 14.6, "Norris": 14.1, "Pontius": 13.5, "Wampler2": 13.2, "Filip": 7.6,
}  # fmt: skip
EXACT = ("Wampler1", "Wampler2")

random = np.random.default_rng(0)
DESIGN = np.column_stack([np.ones(300), random.normal(size=(300, 3)) * [1, 10, 0.1] + [0, 20, 0]])
ETA = DESIGN @ [0.3, 0.8, -0.02, 4]
GLMS = {
    "logistic_regression": (1.0 * (random.random(300) < special.expit(ETA)), sm.families.Binomial()),
    "probit_regression": (1.0 * (random.normal(size=300) < ETA), sm.families.Binomial(sm.families.links.Probit())),
    "poisson_regression": (random.poisson(np.exp(ETA)), sm.families.Poisson()),
    "gamma_regression": (random.gamma(3, np.exp(ETA) / 3), sm.families.Gamma(sm.families.links.Log())),
}


def read(path):
    header, _, rows = path.read_text().rpartition("\nData:")
    certified = np.array(re.findall(r"^\s+B\d+\s+(\S+)\s+\S+\s*$", header, re.MULTILINE), float)
    table = np.array([line.split() for line in rows.splitlines()[1:] if line.strip()], float)
    y, x = table[:, 0], table[:, 1:]
    if x.shape[1] > 1:
        return y, np.column_stack([np.ones(len(y)), x]), certified
    return y, np.vander(x[:, 0], len(certified), increasing=True) if len(certified) > 1 else x, certified


@pytest.fixture(scope="module")
def with_unit_noise():
    return sg.mle(sg.catalog.linear_regression.fix(sigma=1)).compile()


@pytest.mark.parametrize("name", DIGITS)
def test_nist_coefficients_are_within_a_digit_of_what_float64_allows(reference_data, compiled, with_unit_noise, name):
    y, design, certified = read(reference_data / "nist_linear" / f"{name}.dat")
    estimator = with_unit_noise if name in EXACT else compiled("linear_regression")
    np.testing.assert_allclose(estimator.fit(y, x=design).params["w"], certified, rtol=10.0 ** (1 - DIGITS[name]))


@pytest.mark.parametrize("name", GLMS)
def test_a_glm_agrees_with_statsmodels(compiled, name):
    y, family = GLMS[name]
    fit, peer = compiled(name).fit(y, x=DESIGN), sm.GLM(y, DESIGN, family).fit(tol=0, maxiter=40)
    np.testing.assert_allclose(fit.params["w"], peer.params, rtol=1e-9)
    np.testing.assert_allclose(fit.predict(x=DESIGN[:5]), peer.predict(DESIGN[:5]), rtol=1e-9)
    scale = 1 / fit.params.get("alpha", 1)
    assert fit.log_likelihood == pytest.approx(family.loglike(y, peer.mu, scale=scale), rel=1e-10)


@pytest.mark.parametrize("name", GLMS)
def test_a_glm_is_proved_concave_and_shows_its_hessian(derived, name):
    rules = {step.rule: step.evidence for step in derived(name).steps}
    assert rules["concave"] == rules["hessian"] == "proved" and "no proof" not in rules


def test_a_logistic_written_as_a_coin_is_recognised():
    y, x, a, b = sp.symbols("y x a b")
    chance = 1 / (1 + sp.exp(-a - b * x))
    coin = sg.Family(
        chance**y * (1 - chance) ** (1 - y), data={y: sg.Binary}, given={x: sg.Real}, params={a: sg.Real, b: sg.Real}
    )
    assert "concave" in [step.rule for step in sg.mle(coin).steps]


def test_a_column_with_an_offset(compiled):
    design = np.column_stack([np.ones(5), 1.7e9 + np.arange(0, 50, 10)])
    fit = compiled("linear_regression").fit([1, 3, 4, 7, 10], x=design)
    np.testing.assert_allclose(fit.params["w"], [-373999999.4, 0.22], rtol=1e-13)
    assert fit.params["sigma"] ** 2 == pytest.approx(0.32, rel=1e-12)


@pytest.mark.parametrize("units", [1, 1e-30, 1e30])
@pytest.mark.parametrize("name", ["linear_regression", "poisson_regression"])
def test_collinear_columns_are_named_in_any_units(compiled, name, units):
    dummy = np.array([1, 1, 0, 0, 0, 1])
    design = np.column_stack([np.ones(6), dummy * units, [3, 1, 4, 1, 5, 9], 1 - dummy])
    with pytest.raises(ValueError, match="column 0.*column 1.*column 3") as refusal:
        compiled(name).fit([1, 3, 4, 7, 10, 2], x=design)
    assert "column 2" not in str(refusal.value)


@pytest.mark.parametrize("name", ["logistic_regression", "probit_regression"])
def test_separation_names_the_column(compiled, name):
    with pytest.raises(ValueError, match="coefficient of column 1 of x grows without bound"):
        compiled(name).fit([0, 1, 0, 1, 1, 1, 1], x=np.column_stack([np.ones(7), [0, 0, 0, 0, 1, 1, 1]]))


def test_an_exact_fit_has_no_noise_to_estimate(compiled):
    with pytest.raises(ValueError, match="fits every row exactly.*fix sigma"):
        compiled("linear_regression").fit([1, 3, 5, 7], x=[[1, 0], [1, 1], [1, 2], [1, 3]])
