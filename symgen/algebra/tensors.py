"""Sums of products of arrays' entries, in which plates and the axes of vectors are indices alike.

An index of an entry may itself be an entry: m[k[i], j] is entry j of the copy of m that row i's label picks.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, permutations, product
from typing import Any, NamedTuple

import sympy as sp

from symgen.algebra.calculus import chain_rule, derivative
from symgen.algebra.indexed import Delta, Entry, Index, Over, over_all
from symgen.algebra.nodes import Part, holds, symbol_of

_MOST_PERMUTATIONS = 24


class Symmetric(Entry):
    """An entry of a positive definite matrix, whose last two indices commute."""

    def __new__(cls, base: sp.Expr, *indices: sp.Expr) -> Any:
        return super().__new__(cls, base, *indices[:-2], *sorted(indices[-2:], key=_index_order))


class InverseEntry(Symmetric):
    """An entry of such a matrix's inverse."""


class LogDet(Entry):
    """The log-determinant of such a matrix. Its indices are those before the matrix's own two."""

    def __new__(cls, base: sp.Expr, *indices: sp.Expr) -> Any:
        return sp.Expr.__new__(cls, base, *indices)


class Before(sp.Expr):
    """`Before(i)` is the row before i. A sequence's first row has none, and a factor of zero removes its term."""

    is_commutative = True
    is_number = False


class LogStep(sp.Function):
    """The logarithm of a step: 0 where the argument is not negative, and minus infinity elsewhere."""

    is_real = True

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return sp.S.Zero


class Term(NamedTuple):
    """A product, summed over some of its indices."""

    body: sp.Expr
    summed: tuple[Index, ...] = ()

    def times(self, factor: sp.Expr, *summed: Index) -> "Term":
        return Term(self.body * factor, (*self.summed, *summed))

    def parted(self, symbols: Sequence[sp.Expr]) -> tuple[sp.Expr, sp.Expr]:
        """The factors that hold these variables, and the others."""
        own, others = sp.sift(sp.Mul.make_args(self.body), lambda factor: holds(factor, symbols), binary=True)
        return sp.Mul(*own), sp.Mul(*others)


def _index_order(index: sp.Expr) -> Any:
    return (0, index.slot) if isinstance(index, Index) else (1, sp.default_sort_key(index))


def indices_of(entry: sp.Expr) -> tuple[sp.Expr, ...]:
    return getattr(entry, "indices", ())


def occurrences(expr: sp.Basic, variable: sp.Expr) -> list[sp.Expr]:
    """The entries of the variable that the expression holds, in a fixed order."""
    symbol = symbol_of(variable)
    if not isinstance(variable, Part):
        return [symbol] if holds(expr, [symbol]) else []
    return sorted((part for part in expr.atoms(Part) if part.symbol == symbol), key=sp.default_sort_key)


def at_indices(expr: sp.Expr, typical: Sequence[sp.Expr], indices: Sequence[sp.Expr]) -> sp.Expr:
    return expr.xreplace(dict(zip(typical, indices, strict=True)))


def terms_of(expr: sp.Expr, opens: Callable[[sp.Expr], bool] = lambda bracket: False) -> list[Term]:
    """With every sum among the factors taken outside. A bracket stays whole unless `opens` says otherwise."""
    if expr.is_Add or expr == 0:
        return [term for part in expr.args for term in terms_of(part, opens)]
    factors = sp.Mul.make_args(expr)
    for k, factor in enumerate(factors):
        others = (*factors[:k], *factors[k + 1 :])
        if isinstance(factor, Over):
            body, index = factor.opened()
            return [Term(term.body, (index, *term.summed)) for term in terms_of(sp.Mul(*others, body), opens)]
        if factor.is_Add and opens(factor):
            return [term for part in factor.args for term in terms_of(sp.Mul(*others, part), opens)]
    return [Term(expr)]


def terms_over(expr: sp.Expr, size: sp.Expr) -> list[Term]:
    """With no sum over an axis of that length left inside a bracket."""
    return terms_of(expr, lambda bracket: any(own.index.size == size for own in bracket.atoms(Over)))


def flattened(terms: Iterable[Term], opens: Callable[[sp.Expr], bool] = lambda bracket: False) -> Iterator[Term]:
    """Plain products again after a rewrite, with deltas contracted and each matrix cancelled against its inverse."""
    for whole in terms:
        for body, summed in terms_of(whole.body, lambda bracket: _has_delta(bracket) or opens(bracket)):
            term = Term(body, (*whole.summed, *summed))
            simpler = _contracted(term)
            yield from [term] if simpler is None else flattened([simpler], opens)


def total(terms: Iterable[Term]) -> sp.Expr:
    """Terms that differ only in the names of their summed indices are added up."""
    return sp.Add(*map(_canonical, flattened(terms)))


def _has_delta(bracket: sp.Expr) -> bool:
    return any(isinstance(factor, Delta) for term in bracket.args for factor in sp.Mul.make_args(term))


def _contracted(term: Term) -> Term | None:
    factors = sp.Mul.make_args(term.body)
    for delta in (factor for factor in factors if isinstance(factor, Delta)):
        for one, other in (delta.args, delta.args[::-1]):
            if one in term.summed and not other.has(one):
                return Term(term.body.xreplace({one: other}), tuple(j for j in term.summed if j != one))
    for factor in factors:
        base, power = factor.as_base_exp()
        if base.is_Add and power.is_Integer and power > 1 and _has_delta(base):
            shared = common_factor([Term(part) for part in base.args], lambda part: isinstance(part, Delta))
            if shared != 1:
                bracket = base.xreplace(dict.fromkeys(sp.Mul.make_args(shared), sp.S.One))
                return Term(term.body / factor * shared * bracket**power, term.summed)
    for inverse in (factor for factor in factors if isinstance(factor, InverseEntry)):
        for matrix in (f for f in factors if type(f) is Symmetric and f.args[:-2] == inverse.args[:-2]):
            rest = term.body / (inverse * matrix)
            for shared in (j for j in term.summed if not rest.has(j)):
                left, right = ([j for j in part.args[-2:] if j != shared] for part in (inverse, matrix))
                if len(left) == len(right) == 1:
                    return Term(rest * Delta(*left, *right), tuple(j for j in term.summed if j != shared))
    return None


def _canonical(term: Term) -> sp.Expr:
    ordered = sorted(term.summed, key=lambda index: (str(index.size), index.slot))
    choices = [list(permutations(same)) for _, same in groupby(ordered, lambda index: index.size)]
    orders = [tuple(chain(*order)) for _, order in zip(range(_MOST_PERMUTATIONS), product(*choices), strict=False)]
    scale, body = term.body.as_coeff_Mul()
    forms = {over_all(body, order) for order in orders}
    return scale * (min(forms, key=sp.default_sort_key) if len(forms) > 1 else forms.pop())


def partial(expr: sp.Expr, entry: sp.Expr) -> sp.Expr:
    """The derivative in one entry. For a symmetric matrix it is the symmetric G with df = tr(G dX)."""
    if not isinstance(entry, Symmetric):
        return derivative(expr, entry)
    if not holds(expr, [entry]):
        return sp.S.Zero
    if not isinstance(expr, Entry):
        return chain_rule(expr, lambda part: partial(part, entry))
    *lead, a, b = entry.indices
    same = sp.Mul(*map(Delta, expr.indices[: len(lead)], lead))

    def inverse(*pair: sp.Expr) -> sp.Expr:
        return InverseEntry(entry.symbol, *lead, *pair)

    if isinstance(expr, LogDet):
        return same * inverse(a, b)
    (c, e), (sign, link) = expr.indices[-2:], (-1, inverse) if isinstance(expr, InverseEntry) else (1, Delta)
    return sign * same * (link(c, a) * link(e, b) + link(c, b) * link(e, a)) / 2


def common_factor(terms: Sequence[Term], allowed: Callable[[sp.Expr], bool]) -> sp.Expr:
    """The factors that every term has, outside its sums."""
    each = [{f for f in sp.Mul.make_args(t.body) if not (f.is_number or any(map(f.has, t.summed)))} for t in terms]
    return sp.Mul(*(factor for factor in set.intersection(*each) if allowed(factor))) if each else sp.S.One
