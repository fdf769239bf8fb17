"""Expectations, variances, probabilities and conditioning."""

import sympy as sp

from symgen.record import written
from symgen.sheets.linear import linear
from symgen.sheets.tree import BAR, Fence, Glyph, Node, Scripts, joined, row
from symgen.sheets.typesetter import Typesetter

OPERATORS = {
    written.Expected: (Glyph("𝔼"), "[]"),
    written.Variance: (Glyph("Var", "operator"), "()"),
    written.Covariance: (Glyph("Cov", "operator"), "()"),
    written.Probability: (Glyph("Pr", "operator"), "()"),
}


def probability(notation: Typesetter, expr: sp.Basic) -> Node | None:
    if isinstance(expr, written.Given):
        subject, *conditions = (_listed(notation, part) for part in expr.args)
        return row(subject, BAR, joined(conditions))
    if type(expr) not in OPERATORS:
        return None
    sign, brackets = OPERATORS[type(expr)]
    body, *subscripts = (_listed(notation, part) for part in expr.args)
    head = Scripts(sign, linear(joined(subscripts))) if subscripts else sign
    return row(head, Fence(body, *brackets))


def _listed(notation: Typesetter, part: sp.Basic) -> Node:
    """A Tuple without its brackets."""
    return joined(map(notation.layout, part.args)) if isinstance(part, sp.Tuple) else notation.layout(part)
