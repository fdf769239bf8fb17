"""What is left to maximise, and what a strategy may do about it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import sympy as sp

from symgen.algebra.averages import reaverage
from symgen.algebra.calculus import derivative
from symgen.algebra.kinks import breaks
from symgen.algebra.logs import gather_logs
from symgen.algebra.nodes import holds
from symgen.algebra.signs import Signs
from symgen.algebra.spaces import Space
from symgen.algebra.tidy import without_cancelling_fractions
from symgen.model.steps import Line, Prose, Step, line, say
from symgen.model.writer import Writer

SOLUTION = "Solution"
MAXIMUM = "Why this is the maximum"
EXISTENCE = "When the estimate exists"


def score_of(objective: sp.Expr, parameter: sp.Symbol, parameters: Collection[sp.Symbol]) -> sp.Expr:
    return without_cancelling_fractions(gather_logs(reaverage(derivative(objective, parameter), parameters)))


@dataclass(frozen=True)
class Problem:
    write: Writer
    objective: sp.Expr
    """A mean over the rows."""
    label: sp.Symbol
    """The objective's name on the sheet."""
    unknowns: Mapping[sp.Symbol, Space]
    signs: Signs
    limits: Mapping[tuple[sp.Symbol, int], sp.Expr] = field(default_factory=dict)
    """By parameter and side: how far it can go while every observation stays in the support."""
    named: Mapping[sp.Symbol, sp.Expr] = field(default_factory=dict)
    """Parameters that are estimated already. Their symbols now stand for their estimates."""

    def score(self, parameter: sp.Symbol) -> sp.Expr:
        return score_of(self.objective, parameter, self.write.model.parameters)

    def feasible(self, parameter: sp.Symbol) -> Space:
        """The parameter's space, cut down to where the likelihood is not zero."""
        space = self.unknowns[parameter]
        for (limited, side), limit in self.limits.items():
            if limited == parameter:
                if not self.signs.at_least(side * space.end(side), side * limit):
                    limit = (sp.Min if side > 0 else sp.Max)(limit, space.end(side), evaluate=False)
                space = replace(space.with_end(side, limit, False), circular=False)
        return space

    def is_free(self, parameter: sp.Symbol) -> bool:
        """Whether it can be maximised out first: it bounds no other parameter that matters."""
        others = (other for other in self.unknowns if self.objective.has(other) and other != parameter)
        return not any(parameter in self.feasible(other).free_symbols for other in others)

    def is_smooth(self, parameter: sp.Symbol) -> bool:
        return not breaks(self.objective, [parameter])

    def is_open(self, expr: sp.Expr) -> bool:
        """Whether the expression still waits for some unknown."""
        return holds(expr, self.unknowns)

    def total(self, expr: sp.Expr) -> sp.Expr:
        return self.write.total(expr, self.named)

    def mean(self, expr: sp.Expr) -> sp.Expr:
        return self.write.mean(expr, self.named, bars=True)

    def slope(self, parameter: sp.Symbol) -> sp.Expr:
        return self.write.partial(self.label, parameter)

    def setting(self, expr: sp.Expr) -> Prose:
        """ ", with mu = mu_hat", for the estimates that an expression uses."""
        words: Prose = ()
        for parameter in (parameter for parameter in self.named if expr.has(parameter)):
            equal = line(self.write.plain(parameter), "=", self.write.hat(parameter))
            words += say(" and {}" if words else ", with {}", equal)
        return words


@dataclass(frozen=True)
class Need:
    """What must be positive for a parameter's estimate to exist. Otherwise it runs off to the end on `side`."""

    margin: sp.Expr
    parameter: sp.Symbol
    side: int = 0


@dataclass(frozen=True)
class Move(ABC):
    """One parameter's best value, for any values of the other unknowns."""

    problem: Problem
    parameter: sp.Symbol
    value: sp.Expr
    needs: tuple[Need, ...]
    through: tuple[sp.Expr, sp.Expr] | None
    """A function of the parameter whose value is simpler than the parameter's own."""

    @classmethod
    @abstractmethod
    def find(cls, problem: Problem, parameter: sp.Symbol) -> "Move | None":
        """The move, if this strategy can prove it."""

    @abstractmethod
    def solution(self) -> Step:
        """How the value is found."""

    @abstractmethod
    def proof(self) -> Step:
        """Why it is the best."""

    def conclusion(self, note: Prose | str = ()) -> Line:
        """The estimate, or the best value as a function of the unknowns that it waits for."""
        write = self.problem.write
        waits = [unknown for unknown in self.problem.unknowns if self.value.has(unknown)]
        hat = write.hat(self.parameter)
        long, short = write.mean(self.value, self.problem.named), self.problem.mean(self.value)
        forms = (long, "=", short) if short.is_Symbol and long != short else (short,)
        return line(write.call(hat, waits) if waits else hat, "=", *forms, note=note)
