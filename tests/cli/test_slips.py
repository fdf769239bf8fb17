"""A model as people write it works, or its message holds the remedy."""

import pytest

MODEL = """\
import math
import numpy as np
import sympy as sp
import symgen as sg

x, t = sp.symbols("x t")
model = sg.Family(
    {density},
    data={{x: sg.Positive}},
    params={{t: sg.Positive}},
)
"""


@pytest.mark.parametrize(
    ("density", "remedy"),
    [
        ("t^2 * x * sp.exp(-t * x)", "x**2"),
        ("sp.exp(-(x^t))", "x**2"),
        ("t * math.exp(-t * x)", "sp.exp for math.exp"),
        ("t * np.exp(-t * x)", "sp.exp for np.exp"),
        ("x ** (t - 1) * sp.exp(-x - math.lgamma(t))", "sp.loggamma for math.lgamma"),
        ("t * exp(-t * x)", "write sp.exp"),
        ("t * sp.exp(-s * x)", "s = sp.Symbol('s')"),
        ("t * sp.exp(-t * x) if x > 0 else 0", "sp.Piecewise"),
        ("t * sp.exp(-t * x) * (x > 0)", "variable's space"),
        ("sp.beta * sp.exp(-t * x)", "SymPy's function"),
        ("lambda * sp.exp(-t * x)", "sp.Symbol('lambda')"),
        ("2t * sp.exp(-2 * t * x)", "2*x"),
        ("sg.catalog.weibul", "Did you mean weibull?"),
        ("sg.positive", "Did you mean Positive?"),
        ("t * x * math.nan", "undefined number"),
        ("t * x * 10**5000", "1000 digits"),
    ],
)
def test_a_slip_gets_its_remedy(symgen, write, density, remedy):
    message = symgen.refusal("derive", write("m.py", MODEL.format(density=density)))
    assert "m.py, line " in message and remedy in message


@pytest.mark.parametrize(
    ("density", "shown"),
    [
        ("t * math.e ** (-t * x)", "t*exp(-t*x)"),
        ("0.5 * t**3.0 * x**2 * sp.exp(-t * x)", "t**3*x**2*exp(-t*x)/2"),
        ("sp.Symbol('t', positive=True) * sp.exp(-t * x)", "t*exp(-t*x)"),
    ],
)
def test_floats_and_twin_symbols_work(symgen, write, density, shown):
    data = write("t.csv", "1\n3\n")
    plain = MODEL.format(density=shown.replace("exp", "sp.exp"))
    models = write("a.py", MODEL.format(density=density)), write("b.py", plain)
    assert len({symgen("derive", model).stdout for model in models}) == 1
    assert symgen.fit(models[0], data) == symgen.fit(models[1], data)


@pytest.mark.parametrize("name", ["n", "i", "lambda", "E", "weights", 'a_&%#$\\"', "скорость"])
def test_a_parameter_may_have_any_name(symgen, write, name):
    source = MODEL.format(density="t * sp.exp(-t * x)").replace('sp.symbols("x t")', f"map(sp.Symbol, ['x', {name!r}])")
    assert symgen.fit(write("m.py", source), write("t.csv", "1\n3\n"))["params"] == {name: 0.5}
    symgen("derive", "m.py", "-o", "m.pdf")
