"""The end of a regressor's sheet with data: the estimates, the risk, and the curve through the rows."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import sympy as sp

from symgen.derive.likelihood.plots import FIT
from symgen.derive.tables import axis_name, entry_rows
from symgen.model.model import Variable
from symgen.record.sheet import Plot, Series, Table
from symgen.record.steps import Step, as_number, line, say
from symgen.record.writer import Writer
from symgen.runtime.conditional.fit import RegressorFit
from symgen.runtime.data.inputs import split_columns
from symgen.runtime.data.labels import Axes
from symgen.runtime.errors import SymgenError

MAX_POINTS = 500


def data_blocks(
    params: Sequence[Variable], write: Writer, fit: RegressorFit, data: Any, risk: sp.Symbol
) -> list[Step | Table | Plot]:
    rows, axes = [], fit.joint.axes if fit.joint and not fit.places else Axes()
    for variable in params:
        rows += entry_rows(write.names.marked(variable.name, "hat"), variable, [fit.params[variable.name]], axes)
    with suppress(SymgenError):
        rows.append((say("Risk {}", risk), (as_number(fit.risk),)))
    size = line(write.n, "=", as_number(fit.n))
    words = (
        "Plug in the maximum-likelihood estimates from {} observations:"
        if fit.params
        else "With {} observations, and nothing to fit:"
    )
    table = Table(FIT, (("Quantity",), ("Value",)), tuple(rows))
    return [Step(FIT, "data", say(words, size)), table, *_curve(write, fit, data)]


def _curve(write: Writer, fit: RegressorFit, data: Any) -> list[Plot]:
    """For one number against another."""
    model = write.model
    if len(model.columns) != 2 or any(v.shape or v.space.categorical for v in model.columns):
        return []
    (target,), (rest,) = model.data, model.given
    columns = split_columns(data, fit.regressor.kernels.observed, False)
    x, y = (np.asarray(columns[variable.name], float).ravel() for variable in (rest, target))
    x, y = (column[np.isfinite(x + y)] for column in (x, y))
    grid = np.unique(x)[:MAX_POINTS] if rest.space.discrete else np.linspace(x.min(), x.max(), 120)
    shown = slice(None, None, -(-len(x) // MAX_POINTS))
    try:
        means = fit.predict(grid)
    except SymgenError:
        return []
    series = (
        Series("points", "data", x[shown].tolist(), y[shown].tolist()),
        Series("line", "conditional mean", grid.tolist(), means.tolist()),
    )
    caption = say(
        "The data, and the conditional mean of {} given {}.", *(write.plain(v.symbol) for v in (target, rest))
    )
    return [Plot(FIT, caption, axis_name(write, rest.name), axis_name(write, target.name), series)]
