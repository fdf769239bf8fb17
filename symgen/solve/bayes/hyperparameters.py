"""The hyperparameters of a prior that is being found, and the Family that it becomes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product as pairs

import sympy as sp

from symgen.algebra.exponentials import exponentiated
from symgen.algebra.indexed import free_indices
from symgen.algebra.matrices import is_matrix
from symgen.algebra.nodes import holds
from symgen.algebra.spaces import SIDES, Real, Space
from symgen.model.family import Family
from symgen.model.model import FamilyModel, Variable
from symgen.model.priors import names_in
from symgen.record.writer import Writer
from symgen.solve.bayes.updating import constant_like
from symgen.verify.checker import Checker
from symgen.verify.evaluate import mp


@dataclass(frozen=True)
class Conjugate:
    prior: Family
    pseudo_observations: Mapping[str, sp.Expr]
    """Where the prior is the likelihood of pseudo-observations: by hyperparameter, the statistic of those."""


class Hyperparameters:
    def __init__(self, model: FamilyModel) -> None:
        self._model = model
        self.variables: list[Variable] = []

    def new(self, letter: str, like: sp.Expr, space: Space) -> sp.Expr:
        taken = names_in(self._model.family) | {variable.name for variable in self.variables}
        name = next(name for name in (letter, *(f"{letter}{k}" for k in range(99))) if name not in taken)
        self.variables.append(constant_like(name, like, free_indices(like), space))
        return self.variables[-1].symbol

    def family(self, log_density: sp.Expr, spaces: Mapping[sp.Expr, Space], normalised: bool, name: str) -> Family:
        model = replace(self._model, known=(*self._model.known, *self.variables))
        write, used = Writer(model), sp.Tuple(log_density, *(end for s in spaces.values() for end in (s.low, s.high)))

        def key(variable: Variable) -> sp.Basic:
            """A matrix that the family uses entry by entry is written with indices."""
            by_entry = isinstance(variable.public, sp.MatrixSymbol) and not is_matrix(variable.symbol)
            return constant_like(variable.name, variable.symbol, variable.indices, Real).public if by_entry else None

        on_parameters = [c for c in model.family.constraints if not {*map(str, c.atoms(sp.Symbol))} & _rows(model)]
        return Family(
            write.plain(exponentiated(log_density)),
            data={key(v) or v.public: spaces[v.symbol].map(write.plain) for v in model.params},
            params={},
            known={v.public: v.space.map(write.plain) for v in model.known if holds(used, [v.symbol])},
            constraints=on_parameters,
            normalised=normalised,
            name=name,
            names=model.family.names,
        )


def _rows(model: FamilyModel) -> set[str]:
    return {variable.name for variable in model.columns}


def outweighs_data(log_jacobian: sp.Expr, checker: Checker) -> bool:
    """Whether a prior with this factor would be infinite at an end of some parameter's range, whatever the sample."""
    numbers = [variable for variable in checker.model.params if not variable.shape]
    for variable, side in pairs(numbers if holds(log_jacobian, checker.model.parameters) else (), SIDES):
        if not (end := variable.space.end(side)).is_Rational or free_indices(log_jacobian):
            continue
        growths = []
        for trial in checker.trials:
            near = [
                trial.constants | {variable.name: mp.mpf(end.p) / end.q - side * mp.mpf(10) ** -k} for k in (10, 40)
            ]
            log_pdfs = [
                checker.points.table(log_jacobian, at) + 15 * checker.log_likelihood(at, trial.rows) / len(trial.rows)
                for at in near
            ]
            growths.append(log_pdfs[1] - log_pdfs[0])
        if all(growth > 1 for growth in growths):
            return True
    return False
