"""A figure that sets a fit beside its data."""

from collections.abc import Callable

import numpy as np

from symgen.model.model import FamilyModel, Variable
from symgen.record.sheet import Plot, Series
from symgen.runtime.data.reading import Sample
from symgen.runtime.data.rows import Rows
from symgen.runtime.errors import SymgenError
from symgen.runtime.fit import Fit

FIT = "The fit to the data"
MAX_BARS = 60
MAX_POINTS = 1500


def fit_plots(model: FamilyModel, fit: Fit, sample: Sample, label: str) -> list[Plot]:
    """None where no one picture would say anything."""
    (variable, *others), rows = model.data, sample.rows.prepared(lambda *columns: columns)
    if others or not model.family.normalised:
        return []
    if model.given:
        return [] if variable.shape or variable.space.categorical else _response_plot(model, fit, rows, label)
    if variable.space.categorical:
        return [] if variable.shape else _category_plot(fit, rows, label)
    if variable.shape:
        return (
            _contour_plot(fit, rows)
            if rows.columns[0].shape[1:] == (2,) and not (variable.space.discrete or model.data_constraints)
            else []
        )
    return [_density_plot(variable, fit, rows, label)]


def _category_plot(fit: Fit, rows: Rows, label: str) -> list[Plot]:
    labels = fit.categories
    counts, places = np.bincount(rows.columns[0], rows.weights, len(labels)), list(range(len(labels)))
    fitted = np.exp(fit.estimator.log_density(labels, categories=labels, values=fit.params | fit.known))
    series = (
        Series("bars", "sample", places, (counts / counts.sum()).tolist()),
        Series("points", "fit", places, fitted.tolist()),
    )
    caption = ("The sample, and the fitted probabilities.",)
    return (
        [Plot(FIT, caption, label, "probability", series, tuple(map(str, labels)))] if len(labels) <= MAX_BARS else []
    )


def _response_plot(model: FamilyModel, fit: Fit, rows: Rows, label: str) -> list[Plot]:
    """Against the covariate if only one varies, and otherwise against the fitted mean."""
    observed, *covariates = rows.thinned(MAX_POINTS).columns
    given = {
        variable.name: fit.axes.categories[str(variable.space.high)][column] if variable.space.categorical else column
        for variable, column in zip(model.given, covariates, strict=True)
    }
    try:
        means = fit.predict(given)
    except SymgenError:
        return []
    varying = [
        (name if column.ndim == 1 else str(fit.axes.labels(str(variable.shape[0]), column.shape[1])[k]), entries)
        for variable, name, column in zip(model.given, given, covariates, strict=True)
        for k, entries in enumerate(column.reshape(len(column), -1).T)
        if np.ptp(entries)
    ]
    (name, across), caption = ("fitted mean", means), "The sample against the fitted mean."
    ticks: tuple[str, ...] = ()
    if len(varying) == 1:
        (name, across), caption = varying[0], "The sample, and the fitted mean."
        ticks = tuple(map(str, fit.categories)) if model.given[0].space.categorical and len(model.given) == 1 else ()
    order = np.argsort(across)
    fitted = Series("points" if ticks else "line", "fit", across[order].tolist(), means[order].tolist())
    return [
        Plot(
            FIT,
            (caption,),
            "covariate" if name.isdigit() else name,
            label,
            (Series("points", "sample", across.tolist(), observed.tolist()), fitted),
            ticks,
        )
    ]


def _contour_plot(fit: Fit, rows: Rows) -> list[Plot]:
    """The level curve of the fitted density that holds nine rows in ten, traced along rays from the densest row."""
    points = rows.thinned(MAX_POINTS).columns[0]

    def log_pdf(at: np.ndarray) -> np.ndarray:
        return fit.estimator.log_density(at, values=fit.params | fit.known)

    densities, angles = log_pdf(points), np.linspace(0, 2 * np.pi, 241)
    level, centre = np.quantile(densities, 0.1), points[np.argmax(densities)]
    rays, inner, outer = (
        np.column_stack([np.cos(angles), np.sin(angles)]) * np.ptp(points, axis=0),
        np.zeros(241),
        np.full(241, 3.0),
    )
    for _ in range(25):
        middle = (inner + outer) / 2
        inside = log_pdf(centre + middle[:, None] * rays) > level
        inner, outer = np.where(inside, middle, inner), np.where(inside, outer, middle)
    name, columns = next(iter(fit.axes.columns.values()))
    series = (
        Series("points", "sample", *points.T.tolist()),
        Series("line", "fit", *(centre + inner[:, None] * rays).T.tolist()),
    )
    first, second = map(str, columns or (f"{name}, entry 1", f"{name}, entry 2"))
    return [
        Plot(
            FIT, ("The sample, and the level curve of the fitted density that holds 90% of it.",), first, second, series
        )
    ]


def _density_plot(variable: Variable, fit: Fit, sample: Rows, label: str) -> Plot:
    (points,), weights = sample.columns, sample.weights
    space = variable.space

    def density(at: np.ndarray) -> np.ndarray:
        return np.exp(fit.estimator.log_density(at, values=fit.params | fit.known))

    if space.circular:
        points = float(space.high) - (float(space.high) - points) % (2 * np.pi)
    low, high = (float(space.low), float(space.high)) if space.circular else bulk(points, weights)
    if space.step is None:
        bars, curve = continuous_series(points, weights, low, high, density)
    else:
        bars, curve = discrete_series(points, weights, low, high, float(space.step), density)
    hidden = np.count_nonzero((points < low) | (points > high))
    caption = f"The sample, and the fitted {'probabilities' if space.discrete else 'density'}."
    caption += (
        f" {hidden} far {'observations lie' if hidden > 1 else 'observation lies'} outside the figure."
        if hidden
        else ""
    )
    return Plot(FIT, (caption,), label, "probability" if space.discrete else "density", (bars, curve))


def bulk(points: np.ndarray, weights: np.ndarray | None) -> tuple[float, float]:
    """The range of the data, less the far tails that would squeeze the rest into one bar."""
    first, last = np.quantile(points, [0.1, 0.9], weights=weights, method="inverted_cdf")
    reach = 2 * (last - first) if last > first else np.inf
    near = points[(points >= first - reach) & (points <= last + reach)]
    return float(near.min()), float(near.max())


def _bin_fractions(points: np.ndarray, weights: np.ndarray | None, edges: np.ndarray) -> np.ndarray:
    return np.histogram(points, edges, weights=weights)[0] / (len(points) if weights is None else weights.sum())


def continuous_series(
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
    densities = _bin_fractions(points, weights, edges) / (edges[1] - edges[0])
    grid = np.linspace(low - (high - low) / 12, high + (high - low) / 12, 400)
    curve = density(grid)
    shown = curve < 2 * densities.max()
    bars = Series("bars", "sample", ((edges[1:] + edges[:-1]) / 2).tolist(), densities.tolist())
    return bars, Series("line", "fit", grid[shown].tolist(), curve[shown].tolist())


def discrete_series(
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
    bars = Series("bars", "sample", centres.tolist(), (_bin_fractions(points, weights, edges) / each).tolist())
    return bars, Series("points", "fit", nearest.tolist(), density(nearest).tolist())
