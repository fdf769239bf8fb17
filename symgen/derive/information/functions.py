"""The results of `fisher` by name, as NumPy functions."""

from collections.abc import Callable
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from symgen.algebra.matrices import Mat
from symgen.algebra.nodes import holds
from symgen.codegen.formula import compile_formula
from symgen.derive.information.forms import Forms
from symgen.derive.information.results import INTERVALS, InformationResults
from symgen.runtime.data.reading import Sample, read
from symgen.runtime.errors import SymgenError, require
from symgen.runtime.names import by_declared_name
from symgen.runtime.uncertainty.information import InformationEstimator


class InformationFunctions:
    """Each takes `(data, **params)`. The data give n, and the estimate of any parameter that is left out."""

    def __init__(self, forms: Forms, results: InformationResults, estimator: InformationEstimator) -> None:
        self._forms, self._results, self._estimator, self._model = forms, results, estimator, forms.write.model

    def of_matrix(self, kind: str, names: list[str]) -> Callable[..., Any]:
        """The whole matrix, or its block for one or two parameters."""

        def function(data: Any = None, /, **named: Any) -> Any:
            n, params, arguments = self._at(data, named, needs_n=kind != "information")
            matrix = getattr(self._estimator, kind)(*([n] if kind != "information" else []), **arguments)
            owners = np.repeat(list(params), [np.size(value) for value in params.values()])
            block = matrix[np.ix_(owners == names[0], owners == names[-1])] if names else matrix
            return float(block[0, 0]) if block.size == 1 else block

        return function

    def in_terms_of(self, kind: str, target: sp.Expr) -> Callable[..., Any]:
        """The information about a function of one parameter that takes its place."""
        variable, *others = (variable for variable in self._model.params if holds(target, [variable.symbol]))
        require(not (others or variable.shape), f"The {kind} is about one number. Name a function of one parameter.")
        own, grad = self.of_matrix(kind, [variable.name]), self._formula(target, target.diff(variable.symbol))

        def function(data: Any = None, /, **named: Any) -> Any:
            sample = self._sample(self._at(data, dict(named), needs_n=False)[2])
            return own(data, **named) / grad(sample.rows, 1.0, *sample.params, *sample.constants)[1] ** 2

        return function

    def of_target(self, kind: str, target: sp.Expr) -> Callable[..., Any]:
        forms, value = self._forms, self._results.value(kind, target)
        inside = [variable for variable in forms.params if holds(target, [variable.symbol])]
        if value is None and (kind not in ("bound", "half_width", "interval") or any(v.shape for v in inside)):
            raise SymgenError(
                f"No closed form was found for {kind} of {forms.mean(target)}. Simulate it with compile().sample."
            )
        gradients = (
            [target.diff(variable.symbol) if variable in inside else sp.S.Zero for variable in forms.params]
            if value is None
            else [value]
        )
        needs = self._results.needs(kind, target)
        formula, margins, z = self._formula(target, *gradients), self._formula(target, *needs), special.ndtri(0.975)

        def function(data: Any = None, /, **named: Any) -> Any:
            estimated = {
                name: v
                for name, v in named.items()
                if kind not in INTERVALS or data is None or name not in self._estimator.kernels.params
            }
            n, params, arguments = self._at(data, estimated, needs_n=True)
            sample = self._sample(arguments)
            with np.errstate(all="ignore"):
                inputs = (sample.rows, float(n), *sample.params, *sample.constants)
                centre, *parts = formula(*inputs)
            if needs and not all(np.all(margin > 0) for margin in margins(*inputs)[1:]):
                raise SymgenError(
                    f"The {kind.replace('_', ' ')} of {forms.mean(target)} is infinite here: it needs "
                    f"{forms.mean(needs[0])} > 0. Use a larger sample."
                )
            if value is None:
                grad = np.concatenate(
                    [np.ravel(part + np.zeros(np.shape(p))) for part, p in zip(parts, params.values(), strict=True)]
                )
                parts = [grad @ self._estimator.bound(n, **arguments) @ grad]
            result = parts[0] + (0 * centre if np.ndim(parts[0]) == 0 else 0)
            if kind not in INTERVALS:
                return result
            half = z * np.sqrt(np.diag(result) if isinstance(target, Mat) else result)
            return (centre - half, centre + half) if kind == "interval" else half

        return function

    def _sample(self, arguments: dict[str, Any]) -> Sample:
        kernels, values = self._estimator.kernels, arguments["values"]
        return read(kernels, None, arguments.get("weights"), values, kernels.params, arguments["categories"])

    def _formula(self, *exprs: sp.Expr) -> Callable[..., Any]:
        model = self._model
        arguments = [self._forms.n, *(v.symbol for v in model.params + model.known + model.sizes)]
        return compile_formula(model, exprs, arguments, columns=model.given)

    def _at(self, data: Any, named: dict[str, Any], needs_n: bool) -> tuple[Any, dict[str, Any], dict[str, Any]]:
        """The sample size, the parameters, and the keywords for the estimator's functions."""
        kernels = self._estimator.kernels
        options = {name: named.pop(name, None) for name in ("weights", "categories")}
        values = by_declared_name(kernels.layouts, named.pop("values", None), named)
        n = values.pop(self._forms.n.name, None)
        others = {name: value for name, value in values.items() if name not in kernels.params}
        if data is not None:
            totals = self._estimator.summarise(
                read(kernels, data, options["weights"], others, (), options["categories"])
            )
            n, options["categories"] = n or totals.n, totals.axes
            if any(name not in values for name in kernels.params):
                values = {**self._estimator.fit(data, values=others, **options).params, **values}
        if n is None and needs_n:
            raise SymgenError(f"This result depends on the sample size. Pass the data, or {self._forms.n.name}=.")
        require(
            n is None or (isinstance(n, int | float | np.number) and n > 0),
            f"The sample size is {n!r}. Pass a positive number.",
        )
        weights = {"weights": options["weights"]} if kernels.given else {}
        params = {name: values.get(name) for name in kernels.params}
        return n, params, {"values": values, "categories": options["categories"], **weights}
