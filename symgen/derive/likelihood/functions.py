"""A derivation's results by name, as NumPy functions."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
import sympy as sp

from symgen.algebra.averages import average
from symgen.algebra.calculus import derivative
from symgen.algebra.indexed import free_indices, over_all
from symgen.algebra.matrices import Solved
from symgen.codegen.formula import FormulaFunction
from symgen.codegen.stable import stable
from symgen.derive.likelihood.results import hessian_block
from symgen.model.model import Constraint
from symgen.record.recipe import Assignment
from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.estimator import Estimator
from symgen.runtime.names import by_declared_name, with_declared_names
from symgen.solve.maximise.maximum import Maximum
from symgen.solve.maximise.problem import lagrangian_of, mean_score
from symgen.teach.subject import subject_of
from symgen.verify.checker import Checker
from symgen.verify.compiled import check_hessian


class Functions:
    def __init__(
        self, maximum: Maximum, multipliers: Mapping[Constraint, sp.Expr], compile_estimator: Callable[[], Estimator]
    ) -> None:
        self._maximum, self._model, self._compile = maximum, maximum.recipe.model, compile_estimator
        self._multipliers = multipliers
        self._parameters = {symbol.name: symbol for symbol in self._model.parameters}
        self._closed = [Assignment(*pair) for pair in maximum.estimates.items() if not pair[1].has(Solved)]

    @property
    def names(self) -> list[str]:
        each = [f"{kind}:{name}" for kind in ("gradient", "stationarity", "estimate") for name in self._parameters]
        each += [f"hessian:{name}" for name in self._parameters]
        equations = [f"equation:{parameter.name}" for parameter in self._maximum.scores]
        multipliers = ["multiplier"] if len(self._multipliers) == 1 else []
        return ["likelihood", "log_likelihood", "lagrangian", "gradient", "hessian", *multipliers, *each, *equations]

    def function(self, question: str) -> Callable[..., Any]:
        kind, _, subject = (part.strip() for part in with_declared_names(question, self._parameters).partition(":"))
        if kind == "estimate" and subject:
            return self._estimate(self._function_of(subject))
        if f"{kind}:{subject}".rstrip(":") not in self.names:
            raise SymgenError(f"There is no result {question!r}. Ask for {listed(self.names, 'or')}.")
        estimator, parameter = self._compile(), self._parameters.get(subject)
        lagrangian = lagrangian_of(self._maximum.recipe.objective, self._multipliers)
        if kind == "log_likelihood" or (kind == "lagrangian" and not self._multipliers):
            return estimator.log_likelihood
        if kind == "likelihood":
            return lambda data, /, **values: np.exp(estimator.log_likelihood(data, **values))
        if kind == "lagrangian" or (kind == "stationarity" and self._multipliers):
            expr = lagrangian if parameter is None else mean_score(lagrangian, parameter, self._model.parameters)
            multipliers, axes = list(self._multipliers.values()), [() if parameter is None else free_indices(parameter)]
            return FormulaFunction(self._model, estimator, [expr], multipliers=multipliers, axes=axes).total
        if kind == "equation":
            return FormulaFunction(
                self._model, estimator, [self._maximum.scores[parameter]], self._closed, axes=[free_indices(parameter)]
            ).total
        if kind in ("hessian", "multiplier"):
            return self._hessian(subject) if kind == "hessian" else self._multiplier()
        if subject:
            return lambda data, /, **values: estimator.gradient(data, **values)[subject]
        return lambda data, /, **values: np.concatenate([*map(np.ravel, estimator.gradient(data, **values).values())])

    def _function_of(self, subject: str) -> Callable[[dict[str, Any]], Any]:
        symbols = {name: sp.Dummy() for name in self._parameters}
        expr = subject_of(subject, symbols, self._model.family.names)
        held = {name: symbol for name, symbol in symbols.items() if expr.has(symbol)}
        function = sp.lambdify(list(held.values()), expr, ["scipy", "numpy"])
        return lambda values: function(*(np.asarray(values[name])[()] for name in held))

    def _hessian(self, subject: str) -> Callable[..., Any]:
        """With the parameters' entries in one row, in order."""
        model = self._model
        chosen = [variable for variable in model.params if subject in ("", variable.name)]
        if any(len(variable.shape) > 1 for variable in chosen):
            raise SymgenError(
                "The Hessian is given for parameters that are numbers or vectors. Fix those that are matrices."
            )
        objective = average(stable(model.log_density, model.signs), model.parameters)
        blocks, axes = [], []
        for first, second in product([variable.symbol for variable in chosen], repeat=2):
            block, second = hessian_block(objective, first, second)
            blocks.append(block)
            axes.append((*free_indices(first), *free_indices(second)))
        formula = FormulaFunction(model, self._compile(), blocks, axes=axes)

        def hessian(data: Any, /, **values: Any) -> np.ndarray:
            gradients = self._compile().gradient(data, **values)
            counts = [np.size(gradients[variable.name]) for variable in chosen]
            found, n = formula.means(data, **values)
            filled = [
                np.reshape(block, shape) if np.size(block) == shape[0] * shape[1] else np.broadcast_to(block, shape)
                for block, shape in zip(found, product(counts, repeat=2), strict=True)
            ]
            return n * np.block([filled[k : k + len(counts)] for k in range(0, len(filled), len(counts))])

        check_hessian(Checker(model), hessian, chosen)
        return hessian

    def _multiplier(self) -> Callable[..., Any]:
        """Where it has no closed form, from the stationarity conditions at the fit."""
        ((constraint, _),) = self._multipliers.items()
        if constraint in self._maximum.multipliers:
            value = self._maximum.multipliers[constraint]
        else:
            value = _fitted_multiplier(self._maximum.recipe.objective, constraint)
        formula = FormulaFunction(self._model, self._compile(), [value])

        def multiplier(data: Any, /, *, values: Any = None, **named: Any) -> Any:
            options = {
                name: value
                for name, value in by_declared_name(self._compile().kernels.layouts, values, named).items()
                if name not in self._parameters
            }
            keywords = {name: options.pop(name) for name in ("weights", "categories") if name in named}
            return formula.total(
                data, values=options | self._compile().fit(data, values=options, **keywords).params, **keywords
            )

        return multiplier

    def _estimate(self, function: Callable[[dict[str, Any]], Any]) -> Callable[..., Any]:
        """By the closed forms alone if the caller supplies the other parameters, else by a whole fit."""
        estimator, closed = self._compile(), [assignment.parameter for assignment in self._closed]
        implicit = [parameter.name for parameter in self._maximum.scores]
        formula = FormulaFunction(self._model, estimator, closed, self._closed) if implicit and closed else None

        def estimate(
            data: Any, /, *, weights: Any = None, categories: Any = None, values: Any = None, **named: Any
        ) -> Any:
            named = by_declared_name(estimator.kernels.layouts, values, named)
            if formula and all(name in named for name in implicit):
                results = formula.means(data, weights=weights, categories=categories, values=named)[0]
                with suppress(KeyError):  # It asks for a parameter that only a fit can give.
                    return function({parameter.name: result for parameter, result in zip(closed, results, strict=True)})
            others = {name: value for name, value in named.items() if name not in self._parameters}
            return function(estimator.fit(data, weights=weights, categories=categories, values=others).params)

        return estimate


def _fitted_multiplier(objective: sp.Expr, constraint: Constraint) -> sp.Expr:
    """The least-squares solution of score = multiplier * normal. A parameter that sits at zero has no say."""
    above = below = sp.S.Zero
    for parameter in constraint.variables:
        normal = derivative(constraint.excess, parameter)
        indices = set(free_indices(parameter)) - set(free_indices(constraint.excess))
        above += over_all(parameter**2 * normal * mean_score(objective, parameter, []), indices)
        below += over_all((parameter * normal) ** 2, indices)
    return above / below
