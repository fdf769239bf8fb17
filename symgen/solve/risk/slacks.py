"""A maximum is the least number that is at least each of its pieces. Where less is better, a slack stands for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import sympy as sp

from symgen.algebra.calculus import STEPS
from symgen.algebra.indexed import Entry, Holds, Over, free_indices, generic_indices, over
from symgen.algebra.nodes import bottom_up, holds, outermost
from symgen.algebra.signs import Signs
from symgen.algebra.tensors import at_indices

KINKS = (sp.Max, sp.Min, sp.Abs)


@dataclass(frozen=True)
class Slack:
    entry: sp.Expr
    pieces: tuple[sp.Expr, ...]
    """Those that hold an unknown come first. They may hold earlier slacks."""
    original: sp.Expr

    @property
    def value(self) -> sp.Expr:
        return sp.Max(*self.pieces, evaluate=False)


class Slacks:
    def __init__(
        self, params: Sequence[sp.Expr], signs: Signs, rows: sp.Expr, new: Callable[[Sequence[sp.Expr]], sp.Expr]
    ) -> None:
        """`new` makes an array with the given axes."""
        self._params, self._signs, self._rows, self._new = params, signs, rows, new
        self.found: dict[sp.Expr, Slack] = {}

    def axes_of(self, expr: sp.Basic) -> list[sp.Expr]:
        return sorted(free_indices(expr), key=lambda index: index.size != self._rows)

    def without_kinks(self, expr: sp.Expr, direction: int | None = 1, is_objective: bool = True) -> sp.Expr:
        """`direction` is 1 where the whole rises with the expression, -1 where it falls, and None if unknown.

        A kink that points the other way stays, since no minimum lies at one.
        """
        if not expr.has(*KINKS) or not self._moves(expr) or isinstance(expr, sp.Piecewise | Holds):
            return expr
        if isinstance(expr, Over):
            body, index = expr.opened()
            return over(self.without_kinks(body, direction, is_objective), index)
        if isinstance(expr, KINKS):
            way = -1 if isinstance(expr, sp.Min) else 1
            if direction == way or (direction is None and way == 1 and is_objective):
                return way * self._slack(way * expr)
        ways = (self._way(expr, k) if part.has(*KINKS) else None for k, part in enumerate(expr.args))
        parts = zip(expr.args, ways, strict=True)
        return expr.func(
            *(self.without_kinks(p, direction and way and direction * way, is_objective) for p, way in parts)
        )

    def pieces(self, expr: sp.Expr) -> list[sp.Expr]:
        """Of which the expression is the greatest."""
        if isinstance(expr, sp.Max | sp.Abs) and self._moves(expr):
            parts = expr.args if isinstance(expr, sp.Max) else (expr.args[0], -expr.args[0])
            return [piece for part in parts for piece in self.pieces(part)]
        kinked = [pair for term in sp.Add.make_args(expr) if (pair := self._as_multiple(term))]
        if len(kinked) != 1:
            return [expr]
        (scale, kink), way = kinked[0], -1 if isinstance(kinked[0][1], sp.Min) else 1
        inner = self.pieces(kink) if way > 0 else [p for part in kink.args for p in self.pieces(-part)]
        return [expr - scale * kink + way * scale * piece for piece in inner]

    def _moves(self, expr: sp.Expr) -> bool:
        """With the parameters, other than in steps."""
        return holds(expr.xreplace({step: sp.Dummy(real=True) for step in outermost(expr, STEPS)}), self._params)

    def _as_multiple(self, term: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
        """A kink that points down, with its constant factor."""
        kink, *others = [factor for factor in sp.Mul.make_args(term) if holds(factor, self._params)] or [None]
        way = -1 if isinstance(kink, sp.Min) else 1
        is_convex = isinstance(kink, KINKS) and not others and self._signs.of(term / kink) == way
        return (term / kink, kink) if is_convex else None

    def _way(self, expr: sp.Expr, k: int) -> int | None:
        """Whether the expression rises or falls with its k-th argument."""
        if expr.is_Add or isinstance(expr, sp.Max | sp.Min):
            return 1
        hole = sp.Dummy(real=True)
        slope = expr.func(*expr.args[:k], hole, *expr.args[k + 1 :]).diff(hole)
        return self._signs.of(slope.xreplace({hole: expr.args[k]})) or None

    def _slack(self, kink: sp.Expr) -> sp.Expr:
        axes = self.axes_of(kink)
        typical = generic_indices(index.size for index in axes)
        if (kink := at_indices(kink, axes, typical)) not in self.found:
            pieces = [self.without_kinks(piece, 1, False) for piece in dict.fromkeys(self.pieces(kink))]
            pieces.sort(key=lambda piece: not holds(piece, [*self._params, *(s.entry for s in self.found.values())]))
            self.found[kink] = Slack(self._new(typical), tuple(pieces), kink)
        return at_indices(self.found[kink].entry, typical, axes)


def with_maxima(expr: sp.Expr, params: Sequence[sp.Expr]) -> sp.Expr:
    """Two cases that differ by k u, and change at u = 0, are the second plus k max(0, u)."""

    def rule(node: sp.Basic) -> sp.Basic:
        for u, above, below in _cases(node) if holds(node, params) else ():
            atoms = outermost(sp.Tuple(u, above, below), (Entry, Over, sp.Function, sp.Max, sp.Min))
            holes = {atom: sp.Dummy() for atom in atoms}
            ratio = sp.cancel(((above - below) / u).xreplace(holes)).xreplace({v: k for k, v in holes.items()})
            if holds(u, params) and not holds(ratio, params):
                return below + ratio * sp.Max(0, u)
        return node

    return bottom_up(expr, rule) if expr.has(sp.Piecewise, sp.Heaviside, sp.sign) else expr


def _cases(node: sp.Basic) -> list[tuple[sp.Expr, sp.Expr, sp.Expr]]:
    if isinstance(node, sp.Piecewise) and len(node.args) == 2 and hasattr(condition := node.args[0].cond, "gts"):
        return [(condition.gts - condition.lts, node.args[0].expr, node.args[1].expr)]
    steps = outermost(node, (sp.Heaviside, sp.sign, Over)) if node.is_Mul else []
    lows = {step: -sp.S(int(isinstance(step, sp.sign))) for step in steps if not isinstance(step, Over)}
    return [(step.args[0], node.xreplace({step: sp.S.One}), node.xreplace({step: low})) for step, low in lows.items()]
