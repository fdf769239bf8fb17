"""The score that maximises p real + g fake, and the divergence between p and g that is left."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise
from typing import NamedTuple

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.logs import expand_logs
from symgen.algebra.roots import falling_root, kernel
from symgen.algebra.signs import Signs
from symgen.algebra.simplifying import simplified
from symgen.algebra.spaces import SIDES, Positive, Space
from symgen.algebra.tidy import factored, multiplied_out, shortest
from symgen.runtime.errors import SymgenError, require

_USELESS = "The best score is the same whatever the data, so the critic tells the generator nothing. Change a loss."


class KullbackLeibler(NamedTuple):
    weight: sp.Expr
    of: sp.Symbol
    to: sp.Expr
    """A mixture of the two densities."""


@dataclass(frozen=True)
class BestCritic:
    p: sp.Symbol
    g: sp.Symbol
    signs: Signs
    score: sp.Expr
    value: sp.Expr
    """The integrand at that score."""
    slope: sp.Expr | None = None
    """Where the losses are smooth, the derivative without its positive factors."""
    corners: Sequence[tuple[sp.Expr, sp.Expr]] = ()
    """Where they are piecewise linear, the scores that can be best, each with the integrand there."""

    @cached_property
    def least(self) -> sp.Expr:
        """The integral, where the two densities are the same."""
        return expand_logs(self.value.xreplace({self.p: sp.S.One, self.g: sp.S.One}), self.signs)

    @cached_property
    def excess(self) -> sp.Expr:
        """The integrand less its tangent plane along p = g, whose integral is `least`."""
        at_one = {self.p: sp.S.One, self.g: sp.S.One}
        tangent = sp.Add(*(derivative(self.value, own).xreplace(at_one) * own for own in at_one))
        return simplified(self.value - tangent, self.signs)

    @cached_property
    def divergences(self) -> list[KullbackLeibler]:
        """If the integrand is linear in p and g but for logarithms of their mixtures. Otherwise none."""
        weights: dict[tuple[sp.Symbol, sp.Expr], sp.Expr] = {}
        for term in sp.Add.make_args(multiplied_out(expand_logs(self.value, self.signs))):
            weight, rest = term.as_independent(self.p, self.g, as_Add=False)
            logs, (*others,) = sp.sift(sp.Mul.make_args(rest), lambda factor: isinstance(factor, sp.log), binary=True)
            if others not in ([self.p], [self.g]) or logs[1:]:
                return []
            for inside in (log.args[0] for log in logs):
                a, b = (derivative(inside, own) for own in (self.p, self.g))
                if not (a.is_nonnegative and b.is_nonnegative and (a + b).is_number):
                    return []
                # The weights of p sum to zero, since the integrand scales as p and g do. So log p can join each.
                key = others[0], (a * self.p + b * self.g) / (a + b)
                weights[key] = weights.get(key, 0) - weight
        found = [KullbackLeibler(weight, *key) for key, weight in weights.items() if key[0] != key[1]]
        found.sort(key=lambda own: own.of != self.p)
        return found if all(own.weight.is_positive for own in found) else []


def best_critic(real: sp.Expr, fake: sp.Expr, score: sp.Symbol, space: Space, p: sp.Symbol, g: sp.Symbol) -> BestCritic:
    signs, objective = Signs({score: space, p: Positive, g: Positive}), p * real + g * fake
    kinks = objective.atoms(sp.Max, sp.Min, sp.Abs)
    pieces = [objective.xreplace({kink: sp.Dummy() for kink in kinks}), *(arg for kink in kinks for arg in kink.args)]
    if all(own.is_polynomial() and sp.Poly(own, score, *own.atoms(sp.Dummy)).is_linear for own in pieces):
        return _at_a_corner(objective, score, space, p, g, signs)
    slope = None if kinks or objective.has(sp.Piecewise) else kernel(derivative(objective, score), signs)
    if slope is not None and (sign := signs.of(slope)):
        raise _no_maximum(score, space.end(sign))
    if slope is None or (root := falling_root(slope, score, space, signs)) is None:
        raise SymgenError(
            f"symgen finds no closed form for the {score} that maximises {objective}. It needs a derivative that "
            "falls through zero once, or losses that are piecewise linear. Check that real rises and fake falls with "
            "the score, as the critic maximises them."
        )
    for side in (side for side, need in root.needs.items() if not signs.strictly(need)):
        raise _no_maximum(score, space.end(side))
    best = _neatened(root.value)
    require(best.free_symbols, _USELESS)
    at_best = sp.Add(*(own * _neatened(loss.xreplace({score: best})) for own, loss in ((p, real), (g, fake))))
    value = shortest(at_best, multiplied_out(at_best)) if at_best.has(sp.log) else simplified(at_best, signs)
    return BestCritic(p, g, signs, best, value, slope)


def _neatened(expr: sp.Expr) -> sp.Expr:
    """With one fraction inside each logarithm."""
    if isinstance(expr, sp.log):
        inside = factored(expr.args[0])
        powers, rest = sp.sift(sp.Mul.make_args(inside), lambda own: own.as_base_exp()[0] == sp.E, binary=True)
        return sp.log(sp.Mul(*powers)).expand() + sp.log(sp.Mul(*rest))
    return expr.func(*map(_neatened, expr.args)) if expr.has(sp.log) else shortest(expr, factored(expr))


def _no_maximum(score: sp.Symbol, end: sp.Expr) -> SymgenError:
    return SymgenError(
        f"There is no best critic: for some values of the two densities, its objective keeps rising as {score} goes to "
        f"{end}. Give {score} a closed interval, or losses that level off. A Lipschitz bound, as in a Wasserstein "
        "GAN, ties different points together, and symgen maximises at each point alone."
    )


def _at_a_corner(
    objective: sp.Expr, score: sp.Symbol, space: Space, p: sp.Symbol, g: sp.Symbol, signs: Signs
) -> BestCritic:
    """Each corner's value is a line in p/g, and the best lie on the upper envelope of those lines."""
    gaps = [kink.args[0] for kink in objective.atoms(sp.Abs)]
    gaps += [a - b for kink in objective.atoms(sp.Max, sp.Min) for a, b in combinations(kink.args, 2)]
    kinks = {-gap.xreplace({score: 0}) / derivative(gap, score) for gap in gaps if gap.has(score)}
    points = sorted(own for own in {*kinks, space.low, space.high} if not space.excludes(own))
    for side in (side for side in SIDES if space.is_open(side)):
        end = space.end(side)
        last = side * max((side * own for own in points), default=side * (0 if end.is_infinite else end) - 1)
        beyond = last + side if end.is_infinite else end
        if signs.of(multiplied_out(objective.xreplace({score: beyond}) - objective.xreplace({score: last}))) not in (
            -1,
            0,
        ):
            raise _no_maximum(score, end)
    lines = {point: multiplied_out(objective.xreplace({score: point})) for point in points}
    crossings = {-(a - b).coeff(g) / (a - b).coeff(p) for a, b in combinations(lines.values(), 2) if (a - b).has(p)}
    edges = [sp.S.Zero, *sorted(ratio for ratio in crossings if ratio > 0)]
    cases: dict[sp.Expr, sp.Expr] = {}
    for low, high in pairwise([*edges, edges[-1] + 1]):
        cases[max(lines, key=lambda point: lines[point].xreplace({p: (low + high) / 2, g: 1}))] = high  # noqa: B023
    require(len(cases) > 1, _USELESS)
    *lower, top = cases
    best = sp.Piecewise(*((point, p < cases[point] * g) for point in lower), (top, True))
    values = [lines[point] for point in cases]
    content, gap = (values[-1] - values[0]).primitive()
    value = sp.Max(*values) if values[2:] else (values[0] + values[1]) / 2 + content / 2 * sp.Abs(gap)
    return BestCritic(p, g, signs, best, value, corners=list(lines.items()))
