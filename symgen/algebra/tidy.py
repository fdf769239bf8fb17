"""Put expressions in the shape that a textbook has, without looking inside their statistics."""

from collections.abc import Callable
from functools import lru_cache

import sympy as sp

from symgen.algebra.nodes import Statistic, bottom_up, outermost, size
from symgen.algebra.signs import MAX_DEGREE, MAX_SIZE, Signs

_HIGHEST_DEGREE = 12
_MOST_UNKNOWNS = 14
"""With more, only common factors are taken out."""


def _is_atom(node: sp.Basic) -> bool:
    """Whether polynomial algebra should treat the node as one unknown."""
    if isinstance(node, sp.Pow):
        return abs(node.exp) > MAX_DEGREE if node.exp.is_Integer else not node.base.is_Symbol
    return bool(node.args) and not isinstance(node, sp.Add | sp.Mul | sp.exp)


def masked(expr: sp.Expr, operation: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
    """Apply one of SymPy's polynomial operations, which would otherwise expand inside every function."""
    masks = {atom: sp.Dummy(real=True) for atom in outermost(expr, _is_atom)}
    return operation(expr.xreplace(masks)).xreplace({mask: atom for atom, mask in masks.items()})


def multiplied_out(expr: sp.Expr) -> sp.Expr:
    """A sum of products. Denominators and the insides of functions stay as they are."""
    if expr.is_Add:
        return sp.Add(*map(multiplied_out, expr.args))
    if expr.is_Pow and expr.base.is_Add and expr.exp.is_Integer and 1 < expr.exp <= 8:
        factors = [expr.base] * int(expr.exp)
    elif expr.is_Mul:
        factors = list(expr.args)
    else:
        return expr
    product = sp.S.One
    for factor in factors:
        terms = sp.Add.make_args(multiplied_out(factor))
        product = sp.Add(*(left * right for left in sp.Add.make_args(product) for right in terms))
    return product


@lru_cache(maxsize=2**11, typed=True)
def factored(expr: sp.Expr) -> sp.Expr:
    if size(expr) > MAX_SIZE or not expr.is_commutative:
        return expr
    return masked(expr, _factor_in_low_degree)


def _factor_in_low_degree(expr: sp.Expr) -> sp.Expr:
    """SymPy would take exp(500 t) for a polynomial of degree 500 in exp(t), and never finish."""
    powers = {
        power: [term.as_coeff_Mul(rational=True) for term in sp.Add.make_args(multiplied_out(power.as_base_exp()[1]))]
        for power in outermost(expr, lambda node: isinstance(node, sp.exp) or (node.is_Pow and not node.exp.is_number))
    }
    masks: dict[sp.Expr, sp.Expr] = {}

    def lowered(base: sp.Expr, multiple: sp.Rational, rest: sp.Expr) -> sp.Expr:
        kin = [
            k for power, terms in powers.items() for k, own in terms if (power.as_base_exp()[0], own) == (base, rest)
        ]
        if max(abs(k.p) for k in kin) <= _HIGHEST_DEGREE:
            return base ** (multiple * rest)
        unit = sp.gcd(kin) if max(map(abs, kin)) <= _HIGHEST_DEGREE * abs(sp.gcd(kin)) else multiple
        return masks.setdefault(base ** (abs(unit) * rest), sp.Dummy(positive=True)) ** (multiple / abs(unit))

    if any(abs(k.p) > _HIGHEST_DEGREE for terms in powers.values() for k, _ in terms):
        expr = expr.xreplace({p: sp.Mul(*(lowered(p.as_base_exp()[0], *t) for t in powers[p])) for p in powers})
    if len(expr.free_symbols) > _MOST_UNKNOWNS:
        product = sp.factor_terms(sp.together(expr))
    else:
        product = sp.factor(expr.expand(deep=True, mul=False, multinomial=False, log=False))
    return product.xreplace({mask: power for power, mask in masks.items()})


def with_joined_exponentials(expr: sp.Expr) -> sp.Expr:
    """exp(a + b), which factoring has split."""

    def rule(node: sp.Expr) -> sp.Expr:
        if not node.is_Mul:
            return node
        powers, rest = sp.sift(node.args, lambda factor: isinstance(factor, sp.exp), binary=True)
        return sp.Mul(*rest, sp.exp(sp.Add(*(power.args[0] for power in powers)))) if powers[1:] else node

    return bottom_up(expr, rule)


def upright(expr: sp.Expr, signs: Signs) -> sp.Expr:
    """Turn each bracket of a product so that it is positive: r/(r + m), not -r/(-r - m)."""
    sign, factors = 1, []
    for factor in sp.Mul.make_args(expr):
        base, power = factor.as_base_exp()
        if base.is_Add and power.is_Integer and signs.of(base) == -1:
            sign, base = sign * (-1) ** int(power % 2), -base
        factors.append(base**power)
    return sp.Mul(sign, *factors)


def shortest(*forms: sp.Expr) -> sp.Expr:
    return min(forms, key=lambda form: size(form) + 2 * form.count(Statistic))


def tidy(expr: sp.Expr, signs: Signs) -> sp.Expr:
    """The shortest of the expression, its factored form, and what known identities make of its brackets."""
    if signs.identities and expr.has(*signs.identities):
        expr = _by_identities(factored(_by_identities(expr, signs)), signs)
    return shortest(upright(factored(expr), signs), upright(expr, signs))


def _by_identities(expr: sp.Expr, signs: Signs) -> sp.Expr:
    """Replace each total that an identity settles, such as the sum of all the counts."""
    totals = [part for part in sp.postorder_traversal(expr) if part.is_Add or part in signs.identities]
    settled = {part: part.xreplace(signs.identities) for part in totals}
    return expr.xreplace(
        {part: value for part, value in settled.items() if size(value) <= 2 < size(part) or not value.has(Statistic)}
    )


def collected(expr: sp.Expr, is_key: Callable[[sp.Expr], bool]) -> sp.Expr:
    """Add up the coefficients of terms whose key factors are the same."""
    groups: dict[sp.Expr, list[sp.Expr]] = {}
    for term in sp.Add.make_args(expr):
        keys, others = sp.sift(sp.Mul.make_args(term), lambda f: is_key(f) or not f.is_commutative, binary=True)
        groups.setdefault(sp.Mul(*keys), []).append(sp.Mul(*others))
    terms = []
    for key, coefficients in groups.items():
        total = sp.Add(*coefficients)
        if len(coefficients) > 1:
            total = shortest(total, multiplied_out(total), *([factored(total)] if key != 1 else []))
        terms.append(total * key)
    return sp.Add(*terms)


def without_cancelling_fractions(expr: sp.Expr) -> sp.Expr:
    """Add up the terms that hold no function outside their statistics, if most of their bulk then cancels."""

    def is_fraction(term: sp.Expr) -> bool:
        return all(isinstance(part, Statistic) for part in outermost(term, (sp.Function, Statistic)))

    fractions, others = sp.sift(sp.Add.make_args(expr), is_fraction, binary=True)
    if not others or len(fractions) < 2:
        return expr
    total = factored(sp.Add(*fractions))
    return sp.Add(total, *others) if 2 * size(total) < size(sp.Add(*fractions)) else expr
