"""A family and a prior as one model, whose mean log-density is the log-posterior over n."""

from dataclasses import dataclass

import sympy as sp

from symgen.algebra.averages import average, reaverage
from symgen.model.family import Family
from symgen.model.model import FamilyModel, Variable


@dataclass(frozen=True)
class WithPrior:
    prior: Family
    model: FamilyModel
    """The likelihood alone, with the hyperparameters among its constants, on the spaces that the prior leaves."""
    penalised: FamilyModel
    """With the log-prior over n added to each row's log-density. n is its last size."""
    log_prior: sp.Expr
    hyperparameters: tuple[Variable, ...]
    proper: bool
    """Whether the prior, as it is written, integrates to one over all the parameters."""

    @property
    def n(self) -> sp.Symbol:
        return self.penalised.sizes[-1].symbol

    @property
    def objective(self) -> sp.Expr:
        """The mean log-density."""
        return reaverage(average(self.model.log_density, self.model.parameters), self.model.parameters)

    @property
    def flat(self) -> list[Variable]:
        """The parameters that the prior leaves out."""
        return [variable for variable in self.model.params if variable.name not in self.prior.data]

    @property
    def unweighted(self) -> list[Variable]:
        """Those of them whose range has no end, so that the prior cannot integrate to one."""
        return [variable for variable in self.flat if (variable.space.high - variable.space.low).is_infinite]
