"""Printing never changes a value: random formulas are printed, read back and evaluated."""

import random
import re

import pytest
import sympy as sp
from sympy.parsing.sympy_parser import implicit_multiplication, parse_expr, standard_transformations

from symgen.sheets import formula
from tests.sheets.samples import VOCABULARY

a, b, x = sp.symbols("a b x")
POINT = {a: sp.Float(0.37), b: sp.Float(1.61), x: sp.Float(2.23)}
LEAVES = [a, b, x, a, x, sp.pi, sp.sqrt(2), *map(sp.S, ["-1", "2", "3", "1/2", "-2/3"])]
EXPONENTS = [*map(sp.S, ["-1", "-1", "2", "-2", "3", "1/2", "-1/2", "-3/2"]), a, -a, 1 / b, 1 - x]
PLAIN = str.maketrans("−·×[]⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "-**()0123456789-")


def random_formula(draw, depth, evaluate):
    """A formula that is real at POINT, as is every part of it."""
    if depth == 0:
        return draw.choice(LEAVES)
    parts = [random_formula(draw, draw.randrange(depth), evaluate) for _ in range(draw.choice([2, 3]))]
    value = complex(parts[0].subs(POINT)).real
    kind = draw.choice(["sum", "sum", "product", "product", "power", "power", "log", "exp"])
    exponent = draw.choice(EXPONENTS)
    if kind == "power" and abs(value) > 1e-3 and (value > 0 or exponent.is_Integer):
        return sp.Pow(parts[0], exponent, evaluate=evaluate)
    if kind == "log" and value > 1e-3:
        return sp.log(parts[0])
    if kind == "exp" and abs(value) < 5:
        return sp.exp(parts[0])
    return (sp.Add if kind == "sum" else sp.Mul)(*parts, evaluate=evaluate)


def read(text):
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", r"^(\g<0>)", text).translate(PLAIN)
    text = re.sub(r"(√|log )(\d+|\w)", r"\1(\2)", text)
    for shown, meant in {"√": " sqrt", "^": "**", "π": " pi"}.items():
        text = text.replace(shown, meant)
    return parse_expr(text, {"e": sp.E}, (*standard_transformations, implicit_multiplication))


@pytest.mark.parametrize("evaluate", [True, False])
def test_a_printed_formula_keeps_its_value(evaluate):
    draw = random.Random(1)
    for _ in range(100):
        expr = random_formula(draw, 4, evaluate)
        shown = formula(expr, VOCABULARY, "text")
        assert complex(read(shown).subs(POINT)) == pytest.approx(complex(expr.subs(POINT)), abs=1e-9), shown
