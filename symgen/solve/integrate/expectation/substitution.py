"""Expectations by a change of variable that turns the density into the weight of one of Euler's integrals."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product

import numpy as np
import sympy as sp
from sympy.functions.elementary.hyperbolic import HyperbolicFunction

from symgen.algebra.calculus import derivative
from symgen.algebra.integrals.euler import Euler, NotEuler, Powers, W
from symgen.algebra.logs import as_gammas, expand_logs
from symgen.algebra.nodes import size
from symgen.algebra.roots import invert
from symgen.algebra.signs import Signs
from symgen.algebra.simplifying import simplified
from symgen.algebra.spaces import Space
from symgen.algebra.tidy import collected, multiplied_out
from symgen.solve.integrate.expectation.distribution import Distribution
from symgen.solve.integrate.expectation.squares import gaussian_mean

MAX_CANDIDATES = 24
ROOT = sp.Dummy("root", real=True)


@dataclass(frozen=True)
class Branch:
    point: sp.Expr
    """The observation, as a function of W."""
    weight: Powers
    fraction: sp.Expr
    """The probability of the stretch of the support that it covers."""


@dataclass(frozen=True)
class StandardVariable:
    variable: sp.Expr
    """W, as a function of the observation."""
    euler: Euler
    branches: tuple[Branch, ...]

    def squared(self) -> tuple[sp.Expr, sp.Expr] | None:
        """Where the weight is exp(-ROOT^2/(2 v)) on the whole line: the observation in ROOT, and v."""
        first, last = self.branches[0], self.branches[-1]
        point = first.point.xreplace({sp.sqrt(W): ROOT})
        mirrored = point.xreplace({ROOT: -sp.sqrt(W)}) == last.point != first.point and first.weight == last.weight
        if (
            self.euler.turn
            or point.has(W)
            or not mirrored
            or (first.weight.w, first.fraction) != (-sp.S.Half, sp.S.Half)
        ):
            return None
        return point, -1 / (2 * first.weight.growth)


class Substitution:
    name = "substitution"

    def __init__(self, distribution: Distribution) -> None:
        self._distribution = distribution
        ((self.x, self._space),) = distribution.data.items()

    def mean(self, expr: sp.Expr) -> sp.Expr | None:
        for form in self.forms:
            with suppress(NotEuler):
                return sp.Add(
                    *(
                        branch.fraction * form.euler.mean_of(expr.xreplace({self.x: branch.point}), branch.weight)
                        for branch in form.branches
                    )
                )
        for point, variance in filter(None, (form.squared() for form in self.forms)):
            return gaussian_mean(expr.xreplace({self.x: point}), ROOT, sp.S.Zero, variance)
        return self._distance(expr.args[0]) if isinstance(expr, sp.Abs) and self.forms else None

    @cached_property
    def forms(self) -> list[StandardVariable]:
        """The first that works for each of the three integrals."""
        found: dict[int, StandardVariable] = {}
        for variable in list(dict.fromkeys(_candidates(self._distribution.log_density, self.x, self._space)))[
            :MAX_CANDIDATES
        ]:
            points = _preimages(variable, W, self.x, self._distribution)
            for turn in (turn for turn in (0, -1, 1) if turn not in found and points):
                if form := self._form(variable, points, Euler(turn, self._distribution.signs)):
                    found[turn] = form
        return list(found.values())

    def _distance(self, difference: sp.Expr) -> sp.Expr | None:
        """E|a + b W| under the weight exp(-r W): the integral splits where the two terms cancel, if they do."""
        form, signs, gap = self.forms[0], self._distribution.signs, sp.Dummy(positive=True)
        lines = [difference.xreplace({self.x: branch.point}) for branch in form.branches]
        slopes, starts = (
            [derivative(line, W) for line in lines],
            {multiplied_out(line.xreplace({W: sp.S.Zero})) for line in lines},
        )
        if form.euler.turn or any(b.weight.w != 0 for b in form.branches) or len(starts) > 1:
            return None
        if any(slope.has(W) or not signs.of(slope) for slope in slopes):
            return None
        start, cases = starts.pop(), dict.fromkeys((1, -1), sp.S.Zero)
        for side, (branch, slope) in product(cases, zip(form.branches, slopes, strict=True)):
            reach = simplified(-slope * signs.of(slope) / branch.weight.growth, signs)
            cases[side] += branch.fraction * (
                gap + (reach if signs.of(slope) == side else reach * (2 * sp.exp(-gap / reach) - 1))
            )
        above, below = (_by_terms(case, signs).xreplace({gap: sp.Abs(start)}) for case in cases.values())
        return above if above == below else sp.Piecewise((above, start >= 0), (below, True))

    def _form(self, variable: sp.Expr, points: list[sp.Expr], euler: Euler) -> StandardVariable | None:
        """The branches cover the support, no more and no less, exactly when their masses add up to one."""
        distribution, found = self._distribution, []
        log_density = expand_logs(as_gammas(distribution.log_density), distribution.signs)
        for point in points:
            with suppress(NotEuler):
                # An exponential in the slope may be what cancels a term of the log-density.
                tilts, others = sp.sift(sp.Mul.make_args(derivative(point, W)), _is_exponential, binary=True)
                exponent = sp.Add(log_density.xreplace({self.x: point}), *(tilt.args[0] for tilt in tilts))
                density, scale = euler.single(sp.exp(exponent, evaluate=False))
                slope, jacobian = euler.single(sp.Mul(*others))
                weight = density.times(slope)
                if all(np.all(value > 0) for shape in euler.shapes(weight) for value in distribution.values(shape)):
                    jacobian = sign * jacobian if (sign := distribution.signs.of(jacobian)) else sp.Abs(jacobian)
                    found.append(Branch(point, weight, scale * jacobian * euler.integral(weight)))
        for chosen in [found, *([branch] for branch in found)] if found else ():
            if all(
                np.all(abs(total - 1) < 2e-4) for total in distribution.values(sp.Add(*(b.fraction for b in chosen)))
            ):
                odds = [simplified(branch.fraction / chosen[0].fraction, distribution.signs) for branch in chosen]
                fractions = [simplified(odd / sp.Add(*odds), distribution.signs) for odd in odds]
                branches = (Branch(b.point, b.weight, fraction) for b, fraction in zip(chosen, fractions, strict=True))
                return StandardVariable(variable, euler, tuple(branches))
        return None


def _by_terms(expr: sp.Expr, signs: Signs) -> sp.Expr:
    terms = sp.Add.make_args(collected(multiplied_out(expr), _is_exponential))
    return sp.Add(*(simplified(term, signs) if not term.has(sp.exp) else term for term in terms))


def _is_exponential(factor: sp.Expr) -> bool:
    return isinstance(factor, sp.exp)


def _candidates(log_density: sp.Expr, x: sp.Expr, space: Space) -> Iterator[sp.Expr]:
    """Each part of the formula, the ratio inside each log(a + b), and the distance from each end."""
    plain = log_density.replace(lambda node: isinstance(node, HyperbolicFunction), lambda node: node.rewrite(sp.exp))
    parts = sorted({node for node in sp.preorder_traversal(plain) if node.count(x)}, key=lambda n: (-size(n), str(n)))
    found = []
    for total in (log.args[0] for log in parts if isinstance(log, sp.log) and log.args[0].is_Add):
        constant, moving = total.as_independent(x, as_Add=True)
        pairs = [(moving, constant)] if constant != 0 else permutations(total.args[:2])
        found += [sp.powsimp(sign * above / below, combine="exp") for above, below in pairs for sign in (1, -1)]
    found += [-part if part.could_extract_minus_sign() else part for part in parts if isinstance(part, sp.Expr)]
    for end, side in ((space.low, 1), (space.high, -1)):
        if not end.is_infinite:
            found += [side * (x - end), *([(x / end) ** -side] if end != 0 else [])]
    found += [-part for part in parts if isinstance(part, sp.log)]
    found += [(x - space.low) / (space.high - space.low)] if (space.high - space.low).is_finite else []
    return (part for part in found if part.count(x) == 1 and not part.has(sp.Piecewise))


def _preimages(function: sp.Expr, value: sp.Expr, x: sp.Expr, distribution: Distribution) -> list[sp.Expr]:
    """The solutions of function(x) = value. A square or an absolute value has two."""
    folds = [
        node
        for node in sp.preorder_traversal(function)
        if node.has(x) and (isinstance(node, sp.Abs) or (node.is_Pow and node.exp.is_even))
        if not distribution.signs.of(node.args[0])
    ]
    if not folds:
        point = invert(function, value, x, distribution.signs)
        return [] if point is None else [point.replace(lambda node: node.is_Add, multiplied_out)]
    radius, inner = sp.Dummy(positive=True), folds[0].args[0]
    distance = invert(
        function.xreplace({folds[0]: folds[0].xreplace({inner: radius})}), value, radius, distribution.signs
    )
    return (
        [] if distance is None else [p for sign in (1, -1) for p in _preimages(inner, sign * distance, x, distribution)]
    )
