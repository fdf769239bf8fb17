"""The sheet options that draw an estimate's uncertainty: its sampling distribution, its likelihood, a Q-Q plot."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import sympy as sp
from scipy import special

from symgen.derive.information.sampling import SamplingStudy
from symgen.derive.substitution import Substitution, hat_values, sample_values, usual_points
from symgen.derive.tables import MAX_ROWS, Place, axis_name, entry_name, parameter_table, places_of
from symgen.model.model import Variable
from symgen.record.sheet import Plot, Series, Table
from symgen.record.steps import Line, Step, as_number, line, say
from symgen.record.writer import Writer
from symgen.record.written import Between, Bracketed, PlusMinus
from symgen.runtime.data.reading import read
from symgen.runtime.errors import SymgenError, listed, require
from symgen.runtime.estimator import Estimator
from symgen.runtime.fit import Fit
from symgen.runtime.names import by_declared_name
from symgen.runtime.uncertainty.information import InformationEstimator

UNCERTAINTY = "How sure the estimates are"
FIGURES = ("sampling", "likelihood", "qq")
MAX_ENTRIES = 4
MAX_POINTS = 400

_MEANINGS = {
    "Likelihood": "The likelihood interval keeps the values at which the log-likelihood{others} is at most {drop:.3g} "
    "below its maximum. That is half the {level:g}% point of the chi-square with one degree of freedom, which by "
    "Wilks' theorem is the large-sample distribution of twice that fall.",
    "Wald": "Wald's interval treats the estimate as normal, with its large-sample standard error.",
    "Exact": "The exact interval takes a statistic with a known distribution, such as a pivot or a total. It keeps "
    "the values under which two probabilities exceed {tail:g}%: that of a statistic no greater than the observed one, "
    "and that of one no smaller. "
    "The true value is left out only if the statistic falls in one of the two tails of its own distribution. Each "
    "has a probability of at most {tail:g}%, so the coverage is at least {level:g}%.",
}
_AT_AN_EDGE = {
    "Likelihood": "The likelihood interval keeps the values whose log-likelihood is within a cut-off of its maximum. "
    "Where an extreme observation decides the estimate, the cut-off comes from that observation's distribution.",
    "Wald": _MEANINGS["Wald"],
    "Exact": "The exact one comes from the sampling distribution itself. Beside an extreme observation, all of the "
    "allowed error is on one side.",
}


class UncertaintyBlocks:
    """It takes its own options out of the mapping, and leaves the data there."""

    def __init__(
        self,
        write: Writer,
        compiled: Callable[[], Estimator],
        with_information: Callable[[], InformationEstimator],
        options: dict[str, Any],
    ) -> None:
        self._write, self._compiled, self._with_information, model = write, compiled, with_information, write.model
        taken = {variable.name for variable in model.given + model.known}
        declared = [variable.name for variable in model.variables]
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
        self._truth = by_declared_name(declared, own.get("at"))
        self.values = by_declared_name(declared, options.get("values"))
        self.values |= {
            name: source[name]
            for source in (by_declared_name(declared, options), self._truth)
            for name in taken
            if name in source
        }
        self._data = options.get("data")
        self._arguments = {name: options.get(name) for name in ("weights", "categories")}

    def blocks(self, intervals: Sequence[Line] | None = None, normal: str = "") -> list[Step | Table | Plot]:
        """`intervals` are those that the sheet derived, if it is about them. `normal` names the normal's points."""
        if not (self._figures or (intervals is not None and self._data is not None)):
            return []
        fit = None if self._data is None else self._compiled().fit(self._data, values=self.values, **self._arguments)
        blocks: list[Step | Table | Plot] = []
        if fit and intervals is not None:
            blocks += [*self._worked(fit, intervals, normal), *self._intervals(fit)]
        for figure in self._figures:
            if figure == "sampling":
                blocks += self._sampling(fit)
            elif fit is None:
                raise SymgenError(f"The figure {figure!r} is drawn from a sample. Pass it as data=.")
            else:
                blocks += self._likelihood(fit) if figure == "likelihood" else [self._qq(fit)]
        return blocks

    def _entries(self, params: Mapping[str, Any]) -> list[tuple[Variable, Place]]:
        """Those that are drawn."""
        return [(v, place) for v in self._write.model.params for place in places_of(v, params[v.name])][:MAX_ENTRIES]

    def _intervals(self, fit: Fit) -> list[Step | Table]:
        sizes = np.cumsum([0, *map(np.size, fit.params.values())])
        variables = [v for v, before in zip(self._write.model.params, sizes, strict=False) if before < MAX_ROWS]
        columns: dict[str, Mapping[str, Any]] = {}
        for method, title in (("profile", "Likelihood"), ("wald", "Wald"), ("exact", "Exact")):
            with suppress(SymgenError):
                columns[f"{title}, {100 * self.level:g}%"] = fit.interval(
                    self.level, method, [v.name for v in variables]
                )
        meanings = _AT_AN_EDGE if any(self._write.model.moving_ends()) else _MEANINGS
        words = ["Here are the methods side by side."] * (len(columns) > 1)
        others = ", with the other parameters at their best," * (fit.free_parameters > 1)
        numbers = {
            "level": 100 * self.level,
            "tail": 50 * (1 - self.level),
            "drop": special.gammaincinv(0.5, self.level),
        }
        words += [meanings[title.partition(",")[0]].format(others=others, **numbers) for title in columns]
        table = parameter_table(UNCERTAINTY, variables, columns, fit.axes)
        return [Step(UNCERTAINTY, "intervals", (" ".join(words),)), *table] if table else []

    def _worked(self, fit: Fit, intervals: Sequence[Line], normal: str) -> list[Step]:
        write, kernels, weights = self._write, fit.estimator.kernels, self._arguments["weights"]
        sample = read(kernels, self._data, weights, self.values, categories=self._arguments["categories"])
        values = sample_values(write, sample) | hat_values(write, fit.params) | {write.n.name: fit.n}
        numbers = Substitution(write, values | usual_points(write, normal, round(1 - self.level, 12)))
        steps = numbers.steps(UNCERTAINTY, f"So, with a confidence level of {100 * self.level:g}%,", intervals)
        done = [own.terms[0] for step in steps for own in step.lines]
        return steps + self._wald(fit, [v for v in write.model.params if write.plain(v.symbol) not in done])

    def _wald(self, fit: Fit, variables: Sequence[Variable]) -> list[Step]:
        lines, z = [], sp.Float(f"{special.ndtri((1 + self.level) / 2):.3g}")
        for variable in (variable for variable in variables if not variable.shape):
            with suppress(SymgenError):
                ends = fit.interval(self.level, "wald", [variable.name])[variable.name]
                estimate, error = (as_number(own[variable.name]) for own in (fit.params, fit.stderr))
                around = PlusMinus(estimate, sp.Mul(z, Bracketed(error)))
                lines.append(
                    line(self._write.plain(variable.symbol), "in", around, "approx", Between(*map(as_number, ends)))
                )
        words = f"Wald's {100 * self.level:g}% interval is the estimate, give or take {float(z):g} standard errors:"
        return [Step(UNCERTAINTY, "wald", (words,), tuple(lines))] if lines else []

    def _sampling(self, fit: Fit | None) -> list[Plot]:
        model, truth = self._write.model, {**(fit.params if fit else {}), **self._truth}
        if missing := [variable.name for variable in model.params if variable.name not in truth]:
            raise SymgenError(
                f"The sampling distribution needs true values. Pass data=, or at={{{missing[0]!r}: ...}}."
            )
        require(
            not model.given or self._arguments["weights"] is None,
            "The sampling distribution draws one observation for each row of covariates. "
            "Repeat the rows in place of weights.",
        )
        categories = (fit.axes.categories or None) if fit else self._arguments["categories"]
        size = None if model.given else self._size or (round(fit.n) if fit else 20)
        study = SamplingStudy(
            self._write, self._compiled(), self._with_information, truth, self.values, categories, size, self._seed
        )
        return [study.plot(UNCERTAINTY, *entry) for entry in self._entries(study.estimates[0])]

    def _likelihood(self, fit: Fit) -> list[Plot]:
        plots, several = [], fit.free_parameters > 1
        for variable, place in self._entries(fit.params):
            name = variable.name
            best = np.asarray(fit.params[name])[place]
            low, high = (np.asarray(end)[place] for end in fit.interval(self.level, params=[name])[name])
            width = np.nan_to_num(np.array([best - low, high - best]), posinf=3 * max(abs(best), 1e-3))
            grid = np.unique(
                best + np.concatenate([-width[0] * np.linspace(0, 1.5, 31), width[1] * np.linspace(0, 1.5, 31)])
            )
            logliks = np.array([_profile_loglik(fit, name, place, value) for value in grid])
            inside = (grid >= low - 1e-9 * width[0]) & (grid <= high + 1e-9 * width[1])
            cut, shown = logliks[inside & np.isfinite(logliks)].min(), logliks > -12
            series = (
                Series(
                    "line",
                    "profile log-likelihood" if several else "log-likelihood",
                    grid[shown].tolist(),
                    logliks[shown].tolist(),
                ),
                Series("line", f"{100 * self.level:g}% interval", [grid[inside][0], grid[inside][-1]], [cut, cut]),
                Series("points", "estimate", [float(best)], [0.0]),
            )
            caption = say(
                f"The log-likelihood of {{}}{', with the other parameters at their best,' * several} less its maximum. "
                f"The interval runs from {low:.5g} to {high:.5g}.",
                entry_name(name, place),
            )
            plots.append(
                Plot(UNCERTAINTY, caption, axis_name(self._write, name, place), "log-likelihood ratio", series)
            )
        return plots

    def _qq(self, fit: Fit) -> Plot:
        """With covariates every row has its own distribution, so the rows are first put through their own cdf."""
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
        points = np.asarray(rows.columns[0], float)
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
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
                "Each observation's fitted cumulative probability, against the uniform distribution that it has if the "
                "model is right."
            )
            return Plot(UNCERTAINTY, (caption,), "uniform quantile", "cumulative probability", series)
        caption = "The sample's quantiles against the fitted ones. If the model is right they lie near the line."
        return Plot(UNCERTAINTY, (caption,), "fitted quantile", "sample quantile", series)


def _profile_loglik(fit: Fit, name: str, place: Place, value: float) -> float:
    try:
        return float(fit.profile(name, value, place)) - fit.log_likelihood
    except SymgenError:
        return -np.inf
