"""Results about classifiers, mixtures and hidden Markov models, as NumPy functions of `(data, **params)`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp

from symgen.codegen.formula import compile_formula
from symgen.derive.classes.boundary import LABELS, Boundary
from symgen.model.model import model_of
from symgen.runtime.classes.kernels import constants_for
from symgen.runtime.errors import SymgenError, listed
from symgen.runtime.names import by_declared_name


def decision_function(boundary: Boundary, estimator: Any, question: str) -> Callable[..., Any]:
    """Two-class results take mu_1, mu_2, pi_1 and pi_2. Estimates take the data and `labels`."""
    if question == "proportions" or question.startswith("estimate:"):
        return lambda data, /, labels, **values: _estimate(estimator.fit(data, labels, **values), question)
    formula = None if question in ("discriminant", "posterior") else formula_of(boundary, boundary.parts[question])

    @np.errstate(all="ignore")
    def result(data: Any = None, /, *, categories: Any = None, values: Any = None, **named: Any) -> Any:
        named = by_declared_name(estimator.kernels.layouts, values, named)
        given = {v.name: named.pop(v.name) for v in boundary.classes.model.given if v.name in named}
        fit = estimator.with_params(categories=categories, **_by_class(boundary, named))
        if formula:
            return formula(fit)
        if question == "posterior":
            return fit.predict_proba(data, values=given)[:, 0]
        return np.subtract(*fit.log_joint(data, values=given).T)

    return result


def latent_function(estimator: Any, question: str) -> Callable[..., Any]:
    """The E-step at the stated parameters, or an estimate after one M-step from them."""
    if question == "log_likelihood":
        return estimator.log_likelihood
    kernels = estimator.kernels.kernels

    def result(data: Any, /, *, values: Any = None, **named: Any) -> Any:
        named = by_declared_name(kernels.layouts, values, named)
        names = (*kernels.params, "proportions", "initial", "transitions")
        start = {name: named.pop(name) for name in names if name in named}
        options = {name: named.pop(name) for name in ("lengths", "weights", "categories") if name in named}
        fit = estimator.fit(data, start=start, steps=int(question != "responsibility"), values=named, **options)
        if question != "responsibility":
            return _estimate(fit, question)
        sequences = {"lengths": options["lengths"]} if "lengths" in options else {}
        return fit.predict_proba(
            data, values={name: named[name] for name in kernels.given if name in named}, **sequences
        )

    return result


def _estimate(fit: Any, question: str) -> Any:
    return {**fit.mixing, **fit.params}[question.removeprefix("estimate:")]


def _by_class(boundary: Boundary, named: dict[str, Any]) -> Mapping[str, Any]:
    """The arguments of `with_params`. One proportion settles the other."""
    pairs = {v.name: [boundary.name(v.name, label) for label in LABELS] for v in boundary.classes.own_variables}
    if missing := [name for pair in pairs.values() for name in pair if name not in named]:
        raise SymgenError(f"No value was given for {listed(missing)}. Pass each by name.")
    first, second = (named.pop(symbol.name, None) for symbol in boundary.proportions)
    first = first if first is not None else 0.5 if second is None else 1 - second
    stacked = {name: [named.pop(own) for own in pair] for name, pair in pairs.items()}
    return {"proportions": [first, 1 - first if second is None else second], "values": named | stacked}


def formula_of(boundary: Boundary, expr: sp.Expr) -> Callable[..., Any]:
    """Of a fit with two classes."""
    model, both = boundary.classes.model, model_of(boundary.family)
    members = {boundary.of_member(p, label): (p.name, label - 1) for label in LABELS for p in model.parameters}
    arguments = [*members, *boundary.proportions, *(variable.symbol for variable in model.known + model.sizes)]
    function = compile_formula(replace(both, signs=model.signs), [expr], arguments, columns=())

    def formula(fit: Any) -> Any:
        kernels = fit.estimator.kernels
        params = [kernels.member(fit.params, k)[name] for name, k in members.values()]
        return function(None, *params, *fit.proportions, *constants_for(kernels.kernels, fit.known))[0]

    return formula
