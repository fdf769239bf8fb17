"""A variable with two values: its log-odds are the difference of the kernel at them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import sympy as sp

from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import Holds, Index
from symgen.algebra.nodes import holds
from symgen.algebra.spaces import Space
from symgen.algebra.tensors import Term, flattened, occurrences, total
from symgen.record.arrays import Moment
from symgen.record.iteration import Define, Extent, Run, Statement, Tabulated
from symgen.solve.conditionals.base import RANDOM, Conditional, NoExpectation, Setting
from symgen.solve.conditionals.gaussian import gradient
from symgen.solve.conditionals.kernel import Kernel, sifted


def has_two_values(space: Space) -> bool:
    return bool(space.discrete and not space.categorical and space.high - space.low == space.step)


@dataclass(eq=False)
class TwoValued(Conditional):
    log_odds: sp.Expr = sp.S.Zero
    """Of the higher value."""
    mean: sp.Expr = sp.S.Zero
    name = "Bernoulli"

    @classmethod
    def find(cls, kernel: Kernel, setting: Setting) -> Self | None:
        space = kernel.space
        if not has_two_values(space) or kernel.block or kernel.labels or kernel.lag is not None:
            return None
        found = cls(kernel, setting)
        odds = total([*found._at(space.high), *(term.times(sp.S.NegativeOne) for term in found._at(space.low))])
        found.log_odds = found.array("eta", kernel.axes)
        found.mean = found.array("mean", kernel.axes, moment=Moment("mean", (kernel.entry,)))
        found.natural.append(Define(found.log_odds, odds))
        found.derived.append(Define(found.mean, space.low + space.step / (1 + sp.exp(-found.log_odds))))
        return None if found.holds_outer(odds) else found

    def _at(self, value: sp.Expr) -> list[Term]:
        return [Term(term.body.xreplace({self.kernel.entry: value}), term.summed) for term in self.kernel.terms]

    def _chance(self, value: sp.Expr) -> sp.Expr:
        """Of the higher value, from a mean."""
        return (value - self.kernel.space.low) / self.kernel.space.step

    @property
    def log_mass(self) -> sp.Expr:
        return total([*self._at(self.kernel.space.low), Term(sp.log(1 + sp.exp(self.log_odds)))])

    def _expected(self, term: Term) -> Iterable[Term]:
        """Any function of two values is linear."""
        holding, lacking = sifted([term], [self.node.entry])
        yield from lacking
        for part in holding:
            (entry, *others), space = occurrences(part.body, self.node.entry), self.kernel.space
            if others or any(j.slot < 0 for j in entry.atoms(Index)):
                raise NoExpectation
            (own, rest), mean = part.parted([entry]), self.at(self.mean, entry)
            low, high = (own.xreplace({entry: end}) for end in (space.low, space.high))
            yield Term(rest * sp.expand(low + self._chance(mean) * (high - low)), part.summed)

    def _entropy(self) -> sp.Expr:
        return sp.log(1 + sp.exp(self.log_odds)) - self._chance(self.mean) * self.log_odds

    def log_density(self) -> tuple[list[Statement], sp.Expr]:
        return [], self._chance(self.node.entry) * self.log_odds - sp.log(1 + sp.exp(self.log_odds))

    def draw(self) -> list[Statement]:
        space, is_high = self.kernel.space, self.array("is_high", axes := self.node.indices)
        return [
            Run((is_high,), "binary_draws", (RANDOM, Extent(axes), Tabulated(self.log_odds, tuple(axes)))),
            Define(self.node.entry, space.low + space.step * is_high),
        ]

    def summaries(self) -> dict[str, sp.Expr]:
        space = self.kernel.space
        return {"mean": self.mean, "variance": (self.mean - space.low) * (space.high - self.mean)}


def log_odds_given_the_rest(kernel: Kernel) -> sp.Expr | None:
    """For one of several coupled entries. Across a quadratic, the change is the slope at the midpoint."""
    space, entry = kernel.space, kernel.entry
    if not has_two_values(space) or kernel.lag is not None or kernel.labels:
        return None
    slope = gradient(kernel.terms, entry)
    curvature = total(Term(derivative(term.body, entry), term.summed) for term in slope)
    if holds(curvature, [entry]) or any(holds(part, [entry]) for part in kernel.expr.atoms(sp.Function, Holds)):
        return None
    terms = [*slope, Term(((space.low + space.high) / 2 - entry) * curvature)]
    return total(flattened((term.times(space.step) for term in terms), lambda bracket: True))
