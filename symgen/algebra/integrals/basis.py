"""The logarithm of an integrand as constants times functions of its variable, and its coordinates in a basis."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np
import sympy as sp

from symgen.algebra.averages import open_averages, separate
from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Binder, Entry, Index, Over, Switch, over_all
from symgen.algebra.logs import expand_logs
from symgen.algebra.matrices import Det, Tr
from symgen.algebra.nodes import Part, Statistic, holds, outermost, size, varies
from symgen.algebra.signs import Signs
from symgen.algebra.simplifying import simplified
from symgen.algebra.spaces import Space
from symgen.algebra.tidy import multiplied_out

_LEAVES = (sp.Symbol, Part, Statistic, Binder, Tr, Det, Index, Switch, sp.Max, sp.Min)
_PLACES = np.array([0.13, 0.29, 0.41, 0.57, 0.71, 0.83])
MAX_SIZE = 600


def split_terms(expr: sp.Expr, variable: sp.Expr) -> tuple[list[sp.Expr], sp.Expr]:
    """The terms that hold the variable, with the brackets around it opened, and the sum of the others."""
    own, others = sp.sift(_spread(expr, variable), lambda term: holds(term, [variable]), binary=True)
    return own, sp.Add(*others)


def _spread(expr: sp.Expr, variable: sp.Expr) -> list[sp.Expr]:
    if expr.is_Add:
        return [term for part in expr.args for term in _spread(part, variable)]
    inside, outside = sp.sift(sp.Mul.make_args(expr), lambda factor: holds(factor, [variable]), binary=True)
    if len(inside) == 1 and inside[0].is_Add:
        return [sp.Mul(*outside, term) for term in _spread(inside[0], variable)]
    return [expr]


def opened_but_squares(expr: sp.Expr, variable: sp.Expr | None = None) -> sp.Expr:
    """Multiplied out, except for the powers of brackets that lack the variable: (x - m)**2 would cancel."""
    powers = outermost(expr, lambda node: isinstance(node, (sp.Pow, *_LEAVES, sp.Function)))
    masks = {
        p: sp.Dummy(real=True) for p in powers if p.is_Pow and p.base.is_Add and not (variable and p.has(variable))
    }
    return multiplied_out(expr.xreplace(masks)).xreplace({mask: power for power, mask in masks.items()})


def per_entry(expr: sp.Expr, variable: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
    """The expression as a sum of one function over the variable's entries, and a rest. None where entries mix."""
    terms, rest = split_terms(expr, variable)
    own = []
    for term, indices in (pair for whole in terms for pair in _opened(whole, variable)):
        if not holds(term, [variable]):
            rest += over_all(term, indices)
        elif not isinstance(variable, Entry):
            own.append(over_all(term, indices))
        else:
            entry, *others = {entry for entry in term.atoms(Entry) if entry.symbol == variable.symbol}
            if others or len(indices) != len(entry.indices) or set(entry.indices) != set(indices):
                return None
            own.append(term.xreplace(dict(zip(entry.indices, variable.indices, strict=True))))
    return sp.Add(*own), rest


def _opened(term: sp.Expr, variable: sp.Expr) -> list[tuple[sp.Expr, list[Index]]]:
    sums, rest = sp.sift(sp.Mul.make_args(term), lambda f: isinstance(f, Over) and holds(f, [variable]), binary=True)
    if len(sums) != 1 or not isinstance(variable, Entry):
        return [(term, [])]
    body, index = sums[0].opened()
    parts = _spread(sp.Mul(*rest, body), variable)
    return [(inner, [index, *more]) for part in parts for inner, more in _opened(part, variable)]


class BasisExpansion:
    """Coordinates are guessed from values and then proved: no normal form covers logs, fractions and powers."""

    def __init__(self, expr: sp.Expr, variable: sp.Expr, space: Space, signs: Signs) -> None:
        self._variable, self._space, self._signs = variable, space, signs
        self._leaves: dict[sp.Basic, sp.Expr] = {}
        self.functions: dict[sp.Expr, sp.Expr] = {}
        """By their coefficients. Each holds its own rational factors."""
        self._rest = sp.S.Zero
        self._usable = size(expr) <= MAX_SIZE
        for term in sp.Add.make_args(self._multiplied_out(expr) if self._usable else expr):
            function, coefficient = self._parted(term)
            if function.has(variable):
                self.functions[coefficient] = self.functions.get(coefficient, 0) + function
            else:
                self._rest += term
        leaves = outermost(sp.Tuple(*self.functions.values()), _LEAVES)
        self._usable &= all(leaf == variable or not holds(leaf, [variable]) for leaf in leaves)

    def coordinates(self, basis: Sequence[sp.Expr]) -> tuple[list[sp.Expr], sp.Expr] | None:
        """The coefficient of each function of the basis, and what is left, which is free of the variable."""
        if not self._usable:
            return None
        parts = [self._primitive(function) for function in basis]
        table = np.column_stack([*(self._values(function) for function, _ in parts), np.ones(len(_PLACES))])
        found, rest = [sp.S.Zero] * len(basis), self._rest
        for coefficient, function in self.functions.items():
            multiples = function.as_coefficients_dict()
            plain = [multiples.get(part, sp.S.Zero) for part, _ in parts]
            others = function - sp.Add(*(fraction * part for fraction, (part, _) in zip(plain, parts, strict=True)))
            if (fitted := _rational_fit(table, self._values(others))) is None:
                return None
            weights = [fraction + weight for fraction, weight in zip(plain, fitted, strict=True)]
            found = [total + coefficient * weight for total, weight in zip(found, weights, strict=True)]
            excess = function - sp.Add(*(weight * part for weight, (part, _) in zip(weights, parts, strict=True)))
            if not self._is_constant(excess := multiplied_out(excess)):
                return None
            rest += coefficient * self._constant(excess)
        return [opened_but_squares(total / scale) for total, (_, scale) in zip(found, parts, strict=True)], rest

    def parts(self) -> Iterator[sp.Expr]:
        """What a change of variable might be: the variable, these functions, and what their logarithms hold."""
        found = {self._variable}
        for function in self.functions.values() if self._usable else ():
            terms = [term.as_coeff_Mul() for term in sp.Add.make_args(function.primitive()[1])]
            found |= {function.primitive()[1], *(term for _, term in terms)}
            found |= {log.args[0] ** power for log in function.atoms(sp.log) for power in (1, -1)}
            if all(isinstance(term, sp.log) for _, term in terms):
                found.add(sp.Mul(*(term.args[0] ** power for power, term in terms)))
        inner = (part for part in found if part.has(self._variable))
        yield from sorted(inner, key=lambda part: (size(part), sp.default_sort_key(part)))

    def _multiplied_out(self, expr: sp.Expr) -> sp.Expr:
        expr = open_averages(expr, [self._variable])
        if varies(expr):
            expr = sp.Add(*(key * value for key, value in separate(expr, [self._variable]).items()))
        waves = [wave for wave in expr.atoms(sp.sin, sp.cos) if wave.has(self._variable)]
        return opened_but_squares(expr.xreplace({wave: sp.expand_trig(wave) for wave in waves}), self._variable)

    def _parted(self, term: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        inside, outside = sp.sift(
            sp.Mul.make_args(term), lambda f: f.is_Rational or holds(f, [self._variable]), binary=True
        )
        return sp.Mul(*inside), sp.Mul(*outside)

    def _primitive(self, function: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        """Without a constant factor such as the k of k log(t), which no rational weight could stand for."""
        return self._parted(sp.factor_terms(function) if function.is_Add and not function.has(Part) else function)

    def _values(self, function: sp.Expr) -> np.ndarray:
        low, high = (self._number(end, {}).real for end in (self._space.low, self._space.high))
        if np.isfinite(low) and np.isfinite(high):
            points = low + (high - low) * _PLACES
        else:
            points = high - 3 * _PLACES if np.isfinite(high) else (low if np.isfinite(low) else -1) + 3 * _PLACES
        function = function.replace(sp.log, lambda argument: sp.log(sp.Abs(argument, evaluate=False), evaluate=False))
        return np.array([self._number(function, {self._variable: sp.Float(point)}) for point in points])

    def _number(self, expr: sp.Expr, fixed: dict[sp.Expr, sp.Expr]) -> complex:
        for leaf in outermost(expr, _LEAVES):
            self._leaves.setdefault(leaf, sp.Float(0.6 + len(self._leaves) * 0.6180339887 % 1))
        try:
            return complex(expr.xreplace(self._leaves | fixed))
        except (TypeError, ValueError, OverflowError):
            return complex(np.nan)

    def _is_constant(self, excess: sp.Expr) -> bool:
        """Values only suggest it: a kink or a second peak may lie far from where they were taken."""
        grad = derivative(excess, self._variable)
        return bool(grad == 0 or simplified(grad, self._signs) == 0)

    def _constant(self, excess: sp.Expr) -> sp.Expr:
        """The value of a function that is known to be constant."""
        if not excess.has(self._variable):
            return excess
        if abs(self._values(excess)[0]) < 1e-11:
            return sp.S.Zero
        low, high = self._space.low, self._space.high
        inside = (0 if high.is_infinite else high - 1) if low.is_infinite else low + 1
        point = (low + high) / 2 if not (low.is_infinite or high.is_infinite) else inside
        return expand_logs(excess.xreplace({self._variable: sp.S(point)}), self._signs)


def _rational_fit(table: np.ndarray, values: np.ndarray) -> list[sp.Expr] | None:
    """Simple fractions by which the columns add up to the values. The last column, of ones, takes any weight."""
    if not (np.isfinite(table).all() and np.isfinite(values).all()):
        return None
    weights = [Fraction(weight.real).limit_denominator(10_000) for weight in np.linalg.lstsq(table, values)[0][:-1]]
    left = values - table[:, :-1] @ np.array(weights, float)
    return [sp.Rational(w) for w in weights] if abs(left - left[0]).max() <= 1e-11 * (1 + abs(values).max()) else None
