"""What is left to maximise."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import sympy as sp

from symgen.algebra.averages import reaverage
from symgen.algebra.indexed import Entry, free_indices, other_entries, over_all
from symgen.algebra.kinks import breaks
from symgen.algebra.logs import gather_logs
from symgen.algebra.matrices import Mat
from symgen.algebra.matrix_calculus import gradient, merged_means
from symgen.algebra.nodes import holds
from symgen.algebra.signs import Signs
from symgen.algebra.spaces import Space
from symgen.algebra.textbook import as_one_mean, by_counts
from symgen.algebra.tidy import without_cancelling_fractions
from symgen.model.model import Constraint
from symgen.record.steps import Prose, line, say
from symgen.record.writer import Writer

SOLUTION = "Solution"
RESULT = "Result"
MAXIMUM = "Why this is the maximum"
EXISTENCE = "When the estimate exists"


def mean_score(objective: sp.Expr, parameter: sp.Expr, parameters: Collection[sp.Expr]) -> sp.Expr:
    """The gradient of the mean log-likelihood: the score divided by n."""
    if isinstance(parameter, Mat):
        return merged_means(gradient(objective, parameter))
    score = without_cancelling_fractions(gather_logs(reaverage(gradient(objective, parameter), parameters)))
    return by_counts(as_one_mean(score, parameters), parameters)


def lagrangian_of(objective: sp.Expr, multipliers: Mapping[Constraint, sp.Expr]) -> sp.Expr:
    terms = (over_all(name * constraint.excess, free_indices(name)) for constraint, name in multipliers.items())
    return objective - sp.Add(*terms)


@dataclass(frozen=True)
class Problem:
    """A parameter is a symbol, the typical entry of an array, or a matrix."""

    write: Writer
    objective: sp.Expr
    """A mean over the rows."""
    label: sp.Symbol
    """The objective's name on the sheet."""
    unknowns: Mapping[sp.Expr, Space]
    signs: Signs
    limits: Mapping[tuple[sp.Expr, int], sp.Expr] = field(default_factory=dict)
    """By parameter and side: how far it can go while every observation stays in the support."""
    constraints: tuple[Constraint, ...] = ()
    named: Mapping[sp.Expr, sp.Expr] = field(default_factory=dict)
    """Parameters that are estimated already. Their symbols now stand for their estimates."""

    def score(self, parameter: sp.Expr) -> sp.Expr:
        return mean_score(self.objective, parameter, self.write.model.parameters)

    def feasible(self, parameter: sp.Expr) -> Space:
        """The parameter's space, cut down to where the likelihood is not zero."""
        space = self.unknowns[parameter]
        for (limited, side), limit in self.limits.items():
            if limited == parameter:
                if not self.signs.at_least(side * space.end(side), side * limit):
                    limit = (sp.Min if side > 0 else sp.Max)(limit, space.end(side), evaluate=False)
                space = replace(space.with_end(side, limit, False), circular=False)
        return space

    def constraints_on(self, parameter: sp.Expr) -> list[Constraint]:
        return [constraint for constraint in self.constraints if parameter in constraint.variables]

    def is_free(self, parameter: sp.Expr) -> bool:
        """Whether it can be maximised out first: it bounds no other parameter that matters."""
        others = [self.feasible(u) for u in self.unknowns if holds(self.objective, [u]) and u != parameter]
        return not any(holds(sp.Tuple(space.low, space.high), [parameter]) for space in others)

    def is_lone_number(self, parameter: sp.Expr) -> bool:
        """Whether it is a number, or an array whose entries are best chosen one at a time."""
        if isinstance(parameter, Mat) or self.constraints_on(parameter):
            return False
        return not (isinstance(parameter, Entry) and other_entries(self.score(parameter), parameter))

    def is_smooth(self, parameter: sp.Expr) -> bool:
        return not breaks(self.objective, [parameter])

    def is_open(self, expr: sp.Expr) -> bool:
        """Whether the expression still depends on some unknown."""
        return holds(expr, self.unknowns)

    def total(self, expr: sp.Expr) -> sp.Expr:
        return self.write.total(expr, self.named, bars="nested")

    def in_sums(self, expr: sp.Expr) -> sp.Expr:
        """The total with no bar in it, as the checker takes it."""
        return self.write.total(expr, self.named)

    def mean(self, expr: sp.Expr) -> sp.Expr:
        return self.write.mean(expr, self.named, bars=True)

    def partial(self, parameter: sp.Expr) -> sp.Expr:
        """The written symbol for the objective's derivative."""
        return self.write.partial(self.label, parameter)

    def setting(self, expr: sp.Expr) -> Prose:
        """The words ", with mu = mu_hat", for the estimates that an expression uses."""
        words: Prose = ()
        for parameter in (parameter for parameter in self.named if holds(expr, [parameter])):
            equal = line(self.write.plain(parameter), "=", self.write.hat(parameter))
            words += say(" and {}" if words else ", with {}", equal)
        return words
