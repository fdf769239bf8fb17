"""How to get from a sample to the estimate: what the solver found, and the code generator compiles."""

from collections.abc import Mapping
from dataclasses import dataclass

import sympy as sp

from symgen.algebra.spaces import Space
from symgen.model.model import Model


@dataclass(frozen=True)
class Condition:
    """Something that the sample must satisfy for an estimate to exist."""

    margin: sp.Expr
    """Must be positive, or zero too if not `strict`."""
    refusal: str
    """The cause and the remedy, where it is not."""
    strict: bool = True


@dataclass(frozen=True)
class Assignment:
    """A closed form. The parameters in it stand for their own estimates, which are made earlier."""

    parameter: sp.Symbol
    value: sp.Expr


@dataclass(frozen=True)
class Search:
    """The parameters that are left to the numerical solver. Their spaces' ends may hold statistics."""

    spaces: Mapping[sp.Symbol, Space]
    proved: bool
    """Whether any stationary point is known to be the global maximum."""


@dataclass(frozen=True)
class Recipe:
    """Evaluate `before`, run the search, evaluate `after`."""

    model: Model
    objective: sp.Expr
    """The mean log-density."""
    before: tuple[Assignment, ...]
    search: Search | None
    after: tuple[Assignment, ...]
    profile: sp.Expr
    """The objective with the closed forms of `after` put in: what the search maximises."""
    conditions: tuple[Condition, ...]

    @property
    def assignments(self) -> tuple[Assignment, ...]:
        return self.before + self.after
