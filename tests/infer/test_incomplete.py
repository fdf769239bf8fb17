"""The textbook's exercises on EM: their sheets, and their numbers."""

from functools import cache

import numpy as np
import pytest
import sympy as sp

import symgen as sg
from symgen import catalog as cat
from symgen import draw, pick
from symgen.derive.incomplete.case_steps import CaseSheet
from symgen.derive.incomplete.cells import CellTable
from symgen.derive.incomplete.imputed import ImputedEm

x, y, z, n, p, q, r, a, b, theta, rate, rho = sp.symbols("x y z n p q r a b theta lambda rho")
UNIT = sg.UnitInterval


def words(derivation, **options):
    return " ".join(derivation.text(**options).replace("│", " ").split())


def is_checked(derivation):
    return {step.evidence for step in derivation.steps if step.boxed or step.is_working} == {"checked numerically"}


def either(first, second):
    return sp.Piecewise((first, sp.Eq(z, 1)), (second, True))


def cells(*chances, **declared):
    cases = [*((chance, sp.Eq(x, k)) for k, chance in enumerate(chances[:-1], 1)), (chances[-1], True)]
    return sg.Family(sp.Piecewise(*cases), data={x: sp.Range(1, len(chances) + 1)}, **declared)


def linkage():
    return cells((2 + theta) / 4, (1 - theta) / 4, (1 - theta) / 4, theta / 4, params={theta: UNIT})


@cache
def coins(chance):
    tosses = draw(x, cat.binomial, per=n, m=10, p=chance)
    return sg.em(sg.Model(draw(z, cat.bernoulli, per=n, p=sp.S.Half), tosses, data=[x], params={a: UNIT, b: UNIT}))


@pytest.mark.parametrize("chance", [z * a + (1 - z) * b, either(a, b)])
def test_two_coins_are_solved_value_by_value(chance):
    em = coins(chance)
    assert em.status == "closed" and is_checked(em)
    text = words(em, data=[5, 9, 8, 4, 7], start={"a": 0.6, "b": 0.5})
    assert "Binomial(10, a)" in text and "3628800" not in text
    assert "1 0.7130 0.5813" in text  # Do and Batzoglou (2008) have 0.71 and 0.58.


def test_an_answer_may_number_the_iterations():
    em = coins(either(a, b))
    assert em.check("estimate:a", "a^(t+1) = (sum_i r_i^(t) x_i)/(10 sum_i r_i^(t))")
    assert em.check("estimate:b", r"b^{(t+1)} = \frac{\sum_i (1 - r_i^{(t)}) x_i}{10 \sum_i (1 - r_i^{(t)})}")
    assert not em.check("estimate:b", "b^(t+1) = (sum_i r_i^(t) x_i)/(10 sum_i r_i^(t))")


@pytest.mark.parametrize("mean", [(1 - z) * rate, either(0, rate)])
def test_extra_zeros_are_a_case_of_their_own(mean):
    counts = draw(x, cat.poisson, per=n, lambda_=mean)
    em = sg.em(sg.Model(draw(z, cat.bernoulli, per=n, p=p), counts, data=[x], params={p: UNIT, rate: sg.Positive}))
    assert em.status == "closed" and is_checked(em)
    text = words(em, data=range(7), weights=[3062, 587, 284, 103, 33, 4, 2], start={"p": 0.75, "lambda": 0.4})
    assert "1 0.6142 1.0355" in text  # Thisted's widows.


def test_a_wrong_line_for_a_label_is_caught(monkeypatch):
    mixed = CaseSheet._mixed
    monkeypatch.setattr(CaseSheet, "_mixed", lambda own, values: mixed(own, values[::-1]))
    with pytest.raises(sg.SymgenError, match="estimate:a"):
        coins.__wrapped__(either(a, b))


def test_a_picked_label_follows_bayes_rule():
    w = sp.IndexedBase("w", shape=(sp.Symbol("K"),))
    draws = draw(z, cat.categorical, per=n, p=w), draw(x, cat.binomial, per=n, m=10, p=pick(theta, z))
    text = words(sg.em(sg.Model(*draws, data=[x], params={theta: UNIT}, known={w: sg.Simplex})))
    assert "(Σᵢ rᵢⱼ xᵢ)/(10 Σᵢ rᵢⱼ)" in text
    assert not any(part in text for part in ("exp(", "3628800", "Γ"))


def test_a_cell_that_is_a_sum_is_split():
    em, counts = sg.em(linkage()), {"data": [1, 2, 3, 4], "weights": [125, 18, 20, 34]}
    assert is_checked(em) and "1 0.6082 −205.7798 95.85 29.15 2 0.6243" in words(em, **counts)
    assert em.lambdify("update:theta")([1, 2, 3, 4], weights=counts["weights"], theta=0.5) == pytest.approx(59 / 97)


def test_a_falling_cell_is_split_at_its_least_value():
    family = cells((2 - theta) / 4, (1 - theta) / 4, (1 + theta) / 4, theta / 4, params={theta: UNIT})
    assert "1 0.5714" in words(sg.em(family), data=[1, 2, 3, 4], weights=[75, 18, 70, 34])


def test_alleles_are_counted():
    chances, params = (p**2 + 2 * p * r, q**2 + 2 * q * r, 2 * p * q, r**2), dict.fromkeys((p, q, r), UNIT)
    em = sg.em(cells(*chances, params=params, constraints=[sp.Eq(p + q + r, 1)]))
    assert is_checked(em) and "0.2136 0.0501 0.7363" in words(em, data=[1, 2, 3, 4], weights=[186, 38, 13, 284])


def test_named_cells_are_counted_in_their_stated_order():
    own = linkage()
    em = sg.em(sg.Family(own.density, data={x: sg.Categories(4)}, params=own.params))
    kinds = ["tall", "short", "red", "blue"]
    assert "1 0.6082" in words(em, data=kinds, categories=kinds, weights=[125, 18, 20, 34])


@pytest.mark.parametrize("family", [linkage(), sg.censored(cat.exponential)])
def test_a_family_has_a_worksheet(family, tmp_path):
    assert "update" in sg.em(family).worksheet(tmp_path / "week.md")[0].read_text(encoding="utf-8")


def test_a_model_that_merges_labels_is_a_table_of_cells():
    parts = cells(sp.S.Half, theta / 4, (1 - theta) / 2, theta / 4, params={theta: UNIT})
    merging = sp.Piecewise((1, sp.Eq(y, sp.Max(z, 2))), (0, True))
    merged = sg.Family(merging, data={y: sp.Range(2, 5)}, given={z: sp.Range(1, 5)}, params={})
    draws = draw(z, parts, per=n, theta=theta), draw(y, merged, per=n, z=z)
    em = sg.em(sg.Model(*draws, data=[y], params={theta: UNIT}))
    assert is_checked(em) and "1 0.6082" in words(em, data=[2, 3, 4], weights=[125, 38, 34])


def test_a_wrong_share_of_a_cell_is_caught(monkeypatch):
    monkeypatch.setattr(CellTable, "_share", lambda own, cell: cell.probability)
    with pytest.raises(sg.SymgenError, match="on a trial sample"):
        sg.em(linkage())


def test_a_family_with_nothing_to_split_is_refused():
    with pytest.raises(sg.SymgenError, match="No cell's probability is a sum"):
        sg.em(cat.bernoulli)
    with pytest.raises(sg.SymgenError, match="Declare the hidden variable"):
        sg.em(cat.normal)


def test_censored_lifetimes_have_their_working():
    em = sg.em(sg.censored(cat.exponential))
    text = words(em, data=[1, 2, 3, 6], event=[1, 0, 1, 1], start={"lambda": 1})
    assert is_checked(em) and "has no memory" in text and "r/(Σᵢ xᵢ)" in text
    assert f"1 {4 / 13:.4f}" in text


def test_a_wrong_mean_beyond_a_limit_is_caught(monkeypatch):
    given = ImputedEm._given
    monkeypatch.setattr(ImputedEm, "_given", lambda own, chance: given(own, 2 * chance))
    with pytest.raises(sg.SymgenError, match="on a trial sample"):
        sg.em(sg.censored(cat.exponential))


def test_lost_zeros_are_counted():
    em = sg.em(sg.truncated(cat.poisson, low=1))
    assert is_checked(em)
    assert em.lambdify("update:lambda")([1, 2, 4], lambda_=2) == pytest.approx(7 / 3 * (1 - np.exp(-2)))


@pytest.mark.sweep(one_in=100)
def test_bulbs_that_are_only_inspected():
    em = sg.em(sg.censored(cat.exponential, "interval"))
    bulbs = {"lower": [1.5, 2, -np.inf], "upper": [1.5, np.inf, 2]}
    assert is_checked(em)
    assert em.lambdify("update:lambda")(bulbs, lambda_=1) == pytest.approx(3 / (1.5 + 3 + 1 - 2 / np.expm1(2)))


@pytest.mark.sweep(one_in=100)
def test_a_missing_coordinate_is_regressed_on_the_other():
    square = ((x - a) ** 2 - 2 * rho * (x - a) * (y - b) + (y - b) ** 2) / (1 - rho**2)
    density = (sp.exp(-square / 2) / (2 * sp.pi * sp.sqrt(1 - rho**2))).subs(rho, sp.S.Half)
    em = sg.em(sg.Family(density, data={x: sg.Real, y: sg.Real}, params={a: sg.Real, b: sg.Real}), missing=y)
    assert is_checked(em)
    assert "1 2.0000 2.0000" in words(em, data={"x": [0, 2, 4], "y": [1, 3, np.nan]}, start={"a": 0, "b": 0})


def test_a_mixture_numbers_its_iterations():
    text = sg.mixture(cat.normal_variance).latex()
    assert r"\mu_k^{(t+1)}" in text.replace(" ", "") and r"\sigma_k^4" in text
