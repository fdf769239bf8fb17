"""How to get from a sample to the estimate: what the solver found, and the code generator compiles."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import sympy as sp

from symgen.algebra.spaces import Space
from symgen.model.model import FamilyModel


@dataclass(frozen=True)
class Condition:
    """Something that the sample must satisfy for an estimate to exist."""

    margin: sp.Expr
    """Must be positive (every entry, or as a matrix), or zero too if not `strict`."""
    refusal: str
    """The cause and the remedy, where it is not. `{place}` stands for the entries at fault."""
    strict: bool = True


@dataclass(frozen=True)
class Assignment:
    """A closed form. The parameters in it stand for their own estimates, which are made earlier."""

    parameter: sp.Expr
    value: sp.Expr


@dataclass(frozen=True)
class Regression:
    """Parameters that are the coefficients of one linear predictor, found together."""

    columns: Mapping[sp.Expr, sp.Expr]
    """What each multiplies."""
    log_density: sp.Expr
    """Of a row, as a concave function of the predictor."""


@dataclass(frozen=True)
class Search:
    """The parameters that are left to the numerical solver. Their spaces' ends may hold statistics."""

    spaces: Mapping[sp.Expr, Space]
    proved: bool
    """Whether any stationary point is known to be the global maximum."""
    kinks: Mapping[sp.Expr, tuple[sp.Expr, sp.Expr]] = field(default_factory=dict)
    """A centre and a slope, by parameter: the objective is the profile less slope * |parameter - centre|."""


@dataclass(frozen=True)
class Recipe:
    """Evaluate `before`, run the search, evaluate `after`."""

    model: FamilyModel
    objective: sp.Expr
    """The mean log-density."""
    before: tuple[Assignment | Regression, ...]
    search: Search | None
    after: tuple[Assignment, ...]
    profile: sp.Expr
    """The objective with the closed forms of `after` put in: what the search maximises."""
    conditions: tuple[Condition, ...]

    @property
    def assignments(self) -> tuple[Assignment, ...]:
        return tuple(stage for stage in self.before + self.after if isinstance(stage, Assignment))
