"""What a strategy may do about a problem."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace

import sympy as sp

from symgen.algebra.averages import open_averages, reaverage
from symgen.algebra.indexed import Over, substituted
from symgen.algebra.logs import expand_logs
from symgen.algebra.matrices import Mat
from symgen.algebra.nodes import Avg, Statistic, holds, varies
from symgen.algebra.textbook import textbook
from symgen.algebra.tidy import factored, multiplied_out, shortest, without_cancelling_fractions
from symgen.record.steps import Line, Prose, Step, line
from symgen.solve.maximise.problem import Problem


@dataclass(frozen=True)
class Need:
    """What must be positive, or positive definite, for a parameter's estimate to exist."""

    margin: sp.Expr
    """NaN where there may be such a condition, and it is not known."""
    parameter: sp.Expr
    side: int = 0
    """The end to which the parameter runs otherwise, if it is one end."""
    is_limit: bool = False
    """Whether the margin is the limit of the derivative at that end, up to its sign."""


@dataclass(frozen=True)
class Move(ABC):
    """A parameter's best value, for any values of the other unknowns."""

    problem: Problem
    parameter: sp.Expr
    value: sp.Expr
    needs: tuple[Need, ...]
    through: tuple[sp.Expr, sp.Expr] | None
    """A function of the parameter whose value is simpler than the parameter's own."""

    @classmethod
    @abstractmethod
    def find(cls, problem: Problem, parameter: sp.Expr) -> "Move | None":
        """The move, if this strategy can prove it."""

    @abstractmethod
    def solution(self) -> list[Step]:
        """How the value is found."""

    @abstractmethod
    def proof(self) -> list[Step]:
        """Why it is the best."""

    @property
    def values(self) -> Mapping[sp.Expr, sp.Expr]:
        """Of every parameter that the move settles."""
        return {self.parameter: self.value}

    @property
    def is_profiled(self) -> bool:
        """Whether its value depends on parameters that are still unknown."""
        return self.problem.is_open(sp.Tuple(*self.values.values()))

    def remaining(self) -> Problem:
        """A finished parameter stays, as the name of its estimate. A profiled one is substituted."""
        problem, parameters = self.problem, self.problem.write.model.parameters
        left = replace(
            problem,
            unknowns={u: space for u, space in problem.unknowns.items() if u not in self.values},
            constraints=tuple(c for c in problem.constraints if self.parameter not in c.variables),
        )
        objective = problem.objective
        through = self.through if self.parameter.is_Symbol and not objective.has(Over) else None
        if not self.is_profiled:
            if through and through[0].free_symbols == {self.parameter}:
                objective = reaverage(objective.subs(*through), parameters)
            if isinstance(self.value, Avg) and self.parameter.is_Symbol:
                objective = objective.xreplace({self.value: self.parameter})
            return replace(left, objective=objective, named={**problem.named, **self.values})
        opened = open_averages(objective, list(self.values))
        objective = opened if len(opened.atoms(Avg)) <= len(objective.atoms(Avg)) else objective
        objective = substituted(objective.subs(*through) if through else objective, self.values)
        objective = _without_denominator(objective, sp.denom(self.value), problem)
        objective = expand_logs(reaverage(objective, parameters), problem.signs)
        objective = shortest(objective, expand_logs(multiplied_out(objective), problem.signs))
        objective = without_cancelling_fractions(objective)
        return replace(left, objective=objective, label=problem.write.profile)

    def conclusion(self, note: Prose | str = (), parameter: sp.Expr | None = None) -> Line:
        """The estimate, or the best value as a function of the other unknowns."""
        parameter = self.parameter if parameter is None else parameter
        write, value = self.problem.write, self.values[parameter]
        others = [unknown for unknown in self.problem.unknowns if holds(value, [unknown])]
        if not others and value.is_Mul and value.count(Avg) == 2:
            value = textbook(value, {}, self.problem.signs)  # As its box has it.
        hat, short = write.hat(parameter), self.problem.mean(value)
        forms = (write.mean(value, self.problem.named), "=", short) if is_bar(value, short) else (short,)
        return line(write.call(hat, others) if others else hat, "=", *forms, note=note)


@dataclass(frozen=True)
class JointMove(Move):
    """It settles several parameters at once."""

    solved: Mapping[sp.Expr, sp.Expr]

    @property
    def values(self) -> Mapping[sp.Expr, sp.Expr]:
        return self.solved


@dataclass(frozen=True)
class FinalMove(JointMove):
    """Its values may name one another, and depend on no other unknown."""

    @property
    def is_profiled(self) -> bool:
        return False

    def remaining(self) -> Problem:
        unknowns = {u: space for u, space in self.problem.unknowns.items() if u not in self.solved}
        return replace(self.problem, unknowns=unknowns, named={**self.problem.named, **self.solved})


def _without_denominator(objective: sp.Expr, denominator: sp.Expr, problem: Problem) -> sp.Expr:
    """A residual that holds the value both alone and times an unknown, as y - m - r (x - m) does, may cancel it."""
    if not (denominator.is_Add and problem.is_open(denominator)) or objective.has(Mat, Over):
        return objective
    squares = [power.base for power in objective.atoms(sp.Pow) if power.exp == 2 and varies(power.base)]
    whole = {base: factored(base) for base in squares if base.has(1 / denominator)}
    return objective.xreplace({base: multiplied_out(form) for base, form in whole.items() if sp.denom(form) == 1})


def is_bar(value: sp.Expr, written: sp.Expr) -> bool:
    """Whether a value is written as one barred symbol, which deserves to be spelt out."""
    return value.has(Statistic) and isinstance(written, sp.Symbol | sp.Indexed | sp.MatrixSymbol)
