"""A term as sign, coefficient and powers, with SymPy's canonical forms undone.

Nothing here lets SymPy evaluate a rebuilt expression, which would bring those forms back.
"""

from dataclasses import dataclass, field
from math import gcd
from typing import NamedTuple

import sympy as sp

from symgen.record import written

SUMS = (sp.Sum, sp.Product, sp.Integral, written.MatrixSum, written.SumOver, written.IntegralOver)
EXTREMES = (written.SampleMin, written.SampleMax, written.MinOver, written.MaxOver, written.ArgMin, written.ArgMax)


class Power(NamedTuple):
    base: sp.Expr
    exponent: sp.Expr

    def inverse(self) -> "Power":
        sign, *rest = sp.Mul.make_args(self.exponent)
        return Power(self.base, rest[0] if sign == -1 and len(rest) == 1 else -self.exponent)


@dataclass
class SignedTerm:
    negative: bool = False
    coefficient: sp.Rational = sp.S.One
    powers: list[Power] = field(default_factory=list)
    matrices: list[sp.Expr] = field(default_factory=list)
    """The factors that do not commute, in their order."""


def is_scalar_trace(expr: sp.Basic) -> bool:
    return isinstance(expr, sp.Trace) and expr.arg.shape == (1, 1)


def holds_sum(expr: sp.Basic) -> bool:
    return expr.has(*SUMS, *EXTREMES)


def addends(expr: sp.Expr) -> list[sp.Expr]:
    if is_scalar_trace(expr) and isinstance(expr.arg, sp.MatAdd):
        return [sp.Trace(part) for part in addends(expr.arg)]
    return [part for arg in expr.args for part in addends(arg)] if isinstance(expr, sp.Add) else [expr]


def untransposed(total: sp.Expr) -> sp.Expr | None:
    """x - mu for x^T - mu^T, which is what SymPy makes of (x - mu)^T."""
    if not isinstance(total, sp.MatAdd):
        return None
    parts = []
    for term in map(split, addends(total)):
        if len(term.matrices) != 1 or not isinstance(term.matrices[0], sp.Transpose):
            return None
        coefficient = -term.coefficient if term.negative else term.coefficient
        parts.append(sp.MatMul(coefficient, product_of(term.powers), term.matrices[0].arg))
    return sp.MatAdd(*parts)


def negated(total: sp.Expr) -> sp.Expr:
    parts = (-part if part.is_Number else sp.Mul(-1, part, evaluate=False) for part in addends(total))
    return sp.Add(*parts, evaluate=False)


def common_denominator(total: sp.Expr) -> int:
    """2 for x/2 + y/2, which reads better as one fraction. Otherwise 1."""
    if type(total) is not sp.Add or holds_sum(total) or total.has(sp.Function, sp.MatrixExpr, written.Bracketed):
        return 1
    denominators = {sp.denom(term) for term in total.args}
    only = denominators.pop()
    return int(only) if only.is_Integer and not denominators and not total.is_number else 1


def split(expr: sp.Expr) -> SignedTerm:
    term = SignedTerm()
    _absorb(term, expr)
    return term


def _absorb(term: SignedTerm, factor: sp.Expr) -> None:
    if isinstance(factor, sp.Mul):
        for part in factor.args:
            _absorb(term, part)
    elif factor.is_Number and factor.is_extended_negative:
        term.negative = not term.negative
        _absorb(term, -factor)
    elif factor.is_Rational:
        term.coefficient *= factor
    elif is_scalar_trace(factor) and isinstance(factor.arg, sp.MatMul):
        inner = split(factor.arg)
        term.negative ^= inner.negative
        term.coefficient *= inner.coefficient
        word = sp.MatMul(*inner.matrices) if len(inner.matrices) > 1 else inner.matrices[0]
        term.powers += [*inner.powers, Power(sp.Trace(word), sp.S.One)]
    elif factor.is_Matrix or getattr(factor, "is_MatrixExpr", False):
        term.matrices.append(factor)
    elif (denominator := common_denominator(factor)) > 1:
        term.coefficient /= denominator
        term.powers.append(Power(sp.Add(*(denominator * part for part in factor.args)), sp.S.One))
    elif isinstance(factor, sp.Pow) and factor.exp == -1 and (denominator := common_denominator(factor.base)) > 1:
        term.coefficient = term.coefficient * denominator
        term.powers.append(Power(sp.Add(*(denominator * part for part in factor.base.args)), factor.exp))
    elif isinstance(factor, sp.exp):
        term.powers.append(Power(sp.E, factor.args[0]))
    elif isinstance(factor, sp.Pow) and factor.exp == -1 and isinstance(factor.base, sp.Mul):
        for part in factor.base.args:
            _absorb(term, sp.Pow(part, -1, evaluate=False))
    elif isinstance(factor, sp.Pow) and factor.exp == -1 and isinstance(factor.base, sp.Pow):
        term.powers.append(Power(*factor.base.args).inverse())
    elif isinstance(factor, sp.Pow):
        term.powers.append(Power(*factor.args))
    else:
        term.powers.append(Power(factor, sp.S.One))


def product_of(powers: list[Power]) -> sp.Expr:
    factors = (base if exponent == 1 else sp.Pow(base, exponent, evaluate=False) for base, exponent in powers)
    return sp.Mul(*factors, evaluate=False)


def gather_roots(term: SignedTerm) -> None:
    """sqrt(2) / (2 sqrt(pi)) is 1 / sqrt(2 pi): one root, and no rationalised denominator."""
    halves = [p for p in term.powers if p.exponent.is_Rational and p.exponent.q == 2 and p.base != sp.E]
    halves = [p for p in halves if not p.base.is_negative]
    # Two differences may well both be negative, and then their roots do not multiply.
    doubtful = [p for p in halves if isinstance(p.base, sp.Add) and not p.base.is_nonnegative]
    halves = [p for p in halves if len(doubtful) < 2 or p not in doubtful]
    roots = [p for p in halves if abs(p.exponent) == sp.S.Half]
    if any(p.exponent > 0 and not p.base.is_number for p in roots):
        roots += [p for p in halves if p.exponent < -1]
    if not roots:
        return
    term.powers = [p for p in term.powers if p not in roots]
    inside: list[Power] = []
    for base, exponent in roots:
        shared = gcd(int(base), term.coefficient.q) if base.is_Integer and exponent > 0 else 1
        term.coefficient *= shared
        inside.append(Power(base / shared**2 if shared > 1 else base, 2 * exponent))
    inside = [Power(1 / b, -e) if b.is_Rational and b.p == 1 else Power(b, e) for b, e in inside]
    if all(p.exponent < 0 for p in inside):
        term.powers.append(Power(product_of([p.inverse() for p in inside]), -sp.S.Half))
    else:
        term.powers.append(Power(product_of(inside), sp.S.Half))


def gather_bases(term: SignedTerm) -> None:
    """1/(a a^k) is 1/a^(k + 1)."""
    for base in {power.base for power in term.powers if power.base.is_Symbol}:
        same = [power for power in term.powers if power.base == base]
        if len(same) == 2 and all(split(power.exponent).negative for power in same):
            term.powers = [power for power in term.powers if power not in same]
            term.powers.append(Power(base, sp.Mul(-1, -same[0].exponent - same[1].exponent, evaluate=False)))


def restore_fractions(term: SignedTerm) -> None:
    """(1/20)^(1 - x) for 20^(x - 1), where it stands beside another fraction's power."""
    powers = [p for p in term.powers if p.base.is_Rational and not p.exponent.is_number]
    for power in powers if any(not base.is_Integer for base, _ in powers) else ():
        if power.base.is_Integer and split(addends(power.exponent)[0]).negative:
            term.powers[term.powers.index(power)] = Power(1 / power.base, -power.exponent)


def gather_conjugates(term: SignedTerm) -> None:
    """(1 + r)(1 - r) is 1 - r^2."""
    for base, exponent in list(term.powers):
        is_sum = type(base) is sp.Add and exponent.is_Integer and base.args[0] == 1 and (base - 1).is_Symbol
        if is_sum and (partner := Power(2 - base, exponent)) in term.powers:
            term.powers.remove(partner)
            term.powers[term.powers.index(Power(base, exponent))] = Power(1 - (base - 1) ** 2, exponent)


def gather_powers(term: SignedTerm, size: str) -> None:
    """2^a pi^a is (2 pi)^a, and n^-a (sum)^a is the power of a mean."""
    for base, exponent in list(term.powers):
        if exponent.is_Integer or (base, exponent) not in term.powers:
            continue
        if holds_sum(base):
            means = [(-exponent, size), (exponent, f"1/{size}")]
            partners = [p for p in term.powers if (p.exponent, _small_name(p.base)) in means]
        elif base == sp.pi:
            _match_exponents(term, exponent)
            partners = [p for p in term.powers if p.exponent == exponent and p.base.is_Rational and p.base > 0]
        else:
            continue
        if partners:
            inside = [Power(p.base, sp.S.One if p.exponent == exponent else sp.S.NegativeOne) for p in partners]
            for power in (*partners, Power(base, exponent)):
                term.powers.remove(power)
            term.powers.append(Power(product_of([*inside, Power(base, sp.S.One)]), exponent))


def _match_exponents(term: SignedTerm, exponent: sp.Expr) -> None:
    """2^(3a) 5^(2a) as 200^a."""
    whole = [p for p in term.powers if p.base.is_Integer and p.base > 0 and not p.exponent.is_number]
    multiples = {p: k for p in whole if (k := sp.cancel(p.exponent / exponent)).is_Integer and 0 < k < 12}
    if multiples:
        term.powers = [power for power in term.powers if power not in multiples]
        term.powers.append(Power(sp.Mul(*(p.base**k for p, k in multiples.items())), exponent))


def _small_name(expr: sp.Expr) -> str:
    """The name of a symbol or of its reciprocal."""
    if isinstance(expr, sp.Pow) and expr.exp == -1 and expr.base.is_Symbol:
        return f"1/{expr.base.name}"
    return expr.name if expr.is_Symbol else ""
