"""Bayesian learning: the posterior under a conjugate prior, or under the user's own."""

from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import chain, islice
from typing import Any

import sympy as sp

from symgen.algebra.exponentials import exponentiated
from symgen.codegen.bayes import bayes_module
from symgen.codegen.bundle import kernel_source
from symgen.codegen.compiled import CompiledBayes
from symgen.derive.bayes.averages import mean_steps
from symgen.derive.bayes.claims import claims_of
from symgen.derive.bayes.display import with_means_apart
from symgen.derive.bayes.evidence import evidence_steps
from symgen.derive.bayes.factor import BayesFactor
from symgen.derive.bayes.finite import chances_of
from symgen.derive.bayes.fitted import PosteriorBlocks
from symgen.derive.bayes.functions import result_function
from symgen.derive.bayes.jeffreys import Jeffreys
from symgen.derive.bayes.predictive import predictive_steps
from symgen.derive.bayes.results import PosteriorResults
from symgen.derive.bayes.rule import PRIOR, posterior_steps, prior_steps, sample_steps
from symgen.derive.bayes.summaries import map_steps
from symgen.derive.derivation import Derivation, require_family
from symgen.derive.energy.derivation import EnergyDerivation
from symgen.derive.likelihood.statement import model_steps
from symgen.derive.mle import Symbols
from symgen.derive.totals import with_optional_totals
from symgen.model.energy import Energy
from symgen.model.family import Family
from symgen.model.model import model_of
from symgen.model.priors import as_prior
from symgen.record.joint_writer import JointWriter
from symgen.record.question import Question
from symgen.record.sheet import Plot, Table
from symgen.record.steps import Step, say
from symgen.record.writer import in_full
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.names import ByName, by_declared_name
from symgen.solve.bayes.conjugate import conjugate_of
from symgen.solve.bayes.hyperparameters import Conjugate
from symgen.solve.bayes.inference import inference_of
from symgen.solve.bayes.priors import with_prior
from symgen.solve.integrate.mean import conditional_mean
from symgen.verify.bayes import BayesClaims, JointChecker, check_bayes_estimator, check_posterior, posteriors_on_trials
from symgen.verify.boxes import checked, with_working_checked
from symgen.verify.checker import Checker
from symgen.verify.compiled import check_kernels
from symgen.verify.family import check_family


def posterior(family: Family | Energy, prior: Any = None, null: Any = None) -> Any:
    """Derive the posterior of a family's parameters, its mode and mean, the evidence and the predictive density.

    `prior` is "conjugate" or None, to have one found, or "jeffreys". Else it is a Family whose data are some of the
    parameters, with its hyperparameters known; or a list of those; or a mapping from parameters to Families of one
    variable. With `null`, such as {"p": 0.5}, the Bayes factor of that point is derived too. For an Energy,
    only the mode is derived.
    """
    if isinstance(family, Energy):
        require(null is None, "An Energy has no evidence, and so no Bayes factor. Leave out null.")
        return EnergyDerivation(family.with_prior(prior))
    require_family(family, "posterior")
    if not family.params:
        raise SymgenError("The family has no parameter to learn about. Declare one in params.")
    return Bayes(family, None if isinstance(prior, str) and prior == "conjugate" else prior, null)


class Bayes(Derivation):
    """Results are SymPy expressions in the user's symbols. Those that have no closed form are None, or left out.

    `inference` has them in the engine's symbols, which `write` turns into these.
    """

    def __init__(self, family: Family, prior: Any, null: Any = None) -> None:
        plain = model_of(family)
        check_family(checker := Checker(plain))
        jeffreys = Jeffreys(family) if isinstance(prior, str) and prior == "jeffreys" else None
        prior = jeffreys.prior if jeffreys else prior
        found = conjugate_of(checker) if prior is None else Conjugate(as_prior(family, prior), {})
        if prior is not None:
            _check_prior(found.prior)
        joint = with_prior(family, found.prior)
        self.prior, self.hyperparameters = found.prior, [variable.name for variable in joint.hyperparameters]
        self.write, self.checker = JointWriter(joint), JointChecker(joint)
        self.inference = inference_of(joint, found.pseudo_observations, self.write, self.checker)
        self._written = written = PosteriorResults(self.inference, self.write)
        check_posterior(self.checker, self.claims)
        names = {"#evidence": written.evidence, "#predictive": written.predictive, "#variance": written.variance}
        names |= {parameter.name: written.expected(parameter) for parameter in plain.parameters}
        evidence = None if self.inference.log_evidence is None else self.write.mean(self.inference.log_evidence)
        trials = posteriors_on_trials(self.checker, self.claims, names, evidence, chances_of(written))
        first = list(islice(trials, 1))
        learning = [*prior_steps(written, prior is None, found.pseudo_observations), *posterior_steps(written)]
        estimate = map_steps(written)
        summaries = [*mean_steps(written), *evidence_steps(written), *predictive_steps(written, first)]
        self._factor = None if null is None else BayesFactor(written, family, null)
        summaries += self._factor.steps() if self._factor else []
        steps = (*model_steps(self.write.of(plain)), *sample_steps(written), *learning, *estimate, *summaries)
        super().__init__(self.write, "Bayesian learning", steps)
        maximum = self.inference.maximum
        self.status = "implicit" if maximum and (maximum.equations or maximum.recipe.search) else "closed"
        self.exceptions = maximum.exceptions if maximum else ()
        self.conjugate = bool(self.inference.update and self.inference.update.replaces)
        """Whether the posterior is the prior with other hyperparameters."""
        self.conditions = tuple(condition for step in estimate for condition in step.conditions)
        self.steps = with_working_checked(checked(self.steps, self.write, chain(first, trials)), self.write, first)
        if jeffreys:
            first_step, *_, last = (k for k, step in enumerate(self.steps) if step.section == PRIOR)
            derived = jeffreys.before(self.steps[first_step : last + 1], self.write.of(plain))
            self.steps = (*self.steps[:first_step], *derived, *self.steps[last + 1 :])

    @cached_property
    def log_likelihood(self) -> sp.Expr:
        return in_full(self.write.total(self.inference.joint.objective))

    @cached_property
    def log_posterior(self) -> sp.Expr:
        """The log-likelihood plus the log-prior, without the evidence."""
        return in_full(self.write.total(self._written.objective))

    @cached_property
    def gradient(self) -> ByName[sp.Expr]:
        """Of the log-posterior."""
        return self._by_parameter({p: self.write.total(score) for p, score in self._written.scores.items()})

    @cached_property
    def update(self) -> ByName[sp.Expr]:
        """The posterior's constants. With a conjugate prior they are keyed by the hyperparameters' names."""
        return ByName({name: self._spelt_out(later) for name, later in self._written.updated.items()})

    @cached_property
    def density(self) -> sp.Expr | None:
        """The posterior's, in its constants, which are in `symbols`."""
        log_density = self._written.log_posterior_density
        return None if log_density is None else self.write.plain(exponentiated(log_density))

    @cached_property
    def estimates(self) -> ByName[sp.Expr]:
        """The MAP estimates."""
        hats = self.write.model.parameters
        estimates = self.inference.estimates
        return self._by_parameter({p: self.write.mean(with_means_apart(value), hats) for p, value in estimates.items()})

    @cached_property
    def equations(self) -> ByName[sp.Eq]:
        """For the MAP estimates that have no closed form."""
        maximum, write = self.inference.maximum, self.write
        scores, named = (maximum.scores, list(maximum.estimates)) if maximum else ({}, [])
        return self._by_parameter(
            {p: sp.Eq(write.total(score, named), write.zero(score), evaluate=False) for p, score in scores.items()}
        )

    @cached_property
    def mean(self) -> ByName[sp.Expr]:
        return self._by_parameter({p: self._spelt_out(m.value) for p, m in (self.inference.means or {}).items()})

    @cached_property
    def log_evidence(self) -> sp.Expr | None:
        return None if self.inference.log_evidence is None else self._spelt_out(self.inference.log_evidence)

    @property
    def evidence(self) -> sp.Expr | None:
        return None if self.log_evidence is None else sp.exp(self.log_evidence)

    @cached_property
    def predictive(self) -> sp.Expr | None:
        """The density of a new row, such as x_new, in the posterior's constants."""
        value = self.inference.log_predictive
        return None if value is None else in_full(self.write.plain(self._written.on_new_row(exponentiated(value))))

    @cached_property
    def symbols(self) -> Symbols:
        """`n`, `i`, `x_i` and `x_new` for a column x, `mu_hat` for a parameter mu, and constants such as `a_n`."""
        write, model = self.write, self.write.model
        others = [*self.inference.definitions, *(variable.symbol for variable in self._written.new_columns)]
        return Symbols(
            {write.plain(j).name: write.plain(j) for variable in model.variables for j in variable.indices}
            | {symbol.name: write.plain(symbol) for symbol in others}
            | {"n": write.n, "i": write.i}
            | {f"{variable.name}_i": write.row(variable.symbol) for variable in model.columns}
            | {f"{variable.name}_hat": write.hat(variable.symbol) for variable in model.params}
        )

    @cached_property
    def claims(self) -> BayesClaims:
        """The results as the checker takes them."""
        return claims_of(self._written)

    def bayes_factor(self, data: Any, /, *, values: Any = None, **named: Any) -> float:
        """In favour of the null hypothesis."""
        if not self._factor:
            raise SymgenError("A Bayes factor needs a null hypothesis. Pass one, as in sg.posterior(..., null={...}).")
        options = {name: named.pop(name) for name in ("weights", "categories") if name in named}
        values = by_declared_name(self.compile().kernels.layouts, values, named)
        return self._factor.on(self.compile(), data, values, **options)

    def compile(self) -> CompiledBayes:
        """The estimator, as generated NumPy. `fit` gives the MAP estimate, and `posterior` the rest."""
        return self._estimator

    def lambdify(self, question: str) -> Callable[..., Any]:
        """A result, such as "update:a" or "estimate:sigma^2", as a function of `(data, **values)`."""
        return result_function(self._written, self.compile(), question)

    @cached_property
    def _estimator(self) -> CompiledBayes:
        title = f"{self.family.name}, MAP" if self.family.name else "MAP fit"
        estimator = CompiledBayes(
            kernel_source(bayes_module(self.inference, title, conditional_mean(self.write.model)))
        )
        check_kernels(Checker(self.inference.joint.model), estimator)
        check_bayes_estimator(self.checker, self.claims, estimator)
        return with_optional_totals(estimator, self.family, lambda family: posterior(family, self.prior).compile())

    def _spelt_out(self, expr: sp.Expr) -> sp.Expr:
        return in_full(self.write.mean(with_means_apart(self.inference.spelt_out(expr))))

    def _by_parameter(self, results: Mapping[sp.Expr, Any]) -> ByName[Any]:
        return ByName({v.public: in_full(results[v.symbol]) for v in self.write.model.params if v.symbol in results})

    def _answer_key(self) -> Mapping[str, Question]:
        return self._written.questions

    def _result_for(self, kind: str, subject: sp.Expr) -> Question | None:
        """A function of the MAP estimates, such as "estimate:sigma^2"."""
        hats = {p.name: self.write.hat(p) for p in self.inference.estimates if p.is_Symbol}
        if kind != "estimate" or not {symbol.name for symbol in subject.free_symbols} <= hats.keys():
            return None
        name = subject.xreplace({symbol: hats[symbol.name] for symbol in subject.free_symbols})
        meanings = self._written.meanings
        return Question(
            self.write, say("{} at the MAP estimate", subject), name, name.xreplace(meanings), meanings=meanings
        )

    def _with_data(
        self, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
    ) -> list[Step | Table | Plot]:
        blocks, verdict = PosteriorBlocks(self._written, self.compile(), data, values, arguments), None
        if self._factor:
            options = {name: value for name, value in arguments.items() if name != "start"}
            verdict = self._factor.verdict(self.bayes_factor(data, values=values, **options))
        return blocks.blocks(self.steps, verdict)


def _check_prior(prior: Family) -> None:
    try:
        check_family(Checker(model_of(prior)))
    except SymgenError as error:
        advice = str(error).replace("if it is a likelihood term", "if it is known only up to a constant")
        raise SymgenError(f"The prior is refused. {advice}") from None
