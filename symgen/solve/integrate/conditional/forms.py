"""The shapes in which conditional results are shown."""

import sympy as sp

from symgen.algebra.grouping import primitive_factors
from symgen.algebra.integrals.euler import gamma_ratio
from symgen.algebra.nodes import size
from symgen.algebra.signs import Signs
from symgen.algebra.simplifying import simplified
from symgen.algebra.tidy import factored, shortest, upright


def neat(expr: sp.Expr, signs: Signs) -> sp.Expr:
    """In factors with whole coefficients, unless that is much longer."""
    # Powers of a bracket that differ by whole numbers share one unknown, so that they cancel.
    masks: dict[sp.Expr, sp.Expr] = {}
    forms = {}
    for power in (power for power in expr.atoms(sp.Pow) if power.base.is_Add and power.exp.free_symbols):
        whole, rest = power.exp.as_coeff_Add()
        sign = -1 if rest.could_extract_minus_sign() else 1
        forms[power] = (
            masks.setdefault(power.base ** (sign * rest), sp.Dummy(positive=True)) ** sign * power.base**whole
        )
    simple = simplified(with_factorials(expr.xreplace(forms), signs), signs)
    product = upright(factored(simple), signs)
    allowance = 16 if sp.denom(simple).is_Add else 4
    if size(product) <= size(simple) + allowance and simple.free_symbols and not expr.has(sp.exp):
        simple = product
    simple = sp.Mul(*primitive_factors(simple, signs)) if simple.is_Mul else simple
    restored = simple.xreplace({mask: power for power, mask in masks.items()})
    return sp.powsimp(restored, combine="exp") if masks else restored


def with_factorials(expr: sp.Expr, signs: Signs) -> sp.Expr:
    """Gamma functions cancelled where they differ by whole numbers, k! for Gamma(k + 1), and one exponential."""
    arguments = sorted((gamma.args[0] for gamma in expr.atoms(sp.gamma)), key=lambda a: a.as_coeff_Add()[0])
    forms = {}
    for argument in arguments:
        least = next(other for other in arguments if (argument - other).is_Integer)
        is_count = signs.is_whole(least) and signs.at_least(least, sp.S.One) and least.as_coeff_Add()[0] == 1
        forms[sp.gamma(argument)] = gamma_ratio(argument, least) * (
            sp.factorial(least - 1) if is_count else sp.gamma(least)
        )
    exponentials, others = sp.sift(sp.Mul.make_args(expr.xreplace(forms)), lambda f: isinstance(f, sp.exp), binary=True)
    exponent = sp.Add(*(factor.args[0] for factor in exponentials))
    return sp.Mul(*others, sp.exp(shortest(sp.factor_terms(exponent), exponent) if exponentials[1:] else exponent))
