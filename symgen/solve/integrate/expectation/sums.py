"""Expectations over a few points, or over the categories, by adding up."""

import sympy as sp

from symgen.algebra.exponentials import exponentiated
from symgen.algebra.indexed import fresh_index, over, under_binders
from symgen.algebra.nodes import at
from symgen.algebra.simplifying import simplified
from symgen.algebra.tidy import multiplied_out
from symgen.solve.integrate.expectation.distribution import Distribution

MAX_POINTS = 64
MAX_RISING_POINTS = 3
"""A gamma function of the data plus a parameter brings new factors at each point, and the sum is soon unmanageable."""


class FiniteSum:
    name = "sum"

    def __init__(self, distribution: Distribution) -> None:
        self._distribution, self._outcomes = distribution, [dict[sp.Expr, sp.Expr]()]
        self._indices = []
        for x, space in distribution.data.items():
            by_index = space.categorical and not (space.high.is_Integer and distribution.log_density.has(sp.Eq))
            self._indices += [fresh_index(space.high)] * by_index
            points = self._indices[-1:] if by_index else distribution.signs.points(x)
            if not x.is_Symbol or not points or len(points) * len(self._outcomes) > MAX_POINTS:
                self._outcomes = []
            self._outcomes = [outcome | {x: point} for outcome in self._outcomes for point in points]
        self._outcomes = [o for o in self._outcomes if all(c.xreplace(o) == 0 for c in distribution.data_constraints)]

    def mean(self, expr: sp.Expr) -> sp.Expr | None:
        if len(self._outcomes) > MAX_RISING_POINTS and self._has_rising_factorial(expr):
            return None
        total = sp.S.Zero
        for outcome in self._outcomes:
            mass = exponentiated(_at(self._distribution.log_density, outcome))
            term = simplified(mass * _at(expr, outcome), self._distribution.signs) if mass != 0 else mass
            for index in self._indices:
                term = over(multiplied_out(term), index)
            total += term
        return total if self._outcomes and not total.has(sp.nan, sp.zoo) else None

    def _has_rising_factorial(self, expr: sp.Expr) -> bool:
        data = set(self._distribution.data)
        gammas = sp.Tuple(expr, self._distribution.log_density).atoms(sp.gamma, sp.loggamma, sp.polygamma, sp.beta)
        return any(node.free_symbols & data and node.free_symbols - data for node in gammas)


def _at(expr: sp.Expr, outcome: dict[sp.Expr, sp.Expr]) -> sp.Expr:
    for x, point in outcome.items():
        expr = at(expr, x, point)
    return under_binders(expr, lambda node: node)
