"""Fisher information, and what it says about the error of an estimate."""

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import sympy as sp

from symgen.algebra.matrices import is_matrix
from symgen.algebra.nodes import holds
from symgen.codegen.bundle import kernel_source
from symgen.codegen.compiled import CompiledInformation
from symgen.codegen.information import with_information
from symgen.derive.derivation import require_family
from symgen.derive.information.bound_steps import bound_steps, large_sample_steps, why_irregular
from symgen.derive.information.checks import check_results
from symgen.derive.information.chosen import TRIAL_CONSTANT, ChosenEstimators, target_steps
from symgen.derive.information.coverage import Coverage, coverage_blocks
from symgen.derive.information.distribution_steps import ChiSquare
from symgen.derive.information.efficiency_steps import attains
from symgen.derive.information.estimator_steps import MomentSteps, estimate_steps
from symgen.derive.information.forms import Forms, as_result
from symgen.derive.information.functions import InformationFunctions
from symgen.derive.information.interval_steps import Intervals
from symgen.derive.information.plots import UncertaintyBlocks
from symgen.derive.information.references import references, samples
from symgen.derive.information.results import INTERVALS, OF_TARGETS, InformationResults
from symgen.derive.information.steps import information_steps, score_steps
from symgen.derive.likelihood.statement import model_steps
from symgen.derive.mle import MaximumLikelihood
from symgen.derive.substitution import boxed_lines, lines_of
from symgen.model.family import Family
from symgen.record.question import Question
from symgen.record.sheet import Plot, Table
from symgen.record.steps import Step
from symgen.runtime.errors import SymgenError, listed, require
from symgen.runtime.names import by_declared_name, name_of, with_declared_names
from symgen.solve.information.bound import bound_of
from symgen.solve.information.estimator_moments import EstimatorMoments
from symgen.solve.information.form import Information
from symgen.solve.information.sampling_distribution import SamplingDistributions
from symgen.solve.integrate.expectation.expectations import Expectations
from symgen.teach.subject import subject_of
from symgen.verify.boxes import checked, with_working_checked
from symgen.verify.compiled import check_estimator


def fisher(family: Family, target: Any = None, estimator: str | Sequence[str] = ()) -> "FisherInformation":
    """Derive a family's information, its Cramer-Rao bound, and the bias, variance and intervals of its estimates.

    `target` is a function of the parameters for the sheet to estimate. Each `estimator` is a statistic of your own for
    it, such as "(sum(x) + 1)/(n + 2)".
    """
    require_family(family, "fisher")
    require(family.params, "The family has no parameter to have information about. Declare one in params.")
    require(
        family.normalised,
        "The family is declared with normalised=False, so it has no expectations. Use sg.mle: a fit's stderr and "
        "covariance come from the observed information, which needs only the likelihood.",
    )
    if whole := [name_of(key) for key, space in family.params.items() if space.discrete]:
        raise SymgenError(f"{listed(whole)} takes separate values, so it has no score. Make it known with family.fix.")
    return FisherInformation(family, target, [estimator] if isinstance(estimator, str) else [*estimator])


class FisherInformation(MaximumLikelihood):
    """It has every result of `mle` too. A `target` is a parameter or a function of them: `sigma**2` or "sigma^2"."""

    def __init__(self, family: Family, target: Any = None, estimators: Sequence[str] = ()) -> None:
        super().__init__(family)
        write = self._write
        information = Information(Expectations(write.model, self.checker))
        self._forms = forms = Forms(write, information, bound_of(information))
        self._moments = moments = EstimatorMoments(
            SamplingDistributions(information, self._maximum, forms.n), forms.bound
        )
        self._own = InformationResults(forms, moments, self.meanings)
        self.regular = information.regular
        """Whether the bound applies."""
        require(
            target is not None or not estimators or not write.model.params[1:],
            f"Say what the estimator is for, as in target={write.model.params[0].name!r}.",
        )
        aim = write.model.parameters[0] if target is None else self._target(target)
        chosen = ChosenEstimators(forms, moments, estimators, aim)
        found = [own for each in dict.fromkeys([*moments.targets(), aim]) if (own := moments.of(each))]
        estimates, pivot = estimate_steps(forms, self.steps), ChiSquare(forms, moments.distributions)
        self.title = f"{family.name}: information and intervals" if family.name else "Information and intervals"
        opening = (*model_steps(write), *score_steps(forms), *information_steps(forms), *bound_steps(forms))
        worked, intervals = MomentSteps(forms, moments, pivot), Intervals(forms, moments, pivot)
        self.steps = (
            *opening,
            *(worked.steps(found) if estimates else ()),
            *chosen.steps(worked),
            *large_sample_steps(forms, moments.targets() if target is None or estimators else None),
            *(() if estimators else target_steps(forms, aim, moments.estimate_of(aim))),
            *intervals.steps(),
            *(() if estimators else intervals.of_target(aim)),
        )
        check_results(forms, self.compile(), moments.distributions, found + chosen.found)
        self.steps = checked(
            self.steps, write, references(forms, self.compile(), moments.distributions.gamma, self.steps)
        )
        # The estimates have been checked already, as those of `mle`.
        steps = (*self.steps[: len(opening)], *estimates, *self.steps[len(opening) :])
        self.steps = with_working_checked(
            steps, write, (TRIAL_CONSTANT | own for own in samples(self.checker, self.claims))
        )

    @cached_property
    def information(self) -> sp.Basic:
        """Of one observation, in the order of the parameters. Without a closed form, an entry holds an integral."""
        return as_result(self._forms.matrix())

    @cached_property
    def sample_information(self) -> sp.Basic:
        require(self.regular, why_irregular(self._forms))
        return as_result(self._forms.sample_matrix)

    @cached_property
    def bound(self) -> sp.Basic:
        """The least covariance matrix of an unbiased estimator from n observations."""
        require(self.regular, why_irregular(self._forms))
        if self._forms.bound_matrix is not None:
            return as_result(self._forms.bound_matrix)
        require(
            not self._write.model.constraints and all(v.symbol.is_Symbol for v in self._forms.params),
            "No closed form was found for the whole bound. Use bound_for(parameter), or compile().bound for numbers.",
        )
        return sp.Inverse(self.sample_information)

    def bound_for(self, target: Any) -> sp.Expr:
        """The least variance of an unbiased estimator of the target: by the delta method, also the large-sample one."""
        require(self.regular, why_irregular(self._forms))
        target = self._target(target)
        variable = next((v for v in self._forms.params if v.symbol == target and len(v.shape) > 1), None)
        if variable and (entry := self._forms.entry_bound(variable)) is not None:
            return as_result(entry)
        return self._closed("bound", target)

    def estimator_bias(self, target: Any) -> sp.Expr:
        return self._closed("estimator_bias", self._target(target))

    def estimator_variance(self, target: Any) -> sp.Expr:
        return self._closed("estimator_variance", self._target(target))

    def estimator_mse(self, target: Any) -> sp.Expr:
        """The mean squared error of the maximum-likelihood estimate: its variance plus the square of its bias."""
        return self._closed("estimator_mse", self._target(target))

    def attains_bound(self, target: Any) -> bool:
        """Whether the maximum-likelihood estimate is unbiased, with the bound for its variance, at every n."""
        self.estimator_bias(target)
        moments = self._moments.of(self._target(target))
        return bool(self.regular and moments and attains(self._forms, moments))

    def coverage(
        self, n: int, method: str = "profile", level: float = 0.95, *, values: Any = None, **named: Any
    ) -> float:
        """The probability that an interval from n counts holds the true value of the parameter."""
        values = by_declared_name(self.family.params | self.family.known, values, named)
        name = self._forms.params[0].name
        coverage = Coverage(self._forms, self.compile(), {k: v for k, v in values.items() if k != name}, level)
        require(name in values, f"No value was given for {name}. Pass values={{{name!r}: ...}}, or a keyword.")
        return coverage.at(n, method, values[name])

    def compile(self) -> CompiledInformation:  # type: ignore[override]
        """The estimator, with `information`, `sample_information` and `bound` as well."""
        return self._with_information

    def lambdify(self, question: str) -> Callable[..., Any]:
        kind, _, subject = (part.strip() for part in with_declared_names(question, self.family.params).partition(":"))
        functions = InformationFunctions(self._forms, self._own, self.compile())
        names = [name.strip() for name in subject.split(",") if name.strip()]
        require(self.regular or kind not in ("sample_information", "bound", *INTERVALS), why_irregular(self._forms))
        if kind in ("information", "sample_information") and len(names) == 1 and subject not in self.family.params:
            return functions.in_terms_of(kind, self._target(subject))
        if kind in ("information", "sample_information") or (kind == "bound" and not subject):
            require(
                len(names) < 3 and all(name in self.family.params for name in names),
                f"There is no result {question!r}. After the colon, name one parameter or two.",
            )
            return functions.of_matrix(kind, names)
        if kind in OF_TARGETS + INTERVALS:
            first, *others = self._forms.params
            require(subject or not others, f"Name a parameter after the colon, as in '{kind}:{first.name}'.")
            return functions.of_target(kind, self._target(subject or first.name))
        return super().lambdify(question)

    @cached_property
    def _with_information(self) -> CompiledInformation:
        module = with_information(self._module, self._forms.information, why_irregular(self._forms))
        estimator = CompiledInformation(kernel_source(module))
        check_estimator(self.checker, estimator)
        return estimator

    def _answer_key(self) -> Mapping[str, Question]:  # type: ignore[override]
        return ChainMap(self._own.questions, super()._answer_key())  # type: ignore[arg-type]

    def _result_for(self, kind: str, subject: sp.Expr) -> Question | None:
        if kind in OF_TARGETS + INTERVALS:
            return self._own.about(kind, self._target(subject))
        if kind in ("information", "sample_information"):
            return self._own.in_terms_of(kind, self._target(subject))
        return super()._result_for(kind, subject)

    def _target(self, target: Any) -> sp.Expr:
        """In the engine's symbols."""
        model = self._write.model
        own = {
            variable.name: variable.symbol
            for variable in model.params + model.known
            if not variable.shape or variable in model.params
        }
        if isinstance(target, str):
            target = subject_of(target, {name: sp.Symbol(name) for name in own}, self.family.names)
        require(
            isinstance(target, sp.Basic),
            f"{target!r} is not a function of the parameters. Pass one, such as 'sigma^2'.",
        )
        if getattr(target, "name", None) in own:
            return own[target.name]
        target = target.xreplace(
            {entry: sp.Symbol(entry.base.name) for entry in target.atoms(sp.Indexed) if not entry.indices[0].is_number}
        )
        inside = {symbol: own.get(symbol.name) for symbol in target.free_symbols}
        require(
            None not in inside.values() and not any(map(is_matrix, inside.values())) and not target.has(sp.Indexed),
            f"{target} is not a function of the numbers among the parameters. Pass one, or a whole array by its name.",
        )
        require(
            holds(target.xreplace(inside), model.parameters), f"{target} holds no parameter. Pass a function of them."
        )
        return target.xreplace(inside)

    def _closed(self, kind: str, target: sp.Expr) -> sp.Expr:
        value = self._own.value(kind, target)
        require(
            value is not None,
            f"No closed form was found for the {kind.replace('_', ' ')} of {self._forms.mean(target)}. "
            + ("Use compile().bound for numbers." if kind == "bound" else "Simulate it with compile().sample."),
        )
        return self._write.zero(target) if value == 0 else as_result(self._forms.mean(value))

    def _blocks(self, options: dict[str, Any]) -> list[Step | Table | Plot]:
        extra = UncertaintyBlocks(self._write, self.compile, self.compile, options)
        blocks = super()._blocks(options)
        derived, fitted = blocks[: len(self.steps)], blocks[len(self.steps) :]
        coverage = coverage_blocks(self._forms, self.compile(), extra.values, extra.level)
        intervals = lines_of(self.steps, "standard error")
        intervals += boxed_lines(self.steps, "exact interval", "wald interval", "delta interval")
        return derived + fitted + extra.blocks(intervals, self._forms.quantile) + coverage
