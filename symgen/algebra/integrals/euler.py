"""Euler's integrals, with any powers of logarithms inside.

The gamma integral is of W^(a-1) exp(-r W) over W > 0. The beta integral is of W^(a-1) V^(b-1), with V = 1 - W on
(0, 1), or of W^(a-1) V^(-a-b), with V = 1 + W on W > 0. A logarithm is a derivative in a or b.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import sympy as sp
from sympy.functions.elementary.hyperbolic import HyperbolicFunction

from symgen.algebra.logs import expand_logs
from symgen.algebra.signs import Signs
from symgen.algebra.tidy import factored, multiplied_out

W = sp.Dummy("#w", positive=True)
MAX_TERMS = 200
MAX_POWER = 8


class NotEuler(Exception):
    """The expression is not a sum of such terms, or its integral is not proved to converge."""


class Powers(NamedTuple):
    """The term W^w V^v log(W)^log_w log(V)^log_v exp(growth W)."""

    w: sp.Expr = sp.S.Zero
    v: sp.Expr = sp.S.Zero
    log_w: sp.Expr = sp.S.Zero
    log_v: sp.Expr = sp.S.Zero
    growth: sp.Expr = sp.S.Zero

    def times(self, other: "Powers") -> "Powers":
        return Powers(*(multiplied_out(a + b) for a, b in zip(self, other, strict=True)))


Terms = dict[Powers, sp.Expr]
ONE, LINEAR, LOG_W, LOG_V = Powers(), Powers(w=sp.S.One), Powers(log_w=sp.S.One), Powers(log_v=sp.S.One)


@dataclass(frozen=True)
class Euler:
    turn: int
    """V is 1 + turn * W. Zero is for the gamma integral."""
    signs: Signs
    assumed: list[sp.Expr] | None = None
    """With a list, convergence that is not proved is assumed, and what must be positive for it is added here."""

    def terms(self, expr: sp.Expr) -> Terms:
        """An expression in W, as a coefficient for each kind of term."""
        if not expr.has(W) or expr == W:
            return {LINEAR: sp.S.One} if expr == W else _gathered([(ONE, expr)])
        if expr.is_Add:
            return _gathered(pair for term in expr.args for pair in self.terms(term).items())
        if expr.is_Mul:
            return _product(map(self.terms, expr.args))
        if isinstance(expr, sp.exp) or (expr.is_Pow and expr.exp.has(W)):
            base, power = expr.as_base_exp()
            return self._exponential(self.terms(power * sp.log(base)))
        if expr.is_Pow and expr.exp.is_Integer and 0 < expr.exp <= MAX_POWER:
            return _product([self.terms(expr.base)] * int(expr.exp))
        if isinstance(expr, HyperbolicFunction):
            return self.terms(expr.rewrite(sp.exp, deep=False))
        if isinstance(expr, sp.Piecewise):
            return self.terms(next(piece for piece, condition in expr.args if self._is_true(condition)))
        if not (expr.is_Pow or isinstance(expr, sp.log | sp.Abs | sp.sign)):
            raise NotEuler
        powers, scale = self.single(expr.args[0])
        if expr.is_Pow:
            return {Powers(*(multiplied_out(p * expr.exp) for p in powers)): self._raised(scale, expr.exp)}
        if isinstance(expr, sp.log):
            logarithm = expand_logs(sp.log(scale), self.signs)
            return _gathered([(ONE, logarithm), (LOG_W, powers.w), (LOG_V, powers.v), (LINEAR, powers.growth)])
        sign = self.signs.of(scale) or sp.sign(scale)
        return {powers: sign * scale} if isinstance(expr, sp.Abs) else {ONE: sp.S(sign)}

    def single(self, expr: sp.Expr) -> tuple[Powers, sp.Expr]:
        """The expression as one term with no logarithm."""
        terms = self.terms(expr)
        if not terms or any(powers.log_w or powers.log_v for powers in terms):
            raise NotEuler
        first = next(iter(terms))
        if len(terms) == 1:
            return first, terms[first]
        steps = [(multiplied_out(p.w - first.w), multiplied_out(p.v - first.v)) for p in terms]
        whole = all(step.is_Integer and abs(step) <= MAX_POWER for pair in steps for step in pair)
        if not (self.turn and whole and all(powers.growth == first.growth for powers in terms)):
            raise NotEuler
        v = 1 + self.turn * W
        total = factored(sp.Add(*(c * W**i * v**j for (i, j), c in zip(steps, terms.values(), strict=True))))
        scale, rest = total.as_independent(W, as_Add=False)
        exponents = {W: sp.S.Zero, v: sp.S.Zero}
        for base, power in (factor.as_base_exp() for factor in sp.Mul.make_args(rest) if factor != 1):
            if base == -v:
                base, scale = v, scale * (-1) ** power
            if base not in exponents:
                raise NotEuler
            exponents[base] += power
        return first.times(Powers(exponents[W], exponents[v])), scale

    def shapes(self, powers: Powers) -> tuple[sp.Expr, sp.Expr]:
        """a and r, or a and b: the integral converges where both are positive."""
        second = {0: -powers.growth, -1: powers.v + 1, 1: -powers.v - powers.w - 1}[self.turn]
        if self.turn and powers.growth != 0:
            raise NotEuler
        return multiplied_out(powers.w + 1), multiplied_out(second)

    def integral(self, powers: Powers) -> sp.Expr:
        """Of a term with no logarithm."""
        a, b = self.shapes(powers)
        return sp.gamma(a) * (sp.gamma(b) / sp.gamma(a + b) if self.turn else self._raised(b, -a))

    def mean_of(self, expr: sp.Expr, weight: Powers) -> sp.Expr:
        """The integral of the expression times the weight, over that of the weight."""
        return sp.Add(*(scale * self._mean(powers, weight) for powers, scale in self.terms(expr).items()))

    def _mean(self, powers: Powers, weight: Powers) -> sp.Expr:
        (a, b), (new_a, new_b) = self.shapes(weight), self.shapes(weight.times(powers))
        for shape in (shape for shape in (new_a, new_b) if not self.signs.strictly(shape)):
            if self.assumed is None or self.signs.of(shape) in (0, -1):
                raise NotEuler
            self.assumed.append(shape)
        if self.turn:
            ratio = gamma_ratio(new_a, a) * gamma_ratio(new_b, b) / gamma_ratio(new_a + new_b, a + b)
        else:
            ratio = gamma_ratio(new_a, a) * self._raised(b, a) * self._raised(new_b, -new_a)
        return sp.powsimp(ratio, combine="exp") * self._logarithms(powers, new_a, new_b)

    def _logarithms(self, powers: Powers, at_a: sp.Expr, at_b: sp.Expr) -> sp.Expr:
        """The factor that differentiating in the exponents of W and V puts before the integral."""
        a, b = sp.Dummy(positive=True), sp.Dummy(positive=True)
        log_integral = sp.loggamma(a) + (sp.loggamma(b) - sp.loggamma(a + b) if self.turn else -a * sp.log(b))
        moves = [(1, -1 if self.turn > 0 else 0)] * int(powers.log_w) + [(0, -self.turn)] * int(powers.log_v)
        factor = sp.S.One
        for in_a, in_b in moves:
            factor = sum(k * (factor.diff(s) + factor * log_integral.diff(s)) for k, s in ((in_a, a), (in_b, b)))
        return expand_logs(factor.xreplace({a: at_a, b: at_b}), self.signs).replace(sp.polygamma, _lowered)

    def _exponential(self, exponent: Terms) -> Terms:
        if exponent.keys() - {ONE, LOG_W, LOG_V, LINEAR}:
            raise NotEuler
        constant, w, v, growth = (multiplied_out(exponent.get(key, sp.S.Zero)) for key in (ONE, LOG_W, LOG_V, LINEAR))
        factors = []
        for term in sp.Add.make_args(constant):
            logs, rest = sp.sift(sp.Mul.make_args(term), lambda factor: isinstance(factor, sp.log), binary=True)
            factors.append(self._raised(logs[0].args[0], sp.Mul(*rest)) if len(logs) == 1 else sp.exp(term))
        return {Powers(w, v, growth=growth): sp.Mul(*factors)}

    def _raised(self, base: sp.Expr, power: sp.Expr) -> sp.Expr:
        """Factor by factor where that is allowed, so that a root and its power cancel."""
        pairs = [factor.as_base_exp() for factor in sp.Mul.make_args(base)]
        if power.is_Integer or any(self.signs.of(root) != 1 for root, _ in pairs):
            return base**power
        return sp.Mul(*(root ** multiplied_out(own * power) for root, own in pairs))

    def _is_true(self, condition: sp.Basic) -> bool:
        if condition == sp.true:
            return True
        if not (hasattr(condition, "gts") and (sign := self.signs.of(self.single(condition.gts - condition.lts)[1]))):
            raise NotEuler
        return sign > 0


def gamma_ratio(above: sp.Expr, below: sp.Expr) -> sp.Expr:
    """Gamma(above)/Gamma(below), as a product where they differ by a whole number."""
    step = multiplied_out(above - below)
    if not (step.is_Integer and abs(step) <= 2 * MAX_POWER):
        return sp.gamma(above) / sp.gamma(below)
    return sp.Mul(*(below + k for k in range(step))) / sp.Mul(*(above + k for k in range(-step)))


def _lowered(order: sp.Expr, argument: sp.Expr) -> sp.Expr:
    """A polygamma without the whole part of its argument, so that equal ones cancel."""
    whole, rest = argument.as_coeff_Add()
    if rest == 0 or not (1 <= whole <= 2 * MAX_POWER and rest.is_positive):
        return sp.polygamma(order, argument)
    return _lowered(order, argument - 1) + (-1) ** order * sp.factorial(order) / (argument - 1) ** (order + 1)


def _gathered(pairs: Iterable[tuple[Powers, sp.Expr]]) -> Terms:
    total: Terms = {}
    for powers, coefficient in pairs:
        total[powers] = multiplied_out(total[powers] + coefficient) if powers in total else coefficient
    if len(total) > MAX_TERMS:
        raise NotEuler
    return {powers: coefficient for powers, coefficient in total.items() if coefficient != 0}


def _product(factors: Iterable[Terms]) -> Terms:
    total = {ONE: sp.S.One}
    for factor in factors:
        total = _gathered((p.times(q), a * b) for p, a in total.items() for q, b in factor.items())
    return total
