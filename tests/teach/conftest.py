import functools

import pytest
import sympy as sp

import symgen as sg

x, y, a, v, theta = sp.symbols("x y a v theta")
OWN = {
    "half": (theta**x * (1 - theta) ** (1 - x), {x: sg.Binary}, {theta: sp.Interval(0, sp.S.Half)}, {}),
    "known_shape": (
        x ** (v - 1) * sp.exp(-x / theta) / (sp.gamma(v) * theta**v),
        {x: sg.Positive},
        {theta: sg.Positive},
        {v: sg.Positive},
    ),
    "speeds": (a * v ** (a - 1), {v: sp.Interval.open(0, 1)}, {a: sg.Positive}, {}),
    "chain": (a * sp.exp(-a * x - y / x) / x, {x: sg.Positive, y: sg.Positive}, {a: sg.Positive}, {}),
    "wedge": (a**2 * sp.exp(-a * y), {x: sg.Positive, y: sp.Interval.open(x, sp.oo)}, {a: sg.Positive}, {}),
    "triangle": (2 / sp.pi**2, {x: sp.Interval(0, sp.pi), y: sp.Interval(0, x)}, {}, {}),
    "claims": (a * 250**a / x ** (a + 1), {x: sp.Interval(250, sp.oo)}, {a: sg.Positive}, {}),
    "large_claims": (a * 5000**a / x ** (a + 1), {x: sp.Interval(5000, sp.oo)}, {a: sg.Positive}, {}),
    "half_life": (sp.log(2) / a * 2 ** (-x / a), {x: sg.Positive}, {a: sg.Positive}, {}),
    "gauge": (50 * sp.exp(-1250 * (x - a) ** 2) / sp.sqrt(2 * sp.pi), {x: sg.Real}, {a: sg.Real}, {}),
}
"""Families outside the catalogue: the density, and the spaces of its data, parameters and known constants."""


@pytest.fixture(scope="session")
def asked(derived):
    """A derivation from "family" or "verb.family", made once."""

    @functools.cache
    def derivation(name):
        verb, _, family = name.rpartition(".")
        if family in OWN:
            density, data, params, known = OWN[family]
            own = sg.Family(density, data=data, params=params, known=known)
            return sg.regressor(own, y) if verb == "regressor" else getattr(sg, verb or "mle")(own)
        return getattr(sg, verb)(getattr(sg.catalog, family)) if verb else derived(family)

    return derivation
