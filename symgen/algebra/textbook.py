"""The last touches to a closed form, for readers."""

from collections.abc import Mapping

import sympy as sp

from symgen.algebra.averages import open_averages
from symgen.algebra.indexed import Over, Switch, substituted
from symgen.algebra.matrices import Mat, Solved
from symgen.algebra.nodes import Avg, Greatest, Least, Observed, bottom_up, outermost, size, symbol_of, varies
from symgen.algebra.signs import Signs
from symgen.algebra.tidy import tidy


def textbook(value: sp.Expr, earlier: Mapping[sp.Symbol, sp.Expr], signs: Signs) -> sp.Expr:
    """With a plain mean or extreme in place of its name, and expanded only where that shortens it."""
    simple = {
        parameter: estimate
        for parameter, estimate in earlier.items()
        if isinstance(estimate, Avg | Least | Greatest) and isinstance(symbol_of(estimate.body), Observed)
    }
    centred = substituted(value, simple)
    if value.has(Mat, Over, Solved, Switch):
        return centred
    opened = tidy(substituted(open_averages(value, list(simple)), simple), signs)
    bodies = {mean.body for mean in opened.atoms(Avg)}
    if size(opened) < size(centred) and not any(body**2 in bodies for body in bodies):
        centred = opened
    return bottom_up(_spread_out(centred), _under_one_sum)


def _spread_out(value: sp.Expr) -> sp.Expr:
    """m/(m Avg(1/x) - 1) as 1/(Avg(1/x) - 1/m)."""
    above, below = sp.fraction(value)
    if below.is_Add and isinstance(above, Avg):
        spread = 1 / sp.Add(*(term / above for term in below.args))
        return spread if isinstance(_under_one_sum(1 / spread), Avg) else value
    return value


def _under_one_sum(node: sp.Expr) -> sp.Expr:
    """Avg(g(x)) - g(c) as Avg(g(x) - g(c)), and a difference of logarithms as the logarithm of a ratio."""
    if not (node.is_Add and len(node.args) == 2) or varies(node):
        return node
    for mean, other in (node.args, node.args[::-1]):
        sign, mean = mean.as_coeff_Mul()
        if not isinstance(mean, Avg) or isinstance(mean.body, Observed) or abs(sign) != 1:
            continue
        g, centre = mean.body, -sign * other
        if isinstance(g, sp.log) and isinstance(centre, sp.log):
            return Avg(sp.log((g.args[0] / centre.args[0]) ** sign))
        columns = outermost(g, Observed)
        if len(columns) == 1 and g.xreplace({columns[0]: Avg(columns[0])}) == centre:
            return Avg(sign * (g - centre))
    return node
