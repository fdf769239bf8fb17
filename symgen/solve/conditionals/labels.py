"""A variable with few values: normalise the kernel over them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import sympy as sp

from symgen.algebra.indexed import Index, fresh_index, over
from symgen.algebra.tensors import Term, occurrences, total
from symgen.record.arrays import Moment
from symgen.record.iteration import Define, Extent, Normalise, Run, Statement, Tabulated
from symgen.solve.conditionals.base import RANDOM, Conditional, NoExpectation, Setting
from symgen.solve.conditionals.kernel import Kernel

_MOST_VALUES = 100


@dataclass(eq=False)
class Enumerated(Conditional):
    index: Index = None  # type: ignore[assignment]
    """It runs over the values."""
    probabilities: sp.Expr = sp.S.One
    log_total: sp.Expr = sp.S.Zero
    name = "categorical"

    @classmethod
    def find(cls, kernel: Kernel, setting: Setting) -> Self | None:
        if (found := cls.over_values(kernel, setting)) is None or kernel.lag is not None:
            return None
        logit = total(
            Term(term.body.xreplace({kernel.entry: found.value(found.index)}), term.summed) for term in kernel.terms
        )
        found.natural.append(Normalise((found.probabilities,), (logit,), found.log_total))
        return None if found.holds_outer(logit) else found

    @classmethod
    def over_values(cls, kernel: Kernel, setting: Setting) -> Self | None:
        space = kernel.space
        if not space.discrete or kernel.block or kernel.node.role == "params":
            return None
        count = space.high if space.categorical else (space.high - space.low) / space.step + 1
        if not (space.categorical or (count.is_Integer and count <= _MOST_VALUES)):
            return None
        found = cls(kernel, setting, index=fresh_index(count))
        event = Moment("probability", (kernel.entry, found.value(found.index)))
        found.probabilities = setting.arrays.new("r", (*kernel.axes, found.index), moment=event)
        found.log_total = found.array("log_total", kernel.axes, moment=Moment("log_total", (kernel.entry,)))
        return found

    def value(self, index: sp.Expr) -> sp.Expr:
        space = self.kernel.space
        return space.low + space.step * (index - 1)

    def _expected(self, term: Term) -> Iterable[Term]:
        entry, *others = occurrences(term.body, self.node.entry)
        index = fresh_index(self.index.size)
        body = term.body.xreplace({entry: self.value(index)})
        if others or any(j.slot < 0 for j in entry.atoms(Index)):
            if not (own := term.parted([self.node.entry])[0]).is_Add:
                raise NoExpectation
            return [Term(self.expect(own) * term.parted([self.node.entry])[1], term.summed)]
        return [Term(body, term.summed).times(self.at(self.probabilities, entry).xreplace({self.index: index}), index)]

    def summed_out(self, term: Term) -> Term:
        """Probabilities that are summed over all the values add up to one."""
        return without_last(term, self.probabilities, lambda entry: sp.S.One)

    @property
    def log_mass(self) -> sp.Expr:
        return self.log_total

    def _entropy(self) -> sp.Expr:
        return -over(self.probabilities * sp.log(self.probabilities), self.index)

    def log_density(self) -> tuple[list[Statement], sp.Expr]:
        space = self.kernel.space
        own = self.probabilities.xreplace({self.index: (self.node.entry - space.low) / space.step + 1})
        return [], self.given_labels(sp.log(own))

    def draw(self) -> list[Statement]:
        axes = self.node.indices
        return self._from_codes("label_draws", Tabulated(self.given_labels(self.probabilities), (*axes, self.index)))

    def _from_codes(self, routine: str, *inputs: Tabulated | sp.Symbol) -> list[Statement]:
        axes, is_label = self.node.indices, self.node.space.categorical
        code = self.node.entry if is_label else self.array("code", axes)
        drawn = Run((code,), routine, (RANDOM, Extent(axes), *inputs))
        return [drawn] if is_label else [drawn, Define(self.node.entry, self.value(code + 1))]

    def summaries(self) -> dict[str, sp.Expr]:
        own, value = self.given_labels(self.probabilities), self.value(self.index)
        if self.node.space.categorical:
            return {"probabilities": own}
        mean = over(own * value, self.index)
        return {"mean": mean, "variance": over(own * value**2, self.index) - mean**2}


def without_last(term: Term, array: sp.Expr, marginal: Callable[[sp.Expr], sp.Expr]) -> Term:
    """With an entry of the array replaced by its marginal, if nothing else holds its last index and that is summed."""
    for entry in occurrences(term.body, array):
        if (last := entry.indices[-1]) in term.summed and not (rest := term.body / entry).has(last):
            return Term(rest * marginal(entry), tuple(index for index in term.summed if index != last))
    return term
