"""The notation of a model with a prior."""

from copy import copy
from typing import Self

import sympy as sp

from symgen.model.model import FamilyModel
from symgen.model.priors import names_in
from symgen.model.with_prior import WithPrior
from symgen.record.writer import Writer


class JointWriter(Writer):
    """Writes the engine's n as the sheet's."""

    def __init__(self, joint: WithPrior) -> None:
        super().__init__(joint.model)
        self._public[joint.n], self._joint = self.n, joint
        self.log_posterior = sp.Symbol(self.names.fresh("J", "Q"))
        self.p = self.f if "p" in names_in(joint.penalised.family) else sp.Symbol(self.names.fresh("p"))
        """The density of data with the parameters integrated out."""
        has_number = joint.penalised.log_density.has(sp.pi)
        is_free = has_number and self.p != self.f
        self.pi = self.p if is_free else sp.Symbol(self.names.fresh(*(("g", "rho") if has_number else ("pi", "rho"))))
        """The density of the parameters. Its letter is not that of 3.14159 where the formulas hold that number."""

    def of_posterior(self) -> Self:
        """For the solver, whose objective is then the log-posterior."""
        other = self.of(self._joint.penalised)
        other.ell, other.profile = self.log_posterior, sp.Symbol(self.names.kept("profile", f"{self.log_posterior}_p"))
        return other

    def of(self, model: FamilyModel) -> Self:
        """With the same names, for another form of the model."""
        other = copy(self)
        other.model = model
        return other
