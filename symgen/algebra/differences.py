"""The difference between two members' terms, in a textbook's shape: ratios under logarithms, common factors outside."""

import sympy as sp

from symgen.algebra.indexed import Over, bind, fresh_index
from symgen.algebra.matrices import is_matrix, word
from symgen.algebra.nodes import size
from symgen.algebra.tidy import factored


def gathered(total: sp.Expr) -> sp.Expr:
    if is_matrix(total):
        return _common_left_factor(total)
    sums: dict[sp.Expr, list[sp.Expr]] = {}
    logs: dict[sp.Expr, sp.Expr] = {}
    rest = []
    for term in sp.Add.make_args(total):
        inner, outer = sp.sift(sp.Mul.make_args(term), lambda f: isinstance(f, Over | sp.log), binary=True)
        scale = sp.Mul(*outer)
        if len(inner) != 1:
            rest.append(term)
        elif isinstance(inner[0], Over):
            sums.setdefault(inner[0].index.size, []).append(term)
        else:
            sign = -1 if scale.could_extract_minus_sign() else 1
            logs[sign * scale] = logs.get(sign * scale, sp.S.One) * inner[0].args[0] ** sign
    return sp.Add(
        *map(_one_sum, sums.values()), *(_logarithm(scale, ratio) for scale, ratio in logs.items()), _over_one_bar(rest)
    )


def _logarithm(scale: sp.Expr, ratio: sp.Expr) -> sp.Expr:
    above, below = sp.fraction(ratio)
    return -scale * sp.log(below) if above == 1 else scale * sp.log(ratio)


def _over_one_bar(terms: list[sp.Expr]) -> sp.Expr:
    """Terms with the same denominator as one fraction."""
    groups: dict[sp.Expr, list[sp.Expr]] = {}
    for term in terms:
        above, below = sp.fraction(term)
        groups.setdefault(below, []).append(above)
    merged = [
        sp.Add(*above) / below if not below.is_number else sp.Add(*(a / below for a in above))
        for below, above in groups.items()
    ]
    total = sp.Add(*merged)
    return product if size(product := factored(total)) < size(total) - 2 else total


def _one_sum(terms: list[sp.Expr]) -> sp.Expr:
    index, bodies = None, []
    for term in terms:
        (inner,), outer = sp.sift(sp.Mul.make_args(term), lambda f: isinstance(f, Over), binary=True)
        index = index or fresh_index(inner.index.size)
        bodies += [sp.Mul(*outer, part) for part in sp.Add.make_args(inner.body.xreplace({inner.index: index}))]
    assert index is not None
    return bind(Over, gathered(sp.Add(*bodies)), index)


def _common_left_factor(total: sp.Expr) -> sp.Expr:
    """A b - A c as A (b - c)."""
    words = [word(term) for term in sp.Add.make_args(total)]
    scale = words[0][0] * (-1 if words[0][0].could_extract_minus_sign() else 1)
    if (
        len(words) < 2
        or scale.is_number
        and len(words[0][1]) < 2
        or any(own / scale not in (1, -1) for own, _ in words)
    ):
        return total
    left = words[0][1][:1] if all(len(factors) > 1 and factors[0] == words[0][1][0] for _, factors in words) else []
    bracket = sp.Add(*(own / scale * sp.Mul(*factors[len(left) :]) for own, factors in words))
    return sp.Mul(scale, *left, bracket) if left or scale != 1 else total
