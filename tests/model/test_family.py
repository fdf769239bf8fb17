"""Declaring a family."""

import numpy as np
import pytest
import sympy as sp
from sympy import stats

import symgen as sg

x, rate, c = sp.symbols("x rate c")
DENSITY = rate * sp.exp(-rate * x)
DATA = np.array([1.0, 2.0, 6.0])


def exponential(density=DENSITY, **changes):
    return sg.Family(density, **{"data": {x: sg.Positive}, "params": {rate: sg.Positive}} | changes)


def estimate(family, data=DATA, **values):
    return sg.mle(family).compile().fit(data, **values).params


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"density": None}, "density"),
        ({"log_density": sp.log(rate) - rate * x}, "log_density"),
        ({"density": "rate*exp(-rate*x)"}, "SymPy"),
        ({"density": lambda x: x}, "SymPy"),
        ({"density": c * DENSITY}, r"\bc\b"),
        ({"density": 2 * DENSITY}, "integra"),
        ({"density": sp.Function("g")(x) * DENSITY}, r"\bg\b"),
        ({"density": 1 + 9 * rate * (2 * x - 1), "data": {x: sg.UnitInterval}}, "negative"),
        ({"data": {}}, "data"),
        ({"data": x}, "data"),
        ({"data": {x: "positive"}}, "space"),
        ({"data": {x: sg.Real}}, "integra"),
        ({"data": {x: sp.Interval(c, sp.oo)}}, r"\bc\b"),
        ({"params": [rate]}, "params"),
        ({"params": {rate: sg.Positive, c: sg.Real}}, r"\bc\b"),
        ({"params": {rate: sp.Interval(0, x)}}, r"\bx\b"),
        ({"params": {rate: sp.Interval(2, 1)}}, "rate"),
        ({"known": {rate: sg.Positive}}, "rate"),
        ({"given": {x: sg.Real}}, r"\bx\b"),
    ],
)
def test_a_bad_declaration_is_refused_with_its_cause(changes, message):
    with pytest.raises(ValueError, match=message):
        sg.mle(exponential(**changes))


def test_a_log_density_declares_the_same_family():
    assert estimate(exponential(None, log_density=sp.log(rate) - rate * x)) == pytest.approx({"rate": 1 / 3})


def test_names_serve_as_keys():
    family = exponential(data={"x": sg.Positive}, params={"rate": sg.Positive})
    assert estimate(family) == pytest.approx({"rate": 1 / 3})


def test_a_censored_term_need_not_be_a_density():
    family = exponential(rate**c * sp.exp(-rate * x), given={c: sg.Binary}, normalised=False)
    assert estimate(family, c=[1, 1, 0]) == pytest.approx({"rate": 2 / 9})


def test_fix_makes_a_known_constant():
    mu, sigma = sg.catalog.normal.params
    for key in (mu, "mu"):
        assert estimate(sg.catalog.normal.fix(key), mu=1) == pytest.approx({"sigma": np.sqrt(26 / 3)})
    assert list(sg.catalog.normal.params) == [mu, sigma]


def test_fix_gives_a_value():
    assert estimate(sg.catalog.gamma.fix(alpha=2.5)) == pytest.approx({"beta": 2.5 / 3})
    assert estimate(sg.catalog.binomial.fix(m=10)) == pytest.approx({"p": 0.3})


def test_fix_reaches_the_ends_of_the_support():
    family = sg.catalog.uniform.fix(a=0.5)
    assert estimate(family) == {"b": 6}
    with pytest.raises(ValueError, match=r"row 1\b"):
        estimate(family, [1, 0.25])


@pytest.mark.parametrize(("values", "message"), [({"tau": 1}, "tau"), ({"sigma": -1}, "sigma")])
def test_fix_refuses_what_the_family_lacks(values, message):
    with pytest.raises(ValueError, match=message):
        sg.catalog.normal.fix(**values)


def test_from_stats_reads_spaces_from_assumptions():
    mu, sigma = sp.Symbol("mu", real=True), sp.Symbol("sigma", positive=True)
    variable = stats.Normal("x", mu, sigma)
    assert estimate(sg.Family.from_stats(variable), -DATA) == pytest.approx({"mu": -3, "sigma": DATA.std()})
    bounded = sg.Family.from_stats(variable, params={mu: sg.NonNegative}, known={sigma: sg.Positive})
    assert estimate(bounded, -DATA, sigma=2) == {"mu": 0}


def test_from_stats_refuses_an_expression():
    with pytest.raises(ValueError, match="random variable"):
        sg.Family.from_stats(DENSITY)


def test_floats_are_read_as_the_numbers_they_stand_for():
    family = exponential((2 * sp.pi * rate) ** -0.5 * sp.exp(-0.5 * x**2 / rate), data={x: sg.Real})
    assert not sg.mle(family).estimates[rate].has(sp.Float)
    assert estimate(family) == pytest.approx({"rate": 41 / 3}, rel=1e-14)


def test_a_constant_from_numpy_is_close_enough():
    family = exponential(sp.exp(-((x - rate) ** 2) / 2) / np.sqrt(2 * np.pi), data={x: sg.Real})
    assert estimate(family) == pytest.approx({"rate": 3})


def test_the_space_overrules_assumptions_and_results_keep_the_users_symbol():
    mu = sp.Symbol("mu", positive=True)
    family = sg.Family(sp.exp(-((x - mu) ** 2)) / sp.sqrt(sp.pi), data={x: sg.Real}, params={mu: sg.Real})
    assert estimate(family, -DATA) == pytest.approx({"mu": -3})
    assert mu in sg.mle(family).log_likelihood.free_symbols


def test_one_name_with_different_assumptions_is_one_variable():
    twin = sp.Symbol("rate", positive=True)
    assert estimate(exponential(params={twin: sg.Positive})) == pytest.approx({"rate": 1 / 3})
    assert estimate(exponential(twin * sp.exp(-rate * x))) == pytest.approx({"rate": 1 / 3})
