"""A sum of logarithms and fractions, grouped as a textbook has it."""

from collections.abc import Callable, Mapping
from itertools import combinations

import sympy as sp
from sympy.simplify.fu import TR10i

from symgen.algebra.indexed import Entry, Index, Over, bind, fresh_index
from symgen.algebra.matrices import Tr
from symgen.algebra.nodes import bottom_up, outermost, size
from symgen.algebra.signs import Signs
from symgen.algebra.tidy import multiplied_out

Tidy = Callable[[sp.Expr], sp.Expr]
Twins = Mapping[sp.Basic, sp.Basic]
"""From each symbol to its counterpart."""


def grouped(expr: sp.Expr, tidy: Tidy, twins: Twins, ratios: bool = True) -> sp.Expr:
    """One sum for each range, and one term for each function.

    Twins are written by their difference where that is shorter. With `ratios`, log a - log b becomes log(a/b).
    """
    bodies: dict[Index, sp.Expr] = {}
    outside = []
    for term in sp.Add.make_args(multiplied_out(expr)):
        sums = [factor for factor in sp.Mul.make_args(term) if isinstance(factor, Over)]
        if len(sums) == 1 and not (term / sums[0]).has(Over):
            index = next((j for j in bodies if j.size == sums[0].index.size), None) or fresh_index(sums[0].index.size)
            bodies[index] = bodies.get(index, 0) + term / sums[0] * sums[0].body.xreplace({sums[0].index: index})
        else:
            outside.append(term)
    total = sp.S.Zero
    for index, body in bodies.items():
        fractions, outside = sp.sift(
            outside, lambda term, j=index: j.size in sp.Mul.make_args(term) and not term.has(Over), binary=True
        )
        inside = grouped(body + sp.Add(*fractions) / index.size, tidy, twins, ratios)
        scale, inside = (
            sp.factor_terms(inside).as_independent(index, as_Add=False) if not inside.is_Add else (1, inside)
        )
        total += scale * bind(Over, inside, index)
    return total + _by_function(sp.Add(*outside), tidy, twins, ratios)


def with_upright_logs(expr: sp.Expr, signs: Signs) -> sp.Expr:
    """-(1 - p) log(1 - p) for (p - 1) log(1 - p), and a ratio turned over where that saves a minus sign."""

    def rule(node: sp.Expr) -> sp.Expr:
        logs, others = sp.sift(sp.Mul.make_args(node), lambda factor: isinstance(factor, sp.log), binary=True)
        if len(logs) != 1 or not any(factor.is_Add for factor in others):
            return node
        inside, factors = (
            sp.Mul(*primitive_factors(logs[0].args[0], signs)),
            primitive_factors(sp.Mul(*others), signs),
        )
        if factors[0] < 0 and all(part.free_symbols for part in sp.fraction(inside)):
            inside, factors[0] = 1 / inside, -factors[0]
        return sp.Mul(*factors, sp.log(inside, evaluate=False))

    return bottom_up(expr, rule)


def primitive_factors(product: sp.Expr, signs: Signs) -> list[sp.Expr]:
    """A number, and then the other factors, each bracket positive and with whole coefficients."""
    number, rest = product.as_coeff_Mul()
    factors = []
    for base, power in (factor.as_base_exp() for factor in sp.Mul.make_args(rest)):
        if base.is_Add and power.is_Integer:
            content, base = base.primitive()
            sign = signs.of(base) or 1
            number, base = number * (sign * content) ** power, sign * base
        factors.append(base**power)
    return [number, *factors]


def _by_function(expr: sp.Expr, tidy: Tidy, twins: Twins, ratios: bool) -> sp.Expr:
    groups: dict[sp.Expr, sp.Expr] = {}
    paired = {part for pair in _pairs_in(expr, twins) for part in pair}
    for term in sp.Add.make_args(TR10i(expr) if expr.has(sp.cos) else expr):
        keys = [factor for factor in sp.Mul.make_args(term) if _is_function(factor, paired)]
        logs = [key for key in keys if isinstance(key, sp.log)]
        keys = logs if len(logs) == 1 else keys
        key = _one_power(sp.Mul(*keys), tidy)
        groups[key] = groups.get(key, 0) + sp.Mul(*(factor for factor in sp.Mul.make_args(term) if factor not in keys))
    groups = {key: _coefficient(total, tidy, twins) for key, total in groups.items()}
    for a, b in combinations(sorted((key for key in groups if isinstance(key, sp.log)), key=_log_order), 2):
        if a not in groups or b not in groups or groups[b] == 0 or not ratios:
            continue
        power = tidy(groups[b] / groups[a])
        both_numbers = a.is_number and b.is_number
        if (power == -1 and a.is_number == b.is_number) or (both_numbers and power.is_Integer and abs(power) < 4):
            scale, ratio = groups.pop(a), a.args[0] * b.args[0] ** power
            scale, ratio = (-scale, 1 / ratio) if _is_negative(scale, groups.pop(b)) and power < 0 else (scale, ratio)
            key = sp.log(ratio, evaluate=False)
            groups[key] = groups.get(key, 0) + scale
    return sp.Add(*(key * coefficient for key, coefficient in groups.items()))


def _is_function(factor: sp.Expr, paired: set[sp.Expr]) -> bool:
    base, power = factor.as_base_exp()
    return (isinstance(base, sp.Function | Tr) and base not in paired) or not power.is_Number


def _one_power(product: sp.Expr, tidy: Tidy) -> sp.Expr:
    """exp(a - b) and (a/b)^k, which do not overflow where their factors would."""
    tilts, rest = sp.sift(sp.Mul.make_args(product), lambda factor: isinstance(factor, sp.exp), binary=True)
    powers = [factor for factor in rest if factor.is_Pow and not factor.exp.is_Number]
    if len(powers) == 2 and powers[0].exp == -powers[1].exp:
        up, down = sorted(powers, key=lambda power: power.exp.could_extract_minus_sign())
        rest = [
            *(factor for factor in rest if factor not in powers),
            sp.Pow(up.base / down.base, up.exp, evaluate=False),
        ]
    return sp.Mul(*rest, *([sp.exp(tidy(sp.Add(*(tilt.args[0] for tilt in tilts))))] if tilts[1:] else tilts))


def _is_negative(scale: sp.Expr, opposite: sp.Expr) -> bool:
    """Whether its opposite reads better: 1 - p, not p - 1."""
    if scale.is_Add:
        return bool(scale.as_coeff_Add()[0] < 0)
    return bool(scale.could_extract_minus_sign() and not opposite.could_extract_minus_sign())


def _log_order(log: sp.Expr) -> tuple[bool, int, str]:
    return not log.has(sp.pi), size(log), str(log)


def _coefficient(total: sp.Expr, tidy: Tidy, twins: Twins) -> sp.Expr:
    back = {}
    for first, second in _pairs_in(total, twins):
        gap = sp.Dummy(real=True)
        shifted = multiplied_out(total.xreplace({first: second + gap}))
        if len(sp.Add.make_args(shifted)) < len(sp.Add.make_args(total)):
            total, back[gap] = shifted, first - second
    number, rest = total.as_coeff_Add()
    return min(number + tidy(rest), tidy(total), key=lambda form: size(form) - 3 * form.is_Add * bool(number)).xreplace(
        back
    )


def _pairs_in(expr: sp.Expr, twins: Twins) -> list[tuple[sp.Expr, sp.Expr]]:
    """The numbers, entries and inner products that are there with their counterparts."""
    parts = outermost(expr, (sp.Symbol, Entry, Tr))
    return [(part, twin) for part in parts if (twin := part.xreplace(twins)) != part and twin in parts]
