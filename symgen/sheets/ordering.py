"""The order in which a textbook writes terms and factors, and which way round it writes a difference."""

import re
from typing import Any

import sympy as sp

from symgen.record.written import Indicator, InOrder, Iterate, Ordered, Words
from symgen.sheets.factors import Power, SignedTerm, addends, common_denominator, holds_sum, negated, product_of, split
from symgen.sheets.names import DisplayNames

SYMBOLS = (sp.Symbol, sp.Indexed, Ordered, Iterate)
_LONGEST_CONSTANT = 16
ODD = (sp.sin, sp.tan, sp.sinh, sp.tanh, sp.sign)


def ordered_terms(total: sp.Expr, names: DisplayNames) -> list[sp.Expr]:
    if isinstance(total, InOrder):
        whole = ([part] if common_denominator(part) > 1 else ordered_terms(part, names) for part in total.args)
        return [term for terms in whole for term in terms]
    parts = _gather_constant_logs(addends(total))
    has_plain_symbol = any(_is_monomial(part) for part in parts if not part.is_number)
    has_constant = any(isinstance(p, SYMBOLS) and not (names.is_size(p) or names.holds_data(p)) for p in parts)
    signs = {part: _reads_negative(part, names) for part in parts}

    def rank(part: sp.Expr) -> tuple[Any, ...]:
        # alpha + 1 and r + x, but 1 + exp(-x).
        trails = bool(part.is_Number and has_plain_symbol)
        summed = holds_sum(part)
        bracketed = any(isinstance(base, sp.Add) and holds_sum(base) for base, _ in split(part).powers)
        constant = all(names.is_size(symbol) for symbol in part.free_symbols)
        # a + n: a prior's count, and then the sample's.
        counts = has_constant and _is_monomial(part) and constant and not part.is_number
        shape = (names.holds_data(part), counts, not constant, _size(part), _spelling(part))
        rooted = any(exponent == sp.S.Half and base.is_Add for base, exponent in split(part).powers)
        return isinstance(part, Words), rooted, summed, signs[part], bracketed, trails, *shape

    parts.sort(key=rank)
    if by_degree := _by_falling_degree(parts, names):
        return parts if signs[by_degree[0]] else by_degree
    if signs[parts[0]]:
        if _is_monomial(parts[0]) and parts[1:] and all(isinstance(part, sp.Sum) for part in parts[1:]):
            return [*parts[1:], parts[0]]  # A count is taken from the totals.
        for place, part in enumerate(parts):
            if not signs[part] and _may_lead(part, len(parts), names):
                return [part, *parts[:place], *parts[place + 1 :]]
    return parts


def factor_rank(power: Power, names: DisplayNames) -> tuple[Any, ...]:
    is_kernel = names.holds_data(power.base) or names.holds_data(power.exponent)
    return _factor_class(power, names), is_kernel, _size(power.base), _spelling(power.base)


def orient(term: SignedTerm, names: DisplayNames, leads: bool) -> None:
    """Turn brackets round: (-r - m) always, (mu - x) where that is free or removes a leading minus."""
    for place, (base, exponent) in enumerate(term.powers):
        if isinstance(base, sp.Add) and exponent.is_Integer:
            all_negative = all(split(part).negative for part in addends(base))
            if all_negative or (exponent.is_even and is_backwards(base, names)):
                _turn(term, place, negated(base))
        elif isinstance(base, ODD) and exponent == 1 and is_backwards(base.args[0], names):
            _turn(term, place, base.func(negated(base.args[0]), evaluate=False))
    for place, (base, exponent) in enumerate(term.powers):
        if not (term.negative and leads and exponent.is_Integer and exponent.is_odd):
            continue
        if isinstance(base, sp.Sum) and is_backwards(base.function, names):
            # Sum's own constructor would rewrite the body.
            _turn(term, place, sp.Expr.__new__(sp.Sum, negated(base.function), *base.limits))
        elif is_backwards(base, names) or (exponent < 0 and _ends_in_minus_number(base)):
            _turn(term, place, negated(base))


def is_backwards(expr: sp.Expr, names: DisplayNames) -> bool:
    """Whether data are taken from a parameter, as in mu - x."""
    if not isinstance(expr, sp.Add):
        return False
    added = [part for part in addends(expr) if not split(part).negative]
    taken = [part for part in addends(expr) if split(part).negative]
    if any(part.is_number or names.is_size(part) for part in added):
        return False
    if len(taken) == 1 and isinstance(_unsigned(taken[0]), SYMBOLS) and names.holds_data(taken[0]):
        # The response leads a residual: y - a - b x.
        return not any(isinstance(part, SYMBOLS) and names.holds_data(part) for part in added)
    return any(map(names.holds_data, taken)) and not any(map(names.holds_data, added))


def _turn(term: SignedTerm, place: int, opposite: sp.Expr) -> None:
    exponent = term.powers[place].exponent
    term.powers[place] = Power(opposite, exponent)
    term.negative ^= bool(exponent.is_odd)


def _ends_in_minus_number(expr: sp.Expr) -> bool:
    return isinstance(expr, sp.Add) and any(part.is_Number and part < 0 for part in expr.args)


def _reads_negative(part: sp.Expr, names: DisplayNames) -> bool:
    term = split(part)
    turned = [
        exponent
        for base, exponent in term.powers
        if isinstance(base, sp.Add) and exponent.is_Integer and all(split(p).negative for p in addends(base))
    ]
    odd = [base for base, exponent in term.powers if isinstance(base, ODD) and exponent == 1]
    turned += [1 for function in odd if is_backwards(function.args[0], names)]
    return term.negative ^ bool(sum(turned) % 2)


def _may_lead(part: sp.Expr, count: int, names: DisplayNames) -> bool:
    """A term with a sum comes first only as a fraction, or as the plain total or mean in a difference."""
    if isinstance(part, Words):
        return False
    powers = split(part).powers
    if any(holds_sum(base) and exponent.is_negative for base, exponent in powers):
        return True
    return count == 2 and all(holds_sum(b) or (names.is_size(b) and e == -1) for b, e in powers)


def _unsigned(part: sp.Expr) -> sp.Expr:
    return product_of(split(part).powers)


def _is_monomial(part: sp.Expr) -> bool:
    return all(isinstance(base, SYMBOLS) and exponent == 1 for base, exponent in split(part).powers)


def _size(expr: sp.Expr) -> int:
    if isinstance(expr, (*SYMBOLS, sp.MatrixSymbol)):
        return 1
    return 0 if expr.is_Number else sum(map(_size, expr.args)) + (not isinstance(expr, sp.Mul))


def _spelling(expr: sp.Expr) -> list[str]:
    """Numbers are padded, so that b_2 comes before b_10."""
    names = (symbol.name for symbol in expr.atoms(sp.Symbol, sp.MatrixSymbol))
    return sorted(re.sub("[0-9]+", lambda digits: digits[0].zfill(6), name) for name in names)


def _by_falling_degree(parts: list[sp.Expr], names: DisplayNames) -> list[sp.Expr]:
    """The terms of a polynomial in one parameter, or in a lone statistic, if that is what they are."""
    if len(parts) < 3 or any(map(holds_sum, parts)):
        return []
    powers = {part: split(part).powers for part in parts}
    squared = {b for p in parts for b, e in powers[p] if b.is_Symbol and e.is_Integer and e > 1}
    if len(squared) != 1:
        return []
    unknown = squared.pop()
    if names.holds_data(unknown) and sp.Tuple(*parts).free_symbols != {unknown}:
        return []
    held = [power for part in parts for power in powers[part] if product_of([power]).has(unknown)]
    if not all(base == unknown and exponent.is_Integer and exponent > 0 for base, exponent in held):
        return []
    return sorted(parts, key=lambda part: -sum(e for b, e in powers[part] if b == unknown))


def _gather_constant_logs(parts: list[sp.Expr]) -> list[sp.Expr]:
    """c log 2 + c log pi is c log(2 pi), and 3c log 2 + c log pi is c log(8 pi)."""
    groups: dict[tuple[Any, ...], list[tuple[sp.Expr, sp.Rational, sp.Expr]]] = {}
    kept = []
    beside_pi = {tuple(_split_log(term)[1]) for term in map(split, parts) if _split_log(term)[0] == sp.pi}
    for part in parts:
        value, others = _split_log(term := split(part))
        if value is None:
            kept.append(part)
            continue
        key = (None if tuple(others) in beside_pi else term.coefficient, *others)
        groups.setdefault(key, []).append((part, -term.coefficient if term.negative else term.coefficient, value))
    for (_, *powers), logs in groups.items():
        unit = sp.gcd([abs(weight) for _, weight, _ in logs]) * (-1 if all(weight < 0 for _, weight, _ in logs) else 1)
        inside = sp.Mul(*(value ** (weight / unit) for _, weight, value in logs))
        if logs[1:] and len(str(inside)) <= _LONGEST_CONSTANT:
            kept.append(sp.Mul(unit, product_of(powers), sp.log(inside, evaluate=False), evaluate=False))
        else:
            kept += [part for part, _, _ in logs]
    return kept


def _split_log(term: SignedTerm) -> tuple[sp.Expr | None, list[Power]]:
    """The positive number whose logarithm is a factor, if one is, and the other factors."""
    logs = [p for p in term.powers if isinstance(p.base, sp.log) and p.base.is_number and p.exponent == 1]
    if len(logs) != 1 or not logs[0].base.args[0].is_positive or term.matrices:
        return None, term.powers
    return logs[0].base.args[0], [power for power in term.powers if power != logs[0]]


def _factor_class(power: Power, names: DisplayNames) -> int:
    base, exponent = power
    is_root = exponent in (sp.S.Half, -sp.S.Half)
    tests = (
        (0, base.is_Number and exponent == 1),
        (12, holds_sum(base) and not isinstance(base, sp.Add) and exponent == 1),
        (7, holds_sum(base) and isinstance(base, sp.Add)),
        (11, holds_sum(base) or isinstance(base, Indicator | sp.Piecewise)),
        (8, base == sp.E and not exponent.is_number),
        (1, base.is_number and not isinstance(base, sp.Function)),
        (6, isinstance(base, sp.Indexed) and base.base.name.startswith("chi^")),
        (2, isinstance(base, sp.Indexed) and base.indices[-1].is_Mul),  # A point such as z_(alpha/2) leads.
        (2, isinstance(base, sp.binomial) or names.is_size(base)),
        (3, isinstance(base, SYMBOLS) and not is_root),
        (4, is_root),
        (5, isinstance(base, sp.Add | sp.Mul)),
        (9, isinstance(base, sp.Trace)),
        (10, isinstance(base, sp.log | sp.loggamma | sp.sin | sp.cos | sp.tan)),
    )
    return next((rank for rank, holds in tests if holds), 6)
