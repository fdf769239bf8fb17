"""The least value of a Lagrangian over the unknowns, one unknown at a time.

One that enters linearly needs a coefficient of zero, which is a constraint of the dual. One that enters quadratically
is solved for. Any other stays, with its stationarity condition, as in Wolfe's dual.
"""

from collections.abc import Iterable, Sequence

import sympy as sp

from symgen.algebra.indexed import Delta, Entry, Index, Over, fresh_index, generic_indices, substituted
from symgen.algebra.nodes import holds, symbol_of
from symgen.algebra.tensors import InverseEntry, Term, at_indices, flattened, indices_of, occurrences, terms_of, total
from symgen.record.iteration import Define
from symgen.solve.risk.programme import Programme, RiskConstraint


class Dual:
    def __init__(self, programme: Programme) -> None:
        self._own, self._multipliers = programme, [own.multiplier for own in programme.conditions]
        self.value = programme.lagrangian
        self.balances: dict[sp.Expr, sp.Expr] = {}
        """For each linear unknown, its coefficient."""
        self.estimates: dict[sp.Expr, sp.Expr] = {}
        """Each may hold the unknowns that follow it."""
        self.definitions: list[Define] = []
        """Of the matrix and the right side of a linear system."""
        self.left = list(programme.unknowns)
        for unknown in programme.unknowns if programme.conditions else ():
            if not holds(slope := self._opened(programme.slope(programme.lagrangian, unknown)), programme.unknowns):
                self.balances[unknown] = slope
                self._settle(unknown, [])
        is_bowl = programme.is_convex or programme.is_quadratic
        while is_bowl and any(map(self._eliminate, sorted(self.left, key=lambda v: len(indices_of(v))))):
            pass
        self.value = total(gathered(terms_of(self._opened(self.value)), self._multipliers))

    def absorbed(self, unknown: sp.Expr) -> RiskConstraint | None:
        """A multiplier that only this unknown's coefficient holds, and that so turns it into an inequality."""
        rest = sp.Tuple(self.value, *self.estimates.values(), *(v for k, v in self.balances.items() if k != unknown))
        rest += sp.Tuple(*(own.value for own in self.definitions))
        for own in (own for own in self._own.conditions if own.relation != "=" and not holds(rest, [own.multiplier])):
            if not holds(self.balances[unknown] + own.multiplier, [own.multiplier]):
                return own
        return None

    def by_degree(self) -> list[sp.Expr] | None:
        """The Lagrangian's constant, linear and quadratic terms in the unknowns, if it has no others."""
        unknowns, scale = self._own.unknowns, sp.Dummy(positive=True)
        parts: dict[sp.Expr, list[Term]] = {scale**power: [] for power in range(3)}
        for term in terms_of(self._opened(self._own.lagrangian)):
            scaled = term.body.xreplace({own: scale * own for v in unknowns for own in occurrences(term.body, v)})
            if (ratio := scaled / term.body) not in parts:
                return None
            parts[ratio].append(term)
        return [*map(total, parts.values())]

    def _opened(self, expr: sp.Expr) -> sp.Expr:
        """As a sum of products. A label that an indicator ties to an index is written as that index."""
        variables = [*self._own.unknowns, *self._multipliers]

        def opens(bracket: sp.Expr) -> bool:
            return not holds(bracket, self._own.unknowns) or self._own.convexity.is_affine(bracket)

        terms = flattened(terms_of(expr), opens) if holds(expr, variables) else terms_of(expr)
        return total(map(_tied, terms))

    def _settle(self, unknown: sp.Expr, gain: Iterable[Term]) -> None:
        self.value = total([*terms_of(substituted(self.value, {unknown: sp.S.Zero})), *gain])
        self.left.remove(unknown)

    def _eliminate(self, unknown: sp.Expr) -> bool:
        own, axes = self._own, indices_of(unknown)
        slope = self._opened(own.slope(self.value, unknown))
        other = [fresh_index(index.size) for index in axes]
        curvature = own.slope(slope, at_indices(unknown, axes, other))
        if curvature == 0 or holds(curvature, own.unknowns) or not own.convexity.is_affine(slope):
            return False
        pull = gathered(terms_of(-substituted(slope, {unknown: sp.S.Zero})), self._multipliers)
        if occurrences(slope, unknown) == [unknown]:
            precision = own.slope(slope, unknown)
            if own.signs.of(precision) != 1:
                return False
            inverse, other = 1 / precision, list(axes)
        elif len(axes) == 1 and self.left == [unknown]:
            pair = generic_indices([axes[0].size] * 2)
            matrix = own.arrays.new(own.letter("A", "H", "M"), pair, symmetric=True)
            self.definitions.append(Define(matrix, at_indices(curvature, other, pair[1:])))
            inverse = InverseEntry(symbol_of(matrix), *axes, *other)
        else:
            return False
        if axes and pull[1 + (other == list(axes)) :] and self.left == [unknown]:
            self.definitions.append(Define(own.arrays.new(own.letter("r", "v", "u"), axes), total(pull)))
            pull = [Term(self.definitions[-1].name)]
        extra = [index for index in other if index not in axes]
        best = [_renamed(term, axes, other).times(inverse, *extra) for term in pull]
        self.estimates[unknown] = total(best)
        self._settle(unknown, (Term(-a.body * b.body / 2, (*axes, *a.summed, *b.summed)) for a in pull for b in best))
        return True


def with_gram(expr: sp.Expr, vector: sp.Expr, gram: sp.Expr) -> sp.Expr | None:
    """With entries of the Gram matrix for the inner products of an observed vector, if nothing else holds that."""
    size, found = indices_of(vector)[-1].size, []
    for whole in terms_of(expr):
        squares = [f for f in sp.Mul.make_args(whole.body) if f.is_Pow and f.exp == 2 and isinstance(f.base, Over)]
        copies = [terms_of(square.base)[0] for square in squares * 2]
        body = sp.Mul(whole.body / sp.Mul(*squares), *(copy.body for copy in copies))
        summed = [*whole.summed, *(index for copy in copies for index in copy.summed)]
        for index in [index for index in summed if index.size == size]:
            own = sp.Mul(*(factor for factor in sp.Mul.make_args(body) if factor.has(index)))
            pair = [own.base] * 2 if own.is_Pow else own.args
            if len(pair) == 2 and all(isinstance(part, Entry) and holds(part, [vector]) for part in pair):
                body = body / own * Entry(symbol_of(gram), *(part.indices[0] for part in pair))
                summed.remove(index)
        found.append(Term(body, tuple(summed)))
    return None if holds(result := total(found), [vector]) else result


def gathered(terms: Sequence[Term], multipliers: Sequence[sp.Expr]) -> list[Term]:
    """(a_i - b_i) x_i, for terms that differ only in their one multiplier."""
    groups: dict[Term, sp.Expr] = {}
    kept = []
    for term in terms:
        own = [factor for factor in sp.Mul.make_args(term.body) if holds(factor, multipliers)]
        if len(own) != 1 or len(term.summed) > 1 or own[0].is_Pow:
            kept.append(term)
            continue
        common = tuple(Index(index.size, sp.Integer(999)) for index in term.summed)
        scale, rest = at_indices(term.body / own[0], term.summed, common).as_coeff_Mul()
        groups[Term(rest, common)] = groups.get(Term(rest, common), 0) + scale * at_indices(own[0], term.summed, common)
    return [*kept, *(_renamed(key.times(value), (), ()) for key, value in groups.items())]


def _renamed(term: Term, axes: Sequence[Index], others: Sequence[Index]) -> Term:
    """At other indices, and with sums of its own."""
    summed = tuple(fresh_index(index.size) for index in term.summed)
    return Term(at_indices(term.body, (*axes, *term.summed), (*others, *summed)), summed)


def _tied(term: Term) -> Term:
    body = term.body
    for delta in (factor for factor in sp.Mul.make_args(body) if isinstance(factor, Delta)):
        label, index = sorted(delta.args, key=lambda side: isinstance(side, Index))
        if isinstance(index, Index) and indices_of(label) and body.has(delta):
            body = delta * (body / delta).xreplace({label: index})
    return Term(body, term.summed)
