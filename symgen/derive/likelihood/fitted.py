"""The end of a sheet with data: the estimates in numbers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from symgen.derive.likelihood.plots import FIT, fit_plots
from symgen.derive.likelihood.survival import kaplan_meier, survival_plot
from symgen.derive.substitution import Substitution, boxed_lines, hat_values, sample_values
from symgen.derive.tables import CRITERIA, StandIn, entry_rows, observations, sample_facts
from symgen.record.sheet import Plot, Table
from symgen.record.steps import Step, as_number
from symgen.record.writer import Writer
from symgen.runtime.data.reading import read
from symgen.runtime.errors import SymgenError
from symgen.runtime.estimator import Estimator
from symgen.runtime.fit import Fit
from symgen.runtime.reporting import ReportArguments

MAX_PARAMETERS_WITH_ERRORS = 200
_BY_INFORMATION = "The standard errors come from the inverse of the information, taken at the estimate."


def fitted_blocks(
    write: Writer,
    steps: Sequence[Step],
    estimator: Estimator,
    data: Any,
    values: Mapping[str, Any],
    arguments: Mapping[str, Any],
) -> list[Step | Table | Plot]:
    model, options = write.model, dict(arguments)
    fit = estimator.fit(data, values=values, **arguments)
    weights, categories, _ = (options.pop(name, None) for name in ("weights", "categories", "start"))
    kernels, own = fit.estimator.kernels, ReportArguments(estimator.kernels, data, weights, {**values, **options})
    sample = read(kernels, own.data, own.weights, own.values, categories=categories)
    errors = _errors(fit)
    columns = {"Value": fit.params} | ({"Standard error": errors} if errors else {})
    if errors and (fit.design or fit.uncertainty.remark):
        columns |= _wald_columns(fit)
    rows = []
    for variable in model.params:
        hat = write.whole(variable.symbol, [variable.symbol])
        rows += entry_rows(hat.name, variable, [results[variable.name] for results in columns.values()], fit.axes)
    measures = (("Log-likelihood", fit.log_likelihood), ("AIC", fit.aic), ("BIC", fit.bic))
    is_whole = not isinstance(data, StandIn)
    rows += [((name,), (as_number(value),), *[()] * (len(columns) - 1)) for name, value in measures if is_whole]
    table = Table(FIT, tuple((title,) for title in ("Quantity", *columns)), tuple(rows))
    label = str(getattr(own.data, "name", None) or model.data[0].name)
    facts = sample_facts(write, fit.n, sample.constants, weighted=weights is not None)
    is_regular = bool(errors and not (fit.uncertainty.remark or any(model.moving_ends())))
    words = " ".join([*[_BY_INFORMATION] * is_regular, *[CRITERIA] * is_whole, *fit.remarks])
    remarks = [Step(FIT, "data", (words,))] if words else []
    if not kernels.observation:
        plots = fit_plots(model, fit, sample, label) if is_whole else []
    elif not kernels.underlying().given and (
        curve := kaplan_meier(kernels, sample, kernels.observation.support.step or 0)
    ):
        plots = [survival_plot(FIT, curve, {"fit": fit.distribution()}, label)]
    else:
        plots = []
    facts += observations(write, data, on_sample := sample_values(write, sample))
    numbers = Substitution(write, on_sample | hat_values(write, fit.params))
    estimates = [own for own in boxed_lines(steps, "result") if "_hat" in str(own.terms[0])]
    return [*numbers.opening(FIT, facts, estimates), table, *remarks, *plots]


def _wald_columns(fit: Fit) -> dict[str, Any]:
    """The rest of the summary, in the shapes of the parameters."""
    table, ends = fit.summary(), np.cumsum([np.size(value) for value in fit.params.values()])

    def shaped(column: str) -> dict[str, Any]:
        parts = zip(fit.params.items(), np.split(table[column].to_numpy(), ends[:-1]), strict=True)
        return {name: part.reshape(np.shape(value)) for (name, value), part in parts}

    lows, highs = shaped("low"), shaped("high")
    return {"p-value": shaped("p_value"), "95% interval": {name: (lows[name], highs[name]) for name in lows}}


def _errors(fit: Fit) -> Mapping[str, Any]:
    """A sheet shows the estimates even where they have no standard errors."""
    try:
        return fit.stderr if fit.free_parameters <= MAX_PARAMETERS_WITH_ERRORS else {}
    except SymgenError:
        return {}
