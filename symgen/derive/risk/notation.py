"""How a risk's functions and constraints are written."""

from collections.abc import Sequence
from typing import Any

import sympy as sp

from symgen.algebra.indexed import free_indices
from symgen.algebra.nodes import symbol_of
from symgen.algebra.tensors import indices_of
from symgen.record.steps import Detail, Line, Prose, Step, line, listing
from symgen.record.tensor_writer import TensorWriter
from symgen.record.tidying import last_values
from symgen.record.written import Call, InOrder, Named, Partial, Subscripted
from symgen.solve.risk.programme import Programme, RiskConstraint


def plain_step(section: str, words: Prose | str, *lines: Line) -> Step:
    return Step(section, "working", (words,) if isinstance(words, str) else words, lines, detail=Detail.BRIEF)


class RiskNotation:
    def __init__(self, write: TensorWriter, programme: Programme) -> None:
        self.write, self._own = write, programme
        self.J, self.L, self.D = (
            sp.Symbol(write.names.fresh(*own)) for own in (("J", "R", "F"), ("L", "cal_L", "Lambda"), ("D", "G", "Q"))
        )
        self.objective = Call(self.J, sp.Tuple(*map(self.whole, programme.params)), sp.Tuple())
        self.references: dict[tuple[str, sp.Expr], sp.Expr] = {}
        """Arrays that stand behind the notation in boxes, and that the checker finds by differences."""

    def reference(self, kind: str, entry: sp.Expr, *axes: Any) -> sp.Expr:
        if (kind, entry) not in self.references:
            name = f"{kind}_{symbol_of(entry).name}"
            self.references[kind, entry] = self.write.arrays.new(name, (*axes, *indices_of(entry)))
        return self.references[kind, entry]

    def whole(self, entry: sp.Expr) -> sp.Basic:
        node = self._own.joint.nodes.get(name := symbol_of(entry).name)
        return sp.MatrixSymbol(name, 1, 1) if node and node.public.is_Matrix else sp.Symbol(name)

    def row_of(self, entry: sp.Expr, row: sp.Expr) -> sp.Basic:
        own = self.whole(entry)
        return Subscripted(own, row) if own.is_Matrix else sp.IndexedBase(own.name)[row]

    def names(self, entries: Sequence[sp.Expr]) -> Prose:
        return listing([*map(self.whole, entries)])

    def each(self, *exprs: sp.Expr) -> list[Any]:
        """With a subscript for every free index, for those of its values at which all the entries exist."""
        exprs = tuple(e.xreplace({k: sp.S.One for k, (j, _) in last_values(e).items() if j.slot >= 0}) for e in exprs)
        axes = sorted(free_indices(sp.Tuple(*exprs)), key=lambda index: index != self._own.row)
        return self.write.together(*exprs, axes=(), letters=self.write.letters_for(axes))

    def shaped_like(self, unknown: sp.Expr, *exprs: sp.Expr) -> list[Any]:
        """A parameter as a vector or a matrix, where all of them can be, and a slack entry by entry."""
        if unknown in self._own.params:
            return self.write.together(unknown, *exprs, axes=indices_of(unknown))
        return self.each(unknown, *exprs)

    def relation(self, lower: sp.Expr, upper: sp.Expr, relation: str) -> Line:
        low, high = self.each(lower, upper)
        return line(high, relation, low) if ">" in relation else line(low, relation, high)

    def not_negative(self, own: RiskConstraint) -> Line:
        return line(self.each(own.multiplier)[0], ">=", 0)

    def gradient_line(self, unknown: sp.Expr) -> Line:
        slope = self._own.slope(self._own.lagrangian, unknown)
        name, stands, value = self.shaped_like(unknown, self.reference("slope", unknown), slope)
        return line(Named(Partial(self.L if self._own.conditions else self.J, name), stands), "=", value)

    def in_order(self, *parts: sp.Expr, priced: Sequence[RiskConstraint] = ()) -> sp.Expr:
        """A sum that keeps its parts apart. In each, what is added comes before what is taken away."""
        written = (sp.Add.make_args(self.write.plain(part)) for part in parts)
        terms = [term for own in written for term in sorted(own, key=lambda term: term.could_extract_minus_sign())]
        terms = [_with_sums_joined(term) for term in (*terms, *map(self._priced, priced)) if term != 0] or [sp.S.Zero]
        return InOrder(*terms) if terms[1:] else terms[0]

    def _priced(self, own: RiskConstraint) -> sp.Expr:
        scale, product = sp.Mul(*self.each(own.multiplier, own.excess)).as_coeff_Mul()
        short = {j: j.size - last for j, last in last_values(own.excess).values()}
        letters = self.write.letters_for(own.axes).items()
        limits = [(letter, 1, self.write.size(j.size) - short.get(j, 0)) for j, letter in letters]
        return scale * (sp.Sum(product, *reversed(limits)) if limits else product)


def _with_sums_joined(term: sp.Expr) -> sp.Expr:
    """A double sum over pairs of observations, with both its signs in front."""

    def joined(outer: sp.Sum) -> sp.Expr:
        inner, *others = [factor for factor in sp.Mul.make_args(outer.function) if isinstance(factor, sp.Sum)] or [None]
        if inner is None or others or inner.limits[0][1:] != outer.limits[0][1:]:
            return outer
        return sp.Sum(outer.function / inner * inner.function, *inner.limits, *outer.limits)

    return term.xreplace({own: joined(own) for own in sp.Mul.make_args(term) if isinstance(own, sp.Sum)})
