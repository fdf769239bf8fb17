"""Means over the rows: take them, and part what is inside into coefficients times statistics."""

from collections.abc import Collection

import sympy as sp

from symgen.algebra.indexed import Over, over, under_binders
from symgen.algebra.matrices import Tr, is_column, is_row, normal, product, trace, transpose, word
from symgen.algebra.nodes import Avg, Statistic, holds, mean_of, varies
from symgen.algebra.tidy import collected, factored, multiplied_out

Terms = dict[sp.Expr, sp.Expr]


def average(expr: sp.Expr, keep: Collection[sp.Expr] = ()) -> sp.Expr:
    """The mean over the rows, with constants outside. A residual in the symbols of `keep` stays whole."""
    return sp.Add(*(_mean(term, keep) for term in sp.Add.make_args(expr)))


def _mean(term: sp.Expr, keep: Collection[sp.Expr]) -> sp.Expr:
    if not varies(term):
        return term
    scalar, matrices = word(normal(term))
    rows, constants = sp.sift(_factors(scalar), varies, binary=True)
    if matrices:
        return sp.Mul(*constants, _matrix_mean(sp.Mul(*rows), matrices, keep))
    body = sp.Mul(*rows)
    if sum(factor.as_base_exp()[0].is_Add for factor in rows) > 1 and not varies(ratio := factored(body)):
        return sp.Mul(*constants, ratio)
    sums, others = sp.sift(rows, lambda factor: isinstance(factor, Over), binary=True)
    if len(sums) == 1:
        inside, index = sums[0].opened()
        return _times_each(sp.Mul(*constants), over(_mean(sp.Mul(*others, inside), keep), index))
    if isinstance(body, Tr) and sum(map(varies, word(body.args[0])[1])) == 1:
        return sp.Mul(*constants, trace(_mean(body.args[0], keep)))
    if body.is_Add and not _is_residual(body, keep):
        inside = average(body, keep)
        return _times_each(sp.Mul(*constants), inside) if holds(body, keep) else sp.Mul(*constants, inside)
    if body.is_Add and _leads_with_minus(body):
        return sp.Mul(-1, *constants, Avg(-body))
    return sp.Mul(*constants, mean_of(body))


def _is_residual(bracket: sp.Expr, parameters: Collection[sp.Expr]) -> bool:
    """Whether it reads as data less a fitted value, such as x - mu or y - a - b z."""
    plain = [term for term in bracket.args if varies(term) and not holds(term, parameters)]
    return holds(bracket, parameters) and len(plain) == 1 and abs(plain[0].as_coeff_Mul()[0]) == 1


def _matrix_mean(weight: sp.Expr, factors: list[sp.Expr], keep: Collection[sp.Expr]) -> sp.Expr:
    """The constant matrices at either end go outside."""
    moving = [k for k, factor in enumerate(factors) if varies(factor)]
    if not moving:
        return product(average(weight), *factors)
    middle = sp.Mul(weight, *factors[moving[0] : moving[-1] + 1])
    if middle.is_Add and not holds(middle, keep):
        return product(*factors[: moving[0]], average(middle), *factors[moving[-1] + 1 :])
    mean = transpose(mean_of(transpose(middle))) if is_row(middle) and not is_column(middle) else mean_of(middle)
    return product(*factors[: moving[0]], mean, *factors[moving[-1] + 1 :])


def _times_each(coefficient: sp.Expr, total: sp.Expr) -> sp.Expr:
    return sp.Add(*(coefficient * term for term in sp.Add.make_args(total)))


def _leads_with_minus(bracket: sp.Expr) -> bool:
    """Whether a bracket reads mu - x, where one would write x - mu."""
    rows = [term for term in bracket.args if varies(term)]
    lead = min(rows, key=lambda term: (len(term.free_symbols), sp.default_sort_key(term.as_coeff_Mul()[1])))
    return bool(lead.as_coeff_Mul()[0].is_negative)


def _factors(term: sp.Expr) -> list[sp.Expr]:
    """The factors, with (x/s)**k as x**k and s**-k, and each bracket in one standard form."""
    factors: list[sp.Expr] = []
    for factor in sp.Mul.make_args(term):
        base, power = factor.as_base_exp()
        if not varies(factor) or factor.is_Add and len(sp.Mul.make_args(term)) == 1:
            factors.append(factor)
        elif base.is_Mul and sum(not part.is_nonnegative for part in map(_root_of, base.args)) <= 1:
            factors += [_root_of(part) ** (part.as_base_exp()[1] * power) for part in base.args]
        elif base.is_Add and power.is_Integer and varies(base):
            content, bracket = base.primitive()
            if _leads_with_minus(bracket) and power.is_positive and not bracket.as_coeff_Add()[0].is_positive:
                content, bracket = -content, -bracket
            factors += [content**power, bracket**power]
        else:
            factors.append(factor)
    return factors


def _root_of(part: sp.Expr) -> sp.Expr:
    return part.as_base_exp()[0]


def reaverage(expr: sp.Expr, keep: Collection[sp.Expr] = ()) -> sp.Expr:
    """Restore the standard form of every mean, after a substitution or a derivative."""
    expr = under_binders(expr, lambda node: _mean(node.body, keep) if isinstance(node, Avg) else node)
    return collected(normal(expr), lambda factor: isinstance(factor, Statistic))


def separate(expr: sp.Expr, symbols: Collection[sp.Expr]) -> Terms:
    """Write a row's expression as the sum of key * value, with the symbols in the keys and the data in the values.

    What cannot be parted, such as log(1 + (x - mu)**2), stays in a value.
    """
    if not holds(expr, symbols):
        return {sp.S.One: expr}
    if not varies(expr):
        terms: Terms = {}
        for term in sp.Add.make_args(expr):
            inside, outside = sp.sift(sp.Mul.make_args(term), lambda f: holds(f, symbols), binary=True)
            terms = _added(terms, {sp.Mul(*inside): sp.Mul(*outside)})
        return terms
    if expr.is_Add:
        terms = {}
        for term in expr.args:
            terms = _added(terms, separate(term, symbols))
        return terms
    if (expanded := _by_addition_formula(expr, symbols)) != expr:
        return separate(expanded, symbols)
    factors = _separable_factors(expr, symbols)
    if len(factors) == 1:
        return {sp.S.One: expr}
    terms = {sp.S.One: sp.S.One}
    for factor in factors:
        grown: Terms = {}
        for key, value in separate(factor, symbols).items():
            grown = _added(grown, {key * other: value * rest for other, rest in terms.items()})
        terms = grown
    return terms


def _added(first: Terms, second: Terms) -> Terms:
    total = dict(first)
    for key, value in second.items():
        number, key = key.as_coeff_Mul()
        total[key] = total.get(key, sp.S.Zero) + number * value
    return {key: value for key, value in total.items() if value != 0}


def _by_addition_formula(expr: sp.Expr, symbols: Collection[sp.Expr]) -> sp.Expr:
    if isinstance(expr, sp.sin | sp.cos):
        rows, rest = (sp.Add(*part) for part in sp.sift(_terms(expr.args[0]), varies, binary=True))
        if rest != 0 and not holds(rows, symbols):
            if isinstance(expr, sp.cos):
                return sp.cos(rows) * sp.cos(rest) - sp.sin(rows) * sp.sin(rest)
            return sp.sin(rows) * sp.cos(rest) + sp.cos(rows) * sp.sin(rest)
    return expr


def _terms(expr: sp.Expr) -> tuple[sp.Expr, ...]:
    return sp.Add.make_args(multiplied_out(expr))


def _separable_factors(expr: sp.Expr, symbols: Collection[sp.Expr]) -> list[sp.Expr]:
    if expr.is_Mul:
        return list(expr.args)
    base, power = expr.as_base_exp()
    if power.is_Integer and 1 < power <= 8:
        return [base] * int(power)
    if base.is_Mul:
        return _factors(expr)
    if varies(power) and not varies(base):
        rows, rest = (sp.Add(*part) for part in sp.sift(_terms(power), varies, binary=True))
        if rest != 0:
            return [base**rows, base**rest]
    return [expr]


def open_averages(expr: sp.Expr, symbols: Collection[sp.Expr]) -> sp.Expr:
    """Bring the symbols outside every mean, as far as algebra can."""

    def rule(node: sp.Expr) -> sp.Expr:
        if isinstance(node, Avg) and holds(node, symbols) and node.is_commutative:
            return sp.Add(*(key * average(value) for key, value in separate(node.body, symbols).items()))
        return node

    return under_binders(expr, rule)


def is_inside(expr: sp.Expr, symbols: Collection[sp.Expr]) -> bool:
    """Whether some statistic holds one of the symbols."""
    return any(holds(statistic, symbols) for statistic in expr.atoms(Statistic))


def linear_parts(row: sp.Expr) -> Terms:
    """A row's expression as the sum of value * key: each key a product of the data's functions, or 1."""
    constants = {symbol for symbol in row.free_symbols if not varies(symbol)}
    parts: Terms = {}
    for coefficient, value in separate(row, constants).items():
        for term in _terms(value):
            rows, rest = sp.sift(_factors(term), varies, binary=True)
            parts = _added(parts, {sp.Mul(*rows): sp.Mul(coefficient, *rest)})
    return parts
