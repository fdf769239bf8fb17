"""Maximum likelihood. What a plain fit does not need is imported when it is used."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import sympy as sp

from symgen.algebra.averages import average, reaverage
from symgen.algebra.indexed import free_indices
from symgen.algebra.kinks import has_row_kinks
from symgen.codegen.bundle import kernel_source
from symgen.codegen.compiled import CompiledCensored, CompiledEstimator, CompiledInformation
from symgen.codegen.information import with_information
from symgen.codegen.module import Module, density_module, module_of, with_nested
from symgen.derive.derivation import Derivation, require_family
from symgen.derive.likelihood.gradient import gradient_steps, lagrangian_steps
from symgen.derive.likelihood.statement import model_steps
from symgen.derive.likelihood.steps import likelihood_steps
from symgen.derive.totals import with_optional_totals
from symgen.model.censoring import PartlyObserved
from symgen.model.energy import Energy
from symgen.model.family import Family
from symgen.model.model import model_of
from symgen.record.question import Question
from symgen.record.sheet import Plot, Table
from symgen.record.steps import Step
from symgen.record.writer import Writer, in_full
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.names import ByName
from symgen.runtime.reporting import REPORT_OPTIONS
from symgen.solve.information.form import Information
from symgen.solve.integrate.expectation.expectations import Expectations
from symgen.solve.integrate.mean import conditional_mean
from symgen.solve.maximise.loop import STRATEGIES
from symgen.solve.maximise.maximum import Maximum, maximum_of
from symgen.solve.maximise.problem import lagrangian_of, mean_score
from symgen.solve.maximise.strategies.divergence import DivergenceMove
from symgen.verify.boxes import checked, with_working_checked
from symgen.verify.checker import Checker
from symgen.verify.claims import Claims, check_claims, estimates_on_trials
from symgen.verify.compiled import check_estimator
from symgen.verify.evaluate import Array
from symgen.verify.family import check_family
from symgen.verify.tails import check_partly_observed
from symgen.verify.units import units_of

if TYPE_CHECKING:
    from symgen.derive.likelihood.functions import Functions
    from symgen.derive.likelihood.results import LikelihoodResults


def mle(family: Family | Energy, method: str | None = None) -> Any:
    """Derive the maximum-likelihood estimate of the parameters of a family or an energy.

    `method="kl"` reaches a set of probabilities through the divergence from the empirical distribution.
    """
    if isinstance(family, Energy):
        from symgen.derive.energy.derivation import EnergyDerivation

        require(method is None, "An energy has one route to its estimate. Leave out method.")
        return EnergyDerivation(family)
    require(method in (None, "kl"), f"There is no method {method!r}. Use 'kl', or leave it out.")
    if isinstance(family, Family) and family.inequalities and family.params:
        require(method is None, "With an inequality there is one route to the estimate. Leave out method.")
        return _as_risk(family)
    found = plain_mle(family, by_divergence=method == "kl")
    return _as_risk(family) if found.needs_slacks else found


def _as_risk(family: Family) -> Derivation:
    from symgen.derive.minimise import likelihood_as_risk

    return likelihood_as_risk(family)


def plain_mle(family: Family, by_divergence: bool = False) -> MaximumLikelihood:
    """Never restated as a programme with slacks and inequalities, which other verbs cannot use."""
    require_family(family, "mle")
    require(family.params, "The family has no parameter to estimate. Declare one in params.")
    return MaximumLikelihood(family, by_divergence)


class Symbols(ByName[sp.Basic]):
    def __getattr__(self, name: str) -> sp.Basic:
        if name not in self:
            raise AttributeError(name)
        return self[name]


class MaximumLikelihood(Derivation):
    """Results are SymPy expressions in the user's symbols, and mappings are keyed by parameter.

    The result for an IndexedBase is that for its typical entry, whose indices are in `symbols`.
    """

    _FIT_OPTIONS = (*Derivation._FIT_OPTIONS, *REPORT_OPTIONS, "event", "low", "high")

    def __init__(self, family: Family, by_divergence: bool = False, is_shown: bool = True) -> None:
        """The results are always checked. So are the lines as a sheet prints them, if it `is_shown`."""
        # Declare, and check that it is a family of densities.
        model = model_of(family)
        self.checker, write = Checker(model), Writer(model)
        self.write = write
        (check_partly_observed if isinstance(family, PartlyObserved) else check_family)(self.checker)
        # Average, and maximise.
        objective = reaverage(average(model.log_density, model.parameters), model.parameters)
        smooth = [variable.symbol for variable in model.params if not variable.space.discrete]
        self._scores = {parameter: mean_score(objective, parameter, model.parameters) for parameter in smooth}
        self._maximum = maximum_of(
            objective, write, self.checker, (*([DivergenceMove] if by_divergence else []), *STRATEGIES)
        )
        if by_divergence and not any(step.rule == "divergence" for step in self._maximum.steps):
            raise SymgenError(
                "method='kl' needs probabilities that sum to one, and a log-likelihood of counts times their "
                "logarithms. This family is not of that form, so leave out method."
            )
        # Write the steps, and check what they claim.
        gradients: list[Step] = []
        if not by_divergence:
            gradients = gradient_steps(write, objective, self._scores) + lagrangian_steps(write, objective)
        steps = (*model_steps(write), *likelihood_steps(write, objective), *gradients, *self._maximum.steps)
        super().__init__(write, "maximum likelihood" + (" by divergence" if by_divergence else ""), steps)
        self.status = "implicit" if self._maximum.equations or self._maximum.recipe.search else "closed"
        self.conditions, self.exceptions = self._maximum.conditions, self._maximum.exceptions
        check_claims(self.checker, self.claims)
        if not is_shown:
            return
        self.steps = checked(self.steps, write, estimates_on_trials(self.checker, self.claims))
        trials = ({**trial.values, write.n.name: len(trial.rows)} for trial in self.checker.trials[:1])
        self.steps = with_working_checked(self.steps, write, trials)

    @property
    def needs_slacks(self) -> bool:
        """Whether a search over an array would meet kinks."""
        recipe = self._maximum.recipe
        unknowns = list(recipe.search.spaces) if recipe.search else []
        return not all(unknown.is_Symbol for unknown in unknowns) and has_row_kinks(recipe.profile, unknowns)

    @cached_property
    def log_likelihood(self) -> sp.Expr:
        return in_full(self._write.total(self._maximum.recipe.objective))

    @cached_property
    def gradient(self) -> ByName[sp.Expr]:
        return self._by_parameter({parameter: self._write.total(score) for parameter, score in self._scores.items()})

    @cached_property
    def lagrangian(self) -> sp.Expr:
        """The log-likelihood itself, where there is no constraint."""
        return in_full(self._write.total(self._lagrangian))

    @cached_property
    def stationarity(self) -> ByName[sp.Eq]:
        write, parameters = self._write, self._write.model.parameters
        gradients = {parameter: mean_score(self._lagrangian, parameter, parameters) for parameter in self._scores}
        return self._by_parameter(
            {p: sp.Eq(write.total(s), write.zero(s), evaluate=False) for p, s in gradients.items()}
        )

    @cached_property
    def estimates(self) -> ByName[sp.Expr]:
        write = self._write
        return self._by_parameter(
            {p: write.mean(value, write.model.parameters) for p, value in self._maximum.estimates.items()}
        )

    @cached_property
    def equations(self) -> ByName[sp.Eq]:
        def equation(left: sp.Expr, right: sp.Expr) -> sp.Eq:
            written = self._write.zero(left) if right == 0 else self._write.mean(right, self._named)
            return sp.Eq(self._write.mean(left, self._named), written, evaluate=False)

        return self._by_parameter({parameter: equation(*sides) for parameter, sides in self._maximum.equations.items()})

    @cached_property
    def symbols(self) -> Symbols:
        """`n`, `i`, `x_i` for each column x, `mu_hat` for each parameter mu, the free indices and the multipliers."""
        write, model = self._write, self._write.model
        others = [write.plain(j) for v in model.variables for j in v.indices]
        others += map(write.total, write.multipliers.values())
        return Symbols(
            {getattr(symbol, "base", symbol).name: symbol for symbol in others}
            | {"n": write.n, "i": write.i}
            | {f"{variable.name}_i": write.row(variable.symbol) for variable in model.columns}
            | {f"{variable.name}_hat": write.hat(variable.symbol) for variable in model.params}
        )

    @cached_property
    def claims(self) -> Claims:
        """The results as the checker takes them."""
        write, maximum, hats = self._write, self._maximum, self._write.model.parameters

        def arrays(results: Mapping[sp.Expr, sp.Expr], written: Callable[[sp.Expr], sp.Expr]) -> dict[str, Array]:
            return {p.name: Array.of(write, written(result), free_indices(p)) for p, result in results.items()}

        margins = [condition.margin for condition in maximum.recipe.conditions]
        return Claims(
            size=write.n.name,
            log_likelihood=self.log_likelihood,
            gradient=arrays(self._scores, write.total),
            estimates=arrays(maximum.estimates, lambda value: write.mean(value, hats)),
            equations=arrays(maximum.scores, lambda score: write.total(score, self._named)),
            hats={parameter.name: write.whole(parameter, hats).name for parameter in hats},
            margins=[Array.of(write, write.mean(margin, hats), free_indices(margin)) for margin in margins],
        )

    @property
    def maximum(self) -> Maximum:
        """The solver's record, for the verbs that build on this one."""
        return self._maximum

    def compile(self) -> CompiledEstimator:
        """The estimator, as generated NumPy."""
        return self._estimator

    @property
    def meanings(self) -> dict[sp.Basic, sp.Basic]:
        """Each hat that has a closed form, with that form as the sheet writes it."""
        return self._asked.meanings

    def lambdify(self, question: str) -> Callable[..., Any]:
        """A result, such as "gradient:sigma" or "estimate:sigma^2", as a function of `(data, **params)`."""
        from symgen.derive.likelihood.natural import exponential_keys

        if question in exponential_keys(self._write.model):
            return self._asked.exponential_form.function(question)
        return self._functions.function(question)

    def _answer_key(self) -> LikelihoodResults:
        return self._asked

    def _result_for(self, kind: str, subject: sp.Expr) -> Question | None:
        return self._asked.of_function(kind, subject)

    @cached_property
    def _asked(self) -> LikelihoodResults:
        from symgen.derive.likelihood.results import LikelihoodResults

        return LikelihoodResults(self._write, self._maximum, self._scores, self.compile)

    @property
    def _lagrangian(self) -> sp.Expr:
        return lagrangian_of(self._maximum.recipe.objective, self._write.multipliers)

    @property
    def _named(self) -> list[sp.Expr]:
        return list(self._maximum.estimates)

    @cached_property
    def _module(self) -> Module:
        recipe = self._maximum.recipe
        module = module_of(
            recipe,
            self.family.name or "Fit",
            conditional_mean(recipe.model),
            units_of(self.checker) if recipe.search else None,
        )
        if not isinstance(self.family, PartlyObserved):
            return module
        base = model_of(self.family.base)
        source = kernel_source(density_module(base, base.family.name or "Fit", conditional_mean(base), True))
        return with_nested(module, "underlying", "The family itself, before any censoring or truncation.", source)

    @cached_property
    def _source_for_any_censoring(self) -> str:
        source = MaximumLikelihood(self.family.with_intervals(), is_shown=False).compile().source
        return kernel_source(with_nested(self._module, "with_intervals", "For censoring of any kind.", source))

    @cached_property
    def _estimator(self) -> CompiledEstimator:
        source = kernel_source(self._module)
        if kind := getattr(self.family, "censoring", None):
            estimator: Any = CompiledCensored(
                source, (lambda: self._source_for_any_censoring) if kind == "right" else None
            )
        else:
            estimator = CompiledEstimator(source)
        check_estimator(self.checker, estimator)
        estimator.density, estimator.plain_source = self.family.density_text, self._plain_source
        return with_optional_totals(estimator, self.family, lambda family: plain_mle(family).compile())

    def _plain_source(self) -> str:
        from symgen.codegen.plain_export import plain_source
        from symgen.verify.plain_export import check_plain_export

        source = plain_source(self._maximum.recipe, self._estimator.kernels, self._estimator.density)
        check_plain_export(self.checker, self._estimator, source)
        return source

    def compile_information(self, information: Information | None = None) -> CompiledInformation:
        """For the figures and the verbs that need the information in numbers."""
        model = self._write.model
        require(model.family.normalised and len(self._scores) == len(model.params), "The family has no information.")
        information = information or Information(Expectations(model, self.checker))
        module = with_information(self._module, information, "" if information.regular else "No bound applies.")
        return CompiledInformation(kernel_source(module))

    @cached_property
    def _functions(self) -> Functions:
        from symgen.derive.likelihood.functions import Functions

        return Functions(self._maximum, self._write.multipliers, self.compile)

    def _by_parameter(self, results: Mapping[sp.Expr, Any]) -> ByName[Any]:
        return ByName({v.public: in_full(results[v.symbol]) for v in self._write.model.params if v.symbol in results})

    def _blocks(self, options: dict[str, Any]) -> list[Step | Table | Plot]:
        from symgen.derive.information.plots import UncertaintyBlocks

        figures = UncertaintyBlocks(self._write, self.compile, self.compile_information, options)
        return super()._blocks(options) + figures.blocks()

    def _with_data(
        self, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> list[Step | Table | Plot]:
        from symgen.derive.likelihood.fitted import fitted_blocks

        return fitted_blocks(self._write, self.steps, self.compile(), data, values, arguments)
