"""The end of a sheet with data: the numbers, and a figure of the fit."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import sympy as sp

from symgen.model.sheet import Plot, Series, Table
from symgen.model.steps import Step, line, listing, say
from symgen.model.writer import Writer
from symgen.runtime.estimator import Estimator
from symgen.runtime.fit import Fit
from symgen.runtime.rows import Rows

FIT = "The fit to the data"
MAX_BARS = 60


def fitted_blocks(
    write: Writer, estimator: Estimator, data: Any, weights: Any, values: Mapping[str, Any]
) -> list[Step | Table | Plot]:
    model = write.model
    fit = estimator.fit(data, weights=weights, values=values)
    facts = [
        line(write.n, "=", _number(fit.n)),
        *(line(write.plain(v.symbol), "=", _number(fit.known[v.name])) for v in model.known),
    ]
    opening = say(
        "With {}{}:", listing(facts), " (the total weight)" if weights is not None and not model.known else ""
    )
    rows = [
        ((write.hat(variable.symbol),), (_number(fit.params[variable.name]),)) for variable in model.params
    ]
    measures = (("Log-likelihood", fit.log_likelihood), ("AIC", fit.aic), ("BIC", fit.bic))
    rows += [((name,), (_number(value),)) for name, value in measures]
    blocks: list[Step | Table | Plot] = [
        Step(FIT, "data", opening),
        Table(FIT, (("Quantity",), ("Value",)), tuple(rows)),
    ]
    if len(model.columns) == 1 and model.family.normalised:
        sample = estimator.read(data, weights, values, ())[0].prepared(lambda column: (column,))
        label = str(getattr(data, "name", None) or model.data[0].name)
        blocks.append(_density_plot(write, estimator, fit, sample, label))
    return blocks


def _number(value: float) -> sp.Expr:
    return sp.Integer(int(value)) if value % 1 == 0 and abs(value) < 1e9 else sp.Float(value)


def _density_plot(write: Writer, estimator: Estimator, fit: Fit, sample: Rows, label: str) -> Plot:
    (variable,), (points,), weights = write.model.data, sample.columns, sample.weights
    space = variable.space

    def density(at: np.ndarray) -> np.ndarray:
        return np.exp(estimator.log_density(at, values=fit.params | fit.known))

    if space.circular:
        points = float(space.high) - (float(space.high) - points) % (2 * np.pi)
    low, high = (float(space.low), float(space.high)) if space.circular else _bulk(points, weights)
    if space.step is None:
        bars, curve = _continuous(points, weights, low, high, density)
    else:
        bars, curve = _discrete(points, weights, low, high, float(space.step), density)
    hidden = np.count_nonzero((points < low) | (points > high))
    caption = f"The sample, and the fitted {'probabilities' if space.discrete else 'density'}."
    caption += (
        f" {hidden} far {'observations lie' if hidden > 1 else 'observation lies'} outside the figure."
        if hidden
        else ""
    )
    return Plot(FIT, (caption,), label, "probability" if space.discrete else "density", (bars, curve))


def _bulk(points: np.ndarray, weights: np.ndarray | None) -> tuple[float, float]:
    """The range of the data, less the far tails that would squeeze the rest into one bar."""
    first, last = np.quantile(points, [0.1, 0.9], weights=weights, method="inverted_cdf")
    reach = 2 * (last - first) if last > first else np.inf
    near = points[(points >= first - reach) & (points <= last + reach)]
    return float(near.min()), float(near.max())


def _shares(points: np.ndarray, weights: np.ndarray | None, edges: np.ndarray) -> np.ndarray:
    return np.histogram(points, edges, weights=weights)[0] / (
        len(points) if weights is None else weights.sum()
    )


def _continuous(
    points: np.ndarray,
    weights: np.ndarray | None,
    low: float,
    high: float,
    density: Callable[[np.ndarray], np.ndarray],
) -> tuple[Series, Series]:
    if low == high:
        low, high = low - (abs(low) or 1) / 2, high + (abs(high) or 1) / 2
    count = int(np.clip(2.5 * len(points) ** (1 / 3), 5, MAX_BARS))
    edges = np.linspace(low, high, count + 1)
    heights = _shares(points, weights, edges) / (edges[1] - edges[0])
    grid = np.linspace(low - (high - low) / 12, high + (high - low) / 12, 400)
    curve = density(grid)
    shown = curve < 2 * heights.max()
    bars = Series("bars", "sample", ((edges[1:] + edges[:-1]) / 2).tolist(), heights.tolist())
    return bars, Series("line", "fit", grid[shown].tolist(), curve[shown].tolist())


def _discrete(
    points: np.ndarray,
    weights: np.ndarray | None,
    low: float,
    high: float,
    step: float,
    density: Callable[[np.ndarray], np.ndarray],
) -> tuple[Series, Series]:
    """Each bar covers the same number of lattice points, and shows the mean probability of one."""
    span = int((high - low) / step) + 1
    each = -(-span // MAX_BARS)
    edges = low - step / 2 + each * step * np.arange(-(-span // each) + 1)
    centres = (edges[1:] + edges[:-1]) / 2
    nearest = low + step * np.round((centres - low) / step)
    bars = Series("bars", "sample", centres.tolist(), (_shares(points, weights, edges) / each).tolist())
    return bars, Series("points", "fit", nearest.tolist(), density(nearest).tolist())
