"""A Bayesian derivation's results by name, as NumPy functions."""

from collections.abc import Callable
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.indexed import free_indices
from symgen.algebra.matrix_calculus import gradient
from symgen.codegen.formula import FormulaFunction
from symgen.derive.bayes.results import PosteriorResults
from symgen.runtime.bayes.estimator import BayesEstimator
from symgen.runtime.data.inputs import is_pandas
from symgen.runtime.data.reading import read
from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.names import by_declared_name, with_declared_names
from symgen.teach.subject import subject_of

Values = dict[str, Any]
_OPTIONS = ("weights", "categories")


def result_function(results: PosteriorResults, estimator: BayesEstimator, question: str) -> Callable[..., Any]:
    """It takes the data, and by name the hyperparameters, the parameters and, for "predictive", x_new."""
    kind, _, subject = (
        part.strip() for part in with_declared_names(question, estimator.kernels.layouts).partition(":")
    )
    functions = _Functions(results, estimator)
    if kind == "estimate" and subject:
        function = functions.estimate(subject)
    elif (key := f"{kind}:{subject}".rstrip(":")) in functions.table():
        function = functions.table()[key]
    else:
        raise SymgenError(f"There is no result {question!r}. Ask for {listed(list(functions.table()), 'or')}.")

    def result(data: Any, /, *, values: Any = None, **named: Any) -> Any:
        options = {name: named.pop(name) for name in _OPTIONS if name in named}
        return function(data, by_declared_name(estimator.kernels.layouts, values, named), options)

    return result


class _Functions:
    def __init__(self, results: PosteriorResults, estimator: BayesEstimator) -> None:
        self._results, self._estimator, self._model = results, estimator, results.inference.joint.model
        self._new = {new.name: old for old, new in zip(self._model.columns, results.new_columns, strict=True)}

    def table(self) -> dict[str, Callable[[Any, Values, Values], Any]]:
        found: dict[str, Callable[..., Any]] = {
            "log_likelihood": self._log_likelihood,
            "prior": lambda *call: np.exp(self._log_prior(*call)),
            "log_prior": self._log_prior,
            "log_posterior": self._log_posterior,
            "posterior": lambda *call: np.exp(self._log_posterior(*call) - self._posterior(*call).log_integral),
            "evidence": lambda *call: self._posterior(*call).evidence,
            "log_evidence": lambda *call: self._posterior(*call).log_evidence,
            "predictive": self._predictive,
        }
        for name in self._estimator.kernels.params:
            found[f"gradient:{name}"] = lambda *call, name=name: self._gradient(name, *call)
            found[f"estimate:{name}"] = lambda *call, name=name: self._fit(*call).params[name]
            found[f"mean:{name}"] = lambda *call, name=name: self._posterior(*call).mean[name]
        for name in self._results.updated:
            found[f"update:{name}"] = lambda *call, name=name: self._posterior(*call).hyperparameters[name]
        return found

    def estimate(self, subject: str) -> Callable[[Any, Values, Values], Any]:
        """A function of the MAP estimates, which is not in general the MAP estimate of that function."""
        symbols = {name: sp.Dummy() for name in self._estimator.kernels.params}
        function = sp.lambdify([*symbols.values()], subject_of(subject, symbols, self._model.family.names), "scipy")
        return lambda *call: function(*self._fit(*call).params.values())

    def _fit(self, data: Any, values: Values, options: Values) -> Any:
        return self._estimator.fit(data, values=self._constants(values), **options)

    def _constants(self, values: Values) -> Values:
        unused = (*self._estimator.kernels.params, *self._new)
        return {name: value for name, value in values.items() if name not in unused}

    def _posterior(self, data: Any, values: Values, options: Values) -> Any:
        return self._estimator.posterior(data, values=self._constants(values), **options)

    def _log_likelihood(self, data: Any, values: Values, options: Values) -> float:
        return self._estimator.log_likelihood(data, values=values, **options)

    def _log_prior(self, data: Any, values: Values, options: Values) -> float:
        kernels = self._estimator.kernels
        sample = read(kernels, data, options.get("weights"), values, kernels.params, options.get("categories"))
        return self._estimator.log_prior(sample.params, sample.constants)

    def _log_posterior(self, *call: Any) -> float:
        return self._log_likelihood(*call) + self._log_prior(*call)

    def _gradient(self, name: str, data: Any, values: Values, options: Values) -> Any:
        parameter = next(parameter for parameter in self._model.parameters if parameter.name == name)
        grad = gradient(self._results.inference.joint.log_prior, parameter)
        formula = FormulaFunction(self._model, self._estimator, [grad], axes=[free_indices(parameter)])
        (from_prior,), _ = formula.means(data, values=values, **options)
        return self._estimator.gradient(data, values=values, **options)[name] + from_prior

    def _predictive(self, data: Any, values: Values, options: Values) -> Any:
        if missing := [name for name in self._new if name not in values]:
            raise SymgenError(f"No value was given for the new row's {listed(missing)}. Pass it by name.")
        single = all(np.ndim(values[name]) == len(old.shape) for name, old in self._new.items())
        columns = {
            old.name: [values[name]] if single and not is_pandas(values[name]) else values[name]
            for name, old in self._new.items()
        }
        given = {variable.name: columns.pop(variable.name) for variable in self._model.given}
        densities = self._posterior(data, values, options).predictive(columns, values=given)
        return densities[0] if single else densities
