"""The end of a sheet with data: the estimates in numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy as sp

from symgen.derive.likelihood.plots import FIT, fit_plots
from symgen.model.model import Variable
from symgen.model.sheet import Plot, Table
from symgen.model.steps import Prose, Step, as_number, line, listing, say
from symgen.model.writer import Writer
from symgen.runtime.data.reading import read
from symgen.runtime.errors import SymgenError
from symgen.runtime.estimator import Estimator
from symgen.runtime.fit import Fit

MAX_ROWS = 30
MAX_PARAMETERS_WITH_ERRORS = 200


def fitted_blocks(
    write: Writer, estimator: Estimator, data: Any, weights: Any, categories: Any, values: Mapping[str, Any]
) -> list[Step | Table | Plot]:
    model = write.model
    fit = estimator.fit(data, weights=weights, categories=categories, values=values)
    sample = read(estimator.kernels, data, weights, values, categories=categories)
    facts: list[Any] = [
        say("{}{}", line(write.n, "=", as_number(fit.n)), " (the total weight)" * (weights is not None))
    ]
    constants = zip(model.known + model.sizes, sample.constants, strict=True)
    facts += [line(write.plain(v.symbol), "=", as_number(value)) for v, value in constants if not v.shape]
    errors = _errors(fit)
    rows = [row for variable in model.params for row in _rows(write, fit, variable, errors)]
    measures = (("Log-likelihood", fit.log_likelihood), ("AIC", fit.aic), ("BIC", fit.bic))
    rows += [((name,), (as_number(value),), *[()] * bool(errors)) for name, value in measures]
    table = Table(FIT, (("Quantity",), ("Value",), *[("Standard error",)] * bool(errors)), tuple(rows))
    label = str(getattr(data, "name", None) or model.data[0].name)
    return [Step(FIT, "data", say("With {}:", listing(facts))), table, *fit_plots(model, fit, sample, label)]


def _errors(fit: Fit) -> Mapping[str, Any]:
    """A sheet shows the estimates even where they have no standard errors."""
    try:
        return fit.stderr if fit.free_parameters <= MAX_PARAMETERS_WITH_ERRORS else {}
    except SymgenError:
        return {}


def _rows(write: Writer, fit: Fit, variable: Variable, errors: Mapping[str, Any]) -> list[tuple[Prose, ...]]:
    """One for each entry, numbered from 1 as on the rest of the sheet, with its labels beside it."""
    hat, entries = write.whole(variable.symbol, [variable.symbol]), fit.entries(variable.name)
    places = np.ndindex(np.shape(fit.params[variable.name]))
    rows: list[tuple[Prose, ...]] = []
    for place, (labels, value) in zip(places, entries, strict=True):
        if not (variable.space.definite and place[0] > place[1]):
            name = sp.IndexedBase(hat.name)[*(k + 1 for k in place)] if place else hat
            named = any(
                length in fit.axes.categories or fit.axes.columns.get(length, ("", None))[1]
                for length in map(str, variable.shape)
            )
            spread = [float(np.asarray(errors[variable.name])[place])] if errors else []
            cells: list[Prose] = [("none",) if np.isnan(error) else (as_number(error),) for error in spread]
            label = say("{} ({})", name, ", ".join(map(str, labels))) if named else (name,)
            rows.append((label, (as_number(value),), *cells))
    rest = ((f"and {len(rows) - MAX_ROWS} more entries",), (), *[()] * bool(errors))
    return rows if len(rows) <= MAX_ROWS else [*rows[:MAX_ROWS], rest]
