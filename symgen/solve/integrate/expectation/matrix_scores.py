"""Expectations for a matrix of data, from the fact that a score has mean zero."""

import sympy as sp

from symgen.algebra.matrices import Mat, Tr, inverse, is_matrix, normal, product
from symgen.algebra.matrix_calculus import NotLinear, at_zero, gradient, linear_terms
from symgen.algebra.nodes import holds, varies
from symgen.algebra.roots import by_function
from symgen.solve.integrate.expectation.distribution import Distribution, grad_in
from symgen.solve.integrate.expectation.squares import distributed


class MatrixScores:
    """A matrix of data whose mean is settled by a score that is linear in it, and then one statistic more."""

    name = "scores"

    def __init__(self, distribution: Distribution) -> None:
        self._distribution, self._means = distribution, dict[sp.Expr, sp.Expr]()
        (self._y, *others), self._centre = distribution.data, None
        handles = [h for h in distribution.handles if not holds(sp.Tuple(*distribution.constraints), [h])]
        for handle in (h for h in handles if isinstance(h, Mat) and isinstance(self._y, Mat) and not others):
            score = gradient(distribution.log_density, handle)
            try:
                terms = linear_terms(score, self._y)
            except NotLinear:
                continue
            if len(terms) == 1 and not varies(sp.Tuple(*terms[0][:2])) and not terms[0].transposed:
                left, right = inverse(terms[0].left), inverse(terms[0].right)
                self._centre = sp.Add(*(product(-left, t, right) for t in sp.Add.make_args(at_zero(score, self._y))))
        for handle in (h for h in handles if not is_matrix(h) and self._centre is not None):
            parts = by_function(self._linear_part_settled(grad_in(distribution.log_density, handle)), self._y)
            offset = parts.pop(sp.S.One, sp.S.Zero)
            self._means |= {statistic: -offset / scale for statistic, scale in parts.items() if len(parts) == 1}

    def mean(self, expr: sp.Expr) -> sp.Expr | None:
        if self._centre is None:
            return None
        parts = by_function(self._linear_part_settled(expr), self._y)
        means = self._means | {sp.S.One: sp.S.One}
        return sp.Add(*(scale * means[key] for key, scale in parts.items())) if parts.keys() <= means.keys() else None

    def _linear_part_settled(self, expr: sp.Expr) -> sp.Expr:
        def is_linear(term: sp.Expr) -> bool:
            moving = [factor for factor in sp.Mul.make_args(term) if varies(factor)]
            return len(moving) == 1 and isinstance(moving[0], Tr) and not varies(gradient(moving[0], self._y))

        terms = sp.Add.make_args(distributed(expr))
        return sp.Add(*(normal(t.xreplace({self._y: self._centre})) if is_linear(t) else t for t in terms))
