"""Proofs of convexity, by the rules for sums, maxima and compositions, and by the sign of a second derivative."""

from collections.abc import Iterable, Sequence
from itertools import combinations

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.degree import is_affine
from symgen.algebra.indexed import Entry, Over
from symgen.algebra.nodes import holds, outermost
from symgen.algebra.signs import Signs

Shape = int | None
"""0 for affine, 1 for convex, -1 for concave, and None where nothing is proved."""


class Convexity:
    def __init__(self, unknowns: Sequence[sp.Expr], signs: Signs) -> None:
        self._unknowns, self._signs = unknowns, signs

    def of(self, expr: sp.Expr) -> Shape:
        if not holds(expr, self._unknowns) or isinstance(expr, Entry | sp.Symbol):
            return 0
        if isinstance(expr, Over):
            return self.of(expr.opened()[0])
        shape = self._by_parts(expr)
        return self._along_one_direction(expr) if shape is None else shape

    def is_affine(self, expr: sp.Expr) -> bool:
        return is_affine(expr, self._unknowns)

    def _by_parts(self, expr: sp.Expr) -> Shape:
        part, *others = (part for part in expr.args if holds(part, self._unknowns))
        if expr.is_Add:
            return _shared(map(self.of, expr.args))
        if isinstance(expr, sp.Max | sp.Min):
            return _shared([1 if isinstance(expr, sp.Max) else -1, *map(self.of, expr.args)])
        if others or not isinstance(part, sp.Expr):
            return None
        if expr.is_Mul:
            shape = self.of(part)
            return shape and (sign := self._signs.of(expr / part)) and shape * sign
        if isinstance(expr, sp.log) and self._is_sum_of(part, self._is_log_convex):
            return 1
        if expr.is_Pow and expr.exp == sp.S.Half and self._is_sum_of(part, self._is_square):
            return 1
        if isinstance(expr, sp.Abs):
            return 1 if self.is_affine(part) else None
        hole = sp.Dummy(real=True)
        outer = expr.func(*(hole if own == part else own for own in expr.args))
        rise, curvature = (self._sign(own, hole, part) for own in _derivatives(outer, hole))
        return (
            curvature
            if curvature and self._is_unbroken(expr) and self.of(part) in (0, rise and rise * curvature or 0)
            else None
        )

    def _is_sum_of(self, expr: sp.Expr, is_term: object) -> bool:
        """With weights, and a constant, that are not negative."""
        own, fixed = sp.sift(sp.Mul.make_args(expr), lambda factor: holds(factor, self._unknowns), binary=True)
        if self._signs.of(sp.Mul(*fixed)) not in (0, 1):
            return False
        rest = sp.Mul(*own)
        parts = rest.args if rest.is_Add else [rest.opened()[0]] if isinstance(rest, Over) else None
        return not own or (all(self._is_sum_of(p, is_term) for p in parts) if parts else is_term(rest))  # type: ignore[operator]

    def _is_log_convex(self, expr: sp.Expr) -> bool:
        return all(isinstance(f, sp.exp) and self.of(f.args[0]) in (0, 1) for f in sp.Mul.make_args(expr))

    def _is_square(self, expr: sp.Expr) -> bool:
        return bool(expr.is_Pow and expr.exp == 2 and self.is_affine(expr.base))

    def _is_unbroken(self, expr: sp.Expr) -> bool:
        """With no pole or kink, at which a second derivative says nothing. Cases are known to join smoothly."""
        parts = (part for part in sp.preorder_traversal(expr) if holds(part, self._unknowns))
        poles = [p.args[0] for p in parts if isinstance(p, sp.log) or (p.is_Pow and p.exp.is_negative)]
        is_logarithm = isinstance(expr, sp.log) and poles == [expr.args[0]] and self.of(poles[0]) in (0, -1)
        kinks = outermost(expr, (sp.Piecewise, sp.Abs, sp.Max, sp.Min, sp.tan, sp.gamma, sp.loggamma))
        is_smooth = not any(holds(k, self._unknowns) for k in kinks if not isinstance(k, sp.Piecewise))
        return is_smooth and (is_logarithm or all(map(self._signs.strictly, poles)))

    def _along_one_direction(self, expr: sp.Expr) -> Shape:
        """Where it depends on the unknowns through one affine function alone."""
        forms = outermost(expr, lambda p: isinstance(p, sp.Expr) and holds(p, self._unknowns) and self.is_affine(p))
        leaves = [p for p in outermost(sp.Tuple(*forms), (Over, Entry, sp.Symbol)) if holds(p, self._unknowns)]
        holes = {leaf: sp.Dummy(real=True) for leaf in leaves}
        slopes = [[derivative(form.xreplace(holes), hole) for hole in holes.values()] for form in forms]
        minors = (
            a * d - b * c for u in slopes[1:] for (a, b), (c, d) in combinations(zip(slopes[0], u, strict=True), 2)
        )
        is_summed = any(holds(s, self._unknowns) and not self.is_affine(s) for s in expr.atoms(Over))
        if is_summed or any(sp.expand(minor) != 0 for minor in minors) or not self._is_unbroken(expr):
            return None
        (leaf, hole), *others = holes.items()
        curvature = _derivatives(expr.xreplace({leaf: hole}), hole)[1]
        return self._sign(curvature, hole, leaf) or None

    def _sign(self, expr: sp.Expr, hole: sp.Symbol, value: sp.Expr) -> int | None:
        if expr.has(sp.Piecewise) and isinstance(cases := sp.piecewise_fold(expr), sp.Piecewise):
            return _shared(self._sign(case.expr, hole, value) for case in cases.args)
        return self._signs.of(expr.xreplace({hole: value}))


def _derivatives(expr: sp.Expr, variable: sp.Symbol) -> tuple[sp.Expr, sp.Expr]:
    return (first := derivative(expr, variable)), derivative(first, variable)


def _shared(shapes: Iterable[Shape]) -> Shape:
    kinds = set(shapes) - {0}
    return None if len(kinds) > 1 else next(iter(kinds), 0)
