"""Cancel what polynomial algebra can cancel, with powers, waves and normal tails taken into account."""

from typing import Any

import sympy as sp

from symgen.algebra.matrices import is_matrix, normal
from symgen.algebra.nodes import size, varies
from symgen.algebra.signs import Signs
from symgen.algebra.tails import Phi
from symgen.algebra.tidy import collected, factored, masked, multiplied_out, shortest, upright

MAX_SIMPLIFIED = 1500


def simplified(expr: sp.Expr, signs: Signs) -> sp.Expr:
    """With everything cancelled that polynomial algebra can cancel, in the shortest of a few forms."""
    if is_matrix(expr):
        return collected(normal(expr), is_matrix)
    if size(expr) > MAX_SIMPLIFIED or expr.has(sp.nan, sp.zoo, sp.oo, -sp.oo):
        return expr
    if expr.has(sp.sin) and expr.has(sp.cos):
        expr = _by_pythagoras(expr, sp.sin, sp.cos, -1)
    if expr.has(sp.sinh) and expr.has(sp.cosh):
        expr = _by_pythagoras(expr, sp.cosh, sp.sinh, 1)
    for tail in (tail for tail in expr.atoms(Phi) if tail.args[0].could_extract_minus_sign()):
        expr = shortest(_with_tail(masked(expr.xreplace({tail: 1 - Phi(-tail.args[0])}), _factor), tail), expr)
    product = upright(masked(expr, _factor), signs)
    terms = multiplied_out(product) if size(product) < 200 else product
    grouped = collected(terms, lambda factor: isinstance(factor.as_base_exp()[0], sp.Function))
    terms = sp.Add(*(upright(term, signs) for term in sp.Add.make_args(grouped)))
    # Readers prefer one fraction to a sum that is only a little shorter.
    return min(product, terms, upright(expr, signs), key=lambda form: size(form) * (1.3 if form.is_Add else 1))


def _factor(expr: sp.Expr) -> sp.Expr:
    """SymPy would take x**k and x**-k, or exp(a) and exp(a/2), for unrelated unknowns or huge powers."""
    masks: dict[sp.Expr, sp.Expr] = {}

    def mask(power: sp.Expr) -> sp.Expr:
        base, exponent = power.as_base_exp()
        parts = [term.as_coeff_Mul() for term in sp.Add.make_args(multiplied_out(exponent))]
        parts = [(k, rest) if k.is_Integer and abs(k) < 9 else (sp.sign(k), abs(k) * rest) for k, rest in parts]
        return sp.Mul(*((base if r == 1 else masks.setdefault(base**r, sp.Dummy())) ** k for k, r in parts))

    powers = [node for node in expr.atoms(sp.Pow, sp.exp) if not node.as_base_exp()[1].is_Number]
    plain = expr.xreplace({power: mask(power) for power in sorted(powers, key=sp.default_sort_key)})
    return sp.factor(plain).xreplace({mask: power for power, mask in masks.items()})


def _with_tail(expr: sp.Expr, tail: sp.Expr) -> sp.Expr:
    complement = 1 - Phi(-tail.args[0])
    return expr.xreplace({complement: tail, -complement: -tail})


def _by_pythagoras(expr: sp.Expr, first: Any, second: Any, sign: int) -> sp.Expr:
    def rule(power: sp.Expr) -> sp.Expr:
        return (1 + sign * second(*power.base.args) ** 2) ** (power.exp // 2) * power.base ** (power.exp % 2)

    def is_square(node: sp.Expr) -> bool:
        return bool(node.is_Pow and isinstance(node.base, first) and node.exp.is_Integer and node.exp > 1)

    forms = (multiplied_out(expr), masked(expr, _factor))
    return shortest(*(masked(form.replace(is_square, rule), _factor) for form in forms), expr)


def with_one_logarithm(expr: sp.Expr, signs: Signs) -> sp.Expr:
    """log(a/b) for log a - log b, and the other terms in their shortest form."""
    groups: dict[sp.Expr, sp.Expr] = {}
    rest = sp.S.Zero
    for term in sp.Add.make_args(multiplied_out(expr)):
        logs, weight = sp.sift(sp.Mul.make_args(term), lambda f: isinstance(f, sp.log), binary=True)
        number, scale = sp.Mul(*weight).as_coeff_Mul()
        if len(logs) == 1 and (expr.is_number or not any(varies(f.args[0]) and f.args[0].is_Symbol for f in logs)):
            unit = abs(number) if not logs[0].is_number else sp.Rational(1, number.q) if number.is_Rational else 1
            groups[unit * scale] = groups.get(unit * scale, sp.S.One) * logs[0].args[0] ** (number / unit)
        else:
            rest += term
    logs = (scale * sp.log(upright(inside, signs), evaluate=inside == 1) for scale, inside in groups.items())
    return sp.Add(*logs, shortest(rest, upright(factored(rest), signs)))
