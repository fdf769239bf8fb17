"""Neighbouring entries of an array, as in w[j + 1] - w[j]. An index keeps its whole axis; indicators do the rest."""

from collections.abc import Collection, Mapping

import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement

from symgen.algebra.indexed import Holds, Index, fresh_index, over
from symgen.model.arguments import Argument
from symgen.model.nodes import Nodes
from symgen.model.translate import Bound
from symgen.runtime.errors import require


class ShiftedArgument(Argument):
    def _entry(self, written: sp.Basic, name: str, indices: list[sp.Expr]) -> sp.Expr:
        for k, index in enumerate(indices):
            shift, plain = index.as_coeff_Add()
            if shift and isinstance(plain, Index):
                other = fresh_index(plain.size)
                entry = self._entry(written, name, [*indices[:k], other, *indices[k + 1 :]])
                return over(Holds(sp.Eq(other, index)) * entry, other)
        return super()._entry(written, name, indices)

    def _repeated(self, expr: sp.Sum | sp.Product, bound: Bound) -> sp.Expr:
        *inner, (symbol, low, high) = expr.limits
        count = self._scalar(high - low + 1, bound)
        sizes = {size for node in self._nodes.values() for size in node.sizes[node.plates :]}
        size = next((size for size in sizes if size - count in (1, 2, 3)), None)
        if size is None or count in sizes or count.is_Integer or not (isinstance(expr, sp.Sum) and low.is_Integer):
            return super()._repeated(expr, bound)
        index, body = fresh_index(size), sp.Sum(expr.function, *inner) if inner else expr.function
        return over(Holds(index <= count) * self._scalar(body, {**bound, str(symbol): index + low - 1}), index)


def positions_in(expr: sp.Basic) -> list[tuple[str, int, sp.Expr]]:
    """Each index that is written: its array, its axis counting from the last, and its value counting from 1."""
    found = [(e.base.name, k - len(e.indices), j) for e in expr.atoms(sp.Indexed) for k, j in enumerate(e.indices)]
    for entry in (entry for entry in expr.atoms(MatrixElement) if isinstance(entry.parent, sp.MatrixSymbol)):
        indices = [j + 1 for j, size in zip(entry.args[1:], entry.parent.shape, strict=True) if size != 1]
        found += [(entry.parent.name, k - len(indices), j) for k, j in enumerate(indices)]
    return sorted(found, key=str)


def loose_names(expr: sp.Basic, declared: Collection[str]) -> set[str]:
    """Indices that no sum binds, and that so stand for every entry."""
    symbols = (symbol for _, _, position in positions_in(expr) for symbol in position.free_symbols)
    return {str(symbol) for symbol in symbols if symbol in expr.free_symbols} - set(declared)


def loose_indices(expr: sp.Basic, nodes: Nodes, names: Collection[str]) -> tuple[Mapping[str, sp.Expr], sp.Expr]:
    """An index for each name, and the indicator that all the entries named then exist."""
    bound, exists = {}, sp.S.One
    for name in sorted(names):
        uses = [own for own in positions_in(expr) if name in map(str, own[2].free_symbols)]
        sizes = {nodes[array].sizes[axis] for array, axis, _ in uses}
        shifts, rests = zip(*(position.as_coeff_Add() for _, _, position in uses), strict=True)
        require(
            len(sizes) == 1 and all(str(rest) == name for rest in rests),
            f"In {expr}, {name} must run along axes of one length, as {name} or as {name} plus a number.",
        )
        index = fresh_index(sizes.pop())
        bound[name] = index - min(shifts)
        exists *= Holds(index <= index.size - reach) if (reach := max(shifts) - min(shifts)) else 1
    return bound, exists
