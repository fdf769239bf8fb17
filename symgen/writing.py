"""What a hand-written sheet is made of: steps, lines, prose, and the notation that SymPy lacks."""

from typing import Any

import sympy as sp

from symgen.derive.handwritten import step
from symgen.record import steps
from symgen.record.sheet import Field, Plot, Series, Table
from symgen.record.steps import RELATIONS, Line, Prose
from symgen.record.written import (
    ArgMax,
    ArgMin,
    Bracketed,
    Call,
    Covariance,
    Expected,
    Given,
    Indicator,
    IntegralOver,
    MaxOver,
    MinOver,
    Partial,
    Probability,
    SumOver,
    Variance,
    WholeNumbers,
    Words,
)
from symgen.runtime.errors import SymgenError, listed

__all__ = [
    "ArgMax", "ArgMin", "Bracketed", "Covariance", "Expected", "Given", "Indicator", "IntegralOver", "MaxOver",
    "MinOver", "Partial", "Probability", "SumOver", "Variance", "WholeNumbers", "Words", "call", "line", "say", "step",
    "Field", "Plot", "Series", "Table",
]  # fmt: skip


def call(name: str, *arguments: Any) -> sp.Expr:
    """`call("p", Given(y, x))` is p(y | x)."""
    return Call(sp.Symbol(name), sp.Tuple(*arguments), sp.Tuple())


def line(*chain: Any, note: Prose | str = ()) -> Line:
    """`line(a, "=", b, "<=", c)`. A first term of None continues the line above, and the note goes beside it."""
    relations_are_known = all(isinstance(relation, str) and relation in RELATIONS for relation in chain[1::2])
    if len(chain) % 2 == 0 or not relations_are_known or any(isinstance(term, str) for term in chain[::2]):
        raise SymgenError(
            "A line is SymPy terms with a relation between each two, as in line(a, '=', b). "
            f"The relations are {listed([repr(relation) for relation in RELATIONS])}."
        )
    return steps.line(*chain, note=note)


def say(text: str, *inserts: Any) -> Prose:
    """Words, with each `{}` filled by a formula, a line or more words."""
    if text.count("{}") != len(inserts):
        raise SymgenError(f"{text!r} has {text.count('{}')} gaps for {len(inserts)} formulas. Give one for each {{}}.")
    return steps.say(text, *(sp.S(insert) if isinstance(insert, int | float) else insert for insert in inserts))
