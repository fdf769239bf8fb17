"""Sums, products, fractions and powers."""

import mpmath
import sympy as sp

from symgen.record.written import Bracketed, Indicator
from symgen.sheets import tree
from symgen.sheets.factors import (
    Power,
    SignedTerm,
    common_denominator,
    gather_bases,
    gather_conjugates,
    gather_powers,
    gather_roots,
    holds_sum,
    is_scalar_trace,
    restore_fractions,
    split,
)
from symgen.sheets.functions import TRIGONOMETRIC
from symgen.sheets.linear import linear
from symgen.sheets.names import DIFFERENTIAL
from symgen.sheets.ordering import factor_rank, ordered_terms, orient
from symgen.sheets.tree import Fence, Fraction, Glyph, Infix, Node, Radical, Scripts, items_of, row
from symgen.sheets.typesetter import Typesetter
from symgen.sheets.widths import typeset_width

LONGEST_EXPONENT = 6.5
"""In ems. Beyond it e^x becomes exp(x)."""


def number(value: sp.Expr) -> Node:
    """An integer, a float or infinity, without its sign."""
    if value.is_Integer:
        return Glyph(str(value), "number")
    if not value.is_Float:
        return Glyph("∞") if value == sp.oo else Glyph("NaN", "name")
    digits, _, exponent = mpmath.nstr(mpmath.mpmathify(value), 6, min_fixed=-5, max_fixed=6).partition("e")
    digits = digits.removesuffix(".0")
    if not exponent:
        return Glyph(digits, "number")
    size = Glyph(str(abs(int(exponent))), "number")
    scale = Scripts(Glyph("10", "number"), sup=row(tree.NEGATIVE, size) if int(exponent) < 0 else size)
    return row(Glyph(digits, "number"), Infix("×", "times"), scale)


def total(notation: Typesetter, expr: sp.Expr) -> Node:
    items: list[Node] = []
    for part in [expr] if common_denominator(expr) > 1 else ordered_terms(expr, notation.names):
        term = split(part)
        orient(term, notation.names, leads=not items and not isinstance(expr, sp.Add))
        gather_bases(term)
        restore_fractions(term)
        gather_conjugates(term)
        gather_powers(term, notation.names.vocabulary.size)
        gather_roots(term)
        if items:
            items.append(tree.MINUS if term.negative else tree.PLUS)
        elif term.negative:
            items.append(tree.NEGATIVE)
        body = _unsigned(notation, term)
        items.append(tree.grouped(body) if items or isinstance(expr, sp.Add) else body)
    return row(*items)


def _unsigned(notation: Typesetter, term: SignedTerm) -> Node:
    above = [power for power in term.powers if not _goes_below(power, term)]
    below = [power.inverse() for power in term.powers if _goes_below(power, term)]
    above += [Power(sp.Integer(term.coefficient.p), sp.S.One)] if term.coefficient.p != 1 else []
    below += [Power(sp.Integer(term.coefficient.q), sp.S.One)] if term.coefficient.q != 1 else []
    for powers in (above, below):
        powers.sort(key=lambda power: factor_rank(power, notation.names))
    # A bare 1x1 product would run into a neighbouring matrix product.
    words = len(term.matrices) + sum(is_scalar_trace(base) and exponent == 1 for base, exponent in above)
    before: list[Node] = []
    top: list[Node] = []
    after: list[Node] = []
    for power in above:
        node = _power(notation, power)
        if words > 1 and is_scalar_trace(power.base) and power.exponent == 1:
            node = Fence(node)
        if below and isinstance(node, Radical) and tree.is_tall(node) and not holds_sum(power.base):
            before.append(node)
        else:
            (after if not below or _stands_beside(notation, power, node, below) else top).append(node)
    if below:
        is_number = not top and all(power.base.is_Number for power in below)
        if len(top) == 1 and isinstance(top[0], Fence) and any(isinstance(base, Bracketed) for base, _ in above):
            top = [top[0].body] if top[0].left in "([" and tree.is_loose(top[0].body) else top
        fraction = Fraction(product(top), product([_power(notation, power) for power in below]))
        before.insert(0 if is_number else len(before), fraction)
    return product([*before, *after, *map(notation.layout, term.matrices)])


def _goes_below(power: Power, term: SignedTerm) -> bool:
    base, exponent = power
    if base == sp.E or isinstance(exponent, sp.Add) or not split(exponent).negative:
        return False
    if exponent.is_Number:
        return True
    # lambda^-k alone, and (1 + x)^(-1/k) anywhere, read better than a fraction.
    alone = len(term.powers) == 1 and term.coefficient.q == 1
    return not alone and not any(inner.is_negative for _, inner in split(exponent).powers)


def _stands_beside(notation: Typesetter, power: Power, node: Node, below: list[Power]) -> bool:
    """Whether a factor follows the fraction instead of joining its numerator."""
    base, exponent = power
    holds_data = notation.names.holds_data
    if isinstance(base, Indicator | sp.Piecewise):
        return True
    if any(holds_sum(divisor) or type(divisor) is type(base) is sp.gamma for divisor, _ in below):
        return False
    if isinstance(base, sp.Add) and exponent == 1 and any(isinstance(divisor, sp.Add) for divisor, _ in below):
        return tree.is_tall(node) and not holds_sum(base) or any(isinstance(n, Fraction) for n in tree.walk(node))
    if holds_sum(base) or isinstance(base, sp.Trace) or (base == sp.E and tree.is_call(node)):
        return True
    if tree.is_tall(node):
        return True
    if isinstance(base, sp.log | sp.loggamma | sp.polygamma):
        return all(divisor.is_number for divisor, _ in below) and not any(d.has(sp.log) for d, _ in below)
    # The normalising constant stands before the kernel.
    is_kernel = not exponent.is_number and (holds_data(base) or holds_data(exponent))
    return is_kernel and not any(holds_data(part) for divisor in below for part in divisor)


def _power(notation: Typesetter, power: Power) -> Node:
    base, exponent = power
    if exponent == 1:
        is_digits = base.is_Number and not base.is_extended_negative and (base.is_Integer or not base.is_Rational)
        return number(base) if is_digits else notation.layout(base)
    if base == sp.E:
        return _exponential(notation.layout(exponent))
    if exponent == sp.S.Half:
        return Radical(notation.layout(base))
    shown, above = notation.layout(base), linear(notation.layout(exponent))
    if exponent.is_Integer and exponent > 1:
        match items_of(shown):
            case (Scripts(head, below, Glyph(digits, "number")),) if isinstance(base, sp.Symbol | sp.Indexed):
                # A parameter that is shown as sigma^2 has the square sigma^4.
                return Scripts(head, below, number(int(digits) * exponent))
            case (Glyph(name, "operator") as operator, *argument) if name in TRIGONOMETRIC:
                return row(Scripts(operator, sup=above), *argument)
    return tree.raised(shown, above)


def _exponential(exponent: Node) -> Node:
    flat = linear(exponent)
    kinds = {type(node) for node in tree.walk(flat)}
    is_cramped = tree.BigOperator in kinds or (tree.is_tall(exponent) and Fence in kinds)
    if is_cramped or typeset_width(flat) > LONGEST_EXPONENT:
        return row(Glyph("exp", "operator"), Fence(exponent))
    return Scripts(Glyph("e", "letter"), sup=flat)


def product(factors: list[Node]) -> Node:
    """Factors side by side, none of which can be read as reaching into the next."""
    if len(factors) < 2:
        return factors[0] if factors else tree.ONE
    factors = [tree.grouped(factor) for factor in factors]
    several_sums = sum(isinstance(items_of(factor)[0], tree.BigOperator) for factor in factors) > 1
    items: list[Node] = []
    for place, factor in enumerate(factors, start=1):
        if _reaches_right(factor) and (place < len(factors) or several_sums):
            factor = _closed(factor)
        items += [_between(items[-1], factor), factor] if items else [factor]
    return row(*items)


def _reaches_right(factor: Node) -> bool:
    return tree.is_open(factor) or (isinstance(factor, tree.Grid) and factor.kind == "cases")


def _closed(factor: Node) -> Node:
    match items_of(factor):
        case (Glyph(style="operator") as operator, tree.APPLY, argument) if not isinstance(argument, Fence):
            return row(operator, Fence(argument))
    return Fence(factor)


def _between(left: Node, right: Node) -> Node:
    last, first = items_of(left)[-1], items_of(right)[0]
    first = first.base if isinstance(first, Scripts) else first
    is_digit = isinstance(first, Glyph) and first.style == "number"
    looks_numeric = isinstance(first, Fraction) or isinstance(first, Glyph) and first.text == "1"
    after_digit = isinstance(last, Glyph) and last.style == "number"
    if is_digit or (looks_numeric and (after_digit or isinstance(last, Radical | Fraction) and _is_numeral(first))):
        # A dot between decimals would look like a third decimal point.
        has_point = any(isinstance(side, Glyph) and "." in side.text for side in (last, first))
        return Infix("×" if has_point or _is_numeral(left) and isinstance(right, Glyph) else "·", "times")
    if isinstance(first, tree.BigOperator) or (isinstance(first, Glyph) and first.style == "operator"):
        return tree.TIMES
    crowded = isinstance(last, Radical) or last == Glyph("!") or DIFFERENTIAL in items_of(left)
    return tree.THIN if crowded or _is_word(last) or _is_word(first) else tree.TIMES


def _is_numeral(node: Node) -> bool:
    return all(part.style == "number" for part in tree.walk(node) if isinstance(part, Glyph))


def _is_word(node: Node) -> bool:
    if isinstance(node, Scripts | tree.Accent):
        return _is_word(tree.children(node)[0])
    return isinstance(node, Glyph) and node.style in ("name", "bold name")
