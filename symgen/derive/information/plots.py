"""The sheet options that draw an estimate's uncertainty: its sampling distribution, its likelihood, a Q-Q plot."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import sympy as sp

from symgen.model.sheet import Plot, Series, Table
from symgen.model.steps import Prose, Step, line, say
from symgen.model.writer import Writer
from symgen.runtime.data.reading import read
from symgen.runtime.errors import SymgenError, listed, require
from symgen.runtime.estimator import Estimator
from symgen.runtime.fit import Fit
from symgen.runtime.names import name_of
from symgen.runtime.uncertainty.information import InformationEstimator
from symgen.sheets.alphabet import SPELLINGS

UNCERTAINTY = "How sure the estimates are"
FIGURES = ("sampling", "likelihood", "qq")
MAX_ENTRIES = 4
MAX_ROWS = 30
MAX_DRAWS = 5 * 10**6
MAX_POINTS = 400

Entry = tuple[str, tuple[int, ...]]


def axis_name(write: Writer, name: str, place: tuple[int, ...] = ()) -> str:
    shown = write.model.family.names.get(name, name).replace("^2", "²")
    stem = shown.removesuffix("²")
    return (
        SPELLINGS.get(stem, stem) + shown[len(stem) :] + (f" ({', '.join(str(k + 1) for k in place)})" if place else "")
    )


class UncertaintyBlocks:
    """It takes its own options out of the mapping, and leaves the data there."""

    def __init__(self, write: Writer, compiled: Callable[[], Estimator], options: dict[str, Any]) -> None:
        self._write, self._compiled, model = write, compiled, write.model
        taken = {variable.name for variable in model.given + model.known}
        own = {
            name: options.pop(name)
            for name in ("figures", "level", "at", "size", "seed")
            if name in options.keys() - taken
        }
        figures = own.get("figures") or ()
        self._figures = [figures] if isinstance(figures, str) else figures
        require(
            isinstance(self._figures, list | tuple) and all(figure in FIGURES for figure in self._figures),
            f"The option figures cannot be {figures!r}. List any of {listed([*map(repr, FIGURES)])}.",
        )
        self.level, self._size, self._seed = own.get("level", 0.95), own.get("size"), own.get("seed", 0)
        require(
            isinstance(self.level, float) and 0 < self.level < 1,
            f"The option level cannot be {self.level!r}. Give a share such as 0.95.",
        )
        require(
            isinstance(own.get("at", {}), Mapping), "The option at takes the parameters' values by name: at={'mu': 0}."
        )
        self._truth = {name_of(key): value for key, value in own.get("at", {}).items()}
        self.values = {name_of(key): value for key, value in (options.get("values") or {}).items()}
        self.values |= {name: source[name] for source in (options, self._truth) for name in taken if name in source}
        self._data, self._arguments = (
            options.get("data"),
            {name: options.get(name) for name in ("weights", "categories")},
        )

    def blocks(self, with_intervals: bool = False) -> list[Step | Table | Plot]:
        if not (self._figures or (with_intervals and self._data is not None)):
            return []
        fit = None if self._data is None else self._compiled().fit(self._data, values=self.values, **self._arguments)
        blocks: list[Step | Table | Plot] = [self._intervals(fit)] if fit and with_intervals else []
        for figure in self._figures:
            require(fit or figure == "sampling", f"The figure {figure!r} is drawn from a sample. Pass it as data=.")
            blocks += (
                self._sampling(fit)
                if figure == "sampling" or not fit
                else self._likelihood(fit)
                if figure == "likelihood"
                else [self._qq(fit)]
            )
        return blocks

    def _entries(self, params: Mapping[str, Any]) -> list[Entry]:
        return [
            (variable.name, place)
            for variable in self._write.model.params
            for place in np.ndindex(np.shape(params[variable.name]))
            if not (variable.space.definite and place[0] > place[1])
        ]

    def _named(self, name: str, place: tuple[int, ...]) -> sp.Expr:
        return sp.IndexedBase(name)[*(k + 1 for k in place)] if place else sp.Symbol(name)

    def _intervals(self, fit: Fit) -> Table:
        entries = self._entries(fit.params)[:MAX_ROWS]
        columns: dict[str, Mapping[str, Any]] = {}
        for method, title in (("profile", "Likelihood"), ("wald", "Wald"), ("exact", "Exact")):
            with suppress(SymgenError):
                columns[f"{title}, {100 * self.level:g}%"] = fit.interval(self.level, method, sorted(dict(entries)))

        def cell(numbers: Any, place: tuple[int, ...]) -> Prose:
            picked = [np.asarray(number)[place] for number in numbers]
            return ("none" if np.isnan(picked).any() else " to ".join(f"{x:.5g}".replace("-", "−") for x in picked),)

        rows = [
            ((self._named(name, k),), *(cell(column[name], k) for column in columns.values())) for name, k in entries
        ]
        return Table(UNCERTAINTY, (("Parameter",), *((title,) for title in columns)), tuple(rows))

    def _sampling(self, fit: Fit | None) -> list[Plot]:
        estimator, model = self._compiled(), self._write.model
        truth = {**(fit.params if fit else {}), **self._truth}
        missing = [variable.name for variable in model.params if variable.name not in truth]
        require(
            not missing,
            f"The sampling distribution needs true values. Pass data=, or at={{{(missing or [''])[0]!r}: ...}}.",
        )
        require(
            not model.given or self._arguments["weights"] is None,
            "The sampling distribution draws one observation for each row of covariates. "
            "Repeat the rows in place of weights.",
        )
        categories = (fit.axes.categories or None) if fit else self._arguments["categories"]
        size = None if model.given else self._size or (round(fit.n) if fit else 20)
        arguments: dict[str, Any] = {"values": truth | self.values, "categories": categories}
        estimates, size, repeats = self._simulated(size, arguments)
        try:
            variances = np.diag(_with_information(estimator, self._write).bound(size, **arguments))
        except SymgenError:
            variances = None
        starts = dict(zip(estimates[0], np.cumsum([0, *map(np.size, estimates[0].values())]), strict=False))
        plots = []
        for name, place in self._entries(estimates[0])[:MAX_ENTRIES]:
            values, true = (
                np.array([np.asarray(params[name])[place] for params in estimates]),
                np.asarray(truth[name], float).reshape(np.shape(estimates[0][name]))[place],
            )
            if next(v for v in model.params if v.name == name).space.circular:
                values = true + (values - true + np.pi) % (2 * np.pi) - np.pi
            series = [_histogram(values)]
            caption = say(
                f"The estimates of {{}} from {repeats} samples of {{}}, drawn at the true value {true:.5g}. "
                f"Their mean is {values.mean():.4g} and their standard deviation {values.std():.3g}",
                self._named(name, place),
                line(self._write.n, "=", size),
            )
            if variances is None:
                caption += (". The bound does not apply, or cannot be computed here.",)
            else:
                spread = np.sqrt(
                    variances[
                        starts[name] + (np.ravel_multi_index(place, np.shape(estimates[0][name])) if place else 0)
                    ]
                )
                grid = true + spread * np.linspace(-4, 4, 200)
                curve = np.exp(-(((grid - true) / spread) ** 2) / 2) / (spread * np.sqrt(2 * np.pi))
                series.append(Series("line", "normal law at the bound", grid.tolist(), curve.tolist()))
                caption += (f", where the bound gives {spread:.3g}.",)
            caption += (f" {repeats - len(estimates)} of the samples have no estimate.",) * (len(estimates) < repeats)
            plots.append(
                Plot(
                    UNCERTAINTY, caption, f"estimate of {axis_name(self._write, name, place)}", "density", tuple(series)
                )
            )
        return plots

    def _simulated(self, size: int | None, arguments: dict[str, Any]) -> tuple[list[Any], int, int]:
        """The estimates, the size of a sample, and the number of samples."""
        estimator, random = self._compiled(), np.random.default_rng(self._seed)
        kernels = estimator.kernels
        first = estimator.sample(size, seed=random, **arguments)
        size = len(next(iter(first.values())) if isinstance(first, dict) else first)
        repeats = min(400 if kernels.needs_rows else 1000, MAX_DRAWS // max(size, 1))
        require(
            size and repeats >= 100,
            f"The sampling distribution is drawn for samples of 1 to {MAX_DRAWS // 100} rows. Pass such a size=.",
        )
        given = {name: np.asarray(arguments["values"][name]) for name in kernels.given}
        tiled = {name: np.concatenate([rows] * repeats) for name, rows in given.items() if rows.ndim}
        layout, *others = (kernels.layouts[name] for name in kernels.data)
        if kernels.given and not (others or layout.lengths or layout.categories):
            # Each row's law is then set up once, not once a sample.
            drawn = estimator.quantile(random.uniform(1e-16, 1, (repeats, size)), **arguments).ravel()
        else:
            drawn = estimator.sample(size * repeats, seed=random, **arguments | {"values": arguments["values"] | tiled})
        drawn, estimates = drawn if isinstance(drawn, dict) else {kernels.data[0]: drawn}, []
        for start in range(0, size * repeats, size):
            with suppress(SymgenError):
                sample = {name: rows[start : start + size] for name, rows in drawn.items()}
                estimates.append(estimator.fit(sample, values=self.values, categories=arguments["categories"]).params)
        require(len(estimates) > 20, f"Hardly any sample of {size} rows has an estimate. Pass a larger size=.")
        return estimates, size, repeats

    def _likelihood(self, fit: Fit) -> list[Plot]:
        plots, several = [], fit.free_parameters > 1
        for name, place in self._entries(fit.params)[:MAX_ENTRIES]:
            best, (low, high) = (
                np.asarray(fit.params[name])[place],
                (np.asarray(end)[place] for end in fit.interval(self.level, params=[name])[name]),
            )
            width = np.nan_to_num(np.array([best - low, high - best]), posinf=3 * max(abs(best), 1e-3))
            grid = np.unique(
                best + np.concatenate([-width[0] * np.linspace(0, 1.5, 31), width[1] * np.linspace(0, 1.5, 31)])
            )
            heights = np.array([_height(fit, name, place, value) for value in grid])
            inside = (grid >= low - 1e-9 * width[0]) & (grid <= high + 1e-9 * width[1])
            cut, shown = heights[inside & np.isfinite(heights)].min(), heights > -12
            series = (
                Series(
                    "line",
                    "profile log-likelihood" if several else "log-likelihood",
                    grid[shown].tolist(),
                    heights[shown].tolist(),
                ),
                Series("line", f"{100 * self.level:g}% interval", [grid[inside][0], grid[inside][-1]], [cut, cut]),
                Series("points", "estimate", [float(best)], [0.0]),
            )
            caption = say(
                f"The log-likelihood of {{}}{', with the other parameters at their best,' * several} less its maximum. "
                f"The interval runs from {low:.5g} to {high:.5g}.",
                self._named(name, place),
            )
            plots.append(
                Plot(UNCERTAINTY, caption, axis_name(self._write, name, place), "log-likelihood ratio", series)
            )
        return plots

    def _qq(self, fit: Fit) -> Plot:
        """With covariates every row has its own law, so the rows are first put through their own cdf."""
        estimator, (variable, *others) = self._compiled(), self._write.model.data
        require(
            not (others or variable.shape or variable.space.categorical),
            "A Q-Q plot is for a family that observes one number. Leave 'qq' out of figures.",
        )
        rows = read(
            estimator.kernels,
            self._data,
            self._arguments["weights"],
            self.values,
            categories=self._arguments["categories"],
        ).rows
        points, weights = (
            np.asarray(rows.columns[0], float),
            np.ones(len(rows)) if rows.weights is None else rows.weights,
        )
        arguments: dict[str, Any] = {"values": self.values | fit.params, "categories": fit.axes.categories or None}
        if variable.space.circular:
            points = np.pi - (np.pi - points) % (2 * np.pi)
        if self._write.model.given:
            step = float(variable.space.step or 0)
            below, above = (estimator.cdf(points - back, **arguments) for back in (step, 0))
            points = below + (above - below) * np.random.default_rng(self._seed).random(len(points))
        order = np.argsort(points)[weights[np.argsort(points)] > 0]
        levels = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
        picks = np.unique(np.linspace(0, len(order) - 1, MAX_POINTS).round().astype(int))
        fitted = levels[picks] if self._write.model.given else estimator.quantile(levels[picks], **arguments)
        series = (
            Series("points", "", fitted.tolist(), points[order][picks].tolist()),
            Series("line", "", [fitted[0], fitted[-1]], [fitted[0], fitted[-1]]),
        )
        if self._write.model.given:
            caption = (
                "Each row's fitted cumulative probability, against the uniform law that it has if the model is right."
            )
            return Plot(UNCERTAINTY, (caption,), "uniform quantile", "cumulative probability", series)
        caption = "The sample's quantiles against the fitted ones. If the model is right they lie near the line."
        return Plot(UNCERTAINTY, (caption,), "fitted quantile", "sample quantile", series)


def _with_information(estimator: Estimator, write: Writer) -> InformationEstimator:
    from symgen.derive.fisher import fisher  # It builds on the derivation that this module serves.

    return estimator if isinstance(estimator, InformationEstimator) else fisher(write.model.family).compile()


def _height(fit: Fit, name: str, place: tuple[int, ...], value: float) -> float:
    try:
        return float(fit.profile(name, value, place)) - fit.log_likelihood
    except SymgenError:
        return -np.inf


def _histogram(values: np.ndarray) -> Series:
    """An estimate that takes evenly spaced values gets a whole number of them in each bar."""
    low, high = np.quantile(values, [0.002, 0.998], method="nearest")
    gaps = np.diff(np.unique(values.round(12)))
    step = gaps.min() if len(gaps) else 1.0
    width = (high - low) / 30 or step
    if np.allclose(gaps / step, np.round(gaps / step), atol=1e-6) and step > width / 30:
        low, width = low - step / 2, step * np.ceil(width / step)
    edges = low + width * np.arange(int((high - low) / width) + 2)
    heights = np.histogram(values, edges)[0] / (len(values) * width)
    return Series("bars", "simulated estimates", (edges[:-1] + width / 2).tolist(), heights.tolist())
