"""How a risk's functions and constraints are written."""

from collections.abc import Sequence
from typing import Any

import sympy as sp

from symgen.algebra.indexed import Entry, Index, Over, free_indices
from symgen.algebra.nodes import bottom_up, holds, symbol_of
from symgen.algebra.tensors import Term, indices_of, terms_of, total
from symgen.record.steps import Line, Prose, line, listing, say
from symgen.record.tensor_writer import TensorWriter
from symgen.record.written import Call, InOrder, Subscripted
from symgen.solve.risk.programme import Programme


class RiskNotation:
    def __init__(self, write: TensorWriter, programme: Programme) -> None:
        self.write, self._own = write, programme
        self.J, self.L, self.D = (
            sp.Symbol(write.names.fresh(*own)) for own in (("J", "R", "F"), ("L", "cal_L", "Lambda"), ("D", "G", "Q"))
        )
        self.objective = Call(self.J, sp.Tuple(*map(self.whole, programme.params)), sp.Tuple())

    def whole(self, entry: sp.Expr) -> sp.Basic:
        node = self._own.joint.nodes.get(name := symbol_of(entry).name)
        return sp.MatrixSymbol(name, 1, 1) if node and node.public.is_Matrix else sp.Symbol(name)

    def names(self, entries: Sequence[sp.Expr]) -> Prose:
        return listing([*map(self.whole, entries)])

    def each(self, *exprs: sp.Expr) -> list[Any]:
        """With a subscript for every free index."""
        axes = sorted(free_indices(sp.Tuple(*exprs)), key=lambda index: index != self._own.row)
        return self.write.together(*exprs, axes=(), letters=self.write.letters_for(axes))

    def relation(self, lower: sp.Expr, upper: sp.Expr, relation: str) -> Line:
        low, high = self.each(lower, upper)
        return line(high, relation, low) if ">" in relation else line(low, relation, high)

    def in_order(self, *parts: sp.Expr) -> sp.Expr:
        """A sum that keeps its parts apart. In each, what is added comes before what is taken away."""
        terms = [
            term for part in parts for term in sorted(sp.Add.make_args(self.write.plain(part)), key=_is_taken_away)
        ]
        terms = [term for term in terms if term != 0] or [sp.S.Zero]
        return InOrder(*terms) if terms[1:] else terms[0]

    def for_every(self, axes: Sequence[Index]) -> Prose:
        return say(" for every {}", listing(list(self.write.letters_for(axes).values()))) if axes else ()

    def with_kernel(self, expr: sp.Expr, gram: sp.Expr) -> sp.Expr | None:
        """With entries of the Gram matrix for the inner products of observed vectors, if nothing else holds them."""
        size = self._own.feature_size
        vector = next(v.entry for v in self._own.joint.having("data", "given") if size in v.sizes)

        def joined(term: Term) -> Term:
            for index in (index for index in term.summed if index.size == size):
                own = sp.Mul(*(factor for factor in sp.Mul.make_args(term.body) if factor.has(index)))
                pair = [own.base] * 2 if own.is_Pow else own.args
                if all(isinstance(part, Entry) and holds(part, [vector]) for part in pair):
                    entry = gram.func(symbol_of(gram), *(indices_of(part)[0] for part in pair))
                    term = Term(term.body / own * entry, tuple(j for j in term.summed if j != index))
            return term

        found = bottom_up(expr, lambda p: total(map(joined, terms_of(p))) if isinstance(p, Over) else p)
        return None if holds(found, [vector]) else found

    def row_of(self, entry: sp.Expr, row: sp.Expr) -> sp.Basic:
        own = self.whole(entry)
        return Subscripted(own, row) if own.is_Matrix else sp.IndexedBase(own.name)[row]


def _is_taken_away(term: sp.Expr) -> bool:
    return bool(term.could_extract_minus_sign())
