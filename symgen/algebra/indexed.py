"""Arrays of any length: entries, sums over an index, and the few rules that keep them in one form.

An index carries its range, so no case distinctions appear. A bound index is named by how deeply sums nest
inside its own, so equal sums are equal expressions, and a free index is never captured.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from itertools import count
from typing import Any

import sympy as sp

from symgen.algebra.nodes import Avg, Part, Reduction, outermost, varies

_SLOTS = count(1000)


class Index(sp.Expr):
    """`Index(size, slot)` runs from 1 to size. Slots from 0 are free, and negative ones bound."""

    is_commutative = True
    is_number = False
    is_positive = True

    @property
    def size(self) -> sp.Expr:
        return self.args[0]

    @property
    def slot(self) -> int:
        return int(self.args[1])

    @property
    def free_symbols(self) -> set[sp.Basic]:
        return set()


def fresh_index(size: sp.Expr) -> Index:
    return Index(size, sp.Integer(next(_SLOTS)))


def generic_indices(sizes: Iterable[sp.Expr]) -> tuple[Index, ...]:
    """The free indices of an array's typical entry. Axes of equal length take successive slots."""
    sizes = list(sizes)
    return tuple(Index(size, sp.Integer(sizes[:k].count(size))) for k, size in enumerate(sizes))


class Entry(Part):
    """`Entry(p, j, k)`. An index may also be a number, or an observed category."""

    is_commutative = True

    def __new__(cls, base: sp.Expr, *indices: sp.Expr) -> Any:
        return super().__new__(cls, base, *indices) if base.is_Symbol and indices else base

    @property
    def indices(self) -> tuple[sp.Expr, ...]:
        return self.args[1:]

    def _eval_is_real(self) -> bool:
        return True

    def _eval_is_extended_positive(self) -> bool | None:
        return self.symbol.is_positive

    def _eval_is_extended_nonnegative(self) -> bool | None:
        return self.symbol.is_nonnegative


class Switch(sp.Expr):
    """A factor that is 1 or 0. Where it is 0 its term is absent, even if the rest has no value there."""

    is_commutative = True
    is_number = False
    is_nonnegative = True

    def _eval_power(self, power: sp.Expr) -> sp.Expr | None:
        return self if power.is_positive else None


class Holds(Switch):
    """`Holds(condition)`."""

    def __new__(cls, condition: Any) -> Any:
        return sp.S(int(bool(condition))) if condition in (sp.true, sp.false) else super().__new__(cls, condition)


class Delta(Switch):
    """Whether two indices, or a category and an index, are equal."""

    def __new__(cls, a: sp.Expr, b: sp.Expr) -> Any:
        if a == b or (a.is_Number and b.is_Number):
            return sp.S(int(a == b))
        return super().__new__(cls, *sorted((a, b), key=lambda part: (not varies(part), sp.default_sort_key(part))))


class Binder(Reduction):
    @property
    def index(self) -> Index:
        return self.args[1]

    def opened(self) -> tuple[sp.Expr, Index]:
        """The body, in a free index that nothing else uses."""
        index = fresh_index(self.index.size)
        return self.body.xreplace({self.index: index}), index


class Over(Binder):
    """A sum over an index. Make one with `over`."""


class Across(Binder):
    """A product over an index."""


def bind(kind: type[Binder], body: sp.Expr, index: Index) -> Binder:
    depth = max((-binder.index.slot for binder in body.atoms(Binder)), default=0)
    bound = Index(index.size, sp.Integer(-depth - 1))
    return kind(body.xreplace({index: bound}), bound)


@lru_cache(maxsize=2**13, typed=True)
def free_indices(expr: sp.Basic) -> tuple[Index, ...]:
    """In order of first appearance."""
    if isinstance(expr, Index):
        return (expr,)
    found = dict.fromkeys(index for arg in expr.args for index in free_indices(arg))
    return tuple(index for index in found if not (isinstance(expr, Binder) and index == expr.index))


def over(body: sp.Expr, index: Index) -> sp.Expr:
    """The sum over an index: distributed, with constants outside and deltas contracted."""
    if body.is_Add:
        return sp.Add(*(over(term, index) for term in body.args))
    inside, outside = sp.sift(sp.Mul.make_args(body), lambda factor: factor.has(index), binary=True)
    if not inside:
        return index.size * body
    for factor in inside:
        if isinstance(factor, Delta) and index in factor.args and not varies(factor):
            return body.xreplace({index: factor.args[factor.args[0] == index]})
    if len(inside) == 1:
        (only,) = inside
        if only.is_Add:
            return sp.Mul(*outside, over(only, index))
        # Every row falls in exactly one category.
        row = only.body if isinstance(only, Avg) else only
        switches, rest = sp.sift(sp.Mul.make_args(row), lambda factor: factor.has(index), binary=True)
        if len(switches) == 1 and isinstance(switches[0], Delta) and switches[0].args[1] == index:
            return sp.Mul(*outside, Avg(sp.Mul(*rest)) if isinstance(only, Avg) and rest else 1)
    return sp.Mul(*outside, bind(Over, sp.Mul(*inside), index))


def over_all(body: sp.Expr, indices: Iterable[Index]) -> sp.Expr:
    for index in reversed(list(indices)):
        body = over(body, index)
    return body


def under_binders(expr: sp.Basic, rule: Callable[[Any], Any]) -> Any:
    """Apply a rule to every node, innermost first, and restore the form of each sum afterwards."""
    if isinstance(expr, Binder):
        body, index = expr.opened()
        body = under_binders(body, rule)
        return rule(over(body, index) if isinstance(expr, Over) else bind(Across, body, index))
    args = tuple(under_binders(arg, rule) for arg in expr.args)
    return rule(expr if args == expr.args else expr.func(*args))


def substituted(expr: sp.Expr, values: Mapping[sp.Expr, sp.Expr]) -> sp.Expr:
    """Put in values for variables. The value of an array's typical entry serves for all its entries."""
    arrays = {key.symbol: (key.indices, value) for key, value in values.items() if isinstance(key, Entry)}
    if not arrays and not expr.has(Binder):
        return expr.xreplace(dict(values))

    def rule(node: sp.Expr) -> sp.Expr:
        if isinstance(node, Entry) and node.symbol in arrays:
            indices, value = arrays[node.symbol]
            return value.xreplace(dict(zip(indices, node.indices, strict=True)))
        return values.get(node, node)

    return under_binders(expr, rule)


def other_entries(expr: sp.Expr, entry: sp.Expr) -> bool:
    """Whether the expression holds other entries of the same array."""
    return isinstance(entry, Entry) and any(e.symbol == entry.symbol and e != entry for e in expr.atoms(Entry))


def by_category(term: sp.Expr, sizes: Mapping[sp.Expr, sp.Expr]) -> sp.Expr:
    """f(p[x]) as the sum over j of [x = j] f(p[j]). `sizes` gives each category variable's number of labels."""
    picked = [
        index for entry in term.atoms(Entry) if not varies(entry.symbol) for index in entry.indices if varies(index)
    ]
    if not picked:
        return term
    if term.is_Add:
        return sp.Add(*(by_category(part, sizes) for part in term.args))
    sums, rest = sp.sift(sp.Mul.make_args(term), lambda factor: isinstance(factor, Over), binary=True)
    if len(sums) == 1:
        body, index = sums[0].opened()
        return over(by_category(sp.Mul(*rest, body), sizes), index)
    entry = min((e for e in outermost(term, Entry) if set(e.indices) & set(picked)), key=sp.default_sort_key)
    category = next(index for index in entry.indices if varies(index))
    if set(free_indices(category)) - set(free_indices(term)):
        return term
    index = fresh_index(sizes[getattr(category, "symbol", category)])
    return over(by_category(Delta(category, index) * term.xreplace({category: index}), sizes), index)


def looked_up(expr: sp.Expr) -> sp.Expr:
    """The reverse of `by_category`: for one row, the sum picks a single entry."""

    def rule(node: sp.Expr) -> sp.Expr:
        if isinstance(node, Over) and varies(node):
            body, index = node.opened()
            for factor in sp.Mul.make_args(body):
                if isinstance(factor, Delta) and factor.args[1] == index:
                    return body.xreplace({index: factor.args[0]})
        return node

    return under_binders(expr, rule) if expr.has(Over) else expr
