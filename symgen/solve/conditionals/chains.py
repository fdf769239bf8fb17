"""A variable that is coupled to its own value a row earlier: pass messages along the rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Entry, Index, free_indices, fresh_index, substituted
from symgen.algebra.nodes import holds
from symgen.algebra.spaces import Real
from symgen.algebra.tensors import Before, Term, at_indices, occurrences, terms_of, total
from symgen.model.joint import FIRST, LATER
from symgen.record.arrays import Moment
from symgen.record.iteration import Extent, Run, Statement, Tabulated
from symgen.solve.conditionals.base import RANDOM, Conditional, NoExpectation, Setting
from symgen.solve.conditionals.gaussian import at_zero, fresh_entry, gradient, may_be_polynomial, negated
from symgen.solve.conditionals.kernel import Kernel, with_lag
from symgen.solve.conditionals.labels import Enumerated, without_last

FILTERED = sp.Symbol("#filtered")
"""Whether each row is conditional only on the rows up to it."""


@dataclass(eq=False)
class GaussianChain(Conditional):
    """Row i adds h'z + g'z_ - z'Pz/2 - z_'Bz_/2 + z'Cz_, where z_ is the row before: a block-tridiagonal precision."""

    blocks: tuple[sp.Expr, ...] = ()
    """P, B, C, h and g."""
    axis: tuple[Index, ...] = ()
    """The vector's index and a second one, or nothing for a number."""
    mean: sp.Expr = sp.S.Zero
    covariance: sp.Expr = sp.S.One
    cross: sp.Expr = sp.S.Zero
    """Cov(z_i, z_(i-1))."""
    _total_entropy: sp.Expr = sp.S.Zero
    name = "normal"

    @classmethod
    def find(cls, kernel: Kernel, setting: Setting) -> Self | None:
        node, now, lag, variables = kernel.node, kernel.entry, kernel.lag, kernel.variables
        if lag is None or kernel.space != Real or kernel.labels or node.indices[2:] or node.indices[0] in kernel.block:
            return None
        if not may_be_polynomial(kernel.expr, variables):
            return None
        row, *own = node.indices
        axis = (*own, fresh_index(own[0].size)) if own else ()
        terms = terms_of(
            total(Term(t.body, (*t.summed, *(j for j in own if j in kernel.copies))) for t in kernel.terms)
        )
        first, earlier = (gradient(terms, variable) for variable in variables)
        later, before = (at_indices(variable, own, axis[1:]) for variable in variables)
        matrices = [negated(gradient(first, later)), negated(gradient(earlier, before)), gradient(first, before)]
        values = [total(part) for part in (*matrices, at_zero(first, variables), at_zero(earlier, variables))]
        found = cls(kernel, setting, axis=axis)
        if holds(sp.Tuple(*values), variables) or found.holds_outer(*values):
            return None
        shapes = [axis, axis, axis, axis[:1], axis[:1]]
        found.blocks = tuple(
            found.define(found.natural, wish, value, last, symmetric=bool(axis) and wish in "PB")
            for wish, value, last in zip("PBChg", values, shapes, strict=True)
        )
        spread, earlier_entry = "covariance" if axis else "variance", now.xreplace({row: Before(row)})
        found.mean = found.array("mean", node.indices, moment=Moment("mean", (now,)))
        found.covariance = found.array(spread, (row, *axis), moment=Moment(spread, (now,)), symmetric=bool(axis))
        found.cross = found.array("cross", (row, *axis), moment=Moment("covariance", (now, earlier_entry)))
        found._total_entropy = found.array("entropy", (), moment=Moment("entropy", (now,)))
        outputs = (found.mean, found.covariance, found.cross, found._total_entropy)
        found.derived.append(Run(outputs, "smoothed_chain", (*found._inputs, FILTERED)))
        return found

    @property
    def _inputs(self) -> tuple[Tabulated | int, ...]:
        shapes = [self.axis] * 3 + [self.axis[:1]] * 2
        own = (Tabulated(block, (self.node.indices[0], *last)) for block, last in zip(self.blocks, shapes, strict=True))
        return len(self.axis) // 2, *own

    def _expected(self, term: Term) -> Iterable[Term]:
        """As for one Gaussian, with the covariance of neighbouring rows too."""
        assert self.kernel.lag is not None
        (now, lag), row = self.kernel.variables, self.node.indices[0]
        body, (_, indices) = with_lag(term.body, self.node), fresh_entry(now)
        second = tuple(fresh_index(index.size) for index in self.axis[1:])

        def earlier(array: sp.Expr) -> sp.Expr:
            return array.xreplace({row: Before(row)})

        yield Term(substituted(body, {now: self.mean, lag: earlier(self.mean)}), term.summed)
        pairs = ((now, now, self.covariance / 2), (lag, lag, earlier(self.covariance) / 2), (now, lag, self.cross))
        for one, other, covariance in pairs:
            curvature = derivative(
                derivative(body, Entry(one.symbol, *indices)), Entry(other.symbol, indices[0], *second)
            )
            if holds(curvature, [now, lag]):
                raise NoExpectation
            own = at_indices(covariance, (row, *self.axis), (*indices, *second))
            yield Term(curvature * own, (*term.summed, *indices, *second))

    @property
    def entropy(self) -> sp.Expr:
        return self._total_entropy

    def _entropy(self) -> sp.Expr:
        raise NotImplementedError

    def log_density(self) -> tuple[list[Statement], sp.Expr]:
        """Of each row given the rows after it."""
        own = self.array("log_density", self.node.indices[:1])
        return [Run((own,), "chain_log_density", (Tabulated(self.node.entry, self.node.indices), *self._inputs))], own

    def draw(self) -> list[Statement]:
        return [Run((self.node.entry,), "chain_draws", (RANDOM, Extent(self.node.indices), *self._inputs))]

    def summaries(self) -> dict[str, sp.Expr]:
        return {"mean": self.mean, "variance": at_indices(self.covariance, self.axis[1:], self.axis[:1])}


@dataclass(eq=False)
class LabelChain(Enumerated):
    """Row i adds its own logit, and one for the pair of its label and the one before."""

    earlier: Index = None  # type: ignore[assignment]
    pairs: sp.Expr = sp.S.One
    logits: tuple[sp.Expr, ...] = ()
    """Of a row's label, and of a move."""

    @classmethod
    def find(cls, kernel: Kernel, setting: Setting) -> Self | None:
        if kernel.lag is None or len(kernel.axes) != 1 or (found := cls.over_values(kernel, setting)) is None:
            return None
        (row,), now, before = kernel.axes, found.index, fresh_index(found.index.size)
        values = {kernel.entry: found.value(now), kernel.lag: found.value(before)}
        paired, alone = sp.sift(kernel.terms, lambda term: holds(term.body, [kernel.lag]), binary=True)
        own = total(Term(term.body.xreplace(values), term.summed) for term in alone)
        move = total(Term(term.body.xreplace(values | {Entry(LATER, row): sp.S.One}), term.summed) for term in paired)
        by_row = (row,) if row in free_indices(move) else ()
        if (by_row and setting.sampled) or found.holds_outer(own, move):
            return None
        found.earlier = before
        found.logits = (
            found.define(found.natural, "e", own, (row, now)),
            found.define(found.natural, "t", move, (*by_row, before, now)),
        )
        event = (kernel.entry.xreplace({row: Before(row)}), found.value(before), kernel.entry, found.value(now))
        found.pairs = setting.arrays.new("xi", (row, before, now), moment=Moment("probability", event))
        outputs = (found.probabilities, found.pairs, found.log_total)
        found.derived.append(Run(outputs, "smoothed_labels", (*found._inputs, FILTERED)))
        return found

    @property
    def _inputs(self) -> tuple[Tabulated | sp.Symbol, ...]:
        return *(Tabulated(logit, logit.indices) for logit in self.logits), FIRST

    def _expected(self, term: Term) -> Iterable[Term]:
        entries = occurrences(term.body, self.node.entry)
        if len(entries) != 2:
            return super()._expected(term)
        now, lag = sorted(entries, key=lambda entry: isinstance(entry.indices[0], Before))
        if lag.indices[0] != Before(now.indices[0]):
            raise NoExpectation
        before, after = (fresh_index(self.index.size) for _ in "12")
        body = term.body.xreplace({lag: self.value(before), now: self.value(after)})
        return [Term(body, term.summed).times(Entry(self.pairs.symbol, now.indices[0], before, after), before, after)]

    def summed_out(self, term: Term) -> Term:
        def earlier(pair: sp.Expr) -> sp.Expr:
            return Entry(self.probabilities.symbol, Before(pair.indices[0]), pair.indices[1])

        return super().summed_out(without_last(term, self.pairs, earlier))

    def _entropy(self) -> sp.Expr:
        own, move = self.logits
        moves = Term(Entry(LATER, self.node.indices[0]) * self.pairs * move, (self.earlier, self.index))
        return self.log_total - total([Term(self.probabilities * own, (self.index,)), moves])

    def log_density(self) -> tuple[list[Statement], sp.Expr]:
        """Of each row given the row before."""
        space, row = self.kernel.space, self.node.indices[0]
        now = (self.node.entry - space.low) / space.step + 1
        before = now.xreplace({row: Before(row)})
        both, earlier = (
            Entry(self.pairs.symbol, row, before, now),
            Entry(self.probabilities.symbol, Before(row), before),
        )
        pair = sp.log(both) - sp.log(earlier)
        return [], Entry(FIRST, row) * sp.log(Entry(self.probabilities.symbol, row, now)) + Entry(LATER, row) * pair

    def draw(self) -> list[Statement]:
        return self._from_codes("label_chain_draws", *self._inputs)
