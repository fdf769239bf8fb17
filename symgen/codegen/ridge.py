"""Source for a posterior's centre, where that is the solution of penalised least squares."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import sympy as sp

from symgen.algebra.integrals.matrix_gaussian import MatrixGaussianIntegrand
from symgen.algebra.matrices import is_column, product, shape_of, transpose, word
from symgen.algebra.nodes import holds, mean_of
from symgen.codegen.estimate import EstimateWriter
from symgen.codegen.printer import Names
from symgen.codegen.squares import LeastSquares, factored_terms, least_squares_in
from symgen.record.recipe import Assignment, Recipe, Regression


@dataclass(frozen=True)
class Ridge:
    problem: LeastSquares
    penalty: sp.Expr
    """The prior's precision, in the units of the design's mean square."""
    centre: sp.Expr
    """With a row for each column of the design."""
    name: str


def ridge_of(stage: MatrixGaussianIntegrand, parameters: Collection[sp.Expr]) -> Ridge | None:
    data, prior = stage.halves()
    problem = data and least_squares_in(data.constants["M"])
    if not (data and problem) or problem.intercept:
        return None
    if not prior:
        return Ridge(problem, sp.S.Zero, sp.S.Zero, stage.variable.name)
    role = "P" if is_column(stage.variable) else "Q"
    penalty = product(1 / word(data.constants[role])[0], prior.constants[role])
    centre = prior.constants["M"] if role == "P" else transpose(prior.constants["M"])
    return None if holds(penalty, parameters) else Ridge(problem, penalty, centre, stage.variable.name)


class RidgeWriter(EstimateWriter):
    DEFERS = True

    def __init__(self, recipe: Recipe, names: Names, ridges: Mapping[sp.Expr, Ridge]) -> None:
        self._ridges = ridges
        super().__init__(recipe, names)

    def _run(self, stages: Iterable[Assignment | Regression]) -> None:
        for stage in stages:
            if isinstance(stage, Assignment) and stage.parameter in self._ridges:
                self._solve(stage.parameter, self._ridges[stage.parameter])
            else:
                super()._run([stage])

    def _solve(self, centre: sp.Expr, ridge: Ridge) -> None:
        body, problem = self.body, ridge.problem
        factored = factored_terms([*problem.design, problem.target], problem.weight)
        places, length = list(factored.body), shape_of(problem.design[0])[0]
        self.gathering.gather([penalty := ridge.penalty / self.simplified(mean_of(problem.weight))])
        body.call(
            "coefficients = ridge_coefficients",
            self.gathering.name(factored),
            f"design={places.index(problem.design[0])}",
            f"target={places.index(problem.target)}",
            f"penalty={body.source(penalty)}",
            f"centre={body.source(ridge.centre)}",
            f"names=axes.names({str(length)!r}, {body.source(length)})",
            "refusal="
            + repr(
                f"The posterior does not settle {ridge.name}, as {{place}}. Drop a column, or use a stronger prior."
            ),
        )
        body.say(f"{body.names[centre]} = coefficients{'[:, 0]' if is_column(centre) else '.T'}")
        self._settle([centre])
