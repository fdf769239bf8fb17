"""The sign oracle: map each range onto positive symbols, factor, and read the signs."""

from collections.abc import Mapping
from contextlib import suppress
from fractions import Fraction
from functools import reduce
from operator import add, mul
from random import Random

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Binder, Entry, Index, Over, Switch
from symgen.algebra.matrices import Det, Tr, is_definite, is_matrix, is_semidefinite, word
from symgen.algebra.nodes import (
    Avg,
    Greatest,
    Least,
    Part,
    Reduction,
    Statistic,
    Stirling,
    at,
    outermost,
    size,
    terms_when_expanded,
    varies,
)
from symgen.algebra.spaces import SIDES, Space
from symgen.algebra.tails import Phi

_TRIED_POINTS = 6
MAX_SIZE = 160
"""Larger expressions get no verdict, which bounds the work."""
MAX_TERMS = 2000
"""Nor do polynomials that may expand to more terms."""
MAX_DEGREE = 24
"""A higher power is taken as one unknown."""
MAX_POINTS = 50

Range = tuple[sp.Expr, sp.Expr]
_LINE: Range = (-sp.oo, sp.oo)
_BY_SIGN: dict[int | None, Range] = {1: (sp.S.Zero, sp.oo), -1: (-sp.oo, sp.S.Zero)}
_UNIT: Range = (sp.S.Zero, sp.S.One)
_FLAT_IN_PLACES = (sp.Max, sp.Min, sp.Piecewise, sp.sign, sp.floor, sp.ceiling)
_ODD = (sp.sign, sp.tanh, sp.erf, sp.atan, sp.sinh, sp.asinh, sp.asin, sp.atanh)
_POSITIVE_ON_POSITIVES = (
    sp.gamma,
    sp.factorial,
    sp.beta,
    sp.besseli,
    sp.besselk,
    sp.lowergamma,
    sp.uppergamma,
)


class Signs:
    """Signs of expressions whose symbols lie in given spaces.

    A sign of 1 means "never negative": the expression may still vanish, at a closed end or on a degenerate
    sample. `strictly` tells those apart. `None` means that no proof was found.
    """

    def __init__(self, spaces: Mapping[sp.Expr, Space], identities: Mapping[sp.Expr, sp.Expr] | None = None) -> None:
        """An array's space is given for its typical entry. `identities` holds expressions known to be equal."""
        self.spaces, self.identities = dict(spaces), dict(identities or {})
        self._typical = {key.symbol: key for key in self.spaces if isinstance(key, Entry)}
        self._signs: dict[tuple[sp.Expr, int], int | None] = {}
        self._transforms: dict[sp.Expr, sp.Expr] = {}
        self._free: set[sp.Expr] = set()
        """The independent symbols in the transforms."""

    def assuming(self, spaces: Mapping[sp.Expr, Space]) -> "Signs":
        return Signs({**self.spaces, **spaces}, self.identities)

    def of(self, expr: sp.Expr, effort: int = 2) -> int | None:
        if (expr, effort) not in self._signs:
            self._signs[expr, effort] = None
            sign = self._by_structure(expr, effort)
            if sign is None and not expr.is_number and size(expr) <= MAX_SIZE:
                sign = self._by_transform(expr)
                if sign is None and effort and expr.is_Add:
                    sign = self._row_by_row(expr, effort) or self._by_monotony(expr, effort)
            self._signs[expr, effort] = sign
        return self._signs[expr, effort]

    def at_least(self, larger: sp.Expr, smaller: sp.Expr) -> bool:
        if larger is sp.oo or smaller is -sp.oo:
            return True
        return not (larger.is_infinite or smaller.is_infinite) and self.of(larger - smaller) in (0, 1)

    def strictly(self, expr: sp.Expr) -> bool:
        """Whether the expression is positive on every sample, with no exception."""
        if expr.is_positive:
            return True
        if isinstance(expr, Reduction):
            return self.strictly(expr.body)
        if isinstance(expr, Det | Tr):
            return is_definite(expr.args[0])
        if expr.is_Pow:
            return self.strictly(expr.base)
        if expr.is_Mul and all(map(self.strictly, expr.args)):
            return True
        if expr.is_Add and all(self.of(t) == 1 for t in expr.args) and any(map(self.strictly, expr.args)):
            return True
        row = _one_row(expr)
        if row.is_number or row.has(*_FLAT_IN_PLACES) or not self._is_elementwise(row) or self.of(row) != 1:
            return False
        # A function that is monotone in each symbol can vanish only at a closed end.
        monotone = all(self.of(derivative(row, symbol)) for symbol in self._variables(row))
        return monotone and all(map(self.strictly, self.at_closed_ends(row)))

    def points(self, variable: sp.Expr) -> list[sp.Expr]:
        """All the values of a variable, if they are few."""
        space = self.space_of(variable)
        if space and space.members:
            return list(space.members)
        if not (space and space.step and (space.high - space.low).is_Integer and space.low.is_number):
            return []
        return (
            list(sp.Range(space.low, space.high + 1, space.step))
            if space.high - space.low < MAX_POINTS * space.step
            else []
        )

    def is_semidefinite(self, matrix: sp.Expr) -> bool:
        return is_semidefinite(matrix, lambda scalar: self.of(scalar) == 1)

    def space_of(self, variable: sp.Expr) -> Space | None:
        if not isinstance(variable, Entry) or variable in self.spaces:
            return self.spaces.get(variable)
        if (typical := self._typical.get(variable.symbol)) is None:
            return None
        return self.spaces[typical].map(
            lambda end: end.xreplace(dict(zip(typical.indices, variable.indices, strict=True)))
        )

    def _variables(self, expr: sp.Expr) -> list[sp.Expr]:
        """Those with a space, the observed ones first."""
        found = outermost(expr, (sp.Symbol, Part, Index))
        return sorted(
            (v for v in found if self.space_of(v) and not is_matrix(v)), key=lambda v: (not varies(v), str(v))
        )

    def _is_elementwise(self, expr: sp.Expr) -> bool:
        """Whether it is an ordinary function of a few numbers."""
        return all(isinstance(part, Entry) for part in outermost(expr, (Statistic, Binder, Switch, Index, Part)))

    def is_whole(self, expr: sp.Expr) -> bool:
        whole = [
            symbol
            for symbol, space in self.spaces.items()
            if expr.has(symbol) and space.step == 1 and (space.low.is_number or self.is_whole(space.low))
        ]
        return bool(
            expr.xreplace({symbol: sp.Dummy(integer=True) for symbol in (*whole, *expr.atoms(Index))}).is_integer
        )

    def at_closed_ends(self, expr: sp.Expr) -> list[sp.Expr]:
        return [
            at(expr, symbol, space.end(side))
            for symbol in self._variables(expr)
            for side in SIDES
            if (space := self.space_of(symbol)) and not space.is_open(side)
        ]

    def _by_structure(self, expr: sp.Expr, effort: int) -> int | None:
        if expr.is_number:
            return 0 if expr.is_zero else 1 if expr.is_extended_positive else -1 if expr.is_extended_negative else None
        if expr.is_Add:
            signs = {self.of(term, effort) for term in expr.args} - {0}
            return signs.pop() if len(signs) == 1 else None
        if expr.is_Mul:
            product = 1
            for factor in expr.args:
                if (sign := self.of(factor, effort)) is None:
                    return None
                product *= sign
            return product
        if expr.is_Pow:
            # A real power that is not a whole number exists only for a positive base.
            if expr.exp.is_even or (expr.exp.is_Rational and not expr.exp.is_Integer):
                return 1
            sign = self.of(expr.base, effort)
            return sign if sign == 1 or expr.exp.is_odd else None
        low, high = self._range(expr)
        if low is not -sp.oo and self.of(low, effort) in (0, 1):
            return 1
        if high is not sp.oo and self.of(high, effort) in (0, -1):
            return -1
        return 1 if expr.is_nonnegative else None

    def _by_transform(self, expr: sp.Expr) -> int | None:
        if not (expr.is_Add or expr.is_Mul) or self._takes_both_signs(expr):
            return None
        transformed = sp.together(self._transformed(expr))
        if transformed.has(sp.nan, sp.zoo):
            return None
        product = 1
        for factor in sp.Mul.make_args(transformed):
            base, power = factor.as_base_exp()
            if (sign := 1 if power.is_even else _polynomial_sign(base)) is None:
                return None
            product *= sign
        return product

    def _takes_both_signs(self, expr: sp.Expr) -> bool:
        """Whether its transform does, at a few points. That is far quicker than to fail at a proof."""
        random, seen = Random(0), set()

        def value(node: sp.Expr) -> Fraction:
            if node.is_Rational:
                return Fraction(node.p, node.q)
            if node.is_Add or node.is_Mul:
                return reduce(add if node.is_Add else mul, map(value, node.args))
            if node.is_Pow and node.exp.is_Integer and abs(node.exp) <= MAX_DEGREE:
                return value(node.base) ** int(node.exp)
            if node not in point:
                if node in self._free:
                    size = Fraction(random.randint(1, 9), random.randint(1, 9)) * Fraction(16) ** random.randint(-1, 1)
                    point[node] = size if node.is_positive else size * random.choice((-1, 1))
                elif (own := self._transformed(node)) == node:
                    raise ArithmeticError
                else:
                    point[node] = value(own)
            return point[node]

        for _ in range(_TRIED_POINTS):
            point: dict[sp.Expr, Fraction] = {}
            with suppress(ArithmeticError):
                seen.add((found := value(expr)) and found / abs(found))
            if {-1, 1} <= seen:
                return True
        return False

    def _row_by_row(self, expr: sp.Expr, effort: int) -> int | None:
        """A mean has the sign that all its rows share."""
        row = _one_row(expr)
        return None if row == expr else self.of(row, effort)

    def _by_monotony(self, expr: sp.Expr, effort: int) -> int | None:
        """An expression that starts at zero, or beyond, and moves away from it keeps its sign."""
        if not self._is_elementwise(expr):
            return None
        for symbol in self._variables(expr):
            for side in SIDES:
                end = self._range(symbol)[side > 0]
                if end.is_infinite or expr.has(sp.Piecewise, sp.floor, sp.ceiling, sp.sign, sp.tan):
                    continue
                start = at(expr, symbol, end)
                if start.has(sp.nan, sp.zoo, sp.oo, -sp.oo) or not self._has_no_pole(expr):
                    continue
                slope = self.of(derivative(expr, symbol), effort - 1)
                if slope and self.of(start, effort - 1) in (0, -side * slope):
                    return -side * slope
        return None

    def _has_no_pole(self, expr: sp.Expr) -> bool:
        return all(self.of(power.base, 0) for power in expr.atoms(sp.Pow) if power.exp.is_negative)

    def _transformed(self, expr: sp.Expr) -> sp.Expr:
        """A rational function of independent symbols that takes every value that the expression can."""
        if expr.is_Rational or expr.is_infinite:
            return expr
        if expr.is_Add or expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer and abs(expr.exp) <= MAX_DEGREE):
            return expr.func(*map(self._transformed, expr.args))
        if (expr.is_Pow or isinstance(expr, sp.exp)) and self.of(expr.as_base_exp()[0]) == 1:
            base, power = expr.as_base_exp()
            multiple, rest = power.as_coeff_Mul()
            if multiple.is_Integer and multiple != 1 and abs(multiple) < 6 and rest != 1:
                return self._transformed(base**rest) ** multiple
        if expr not in self._transforms:
            self._transforms[expr], u = sp.Dummy(real=True), sp.Dummy(positive=True)
            self._free |= {self._transforms[expr], u}
            low, high = map(self._transformed, self._range(expr))
            if low is not -sp.oo:
                self._transforms[expr] = low + u if high is sp.oo else (low + high * u) / (1 + u)
            elif high is not sp.oo:
                self._transforms[expr] = high - u
        return self._transforms[expr]

    def _range(self, atom: sp.Expr) -> Range:
        if space := self.space_of(atom):
            return _LINE if space.circular else (space.low, space.high)
        if atom.is_number and atom.is_real and (digits := atom.evalf(20)).is_Number:
            value = sp.Rational(str(digits))
            return value - abs(value) / 10**15, value + abs(value) / 10**15
        if isinstance(atom, Index):
            return sp.S.One, sp.oo
        if isinstance(atom, Switch | Phi):
            return _UNIT
        if isinstance(atom, Statistic):
            return self._statistic_range(atom)
        if isinstance(atom, sp.exp) or (atom.is_Pow and self.of(atom) == 1):
            base, power = atom.as_base_exp()
            growth = (self.of(power) or 0) * (self.of(base - 1, 1) or 0) * (self.of(base) == 1)
            return {1: (sp.S.One, sp.oo), -1: _UNIT, 0: _BY_SIGN[1]}[growth]
        if isinstance(atom, sp.sin | sp.cos | sp.tanh | sp.erf | sp.sign):
            sign = self.of(atom.args[0]) if isinstance(atom, _ODD) else None
            return sp.S(0 if sign == 1 else -1), sp.S(0 if sign == -1 else 1)
        if isinstance(atom, sp.erfc):
            return sp.S.Zero, sp.S(2)
        if isinstance(atom, sp.cosh) or (isinstance(atom, sp.zeta) and len(atom.args) == 1):
            return sp.S.One, sp.oo
        return _BY_SIGN.get(self._function_sign(atom), _LINE)

    def _statistic_range(self, statistic: Statistic) -> Range:
        body = statistic.body
        if self.space_of(body) or isinstance(body, Switch):
            low, high = self._range(body)
            if isinstance(statistic, Greatest) and low.free_symbols:
                low = Least(body)
            return -sp.oo if varies(low) else low, sp.oo if varies(high) else high
        columns = self._variables(body)
        if len(body.free_symbols) == len(columns) == 1 and (points := self.points(columns[0])):
            values = [at(body, columns[0], point) for point in points]
            if all(value.is_Rational for value in values):
                return min(values), max(values)
        sign = self.of(body)
        if sign == 1 and not isinstance(statistic, Least | Greatest):
            return {1: (sp.S.One, sp.oo), -1: _UNIT}.get(self.of(body - 1, 0) or 0, _BY_SIGN[1])
        return _BY_SIGN.get(sign, _LINE)

    def _function_sign(self, atom: sp.Expr) -> int | None:
        if atom.is_nonnegative or isinstance(atom, sp.Abs):
            return 1
        if isinstance(atom, sp.log):
            return self.of(atom.args[0] - 1, 1)
        if isinstance(atom, Binder):
            return sign if (sign := self.of(atom.body)) == 1 or isinstance(atom, Over) else None
        if isinstance(atom, Tr | Det):
            factors = word(atom.args[0])[1]
            if isinstance(atom, Tr) and len(factors) == 2 and all(map(self.is_semidefinite, factors)):
                return 1
            turns = range(len(factors) if isinstance(atom, Tr) else 1)
            return 1 if any(self.is_semidefinite(sp.Mul(*factors[k:], *factors[:k])) for k in turns) else None
        if isinstance(atom, _ODD):
            return self.of(atom.args[0])
        if isinstance(atom, sp.Max | sp.Min | sp.Piecewise):
            pieces = [pair.expr for pair in atom.args] if isinstance(atom, sp.Piecewise) else atom.args
            signs = {self.of(piece) for piece in pieces} - {0}
            return signs.pop() if len(signs) == 1 else None
        if isinstance(atom, (*_POSITIVE_ON_POSITIVES, sp.binomial)):
            return 1 if all(self.of(arg) in (0, 1) for arg in _gamma_arguments(atom)) else None
        if isinstance(atom, Stirling | sp.polygamma) and self.of(atom.args[1]) == 1:
            order = int(atom.args[0])
            return (-1) ** order if isinstance(atom, Stirling) else -((-1) ** order) if order else None
        return None


def _gamma_arguments(function: sp.Expr) -> tuple[sp.Expr, ...]:
    if isinstance(function, sp.binomial):
        top, bottom = function.args
        return top + 1, bottom + 1, top - bottom + 1
    return function.args


def _one_row(expr: sp.Expr) -> sp.Expr:
    """The row whose mean the expression is, where it is linear in its means; else the expression."""
    means = [mean for mean in outermost(expr, Statistic) if isinstance(mean, Avg)]
    if not means or varies(expr) or expr.has(Binder) or any(map(is_matrix, means)):
        return expr
    marks = {mean: sp.Dummy() for mean in means}
    masked = expr.xreplace(marks)
    if any(derivative(masked, mark).has(*marks.values()) for mark in marks.values()):
        return expr
    return expr.xreplace({mean: mean.body for mean in means})


def _polynomial_sign(polynomial: sp.Expr) -> int | None:
    if polynomial.is_number:
        return int(sp.sign(polynomial))
    numerator, denominator = polynomial.as_numer_denom()
    if not denominator.is_number:
        above, below = _polynomial_sign(numerator), _polynomial_sign(denominator)
        return None if above is None or below is None else above * below
    if terms_when_expanded(polynomial) > MAX_TERMS:
        return 1 if polynomial.is_nonnegative else None
    whole = sp.Poly(polynomial, *sorted(polynomial.free_symbols, key=lambda symbol: symbol.dummy_index))
    if (sign := _common_sign(whole)) is not None or len(whole.terms()) > 60 or len(whole.gens) > 8:
        return sign
    scale, factors = whole.sqf_list()
    product = int(sp.sign(scale))
    for factor, power in factors:
        if (sign := 1 if power % 2 == 0 else _common_sign(factor)) is None:
            return None
        product *= sign
    return product


def _common_sign(polynomial: sp.Poly) -> int | None:
    """The sign that every term has."""
    signs = set()
    for powers, coefficient in polynomial.terms():
        if any(power % 2 and not gen.is_positive for gen, power in zip(polynomial.gens, powers, strict=True)):
            return None
        signs.add(int(sp.sign(coefficient)))
    return signs.pop() if len(signs) == 1 else None
