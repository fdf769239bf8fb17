"""Definite integrals by an antiderivative: polynomials, times an exponential or a power and logarithms of a line."""

from dataclasses import dataclass, field

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.integrals.integrand import ClosedForm, Margin
from symgen.algebra.logs import log_of
from symgen.algebra.nodes import size
from symgen.algebra.signs import MAX_SIZE, Signs
from symgen.algebra.spaces import SIDES, Real, Space
from symgen.algebra.tidy import factored, masked, multiplied_out

MAX_DEGREE = 12


class _NoAntiderivative(Exception):
    """The term has another form, or its integral diverges."""


def definite_integral(expr: sp.Expr, t: sp.Symbol, space: Space, signs: Signs) -> ClosedForm | None:
    """Over an interval. It converges where the margins hold."""
    if size(expr) > MAX_SIZE or expr.has(sp.Piecewise):
        return None
    total = _Total(t, signs)
    try:
        for piece, jacobian_term in _without_kink(expr, t, space):
            for term in _terms(piece, t):
                total.add(term, jacobian_term)
    except _NoAntiderivative:
        return None
    if factored(total.unbounded) != 0:
        return None
    return ClosedForm(total.value, tuple(map(Margin, dict.fromkeys(total.margins))))


def _without_kink(expr: sp.Expr, t: sp.Symbol, space: Space) -> list[tuple[sp.Expr, Space]]:
    """The whole line is cut in two where an absolute value turns."""
    kinks = [kink for kink in expr.atoms(sp.Abs) if kink.has(t)]
    if len(kinks) != 1 or space != Real or not (grad := derivative(kinks[0].args[0], t)).is_number:
        return [(expr, space)]
    inner = kinks[0].args[0] * sp.sign(grad)
    turn = multiplied_out(t - inner / abs(grad))
    return [(expr.xreplace({kinks[0]: side * inner}), space.with_end(-side, turn, True)) for side in SIDES]


def _terms(expr: sp.Expr, t: sp.Symbol) -> tuple[sp.Expr, ...]:
    """With a ratio of polynomials in partial fractions."""
    scale, moving = expr.as_independent(t, as_Add=False)
    if moving.is_rational_function(t) and not moving.is_polynomial(t) and moving.free_symbols == {t}:
        if max(sp.degree(part, t) for part in moving.as_numer_denom()) > MAX_DEGREE:
            raise _NoAntiderivative
        moving = masked(moving, lambda ratio: sp.apart(ratio, t))
    return tuple(scale * term for term in sp.Add.make_args(multiplied_out(moving)))


@dataclass
class _Total:
    t: sp.Symbol
    signs: Signs
    value: sp.Expr = sp.S.Zero
    unbounded: sp.Expr = sp.S.Zero
    """The coefficient of log(infinity), which must cancel."""
    margins: list[sp.Expr] = field(default_factory=list)

    def add(self, term: sp.Expr, space: Space) -> None:
        t, polynomial, exponent, power, logs = self.t, sp.S.One, sp.S.Zero, sp.S.Zero, 0
        lines: set[sp.Expr] = set()
        for factor in sp.Mul.make_args(term):
            base, degree = factor.as_base_exp()
            if factor.is_polynomial(t) or not factor.has(t):
                polynomial *= factor
            elif not base.has(t):
                exponent += degree * sp.log(base)
            elif isinstance(base, sp.log) and degree.is_Integer and degree > 0:
                lines, logs = lines | {base.args[0]}, logs + int(degree)
            else:
                lines, power = lines | {base}, power + degree
        if len(lines) > 1 or power.has(t) or (lines and exponent != 0):
            raise _NoAntiderivative
        if exponent != 0:
            self._by_parts(polynomial, exponent, space)
        elif lines:
            self._powers(polynomial, lines.pop(), power, logs, space)
        else:
            self._polynomial(polynomial, space)

    def _polynomial(self, polynomial: sp.Expr, space: Space) -> None:
        if space.low.is_infinite or space.high.is_infinite:
            raise _NoAntiderivative
        for k, coefficient in _coefficients(polynomial, self.t):
            self.value += coefficient * (space.high ** (k + 1) - space.low ** (k + 1)) / (k + 1)

    def _by_parts(self, polynomial: sp.Expr, exponent: sp.Expr, space: Space) -> None:
        """The antiderivative of p exp(r t) is (p/r - p'/r^2 + ...) exp(r t)."""
        t, rate = self.t, factored(derivative(exponent, self.t))
        if rate.has(t) or not self.signs.of(rate):
            raise _NoAntiderivative
        degree = max(k for k, _ in _coefficients(polynomial, t))
        front = sp.Add(*((-1) ** k * polynomial.diff(t, k) / rate ** (k + 1) for k in range(degree + 1)))
        for side in SIDES:
            if not (end := space.end(side)).is_infinite:
                self.value += side * front.xreplace({t: end}) * sp.exp(multiplied_out(exponent.xreplace({t: end})))
            elif self.signs.of(rate) == side:
                raise _NoAntiderivative

    def _powers(self, polynomial: sp.Expr, line: sp.Expr, power: sp.Expr, logs: int, space: Space) -> None:
        """In u = |line|, each term is u^p log(u)^logs."""
        t, u, sign = self.t, sp.Dummy(positive=True), self.signs.assuming({self.t: space}).of(line)
        if not sign or (sign < 0 and (logs or not power.is_Integer)) or (grad := derivative(sign * line, t)).has(t):
            raise _NoAntiderivative
        point = (u - sign * line.xreplace({t: sp.S.Zero})) / grad
        for k, coefficient in _coefficients(polynomial.xreplace({t: point}) * sp.S(sign) ** power / grad, u):
            raised = multiplied_out(power + k + 1)
            for side in SIDES:
                end = space.end(side)
                level = sp.oo if end.is_infinite else multiplied_out(sign * line.xreplace({t: end}))
                if raised == 0 and level is sp.oo and not logs:
                    self.unbounded += side * coefficient
                    self.value += side * coefficient * log_of(side * grad, self.signs)
                else:
                    self.value += side * coefficient * self._primitive(level, raised, logs)

    def _primitive(self, u: sp.Expr, raised: sp.Expr, logs: int) -> sp.Expr:
        """Of u^(raised - 1) log(u)^logs, at one end."""
        if u in (0, sp.oo):
            margin = raised if u == 0 else -raised
            if self.signs.of(margin) in (0, -1):
                raise _NoAntiderivative
            self.margins += [] if self.signs.strictly(margin) else [margin]
            return sp.S.Zero
        logarithm = log_of(u, self.signs)
        if raised == 0:
            return logarithm ** (logs + 1) / (logs + 1)
        # It has another form where the exponent vanishes, unless a margin at the far end rules that out.
        terms = (sp.ff(logs, j) * (-1) ** j * logarithm ** (logs - j) / raised ** (j + 1) for j in range(logs + 1))
        return u**raised * sp.Add(*terms)


def _coefficients(polynomial: sp.Expr, t: sp.Symbol) -> list[tuple[int, sp.Expr]]:
    pairs = [term.as_coeff_exponent(t)[::-1] for term in sp.Add.make_args(multiplied_out(polynomial))]
    if any(coefficient.has(t) or not k.is_Integer or k > MAX_DEGREE for k, coefficient in pairs):
        raise _NoAntiderivative
    return [(int(k), coefficient) for k, coefficient in pairs]
