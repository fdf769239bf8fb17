"""A derivation's results by name, as NumPy functions."""

import ast
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from symgen.algebra.calculus import derivative
from symgen.codegen.formula import Formula
from symgen.codegen.stable import stable
from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.estimator import Estimator
from symgen.runtime.names import name_of
from symgen.solve.maximum import Maximum

MAX_LENGTH = 200
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
}
_FUNCTIONS = {"log": np.log, "ln": np.log, "exp": np.exp, "sqrt": np.sqrt}


class Questions:
    def __init__(self, maximum: Maximum, compile_estimator: Callable[[], Estimator]) -> None:
        self._maximum, self._recipe, self._compile = maximum, maximum.recipe, compile_estimator
        self._parameters = {symbol.name: symbol for symbol in maximum.recipe.model.parameters}

    @property
    def names(self) -> list[str]:
        each = [
            f"{kind}:{name}" for kind in ("gradient", "stationarity", "estimate") for name in self._parameters
        ]
        equations = [f"equation:{parameter.name}" for parameter in self._maximum.scores]
        return ["likelihood", "log_likelihood", "lagrangian", "gradient", "hessian", *each, *equations]

    def function(self, question: str) -> Callable[..., Any]:
        kind, _, subject = (part.strip() for part in question.partition(":"))
        if kind == "estimate" and subject:
            return self._estimate(_function_of(subject, list(self._parameters)))
        if f"{kind}:{subject}".rstrip(":") not in self.names:
            raise SymgenError(f"There is no result {question!r}. Ask for {listed(self.names, 'or')}.")
        estimator, recipe = self._compile(), self._recipe
        if kind in ("log_likelihood", "lagrangian"):
            return estimator.log_likelihood
        if kind == "likelihood":
            return lambda data, /, **values: np.exp(estimator.log_likelihood(data, **values))
        if kind == "equation":
            return Formula(
                recipe,
                estimator,
                [self._maximum.scores[self._parameters[subject]]],
                recipe.before,
                total=True,
            )
        if kind == "hessian":
            objective, parameters = stable(recipe.objective, recipe.model.signs), recipe.model.parameters
            entries = [derivative(derivative(objective, a), b) for a in parameters for b in parameters]
            flat = Formula(recipe, estimator, entries, (), total=True)
            return lambda data, /, **values: np.reshape(flat(data, **values), (len(parameters),) * 2)
        if subject:
            return lambda data, /, **values: estimator.gradient(data, **values)[subject]
        return lambda data, /, **values: np.array(list(estimator.gradient(data, **values).values()))

    def _estimate(self, function: Callable[[dict[str, Any]], Any]) -> Callable[..., Any]:
        """By the closed forms alone if the caller supplies the other parameters, else by a whole fit."""
        estimator, recipe = self._compile(), self._recipe
        implicit = [parameter.name for parameter in recipe.search.spaces] if recipe.search else []
        closed = (
            Formula(recipe, estimator, recipe.model.parameters, recipe.assignments, total=False)
            if implicit
            else None
        )

        def estimate(data: Any, /, *, weights: Any = None, values: Any = None, **named: Any) -> Any:
            named = {name_of(key): value for key, value in {**(values or {}), **named}.items()}
            if closed and all(name in named for name in implicit):
                results = np.atleast_1d(closed(data, weights=weights, values=named))
                try:
                    return function(
                        {n: r for n, r in zip(self._parameters, results, strict=True) if n not in implicit}
                    )
                except KeyError:
                    pass  # It asks for a parameter that only a fit can give.
            others = {name: value for name, value in named.items() if name not in self._parameters}
            return function(estimator.fit(data, weights=weights, values=others).params)

        return estimate


def _function_of(text: str, names: Sequence[str]) -> Callable[[dict[str, Any]], Any]:
    """Arithmetic on the parameters, such as "sigma^2". Python only parses it; nothing in it is run."""
    if text in names:
        return lambda values: values[text]
    refusal = SymgenError(
        f"Cannot read {text!r}. Write a function of {listed(names)} with + - * / ^, log, exp and sqrt."
    )

    def build(node: ast.AST) -> Callable[[dict[str, Any]], Any]:
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
            number = np.float64(node.value)
            return lambda values: number
        if isinstance(node, ast.Name) and node.id[1:] in names:
            return lambda values: np.float64(values[node.id[1:]])
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and len(node.args) == 1:
            apply, parts = _FUNCTIONS.get(node.func.id[1:]), node.args
        elif isinstance(node, ast.BinOp | ast.UnaryOp):
            apply, parts = (
                _OPERATORS.get(type(node.op)),
                [node.operand] if isinstance(node, ast.UnaryOp) else [node.left, node.right],
            )
        else:
            raise refusal
        if apply is None:
            raise refusal
        operands = [build(part) for part in parts]
        return lambda values: apply(*(operand(values) for operand in operands))

    try:
        # The underscore keeps a name such as lambda from being read as Python's keyword.
        return build(
            ast.parse(
                re.sub(
                    r"\b(?=[^\W\d])", "_", text[: MAX_LENGTH + 1] + "?" * (len(text) > MAX_LENGTH)
                ).replace("^", "**"),
                mode="eval",
            ).body
        )
    except SyntaxError:
        raise refusal from None
