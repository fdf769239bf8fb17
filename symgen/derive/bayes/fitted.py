"""The end of a Bayesian sheet with data: the posterior in numbers, and beside its prior."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import sympy as sp

from symgen.derive.bayes.results import Results
from symgen.derive.likelihood.fitted import fitted_blocks
from symgen.derive.likelihood.plots import FIT
from symgen.model.sheet import Plot, Series, Table
from symgen.model.steps import Prose, Step, say
from symgen.model.written import Between
from symgen.runtime.bayes.estimator import BayesEstimator
from symgen.runtime.data.reading import read
from symgen.runtime.errors import SymgenError

_POINTS = 300


def posterior_blocks(
    results: Results, estimator: BayesEstimator, data: Any, values: Mapping[str, Any], options: Mapping[str, Any]
) -> list[Step | Table | Plot]:
    write, weights, categories = results.write, options.get("weights"), options.get("categories")
    facts, table, *plots = fitted_blocks(write, estimator, data, weights, categories, values)
    posterior = estimator.posterior(data, values=values, **options)
    rows: list[tuple[Prose, Prose]] = []
    with suppress(SymgenError):  # The steps above say why a result does not exist.
        numbers = {name: later for name, later in results.updated.items() if later.is_Symbol}
        rows += [
            ((write.plain(later),), (_number(posterior.hyperparameters[name]),)) for name, later in numbers.items()
        ]
    scalars = [parameter for parameter in write.model.parameters if parameter.is_Symbol]
    with suppress(SymgenError):
        rows += [((results.expected(p),), (_number(posterior.mean[p.name]),)) for p in scalars]
    with suppress(SymgenError):
        ends = posterior.interval() if scalars else {}
        for parameter in scalars:
            name = say("95% credible interval for {}", write.plain(parameter))
            rows.append((name, (Between(*map(_number, ends[parameter.name])),)))
    with suppress(SymgenError):
        rows.append(((sp.log(results.evidence),), (_number(posterior.log_evidence),)))
    if scalars == list(write.model.parameters) and len(scalars) == 1:
        with suppress(SymgenError):
            plots = [_prior_and_posterior(results, estimator, posterior, data, values, options)]
    return [facts, table, *[Table(FIT, (("Posterior",), ("Value",)), tuple(rows))] * bool(rows), *plots]


def _prior_and_posterior(
    results: Results,
    estimator: BayesEstimator,
    posterior: Any,
    data: Any,
    values: Mapping[str, Any],
    options: Mapping[str, Any],
) -> Plot:
    kernels, (variable,) = estimator.kernels, results.write.model.params
    constants = read(kernels, data, options.get("weights"), values, (), options.get("categories")).constants
    (low, high), space = posterior.interval(0.99)[variable.name], kernels.spaces(np.nan, *constants)[0]
    if not space.circular:
        low, high = max(low - 0.6 * (high - low), space.low), min(high + 0.6 * (high - low), space.high)
    points = np.linspace(low, high, _POINTS + 2)[1:-1]
    log_priors = np.array([estimator.log_prior([point], constants) for point in points])
    logs = np.array([estimator.log_likelihood(data, values={**values, variable.name: p}, **options) for p in points])
    likelihood = np.exp(logs - logs.max())
    series = [
        Series("line", "posterior", list(points), list(np.exp(logs + log_priors - posterior.log_integral))),
        Series("line", "likelihood, scaled", list(points), list(likelihood / np.trapezoid(likelihood, points))),
    ]
    with suppress(SymgenError):
        log_mass = posterior.log_integral - posterior.log_evidence
        series.append(Series("line", "prior", list(points), list(np.exp(log_priors - log_mass))))
    caption = say("What the data make of the prior for {}.", results.write.plain(variable.symbol))
    return Plot(FIT, caption, sp.pretty(sp.Symbol(variable.name), use_unicode=True), "density", tuple(series))


def _number(value: float) -> sp.Expr:
    return sp.Integer(int(value)) if value % 1 == 0 and abs(value) < 1e9 else sp.Float(value)
