"""The end of a sheet with data: the estimates in numbers."""

from collections.abc import Mapping
from typing import Any

from symgen.derive.likelihood.plots import FIT, fit_plots
from symgen.derive.tables import entry_rows, sample_facts
from symgen.record.sheet import Plot, Table
from symgen.record.steps import Step, as_number
from symgen.record.writer import Writer
from symgen.runtime.data.reading import read
from symgen.runtime.errors import SymgenError
from symgen.runtime.estimator import Estimator
from symgen.runtime.fit import Fit

MAX_PARAMETERS_WITH_ERRORS = 200


def fitted_blocks(
    write: Writer, estimator: Estimator, data: Any, values: Mapping[str, Any], arguments: Mapping[str, Any]
) -> list[Step | Table | Plot]:
    model, weights, categories = write.model, arguments.get("weights"), arguments.get("categories")
    fit = estimator.fit(data, values=values, **arguments)
    sample = read(estimator.kernels, data, weights, values, categories=categories)
    errors, rows = _errors(fit), []
    for variable in model.params:
        hat = write.whole(variable.symbol, [variable.symbol])
        columns = [results[variable.name] for results in (fit.params, errors) if results]
        rows += entry_rows(hat.name, variable, columns, fit.axes)
    measures = (("Log-likelihood", fit.log_likelihood), ("AIC", fit.aic), ("BIC", fit.bic))
    rows += [((name,), (as_number(value),), *([()] if errors else [])) for name, value in measures]
    table = Table(FIT, (("Quantity",), ("Value",), *([("Standard error",)] if errors else [])), tuple(rows))
    label = str(getattr(data, "name", None) or model.data[0].name)
    facts = sample_facts(write, fit.n, sample.constants, weighted=weights is not None)
    return [Step(FIT, "data", facts), table, *fit_plots(model, fit, sample, label)]


def _errors(fit: Fit) -> Mapping[str, Any]:
    """A sheet shows the estimates even where they have no standard errors."""
    try:
        return fit.stderr if fit.free_parameters <= MAX_PARAMETERS_WITH_ERRORS else {}
    except SymgenError:
        return {}
