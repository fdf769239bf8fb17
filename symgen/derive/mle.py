"""Maximum likelihood."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import sympy as sp

from symgen.algebra.averages import average, reaverage
from symgen.codegen.bundle import kernel_source
from symgen.codegen.compiled import CompiledEstimator
from symgen.codegen.module import module_of
from symgen.derive.derivation import Derivation
from symgen.derive.fitted import fitted_blocks
from symgen.derive.likelihood import gradient_steps, likelihood_steps, model_steps
from symgen.derive.questions import Questions
from symgen.model.family import Family
from symgen.model.model import model_of
from symgen.model.sheet import Plot, Table
from symgen.model.steps import Step
from symgen.model.writer import Writer
from symgen.runtime.errors import SymgenError
from symgen.runtime.names import ByName
from symgen.solve.maximum import maximum_of
from symgen.solve.problem import score_of
from symgen.witness.claims import Claims, check_claims
from symgen.witness.compiled import check_estimator
from symgen.witness.family import check_family
from symgen.witness.trials import Bench


def mle(family: Family, method: str | None = None) -> "MaximumLikelihood":
    """Derive the maximum-likelihood estimate of a family's parameters."""
    if not isinstance(family, Family):
        raise SymgenError(
            f"mle takes a Family, not {type(family).__name__}. Declare one with sg.Family(density, ...)."
        )
    if not family.params:
        raise SymgenError("The family has no parameter to estimate. Declare one in params.")
    if method is not None:
        raise SymgenError(f"There is no method {method!r}. Leave it out.")
    return MaximumLikelihood(family)


class Symbols(ByName[sp.Basic]):
    def __getattr__(self, name: str) -> sp.Basic:
        if name not in self:
            raise AttributeError(name)
        return self[name]


class MaximumLikelihood(Derivation):
    """Results are SymPy expressions in the user's symbols, and mappings are keyed by parameter."""

    def __init__(self, family: Family) -> None:
        model = model_of(family)
        self.bench, write = Bench(model), Writer(model)
        check_family(self.bench)
        hats = model.parameters
        objective = reaverage(average(model.log_density, hats), hats)
        scores = {p.symbol: score_of(objective, p.symbol, hats) for p in model.params if not p.space.discrete}
        self._maximum = maximum = maximum_of(objective, write, self.bench)
        opening = (
            model_steps(write) + likelihood_steps(write, objective) + gradient_steps(write, objective, scores)
        )
        super().__init__(write, "maximum likelihood", (*opening, *maximum.steps))

        def by_parameter(results: Mapping[sp.Symbol, Any]) -> ByName[Any]:
            return ByName({v.public: results[v.symbol] for v in model.params if v.symbol in results})

        estimates = {parameter: write.mean(value, hats) for parameter, value in maximum.estimates.items()}
        self.log_likelihood = self.lagrangian = write.total(objective)
        self.gradient = by_parameter({parameter: write.total(score) for parameter, score in scores.items()})
        self.stationarity = ByName(
            {key: sp.Eq(slope, 0, evaluate=False) for key, slope in self.gradient.items()}
        )
        self.estimates = by_parameter(estimates)
        named = [assignment.parameter for assignment in maximum.recipe.before]
        self.equations = by_parameter(
            {
                p: sp.Eq(*(write.mean(side, named) for side in sides), evaluate=False)
                for p, sides in maximum.equations.items()
            }
        )
        self.conditions = maximum.conditions
        self.status = "implicit" if maximum.recipe.search else "closed"
        self.symbols = Symbols(
            {"n": write.n, "i": write.i}
            | {f"{v.name}_i": write.row(v.symbol) for v in model.columns}
            | {f"{v.name}_hat": write.hat(v.symbol) for v in model.params}
        )
        self.claims = Claims(
            size=write.n.name,
            log_likelihood=self.log_likelihood,
            gradient={parameter.name: write.total(score) for parameter, score in scores.items()},
            estimates={parameter.name: estimate for parameter, estimate in estimates.items()},
            equations={
                parameter.name: write.total(score, named) for parameter, score in maximum.scores.items()
            },
            hats={parameter.name: write.hat(parameter).name for parameter in hats},
            margins=[write.mean(condition.margin, hats) for condition in maximum.recipe.conditions],
        )
        check_claims(self.bench, self.claims)

    def compile(self) -> CompiledEstimator:
        """The estimator, as generated NumPy."""
        return self._estimator

    @property
    def questions(self) -> list[str]:
        """The names of the results that `lambdify` takes."""
        return self._questions.names

    def lambdify(self, question: str) -> Callable[..., Any]:
        """A result, such as "gradient:sigma" or "estimate:sigma^2", as a function of `(data, **params)`."""
        return self._questions.function(question)

    @cached_property
    def _estimator(self) -> CompiledEstimator:
        estimator = CompiledEstimator(
            kernel_source(module_of(self._maximum.recipe, self.family.name or "Fit"))
        )
        check_estimator(self.bench, estimator)
        return estimator

    @cached_property
    def _questions(self) -> Questions:
        return Questions(self._maximum, self.compile)

    def _with_data(self, data: Any, weights: Any, values: Mapping[str, Any]) -> list[Step | Table | Plot]:
        return fitted_blocks(self._write, self.compile(), data, weights, values)
